/* Signs seals with the key pair of `seal-key`: Ed25519, ECDSA or RSA, as PEM. */
#include <openssl/pem.h>
#include <runnergate/facts.h>
#include <string.h>

#include "loader/base/crypto.h"
#include "loader/base/text.h"
#include "module/seal/seal.h"

#define MAX_KEY_SIZE (64 * RG_KIB)
#define MIN_SECURITY_BITS 112 /* RSA of 2048 bits */

/* PEM, or for a private key also the bytes that its PEM encodes. */
static EVP_PKEY *read_key(struct rg_bytes bytes, bool private)
{
	BIO *input = BIO_new_mem_buf(bytes.data, (int)bytes.size);
	char no_passphrase[] = ""; /* or OpenSSL would prompt for one */
	EVP_PKEY *key = NULL;

	if (input)
		key = private ? PEM_read_bio_PrivateKey(input, NULL, NULL, no_passphrase)
			      : PEM_read_bio_PUBKEY(input, NULL, NULL, no_passphrase);
	BIO_free(input);
	if (!key && private)
		key = d2i_AutoPrivateKey(NULL, &bytes.data, (long)bytes.size);
	if (key && EVP_PKEY_get_security_bits(key) >= MIN_SECURITY_BITS)
		return key;
	EVP_PKEY_free(key);
	return NULL;
}

static EVP_PKEY *read_public_key(const char *pem)
{
	return read_key((struct rg_bytes){ (const unsigned char *)pem, strlen(pem) }, false);
}

/* Ed25519 does its own hashing. */
static const EVP_MD *digest_for(const EVP_PKEY *key)
{
	return EVP_PKEY_is_a(key, "ED25519") ? NULL : EVP_sha256();
}

/* The signature as hex, or NULL if that is no usable private key. */
static const char *sign_text(struct rg_pool *pool, struct rg_bytes private_key, const char *text)
{
	EVP_PKEY *key = read_key(private_key, true);
	EVP_MD_CTX *context = EVP_MD_CTX_new();
	size_t size = key ? (size_t)EVP_PKEY_get_size(key) : 0;
	unsigned char *signature = rg_pool_alloc(pool, size, 1);
	const bool done = key && context &&
			  EVP_DigestSignInit(context, NULL, digest_for(key), NULL, key) == 1 &&
			  EVP_DigestSign(context, signature, &size, (const unsigned char *)text,
					 strlen(text)) == 1;

	EVP_MD_CTX_free(context);
	EVP_PKEY_free(key);
	return done ? rg_hex(pool, signature, size) : NULL;
}

bool rg_seal_key_verify(const char *public_pem, const char *text, const char *signature)
{
	EVP_PKEY *key = read_public_key(public_pem);
	EVP_MD_CTX *context = EVP_MD_CTX_new();
	long size = 0;
	unsigned char *bytes = signature ? OPENSSL_hexstr2buf(signature, &size) : NULL;
	const bool good = key && context && bytes &&
			  EVP_DigestVerifyInit(context, NULL, digest_for(key), NULL, key) == 1 &&
			  EVP_DigestVerify(context, bytes, (size_t)size,
					   (const unsigned char *)text, strlen(text)) == 1;

	OPENSSL_free(bytes);
	EVP_MD_CTX_free(context);
	EVP_PKEY_free(key);
	return good;
}

bool rg_seal_key_is_public(const char *pem)
{
	EVP_PKEY *key = read_public_key(pem);

	EVP_PKEY_free(key);
	return key != NULL && !strstr(pem, "PRIVATE KEY");
}

static const char *private_key(const struct rg_seal_inputs *inputs)
{
	return rg_pairs_get_filled(inputs->variables, inputs->rules->seal_key.variable);
}

/* GitLab masks no value that has white space, so it may be one line of base64, or a file's path. */
static struct rg_bytes key_bytes(struct rg_pool *pool, const char *value)
{
	const char *trimmed = rg_text_trim(pool, value);
	const struct rg_file file =
		*trimmed == '/' ? rg_file_read(pool, trimmed, MAX_KEY_SIZE) : (struct rg_file){ 0 };
	const char *text = file.data ? rg_text_trim(pool, rg_text_unmarked(file.data)) : trimmed;
	unsigned char *decoded = rg_pool_alloc(pool, strlen(text) + 1, 1);
	const int size =
		strlen(text) <= MAX_KEY_SIZE
			? EVP_DecodeBlock(decoded, (const unsigned char *)text, (int)strlen(text))
			: -1;

	return size > 0 ? (struct rg_bytes){ decoded, (size_t)size }
			: (struct rg_bytes){ (const unsigned char *)text, strlen(text) };
}

rg_verdict rg_seal_sign(const struct rg_seal_inputs *inputs, struct rg_seal *seal)
{
	const struct rg_seal_key *key = &inputs->rules->seal_key;
	const char *subject = rg_seal_subject(inputs->pool, seal);

	if (!private_key(inputs)) {
		rg_report_refuse(inputs->findings, "seal",
				 "cannot be signed, because %s is not set", key->variable);
		return RG_DENY;
	}
	seal->signature =
		sign_text(inputs->pool, key_bytes(inputs->pool, private_key(inputs)), subject);
	if (rg_seal_key_verify(key->public_pem, subject, seal->signature))
		return RG_PASS;
	rg_report_refuse(inputs->findings, "seal",
			 "cannot be signed, because %s is not the private half of %s, "
			 "as PEM without a passphrase, that in one line of base64, or its file's "
			 "absolute path",
			 key->variable, key->path);
	return RG_ERROR;
}

/* A pull request's plan is for reading, unless the target applies such plans after the merge. */
static bool needs_seal(const struct rg_seal_inputs *inputs)
{
	return !rg_facts_one(inputs->job, RG_FACT_JOB_HEAD_BRANCH) ||
	       inputs->target->same == RG_SAME_FILES;
}

bool rg_seal_is_waived(const struct rg_seal_inputs *inputs)
{
	return inputs->rules->seal_key.variable && !private_key(inputs) && !needs_seal(inputs);
}
