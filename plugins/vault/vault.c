/* The vault plugin: logs in with the job's token, and gives Terraform the Vault token. */
#include <string.h>

#include <runnergate/facts.h>
#include <runnergate/plugin.h>

#include "loader/base/json.h"
#include "loader/base/text.h"
#include "plugins/common/facts.h"
#include "plugins/common/issue.h"

#define NAME_ALPHABET RG_ALPHANUMERIC "._-"
#define STANDBY 307
#define MAX_AUTHORITIES RG_MIB
#define MAX_RENEW_INTERVAL 3600

/* Other credentials, and what would send this one elsewhere. */
static const char *const inherited[] = {
	"VAULT_TOKEN",	     "VAULT_ADDR",     "VAULT_AGENT_ADDR",	 "VAULT_NAMESPACE",
	"VAULT_SKIP_VERIFY", "VAULT_CLIENT_*", "TERRAFORM_VAULT_AUTH_*", NULL,
};

/* These go into a URL's path or a header. */
static rg_verdict check_name(struct rg_call *call, const char *option, const char *alphabet)
{
	const char *name = call->option(call, option, 0);

	if (name && (!rg_text_made_of(name, alphabet) || strstr(name, "..") || *name == '/'))
		return call->say(call, RG_ERROR,
				 "\"%s\" is not the name of a %s; use letters, digits, and . _ -",
				 name, option);
	return RG_PASS;
}

static rg_verdict check_addresses(struct rg_call *call, const char *option)
{
	const char *url;

	for (size_t i = 0; (url = call->option(call, option, i)); i++)
		if (strpbrk(url, "?#"))
			return call->say(call, RG_ERROR,
					 "%s= takes no query; end it before the ? or #", option);
	return RG_PASS;
}

static rg_verdict validate_role(struct rg_call *call)
{
	const int64_t lifetime = call->number(call, "lifetime");

	if (lifetime == 0)
		return call->say(call, RG_ERROR, "lifetime= is at least 1s");
	if (call->option(call, "max-lifetime", 0) && call->number(call, "max-lifetime") < lifetime)
		return call->say(call, RG_ERROR, "max-lifetime= is at least as long as lifetime=");
	return check_name(call, "role", NAME_ALPHABET);
}

static rg_verdict validate(struct rg_call *call)
{
	if (call->option(call, "role", 0))
		return validate_role(call);
	rg_issue_conceal(call, inherited);
	if (check_addresses(call, "address") != RG_PASS ||
	    check_addresses(call, "node") != RG_PASS ||
	    check_name(call, "mount", NAME_ALPHABET "/") != RG_PASS ||
	    check_name(call, "namespace", NAME_ALPHABET "/") != RG_PASS)
		return RG_ERROR;
	return rg_option_check_ca(call);
}

static bool is_refusal(const struct rg_http_response *response)
{
	return response->status == 400 || response->status == 403;
}

static bool is_standby(struct rg_call *call, const struct rg_http_response *response)
{
	(void)call;
	return response->status == STANDBY;
}

/*
 * A standby names the active node in a redirect, but a token goes only where the stack says. So we
 * ask each node= instead. Without any we ask again, which a load balancer may send elsewhere.
 */
static const struct rg_http_response *ask_cluster(struct rg_call *call, struct rg_pool *pool,
						  const char *path, struct rg_http_request request)
{
	const char *node = rg_option_base(call, pool, "address", 0);
	const struct rg_http_response *first;

	request.url = rg_pool_format(pool, "%s/v1/%s", node, path);
	request.attempts = 5;
	request.transient = call->option(call, "node", 0) ? NULL : is_standby;
	first = call->http(call, &request);
	request.attempts = 1;
	if (!is_standby(call, first))
		return first;
	for (size_t i = 0; (node = rg_option_base(call, pool, "node", i)); i++) {
		const struct rg_http_response *response;

		request.url = rg_pool_format(pool, "%s/v1/%s", node, path);
		response = call->http(call, &request);
		if (response->status / 100 == 2 || is_refusal(response))
			return response;
	}
	return first;
}

/* `token` is Vault's, or NULL. */
static const struct rg_http_response *post(struct rg_call *call, struct rg_pool *pool,
					   const char *path, const char *token, const char *body)
{
	const char *namespace = call->option(call, "namespace", 0);
	struct rg_http_request request = {
		.body = body,
		.body_size = strlen(body),
		.ca = call->option(call, "ca", 0),
	};
	struct rg_list headers = { 0 };

	rg_list_add(pool, &headers, "Content-Type: application/json");
	if (namespace)
		rg_list_add(pool, &headers,
			    rg_pool_format(pool, "X-Vault-Namespace: %s", namespace));
	if (token)
		rg_list_add(pool, &headers, rg_pool_format(pool, "X-Vault-Token: %s", token));
	request.headers = headers.at;
	return ask_cluster(call, pool, path, request);
}

/* The "errors" or "warnings" of a reply, or "". */
static const char *messages(struct rg_pool *pool, const json_t *reply, const char *kind)
{
	const struct rg_list list = rg_json_to_list(pool, json_object_get(reply, kind));

	return rg_list_join(pool, &list, "; ");
}

static const char *failure(struct rg_pool *pool, const struct rg_http_response *response,
			   const json_t *reply)
{
	const char *errors = messages(pool, reply, "errors");

	if (response->status == STANDBY)
		return rg_pool_format(pool,
				      "%s; it is a standby, and no node= in the stack is the "
				      "active one, so give each node of the cluster a node=URL",
				      response->problem);
	return rg_pool_format(pool, "%s%s%s",
			      response->problem ? response->problem : "its reply holds no token",
			      *errors ? ": " : "", errors);
}

static rg_verdict refuse(struct rg_call *call, struct rg_pool *pool,
			 const struct rg_http_response *response, const json_t *reply)
{
	const char *errors = messages(pool, reply, "errors");
	const char *role = call->option(call, "role", 0);

	if (*errors && is_refusal(response))
		return call->say(
			call, RG_DENY,
			"Vault refused the role %s at auth/%s: %s; `runnergate export vault` "
			"prints the role that fits the rules",
			role, call->option(call, "mount", 0), errors);
	return call->say(call, RG_ERROR, "cannot log in to Vault as %s: %s", role,
			 failure(pool, response, reply));
}

/* A broker's sandbox does not see the file, so it gets a copy. */
static rg_verdict pass_authorities(struct rg_call *call)
{
	const char *path = call->option(call, "ca", 0);
	const struct rg_file *pem;

	if (!path || !rg_call_is_on_broker(call)) {
		rg_issue_pass_option(call, RG_FACTS_ENV "VAULT_CACERT", "ca");
		return RG_PASS;
	}
	pem = call->read_trusted(call, path, MAX_AUTHORITIES);
	if (!pem->data)
		return call->say(call, RG_ERROR, "ca: %s", pem->problem);
	call->set(call, RG_FACTS_FILE "vault_ca", pem->data);
	call->set(call, RG_FACTS_ENV "VAULT_CACERT", "${file.vault_ca}");
	return RG_PASS;
}

static void hand_over(struct rg_call *call, struct rg_pool *pool, const json_t *auth,
		      const char *token)
{
	const int64_t lifetime = json_integer_value(json_object_get(auth, "lease_duration"));

	call->set(call, RG_FACTS_ENV "VAULT_TOKEN", token);
	call->set(call, RG_FACTS_ENV "VAULT_ADDR", rg_option_base(call, pool, "address", 0));
	rg_issue_pass_option(call, RG_FACTS_ENV "VAULT_NAMESPACE", "namespace");
	/* The token is short-lived already, so its policy need not let it make others. */
	call->set(call, RG_FACTS_ENV "TERRAFORM_VAULT_SKIP_CHILD_TOKEN", "true");
	if (json_is_true(json_object_get(auth, "renewable")) && lifetime > 0) {
		call->set(call, RG_FACT_RENEW_STATE, token);
		rg_issue_renew_within(call, lifetime, MAX_RENEW_INTERVAL);
	}
}

static rg_verdict exchange(struct rg_call *call, struct rg_pool *pool, const char *token)
{
	const char *path =
		rg_pool_format(pool, "auth/%s/login", rg_option_base(call, pool, "mount", 0));
	/* Neither can hold a character that JSON escapes, and this way the pool wipes the token. */
	const char *body = rg_pool_format(pool, "{\"role\":\"%s\",\"jwt\":\"%s\"}",
					  call->option(call, "role", 0), token);
	const struct rg_http_response *response = post(call, pool, path, NULL, body);
	const json_t *reply = rg_json_parse(pool, response->body, response->size, NULL);
	const json_t *auth = json_object_get(reply, "auth");
	const char *issued = rg_json_string(auth, "client_token");

	if (response->problem || !issued || !*issued)
		return refuse(call, pool, response, reply);
	if (pass_authorities(call) != RG_PASS)
		return RG_ERROR;
	hand_over(call, pool, auth, issued);
	return RG_PASS;
}

static rg_verdict log_in(struct rg_call *call, struct rg_pool *pool)
{
	const char *token;
	const rg_verdict verdict = call->token(call, call->option(call, "audience", 0), &token);

	if (verdict != RG_PASS)
		return verdict;
	if (!rg_text_made_of(token, NAME_ALPHABET))
		return call->say(call, RG_ERROR, "the job's token is not a JWT");
	return exchange(call, pool, token);
}

/* Terraform holds the token in a variable, so a new one would not reach it. */
static rg_verdict renew(struct rg_call *call, struct rg_pool *pool, const char *token)
{
	const struct rg_http_response *response =
		post(call, pool, "auth/token/renew-self", token, "{}");
	const json_t *reply = rg_json_parse(pool, response->body, response->size, NULL);
	const char *warnings = messages(pool, reply, "warnings");

	if (response->problem || !json_is_object(json_object_get(reply, "auth")))
		return call->say(call, RG_ERROR, "Vault did not renew its token: %s",
				 failure(pool, response, reply));
	/* This is how Vault says that the token is close to the role's limit. */
	if (*warnings)
		return call->say(call, RG_ERROR,
				 "Vault warns: %s; if a run needs longer, raise the role's "
				 "max-lifetime= and export the role again",
				 warnings);
	return RG_PASS;
}

static rg_verdict issue(struct rg_call *call)
{
	struct rg_pool pool = { 0 };
	const char *issued = call->fact(call, RG_FACT_RENEW_STATE, 0);
	const rg_verdict verdict = issued ? renew(call, &pool, issued) : log_in(call, &pool);

	rg_pool_release(&pool);
	return verdict;
}

static const struct rg_option options[] = {
	{ .name = "address", .type = RG_URL, .flags = RG_REQUIRED, .help = "Vault's address" },
	{ .name = "node",
	  .type = RG_URL,
	  .flags = RG_REPEATABLE,
	  .help = "a node of the cluster, to ask if the address is a standby" },
	{ .name = "mount",
	  .type = RG_STRING,
	  .fallback = "jwt",
	  .help = "where the JWT method is, below auth/" },
	{ .name = "namespace", .type = RG_STRING, .help = "the namespace to log in to" },
	{ .name = "ca", .type = RG_PATH, .help = "Vault's certificate authorities, as PEM" },
	{ .name = "role",
	  .type = RG_STRING,
	  .flags = RG_ROLE | RG_REQUIRED,
	  .help = "the role's name" },
	{ .name = "audience",
	  .type = RG_STRING,
	  .flags = RG_ROLE,
	  .fallback = "vault",
	  .help = "the aud claim that the role is bound to" },
	{ .name = "lifetime",
	  .type = RG_DURATION,
	  .flags = RG_ROLE,
	  .fallback = "1h",
	  .help = "for export: how long the role's tokens last" },
	{ .name = "max-lifetime",
	  .type = RG_DURATION,
	  .flags = RG_ROLE,
	  .help = "for export: how long renewals can keep a token alive" },
	{ .name = "policy",
	  .type = RG_STRING,
	  .flags = RG_ROLE | RG_REPEATABLE,
	  .help = "for export: the role's policies; by default the one of its name" },
	{ 0 },
};

const struct rg_plugin rg_plugin_v1 = {
	.level = RG_ABI_LEVEL,
	.name = "vault",
	.summary = "Logs in to Vault with the job's token",
	.options = options,
	.validate = validate,
	.issue = issue,
};
