/* One HTTP request of a command's own. It is made in a child, as a plugin's is. */
#ifndef RG_TOOLS_DOWNLOAD_H
#define RG_TOOLS_DOWNLOAD_H

#include "loader/base/list.h"
#include "loader/http/http.h"

struct rg_download {
	rg_error problem;
	const char *body; /* NULL if there is a problem */
	int64_t status;	  /* 0 without an answer */
};

/* `variables` may name a proxy. */
RG_MUST_USE struct rg_download rg_download(struct rg_pool *pool, const struct rg_install *install,
					   const struct rg_pairs *variables,
					   const struct rg_http_request *request);

#endif
