/*
 * Which calls go to a broker. An init that a broker has served leaves a note in the data folder,
 * and the calls that follow send it along, so that any broker can replay that init.
 */
#include <errno.h>
#include <string.h>

#include <runnergate/facts.h>

#include "loader/base/clock.h"
#include "loader/base/glob.h"
#include "loader/base/text.h"
#include "module/broker/client/client.h"
#include "module/broker/inputs.h"

#define NOTE "runnergate-init"
#define NOTE_VERSION 1

struct note {
	const char *target;
	struct rg_invocation init;
};

static const char *in_data(const struct rg_wrapper *wrapper, const char *name)
{
	return rg_pool_format(wrapper->pool, "%s/%s", wrapper->folder.data, name);
}

static bool read_note(const struct rg_wrapper *wrapper, struct note *note)
{
	const struct rg_file file =
		rg_file_read(wrapper->pool, in_data(wrapper, NOTE), RG_MAX_CALL);
	struct rg_fields fields = { .pool = wrapper->pool };

	if (!file.data || !rg_fields_decode(&fields, rg_bytes_of(file.data, file.size)) ||
	    rg_fields_number(&fields, "version") != NOTE_VERSION)
		return false;
	note->target = rg_fields_get(&fields, "target");
	return note->target && rg_invocation_read(&note->init, note->init.product, &fields, "init");
}

static int write_data(const struct rg_wrapper *wrapper, const char *name, struct rg_bytes content)
{
	const char *path = in_data(wrapper, name);

	if (rg_folder_make(wrapper->pool, wrapper->folder.data, 0777) &&
	    rg_file_replace(wrapper->pool, path, (const char *)content.data, content.size, 0644))
		return 0;
	return rg_wrapper_fail(wrapper, "cannot write %s: %s", path, strerror(errno));
}

/* What Terraform would have left for the next call. Returns the exit status. */
static int remember(const struct rg_client *client, const struct note *note)
{
	const struct rg_wrapper *wrapper = client->wrapper;
	const char *workspace = wrapper->folder.workspace;
	struct rg_fields fields = { .pool = client->pool };

	if (rg_invocation_is(client->invocation, "workspace select") ||
	    rg_invocation_is(client->invocation, "workspace new"))
		return write_data(wrapper, "environment",
				  rg_bytes_of(workspace, strlen(workspace)));
	if (!rg_invocation_is(client->invocation, "init"))
		return 0;
	rg_fields_add_number(&fields, "version", NOTE_VERSION);
	rg_fields_add(&fields, "target", client->screened.target->name);
	rg_invocation_write(&note->init, &fields, "init");
	return write_data(wrapper, NOTE, rg_fields_encode(&fields));
}

/* Verifies the token and finds the target. It is the broker that decides, and keeps the record. */
static struct rg_decision screen(const struct rg_client *client, struct rg_request request)
{
	struct rg_request *kept = rg_pool_alloc(client->pool, 1, sizeof(*kept));

	*kept = request;
	kept->screening = kept->hypothetical = true;
	return rg_decide(client->pool, client->config, kept);
}

static bool is_verified(const struct rg_decision *decision)
{
	return rg_text_is(rg_facts_one(&decision->facts, RG_FACT_JOB_VERIFIED), "true");
}

/* If no target has this backend, the broker is the one to say what is wrong with it. */
static void find_target(struct rg_client *client, const struct note *note)
{
	const struct rg_wrapper *wrapper = client->wrapper;
	struct rg_request request = rg_wrapper_request(wrapper, client->invocation);
	struct rg_list unheard = { 0 };
	struct rg_place_inputs inputs = {
		.invocation = client->invocation,
		.action = request.conclusions.action == RG_VALIDATE ? RG_READ
								    : request.conclusions.action,
		.folder = &wrapper->folder,
		.variables = client->variables,
		.settled = rg_place_settle(client->pool, &wrapper->folder, &note->init, &unheard),
	};
	struct rg_place *place = rg_place_describe(client->pool, &inputs, &unheard);

	request.conclusions.action = inputs.action;
	request.conclusions.place = place;
	client->screened = screen(client, request);
	if (client->screened.target || !is_verified(&client->screened))
		return;
	*place = (struct rg_place){ .directory = place->directory,
				    .workspace = place->workspace,
				    .any_workspace = place->any_workspace,
				    .choice = place->choice };
	request.conclusions.claims = &client->screened.facts;
	client->screened.target = screen(client, request).target;
	if (!client->screened.target && note->target)
		client->screened.target =
			rg_rules_target_named(&client->config->rules, note->target);
}

static bool may_be_brokered(const struct rg_wrapper *wrapper)
{
	const struct rg_rules *rules = &wrapper->config.rules;
	const struct rg_folder *folder = &wrapper->folder;

	for (const struct rg_target *at = rules->targets;
	     at && at < rules->targets + rules->target_count; at++)
		if (at->broker &&
		    (at->directories.count == 0 ||
		     rg_glob_match_any(at->directories.at,
				       folder->directory ? folder->directory : folder->path)))
			return true;
	return false;
}

/* Of the calls that need no role, these need what only the broker's init has downloaded. */
static bool needs_target(const struct rg_invocation *call)
{
	return rg_invocation_classify(call, NULL) != RG_VALIDATE ||
	       rg_invocation_is(call, "validate") || rg_invocation_is(call, "show") ||
	       rg_invocation_is(call, "modules");
}

/* A path in the checkout is named from the Terraform folder, and a plan by its last name. */
static struct rg_invocation portable(const struct rg_wrapper *wrapper,
				     const struct rg_invocation *call)
{
	struct rg_invocation copy = { .product = call->product, .subcommand = call->subcommand };
	struct rg_pool *pool = wrapper->pool;

	for (size_t i = 0; i < call->flags.count; i++) {
		const struct rg_pair *flag = &call->flags.at[i];
		const char *path = *flag->value == '/' && rg_flag_names_file(flag)
					   ? rg_file_resolve(pool, flag->value)
					   : NULL;

		rg_pairs_add(pool, &copy.flags, flag->key,
			     rg_text_is(flag->key, "out") ? basename(flag->value)
			     : path ? rg_folder_name(pool, &wrapper->folder, path)
				    : flag->value);
	}
	for (size_t i = 0; i < call->operands.count; i++)
		rg_list_add(pool, &copy.operands,
			    rg_invocation_plan(call) ? basename(call->operands.at[i])
						     : call->operands.at[i]);
	return copy;
}

/* For a path in the checkout. */
static const char *from_root(const struct rg_folder *folder, const char *path)
{
	return strlen(path) > strlen(folder->root) ? path + strlen(folder->root) + 1 : ".";
}

/* The folder in which -chdir was given, or NULL. The root stands for any outside the checkout. */
static const char *find_start(const struct rg_wrapper *wrapper, const struct rg_invocation *call)
{
	const char *here = rg_file_resolve(wrapper->pool, ".");

	if (!call->chdir || rg_text_is(here, wrapper->folder.path))
		return NULL;
	return here && rg_folder_in_checkout(&wrapper->folder, here)
		       ? from_root(&wrapper->folder, here)
		       : ".";
}

static rg_error check_folder(const struct rg_wrapper *wrapper)
{
	const struct rg_folder *folder = &wrapper->folder;
	const char *own = from_root(folder, folder->path);

	if (!folder->directory)
		return rg_error_of("a broker runs a commit, and this folder is in no checkout");
	return rg_text_is(own, folder->directory)
		       ? RG_OK
		       : rg_error_of(
				 "a broker cannot run Terragrunt's copy of a unit; Terragrunt's "
				 "targets stay in the job, without `broker yes`");
}

static int forward(struct rg_client *client, const struct note *note)
{
	const struct rg_wrapper *wrapper = client->wrapper;
	const struct rg_invocation call = portable(wrapper, client->invocation);
	rg_error problem = check_folder(wrapper);
	int status = RG_WRAPPER_FAILURE;

	rg_fields_add(&client->call, "command", wrapper->name);
	rg_invocation_write(&call, &client->call, "argument");
	rg_invocation_write(&note->init, &client->call, "init");
	rg_fields_add(&client->call, "directory", wrapper->folder.directory);
	rg_fields_add(&client->call, "start", find_start(wrapper, client->invocation));
	rg_fields_add(&client->call, "workspace", wrapper->folder.workspace);
	rg_fields_add_flag(&client->call, "workspace-is-variable",
			   rg_pairs_get_filled(client->variables, "TF_WORKSPACE") != NULL);
	if (problem || (problem = rg_client_call(client, &status)))
		return rg_wrapper_fail(wrapper, "%s", rg_error_text(problem));
	if (client->lost[STDOUT_FILENO] || client->lost[STDERR_FILENO])
		return rg_wrapper_fail_for_lost_output(wrapper, status);
	return status == 0 ? remember(client, note) : status;
}

bool rg_client_route(const struct rg_wrapper *wrapper, const struct rg_invocation *invocation,
		     int *status)
{
	struct rg_client client = {
		.pool = wrapper->pool,
		.config = &wrapper->config,
		.variables = &wrapper->evidence.variables,
		.call.pool = wrapper->pool,
		.wrapper = wrapper,
		.invocation = invocation,
	};
	const bool is_init = rg_invocation_is(invocation, "init");
	struct note note = { .init.product = invocation->product };

	if (is_init) {
		const struct rg_invocation init = portable(wrapper, invocation);

		unlink(in_data(wrapper, NOTE));
		note.init = rg_invocation_for_replay(wrapper->pool, &init);
	}
	if (!may_be_brokered(wrapper) || !needs_target(invocation) ||
	    !(is_init || read_note(wrapper, &note)))
		return false;
	find_target(&client, &note);
	if (!is_verified(&client.screened) || !client.screened.target ||
	    !client.screened.target->broker)
		return false;
	*status = forward(&client, &note);
	return true;
}

bool rg_client_decide(struct rg_pool *pool, const struct rg_config *config,
		      const struct rg_request *request, bool json, int *status, rg_error *problem)
{
	const struct rg_action_info *action = &rg_actions[request->conclusions.action];
	const struct rg_target *target =
		action->role_kind == RG_NO_ROLE || request->hypothetical
			? NULL
			: rg_rules_target_named(&config->rules, request->evidence.target);
	struct rg_client client = {
		.pool = pool,
		.config = config,
		.variables = &request->evidence.variables,
		.call.pool = pool,
	};

	if (!target || !target->broker)
		return false;
	client.screened = screen(&client, *request);
	if (!is_verified(&client.screened))
		return false;
	rg_fields_add(&client.call, "command", "decide");
	rg_fields_add(&client.call, "action", action->name);
	rg_fields_add_flag(&client.call, "json", json);
	*problem = rg_client_call(&client, status);
	if (!*problem && client.lost[STDOUT_FILENO])
		*problem = rg_error_of("cannot write to standard output");
	return true;
}
