#include "module/sha256.h"

#include <openssl/evp.h>
#include <openssl/sha.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

const char *rg_hex(struct rg_pool *pool, const unsigned char *data, size_t size)
{
	static const char digits[] = "0123456789abcdef";
	char *text = rg_pool_alloc(pool, size + 1, 2);

	for (size_t i = 0; i < size; i++) {
		text[2 * i] = digits[data[i] >> 4];
		text[2 * i + 1] = digits[data[i] & 0xf];
	}
	return text;
}

const char *rg_sha256(struct rg_pool *pool, const void *data, size_t size)
{
	unsigned char sum[SHA256_DIGEST_LENGTH];

	if (!SHA256(data, size, sum))
		rg_pool_exhausted();
	return rg_hex(pool, sum, sizeof(sum));
}

const char *rg_sha256_fd(struct rg_pool *pool, int fd)
{
	EVP_MD_CTX *context = EVP_MD_CTX_new();
	unsigned char sum[SHA256_DIGEST_LENGTH];
	char block[32 * RG_KIB];
	bool working = context && EVP_DigestInit(context, EVP_sha256());
	ssize_t got = 0;

	while (working && (got = read(fd, block, sizeof(block))) > 0)
		working = EVP_DigestUpdate(context, block, (size_t)got);
	if (!working || !EVP_DigestFinal(context, sum, NULL))
		rg_pool_exhausted();
	explicit_bzero(block, sizeof(block));
	EVP_MD_CTX_free(context);
	return got == 0 ? rg_hex(pool, sum, sizeof(sum)) : NULL;
}
