#include "module/seal/surroundings.h"

#include <errno.h>

#include "loader/base/glob.h"
#include "loader/base/text.h"
#include "module/seal/tree.h"
#include "module/terraform/overrides.h"

#define MAX_LISTED 20

struct check {
	struct rg_course *course;
	const struct rg_saved *saved;
	struct rg_pool *pool;
	size_t findings;
};

static void find(struct check *check, const char *name, const char *what)
{
	if (++check->findings <= MAX_LISTED)
		rg_course_refuse(check->course, "file", "%s %s", name, what);
}

static void check_sealed(struct check *check, json_t *files, bool needed)
{
	const char *name;
	json_t *sealed;

	json_object_foreach(files, name, sealed) {
		const char *hash = rg_tree_hash(
			check->pool, rg_folder_path(check->pool, check->saved->folder, name));

		if (!hash && errno == ENOENT && needed)
			find(check, name,
			     "was there at plan time and is missing; run init, carry it along with "
			     "the plan, or list it under the target's `ignore`");
		else if ((hash || errno != ENOENT) && !rg_text_is(hash, json_string_value(sealed)))
			find(check, name, "has changed since the plan was sealed");
	}
}

static bool is_sealed(const struct check *check, const char *path)
{
	const char *name = rg_folder_name(check->pool, check->saved->folder, path);
	const json_t *body = check->saved->seal.body;

	return json_object_get(json_object_get(body, "files"), name) ||
	       json_object_get(json_object_get(body, "other_files"), name);
}

static void check_new(struct check *check, const char *path, const char *what)
{
	const struct rg_folder *folder = check->saved->folder;

	if (!is_sealed(check, path) &&
	    !rg_tree_ignores(check->pool, folder, check->course->decision.target, path))
		find(check, rg_folder_name(check->pool, folder, path), what);
}

static void check_folder(struct check *check)
{
	/* OpenTofu takes `encryption` blocks, which run commands, from the folder and not the plan.
	 */
	static const char *const read_anew[] = { "*.auto.tfvars",
						 "*.auto.tfvars.json",
						 "terraform.tfvars",
						 "terraform.tfvars.json",
						 "*.tf",
						 "*.tf.json",
						 "*.tofu",
						 "*.tofu.json",
						 NULL };
	const struct rg_saved *saved = check->saved;
	const struct rg_list provisioners = rg_overrides_provisioners(
		check->pool, saved->folder, saved->program, &check->course->request->variables);
	struct rg_list names = { 0 };

	if (!rg_file_list(check->pool, saved->folder->path, &names))
		find(check, ".", "cannot be listed");
	for (size_t i = 0; i < names.count; i++)
		if (rg_glob_match_any(read_anew, names.at[i]))
			check_new(check, rg_folder_path(check->pool, saved->folder, names.at[i]),
				  "was not there at plan time, and Terraform would read it; remove "
				  "it");
	for (size_t i = 0; i < provisioners.count; i++)
		check_new(check, provisioners.at[i],
			  "is not sealed, and Terraform would run it as a provisioner; remove it");
}

static bool is_kept(const struct check *check, const char *variable)
{
	return rg_glob_match_any(check->course->decision.target->keep_env.at,
				 rg_pool_format(check->pool, "TF_VAR_%s", variable));
}

static void refuse_value(struct check *check, const char *variable)
{
	rg_course_refuse(check->course, "variable",
			 "%.64s is not fixed by the plan, so its value was not reviewed; if it is "
			 "meant to be given anew, add `keep-env TF_VAR_%.64s` to the target",
			 variable, variable);
}

/* Terraform itself refuses another value for a variable that the plan fixes. */
static void check_variables(struct check *check)
{
	const struct rg_pairs *flags = &check->saved->invocation->flags;
	const struct rg_plan *plan = &check->saved->plan;
	struct rg_pool *pool = check->pool;
	struct rg_pair given;

	for (size_t i = 0; i < plan->ephemeral.count; i++)
		if (rg_pairs_get(&check->course->request->variables,
				 rg_pool_format(pool, "TF_VAR_%s", plan->ephemeral.at[i])) &&
		    !is_kept(check, plan->ephemeral.at[i]))
			refuse_value(check, plan->ephemeral.at[i]);
	for (size_t i = 0; i < flags->count; i++) {
		const char *value = flags->at[i].value;
		const char *file = rg_text_is(flags->at[i].key, "var-file")
					   ? rg_folder_path(pool, check->saved->folder, value)
					   : NULL;

		if (file && !((file = rg_file_resolve(pool, file)) && is_sealed(check, file)))
			find(check, value, "is not sealed, so -var-file may not name it");
		if (rg_text_is(flags->at[i].key, "var") && rg_pair_parse(pool, value, &given) &&
		    !rg_plan_fixes(plan, given.key) && !is_kept(check, given.key))
			refuse_value(check, given.key);
	}
}

void rg_surroundings_check(struct rg_course *course)
{
	struct check check = { course, course->request->saved, course->pool, 0 };

	check_sealed(&check, json_object_get(check.saved->seal.body, "files"), true);
	check_sealed(&check, json_object_get(check.saved->seal.body, "other_files"), false);
	check_folder(&check);
	check_variables(&check);
	if (check.findings > MAX_LISTED)
		rg_course_refuse(course, "file", "and %zu more", check.findings - MAX_LISTED);
}
