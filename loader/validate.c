#include "loader/answer.h"
#include "loader/base/clock.h"
#include "loader/base/map.h"
#include "loader/base/value.h"
#include "loader/call.h"
#include "loader/dispatch.h"
#include "loader/platform.h"

#define TIMEOUT 30

struct validation {
	struct rg_stack *stack;
	const struct rg_roles *roles; /* for each line */
	struct rg_dispatch dispatch;  /* without facts or variables */
	int64_t deadline;
	size_t next;		   /* the first line that is not done */
	struct rg_facts described; /* what that line has said of its platform so far */
};

static bool validate(struct rg_call_state *state)
{
	rg_verdict verdict = RG_ERROR;

	if (rg_call_open(state))
		verdict = state->plugin->validate ? state->plugin->validate(&state->call) : RG_PASS;
	verdict = rg_call_close(state, verdict);
	if (verdict != RG_PASS && state->notes.refusals == 0)
		rg_report_error(&state->notes, RG_NOWHERE,
				"the plugin rejects its options and gives no reason");
	rg_call_post_secret_files(state);
	rg_answer_post_notes(state->outbox, &state->notes);
	return verdict == RG_PASS;
}

static void validate_roles(const struct rg_call_state *blank, const struct rg_roles *roles)
{
	for (size_t i = 0; i < roles->count; i++) {
		struct rg_pool scratch = { 0 };
		struct rg_call_state state = *blank;

		state.role = &roles->at[i];
		state.pool = &scratch;
		rg_child_post(blank->outbox, RG_SENT_ROLE, "", rg_pool_format(&scratch, "%zu", i));
		validate(&state);
		rg_pool_release(&scratch);
	}
}

static void validate_line(const struct validation *validation, const struct rg_line *line,
			  struct rg_buf *outbox)
{
	struct rg_call_state blank = {
		.purpose = RG_FOR_VALIDATE,
		.dispatch = &validation->dispatch,
		.line = line,
		.deadline = validation->deadline,
		.outbox = outbox,
		.pool = outbox->pool,
	};
	struct rg_call_state state = blank;
	const bool valid = validate(&state);

	blank.plugin = state.plugin;
	if (blank.plugin)
		rg_child_post(outbox, RG_SENT_LEVEL, "",
			      rg_pool_format(outbox->pool, "%u", blank.plugin->level));
	if (blank.plugin && line->phase == RG_IDENTIFY)
		rg_platform_post(outbox, blank.plugin);
	if (blank.plugin && blank.plugin->token)
		rg_child_post(outbox, RG_SENT_SERVES_TOKENS, "", "");
	if (blank.plugin && line->phase == RG_ISSUE &&
	    rg_options_include_role(blank.plugin->options)) {
		rg_child_post(outbox, RG_SENT_TAKES_ROLE, "", "");
		if (valid)
			validate_roles(&blank, &validation->roles[line - validation->stack->lines]);
	}
	rg_answer_post_verdict(outbox, RG_PASS);
}

static void validate_in_child(void *context, struct rg_buf *outbox)
{
	const struct validation *validation = context;

	rg_call_clear_environment(&validation->dispatch.variables);
	for (size_t i = validation->next; i < validation->stack->count; i++) {
		validate_line(validation, &validation->stack->lines[i], outbox);
		rg_child_flush(outbox);
	}
}

/* `about` is the place that reasons and warnings concern: the line, or one of its roles. */
static void read_message(struct validation *validation, const struct rg_message *message,
			 struct rg_location *about)
{
	struct rg_line *line = &validation->stack->lines[validation->next];
	const struct rg_roles *roles = &validation->roles[validation->next];
	struct rg_report *report = validation->dispatch.report;
	int64_t index;
	int64_t level;

	if (message->kind == RG_SENT_REASON || message->kind == RG_SENT_WARNING)
		rg_report_add(report, message->kind == RG_SENT_REASON ? RG_REFUSAL : RG_WARNING,
			      about->file ? *about : line->location, line->name, "%s",
			      message->value);
	else if (message->kind == RG_SENT_ROLE && rg_value_number(message->value, &index) &&
		 (uint64_t)index < roles->count)
		*about = roles->at[index].location;
	else if (message->kind == RG_SENT_SECRET_FILE)
		rg_pairs_add(report->pool, &line->secret_files, message->name, message->value);
	else if (message->kind == RG_SENT_CONCEAL)
		rg_list_add(report->pool, &line->concealed, message->value);
	else if (message->kind == RG_SENT_LEVEL && rg_value_number(message->value, &level))
		line->level = (uint32_t)level;
	else if (message->kind == RG_SENT_TAKES_ROLE)
		line->takes_role = true;
	else if (message->kind == RG_SENT_SERVES_TOKENS)
		line->serves_tokens = true;
	else if (message->kind == RG_SENT_PLATFORM)
		rg_facts_add(&validation->described, message->name, message->value);
	else
		rg_report_add(report, RG_REFUSAL, line->location, line->name,
			      "the plugin wrote a fact while validating");
}

static void finish_line(struct validation *validation)
{
	struct rg_line *line = &validation->stack->lines[validation->next++];
	struct rg_report *report = validation->dispatch.report;
	rg_error problem = rg_platform_read(&validation->described, line);

	if (problem)
		rg_report_add(report, RG_REFUSAL, line->location, line->name, "%s",
			      rg_error_text(problem));
	validation->described = (struct rg_facts){ .pool = report->pool };
}

static void read_reply(struct validation *validation, const struct rg_reply *reply)
{
	const struct rg_stack *stack = validation->stack;
	struct rg_location about = RG_NOWHERE;
	const struct rg_line *culprit;

	for (size_t i = 0; i < reply->count && validation->next < stack->count; i++) {
		if (reply->messages[i].kind != RG_SENT_VERDICT) {
			read_message(validation, &reply->messages[i], &about);
			continue;
		}
		about = RG_NOWHERE;
		finish_line(validation);
	}
	if (validation->next < stack->count) {
		culprit = &stack->lines[validation->next++];
		rg_report_add(
			validation->dispatch.report, RG_REFUSAL, culprit->location, culprit->name,
			"the plugin %s while it was being loaded",
			rg_error_text(reply->fault ? reply->fault : rg_error_of("did not answer")));
	} else if (reply->fault) {
		rg_report_error(
			validation->dispatch.report, RG_WHOLE_FILE(stack->lines->location.file),
			"a plugin %s while it was being unloaded", rg_error_text(reply->fault));
	}
}

/* So that reading a variable costs no pass over the lines. */
static void share_concealed(struct rg_pool *pool, struct rg_stack *stack)
{
	struct rg_list all = { 0 };
	struct rg_map seen = { 0 };

	for (size_t i = 0; i < stack->count; i++) {
		const struct rg_list *globs = &stack->lines[i].concealed;

		for (size_t j = 0; j < globs->count; j++)
			if (rg_map_add(pool, &seen, globs->at[j]))
				rg_list_add(pool, &all, globs->at[j]);
	}
	for (size_t i = 0; i < stack->count; i++)
		stack->lines[i].all_concealed = all;
}

/* One child serves all lines. If a plugin takes it down, a new one goes on with the next line. */
void rg_stack_validate(struct rg_stack *stack, const struct rg_roles *roles,
		       const struct rg_install *install, int64_t deadline, struct rg_report *report)
{
	struct validation validation = {
		.stack = stack,
		.roles = roles,
		.dispatch = { .install = install, .stack = stack, .report = report },
	};

	while (validation.next < stack->count) {
		struct rg_reply reply;

		validation.described = (struct rg_facts){ .pool = report->pool };
		validation.deadline = rg_clock_deadline(TIMEOUT, deadline);
		reply = rg_child_run(report->pool, validate_in_child, &validation,
				     validation.deadline);
		read_reply(&validation, &reply);
	}
	share_concealed(report->pool, stack);
}
