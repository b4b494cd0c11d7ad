/* The step of a decision that finds the target and the rule. */
#include "loader/base/text.h"
#include "module/course.h"
#include "module/rules/match.h"

#define MAX_TRIED 100 /* interchangeable targets; each costs a pass over the rules */

static enum rg_tier tier_of(const struct rg_course *course)
{
	return rg_actions[course->request->action].tier;
}

static struct rg_match match(struct rg_course *course, const struct rg_target *target,
			     struct rg_report *report)
{
	const struct rg_question question = {
		.rules = &course->config->rules,
		.facts = &course->run.facts,
		.action = course->request->action,
		.target = target,
		.trace = course->request->traced,
		.matched = course->request->matched,
	};

	return rg_rules_match(&question, report);
}

static void set_target(struct rg_course *course, const struct rg_target *target)
{
	if (!target)
		return;
	course->decision.target = target;
	course->run.target = target->name;
	course->run.roles = &target->roles[tier_of(course)];
	rg_facts_set(&course->run.facts, "request.target", target->name);
}

/* Of interchangeable targets, the first that the job may use. */
static const struct rg_target *locate(struct rg_course *course)
{
	const struct rg_rules *rules = &course->config->rules;
	const struct rg_list names =
		rg_rules_locate(rules, rg_facts_one(&course->run.facts, "job.repository"),
				course->request->place, &course->decision.report);
	struct rg_report unheard = { .pool = course->pool };

	for (size_t i = 0; names.count > 1 && i < names.count && i < MAX_TRIED; i++) {
		const struct rg_target *target = rg_rules_find_target(rules, names.at[i]);

		if (match(course, target, &unheard).granted)
			return target;
	}
	return names.count > 0 ? rg_rules_find_target(rules, names.at[0]) : NULL;
}

static void find_target(struct rg_course *course)
{
	const struct rg_request *request = course->request;

	if (request->place)
		set_target(course, locate(course));
	else if (request->target && !course->decision.target)
		rg_report_error(
			&course->decision.report, (struct rg_spot){ "rules", 0 }, "%s",
			rg_rules_no_target(course->pool, &course->config->rules, request->target));
	else if (!request->target && tier_of(course) != RG_NO_ROLE)
		rg_course_refuse(course, "", "a role needs a target");
}

/* Invariant: a role needs a verified token and a job from this repository. */
static void guard_role(struct rg_course *course)
{
	const char *basis = rg_facts_one(&course->run.facts, "job.origin_basis");
	const char *origin = rg_facts_one(&course->run.facts, "job.origin");

	if (!rg_text_is(origin, "same-repo"))
		rg_course_refuse(course, "origin", "is \"%s\", a role needs \"same-repo\"%s%s",
				 origin ? origin : "", basis ? "; " : "", basis ? basis : "");
	else if (!rg_text_is(rg_facts_one(&course->run.facts, "job.verified"), "true"))
		rg_course_refuse(course, "token",
				 "was not verified, and a role needs one that is; on GitHub, add "
				 "`id-token: write` to the job's permissions");
}

/* Invariant: only a rule grants. */
rg_verdict rg_course_consult_rules(struct rg_course *course)
{
	struct rg_decision *decision = &course->decision;
	struct rg_match found;

	find_target(course);
	if (tier_of(course) != RG_NO_ROLE)
		guard_role(course);
	if (decision->report.refusals > 0)
		return RG_DENY;
	found = match(course, decision->target, &decision->report);
	decision->rule = found.granted;
	decision->nearest = found.nearest;
	if (!found.granted)
		return RG_DENY;
	rg_facts_set(&course->run.facts, "grant.rule",
		     rg_spot_text(course->pool, found.granted->spot));
	rg_facts_set(&course->run.facts, "grant.role", rg_tiers[tier_of(course)]);
	return RG_PASS;
}

/* Early, so that a refusal before the rules still says what was asked for. */
void rg_course_name_target(struct rg_course *course)
{
	const char *name = course->request->target;

	if (name)
		set_target(course, rg_rules_target_named(&course->config->rules, name));
}
