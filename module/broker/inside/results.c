/* What Terraform leaves: a plan and the files that it made, outputs, and a state that is unsaved.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "loader/base/glob.h"
#include "loader/base/text.h"
#include "module/broker/inputs.h"
#include "module/broker/inside/inside.h"
#include "module/broker/protocol.h"
#include "module/plan/description.h"
#include "module/run/wrapper.h"

#define RESCUED RG_WORKSPACE "/" RG_ERRORED_STATE

rg_error rg_step_describe_plan(struct rg_step *step)
{
	struct rg_invocation call;
	struct rg_plan plan;
	rg_error problem = rg_step_read_call(step, "call", &call)
				   ? rg_wrapper_parse_plan(step->pool, &plan, &call,
							   rg_memfile_read(step->pool, &step->file))
				   : rg_error_of("has a malformed task");

	if (!problem)
		rg_description_write(&plan, &step->answer);
	return problem;
}

/* The file is the answer to `output -json`. What cannot be read is not harmless. */
rg_error rg_step_find_sensitive(struct rg_step *step)
{
	const struct rg_file file = rg_memfile_read(step->pool, &step->file);
	json_t *outputs = rg_json_parse_prose(step->pool, file.data, file.size, NULL);
	struct rg_invocation call;
	bool harmless = outputs && rg_step_read_call(step, "call", &call);
	const char *name;
	json_t *output;

	json_object_foreach(outputs, name, output)
		if (harmless && (call.operands.count == 0 || rg_text_is(call.operands.at[0], name)))
			harmless = json_is_false(json_object_get(output, "sensitive"));
	rg_fields_add_flag(&step->answer, "harmless", harmless);
	return RG_OK;
}

struct collection {
	const char *data; /* the data folder, with a last "/" */
	struct timespec mark;
	struct rg_buf bundle;
	size_t count;
	bool failed;
};

static bool is_later(struct timespec a, struct timespec b)
{
	return a.tv_sec != b.tv_sec ? a.tv_sec > b.tv_sec : a.tv_nsec > b.tv_nsec;
}

/* Of the data folder, only what is inside a downloaded module. */
static bool is_carried(const struct collection *collection, const char *path)
{
	const char *name = path + strlen(RG_CHECKOUT "/");
	const char *in_data = rg_text_after(path, collection->data);

	return (!in_data || rg_glob_match("modules/*/*", in_data)) && rg_path_is_plain(name) &&
	       !rg_file_steers_terraform(name) && !rg_glob_match_any(rg_variable_files, name);
}

static void collect_file(void *context, const char *path, const struct stat *status)
{
	struct collection *collection = context;
	const char *name = path + strlen(RG_CHECKOUT "/");
	struct rg_pool scratch = { 0 };
	struct rg_file file;

	if (collection->failed || !S_ISREG(status->st_mode) ||
	    !is_later(status->st_ctim, collection->mark) || !is_carried(collection, path))
		return;
	file = rg_file_read(&scratch, path, RG_MAX_INPUTS);
	if (file.data)
		rg_bundle_add(&collection->bundle,
			      (struct rg_member){ name, rg_bytes_of(file.data, file.size),
						  status->st_mode & S_IXUSR });
	collection->failed = !file.data || collection->bundle.size > RG_MAX_INPUTS ||
			     ++collection->count > RG_MAX_MEMBERS;
	rg_pool_release(&scratch);
}

/* The regular files that the plan made, such as an archive, go into the step's file. */
rg_error rg_step_collect(struct rg_step *step)
{
	struct collection collection = { rg_pool_format(
						 step->pool, "%s/" RG_DATA "/",
						 rg_fields_get(&step->task, "terraform-folder")),
					 .bundle.pool = step->pool };
	struct rg_bytes bundle;
	struct stat mark;

	if (lstat(RG_MARK, &mark) != 0)
		return rg_file_error(step->pool, RG_MARK);
	collection.mark = mark.st_ctim;
	if (!rg_tree_walk(RG_CHECKOUT, collect_file, &collection) || collection.failed)
		return rg_error_of("made files that cannot be read, or over 200 MiB or 100,000 of "
				   "them; have it write to /tmp what apply does not need");
	bundle = rg_bundle_bytes(&collection.bundle);
	return rg_file_write_all(step->file.fd, (const char *)bundle.data, bundle.size)
		       ? RG_OK
		       : rg_error_of(strerror(errno));
}

/* Over the commit's file, if the plan rewrote that: the plan holds the new one's hash. */
rg_error rg_step_restore(struct rg_step *step)
{
	struct rg_bundle generated;
	rg_error problem =
		rg_step_read_bundle(step, &generated) ? RG_OK : rg_error_of("has a malformed task");

	for (size_t i = 0; i < generated.count && !problem; i++)
		problem = rg_step_add_file(step, &generated.at[i]);
	return problem;
}

static bool is_state(const char *path)
{
	struct stat status;

	return lstat(path, &status) == 0 && S_ISREG(status.st_mode) && status.st_size > 0;
}

static bool hand_over_state(const struct rg_step *step)
{
	const int fd = open(RESCUED, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);

	return fd >= 0 && rg_step_copy(fd, step->file.fd) && fsync(step->file.fd) == 0;
}

/* An unsaved state stays, unless the step has a file for it. This may be cut short, and run again.
 */
rg_error rg_step_empty(struct rg_step *step)
{
	const bool saves_state = rg_fields_get(&step->task, "directory") != NULL;
	const char *errored = saves_state ? rg_step_path(step, RG_ERRORED_STATE) : NULL;
	rg_error problem = rg_step_run(
		step, (struct rg_program){ .argv = RG_WORDS("chmod", "-R", "u+rwX", RG_WORKSPACE) },
		NULL);
	bool rescued;

	if (!problem && errored && is_state(errored) && rename(errored, RESCUED) != 0)
		problem = rg_file_error(step->pool, errored);
	if (problem)
		return problem;
	rescued = saves_state && is_state(RESCUED);
	if (rescued && rg_fields_flag(&step->task, "has-file")) {
		if (!hand_over_state(step))
			return rg_file_error(step->pool, RG_ERRORED_STATE);
		rescued = false;
	}
	rg_fields_add_flag(&step->answer, "errored", rescued);
	return rg_step_run(
		step,
		(struct rg_program){ .argv = RG_WORDS("find", RG_WORKSPACE, "-mindepth", "1", "!",
						      "-path", rescued ? RESCUED : RG_WORKSPACE,
						      "-delete") },
		NULL);
}
