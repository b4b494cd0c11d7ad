/*
 * A repository's objects, and the checkout of one commit from them. Git names each object by its
 * hash as it stores it, so what a job sends can only be what the commit holds, or of no use.
 */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "loader/base/buf.h"
#include "loader/base/text.h"
#include "module/broker/inside/inside.h"
#include "module/broker/protocol.h"

#define REPOSITORY "/tmp/git"
#define LARGE_FILES RG_OBJECTS "/lfs"
#define SHA256_LENGTH 64
#define MAX_PACK_FILES 2000
#define MAX_POINTER 1024 /* the Git LFS specification's limit */

/* With no configuration, so no hook, filter or replacement of the job's. */
static rg_error git(const struct rg_step *step, const char *folder, const char *const *argv,
		    struct rg_file *output)
{
	return rg_step_run(
		step,
		(struct rg_program){
			.argv = argv,
			.environment = RG_WORDS("GIT_DIR=" REPOSITORY, "GIT_WORK_TREE=.",
						"GIT_OBJECT_DIRECTORY=" RG_OBJECTS,
						"GIT_CONFIG_NOSYSTEM=1", "PATH=" RG_SANDBOX_PATH),
			.folder = folder,
			.input = rg_fields_flag(&step->task, "has-file") ? &step->file : NULL,
		},
		output);
}

static rg_error start_repository(const struct rg_step *step)
{
	const bool sha256 = strlen(rg_fields_get(&step->task, "commit")) == SHA256_LENGTH;

	return rg_step_run(
		step,
		(struct rg_program){
			.argv = RG_WORDS("git", "init", "-q", "--bare", "--template=",
					 sha256 ? "--object-format=sha256" : "--object-format=sha1",
					 REPOSITORY) },
		NULL);
}

static bool is_sha256(const char *text)
{
	return strlen(text) == SHA256_LENGTH && rg_text_made_of(text, RG_DIGITS "abcdef");
}

/* NULL unless the text is a pointer. A file that Git LFS never converted is its own content. */
static const char *pointed_at(struct rg_pool *pool, const char *text)
{
	const char *rest = rg_text_after(text, "version https://");
	const char *line = rest ? strstr(rest, "\noid sha256:") : NULL;
	const char *id = line ? rg_text_after(line, "\noid sha256:") : "";

	id = rg_pool_copy(pool, id, strcspn(id, "\r\n"));
	return is_sha256(id) ? id : NULL;
}

static rg_error copy_large_file(struct rg_step *step, const char *path, const char *id)
{
	const int from =
		open(rg_pool_format(step->pool, LARGE_FILES "/%s", id), O_RDONLY | O_CLOEXEC);
	const int to = from >= 0 ? open(path, O_WRONLY | O_TRUNC | O_CLOEXEC) : -1;
	rg_error problem = from < 0 || (to >= 0 && rg_step_copy(from, to))
				   ? RG_OK
				   : rg_file_error(step->pool, path);

	if (from < 0) {
		rg_fields_add(&step->answer, "large-file", path + strlen(RG_CHECKOUT "/"));
		rg_fields_add(&step->answer, "large-file", id);
	}
	if (from >= 0)
		close(from);
	if (to >= 0)
		close(to);
	return problem;
}

static rg_error fill_large_file(struct rg_step *step, const char *path)
{
	struct stat status;
	struct rg_file file;
	const char *id;

	if (lstat(path, &status) != 0)
		return rg_file_error(step->pool, path);
	if (!S_ISREG(status.st_mode) || status.st_size > MAX_POINTER)
		return RG_OK;
	file = rg_file_read(step->pool, path, MAX_POINTER);
	if (!file.data)
		return rg_error_of(file.problem);
	id = pointed_at(step->pool, file.data);
	return id ? copy_large_file(step, path, id) : RG_OK;
}

static rg_error fill_large_files(struct rg_step *step, const char *folder)
{
	struct rg_file names = { 0 };
	rg_error problem =
		git(step, folder, RG_WORDS("git", "ls-files", "-z", ":(attr:filter=lfs)"), &names);

	for (size_t at = 0; !problem && at < names.size; at += strlen(names.data + at) + 1)
		problem = fill_large_file(
			step, rg_pool_format(step->pool, "%s/%s", folder, names.data + at));
	return problem;
}

/* Each entry is "MODE ID STAGE", a tab and a path. */
static rg_error find_submodules(const struct rg_step *step, const char *folder,
				struct rg_pairs *queue)
{
	struct rg_file entries = { 0 };
	rg_error problem =
		git(step, folder, RG_WORDS("git", "ls-files", "-z", "--stage"), &entries);

	for (size_t at = 0; at < entries.size; at += strlen(entries.data + at) + 1) {
		const char *id = rg_text_after(entries.data + at, "160000 ");

		if (id)
			rg_pairs_add(
				step->pool, queue,
				rg_pool_format(step->pool, "%s/%s", folder, strchr(id, '\t') + 1),
				rg_pool_copy(step->pool, id, strcspn(id, " ")));
	}
	return problem;
}

static rg_error check_out(struct rg_step *step, struct rg_pair repository, struct rg_pairs *queue)
{
	const char *tree = rg_pool_format(step->pool, "%s^{commit}^{tree}", repository.value);
	const char *folder = repository.key;
	struct rg_file id;
	rg_error problem;

	if (!rg_folder_make(step->pool, folder, 0755))
		return rg_file_error(step->pool, folder);
	/* A folder that lacks files would have fileset() plan their destruction. */
	if (git(step, folder, RG_WORDS("git", "rev-list", "--objects", "--quiet", tree), NULL)) {
		const char *name = rg_text_after(folder, RG_CHECKOUT "/");

		rg_fields_add(&step->answer, "lacking", name ? name : "");
		rg_fields_add(&step->answer, "lacking", repository.value);
		return RG_OK;
	}
	if ((problem = git(step, folder, RG_WORDS("git", "rev-parse", tree), &id)) ||
	    (problem = git(step, folder, RG_WORDS("git", "read-tree", tree), NULL)) ||
	    (problem = git(step, folder, RG_WORDS("git", "checkout-index", "--all", "--force"),
			   NULL)) ||
	    (problem = fill_large_files(step, folder)))
		return problem;
	rg_fields_add(&step->answer, "tree", rg_text_trim(step->pool, id.data));
	return find_submodules(step, folder, queue);
}

rg_error rg_step_check_out(struct rg_step *step)
{
	rg_error problem = start_repository(step);
	struct rg_pairs queue = { 0 };

	rg_pairs_add(step->pool, &queue, RG_CHECKOUT, rg_fields_get(&step->task, "commit"));
	for (size_t i = 0; !problem && i < queue.count; i++) {
		if (i == RG_MAX_REPOSITORIES)
			return rg_error_of("takes no commit with 1,000 submodules or more");
		problem = check_out(step, queue.at[i], &queue);
	}
	return problem;
}

static void remove_file(void *context, const char *path, const struct stat *status)
{
	(void)context;
	if (S_ISREG(status->st_mode))
		unlink(path);
}

/* Each commit adds a pack, and git looks into every one. */
static bool is_store_full(const struct rg_step *step)
{
	struct rg_list packs = { 0 };

	return !rg_file_list(step->pool, RG_OBJECTS "/pack", &packs) ||
	       packs.count > MAX_PACK_FILES ||
	       rg_tree_size(RG_OBJECTS) > rg_fields_number(&step->task, "max-disk");
}

/* The objects are only a cache. Once they are over a limit, the job sends them all again. */
rg_error rg_step_find_lacking(struct rg_step *step)
{
	struct rg_buf lacking = { .pool = step->pool };
	struct rg_list lines = { 0 };
	struct rg_file listing;
	rg_error problem;

	if (rg_fields_flag(&step->task, "first-fetch") && is_store_full(step) &&
	    !rg_tree_walk(RG_OBJECTS, remove_file, NULL))
		return rg_error_of("cannot empty its store of git objects");
	if ((problem = start_repository(step)) ||
	    (problem = git(step, "/tmp",
			   RG_WORDS("git", "cat-file", "--buffer", "--batch-check=%(objecttype)"),
			   &listing)))
		return problem;
	rg_list_split(step->pool, &lines, listing.data, '\n');
	for (size_t i = 0; i < lines.count; i++) {
		const char *id = rg_text_before(step->pool, lines.at[i], " missing");

		if (id)
			rg_buf_format(&lacking, "%s\n", id);
	}
	rg_fields_add(&step->answer, "objects", rg_buf_text(&lacking));
	return RG_OK;
}

/* Without --strict, which refuses a commit whose parents are absent. */
rg_error rg_step_store_pack(struct rg_step *step)
{
	rg_error problem = start_repository(step);

	return problem ? problem
		       : git(step, "/tmp", RG_WORDS("git", "index-pack", "--stdin"), NULL);
}

rg_error rg_step_store_large_file(struct rg_step *step)
{
	const char *id = rg_sha256_fd(step->pool, step->file.fd);
	const char *draft =
		rg_pool_format(step->pool, LARGE_FILES "/.%s", rg_random_hex(step->pool, 8));
	int fd;

	if (!rg_text_is(id, rg_fields_get(&step->task, "id"))) {
		rg_step_object(
			step,
			"%s is not the content that its Git LFS pointer names; check out with "
			"`lfs: true`, or run `git lfs pull`",
			rg_fields_get(&step->task, "name"));
		return RG_OK;
	}
	fd = rg_folder_make(step->pool, LARGE_FILES, 0755)
		     ? open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)
		     : -1;
	if (fd < 0 || !rg_step_copy(step->file.fd, fd) || fsync(fd) != 0 ||
	    rename(draft, rg_pool_format(step->pool, LARGE_FILES "/%s", id)) != 0)
		return rg_file_error(step->pool, draft);
	return RG_OK;
}
