/* The gcp plugin: gives Terraform external account credentials (AIP-4117) for a service account. */
#include <runnergate/facts.h>
#include <runnergate/plugin.h>

#include "loader/base/glob.h"
#include "loader/base/json.h"
#include "loader/base/text.h"
#include "plugins/common/facts.h"
#include "plugins/common/issue.h"

#define MIN_LIFETIME 600
#define MAX_LIFETIME 43200
#define PROVIDER_FORM "projects/*/locations/*/workloadIdentityPools/*/providers/*"

/* The provider, the backend and gcloud prefer these to the file. */
static const char *const inherited[] = {
	"GOOGLE_*CREDENTIALS",
	"*CLOUD_KEYFILE_JSON",
	"GOOGLE_OAUTH_ACCESS_TOKEN",
	"GOOGLE_*IMPERSONATE_SERVICE_ACCOUNT",
	"GOOGLE_GHA_CREDS_PATH",
	"CLOUDSDK_AUTH_*",
	NULL,
};

static rg_verdict validate_role(struct rg_call *call)
{
	const int64_t lifetime = call->number(call, "lifetime");
	const char *role = call->option(call, "role", 0);
	rg_verdict verdict = RG_PASS;

	if (!rg_glob_match("*@*.gserviceaccount.com", role) ||
	    !rg_text_made_of(role, RG_LOWER RG_DIGITS "@.-"))
		verdict = call->say(call, RG_ERROR,
				    "\"%s\" is not a service account; write "
				    "NAME@PROJECT.iam.gserviceaccount.com",
				    role);
	if (lifetime < MIN_LIFETIME || lifetime > MAX_LIFETIME)
		verdict = call->say(call, RG_ERROR,
				    "lifetime= is from 10m to 12h, as Google demands");
	return verdict;
}

static rg_verdict validate(struct rg_call *call)
{
	const char *provider = call->option(call, "provider", 0);

	if (call->option(call, "role", 0))
		return validate_role(call);
	rg_issue_conceal(call, inherited);
	if (!rg_glob_match(PROVIDER_FORM, provider) ||
	    !rg_text_made_of(provider, RG_ALPHANUMERIC "/-"))
		return call->say(call, RG_ERROR,
				 "provider= needs projects/NUMBER/locations/global/"
				 "workloadIdentityPools/POOL/providers/NAME");
	return rg_issue_check_renew(call);
}

/* The token is behind a URL, so that a copy of this is worth nothing once Terraform has ended. */
static const char *credentials(struct rg_call *call, struct rg_pool *pool, const char *provider)
{
	json_t *document = rg_json_object(pool);
	json_t *source;

	rg_json_put_text(document, "type", "external_account");
	rg_json_put_text(document, "audience", provider);
	rg_json_put_text(document, "subject_token_type", "urn:ietf:params:oauth:token-type:jwt");
	rg_json_put_text(
		document, "token_url",
		rg_pool_format(pool, "%s/v1/token", rg_option_base(call, pool, "endpoint", 0)));
	rg_json_put_text(document, "service_account_impersonation_url",
			 rg_pool_format(pool,
					"%s/v1/projects/-/serviceAccounts/%s:generateAccessToken",
					rg_option_base(call, pool, "iam-endpoint", 0),
					call->option(call, "role", 0)));
	rg_json_put_integer(rg_json_put_object(document, "service_account_impersonation"),
			    "token_lifetime_seconds", call->number(call, "lifetime"));
	source = rg_json_put_object(document, "credential_source");
	rg_json_put_text(source, "url", "${file.gcp_token.url}");
	rg_json_put_text(rg_json_put_object(source, "headers"), "Authorization",
			 "Bearer ${file.gcp_token.secret}");
	rg_json_put_text(rg_json_put_object(source, "format"), "type", "text");
	return rg_json_line(pool, document);
}

static rg_verdict issue(struct rg_call *call)
{
	struct rg_pool pool = { 0 };
	const char *audience = call->option(call, "audience", 0);
	const char *provider =
		rg_pool_format(&pool, "//iam.googleapis.com/%s", call->option(call, "provider", 0));
	const char *token;
	const rg_verdict verdict = rg_issue_token_file(
		call, RG_FACTS_FILE "gcp_token",
		audience ? audience : rg_pool_format(&pool, "https:%s", provider), &token);

	if (verdict == RG_PASS) {
		call->set(call, RG_FACTS_FILE "gcp_credentials",
			  credentials(call, &pool, provider));
		/* Google's library for Node refuses a path that leads to no ordinary file. */
		call->set(call, RG_FACTS_ENV "GOOGLE_APPLICATION_CREDENTIALS",
			  "${file.gcp_credentials.copy}");
		call->set(call, RG_FACTS_ENV "CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE",
			  "${file.gcp_credentials.copy}");
	}
	rg_pool_release(&pool);
	return verdict;
}

static const struct rg_option options[] = {
	{ .name = "provider",
	  .type = RG_STRING,
	  .flags = RG_REQUIRED,
	  .help = "the workload identity provider's resource name, from projects/ on" },
	{ .name = "endpoint",
	  .type = RG_URL,
	  .fallback = "https://sts.googleapis.com",
	  .help = "the Security Token Service" },
	{ .name = "iam-endpoint",
	  .type = RG_URL,
	  .fallback = "https://iamcredentials.googleapis.com",
	  .help = "the Service Account Credentials API" },
	RG_ISSUE_RENEW_OPTION,
	{ .name = "role",
	  .type = RG_STRING,
	  .flags = RG_ROLE | RG_REQUIRED,
	  .help = "the service account's address" },
	{ .name = "audience",
	  .type = RG_STRING,
	  .flags = RG_ROLE,
	  .help = "the aud claim that the provider allows; by default its URL" },
	{ .name = "lifetime",
	  .type = RG_DURATION,
	  .flags = RG_ROLE,
	  .fallback = "1h",
	  .help = "how long each access token lasts, from 10m to 12h" },
	{ 0 },
};

const struct rg_plugin rg_plugin_v1 = {
	.level = RG_ABI_LEVEL,
	.name = "gcp",
	.summary = "Acts as a Google Cloud service account, by workload identity federation",
	.options = options,
	.validate = validate,
	.issue = issue,
};
