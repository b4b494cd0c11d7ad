#ifndef RG_BASE_BASE64URL_H
#define RG_BASE_BASE64URL_H

#include "loader/base/pool.h"

struct rg_bytes {
	const unsigned char *data;
	size_t size;
};

/*
 * RFC 7515 section 2: no padding, no foreign bytes, spare bits zero. Anything else, NULL and ""
 * give no data.
 */
RG_MUST_USE struct rg_bytes rg_base64url_decode(struct rg_pool *pool, const char *text);

#endif
