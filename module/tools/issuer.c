#include "module/tools/issuer.h"

#include <string.h>
#include <unistd.h>

#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <openssl/param_build.h>
#include <runnergate/facts.h>

#include "loader/base/clock.h"
#include "loader/base/crypto.h"
#include "loader/base/file.h"
#include "loader/base/text.h"
#include "loader/call.h"
#include "module/decide/config.h"
#include "module/tools/download.h"

#define TIMEOUT 30
#define MAX_KEY_SET RG_MIB
#define MAX_TOKEN (16 * RG_KIB)
#define MIN_RSA_BITS 2048

/* The oidc plugin does it, as a stack of one line. */
rg_verdict rg_issuer_verify_seal(const char *issuer, const struct rg_seal *seal,
				 const struct rg_pairs *variables, struct rg_report *report)
{
	struct rg_pool *pool = report->pool;
	struct rg_line line = { .phase = RG_AUTHENTICATE, .name = "oidc", .timeout = TIMEOUT };
	struct rg_report heard = { .pool = pool };
	struct rg_install install;
	struct rg_dispatch dispatch = {
		.install = &install,
		.stack = &(struct rg_stack){ &line, 1 },
		.report = &heard,
		.variables = rg_call_proxy_variables(pool, variables),
		.given_token = seal->token,
		.deadline = RG_NEVER,
		.facts = { .pool = pool },
	};
	rg_error problem = rg_config_find_install(&install, pool, "/");
	rg_verdict verdict = problem ? RG_ERROR : RG_DENY;

	install.owner = geteuid();
	if (!problem && seal->token) {
		rg_pairs_add(pool, &line.options, "issuer", issuer);
		rg_pairs_add(pool, &line.options, "audience", rg_seal_subject(pool, seal));
		rg_facts_set(&dispatch.facts, RG_FACT_REQUEST_SEAL_AUDIENCE,
			     rg_seal_subject(pool, seal));
		verdict = rg_dispatch_phase(&dispatch, RG_AUTHENTICATE);
	}
	/* A CI platform signs such a token for any job that asks, but never with this `sub`. */
	if (verdict == RG_PASS &&
	    rg_text_is(rg_facts_one(&dispatch.facts, RG_FACTS_CLAIM "sub"), RG_BROKER_SEAL_SUBJECT))
		return RG_PASS;
	if (problem)
		rg_report_refuse(report, "", "%s", rg_error_text(problem));
	rg_report_adopt_refusals(report, &heard);
	rg_report_refuse(report, "",
			 verdict == RG_ERROR ? "cannot tell whether the broker %s made this seal"
					     : "the broker %s did not make this seal, so believe "
					       "nothing in it",
			 issuer);
	return verdict == RG_ERROR ? RG_ERROR : RG_DENY;
}

static BIGNUM *read_number(struct rg_pool *pool, const json_t *jwk, const char *member)
{
	const struct rg_bytes bytes = rg_base64url_decode(pool, rg_json_string(jwk, member));

	return bytes.data ? BN_bin2bn(bytes.data, (int)bytes.size, NULL) : NULL;
}

static void release_key(void *key)
{
	EVP_PKEY_free(key);
}

/* NULL unless it is a sound RSA key. One that was published with its private half is not. */
static EVP_PKEY *read_key(struct rg_pool *pool, const json_t *jwk)
{
	EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_name(NULL, "RSA", NULL);
	OSSL_PARAM_BLD *builder = OSSL_PARAM_BLD_new();
	BIGNUM *modulus = read_number(pool, jwk, "n");
	BIGNUM *exponent = read_number(pool, jwk, "e");
	OSSL_PARAM *numbers = NULL;
	EVP_PKEY *key = NULL;

	if (modulus && BN_num_bits(modulus) >= MIN_RSA_BITS && exponent && BN_is_odd(exponent) &&
	    !BN_is_one(exponent) && !json_object_get(jwk, "d") &&
	    OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_N, modulus) == 1 &&
	    OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_E, exponent) == 1 &&
	    (numbers = OSSL_PARAM_BLD_to_param(builder)) && EVP_PKEY_fromdata_init(context) == 1 &&
	    EVP_PKEY_fromdata(context, &key, EVP_PKEY_PUBLIC_KEY, numbers) == 1)
		rg_pool_adopt(pool, release_key, key);
	OSSL_PARAM_free(numbers);
	BN_free(exponent);
	BN_free(modulus);
	OSSL_PARAM_BLD_free(builder);
	EVP_PKEY_CTX_free(context);
	return key;
}

static rg_error add_keys(struct rg_pool *pool, struct rg_issuer_keys *keys, const char *source,
			 const char *text)
{
	rg_error problem = RG_OK;
	const json_t *set = rg_json_parse(pool, text, strlen(text), &problem);
	const json_t *listed = json_object_get(set, "keys");

	for (size_t i = 0; i < json_array_size(listed); i++) {
		const char *id = rg_json_string(json_array_get(listed, i), "kid");
		EVP_PKEY *key = id ? read_key(pool, json_array_get(listed, i)) : NULL;

		if (key)
			rg_map_put(pool, &keys->by_id, id, key);
	}
	if (keys->by_id.count > 0)
		return RG_OK;
	return rg_error_new(pool, "%s %s; it must be the jwks.json that `export issuer` writes",
			    source, set ? "has no usable key" : rg_error_text(problem));
}

rg_error rg_issuer_read_keys(struct rg_pool *pool, struct rg_issuer_keys *keys, const char *path)
{
	const struct rg_file file = rg_file_read_any(pool, path, MAX_KEY_SET);

	return file.data ? add_keys(pool, keys, path, rg_text_unmarked(file.data))
			 : rg_error_of(file.problem);
}

rg_error rg_issuer_fetch_keys(struct rg_pool *pool, struct rg_issuer_keys *keys,
			      const struct rg_pairs *variables)
{
	const char *url = rg_pool_format(pool, "%s/.well-known/jwks.json", keys->issuer);
	const struct rg_http_request request = { .url = url, .limit = MAX_KEY_SET };
	struct rg_install install;
	rg_error problem = rg_config_find_install(&install, pool, "/");
	struct rg_download got;

	if (problem)
		return problem;
	install.owner = geteuid();
	got = rg_download(pool, &install, variables, &request);
	if (got.problem)
		return rg_error_new(pool, "cannot get the broker's keys: %s; or give --keys a copy",
				    rg_error_text(got.problem));
	return add_keys(pool, keys, url, got.body);
}

static json_t *decode(struct rg_pool *pool, const char *segment)
{
	const struct rg_bytes bytes = rg_base64url_decode(pool, segment);

	return bytes.data ? rg_json_parse(pool, (const char *)bytes.data, bytes.size, NULL) : NULL;
}

/* Always RS256, whatever the token says. */
static bool is_signed_by(struct rg_pool *pool, EVP_PKEY *key, const char *token)
{
	const char *dot = strrchr(token, '.');
	const struct rg_bytes signature = rg_base64url_decode(pool, dot + 1);
	EVP_MD_CTX *context = EVP_MD_CTX_new();
	const bool good =
		signature.data &&
		EVP_DigestVerifyInit(context, NULL, EVP_sha256(), NULL, key) == 1 &&
		EVP_DigestVerify(context, signature.data, signature.size,
				 (const unsigned char *)token, (size_t)(dot - token)) == 1;

	EVP_MD_CTX_free(context);
	return good;
}

rg_error rg_issuer_open_token(struct rg_pool *pool, const struct rg_issuer_keys *keys,
			      const char *token, json_t **claims)
{
	struct rg_list segments = { 0 };
	const char *issuer;
	const char *id;
	EVP_PKEY *key;

	if (strlen(token) <= MAX_TOKEN)
		rg_list_split(pool, &segments, token, '.');
	id = segments.count == 3 ? rg_json_string(decode(pool, segments.at[0]), "kid") : NULL;
	if (!id)
		return rg_error_of("is no token of a broker");
	key = rg_map_get(&keys->by_id, id);
	if (!key)
		return rg_error_new(
			pool,
			"names the unknown key \"%.32s\"; if the broker has retired it, "
			"give --keys a set that still has it",
			id);
	if (!is_signed_by(pool, key, token))
		return rg_error_of("does not verify");
	*claims = decode(pool, segments.at[1]);
	issuer = rg_json_string(*claims, "iss");
	if (keys->issuer && !rg_text_is(issuer, keys->issuer))
		return rg_error_new(pool, "is from \"%.200s\", and not from %s",
				    issuer ? issuer : "", keys->issuer);
	return RG_OK;
}
