#include "loader/base/pool.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sysexits.h>
#include <unistd.h>

struct rg_block {
	struct rg_block *next;
	size_t size;
	max_align_t data[];
};

struct rg_adoptee {
	struct rg_adoptee *next;
	void (*release)(void *object);
	void *object;
};

int rg_pool_exit_status = EX_TEMPFAIL;

_Noreturn void rg_pool_exhausted(void)
{
	fputs("runnergate: out of memory\n", stderr);
	_exit(rg_pool_exit_status);
}

void *rg_pool_resize(void *memory, size_t size)
{
	memory = realloc(memory, size);
	if (!memory && size > 0)
		rg_pool_exhausted();
	return memory;
}

void *rg_pool_alloc(struct rg_pool *pool, size_t count, size_t size)
{
	struct rg_block *block;

	if (size != 0 && count > (SIZE_MAX - sizeof(*block)) / size)
		rg_pool_exhausted();
	block = calloc(1, sizeof(*block) + count * size);
	if (!block)
		rg_pool_exhausted();
	block->size = count * size;
	block->next = pool->blocks;
	pool->blocks = block;
	return block->data;
}

char *rg_pool_copy(struct rg_pool *pool, const char *data, size_t size)
{
	return memcpy(rg_pool_alloc(pool, size + 1, 1), data, size);
}

char *rg_pool_string(struct rg_pool *pool, const char *text)
{
	return rg_pool_copy(pool, text, strlen(text));
}

char *rg_pool_vformat(struct rg_pool *pool, const char *format, va_list arguments)
{
	va_list trial;
	char *text;
	int size;

	va_copy(trial, arguments);
	size = vsnprintf(NULL, 0, format, trial);
	va_end(trial);
	if (size < 0)
		rg_pool_exhausted();
	text = rg_pool_alloc(pool, (size_t)size + 1, 1);
	vsnprintf(text, (size_t)size + 1, format, arguments);
	return text;
}

char *rg_pool_format(struct rg_pool *pool, const char *format, ...)
{
	va_list arguments;
	char *text;

	va_start(arguments, format);
	text = rg_pool_vformat(pool, format, arguments);
	va_end(arguments);
	return text;
}

/* The room is not stored: an array doubles whenever its count reaches a power of two. */
void *rg_pool_grow(struct rg_pool *pool, void *array, size_t count, size_t size)
{
	enum {
		FIRST_ROOM = 4
	};

	if (count == 0)
		return rg_pool_alloc(pool, FIRST_ROOM + 1, size);
	if (count < FIRST_ROOM || (count & (count - 1)) != 0)
		return array;
	return memcpy(rg_pool_alloc(pool, 2 * count + 1, size), array, count * size);
}

void rg_pool_adopt(struct rg_pool *pool, void (*release)(void *object), void *object)
{
	struct rg_adoptee *adoptee = rg_pool_alloc(pool, 1, sizeof(*adoptee));

	*adoptee = (struct rg_adoptee){ pool->adoptees, release, object };
	pool->adoptees = adoptee;
}

void rg_pool_release(struct rg_pool *pool)
{
	for (; pool->adoptees; pool->adoptees = pool->adoptees->next)
		pool->adoptees->release(pool->adoptees->object);
	while (pool->blocks) {
		struct rg_block *block = pool->blocks;

		pool->blocks = block->next;
		explicit_bzero(block->data, block->size);
		free(block);
	}
}
