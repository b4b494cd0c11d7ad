#include "module/tools/simulate.h"

#include <string.h>

#include <runnergate/facts.h>

#include "loader/base/buf.h"
#include "loader/base/file.h"
#include "loader/base/program.h"
#include "loader/base/text.h"
#include "module/decide/evaluation.h"
#include "module/rules/match.h"
#include "module/terraform/folder.h"
#include "module/tools/audit/lines.h"

#define MAX_INPUT (16 * RG_MIB)

/* Some runners show a job without a token its claims as variables. */
static void claims_to_variables(const struct rg_facts *claims, const char *prefix,
				struct rg_pairs *variables)
{
	for (size_t i = 0; i < claims->names.count; i++) {
		const char *name =
			rg_pool_format(claims->pool, "%s%s", prefix,
				       rg_text_after(claims->names.at[i], RG_FACTS_CLAIM));

		rg_pairs_add(claims->pool, variables, rg_text_upper(claims->pool, name),
			     rg_facts_get(claims, claims->names.at[i], 0));
	}
}

void rg_simulate_claims(struct rg_pool *pool, const struct rg_platform *platform,
			struct rg_request *request, json_t *claims, bool has_token)
{
	struct rg_facts *facts = rg_pool_alloc(pool, 1, sizeof(*facts));

	facts->pool = pool;
	rg_facts_from_json(facts, RG_FACTS_CLAIM, claims);
	if (has_token)
		request->conclusions.claims = facts;
	else if (platform->claim_prefix)
		claims_to_variables(facts, platform->claim_prefix, &request->evidence.variables);
}

/* A policy may need Terraform to read the plan, in the current folder and with its providers. */
rg_error rg_simulate_plan(struct rg_pool *pool, struct rg_request *request, const char *path,
			  const struct rg_pairs *variables)
{
	struct rg_folder *folder = rg_pool_alloc(pool, 1, sizeof(*folder));
	struct rg_saved_plan *saved = rg_pool_alloc(pool, 1, sizeof(*saved));
	rg_error problem;

	*saved = (struct rg_saved_plan){ .path = path, .folder = folder };
	request->conclusions.saved = saved;
	problem = rg_saved_plan_peek(pool, saved);
	if (!problem && saved->plan.description)
		problem =
			rg_error_new(pool, "%s is encrypted, so only a broker can review it", path);
	folder->path = rg_file_resolve(pool, ".");
	if (problem || !folder->path)
		return problem ? problem : rg_error_of("the current folder is gone");
	saved->program = rg_program_find(pool, rg_products[saved->plan.product],
					 rg_pairs_get(variables, "PATH"));
	for (const char *const *name = rg_values_variables; *name; name++)
		if (rg_pairs_get(variables, *name))
			rg_pairs_add(pool, &request->evidence.variables, *name,
				     rg_pairs_get(variables, *name));
	return rg_saved_plan_hold(pool, saved);
}

bool rg_simulate_is_spared(const struct rg_rules *rules, const struct rg_decision *decision)
{
	const struct rg_question question = { .rules = rules,
					      .facts = &decision->facts,
					      .action = decision->action,
					      .target = decision->target };
	struct rg_report discarded = { .pool = decision->report.pool };

	return rg_job_is_report_only(rules, question.facts) &&
	       !rg_rules_deny(&question, &discarded);
}

rg_error rg_simulate_read_claims(struct rg_pool *pool, const char *path, json_t **claims)
{
	const struct rg_file file = rg_file_read_any(pool, path, MAX_INPUT);
	rg_error problem;
	const char *text;

	if (!file.data)
		return rg_error_of(file.problem);
	text = rg_text_unmarked(file.data);
	*claims = rg_json_parse(pool, text, file.size - (size_t)(text - file.data), &problem);
	return *claims ? RG_OK : rg_error_new(pool, "%s %s", path, rg_error_text(problem));
}

rg_error rg_simulate_read_token(struct rg_pool *pool, const char *path, const char **token)
{
	const struct rg_file file = rg_file_read_any(pool, path, MAX_INPUT);

	if (!file.data)
		return rg_error_new(pool, "--token takes a file, and this one cannot be read: %s",
				    strerror(file.error)); /* the path may be the token itself */
	if (strlen(file.data) != file.size)
		return rg_error_new(pool, "%s holds NUL bytes; save it as plain text", path);
	*token = rg_text_trim(pool, rg_text_unmarked(file.data));
	return RG_OK;
}

rg_error rg_simulate_read_record(struct rg_pool *pool, const char *path, json_t **record)
{
	const char *name = rg_text_is(path, "-") ? "standard input" : path;
	struct rg_log_lines *lines = rg_log_lines_open(pool, path);
	struct rg_buf text = { .pool = pool };
	const struct rg_log_line *line;
	rg_error problem;

	while ((line = rg_log_lines_next(lines))) {
		if (!line->text || text.size + line->size > RG_MAX_LOG_LINE)
			return rg_error_new(pool, "%s is over the limit of 64 MiB", name);
		/* Where a record takes several lines, only the first starts with a brace. */
		if (*line->text == '{' && text.size > 0)
			return rg_error_new(
				pool, "%s has more than one record; pick one, as with `tail -n 1`",
				name);
		rg_buf_add(&text, line->text, line->size);
		if (text.size > 0)
			rg_buf_add_text(&text, "\n");
	}
	if (rg_log_lines_problem(lines))
		return rg_log_lines_problem(lines);
	if (text.size == 0)
		return rg_error_new(pool, "%s has no record", name);
	*record = rg_json_parse(pool, text.data, text.size, &problem);
	return *record ? RG_OK : rg_error_new(pool, "%s %s", name, rg_error_text(problem));
}
