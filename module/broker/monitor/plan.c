/*
 * The encrypted plan: a bundle of the plan, its description, what it was made from, and the files
 * that it made. Only what one of our keys has vouched for is read back.
 */
#include <errno.h>
#include <string.h>

#include "loader/base/glob.h"
#include "loader/base/text.h"
#include "module/broker/inputs.h"
#include "module/broker/keys.h"
#include "module/broker/monitor/monitor.h"
#include "module/plan/description.h"

#define MAX_DELIVERY (RG_MAX_PLAN_SIZE + RG_MAX_SEAL_SIZE + 8 * RG_MIB) /* with approvals */

/* What keep-env names is the job's credential, which no plan holds. */
static bool is_credential(const struct rg_monitor *monitor, const struct rg_pair *flag)
{
	const char *variable = rg_flag_variable(monitor->pool, flag);

	return variable && rg_glob_match_any(monitor->target->keep_env.at, variable);
}

static struct rg_invocation init_to_keep(const struct rg_monitor *monitor)
{
	const struct rg_pairs *flags = &monitor->sources.init.flags;
	struct rg_invocation init = monitor->sources.init;

	init.flags = (struct rg_pairs){ 0 };
	for (size_t i = 0; i < flags->count; i++)
		if (!rg_text_is(flags->at[i].key, "upgrade") &&
		    !is_credential(monitor, &flags->at[i]))
			rg_pairs_add(monitor->pool, &init.flags, flags->at[i].key,
				     flags->at[i].value);
	return init;
}

struct rg_bytes rg_sources_encode(const struct rg_monitor *monitor)
{
	const struct rg_sources *sources = &monitor->sources;
	const struct rg_invocation init = init_to_keep(monitor);
	struct rg_fields fields = { .pool = monitor->pool };

	rg_fields_add(&fields, "target", sources->target);
	rg_fields_add(&fields, "repository-id", sources->repository_id);
	rg_fields_add(&fields, "commit", sources->commit);
	rg_fields_add(&fields, "tree", sources->tree);
	rg_fields_add(&fields, "start", sources->start);
	rg_invocation_write(&init, &fields, "init");
	rg_fields_add_pairs(&fields, "variable", &sources->variables);
	rg_fields_add(&fields, "lock", sources->lock);
	rg_fields_add_pairs(&fields, "module", &sources->modules);
	return rg_fields_encode(&fields);
}

static bool decode_sources(struct rg_monitor *monitor, const struct rg_bundle *bundle)
{
	struct rg_fields fields = { .pool = monitor->pool };
	const bool whole = rg_fields_decode(&fields, rg_bundle_get(bundle, "sources"));

	monitor->planned = (struct rg_sources){
		.target = rg_fields_get(&fields, "target"),
		.repository_id = rg_fields_get(&fields, "repository-id"),
		.commit = rg_fields_get(&fields, "commit"),
		.tree = rg_fields_get(&fields, "tree"),
		.start = rg_fields_get(&fields, "start"),
		.variables = rg_fields_pairs(&fields, "variable"),
		.files = rg_bundle_get(bundle, "inputs"),
		.lock = rg_fields_get(&fields, "lock"),
		.modules = rg_fields_pairs(&fields, "module"),
	};
	return whole && rg_invocation_read(&monitor->planned.init, monitor->invocation.product,
					   &fields, "init");
}

static void put_pairs(json_t *object, const struct rg_pairs *pairs, struct rg_pool *pool)
{
	for (size_t i = 0; i < pairs->count; i++)
		rg_json_put_text(object, rg_text_escape(pool, pairs->at[i].key),
				 pairs->at[i].value);
}

/* The replayed init has all of the call's -var and -var-file. */
struct rg_list rg_sources_label(const struct rg_monitor *monitor)
{
	struct rg_invocation rest =
		rg_invocation_without(monitor->pool, &monitor->invocation, "var");
	struct rg_list labels = { 0 };

	rest = rg_invocation_without(monitor->pool, &rest, "var-file");
	if (monitor->sources.start)
		rg_list_add(
			monitor->pool, &labels,
			rg_pool_format(monitor->pool, "-chdir from %s", monitor->sources.start));
	rg_call_label_inputs(monitor->pool, &monitor->sources.init, &labels);
	rg_call_label_inputs(monitor->pool, &rest, &labels);
	return labels;
}

/* The member `broker` of a seal, as docs/formats.md describes it. */
static json_t *describe_sources(const struct rg_monitor *monitor, const struct rg_plan *plan)
{
	const struct rg_sources *sources = &monitor->sources;
	struct rg_pool *pool = monitor->pool;
	const struct rg_list arguments = rg_sources_label(monitor);
	json_t *provenance = rg_json_object(pool);
	json_t *inputs = rg_json_put_array(provenance, "inputs");
	json_t *files = rg_json_put_object(provenance, "files");
	struct rg_bundle bundle;

	rg_json_put_text(provenance, "issuer", monitor->settings.issuer);
	rg_json_put_text(provenance, "commit", sources->commit);
	rg_json_put_text(provenance, "tree", sources->tree);
	rg_json_put_list(provenance, "arguments", &arguments);
	for (size_t i = 0; i < sources->variables.count; i++)
		rg_json_append_text(inputs, sources->variables.at[i].key);
	if (rg_bundle_read(pool, &bundle, sources->files))
		for (size_t i = 0; i < bundle.count; i++)
			rg_json_append_text(inputs, bundle.at[i].name);
	put_pairs(files, &plan->description->files, pool);
	put_pairs(files, &monitor->variable_files, pool);
	if (plan->description->causes)
		rg_json_put(provenance, "causes", plan->description->causes);
	return provenance;
}

/* A review plugin that starts the providers gets neither the network nor any credential. */
static rg_error offer_to_plugins(struct rg_monitor *monitor, struct rg_saved_plan *saved)
{
	struct rg_pool *pool = monitor->pool;
	struct rg_environment environment = { .pool = pool };
	struct rg_process process = { .path = monitor->wrapper.program,
				      .argv = (const char *const[]){ monitor->wrapper.name,
								     NULL } };
	struct rg_task task;

	rg_environment_inherit_harmless(&environment, &monitor->wrapper.evidence.variables);
	process.environment = rg_environment_finish(&environment).at;
	task = rg_workspace_run_task(monitor, &process, RG_READ_ONLY);
	saved->folder = &monitor->plan_folder;
	saved->program = rg_stand_in_create(&monitor->sandbox, &task);
	return saved->program
		       ? RG_OK
		       : rg_error_new(pool, "cannot be shown to plugins: %s", strerror(errno));
}

static rg_error collect(struct rg_monitor *monitor, struct rg_bytes *generated)
{
	struct rg_task task = rg_workspace_task(monitor, "collect", RG_READ_ONLY);
	struct rg_fields answer;
	struct rg_memfile memory;
	struct rg_file file;
	rg_error problem;

	if (!rg_memfile_create(monitor->pool, &memory))
		return rg_error_new(monitor->pool, "cannot be kept: %s", strerror(errno));
	task.file = &memory;
	problem = rg_sandbox_ask(&monitor->sandbox, &task, &answer);
	file = rg_memfile_read(monitor->pool, &memory);
	*generated = rg_bytes_of(file.data, file.size);
	return problem;
}

/* The plan would hold a value that is not to be stored, and its apply would need it anew. */
static rg_error check_ephemeral(struct rg_monitor *monitor, const struct rg_plan *plan)
{
	const struct rg_pairs *flags = &monitor->invocation.flags;
	struct rg_pool *pool = monitor->pool;
	struct rg_map given = { 0 };

	for (size_t i = 0; i < flags->count; i++) {
		const char *name = rg_flag_variable(pool, &flags->at[i]);

		if (name && !is_credential(monitor, &flags->at[i]))
			rg_map_put(pool, &given, name, monitor);
	}
	for (size_t i = 0; i < plan->ephemeral.count; i++) {
		const char *name =
			rg_pool_format(pool, RG_VARIABLE_PREFIX "%s", plan->ephemeral.at[i]);

		if (rg_map_get(&given, name) || rg_pairs_get(&monitor->sources.variables, name))
			return rg_error_new(
				pool,
				"takes the ephemeral %.100s as an input; name that in the "
				"target's keep-env or secret-env instead",
				name);
	}
	return RG_OK;
}

static void add(struct rg_buf *bundle, const char *name, struct rg_bytes content)
{
	rg_bundle_add(bundle, (struct rg_member){ .name = name, .content = content });
}

rg_error rg_encrypted_plan_make(struct rg_monitor *monitor, struct rg_saved_plan *saved,
				struct rg_file *file)
{
	struct rg_task task = rg_workspace_task(monitor, "describe-plan", RG_READ_ONLY);
	const struct rg_file plain = *file;
	struct rg_buf bundle = { .pool = monitor->pool };
	struct rg_bytes generated = { 0 };
	struct rg_fields description;
	struct rg_bytes encrypted;
	rg_error problem;

	*file = (struct rg_file){ 0 }; /* whatever happens, the job does not get it as it is */
	if ((problem = rg_workspace_ask(monitor, NULL, &task, rg_bytes_of(plain.data, plain.size),
					&description)) ||
	    (problem = collect(monitor, &generated)))
		return problem;
	if (!rg_description_read(&saved->plan, &description))
		return rg_error_of("could not be described");
	if ((problem = check_ephemeral(monitor, &saved->plan)))
		return problem;
	add(&bundle, "sources", rg_sources_encode(monitor));
	add(&bundle, "description", rg_fields_encode(&description));
	add(&bundle, "plan", rg_bytes_of(plain.data, plain.size));
	add(&bundle, "inputs", monitor->sources.files);
	add(&bundle, "generated", generated);
	problem = rg_plan_encrypt(monitor->pool, monitor->settings.state, rg_bundle_bytes(&bundle),
				  &encrypted);
	if (problem)
		return problem;
	*file = (struct rg_file){ .data = (const char *)encrypted.data, .size = encrypted.size };
	saved->plan.file = plain;
	saved->plan.sha256 = rg_sha256(monitor->pool, encrypted.data, encrypted.size);
	saved->provenance = describe_sources(monitor, &saved->plan);
	return offer_to_plugins(monitor, saved);
}

/* An error follows the plan's name. */
static rg_error decrypt(struct rg_monitor *monitor, struct rg_bytes encrypted)
{
	struct rg_fields description = { .pool = monitor->pool };
	struct rg_plan *plan = &monitor->saved.plan;
	struct rg_bundle bundle;
	struct rg_bytes plain;
	rg_error problem =
		rg_plan_decrypt(monitor->pool, monitor->settings.state, encrypted, &plain);

	if (problem)
		return problem;
	if (!rg_bundle_read(monitor->pool, &bundle, plain) || !decode_sources(monitor, &bundle) ||
	    !rg_fields_decode(&description, rg_bundle_get(&bundle, "description")) ||
	    !rg_description_read(plan, &description))
		return rg_error_of("has parts that this broker does not know; upgrade it");
	if (!rg_text_is(monitor->planned.target, monitor->sources.target) ||
	    !rg_text_is(monitor->planned.repository_id, monitor->sources.repository_id))
		return rg_error_new(monitor->pool, "was made for another target than %s",
				    monitor->sources.target);
	plain = rg_bundle_get(&bundle, "plan");
	plan->file = (struct rg_file){ .data = (const char *)plain.data, .size = plain.size };
	plan->sha256 = rg_sha256(monitor->pool, encrypted.data, encrypted.size);
	monitor->generated = rg_bundle_get(&bundle, "generated");
	return RG_OK;
}

static rg_error open_seal(struct rg_monitor *monitor, const struct rg_bundle *delivery)
{
	const struct rg_bytes token = rg_bundle_get(delivery, "seal-token");
	const struct rg_bytes body = rg_bundle_get(delivery, "seal-body");
	struct rg_saved_plan *saved = &monitor->saved;

	if (!body.data)
		return rg_error_new(monitor->pool,
				    "has no seal; if `plan` passed, have the workflow carry %s "
				    "along with the plan",
				    rg_seal_path(monitor->pool, saved->path));
	if (!token.data ||
	    !rg_identity_open_seal(
		    monitor, rg_pool_copy(monitor->pool, (const char *)token.data, token.size),
		    body, &saved->seal))
		return rg_error_of("has a seal that " RG_SEAL_FORGED "the broker did not sign it");
	if (!rg_text_is(rg_json_string(saved->seal.body, "plan_sha256"), saved->plan.sha256))
		return rg_error_of("is not the plan that was sealed");
	saved->provenance = json_object_get(saved->seal.body, "broker");
	return RG_OK;
}

/* Another file could give an ephemeral variable a value that nobody has reviewed. */
static void check_variable_files(struct rg_monitor *monitor, struct rg_evaluation *evaluation)
{
	const struct rg_pairs *planned = &monitor->planned.init.flags;
	const struct rg_pairs *given = &monitor->invocation.flags;
	struct rg_map known = { 0 };

	for (size_t i = 0; i < planned->count; i++)
		if (rg_text_is(planned->at[i].key, "var-file"))
			rg_map_put(monitor->pool, &known, planned->at[i].value, monitor);
	for (size_t i = 0; i < given->count; i++)
		if (rg_text_is(given->at[i].key, "var-file") &&
		    !rg_map_get(&known, given->at[i].value))
			rg_evaluation_object(evaluation, "a -var-file is not one that the plan was "
							 "made with; leave it out");
}

/* The workspace is to be made from what the plan was, and from nothing of this job's. */
static void adopt_sources(struct rg_monitor *monitor)
{
	const struct rg_pairs *flags = &monitor->invocation.flags;

	monitor->sources.start = monitor->planned.start;
	monitor->sources.init = monitor->planned.init;
	for (size_t i = 0; i < flags->count; i++)
		if (is_credential(monitor, &flags->at[i]))
			rg_pairs_add(monitor->pool, &monitor->sources.init.flags, flags->at[i].key,
				     flags->at[i].value);
	monitor->sources.files = monitor->planned.files;
	rg_variables_add(monitor->pool, &monitor->wrapper.evidence.variables,
			 &monitor->planned.variables);
}

rg_error rg_encrypted_plan_open(struct rg_monitor *monitor, struct rg_evaluation *evaluation)
{
	struct rg_conclusions *conclusions = &evaluation->request->conclusions;
	const struct rg_fields question = rg_question_new(monitor, "plan");
	const bool applies = conclusions->action == RG_APPLY;
	struct rg_saved_plan *saved = &monitor->saved;
	struct rg_bundle delivery;
	struct rg_bytes bytes;
	rg_error problem;

	saved->path = rg_invocation_plan(&monitor->invocation);
	saved->invocation = &monitor->invocation;
	if (!saved->path)
		return RG_OK;
	if ((problem = rg_job_ask_bytes(monitor, &question, MAX_DELIVERY, &bytes)))
		return problem;
	if (!rg_bundle_read(monitor->pool, &delivery, bytes))
		return rg_error_of("cannot read what the job sent as its plan");
	if ((problem = decrypt(monitor, rg_bundle_get(&delivery, "plan"))) ||
	    (applies && (problem = open_seal(monitor, &delivery)))) {
		rg_evaluation_object(evaluation, "%s %s", saved->path, rg_error_text(problem));
		return RG_OK;
	}
	adopt_sources(monitor);
	if ((problem = rg_saved_plan_hold(monitor->pool, saved)) || !applies)
		return problem;
	conclusions->saved = saved;
	rg_wrapper_check_plan_flags(monitor->pool, saved, &conclusions->objections);
	check_variable_files(monitor, evaluation);
	return rg_approvals_lay_out(monitor, &delivery);
}

/* Other code could read the plan's inputs, and under `same files` could have forged the plan. */
rg_error rg_encrypted_plan_compare_tree(struct rg_monitor *monitor,
					struct rg_evaluation *evaluation)
{
	if (monitor->saved.path && !rg_text_is(monitor->planned.tree, monitor->sources.tree))
		rg_evaluation_object(evaluation,
				     "this commit has other files than %.64s, from which the plan "
				     "was made; plan again",
				     monitor->planned.commit);
	return RG_OK;
}

static void compare_modules(const struct rg_monitor *monitor, struct rg_evaluation *evaluation)
{
	const struct rg_pairs *planned = &monitor->planned.modules;
	const struct rg_pairs *present = &monitor->sources.modules;

	/* Both are sorted. */
	for (size_t i = 0; i < planned->count || i < present->count; i++) {
		if (i < planned->count && i < present->count &&
		    rg_text_is(planned->at[i].key, present->at[i].key) &&
		    rg_text_is(planned->at[i].value, present->at[i].value))
			continue;
		rg_evaluation_object(
			evaluation,
			"the module %.200s is not what was downloaded for the plan; pin "
			"its version, and plan again",
			(i < planned->count ? planned : present)->at[i].key);
		return;
	}
}

rg_error rg_encrypted_plan_restore(struct rg_monitor *monitor, struct rg_evaluation *evaluation)
{
	struct rg_task task = rg_workspace_task(monitor, "restore", 0);
	struct rg_fields answer;
	rg_error problem;

	if (evaluation->decision.action != RG_APPLY)
		return RG_OK;
	compare_modules(monitor, evaluation);
	problem = monitor->generated.size > 0 ? rg_workspace_ask(monitor, evaluation, &task,
								 monitor->generated, &answer)
					      : RG_OK;
	return problem ? problem : offer_to_plugins(monitor, &monitor->saved);
}
