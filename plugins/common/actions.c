#include "plugins/common/actions.h"

#include <string.h>

#include "loader/base/json.h"
#include "loader/base/url.h"
#include "plugins/common/facts.h"

#define REQUEST_BEARER "ACTIONS_ID_TOKEN_REQUEST_TOKEN"
#define MAX_REPLY (64 * RG_KIB)

void rg_actions_conceal(struct rg_call *call)
{
	call->conceal(call, REQUEST_BEARER);
	call->conceal(call, "ACTIONS_RUNTIME_TOKEN");
}

/* GitHub answers 403 until it has marked the job as running, which a pre-job hook can outrun. */
static bool is_too_early(struct rg_call *call, const struct rg_http_response *response)
{
	(void)call;
	return response->status == 403;
}

static rg_verdict read_reply(struct rg_call *call, struct rg_pool *pool,
			     const struct rg_http_response *response, const char **token)
{
	json_t *reply = rg_json_parse(pool, response->body, response->size, NULL);
	const char *message = rg_json_string(reply, "message");
	const char *value = rg_json_string(reply, "value");

	if (response->problem)
		return call->say(call, RG_ERROR, "cannot get the job's token: %s%s%s",
				 response->problem, message ? ": " : "", message ? message : "");
	if (!value)
		return call->say(call, RG_ERROR,
				 "cannot get the job's token: the reply is not JSON with a value");
	*token = value;
	return RG_PASS;
}

rg_verdict rg_actions_request_token(struct rg_call *call, struct rg_pool *pool,
				    const char *audience, const char **token)
{
	const char *url = rg_variable_get_filled(call, RG_ACTIONS_REQUEST_URL);
	const char *bearer = rg_variable_get_filled(call, REQUEST_BEARER);
	const char *headers[] = { "Accept: application/json", NULL, NULL };
	struct rg_http_request request = {
		.headers = headers,
		.ca = call->option(call, "ca", 0),
		.limit = MAX_REPLY,
		.attempts = 8,
		.transient = is_too_early,
	};

	if (!url && !bearer)
		return RG_PASS;
	if (!url || !bearer)
		return call->say(call, RG_ERROR, "cannot get the job's token: %s is not set",
				 url ? REQUEST_BEARER : RG_ACTIONS_REQUEST_URL);
	request.url = rg_pool_format(pool, "%s%caudience=%s", url, strchr(url, '?') ? '&' : '?',
				     rg_url_encode(pool, audience));
	headers[1] = rg_pool_format(pool, "Authorization: Bearer %s", bearer);
	return read_reply(call, pool, call->http(call, &request), token);
}
