/* The warnings about the stack, and the order of all the others. */
#include "module/tools/warnings/warnings.h"

#include <string.h>

#include "loader/base/glob.h"
#include "loader/base/keyword.h"
#include "loader/base/map.h"
#include "loader/base/text.h"
#include "loader/base/value.h"
#include "module/rules/condition.h"

#define MAX_COMPARED 100 /* earlier warnings of one line */

struct rg_warner rg_warner_of(struct rg_config *config)
{
	return (struct rg_warner){
		.install = &config->install,
		.stack = &config->stack,
		.rules = &config->rules,
		.platform = rg_platform_of(&config->stack),
		.report = &config->report,
		.pool = config->report.pool,
	};
}

bool rg_warnings_no_job_has(const struct rg_warner *warner, const char *fact)
{
	static const char *const optional[] = { RG_FACT_JOB_TAG,      RG_FACT_JOB_ENVIRONMENT,
						RG_FACT_JOB_WORKFLOW, RG_FACT_JOB_WORKFLOW_SHA,
						RG_FACT_JOB_ACTOR,    NULL };

	for (size_t i = 0; i < warner->stack->count; i++) {
		const struct rg_line *line = &warner->stack->lines[i];

		if (line->phase == RG_IDENTIFY && !line->platform)
			return false;
	}
	return warner->platform && warner->platform->claims->fact &&
	       rg_glob_match_any(optional, fact) && !rg_platform_claim_name(warner->platform, fact);
}

RG_PRINTF(4, 0)
static void warn(struct rg_warner *warner, const char *topic, struct rg_location location,
		 const char *format, va_list arguments)
{
	if (location.values &&
	    !rg_map_add(warner->pool, &warner->given,
			rg_pool_format(warner->pool, "%s:%u %s %s", location.file, location.line,
				       topic, format)))
		return;
	rg_report_add(warner->report, RG_WARNING, location, "", "%s",
		      rg_pool_vformat(warner->pool, format, arguments));
}

void rg_warn(struct rg_warner *warner, struct rg_location location, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	warn(warner, "", location, format, arguments);
	va_end(arguments);
}

void rg_warn_about(struct rg_warner *warner, const char *topic, struct rg_location location,
		   const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	warn(warner, topic, location, format, arguments);
	va_end(arguments);
}

void rg_warn_rule(struct rg_warner *warner, const struct rg_rule *rule,
		  const struct rg_target *target, const char *format, ...)
{
	struct rg_location location = rule->location;
	va_list arguments;

	location.values = target->location.values;
	va_start(arguments, format);
	warn(warner,
	     rg_pool_format(warner->pool, "%s:%u", target->location.file, target->location.line),
	     location, format, arguments);
	va_end(arguments);
}

/* `values` is as in a location: "OWNER/NAME key=value...". */
static bool holds_value(const char *word, size_t size, const char *values)
{
	while (*values) {
		const size_t length = strcspn(values, " /=");

		if (length > 0 && values[length] != '=' && memmem(word, size, values, length))
			return true;
		values += length + (values[length] != '\0');
	}
	return false;
}

/* Whether they differ only in words that hold a value of their own target. */
static bool say_the_same(const struct rg_note *a, const struct rg_note *b)
{
	const char *left = a->text;
	const char *right = b->text;

	if (a->location.values == b->location.values)
		return rg_text_is(left, right);
	while (*left && *right) {
		const size_t left_size = strcspn(left, " ");
		const size_t right_size = strcspn(right, " ");

		if ((left_size != right_size || memcmp(left, right, left_size) != 0) &&
		    !(holds_value(left, left_size, a->location.values) &&
		      holds_value(right, right_size, b->location.values)))
			return false;
		left += left_size + (left[left_size] != '\0');
		right += right_size + (right[right_size] != '\0');
	}
	return !*left && !*right;
}

/* `kept` are sorted, so those of the note's line come last. */
static bool is_repeated(const struct rg_note *note, const struct rg_note *kept, size_t count)
{
	if (note->severity != RG_WARNING || !note->location.values)
		return false;
	for (size_t i = 1; i <= count && i <= MAX_COMPARED; i++) {
		const struct rg_note *other = &kept[count - i];

		if (other->location.line != note->location.line ||
		    !rg_text_is(other->location.file, note->location.file))
			break;
		if (other->severity == RG_WARNING && other->location.values && *other->subject &&
		    say_the_same(note, other))
			return true;
	}
	return false;
}

/* A plugin sees each target's role alone, and we see only the text of its warning. */
static void drop_plugins_repeats(struct rg_report *report)
{
	size_t kept = 0;

	for (size_t i = 0; i < report->count; i++)
		if (!*report->notes[i].subject ||
		    !is_repeated(&report->notes[i], report->notes, kept))
			report->notes[kept++] = report->notes[i];
	report->count = kept;
}

static bool globs_agree(const struct rg_warner *warner, const char *a, const char *b,
			const char *repository)
{
	const char *a_path = rg_text_after(a, RG_OWN_REPOSITORY);
	const char *b_path = rg_text_after(b, RG_OWN_REPOSITORY);
	struct rg_pool scratch = { 0 };
	bool agree;

	if (!a_path == !b_path)
		return rg_glob_overlap(a, b);
	agree = rg_glob_overlap(rg_platform_workflow(&scratch, warner->platform, repository,
						     a_path ? a_path : b_path),
				a_path ? b : a);
	rg_pool_release(&scratch);
	return agree;
}

bool rg_warnings_agree(const struct rg_warner *warner, const struct rg_condition *a,
		       const struct rg_condition *b, const char *repository)
{
	if (!a || !b || a->test != RG_CONDITION_WORKFLOW || b->values.count == 0)
		return rg_conditions_agree(a, b);
	for (size_t i = 0; i < a->values.count; i++)
		for (size_t j = 0; j < b->values.count; j++)
			if (globs_agree(warner, a->values.at[i], b->values.at[j], repository))
				return true;
	return false;
}

const struct rg_target *rg_warnings_find_target(const struct rg_rules *rules,
						const struct rg_rule *rule, bool brokered)
{
	for (size_t i = 0; i < rule->targets.count; i++) {
		const struct rg_target *target = NULL;

		while ((target = rg_rules_next_target(rules, rule->targets.at[i], target)))
			if (target->broker == brokered &&
			    rg_rule_admits(rule, RG_CONDITION_REPOSITORY, target->repository))
				return target;
	}
	return NULL;
}

bool rg_warnings_is_brokered(const struct rg_rules *rules, const struct rg_rule *rule)
{
	return !rg_warnings_find_target(rules, rule, false) &&
	       rg_warnings_find_target(rules, rule, true);
}

static bool has_phase(const struct rg_stack *stack, enum rg_phase phase)
{
	for (size_t i = 0; i < stack->count; i++)
		if (stack->lines[i].phase == phase)
			return true;
	return false;
}

static const char *why_never(const struct rg_line *line, enum rg_action action)
{
	static const char *const reasons[RG_PHASES] = {
		[RG_APPROVE] = "only a surgery and the apply of a saved plan are approved",
		[RG_REVIEW] = "only a saved plan is reviewed",
		[RG_ISSUE] = "that action has no role",
	};

	if (line->phase == RG_APPROVE && action == RG_SURGERY)
		return "its plugin was built for ABI level 1";
	return reasons[line->phase] ? reasons[line->phase] : "that action has no target";
}

/* A line that can run for none of its actions does not load. */
static void check_actions(struct rg_warner *warner, const struct rg_line *line)
{
	for (enum rg_action action = 0; action < RG_ACTIONS; action++)
		if (rg_keyword_find(RG_KEYWORDS_OF(&line->actions), rg_actions[action].name) &&
		    !rg_line_can_run_for(line, action))
			rg_warn(warner, line->location,
				"this line never runs for %s, since %s; remove it from on=, and "
				"limit it in the rules",
				rg_actions[action].name, why_never(line, action));
}

/* A plugin is not told its line's phase while it validates. */
static void check_plan_json(struct rg_warner *warner, const struct rg_line *line)
{
	const char *given = rg_pairs_get(&line->options, "plan-json");
	int64_t wanted;

	if (rg_text_is(line->name, "exec") && line->phase != RG_REVIEW && given &&
	    rg_value_boolean(given, &wanted) && wanted)
		rg_warn(warner, line->location,
			"this line always fails, since only review has the plan's values; remove "
			"plan-json=");
}

static bool has_fixed_tokens(const struct rg_line *line)
{
	for (size_t i = 0; i < line->options.count; i++)
		if (rg_text_is(line->options.at[i].key, "token") &&
		    rg_text_is_folded(line->options.at[i].value, "github"))
			return false;
	return rg_text_is(line->name, "oidc") && !rg_line_asks_platform(line) &&
	       rg_pairs_get(&line->options, "token");
}

static void check_sealing(struct rg_warner *warner)
{
	const struct rg_rules *rules = warner->rules;

	for (size_t i = 0; i < warner->stack->count; i++)
		if (warner->stack->lines[i].phase == RG_AUTHENTICATE &&
		    !has_fixed_tokens(&warner->stack->lines[i]))
			return;
	for (size_t i = 0; i < rules->rule_count && !rules->seal_key.variable; i++)
		if ((rules->rules[i].actions & 1U << RG_APPLY) &&
		    !rg_warnings_is_brokered(rules, &rules->rules[i]))
			rg_warn(warner, rules->rules[i].location,
				"no plan can be sealed for this apply, since the tokens are "
				"fixed at the job's start; add a `seal-key` line");
}

static bool is_approved(const struct rg_line_set *lines)
{
	for (size_t i = 0; i < lines->count; i++)
		if (lines->at[i]->phase == RG_APPROVE)
			return true;
	return false;
}

static void check_report_only(struct rg_warner *warner)
{
	const struct rg_rules *rules = warner->rules;
	const struct rg_line_set *lines = rg_lines_index(warner->pool, rules, warner->stack);
	bool *warned = rg_pool_alloc(warner->pool, rules->report_only_count, sizeof(*warned));

	for (size_t i = 0; i < rules->target_count; i++) {
		const struct rg_target *target = &rules->targets[i];
		const struct rg_report_only *line = rg_rules_report_only(rules, target->repository);
		const bool has_role =
			target->roles[RG_PLAN_ROLE].count + target->roles[RG_APPLY_ROLE].count > 0;

		if (!line || warned[line - rules->report_only] ||
		    !(has_role || is_approved(&lines[i])))
			continue;
		warned[line - rules->report_only] = true;
		rg_warn(warner, line->location,
			"%s covers target %s, whose jobs therefore get no role and need no "
			"approval: "
			"Terraform runs with whatever credentials they have",
			line->repository, target->name);
	}
}

static void check_all(struct rg_warner *warner)
{
	const struct rg_location stack = RG_WHOLE_FILE("stack");

	if (warner->stack->count > 0 && !has_phase(warner->stack, RG_AUTHENTICATE))
		rg_warn(warner, stack, "no line authenticates, so no job can get a role");
	if (warner->stack->count > 0 && !has_phase(warner->stack, RG_AUDIT))
		rg_warn(warner, stack, "no line audits, so decisions leave no record");
	/* What was read past an error is incomplete, and warnings about it would mislead. */
	if (warner->report->refusals == 0) {
		for (size_t i = 0; i < warner->stack->count; i++) {
			check_actions(warner, &warner->stack->lines[i]);
			check_plan_json(warner, &warner->stack->lines[i]);
		}
		check_sealing(warner);
		if (warner->rules->report_only_count > 0)
			check_report_only(warner);
		rg_warnings_check_rules(warner);
		rg_warnings_check_targets(warner);
		rg_warnings_check_brokered(warner);
		rg_warnings_check_values(warner);
	}
}

void rg_warnings_add(struct rg_config *config)
{
	struct rg_warner warner = rg_warner_of(config);

	check_all(&warner);
	rg_report_sort(&config->report);
	drop_plugins_repeats(&config->report);
}
