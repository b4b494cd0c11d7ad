/* One HTTP exchange. It lives in http.so because loading libcurl doubles start-up time. */
#ifndef RG_HTTP_TRANSPORT_H
#define RG_HTTP_TRANSPORT_H

#include <runnergate/plugin.h>

struct rg_transfer {
	const struct rg_http_request *request;
	int64_t timeout_ms;
	bool direct; /* past any proxy, which could otherwise read and forge plain http */
	bool (*receive)(void *context, const char *data, size_t size);
	void *context;

	int status;		/* 0 on failure */
	bool connection_failed; /* in a way that may pass */
	int64_t retry_after;	/* seconds */
	char error[256];
};

struct rg_transport {
	void (*perform)(struct rg_transfer *transfer);
};

#define RG_TRANSPORT_SYMBOL "rg_transport_v1"
extern const struct rg_transport rg_transport_v1 __attribute__((visibility("default")));

#endif
