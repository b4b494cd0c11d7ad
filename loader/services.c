#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include <runnergate/facts.h>

#include "loader/answer.h"
#include "loader/base/clock.h"
#include "loader/base/glob.h"
#include "loader/base/text.h"
#include "loader/base/trusted.h"
#include "loader/call.h"
#include "loader/http/http.h"
#include "loader/secret.h"

/* Left to a plugin, after a service has given up, to say why before its process is killed. */
#define GRACE_MS 250

static const char *option(struct rg_call *call, const char *name, size_t index)
{
	return rg_facts_get(&rg_call_state_of(call)->options.values, name, index);
}

static int64_t number(struct rg_call *call, const char *name)
{
	const char *value = option(call, name, 0);

	return value ? strtoll(value, NULL, 10) : -1;
}

static const char *fact(struct rg_call *call, const char *name, size_t index)
{
	struct rg_call_state *state = rg_call_state_of(call);
	const char *kept = state->dispatch->renewal_state;

	if (kept && rg_call_is_in_phase(state, RG_ISSUE) && rg_text_is(name, RG_FACT_RENEW_STATE) &&
	    index == 0)
		return rg_call_remember_credential(state, kept);
	return rg_facts_get(&state->dispatch->facts, name, index);
}

static bool fact_is_list(struct rg_call *call, const char *name)
{
	const struct rg_fact *found = rg_facts_find(&rg_call_state_of(call)->dispatch->facts, name);

	return found && found->listed;
}

static const char *fact_name(struct rg_call *call, size_t index)
{
	const struct rg_list *names = &rg_call_state_of(call)->dispatch->facts.names;

	return index < names->count ? names->at[index] : NULL;
}

/* Whoever runs a plugin's service holds such tokens, and must not pass for the job with one. */
static void check_claim(struct rg_call *call, const char *name, const char *value)
{
	if (rg_text_is(name, RG_FACTS_CLAIM "aud") && rg_text_after(value, RG_SERVICE_AUDIENCE))
		call->say(call, RG_DENY,
			  "the token is for a plugin's service, %s, so it vouches for no job; use "
			  "another audience",
			  value);
}

static void set(struct rg_call *call, const char *name, const char *value)
{
	struct rg_call_state *state = rg_call_state_of(call);

	if (state->purpose == RG_FOR_TOKEN && rg_text_is(name, RG_FACT_TOKEN_VALUE)) {
		state->token = rg_call_remember_credential(state, value);
		return;
	}
	if (rg_call_is_in_phase(state, RG_ISSUE))
		value = rg_call_remember_secret(state, value);
	/* This fact is a message too, and may quote a server. */
	if (value && state->credentials.count > 0 && rg_text_is(name, RG_FACT_JOB_ORIGIN_BASIS))
		value = rg_call_redact(state, value);
	check_claim(call, name, value);
	rg_child_post(state->outbox, RG_SENT_SET, name, value);
}

static void add(struct rg_call *call, const char *name, const char *value)
{
	check_claim(call, name, value);
	rg_child_post(rg_call_state_of(call)->outbox, RG_SENT_ADD, name, value);
}

RG_PRINTF(3, 4)
static rg_verdict say(struct rg_call *call, rg_verdict verdict, const char *format, ...)
{
	struct rg_call_state *state = rg_call_state_of(call);
	va_list arguments;

	va_start(arguments, format);
	rg_report_add(&state->notes, verdict == RG_PASS ? RG_WARNING : RG_REFUSAL, RG_NOWHERE, "",
		      "%s", rg_pool_vformat(state->pool, format, arguments));
	va_end(arguments);
	state->said = rg_verdict_worse(state->said, verdict);
	return verdict;
}

static int64_t now(struct rg_call *call)
{
	const int64_t *fixed = rg_call_state_of(call)->dispatch->fixed_time;

	return fixed ? *fixed : time(NULL);
}

static int64_t time_left(struct rg_call *call)
{
	const int64_t left = rg_call_state_of(call)->deadline - GRACE_MS - rg_clock_ms();

	return left > 0 ? left : 0;
}

static const char *variable(struct rg_call *call, const char *name)
{
	struct rg_call_state *state = rg_call_state_of(call);
	const char *value = rg_pairs_get(&state->dispatch->variables, name);

	if (value && rg_glob_match_any(state->line->concealed.at, name))
		return rg_call_remember_credential(state, value);
	return value && !rg_glob_match_any(state->line->all_concealed.at, name) ? value : NULL;
}

static void conceal(struct rg_call *call, const char *glob)
{
	struct rg_call_state *state = rg_call_state_of(call);

	/* A role's validation would only repeat what its line's has said. */
	if (state->purpose != RG_FOR_VALIDATE || !state->role)
		rg_child_post(state->outbox, RG_SENT_CONCEAL, "", glob);
}

static const char *path(struct rg_call *call, const char *given)
{
	return rg_install_path(rg_call_state_of(call)->pool,
			       rg_call_state_of(call)->dispatch->install, given);
}

static const char *check_trusted(struct rg_call *call, const char *given)
{
	struct rg_call_state *state = rg_call_state_of(call);

	return rg_trusted_resolve(state->pool, state->dispatch->install->owner, path(call, given))
		.problem;
}

static const struct rg_file *read_trusted(struct rg_call *call, const char *given, size_t limit)
{
	struct rg_call_state *state = rg_call_state_of(call);
	struct rg_file *file = rg_pool_alloc(state->pool, 1, sizeof(*file));

	*file = rg_trusted_read(state->pool, state->dispatch->install->owner, path(call, given),
				limit);
	return file;
}

static const char *write_trusted(struct rg_call *call, const char *given, const char *data,
				 size_t size)
{
	struct rg_call_state *state = rg_call_state_of(call);

	return rg_error_text(rg_trusted_write(state->pool, state->dispatch->install->owner,
					      path(call, given), data, size));
}

/* However the plugin came by it, a server may echo what it is sent. */
static void remember_bearer(struct rg_call_state *state, const char *const *headers)
{
	static const char start[] = "Authorization: Bearer ";

	for (; headers && *headers; headers++)
		if (strncasecmp(*headers, start, strlen(start)) == 0 &&
		    !rg_list_has(&state->credentials, *headers + strlen(start)))
			rg_call_remember_credential(state, *headers + strlen(start));
}

static const struct rg_http_response *http(struct rg_call *call,
					   const struct rg_http_request *request)
{
	struct rg_call_state *state = rg_call_state_of(call);

	remember_bearer(state, request->headers);
	return rg_fetch(call, state->pool, state->dispatch->install, request,
			state->deadline - GRACE_MS);
}

static const char *given_token(struct rg_call *call)
{
	const struct rg_call_state *state = rg_call_state_of(call);

	return rg_call_is_in_phase(state, RG_AUTHENTICATE) ? state->dispatch->given_token : NULL;
}

static const struct rg_file *read_secret(struct rg_call *call, const char *name, size_t index)
{
	struct rg_call_state *state = rg_call_state_of(call);
	struct rg_file *file = rg_pool_alloc(state->pool, 1, sizeof(*file));
	const char *given = option(call, name, index);

	if (!rg_options_is_secret(&state->options, name)) {
		file->error = EINVAL;
		file->problem = rg_pool_format(state->pool,
					       "the plugin must declare %s= with RG_SECRET", name);
	} else if (!given) {
		file->error = ENOENT;
		file->problem =
			rg_pool_format(state->pool, "the line names no file; add %s=PATH", name);
	} else {
		*file = rg_secret_read(state->pool, state->dispatch->install->owner, given);
	}
	if (file->data)
		file->data = rg_call_remember_credential(state, file->data);
	return file;
}

static const struct rg_file *plan_json(struct rg_call *call)
{
	static const struct rg_file refusal = {
		.error = EPERM,
		.problem = "only the review phase may ask for the plan's values",
	};
	struct rg_call_state *state = rg_call_state_of(call);

	if (!rg_call_is_in_phase(state, RG_REVIEW) || !state->dispatch->show_plan)
		return &refusal;
	if (!state->plan_json.data && !state->plan_json.problem)
		state->plan_json = state->dispatch->show_plan(call, state->pool);
	return &state->plan_json;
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
	.token = rg_serve_token,
	.given_token = given_token,
	.read_secret = read_secret,
	.service_token = rg_serve_service_token,
	.plan_json = plan_json,
};
