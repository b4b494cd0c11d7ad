/* The github plugin: says which GitHub Actions job this is. */
#include <runnergate/plugin.h>
#include <string.h>

#include "loader/base/claims.h"
#include "loader/base/text.h"
#include "plugins/github/origin.h"

struct field {
	const char *fact;
	const char *claim;
	const char *variable; /* NULL where only a token tells */
	bool required;
};

enum {
	EVENT,
	REPOSITORY_ID,
	REF,
	WORKFLOW
};

static const struct field fields[] = {
	[EVENT] = { "job.event", "claim.event_name", "GITHUB_EVENT_NAME", true },
	[REPOSITORY_ID] = { "job.repository_id", "claim.repository_id", "GITHUB_REPOSITORY_ID",
			    true },
	[REF] = { "job.ref", "claim.ref", "GITHUB_REF", false },
	[WORKFLOW] = { "job.workflow", "claim.job_workflow_ref", "GITHUB_WORKFLOW_REF", false },
	{ "job.workflow_sha", "claim.job_workflow_sha", "GITHUB_WORKFLOW_SHA", false },
	{ "job.repository", "claim.repository", "GITHUB_REPOSITORY", true },
	{ "job.owner", "claim.repository_owner", "GITHUB_REPOSITORY_OWNER", false },
	{ "job.owner_id", "claim.repository_owner_id", "GITHUB_REPOSITORY_OWNER_ID", false },
	{ "job.commit", "claim.sha", "GITHUB_SHA", false },
	{ "job.base_branch", "claim.base_ref", "GITHUB_BASE_REF", false },
	{ "job.head_branch", "claim.head_ref", "GITHUB_HEAD_REF", false },
	{ "job.environment", "claim.environment", NULL, false },
	{ "job.actor", "claim.actor", "GITHUB_ACTOR", false },
	{ "job.actor_id", "claim.actor_id", "GITHUB_ACTOR_ID", false },
	{ "job.run_id", "claim.run_id", "GITHUB_RUN_ID", false },
	{ "job.run_attempt", "claim.run_attempt", "GITHUB_RUN_ATTEMPT", false },
};

static bool is_verified(struct rg_call *call)
{
	return rg_text_is(call->fact(call, "job.verified", 0), "true");
}

static const char *variable(struct rg_call *call, const char *name)
{
	const char *value = name ? call->variable(call, name) : NULL;

	return value && *value ? value : NULL;
}

/* With a token nothing comes from a variable: a job could supply what its claims lack. */
static const char *value_of(struct rg_call *call, const struct field *field)
{
	return is_verified(call) ? rg_claim_single(call, field->claim)
				 : variable(call, field->variable);
}

static rg_verdict refuse_missing(struct rg_call *call, const struct field *field)
{
	if (is_verified(call))
		return call->say(call, RG_DENY,
				 "the token has no %s claim, so it is no GitHub Actions job's",
				 rg_text_after(field->claim, "claim."));
	return call->say(call, RG_DENY,
			 "no token was offered and %s is not set, so this is no GitHub Actions job",
			 field->variable);
}

static void describe_origin(struct rg_call *call, struct rg_pool *pool)
{
	const struct rg_origin origin = rg_origin_find(pool, value_of(call, &fields[EVENT]),
						       value_of(call, &fields[REPOSITORY_ID]),
						       variable(call, "GITHUB_EVENT_PATH"));
	const char *ref = origin.ref_is_own ? value_of(call, &fields[REF]) : NULL;
	/* The request variables may be there although the stack takes its token from elsewhere. */
	const bool offered =
		is_verified(call) || call->variable(call, "ACTIONS_ID_TOKEN_REQUEST_URL");

	call->set(call, "job.origin", origin.value);
	call->set(call, "job.origin_basis", origin.basis);
	call->set(call, "job.secrets", offered ? "present" : origin.secrets);
	rg_fact_set_filled(call, "job.branch", rg_text_after(ref, "refs/heads/"));
	rg_fact_set_filled(call, "job.tag", rg_text_after(ref, "refs/tags/"));
}

/* Names of accounts, repositories and environments ignore case; paths and refs do not. */
static void describe_case(struct rg_call *call, struct rg_pool *pool)
{
	const char *workflow = value_of(call, &fields[WORKFLOW]);
	const char *slash = workflow ? strchr(workflow, '/') : NULL;
	const char *path = slash ? strchr(slash + 1, '/') : NULL;

	call->add(call, "job.ignore_case", "environment");
	call->add(call, "job.ignore_case", "actor");
	if (path)
		call->set(call, "job.workflow_repository",
			  rg_pool_copy(pool, workflow, (size_t)(path - workflow)));
}

static rg_verdict identify(struct rg_call *call)
{
	struct rg_pool pool = { 0 };

	call->set(call, "job.platform", "github");
	for (size_t i = 0; i < RG_COUNT(fields); i++) {
		const char *value = value_of(call, &fields[i]);

		if (!value && fields[i].required)
			return refuse_missing(call, &fields[i]);
		rg_fact_set_filled(call, fields[i].fact, value);
	}
	/* Whoever ran the job again. No claim vouches for it, so it only counts against a job. */
	rg_fact_set_filled(call, "job.triggering_actor", variable(call, "GITHUB_TRIGGERING_ACTOR"));
	describe_origin(call, &pool);
	describe_case(call, &pool);
	rg_pool_release(&pool);
	return RG_PASS;
}

const struct rg_plugin rg_plugin_v1 = {
	.level = RG_ABI_LEVEL,
	.name = "github",
	.summary = "Identifies a GitHub Actions job, and whether a fork set it off",
	.identify = identify,
};
