#include <stdio.h>

#include "loader/base/keyword.h"
#include "module/cli/cli.h"
#include "module/tools/drift/drift.h"

/* As `plan -detailed-exitcode`. */
enum {
	NO_CHANGES,
	FAILED,
	CHANGES
};

static const struct format {
	const char *name;
	const char *(*render)(struct rg_pool *pool, const struct rg_triage *triage);
} formats[] = {
	{ "text", rg_triage_text },
	{ "markdown", rg_triage_markdown },
	{ "json", rg_triage_json },
};

int rg_command_drift(struct rg_cli *cli)
{
	const char *since_path = NULL;
	const char *name = "text";
	const struct rg_flag flags[] = { { "--since", .value = &since_path },
					 { "--format", .value = &name },
					 { 0 } };
	struct rg_saved_plan saved = { 0 };
	struct rg_seal since = { 0 };
	const struct format *format;
	struct rg_triage triage;
	rg_error problem;

	rg_pool_exit_status = FAILED;
	if (!rg_cli_parse(cli, flags, &saved.path))
		return FAILED;
	format = rg_keyword_find(RG_KEYWORDS(formats), name);
	if (!saved.path || !format) {
		rg_cli_misuse(cli, "name a plan, and a format of text, markdown or json");
		return FAILED;
	}
	problem = rg_saved_plan_peek(cli->pool, &saved);
	if (!problem && since_path)
		problem = rg_seal_read(cli->pool, &since, since_path);
	if (!problem)
		problem = rg_triage_run(cli->pool, &triage, &saved, &since);
	if (problem)
		return rg_cli_fail(problem, FAILED);
	if (fputs(format->render(cli->pool, &triage), stdout) < 0 || fflush(stdout) != 0)
		return FAILED;
	return triage.count > 0 ? CHANGES : NO_CHANGES;
}
