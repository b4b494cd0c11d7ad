#include "module/seal/body.h"

#include "loader/base/glob.h"
#include "loader/base/text.h"
#include "module/plan/summary.h"

/* A list of what may be told, because the rest of a backend's settings may be anything. */
static const char *const locating[] = {
	"address",
	"bucket",
	"container_name",
	"endpoint",
	"endpoints.s3",
	"hostname",
	"key",
	"namespace",
	"organization",
	"path",
	"prefix",
	"region",
	"schema_name",
	"secret_suffix",
	"storage_account_name",
	"storage_custom_endpoint",
	"table_name",
	"workspace_key_prefix",
	"workspaces.*",
	NULL,
};

/* The plan's own settings come first and win, as they do in Terraform. */
static json_t *describe_backend(struct rg_pool *pool, const struct rg_place *place)
{
	json_t *backend = json_object();

	rg_json_put(backend, "type", rg_json_from_text(place->backend));
	for (size_t i = 0; i < place->count; i++) {
		const struct rg_setting *setting = &place->settings[i];

		if (rg_glob_match_any(locating, setting->key) && !setting->secret &&
		    (!setting->backend || rg_text_is(setting->backend, place->backend)) &&
		    !json_object_get(backend, setting->key))
			rg_json_put(backend, setting->key,
				    rg_json_from_text(rg_setting_printable(pool, setting)));
	}
	return backend;
}

static json_t *describe_providers(const struct rg_plan *plan)
{
	json_t *providers = json_object();

	for (size_t i = 0; i < plan->providers.count; i++)
		rg_json_put(providers, plan->providers.at[i].key,
			    rg_json_from_text(plan->providers.at[i].value));
	return providers;
}

json_t *rg_body_describe(const struct rg_course *course)
{
	const struct rg_place *place = course->request->place;
	const struct rg_plan *plan = &course->request->saved->plan;
	json_t *body = rg_json_adopt(course->pool, json_object());

	rg_json_put(body, "plan_sha256", rg_json_from_text(plan->sha256));
	rg_json_put(body, "target", rg_json_from_text(course->decision.target->name));
	rg_json_put(body, "directory", rg_json_from_text(place->directory));
	rg_json_put(body, "workspace", rg_json_from_text(place->workspace));
	rg_json_put(body, "backend", describe_backend(course->pool, place));
	rg_json_put(body, "lineage", rg_json_from_text(plan->lineage));
	rg_json_put(body, "serial", json_integer(plan->serial));
	rg_json_put(body, "product", rg_json_from_text(rg_products[plan->product]));
	rg_json_put(body, "product_version", rg_json_from_text(plan->version));
	rg_json_put(body, "providers", describe_providers(plan));
	rg_json_put(body, "targeted", json_boolean(rg_list_has(&plan->flags, "targeted")));
	rg_json_put(body, "refreshed", json_boolean(!rg_list_has(&plan->flags, "no-refresh")));
	rg_json_put(body, "summary", rg_summary_build(plan));
	return body;
}
