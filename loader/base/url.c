#include "loader/base/url.h"

#include <arpa/inet.h>
#include <string.h>

#include "loader/base/buf.h"
#include "loader/base/text.h"

#define MAX_URL (8 * RG_KIB)

char *rg_url_authority(struct rg_pool *pool, const char *url)
{
	const char *scheme_end = strstr(url, "://");
	const char *start = scheme_end ? scheme_end + 3 : "";

	return rg_pool_copy(pool, start, strcspn(start, "/?#"));
}

bool rg_url_is_loopback(const char *url)
{
	struct rg_pool pool = { 0 };
	char *host = rg_url_authority(&pool, url);
	char *port = strrchr(host, ':');
	struct in_addr address;
	bool loopback;

	if (port && rg_text_made_of(port + 1, RG_DIGITS))
		*port = '\0';
	loopback = rg_text_is(host, "localhost") || rg_text_is(host, "[::1]") ||
		   (inet_pton(AF_INET, host, &address) == 1 && ntohl(address.s_addr) >> 24 == 127);
	rg_pool_release(&pool);
	return loopback;
}

bool rg_url_is_acceptable(const char *url)
{
	struct rg_pool pool = { 0 };
	const bool plain = strlen(url) <= MAX_URL &&
			   rg_text_made_of(url, RG_ALPHANUMERIC "-._~:/?[]@!$&'()*+,;=%") &&
			   rg_text_made_of(rg_url_authority(&pool, url), RG_ALPHANUMERIC "-._:[]");

	rg_pool_release(&pool);
	return plain && (rg_text_after(url, "https://") ||
			 (rg_text_after(url, "http://") && rg_url_is_loopback(url)));
}

char *rg_url_encode(struct rg_pool *pool, const char *text)
{
	struct rg_buf encoded = { .pool = pool };

	for (; *text; text++) {
		if (strchr(RG_ALPHANUMERIC "-._~", *text))
			rg_buf_add(&encoded, text, 1);
		else
			rg_buf_format(&encoded, "%%%02X", (unsigned char)*text);
	}
	return rg_buf_text(&encoded);
}
