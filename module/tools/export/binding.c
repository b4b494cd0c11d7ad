/* Translates a rule into conditions on claims, and records what the cloud cannot enforce. */
#include <runnergate/facts.h>
#include <string.h>
#include <strings.h>

#include "loader/base/clock.h"
#include "loader/base/glob.h"
#include "loader/base/keyword.h"
#include "loader/base/map.h"
#include "loader/base/text.h"
#include "loader/base/url.h"
#include "module/rules/condition.h"
#include "module/tools/export/export.h"

#define NO_CLAIM "no claim of this platform tells it"

static const char *const consequences[RG_CONDITION_TYPES] = {
	[RG_CONDITION_REPOSITORY] = "a repository with another id can get the role",
	[RG_CONDITION_ORIGIN] = "a fork's job that is offered a token gets the role",
	[RG_CONDITION_EVENT] =
		("other events get the role, and those that outsiders set off run on the "
		 "default branch"),
	[RG_CONDITION_BRANCH] = "other branches and tags get the role",
	[RG_CONDITION_TAG] = "other tags and branches get the role",
	[RG_CONDITION_BASE_BRANCH] = "pull requests into other branches get the role",
	[RG_CONDITION_ENVIRONMENT] = "jobs outside the environment get the role",
	[RG_CONDITION_WORKFLOW] = "other workflows get the role",
	[RG_CONDITION_WORKFLOW_SHA] = "other commits of the workflow get the role",
	[RG_CONDITION_ACTOR] = "other accounts get the role",
	[RG_CONDITION_CLAIM] = "jobs with other values get the role",
};

static void add_gap(const struct rg_export *export, struct rg_role_policy *policy,
		    struct rg_gap gap)
{
	if (rg_map_add(export->pool, &policy->reported, gap.key))
		*RG_APPEND(export->pool, policy->gaps, policy->gap_count) = gap;
}

/* Each repository's pin has a line of its own, and yet they are one gap of the rule. */
void rg_role_policy_add_gap(const struct rg_export *export, struct rg_role_policy *policy,
			    const struct rg_binding *binding, const struct rg_condition *condition,
			    const char *why)
{
	struct rg_pool *pool = export->pool;
	const unsigned line =
		condition->test == RG_CONDITION_REPOSITORY ? 0 : condition->location.line;

	add_gap(export, policy,
		(struct rg_gap){
			.rule = binding->rule->location,
			.location = condition->location,
			.condition = condition->label,
			.consequence = rg_pool_format(pool, "%s, so %s", why,
						      consequences[condition->test]),
			.key = rg_pool_format(pool, "%p %u %s", (const void *)binding->rule, line,
					      condition->label),
		});
}

void rg_role_policy_add_repository_gap(const struct rg_export *export,
				       struct rg_role_policy *policy,
				       const struct rg_binding *binding, const char *why)
{
	const struct rg_condition pin = { .location = binding->repository->location,
					  .test = RG_CONDITION_REPOSITORY,
					  .label = "repository" };

	rg_role_policy_add_gap(export, policy, binding, &pin, why);
}

void rg_role_policy_add_line_gap(const struct rg_export *export, struct rg_role_policy *policy,
				 const struct rg_line *line)
{
	add_gap(export, policy,
		(struct rg_gap){
			.rule = line->location,
			.location = line->location,
			.condition = rg_pool_format(export->pool, "%s %s",
						    rg_phases[line->phase].name, line->name),
			.consequence =
				"no cloud runs plugins, so a job that skips the wrapper skips "
				"this line",
			.key = rg_location_text(export->pool, line->location),
		});
}

void rg_role_policy_add_denial_gap(const struct rg_export *export, struct rg_role_policy *policy,
				   const struct rg_rule *denial)
{
	add_gap(export, policy,
		(struct rg_gap){
			.rule = denial->location,
			.location = denial->location,
			.condition = "deny",
			.consequence =
				"the trust can leave out only a repository that loses the "
				"whole role, so a job that skips the wrapper skips this block",
			.key = rg_location_text(export->pool, denial->location),
		});
}

/* One finding, over all the roles that a line gives. */
struct finding {
	size_t roles;
	size_t note; /* its place in the report */
	const char *first;
};

static struct finding *count_finding(const struct rg_export *export,
				     const struct rg_role_policy *policy, const char *key)
{
	const struct rg_location *line = &policy->role->location;
	const char *whole = rg_pool_format(export->pool, "%s:%u %s", line->file, line->line, key);
	struct finding *finding = rg_map_entry(export->pool, export->told, whole, sizeof(*finding));

	if (finding->roles == 0)
		*finding = (struct finding){ .note = export->report->count, .first = policy->name };
	finding->roles++;
	return finding;
}

void rg_role_policy_warn(const struct rg_export *export, const struct rg_role_policy *policy,
			 const char *key, struct rg_location location, const char *text)
{
	const struct finding *finding = count_finding(export, policy, key);

	if (finding->roles == 1)
		rg_report_add(export->report, RG_WARNING, location, policy->name, "%s", text);
	else if (finding->note < export->report->count)
		export->report->notes[finding->note].subject = rg_pool_format(
			export->pool, "%s and %zu more", finding->first, finding->roles - 1);
}

void rg_role_policy_add_caution(const struct rg_export *export, struct rg_role_policy *policy,
				const char *format, ...)
{
	va_list arguments;
	const char *text;

	va_start(arguments, format);
	text = rg_pool_vformat(export->pool, format, arguments);
	va_end(arguments);
	if (rg_map_add(export->pool, &policy->reported, text))
		rg_list_add(export->pool, &policy->cautions, text);
}

void rg_role_policy_caution_case(const struct rg_export *export, struct rg_role_policy *policy,
				 const struct rg_trust_clause *clause)
{
	if (clause->condition &&
	    (clause->caseless || clause->condition->test == RG_CONDITION_WORKFLOW))
		rg_role_policy_add_caution(
			export, policy,
			"letter case counts in %s, so the rules must spell it as tokens do",
			clause->claim);
}

/* A workflow may leave its ref open, but not its file. */
bool rg_condition_pins_job(const struct rg_condition *condition)
{
	if (!condition || condition->test != RG_CONDITION_WORKFLOW)
		return condition && condition->test == RG_CONDITION_ENVIRONMENT &&
		       !rg_condition_is_open(condition);
	for (size_t i = 0; i < condition->values.count; i++)
		if (strchr(condition->values.at[i], '*') && !strchr(condition->values.at[i], '@'))
			return false;
	return true;
}

static bool enforces(const struct rg_binding *binding, enum rg_condition_type test)
{
	for (size_t i = 0; i < binding->count; i++) {
		const struct rg_condition *condition = binding->clauses[i].condition;

		if (condition && condition->test == test && !rg_condition_is_open(condition))
			return true;
	}
	return false;
}

/* Outsiders' events run on the default branch, so a ref alone would hand them the apply role. */
void rg_role_policy_require_pinned_job(const struct rg_export *export,
				       const struct rg_role_policy *policy,
				       const struct rg_binding *enforced, const char *fix)
{
	/* Where no claim tells one job of a run from another, the event and the ref must do. */
	const bool by_run = !rg_platform_claim_name(export->platform, RG_FACT_JOB_ENVIRONMENT) &&
			    !rg_platform_claim_name(export->platform, RG_FACT_JOB_WORKFLOW);
	const char *key;

	if (!policy->applies ||
	    (by_run && enforces(enforced, RG_CONDITION_EVENT) &&
	     (enforces(enforced, RG_CONDITION_BRANCH) || enforces(enforced, RG_CONDITION_TAG))))
		return;
	for (size_t i = 0; i < enforced->count; i++)
		if (rg_condition_pins_job(enforced->clauses[i].condition))
			return;
	key = rg_location_text(export->pool, enforced->rule->location);
	if (count_finding(export, policy, key)->roles > 1)
		return;
	rg_report_error(
		export->report, enforced->rule->location,
		"the apply role %s would be left with %s condition; %s", policy->name,
		by_run ? "no event or no ref" : "neither an environment nor a workflow",
		by_run ? "name the events and the branches in every rule that gives the role"
		       : fix);
}

const struct rg_trust_clause *rg_binding_clause(const struct rg_binding *binding, const char *claim)
{
	for (size_t i = 0; i < binding->count; i++)
		if (rg_text_is(binding->clauses[i].claim, claim))
			return &binding->clauses[i];
	return NULL;
}

/* A glob that matches another glob's text, "*" and all, matches whatever that one does. */
bool rg_clause_covers(const struct rg_trust_clause *wide, const struct rg_trust_clause *narrow)
{
	if (!narrow || (narrow->caseless && !wide->caseless))
		return false;
	for (size_t i = 0; i < narrow->values.count; i++)
		if (!rg_glob_match_any(wide->values.at, narrow->values.at[i]))
			return false;
	return true;
}

bool rg_clause_has_glob(const struct rg_trust_clause *clause)
{
	for (size_t i = 0; i < clause->values.count; i++)
		if (strchr(clause->values.at[i], '*'))
			return true;
	return false;
}

static void require(const struct rg_export *export, struct rg_binding *binding, const char *claim,
		    const char *value)
{
	struct rg_trust_clause clause = { .claim = claim };

	rg_list_add(export->pool, &clause.values, value);
	*RG_APPEND(export->pool, binding->clauses, binding->count) = clause;
}

/* A server of one's own may issue tokens under another URL, which then does not tell its name. */
static const char *server_glob(const struct rg_export *export)
{
	return rg_text_is(export->platform->issuer, export->issuer)
		       ? rg_url_authority(export->pool, export->issuer)
		       : "*";
}

/* With "./" spelled out. Only the target's own repository can meet a rule that gives a role. */
static const char *value_for(const struct rg_export *export, const struct rg_binding *binding,
			     const struct rg_condition *condition, size_t index)
{
	const char *path = rg_text_after(condition->values.at[index], RG_OWN_REPOSITORY);

	if (!path || condition->test != RG_CONDITION_WORKFLOW)
		return condition->values.at[index];
	return rg_platform_workflow(export->pool, export->platform, binding->repository->name,
				    path);
}

/*
 * The "*" for the server could also stand for a group. That admits nothing more as long as each
 * value names the whole project, whose id is tested too.
 */
static void check_open_server(const struct rg_export *export, struct rg_role_policy *policy,
			      const struct rg_binding *binding,
			      const struct rg_condition *condition)
{
	const char *project =
		rg_platform_workflow(export->pool, export->platform, binding->repository->name, "");

	if (!(rg_platform_claim(export->platform, condition->fact)->flags &
	      RG_CLAIM_AFTER_SERVER) ||
	    !rg_text_is(server_glob(export), "*"))
		return;
	for (size_t i = 0; i < condition->values.count; i++)
		if (strncasecmp(value_for(export, binding, condition, i), project,
				strlen(project)) != 0)
			rg_role_policy_add_gap(export, policy, binding, condition,
					       "the server's name is left open, and a value does "
					       "not begin with this project's");
}

/* Only one claim for both is certain to tell a branch from a tag of the same name. */
static void check_tag_as_branch(const struct rg_export *export, struct rg_role_policy *policy,
				const struct rg_binding *binding,
				const struct rg_condition *condition)
{
	const char *tag = rg_platform_claim_name(export->platform, RG_FACT_JOB_TAG);

	if (condition->test == RG_CONDITION_BRANCH && tag &&
	    !rg_text_is(rg_platform_claim_name(export->platform, RG_FACT_JOB_BRANCH), tag))
		rg_role_policy_add_gap(export, policy, binding, condition,
				       "a tag's job may have its tag in the branch's claim too");
}

static void add_condition(const struct rg_export *export, struct rg_role_policy *policy,
			  struct rg_binding *binding, const struct rg_condition *condition)
{
	/* The cloud is shown another token of the same job, and compares only strings. */
	static const char *const unlike[] = { "aud", "exp",	   "iat",      "jti",
					      "nbf", "job_config", "runner_id" };
	const struct rg_claim *claim = rg_platform_claim(export->platform, condition->fact);
	struct rg_trust_clause clause = {
		.claim = condition->test == RG_CONDITION_CLAIM
				 ? rg_text_after(condition->fact, RG_FACTS_CLAIM)
				 : claim->name,
		.caseless = rg_platform_caseless(export->platform) & 1U << condition->test,
		.condition = condition,
	};
	const struct rg_trust_clause *earlier;

	if (!clause.claim) {
		rg_role_policy_add_gap(export, policy, binding, condition, NO_CLAIM);
		return;
	}
	earlier = rg_binding_clause(binding, clause.claim);
	for (size_t i = 0; i < condition->values.count; i++)
		rg_list_add(export->pool, &clause.values,
			    rg_claim_value(export->pool, claim, server_glob(export),
					   value_for(export, binding, condition, i)));
	check_open_server(export, policy, binding, condition);
	check_tag_as_branch(export, policy, binding, condition);
	if (rg_keyword_find(RG_KEYWORDS(unlike), clause.claim) || *clause.claim == '/')
		rg_role_policy_add_gap(export, policy, binding, condition,
				       "no cloud can test this claim");
	else if (!earlier)
		*RG_APPEND(export->pool, binding->clauses, binding->count) = clause;
	else if (!rg_clause_covers(&clause, earlier))
		rg_role_policy_add_gap(
			export, policy, binding, condition,
			"the cloud tests a claim once, and another line has this one");
}

/* Without a key for the event, this is what keeps a pull request's rule from admitting branches. */
static void add_pull_refs(const struct rg_export *export, struct rg_binding *binding)
{
	const struct rg_condition *base =
		rg_rule_condition(binding->rule, RG_CONDITION_BASE_BRANCH);
	const struct rg_claim *branch = rg_platform_claim(export->platform, RG_FACT_JOB_BRANCH);
	struct rg_trust_clause clause = { .claim = branch->name };

	rg_list_add(export->pool, &clause.values, "refs/pull/*");
	for (size_t i = 0; i < (base ? base->values.count : 1); i++)
		rg_list_add(export->pool, &clause.values,
			    rg_claim_value(export->pool, branch, server_glob(export),
					   base ? base->values.at[i] : "*"));
	if (clause.claim && !rg_binding_clause(binding, clause.claim))
		*RG_APPEND(export->pool, binding->clauses, binding->count) = clause;
}

/* What holds for all of the events, and so narrows the policy without refusing any job. */
static void add_implied(const struct rg_export *export, struct rg_role_policy *policy,
			struct rg_binding *binding, const struct rg_list *events)
{
	const struct rg_platform *platform = export->platform;
	const char *base = rg_platform_claim_name(platform, RG_FACT_JOB_BASE_BRANCH);
	const char *origin = rg_platform_claim_name(platform, RG_FACT_JOB_ORIGIN);
	const unsigned all = rg_platform_all_traits(platform, events);
	const unsigned any = rg_platform_any_traits(platform, events);

	if (all & RG_EVENT_PULL_REF)
		add_pull_refs(export, binding);
	/* A merged pull request has its base's ref, and only this claim tells it from a push. */
	if (base && rg_platform_event_with(platform, RG_EVENT_PULL_REF) &&
	    !(any & (RG_EVENT_HAS_BASE | RG_EVENT_MAY_BE_FORK)) &&
	    !rg_binding_clause(binding, base))
		require(export, binding, base, "");
	if (origin && (all & RG_EVENT_MAY_BE_FORK) && !rg_binding_clause(binding, origin))
		require(export, binding, origin, binding->repository->id);
	else if (any & RG_EVENT_MAY_BE_FORK)
		rg_role_policy_add_gap(export, policy, binding,
				       rg_rule_condition(binding->rule, RG_CONDITION_ORIGIN),
				       origin ? rg_pool_format(export->pool,
							       "only some of these events have %s",
							       origin)
					      : "no claim shows a fork");
}

/* Without a claim for the event, the cloud also admits those that outsiders set off. */
static void add_events(const struct rg_export *export, struct rg_role_policy *policy,
		       struct rg_binding *binding, const struct rg_list *events)
{
	const struct rg_platform *platform = export->platform;
	const struct rg_trust_clause clause = {
		.claim = rg_platform_claim_name(platform, RG_FACT_JOB_EVENT),
		.values = *events,
		.condition = rg_rule_condition(binding->rule, RG_CONDITION_EVENT),
	};

	if (clause.claim) {
		*RG_APPEND(export->pool, binding->clauses, binding->count) = clause;
		return;
	}
	if (clause.condition)
		rg_role_policy_add_gap(export, policy, binding, clause.condition, NO_CLAIM);
	rg_role_policy_add_gap(export, policy, binding,
			       rg_rule_condition(binding->rule, RG_CONDITION_ORIGIN),
			       "no claim shows the event");
}

static void add_until_gap(const struct rg_export *export, struct rg_role_policy *policy,
			  const struct rg_rule *rule)
{
	add_gap(export, policy,
		(struct rg_gap){
			.rule = rule->location,
			.location = rule->location,
			.condition = "until",
			.consequence = rg_pool_format(
				export->pool,
				"the trust does not end with the rule, so export it again after %s",
				rg_clock_format(export->pool, rule->until)),
			.key = rg_pool_format(export->pool, "%p until", (const void *)rule),
		});
}

bool rg_binding_translate(const struct rg_export *export, struct rg_role_policy *policy,
			  struct rg_binding *binding)
{
	const unsigned settled = 1U << RG_CONDITION_REPOSITORY | 1U << RG_CONDITION_ORIGIN |
				 1U << RG_CONDITION_EVENT;
	const struct rg_platform *platform = export->platform;
	const char *owner_claim = rg_platform_claim_name(platform, RG_FACT_JOB_OWNER_ID);
	const struct rg_rule *rule = binding->rule;
	const struct rg_list events = rg_platform_events(export->pool, platform, rule);

	if (!export->id_claim || events.count == 0 || rg_rule_has_ended(rule, time(NULL)) ||
	    (rg_rule_condition(rule, RG_CONDITION_BRANCH) &&
	     rg_rule_condition(rule, RG_CONDITION_TAG)))
		return false;
	require(export, binding, export->id_claim, binding->repository->id);
	if (binding->owner && owner_claim)
		require(export, binding, owner_claim, binding->owner->id);
	add_events(export, policy, binding, &events);
	for (size_t i = 0; i < rule->count; i++)
		if (rule->conditions[i].values.count > 0 &&
		    !(settled & 1U << rule->conditions[i].test))
			add_condition(export, policy, binding, &rule->conditions[i]);
	add_implied(export, policy, binding, &events);
	if (rule->until != 0)
		add_until_gap(export, policy, rule);
	return true;
}
