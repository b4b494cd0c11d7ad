#include "module/terraform/folder.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "loader/base/file.h"
#include "loader/base/text.h"
#include "module/terraform/settings.h"

static const char *resolve(struct rg_pool *pool, const char *path)
{
	char resolved[PATH_MAX];

	return path && realpath(path, resolved) ? rg_pool_string(pool, resolved) : NULL;
}

static const char *variable(const struct rg_pairs *variables, const char *name)
{
	const char *value = rg_pairs_get(variables, name);

	return value && *value ? value : NULL;
}

const char *rg_folder_path(struct rg_pool *pool, const struct rg_folder *folder, const char *path)
{
	return *path == '/' ? path : rg_pool_format(pool, "%s/%s", folder->path, path);
}

/* The nearest folder with .git, or else the runner's, where a checkout without git lands. */
static const char *find_directory(struct rg_pool *pool, const char *path, const char *checkout)
{
	const char *cache = strstr(rg_pool_format(pool, "%s/", path), "/.terragrunt-cache/");
	const char *unit = rg_pool_copy(pool, path, strlen(path) - (cache ? strlen(cache) - 1 : 0));

	for (char *root = rg_pool_string(pool, unit); strlen(root) > 1; root = dirname(root))
		if (rg_text_is(root, checkout) ||
		    access(rg_pool_format(pool, "%s/.git", root), F_OK) == 0)
			return unit[strlen(root)] ? unit + strlen(root) + 1 : ".";
	return NULL;
}

static const char *read_workspace(struct rg_pool *pool, struct rg_folder *folder, const char *data)
{
	const struct rg_file file =
		rg_file_read(pool, rg_pool_format(pool, "%s/environment", data), 4 * RG_KIB);
	const char *selected = file.data ? rg_text_trim(pool, file.data) : "";

	folder->workspace = *selected ? selected : "default";
	return file.error == ENOENT ? NULL : file.problem;
}

/* Go's decoder matches keys in any case, so it could read another member than this code does. */
static bool has_lookalike_key(json_t *object)
{
	const char *key;
	json_t *value;

	json_object_foreach(object, key, value)
		if (!rg_text_made_of(key, RG_LOWER "_"))
			return true;
	return false;
}

static const char *read_backend(struct rg_pool *pool, struct rg_folder *folder, const char *data)
{
	const char *path = rg_pool_format(pool, "%s/terraform.tfstate", data);
	const struct rg_file file = rg_file_read(pool, path, RG_MAX_SETTINGS_SIZE);
	const char *problem = NULL;
	json_t *backend;
	json_t *record;

	if (!file.data || file.size == 0)
		return file.error == ENOENT ? NULL : file.problem;
	record = rg_json_parse(pool, file.data, file.size, &problem);
	backend = json_object_get(record, "backend");
	if (has_lookalike_key(record) || has_lookalike_key(backend) ||
	    json_is_object(json_object_get(record, "state_store")))
		problem = "is not a backend record that runnergate knows";
	if (!problem && rg_json_string(backend, "type") && *rg_json_string(backend, "type")) {
		folder->backend = rg_pool_string(pool, rg_json_string(backend, "type"));
		problem = rg_settings_from_json(pool, json_object_get(backend, "config"),
						&folder->settings);
	}
	json_decref(record);
	return problem ? rg_pool_format(pool, "%s %s; remove it and run init again", path, problem)
		       : NULL;
}

const char *rg_folder_read(struct rg_pool *pool, struct rg_folder *folder,
			   const struct rg_invocation *invocation, const struct rg_pairs *variables)
{
	const char *given = invocation->chdir ? invocation->chdir : ".";
	const char *data = variable(variables, "TF_DATA_DIR");
	const char *problem = NULL;

	*folder = (struct rg_folder){ .path = resolve(pool, given) };
	if (!folder->path)
		return rg_file_failure(pool, given, errno).problem;
	folder->directory = find_directory(pool, folder->path,
					   resolve(pool, variable(variables, "GITHUB_WORKSPACE")));
	data = rg_folder_path(pool, folder, data ? data : ".terraform");
	if ((invocation->subcommand->traits & RG_NAMES_WORKSPACE) && invocation->operands.count > 0)
		folder->workspace = invocation->operands.at[0];
	else if (!(folder->workspace = variable(variables, "TF_WORKSPACE")))
		problem = read_workspace(pool, folder, data);
	return problem ? problem : read_backend(pool, folder, data);
}
