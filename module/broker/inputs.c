#include "module/broker/inputs.h"

#include <string.h>

#include "loader/base/glob.h"
#include "loader/base/keyword.h"
#include "loader/base/text.h"
#include "module/broker/bundle.h"
#include "module/run/environment.h"
#include "module/terraform/lock.h"
#include "module/terraform/place.h"

/* clang-format off */
/* Left out: those that evaluate what the job says, or that take a state or a folder from it. */
static const char *const subcommands[] = {
	"init", "validate", "modules", "plan", "apply", "destroy", "show", "output", "graph",
	"providers", "providers schema",
	"state identities", "state list", "state pull", "state show",
	"workspace list", "workspace select", "workspace new", "workspace delete",
	"force-unlock", "import", "refresh", "taint", "untaint",
	"state mv", "state replace-provider", "state rm",
	NULL,
};

/* These name no file and no address, and add no change to a plan. */
static const char *const plain_flags[] = {
	"no-color", "compact-warnings", "concise", "consolidate-warnings", "consolidate-errors",
	"deprecation", "json", "raw", "input", "lock", "lock-timeout", "parallelism",
	"detailed-exitcode", "auto-approve", "refresh-only", "suppress-forget-errors",
	"get", "reconfigure", "upgrade", "lockfile", "ignore-remote-version", "no-tests",
	"draw-cycles", "type", "module-depth", "verbose", "format", "id",
	"or-create", "force", "dry-run", "allow-missing",
	NULL,
};

/* Flags that only say what Terraform does anyway. */
static const char *const defaults[] = {
	"backend=true", "cloud=true", "refresh=true", "destroy=false", "minimal-refresh=false",
	"show-sensitive=false", "migrate-state=false", "force-copy=false", "out=", "backend-config=",
	NULL,
};
/* clang-format on */

static const struct input_flag {
	const char *name;
	const char *input; /* that admits it */
	bool names_file;
} input_flags[] = {
	{ "var-file", "-var-file", true },	{ "destroy", "-destroy", false },
	{ "target", "-target", false },		{ "target-file", "-target", true },
	{ "exclude", "-exclude", false },	{ "exclude-file", "-exclude", true },
	{ "replace", "-replace", false },	{ "invoke", "-invoke", false },
	{ "refresh", "-refresh=false", false }, { "minimal-refresh", "-refresh=false", false },
};

struct check {
	struct rg_pool *pool;
	const struct rg_target *target;
	const struct rg_invocation *invocation;
	struct rg_list *objections;
};

RG_PRINTF(2, 3) static void object(const struct check *check, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	rg_list_add(check->pool, check->objections,
		    rg_pool_vformat(check->pool, format, arguments));
	va_end(arguments);
}

static const struct input_flag *find_input_flag(const struct rg_pair *flag)
{
	return rg_keyword_find(RG_KEYWORDS(input_flags), flag->key);
}

static bool is_default(struct rg_pool *pool, const struct rg_pair *flag)
{
	return rg_glob_match_any(defaults, rg_pool_format(pool, "%s=%s", flag->key, flag->value));
}

bool rg_flag_names_file(const struct rg_pair *flag)
{
	const struct input_flag *known = find_input_flag(flag);

	return known ? known->names_file
		     : rg_text_is(flag->key, "backend-config") && *flag->value &&
			       !strchr(flag->value, '=');
}

/* Terraform trims nothing from the name. What is no name may be a mistyped secret. */
const char *rg_flag_variable(struct rg_pool *pool, const struct rg_pair *flag)
{
	struct rg_pair given;

	if (!rg_text_is(flag->key, "var") || !rg_pair_parse(pool, flag->value, &given) ||
	    !rg_text_made_of(given.key, RG_ALPHANUMERIC "_-"))
		return NULL;
	return rg_pool_format(pool, RG_VARIABLE_PREFIX "%s", given.key);
}

/* A glob admits one kind of input, which its start tells. With NULL, those for files. */
static struct rg_list select_globs(struct rg_pool *pool, const struct rg_target *target,
				   const char *start)
{
	struct rg_list globs = { 0 };

	for (size_t i = 0; i < target->inputs.count; i++) {
		const char *glob = target->inputs.at[i];

		if (start ? rg_text_after(glob, start) != NULL
			  : *glob != '-' && !rg_text_after(glob, RG_VARIABLE_PREFIX))
			rg_list_add(pool, &globs, glob);
	}
	return globs;
}

struct rg_list rg_inputs_variables(struct rg_pool *pool, const struct rg_target *target)
{
	return select_globs(pool, target, RG_VARIABLE_PREFIX);
}

struct rg_list rg_inputs_files(struct rg_pool *pool, const struct rg_target *target)
{
	return select_globs(pool, target, NULL);
}

static void require_input(const struct check *check, const char *input)
{
	const struct rg_list globs =
		select_globs(check->pool, check->target, *input == '-' ? "-" : RG_VARIABLE_PREFIX);

	if (!rg_glob_match_any(globs.at, input))
		object(check,
		       "%.100s is not an input of %s; leave it out, or have `inputs %.100s` added "
		       "to the target",
		       input, check->target->name, input);
}

static void check_variable(const struct check *check, const struct rg_pair *flag)
{
	const char *name = rg_flag_variable(check->pool, flag);

	if (!name)
		object(check, "a -var is not NAME=VALUE");
	else if (!rg_glob_match_any(check->target->keep_env.at, name))
		require_input(check, name);
}

static bool backend_names(const struct rg_backend *backend, const char *key)
{
	return rg_pairs_get(&backend->settings, rg_backend_key(key)) != NULL;
}

/* The place has the values checked. An empty one would take the commit's setting away unseen. */
static void check_backend_setting(const struct check *check, const char *argument)
{
	struct rg_pairs settings = { 0 };

	if (rg_settings_from_argument(check->pool, argument, &settings) || settings.count == 0)
		object(check, "a -backend-config is neither a file nor a setting with a value");
	for (size_t i = 0; i < settings.count; i++)
		if (!backend_names(&check->target->backend, settings.at[i].key))
			object(check,
			       "-backend-config sets %.64s, which the target's `backend` line does "
			       "not name; name it there, or set it in a file of the commit",
			       settings.at[i].key);
}

/* A plan is a file of the job's, so a broker knows it by its last name alone. */
static void check_plan_name(const struct check *check, const char *name)
{
	if (!rg_path_is_plain(name) || strchr(name, '/'))
		object(check, "the plan's path does not end in a file's name");
}

static void check_flag(const struct check *check, const struct rg_pair *flag)
{
	const struct input_flag *input = find_input_flag(flag);

	if (rg_glob_match_any(plain_flags, flag->key) || is_default(check->pool, flag))
		return;
	if (input)
		require_input(check, input->input);
	else if (rg_text_is(flag->key, "var"))
		check_variable(check, flag);
	else if (rg_text_is(flag->key, "out"))
		check_plan_name(check, flag->value);
	else if (rg_text_is(flag->key, "backend-config") && !rg_flag_names_file(flag))
		check_backend_setting(check, flag->value);
	else if (!rg_flag_names_file(flag) && !(rg_text_is(flag->key, "show-sensitive") &&
						check->invocation->subcommand->action == RG_READ))
		object(check, "a broker does not take -%s; leave it out", flag->key);
}

void rg_inputs_check_call(struct rg_pool *pool, const struct rg_target *target,
			  const struct rg_invocation *invocation, struct rg_list *objections)
{
	const struct check check = { pool, target, invocation, objections };

	if (invocation->help || invocation->chdir ||
	    !rg_glob_match_any(subcommands, invocation->subcommand->name) ||
	    (rg_invocation_is(invocation, "validate") && invocation->operands.count > 0)) {
		object(&check, "a broker does not run this `%s`", invocation->subcommand->name);
		return;
	}
	if (rg_invocation_is(invocation, "destroy"))
		require_input(&check, "-destroy");
	if (rg_invocation_plan(invocation))
		check_plan_name(&check, rg_invocation_plan(invocation));
	for (size_t i = 0; i < invocation->flags.count; i++)
		check_flag(&check, &invocation->flags.at[i]);
}

bool rg_call_prints_secrets(const struct rg_invocation *invocation)
{
	return rg_invocation_is(invocation, "state pull") ||
	       rg_invocation_sets(invocation, "show-sensitive") ||
	       (rg_invocation_sets(invocation, "json") &&
		(rg_invocation_is(invocation, "show") ||
		 rg_invocation_is(invocation, "state show")));
}

/* An address may hold a secret as its key. */
void rg_call_label_inputs(struct rg_pool *pool, const struct rg_invocation *invocation,
			  struct rg_list *labels)
{
	for (size_t i = 0; i < invocation->flags.count; i++) {
		const struct rg_pair *flag = &invocation->flags.at[i];
		const struct input_flag *input = find_input_flag(flag);
		const char *variable = rg_flag_variable(pool, flag);

		if (rg_flag_names_file(flag))
			rg_list_add(pool, labels,
				    rg_pool_format(pool, "-%s=%s", flag->key, flag->value));
		else if (variable)
			rg_list_add(pool, labels,
				    rg_pool_format(pool, "-var %s",
						   variable + strlen(RG_VARIABLE_PREFIX)));
		else if (input && !is_default(pool, flag))
			rg_list_add(pool, labels, input->input);
		else if (rg_text_is(flag->key, "backend-config") && !is_default(pool, flag))
			rg_list_add(pool, labels,
				    rg_pool_format(pool, "-backend-config %.*s",
						   (int)strcspn(flag->value, "="), flag->value));
	}
}

bool rg_inputs_admit_file(const struct rg_list *globs, const struct rg_folder *folder,
			  const char *name)
{
	struct rg_pool pool = { 0 };
	const char *path = rg_pool_format(&pool, "%s/%s", folder->root, name);
	const bool admitted = !rg_file_steers_terraform(name) &&
			      (rg_glob_match_any(globs->at, name) ||
			       rg_glob_match_any(globs->at, rg_folder_name(&pool, folder, path)));

	rg_pool_release(&pool);
	return admitted;
}

bool rg_file_steers_terraform(const char *name)
{
	static const char *const names[] = { RG_LOCK_FILE, "*.tfstate",	   "terraform-provi*",
					     "*.tftest.*", "*.tofutest.*", NULL };
	static const char *const paths[] = { "terraform.d/*", "*/terraform.d/*", NULL };
	const char *last = basename(name);

	return rg_glob_match_any(rg_configuration_files, last) || rg_glob_match_any(names, last) ||
	       rg_glob_match_any(paths, name);
}

bool rg_variable_may_travel(const char *name)
{
	static const char *const steering[] = { "*_PROXY", "*_proxy", "TF_PLUGIN_*", "TERRAFORM_*",
						"TOFU_*",  "XDG_*",   "GIT_*",	     NULL };

	return rg_text_made_of(name, RG_ALPHANUMERIC "_-.") && !rg_environment_is_reserved(name) &&
	       (rg_text_after(name, RG_VARIABLE_PREFIX) || !rg_glob_match_any(steering, name));
}
