/* A role of Vault's JWT method. It has one list of values for each claim, so bindings merge. */
#include <sys/param.h>

#include "loader/base/map.h"
#include "loader/base/text.h"
#include "module/rules/condition.h"
#include "module/tools/export/export.h"

/* False if some binding does not test the claim: Vault would refuse its jobs for lacking it. */
static bool merge_claim(struct rg_pool *pool, const struct rg_role_policy *policy,
			struct rg_trust_clause *merged)
{
	struct rg_map seen = { 0 };

	merged->values = (struct rg_list){ 0 };
	for (size_t i = 0; i < policy->count; i++) {
		const struct rg_trust_clause *clause =
			rg_binding_clause(&policy->bindings[i], merged->claim);

		if (!clause)
			return false;
		if (!rg_condition_pins_job(clause->condition))
			merged->condition = clause->condition;
		for (size_t j = 0; j < clause->values.count; j++)
			if (rg_map_add(pool, &seen, clause->values.at[j]))
				rg_list_add(pool, &merged->values, clause->values.at[j]);
	}
	return true;
}

static struct rg_binding merge(struct rg_pool *pool, const struct rg_role_policy *policy)
{
	struct rg_binding merged = { .rule = policy->bindings[0].rule };

	for (size_t i = 0; i < policy->bindings[0].count; i++) {
		struct rg_trust_clause clause = policy->bindings[0].clauses[i];

		if (merge_claim(pool, policy, &clause))
			*RG_APPEND(pool, merged.clauses, merged.count) = clause;
	}
	return merged;
}

static void report_widened(const struct rg_export *export, struct rg_role_policy *policy,
			   const struct rg_binding *binding, const struct rg_binding *merged)
{
	const char *why = "Vault cannot keep this role's rules apart";

	for (size_t i = 0; i < binding->count; i++) {
		const struct rg_trust_clause *own = &binding->clauses[i];
		const struct rg_trust_clause *bound = rg_binding_clause(merged, own->claim);

		if (bound)
			rg_role_policy_caution_case(export, policy, own);
		if (bound && rg_clause_covers(&(struct rg_trust_clause){ .values = own->values },
					      &(struct rg_trust_clause){ .values = bound->values }))
			continue;
		if (own->condition)
			rg_role_policy_add_gap(export, policy, binding, own->condition, why);
		else if (rg_text_is(rg_platform_claim_name(export->platform, RG_FACT_JOB_ORIGIN),
				    own->claim))
			rg_role_policy_add_gap(
				export, policy, binding,
				rg_rule_condition(binding->rule, RG_CONDITION_ORIGIN), why);
		else if (rg_text_is(own->claim, export->id_claim))
			rg_role_policy_add_repository_gap(export, policy, binding, why);
	}
}

/* Without a binding, an empty list of repositories admits nobody. */
static json_t *bound_claims(const struct rg_export *export, struct rg_role_policy *policy)
{
	json_t *claims = rg_json_object(export->pool);
	struct rg_binding merged;

	if (policy->count == 0) {
		rg_json_put(claims, export->id_claim, rg_json_array(export->pool));
		return claims;
	}
	merged = merge(export->pool, policy);
	for (size_t i = 0; i < policy->count; i++)
		report_widened(export, policy, &policy->bindings[i], &merged);
	rg_role_policy_require_pinned_job(
		export, policy, &merged,
		"name the same one of them in every rule that gives the role");
	for (size_t i = 0; i < merged.count; i++)
		rg_json_put_list(claims, merged.clauses[i].claim, &merged.clauses[i].values);
	return claims;
}

/* What a role admits. */
struct bounds {
	const char *user_claim;
	struct rg_list audiences; /* perhaps with repeats */
	const char *claims_type;
	json_t *claims;
};

static json_t *role_of(const struct rg_export *export, const struct rg_role_policy *policy,
		       const struct bounds *bounds)
{
	const struct rg_fact *token_policies = rg_facts_find(&policy->options, "policy");
	json_t *role = rg_json_object(export->pool);
	struct rg_map seen = { 0 };
	json_t *audiences;

	if (!token_policies)
		token_policies = rg_facts_find(&policy->options, "role");
	rg_json_put_text(role, "role_type", "jwt");
	rg_json_put_text(role, "user_claim", bounds->user_claim);
	audiences = rg_json_put_array(role, "bound_audiences");
	for (size_t i = 0; i < bounds->audiences.count; i++)
		if (rg_map_add(export->pool, &seen, bounds->audiences.at[i]))
			rg_json_append_text(audiences, bounds->audiences.at[i]);
	rg_json_put_text(role, "bound_claims_type", bounds->claims_type);
	rg_json_put(role, "bound_claims", bounds->claims);
	rg_json_put_list(role, "token_policies", &token_policies->values);
	rg_json_put_integer(role, "token_ttl", policy->lifetime);
	rg_json_put_integer(role, "token_max_ttl", MAX(policy->lifetime, policy->max_lifetime));
	return role;
}

json_t *rg_export_vault(const struct rg_export *export, struct rg_role_policy *policy)
{
	struct bounds bounds = { .user_claim = export->id_claim,
				 .claims_type = "glob",
				 .claims = bound_claims(export, policy) };

	rg_list_add(export->pool, &bounds.audiences, rg_facts_one(&policy->options, "audience"));
	for (size_t i = 0; i < policy->count; i++)
		rg_list_add(export->pool, &bounds.audiences, policy->bindings[i].audience);
	return role_of(export, policy, &bounds);
}

/* The role names the issuer too, so that it admits nobody in a mount that trusts another one. */
json_t *rg_export_vault_brokered(const struct rg_export *export, struct rg_role_policy *policy)
{
	const char *neighbour = rg_subject_neighbour(export, &policy->subjects[0]);
	struct bounds bounds = { .user_claim = "sub",
				 .claims_type = "string",
				 .claims = rg_json_object(export->pool) };
	json_t *subjects;

	rg_json_put_text(bounds.claims, "iss", export->broker_issuer);
	subjects = rg_json_put_array(bounds.claims, "sub");
	for (size_t i = 0; i < policy->subject_count; i++) {
		rg_list_add(export->pool, &bounds.audiences,
			    rg_facts_one(&policy->subjects[i].options, "audience"));
		rg_json_append_text(subjects, policy->subjects[i].text);
	}
	if (neighbour)
		rg_role_policy_add_caution(
			export, policy,
			"%s uses this mount without a broker, and a mount has one bound_issuer; "
			"give the brokered targets a vault line with another mount=",
			neighbour);
	return role_of(export, policy, &bounds);
}
