#include <stdio.h>
#include <sysexits.h>

#include "loader/base/keyword.h"
#include "module/cli/cli.h"
#include "module/plan/render.h"
#include "module/plan/summary.h"
#include "module/seal/request.h"

static const struct format {
	const char *name;
	const char *(*render)(struct rg_pool *pool, const struct rg_view *view);
	const char *(*render_request)(struct rg_pool *pool,
				      const struct rg_surgery_request *request);
} formats[] = {
	{ "text", rg_render_text, rg_request_describe },
	{ "markdown", rg_render_markdown, rg_request_markdown },
	{ "json", rg_render_json, rg_request_json },
};

static int print(const char *text)
{
	return fputs(text, stdout) < 0 ? EX_TEMPFAIL : EX_OK;
}

int rg_command_show(struct rg_cli *cli)
{
	const char *name = "text";
	const char *issuer = NULL;
	const struct rg_flag flags[] = { { "--format", .value = &name },
					 { "--issuer", .value = &issuer },
					 { 0 } };
	const struct format *format;
	struct rg_view view = { 0 };
	struct rg_saved_plan saved = { 0 };
	struct rg_surgery_request request;
	rg_error problem;
	int status;

	if (!rg_cli_parse(cli, flags, &saved.path))
		return EX_USAGE;
	format = rg_keyword_find(RG_KEYWORDS(formats), name);
	if (!saved.path || !format)
		return rg_cli_misuse(cli, "name a plan, and a format of text, markdown or json");
	problem = rg_request_read(cli->pool, &request, saved.path);
	if (request.body)
		return issuer ? rg_cli_misuse(cli, "a request needs no --issuer; leave it out")
			      : print(format->render_request(cli->pool, &request));
	if (!problem)
		problem = rg_saved_plan_peek(cli->pool, &saved);
	if (problem)
		return rg_cli_fail(problem, EX_USAGE);
	if ((status = rg_cli_verify_seal(cli, issuer, &saved.seal)) != EX_OK)
		return status;
	view.provenance = json_object_get(saved.seal.body, "broker");
	view.summary = rg_summary_build(cli->pool, &saved.plan);
	view.target = rg_json_string(saved.seal.body, "target");
	view.digest = saved.seal.digest;
	return print(format->render(cli->pool, &view));
}
