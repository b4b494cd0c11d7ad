/* Finds the roles, and for each the rules that lead to it. */
#include <sys/param.h>

#include "loader/base/clock.h"
#include "loader/base/text.h"
#include "loader/base/value.h"
#include "loader/errand.h"
#include "module/export/trust.h"
#include "module/rules/index.h"

struct collector {
	struct rg_export *export;
	struct rg_map trusts; /* by name, in which neither cloud minds the case */
	struct rg_map ways;   /* those that were seen */
};

/* The defaults are the plugin's, so it is asked. Without a line, nothing issues the role. */
static struct rg_facts options_of(const struct rg_export *export, const struct rg_target *target,
				  const struct rg_role *role)
{
	const struct rg_stack *stack = &export->config->stack;
	const struct rg_run run = { .site = &export->config->site,
				    .report = export->report,
				    .deadline = RG_NEVER };

	for (const struct rg_line *line = stack->lines; line < stack->lines + stack->count; line++)
		if (line->takes_role && rg_text_is(line->name, role->plugin) &&
		    rg_line_covers(line, target->name))
			return rg_errand_options(&run, line, role);
	rg_report_error(export->report, role->spot,
			"no line of the stack issues this role for %s; widen its target= filter",
			target->name);
	return (struct rg_facts){ 0 };
}

static struct rg_trust *provide_trust(struct collector *collector, const struct rg_role *role,
				      const struct rg_facts *options)
{
	struct rg_export *export = collector->export;
	struct rg_trust *trust = rg_map_get(&collector->trusts, role->name);

	if (trust)
		return trust;
	trust = rg_pool_alloc(export->pool, 1, sizeof(*trust));
	*trust = (struct rg_trust){ .name = role->name, .role = role, .options = *options };
	rg_map_put(export->pool, &collector->trusts, role->name, trust);
	*RG_APPEND(export->pool, export->trusts, export->count) = trust;
	return trust;
}

static void add_way(struct collector *collector, struct rg_trust *trust, struct rg_way way)
{
	const struct rg_export *export = collector->export;
	const char *key = rg_pool_format(export->pool, "%s\n%s\n%s\n%s", trust->name,
					 rg_spot_text(export->pool, way.rule->spot),
					 way.repository->id, way.audience);

	if (trust->count > RG_MAX_WAYS || rg_map_get(&collector->ways, key))
		return;
	rg_map_put(export->pool, &collector->ways, key, trust);
	if (rg_way_translate(export, trust, &way))
		*RG_APPEND(export->pool, trust->ways, trust->count) = way;
	if (trust->count > RG_MAX_WAYS)
		rg_report_error(export->report, trust->role->spot,
				"more than 1,000 rules give this role; use several roles");
}

/* Every rule that gives a role also allows `read`, so the apply job's init has the plan role. */
static void add_role(struct collector *collector, const struct rg_target *target,
		     const struct rg_rule_set *set, enum rg_tier tier)
{
	const struct rg_export *export = collector->export;
	const struct rg_role *role = rg_roles_find(&target->roles[tier], export->plugin);
	const struct rg_facts options =
		role ? options_of(export, target, role) : (struct rg_facts){ 0 };
	const struct rg_rules *rules = &export->config->rules;
	struct rg_way way = {
		.repository = rg_map_get(&rules->repositories, target->repository),
		.owner = rg_map_get(&rules->owners,
				    rg_repository_owner(export->pool, target->repository)),
		.audience = rg_facts_one(&options, "audience"),
	};
	const char *seconds = rg_facts_one(&options, "lifetime");
	struct rg_trust *trust;
	int64_t lifetime;

	if (!role || !way.audience)
		return;
	trust = provide_trust(collector, role, &options);
	trust->applies = trust->applies || tier == RG_APPLY_ROLE;
	if (seconds && rg_value_number(seconds, &lifetime))
		trust->lifetime = MAX(trust->lifetime, lifetime);
	if (trust->targets.count == 0 ||
	    trust->targets.at[trust->targets.count - 1] != target->name)
		rg_list_add(export->pool, &trust->targets, target->name);
	for (size_t i = 0; i < set->count; i++) {
		way.rule = set->at[i];
		if (way.rule->tier >= tier)
			add_way(collector, trust, way);
	}
}

void rg_trusts_collect(struct rg_export *export)
{
	const struct rg_rules *rules = &export->config->rules;
	const struct rg_rule_set *sets = rg_rules_index(export->pool, rules);
	struct collector collector = { .export = export, .trusts = { .ignore_case = true } };

	for (size_t i = 0; i < rules->target_count; i++) {
		add_role(&collector, &rules->targets[i], &sets[i], RG_PLAN_ROLE);
		add_role(&collector, &rules->targets[i], &sets[i], RG_APPLY_ROLE);
	}
}
