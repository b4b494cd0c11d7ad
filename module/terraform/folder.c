#include "module/terraform/folder.h"

#include <dirent.h>
#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "loader/base/crypto.h"
#include "loader/base/file.h"
#include "loader/base/glob.h"
#include "loader/base/text.h"
#include "module/terraform/backend.h"

#define MAX_SEARCHED 200000 /* folders, for a Terragrunt unit */

/* As the job's variables spell them. Each may be NULL. */
struct landmarks {
	const char *checkout;
	const char *home;
	const char *current;
};

static const char *const holds_no_units[] = { ".", "..", ".git", ".terraform", ".terragrunt-cache",
					      NULL };

const char *rg_folder_path(struct rg_pool *pool, const struct rg_folder *folder, const char *path)
{
	return *path == '/' ? path : rg_pool_format(pool, "%s/%s", folder->path, path);
}

bool rg_folder_exists(const char *path)
{
	struct stat status;

	return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool rg_folder_in_checkout(const struct rg_folder *folder, const char *path)
{
	return rg_path_contains(folder->root, path);
}

const char *rg_folder_name(struct rg_pool *pool, const struct rg_folder *folder, const char *path)
{
	char *shared = rg_pool_string(pool, folder->path);
	struct rg_list parts = { 0 };
	const char *rest;

	if (!rg_folder_in_checkout(folder, path))
		return path;
	for (; !rg_path_contains(shared, path); shared = dirname(shared))
		rg_list_add(pool, &parts, "..");
	rest = path + strlen(shared);
	if (*rest)
		rg_list_add(pool, &parts, rest + (*rest == '/'));
	return parts.count > 0 ? rg_list_join(pool, &parts, "/") : ".";
}

static bool has_entry(struct rg_pool *pool, const char *folder, const char *name)
{
	return access(rg_pool_format(pool, "%s/%s", folder, name), F_OK) == 0;
}

/* The path that one of git's small files holds after the prefix, without links; or NULL. */
static const char *follow_git_file(struct rg_pool *pool, const char *folder, const char *name,
				   const char *prefix)
{
	const struct rg_file file = rg_file_read(pool, rg_pool_format(pool, "%s/%s", folder, name),
						 2 * (size_t)PATH_MAX);
	const char *path = file.data ? rg_text_after(rg_text_trim(pool, file.data), prefix) : NULL;

	return rg_file_resolve(
		pool, !path || *path == '/' ? path : rg_pool_format(pool, "%s/%s", folder, path));
}

/* Where git keeps the checkout's objects, which all worktrees of a repository share; or NULL. */
static const char *repository_of(struct rg_pool *pool, const char *checkout)
{
	const char *own = follow_git_file(pool, checkout, ".git", "gitdir: ");
	const char *common = own ? follow_git_file(pool, own, "commondir", "") : NULL;

	return common ? common
	       : own  ? own
		      : rg_file_resolve(pool, rg_pool_format(pool, "%s/.git", checkout));
}

/*
 * The outermost checkout, so that a submodule or a clone cannot pass for the repository that holds
 * it. A worktree is that same repository. The search ends with the job's folder, where a checkout
 * without git lands; or else before the home folder, which some keep in git. NULL if there is none.
 */
static const char *find_root(struct rg_pool *pool, const struct landmarks *landmarks,
			     const char *path)
{
	const char *checkout = rg_file_resolve(pool, landmarks->checkout);
	const char *job = checkout && rg_path_contains(checkout, path) ? checkout : NULL;
	const char *home = job ? NULL : rg_file_resolve(pool, landmarks->home);
	const char *root = NULL;

	for (; path[1] && !(root && rg_text_is(path, home)); path = rg_path_folder(pool, path)) {
		const char *repository = repository_of(pool, path);

		if (has_entry(pool, path, ".git") &&
		    !(root && repository && rg_text_is(repository_of(pool, root), repository)))
			root = path;
		if (rg_text_is(path, job))
			return root ? root : job;
	}
	return root;
}

/* Terragrunt runs a unit in DOWNLOADS/UNIT/SOURCE, where UNIT is the SHA-1 of the unit's path. */
struct copy {
	const char *path;
	const char *downloads;
	struct rg_bytes unit;
};

static bool find_copy(struct rg_pool *pool, const char *path, struct copy *copy)
{
	for (; path[1]; path = rg_path_folder(pool, path)) {
		const char *above = rg_path_folder(pool, path);

		*copy = (struct copy){ path, rg_path_folder(pool, above),
				       rg_base64url_decode(pool, strrchr(above, '/') + 1) };
		if (copy->unit.size == SHA_DIGEST_LENGTH &&
		    has_entry(pool, path, ".terragrunt-source-version"))
			return true;
	}
	return false;
}

static bool is_unit(const struct copy *copy, const char *path)
{
	unsigned char sum[SHA_DIGEST_LENGTH];

	return SHA1((const unsigned char *)path, strlen(path), sum) &&
	       memcmp(sum, copy->unit.data, sizeof(sum)) == 0;
}

/* The path by way of the links that the variable's value goes through, or NULL. */
static const char *respell(struct rg_pool *pool, const char *path, const char *value)
{
	for (; value && *value == '/' && value[1]; value = rg_path_folder(pool, value)) {
		const char *resolved = rg_file_resolve(pool, value);

		if (resolved && resolved[1] && rg_path_contains(resolved, path))
			return rg_pool_format(pool, "%s%s", value, path + strlen(resolved));
	}
	return NULL;
}

/* Terragrunt does not resolve links, so it may know a folder by any of these names. */
static void add_spellings(struct rg_pool *pool, struct rg_list *paths,
			  const struct landmarks *landmarks, const char *path)
{
	const char *const known[] = { landmarks->checkout, landmarks->current };

	for (size_t i = 0; path && i < RG_COUNT(known); i++) {
		const char *spelling = respell(pool, path, known[i]);

		if (spelling && !rg_list_has(paths, spelling))
			rg_list_add(pool, paths, spelling);
	}
	if (path && !rg_list_has(paths, path))
		rg_list_add(pool, paths, path);
}

/* Terragrunt may have come through a link, but not through one that leads back up. */
static bool may_lead_to_unit(struct rg_pool *pool, const char *folder, const char *path)
{
	struct stat status;
	const char *target;

	if (lstat(path, &status) != 0 || !S_ISLNK(status.st_mode))
		return rg_folder_exists(path);
	target = rg_file_resolve(pool, path);
	folder = rg_file_resolve(pool, folder);
	return target && folder && !rg_path_contains(target, folder) && rg_folder_exists(target);
}

/* Queues the subfolders, and returns the unit if it is among them. */
static const char *search_folder(struct rg_pool *pool, const struct copy *copy, const char *folder,
				 struct rg_list *queue)
{
	DIR *stream = opendir(folder);
	const char *unit = NULL;
	const struct dirent *entry;

	while (stream && !unit && queue->count < MAX_SEARCHED && (entry = readdir(stream))) {
		char path[PATH_MAX];

		if (entry->d_type == DT_REG || rg_glob_match_any(holds_no_units, entry->d_name) ||
		    snprintf(path, sizeof(path), "%s/%s", folder, entry->d_name) >=
			    (int)sizeof(path))
			continue;
		if (is_unit(copy, path))
			unit = rg_pool_string(pool, path);
		else if (may_lead_to_unit(pool, folder, path))
			rg_list_add(pool, queue, rg_pool_string(pool, path));
	}
	if (stream)
		closedir(stream);
	return unit;
}

/* The download folder is the unit's own unless a variable, a flag or terragrunt.hcl moved it. */
static const char *find_unit(struct rg_pool *pool, const struct landmarks *landmarks,
			     const struct copy *copy, const char *root)
{
	struct rg_list usual = { 0 };
	struct rg_list queue = { 0 };
	const char *unit = NULL;

	add_spellings(pool, &usual, landmarks, rg_path_folder(pool, copy->downloads));
	for (size_t i = 0; i < usual.count; i++)
		if (is_unit(copy, usual.at[i]))
			return usual.at[i];
	add_spellings(pool, &queue, landmarks, root);
	add_spellings(pool, &queue, landmarks, rg_file_resolve(pool, landmarks->checkout));
	for (size_t i = 0; i < queue.count && !unit; i++)
		unit = is_unit(copy, queue.at[i]) ? queue.at[i]
						  : search_folder(pool, copy, queue.at[i], &queue);
	return unit;
}

static const char *directory_in(const char *root, const char *path)
{
	return !root ? NULL : path[strlen(root)] ? path + strlen(root) + 1 : ".";
}

/* A copy stands for its unit. The .git in a copy is that of the module's source. */
static rg_error locate_copy(struct rg_pool *pool, struct rg_folder *folder,
			    const struct landmarks *landmarks, const struct copy *copy)
{
	const char *root = find_root(pool, landmarks, copy->downloads);
	const char *unit = rg_file_resolve(pool, find_unit(pool, landmarks, copy, root));

	folder->root = root ? root : copy->path;
	if (unit)
		folder->directory = directory_in(find_root(pool, landmarks, unit), unit);
	else if (root)
		return rg_error_of(
			"this folder is Terragrunt's copy of a unit that cannot be found in the "
			"checkout; leave out TG_DOWNLOAD_DIR, TERRAGRUNT_DOWNLOAD, --download-dir "
			"and download_dir, and reach the unit without symbolic links");
	return RG_OK;
}

static rg_error locate(struct rg_pool *pool, struct rg_folder *folder,
		       const struct landmarks *landmarks)
{
	const char *root;
	struct copy copy;

	if (find_copy(pool, folder->path, &copy))
		return locate_copy(pool, folder, landmarks, &copy);
	root = find_root(pool, landmarks, folder->path);
	folder->root = root ? root : folder->path;
	folder->directory = directory_in(root, folder->path);
	return RG_OK;
}

static rg_error read_workspace(struct rg_pool *pool, struct rg_folder *folder)
{
	const struct rg_file file = rg_file_read(
		pool, rg_pool_format(pool, "%s/environment", folder->data), 4 * RG_KIB);
	const char *selected = file.data ? rg_text_trim(pool, file.data) : "";

	folder->workspace = *selected ? selected : "default";
	return file.error == ENOENT ? RG_OK : rg_error_of(file.problem);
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

static rg_error read_backend(struct rg_pool *pool, struct rg_folder *folder)
{
	const char *path = rg_pool_format(pool, "%s/terraform.tfstate", folder->data);
	const struct rg_file file = rg_file_read(pool, path, RG_MAX_SETTINGS_SIZE);
	rg_error problem = RG_OK;
	json_t *backend;
	json_t *record;

	if (!file.data || file.size == 0)
		return file.error == ENOENT ? RG_OK : rg_error_of(file.problem);
	record = rg_json_parse(pool, file.data, file.size, &problem);
	backend = json_object_get(record, "backend");
	if (has_lookalike_key(record) || has_lookalike_key(backend) ||
	    json_is_object(json_object_get(record, "state_store")))
		problem = rg_error_of(
			"is not a backend record that runnergate knows (it may need an upgrade)");
	if (!problem && rg_json_string(backend, "type") && *rg_json_string(backend, "type")) {
		folder->backend = rg_pool_string(pool, rg_json_string(backend, "type"));
		problem = rg_settings_from_json(pool, json_object_get(backend, "config"),
						&folder->settings);
	}
	return problem ? rg_error_new(pool, "%s %s; remove it and run init again", path,
				      rg_error_text(problem))
		       : RG_OK;
}

rg_error rg_folder_read(struct rg_pool *pool, struct rg_folder *folder,
			const struct rg_invocation *invocation, const struct rg_pairs *variables,
			const char *checkout)
{
	const struct landmarks landmarks = { checkout, rg_pairs_get_filled(variables, "HOME"),
					     rg_pairs_get(variables, "PWD") };
	const char *given = invocation->chdir ? invocation->chdir : ".";
	const char *data = rg_pairs_get_filled(variables, "TF_DATA_DIR");
	rg_error problem;

	*folder = (struct rg_folder){ .path = rg_file_resolve(pool, given) };
	if (!folder->path)
		return rg_file_error(pool, given);
	problem = locate(pool, folder, &landmarks);
	if (problem)
		return problem;
	folder->data = rg_folder_path(pool, folder, data ? data : ".terraform");
	if ((invocation->subcommand->traits & RG_NAMES_WORKSPACE) && invocation->operands.count > 0)
		folder->workspace = invocation->operands.at[0];
	else if (!(folder->workspace = rg_pairs_get_filled(variables, "TF_WORKSPACE")))
		problem = read_workspace(pool, folder);
	return problem ? problem : read_backend(pool, folder);
}
