#include "plugins/oidc/jwk.h"

#include <openssl/core_names.h>
#include <openssl/param_build.h>

#include "loader/base/base64url.h"
#include "loader/base/buf.h"
#include "loader/base/text.h"
#include "plugins/oidc/libjwt.h"

#define MIN_RSA_BITS 2048 /* RFC 7518 section 3.3 */
#define MAX_RSA_BITS 16384
#define MAX_EXPONENT_BITS 64

json_t *rg_jwk_parse_set(struct rg_pool *pool, const char *data, size_t size, const char **problem)
{
	json_t *set = rg_json_parse(pool, data, size, problem);
	const size_t count = json_array_size(json_object_get(set, "keys"));

	if (!set || (count > 0 && count <= RG_MAX_KEYS))
		return set;
	*problem = count == 0 ? "lists no \"keys\"" : "has more than 256 keys";
	json_decref(set);
	return NULL;
}

static bool is_absent_or(const json_t *jwk, const char *member, const char *value)
{
	return !json_object_get(jwk, member) || rg_text_is(rg_json_string(jwk, member), value);
}

static bool may_verify(const json_t *jwk)
{
	const json_t *operations = json_object_get(jwk, "key_ops");

	for (size_t i = 0; i < json_array_size(operations); i++)
		if (rg_text_is(json_string_value(json_array_get(operations, i)), "verify"))
			return true;
	return !operations;
}

/* A key that was published with its private half, "d", vouches for nothing. */
static bool fits(const json_t *jwk, const struct rg_jws *jws)
{
	const struct rg_algorithm *algorithm = jws->algorithm;

	return (!jws->key_id || rg_text_is(rg_json_string(jwk, "kid"), jws->key_id)) &&
	       rg_text_is(rg_json_string(jwk, "kty"), algorithm->key_type) &&
	       (!algorithm->curve || rg_text_is(rg_json_string(jwk, "crv"), algorithm->curve)) &&
	       is_absent_or(jwk, "alg", algorithm->name) && is_absent_or(jwk, "use", "sig") &&
	       may_verify(jwk) && !json_object_get(jwk, "d");
}

static EVP_PKEY *build_key(const char *type, OSSL_PARAM_BLD *builder)
{
	EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_name(NULL, type, NULL);
	OSSL_PARAM *parameters = OSSL_PARAM_BLD_to_param(builder);
	EVP_PKEY *key = NULL;

	if (!context || !parameters || EVP_PKEY_fromdata_init(context) != 1 ||
	    EVP_PKEY_fromdata(context, &key, EVP_PKEY_PUBLIC_KEY, parameters) != 1)
		key = NULL;
	OSSL_PARAM_free(parameters);
	EVP_PKEY_CTX_free(context);
	return key;
}

static BIGNUM *read_integer(struct rg_pool *pool, const json_t *jwk, const char *member)
{
	const struct rg_bytes bytes = rg_base64url_decode(pool, rg_json_string(jwk, member));

	return bytes.data ? BN_bin2bn(bytes.data, (int)bytes.size, NULL) : NULL;
}

static EVP_PKEY *read_rsa(struct rg_pool *pool, const json_t *jwk, OSSL_PARAM_BLD *builder)
{
	BIGNUM *modulus = read_integer(pool, jwk, "n");
	BIGNUM *exponent = read_integer(pool, jwk, "e");
	EVP_PKEY *key = NULL;

	if (modulus && BN_num_bits(modulus) >= MIN_RSA_BITS &&
	    BN_num_bits(modulus) <= MAX_RSA_BITS && exponent && BN_is_odd(exponent) &&
	    !BN_is_one(exponent) && BN_num_bits(exponent) <= MAX_EXPONENT_BITS &&
	    OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_N, modulus) &&
	    OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_E, exponent))
		key = build_key("RSA", builder);
	BN_free(modulus);
	BN_free(exponent);
	return key;
}

/* OpenSSL refuses a point that is not on the curve. */
static EVP_PKEY *read_ec(struct rg_pool *pool, const json_t *jwk,
			 const struct rg_algorithm *algorithm, OSSL_PARAM_BLD *builder)
{
	const struct rg_bytes x = rg_base64url_decode(pool, rg_json_string(jwk, "x"));
	const struct rg_bytes y = rg_base64url_decode(pool, rg_json_string(jwk, "y"));
	struct rg_buf point = { .pool = pool };

	if (x.size != algorithm->coordinate_size || y.size != algorithm->coordinate_size)
		return NULL;
	rg_buf_add(&point, "\x04", 1); /* uncompressed; SEC 1 section 2.3.3 */
	rg_buf_add(&point, (const char *)x.data, x.size);
	rg_buf_add(&point, (const char *)y.data, y.size);
	if (!OSSL_PARAM_BLD_push_utf8_string(builder, OSSL_PKEY_PARAM_GROUP_NAME, algorithm->curve,
					     0) ||
	    !OSSL_PARAM_BLD_push_octet_string(builder, OSSL_PKEY_PARAM_PUB_KEY, point.data,
					      point.size))
		return NULL;
	return build_key("EC", builder);
}

static enum rg_signature try_key(struct rg_pool *pool, const json_t *jwk, const struct rg_jws *jws)
{
	const struct rg_algorithm *algorithm = jws->algorithm;
	OSSL_PARAM_BLD *builder = OSSL_PARAM_BLD_new();
	enum rg_signature result = RG_SIGNATURE_NO_KEY;
	EVP_PKEY *key;

	if (!builder)
		rg_pool_exhausted();
	key = algorithm->curve ? read_ec(pool, jwk, algorithm, builder)
			       : read_rsa(pool, jwk, builder);
	if (key) {
		const size_t size = algorithm->curve ? 2 * algorithm->coordinate_size
						     : (size_t)EVP_PKEY_get_size(key);

		result = jws->signature_size == size && rg_libjwt_verify(pool, jws, jwk, key)
				 ? RG_SIGNATURE_GOOD
				 : RG_SIGNATURE_BAD;
	}
	EVP_PKEY_free(key);
	OSSL_PARAM_BLD_free(builder);
	return result;
}

enum rg_signature rg_jwk_verify(struct rg_pool *pool, const json_t *set, const struct rg_jws *jws)
{
	const json_t *keys = json_object_get(set, "keys");
	enum rg_signature best = RG_SIGNATURE_NO_KEY;

	for (size_t i = 0; i < json_array_size(keys) && best != RG_SIGNATURE_GOOD; i++) {
		const json_t *jwk = json_array_get(keys, i);
		const enum rg_signature result =
			fits(jwk, jws) ? try_key(pool, jwk, jws) : RG_SIGNATURE_NO_KEY;

		if (result != RG_SIGNATURE_NO_KEY)
			best = result;
	}
	return best;
}
