/* What the steps share. */
#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "loader/base/text.h"
#include "module/broker/inside/inside.h"

#define MAX_OUTPUT (256 * RG_MIB)
#define BLOCK_SIZE 512

void rg_step_object(struct rg_step *step, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	rg_fields_add(&step->answer, "objection", rg_pool_vformat(step->pool, format, arguments));
	va_end(arguments);
}

const char *rg_step_path(const struct rg_step *step, const char *name)
{
	return rg_pool_format(step->pool, RG_CHECKOUT "/%s/%s",
			      rg_fields_get(&step->task, "directory"), name);
}

rg_error rg_step_run(const struct rg_step *step, struct rg_program program, struct rg_file *output)
{
	const char *name = program.argv[0];
	const char *path = rg_program_find(step->pool, name, RG_SANDBOX_PATH);
	struct rg_program_result result;
	struct rg_list argv = { 0 };

	if (!path)
		return rg_error_new(step->pool, "lacks the program %s; install it", name);
	rg_list_add(step->pool, &argv, path);
	for (size_t i = 1; program.argv[i]; i++)
		rg_list_add(step->pool, &argv, program.argv[i]);
	program.argv = argv.at;
	program.limit = MAX_OUTPUT;
	result = rg_program_run(step->pool, &program);
	if (result.problem)
		return result.problem;
	if (result.status != 0)
		return rg_error_new(step->pool, "%s failed: %.500s", name,
				    rg_text_trim(step->pool, result.errors));
	if (output)
		*output = rg_memfile_read(step->pool, &result.output);
	return RG_OK;
}

bool rg_step_read_call(const struct rg_step *step, const char *field,
		       struct rg_invocation *invocation)
{
	return rg_invocation_read(invocation,
				  rg_product_named(rg_fields_get(&step->task, "product")),
				  &step->task, field);
}

/* No link may lead it elsewhere, or its name would say nothing. */
rg_error rg_step_add_file(struct rg_step *step, const struct rg_member *file)
{
	const char *path = rg_pool_format(step->pool, RG_CHECKOUT "/%s", file->name);
	const char *folder = rg_path_folder(step->pool, path);
	int fd;

	if (!rg_folder_make(step->pool, folder, 0755) ||
	    !rg_text_is(rg_file_resolve(step->pool, folder), folder)) {
		rg_step_object(step, "%s is not in a plain folder of the commit", file->name);
		return RG_OK;
	}
	unlink(path);
	fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, file->executable ? 0755 : 0644);
	if (fd < 0 ||
	    !rg_file_write_all(fd, (const char *)file->content.data, file->content.size) ||
	    close(fd) != 0)
		return rg_file_error(step->pool, path);
	return RG_OK;
}

bool rg_step_read_bundle(const struct rg_step *step, struct rg_bundle *bundle)
{
	const struct rg_file file = rg_fields_flag(&step->task, "has-file")
					    ? rg_memfile_read(step->pool, &step->file)
					    : (struct rg_file){ 0 };

	return rg_bundle_read(step->pool, bundle, rg_bytes_of(file.data, file.size));
}

bool rg_step_copy(int from, int to)
{
	off_t at = 0;
	ssize_t sent;

	while ((sent = sendfile(to, from, &at, 64 * RG_MIB)) > 0)
		continue;
	return sent == 0;
}

bool rg_tree_walk(const char *root, rg_tree_visitor *visit, void *context)
{
	char path[PATH_MAX];
	char *const roots[] = { path, NULL };
	const FTSENT *entry;
	bool whole = true;
	FTS *tree;

	snprintf(path, sizeof(path), "%s", root);
	tree = fts_open(roots, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
	while (tree && (entry = fts_read(tree))) {
		if (entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR ||
		    entry->fts_info == FTS_NS)
			whole = whole && entry->fts_errno == ENOENT;
		else if (entry->fts_info != FTS_DP)
			visit(context, entry->fts_path, entry->fts_statp);
	}
	return tree && fts_close(tree) == 0 && whole;
}

static void add_size(void *context, const char *path, const struct stat *status)
{
	(void)path;
	*(int64_t *)context += (status->st_blocks + 1) * BLOCK_SIZE;
}

int64_t rg_tree_size(const char *root)
{
	int64_t size = 0;

	return rg_tree_walk(root, add_size, &size) ? size : INT64_MAX;
}
