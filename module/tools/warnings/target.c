/* Warnings about a target, with its roles, the rules that give them and the lines that cover it. */
#include <string.h>

#include "loader/base/map.h"
#include "loader/base/text.h"
#include "module/decide/surgery.h"
#include "module/platform/platform.h"
#include "module/rules/condition.h"
#include "module/tools/warnings/warnings.h"

#define MAX_PAIRED 1000 /* rules of one target; each apply rule is held against all the others */

/* The first target to have a role for its applies. */
struct role_user {
	const struct rg_target *target;
	const char *conditions;
};

/* broker.c has more to say of the first two. */
static void check_waivers(struct rg_warner *warner, const struct rg_target *target)
{
	if (!target->broker && target->backend.location.file && !target->backend.type)
		rg_warn(warner, target->backend.location,
			"`backend any` lets the job choose which state the role works on");
	if (!target->broker && rg_list_has(&target->keep_env, "*"))
		rg_warn(warner, target->location,
			"`keep-env *` lets Terraform mint tokens and use any credentials");
	if (target->shared_role)
		rg_warn(warner, target->location,
			"`shared-role yes` lets whatever runs during a plan change the target");
}

static void check_providers(struct rg_warner *warner, const struct rg_target *target)
{
	for (size_t i = 0; i < target->providers.count; i++) {
		const char *glob = target->providers.at[i];

		if (glob[strcspn(glob, "*/")] == '*')
			rg_warn_about(
				warner, rg_pool_format(warner->pool, "%zu", i), target->location,
				"`providers %s` leaves the host open, and anyone can publish any "
				"name on their own host; write the host without *",
				glob);
	}
}

static const struct rg_line *find_reviewer(const struct rg_line_set *lines)
{
	for (size_t i = 0; i < lines->count; i++) {
		const struct rg_line *line = lines->at[i];

		if ((line->phase == RG_REVIEW || line->phase == RG_APPROVE) &&
		    line->control != RG_CONTROL_OPTIONAL && !rg_line_gates_only_surgery(line))
			return line;
	}
	return NULL;
}

/* The jobs of one run share these, though not their environment or their workflow. */
static bool can_share_run(const struct rg_rule *plan, const struct rg_rule *apply)
{
	static const enum rg_condition_type shared[] = { RG_CONDITION_EVENT, RG_CONDITION_BRANCH,
							 RG_CONDITION_TAG, RG_CONDITION_BASE_BRANCH,
							 RG_CONDITION_ACTOR };

	for (size_t i = 0; i < RG_COUNT(shared); i++)
		if (!rg_conditions_agree(rg_rule_condition(plan, shared[i]),
					 rg_rule_condition(apply, shared[i])))
			return false;
	return !(rg_rule_condition(plan, RG_CONDITION_BRANCH) &&
		 rg_rule_condition(apply, RG_CONDITION_TAG)) &&
	       !(rg_rule_condition(plan, RG_CONDITION_TAG) &&
		 rg_rule_condition(apply, RG_CONDITION_BRANCH));
}

/* Under `same commit`, a plan from another run may not be a pull request's, or follow one. */
static bool can_outlive_run(const struct rg_warner *warner, const struct rg_target *target,
			    const struct rg_rule *plan)
{
	const struct rg_platform *platform = warner->platform;
	struct rg_pool scratch = { 0 };
	struct rg_list events;
	unsigned all;

	if (target->same != RG_SAME_COMMIT || !platform)
		return target->same != RG_SAME_RUN;
	events = rg_platform_events(&scratch, platform, plan);
	all = rg_platform_all_traits(platform, &events);
	rg_pool_release(&scratch);
	return !(all & RG_EVENT_PULL_REQUEST) &&
	       ((all & RG_EVENT_OWN_REF) || !(all & RG_EVENT_MAY_BE_FORK));
}

static bool has_plan_rule(const struct rg_warner *warner, const struct rg_target *target,
			  const struct rg_rule_set *set, const struct rg_rule *apply)
{
	const struct rg_condition sealed_by = { .values = target->sealed_by };

	for (size_t i = 0; i < set->count && set->count <= MAX_PAIRED; i++) {
		const struct rg_rule *plan = set->at[i];

		if ((plan->actions & 1U << RG_PLAN) &&
		    rg_warnings_agree(warner, rg_rule_condition(plan, RG_CONDITION_WORKFLOW),
				      &sealed_by, target->repository) &&
		    (can_share_run(plan, apply) || can_outlive_run(warner, target, plan)))
			return true;
	}
	return set->count > MAX_PAIRED;
}

static void check_applies(struct rg_warner *warner, const struct rg_target *target,
			  const struct rg_rule_set *set, const struct rg_line_set *lines)
{
	const struct rg_line *reviewer = target->broker ? NULL : find_reviewer(lines);

	for (size_t i = 0; i < set->count; i++) {
		const struct rg_rule *rule = set->at[i];

		if ((rule->actions & 1U << RG_DIRECT_APPLY) && reviewer)
			rg_warn_rule(
				warner, rule, target,
				"direct-apply on %s has no plan, so it skips the %s at stack:%u",
				target->name, rg_phases[reviewer->phase].name,
				reviewer->location.line);
		if ((rule->actions & 1U << RG_APPLY) && !has_plan_rule(warner, target, set, rule))
			rg_warn_rule(warner, rule, target,
				     "no rule allows a plan on %s that this apply could take; "
				     "allow one for the same event and branch%s",
				     target->name,
				     target->sealed_by.count > 0 ? ", by a workflow in sealed-by"
								 : "");
	}
}

static const char *sorted(struct rg_pool *pool, const struct rg_list *texts)
{
	struct rg_list copy = { 0 };

	for (size_t i = 0; i < texts->count; i++)
		rg_list_add(pool, &copy, texts->at[i]);
	rg_list_sort(&copy);
	return rg_list_join(pool, &copy, "\n");
}

/* Who gets the apply role, as a text that does not depend on where or in what order it is said. */
static const char *apply_conditions(struct rg_pool *pool, const struct rg_target *target,
				    const struct rg_rule_set *set)
{
	struct rg_list rules = { 0 };

	rg_list_add(pool, &rules, rg_text_lower(pool, target->repository));
	for (size_t i = 0; i < set->count; i++) {
		const struct rg_rule *rule = set->at[i];
		struct rg_list lines = { 0 };

		if (rule->role_kind != RG_APPLY_ROLE)
			continue;
		for (size_t j = 0; j < rule->count; j++)
			rg_list_add(pool, &lines,
				    rg_pool_format(pool, "%s %s", rule->conditions[j].label,
						   sorted(pool, &rule->conditions[j].values)));
		rg_list_add(pool, &rules, sorted(pool, &lines));
	}
	return sorted(pool, &rules);
}

static const char *role_key(struct rg_pool *pool, const struct rg_role *role)
{
	return rg_pool_format(pool, "%s %s", role->plugin, role->name);
}

static void check_apply_roles(struct rg_warner *warner, struct rg_map *role_users,
			      const struct rg_target *target, const struct rg_rule_set *set)
{
	const struct rg_roles *roles = &target->roles[RG_APPLY_ROLE];
	struct rg_pool *pool = warner->pool;
	struct role_user *own = rg_pool_alloc(pool, 1, sizeof(*own));

	*own = (struct role_user){ target, apply_conditions(pool, target, set) };
	for (size_t i = 0; i < roles->count; i++) {
		const char *key = role_key(warner->pool, &roles->at[i]);
		const struct role_user *first = rg_map_get(role_users, key);

		if (!first)
			rg_map_put(pool, role_users, key, own);
		else if (first->target->broker == target->broker &&
			 !rg_text_is(first->conditions, own->conditions))
			rg_warn(warner, roles->at[i].location,
				"%s has this apply role too, under other rules, so the cloud "
				"admits the jobs of both; give each its own",
				first->target->name);
	}
}

/* Within one target this is an error; across two it may be meant. */
static void check_plan_roles(struct rg_warner *warner, const struct rg_map *role_users,
			     const struct rg_target *target)
{
	const struct rg_roles *roles = &target->roles[RG_PLAN_ROLE];

	for (size_t i = 0; i < roles->count; i++) {
		const struct role_user *role_user =
			rg_map_get(role_users, role_key(warner->pool, &roles->at[i]));

		if (role_user && role_user->target != target &&
		    role_user->target->broker == target->broker)
			rg_warn(warner, roles->at[i].location,
				"this plan role is the apply role of %s", role_user->target->name);
	}
}

/* The first brokered use of a role. */
struct brokered_role {
	const struct rg_target *target;
	const struct rg_role *role;
	bool reported;
};

static void note_brokered_roles(struct rg_pool *pool, struct rg_map *brokered,
				const struct rg_target *target, const struct rg_roles *roles)
{
	for (size_t i = 0; i < roles->count; i++) {
		struct brokered_role *use =
			rg_map_entry(pool, brokered, role_key(pool, &roles->at[i]), sizeof(*use));

		if (!use->target)
			*use = (struct brokered_role){ .target = target, .role = &roles->at[i] };
	}
}

static void check_unbrokered_roles(struct rg_warner *warner, const struct rg_map *brokered,
				   const struct rg_target *target, const struct rg_roles *roles)
{
	for (size_t i = 0; i < roles->count && brokered->count > 0; i++) {
		struct brokered_role *use =
			rg_map_get(brokered, role_key(warner->pool, &roles->at[i]));

		if (!use || use->reported)
			continue;
		use->reported = true;
		rg_warn(warner, use->role->location,
			"%s has this role too, without a broker, so a job can take it and skip "
			"the broker of %s; give each its own",
			target->name, use->target->name);
	}
}

static void check_mixed_roles(struct rg_warner *warner)
{
	const struct rg_target *targets = warner->rules->targets;
	struct rg_map brokered = { .ignore_case = true };

	for (size_t i = 0; i < warner->rules->target_count; i++)
		for (size_t kind = 0; kind < RG_ROLE_KINDS && targets[i].broker; kind++)
			note_brokered_roles(warner->pool, &brokered, &targets[i],
					    &targets[i].roles[kind]);
	for (size_t i = 0; i < warner->rules->target_count; i++)
		for (size_t kind = 0; kind < RG_ROLE_KINDS && !targets[i].broker; kind++)
			check_unbrokered_roles(warner, &brokered, &targets[i],
					       &targets[i].roles[kind]);
}

/* What a line makes of a targeted plan. */
enum stance {
	LETS_PASS,
	REFUSES,
	ASKS_APPROVAL,
};

static enum stance read_stance(struct rg_pool *pool, const struct rg_line *line)
{
	struct rg_list words = { 0 };

	if (line->path || !rg_text_is(line->name, "changes") ||
	    line->control == RG_CONTROL_OPTIONAL)
		return LETS_PASS;
	for (size_t i = 0; i < line->options.count; i++)
		if (rg_text_is(line->options.at[i].key, "allow"))
			rg_list_split(pool, &words, rg_text_lower(pool, line->options.at[i].value),
				      ',');
	if (rg_list_has(&words, "approved-targeted"))
		return ASKS_APPROVAL;
	return rg_list_has(&words, "targeted") ? LETS_PASS : REFUSES;
}

/* on= does not matter, since a plan must pass at plan and at apply. A line is warned of once. */
static void check_targeted(struct rg_warner *warner, const struct rg_target *target,
			   const struct rg_line_set *lines, const enum stance *stances,
			   bool *warned)
{
	const struct rg_line *asking = NULL;
	bool has_alternative = false;

	for (size_t i = 0; i < lines->count; i++) {
		const struct rg_line *line = lines->at[i];
		const enum stance stance = stances[line - warner->stack->lines];

		asking = stance == ASKS_APPROVAL ? line : asking;
		has_alternative |= line->phase == RG_REVIEW &&
				   line->control == RG_CONTROL_SUFFICIENT && stance != REFUSES;
	}
	for (size_t i = 0; asking && i < lines->count; i++) {
		const struct rg_line *line = lines->at[i];
		const size_t place = (size_t)(line - warner->stack->lines);

		if (stances[place] != REFUSES || warned[place] ||
		    (has_alternative && line->control == RG_CONTROL_SUFFICIENT))
			continue;
		warned[place] = true;
		rg_warn(warner, line->location,
			"this line refuses every targeted plan on %s, though stack:%u lets an "
			"approval allow one; add allow=approved-targeted here too",
			target->name, asking->location.line);
	}
}

static void check_changes(struct rg_warner *warner, const struct rg_line_set *lines)
{
	const struct rg_stack *stack = warner->stack;
	enum stance *stances = rg_pool_alloc(warner->pool, stack->count, sizeof(*stances));
	bool *warned = rg_pool_alloc(warner->pool, stack->count, sizeof(*warned));

	for (size_t i = 0; i < stack->count; i++)
		stances[i] = read_stance(warner->pool, &stack->lines[i]);
	for (size_t i = 0; i < warner->rules->target_count; i++)
		check_targeted(warner, &warner->rules->targets[i], &lines[i], stances, warned);
}

void rg_warnings_check_targets(struct rg_warner *warner)
{
	const struct rg_rules *rules = warner->rules;
	const struct rg_rule_set *sets = rg_rules_index(warner->pool, rules);
	const struct rg_line_set *lines = rg_lines_index(warner->pool, rules, warner->stack);
	struct rg_map role_users = { .ignore_case = true };

	for (size_t i = 0; i < rules->target_count; i++) {
		check_waivers(warner, &rules->targets[i]);
		check_providers(warner, &rules->targets[i]);
		check_applies(warner, &rules->targets[i], &sets[i], &lines[i]);
		check_apply_roles(warner, &role_users, &rules->targets[i], &sets[i]);
	}
	for (size_t i = 0; i < rules->target_count; i++)
		check_plan_roles(warner, &role_users, &rules->targets[i]);
	check_mixed_roles(warner);
	check_changes(warner, lines);
}
