/* What the monitor asks of the job, and which of its variables and files it takes. */
#include <string.h>

#include "loader/base/clock.h"
#include "loader/base/glob.h"
#include "loader/base/text.h"
#include "module/broker/inputs.h"
#include "module/broker/monitor/monitor.h"
#include "module/terraform/lock.h"

#define ANSWER_SECONDS 900
#define MAX_VARIABLES 1000
#define MAX_LISTED 20

struct rg_fields rg_question_new(const struct rg_monitor *monitor, const char *subject)
{
	struct rg_fields question = { .pool = monitor->pool };

	rg_fields_add(&question, "subject", subject);
	return question;
}

rg_error rg_job_tell(struct rg_monitor *monitor, const struct rg_fields *question)
{
	monitor->job.deadline = rg_clock_deadline(ANSWER_SECONDS, RG_NEVER);
	return rg_channel_send_fields(&monitor->job, question)
		       ? RG_OK
		       : rg_error_of("the connection to the job was lost");
}

rg_error rg_job_ask(struct rg_monitor *monitor, const struct rg_fields *question,
		    struct rg_fields *answer)
{
	rg_error problem = rg_job_tell(monitor, question);

	*answer = (struct rg_fields){ .pool = monitor->pool };
	return problem ? problem
		       : rg_channel_receive_fields(&monitor->job, RG_MAX_REPLY_FIELDS, answer);
}

rg_error rg_job_ask_bytes(struct rg_monitor *monitor, const struct rg_fields *question,
			  size_t limit, struct rg_bytes *answer)
{
	rg_error problem = rg_job_tell(monitor, question);

	return problem ? problem : rg_channel_receive(&monitor->job, limit, answer);
}

/* Whether the call works out changes from the job's inputs. */
static bool plans(const struct rg_monitor *monitor, const struct rg_evaluation *evaluation)
{
	return monitor->invocation.subcommand && evaluation->decision.action != RG_READ &&
	       evaluation->decision.action != RG_APPLY;
}

/* Such as an approval, or a ticket's number. */
static struct rg_list for_plugins(const struct rg_monitor *monitor)
{
	const struct rg_stack *stack = &monitor->wrapper.config.stack;
	struct rg_list globs = { 0 };

	rg_list_add(monitor->pool, &globs, "RUNNERGATE_*");
	for (size_t i = 0; i < stack->count; i++)
		for (size_t j = 0; j < stack->lines[i].options.count; j++)
			if (rg_text_is(stack->lines[i].options.at[j].key, "variable"))
				rg_list_add(monitor->pool, &globs,
					    stack->lines[i].options.at[j].value);
	return globs;
}

/* A plan that silently lacked one would not be the plan that the pipeline means. */
static void check_withheld(struct rg_monitor *monitor, struct rg_evaluation *evaluation)
{
	const struct rg_list *objections = &evaluation->request->conclusions.objections;

	for (size_t i = 0; i < monitor->job_variables.count && objections->count < MAX_LISTED;
	     i++) {
		const char *name = monitor->job_variables.at[i];

		if (rg_text_after(name, RG_VARIABLE_PREFIX) && !rg_monitor_sets(monitor, name) &&
		    !rg_pairs_get(&monitor->wrapper.evidence.variables, name))
			rg_evaluation_object(
				evaluation,
				"%.100s is not an input of %s; unset it, or have `inputs "
				"%.100s` added to the target",
				name, monitor->target->name, name);
	}
}

/* Without TF_ENCRYPTION, for one, the state would be written in the clear. */
static void check_kept(struct rg_monitor *monitor, struct rg_evaluation *evaluation)
{
	const struct rg_list *objections = &evaluation->request->conclusions.objections;

	for (size_t i = 0; i < monitor->job_variables.count && objections->count < MAX_LISTED;
	     i++) {
		const char *name = monitor->job_variables.at[i];

		if (rg_glob_match_any(monitor->target->keep_env.at, name) &&
		    !rg_variable_may_travel(name) && !rg_monitor_sets(monitor, name))
			rg_evaluation_object(
				evaluation,
				"keep-env names %.100s, which a broker does not take from "
				"a job; set it with secret-env, or take it out of keep-env",
				name);
	}
}

static void take_variables(struct rg_monitor *monitor, const struct rg_pairs *given,
			   const struct rg_list *inputs)
{
	const struct rg_list shown = for_plugins(monitor);
	struct rg_pairs *variables = &monitor->wrapper.evidence.variables;
	struct rg_pool *pool = monitor->pool;

	for (const struct rg_pair *at = given->at; at && at < given->at + given->count; at++) {
		const bool kept = rg_glob_match_any(monitor->target->keep_env.at, at->key);

		if (!rg_variable_may_travel(at->key))
			continue;
		if (kept || rg_glob_match_any(shown.at, at->key))
			rg_variable_add(pool, &monitor->authority.variables, at);
		if (kept)
			rg_variable_add(pool, variables, at);
		else if (rg_glob_match_any(inputs->at, at->key) &&
			 rg_variable_add(pool, variables, at))
			rg_variable_add(pool, &monitor->sources.variables, at);
	}
}

rg_error rg_job_take_variables(struct rg_monitor *monitor, struct rg_evaluation *evaluation)
{
	const struct rg_invocation *call = &monitor->invocation;
	const struct rg_list shown = for_plugins(monitor);
	const struct rg_list inputs = call->subcommand && !rg_invocation_plan(call)
					      ? rg_inputs_variables(monitor->pool, monitor->target)
					      : (struct rg_list){ 0 };
	struct rg_fields question = rg_question_new(monitor, "variables");
	struct rg_fields answer;
	struct rg_pairs given;
	rg_error problem;

	rg_fields_add_list(&question, "glob", &shown);
	rg_fields_add_list(&question, "glob", &inputs);
	rg_fields_add_list(&question, "glob", &monitor->target->keep_env);
	if ((problem = rg_job_ask(monitor, &question, &answer)))
		return problem;
	given = rg_fields_pairs(&answer, "variable");
	if (given.count > MAX_VARIABLES)
		return rg_error_of("takes at most 1,000 variables from a job");
	take_variables(monitor, &given, &inputs);
	monitor->job_variables = rg_fields_list(&answer, "name");
	if (call->subcommand)
		check_kept(monitor, evaluation);
	if (plans(monitor, evaluation))
		check_withheld(monitor, evaluation);
	evaluation->request->evidence.variables = monitor->wrapper.evidence.variables;
	evaluation->dispatch.variables = monitor->authority.variables;
	return RG_OK;
}

static bool is_read_by_terraform(const char *name)
{
	return rg_file_steers_terraform(name) || rg_glob_match_any(rg_variable_files, name);
}

static bool is_in_folder(const struct rg_monitor *monitor, const char *name)
{
	const char *directory = monitor->wrapper.folder.directory;
	const char *rest = rg_text_after(name, directory);

	return rg_text_is(directory, ".") || (rest && *rest == '/');
}

/*
 * The job's word, since no such file reaches the sandbox either way. Whoever made the change
 * expects it to count, so they are told. A job's own `init -backend=false` rewrites the lock file.
 */
static void check_difference(struct rg_monitor *monitor, struct rg_evaluation *evaluation,
			     const struct rg_pair *difference, size_t *listed)
{
	const char *name = difference->value;
	const bool is_new = rg_text_is(difference->key, "new");
	const char *what = is_new ? "is not in the commit" : "is not as the commit has it";

	if ((is_new && !plans(monitor, evaluation) && !is_read_by_terraform(name)) ||
	    ++*listed > MAX_LISTED)
		return;
	if (!rg_glob_match("*" RG_LOCK_FILE, name) &&
	    (is_in_folder(monitor, name) || is_read_by_terraform(name)))
		rg_evaluation_object(evaluation,
				     "%.500s %s, and a broker runs only the commit; commit it, or "
				     "list it under the target's %s",
				     name, what,
				     rg_file_steers_terraform(name) ? "`ignore`"
								    : "`inputs` or `ignore`");
	else
		rg_report_add(&evaluation->decision.report, RG_WARNING, RG_NOWHERE, "",
			      "%.500s %s, and the broker does not see that", name, what);
}

static rg_error take_inputs(struct rg_monitor *monitor, struct rg_evaluation *evaluation)
{
	const struct rg_list globs = rg_inputs_files(monitor->pool, monitor->target);
	const struct rg_list *objections = &evaluation->request->conclusions.objections;
	const struct rg_fields question = rg_question_new(monitor, "inputs");
	rg_error problem =
		rg_job_ask_bytes(monitor, &question, RG_MAX_INPUTS, &monitor->sources.files);
	struct rg_bundle files;

	if (problem)
		return problem;
	if (!rg_bundle_read(monitor->pool, &files, monitor->sources.files))
		return rg_error_of("cannot read the job's inputs");
	for (size_t i = 0; i < files.count && objections->count < MAX_LISTED; i++)
		if (!rg_inputs_admit_file(&globs, &monitor->wrapper.folder, files.at[i].name))
			rg_evaluation_object(evaluation,
					     "%.500s is not an input of %s on the broker",
					     files.at[i].name, monitor->target->name);
	return RG_OK;
}

rg_error rg_job_take_files(struct rg_monitor *monitor, struct rg_evaluation *evaluation)
{
	const struct rg_fields question = rg_question_new(monitor, "checkout");
	struct rg_fields answer;
	rg_error problem = rg_job_ask(monitor, &question, &answer);
	const char *flaw = rg_fields_get(&answer, "problem");
	const char *head = rg_fields_get(&answer, "head");
	size_t listed = 0;

	if (problem)
		return problem;
	if (!monitor->sources.commit)
		flaw = "the token names no commit by its full hash, and a broker runs only that; "
		       "start a run of one commit, and not of HEAD";
	if (flaw || !rg_text_is(head, monitor->sources.commit)) {
		rg_evaluation_object(
			evaluation, "%.1000s",
			flaw ? flaw
			     : rg_pool_format(monitor->pool,
					      "the checkout is at %.64s, and the token names the "
					      "commit %.64s; check that one out, with no `ref:`",
					      head ? head : "no commit", monitor->sources.commit));
		return RG_OK;
	}
	for (size_t i = 0; i < answer.pairs.count; i++)
		if (rg_text_is(answer.pairs.at[i].key, "new") ||
		    rg_text_is(answer.pairs.at[i].key, "changed"))
			check_difference(monitor, evaluation, &answer.pairs.at[i], &listed);
	return rg_invocation_plan(&monitor->invocation) ? RG_OK : take_inputs(monitor, evaluation);
}
