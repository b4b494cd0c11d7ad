/* Walks the files of a folder, passing over those that a pipeline leaves and no apply reads. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "loader/base/glob.h"
#include "loader/base/text.h"
#include "module/seal/files.h"
#include "module/seal/request.h"

#define MAX_LINKS 40 /* as in the kernel */

static const char *const folders[] = {
	".git", ".terraform", ".terragrunt-cache", "terraform.tfstate.d", "__pycache__", NULL
};

static const char *const files[] = {
	".git",
	"*.tfstate",
	"*.tfstate.backup",
	"*.tfstate.*.backup",
	".*.lock.info",
	"*.tfplan",
	"*.seal",
	"*.approval",
	RG_REQUEST_FILES,
	".terragrunt-*-manifest",
	".terragrunt-source-version",
	".terragrunt-init-required",
	"gha-creds-*.json",
	NULL,
};

struct progress {
	const struct rg_walk *walk;
	struct rg_pool pool;
	struct rg_list excluded; /* the plan, the state and the data folder */
	struct rg_list beside;	 /* the folders where pipelines write about the plan */
	struct rg_list stems;	 /* what they call such files */
	struct rg_pairs queue;	 /* a folder's name in the seal, and its path */
	struct rg_map seen;
	bool ended;
};

/* The folder need not hold it yet. */
static const char *locate(struct rg_pool *pool, const struct rg_folder *folder, const char *path)
{
	const char *whole = rg_folder_path(pool, folder, path);
	const char *parent = rg_file_resolve(pool, rg_path_folder(pool, whole));

	return rg_pool_format(pool, "%s%s", parent ? parent : "", strrchr(whole, '/'));
}

static void find_own_files(struct progress *progress, const struct rg_saved_plan *saved)
{
	struct rg_pool *pool = &progress->pool;
	const char *state = rg_text_is(saved->plan.backend, "local")
				    ? rg_pairs_get(&saved->plan.settings, "path")
				    : NULL;
	const char *data = rg_file_resolve(pool, saved->folder->data);
	const char *plan = locate(pool, saved->folder, saved->path);
	const char *name = strrchr(plan, '/') + 1;

	rg_list_add(pool, &progress->excluded, plan);
	/* A data folder that holds the configuration would hide it. */
	if (data && !rg_path_contains(data, saved->folder->path))
		rg_list_add(pool, &progress->excluded, data);
	if (state) {
		state = locate(pool, saved->folder, state);
		rg_list_add(pool, &progress->excluded, state);
		rg_list_add(pool, &progress->excluded, rg_pool_format(pool, "%s.backup", state));
	}
	rg_list_add(pool, &progress->beside, saved->folder->path);
	rg_list_add(pool, &progress->beside, rg_path_folder(pool, plan));
	rg_list_add(pool, &progress->stems, "plan");
	rg_list_add(pool, &progress->stems, "tfplan");
	rg_list_add(pool, &progress->stems, name);
	rg_list_add(pool, &progress->stems, rg_pool_copy(pool, name, strcspn(name, ".")));
}

/*
 * As by `tee`, under any name: the kernel grants no read lease on such a file. main() ignores the
 * SIGIO that a broken lease sends.
 */
static bool is_being_written(const char *path)
{
	const int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	const bool busy = fd >= 0 && fcntl(fd, F_SETLEASE, F_RDLCK) != 0 && errno == EAGAIN;

	if (fd >= 0)
		close(fd);
	return busy;
}

static bool exists(struct rg_pool *pool, const char *start, const char *rest)
{
	return access(rg_pool_format(pool, "%s%s", start, rest), F_OK) == 0;
}

/* The checkout's root, or the folder of another root module. */
static bool may_hold_reports(const struct progress *progress, struct rg_pool *pool,
			     const char *folder)
{
	struct rg_list names = { 0 };
	bool found = rg_text_is(folder, progress->walk->inputs->saved->folder->root);

	if (!found && rg_file_list(pool, folder, &names))
		for (size_t i = 0; i < names.count; i++)
			found |= rg_glob_match_any(rg_configuration_files, names.at[i]);
	return found;
}

/* The text of this plan or another, unless the configuration reads a file of that name. */
static bool is_report(const struct progress *progress, struct rg_pool *pool, const char *path)
{
	static const char *const endings[] = { ".txt", ".json", ".md", ".out" };
	const char *stem = NULL;

	for (size_t i = 0; !stem && i < RG_COUNT(endings); i++)
		stem = rg_text_before(pool, path, endings[i]);
	if (!stem || rg_map_get(progress->walk->named, path))
		return false;
	return exists(pool, stem, ".seal") || exists(pool, stem, ".tfplan.seal") ||
	       (rg_list_has(&progress->stems, strrchr(stem, '/') + 1) &&
		(rg_list_has(&progress->beside, rg_path_folder(pool, path)) ||
		 (progress->walk->far &&
		  may_hold_reports(progress, pool, rg_path_folder(pool, path)))));
}

static bool is_others_lock(const struct rg_walk *walk, struct rg_pool *pool, const char *path)
{
	const char *folder = rg_text_before(pool, path, "/.terraform.lock.hcl");

	return folder && (walk->far || (walk->in_module &&
					!rg_text_is(folder, walk->inputs->saved->folder->path)));
}

static bool is_draft(const char *name)
{
	const char *rest = rg_text_after(name, RG_DRAFT_PREFIX);

	return rest && rg_text_made_of(rest, RG_ALPHANUMERIC);
}

static bool is_left_out(const struct progress *progress, struct rg_pool *pool, const char *path,
			bool is_folder)
{
	const char *name = strrchr(path, '/') + 1;

	if (rg_list_has(&progress->excluded, path) ||
	    rg_walk_ignores(pool, progress->walk->inputs, path))
		return true;
	if (is_folder)
		return rg_glob_match_any(folders, name);
	return rg_glob_match_any(files, name) || is_draft(name) ||
	       is_others_lock(progress->walk, pool, path) || exists(pool, path, ".seal") ||
	       is_being_written(path);
}

bool rg_walk_ignores(struct rg_pool *pool, const struct rg_seal_inputs *inputs, const char *path)
{
	const struct rg_folder *folder = inputs->saved->folder;
	const struct rg_list *globs = &inputs->target->ignore;
	const char *from_root;

	if (globs->count == 0)
		return false;
	from_root = rg_text_after(path, rg_pool_format(pool, "%s/", folder->root));
	return rg_glob_match_any(globs->at, rg_folder_name(pool, folder, path)) ||
	       (from_root && rg_glob_match_any(globs->at, from_root));
}

void rg_walk_links(struct rg_pool *pool, const struct rg_folder *folder, const char *path,
		   struct rg_list *links)
{
	struct rg_list paths = { 0 };
	char target[PATH_MAX];

	rg_list_add(pool, &paths, path);
	for (size_t i = 0; i < paths.count && i < MAX_LINKS; i++) {
		for (const char *at = paths.at[i]; strlen(at) > 1; at = rg_path_folder(pool, at)) {
			const ssize_t size = readlink(at, target, sizeof(target));
			const char *link = size > 0 ? locate(pool, folder, at) : NULL;

			if (!link)
				continue;
			if (rg_folder_in_checkout(folder, link))
				rg_list_add(pool, links, link);
			rg_list_add(pool, &paths,
				    rg_pool_format(pool, "%s/%.*s",
						   *target == '/' ? "" : rg_path_folder(pool, link),
						   (int)size, target));
		}
	}
}

static void enqueue(struct progress *progress, const char *name, const char *path)
{
	struct rg_pool *pool = &progress->pool;

	if (rg_map_get(&progress->seen, path))
		return;
	path = rg_pool_string(pool, path);
	rg_map_put(pool, &progress->seen, path, progress);
	rg_pairs_add(pool, &progress->queue, rg_pool_string(pool, name), path);
}

static void report(struct progress *progress, struct rg_pool *pool, struct rg_entry entry)
{
	if (!progress->ended && !progress->walk->visit(progress->walk->context, pool, &entry))
		progress->ended = true;
}

/* Any link on the way could be turned to another folder. */
static void follow(struct progress *progress, struct rg_pool *pool, const char *name,
		   const char *path)
{
	const struct rg_folder *folder = progress->walk->inputs->saved->folder;
	const char *target = rg_file_resolve(pool, path);
	struct rg_list links = { 0 };

	report(progress, pool, (struct rg_entry){ .name = name, .path = path, .is_link = true });
	rg_walk_links(pool, folder, path, &links);
	for (size_t i = 0; i < links.count; i++)
		if (!rg_text_is(links.at[i], path) &&
		    !is_left_out(progress, pool, links.at[i], true))
			report(progress, pool,
			       (struct rg_entry){ rg_folder_name(pool, folder, links.at[i]),
						  links.at[i], true, false });
	if (target && rg_folder_in_checkout(folder, target) &&
	    !is_left_out(progress, pool, target, true))
		enqueue(progress, rg_folder_name(pool, folder, target), target);
}

static void visit(struct progress *progress, struct rg_pool *pool, const char *name,
		  const char *path)
{
	struct stat link;
	struct stat status;

	if (lstat(path, &link) != 0 || stat(path, &status) != 0 ||
	    is_left_out(progress, pool, path, S_ISDIR(status.st_mode)))
		return;
	if (S_ISDIR(link.st_mode))
		enqueue(progress, name, path);
	else if (S_ISDIR(status.st_mode))
		follow(progress, pool, name, path);
	else if (S_ISREG(status.st_mode))
		report(progress, pool,
		       (struct rg_entry){ name, path, false,
					  rg_glob_match("*.log", path) ||
						  is_report(progress, pool, path) });
}

/* The Terraform folder's own files have the same names, from wherever it is reached. */
static const char *name_below(struct rg_pool *pool, const struct rg_folder *folder,
			      struct rg_pair parent, const char *name)
{
	if (rg_text_is(parent.key, "."))
		return name;
	if (rg_text_made_of(parent.key, "./") && rg_folder_in_checkout(folder, parent.value))
		return rg_folder_name(pool, folder,
				      rg_pool_format(pool, "%s/%s", parent.value, name));
	return rg_pool_format(pool, "%s/%s", parent.key, name);
}

/* Returns an errno value. */
static int visit_folder(struct progress *progress, struct rg_pair parent)
{
	const struct rg_folder *folder = progress->walk->inputs->saved->folder;
	struct rg_pool listing = { 0 };
	struct rg_list names = { 0 };
	const int error = rg_file_list(&listing, parent.value, &names) ? 0 : errno;

	for (size_t i = 0; i < names.count && !progress->ended; i++) {
		struct rg_pool pool = { 0 };

		visit(progress, &pool, name_below(&pool, folder, parent, names.at[i]),
		      rg_pool_format(&pool, "%s/%s", parent.value, names.at[i]));
		rg_pool_release(&pool);
	}
	rg_pool_release(&listing);
	return error;
}

rg_error rg_walk_run(const struct rg_walk *walk, const char *name, const char *path)
{
	struct progress progress = { .walk = walk };
	struct rg_pool *pool = walk->inputs->pool;
	rg_error problem = RG_OK;

	find_own_files(&progress, walk->inputs->saved);
	visit(&progress, &progress.pool, name, path);
	for (size_t i = 0; i < progress.queue.count && !progress.ended; i++) {
		const int error = visit_folder(&progress, progress.queue.at[i]);

		if (error != 0 && error != ENOENT && !problem)
			problem = rg_error_of(
				rg_file_failure(pool, progress.queue.at[i].value, error).problem);
	}
	rg_pool_release(&progress.pool);
	return problem;
}
