#include "loader/base/stream.h"

#include <stdlib.h>

#include "loader/base/pool.h"

/* yajl uses what it is given without looking. */
static void *reallocate(void *context, void *memory, size_t size)
{
	(void)context;
	return rg_pool_resize(memory, size);
}

static void *allocate(void *context, size_t size)
{
	return reallocate(context, NULL, size);
}

static void release(void *context, void *memory)
{
	(void)context;
	free(memory);
}

yajl_handle rg_stream_open(const yajl_callbacks *callbacks, void *context)
{
	yajl_alloc_funcs memory = { allocate, reallocate, release, NULL };

	return yajl_alloc(callbacks, &memory, context);
}
