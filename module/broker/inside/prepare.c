/* Makes the Terraform folder ready: the inputs, the paths in the arguments, and the backend. */
#include <string.h>
#include <unistd.h>

#include "loader/base/glob.h"
#include "loader/base/text.h"
#include "module/broker/inputs.h"
#include "module/broker/inside/inside.h"
#include "module/seal/files.h"
#include "module/terraform/lock.h"
#include "module/terraform/place.h"

/* NULL unless it is a file in the checkout. A path that is none may be a mistyped secret. */
static const char *resolve(struct rg_step *step, const struct rg_folder *folder,
			   const struct rg_pair *flag)
{
	const char *path =
		rg_file_resolve(step->pool, rg_folder_path(step->pool, folder, flag->value));
	struct stat status;

	if (path && rg_folder_in_checkout(folder, path) && stat(path, &status) == 0 &&
	    S_ISREG(status.st_mode))
		return path;
	rg_step_object(step, "a -%s names no file of the commit or of the target's `inputs`",
		       flag->key);
	return NULL;
}

/* For `drift`, which tells by these whether the code has changed. */
static void answer_variable_file(struct rg_step *step, const struct rg_folder *folder,
				 const char *path)
{
	const char *hash = rg_files_hash(step->pool, path);

	if (hash) {
		rg_fields_add(&step->answer, "variable-file",
			      rg_folder_name(step->pool, folder, path));
		rg_fields_add(&step->answer, "variable-file", hash);
	}
}

static void answer_variable_files(struct rg_step *step, const struct rg_folder *folder)
{
	struct rg_list names = { 0 };

	if (rg_file_list(step->pool, folder->path, &names))
		for (size_t i = 0; i < names.count; i++)
			if (rg_glob_match_any(rg_variable_files, names.at[i]))
				answer_variable_file(
					step, folder,
					rg_folder_path(step->pool, folder, names.at[i]));
}

/* Files that the replayed init shares with the call are looked at twice, and refused once. */
static bool check_paths(struct rg_step *step, const struct rg_folder *folder,
			const struct rg_invocation *call, const struct rg_bundle *inputs)
{
	for (size_t i = 0; i < call->flags.count; i++) {
		const struct rg_pair *flag = &call->flags.at[i];
		const char *path;

		if (!rg_flag_names_file(flag))
			continue;
		if (!(path = resolve(step, folder, flag)))
			return false;
		if (rg_text_is(flag->key, "var-file"))
			answer_variable_file(step, folder, path);
		if (rg_text_is(flag->key, "backend-config") &&
		    rg_bundle_get(inputs, path + strlen(RG_CHECKOUT "/")).data) {
			rg_step_object(step, "-backend-config=%s must be as the commit has it",
				       flag->value);
			return false;
		}
	}
	return true;
}

static void answer_backend(struct rg_step *step, const struct rg_folder *folder,
			   const struct rg_invocation *init)
{
	struct rg_list objections = { 0 };
	const struct rg_place *place = rg_place_settle(step->pool, folder, init, &objections);

	rg_fields_add_list(&step->answer, "objection", &objections);
	rg_fields_add(&step->answer, "backend", place->backend);
	for (size_t i = 0; i < place->count; i++) {
		const struct rg_setting *setting = &place->settings[i];
		const char *const parts[] = { setting->key, setting->value, setting->source,
					      setting->secret ? "secret" : "",
					      setting->must_name ? "must-name" : "" };

		for (size_t j = 0; j < RG_COUNT(parts); j++)
			rg_fields_add(&step->answer, "setting", parts[j]);
	}
}

static rg_error write_text(const struct rg_step *step, const char *path, const char *text)
{
	return rg_file_replace(step->pool, path, text, strlen(text), 0644)
		       ? RG_OK
		       : rg_file_error(step->pool, path);
}

/* A plan is applied with the lock file that it ran with. */
static rg_error set_lock(struct rg_step *step, const struct rg_invocation *init)
{
	const char *path = rg_step_path(step, RG_LOCK_FILE);
	struct rg_lock lock = { .text = rg_fields_get(&step->task, "lock") };
	rg_error problem = lock.text ? RG_OK : rg_lock_read(step->pool, &lock, path);

	if (problem || !lock.text)
		return problem;
	if (rg_invocation_sets(init, "upgrade"))
		rg_step_object(step,
			       "-upgrade would run other providers than the commit's " RG_LOCK_FILE
			       " names; upgrade that file in a commit");
	if ((problem = write_text(step, path, lock.text)) ||
	    (problem = write_text(step, RG_FIRST_LOCK, lock.text)))
		return problem;
	return rg_step_link_providers(step);
}

/* Whatever came under these names goes: a provider could be planted, or a state kept from its file.
 */
static rg_error clear_own_names(struct rg_step *step)
{
	const char *errored = rg_step_path(step, RG_ERRORED_STATE);
	const char *data = rg_step_path(step, RG_DATA);
	struct stat status;
	rg_error problem = RG_OK;

	if (lstat(errored, &status) == 0 || lstat(data, &status) == 0)
		problem = rg_step_run(
			step, (struct rg_program){ .argv = RG_WORDS("rm", "-rf", errored, data) },
			NULL);
	return problem || mkdir(data, 0755) == 0 ? problem : rg_file_error(step->pool, data);
}

/* `field` is a path that Terraform is to work in, or to be started in. */
static void check_folder(struct rg_step *step, const char *field)
{
	const char *path = rg_fields_get(&step->task, field);

	if (path && !rg_text_is(rg_file_resolve(step->pool, path), path))
		rg_step_object(step, "the commit has no folder \"%s\"",
			       path + strlen(RG_CHECKOUT "/"));
}

rg_error rg_step_prepare(struct rg_step *step)
{
	const struct rg_folder folder = { .path = rg_fields_get(&step->task, "terraform-folder"),
					  .root = RG_CHECKOUT };
	struct rg_invocation call;
	struct rg_invocation init;
	struct rg_bundle inputs;
	struct stat status;
	rg_error problem = RG_OK;

	if (!rg_step_read_call(step, "call", &call) || !rg_step_read_call(step, "init", &init) ||
	    !rg_step_read_bundle(step, &inputs))
		return rg_error_of("gave its sandbox a malformed task");
	check_folder(step, "terraform-folder");
	check_folder(step, "starting-folder");
	if (rg_fields_get(&step->answer, "objection"))
		return RG_OK;
	for (size_t i = 0; i < inputs.count && !problem; i++)
		problem = rg_step_add_file(step, &inputs.at[i]);
	if (lstat(rg_step_path(step, "terraform.d"), &status) == 0)
		rg_step_object(step, "terraform.d would supply providers; remove it, and have the "
				     "broker's administrator add them to a mirror");
	if (problem || (problem = clear_own_names(step)))
		return problem;
	if (rg_fields_get(&step->answer, "objection") ||
	    !check_paths(step, &folder, &call, &inputs) ||
	    !check_paths(step, &folder, &init, &inputs))
		return RG_OK;
	answer_variable_files(step, &folder);
	answer_backend(step, &folder, &init);
	problem = write_text(step, rg_step_path(step, RG_DATA "/environment"),
			     rg_fields_get(&step->task, "workspace"));
	return problem ? problem : set_lock(step, &init);
}
