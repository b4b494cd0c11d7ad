#include <stdio.h>
#include <sysexits.h>

#include "loader/base/clock.h"
#include "loader/base/inert.h"
#include "module/advice/advice.h"
#include "module/commands/commands.h"
#include "module/outcome.h"

static const char *counted(struct rg_pool *pool, size_t count, const char *noun)
{
	return rg_pool_format(pool, "%zu %s%s", count, noun, count == 1 ? "" : "s");
}

int rg_command_check(struct rg_cli *cli)
{
	struct rg_pool *pool = cli->pool;
	struct rg_config config;
	bool loaded;

	if (!rg_cli_parse(cli, NULL, NULL))
		return EX_USAGE;
	loaded = rg_config_load(&config, pool, cli->config, RG_NEVER);
	rg_advice_add(&config);
	fputs(rg_outcome_diagnostics(pool, &config.report), stderr);
	if (!loaded) {
		rg_cli_complain("%s in %s", counted(pool, config.report.refusals, "error"),
				cli->config);
		return EX_CONFIG;
	}
	printf("runnergate: %s is valid: %s, %s, %s\n", rg_inert_text(pool, cli->config),
	       counted(pool, config.stack.count, "stack line"),
	       counted(pool, config.rules.target_count, "target"),
	       counted(pool, config.rules.rule_count, "rule"));
	return EX_OK;
}
