#include "module/platform/platform.h"

#include <string.h>

#include "loader/base/glob.h"
#include "loader/base/text.h"
#include "module/rules/condition.h"

/* The first release assumed these things of every stack, so configurations rely on them. */
const char *const rg_platforms_known_by_name[] = { "github", "gitlab", NULL };
const struct rg_platform rg_undescribed_platform = {
	.checkout_variable = "GITHUB_WORKSPACE",
	.output_variable = "GITHUB_OUTPUT",
	.summary_variable = "GITHUB_STEP_SUMMARY",
	.payload_variable = "GITHUB_EVENT_PATH",
	.claim_prefix = "GITHUB_",
	.token_variables = (const char *const[]){ "ACTIONS_ID_TOKEN_REQUEST_*",
						  "ACTIONS_RUNTIME_TOKEN", NULL },
};

const struct rg_platform *rg_platform_assumed(const struct rg_stack *stack)
{
	const struct rg_platform *platform = rg_platform_of(stack);

	return platform ? platform : &rg_undescribed_platform;
}

const char *rg_platform_issuer(const struct rg_platform *platform, const struct rg_stack *stack)
{
	for (size_t i = 0; i < stack->count; i++) {
		const char *issuer = rg_pairs_get(&stack->lines[i].options, "issuer");

		if (issuer && stack->lines[i].phase == RG_AUTHENTICATE)
			return issuer;
	}
	return platform->issuer ? platform->issuer : "";
}

static const char *read_variable(const struct rg_pairs *variables, const char *name)
{
	return name ? rg_pairs_get_filled(variables, name) : NULL;
}

const char *rg_platform_runner(const struct rg_stack *stack, const struct rg_pairs *variables)
{
	return read_variable(variables, rg_platform_assumed(stack)->runner_variable);
}

const char *rg_platform_checkout(const struct rg_stack *stack, const struct rg_pairs *variables)
{
	const char *folder =
		read_variable(variables, rg_platform_assumed(stack)->checkout_variable);

	folder = folder ? folder
			: read_variable(variables, rg_undescribed_platform.checkout_variable);
	return folder ? folder : read_variable(variables, "CI_PROJECT_DIR");
}

const char *rg_platform_output_variable(const struct rg_stack *stack)
{
	const char *name = rg_platform_assumed(stack)->output_variable;

	return name ? name : rg_undescribed_platform.output_variable;
}

const char *rg_platform_summary_variable(const struct rg_stack *stack)
{
	const char *name = rg_platform_assumed(stack)->summary_variable;

	return name ? name : rg_undescribed_platform.summary_variable;
}

static bool mints_with(const struct rg_platform *platform, const char *variable)
{
	return platform && rg_glob_match_any(platform->token_variables, variable);
}

/* A description can only add to what is withheld. */
bool rg_platform_mints_with(const struct rg_stack *stack, const char *variable)
{
	for (size_t i = 0; i < stack->count; i++)
		if (mints_with(stack->lines[i].platform, variable))
			return true;
	return mints_with(&rg_undescribed_platform, variable);
}

const char *rg_platform_event_with(const struct rg_platform *platform, unsigned traits)
{
	for (const struct rg_event *event = platform->events; event->name; event++)
		if ((event->traits & traits) == traits)
			return event->name;
	return NULL;
}

unsigned rg_platform_traits(const struct rg_platform *platform, const char *event)
{
	for (const struct rg_event *listed = platform->events; listed->name; listed++)
		if (rg_text_is_folded(event, listed->name))
			return listed->traits;
	return 0;
}

/* A level 1 plugin describes no events, so the name can still count against a job. */
bool rg_platform_is_pull_request(const struct rg_platform *platform, const char *event)
{
	const unsigned traits = platform ? rg_platform_traits(platform, event) : 0;

	return traits ? traits & RG_EVENT_PULL_REQUEST : strstr(event, "_request") != NULL;
}

unsigned rg_platform_any_traits(const struct rg_platform *platform, const struct rg_list *events)
{
	unsigned traits = 0;

	for (size_t i = 0; i < events->count; i++)
		traits |= rg_platform_traits(platform, events->at[i]);
	return traits;
}

unsigned rg_platform_all_traits(const struct rg_platform *platform, const struct rg_list *events)
{
	unsigned traits = ~0U;

	for (size_t i = 0; i < events->count; i++)
		traits &= rg_platform_traits(platform, events->at[i]);
	return traits;
}

struct rg_list rg_platform_events(struct rg_pool *pool, const struct rg_platform *platform,
				  const struct rg_rule *rule)
{
	/* Once it is merged, a pull request's branch is its base. */
	const bool fits_pull =
		!rg_rule_condition(rule, RG_CONDITION_TAG) &&
		rg_conditions_agree(rg_rule_condition(rule, RG_CONDITION_BRANCH),
				    rg_rule_condition(rule, RG_CONDITION_BASE_BRANCH));
	struct rg_list names = { 0 };
	unsigned needed = 0;

	if (rg_rule_condition(rule, RG_CONDITION_BRANCH) ||
	    rg_rule_condition(rule, RG_CONDITION_TAG))
		needed |= RG_EVENT_OWN_REF;
	if (rg_rule_condition(rule, RG_CONDITION_BASE_BRANCH))
		needed |= RG_EVENT_HAS_BASE;
	if (!rg_rule_admits(rule, RG_CONDITION_ORIGIN, "same-repo"))
		needed |= RG_EVENT_MAY_BE_FORK;
	for (const struct rg_event *event = platform->events; event->name; event++)
		if ((event->traits & (needed | RG_EVENT_UNKNOWN_ORIGIN)) == needed &&
		    (fits_pull || !(event->traits & RG_EVENT_PULL_REF)) &&
		    rg_rule_admits(rule, RG_CONDITION_EVENT, event->name))
			rg_list_add(pool, &names, event->name);
	return names;
}

const char *rg_platform_claim_name(const struct rg_platform *platform, const char *fact)
{
	return rg_platform_claim(platform, fact)->name;
}

unsigned rg_platform_caseless(const struct rg_platform *platform)
{
	unsigned caseless = 0;

	if (rg_platform_claim(platform, RG_FACT_JOB_ACTOR)->flags & RG_CLAIM_IGNORE_CASE)
		caseless |= 1U << RG_CONDITION_ACTOR;
	if (rg_platform_claim(platform, RG_FACT_JOB_ENVIRONMENT)->flags & RG_CLAIM_IGNORE_CASE)
		caseless |= 1U << RG_CONDITION_ENVIRONMENT;
	return caseless;
}

const char *rg_claim_value(struct rg_pool *pool, const struct rg_claim *claim, const char *server,
			   const char *value)
{
	if (rg_text_is(claim->fact, RG_FACT_JOB_EVENT) ||
	    rg_text_is(claim->fact, RG_FACT_JOB_WORKFLOW_SHA))
		value = rg_text_lower(pool, value);
	if (claim->prefix)
		value = rg_pool_format(pool, "%s%s", claim->prefix, value);
	return claim->flags & RG_CLAIM_AFTER_SERVER ? rg_pool_format(pool, "%s/%s", server, value)
						    : value;
}

const char *rg_platform_workflow(struct rg_pool *pool, const struct rg_platform *platform,
				 const char *repository, const char *path)
{
	const char *separator = platform ? platform->workflow_separator : NULL;

	return rg_pool_format(pool, "%s%s%s", repository, separator ? separator : "/", path);
}
