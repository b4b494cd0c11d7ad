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
