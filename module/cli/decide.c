/* `decide`: one question about this job, and its answer as text or JSON. */
#include "module/cli/decide.h"

#include <sysexits.h>

#include "loader/base/clock.h"
#include "module/broker/client/client.h"
#include "module/decide/decision.h"
#include "module/decide/outcome.h"

rg_error rg_cli_take_action(struct rg_pool *pool, const char *name, const char *target,
			    enum rg_action *action)
{
	rg_error problem =
		name ? rg_action_parse(pool, name, action) : rg_error_of("--action is missing");

	if (!problem && !target && rg_actions[*action].role_kind != RG_NO_ROLE)
		return rg_error_new(pool, "%s needs --target", name);
	return problem;
}

bool rg_cli_load_to_decide(const struct rg_cli *cli, struct rg_config *config,
			   enum rg_action action, bool json)
{
	struct rg_decision decision;

	if (rg_cli_load(cli, config))
		return true;
	decision = rg_decision_unconfigured(config, action);
	if (json)
		rg_outcome_print(cli->pool, &decision, true);
	return false;
}

static int decide(struct rg_pool *pool, const struct rg_config *config, struct rg_request *request,
		  bool json)
{
	struct rg_decision decision = { .verdict = RG_ERROR,
					.action = request->conclusions.action,
					.report.pool = pool,
					.facts.pool = pool };
	rg_error problem = RG_OK;
	int status;

	if (!rg_client_decide(pool, config, request, json, &status, &problem))
		decision = rg_decide(pool, config, request);
	else if (problem)
		rg_report_refuse(&decision.report, "", "%s", rg_error_text(problem));
	else
		return status;
	rg_outcome_print(pool, &decision, json);
	return rg_outcome_status(&decision);
}

int rg_command_decide(struct rg_cli *cli)
{
	struct rg_request request = {
		.evidence = { .command = cli->command, .variables = cli->variables },
		.deadline = RG_NEVER,
	};
	const char *action = NULL;
	bool json = false;
	const struct rg_flag flags[] = {
		{ "--action", .value = &action },
		{ "--target", .value = &request.evidence.target },
		{ "--json", .given = &json },
		{ 0 },
	};
	struct rg_config config;
	rg_error problem;

	if (!rg_cli_parse(cli, flags, NULL))
		return EX_USAGE;
	problem = rg_cli_take_action(cli->pool, action, request.evidence.target,
				     &request.conclusions.action);
	if (problem)
		return rg_cli_misuse(cli, "%s", rg_error_text(problem));
	if (!rg_cli_load_to_decide(cli, &config, request.conclusions.action, json))
		return EX_CONFIG;
	return decide(cli->pool, &config, &request, json);
}
