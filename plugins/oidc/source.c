/* Where the job's tokens come from: the values of the option `token`. */
#include <errno.h>
#include <string.h>

#include "loader/base/file.h"
#include "loader/base/list.h"
#include "loader/base/text.h"
#include "plugins/common/actions.h"
#include "plugins/common/facts.h"
#include "plugins/oidc/oidc.h"

static bool takes_any_audience(const char *source)
{
	return rg_text_is_folded(source, "github") || rg_text_is_folded(source, "platform");
}

rg_verdict rg_token_source_validate(struct rg_call *call)
{
	rg_verdict verdict = RG_PASS;
	const char *source;

	/* The bearer, under both its names, mints tokens whichever source is configured. */
	rg_actions_conceal(call);
	for (size_t i = 0; (source = call->option(call, "token", i)); i++) {
		const char *variable = rg_text_after(source, "env:");
		const char *file = rg_text_after(source, "file:");

		if (variable && rg_text_made_of(variable, RG_ALPHANUMERIC "_"))
			call->conceal(call, variable);
		else if (!takes_any_audience(source) && !(file && *file))
			verdict = call->say(
				call, RG_ERROR,
				"token= needs github, env:NAME or file:PATH, or else platform");
	}
	return verdict;
}

bool rg_token_source_takes_audience(struct rg_call *call)
{
	const char *source;

	for (size_t i = 0; (source = call->option(call, "token", i)); i++)
		if (takes_any_audience(source))
			return true;
	return false;
}

static rg_verdict read_from_file(struct rg_call *call, struct rg_pool *pool, const char *path,
				 const char **token)
{
	const struct rg_file file = rg_file_read(pool, call->path(call, path), 2 * RG_MAX_TOKEN);

	if (!file.data && file.error == ENOENT)
		return RG_PASS;
	if (!file.data)
		return call->say(call, file.error == EFBIG ? RG_DENY : RG_ERROR,
				 "cannot read the job's token: %s", file.problem);
	if (strlen(file.data) != file.size)
		return call->say(
			call, RG_DENY,
			"the token in %s holds a NUL byte, as UTF-16 does; save it as UTF-8", path);
	*token = rg_text_trim(pool, rg_text_unmarked(file.data));
	return RG_PASS;
}

/* Leaves `token` alone if this source offers none. */
static rg_verdict read_source(struct rg_call *call, struct rg_pool *pool, const char *source,
			      const char *audience, const char **token)
{
	const char *variable = rg_text_after(source, "env:");
	const char *file = rg_text_after(source, "file:");
	const char *value = variable ? rg_variable_get_filled(call, variable) : NULL;

	/* The host has asked the platform already, and gave its token if there was one. */
	if (rg_text_is_folded(source, "platform"))
		return RG_PASS;
	/* A simulated job must not get the token of whoever runs the simulation. */
	if (file)
		return rg_call_is_simulated(call) ? RG_PASS
						  : read_from_file(call, pool, file, token);
	if (!variable)
		return rg_actions_request_token(call, pool, audience, token);
	if (value)
		*token = rg_text_trim(pool, rg_text_unmarked(value));
	return RG_PASS;
}

rg_verdict rg_token_source_read(struct rg_call *call, struct rg_pool *pool, const char *audience,
				struct rg_jws *jws)
{
	struct rg_list others = { 0 };
	const char *source;

	/* A broker's files and variables are its own, and say nothing of the job that calls. */
	if (rg_call_is_on_broker(call))
		return RG_PASS;
	for (size_t i = 0; (source = call->option(call, "token", i)); i++) {
		const char *token = NULL;
		const rg_verdict verdict = read_source(call, pool, source, audience, &token);
		rg_error problem = token ? rg_jws_parse(pool, token, jws) : NULL;

		if (verdict != RG_PASS)
			return verdict;
		if (problem)
			return call->say(call, RG_DENY, "the token from %s %s", source,
					 rg_error_text(problem));
		if (!token)
			continue;
		if (rg_claims_have_audience(jws->claims, audience))
			return RG_PASS;
		rg_list_add(pool, &others,
			    rg_pool_format(pool, "\"%.200s\" from %s",
					   rg_claims_format_audience(pool, jws->claims), source));
		*jws = (struct rg_jws){ 0 };
	}
	if (others.count == 0)
		return RG_PASS;
	return call->say(call, RG_DENY, "no token has the audience \"%s\"; the job offers %s",
			 audience, rg_list_join(pool, &others, ", "));
}
