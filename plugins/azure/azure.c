/* The azure plugin: gives Terraform a workload identity: a client id and the job's token. */
#include <string.h>

#include <runnergate/facts.h>
#include <runnergate/plugin.h>

#include "loader/base/json.h"
#include "loader/base/text.h"
#include "plugins/common/issue.h"

#define GUID_LENGTH 36

/* Every other way in which the providers, the backend or an SDK would sign in. */
static const char *const inherited[] = {
	"ARM_CLIENT_*",
	"ARM_OIDC_*",
	"ARM_USE_MSI",
	"ARM_USE_AKS_WORKLOAD_IDENTITY",
	"ARM_MSI_*",
	"ARM_ACCESS_KEY",
	"ARM_SAS_TOKEN",
	"ARM_ADO_*",
	"AZURE_CLIENT_*",
	"AZURE_USERNAME",
	"AZURE_PASSWORD",
	"AZURE_FEDERATED_TOKEN_FILE",
	NULL,
};

static rg_verdict check_guid(struct rg_call *call, const char *option, const char *what)
{
	const char *id = call->option(call, option, 0);

	if (id && (strlen(id) != GUID_LENGTH || !rg_text_made_of(id, RG_DIGITS "abcdefABCDEF-")))
		return call->say(call, RG_ERROR, "%s needs a GUID, not a name", what);
	return RG_PASS;
}

static rg_verdict validate(struct rg_call *call)
{
	if (call->option(call, "role", 0))
		return check_guid(call, "role", "the role, a client id,") == RG_PASS
			       ? check_guid(call, "subscription", "subscription=")
			       : RG_ERROR;
	rg_issue_conceal(call, inherited);
	return check_guid(call, "tenant", "tenant=") == RG_PASS ? rg_issue_check_renew(call)
								: RG_ERROR;
}

/*
 * The providers and the backend read a token file only once, and ask a URL at each sign-in. They
 * ask it only if they are given no file. The reply has the form of GitHub's.
 */
static void serve_token(struct rg_call *call, const char *token)
{
	struct rg_pool pool = { 0 };
	json_t *reply = rg_json_object(&pool);

	rg_json_put_text(reply, "value", token);
	call->set(call, RG_FACTS_FILE "azure_reply", rg_json_line(&pool, reply));
	call->set(call, RG_FACTS_ENV "ARM_OIDC_REQUEST_URL", "${file.azure_reply.url}");
	call->set(call, RG_FACTS_ENV "ARM_OIDC_REQUEST_TOKEN", "${file.azure_reply.secret}");
	rg_pool_release(&pool);
}

/* ARM_* is for the providers and the backend, and AZURE_* for what they start, like kubelogin. */
static rg_verdict issue(struct rg_call *call)
{
	const char *token;
	const rg_verdict verdict = rg_issue_token_file(call, RG_FACTS_FILE "azure_token",
						       call->option(call, "audience", 0), &token);

	if (verdict != RG_PASS)
		return verdict;
	call->set(call, RG_FACTS_ENV "ARM_USE_OIDC", "true");
	call->set(call, RG_FACTS_ENV "ARM_USE_CLI", "false");
	if (call->number(call, "token-file") == 1)
		call->set(call, RG_FACTS_ENV "ARM_OIDC_TOKEN_FILE_PATH", "${file.azure_token}");
	else
		serve_token(call, token);
	call->set(call, RG_FACTS_ENV "AZURE_FEDERATED_TOKEN_FILE", "${file.azure_token}");
	rg_issue_pass_option(call, RG_FACTS_ENV "ARM_CLIENT_ID", "role");
	rg_issue_pass_option(call, RG_FACTS_ENV "AZURE_CLIENT_ID", "role");
	rg_issue_pass_option(call, RG_FACTS_ENV "ARM_TENANT_ID", "tenant");
	rg_issue_pass_option(call, RG_FACTS_ENV "AZURE_TENANT_ID", "tenant");
	rg_issue_pass_option(call, RG_FACTS_ENV "ARM_SUBSCRIPTION_ID", "subscription");
	return RG_PASS;
}

static const struct rg_option options[] = {
	{ .name = "tenant", .type = RG_STRING, .flags = RG_REQUIRED, .help = "the tenant's id" },
	RG_ISSUE_RENEW_OPTION,
	{ .name = "token-file",
	  .type = RG_BOOLEAN,
	  .fallback = "no",
	  .help = "give the provider and the backend a file, which they read only once" },
	{ .name = "role",
	  .type = RG_STRING,
	  .flags = RG_ROLE | RG_REQUIRED,
	  .help = "the client id of the application or managed identity" },
	{ .name = "subscription",
	  .type = RG_STRING,
	  .flags = RG_ROLE,
	  .help = "the subscription's id" },
	{ .name = "audience",
	  .type = RG_STRING,
	  .flags = RG_ROLE,
	  .fallback = "api://AzureADTokenExchange",
	  .help = "the aud claim that the federated credential expects" },
	{ 0 },
};

const struct rg_plugin rg_plugin_v1 = {
	.level = RG_ABI_LEVEL,
	.name = "azure",
	.summary = "Acts as an Azure identity, by workload identity federation",
	.options = options,
	.validate = validate,
	.issue = issue,
};
