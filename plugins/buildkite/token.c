/* Asks the agent API for the job's token, as `buildkite-agent oidc request-token` does. */
#include <stdlib.h>

#include "buildkite.h"

#define ENDPOINT "BUILDKITE_AGENT_ENDPOINT"
#define JOB_ID "BUILDKITE_JOB_ID"
#define MAX_REPLY 65536
#define ATTEMPTS 5
#define FAILED "cannot get the job's token: "

static const char *variable(struct rg_call *call, const char *name)
{
	const char *value = call->variable(call, name);

	return value && *value ? value : NULL;
}

static rg_verdict read_reply(struct rg_call *call, const struct rg_http_response *response)
{
	json_auto_t *reply = json_loadb(response->body, response->size, 0, NULL);
	const char *message = json_string_value(json_object_get(reply, "message"));
	const char *token = json_string_value(json_object_get(reply, "token"));

	if (response->problem)
		return call->say(call, RG_ERROR, FAILED "%s%s%s", response->problem,
				 message ? ": " : "", message ? message : "");
	if (!token || !*token)
		return call->say(call, RG_ERROR, FAILED "the reply is not JSON with a token");
	call->set(call, RG_FACT_TOKEN_VALUE, token);
	return RG_PASS;
}

static rg_verdict post(struct rg_call *call, const char *endpoint, const char *job,
		       const char *audience)
{
	const bool has_slash = endpoint[strlen(endpoint) - 1] == '/';
	json_auto_t *url =
		json_sprintf("%s%sjobs/%s/oidc/tokens", endpoint, has_slash ? "" : "/", job);
	json_auto_t *authorization =
		json_sprintf("Authorization: Token %s", variable(call, RG_BUILDKITE_ACCESS_TOKEN));
	/* A slug can pass to another owner. The ids are in a token only on request. */
	json_auto_t *wanted = json_pack("{s:s, s:[s,s,s]}", "audience", audience, "claims",
					"organization_id", "pipeline_id", "build_id");
	const char *const headers[] = { "Content-Type: application/json",
					json_string_value(authorization), NULL };
	char *body = json_dumps(wanted, JSON_COMPACT);
	const struct rg_http_request request = {
		.url = json_string_value(url),
		.headers = headers,
		.body = body,
		.body_size = body ? strlen(body) : 0,
		.limit = MAX_REPLY,
		.attempts = ATTEMPTS,
	};
	const rg_verdict verdict =
		url && authorization && body
			? read_reply(call, call->http(call, &request))
			: call->say(call, RG_ERROR,
				    FAILED
				    "the audience or a BUILDKITE_AGENT_ variable is not UTF-8");

	free(body);
	return verdict;
}

rg_verdict rg_buildkite_request_token(struct rg_call *call, const char *audience)
{
	const char *endpoint = variable(call, ENDPOINT);
	const char *job = variable(call, JOB_ID);

	if (!variable(call, RG_BUILDKITE_ACCESS_TOKEN))
		return RG_PASS;
	if (!endpoint || !job)
		return call->say(call, RG_ERROR, FAILED "%s is not set", job ? ENDPOINT : JOB_ID);
	if (job[strspn(job, "0123456789abcdef-")])
		return call->say(call, RG_ERROR, FAILED JOB_ID " is not a UUID");
	return post(call, endpoint, job, audience);
}
