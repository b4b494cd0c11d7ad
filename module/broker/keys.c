#include "module/broker/keys.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <openssl/core_names.h>
#include <openssl/hmac.h>
#include <openssl/pem.h>
#include <openssl/rand.h>

#include "loader/base/file.h"
#include "loader/base/text.h"
#include "module/plan/plan.h"

#define RSA_BITS 2048U
#define ID_LENGTH 16
#define MAX_KEY_SIZE (64 * RG_KIB)
#define PRIVATE 0600

#define PLAN_HEADER RG_ENCRYPTED_PLAN "1 "
#define HEADER_SIZE (sizeof(PLAN_HEADER) - 1 + ID_LENGTH + 1)
#define SALT_SIZE 32
#define NONCE_SIZE 12
#define TAG_SIZE 16

struct key {
	const char *id;
	EVP_PKEY *pair;
};

static const char *path_of(struct rg_pool *pool, const char *state, const char *name,
			   const char *suffix)
{
	return rg_pool_format(pool, "%s/keys/%s%s", state, name, suffix);
}

static bool is_id(const char *text)
{
	return text && strlen(text) == ID_LENGTH && rg_text_made_of(text, RG_DIGITS "abcdef");
}

static void release_pair(void *pair)
{
	EVP_PKEY_free(pair);
}

/* OpenSSL's memory never runs out, so what fails with good input is beyond repair. */
static void require(bool succeeded)
{
	if (!succeeded)
		rg_pool_exhausted();
}

static rg_error load(struct rg_pool *pool, const char *state, const char *id, struct key *key)
{
	const char *path = path_of(pool, state, is_id(id) ? id : "", ".pem");
	const struct rg_file file = rg_file_read(pool, path, MAX_KEY_SIZE);
	char no_passphrase[] = "";
	BIO *input;

	*key = (struct key){ .id = id };
	if (!is_id(id) || file.error == ENOENT)
		return rg_error_new(pool, "the broker has no key with the id \"%.16s\"", id);
	if (!file.data)
		return rg_error_of(file.problem);
	input = BIO_new_mem_buf(file.data, (int)file.size);
	key->pair = PEM_read_bio_PrivateKey(input, NULL, NULL, no_passphrase);
	BIO_free(input);
	rg_pool_adopt(pool, release_pair, key->pair);
	return key->pair && EVP_PKEY_is_a(key->pair, "RSA")
		       ? RG_OK
		       : rg_error_new(pool, "%s is not an RSA key; restore it from a backup", path);
}

static rg_error load_current(struct rg_pool *pool, const char *state, struct key *key)
{
	const struct rg_file file = rg_file_read(pool, path_of(pool, state, "current", ""), RG_KIB);

	*key = (struct key){ 0 };
	return file.data ? load(pool, state, rg_text_trim(pool, file.data), key)
			 : rg_error_of(file.problem);
}

static struct rg_list list_ids(struct rg_pool *pool, const char *state)
{
	struct rg_list names = { 0 };
	struct rg_list ids = { 0 };
	const bool listed = rg_file_list(pool, path_of(pool, state, "", ""), &names);

	for (size_t i = 0; listed && i < names.count; i++)
		if (is_id(rg_text_before(pool, names.at[i], ".pem")))
			rg_list_add(pool, &ids, rg_text_before(pool, names.at[i], ".pem"));
	return ids;
}

/* A file that root left would be of no use to the broker. */
static rg_error store(struct rg_pool *pool, const char *state, const char *path, const char *data,
		      size_t size)
{
	struct stat owner;

	if (stat(state, &owner) == 0 && owner.st_uid != geteuid())
		return rg_error_new(pool, "%s belongs to another user; run this as that user",
				    state);
	if ((mkdir(rg_path_folder(pool, path), 0700) != 0 && errno != EEXIST) ||
	    !rg_file_replace(pool, path, data, size, PRIVATE))
		return rg_file_error(pool, path);
	return RG_OK;
}

rg_error rg_keys_add(struct rg_pool *pool, const char *state, const char **id)
{
	EVP_PKEY *pair = EVP_PKEY_Q_keygen(NULL, NULL, "RSA", (size_t)RSA_BITS);
	BIO *output = BIO_new(BIO_s_secmem());
	rg_error problem;
	char *pem;
	long size;

	require(pair && PEM_write_bio_PrivateKey(output, pair, NULL, NULL, 0, NULL, NULL) == 1);
	size = BIO_get_mem_data(output, &pem);
	*id = rg_random_hex(pool, ID_LENGTH / 2);
	problem = store(pool, state, path_of(pool, state, *id, ".pem"), pem, (size_t)size);
	BIO_free(output);
	EVP_PKEY_free(pair);
	return problem;
}

rg_error rg_keys_use(struct rg_pool *pool, const char *state, const char *id)
{
	struct key key;
	rg_error problem = load(pool, state, id, &key);

	return problem ? problem
		       : store(pool, state, path_of(pool, state, "current", ""),
			       rg_pool_format(pool, "%s\n", id), ID_LENGTH + 1);
}

/* Of two brokers that start at once, both keys are kept and published, and one is used. */
rg_error rg_keys_start(struct rg_pool *pool, const char *state)
{
	struct key key;
	const char *id;
	rg_error problem;

	if (access(path_of(pool, state, "current", ""), F_OK) == 0 || errno != ENOENT)
		return load_current(pool, state, &key);
	problem = rg_keys_add(pool, state, &id);
	return problem ? problem : rg_keys_use(pool, state, id);
}

/* RFC 7518 section 6.3.1. */
static const char *encode_number(struct rg_pool *pool, const struct key *key, const char *name)
{
	BIGNUM *number = NULL;
	unsigned char *bytes = rg_pool_alloc(pool, (size_t)EVP_PKEY_get_size(key->pair), 1);
	int size;

	require(EVP_PKEY_get_bn_param(key->pair, name, &number) == 1);
	size = BN_bn2bin(number, bytes);
	BN_free(number);
	return rg_base64url_encode(pool, rg_bytes_of(bytes, (size_t)size));
}

rg_error rg_keys_publish(struct rg_pool *pool, const char *state, json_t **set)
{
	const struct rg_list ids = list_ids(pool, state);
	json_t *keys = rg_json_put_array(*set = rg_json_object(pool), "keys");

	for (size_t i = 0; i < ids.count; i++) {
		json_t *jwk = rg_json_object(pool);
		struct key key;
		rg_error problem = load(pool, state, ids.at[i], &key);

		if (problem)
			return problem;
		rg_json_put_text(jwk, "kty", "RSA");
		rg_json_put_text(jwk, "use", "sig");
		rg_json_put_text(jwk, "alg", "RS256");
		rg_json_put_text(jwk, "kid", key.id);
		rg_json_put_text(jwk, "n", encode_number(pool, &key, OSSL_PKEY_PARAM_RSA_N));
		rg_json_put_text(jwk, "e", encode_number(pool, &key, OSSL_PKEY_PARAM_RSA_E));
		rg_json_append(keys, jwk);
	}
	return ids.count > 0 ? RG_OK
			     : rg_error_new(pool,
					    "%s holds no key that this user can read; start the "
					    "broker once, and run this as its user or as root",
					    state);
}

static const char *encode_text(struct rg_pool *pool, const char *text)
{
	return rg_base64url_encode(pool, rg_bytes_of(text, strlen(text)));
}

/* With the dot that follows it. */
static const char *token_header(struct rg_pool *pool, const char *id)
{
	return rg_pool_format(
		pool, "%s.",
		encode_text(pool,
			    rg_pool_format(pool,
					   "{\"alg\":\"RS256\",\"kid\":\"%s\",\"typ\":\"JWT\"}",
					   id)));
}

rg_error rg_token_sign(struct rg_pool *pool, const char *state, const json_t *claims,
		       const char **token)
{
	struct key key;
	rg_error problem = load_current(pool, state, &key);
	EVP_MD_CTX *context;
	unsigned char *signature;
	const char *text;
	size_t size;

	if (problem)
		return problem;
	text = rg_pool_format(pool, "%s%s", token_header(pool, key.id),
			      encode_text(pool, rg_json_canonical(pool, claims)));
	size = (size_t)EVP_PKEY_get_size(key.pair);
	signature = rg_pool_alloc(pool, size, 1);
	context = EVP_MD_CTX_new();
	require(EVP_DigestSignInit(context, NULL, EVP_sha256(), NULL, key.pair) == 1 &&
		EVP_DigestSign(context, signature, &size, (const unsigned char *)text,
			       strlen(text)) == 1);
	EVP_MD_CTX_free(context);
	*token = rg_pool_format(pool, "%s.%s", text,
				rg_base64url_encode(pool, rg_bytes_of(signature, size)));
	return RG_OK;
}

static bool is_signed_by(const struct key *key, struct rg_bytes text, struct rg_bytes signature)
{
	EVP_MD_CTX *context = EVP_MD_CTX_new();
	const bool good = EVP_DigestVerifyInit(context, NULL, EVP_sha256(), NULL, key->pair) == 1 &&
			  EVP_DigestVerify(context, signature.data, signature.size, text.data,
					   text.size) == 1;

	EVP_MD_CTX_free(context);
	return good;
}

json_t *rg_token_open(struct rg_pool *pool, const char *state, const char *token)
{
	const struct rg_list ids = list_ids(pool, state);

	for (size_t i = 0; i < ids.count; i++) {
		const char *payload = rg_text_after(token, token_header(pool, ids.at[i]));
		const char *end = payload ? strchr(payload, '.') : NULL;
		struct rg_bytes claims;
		struct key key;

		if (!end || load(pool, state, ids.at[i], &key) ||
		    !is_signed_by(&key, rg_bytes_of(token, (size_t)(end - token)),
				  rg_base64url_decode(pool, end + 1)))
			continue;
		claims = rg_base64url_decode(pool,
					     rg_pool_copy(pool, payload, (size_t)(end - payload)));
		return rg_json_parse(pool, (const char *)claims.data, claims.size, NULL);
	}
	return NULL;
}

/*
 * AES-256-GCM. Each file has a key of its own, the HMAC of its header and its salt under the
 * private key, so the nonce can be zero. False if the tag is wrong.
 */
static bool apply_cipher(const struct key *key, const unsigned char *start, struct rg_bytes input,
			 unsigned char *output, unsigned char *tag, bool encrypt)
{
	static const unsigned char nonce[NONCE_SIZE];
	EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();
	unsigned char secret[EVP_MAX_MD_SIZE];
	unsigned char *private = NULL;
	const int private_size = i2d_PrivateKey(key->pair, &private);
	bool good;
	int size;

	require(private_size > 0 &&
		HMAC(EVP_sha256(), private, private_size, start, HEADER_SIZE + SALT_SIZE, secret,
		     NULL) &&
		EVP_CipherInit(context, EVP_aes_256_gcm(), secret, nonce, encrypt) == 1 &&
		EVP_CipherUpdate(context, output, &size, input.data, (int)input.size) == 1);
	good = (encrypt ||
		EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_SET_TAG, TAG_SIZE, tag) == 1) &&
	       EVP_CipherFinal(context, output + size, &size) == 1 &&
	       (!encrypt ||
		EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_GET_TAG, TAG_SIZE, tag) == 1);
	OPENSSL_clear_free(private, (size_t)private_size);
	OPENSSL_cleanse(secret, sizeof(secret));
	EVP_CIPHER_CTX_free(context);
	return good;
}

rg_error rg_plan_encrypt(struct rg_pool *pool, const char *state, struct rg_bytes plain,
			 struct rg_bytes *file)
{
	const size_t size = HEADER_SIZE + SALT_SIZE + plain.size + TAG_SIZE;
	unsigned char *data;
	struct key key;
	rg_error problem = load_current(pool, state, &key);

	if (problem)
		return rg_error_new(pool, "cannot be encrypted: %s", rg_error_text(problem));
	if (size > RG_MAX_PLAN_SIZE)
		return rg_error_of("is over 256 MiB, with its inputs and the files that it made");
	data = rg_pool_alloc(pool, size, 1);
	memcpy(data, rg_pool_format(pool, PLAN_HEADER "%s\n", key.id), HEADER_SIZE);
	require(RAND_bytes(data + HEADER_SIZE, SALT_SIZE) == 1 &&
		apply_cipher(&key, data, plain, data + HEADER_SIZE + SALT_SIZE,
			     data + size - TAG_SIZE, true));
	*file = rg_bytes_of(data, size);
	return RG_OK;
}

rg_error rg_plan_decrypt(struct rg_pool *pool, const char *state, struct rg_bytes file,
			 struct rg_bytes *plain)
{
	const size_t overhead = HEADER_SIZE + SALT_SIZE + TAG_SIZE;
	const char *header = file.size >= overhead && file.size <= RG_MAX_PLAN_SIZE
				     ? rg_pool_copy(pool, (const char *)file.data, HEADER_SIZE - 1)
				     : "";
	const char *id = rg_text_after(header, PLAN_HEADER);
	unsigned char tag[TAG_SIZE];
	unsigned char *data;
	struct key key;
	rg_error problem;

	if (!id)
		return rg_error_of(rg_text_after(header, RG_ENCRYPTED_PLAN)
					   ? "has a newer format than this broker; upgrade it"
					   : "was not made by a broker; plan again");
	problem = load(pool, state, id, &key);
	if (problem)
		return rg_error_new(pool, "cannot be decrypted: %s", rg_error_text(problem));
	data = rg_pool_alloc(pool, file.size - overhead + 1, 1);
	memcpy(tag, file.data + file.size - TAG_SIZE, TAG_SIZE);
	if (!apply_cipher(&key, file.data,
			  rg_bytes_of(file.data + HEADER_SIZE + SALT_SIZE, file.size - overhead),
			  data, tag, false))
		return rg_error_of("is damaged, or was edited");
	*plain = rg_bytes_of(data, file.size - overhead);
	return RG_OK;
}
