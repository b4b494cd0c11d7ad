/* `explain`: the trace of a decision for a simulated job. */
#include <errno.h>
#include <stdio.h>
#include <sysexits.h>
#include <unistd.h>

#include <runnergate/facts.h>

#include "loader/base/clock.h"
#include "loader/base/file.h"
#include "loader/base/text.h"
#include "loader/call.h"
#include "module/cli/decide.h"
#include "module/decide/outcome.h"
#include "module/platform/output.h"
#include "module/tools/cases/cases.h"
#include "module/tools/replay.h"
#include "module/tools/simulate.h"

#define MAX_QUOTED_REASONS 20

struct query {
	struct rg_cli *cli;
	struct rg_pool *pool;

	/* The flags. Most are the keys of a case. */
	const char *words[RG_CASE_WORDS];
	struct rg_list claim_flags;
	const char *case_name;
	const char *cases_path;
	const char *record_path;
	const char *claims_path;
	const char *token_path;
	const char *plan_path;
	const char *at;
	bool no_token;
	bool json;

	int64_t time;
	struct rg_case test;
	json_t *record;
	json_t *claims;
	struct rg_replay replay;
	struct rg_config config;
	struct rg_request request;
};

/* A way to describe the job. The last step may be NULL. */
struct source {
	const char *flag;
	unsigned keys; /* a bit for each rg_case_key whose flag goes with it */
	/* Sets the request's action, or returns an exit status and has said what is wrong. */
	int (*read)(struct query *query);
	/* Completes the request, once the configuration has loaded. */
	rg_error (*describe)(struct query *query);
	/* Adds to the decision what only the source knows. */
	void (*remark)(struct query *query, struct rg_decision *decision);
};

static int misuse(const struct query *query, rg_error problem)
{
	return problem ? rg_cli_misuse(query->cli, "%s", rg_error_text(problem)) : EX_OK;
}

static void warn(struct rg_decision *decision, struct rg_location location, const char *text)
{
	rg_report_add(&decision->report, RG_WARNING, location, "", "%s", text);
}

static rg_error take_action(struct query *query)
{
	query->request.evidence.target = query->words[RG_CASE_TARGET];
	return rg_cli_take_action(query->pool, query->words[RG_CASE_ACTION],
				  query->words[RG_CASE_TARGET], &query->request.conclusions.action);
}

static rg_error check_payload(struct query *query)
{
	const char *path = query->words[RG_CASE_EVENT];

	if (path && access(path, R_OK) != 0)
		return rg_file_error(query->pool, path);
	return RG_OK;
}

static rg_error describe_payload(struct query *query)
{
	const struct rg_platform *platform = rg_platform_assumed(&query->config.stack);
	const char *path = query->words[RG_CASE_EVENT];

	if (path && !platform->payload_variable)
		rg_output_message("warning: a %s job has no event payload, so --event is ignored",
				  platform->name);
	else if (path)
		rg_pairs_add(query->pool, &query->request.evidence.variables,
			     platform->payload_variable, path);
	return RG_OK;
}

static rg_error describe_claims(struct query *query)
{
	rg_error problem = describe_payload(query);

	rg_simulate_claims(query->pool, rg_platform_assumed(&query->config.stack), &query->request,
			   query->claims, !query->no_token);
	return problem;
}

static int read_token(struct query *query)
{
	rg_error problem = check_payload(query);

	if (!problem)
		problem = rg_simulate_read_token(query->pool, query->token_path,
						 &query->request.evidence.token);
	return misuse(query, problem ? problem : take_action(query));
}

static int read_claims(struct query *query)
{
	rg_error problem = check_payload(query);

	if (!problem)
		problem = rg_simulate_read_claims(query->pool, query->claims_path, &query->claims);
	return misuse(query, problem ? problem : take_action(query));
}

/* The flags are the whole of a case, or they change a named one. */
static rg_error amend_case(struct query *query)
{
	const char *event = query->words[RG_CASE_EVENT];
	const char **words = query->test.words;

	if (event && !rg_text_made_of(event, RG_ALPHANUMERIC "_-:"))
		return rg_error_of("--event needs an event's name, such as push; a file with a "
				   "payload goes with --claims or --token");
	if (query->words[RG_CASE_BRANCH] || query->words[RG_CASE_TAG])
		words[RG_CASE_BRANCH] = words[RG_CASE_TAG] = NULL;
	if (query->plan_path)
		words[RG_CASE_PLAN] = NULL;
	for (size_t i = 0; i < RG_CASE_WORDS; i++)
		if (query->words[i])
			words[i] = query->words[i];
	for (size_t i = 0; i < query->claim_flags.count; i++) {
		struct rg_pair claim;

		if (!rg_pair_parse(query->pool, query->claim_flags.at[i], &claim))
			return rg_error_of("--claim needs NAME=VALUE; for a file, use --claims");
		rg_json_put_text(query->test.claims, rg_text_escape(query->pool, claim.key),
				 claim.value);
	}
	return rg_case_check_job(query->pool, &query->test);
}

/* A call that forgot to name its claims must not be answered for a job that nobody described. */
static bool describes_job(const struct query *query)
{
	const unsigned question = 1U << RG_CASE_ACTION | 1U << RG_CASE_TARGET | 1U << RG_CASE_TOKEN;

	for (size_t i = 0; i < RG_CASE_WORDS; i++)
		if (query->words[i] && !(question & 1U << i))
			return true;
	return query->case_name || query->claim_flags.count > 0;
}

static int read_flags(struct query *query)
{
	const char *const *words = query->test.words;
	enum rg_action *action = &query->request.conclusions.action;
	rg_error problem = amend_case(query);

	if (!problem)
		problem = rg_cli_take_action(query->pool, words[RG_CASE_ACTION],
					     words[RG_CASE_TARGET], action);
	if (!problem && !describes_job(query))
		problem =
			rg_error_of("describe the job with flags such as --branch, or with --case, "
				    "--record, or either --claims or --token");
	if (!problem && !words[RG_CASE_TARGET] && !words[RG_CASE_REPOSITORY])
		problem = rg_error_of("name the job's repository with --repository");
	if (!problem && words[RG_CASE_PLAN] && *action != RG_PLAN && *action != RG_APPLY)
		problem = rg_error_of("the case's plan goes with the action plan or apply");
	return misuse(query, problem);
}

static int read_case(struct query *query)
{
	struct rg_report report = { .pool = query->pool };
	const char *path = query->cases_path;
	rg_error problem =
		path ? RG_OK : rg_cases_find_file(query->pool, query->cli->config, &path);
	struct rg_cases cases = { 0 };

	if (problem)
		return misuse(query, problem);
	rg_cases_read(&cases, &report, path);
	fputs(rg_outcome_diagnostics(query->pool, &report), stderr);
	if (report.refusals > 0)
		return EX_CONFIG;
	problem = rg_cases_find(query->pool, &cases, query->case_name, &query->test);
	return problem ? misuse(query, problem) : read_flags(query);
}

static rg_error describe_case(struct query *query)
{
	rg_error problem = rg_case_check_target(query->pool, &query->test, &query->config.rules);

	return problem ? problem
		       : rg_case_request(query->pool, &query->test, &query->config,
					 &query->cli->variables, &query->request);
}

/* Nobody should take the answer for another job as the one that they asked for. */
static void check_origin(struct query *query, struct rg_decision *decision)
{
	const char *origin = rg_facts_one(&decision->facts, RG_FACT_JOB_ORIGIN);
	const char *wanted = query->words[RG_CASE_ORIGIN];

	if (!origin || !wanted || rg_text_is_folded(origin, wanted))
		return;
	decision->verdict = RG_ERROR;
	rg_report_refuse(&decision->report, "origin",
			 "is \"%s\" for this event, and not \"%s\"; change --event or --origin",
			 origin, wanted);
}

static void compare_case(struct query *query, struct rg_decision *decision)
{
	const struct rg_list differences =
		rg_case_compare(query->pool, &query->test, &query->config.rules, decision);

	for (size_t i = 0; i < differences.count; i++)
		warn(decision, query->test.location, differences.at[i]);
	check_origin(query, decision);
}

static rg_error replay(struct query *query)
{
	const struct rg_pairs variables = query->request.evidence.variables;
	rg_error problem =
		rg_replay_read(query->pool, &query->config, query->record, &query->replay);

	if (problem)
		return rg_error_new(query->pool, "what --record names %s", rg_error_text(problem));
	query->request = query->replay.request;
	query->request.evidence.variables = variables;
	return RG_OK;
}

/* The configuration is still empty, and the action does not depend on it. */
static int read_record(struct query *query)
{
	rg_error problem = rg_simulate_read_record(query->pool, query->record_path, &query->record);

	return misuse(query, problem ? problem : replay(query));
}

/* A seal, an approval or the command line may have refused the job, and none is seen again. */
static void quote_record(const struct query *query, struct rg_decision *decision)
{
	const struct rg_list reasons =
		rg_json_to_list(query->pool, json_object_get(query->record, "reasons"));
	const char *config = rg_json_string(query->record, "config");
	const bool differs = !rg_text_is(query->replay.result, rg_decision_result(decision));

	if (config && !query->replay.same_config)
		warn(decision, RG_NOWHERE, "the record was written with another configuration");
	if (differs)
		warn(decision, RG_NOWHERE,
		     rg_pool_format(query->pool, "the recorded decision was %s",
				    query->replay.result));
	if (!differs && !query->replay.doubt)
		return;
	for (size_t i = 0; i < reasons.count && i < MAX_QUOTED_REASONS; i++)
		warn(decision, RG_NOWHERE,
		     rg_pool_format(query->pool, "recorded reason: %.2048s", reasons.at[i]));
}

static void compare_record(struct query *query, struct rg_decision *decision)
{
	struct rg_replay *replay = &query->replay;
	struct rg_decision screened;

	replay->request.time = query->request.time;
	screened = rg_replay_screen(query->pool, &query->config, replay, NULL, NULL);
	/* If a plugin refuses a job that the rules allow at best, the doubt does not matter. */
	if (replay->doubt && (decision->verdict == RG_PASS || !screened.rule)) {
		decision->verdict = RG_ERROR;
		rg_report_refuse(&decision->report, "record", "%s", replay->doubt);
	}
	quote_record(query, decision);
}

static const struct source *source_of(const struct query *query, rg_error *problem)
{
	enum {
		QUESTION = 1U << RG_CASE_ACTION | 1U << RG_CASE_TARGET | 1U << RG_CASE_EVENT,
		ALL = (1U << RG_CASE_WORDS) - 1,
	};
	static const struct source sources[] = {
		{ "--claims", QUESTION | 1U << RG_CASE_TOKEN, read_claims, describe_claims, NULL },
		{ "--token", QUESTION, read_token, describe_payload, NULL },
		{ "--record", 0, read_record, replay, compare_record },
		{ "--case", ALL, read_case, describe_case, compare_case },
	};
	static const struct source flags = { NULL, ALL, read_flags, describe_case, check_origin };
	const char *const given[] = { query->claims_path, query->token_path, query->record_path,
				      query->case_name };
	const struct source *source = &flags;

	for (size_t i = 0; i < RG_COUNT(sources); i++) {
		if (given[i] && source->flag)
			*problem =
				rg_error_new(query->pool, "describe the job with either %s or %s",
					     source->flag, sources[i].flag);
		if (given[i])
			source = &sources[i];
	}
	return source;
}

/* A flag that had no effect would leave its user with the answer to another question. */
static rg_error check_flags(struct query *query, const struct source *source)
{
	const char *stray = NULL;

	if (query->claim_flags.count > 0 && source->describe != describe_case)
		stray = "claim";
	for (enum rg_case_key key = 0; key < RG_CASE_WORDS; key++)
		if (query->words[key] && !(source->keys & 1U << key))
			stray = key == RG_CASE_TOKEN ? "no-token" : rg_case_key_name(key);
	if (stray)
		return rg_error_new(query->pool, "--%s does not go with %s", stray, source->flag);
	if (query->cases_path && !query->case_name)
		return rg_error_of("--cases needs --case NAME");
	if (query->at && !rg_clock_parse(query->at, &query->time))
		return rg_error_of(
			"--at needs Unix seconds or a time such as 2026-06-13T19:01:04Z");
	return RG_OK;
}

/* The one flag that may be repeated is taken out of the arguments first. */
static void take_claim_flags(struct query *query)
{
	struct rg_cli *cli = query->cli;
	char **first = cli->arguments;
	char **kept = first;
	const char *value;

	while (cli->arguments[0])
		if (rg_cli_take_value(cli, "--claim", &value))
			rg_list_add(query->pool, &query->claim_flags, value);
		else
			*kept++ = *cli->arguments++;
	*kept = NULL;
	cli->arguments = first;
}

static bool parse(struct query *query)
{
	const char **words = query->words;
	const struct rg_flag flags[] = {
		{ "--action", .value = &words[RG_CASE_ACTION] },
		{ "--target", .value = &words[RG_CASE_TARGET] },
		{ "--repository", .value = &words[RG_CASE_REPOSITORY] },
		{ "--event", .value = &words[RG_CASE_EVENT] },
		{ "--origin", .value = &words[RG_CASE_ORIGIN] },
		{ "--branch", .value = &words[RG_CASE_BRANCH] },
		{ "--tag", .value = &words[RG_CASE_TAG] },
		{ "--base-branch", .value = &words[RG_CASE_BASE_BRANCH] },
		{ "--head-branch", .value = &words[RG_CASE_HEAD_BRANCH] },
		{ "--environment", .value = &words[RG_CASE_ENVIRONMENT] },
		{ "--workflow", .value = &words[RG_CASE_WORKFLOW] },
		{ "--workflow-sha", .value = &words[RG_CASE_WORKFLOW_SHA] },
		{ "--actor", .value = &words[RG_CASE_ACTOR] },
		{ "--private", .value = &words[RG_CASE_PRIVATE] },
		{ "--no-token", .given = &query->no_token },
		{ "--case", .value = &query->case_name },
		{ "--cases", .value = &query->cases_path },
		{ "--record", .value = &query->record_path },
		{ "--claims", .value = &query->claims_path },
		{ "--token", .value = &query->token_path },
		{ "--plan", .value = &query->plan_path },
		{ "--at", .value = &query->at },
		{ "--json", .given = &query->json },
		{ 0 },
	};

	take_claim_flags(query);
	if (!rg_cli_parse(query->cli, flags, NULL))
		return false;
	words[RG_CASE_TOKEN] = query->no_token ? "no" : NULL;
	return true;
}

static rg_error complete_request(struct query *query, const struct source *source)
{
	struct rg_request *request = &query->request;
	rg_error problem = source->describe(query);

	/* Whatever the source, the job is given no credentials, and is not audited. */
	request->hypothetical = true;
	request->simulated = true;
	request->traced = true;
	request->deadline = RG_NEVER;
	request->evidence.command = query->cli->command;
	if (query->at)
		request->time = &query->time;
	if (problem || !query->plan_path)
		return problem;
	return rg_simulate_plan(query->pool, request, query->plan_path, &query->cli->variables);
}

/* Only the wrapper spares such a repository. */
static void note_report_only(const struct query *query, struct rg_decision *decision)
{
	const unsigned elsewhere = 1U << RG_START | 1U << RG_RUN_PLAN | 1U << RG_RUN_APPLY;

	if (!(elsewhere & 1U << decision->action) &&
	    rg_simulate_is_spared(&query->config.rules, decision))
		warn(decision, RG_NOWHERE,
		     "the repository is report-only, so the wrapper does not enforce this "
		     "decision: it issues no role, and runs Terraform as the job asked");
}

static int answer(struct query *query, const struct source *source)
{
	struct rg_pool *pool = query->pool;
	struct rg_decision decision = rg_decide(pool, &query->config, &query->request);

	if (source->remark)
		source->remark(query, &decision);
	note_report_only(query, &decision);
	if (query->json)
		rg_outcome_print(pool, &decision, true);
	else
		printf("%s%s", rg_outcome_trace(pool, &decision), rg_outcome_text(pool, &decision));
	return rg_outcome_status(&decision);
}

int rg_command_explain(struct rg_cli *cli)
{
	struct query query = {
		.cli = cli,
		.pool = cli->pool,
		.test.claims = rg_json_object(cli->pool),
		.request.evidence.variables = rg_call_proxy_variables(cli->pool, &cli->variables),
	};
	const enum rg_action *action = &query.request.conclusions.action;
	const struct source *source;
	rg_error problem = RG_OK;
	int status;

	if (!parse(&query))
		return EX_USAGE;
	source = source_of(&query, &problem);
	if (!problem)
		problem = check_flags(&query, source);
	status = problem ? misuse(&query, problem) : source->read(&query);
	if (status != EX_OK)
		return status;
	if (query.plan_path && *action != RG_PLAN && *action != RG_APPLY)
		return rg_cli_misuse(cli, "--plan goes with the action plan or apply");
	if (!rg_cli_load_to_decide(cli, &query.config, *action, query.json))
		return EX_CONFIG;
	problem = complete_request(&query, source);
	return problem ? misuse(&query, problem) : answer(&query, source);
}
