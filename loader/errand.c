#include "loader/errand.h"

#include "loader/answer.h"
#include "loader/base/clock.h"
#include "loader/call.h"

struct errand {
	struct rg_session session;
	const char *audience;
};

static rg_verdict call_plugin(struct rg_session *session, const char *audience)
{
	const struct rg_plugin *plugin = session->plugin;

	if (session->purpose == RG_FOR_REFRESH)
		return plugin->refresh ? plugin->refresh(&session->call) : RG_PASS;
	return plugin->token ? plugin->token(&session->call, audience) : RG_ERROR;
}

static void run_in_child(void *context, struct rg_buf *outbox)
{
	struct errand *errand = context;
	struct rg_session *session = &errand->session;
	rg_verdict verdict = RG_ERROR;

	session->outbox = outbox;
	session->pool = outbox->pool;
	rg_call_clear_environment(&session->run->variables);
	if (rg_call_open(session))
		verdict = call_plugin(session, errand->audience);
	if (session->token)
		rg_child_post(outbox, RG_SENT_TOKEN, "", session->token);
	rg_call_answer_with(session, verdict);
}

static struct rg_answer run_errand(const struct rg_run *run, const struct rg_line *line,
				   enum rg_purpose purpose, const char *audience)
{
	struct errand errand = {
		.session = { .purpose = purpose,
			     .run = run,
			     .line = line,
			     .deadline = rg_clock_deadline(line->timeout, run->deadline) },
		.audience = audience,
	};
	const struct rg_reply reply =
		rg_child_run(run->report->pool, run_in_child, &errand, errand.session.deadline);
	const struct rg_answer answer = rg_answer_read(run->report->pool, &reply, line->phase);

	rg_answer_report(&answer, line, RG_REFUSAL, run->report);
	return answer;
}

rg_verdict rg_errand_token(const struct rg_run *run, const char *audience, const char **token)
{
	struct rg_answer answer = { .verdict = RG_PASS };

	if (run->authenticator && run->authenticator->serves_tokens)
		answer = run_errand(run, run->authenticator, RG_FOR_TOKEN, audience);
	*token = answer.token;
	if (answer.verdict != RG_PASS || answer.token)
		return answer.verdict;
	rg_report_error(run->report, RG_NOWHERE, "no authenticate line gave a token for %s",
			audience);
	return RG_DENY;
}

rg_verdict rg_errand_refresh(const struct rg_run *run)
{
	rg_verdict verdict = RG_PASS;

	for (size_t i = 0; i < run->stack->count; i++)
		verdict = rg_verdict_worse(
			verdict,
			run_errand(run, &run->stack->lines[i], RG_FOR_REFRESH, NULL).verdict);
	return verdict;
}

static void list_options_in_child(void *context, struct rg_buf *outbox)
{
	struct rg_session *session = context;
	const struct rg_facts *values = &session->options.values;

	session->outbox = outbox;
	session->pool = outbox->pool;
	if (!rg_call_open(session))
		return;
	for (size_t i = 0; i < values->names.count; i++) {
		const struct rg_fact *option = rg_facts_find(values, values->names.at[i]);

		for (size_t j = 0; j < option->values.count; j++)
			rg_child_post(outbox, RG_SENT_ADD, option->name, option->values.at[j]);
	}
}

struct rg_facts rg_errand_options(const struct rg_run *run, const struct rg_line *line,
				  const struct rg_role *role)
{
	struct rg_session session = { .run = run, .line = line, .role = role };
	struct rg_facts options = { .pool = run->report->pool };
	const struct rg_reply reply = rg_child_run(options.pool, list_options_in_child, &session,
						   rg_clock_deadline(line->timeout, run->deadline));

	if (reply.fault || reply.count == 0)
		rg_report_add(run->report, RG_REFUSAL, line->spot, line->name, "the plugin %s",
			      reply.fault ? reply.fault : "could not be loaded");
	for (size_t i = 0; i < reply.count; i++)
		rg_facts_add(&options, reply.messages[i].name, reply.messages[i].value);
	return options;
}
