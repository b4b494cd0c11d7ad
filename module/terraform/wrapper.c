#include "module/terraform/wrapper.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "loader/base/clock.h"
#include "loader/base/file.h"
#include "loader/base/text.h"
#include "loader/base/value.h"
#include "module/outcome.h"
#include "module/terraform/classify.h"
#include "module/terraform/credentials.h"
#include "module/terraform/place.h"
#include "module/terraform/program.h"

#define HAS_CHANGES 2
#define MAX_DEPTH 8

struct wrapper {
	struct rg_pool *pool;
	const char *name;
	const char *program;
	struct rg_pairs variables;
	int64_t depth; /* how many wrappers are above this one */
	struct rg_config config;
	struct rg_folder folder;
};

static int refuse(const struct wrapper *wrapper, const char *problem)
{
	rg_cli_complain("%s: %s", wrapper->name, problem);
	return RG_WRAPPER_FAILURE;
}

static int execute(const struct wrapper *wrapper, const struct rg_invocation *invocation,
		   struct rg_environment *environment, int output)
{
	struct rg_pool *pool = wrapper->pool;
	const struct rg_list argv = rg_invocation_argv(pool, invocation);
	struct rg_list strings;
	struct rg_exit ended;

	rg_environment_set(environment, "RUNNERGATE_DEPTH",
			   rg_pool_format(pool, "%d", (int)wrapper->depth + 1));
	strings = rg_environment_finish(environment);
	ended = rg_program_run(pool, wrapper->program, &argv, &strings, output);
	if (ended.problem)
		return refuse(wrapper,
			      rg_pool_format(pool, "%s %s", wrapper->program, ended.problem));
	if (ended.status == HAS_CHANGES && rg_invocation_is(invocation, "plan") &&
	    (ended.interrupted || !rg_invocation_sets(invocation, "detailed-exitcode")))
		return refuse(wrapper,
			      "the plan failed with status 2, which would read as changes");
	/* The wrapper's own question is only a first step, and must not swallow a cancellation. */
	if (ended.interrupted && output != STDOUT_FILENO)
		return refuse(wrapper, "interrupted");
	return ended.status;
}

/* Decides, says so, and if the call is allowed, makes the environment to run it in. */
static bool admit(const struct wrapper *wrapper, const struct rg_invocation *invocation,
		  struct rg_environment *environment)
{
	struct rg_pool *pool = wrapper->pool;
	struct rg_request request = {
		.command =
			rg_pool_format(pool, "%s %s", wrapper->name, invocation->subcommand->name),
		.action = rg_invocation_classify(invocation, wrapper->folder.backend),
		.variables = wrapper->variables,
		.deadline = RG_NEVER,
		.wants_credentials = true,
	};
	struct rg_decision decision;
	const char *problem;

	rg_place_describe(pool, &request, invocation, &wrapper->folder);
	if (rg_actions[request.action].tier == RG_APPLY_ROLE &&
	    rg_invocation_clears(invocation, "lock"))
		rg_list_add(pool, &request.objections,
			    "-lock=false would let two jobs write the state at once; remove it, or "
			    "use -lock-timeout");
	decision = rg_decide(pool, &wrapper->config, &request);
	fputs(rg_outcome_text(pool, &decision), stderr);
	if (decision.verdict != RG_PASS)
		return false;
	*environment = (struct rg_environment){ .pool = pool };
	rg_environment_inherit(environment, &wrapper->variables, &wrapper->config.stack, &decision);
	if (environment->missed.count > 0)
		rg_cli_complain("warning: %s is not given %s; a target's `keep-env` can keep it",
				wrapper->name, rg_list_join(pool, &environment->missed, ", "));
	problem = rg_credentials_deliver(environment, &decision.credentials);
	if (problem)
		refuse(wrapper, problem);
	return !problem;
}

static int admit_and_execute(const struct wrapper *wrapper, const struct rg_invocation *invocation)
{
	struct rg_environment environment;

	if (!admit(wrapper, invocation, &environment))
		return RG_WRAPPER_FAILURE;
	return execute(wrapper, invocation, &environment, STDOUT_FILENO);
}

/* Returns the status of `workspace list`. */
static int find_workspace(const struct wrapper *wrapper, const struct rg_invocation *select,
			  struct rg_environment *environment, bool *found)
{
	struct rg_pool *pool = wrapper->pool;
	const int output = memfd_create("workspaces", MFD_CLOEXEC);
	struct rg_invocation list = *select;
	struct rg_list lines = { 0 };
	struct rg_file listing;
	int status;

	if (output < 0)
		return refuse(wrapper, "cannot list the workspaces");
	list.subcommand = rg_subcommand_find(pool, list.product, "workspace list");
	list.operands = (struct rg_list){ 0 };
	status = execute(wrapper, &list, environment, output);
	listing = rg_file_read(pool, rg_pool_format(pool, "/proc/self/fd/%d", output), 16 * RG_MIB);
	close(output);
	if (!listing.data)
		return refuse(wrapper, listing.problem);
	rg_list_split(pool, &lines, listing.data, '\n');
	for (size_t i = 0; i < lines.count; i++)
		if (rg_text_is(lines.at[i] + strspn(lines.at[i], "* "), wrapper->folder.workspace))
			*found = true;
	return status;
}

/* -or-create is surgery only if it has something to create. */
static int select_or_create(const struct wrapper *wrapper, const struct rg_invocation *invocation)
{
	struct rg_invocation select = *invocation;
	struct rg_environment environment;
	bool found = false;
	int status;

	select.flags = (struct rg_pairs){ 0 };
	for (size_t i = 0; i < invocation->flags.count; i++)
		if (!rg_text_is(invocation->flags.at[i].key, "or-create"))
			rg_pairs_add(wrapper->pool, &select.flags, invocation->flags.at[i].key,
				     invocation->flags.at[i].value);
	if (!admit(wrapper, &select, &environment))
		return RG_WRAPPER_FAILURE;
	status = find_workspace(wrapper, &select, &environment, &found);
	if (status != 0)
		return status;
	return found ? execute(wrapper, &select, &environment, STDOUT_FILENO)
		     : admit_and_execute(wrapper, invocation);
}

static const char *find_program(struct wrapper *wrapper)
{
	const char *depth = rg_pairs_get(&wrapper->variables, "RUNNERGATE_DEPTH");

	if (depth && (!rg_value_number(depth, &wrapper->depth) || wrapper->depth >= MAX_DEPTH))
		return "the next one on PATH keeps calling runnergate; put the real one before it";
	wrapper->program = rg_program_find(wrapper->pool, wrapper->name,
					   rg_pairs_get(&wrapper->variables, "PATH"));
	return wrapper->program ? NULL : "the real program is not on PATH; install it";
}

int rg_wrapper_run(const struct rg_cli *cli, enum rg_product product)
{
	struct wrapper wrapper = {
		.pool = cli->pool,
		.name = rg_products[product],
		.variables = rg_cli_variables(cli),
	};
	struct rg_invocation invocation = { .product = product };
	struct rg_environment harmless = { .pool = cli->pool };
	const char *problem = rg_invocation_parse(
		cli->pool, &invocation, (const char *const *)cli->arguments, &wrapper.variables);

	if (problem || (problem = find_program(&wrapper)))
		return refuse(&wrapper, problem);
	if (invocation.help || (invocation.subcommand->traits & RG_INFORMS)) {
		rg_environment_inherit_harmless(&harmless, &wrapper.variables);
		return execute(&wrapper, &invocation, &harmless, STDOUT_FILENO);
	}
	if (!rg_config_load(&wrapper.config, cli->pool, cli->config, RG_NEVER)) {
		fputs(rg_outcome_bad_config(cli->pool, &wrapper.config), stderr);
		return RG_WRAPPER_FAILURE;
	}
	problem = rg_folder_read(cli->pool, &wrapper.folder, &invocation, &wrapper.variables);
	if (problem)
		return refuse(&wrapper, problem);
	if (rg_invocation_sets(&invocation, "or-create"))
		return select_or_create(&wrapper, &invocation);
	return admit_and_execute(&wrapper, &invocation);
}
