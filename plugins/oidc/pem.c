#include "plugins/oidc/pem.h"

#include <openssl/asn1t.h>
#include <openssl/ec.h>
#include <openssl/pem.h>

/* RFC 8017 appendix A.1.1. */
typedef struct {
	const BIGNUM *modulus;
	const BIGNUM *exponent;
} rsa_public_key;

/* clang-format off */
ASN1_SEQUENCE(rsa_public_key) = {
	ASN1_SIMPLE(rsa_public_key, modulus, BIGNUM),
	ASN1_SIMPLE(rsa_public_key, exponent, BIGNUM),
} static_ASN1_SEQUENCE_END(rsa_public_key)

/* A SubjectPublicKeyInfo: RFC 5280 section 4.1. It takes over `key`. */
static const char *wrap(struct rg_pool *pool, int algorithm, ASN1_OBJECT *curve, unsigned char *key,
			int size)
/* clang-format on */
{
	X509_PUBKEY *info = X509_PUBKEY_new();
	BIO *memory = BIO_new(BIO_s_mem());
	const char *pem = NULL;
	char *text;

	if (!info || !key ||
	    !X509_PUBKEY_set0_param(info, OBJ_nid2obj(algorithm),
				    curve ? V_ASN1_OBJECT : V_ASN1_NULL, curve, key, size)) {
		OPENSSL_free(key);
	} else if (memory && PEM_write_bio_X509_PUBKEY(memory, info)) {
		const long length = BIO_get_mem_data(memory, &text);

		pem = rg_pool_copy(pool, text, (size_t)length);
	}
	BIO_free(memory);
	X509_PUBKEY_free(info);
	return pem;
}

const char *rg_pem_from_rsa(struct rg_pool *pool, const BIGNUM *modulus, const BIGNUM *exponent)
{
	const rsa_public_key key = { modulus, exponent };
	unsigned char *der = NULL;
	const int size =
		ASN1_item_i2d((const ASN1_VALUE *)&key, &der, ASN1_ITEM_rptr(rsa_public_key));

	return wrap(pool, NID_rsaEncryption, NULL, der, size);
}

const char *rg_pem_from_ec(struct rg_pool *pool, const char *curve, const struct rg_buf *point)
{
	return wrap(pool, NID_X9_62_id_ecPublicKey, OBJ_nid2obj(EC_curve_nist2nid(curve)),
		    OPENSSL_memdup(point->data, point->size), (int)point->size);
}
