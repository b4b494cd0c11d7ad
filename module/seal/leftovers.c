#include "module/seal/leftovers.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <unistd.h>

#include "loader/base/glob.h"
#include "loader/base/text.h"
#include "module/terraform/folder.h"

static const char *const folders[] = {
	".git", ".terraform*", ".terragrunt-cache", "terraform.tfstate.d", "__pycache__", NULL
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
	"*.log",
	".terragrunt-*-manifest",
	".terragrunt-source-version",
	".terragrunt-init-required",
	NULL,
};

/* The folder need not hold it yet. */
static const char *locate(struct rg_pool *pool, const struct rg_folder *folder, const char *path)
{
	char *whole = rg_pool_string(pool, rg_folder_path(pool, folder, path));
	const char *name = rg_pool_string(pool, strrchr(whole, '/') + 1);
	const char *parent = rg_file_resolve(pool, dirname(whole));

	return rg_pool_format(pool, "%s/%s", parent ? parent : "", name);
}

static void add_reports(struct rg_leftovers *leftovers, const char *stem)
{
	static const char *const endings[] = { "txt", "json", "md", "out" };

	for (size_t i = 0; i < RG_COUNT(endings); i++)
		rg_list_add(leftovers->pool, &leftovers->reports,
			    rg_pool_format(leftovers->pool, "%s.%s", stem, endings[i]));
}

struct rg_leftovers rg_leftovers_of(struct rg_pool *pool, const struct rg_saved *saved)
{
	const char *state = rg_text_is(saved->plan.backend, "local")
				    ? rg_pairs_get(&saved->plan.settings, "path")
				    : NULL;
	const char *plan = locate(pool, saved->folder, saved->path);
	const char *name = strrchr(plan, '/') + 1;
	struct rg_leftovers leftovers = { .pool = pool };

	rg_list_add(pool, &leftovers.paths, plan);
	rg_list_add(pool, &leftovers.paths, locate(pool, saved->folder, saved->folder->data));
	if (state) {
		state = locate(pool, saved->folder, state);
		rg_list_add(pool, &leftovers.paths, state);
		rg_list_add(pool, &leftovers.paths, rg_pool_format(pool, "%s.backup", state));
	}
	rg_list_add(pool, &leftovers.beside, saved->folder->path);
	rg_list_add(pool, &leftovers.beside, dirname(rg_pool_string(pool, plan)));
	add_reports(&leftovers, "plan");
	add_reports(&leftovers, "tfplan");
	add_reports(&leftovers, name);
	add_reports(&leftovers, rg_pool_copy(pool, name, strcspn(name, ".")));
	return leftovers;
}

/*
 * As by `tee`, under any name: the kernel grants no read lease on such a file. The SIGIO that a
 * broken lease sends is held back, like all signals once Terraform has run.
 */
static bool is_being_written(const char *path)
{
	const int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	const bool busy = fd >= 0 && fcntl(fd, F_SETLEASE, F_RDLCK) != 0 && errno == EAGAIN;

	if (fd >= 0)
		close(fd);
	return busy;
}

bool rg_leftovers_include(const struct rg_leftovers *leftovers, const char *path, bool is_folder,
			  bool far)
{
	struct rg_pool *pool = leftovers->pool;
	const char *name = strrchr(path, '/') + 1;

	if (rg_list_has(&leftovers->paths, path) ||
	    rg_glob_match_any(is_folder ? folders : files, name))
		return true;
	if (is_folder)
		return false;
	if (rg_list_has(&leftovers->reports, name) &&
	    (far || rg_list_has(&leftovers->beside, dirname(rg_pool_string(pool, path)))))
		return true;
	return (far && rg_text_is(name, ".terraform.lock.hcl")) ||
	       access(rg_seal_path(pool, path), F_OK) == 0 || is_being_written(path);
}
