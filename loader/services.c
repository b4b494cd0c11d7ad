#include "loader/services.h"

#include <stdlib.h>
#include <string.h>

#include "loader/answer.h"
#include "loader/base/clock.h"
#include "loader/base/glob.h"
#include "loader/base/text.h"
#include "loader/base/trust.h"
#include "loader/call.h"
#include "loader/fetch.h"

/* Left to a plugin, after a service has given up, to say why before its process is killed. */
#define GRACE_MS 250

static struct rg_session *session_of(struct rg_call *call)
{
	return (struct rg_session *)call;
}

static bool is_in_phase(const struct rg_session *session, enum rg_phase phase)
{
	return session->purpose == RG_FOR_PHASE && session->line->phase == phase;
}

static const char *remember_secret(struct rg_session *session, const char *secret)
{
	secret = rg_pool_string(session->pool, secret);
	rg_list_add(session->pool, &session->secrets, secret);
	return secret;
}

static const char *option(struct rg_call *call, const char *name, size_t index)
{
	return rg_facts_get(&session_of(call)->options.values, name, index);
}

static int64_t number(struct rg_call *call, const char *name)
{
	const char *value = option(call, name, 0);

	return value ? strtoll(value, NULL, 10) : -1;
}

static const char *fact(struct rg_call *call, const char *name, size_t index)
{
	return rg_facts_get(&session_of(call)->run->facts, name, index);
}

static bool fact_is_list(struct rg_call *call, const char *name)
{
	const struct rg_fact *found = rg_facts_find(&session_of(call)->run->facts, name);

	return found && found->listed;
}

static const char *fact_name(struct rg_call *call, size_t index)
{
	const struct rg_list *names = &session_of(call)->run->facts.names;

	return index < names->count ? names->at[index] : NULL;
}

static void set(struct rg_call *call, const char *name, const char *value)
{
	struct rg_session *session = session_of(call);

	if (session->purpose == RG_FOR_TOKEN && rg_text_is(name, "token.value")) {
		session->token = remember_secret(session, value);
		return;
	}
	if (is_in_phase(session, RG_ISSUE))
		value = remember_secret(session, value);
	rg_child_post(session->outbox, RG_SENT_SET, name, value);
}

static void add(struct rg_call *call, const char *name, const char *value)
{
	rg_child_post(session_of(call)->outbox, RG_SENT_ADD, name, value);
}

RG_PRINTF(3, 4)
static rg_verdict say(struct rg_call *call, rg_verdict verdict, const char *format, ...)
{
	struct rg_session *session = session_of(call);
	va_list arguments;

	va_start(arguments, format);
	rg_report_add(&session->notes, verdict == RG_PASS ? RG_WARNING : RG_REFUSAL, RG_NOWHERE, "",
		      "%s", rg_pool_vformat(session->pool, format, arguments));
	va_end(arguments);
	session->said = rg_verdict_worse(session->said, verdict);
	return verdict;
}

static int64_t now(struct rg_call *call)
{
	const int64_t *fixed = session_of(call)->run->fixed_time;

	return fixed ? *fixed : time(NULL);
}

static int64_t time_left(struct rg_call *call)
{
	const int64_t left = session_of(call)->deadline - GRACE_MS - rg_clock_ms();

	return left > 0 ? left : 0;
}

static bool is_concealed(const struct rg_stack *stack, const char *name)
{
	for (size_t i = 0; i < stack->count; i++)
		if (rg_glob_match_any(stack->lines[i].concealed.at, name))
			return true;
	return false;
}

static const char *variable(struct rg_call *call, const char *name)
{
	struct rg_session *session = session_of(call);
	const char *value = rg_pairs_get(&session->run->variables, name);

	if (value && rg_glob_match_any(session->line->concealed.at, name))
		return remember_secret(session, value);
	return value && !is_concealed(session->run->stack, name) ? value : NULL;
}

static void conceal(struct rg_call *call, const char *glob)
{
	struct rg_session *session = session_of(call);

	/* A role's validation would only repeat what its line's has said. */
	if (session->purpose != RG_FOR_VALIDATE || !session->role)
		rg_child_post(session->outbox, RG_SENT_CONCEAL, "", glob);
}

static const char *path(struct rg_call *call, const char *given)
{
	return rg_site_path(session_of(call)->pool, session_of(call)->run->site, given);
}

static const char *check_trusted(struct rg_call *call, const char *given)
{
	struct rg_session *session = session_of(call);

	return rg_trust_resolve(session->pool, session->run->site->owner, path(call, given))
		.problem;
}

static const struct rg_file *read_trusted(struct rg_call *call, const char *given, size_t limit)
{
	struct rg_session *session = session_of(call);
	struct rg_file *file = rg_pool_alloc(session->pool, 1, sizeof(*file));

	*file = rg_trust_read(session->pool, session->run->site->owner, path(call, given), limit);
	return file;
}

static const char *write_trusted(struct rg_call *call, const char *given, const char *data,
				 size_t size)
{
	struct rg_session *session = session_of(call);

	return rg_trust_write(session->pool, session->run->site->owner, path(call, given), data,
			      size);
}

static const struct rg_http_response *http(struct rg_call *call,
					   const struct rg_http_request *request)
{
	struct rg_session *session = session_of(call);

	return rg_fetch(call, session->pool, session->run->site, request,
			session->deadline - GRACE_MS);
}

/* Calls the authenticating plugin in this process, and passes on what it said. */
static rg_verdict ask_authenticator(struct rg_session *asker, const char *audience,
				    const char **value)
{
	struct rg_session session = {
		.purpose = RG_FOR_TOKEN,
		.run = asker->run,
		.line = asker->run->authenticator,
		.deadline = asker->deadline,
		.outbox = asker->outbox,
		.pool = asker->pool,
	};
	rg_verdict verdict = RG_ERROR;

	if (rg_call_open(&session) && session.plugin->token)
		verdict = session.plugin->token(&session.call, audience);
	verdict = rg_verdict_worse(RG_PASS, rg_call_close(&session, verdict));
	for (size_t i = 0; i < session.notes.count; i++)
		say(&asker->call, session.notes.notes[i].weight == RG_REFUSAL ? verdict : RG_PASS,
		    "%s", session.notes.notes[i].text);
	*value = session.token;
	return verdict;
}

static rg_verdict token(struct rg_call *call, const char *audience, const char **result)
{
	struct rg_session *session = session_of(call);
	const struct rg_line *authenticator = session->run->authenticator;
	const char *value = NULL;
	rg_verdict verdict;

	*result = NULL;
	if (!is_in_phase(session, RG_ISSUE))
		return say(call, RG_ERROR, "only the issue phase may ask for a token");
	if (!authenticator || !authenticator->serves_tokens)
		return say(call, RG_ERROR, "no authenticate line can get a token for %s", audience);
	verdict = ask_authenticator(session, audience, &value);
	if (verdict != RG_PASS)
		return verdict;
	if (!value)
		return say(call, RG_ERROR, "%s gave no token for %s", authenticator->name,
			   audience);
	*result = remember_secret(session, value);
	return RG_PASS;
}

static const char *given_token(struct rg_call *call)
{
	const struct rg_session *session = session_of(call);

	return is_in_phase(session, RG_AUTHENTICATE) ? session->run->given_token : NULL;
}

const struct rg_call rg_services = {
	.level = RG_ABI_LEVEL,
	.option = option,
	.number = number,
	.fact = fact,
	.fact_is_list = fact_is_list,
	.fact_name = fact_name,
	.set = set,
	.add = add,
	.say = say,
	.now = now,
	.time_left = time_left,
	.variable = variable,
	.conceal = conceal,
	.path = path,
	.check_trusted = check_trusted,
	.read_trusted = read_trusted,
	.write_trusted = write_trusted,
	.http = http,
	.token = token,
	.given_token = given_token,
};
