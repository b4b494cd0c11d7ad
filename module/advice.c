#include "module/advice.h"

static void warn(struct rg_config *config, struct rg_spot spot, const char *text)
{
	rg_report_add(&config->report, RG_WARNING, spot, "", "%s", text);
}

static void advise_on_rule(struct rg_config *config, const struct rg_rule *rule)
{
	for (size_t i = 0; i < rule->count; i++) {
		const struct rg_condition *condition = &rule->conditions[i];

		if (condition->values.count == 0 && condition->test == RG_TEST_BRANCH)
			warn(config, condition->spot,
			     "`branch any` admits code that nobody has reviewed");
		if (condition->values.count == 0 && condition->test == RG_TEST_ENVIRONMENT)
			warn(config, condition->spot,
			     "`environment any` admits jobs that passed no protection rule");
	}
}

static void advise_on_target(struct rg_config *config, const struct rg_target *target)
{
	if (target->backend.spot.file && !target->backend.type)
		warn(config, target->backend.spot,
		     "`backend any` lets the job choose which state the role works on");
	if (rg_list_has(&target->keep_env, "*"))
		warn(config, target->spot,
		     "`keep-env *` lets Terraform mint tokens and use any credentials");
	if (target->shared_role)
		warn(config, target->spot,
		     "`shared-role yes` lets whatever runs during a plan change the target");
}

static const char *role_key(struct rg_pool *pool, const struct rg_role *role)
{
	return rg_pool_format(pool, "%s %s", role->plugin, role->name);
}

/* Within one target this is an error; across two it may be meant. */
static void advise_on_crossed_roles(struct rg_config *config)
{
	struct rg_map applying = { .ignore_case = true };
	struct rg_pool *pool = config->report.pool;
	struct rg_target *const first = config->rules.targets;

	for (size_t i = 0; i < config->rules.target_count; i++)
		for (size_t j = 0; j < first[i].roles[RG_APPLY_ROLE].count; j++)
			rg_map_put(pool, &applying,
				   role_key(pool, &first[i].roles[RG_APPLY_ROLE].at[j]), &first[i]);
	for (size_t i = 0; i < config->rules.target_count; i++) {
		for (size_t j = 0; j < first[i].roles[RG_PLAN_ROLE].count; j++) {
			const struct rg_role *role = &first[i].roles[RG_PLAN_ROLE].at[j];
			const struct rg_target *other = rg_map_get(&applying, role_key(pool, role));

			if (other && other != &first[i])
				warn(config, role->spot,
				     rg_pool_format(pool, "this plan role is the apply role of %s",
						    other->name));
		}
	}
}

static bool has_phase(const struct rg_stack *stack, enum rg_phase phase)
{
	for (size_t i = 0; i < stack->count; i++)
		if (stack->lines[i].phase == phase)
			return true;
	return false;
}

void rg_advice_add(struct rg_config *config)
{
	const struct rg_spot stack = { "stack", 0 };

	if (config->stack.count > 0 && !has_phase(&config->stack, RG_AUTHENTICATE))
		warn(config, stack, "no line authenticates, so no job can get a role");
	if (config->stack.count > 0 && !has_phase(&config->stack, RG_AUDIT))
		warn(config, stack, "no line audits, so decisions leave no record");
	for (size_t i = 0; i < config->rules.rule_count; i++)
		advise_on_rule(config, &config->rules.rules[i]);
	for (size_t i = 0; i < config->rules.target_count; i++)
		advise_on_target(config, &config->rules.targets[i]);
	advise_on_crossed_roles(config);
	rg_report_sort(&config->report);
}
