/* Makes a case's request, and compares the decision with what the case expects. */
#include <runnergate/facts.h>
#include <string.h>

#include "loader/base/clock.h"
#include "loader/base/file.h"
#include "loader/base/text.h"
#include "loader/call.h"
#include "module/rules/condition.h"
#include "module/tools/cases/cases.h"
#include "module/tools/simulate.h"

rg_error rg_case_request(struct rg_pool *pool, const struct rg_case *test,
			 const struct rg_config *config, const struct rg_pairs *variables,
			 struct rg_request *request)
{
	const char *plan = test->words[RG_CASE_PLAN];
	rg_error problem;

	*request = (struct rg_request){
		.evidence.command = "test",
		.conclusions.action = test->action,
		/* As in a real job, an action without a role has no target. */
		.evidence.target = rg_actions[test->action].role_kind != RG_NO_ROLE
					   ? test->words[RG_CASE_TARGET]
					   : NULL,
		.evidence.variables = rg_call_proxy_variables(pool, variables),
		.deadline = RG_NEVER,
		.hypothetical = true,
		.simulated = true,
		.time = test->words[RG_CASE_AT] ? &test->time : NULL,
	};
	for (size_t i = 0; i < test->variables.count; i++)
		rg_pairs_add(pool, &request->evidence.variables, test->variables.at[i].key,
			     test->variables.at[i].value);
	problem = rg_case_simulate(pool, test, config, request);
	if (problem || !plan)
		return problem;
	if (*plan != '/')
		plan = rg_pool_format(pool, "%s/%s", rg_path_folder(pool, test->location.file),
				      plan);
	return rg_simulate_plan(pool, request, plan, variables);
}

bool rg_case_without_token(struct rg_pool *pool, const struct rg_case *test,
			   const struct rg_config *config, const struct rg_request *simulated,
			   struct rg_case *twin)
{
	const char *workflow = test->words[RG_CASE_WORKFLOW];
	const char *home = rg_pool_format(pool, "%s/", rg_case_repository(test, &config->rules));

	if (test->action != RG_START || test->words[RG_CASE_TOKEN] ||
	    !simulated->conclusions.claims)
		return false;
	*twin = *test;
	twin->words[RG_CASE_TOKEN] = "no";
	/* Only a token names a reusable workflow. The runner's variables name its caller. */
	if (workflow && !rg_text_after(workflow, RG_OWN_REPOSITORY) &&
	    strncasecmp(workflow, home, strlen(home)) != 0) {
		twin->words[RG_CASE_WORKFLOW] = NULL;
		twin->words[RG_CASE_WORKFLOW_SHA] = NULL;
	}
	return true;
}

/*
 * "branch" means that condition, and not any reason that happens to hold the word. The reason that
 * a `deny` gives lists its conditions.
 */
static bool is_mentioned(const struct rg_decision *decision, const char *text)
{
	const enum rg_severity severity = decision->verdict == RG_PASS ? RG_WARNING : RG_REFUSAL;
	const struct rg_report *report = &decision->report;

	for (size_t i = 0; i < report->count; i++) {
		const struct rg_note *note = &report->notes[i];

		if (note->severity == severity &&
		    (rg_rules_is_condition(text) && !rg_text_is(note->subject, "deny")
			     ? rg_text_is_folded(note->subject, text)
			     : strstr(rg_note_text(report->pool, note, ""), text) != NULL))
			return true;
	}
	return false;
}

static const char *role_given(const struct rg_decision *decision, const char *plugin)
{
	const struct rg_role *role = NULL;

	if (rg_decision_role(decision))
		role = rg_roles_find(
			&decision->target->roles[rg_actions[decision->action].role_kind], plugin);
	return role ? role->name : NULL;
}

const struct rg_rule *rg_case_denial(const struct rg_rules *rules,
				     const struct rg_decision *decision)
{
	for (size_t i = 0; i < decision->report.count; i++) {
		const struct rg_note *note = &decision->report.notes[i];

		for (size_t j = 0; j < rules->denial_count && rg_text_is(note->subject, "deny");
		     j++)
			if (note->location.line == rules->denials[j].location.line &&
			    rg_text_is(note->location.file, rules->denials[j].location.file))
				return &rules->denials[j];
	}
	return NULL;
}

/* The rule that decided: its name, or else where it is. */
static const char *rule_met(struct rg_pool *pool, const struct rg_rules *rules,
			    const struct rg_decision *decision)
{
	const struct rg_rule *rule =
		decision->rule ? decision->rule : rg_case_denial(rules, decision);

	if (!rule || rule->name)
		return rule ? rule->name : NULL;
	return rg_pool_format(pool, "the one at %s, which has no name",
			      rg_location_text(pool, rule->location));
}

static void compare(struct rg_pool *pool, struct rg_list *differences, const char *what,
		    const char *expected, const char *actual)
{
	if (expected && !rg_text_is(actual, expected))
		rg_list_add(pool, differences,
			    rg_pool_format(pool, "expected the %s %s, got %s", what, expected,
					   actual ? actual : "none"));
}

struct rg_list rg_case_compare(struct rg_pool *pool, const struct rg_case *test,
			       const struct rg_rules *rules, const struct rg_decision *decision)
{
	const char *origin = rg_facts_one(&decision->facts, RG_FACT_JOB_ORIGIN);
	struct rg_list differences = { 0 };

	/* With a fork's push or a misspelt event, the case would test another job than it says. */
	if (origin)
		compare(pool, &differences, "origin",
			test->words[RG_CASE_ORIGIN] ? test->words[RG_CASE_ORIGIN] : "same-repo",
			origin);
	compare(pool, &differences, "decision", test->result, rg_decision_result(decision));
	if (differences.count > 0)
		return differences;
	compare(pool, &differences, "role", test->role_kind, rg_decision_role(decision));
	compare(pool, &differences, "rule", test->words[RG_CASE_RULE],
		rule_met(pool, rules, decision));
	for (size_t i = 0; i < test->roles.count; i++)
		compare(pool, &differences, "role", test->roles.at[i].value,
			role_given(decision, rg_text_lower(pool, test->roles.at[i].key)));
	for (size_t i = 0; i < test->because.count; i++)
		if (!is_mentioned(decision, test->because.at[i]))
			rg_list_add(pool, &differences,
				    rg_pool_format(pool, "nothing in the answer says \"%s\"",
						   test->because.at[i]));
	return differences;
}
