/* The order of the phases and the invariants live here, where no configuration can move them. */
#include "module/decision.h"

#include "loader/base/clock.h"
#include "loader/base/text.h"
#include "loader/run.h"
#include "module/rules/match.h"

struct course {
	const struct rg_config *config;
	const struct rg_request *request;
	struct rg_pool *pool;
	struct rg_run run;
	struct rg_decision decision;
};

static enum rg_tier tier_of(const struct course *course)
{
	return rg_actions[course->request->action].tier;
}

static rg_verdict authenticate(struct course *course)
{
	const struct rg_request *request = course->request;
	rg_verdict verdict = RG_PASS;

	if (request->claims)
		rg_facts_copy(&course->run.facts, request->claims);
	else
		verdict = rg_run_phase(&course->run, RG_AUTHENTICATE);
	if (verdict == RG_PASS)
		rg_facts_set(&course->run.facts, "job.verified",
			     request->claims || course->run.authenticator ? "true" : "false");
	return verdict;
}

static rg_verdict identify(struct course *course)
{
	return rg_run_phase(&course->run, RG_IDENTIFY);
}

static struct rg_match match(struct course *course, const struct rg_target *target,
			     struct rg_report *report)
{
	const struct rg_question question = {
		.rules = &course->config->rules,
		.facts = &course->run.facts,
		.action = course->request->action,
		.target = target,
		.trace = course->request->hypothetical,
	};

	return rg_rules_match(&question, report);
}

static void set_target(struct course *course, const struct rg_target *target)
{
	if (!target)
		return;
	course->decision.target = target;
	course->run.target = target->name;
	course->run.roles = &target->roles[tier_of(course)];
	rg_facts_set(&course->run.facts, "request.target", target->name);
}

/* Of interchangeable targets, the first that the job may use. */
static const struct rg_target *locate(struct course *course)
{
	const struct rg_rules *rules = &course->config->rules;
	const struct rg_list names =
		rg_rules_locate(rules, rg_facts_one(&course->run.facts, "job.repository"),
				course->request->place, &course->decision.report);
	struct rg_report unheard = { .pool = course->pool };

	for (size_t i = 0; names.count > 1 && i < names.count; i++) {
		const struct rg_target *target = rg_rules_find_target(rules, names.at[i], NULL);

		if (match(course, target, &unheard).granted)
			return target;
	}
	return names.count > 0 ? rg_rules_find_target(rules, names.at[0], NULL) : NULL;
}

static void find_target(struct course *course)
{
	const struct rg_request *request = course->request;

	if (request->place)
		set_target(course, locate(course));
	else if (request->target && !course->decision.target)
		rg_report_error(
			&course->decision.report, (struct rg_spot){ "rules", 0 }, "%s",
			rg_rules_no_target(course->pool, &course->config->rules, request->target));
	else if (!request->target && tier_of(course) != RG_NO_ROLE)
		rg_report_error(&course->decision.report, RG_NOWHERE, "a role needs a target");
}

/* Invariant: a role needs a verified token and a job from this repository. */
static void guard_role(struct course *course)
{
	const char *basis = rg_facts_one(&course->run.facts, "job.origin_basis");
	const char *origin = rg_facts_one(&course->run.facts, "job.origin");
	struct rg_report *report = &course->decision.report;

	if (!rg_text_is(origin, "same-repo"))
		rg_report_add(report, RG_REFUSAL, RG_NOWHERE, "origin",
			      "is \"%s\", a role needs \"same-repo\"%s%s", origin ? origin : "",
			      basis ? "; " : "", basis ? basis : "");
	else if (!rg_text_is(rg_facts_one(&course->run.facts, "job.verified"), "true"))
		rg_report_add(report, RG_REFUSAL, RG_NOWHERE, "token",
			      "was not verified, and a role needs one that is; on GitHub, add "
			      "`id-token: write` to the job's permissions");
}

/* Invariant: only a rule grants. */
static rg_verdict consult_rules(struct course *course)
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

static rg_verdict authorize(struct course *course)
{
	return rg_run_phase(&course->run, RG_AUTHORIZE);
}

/* Invariant: apply needs a saved plan with a verified seal. */
static rg_verdict guard_apply(struct course *course)
{
	if (course->request->action != RG_APPLY || !course->request->wants_credentials)
		return RG_PASS;
	rg_report_add(&course->decision.report, RG_REFUSAL, RG_NOWHERE, "plan",
		      "has no verified seal, and this version of runnergate makes none; a rule for "
		      "direct-apply allows `apply` without a plan file");
	return RG_DENY;
}

/* Without its role's credentials, Terraform would look for the machine's own. */
static rg_verdict issue(struct course *course)
{
	const struct rg_roles *roles = course->run.roles;
	rg_verdict verdict;

	if (!course->request->wants_credentials || tier_of(course) == RG_NO_ROLE)
		return RG_PASS;
	verdict = rg_run_phase(&course->run, RG_ISSUE);
	for (size_t i = 0; verdict == RG_PASS && i < roles->count; i++) {
		if (rg_list_has(&course->run.issuers, roles->at[i].plugin))
			continue;
		rg_report_add(&course->decision.report, RG_REFUSAL, roles->at[i].spot,
			      roles->at[i].plugin,
			      "no line issued this role; each is optional, filtered out or failed");
		verdict = RG_ERROR;
	}
	return verdict;
}

static rg_verdict hear_objections(struct course *course)
{
	const struct rg_list *objections = &course->request->objections;

	for (size_t i = 0; i < objections->count; i++)
		rg_report_error(&course->decision.report, RG_NOWHERE, "%s", objections->at[i]);
	return objections->count > 0 ? RG_DENY : RG_PASS;
}

static rg_verdict judge(struct course *course)
{
	static rg_verdict (*const steps[])(struct course *) = {
		authenticate, identify,	   consult_rules, hear_objections,
		authorize,    guard_apply, issue,
	};
	rg_verdict verdict = RG_PASS;

	for (size_t i = 0; i < RG_COUNT(steps) && verdict == RG_PASS; i++)
		verdict = steps[i](course);
	return verdict;
}

static void publish_notes(struct course *course, const char *fact, enum rg_weight weight)
{
	const struct rg_list notes = rg_decision_notes(&course->decision, weight);

	for (size_t i = 0; i < notes.count; i++)
		rg_facts_add(&course->run.facts, fact, notes.at[i]);
}

/* The decision.* facts exist only for one pass through the audit phase. */
static rg_verdict record(struct course *course)
{
	const struct rg_facts before = course->run.facts;
	const struct rg_list *issuers = &course->run.issuers;
	struct rg_facts *facts = &course->run.facts;
	rg_verdict verdict;

	*facts = (struct rg_facts){ .pool = course->pool };
	rg_facts_copy(facts, &before);
	rg_facts_set(facts, "decision.result", rg_decision_result(&course->decision));
	rg_facts_set(facts, "decision.role", rg_decision_role(&course->decision));
	for (size_t i = 0; i < issuers->count; i++)
		rg_facts_set(facts,
			     rg_pool_format(course->pool, "decision.issued.%s", issuers->at[i]),
			     rg_roles_find(course->run.roles, issuers->at[i])->name);
	publish_notes(course, "decision.reasons", RG_REFUSAL);
	publish_notes(course, "decision.warnings", RG_WARNING);
	verdict = rg_run_phase(&course->run, RG_AUDIT);
	*facts = before;
	return verdict;
}

/* What cannot be recorded is not allowed. Lines that did record "allow" are told the truth. */
static void audit(struct course *course)
{
	struct rg_report unheard = { .pool = course->pool };
	struct rg_decision *decision = &course->decision;
	rg_verdict verdict;

	course->run.deadline = RG_NEVER;
	verdict = record(course);
	if (verdict == RG_PASS || decision->verdict != RG_PASS)
		return;
	decision->verdict = verdict;
	course->run.report = &unheard;
	decision->verdict = rg_verdict_worse(verdict, record(course));
	course->run.report = &decision->report;
}

static void describe_request(struct course *course)
{
	const struct rg_request *request = course->request;
	struct rg_facts *facts = &course->run.facts;
	const struct rg_target *target =
		request->target
			? rg_rules_find_target(&course->config->rules, request->target, NULL)
			: NULL;

	rg_facts_set(facts, "request.command", request->command);
	rg_facts_set(facts, "request.action", course->run.action);
	rg_facts_set(facts, "request.enforced", request->report_only ? "false" : "true");
	if (request->place) {
		rg_facts_set(facts, "request.directory", request->place->directory);
		rg_facts_set(facts, "request.workspace", request->place->workspace);
	}
	if (target && rg_text_is(target->name, request->target))
		set_target(course, target);
}

struct rg_decision rg_decide(struct rg_pool *pool, const struct rg_config *config,
			     const struct rg_request *request)
{
	struct course course = {
		.config = config,
		.request = request,
		.pool = pool,
		.decision = { .action = request->action, .report = { .pool = pool } },
		.run = {
			.site = &config->site,
			.stack = &config->stack,
			.report = &course.decision.report,
			.variables = request->variables,
			.given_token = request->token,
			.fixed_time = request->time,
			.deadline = request->deadline,
			.action = rg_actions[request->action].name,
			.facts = { .pool = pool },
			.credentials = { .pool = pool },
		},
	};

	describe_request(&course);
	course.decision.verdict = judge(&course);
	if (!request->hypothetical)
		audit(&course);
	course.decision.facts = course.run.facts;
	if (course.decision.verdict == RG_PASS)
		course.decision.credentials = course.run.credentials;
	return course.decision;
}

struct rg_decision rg_decision_unconfigured(const struct rg_config *config, enum rg_action action)
{
	return (struct rg_decision){ .verdict = RG_ERROR,
				     .action = action,
				     .report = config->report };
}

const char *rg_decision_result(const struct rg_decision *decision)
{
	if (decision->verdict == RG_PASS)
		return "allow";
	return decision->verdict == RG_DENY ? "deny" : "error";
}

const char *rg_decision_role(const struct rg_decision *decision)
{
	return decision->verdict == RG_PASS ? rg_tiers[rg_actions[decision->action].tier] : NULL;
}

struct rg_list rg_decision_notes(const struct rg_decision *decision, enum rg_weight weight)
{
	const struct rg_report *report = &decision->report;
	struct rg_list notes = { 0 };

	for (size_t i = 0; i < report->count; i++)
		if (report->notes[i].weight == weight)
			rg_list_add(report->pool, &notes,
				    rg_note_text(report->pool, &report->notes[i], ""));
	return notes;
}
