/* The oidc plugin: verifies the job's token, and gets it tokens for other audiences. */
#include "plugins/oidc/oidc.h"

#include <openssl/crypto.h>
#include <runnergate/facts.h>
#include <runnergate/plugin.h>
#include <string.h>

#include "loader/base/text.h"
#include "loader/base/url.h"
#include "plugins/common/facts.h"

#define MAX_LEEWAY 600

static void check_effect(struct rg_call *call)
{
	static const char *const exact[] = { "issuer", "audience" };

	for (size_t i = 0; i < RG_COUNT(exact); i++)
		if (strchr(call->option(call, exact[i], 0), '*') ||
		    strstr(call->option(call, exact[i], 0), "${"))
			call->say(call, RG_PASS,
				  "%s= is compared exactly as written; it takes no pattern or "
				  "variable",
				  exact[i]);
	if (call->option(call, "jwks", 0) && call->option(call, "cache", 0))
		call->say(
			call, RG_PASS,
			"cache= has no effect, because with jwks= no keys are fetched; remove one");
}

static rg_verdict validate(struct rg_call *call)
{
	const char *issuer = call->option(call, "issuer", 0);
	const bool local_keys = call->option(call, "jwks", 0) != NULL;
	rg_verdict verdict = rg_token_source_validate(call);
	struct rg_pool pool = { 0 };

	check_effect(call);
	if ((!local_keys || strstr(issuer, "://")) && !rg_url_is_acceptable(issuer))
		verdict = call->say(call, RG_ERROR, "issuer= needs " RG_URL_FORM);
	if (call->number(call, "leeway") > MAX_LEEWAY)
		verdict =
			call->say(call, RG_ERROR, "leeway= is at most 10m; set the clock instead");
	if (rg_option_check_ca(call) != RG_PASS)
		verdict = RG_ERROR;
	if (local_keys && !rg_jwks_read_local(call, &pool))
		verdict = RG_ERROR;
	rg_pool_release(&pool);
	return verdict;
}

static void write_claim(void *context, const char *name, const char *value, bool listed)
{
	struct rg_call *call = context;

	(listed ? call->add : call->set)(call, name, value);
}

static rg_verdict find_token(struct rg_call *call, struct rg_pool *pool, struct rg_jws *jws)
{
	const char *given = call->given_token(call);
	rg_error problem;

	if (!given)
		return rg_token_source_read(call, pool, call->option(call, "audience", 0), jws);
	problem = rg_jws_parse(pool, given, jws);
	return problem ? call->say(call, RG_DENY, "the token %s", rg_error_text(problem)) : RG_PASS;
}

/* A job that can choose the audience must use the broker's nonce, so its token serves once. */
static const char *audience_of_job(struct rg_call *call)
{
	if (rg_call_is_on_broker(call) && rg_token_source_takes_audience(call))
		return call->fact(call, RG_FACT_REQUEST_BROKER_AUDIENCE, 0);
	return call->option(call, "audience", 0);
}

static rg_verdict verify(struct rg_call *call, struct rg_pool *pool, const struct rg_jws *jws)
{
	const char *seal = call->fact(call, RG_FACT_REQUEST_SEAL_AUDIENCE, 0);
	const char *audience = seal ? seal : audience_of_job(call);
	const int64_t now =
		seal ? json_integer_value(json_object_get(jws->claims, "iat")) : call->now(call);
	rg_verdict verdict;

	if (!audience)
		return call->say(call, RG_ERROR, "the broker named no audience for the token");
	verdict = rg_jwks_verify_token(call, pool, jws);
	if (verdict == RG_PASS)
		verdict = rg_claims_check(call, pool, jws->claims, audience, now);
	if (verdict == RG_PASS)
		rg_json_flatten(pool, RG_FACTS_CLAIM, jws->claims, write_claim, call);
	return verdict;
}

/*
 * The process ends with this callback. OpenSSL's tables of legacy algorithms and of messages take a
 * third of a verification to fill, and only TLS needs them. Its configuration is still loaded.
 */
static bool start_openssl(struct rg_call *call)
{
	const uint64_t without_tls = OPENSSL_INIT_NO_ADD_ALL_CIPHERS |
				     OPENSSL_INIT_NO_ADD_ALL_DIGESTS |
				     OPENSSL_INIT_NO_LOAD_CRYPTO_STRINGS;

	return OPENSSL_init_crypto(
		OPENSSL_INIT_NO_ATEXIT | (call->option(call, "jwks", 0) ? without_tls : 0), NULL);
}

static rg_verdict authenticate(struct rg_call *call)
{
	struct rg_pool pool = { 0 };
	struct rg_jws jws = { 0 };
	rg_verdict verdict = find_token(call, &pool, &jws);

	if (verdict == RG_PASS && !start_openssl(call))
		verdict = call->say(call, RG_ERROR, "OpenSSL cannot be initialised");
	if (verdict == RG_PASS && jws.claims)
		verdict = verify(call, &pool, &jws);
	rg_pool_release(&pool);
	return verdict;
}

/* Whoever receives this token verifies its signature. Here it only has to be this job's. */
static rg_verdict provide_token(struct rg_call *call, struct rg_pool *pool,
				const struct rg_jws *jws, const char *audience)
{
	const char *subject = call->fact(call, RG_FACTS_CLAIM "sub", 0);
	rg_verdict verdict;

	if (!jws->claims)
		return call->say(call, RG_DENY, "the job offers no token for \"%s\"", audience);
	if (subject && !rg_text_is(rg_json_string(jws->claims, "sub"), subject))
		return call->say(call, RG_DENY,
				 "the token for \"%s\" is another job's: its sub is not \"%s\"",
				 audience, subject);
	verdict = rg_claims_check(call, pool, jws->claims, audience, call->now(call));
	if (verdict == RG_PASS)
		call->set(call, RG_FACT_TOKEN_VALUE, jws->text);
	return verdict;
}

static rg_verdict token(struct rg_call *call, const char *audience)
{
	struct rg_pool pool = { 0 };
	struct rg_jws jws = { 0 };
	rg_verdict verdict = rg_token_source_read(call, &pool, audience, &jws);

	if (verdict == RG_PASS)
		verdict = provide_token(call, &pool, &jws, audience);
	rg_pool_release(&pool);
	return verdict;
}

static const struct rg_option options[] = {
	{ .name = "issuer",
	  .type = RG_STRING,
	  .flags = RG_REQUIRED,
	  .help = "the issuer's URL, exactly as in the iss claim" },
	{ .name = "audience",
	  .type = RG_STRING,
	  .flags = RG_REQUIRED,
	  .help = "the aud claim that tokens for this gate carry" },
	{ .name = "token",
	  .type = RG_STRING,
	  .flags = RG_REPEATABLE,
	  .fallback = "github",
	  .help = "where tokens come from: github, platform, env:NAME or file:PATH" },
	{ .name = "jwks", .type = RG_PATH, .help = "a key set to use instead of discovery" },
	{ .name = "cache", .type = RG_PATH, .help = "a folder that keeps the discovered keys" },
	{ .name = "ca", .type = RG_PATH, .help = "the issuer's certificate authorities, as PEM" },
	{ .name = "leeway",
	  .type = RG_DURATION,
	  .fallback = "60s",
	  .help = "how far the clocks may differ" },
	{ .name = "max-age", .type = RG_DURATION, .help = "the oldest token to accept, by iat" },
	{ 0 },
};

const struct rg_plugin rg_plugin_v1 = {
	.level = RG_ABI_LEVEL,
	.name = "oidc",
	.summary = "Verifies the job's OIDC token",
	.options = options,
	.validate = validate,
	.authenticate = authenticate,
	.token = token,
	.refresh = rg_jwks_refresh,
};
