#include "loader/base/base64url.h"

#include <openssl/evp.h>
#include <string.h>

#include "loader/base/text.h"

struct rg_bytes rg_base64url_decode(struct rg_pool *pool, const char *text)
{
	const size_t length = text ? strlen(text) : 0;
	const size_t size = length / 4 * 3 + length % 4 * 3 / 4;
	unsigned char *data;
	char *padded;

	if (length == 0 || length > RG_MIB || !rg_text_made_of(text, RG_ALPHANUMERIC "-_"))
		return (struct rg_bytes){ 0 };
	/* Padding with zero digits leaves the spare bits in the byte after the data. */
	padded = rg_pool_format(pool, "%s%.*s", text, (int)(-length % 4), "AAA");
	for (char *at = padded; (at = strpbrk(at, "-_")); at++)
		*at = *at == '-' ? '+' : '/';
	data = rg_pool_alloc(pool, size + 4, 1);
	if (length % 4 == 1 ||
	    EVP_DecodeBlock(data, (const unsigned char *)padded, (int)strlen(padded)) < 0 ||
	    data[size] != 0)
		return (struct rg_bytes){ 0 };
	return (struct rg_bytes){ data, size };
}
