/* The broker's own tokens. Their `sub` keeps those for roles, seals, records and plugins apart. */
#include <string.h>
#include <time.h>

#include <runnergate/facts.h>

#include "loader/base/text.h"
#include "module/broker/keys.h"
#include "module/broker/monitor/monitor.h"

#define LIFETIME 300
#define CLOCK_SKEW 60
#define ID_SIZE 16

static json_t *new_claims(const struct rg_monitor *monitor, struct rg_pool *pool,
			  const char *subject, const char *audience)
{
	const int64_t now = time(NULL);
	json_t *claims = rg_json_object(pool);

	rg_json_put_text(claims, "iss", monitor->settings.issuer);
	rg_json_put_text(claims, "sub", subject);
	rg_json_put_text(claims, "aud", audience);
	rg_json_put_integer(claims, "iat", now);
	rg_json_put_integer(claims, "nbf", now - CLOCK_SKEW);
	rg_json_put_integer(claims, "exp", now + LIFETIME);
	return claims;
}

/* A refused job is audited too, and the broker signs nothing that such a job merely said. */
static void describe_job(struct rg_pool *pool, json_t *claims, const struct rg_facts *facts)
{
	static const struct rg_pair told[] = {
		{ "repository", RG_FACT_JOB_REPOSITORY },
		{ "repository_id", RG_FACT_JOB_REPOSITORY_ID },
		{ "commit", RG_FACT_JOB_COMMIT },
		{ "run_id", RG_FACT_JOB_RUN_ID },
		{ "run_attempt", RG_FACT_JOB_RUN_ATTEMPT },
		{ "actor", RG_FACT_JOB_ACTOR },
		{ "digest", RG_FACT_SEAL_DIGEST },
	};

	rg_json_put_text(claims, "jti", rg_random_hex(pool, ID_SIZE));
	if (!rg_text_is(rg_facts_one(facts, RG_FACT_JOB_VERIFIED), "true"))
		return;
	for (size_t i = 0; i < RG_COUNT(told); i++)
		if (rg_facts_one(facts, told[i].value))
			rg_json_put_text(claims, told[i].key, rg_facts_one(facts, told[i].value));
}

static const char *role_subject(struct rg_pool *pool, const struct rg_facts *facts)
{
	return rg_pool_format(pool, "target:%s:role:%s",
			      rg_facts_one(facts, RG_FACT_REQUEST_TARGET),
			      rg_facts_one(facts, RG_FACT_GRANT_ROLE));
}

/* A cloud that looks only at the audience must not take an audit plugin's token either. */
rg_error rg_identity_mint(const void *context, struct rg_pool *pool, enum rg_phase phase,
			  const struct rg_facts *facts, const char *audience, const char **token)
{
	const struct rg_monitor *monitor = context;
	const char *plugin = rg_text_after(audience, RG_SERVICE_AUDIENCE);
	json_t *claims;

	if (plugin || phase == RG_ISSUE) {
		claims = new_claims(monitor, pool,
				    plugin ? rg_pool_format(pool, "plugin:%s", plugin)
					   : role_subject(pool, facts),
				    audience);
		describe_job(pool, claims, facts);
	} else if (rg_text_after(audience, "runnergate-audit:")) {
		claims = new_claims(monitor, pool, "audit", audience);
	} else {
		return rg_error_of("an audit plugin's audience begins with runnergate-audit:");
	}
	return rg_token_sign(pool, monitor->settings.state, claims, token);
}

rg_error rg_identity_sign_seal(void *context, struct rg_seal *seal)
{
	const struct rg_monitor *monitor = context;
	struct rg_pool *pool = monitor->pool;

	return rg_token_sign(
		pool, monitor->settings.state,
		new_claims(monitor, pool, RG_BROKER_SEAL_SUBJECT, rg_seal_subject(pool, seal)),
		&seal->token);
}

bool rg_identity_open_seal(const struct rg_monitor *monitor, const char *token,
			   struct rg_bytes body, struct rg_seal *seal)
{
	struct rg_pool *pool = monitor->pool;
	const json_t *claims = rg_token_open(pool, monitor->settings.state, token);

	*seal = (struct rg_seal){ .digest = rg_sha256(pool, body.data, body.size), .token = token };
	if (rg_text_is(rg_json_string(claims, "sub"), RG_BROKER_SEAL_SUBJECT) &&
	    rg_text_is(rg_json_string(claims, "aud"), rg_seal_subject(pool, seal)))
		seal->body = rg_json_parse(pool, (const char *)body.data, body.size, NULL);
	return seal->body != NULL;
}
