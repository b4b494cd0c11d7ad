/* Runs a team's cases through the real decision, and reports in TAP. */
#include <openssl/crypto.h>
#include <stdio.h>
#include <sysexits.h>

#include "loader/base/glob.h"
#include "loader/base/text.h"
#include "loader/load.h"
#include "module/cli/cli.h"
#include "module/decide/outcome.h"
#include "module/platform/output.h"
#include "module/tools/cases/cases.h"

#define CASE_FAILED 1

struct suite {
	const struct rg_cli *cli;
	struct rg_config config;
	struct rg_config hosted; /* the same, with some plugins in this process */
	struct rg_cases cases;
	bool *matched; /* a flag for each rule */
	bool *denied;  /* and for each `deny` */
	bool audit;
};

struct result {
	struct rg_list failures; /* empty if the case passes */
	struct rg_list warnings;
};

/* A variable could lead a plugin to a file or a server, and so it needs a child's deadline. */
static const struct rg_config *config_for(const struct suite *suite, const struct rg_case *test)
{
	return test->variables.count > 0 ? &suite->config : &suite->hosted;
}

static void add_answer(struct rg_pool *pool, struct rg_list *lines,
		       const struct rg_decision *decision)
{
	rg_list_split(pool, lines, rg_text_trim(pool, rg_outcome_text(pool, decision)), '\n');
}

/* Only the decision is compared: a job without a token may be refused for other reasons. */
static struct rg_list try_twin(struct rg_pool *pool, const struct suite *suite,
			       const struct rg_case *twin)
{
	struct rg_list warnings = { 0 };
	struct rg_decision decision;
	struct rg_request request;
	rg_error problem = rg_case_request(pool, twin, config_for(suite, twin),
					   &suite->cli->variables, &request);

	if (problem) {
		rg_list_add(pool, &warnings, rg_error_text(problem));
		return warnings;
	}
	decision = rg_decide(pool, config_for(suite, twin), &request);
	if (rg_text_is(rg_decision_result(&decision), twin->result))
		return warnings;
	rg_list_add(pool, &warnings,
		    rg_pool_format(pool,
				   "without a token the decision is %s, and ordinary jobs have "
				   "none; add `token yes` if this job has one",
				   rg_decision_result(&decision)));
	add_answer(pool, &warnings, &decision);
	return warnings;
}

static bool is_from_audit(const struct rg_stack *stack, const struct rg_note *note)
{
	for (size_t i = 0; i < stack->count; i++)
		if (stack->lines[i].location.line == note->location.line &&
		    rg_text_is(stack->lines[i].location.file, note->location.file))
			return stack->lines[i].phase == RG_AUDIT;
	return false;
}

/* A refused job stays refused if its record is lost, so the decision alone would not show that. */
static void hear_audit(const struct suite *suite, const struct rg_case *test,
		       const struct rg_report *report, struct result *result)
{
	for (size_t i = 0; i < report->count; i++) {
		const struct rg_note *note = &report->notes[i];

		if (!is_from_audit(&suite->config.stack, note))
			continue;
		if (note->severity == RG_WARNING)
			rg_list_add(report->pool, &result->warnings,
				    rg_note_text(report->pool, note, ""));
		else if (note->severity == RG_REFUSAL && !rg_text_is(test->result, "error"))
			rg_list_add(report->pool, &result->failures,
				    rg_note_text(report->pool, note, ""));
	}
}

static struct result try_case(struct rg_pool *pool, const struct suite *suite,
			      const struct rg_case *test)
{
	const struct rg_rules *rules = &suite->config.rules;
	const struct rg_rule *denial;
	struct result result = { 0 };
	struct rg_decision decision;
	struct rg_request request;
	struct rg_case twin;
	rg_error problem = rg_case_request(pool, test, config_for(suite, test),
					   &suite->cli->variables, &request);

	if (problem) {
		rg_list_add(pool, &result.failures, rg_error_text(problem));
		return result;
	}
	request.matched = suite->matched;
	request.rehearses_audit = suite->audit;
	decision = rg_decide(pool, config_for(suite, test), &request);
	denial = rg_case_denial(rules, &decision);
	if (denial)
		suite->denied[denial - rules->denials] = true;
	result.failures = rg_case_compare(pool, test, rules, &decision);
	if (result.failures.count > 0) {
		add_answer(pool, &result.failures, &decision);
		return result;
	}
	if (rg_case_without_token(pool, test, &suite->config, &request, &twin))
		result.warnings = try_twin(pool, suite, &twin);
	if (suite->audit)
		hear_audit(suite, test, &decision.report, &result);
	return result;
}

/* An unescaped "#" could make a failure a TODO, which TAP counts as passed. */
static const char *escape(struct rg_pool *pool, const char *name)
{
	return rg_text_replace(pool,
			       rg_text_replace(pool, rg_output_escape(pool, name), "\\", "\\\\"),
			       "#", "\\#");
}

static void add_comments(struct rg_buf *text, const struct rg_case *test, const char *label,
			 const struct rg_list *lines)
{
	if (lines->count > 0)
		rg_output_line(text, "# %s: %s%s", rg_location_text(text->pool, test->location),
			       label, lines->at[0]);
	for (size_t i = 1; i < lines->count; i++)
		rg_output_line(text, "# %s", lines->at[i]);
}

static bool run_case(const struct suite *suite, size_t index)
{
	const struct rg_case *test = &suite->cases.at[index];
	struct rg_pool pool = { 0 };
	const struct result result = try_case(&pool, suite, test);
	struct rg_buf text = { .pool = &pool };

	rg_buf_format(&text, "%sok %zu - %s\n", result.failures.count > 0 ? "not " : "", index + 1,
		      escape(&pool, test->name));
	add_comments(&text, test, "", &result.failures);
	add_comments(&text, test, "warning: ", &result.warnings);
	fputs(rg_buf_text(&text), stdout);
	rg_pool_release(&pool);
	return result.failures.count == 0;
}

/*
 * A child for each case would be most of the time. These bundled platforms only read what the case
 * describes, and oidc only finds that there is no token, so they run here.
 */
static void host_plugins(struct suite *suite)
{
	static const char *const harmless[] = { "github", "gitlab", "oidc", NULL };
	const struct rg_stack *stack = &suite->config.stack;
	struct rg_pool *pool = suite->cli->pool;
	struct rg_line *lines = rg_pool_alloc(pool, stack->count, sizeof(*lines));

	suite->hosted = suite->config;
	/* Before oidc starts it without these tables, which a later child may need for TLS. */
	if (!OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT | OPENSSL_INIT_ADD_ALL_CIPHERS |
					 OPENSSL_INIT_ADD_ALL_DIGESTS |
					 OPENSSL_INIT_LOAD_CRYPTO_STRINGS,
				 NULL))
		return;
	suite->hosted.stack.lines = lines;
	for (size_t i = 0; i < stack->count; i++) {
		lines[i] = stack->lines[i];
		if (!lines[i].path && rg_glob_match_any(harmless, lines[i].name))
			rg_line_make_resident(pool, &suite->config.install, &lines[i]);
	}
}

static void list_idle(struct rg_buf *text, const struct rg_rule *rules, const bool *exercised,
		      size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (!exercised[i])
			rg_output_line(text, "# no case exercises the rule at %s",
				       rg_location_text(text->pool, rules[i].location));
}

static int run_suite(struct suite *suite)
{
	const struct rg_rules *rules = &suite->config.rules;
	struct rg_pool *pool = suite->cli->pool;
	struct rg_buf text = { .pool = pool };
	size_t failed = 0;

	suite->matched = rg_pool_alloc(pool, rules->rule_count, sizeof(bool));
	suite->denied = rg_pool_alloc(pool, rules->denial_count, sizeof(bool));
	host_plugins(suite);
	printf("TAP version 13\n1..%zu\n", suite->cases.count);
	for (size_t i = 0; i < suite->cases.count; i++)
		failed += !run_case(suite, i);
	list_idle(&text, rules->rules, suite->matched, rules->rule_count);
	list_idle(&text, rules->denials, suite->denied, rules->denial_count);
	printf("%s# %zu passed, %zu failed\n", rg_buf_text(&text), suite->cases.count - failed,
	       failed);
	return failed > 0 ? CASE_FAILED : EX_OK;
}

static bool load_cases(struct suite *suite, const struct rg_list *paths)
{
	struct rg_report report = { .pool = suite->cli->pool };

	for (size_t i = 0; i < paths->count; i++)
		rg_cases_read(&suite->cases, &report, paths->at[i]);
	rg_cases_link(&suite->cases, &suite->config.rules, &report);
	rg_report_sort(&report);
	fputs(rg_outcome_diagnostics(report.pool, &report), stderr);
	return report.refusals == 0;
}

int rg_command_test(struct rg_cli *cli)
{
	struct suite suite = { .cli = cli };
	const struct rg_flag flags[] = { { .name = "--audit", .given = &suite.audit }, { 0 } };
	struct rg_list paths = { 0 };

	if (!rg_cli_parse_files(cli, flags, &paths))
		return EX_USAGE;
	if (paths.count == 0) {
		const char *path;
		rg_error problem = rg_cases_find_file(cli->pool, cli->config, &path);

		if (problem)
			return rg_cli_misuse(cli, "%s", rg_error_text(problem));
		rg_list_add(cli->pool, &paths, path);
	}
	if (rg_cli_load(cli, &suite.config) && load_cases(&suite, &paths))
		return run_suite(&suite);
	puts("Bail out! The configuration or the cases have errors.");
	return EX_CONFIG;
}
