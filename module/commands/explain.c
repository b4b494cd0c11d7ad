#include <ctype.h>
#include <errno.h>
#include <string.h>
#include <sysexits.h>
#include <unistd.h>

#include "loader/base/clock.h"
#include "loader/base/file.h"
#include "loader/base/text.h"
#include "loader/call.h"
#include "module/commands/commands.h"
#include "module/commands/query.h"
#include "module/terraform/folder.h"
#include "module/terraform/program.h"

#define MAX_INPUT (16 * RG_MIB)

struct description {
	const char *claims_path;
	const char *token_path;
	const char *event_path;
	const char *at;
	bool no_token;
	struct rg_saved saved;
	struct rg_folder folder;
	struct rg_facts claims;
	int64_t time;
};

/* A runner shows a job without a token its claims as variables: ref as GITHUB_REF, and so on. */
static void claims_to_variables(const struct rg_facts *claims, struct rg_pairs *variables)
{
	for (size_t i = 0; i < claims->names.count; i++) {
		char *name = rg_pool_format(claims->pool, "GITHUB_%s",
					    rg_text_after(claims->names.at[i], "claim."));

		for (char *at = name; *at; at++)
			*at = (char)toupper((unsigned char)*at);
		rg_pairs_add(claims->pool, variables, name,
			     rg_facts_get(claims, claims->names.at[i], 0));
	}
}

static const char *read_claims(struct description *job, struct rg_request *request)
{
	struct rg_pool *pool = job->claims.pool;
	const struct rg_file file = rg_file_read_any(pool, job->claims_path, MAX_INPUT);
	const char *problem;
	json_t *claims;

	if (!file.data)
		return file.problem;
	claims = rg_json_parse(pool, file.data, file.size, &problem);
	if (!claims)
		return rg_pool_format(pool, "%s %s", job->claims_path, problem);
	rg_facts_from_json(&job->claims, "claim.", claims);
	json_decref(claims);
	if (job->no_token)
		claims_to_variables(&job->claims, &request->variables);
	else
		request->claims = &job->claims;
	return NULL;
}

static const char *read_token(struct rg_pool *pool, const char *path, struct rg_request *request)
{
	const struct rg_file file = rg_file_read_any(pool, path, MAX_INPUT);

	if (!file.data)
		return rg_pool_format(pool, "--token takes a file, and this one cannot be read: %s",
				      strerror(file.error)); /* the path may be the token itself */
	if (strlen(file.data) != file.size)
		return rg_pool_format(pool, "%s holds NUL bytes; save it as plain text", path);
	request->token = rg_text_trim(pool, file.data);
	return NULL;
}

/* Returns NULL, or what is wrong with the description. */
static const char *describe(struct rg_pool *pool, struct description *job,
			    struct rg_request *request)
{
	if (!job->claims_path == !job->token_path || (job->no_token && job->token_path))
		return "describe the job with either --claims or --token";
	if (job->at && !rg_clock_parse(job->at, &job->time))
		return "--at needs Unix seconds or a time such as 2026-06-13T19:01:04Z";
	if (job->at)
		request->time = &job->time;
	if (job->event_path && access(job->event_path, R_OK) != 0)
		return rg_file_failure(pool, job->event_path, errno).problem;
	if (job->event_path)
		rg_pairs_add(pool, &request->variables, "GITHUB_EVENT_PATH", job->event_path);
	return job->claims_path ? read_claims(job, request)
				: read_token(pool, job->token_path, request);
}

/* A policy may need Terraform to read the plan, in the current folder. */
static const char *read_plan(const struct rg_cli *cli, struct description *job)
{
	struct rg_saved *saved = &job->saved;
	const char *problem = rg_saved_peek(cli->pool, saved);

	job->folder.path = rg_file_resolve(cli->pool, ".");
	if (problem || !job->folder.path)
		return problem ? problem : "the current folder is gone";
	saved->folder = &job->folder;
	saved->program = rg_program_find(cli->pool, rg_products[saved->plan.product],
					 rg_pairs_get(&cli->variables, "PATH"));
	return rg_saved_hold(cli->pool, saved);
}

int rg_command_explain(struct rg_cli *cli)
{

	struct description job = { .claims = { .pool = cli->pool } };
	struct rg_query query = { .request = { .hypothetical = true, .traced = true } };
	const struct rg_flag flags[] = {
		{ "--action", .value = &query.action },
		{ "--target", .value = &query.request.target },
		{ "--claims", .value = &job.claims_path },
		{ "--no-token", .given = &job.no_token },
		{ "--token", .value = &job.token_path },
		{ "--event", .value = &job.event_path },
		{ "--plan", .value = &job.saved.path },
		{ "--at", .value = &job.at },
		{ "--json", .given = &query.json },
		{ 0 },
	};
	const char *problem;

	if (!rg_cli_parse(cli, flags, NULL))
		return EX_USAGE;
	query.request.variables = rg_call_proxy_variables(cli->pool, &cli->variables);
	problem = describe(cli->pool, &job, &query.request);
	if (!problem && job.saved.path) {
		problem = read_plan(cli, &job);
		query.request.saved = &job.saved;
	}
	return problem ? rg_cli_misuse(cli, "%s", problem) : rg_query_answer(cli, &query);
}
