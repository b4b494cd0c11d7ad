/* An IAM role's trust policy: each binding as far as AWS has keys for it, as a statement. */
#include <string.h>

#include "loader/base/glob.h"
#include "loader/base/text.h"
#include "loader/base/url.h"
#include "module/rules/condition.h"
#include "module/tools/export/merge.h"

#define DEFAULT_QUOTA 2048 /* characters of a trust policy, without white space */

/* Beyond aud and sub, IAM has condition keys only for the hosted services. */
static const struct keys {
	const char *issuers[4];
	const char *claims[12];
} known_keys[] = {
	{ { "https://token.actions.githubusercontent.com",
	    "https://token.actions.githubusercontent.com/*", "https://token.actions.*.ghe.com" },
	  { "sub", "actor", "actor_id", "enterprise_id", "environment", "job_workflow_ref", "ref",
	    "repository", "repository_id", "repository_owner_id", "workflow" } },
	{ { "https://gitlab.com" },
	  { "sub", "namespace_id", "pipeline_source", "project_id", "ref_protected",
	    "runner_environment", "user_access_level", "user_email", "user_id", "user_login" } },
	{ { "*" }, { "sub" } },
};

static bool has_key(const struct rg_export *export, const char *claim)
{
	const struct keys *keys = known_keys;

	while (!rg_glob_match_any(keys->issuers, export->issuer))
		keys++;
	return rg_glob_match_any(keys->claims, claim);
}

/* The one claim besides the repository that sub reliably repeats, or "". */
static const char *subject_claim(const struct rg_export *export)
{
	for (const struct rg_claim *claim = export->platform->claims; claim->fact; claim++)
		if (claim->subject)
			return claim->name;
	return "";
}

static struct rg_list subject_prefixes(const struct rg_export *export,
				       const struct rg_binding *binding)
{
	const struct rg_pin *repository = binding->repository;
	struct rg_pool *pool = export->pool;
	const struct rg_pair values[] = {
		{ "${owner}", rg_repository_owner(pool, repository->name) },
		{ "${name}", strrchr(repository->name, '/') + 1 },
		{ "${owner_id}", binding->owner ? binding->owner->id : "*" },
		{ "${repository_id}", repository->id },
	};
	struct rg_list list = { 0 };

	for (const char *const *form = export->platform->subjects; *form; form++) {
		const char *start = *form;

		for (size_t i = 0; i < RG_COUNT(values); i++)
			start = rg_text_replace(pool, start, values[i].key, values[i].value);
		rg_list_add(pool, &list, start);
	}
	return list;
}

/* How sub ends for this value of the claim that it repeats, or NULL. */
static const char *subject_suffix(const struct rg_export *export, const char *value)
{
	for (const struct rg_claim *claim = export->platform->claims; claim->fact; claim++) {
		const char *rest = rg_text_after(value, claim->prefix ? claim->prefix : "");

		if (claim->subject && rest && rg_text_is(claim->name, subject_claim(export)))
			return rg_pool_format(export->pool, "%s%s", claim->subject,
					      rg_text_replace(export->pool, rest, ":", "%3A"));
	}
	return NULL;
}

/*
 * The sub claim in its default form, for the binding's repository. `carried` is a clause on the
 * claim that sub repeats, or NULL.
 */
static struct rg_trust_clause subject_clause(const struct rg_export *export,
					     struct rg_role_policy *policy,
					     const struct rg_binding *binding,
					     const struct rg_trust_clause *carried)
{
	const struct rg_list starts = subject_prefixes(export, binding);
	struct rg_trust_clause clause = { .claim = "sub",
					  .condition = carried ? carried->condition : NULL };

	for (size_t i = 0; i < starts.count; i++) {
		for (size_t j = 0; j < (carried ? carried->values.count : 1); j++) {
			const char *end =
				carried ? subject_suffix(export, carried->values.at[j]) : NULL;

			if (carried && !end)
				rg_role_policy_add_gap(export, policy, binding, carried->condition,
						       "sub has only branches and tags");
			rg_list_add(export->pool, &clause.values,
				    rg_pool_format(export->pool, "%s:%s", starts.at[i],
						   end ? end : "*"));
		}
	}
	rg_role_policy_add_caution(
		export, policy, "sub must have its default form, and the letter case of the rules");
	return clause;
}

static bool is_open_subject(const struct rg_trust_clause *clause)
{
	return rg_text_is(clause->claim, "sub") && rg_condition_is_open(clause->condition);
}

/* IAM rejects a policy for a hosted service that tests neither of these. */
static bool needs_subject(const struct rg_binding *kept)
{
	const struct rg_trust_clause *workflow = rg_binding_clause(kept, "job_workflow_ref");

	return !rg_binding_clause(kept, "sub") &&
	       (!workflow || rg_list_has(&workflow->values, "*"));
}

static void report_lost(const struct rg_export *export, struct rg_role_policy *policy,
			const struct rg_binding *binding, const struct rg_trust_clause *clause)
{
	const char *why = rg_pool_format(export->pool, "AWS has no key for %s", clause->claim);

	if (clause->condition)
		rg_role_policy_add_gap(export, policy, binding, clause->condition, why);
	if (rg_text_is(clause->claim, export->id_claim))
		rg_role_policy_add_repository_gap(export, policy, binding, why);
	if (rg_text_is(rg_platform_claim_name(export->platform, RG_FACT_JOB_ORIGIN),
		       clause->claim) ||
	    rg_text_is(rg_platform_claim_name(export->platform, RG_FACT_JOB_EVENT), clause->claim))
		rg_role_policy_add_gap(export, policy, binding,
				       rg_rule_condition(binding->rule, RG_CONDITION_ORIGIN), why);
}

static struct rg_trust_clause audience_clause(struct rg_pool *pool, const char *audience)
{
	struct rg_trust_clause clause = { .claim = "aud" };

	rg_list_add(pool, &clause.values, audience);
	return clause;
}

/* The binding as AWS can enforce it. */
static struct rg_binding narrow(const struct rg_export *export, struct rg_role_policy *policy,
				const struct rg_binding *binding)
{
	const struct rg_trust_clause *in_subject = NULL;
	struct rg_binding kept = *binding;

	kept.clauses = NULL;
	kept.count = 0;
	*RG_APPEND(export->pool, kept.clauses, kept.count) =
		audience_clause(export->pool, binding->audience);
	for (size_t i = 0; i < binding->count; i++)
		if (has_key(export, binding->clauses[i].claim) &&
		    !is_open_subject(&binding->clauses[i]))
			*RG_APPEND(export->pool, kept.clauses, kept.count) = binding->clauses[i];
	if (needs_subject(&kept)) {
		const struct rg_trust_clause *carried =
			rg_binding_clause(binding, subject_claim(export));

		in_subject = carried && !has_key(export, carried->claim) ? carried : NULL;
		*RG_APPEND(export->pool, kept.clauses, kept.count) =
			subject_clause(export, policy, binding, in_subject);
	}
	for (size_t i = 0; i < binding->count; i++)
		if (&binding->clauses[i] != in_subject &&
		    !has_key(export, binding->clauses[i].claim))
			report_lost(export, policy, binding, &binding->clauses[i]);
	/* No operator both ignores case and takes a wildcard. */
	for (size_t i = 0; i < kept.count; i++) {
		if (kept.clauses[i].caseless && !rg_clause_has_glob(&kept.clauses[i]))
			continue;
		rg_role_policy_caution_case(export, policy, &kept.clauses[i]);
		kept.clauses[i].caseless = false;
	}
	return kept;
}

/* To IAM, "${" opens a variable and "?" is a wildcard. In the rules both are text. */
static const char *literal(struct rg_pool *pool, const char *value)
{
	return rg_text_replace(pool, rg_text_replace(pool, value, "$", "${$}"), "?", "${?}");
}

static const char *provider_of(const struct rg_export *export)
{
	const char *scheme_end = strstr(export->issuer, "://");

	return scheme_end ? scheme_end + 3 : export->issuer;
}

/* In an audience, "*" is text. */
static const char *operator_for(const struct rg_trust_clause *clause)
{
	if (rg_clause_has_glob(clause) && !rg_text_is(clause->claim, "aud"))
		return "StringLike";
	return clause->caseless ? "StringEqualsIgnoreCase" : "StringEquals";
}

static void put_clause(const struct rg_export *export, json_t *conditions,
		       const struct rg_trust_clause *clause)
{
	const char *test = operator_for(clause);
	json_t *values = rg_json_array(export->pool);

	for (size_t i = 0; i < clause->values.count; i++)
		rg_json_append_text(values, literal(export->pool, clause->values.at[i]));
	if (!json_object_get(conditions, test))
		rg_json_put_object(conditions, test);
	rg_json_put(json_object_get(conditions, test),
		    rg_pool_format(export->pool, "%s:%s", provider_of(export), clause->claim),
		    json_array_size(values) == 1 ? json_array_get(values, 0) : values);
}

/* The provider is in the role's own partition and account. Without a binding, it denies. */
static json_t *statement(const struct rg_export *export, const struct rg_role_policy *policy,
			 const struct rg_binding *binding)
{
	const char *account = rg_pool_copy(export->pool, policy->name,
					   (size_t)(strstr(policy->name, ":role/") - policy->name));
	json_t *principal = rg_json_object(export->pool);
	json_t *object = rg_json_object(export->pool);
	json_t *conditions;

	rg_json_put_text(
		principal, "Federated",
		rg_pool_format(export->pool, "%s:oidc-provider/%s", account, provider_of(export)));
	rg_json_put_text(object, "Effect", binding ? "Allow" : "Deny");
	rg_json_put(object, "Principal", principal);
	rg_json_put_text(object, "Action", "sts:AssumeRoleWithWebIdentity");
	if (!binding)
		return object;
	conditions = rg_json_object(export->pool);
	for (size_t i = 0; i < binding->count; i++)
		put_clause(export, conditions, &binding->clauses[i]);
	rg_json_put(object, "Condition", conditions);
	return object;
}

/* Falling back on sub would admit more jobs, so the keys stay and the policy fails closed. */
static void caution_partition(const struct rg_export *export, struct rg_role_policy *policy)
{
	if (rg_text_after(policy->name, "arn:aws-") && policy->count > 0 &&
	    has_key(export, export->id_claim))
		rg_role_policy_add_caution(
			export, policy,
			"AWS announced its keys for claims other than aud and sub only for its "
			"commercial regions; where they are missing, this policy admits nobody");
}

/* Repositories share a statement only by a workflow: sub and "./" name each of them. */
static const char *way_to_fit(const struct rg_export *export, const struct rg_role_policy *policy)
{
	if (!policy->unbrokered)
		return "give fewer targets this role, or give them shorter names";
	for (size_t i = 1; has_key(export, "job_workflow_ref") && i < policy->count; i++)
		if (policy->bindings[i].repository != policy->bindings[0].repository)
			return "give fewer repositories this role, or let each rule name a "
			       "workflow that they all call, without ./, so that they share its "
			       "statement";
	return "give fewer targets and rules this role, or give its targets `broker yes`";
}

static json_t *document_of(const struct rg_export *export, struct rg_role_policy *policy,
			   json_t *statements)
{
	json_t *document = rg_json_object(export->pool);

	rg_json_put_text(document, "Version", "2012-10-17");
	rg_json_put(document, "Statement", statements);
	if (strlen(rg_json_text(export->pool, document)) > DEFAULT_QUOTA)
		rg_role_policy_add_caution(
			export, policy,
			"the policy is over IAM's default quota of 2,048 characters; "
			"raise that, or %s",
			way_to_fit(export, policy));
	return document;
}

static bool can_pin_job(const struct rg_export *export)
{
	const struct rg_claim *environment =
		rg_platform_claim(export->platform, RG_FACT_JOB_ENVIRONMENT);

	return environment->subject || (environment->name && has_key(export, environment->name));
}

json_t *rg_export_aws(const struct rg_export *export, struct rg_role_policy *policy)
{
	const char *fix = can_pin_job(export)
				  ? "name one in this rule, or give the rule another role"
				  : "AWS can test neither for GitLab or a platform like it, so get "
				    "this role through Vault";
	struct rg_binding *bindings = rg_pool_alloc(export->pool, policy->count, sizeof(*bindings));
	json_t *statements = rg_json_array(export->pool);
	struct rg_bindings merged;

	for (size_t i = 0; i < policy->count; i++) {
		bindings[i] = narrow(export, policy, &policy->bindings[i]);
		rg_role_policy_require_pinned_job(export, policy, &bindings[i], fix);
	}
	merged = rg_bindings_merge(export->pool, bindings, policy->count);
	for (size_t i = 0; i < merged.count; i++)
		rg_json_append(statements, statement(export, policy, merged.at[i]));
	if (policy->count == 0)
		rg_json_append(statements, statement(export, policy, NULL));
	caution_partition(export, policy);
	return document_of(export, policy, statements);
}

/* One statement for each audience. A target's name has no "*", so each test is for equality. */
json_t *rg_export_aws_brokered(const struct rg_export *export, struct rg_role_policy *policy)
{
	struct rg_trust_clause *subjects =
		rg_pool_alloc(export->pool, policy->subject_count, sizeof(*subjects));
	json_t *statements = rg_json_array(export->pool);
	struct rg_export brokered = *export;
	struct rg_list audiences = { 0 };
	struct rg_map clauses = { 0 }; /* by audience */

	brokered.issuer = export->broker_issuer;
	for (size_t i = 0; i < policy->subject_count; i++) {
		const char *audience = rg_facts_one(&policy->subjects[i].options, "audience");
		struct rg_trust_clause *clause = rg_map_get(&clauses, audience);

		if (!clause) {
			clause = &subjects[audiences.count];
			clause->claim = "sub";
			rg_map_put(export->pool, &clauses, audience, clause);
			rg_list_add(export->pool, &audiences, audience);
		}
		rg_list_add(export->pool, &clause->values, policy->subjects[i].text);
	}
	for (size_t i = 0; i < audiences.count; i++) {
		struct rg_trust_clause both[] = { audience_clause(export->pool, audiences.at[i]),
						  subjects[i] };
		const struct rg_binding binding = { .clauses = both, .count = RG_COUNT(both) };

		rg_json_append(statements, statement(&brokered, policy, &binding));
	}
	if (rg_text_after(policy->name, "arn:aws") &&
	    (!rg_text_after(brokered.issuer, "https://") ||
	     strchr(rg_url_authority(export->pool, brokered.issuer), ':')))
		rg_role_policy_add_caution(export, policy,
					   "IAM takes only an https issuer without a port; change "
					   "the broker's issuer line");
	return document_of(export, policy, statements);
}
