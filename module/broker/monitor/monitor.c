/* A call, from the greeting to the exit status. The decision and the wrapper are the job's own. */
#include "module/broker/monitor/monitor.h"

#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include <runnergate/facts.h>

#include "loader/base/clock.h"
#include "loader/base/text.h"
#include "loader/call.h"
#include "module/broker/inputs.h"
#include "module/broker/status.h"
#include "module/decide/outcome.h"

#define NONCE_SIZE 16
#define CALL_SECONDS 60 /* in which the job fetches its token */
#define MAX_NAME 256
#define STRANGERS_AN_HOUR 100

void rg_evaluation_object(struct rg_evaluation *evaluation, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	rg_list_add(evaluation->pool, &evaluation->request->conclusions.objections,
		    rg_pool_vformat(evaluation->pool, format, arguments));
	va_end(arguments);
}

bool rg_monitor_sets(const struct rg_monitor *monitor, const char *variable)
{
	for (size_t i = 0; i < monitor->target->secret_count; i++)
		if (rg_text_is(monitor->target->secrets[i].variable, variable))
			return true;
	return rg_pairs_get(&monitor->settings.variables, variable) != NULL;
}

static bool parse(struct rg_monitor *monitor, const char *field, struct rg_invocation *invocation)
{
	return rg_invocation_read(invocation, rg_product_named(monitor->wrapper.name),
				  &monitor->call, field);
}

/* OpenTofu needs the call's variables for init too. */
static void take_init(struct rg_monitor *monitor, const struct rg_invocation *noted)
{
	const struct rg_pairs *flags = &monitor->invocation.flags;
	struct rg_invocation *init = &monitor->sources.init;

	*init = rg_invocation_for_replay(monitor->pool, noted);
	for (size_t i = 0; i < flags->count; i++)
		if (rg_text_is(flags->at[i].key, "var") ||
		    (rg_text_is(flags->at[i].key, "var-file") &&
		     !rg_invocation_is(&monitor->invocation, "init")))
			rg_pairs_add(monitor->pool, &init->flags, flags->at[i].key,
				     flags->at[i].value);
}

static void check_overrides(const struct rg_monitor *monitor, struct rg_evaluation *evaluation)
{
	const struct rg_pairs *flags = &monitor->invocation.flags;

	for (size_t i = 0; i < flags->count; i++) {
		const char *name = rg_flag_variable(monitor->pool, &flags->at[i]);

		if (name && rg_monitor_sets(monitor, name))
			rg_evaluation_object(evaluation, "the broker sets %s, so a -var may not",
					     name);
	}
}

static rg_error check_arguments(struct rg_monitor *monitor, struct rg_evaluation *evaluation)
{
	struct rg_list *objections = &evaluation->request->conclusions.objections;
	struct rg_invocation noted = monitor->invocation;

	rg_inputs_check_call(monitor->pool, monitor->target, &monitor->invocation, objections);
	if (!rg_invocation_is(&noted, "init")) {
		if (parse(monitor, "init", &noted) && rg_invocation_is(&noted, "init"))
			rg_inputs_check_call(monitor->pool, monitor->target, &noted, objections);
		else
			rg_evaluation_object(evaluation,
					     "the call has no init to replay; run init");
	}
	check_overrides(monitor, evaluation);
	if (objections->count == 0)
		take_init(monitor, &noted);
	return RG_OK;
}

static rg_error locate(struct rg_monitor *monitor, struct rg_evaluation *evaluation)
{
	rg_wrapper_locate(&monitor->wrapper, &monitor->invocation,
			  &evaluation->request->conclusions);
	return RG_OK;
}

/* In this order, and each only while nothing is objected to. */
static rg_monitor_step *const *const steps[RG_BROKER_STEPS] = {
	[RG_BROKER_ADMIT] =
		(rg_monitor_step *const[]){ check_arguments, rg_job_take_variables, NULL },
	[RG_BROKER_CHECK_OUT] =
		(rg_monitor_step *const[]){ rg_job_take_files, rg_workspace_take,
					    rg_encrypted_plan_open, rg_workspace_choose_program,
					    rg_commit_check_out, rg_encrypted_plan_compare_tree,
					    rg_workspace_prepare, locate, NULL },
	[RG_BROKER_DOWNLOAD] =
		(rg_monitor_step *const[]){ rg_workspace_download, rg_encrypted_plan_restore,
					    locate, NULL },
	[RG_BROKER_CLAIM] =
		(rg_monitor_step *const[]){ rg_present_rules_confirm, rg_workspace_read_secrets,
					    rg_approvals_claim, NULL },
};

static void begin(struct rg_monitor *monitor, struct rg_evaluation *evaluation)
{
	struct rg_facts *facts = &evaluation->dispatch.facts;
	struct rg_facts *claims = rg_pool_alloc(monitor->pool, 1, sizeof(*claims));

	*claims = (struct rg_facts){ .pool = monitor->pool };
	rg_facts_copy(claims, facts, RG_FACTS_CLAIM);
	monitor->wrapper.claims = claims;
	monitor->target = evaluation->decision.target;
	monitor->sources.target = monitor->target->name;
	monitor->sources.repository_id = rg_facts_one(facts, RG_FACT_JOB_REPOSITORY_ID);
	monitor->sources.commit = rg_facts_one(facts, RG_FACT_JOB_COMMIT);
	rg_facts_set(facts, RG_FACT_REQUEST_DIRECTORY, monitor->wrapper.folder.directory);
	rg_facts_set(facts, RG_FACT_REQUEST_WORKSPACE, monitor->wrapper.folder.workspace);
}

static rg_error take_step(void *context, enum rg_broker_step step, struct rg_evaluation *evaluation)
{
	struct rg_monitor *monitor = context;
	const struct rg_list *objections = &evaluation->request->conclusions.objections;
	rg_error problem = RG_OK;

	if (objections->count > 0 || (monitor->taken[step] && step != RG_BROKER_CLAIM))
		return RG_OK;
	monitor->taken[step] = true;
	if (step == RG_BROKER_ADMIT)
		begin(monitor, evaluation);
	if (!monitor->invocation.subcommand)
		return step == RG_BROKER_ADMIT ? rg_job_take_variables(monitor, evaluation) : RG_OK;
	for (rg_monitor_step *const *next = steps[step];
	     *next && !problem && objections->count == 0; next++)
		problem = (*next)(monitor, evaluation);
	return problem;
}

/* Anyone can have a token of their own from a public platform, so that makes nobody known. */
static bool records_refusal(void *context, const struct rg_facts *facts)
{
	const struct rg_monitor *monitor = context;
	const char *repository = rg_facts_one(facts, RG_FACT_JOB_REPOSITORY);
	const struct rg_map *declared = &monitor->wrapper.config.rules.repositories;
	const struct rg_pin *pin = repository ? rg_map_get(declared, repository) : NULL;
	struct rg_quota *quota = monitor->server->quota;
	const long long hour = time(NULL) / 3600;
	long long used;

	if (pin && rg_text_is(pin->id, rg_facts_one(facts, RG_FACT_JOB_REPOSITORY_ID)) &&
	    rg_text_is(rg_facts_one(facts, RG_FACT_JOB_VERIFIED), "true"))
		return true;
	if (atomic_exchange(&quota->hour, hour) != hour)
		atomic_store(&quota->used, 0);
	used = atomic_fetch_add(&quota->used, 1);
	if (used == STRANGERS_AN_HOUR)
		dprintf(monitor->sandbox.log,
			"runnergate: warning: %d calls in this hour had no token of a declared "
			"repository; more of them are refused without a record\n",
			STRANGERS_AN_HOUR);
	return used < STRANGERS_AN_HOUR;
}

/* `flaw` is NULL, or says why the call could not be understood. That too is to be recorded. */
static int serve_decide(struct rg_monitor *monitor, enum rg_action action, const char *flaw)
{
	struct rg_request request = {
		.evidence = monitor->wrapper.evidence,
		.conclusions.action = action,
		.authority = &monitor->authority,
		.deadline = RG_NEVER,
	};
	struct rg_decision decision;

	monitor->invocation.subcommand = NULL;
	if (flaw)
		rg_list_add(monitor->pool, &request.conclusions.objections, flaw);
	decision = rg_decide(monitor->pool, &monitor->wrapper.config, &request);
	rg_outcome_print(monitor->pool, &decision, rg_fields_flag(&monitor->call, "json"));
	return rg_outcome_status(&decision);
}

/* Terraform is given the very bytes that were decrypted. */
static int serve_plan_file(struct rg_monitor *monitor)
{
	const struct rg_wrapper *wrapper = &monitor->wrapper;
	struct rg_request request = rg_wrapper_request(wrapper, &monitor->invocation);
	struct rg_admission admission;

	if (rg_wrapper_admit(wrapper, &monitor->invocation, &request, &admission))
		return rg_wrapper_execute_plan(wrapper, &monitor->saved, &admission);
	return RG_WRAPPER_FAILURE;
}

/* Only the state can tell whether an output is sensitive. */
static int serve_output(struct rg_monitor *monitor)
{
	const struct rg_wrapper *wrapper = &monitor->wrapper;
	const struct rg_invocation *call = &monitor->invocation;
	struct rg_invocation all = rg_invocation_without(monitor->pool, call, "raw");
	struct rg_request request = rg_wrapper_request(wrapper, call);
	struct rg_admission admission;
	struct rg_fields answer;
	struct rg_file outputs;
	struct rg_task task;
	rg_error problem;
	int status;

	if (!rg_wrapper_admit(wrapper, call, &request, &admission))
		return RG_WRAPPER_FAILURE;
	all.operands = (struct rg_list){ 0 };
	rg_pairs_add(monitor->pool, &all.flags, "json", "true");
	status = rg_wrapper_ask(wrapper, &all, &admission.environment, &outputs);
	if (status != 0)
		return status;
	task = rg_workspace_task(monitor, "find-sensitive", RG_READ_ONLY);
	problem = rg_workspace_ask(monitor, NULL, &task, rg_bytes_of(outputs.data, outputs.size),
				   &answer);
	if (problem)
		return rg_wrapper_fail(wrapper, "the broker: %s", rg_error_text(problem));
	monitor->wrapper.prints_secrets = !rg_fields_flag(&answer, "harmless");
	return monitor->wrapper.prints_secrets ? rg_wrapper_admit_and_execute(wrapper, call)
					       : rg_wrapper_execute(wrapper, call, &admission);
}

static bool may_print_sensitive_output(const struct rg_invocation *call)
{
	return rg_invocation_is(call, "output") &&
	       (call->operands.count > 0 || rg_invocation_sets(call, "json") ||
		rg_invocation_sets(call, "raw"));
}

/* As Terraform has it, a workspace's name needs no escaping in a URL's path. */
static bool take_folder(struct rg_monitor *monitor)
{
	const struct rg_invocation *call = &monitor->invocation;
	const char *directory = rg_fields_get(&monitor->call, "directory");
	const bool named =
		(call->subcommand->traits & RG_NAMES_WORKSPACE) && call->operands.count > 0;
	const char *workspace =
		named ? call->operands.at[0] : rg_fields_get(&monitor->call, "workspace");
	const char *start = monitor->sources.start = rg_fields_get(&monitor->call, "start");
	const char *path = rg_checkout_path(monitor->pool, directory);

	if (!path || (start && !rg_checkout_path(monitor->pool, start)) || !workspace ||
	    strlen(workspace) > MAX_NAME ||
	    !rg_text_made_of(workspace, RG_ALPHANUMERIC "-_.~$&+=:@"))
		return false;
	monitor->wrapper.folder = (struct rg_folder){
		.path = path,
		.directory = directory,
		.root = RG_CHECKOUT,
		.workspace = workspace,
	};
	return true;
}

static int serve_terraform(struct rg_monitor *monitor)
{
	const struct rg_invocation *call = &monitor->invocation;

	if (!parse(monitor, "argument", &monitor->invocation) || !take_folder(monitor)) {
		serve_decide(monitor, RG_READ,
			     "the broker cannot read the call's arguments, folder or workspace; is "
			     "it older than the runner's runnergate?");
		return RG_WRAPPER_FAILURE;
	}
	monitor->wrapper.prints_secrets = rg_call_prints_secrets(call);
	if (rg_invocation_plan(call))
		return serve_plan_file(monitor);
	if (!monitor->wrapper.prints_secrets && may_print_sensitive_output(call))
		return serve_output(monitor);
	return rg_wrapper_gate(&monitor->wrapper, call);
}

bool rg_variable_add(struct rg_pool *pool, struct rg_pairs *to, const struct rg_pair *variable)
{
	const bool is_new = !rg_pairs_get(to, variable->key);

	if (is_new)
		rg_pairs_add(pool, to, variable->key, variable->value);
	return is_new;
}

void rg_variables_add(struct rg_pool *pool, struct rg_pairs *to, const struct rg_pairs *from)
{
	for (size_t i = 0; i < from->count; i++)
		rg_variable_add(pool, to, &from->at[i]);
}

/* Terraform gets nothing of the broker's own environment. Plugins get its proxy settings. */
static void set_variables(struct rg_monitor *monitor)
{
	static struct rg_pair fixed[] = { { "HOME", RG_SANDBOX_HOME }, { "TF_DATA_DIR", "" } };
	static struct rg_pair usual[] = { { "PATH", RG_SANDBOX_PATH },
					  { "CHECKPOINT_DISABLE", "1" } };
	struct rg_pairs *variables = &monitor->wrapper.evidence.variables;
	struct rg_pool *pool = monitor->pool;

	rg_variables_add(pool, variables, &(struct rg_pairs){ fixed, RG_COUNT(fixed) });
	rg_variables_add(pool, variables, &monitor->settings.variables);
	rg_variables_add(pool, variables, &(struct rg_pairs){ usual, RG_COUNT(usual) });
	monitor->authority.variables = rg_call_proxy_variables(pool, &monitor->server->variables);
	rg_variables_add(pool, &monitor->authority.variables, variables);
}

rg_error rg_monitor_log_errors(const struct rg_monitor *monitor, struct rg_pool *pool,
			       const struct rg_config *config)
{
	dprintf(monitor->sandbox.log, "%s", rg_outcome_bad_config(pool, config));
	return rg_error_of("has an error in its configuration, which its log names");
}

/* Sets the job's exit status. An error is for a call that gets no decision. */
static rg_error serve(struct rg_monitor *monitor, int *status)
{
	const struct rg_fields *call = &monitor->call;
	struct rg_evidence *evidence = &monitor->wrapper.evidence;
	struct rg_config *config = &monitor->wrapper.config;
	const char *named = rg_fields_get(call, "action");
	enum rg_action action;

	*evidence = (struct rg_evidence){ .command = rg_fields_get(call, "command"),
					  .target = rg_fields_get(call, "target"),
					  .runner = rg_fields_get(call, "runner"),
					  .token = rg_fields_get(call, "token") };
	monitor->wrapper.name = evidence->command;
	if (rg_fields_number(call, "version") != RG_PROTOCOL_VERSION)
		return rg_error_of(
			"speaks another version of the protocol; upgrade the older side");
	if (!evidence->target || strlen(evidence->target) > MAX_NAME)
		return rg_error_of("was not told a target");
	if (!rg_broker_load(monitor->pool, monitor->server->config, config, &monitor->settings))
		return rg_monitor_log_errors(monitor, monitor->pool, config);
	monitor->authority.issuer = monitor->settings.issuer;
	set_variables(monitor);
	if (rg_text_is(evidence->command, rg_products[RG_TERRAFORM]) ||
	    rg_text_is(evidence->command, rg_products[RG_TOFU]))
		*status = serve_terraform(monitor);
	else if (rg_text_is(evidence->command, "decide") && named &&
		 !rg_action_parse(monitor->pool, named, &action) &&
		 rg_actions[action].role_kind != RG_NO_ROLE)
		*status = serve_decide(monitor, action, NULL);
	else
		return rg_error_of("does not know this command; it may need an upgrade");
	return RG_OK;
}

static rg_error greet(struct rg_monitor *monitor)
{
	const char *nonce = rg_random_hex(monitor->pool, NONCE_SIZE);
	struct rg_fields greeting = { .pool = monitor->pool };

	monitor->authority.audience = rg_pool_format(monitor->pool, RG_BROKER_AUDIENCE "%s", nonce);
	rg_fields_add_number(&greeting, "version", RG_PROTOCOL_VERSION);
	rg_fields_add(&greeting, "nonce", nonce);
	monitor->job.deadline = rg_clock_deadline(CALL_SECONDS, RG_NEVER);
	if (!rg_channel_send_fields(&monitor->job, &greeting))
		return rg_error_of("lost the connection");
	return rg_channel_receive_fields(&monitor->job, RG_MAX_CALL, &monitor->call);
}

void rg_monitor_serve(const struct rg_server *server, int fd, int log)
{
	struct rg_pool pool = { 0 };
	struct rg_monitor monitor = {
		.pool = &pool,
		.server = server,
		.sandbox = { &pool, &monitor.wrapper.config.install, &monitor.settings,
			     .log = log },
		.authority = { .context = &monitor,
			       .minter = { rg_identity_mint, rg_present_rules_check_renewal,
					   &monitor },
			       .take_step = take_step,
			       .sign_seal = rg_identity_sign_seal,
			       .records_refusal = records_refusal },
		.wrapper = { .pool = &pool,
			     .site = &rg_broker_site,
			     .context = &monitor,
			     .surgery_site = &rg_broker_surgery_site,
			     .authority = &monitor.authority },
		.pid = getpid(),
	};
	struct rg_fields end = rg_question_new(&monitor, "exit");
	int status = RG_WRAPPER_FAILURE;
	rg_error problem;

	rg_signals_allow_stop();
	rg_channel_open(&monitor.job, &pool, fd);
	problem = greet(&monitor);
	if (!problem && rg_status_is_asked(&monitor.call))
		status = rg_status_answer(server, log, &end);
	else if (!problem)
		problem = serve(&monitor, &status);
	if (monitor.claim)
		unlink(monitor.claim); /* Terraform has not begun */
	rg_fields_add(&end, "error", rg_error_text(problem));
	rg_fields_add_number(&end, "status", status);
	fflush(stdout);
	problem = rg_job_tell(&monitor, &end);
	(void)problem; /* there is nobody left to tell */
	rg_pool_release(&pool);
}
