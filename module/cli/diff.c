#include <stdio.h>
#include <time.h>

#include "loader/base/keyword.h"
#include "module/cli/cli.h"
#include "module/decide/outcome.h"
#include "module/platform/output.h"
#include "module/tools/diff/diff.h"

/* As `drift`. */
enum {
	SAME,
	FAILED,
	DIFFERENT
};

static const struct format {
	const char *name;
	const char *(*render)(const struct rg_diff *diff);
} formats[] = {
	{ "text", rg_diff_text },
	{ "markdown", rg_diff_markdown },
	{ "json", rg_diff_json },
};

/* A version may be a pull request's, so it gives only the name: the plugin is this machine's. */
static void describe_platforms(const struct rg_cli *cli, struct rg_stack *stack)
{
	for (struct rg_line *line = stack->lines; line < stack->lines + stack->count; line++) {
		rg_error problem = line->phase == RG_IDENTIFY
					   ? rg_config_describe(cli->pool, cli->config, line->name,
								&line->platform)
					   : RG_OK;

		if (problem)
			rg_output_message("warning: cannot load the platform %s: %s", line->name,
					  rg_error_text(problem));
	}
}

static bool load(const struct rg_cli *cli, struct rg_version *version, const char *folder)
{
	struct rg_pool *pool = cli->pool;

	if (rg_version_load(version, pool, folder)) {
		describe_platforms(cli, &version->config.stack);
		return true;
	}
	fputs(rg_outcome_diagnostics(pool, &version->config.report), stderr);
	rg_output_message("cannot compare %s, because of the errors above", folder);
	return false;
}

static rg_error compare(struct rg_diff *diff, const char *log)
{
	rg_error problem;

	rg_diff_pair_targets(diff);
	rg_diff_access(diff);
	rg_diff_targets(diff);
	rg_diff_settings(diff);
	rg_diff_stack(diff);
	problem = rg_diff_files(diff);
	rg_differences_sort(&diff->changes);
	return problem || !log ? problem : rg_diff_past(diff, log);
}

int rg_command_diff(struct rg_cli *cli)
{
	const char *name = "text";
	const char *log = NULL;
	const struct rg_flag flags[] = { { "--log", .value = &log },
					 { "--format", .value = &name },
					 { 0 } };
	struct rg_diff diff = { .pool = cli->pool, .now = time(NULL), .changes.pool = cli->pool };
	struct rg_list folders = { 0 };
	const struct format *format;
	rg_error problem;

	rg_pool_exit_status = FAILED;
	if (!rg_cli_parse_files(cli, flags, &folders))
		return FAILED;
	format = rg_keyword_find(RG_KEYWORDS(formats), name);
	if (folders.count != 2 || !format) {
		rg_cli_misuse(cli, "name two folders, and a format of text, markdown or json");
		return FAILED;
	}
	if (!load(cli, &diff.old, folders.at[0]) || !load(cli, &diff.new, folders.at[1]))
		return FAILED;
	problem = compare(&diff, log);
	if (problem)
		return rg_cli_fail(problem, FAILED);
	if (fputs(format->render(&diff), stdout) < 0 || fflush(stdout) != 0)
		return FAILED;
	return diff.changes.count > 0 ? DIFFERENT : SAME;
}
