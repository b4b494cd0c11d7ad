/* A growing string in a pool. Start with { .pool = pool }. */
#ifndef RG_BASE_BUF_H
#define RG_BASE_BUF_H

#include "loader/base/pool.h"

struct rg_buf {
	struct rg_pool *pool;
	char *data; /* NUL-terminated once anything was added */
	size_t size;
	size_t room;
};

/* Makes room for `extra` more bytes and a NUL. */
void rg_buf_reserve(struct rg_buf *buf, size_t extra);
void rg_buf_add(struct rg_buf *buf, const char *data, size_t size);
void rg_buf_add_text(struct rg_buf *buf, const char *text);
void rg_buf_format(struct rg_buf *buf, const char *format, ...) RG_PRINTF(2, 3);
/* Never NULL. */
RG_MUST_USE char *rg_buf_text(struct rg_buf *buf);

#endif
