/* `check` and `refresh`, which load the configuration and decide nothing. */
#include <stdio.h>
#include <sysexits.h>

#include "loader/base/clock.h"
#include "loader/dispatch.h"
#include "module/cli/cli.h"
#include "module/decide/outcome.h"
#include "module/platform/output.h"
#include "module/tools/warnings/warnings.h"

static const char *counted(struct rg_pool *pool, size_t count, const char *noun)
{
	return rg_pool_format(pool, "%zu %s%s", count, noun, count == 1 ? "" : "s");
}

int rg_command_check(struct rg_cli *cli)
{
	struct rg_pool *pool = cli->pool;
	struct rg_broker_settings broker = { 0 };
	struct rg_config config;
	bool loaded;

	if (!rg_cli_parse(cli, NULL, NULL))
		return EX_USAGE;
	loaded = rg_config_load(&config, pool, cli->config, RG_NEVER);
	/* An error without a place is about the folder itself, so no file in it was read. */
	if (loaded || config.report.notes[0].location.file)
		rg_broker_settings_load(&broker, &config.install, &config.report);
	rg_warnings_add_broker(&config, &broker);
	rg_warnings_add(&config);
	fputs(rg_outcome_diagnostics(pool, &config.report), stderr);
	if (config.report.refusals > 0) {
		rg_output_message("%s in %s", counted(pool, config.report.refusals, "error"),
				  cli->config);
		return EX_CONFIG;
	}
	printf("runnergate: %s is valid: %s, %s, %s\n", rg_output_escape(pool, cli->config),
	       counted(pool, config.stack.count, "stack line"),
	       counted(pool, config.rules.target_count, "target"),
	       counted(pool, config.rules.rule_count, "rule"));
	return EX_OK;
}

int rg_command_refresh(struct rg_cli *cli)
{
	struct rg_report report = { .pool = cli->pool };
	struct rg_config config;
	const struct rg_dispatch dispatch = {
		.install = &config.install,
		.stack = &config.stack,
		.report = &report,
		.variables = cli->variables,
		.deadline = RG_NEVER,
	};
	rg_verdict verdict;

	if (!rg_cli_parse(cli, NULL, NULL))
		return EX_USAGE;
	if (!rg_cli_load(cli, &config))
		return EX_CONFIG;
	verdict = rg_dispatch_refresh(&dispatch);
	fputs(rg_outcome_diagnostics(cli->pool, &report), stderr);
	return verdict == RG_PASS ? EX_OK : EX_TEMPFAIL;
}
