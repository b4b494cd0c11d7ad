#include "module/tools/init/api.h"

#include <string.h>

#include "loader/base/glob.h"
#include "loader/base/text.h"
#include "loader/base/url.h"
#include "module/tools/download.h"

#define MAX_REPLY (8 * RG_MIB)

static const char *default_url(const struct rg_init *init)
{
	const char *host = rg_url_authority(init->pool, init->issuer);
	const char *hosted = rg_text_after(host, "token.actions.");

	if (init->forge == RG_GITLAB)
		return rg_pool_format(init->pool, "%s/api/v4", init->issuer);
	if (!hosted)
		return rg_pool_format(init->pool, "https://%s/api/v3", host);
	return rg_pool_format(init->pool, "https://api.%s",
			      rg_text_is(hosted, "githubusercontent.com") ? "github.com" : hosted);
}

/* For a private repository. As in gh, a server of one's own is not sent github.com's token. */
static const char *token_variable(const struct rg_init *init, const char *url)
{
	static const char *const hosted[] = { "api.github.com", "api.*.ghe.com", NULL };

	if (init->forge == RG_GITLAB)
		return "GITLAB_TOKEN";
	return rg_glob_match_any(hosted, rg_url_authority(init->pool, url)) ? "GH_TOKEN"
									    : "GH_ENTERPRISE_TOKEN";
}

struct rg_api rg_api_of(const struct rg_init *init, const struct rg_install *install,
			const char *url, const struct rg_pairs *variables)
{
	const bool gitlab = init->forge == RG_GITLAB;
	struct rg_api api = {
		.install = install,
		.variables = variables,
		.url = url ? url : default_url(init),
		.name = gitlab ? "path_with_namespace" : "full_name",
		.owner = gitlab ? "namespace" : "owner",
	};

	api.token_variable = token_variable(init, api.url);
	api.token = rg_pairs_get_filled(variables, api.token_variable);
	return api;
}

struct rg_api_reply rg_api_get(struct rg_pool *pool, const struct rg_api *api, const char *path)
{
	const char *headers[] = { "Accept: application/json", NULL, NULL };
	const struct rg_http_request request = {
		.url = rg_pool_format(pool, "%s%s", api->url, path),
		.headers = headers,
		.limit = MAX_REPLY,
	};
	struct rg_download got;
	const json_t *body = NULL;

	if (api->token)
		headers[1] = rg_pool_format(pool, "Authorization: Bearer %s", api->token);
	got = rg_download(pool, api->install, api->variables, &request);
	if (got.body && !rg_json_is_too_large(got.body, strlen(got.body)))
		body = rg_json_adopt(pool, json_loads(got.body, JSON_ALLOW_NUL, NULL));
	return (struct rg_api_reply){ got.problem, body, got.status };
}

const char *rg_api_id(struct rg_pool *pool, const json_t *object)
{
	const json_t *id = json_object_get(object, "id");

	return json_integer_value(id) > 0 ? rg_json_text(pool, id) : NULL;
}
