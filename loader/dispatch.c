#include "loader/dispatch.h"

#include <runnergate/facts.h>

#include "loader/answer.h"
#include "loader/base/clock.h"
#include "loader/base/keyword.h"
#include "loader/base/text.h"
#include "loader/base/value.h"
#include "loader/call.h"
#include "loader/platform.h"

struct step {
	const struct rg_dispatch *dispatch;
	const struct rg_line *line;
	enum rg_control control;
	const struct rg_role *role;
	int64_t deadline;
	struct rg_answer answer;
	const struct rg_line *token_source; /* the platform's line, if it fetched the token */
};

struct steps {
	struct step *at;
	size_t count;
};

/* NULL if the line runs. */
static const char *why_skipped(const struct rg_dispatch *dispatch, const struct rg_line *line)
{
	if (line->actions.count > 0 && !rg_list_has(&line->implied, dispatch->action) &&
	    !rg_keyword_find(RG_KEYWORDS_OF(&line->actions), dispatch->action))
		return "not for this action";
	if (!rg_line_covers(line, dispatch->target))
		return "not for this target";
	if (line->takes_role && !rg_roles_find(dispatch->roles, line->name))
		return "the target gives it no role";
	for (size_t i = 0; i < dispatch->excused_count; i++)
		if (dispatch->excused[i] == line)
			return "it has just failed";
	return NULL;
}

/* Alternatives that were written for different actions must not excuse each other. */
static enum rg_control control_of(const struct rg_dispatch *dispatch, const struct rg_line *line)
{
	return line->control == RG_CONTROL_SUFFICIENT &&
			       rg_list_has(&line->implied, dispatch->action)
		       ? RG_CONTROL_REQUIRED
		       : line->control;
}

/* A callback other than a phase's own. With RG_FOR_PHASE it is the platform's `simulate`. */
struct callback {
	struct rg_call_state state;
	const char *audience;
};

static rg_verdict call_plugin(struct rg_call_state *state, const char *audience)
{
	const struct rg_plugin *plugin = state->plugin;

	if (state->purpose == RG_FOR_REFRESH)
		return plugin->refresh ? plugin->refresh(&state->call) : RG_PASS;
	if (state->purpose == RG_FOR_TOKEN)
		return plugin->token ? plugin->token(&state->call, audience) : RG_ERROR;
	return plugin->level >= 2 && plugin->platform && plugin->platform->simulate
		       ? plugin->platform->simulate(&state->call)
		       : RG_ERROR;
}

static void run_in_child(void *context, struct rg_buf *outbox)
{
	struct callback *callback = context;
	struct rg_call_state *state = &callback->state;
	rg_verdict verdict = RG_ERROR;

	state->outbox = outbox;
	state->pool = outbox->pool;
	rg_call_clear_environment(&state->dispatch->variables);
	if (rg_call_open(state))
		verdict = call_plugin(state, callback->audience);
	if (state->token)
		rg_child_post(outbox, RG_SENT_TOKEN, "", state->token);
	rg_call_answer_with(state, verdict);
}

static struct rg_reply call_back(const struct rg_dispatch *dispatch, const struct rg_line *line,
				 enum rg_purpose purpose, const char *audience)
{
	struct rg_pool *pool = dispatch->report->pool;
	struct callback callback = {
		.state = { .purpose = purpose,
			   .dispatch = dispatch,
			   .line = line,
			   .plugin = line->resident,
			   .deadline = rg_clock_deadline(line->timeout, dispatch->deadline) },
		.audience = audience,
	};

	return line->resident
		       ? rg_child_imitate(pool, run_in_child, &callback)
		       : rg_child_run(pool, run_in_child, &callback, callback.state.deadline);
}

static void answer_in_child(void *context, struct rg_buf *outbox)
{
	const struct step *step = context;

	rg_call_answer(step->dispatch, step->line, step->role, step->deadline, outbox);
}

static void take_step(struct step *step, struct rg_pool *pool)
{
	struct rg_reply reply;

	step->role = step->line->takes_role ? rg_roles_find(step->dispatch->roles, step->line->name)
					    : NULL;
	step->deadline = rg_clock_deadline(step->line->timeout, step->dispatch->deadline);
	reply = step->line->resident ? rg_child_imitate(pool, answer_in_child, step)
				     : rg_child_run(pool, answer_in_child, step, step->deadline);
	step->answer = rg_answer_read(pool, &reply, step->line->phase);
}

static bool passed(const struct step *step)
{
	return step->answer.verdict == RG_PASS;
}

/* Neither a broker's surroundings nor those of a simulation say anything of the job. */
static bool needs_platform_token(const struct rg_dispatch *dispatch, const struct rg_line *line)
{
	return rg_line_asks_platform(line) && !dispatch->given_token &&
	       !rg_facts_find(&dispatch->facts, RG_FACT_REQUEST_BROKER) && !dispatch->simulated;
}

/* The platform fetches the token and the line verifies it. The line's control covers both. */
static void take_step_with_token(struct step *step, struct rg_pool *pool)
{
	const struct rg_dispatch *dispatch = step->dispatch;
	const struct rg_line *source = rg_platform_line(dispatch->stack);
	const struct rg_reply reply = call_back(dispatch, source, RG_FOR_TOKEN,
						rg_pairs_get(&step->line->options, "audience"));
	struct rg_dispatch given = *dispatch;

	step->answer = rg_answer_read(pool, &reply, source->phase);
	if (!passed(step))
		return;
	rg_answer_report(&step->answer, source, RG_WARNING, dispatch->report);
	given.given_token = step->answer.token;
	step->token_source = given.given_token ? source : NULL;
	step->dispatch = &given;
	take_step(step, pool);
	step->dispatch = dispatch;
}

static struct steps take_steps(struct rg_dispatch *dispatch, enum rg_phase phase)
{
	struct steps steps = { 0 };

	for (size_t i = 0; i < dispatch->stack->count; i++) {
		const struct rg_line *line = &dispatch->stack->lines[i];
		const char *skipped;
		struct step *step;

		if (line->phase != phase)
			continue;
		skipped = why_skipped(dispatch, line);
		if (skipped) {
			rg_report_add(dispatch->report, RG_TRACE, line->location, line->name,
				      "skipped: %s", skipped);
			continue;
		}
		step = RG_APPEND(dispatch->report->pool, steps.at, steps.count);
		*step = (struct step){ .dispatch = dispatch,
				       .line = line,
				       .control = control_of(dispatch, line) };
		if (needs_platform_token(dispatch, line))
			take_step_with_token(step, dispatch->report->pool);
		else
			take_step(step, dispatch->report->pool);
		if (line->control == RG_CONTROL_REQUISITE && !passed(step))
			break;
	}
	return steps;
}

/* What a line's failure weighs: RG_REFUSAL if it fails the phase. */
static enum rg_severity weigh(const struct step *step, bool alternative_passed)
{
	/* A crash or a timeout is not an answer, so no control excuses it. */
	if (step->answer.fault)
		return RG_REFUSAL;
	if (step->control == RG_CONTROL_OPTIONAL)
		return RG_WARNING;
	if (step->control == RG_CONTROL_SUFFICIENT && alternative_passed)
		return RG_TRACE;
	return RG_REFUSAL;
}

static void report_step(struct rg_report *report, const struct step *step,
			enum rg_severity severity)
{
	const struct rg_line *line = step->line;

	rg_report_add(report, RG_TRACE, line->location, line->name, "%s %s: %s",
		      rg_phases[line->phase].name, rg_controls[step->control],
		      passed(step) ? "passed" : "failed");
	rg_answer_report(&step->answer, line, severity, report);
}

/* A line that was offered no token must not excuse another that was offered a bad one. */
static bool is_passing_alternative(const struct step *step)
{
	return step->control == RG_CONTROL_SUFFICIENT && passed(step) &&
	       (step->line->phase != RG_AUTHENTICATE || step->answer.facts.names.count > 0);
}

static bool keep_fact(struct rg_facts *kept, const struct rg_fact *fact)
{
	for (size_t i = 0; i < fact->values.count; i++)
		if (!rg_facts_merge(kept, fact->name, fact->values.at[i], fact->listed))
			return false;
	return true;
}

static rg_verdict keep_renewal(struct rg_dispatch *dispatch, const struct step *step)
{
	const char *after = rg_facts_one(&step->answer.facts, RG_FACT_RENEW_AFTER);
	struct rg_renewal renewal = {
		.line = step->line,
		.state = rg_facts_one(&step->answer.facts, RG_FACT_RENEW_STATE),
	};

	if (!after)
		return RG_PASS;
	if (!rg_value_duration(after, &renewal.interval) || renewal.interval == 0) {
		rg_report_add(dispatch->report, RG_REFUSAL, step->line->location, step->line->name,
			      "set " RG_FACT_RENEW_AFTER
			      " to something other than a number of seconds");
		return RG_ERROR;
	}
	*RG_APPEND(dispatch->report->pool, dispatch->renewals, dispatch->renewal_count) = renewal;
	return RG_PASS;
}

static rg_verdict keep_facts(struct rg_dispatch *dispatch, const struct step *step)
{
	const struct rg_facts *written = &step->answer.facts;
	const struct rg_line *line = step->line;
	struct rg_facts *kept = line->phase == RG_ISSUE ? &dispatch->credentials : &dispatch->facts;

	for (size_t i = 0; i < written->names.count; i++) {
		if (rg_text_is(written->names.at[i], RG_FACT_RENEW_AFTER) ||
		    rg_text_is(written->names.at[i], RG_FACT_RENEW_STATE) ||
		    keep_fact(kept, rg_facts_find(written, written->names.at[i])))
			continue;
		rg_report_add(dispatch->report, RG_REFUSAL, line->location, line->name,
			      "disagrees with another line on %s", written->names.at[i]);
		return RG_ERROR;
	}
	if (line->phase == RG_AUTHENTICATE && written->names.count > 0 &&
	    (!dispatch->authenticator || !dispatch->authenticator->serves_tokens))
		dispatch->authenticator = step->token_source ? step->token_source : line;
	if (step->role)
		rg_list_add(dispatch->report->pool, &dispatch->issued, line->name);
	return keep_renewal(dispatch, step);
}

/* Lines may add to each other, so what they must say is asked of them together. */
static rg_verdict settle_identity(struct rg_dispatch *dispatch, const struct steps *steps)
{
	for (size_t i = 0; i < steps->count; i++) {
		const struct step *step = &steps->at[i];

		if (passed(step) && step->control != RG_CONTROL_OPTIONAL &&
		    !rg_identity_settle(&dispatch->facts, step->line, dispatch->report))
			return RG_ERROR;
	}
	return RG_PASS;
}

/* Facts are kept only after the last line has run, so that no line sees its neighbours'. */
rg_verdict rg_dispatch_phase(struct rg_dispatch *dispatch, enum rg_phase phase)
{
	const struct steps steps = take_steps(dispatch, phase);
	bool alternative_passed = false;
	rg_verdict verdict = RG_PASS;

	for (size_t i = 0; i < steps.count; i++)
		alternative_passed = alternative_passed || is_passing_alternative(&steps.at[i]);
	for (size_t i = 0; i < steps.count; i++) {
		const struct step *step = &steps.at[i];
		const enum rg_severity severity = weigh(step, alternative_passed);

		report_step(dispatch->report, step, severity);
		if (severity == RG_REFUSAL)
			verdict = rg_verdict_worse(verdict, step->answer.verdict);
		if (severity == RG_WARNING && !passed(step))
			*RG_APPEND(dispatch->report->pool, dispatch->excused,
				   dispatch->excused_count) = step->line;
		if (passed(step) && step->control != RG_CONTROL_OPTIONAL)
			verdict = rg_verdict_worse(verdict, keep_facts(dispatch, step));
	}
	return phase == RG_IDENTIFY && verdict == RG_PASS ? settle_identity(dispatch, &steps)
							  : verdict;
}

struct rg_facts rg_dispatch_renew(const struct rg_dispatch *dispatch,
				  const struct rg_renewal *renewal, struct rg_report *report)
{
	struct rg_dispatch again = *dispatch;
	struct step step = { .dispatch = &again, .line = renewal->line };
	const struct rg_minter *minter = dispatch->minter;
	rg_error denial =
		minter ? minter->check_renewal(minter->context, report->pool, &dispatch->facts)
		       : RG_OK;

	if (denial) {
		rg_report_error(report, RG_NOWHERE, "%s", rg_error_text(denial));
		return (struct rg_facts){ 0 };
	}
	again.renewal_state = renewal->state;
	take_step(&step, report->pool);
	rg_answer_report(&step.answer, step.line, RG_REFUSAL, report);
	return passed(&step) ? step.answer.facts : (struct rg_facts){ 0 };
}

static struct rg_answer run_callback(const struct rg_dispatch *dispatch, const struct rg_line *line,
				     enum rg_purpose purpose, const char *audience)
{
	const struct rg_reply reply = call_back(dispatch, line, purpose, audience);
	const struct rg_answer answer = rg_answer_read(dispatch->report->pool, &reply, line->phase);

	rg_answer_report(&answer, line, RG_REFUSAL, dispatch->report);
	return answer;
}

struct rg_answer rg_dispatch_simulate(const struct rg_dispatch *dispatch,
				      const struct rg_line *line)
{
	const struct rg_reply reply = call_back(dispatch, line, RG_FOR_PHASE, NULL);

	return rg_answer_read_simulation(dispatch->report->pool, &reply);
}

rg_verdict rg_dispatch_token(const struct rg_dispatch *dispatch, const char *audience,
			     const char **token)
{
	struct rg_answer answer = { .verdict = RG_PASS };

	if (dispatch->authenticator && dispatch->authenticator->serves_tokens)
		answer = run_callback(dispatch, dispatch->authenticator, RG_FOR_TOKEN, audience);
	*token = answer.token;
	if (answer.verdict != RG_PASS || answer.token)
		return answer.verdict;
	rg_report_error(dispatch->report, RG_NOWHERE, "no authenticate line gave a token for %s",
			audience);
	return RG_DENY;
}

rg_verdict rg_dispatch_refresh(const struct rg_dispatch *dispatch)
{
	rg_verdict verdict = RG_PASS;

	for (size_t i = 0; i < dispatch->stack->count; i++)
		verdict =
			rg_verdict_worse(verdict, run_callback(dispatch, &dispatch->stack->lines[i],
							       RG_FOR_REFRESH, NULL)
							  .verdict);
	return verdict;
}

static void list_options_in_child(void *context, struct rg_buf *outbox)
{
	struct rg_call_state *state = context;
	const struct rg_facts *values = &state->options.values;

	state->outbox = outbox;
	state->pool = outbox->pool;
	if (!rg_call_open(state))
		return;
	for (size_t i = 0; i < values->names.count; i++) {
		const struct rg_fact *option = rg_facts_find(values, values->names.at[i]);

		for (size_t j = 0; j < option->values.count; j++)
			rg_child_post(outbox, RG_SENT_ADD, option->name, option->values.at[j]);
	}
}

struct rg_facts rg_dispatch_options(const struct rg_dispatch *dispatch, const struct rg_line *line,
				    const struct rg_role *role)
{
	struct rg_call_state state = { .dispatch = dispatch, .line = line, .role = role };
	struct rg_facts options = { .pool = dispatch->report->pool };
	const struct rg_reply reply =
		rg_child_run(options.pool, list_options_in_child, &state,
			     rg_clock_deadline(line->timeout, dispatch->deadline));

	if (reply.fault || reply.count == 0)
		rg_report_add(dispatch->report, RG_REFUSAL, line->location, line->name,
			      "the plugin %s",
			      rg_error_text(reply.fault ? reply.fault
							: rg_error_of("could not be loaded")));
	for (size_t i = 0; i < reply.count; i++)
		rg_facts_add(&options, reply.messages[i].name, reply.messages[i].value);
	return options;
}
