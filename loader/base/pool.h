/*
 * All memory belongs to a pool, and is wiped and freed with it. Running out ends the process,
 * which refuses the job, so no caller has an allocation failure to handle or to forget.
 */
#ifndef RG_BASE_POOL_H
#define RG_BASE_POOL_H

#include <stdarg.h>
#include <stddef.h>

#include "loader/base/compiler.h"

struct rg_pool {
	struct rg_block *blocks;
	struct rg_adoptee *adoptees;
};

/* The exit status for running out of memory. */
extern int rg_pool_exit_status;
_Noreturn void rg_pool_exhausted(void);
/* As realloc(3), outside any pool: for libraries that cannot be trusted with a failure. */
RG_MUST_USE void *rg_pool_resize(void *memory, size_t size);

/* Zeroed. */
RG_MUST_USE void *rg_pool_alloc(struct rg_pool *pool, size_t count, size_t size);
/* With a NUL added. */
RG_MUST_USE char *rg_pool_copy(struct rg_pool *pool, const char *data, size_t size);
RG_MUST_USE char *rg_pool_string(struct rg_pool *pool, const char *text);
RG_MUST_USE char *rg_pool_format(struct rg_pool *pool, const char *format, ...) RG_PRINTF(2, 3);
RG_MUST_USE char *rg_pool_vformat(struct rg_pool *pool, const char *format, va_list arguments)
	RG_PRINTF(2, 0);
/* Has the pool release something of a library's along with its own. */
void rg_pool_adopt(struct rg_pool *pool, void (*release)(void *object), void *object);
void rg_pool_release(struct rg_pool *pool);

RG_MUST_USE void *rg_pool_grow(struct rg_pool *pool, void *array, size_t count, size_t size);

/* Adds a zeroed element and yields its address. The array may move; a zeroed one follows it. */
#define RG_APPEND(pool, array, count) \
	((array) = rg_pool_grow(pool, array, count, sizeof(*(array))), &(array)[(count)++])

#endif
