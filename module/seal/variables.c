/* The variables that could make an apply differ from its plan. */
#include <string.h>

#include "loader/base/crypto.h"
#include "loader/base/glob.h"
#include "loader/base/text.h"
#include "module/seal/files.h"

#define SALT_SIZE 16

/* clang-format off */
/* Without one of these a provider goes to its default, so a job that lacks it differs too. */
static const char *const addresses[] = {
	"AWS_ENDPOINT_URL*", "AWS_*_ENDPOINT", "TF_AWS_*_ENDPOINT",
	"ARM_ENDPOINT", "ARM_METADATA_HOST*",
	"GOOGLE_*_ENDPOINT", "GOOGLE_UNIVERSE_DOMAIN", "GOOGLE_CLOUD_UNIVERSE_DOMAIN",
	"VAULT_ADDR", "VAULT_AGENT_ADDR", "VAULT_PROXY_ADDR", "BAO_ADDR",
	"CONSUL_ADDRESS", "CONSUL_HTTP_ADDR", "NOMAD_ADDR", "BOUNDARY_ADDR",
	"KUBE_HOST", "DOCKER_HOST", "PGHOST", "MYSQL_ENDPOINT", "MINIO_ENDPOINT", "OS_AUTH_URL",
	"GITHUB_BASE_URL", "GITLAB_BASE_URL", "TFE_HOSTNAME", "DATABRICKS_HOST", "GRAFANA_URL",
	"KEYCLOAK_URL", "DD_HOST", "DATADOG_HOST", "AUTH0_DOMAIN", "OKTA_BASE_URL", "VSPHERE_SERVER",
	"CLOUDFLARE_BASE_URL", "CLOUDFLARE_API_HOSTNAME", "AZDO_ORG_SERVICE_URL",
	NULL,
};

/* A configuration often overrides these, so one job alone may have them. */
static const char *const places[] = {
	"AWS_REGION", "AWS_DEFAULT_REGION",
	"ARM_SUBSCRIPTION_ID", "ARM_TENANT_ID", "ARM_ENVIRONMENT",
	"GOOGLE_PROJECT", "GOOGLE_CLOUD_PROJECT", "GCLOUD_PROJECT", "CLOUDSDK_CORE_PROJECT",
	"GOOGLE_REGION", "GCLOUD_REGION", "CLOUDSDK_COMPUTE_REGION",
	"GOOGLE_ZONE", "GCLOUD_ZONE", "CLOUDSDK_COMPUTE_ZONE",
	"VAULT_NAMESPACE", "BAO_NAMESPACE", "CONSUL_NAMESPACE", "NOMAD_NAMESPACE", "NOMAD_REGION",
	"KUBE_CTX", "KUBE_CTX_CLUSTER", "HELM_NAMESPACE", "PGPORT", "PGDATABASE",
	"OS_CLOUD", "OS_REGION_NAME", "OS_PROJECT_ID", "OS_PROJECT_NAME",
	"GITHUB_OWNER", "GITHUB_ORGANIZATION", "TFE_ORGANIZATION", "OKTA_ORG_NAME", "ALICLOUD_REGION",
	"SNOWFLAKE_ACCOUNT", "SNOWFLAKE_ACCOUNT_NAME", "DATABRICKS_ACCOUNT_ID",
	NULL,
};
/* clang-format on */

static bool is_kept(const struct rg_seal_inputs *inputs, const char *name)
{
	return rg_glob_match_any(inputs->target->keep_env.at, name);
}

bool rg_variable_directs_provider(const char *name)
{
	return (rg_glob_match_any(addresses, name) || rg_glob_match_any(places, name)) &&
	       rg_text_made_of(name, RG_ALPHANUMERIC "_");
}

/* Of those that Terraform gets from this job. As in Go, the first of two with one name counts. */
static json_t *hash_variables(const struct rg_seal_inputs *inputs, const char *salt)
{
	json_t *hashes = rg_json_object(inputs->pool);
	struct rg_map seen = { 0 };

	for (size_t i = 0; i < inputs->variables->count; i++) {
		const struct rg_pair *variable = &inputs->variables->at[i];
		const char *text;

		if (!rg_variable_directs_provider(variable->key) ||
		    !rg_map_add(inputs->pool, &seen, variable->key))
			continue;
		if (!*variable->value || (rg_glob_match_any(inputs->concealed.at, variable->key) &&
					  !is_kept(inputs, variable->key)))
			continue;
		text = rg_pool_format(inputs->pool, "%s:%s=%s", salt, variable->key,
				      variable->value);
		rg_json_put_text(hashes, variable->key,
				 rg_sha256(inputs->pool, text, strlen(text)));
	}
	return hashes;
}

void rg_variables_seal(const struct rg_seal_inputs *inputs, json_t *body)
{
	json_t *environment = rg_json_put_object(body, "environment");
	const char *salt = rg_random_hex(inputs->pool, SALT_SIZE);
	json_t *hashes = hash_variables(inputs, salt);

	for (size_t i = 0; i < inputs->issued.count; i++)
		if (rg_variable_directs_provider(inputs->issued.at[i]))
			rg_json_put_text(hashes, inputs->issued.at[i], NULL);
	rg_json_put_text(environment, "salt", salt);
	rg_json_put(environment, "variables", hashes);
}

static void report_unshared(const struct rg_seal_inputs *inputs, const char *name, const char *job)
{
	rg_report_add(inputs->findings,
		      rg_glob_match_any(addresses, name) ? RG_REFUSAL : RG_WARNING, RG_NOWHERE,
		      "variable",
		      "%.64s is set only in the %s job, and tells a provider where to go; set it "
		      "alike in both jobs, or in neither",
		      name, job);
}

static void compare_environment(const struct rg_seal_inputs *inputs, const json_t *environment)
{
	const char *salt = rg_json_string(environment, "salt");
	json_t *present = hash_variables(inputs, salt ? salt : "");
	json_t *sealed = json_object_get(environment, "variables");
	const char *name;
	json_t *hash;

	json_object_foreach(sealed, name, hash) {
		if (json_is_null(hash) || json_equal(hash, json_object_get(present, name)))
			continue;
		if (!json_object_get(present, name))
			report_unshared(inputs, name, "plan");
		else
			rg_report_refuse(inputs->findings, "variable",
					 "%.64s is not what it was in the plan job, and tells a "
					 "provider where to go; set it alike in both jobs",
					 name);
	}
	json_object_foreach(present, name, hash)
		if (!json_object_get(sealed, name))
			report_unshared(inputs, name, "apply");
}

static void refuse_unless_kept(const struct rg_seal_inputs *inputs, const char *variable)
{
	if (!is_kept(inputs, rg_pool_format(inputs->pool, "TF_VAR_%s", variable)))
		rg_report_refuse(
			inputs->findings, "variable",
			"%.64s is not fixed by the plan, so its value was not reviewed; if it is "
			"meant to be given anew, add `keep-env TF_VAR_%.64s` to the target",
			variable, variable);
}

/* Terraform itself refuses another value for a variable that the plan fixes. */
void rg_variables_verify(const struct rg_seal_inputs *inputs)
{
	const json_t *environment = json_object_get(inputs->saved->seal.body, "environment");
	const struct rg_pairs *flags = &inputs->saved->invocation->flags;
	const struct rg_plan *plan = &inputs->saved->plan;
	struct rg_pair given;

	for (size_t i = 0; i < plan->ephemeral.count; i++)
		if (rg_pairs_get(inputs->variables,
				 rg_pool_format(inputs->pool, "TF_VAR_%s", plan->ephemeral.at[i])))
			refuse_unless_kept(inputs, plan->ephemeral.at[i]);
	for (size_t i = 0; i < flags->count; i++)
		if (rg_text_is(flags->at[i].key, "var") &&
		    rg_pair_parse(inputs->pool, flags->at[i].value, &given) &&
		    !rg_plan_fixes(plan, given.key))
			refuse_unless_kept(inputs, given.key);
	if (environment) /* the first release did not record it */
		compare_environment(inputs, environment);
}
