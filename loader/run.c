#include "loader/run.h"

#include "loader/answer.h"
#include "loader/base/clock.h"
#include "loader/base/keyword.h"
#include "loader/base/text.h"
#include "loader/base/value.h"
#include "loader/call.h"

struct step {
	const struct rg_run *run;
	const struct rg_line *line;
	const struct rg_role *role;
	int64_t deadline;
	struct rg_answer answer;
};

struct steps {
	struct step *at;
	size_t count;
};

/* NULL if the line runs. */
static const char *why_skipped(const struct rg_run *run, const struct rg_line *line)
{
	if (line->actions.count > 0 &&
	    !rg_keyword_find(RG_KEYWORDS_OF(&line->actions), run->action))
		return "not for this action";
	if (!rg_line_covers(line, run->target))
		return "not for this target";
	if (line->takes_role && !rg_roles_find(run->roles, line->name))
		return "the target gives it no role";
	return NULL;
}

static void answer_in_child(void *context, struct rg_buf *outbox)
{
	const struct step *step = context;

	rg_call_answer(step->run, step->line, step->role, step->deadline, outbox);
}

static void take_step(struct step *step, struct rg_pool *pool)
{
	struct rg_reply reply;

	step->role =
		step->line->takes_role ? rg_roles_find(step->run->roles, step->line->name) : NULL;
	step->deadline = rg_clock_deadline(step->line->timeout, step->run->deadline);
	reply = rg_child_run(pool, answer_in_child, step, step->deadline);
	step->answer = rg_answer_read(pool, &reply, step->line->phase);
}

static bool passed(const struct step *step)
{
	return step->answer.verdict == RG_PASS;
}

static struct steps take_steps(struct rg_run *run, enum rg_phase phase)
{
	struct steps steps = { 0 };

	for (size_t i = 0; i < run->stack->count; i++) {
		const struct rg_line *line = &run->stack->lines[i];
		const char *skipped = why_skipped(run, line);
		struct step *step;

		if (line->phase != phase)
			continue;
		if (skipped) {
			rg_report_add(run->report, RG_TRACE, line->spot, line->name, "skipped: %s",
				      skipped);
			continue;
		}
		step = RG_APPEND(run->report->pool, steps.at, steps.count);
		*step = (struct step){ .run = run, .line = line };
		take_step(step, run->report->pool);
		if (line->control == RG_CONTROL_REQUISITE && !passed(step))
			break;
	}
	return steps;
}

/* What a line's failure weighs: RG_REFUSAL if it fails the phase. */
static enum rg_weight weigh(const struct step *step, bool alternative_passed)
{
	/* A crash or a timeout is not an answer, so no control excuses it. */
	if (step->answer.fault)
		return RG_REFUSAL;
	if (step->line->control == RG_CONTROL_OPTIONAL)
		return RG_WARNING;
	if (step->line->control == RG_CONTROL_SUFFICIENT && alternative_passed)
		return RG_TRACE;
	return RG_REFUSAL;
}

static void report_step(struct rg_report *report, const struct step *step, enum rg_weight weight)
{
	const struct rg_line *line = step->line;

	rg_report_add(report, RG_TRACE, line->spot, line->name, "%s %s: %s",
		      rg_phases[line->phase].name, rg_controls[line->control],
		      passed(step) ? "passed" : "failed");
	rg_answer_report(&step->answer, line, weight, report);
}

/* A line that was offered no token must not excuse another that was offered a bad one. */
static bool is_passing_alternative(const struct step *step)
{
	return step->line->control == RG_CONTROL_SUFFICIENT && passed(step) &&
	       (step->line->phase != RG_AUTHENTICATE || step->answer.facts.names.count > 0);
}

static bool keep_fact(struct rg_facts *kept, const struct rg_fact *fact)
{
	for (size_t i = 0; i < fact->values.count; i++)
		if (!rg_facts_merge(kept, fact->name, fact->values.at[i], fact->listed))
			return false;
	return true;
}

static rg_verdict keep_renewal(struct rg_run *run, const struct step *step)
{
	const char *after = rg_facts_one(&step->answer.facts, RG_RENEW_FACT);
	struct rg_renewal renewal = { .line = step->line };

	if (!after)
		return RG_PASS;
	if (!rg_value_duration(after, &renewal.interval) || renewal.interval == 0) {
		rg_report_add(run->report, RG_REFUSAL, step->line->spot, step->line->name,
			      "set " RG_RENEW_FACT " to something other than a number of seconds");
		return RG_ERROR;
	}
	*RG_APPEND(run->report->pool, run->renewals, run->renewal_count) = renewal;
	return RG_PASS;
}

static rg_verdict keep_facts(struct rg_run *run, const struct step *step)
{
	const struct rg_facts *written = &step->answer.facts;
	const struct rg_line *line = step->line;
	struct rg_facts *kept = line->phase == RG_ISSUE ? &run->credentials : &run->facts;

	for (size_t i = 0; i < written->names.count; i++) {
		if (rg_text_is(written->names.at[i], RG_RENEW_FACT) ||
		    keep_fact(kept, rg_facts_find(written, written->names.at[i])))
			continue;
		rg_report_add(run->report, RG_REFUSAL, line->spot, line->name,
			      "disagrees with another line on %s", written->names.at[i]);
		return RG_ERROR;
	}
	if (line->phase == RG_AUTHENTICATE && written->names.count > 0 &&
	    (!run->authenticator || !run->authenticator->serves_tokens))
		run->authenticator = line;
	if (step->role)
		rg_list_add(run->report->pool, &run->issuers, line->name);
	return keep_renewal(run, step);
}

/* Facts are kept only after the last line has run, so that no line sees its neighbours'. */
rg_verdict rg_run_phase(struct rg_run *run, enum rg_phase phase)
{
	const struct steps steps = take_steps(run, phase);
	bool alternative_passed = false;
	rg_verdict verdict = RG_PASS;

	for (size_t i = 0; i < steps.count; i++)
		alternative_passed = alternative_passed || is_passing_alternative(&steps.at[i]);
	for (size_t i = 0; i < steps.count; i++) {
		const struct step *step = &steps.at[i];
		const enum rg_weight weight = weigh(step, alternative_passed);

		report_step(run->report, step, weight);
		if (weight == RG_REFUSAL)
			verdict = rg_verdict_worse(verdict, step->answer.verdict);
		if (passed(step) && step->line->control != RG_CONTROL_OPTIONAL)
			verdict = rg_verdict_worse(verdict, keep_facts(run, step));
	}
	return verdict;
}

struct rg_facts rg_run_renew(const struct rg_run *run, const struct rg_line *line,
			     struct rg_report *report)
{
	struct step step = { .run = run, .line = line };

	take_step(&step, report->pool);
	rg_answer_report(&step.answer, line, RG_REFUSAL, report);
	return passed(&step) ? step.answer.facts : (struct rg_facts){ 0 };
}
