#include "module/openssl.h"

#include <openssl/crypto.h>

#include "loader/base/pool.h"

static void *reallocate(void *memory, size_t size, const char *file, int line)
{
	(void)file, (void)line;
	return rg_pool_resize(memory, size);
}

static void *allocate(size_t size, const char *file, int line)
{
	return reallocate(NULL, size, file, line);
}

void rg_openssl_manage_memory(void)
{
	CRYPTO_set_mem_functions(allocate, reallocate, NULL);
}
