#include "loader/inspect.h"

#include "loader/answer.h"
#include "loader/base/clock.h"
#include "loader/base/text.h"
#include "loader/base/value.h"
#include "loader/call.h"

#define TIMEOUT 30

struct inspection {
	struct rg_stack *stack;
	const struct rg_roles *roles;
	struct rg_run run; /* without facts or variables */
	int64_t deadline;
	size_t next; /* the first line that is not done */
};

static bool validate(struct rg_session *session)
{
	rg_verdict verdict = RG_ERROR;

	if (rg_call_open(session))
		verdict = session->plugin->validate ? session->plugin->validate(&session->call)
						    : RG_PASS;
	verdict = rg_call_close(session, verdict);
	if (verdict != RG_PASS && session->notes.refusals == 0)
		rg_report_error(&session->notes, RG_NOWHERE,
				"the plugin rejects its options and gives no reason");
	rg_answer_post_notes(session->outbox, &session->notes);
	return verdict == RG_PASS;
}

static void validate_roles(const struct rg_session *blank, const struct rg_roles *roles)
{
	for (size_t i = 0; i < roles->count; i++) {
		struct rg_pool scratch = { 0 };
		struct rg_session session = *blank;

		if (!rg_text_is(roles->at[i].plugin, blank->line->name))
			continue;
		session.role = &roles->at[i];
		session.pool = &scratch;
		rg_child_post(blank->outbox, RG_SENT_ROLE, "", rg_pool_format(&scratch, "%zu", i));
		validate(&session);
		rg_pool_release(&scratch);
	}
}

static void inspect_line(const struct inspection *inspection, const struct rg_line *line,
			 struct rg_buf *outbox)
{
	struct rg_session blank = {
		.purpose = RG_FOR_VALIDATE,
		.run = &inspection->run,
		.line = line,
		.deadline = inspection->deadline,
		.outbox = outbox,
		.pool = outbox->pool,
	};
	struct rg_session session = blank;
	const bool valid = validate(&session);

	blank.plugin = session.plugin;
	if (blank.plugin && blank.plugin->token)
		rg_child_post(outbox, RG_SENT_SERVES_TOKENS, "", "");
	if (blank.plugin && line->phase == RG_ISSUE &&
	    rg_options_include_role(blank.plugin->options)) {
		rg_child_post(outbox, RG_SENT_TAKES_ROLE, "", "");
		if (valid)
			validate_roles(&blank, inspection->roles);
	}
	rg_answer_post_verdict(outbox, RG_PASS);
}

static void inspect_in_child(void *context, struct rg_buf *outbox)
{
	const struct inspection *inspection = context;

	rg_call_clear_environment(&inspection->run.variables);
	for (size_t i = inspection->next; i < inspection->stack->count; i++) {
		inspect_line(inspection, &inspection->stack->lines[i], outbox);
		rg_child_flush(outbox);
	}
}

/* `about` is the place that reasons and warnings concern: the line, or one of its roles. */
static void read_message(struct inspection *inspection, const struct rg_message *message,
			 struct rg_spot *about)
{
	struct rg_line *line = &inspection->stack->lines[inspection->next];
	struct rg_report *report = inspection->run.report;
	int64_t index;

	if (message->kind == RG_SENT_REASON || message->kind == RG_SENT_WARNING)
		rg_report_add(report, message->kind == RG_SENT_REASON ? RG_REFUSAL : RG_WARNING,
			      about->file ? *about : line->spot, line->name, "%s", message->value);
	else if (message->kind == RG_SENT_ROLE && rg_value_number(message->value, &index) &&
		 (uint64_t)index < inspection->roles->count)
		*about = inspection->roles->at[index].spot;
	else if (message->kind == RG_SENT_CONCEAL)
		rg_list_add(report->pool, &line->concealed, message->value);
	else if (message->kind == RG_SENT_TAKES_ROLE)
		line->takes_role = true;
	else if (message->kind == RG_SENT_SERVES_TOKENS)
		line->serves_tokens = true;
	else
		rg_report_add(report, RG_REFUSAL, line->spot, line->name,
			      "the plugin wrote a fact while validating");
}

static void read_reply(struct inspection *inspection, const struct rg_reply *reply)
{
	const struct rg_stack *stack = inspection->stack;
	struct rg_spot about = RG_NOWHERE;
	const struct rg_line *culprit;

	for (size_t i = 0; i < reply->count && inspection->next < stack->count; i++) {
		if (reply->messages[i].kind != RG_SENT_VERDICT) {
			read_message(inspection, &reply->messages[i], &about);
			continue;
		}
		about = RG_NOWHERE;
		inspection->next++;
	}
	if (inspection->next < stack->count) {
		culprit = &stack->lines[inspection->next++];
		rg_report_add(inspection->run.report, RG_REFUSAL, culprit->spot, culprit->name,
			      "the plugin %s while it was being loaded",
			      reply->fault ? reply->fault : "did not answer");
	} else if (reply->fault) {
		rg_report_error(inspection->run.report,
				(struct rg_spot){ stack->lines->spot.file, 0 },
				"a plugin %s while it was being unloaded", reply->fault);
	}
}

/* One child serves all lines. If a plugin takes it down, a new one goes on with the next line. */
void rg_inspect_stack(struct rg_stack *stack, const struct rg_roles *roles,
		      const struct rg_site *site, int64_t deadline, struct rg_report *report)
{
	struct inspection inspection = {
		.stack = stack,
		.roles = roles,
		.run = { .site = site, .stack = stack, .report = report },
	};

	while (inspection.next < stack->count) {
		struct rg_reply reply;

		inspection.deadline = rg_clock_deadline(TIMEOUT, deadline);
		reply = rg_child_run(report->pool, inspect_in_child, &inspection,
				     inspection.deadline);
		read_reply(&inspection, &reply);
	}
}
