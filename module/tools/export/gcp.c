/* A service account's IAM policy, and the providers that turn the broker's tokens into members. */
#include <string.h>

#include "loader/base/map.h"
#include "loader/base/text.h"
#include "module/tools/export/export.h"

#define MAX_SUBJECT 127 /* bytes of google.subject */
#define PLAIN "-_./:"	/* in a member, which is a URI that has no documented escapes */

const char *rg_gcp_pool(struct rg_pool *pool, const struct rg_facts *options)
{
	const char *provider = rg_facts_one(options, "provider");
	const char *end = provider ? strstr(provider, "/providers/") : NULL;

	return end ? rg_pool_copy(pool, provider, (size_t)(end - provider)) : "";
}

static void check_subject(const struct rg_export *export, const struct rg_subject *subject)
{
	if (strlen(subject->text) > MAX_SUBJECT ||
	    !rg_text_made_of(subject->text, RG_ALPHANUMERIC PLAIN))
		rg_report_error(export->report, subject->role->location,
				"GCP needs a subject of at most %d letters, digits and \"%s\", "
				"which \"%s\" is not; rename the target",
				MAX_SUBJECT, PLAIN, subject->text);
}

/* A member names a pool and a subject, whichever of the pool's providers vouches for it. */
static void check_pool(const struct rg_export *export, const struct rg_subject *subject)
{
	const char *neighbour = rg_subject_neighbour(export, subject);

	if (neighbour)
		rg_report_error(export->report, subject->role->location,
				"%s uses this workload identity pool without a broker, and any "
				"provider of a pool can claim any subject; give the brokered "
				"targets a gcp line with a pool of their own",
				neighbour);
}

json_t *rg_export_gcp(const struct rg_export *export, struct rg_role_policy *policy)
{
	json_t *document = rg_json_object(export->pool);
	json_t *binding = rg_json_object(export->pool);
	json_t *members;

	rg_json_put_text(binding, "role", "roles/iam.workloadIdentityUser");
	members = rg_json_put_array(binding, "members");
	for (size_t i = 0; i < policy->subject_count; i++) {
		const struct rg_subject *subject = &policy->subjects[i];

		check_subject(export, subject);
		check_pool(export, subject);
		rg_json_append_text(members,
				    rg_pool_format(export->pool,
						   "principal://iam.googleapis.com/%s/subject/%s",
						   rg_gcp_pool(export->pool, &subject->options),
						   subject->text));
	}
	rg_json_append(rg_json_put_array(document, "bindings"), binding);
	return document;
}

/* No target's name is in the CEL. The condition keeps the tokens of seals and records out. */
static json_t *new_provider(const struct rg_export *export)
{
	json_t *provider = rg_json_object(export->pool);
	json_t *oidc;

	rg_json_put_text(rg_json_put_object(provider, "attributeMapping"), "google.subject",
			 "assertion.sub");
	rg_json_put_text(provider, "attributeCondition", "assertion.sub.startsWith('target:')");
	oidc = rg_json_put_object(provider, "oidc");
	rg_json_put_text(oidc, "issuerUri", export->broker_issuer);
	rg_json_put_array(oidc, "allowedAudiences");
	return provider;
}

static void add_provider(const struct rg_export *export, json_t *providers, struct rg_map *listed,
			 const struct rg_subject *subject)
{
	const char *name = rg_facts_one(&subject->options, "provider");
	const char *audience = rg_facts_one(&subject->options, "audience");
	json_t *audiences;

	if (!audience)
		audience = rg_pool_format(export->pool, "https://iam.googleapis.com/%s", name);
	if (!json_object_get(providers, name))
		rg_json_put(providers, name, new_provider(export));
	audiences = json_object_get(json_object_get(json_object_get(providers, name), "oidc"),
				    "allowedAudiences");
	if (rg_map_add(export->pool, listed,
		       rg_pool_format(export->pool, "%s\n%s", name, audience)))
		rg_json_append_text(audiences, audience);
}

json_t *rg_export_gcp_providers(const struct rg_export *export)
{
	json_t *providers = rg_json_object(export->pool);
	struct rg_map listed = { 0 };

	for (size_t i = 0; i < export->count; i++)
		for (size_t j = 0; j < export->policies[i]->subject_count; j++)
			add_provider(export, providers, &listed, &export->policies[i]->subjects[j]);
	return providers;
}
