/*
 * Changes to the stack. A check is a plugin with its options in one phase. For each target and
 * action this compares how firmly each check binds, so lines may be moved, split and joined.
 */
#include <inttypes.h>
#include <string.h>

#include "loader/base/keyword.h"
#include "loader/base/map.h"
#include "loader/base/text.h"
#include "module/tools/diff/diff.h"

enum {
	OLD,
	NEW,
	SIDES
};

enum grip {
	ABSENT,
	OPTIONAL,
	SUFFICIENT,
	REQUIRED,
	REQUISITE,
	GRIPS,
};

static const char *const grip_names[GRIPS] = { NULL, "optional", "sufficient", "required",
					       "requisite" };

struct check {
	const char *key;
	const struct rg_line *lines[SIDES]; /* one of each version, or NULL */
	struct rg_list options;
	struct check **successors; /* shared by the checks of one plugin and phase */

	/* For one target. */
	size_t round;
	unsigned actions[SIDES][GRIPS];
	struct check *next; /* among those successors */
};

struct comparison {
	struct rg_diff *diff;
	struct check **checks[SIDES]; /* for each line */

	/* For one target, or for the actions that have none. */
	size_t round;
	struct rg_pool *pool;
	const struct rg_target *target;
	struct check **active;
	size_t count;
	unsigned alternatives[SIDES][RG_PHASES]; /* the actions that have a sufficient line */
	bool reviewed;
};

static const struct rg_stack *stack_of(const struct rg_diff *diff, size_t side)
{
	return side == OLD ? &diff->old.config.stack : &diff->new.config.stack;
}

/* The order of a repeated option counts, unless it is known not to. */
static struct rg_list spell_options(struct rg_pool *pool, const struct rg_line *line)
{
	static const char *const unordered[] = { "changes", "conftest", "github-review" };
	const bool ordered = !rg_keyword_find(RG_KEYWORDS(unordered), line->name);
	struct rg_list options = rg_pairs_spell(pool, &line->options);
	struct rg_facts seen = { .pool = pool };

	for (size_t i = 0; ordered && i < options.count; i++) {
		size_t count;

		rg_facts_add(&seen, line->options.at[i].key, "");
		count = rg_facts_find(&seen, line->options.at[i].key)->values.count;
		if (count > 1)
			options.at[i] = rg_pool_format(pool, "%s (no. %zu)", options.at[i], count);
	}
	rg_list_add(pool, &options, rg_pool_format(pool, "timeout=%" PRId64 "s", line->timeout));
	if (line->path)
		rg_list_add(pool, &options, line->path);
	rg_list_sort(&options);
	return options;
}

static struct check **find_checks(struct rg_diff *diff, struct rg_map *known, size_t side)
{
	const struct rg_stack *stack = stack_of(diff, side);
	struct rg_pool *pool = diff->pool;
	struct check **checks = rg_pool_alloc(pool, stack->count, sizeof(*checks));

	for (size_t i = 0; i < stack->count; i++) {
		const struct rg_line *line = &stack->lines[i];
		const struct rg_list options = spell_options(pool, line);
		const char *plugin =
			rg_pool_format(pool, "%s %s", rg_phases[line->phase].name, line->name);
		const char *key =
			rg_pool_format(pool, "%s\n%s", plugin, rg_list_join(pool, &options, "\n"));
		struct check *check = checks[i] = rg_map_entry(pool, known, key, sizeof(*check));

		check->key = key;
		check->options = options;
		check->successors = rg_map_entry(pool, known, plugin, sizeof(*check->successors));
		check->lines[side] = check->lines[side] ? check->lines[side] : line;
	}
	return checks;
}

/* The actions that could reach a line of that phase, here. To the stack, unlock is surgery. */
static unsigned reaching(const struct comparison *comparison, enum rg_phase phase)
{
	const struct rg_line bare = { .phase = phase };
	unsigned actions = phase == RG_APPROVE && comparison->target ? 1U << RG_SURGERY : 0;

	for (enum rg_action action = 0; action < RG_ACTIONS; action++)
		if (action != RG_UNLOCK && rg_line_can_run_for(&bare, action) &&
		    (phase < RG_AUTHORIZE
			     ? !comparison->target
			     : !comparison->target == (rg_actions[action].role_kind == RG_NO_ROLE)))
			actions |= 1U << action;
	return actions;
}

static unsigned named_by(const struct rg_line *line)
{
	unsigned actions = 0;

	if (line->actions.count == 0)
		return line->phase == RG_APPROVE ? 1U << RG_APPLY : ~0U;
	for (enum rg_action action = 0; action < RG_ACTIONS; action++)
		if (rg_keyword_find(RG_KEYWORDS_OF(&line->actions), rg_actions[action].name))
			actions |= 1U << action;
	return actions;
}

/* A line for an action of a role also runs for `run` with that role. */
static unsigned implied_by(unsigned named)
{
	static const unsigned runs[RG_ROLE_KINDS] = { 0, 1U << RG_RUN_PLAN, 1U << RG_RUN_APPLY };
	unsigned actions = 0;

	for (enum rg_action action = 0; action < RG_ACTIONS; action++)
		if (named & 1U << action)
			actions |= runs[rg_actions[action].role_kind];
	return actions & ~named;
}

static void take_line(struct comparison *comparison, size_t side, const struct rg_line *line)
{
	static const enum grip grips[RG_CONTROLS] = { [RG_CONTROL_REQUIRED] = REQUIRED,
						      [RG_CONTROL_REQUISITE] = REQUISITE,
						      [RG_CONTROL_SUFFICIENT] = SUFFICIENT,
						      [RG_CONTROL_OPTIONAL] = OPTIONAL };
	struct check *check =
		comparison->checks[side][line - stack_of(comparison->diff, side)->lines];
	const unsigned here = reaching(comparison, line->phase);
	const enum grip grip = grips[line->control];
	const unsigned named = named_by(line);

	if (check->round != comparison->round) {
		memset(check->actions, 0, sizeof(check->actions));
		check->round = comparison->round;
		*check->successors = NULL;
		*RG_APPEND(comparison->pool, comparison->active, comparison->count) = check;
	}
	check->actions[side][grip] |= named & here;
	check->actions[side][grip == SUFFICIENT ? REQUIRED : grip] |= implied_by(named) & here;
	if (grip == SUFFICIENT)
		comparison->alternatives[side][line->phase] |= named & here;
	if (side == NEW && line->phase == RG_REVIEW)
		comparison->reviewed = true;
}

/* Of lines that repeat a check, the firmest counts. But a sufficient one also excuses others. */
static void settle(struct check *check, size_t side)
{
	unsigned *actions = check->actions[side];

	actions[REQUIRED] &= ~actions[REQUISITE];
	actions[OPTIONAL] &= ~(actions[SUFFICIENT] | actions[REQUIRED] | actions[REQUISITE]);
	actions[ABSENT] =
		~(actions[OPTIONAL] | actions[SUFFICIENT] | actions[REQUIRED] | actions[REQUISITE]);
}

static const struct rg_line *line_of(const struct check *check)
{
	return check->lines[NEW] ? check->lines[NEW] : check->lines[OLD];
}

/* Whether what the line writes, if it passes, can let a job through that was refused. */
static bool can_give(const struct comparison *comparison, enum rg_phase phase)
{
	if (phase == RG_APPROVE)
		return comparison->reviewed || comparison->target->same == RG_SAME_FILES;
	return phase == RG_AUTHENTICATE || phase == RG_IDENTIFY || phase == RG_ISSUE;
}

static enum rg_impact weigh(const struct comparison *comparison, enum rg_phase phase,
			    enum grip from, enum grip to, unsigned actions)
{
	if ((from >= REQUIRED && to >= REQUIRED) || (from <= OPTIONAL && to <= OPTIONAL))
		return RG_NEITHER;
	if (from >= REQUIRED)
		return to == SUFFICIENT || phase == RG_ISSUE ? RG_MAY_GAIN : RG_GAIN;
	if (to == SUFFICIENT && (actions & comparison->alternatives[OLD][phase]))
		return RG_GAIN;
	/* The alternative that is left may be of level 1, which never gates surgery. */
	if (from == SUFFICIENT && to <= OPTIONAL &&
	    (actions & (~comparison->alternatives[NEW][phase] |
			(phase == RG_APPROVE ? 1U << RG_SURGERY : 0))))
		return RG_MAY_GAIN;
	return can_give(comparison, phase) && (phase != RG_APPROVE || from <= OPTIONAL)
		       ? RG_MAY_GAIN
		       : RG_LOSS;
}

/* How a change that loosens no verdict can give something all the same, or NULL. */
static const char *side_effect(const struct check *check, enum grip from, enum grip to,
			       enum rg_impact effect)
{
	const enum rg_phase phase = line_of(check)->phase;

	if (phase == RG_APPROVE && from <= OPTIONAL && effect == RG_MAY_GAIN)
		return "an approval can also allow a plan that was refused";
	if (effect <= RG_MAY_GAIN)
		return NULL;
	if (phase == RG_AUDIT && to == ABSENT)
		return "its records are no longer written";
	return check->lines[NEW] ? NULL : "it may have kept a credential from Terraform";
}

static struct rg_difference start_change(const struct comparison *comparison,
					 const struct check *check, enum grip grip, size_t side)
{
	const struct rg_line *line = check->lines[side];
	struct rg_difference draft = { .kind = "stack",
				       .stake = RG_STAKE_GUARD,
				       .what.pool = comparison->pool,
				       .when.pool = comparison->pool,
				       .location = line->location,
				       .in_old = side == OLD };

	rg_words_add(&draft.what, "",
		     rg_pool_format(comparison->pool, "%s %s %s", rg_phases[line->phase].name,
				    grip_names[grip], line->name));
	return draft;
}

/* Returns the change if it is the first of its kind. */
static struct rg_difference *finish_change(const struct comparison *comparison,
					   struct rg_difference *draft, const struct check *check,
					   const char *more, unsigned actions)
{
	struct rg_differences *changes = &comparison->diff->changes;
	const enum rg_phase phase = line_of(check)->phase;
	const size_t before = changes->count;
	struct rg_list names = { 0 };
	struct rg_difference *change;

	for (enum rg_action action = 0; action < RG_ACTIONS; action++)
		if (actions & 1U << action)
			rg_list_add(comparison->pool, &names, rg_actions[action].name);
	if (phase >= RG_AUTHORIZE &&
	    (actions != reaching(comparison, phase) || !comparison->target))
		rg_words_add(&draft->what,
			     rg_pool_format(comparison->pool, " for %s",
					    rg_list_join(comparison->pool, &names, ", ")),
			     NULL);
	change = rg_differences_add(changes, draft,
				    rg_pool_format(comparison->pool, "%s\n\n%s", check->key, more));
	rg_differences_place(changes, &change->targets,
			     comparison->target ? comparison->target->name : NULL);
	return changes->count > before ? change : NULL;
}

static void report_grip(const struct comparison *comparison, const struct check *check,
			enum grip from, enum grip to, unsigned actions)
{
	struct rg_difference draft = start_change(comparison, check, from == ABSENT ? to : from,
						  to == ABSENT ? OLD : NEW);
	struct rg_pool *pool = comparison->diff->pool;
	struct rg_list options;
	struct rg_difference *change;
	const char *aside;

	draft.effect = weigh(comparison, line_of(check)->phase, from, to, actions);
	aside = side_effect(check, from, to, draft.effect);
	if (from == ABSENT || to == ABSENT)
		rg_words_add(&draft.what, from == ABSENT ? " now runs" : " no longer runs", NULL);
	else
		rg_words_add(&draft.what, " becomes ", grip_names[to]);
	if (aside) {
		draft.effect = RG_MAY_GAIN;
		draft.stake = RG_STAKE_RUNNER;
		rg_words_add(&draft.when, aside, NULL);
	}
	change = finish_change(comparison, &draft, check, "", actions);
	if (!change || line_of(check)->options.count == 0)
		return;
	options = rg_pairs_spell(pool, &line_of(check)->options);
	rg_values_hide(pool, &options, "env=");
	rg_words_list(rg_differences_detail(&comparison->diff->changes, change), "its options are ",
		      &options, " and ");
}

static void report_options(const struct comparison *comparison, const struct check *old,
			   const struct check *new, enum grip grip, unsigned actions)
{
	struct rg_difference draft = start_change(comparison, new, grip, NEW);
	struct rg_pool *pool = comparison->diff->pool;
	struct rg_difference *change;
	struct rg_list removed;
	struct rg_list added;

	draft.effect = RG_MAY_GAIN;
	draft.stake = grip == OPTIONAL ? RG_STAKE_RUNNER : draft.stake;
	rg_words_add(&draft.what, " has other options", NULL);
	change = finish_change(comparison, &draft, new, old->key, actions);
	if (!change)
		return;
	removed = rg_values_added(pool, &new->options, &old->options);
	added = rg_values_added(pool, &old->options, &new->options);
	rg_values_hide(pool, &removed, "env=");
	rg_values_hide(pool, &added, "env=");
	rg_words_replaced(rg_differences_detail(&comparison->diff->changes, change), &removed,
			  &added);
}

/* A check that gives way to another of the same plugin is one line whose options have changed. */
static void find_successor(const struct comparison *comparison, struct check *old)
{
	struct check *new = *old->successors;

	for (enum grip grip = OPTIONAL; new &&grip < GRIPS; grip++) {
		const unsigned actions = old->actions[OLD][grip] & old->actions[NEW][ABSENT] &
					 new->actions[OLD][ABSENT] & new->actions[NEW][grip];

		if (actions == 0)
			continue;
		report_options(comparison, old, new, grip, actions);
		old->actions[OLD][grip] &= ~actions;
		new->actions[NEW][grip] &= ~actions;
		*old->successors = new->next;
	}
}

static void compare_checks(const struct comparison *comparison)
{
	for (size_t i = comparison->count; i-- > 0;) {
		struct check *check = comparison->active[i];

		settle(check, OLD);
		settle(check, NEW);
		if (check->actions[OLD][ABSENT] & ~check->actions[NEW][ABSENT]) {
			check->next = *check->successors;
			*check->successors = check;
		}
	}
	for (size_t i = 0; i < comparison->count; i++)
		find_successor(comparison, comparison->active[i]);
	for (size_t i = 0; i < comparison->count; i++) {
		const struct check *check = comparison->active[i];

		for (enum grip from = 0; from < GRIPS; from++)
			for (enum grip to = 0; to < GRIPS; to++) {
				const unsigned actions =
					check->actions[OLD][from] & check->actions[NEW][to] &
					~(check->actions[NEW][from] & check->actions[OLD][to]);

				if (actions != 0)
					report_grip(comparison, check, from, to, actions);
			}
	}
}

static void compare_target(struct comparison comparison, const struct rg_target *target,
			   const struct rg_line_set *old, const struct rg_line_set *new)
{
	struct rg_pool pool = { 0 };

	comparison.pool = &pool;
	comparison.target = target;
	for (size_t i = 0; i < old->count; i++)
		take_line(&comparison, OLD, old->at[i]);
	for (size_t i = 0; i < new->count; i++)
		take_line(&comparison, NEW, new->at[i]);
	compare_checks(&comparison);
	rg_pool_release(&pool);
}

static struct rg_line_set unfiltered(struct rg_pool *pool, const struct rg_stack *stack)
{
	struct rg_line_set set = { 0 };

	for (size_t i = 0; i < stack->count; i++)
		if (stack->lines[i].targets.count == 0)
			*RG_APPEND(pool, set.at, set.count) = &stack->lines[i];
	return set;
}

/*
 * Order never changes a verdict. But the first authenticate line that passes supplies the tokens
 * for roles, and a requisite audit line that fails keeps the record from the later ones.
 */
static void compare_order(const struct comparison *comparison, enum rg_phase phase)
{
	struct rg_diff *diff = comparison->diff;
	struct rg_difference draft = { .kind = "stack",
				       .effect = RG_MAY_GAIN,
				       .stake = RG_STAKE_SETTING,
				       .what.pool = diff->pool,
				       .location = RG_WHOLE_FILE("stack") };
	struct rg_list keys[SIDES] = { { 0 } };
	bool matters = phase == RG_AUTHENTICATE;
	bool differs = false;

	for (size_t side = 0; side < SIDES; side++)
		for (size_t i = 0; i < stack_of(diff, side)->count; i++) {
			const struct rg_line *line = &stack_of(diff, side)->lines[i];
			const struct check *check = comparison->checks[side][i];

			if (line->phase == phase && check->lines[OLD] && check->lines[NEW])
				rg_list_add(diff->pool, &keys[side], check->key);
			matters |= line->phase == phase && line->control == RG_CONTROL_REQUISITE;
		}
	for (size_t i = 0; i < keys[OLD].count && i < keys[NEW].count; i++)
		differs |= !rg_text_is(keys[OLD].at[i], keys[NEW].at[i]);
	rg_words_add(&draft.what, "the order changes among the lines for ", rg_phases[phase].name);
	if (matters && differs)
		rg_differences_add(&diff->changes, &draft, "");
}

void rg_diff_stack(struct rg_diff *diff)
{
	const struct rg_rules *rules = &diff->new.config.rules;
	const struct rg_rules *old = &diff->old.config.rules;
	const struct rg_line_set *had = rg_lines_index(diff->pool, old, stack_of(diff, OLD));
	struct comparison comparison = { .diff = diff, .round = 1 };
	const struct rg_line_set *sets[SIDES];
	struct rg_line_set general[SIDES];
	struct rg_map known = { 0 };

	for (size_t side = 0; side < SIDES; side++) {
		comparison.checks[side] = find_checks(diff, &known, side);
		sets[side] = rg_lines_index(diff->pool, rules, stack_of(diff, side));
		general[side] = unfiltered(diff->pool, stack_of(diff, side));
	}
	compare_target(comparison, NULL, &general[OLD], &general[NEW]);
	for (size_t i = 0; i < rules->target_count; i++) {
		const struct rg_target *earlier = diff->new.counterparts[i];

		comparison.round++;
		compare_target(comparison, &rules->targets[i],
			       earlier ? &had[earlier - old->targets] : &sets[OLD][i],
			       &sets[NEW][i]);
	}
	compare_order(&comparison, RG_AUTHENTICATE);
	compare_order(&comparison, RG_AUDIT);
}
