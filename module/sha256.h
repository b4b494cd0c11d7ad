/* SHA-256, as lower-case hex. */
#ifndef RG_SHA256_H
#define RG_SHA256_H

#include "loader/base/pool.h"

RG_MUST_USE const char *rg_sha256(struct rg_pool *pool, const void *data, size_t size);
/* Of all that is left to read. NULL sets errno. */
RG_MUST_USE const char *rg_sha256_fd(struct rg_pool *pool, int fd);
RG_MUST_USE const char *rg_hex(struct rg_pool *pool, const unsigned char *data, size_t size);

#endif
