/* Makes a workspace ready for Terraform: the program, the inputs, and the two halves of init. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "loader/base/text.h"
#include "loader/base/trusted.h"
#include "module/broker/monitor/monitor.h"
#include "module/platform/output.h"
#include "module/seal/files.h"

#define MAX_SECRET (64 * RG_KIB)
#define MAX_INIT_OUTPUT RG_MIB
#define UNLISTABLE 0300 /* so that a run finds only the providers whose hash it knows */

const char *rg_checkout_path(struct rg_pool *pool, const char *directory)
{
	if (rg_text_is(directory, "."))
		return RG_CHECKOUT;
	return rg_path_is_plain(directory) ? rg_pool_format(pool, RG_CHECKOUT "/%s", directory)
					   : NULL;
}

/* path.cwd is the folder in which -chdir was given. */
struct rg_task rg_workspace_run_task(const struct rg_monitor *monitor,
				     const struct rg_process *process, unsigned access)
{
	const char *start = rg_checkout_path(monitor->pool, monitor->sources.start);
	const char *folder = monitor->wrapper.folder.path;
	struct rg_process moved = *process;
	struct rg_list argv = { 0 };

	for (size_t i = 0; process->argv[i]; i++) {
		rg_list_add(monitor->pool, &argv, process->argv[i]);
		if (i == 0 && start)
			rg_list_add(monitor->pool, &argv,
				    rg_pool_format(monitor->pool, "-chdir=%s", folder));
	}
	moved.argv = argv.at;
	return rg_task_of(monitor->pool, &moved, start ? start : folder, access);
}

struct rg_task rg_workspace_task(const struct rg_monitor *monitor, const char *step,
				 unsigned access)
{
	struct rg_task task = rg_task_new(monitor->pool, step, access);

	rg_fields_add(&task.fields, "commit", monitor->sources.commit);
	rg_fields_add(&task.fields, "directory", monitor->wrapper.folder.directory);
	rg_fields_add(&task.fields, "terraform-folder", monitor->wrapper.folder.path);
	rg_fields_add(&task.fields, "product", monitor->wrapper.name);
	rg_invocation_write(&monitor->invocation, &task.fields, "call");
	return task;
}

rg_error rg_workspace_ask(struct rg_monitor *monitor, struct rg_evaluation *evaluation,
			  struct rg_task *task, struct rg_bytes file, struct rg_fields *answer)
{
	struct rg_pool scratch = { 0 };
	struct rg_memfile memory;
	struct rg_list objections;
	rg_error problem = RG_OK;

	*answer = (struct rg_fields){ .pool = monitor->pool };
	if (file.data && rg_memfile_hold(&scratch, &memory, (const char *)file.data, file.size))
		task->file = &memory;
	else if (file.data)
		problem = rg_error_new(monitor->pool, "cannot make a file in memory: %s",
				       strerror(errno));
	if (!problem)
		problem = rg_sandbox_ask(&monitor->sandbox, task, answer);
	if (file.data)
		task->file = NULL;
	rg_pool_release(&scratch);
	objections = rg_fields_list(answer, "objection");
	for (size_t i = 0; evaluation && i < objections.count; i++)
		rg_evaluation_object(evaluation, "%s", objections.at[i]);
	return problem;
}

/* The program is the administrator's, and is told nothing of the job's. */
static const char *version_of(const struct rg_monitor *monitor, const char *program)
{
	struct rg_wrapper outside = monitor->wrapper;

	outside.program = program;
	outside.evidence.variables = monitor->settings.variables;
	return rg_wrapper_ask_version(&outside, monitor->invocation.product);
}

static rg_error list_programs(const struct rg_monitor *monitor, struct rg_list *paths)
{
	const struct rg_pairs *programs = &monitor->settings.programs;

	for (size_t i = 0; i < programs->count; i++) {
		struct rg_file path;

		if (!rg_text_is(programs->at[i].key, monitor->wrapper.name))
			continue;
		path = rg_trusted_resolve(monitor->pool, monitor->wrapper.config.install.owner,
					  programs->at[i].value);
		if (!path.data)
			return rg_error_of(path.problem);
		rg_list_add(monitor->pool, paths, path.data);
	}
	return paths->count > 0 ? RG_OK
				: rg_error_new(monitor->pool, "has no line `program %s PATH`",
					       monitor->wrapper.name);
}

/* The version that made the plan, or else the one that the job has, or else the first. */
rg_error rg_workspace_choose_program(struct rg_monitor *monitor, struct rg_evaluation *evaluation)
{
	const struct rg_fields question = rg_question_new(monitor, "version");
	const char *wanted = monitor->saved.plan.version;
	struct rg_list paths = { 0 };
	rg_error problem = list_programs(monitor, &paths);
	struct rg_fields answer;

	(void)evaluation;
	if (!problem && !wanted && paths.count > 1) {
		problem = rg_job_ask(monitor, &question, &answer);
		wanted = rg_fields_get(&answer, "version");
	}
	for (size_t i = 0; !problem && i < paths.count; i++) {
		const char *version = wanted ? version_of(monitor, paths.at[i]) : "";

		if (!version)
			return rg_error_new(monitor->pool, "cannot run %s", paths.at[i]);
		if (i == 0 || rg_text_is(version, wanted)) {
			monitor->wrapper.program = monitor->sandbox.program = paths.at[i];
			monitor->saved.program_version = version;
		}
		if (rg_text_is(version, wanted))
			break;
	}
	return problem;
}

rg_error rg_workspace_take(struct rg_monitor *monitor, struct rg_evaluation *evaluation)
{
	const bool writes = rg_actions[evaluation->decision.action].role_kind == RG_APPLY_ROLE;
	const char *cache = rg_pool_format(monitor->pool, "%s/providers", monitor->settings.state);
	const struct rg_folder *folder = &monitor->wrapper.folder;
	const struct rg_slot_user user = { monitor->target->name, folder->workspace,
					   writes ? folder->directory : NULL };
	rg_error problem = rg_folder_make(monitor->pool, cache, UNLISTABLE)
				   ? rg_slot_take(&monitor->sandbox, &user)
				   : rg_file_error(monitor->pool, cache);

	monitor->wrapper.delivery =
		(struct rg_delivery){ monitor->sandbox.private_folder, monitor->sandbox.lifeline };
	monitor->plan_folder = (struct rg_folder){ .path = monitor->sandbox.private_folder };
	return problem;
}

static rg_error take_backend(struct rg_monitor *monitor, const struct rg_fields *answer)
{
	const struct rg_list words = rg_fields_list(answer, "setting");
	struct rg_place *place = rg_pool_alloc(monitor->pool, 1, sizeof(*place));
	enum {
		KEY,
		VALUE,
		SOURCE,
		SECRET,
		MUST_NAME,
		PARTS
	};

	*place = (struct rg_place){ .backend = rg_fields_get(answer, "backend"), .complete = true };
	for (size_t i = 0; i + PARTS <= words.count; i += PARTS)
		*RG_APPEND(monitor->pool, place->settings, place->count) = (struct rg_setting){
			.key = words.at[i + KEY],
			.value = words.at[i + VALUE],
			.source = words.at[i + SOURCE],
			.secret = *words.at[i + SECRET] != '\0',
			.must_name = *words.at[i + MUST_NAME] != '\0',
		};
	monitor->settled = place;
	return place->backend ? RG_OK : rg_error_of("cannot tell the commit's backend");
}

/* `workspace new` names one that is not there yet, and `workspace delete` not the selected one. */
static const char *selected_workspace(const struct rg_monitor *monitor)
{
	return monitor->invocation.subcommand->traits & RG_NAMES_WORKSPACE
		       ? "default"
		       : monitor->wrapper.folder.workspace;
}

rg_error rg_workspace_prepare(struct rg_monitor *monitor, struct rg_evaluation *evaluation)
{
	struct rg_task task = rg_workspace_task(monitor, "prepare", 0);
	struct rg_pairs *variables = &monitor->wrapper.evidence.variables;
	struct rg_fields answer;
	rg_error problem;

	if (rg_fields_flag(&monitor->call, "workspace-is-variable") &&
	    !(monitor->invocation.subcommand->traits & RG_NAMES_WORKSPACE))
		rg_pairs_add(monitor->pool, variables, "TF_WORKSPACE", selected_workspace(monitor));
	evaluation->request->evidence.variables = *variables;
	rg_fields_add(&task.fields, "starting-folder",
		      rg_checkout_path(monitor->pool, monitor->sources.start));
	rg_fields_add(&task.fields, "workspace", selected_workspace(monitor));
	rg_fields_add(&task.fields, "lock", monitor->planned.lock);
	rg_invocation_write(&monitor->sources.init, &task.fields, "init");
	problem = rg_workspace_ask(monitor, evaluation, &task, monitor->sources.files, &answer);
	if (problem || rg_fields_get(&answer, "objection"))
		return problem;
	monitor->variable_files = rg_fields_pairs(&answer, "variable-file");
	return take_backend(monitor, &answer);
}

static rg_error read_secrets(const struct rg_monitor *monitor, enum rg_role_kind use,
			     struct rg_pairs *secrets)
{
	const struct rg_install *install = &monitor->wrapper.config.install;
	struct rg_pool *pool = monitor->pool;

	*secrets = (struct rg_pairs){ 0 };
	for (size_t i = 0; i < monitor->target->secret_count; i++) {
		const struct rg_secret *secret = &monitor->target->secrets[i];
		struct rg_file file;

		if (!(secret->uses & 1U << use))
			continue;
		file = rg_trusted_read(pool, install->owner,
				       rg_install_path(pool, install, secret->path), MAX_SECRET);
		if (!file.data)
			return rg_error_new(pool, "cannot read the secret-env %s: %s",
					    secret->variable, file.problem);
		rg_pairs_add(pool, secrets, secret->variable,
			     rg_text_trim(pool, rg_text_unmarked(file.data)));
	}
	return RG_OK;
}

rg_error rg_workspace_read_secrets(struct rg_monitor *monitor, struct rg_evaluation *evaluation)
{
	return read_secrets(monitor, rg_actions[evaluation->decision.action].role_kind,
			    &monitor->secrets);
}

static bool capture(void *context, const char *data, size_t size)
{
	struct rg_buf *output = context;

	if (output->size < MAX_INIT_OUTPUT)
		rg_buf_add(output, data, size);
	return true;
}

/* The job has seen its own init, so this one shows its output only if it fails. */
static bool replay_init(struct rg_monitor *monitor, struct rg_invocation init,
			struct rg_environment *environment, const struct rg_pairs *secrets,
			unsigned access)
{
	struct rg_pool *pool = monitor->pool;
	struct rg_buf output = { .pool = pool };
	struct rg_process process = {
		.path = monitor->wrapper.program,
		.context = &output,
		.streams[STDOUT_FILENO].receive = capture,
		.streams[STDERR_FILENO].receive = capture,
		.group = access & RG_WITH_ROLE ? RG_OWN_SESSION : RG_OUR_GROUP,
	};
	struct rg_exit ended;
	struct rg_task task;
	const char *text;

	init = rg_invocation_without(pool, &init, "upgrade");
	rg_pairs_add(pool, &init.flags, "no-color", "true");
	process.argv = rg_invocation_argv(pool, &init).at;
	process.environment = rg_environment_finish(environment).at;
	task = rg_workspace_run_task(monitor, &process, RG_WITH_NETWORK | access);
	ended = rg_sandbox_run(&monitor->sandbox, &task, &process);
	if (ended.ending == RG_EXITED && ended.code == 0 && !ended.interrupted)
		return true;
	text = rg_buf_text(&output);
	for (size_t i = 0; i < secrets->count; i++)
		if (*secrets->at[i].value)
			text = rg_text_replace(pool, text, secrets->at[i].value, "[hidden]");
	fputs(text, stderr);
	return false;
}

static void set_all(struct rg_environment *environment, const struct rg_pairs *variables)
{
	for (size_t i = 0; i < variables->count; i++)
		rg_environment_set(environment, variables->at[i].key, variables->at[i].value);
}

static void take_lock(struct rg_monitor *monitor, const struct rg_fields *answer)
{
	monitor->sources.lock = rg_fields_get(answer, "lock");
	monitor->providers.addresses = rg_fields_list(answer, "provider");
}

/* A provider that the target refuses gets no room. The decision's next step says why. */
static rg_error cache_providers(struct rg_monitor *monitor, struct rg_evaluation *evaluation)
{
	struct rg_task task =
		rg_workspace_task(monitor, "cache-providers", RG_WRITES_CACHE | RG_READ_ONLY);
	struct rg_report discarded = { .pool = monitor->pool };
	struct rg_fields answer;
	rg_error problem;

	if (!rg_target_allows_providers(monitor->target, &monitor->providers, &discarded))
		return RG_OK;
	problem = rg_workspace_ask(monitor, evaluation, &task, (struct rg_bytes){ 0 }, &answer);
	if (rg_fields_get(&answer, "left-out"))
		rg_report_add(&evaluation->decision.report, RG_WARNING, RG_NOWHERE, "",
			      "each call downloads %s anew, since the broker's cache of providers "
			      "is full; have it emptied, as runnergate-broker(8) describes",
			      rg_fields_get(&answer, "left-out"));
	return problem;
}

static rg_error inspect(struct rg_monitor *monitor, struct rg_evaluation *evaluation)
{
	struct rg_task task = rg_workspace_task(monitor, "inspect", 0);
	struct rg_fields answer;
	rg_error problem;

	rg_fields_add_flag(&task.fields, "has-backend", evaluation->request->wants_credentials);
	rg_fields_add_flag(&task.fields, "lock-is-fixed",
			   rg_invocation_flag(&monitor->sources.init, "lockfile") != NULL);
	problem = rg_workspace_ask(monitor, evaluation, &task, (struct rg_bytes){ 0 }, &answer);
	take_lock(monitor, &answer);
	if (rg_fields_get(&answer, "unlocked"))
		rg_report_add(
			&evaluation->decision.report, RG_WARNING, RG_NOWHERE, "",
			"each call downloads %s anew; commit a lock file with the hash for the "
			"broker's platform, from `providers lock -platform=`",
			rg_fields_get(&answer, "unlocked"));
	monitor->sources.modules = rg_fields_pairs(&answer, "module");
	if (problem || !rg_fields_get(&answer, "uncached"))
		return problem;
	return cache_providers(monitor, evaluation);
}

/* With the credentials for downloading and no role. It starts nothing of the commit's. */
rg_error rg_workspace_download(struct rg_monitor *monitor, struct rg_evaluation *evaluation)
{
	struct rg_invocation init =
		rg_invocation_without(monitor->pool, &monitor->sources.init, "backend-config");
	struct rg_environment environment = { .pool = monitor->pool };
	struct rg_pairs secrets;
	rg_error problem = read_secrets(monitor, RG_NO_ROLE, &secrets);

	if (problem)
		return problem;
	set_all(&environment, &monitor->wrapper.evidence.variables);
	set_all(&environment, &secrets);
	init = rg_invocation_without(monitor->pool, &init, "lockfile");
	rg_pairs_add(monitor->pool, &init.flags, "backend", "false");
	if (!replay_init(monitor, init, &environment, &secrets, RG_WITHOUT_PROC))
		return rg_error_of("could not get the modules and providers, as shown above");
	return inspect(monitor, evaluation);
}

static void warn_of_unsent(const struct rg_monitor *monitor, const struct rg_pairs *variables)
{
	struct rg_list unsent = { 0 };

	for (size_t i = 0; i < monitor->job_variables.count; i++)
		if ((rg_variable_directs_provider(monitor->job_variables.at[i]) ||
		     rg_text_is(monitor->job_variables.at[i], "TF_ENCRYPTION")) &&
		    !rg_pairs_get(variables, monitor->job_variables.at[i]))
			rg_list_add(monitor->pool, &unsent, monitor->job_variables.at[i]);
	if (unsent.count > 0)
		rg_output_message("warning: on the broker, %s does not get the job's %.1000s; set "
				  "that in the code, or with `env` or secret-env",
				  monitor->wrapper.name,
				  rg_list_join(monitor->pool, &unsent, ", "));
}

/* The state may name providers that the commit does not. None has run yet. */
static bool check_providers(struct rg_monitor *monitor)
{
	struct rg_task task = rg_workspace_task(monitor, "read-lock", RG_READ_ONLY);
	struct rg_report report = { .pool = monitor->pool };
	struct rg_fields answer;
	rg_error problem = rg_workspace_ask(monitor, NULL, &task, (struct rg_bytes){ 0 }, &answer);

	if (problem)
		rg_report_refuse(&report, "broker", "%s", rg_error_text(problem));
	take_lock(monitor, &answer);
	if (!problem && rg_target_allows_providers(monitor->target, &monitor->providers, &report))
		return true;
	for (size_t i = 0; i < report.count; i++)
		rg_wrapper_fail(&monitor->wrapper, "%s",
				rg_note_text(monitor->pool, &report.notes[i], ""));
	return false;
}

/* With the role alone, because a backend can run a program. */
bool rg_workspace_connect(struct rg_monitor *monitor, struct rg_admission *admission)
{
	struct rg_environment *environment = &admission->environment;

	set_all(environment, &monitor->secrets);
	if (monitor->has_backend || !admission->decision.evaluation->request->wants_credentials)
		return true;
	monitor->has_backend = true;
	warn_of_unsent(monitor, &environment->variables);
	if (rg_invocation_is(&monitor->invocation, "init"))
		return true;
	if (replay_init(monitor, monitor->sources.init, environment, &monitor->secrets,
			RG_WITH_ROLE))
		return check_providers(monitor);
	rg_wrapper_fail(&monitor->wrapper, "the broker could not initialise the backend");
	return false;
}
