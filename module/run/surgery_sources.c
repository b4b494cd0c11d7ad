/* What a surgery in the job reads. A file that it names is read once, and given from memory. */
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "loader/base/buf.h"
#include "loader/base/glob.h"
#include "loader/base/text.h"
#include "module/run/surgery.h"
#include "module/seal/files.h"
#include "module/seal/surgery.h"
#include "module/terraform/lock.h"
#include "module/terraform/overrides.h"

#define MAX_FILE (256 * RG_MIB)
#define LINK_FOLDER "/dev/shm/runnergate-XXXXXX"
#define LINK "/held.json"

struct gathering {
	struct rg_pool *pool;
	const struct rg_folder *folder;
	struct rg_surgery_sources *sources;
};

/* A path outside the checkout, such as the runner's temporary folder, differs by job. */
static const char *name_of(const struct gathering *gathering, const char *path)
{
	const char *real = rg_file_resolve(gathering->pool, path);

	return real && rg_folder_in_checkout(gathering->folder, real)
		       ? rg_folder_name(gathering->pool, gathering->folder, real)
		       : strrchr(path, '/') + 1;
}

static void remove_link(void *link)
{
	unlink(link);
	*strrchr(link, '/') = '\0';
	rmdir(link);
}

/* Terraform tells JSON from HCL by the name. NULL sets errno. */
static const char *link_as_json(struct rg_pool *pool, const char *path)
{
	char *folder = rg_pool_string(pool, LINK_FOLDER);
	char *link;

	if (!mkdtemp(folder))
		return NULL;
	link = rg_pool_format(pool, "%s" LINK, folder);
	rg_pool_adopt(pool, remove_link, link);
	return symlink(path, link) == 0 ? link : NULL;
}

static rg_error no_room(const struct gathering *gathering)
{
	return rg_error_new(gathering->pool, "cannot keep a file in memory: %s", strerror(errno));
}

static rg_error hold(const struct gathering *gathering, const char *name, struct rg_file file,
		     struct rg_memfile *memory)
{
	rg_pairs_add(gathering->pool, &gathering->sources->files, name,
		     rg_sha256(gathering->pool, file.data, file.size));
	return rg_memfile_hold(gathering->pool, memory, file.data, file.size) ? RG_OK
									      : no_room(gathering);
}

/* Replaces the argument. It is not quoted, since what names no file may be a mistyped secret. */
static rg_error hold_file(const struct gathering *gathering, const char *what,
			  const char **argument)
{
	struct rg_pool *pool = gathering->pool;
	const char *path = rg_folder_path(pool, gathering->folder, *argument);
	const struct rg_file file = rg_file_read(pool, path, MAX_FILE);
	struct rg_memfile memory;
	rg_error problem;

	if (!file.data)
		return rg_error_new(pool, "%s must be a regular file of at most 256 MiB: %s", what,
				    strerror(file.error));
	if ((problem = hold(gathering, name_of(gathering, path), file, &memory)))
		return problem;
	*argument =
		rg_text_before(pool, path, ".json") ? link_as_json(pool, memory.path) : memory.path;
	return *argument ? RG_OK : no_room(gathering);
}

static rg_error hold_input(const struct gathering *gathering)
{
	struct rg_buf input = { .pool = gathering->pool };
	struct pollfd ready = { STDIN_FILENO, POLLIN, 0 }; /* it may be set not to block */
	struct rg_memfile memory;
	rg_error problem;
	ssize_t got;

	do {
		rg_buf_reserve(&input, 64 * RG_KIB);
		got = poll(&ready, 1, -1) < 0
			      ? -1
			      : read(STDIN_FILENO, input.data + input.size, 64 * RG_KIB);
		input.size += got > 0 ? (size_t)got : 0;
	} while ((got > 0 || (got < 0 && errno == EINTR)) && input.size <= MAX_FILE);
	if (got != 0)
		return rg_error_new(gathering->pool, "cannot read standard input: %s",
				    got < 0 ? strerror(errno) : "it is over the limit of 256 MiB");
	problem = hold(gathering, "(standard input)",
		       (struct rg_file){ .data = input.data, .size = input.size }, &memory);
	if (!problem && (lseek(memory.fd, 0, SEEK_SET) != 0 || dup2(memory.fd, STDIN_FILENO) < 0))
		return no_room(gathering);
	return problem;
}

static rg_error hold_arguments(const struct gathering *gathering, struct rg_invocation *call)
{
	/* They name other code, or another state, than the request would. */
	static const char *const elsewhere[] = { "config", "from-module", "plugin-dir",
						 "state",  "state-out",	  NULL };
	struct rg_invocation held = *call;
	struct rg_pool *pool = gathering->pool;
	rg_error problem = RG_OK;

	held.flags = (struct rg_pairs){ 0 };
	for (size_t i = 0; i < call->flags.count && !problem; i++) {
		struct rg_pair flag = call->flags.at[i];

		if (rg_surgery_flag_is_file(call, &flag))
			problem = hold_file(gathering, rg_pool_format(pool, "a -%s", flag.key),
					    &flag.value);
		else if (rg_glob_match_any(elsewhere, flag.key))
			problem = rg_error_new(
				pool, "no request covers what -%s names; leave it out", flag.key);
		rg_pairs_add(pool, &held.flags, flag.key, flag.value);
	}
	if (!problem && rg_surgery_operand_is_file(call)) {
		const char *state = call->operands.at[0];

		problem = rg_text_is(state, "-")
				  ? hold_input(gathering)
				  : hold_file(gathering, "the state to push", &state);
		held.operands = (struct rg_list){ 0 };
		rg_list_add(pool, &held.operands, state);
	}
	if (!problem)
		*call = held;
	return problem;
}

/* Terraform finds such a file for itself. One that is not there counts by its absence. */
static rg_error add_found_as(const struct gathering *gathering, const char *name, const char *path)
{
	const char *hash = rg_files_hash(gathering->pool, path);

	if (hash)
		rg_pairs_add(gathering->pool, &gathering->sources->files, name, hash);
	else if (errno != ENOENT)
		return rg_file_error(gathering->pool, path);
	return RG_OK;
}

static rg_error add_found(const struct gathering *gathering, const char *name)
{
	return add_found_as(gathering, name,
			    rg_folder_path(gathering->pool, gathering->folder, name));
}

static rg_error add_variable_files(const struct gathering *gathering)
{
	struct rg_list names = { 0 };
	rg_error problem = RG_OK;

	if (!rg_file_list(gathering->pool, gathering->folder->path, &names))
		return rg_file_error(gathering->pool, gathering->folder->path);
	for (size_t i = 0; i < names.count && !problem; i++)
		if (rg_glob_match_any(rg_automatic_files, names.at[i]))
			problem = add_found(gathering, names.at[i]);
	return problem;
}

/* Terraform holds each provider to the lock file. It starts a provisioner to learn its schema. */
static rg_error add_plugins(const struct gathering *gathering, const struct rg_wrapper *wrapper)
{
	const struct rg_list provisioners = rg_overrides_provisioners(
		gathering->pool, gathering->folder, wrapper->program, &wrapper->evidence.variables);
	rg_error problem = add_found(gathering, RG_LOCK_FILE);

	for (size_t i = 0; i < provisioners.count && !problem; i++)
		problem = add_found_as(gathering, name_of(gathering, provisioners.at[i]),
				       provisioners.at[i]);
	return problem;
}

/* An init that migrates is a push of whatever the folder's old backend has. */
static rg_error add_old_backend(const struct gathering *gathering)
{
	const struct rg_folder *folder = gathering->folder;
	const char *state = rg_pairs_get_filled(&folder->settings, "path");
	const char *others = rg_pairs_get_filled(&folder->settings, "workspace_dir");
	struct rg_pool *pool = gathering->pool;
	struct rg_list workspaces = { 0 };
	rg_error problem;

	gathering->sources->hidden = rg_pairs_spell(pool, &folder->settings);
	rg_list_add(pool, &gathering->sources->hidden, folder->backend ? folder->backend : "local");
	if (folder->backend && !rg_text_is(folder->backend, "local"))
		return RG_OK;
	others = others ? others : "terraform.tfstate.d";
	problem = add_found(gathering, state ? state : "terraform.tfstate");
	if (rg_file_list(pool, rg_folder_path(pool, folder, others), &workspaces))
		for (size_t i = 0; i < workspaces.count && !problem; i++)
			problem =
				add_found(gathering, rg_pool_format(pool, "%s/%s/terraform.tfstate",
								    others, workspaces.at[i]));
	return problem;
}

rg_error rg_surgery_gather(const struct rg_wrapper *wrapper, struct rg_invocation *call,
			   struct rg_surgery_sources *sources)
{
	const struct gathering gathering = { wrapper->pool, &wrapper->folder, sources };
	const struct rg_pairs *variables = &wrapper->evidence.variables;
	rg_error problem;

	if ((problem = hold_arguments(&gathering, call)) ||
	    (problem = add_variable_files(&gathering)) ||
	    (problem = add_plugins(&gathering, wrapper)) ||
	    (rg_invocation_is(call, "init") && (problem = add_old_backend(&gathering))))
		return problem;
	for (size_t i = 0; i < variables->count; i++)
		if (rg_text_after(variables->at[i].key, "TF_VAR_"))
			rg_pairs_add(wrapper->pool, &sources->variables, variables->at[i].key,
				     variables->at[i].value);
	sources->brought = rg_requests_list(wrapper);
	sources->approval_folder = wrapper->folder.path;
	return RG_OK;
}
