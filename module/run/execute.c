/* The steps that every call takes: the decision, and the real program's run. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include <openssl/ssl.h>

#include "loader/base/clock.h"
#include "loader/base/file.h"
#include "loader/base/process.h"
#include "loader/base/text.h"
#include "module/decide/outcome.h"
#include "module/platform/output.h"
#include "module/run/credentials.h"
#include "module/run/relay.h"
#include "module/run/surgery.h"
#include "module/run/wrapper.h"
#include "module/terraform/invocation.h"
#include "module/terraform/overrides.h"

int rg_wrapper_fail(const struct rg_wrapper *wrapper, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	rg_output_message("%s: %s", wrapper->name,
			  rg_pool_vformat(wrapper->pool, format, arguments));
	va_end(arguments);
	return RG_WRAPPER_FAILURE;
}

struct rg_request rg_wrapper_request(const struct rg_wrapper *wrapper,
				     const struct rg_invocation *invocation)
{
	struct rg_pool *pool = wrapper->pool;
	struct rg_request request = {
		.evidence = wrapper->evidence,
		.conclusions.action = rg_invocation_classify(invocation, wrapper->folder.backend),
		.conclusions.claims = wrapper->claims,
		.conclusions.prints_secrets = wrapper->prints_secrets,
		.authority = wrapper->authority,
		.deadline = RG_NEVER,
		.wants_credentials = true,
	};
	const bool writes = rg_actions[request.conclusions.action].role_kind == RG_APPLY_ROLE;
	rg_error overrides = writes || rg_invocation_flag(invocation, "out")
				     ? rg_overrides_providers(pool, &wrapper->evidence.variables)
				     : RG_OK;

	if (request.conclusions.action == RG_SURGERY || request.conclusions.action == RG_UNLOCK)
		request.conclusions.surgery = rg_surgery_new(wrapper, invocation);
	if (wrapper->report_only) {
		rg_request_recall(&request, wrapper->report_only);
		request.enforcement = RG_ENFORCE_DENY;
	}
	/* A broker serves only targets. What needs no role is decided as `read`, and gets none. */
	if (wrapper->authority && request.conclusions.action == RG_VALIDATE) {
		request.conclusions.action = RG_READ;
		request.wants_credentials = false;
	}
	request.evidence.command =
		rg_pool_format(pool, "%s %s", wrapper->name, invocation->subcommand->name);
	if (overrides)
		rg_list_add(pool, &request.conclusions.objections, rg_error_text(overrides));
	if (writes && rg_invocation_clears(invocation, "lock"))
		rg_list_add(pool, &request.conclusions.objections,
			    "-lock=false would let two jobs write the state at once; remove it, or "
			    "use -lock-timeout");
	return request;
}

void rg_wrapper_locate(const struct rg_wrapper *wrapper, const struct rg_invocation *invocation,
		       struct rg_conclusions *conclusions)
{
	struct rg_place_inputs inputs = {
		.invocation = invocation,
		.action = conclusions->action,
		.folder = &wrapper->folder,
		.variables = &wrapper->evidence.variables,
	};
	struct rg_place *place;

	if (conclusions->saved) {
		inputs.plan.backend = conclusions->saved->plan.backend;
		inputs.plan.settings = conclusions->saved->plan.settings;
		inputs.plan.workspace = conclusions->saved->plan.workspace;
	}
	place = wrapper->site->locate(wrapper, &inputs, &conclusions->objections);
	if (place && conclusions->planned)
		place->choice = conclusions->planned->target->name;
	if (rg_actions[conclusions->action].role_kind != RG_NO_ROLE)
		conclusions->place = place;
}

/* Several children will speak TLS, and each would otherwise fill OpenSSL's tables anew. */
static void start_tls(void)
{
	SSL_CTX_free(SSL_CTX_new(TLS_client_method()));
}

struct rg_decision rg_wrapper_decide(const struct rg_wrapper *wrapper,
				     const struct rg_invocation *invocation,
				     struct rg_request *request)
{
	rg_signals_allow_stop();
	rg_wrapper_locate(wrapper, invocation, &request->conclusions);
	return rg_decide(wrapper->pool, &wrapper->config, request);
}

bool rg_wrapper_admit(const struct rg_wrapper *wrapper, const struct rg_invocation *invocation,
		      struct rg_request *request, struct rg_admission *admission)
{
	struct rg_environment *environment = &admission->environment;
	struct rg_decision *decision = &admission->decision;
	struct rg_pool *pool = wrapper->pool;
	rg_error problem;

	start_tls();
	*admission = (struct rg_admission){ .decision = rg_wrapper_decide(wrapper, invocation,
									  request) };
	fputs(rg_outcome_text(pool, decision), stderr);
	if (decision->verdict != RG_PASS)
		return false;
	*environment = (struct rg_environment){ .pool = pool, .delivery = wrapper->delivery };
	rg_environment_inherit(environment, &wrapper->config, request, decision);
	if (environment->missed.count > 0)
		rg_output_message("warning: %s is not given %s%s", wrapper->name,
				  rg_list_join(pool, &environment->missed, ", "),
				  decision->target ? "; the target's `keep-env` can keep it" : "");
	problem = rg_credentials_deliver(environment, decision);
	if (problem)
		rg_wrapper_fail(wrapper, "%s", rg_error_text(problem));
	return !problem && wrapper->site->prepare(wrapper, admission);
}

int rg_wrapper_status(const struct rg_wrapper *wrapper, struct rg_exit ended)
{
	if (ended.ending == RG_SIGNALLED)
		return rg_wrapper_fail(wrapper, "%s was ended by a signal (%s)", wrapper->program,
				       strsignal(ended.code));
	if (ended.ending != RG_EXITED)
		return rg_wrapper_fail(
			wrapper, "%s could not be started: %s%s", wrapper->program,
			strerror(ended.code),
			ended.code == ENOENT || ended.code == ENOEXEC
				? "; if it is a script, check its #! line and its line ends"
				: "");
	return ended.code;
}

const char *const *rg_wrapper_finish_environment(const struct rg_wrapper *wrapper,
						 struct rg_environment *environment)
{
	rg_environment_set(environment, "RUNNERGATE_DEPTH",
			   rg_pool_format(wrapper->pool, "%d", (int)wrapper->depth + 1));
	return rg_environment_finish(environment).at;
}

struct run {
	int status;	/* for how the program itself ended */
	bool delivered; /* all of its output reached the reader */
};

static int status_of(const struct rg_wrapper *wrapper, const struct rg_invocation *invocation,
		     struct rg_exit ended, bool more_follows)
{
	const int status = rg_wrapper_status(wrapper, ended);

	if (status == RG_HAS_CHANGES && rg_invocation_is(invocation, "plan") &&
	    !rg_invocation_sets(invocation, "detailed-exitcode"))
		return rg_wrapper_fail(
			wrapper, "the plan failed with status 2, which would read as changes");
	/* The steps that follow must not swallow a cancellation. */
	if (ended.interrupted && more_follows && (status == 0 || status == RG_HAS_CHANGES))
		return rg_wrapper_fail(wrapper, "interrupted");
	return status;
}

/* Signals stay held afterwards, so that how it ended can be recorded. */
static struct run execute(const struct rg_wrapper *wrapper, const struct rg_invocation *invocation,
			  struct rg_environment *environment, const struct rg_memfile *output)
{
	struct rg_pool *pool = wrapper->pool;
	struct rg_relays relays;
	struct rg_process process = {
		.path = wrapper->program,
		.argv = rg_invocation_argv(pool, invocation).at,
		.stopping = rg_relays_hurry,
		.context = &relays,
		.streams[STDIN_FILENO].inherit = true,
		.streams[STDOUT_FILENO] = { .inherit = !output, .file = output },
		.streams[STDERR_FILENO].inherit = true,
		.group = RG_OWN_SESSION,
	};
	struct rg_exit ended;
	struct run run;

	process.environment = rg_wrapper_finish_environment(wrapper, environment);
	rg_signals_hold();
	if (rg_relays_start(&relays, process.streams))
		ended = wrapper->site->run(wrapper, &process);
	else
		ended = (struct rg_exit){ .ending = RG_FAILED, .code = errno };
	run.delivered = rg_relays_finish(&relays);
	ended.interrupted = relays.stopping;
	/* There no failure stops the call, so the request waits, and ends us at the next decision.
	 */
	if (ended.interrupted && wrapper->report_only)
		raise(SIGINT);
	run.status = status_of(wrapper, invocation, ended,
			       output || rg_invocation_is(invocation, "plan"));
	return run;
}

int rg_wrapper_fail_for_lost_output(const struct rg_wrapper *wrapper, int status)
{
	return rg_wrapper_fail(wrapper,
			       "ran to its end with status %d, but some of its output is lost, "
			       "because the reader closed the pipe or stopped reading",
			       status);
}

static int unless_lost(const struct rg_wrapper *wrapper, struct run run)
{
	return run.delivered ? run.status : rg_wrapper_fail_for_lost_output(wrapper, run.status);
}

void rg_wrapper_record_exit(const struct rg_admission *admission, int status)
{
	struct rg_list unrecorded = { 0 };

	if (rg_actions[admission->decision.action].role_kind == RG_APPLY_ROLE)
		unrecorded = rg_decision_record_exit(&admission->decision, status);
	for (size_t i = 0; i < unrecorded.count; i++)
		rg_output_message("warning: the exit code is not recorded: %s", unrecorded.at[i]);
}

int rg_wrapper_execute(const struct rg_wrapper *wrapper, const struct rg_invocation *invocation,
		       struct rg_admission *admission)
{
	const struct stat earlier = wrapper->site->check_errored_state(wrapper, invocation);
	const struct run run = execute(wrapper, invocation, &admission->environment, NULL);
	int status;

	rg_wrapper_record_exit(admission, run.status);
	status = unless_lost(wrapper, run);
	if (run.status != 0 &&
	    !wrapper->site->report_errored_state(wrapper, invocation, &earlier) &&
	    admission->advice)
		rg_output_message("%s", admission->advice);
	return status;
}

int rg_wrapper_run_as_is(const struct rg_wrapper *wrapper, const char *path,
			 const struct rg_list *argv, const struct rg_admission *admission)
{
	const struct rg_process process = {
		.path = path,
		.argv = argv->at,
		.environment = rg_pairs_spell(wrapper->pool, &admission->environment.variables).at,
		.streams[STDIN_FILENO].inherit = true,
		.streams[STDOUT_FILENO].inherit = true,
		.streams[STDERR_FILENO].inherit = true,
		.group = RG_OWN_SESSION,
	};
	struct rg_exit ended;
	int status;

	rg_signals_hold(); /* until the end is recorded */
	ended = rg_process_run(&process);
	/* What the job's shell would have seen without us. */
	status = wrapper->report_only && ended.ending == RG_SIGNALLED
			 ? 128 + ended.code
			 : rg_wrapper_status(wrapper, ended);
	rg_wrapper_record_exit(admission, status);
	return status;
}

int rg_wrapper_inform(const struct rg_wrapper *wrapper, const struct rg_invocation *invocation)
{
	struct rg_environment harmless = { .pool = wrapper->pool };

	rg_environment_inherit_harmless(&harmless, &wrapper->evidence.variables);
	return unless_lost(wrapper, execute(wrapper, invocation, &harmless, NULL));
}

int rg_wrapper_admit_and_execute(const struct rg_wrapper *wrapper,
				 const struct rg_invocation *invocation)
{
	struct rg_request request = rg_wrapper_request(wrapper, invocation);
	const struct rg_surgery *surgery = request.conclusions.surgery;
	struct rg_admission admission;

	if (rg_wrapper_admit(wrapper, invocation, &request, &admission))
		return rg_wrapper_execute(wrapper, surgery ? &surgery->held : invocation,
					  &admission);
	if (surgery && surgery->unapproved)
		rg_surgery_leave_request(wrapper, &surgery->request);
	return RG_WRAPPER_FAILURE;
}

int rg_wrapper_ask(const struct rg_wrapper *wrapper, const struct rg_invocation *invocation,
		   struct rg_environment *environment, struct rg_file *answer)
{
	struct rg_memfile output;
	int status;

	if (!rg_memfile_create(wrapper->pool, &output))
		return rg_wrapper_fail(wrapper, "cannot make a file in memory: %s",
				       strerror(errno));
	status = unless_lost(wrapper, execute(wrapper, invocation, environment, &output));
	*answer = rg_file_read(wrapper->pool, output.path, 256 * RG_MIB);

	return answer->data ? status : rg_wrapper_fail(wrapper, "%s", answer->problem);
}
