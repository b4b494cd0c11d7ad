/* The github plugin: says which GitHub Actions job this is. */
#include <string.h>

#include <runnergate/facts.h>
#include <runnergate/plugin.h>

#include "loader/base/text.h"
#include "plugins/common/actions.h"
#include "plugins/common/facts.h"
#include "plugins/github/origin.h"
#include "plugins/github/platform.h"

static bool is_verified(struct rg_call *call)
{
	return rg_text_is(call->fact(call, RG_FACT_JOB_VERIFIED, 0), "true");
}

/* The runner names only the workflow that calls. NULL where only a token tells. */
static const char *variable_for(struct rg_pool *pool, const struct rg_claim *claim)
{
	const char *own = rg_text_after(claim->name, "job_");

	if (rg_text_is(claim->fact, RG_FACT_JOB_ENVIRONMENT))
		return NULL;
	return rg_pool_format(pool, "%s%s", rg_github_platform.claim_prefix,
			      rg_text_upper(pool, own ? own : claim->name));
}

/* With a token nothing comes from a variable: a job could supply what its claims lack. */
static const char *value_of(struct rg_call *call, struct rg_pool *pool, const char *fact)
{
	const struct rg_claim *claim = rg_claim_for(&rg_github_platform, fact);
	const char *variable = variable_for(pool, claim);

	if (is_verified(call))
		return rg_claim_get(call, pool, claim->name);
	return variable ? rg_variable_get_filled(call, variable) : NULL;
}

static rg_verdict refuse_missing(struct rg_call *call, struct rg_pool *pool,
				 const struct rg_claim *claim)
{
	if (is_verified(call))
		return call->say(call, RG_DENY,
				 "the token has no %s claim, so it is no GitHub Actions job's",
				 claim->name);
	return call->say(call, RG_DENY,
			 "no token was offered and %s is not set, so this is no GitHub Actions job",
			 variable_for(pool, claim));
}

static void describe_origin(struct rg_call *call, struct rg_pool *pool, struct rg_origin origin)
{
	const char *ref = origin.ref_is_own ? value_of(call, pool, RG_FACT_JOB_REF) : NULL;
	/* The request variables may be there although the stack takes its token from elsewhere. */
	const bool offered = is_verified(call) || call->variable(call, RG_ACTIONS_REQUEST_URL);

	call->set(call, RG_FACT_JOB_ORIGIN, origin.value);
	call->set(call, RG_FACT_JOB_ORIGIN_BASIS, origin.basis);
	call->set(call, RG_FACT_JOB_SECRETS, offered ? "present" : origin.secrets);
	rg_fact_set_filled(call, RG_FACT_JOB_BRANCH, rg_text_after(ref, "refs/heads/"));
	rg_fact_set_filled(call, RG_FACT_JOB_TAG, rg_text_after(ref, "refs/tags/"));
}

/* In a workflow, the repository's name ignores case; the path and the ref do not. */
static void describe_workflow(struct rg_call *call, struct rg_pool *pool)
{
	const char *workflow = value_of(call, pool, RG_FACT_JOB_WORKFLOW);
	const char *slash = workflow ? strchr(workflow, '/') : NULL;
	const char *path = slash ? strchr(slash + 1, '/') : NULL;

	if (path)
		call->set(call, RG_FACT_JOB_WORKFLOW_REPOSITORY,
			  rg_pool_copy(pool, workflow, (size_t)(path - workflow)));
}

static void describe_by_runner(struct rg_call *call, struct rg_pool *pool)
{
	const char *payload = rg_variable_get_filled(call, rg_github_platform.payload_variable);

	/* Whoever ran the job again. No claim confirms it, so it only counts against a job. */
	rg_fact_set_filled(call, RG_FACT_JOB_TRIGGERING_ACTOR,
			   rg_variable_get_filled(call, "GITHUB_TRIGGERING_ACTOR"));
	describe_origin(call, pool,
			rg_origin_find(pool, value_of(call, pool, RG_FACT_JOB_EVENT),
				       value_of(call, pool, RG_FACT_JOB_REPOSITORY_ID), payload));
}

/* If this stays unknown, the plugins that count approvals refuse. */
static void describe_triggering_actor(struct rg_call *call, struct rg_run *run)
{
	const char *login = rg_fact_get_single(call, RG_FACTS_CLAIM "actor");
	rg_error problem =
		rg_text_is(run->attempt, "1") ? RG_OK : rg_run_find_triggering_actor(run, &login);

	if (problem)
		call->say(call, RG_PASS, "cannot tell who ran the job again: %s",
			  rg_error_text(problem));
	else
		rg_fact_set_filled(call, RG_FACT_JOB_TRIGGERING_ACTOR, login);
}

static void describe_by_api(struct rg_call *call, struct rg_pool *pool)
{
	struct rg_run run = {
		.call = call,
		.pool = pool,
		.event = value_of(call, pool, RG_FACT_JOB_EVENT),
		.repository = value_of(call, pool, RG_FACT_JOB_REPOSITORY),
		.repository_id = value_of(call, pool, RG_FACT_JOB_REPOSITORY_ID),
		.ref = value_of(call, pool, RG_FACT_JOB_REF),
		.id = value_of(call, pool, RG_FACT_JOB_RUN_ID),
		.attempt = value_of(call, pool, RG_FACT_JOB_RUN_ATTEMPT),
	};

	describe_triggering_actor(call, &run);
	describe_origin(call, pool, rg_origin_ask(&run));
}

static rg_verdict identify_job(struct rg_call *call, struct rg_pool *pool)
{
	const bool on_broker = rg_call_is_on_broker(call);

	if (on_broker && !is_verified(call))
		return call->say(call, RG_DENY,
				 "a broker needs the job's token; give the job the permission "
				 "`id-token: write`");
	call->set(call, RG_FACT_JOB_PLATFORM, rg_github_platform.name);
	for (const struct rg_claim *claim = rg_github_platform.claims; claim->fact; claim++) {
		const char *value = value_of(call, pool, claim->fact);

		if (!value && rg_claim_is_required(claim))
			return refuse_missing(call, pool, claim);
		if (!claim->prefix) /* a branch or a tag depends on the origin */
			rg_fact_set_filled(call, claim->fact, value);
	}
	if (on_broker)
		describe_by_api(call, pool);
	else
		describe_by_runner(call, pool);
	describe_workflow(call, pool);
	return RG_PASS;
}

static rg_verdict identify(struct rg_call *call)
{
	struct rg_pool pool = { 0 };
	const rg_verdict verdict = identify_job(call, &pool);

	rg_pool_release(&pool);
	return verdict;
}

static rg_verdict token(struct rg_call *call, const char *audience)
{
	struct rg_pool pool = { 0 };
	const char *value = NULL;
	const rg_verdict verdict = rg_actions_request_token(call, &pool, audience, &value);

	rg_fact_set_filled(call, RG_FACT_TOKEN_VALUE, value);
	rg_pool_release(&pool);
	return verdict;
}

static rg_verdict validate(struct rg_call *call)
{
	rg_actions_conceal(call);
	return rg_option_check_ca(call);
}

static const struct rg_option options[] = {
	RG_GITHUB_API_OPTIONS,
	{ .name = "token-file",
	  .type = RG_PATH,
	  .flags = RG_SECRET,
	  .help = "on a broker: a file with a token for the API" },
	{ 0 },
};

const struct rg_plugin rg_plugin_v1 = {
	.level = RG_ABI_LEVEL,
	.name = "github",
	.summary = "Identifies a GitHub Actions job, and whether a fork set it off",
	.options = options,
	.validate = validate,
	.identify = identify,
	.token = token,
	.platform = &rg_github_platform,
};
