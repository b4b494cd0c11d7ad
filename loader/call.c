#include "loader/call.h"

#include <stdlib.h>

#include "loader/answer.h"
#include "loader/base/keyword.h"
#include "loader/load.h"
#include "loader/redact.h"
#include "loader/services.h"

struct rg_pairs rg_call_proxy_variables(struct rg_pool *pool, const struct rg_pairs *variables)
{
	static const char *const names[] = { "https_proxy", "all_proxy", "no_proxy" };
	struct rg_pairs found = { 0 };

	for (size_t i = 0; i < variables->count; i++)
		if (rg_keyword_find(RG_KEYWORDS(names), variables->at[i].key))
			rg_pairs_add(pool, &found, variables->at[i].key, variables->at[i].value);
	return found;
}

/* OPENSSL_CONF would load the job's code, and SSLKEYLOGFILE would write secrets to the disk. */
void rg_call_clear_environment(const struct rg_pairs *variables)
{
	struct rg_pool pool = { 0 };
	const struct rg_pairs kept = rg_call_proxy_variables(&pool, variables);

	if (clearenv() != 0)
		rg_pool_exhausted();
	for (size_t i = 0; i < kept.count; i++)
		if (setenv(kept.at[i].key, kept.at[i].value, 0) != 0)
			rg_pool_exhausted();
	rg_pool_release(&pool);
}

bool rg_call_open(struct rg_session *session)
{
	const struct rg_line *line = session->line;
	const struct rg_role *role = session->role;

	session->call = rg_services;
	session->notes.pool = session->pool;
	session->said = RG_PASS;
	if (!session->plugin)
		session->plugin = rg_plugin_load(session->run->site, line, &session->notes);
	if (!session->plugin)
		return false;
	if (!rg_phase_callback(line->phase, session->plugin)) {
		rg_report_error(&session->notes, line->spot,
				"the plugin has no %s phase; `runnergate plugins` lists its phases",
				rg_phases[line->phase].name);
		return false;
	}
	session->options = (struct rg_options){
		.site = session->run->site,
		.declared = session->plugin->options,
		.report = &session->notes,
		.values = { .pool = session->pool },
	};
	return rg_options_take(&session->options, &line->options, 0, line->spot) &&
	       (!role || rg_options_take(&session->options, &role->options, RG_ROLE, role->spot));
}

rg_verdict rg_call_close(struct rg_session *session, rg_verdict returned)
{
	for (size_t i = 0; i < session->notes.count; i++) {
		struct rg_note *note = &session->notes.notes[i];

		note->text = rg_redact(session->pool, note->text, &session->secrets);
	}
	return returned == RG_PASS ? session->said : returned;
}

void rg_call_answer_with(struct rg_session *session, rg_verdict returned)
{
	const rg_verdict verdict = rg_call_close(session, returned);

	rg_answer_post_notes(session->outbox, &session->notes);
	rg_answer_post_verdict(session->outbox, verdict);
}

void rg_call_answer(const struct rg_run *run, const struct rg_line *line,
		    const struct rg_role *role, int64_t deadline, struct rg_buf *outbox)
{
	struct rg_session session = {
		.purpose = RG_FOR_PHASE,
		.run = run,
		.line = line,
		.role = role,
		.deadline = deadline,
		.outbox = outbox,
		.pool = outbox->pool,
	};
	rg_verdict verdict = RG_ERROR;

	rg_call_clear_environment(&run->variables);
	if (rg_call_open(&session))
		verdict = rg_phase_callback(line->phase, session.plugin)(&session.call);
	rg_call_answer_with(&session, verdict);
}
