/* The step of a decision that has it recorded. */
#include "loader/base/clock.h"
#include "module/course.h"

static void publish_notes(struct rg_course *course, const char *fact, enum rg_weight weight)
{
	const struct rg_list notes = rg_decision_notes(&course->decision, weight);

	for (size_t i = 0; i < notes.count; i++)
		rg_facts_add(&course->run.facts, fact, notes.at[i]);
}

/* The decision.* facts exist only for one pass through the audit phase. */
static rg_verdict record(struct rg_course *course, struct rg_report *report)
{
	const struct rg_facts before = course->run.facts;
	const struct rg_list *issuers = &course->run.issuers;
	struct rg_facts *facts = &course->run.facts;
	rg_verdict verdict;

	*facts = (struct rg_facts){ .pool = course->pool };
	rg_facts_copy(facts, &before, "");
	rg_facts_set(facts, "decision.result", rg_decision_result(&course->decision));
	rg_facts_set(facts, "decision.role", rg_decision_role(&course->decision));
	for (size_t i = 0; i < issuers->count; i++)
		rg_facts_set(facts,
			     rg_pool_format(course->pool, "decision.issued.%s", issuers->at[i]),
			     rg_roles_find(course->run.roles, issuers->at[i])->name);
	publish_notes(course, "decision.reasons", RG_REFUSAL);
	publish_notes(course, "decision.warnings", RG_WARNING);
	course->run.report = report;
	verdict = rg_run_phase(&course->run, RG_AUDIT);
	course->run.report = &course->decision.report;
	*facts = before;
	return verdict;
}

/* What cannot be recorded is not allowed. Lines that did record "allow" are told the truth. */
void rg_course_audit(struct rg_course *course)
{
	struct rg_report unheard = { .pool = course->pool };
	struct rg_decision *decision = &course->decision;
	rg_verdict verdict;

	course->run.deadline = RG_NEVER;
	verdict = record(course, &decision->report);
	if (verdict == RG_PASS || decision->verdict != RG_PASS)
		return;
	decision->verdict = verdict;
	decision->verdict = rg_verdict_worse(verdict, record(course, &unheard));
}

struct rg_list rg_decision_record_exit(const struct rg_decision *decision, int status)
{
	struct rg_course *course = decision->course;
	struct rg_decision failures = { .report = { .pool = course->pool } };

	rg_facts_set(&course->run.facts, "request.stage", "exit");
	rg_facts_set(&course->run.facts, "decision.exit_code",
		     rg_pool_format(course->pool, "%d", status));
	record(course, &failures.report);
	return rg_decision_notes(&failures, RG_REFUSAL);
}
