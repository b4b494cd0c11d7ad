#include <stdio.h>
#include <sysexits.h>

#include "module/broker/keys.h"
#include "module/broker/server.h"
#include "module/cli/cli.h"
#include "module/decide/outcome.h"

int rg_command_broker(struct rg_cli *cli)
{
	struct rg_server server = { .variables = cli->variables };
	const char *id = NULL;
	bool new_key = false;
	const struct rg_flag flags[] = { { "--new-key", .given = &new_key },
					 { "--use-key", .value = &id },
					 { 0 } };
	struct rg_broker_settings settings;
	struct rg_config config;
	rg_error problem;

	if (!rg_cli_parse(cli, flags, NULL))
		return EX_USAGE;
	if (new_key && id)
		return rg_cli_misuse(cli, "publish a new key before you put it to use");
	if (!rg_broker_load(cli->pool, cli->config, &config, &settings)) {
		fputs(rg_outcome_bad_config(cli->pool, &config), stderr);
		return EX_CONFIG;
	}
	problem = new_key ? rg_keys_add(cli->pool, settings.state, &id)
		  : id	  ? rg_keys_use(cli->pool, settings.state, id)
			  : rg_server_run(cli->pool, &server, &config, &settings);
	if (problem)
		return rg_cli_fail(problem, EX_CONFIG);
	if (new_key)
		puts(id);
	return EX_OK;
}
