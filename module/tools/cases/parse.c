/* `case NAME { KEY VALUE... }`. */
#include <errno.h>
#include <unistd.h>

#include "loader/base/clock.h"
#include "loader/base/file.h"
#include "loader/base/text.h"
#include "loader/base/value.h"
#include "module/rules/parser.h"
#include "module/tools/cases/cases.h"

static void check_action(struct rg_parser *parser, struct rg_case *test)
{
	rg_error problem = rg_action_parse(parser->pool, parser->line.words[1], &test->action);

	if (problem)
		rg_parser_error(parser, "%s", rg_error_text(problem));
}

static void check_time(struct rg_parser *parser, struct rg_case *test)
{
	if (!rg_clock_parse(parser->line.words[1], &test->time))
		rg_parser_error(parser,
				"at needs Unix seconds or a time such as 2026-06-13T19:01:04Z");
}

static void check_boolean(struct rg_parser *parser, struct rg_case *test)
{
	int64_t value;

	(void)test;
	if (!rg_value_boolean(parser->line.words[1], &value))
		rg_parser_error(parser, "%s needs yes or no", parser->line.words[0]);
}

static void check_repository(struct rg_parser *parser, struct rg_case *test)
{
	if (!rg_parser_check_repository(parser, parser->line.words[1], false))
		test->words[RG_CASE_REPOSITORY] = "";
}

/* In the table's own spelling, or NULL. */
static const char *take_choice(struct rg_parser *parser, size_t index, struct rg_keywords choices)
{
	const char *word = parser->line.words[index];
	const char *const *choice = rg_keyword_find(choices, word);

	if (!choice)
		rg_parser_error(parser, "%s does not take \"%s\"; %s", parser->line.words[0], word,
				rg_keyword_hint(parser->pool, choices, word));
	return choice ? *choice : NULL;
}

static void check_origin(struct rg_parser *parser, struct rg_case *test)
{
	test->words[RG_CASE_ORIGIN] = take_choice(parser, 1, RG_KEYWORDS(rg_origins));
}

static void take_expect(struct rg_parser *parser, struct rg_case *test)
{
	static const char *const results[] = { "allow", "deny", "error" };
	static const char *const role_kinds[] = { "plan", "apply" };
	const char *result = take_choice(parser, 1, RG_KEYWORDS(results));

	if (test->result)
		rg_parser_error(parser, "expect is given twice; keep one");
	test->result = result ? result : "";
	if (parser->line.count > (rg_text_is(result, "allow") ? 3U : 2U))
		rg_parser_error(
			parser,
			"write `expect allow [plan|apply]`, `expect deny` or `expect error`");
	else if (parser->line.count == 3)
		test->role_kind = take_choice(parser, 2, RG_KEYWORDS(role_kinds));
}

static void take_claim(struct rg_parser *parser, struct rg_case *test)
{
	struct rg_list values = { 0 };

	rg_parser_take_words(parser, 2, &values);
	if (values.count == 0)
		rg_parser_error(parser, "write `claim NAME VALUE...`");
	else if (values.count > 1)
		rg_json_put_list(test->claims, parser->line.words[1], &values);
	else
		rg_json_put_text(test->claims, parser->line.words[1], values.at[0]);
}

static void take_pair(struct rg_parser *parser, struct rg_pairs *pairs, const char *form)
{
	if (parser->line.count != 3)
		rg_parser_error(parser, "write `%s`", form);
	else
		rg_pairs_add(parser->pool, pairs, parser->line.words[1], parser->line.words[2]);
}

static void take_variable(struct rg_parser *parser, struct rg_case *test)
{
	take_pair(parser, &test->variables, "variable NAME VALUE");
}

static void take_role(struct rg_parser *parser, struct rg_case *test)
{
	take_pair(parser, &test->roles, "role PLUGIN NAME");
}

static void take_because(struct rg_parser *parser, struct rg_case *test)
{
	struct rg_list words = { 0 };

	rg_parser_take_words(parser, 1, &words);
	if (!*words.at[0])
		rg_parser_error(parser,
				"because needs a condition's name, or some of a reason's text");
	rg_list_add(parser->pool, &test->because, rg_list_join(parser->pool, &words, " "));
}

static const struct key {
	const char *name;
	void (*take)(struct rg_parser *parser, struct rg_case *test); /* or NULL */
} keys[] = {
	[RG_CASE_REPOSITORY] = { "repository", check_repository },
	[RG_CASE_REPOSITORY_ID] = { "repository-id", NULL },
	[RG_CASE_OWNER_ID] = { "owner-id", NULL },
	[RG_CASE_EVENT] = { "event", NULL },
	[RG_CASE_ORIGIN] = { "origin", check_origin },
	[RG_CASE_BRANCH] = { "branch", NULL },
	[RG_CASE_TAG] = { "tag", NULL },
	[RG_CASE_BASE_BRANCH] = { "base-branch", NULL },
	[RG_CASE_HEAD_BRANCH] = { "head-branch", NULL },
	[RG_CASE_ENVIRONMENT] = { "environment", NULL },
	[RG_CASE_WORKFLOW] = { "workflow", NULL },
	[RG_CASE_WORKFLOW_SHA] = { "workflow-sha", NULL },
	[RG_CASE_ACTOR] = { "actor", NULL },
	[RG_CASE_TOKEN] = { "token", check_boolean },
	[RG_CASE_PRIVATE] = { "private", check_boolean },
	[RG_CASE_AT] = { "at", check_time },
	[RG_CASE_PLAN] = { "plan", NULL },
	[RG_CASE_ACTION] = { "action", check_action },
	[RG_CASE_TARGET] = { "target", NULL },
	[RG_CASE_RULE] = { "rule", NULL },
	{ "claim", take_claim },
	{ "variable", take_variable },
	{ "expect", take_expect },
	{ "role", take_role },
	{ "because", take_because },
};

const char *rg_case_key_name(enum rg_case_key key)
{
	return keys[key].name;
}

static void take_key(struct rg_parser *parser, struct rg_case *test, const struct key *key)
{
	const char **word = key - keys < RG_CASE_WORDS ? &test->words[key - keys] : NULL;

	if (word && (*word || parser->line.count > 2))
		rg_parser_error(parser, "a case is one job, with one %s; write a case for each",
				key->name);
	if (word)
		*word = parser->line.words[1];
	if (key->take)
		key->take(parser, test);
}

static rg_error check_ref(const struct rg_case *test)
{
	return test->words[RG_CASE_BRANCH] && test->words[RG_CASE_TAG]
		       ? rg_error_of("no job has both a branch and a tag; keep one")
		       : RG_OK;
}

static rg_error check_complete(const struct rg_case *test)
{
	const char *const *words = test->words;

	if (!words[RG_CASE_ACTION] || !test->result)
		return rg_error_of("a case needs an action and an expect line");
	if (!words[RG_CASE_TARGET] && rg_actions[test->action].role_kind != RG_NO_ROLE)
		return rg_error_of("this action needs a target; add `target NAME`");
	if (!words[RG_CASE_TARGET] && !words[RG_CASE_REPOSITORY])
		return rg_error_of(
			"a case without a target needs a repository; add `repository OWNER/NAME`");
	if (words[RG_CASE_PLAN] && test->action != RG_PLAN && test->action != RG_APPLY)
		return rg_error_of("a plan goes with the action plan or apply");
	return check_ref(test);
}

rg_error rg_case_check_job(struct rg_pool *pool, struct rg_case *test)
{
	struct rg_report report = { .pool = pool };
	struct rg_parser parser = { .line.count = 2, .report = &report, .pool = pool };

	for (size_t i = 0; i < RG_CASE_WORDS; i++) {
		parser.line.words[0] = keys[i].name;
		parser.line.words[1] = test->words[i];
		if (test->words[i] && keys[i].take)
			keys[i].take(&parser, test);
	}
	return report.count > 0 ? rg_error_of(report.notes[0].text) : check_ref(test);
}

static void parse_case(struct rg_parser *parser)
{
	const size_t count = rg_parser_open(parser);
	struct rg_case test = { .location = parser->line.location,
				.claims = rg_json_object(parser->pool) };
	struct rg_list name = { 0 };
	const struct key *key;

	for (size_t i = 1; i < count; i++)
		rg_list_add(parser->pool, &name, parser->line.words[i]);
	test.name = rg_list_join(parser->pool, &name, " ");
	if (!*test.name)
		rg_parser_error(parser, "write `case \"what it shows\" {`");
	while ((key = rg_parser_next_key(parser, test.location, RG_KEYWORDS(keys))))
		take_key(parser, &test, key);
	if (check_complete(&test))
		rg_report_error(parser->report, test.location, "%s",
				rg_error_text(check_complete(&test)));
	*RG_APPEND(parser->pool, parser->cases->at, parser->cases->count) = test;
}

void rg_cases_parse(struct rg_cases *cases, struct rg_report *report, const char *file,
		    const char *data, size_t size)
{
	static const struct rg_statement statements[] = { { "case", parse_case } };
	struct rg_parser parser = { .cases = cases, .report = report, .pool = report->pool };

	rg_lexer_start(&parser.line, report, file, data, size);
	rg_parser_run(&parser, RG_KEYWORDS(statements));
}

void rg_cases_read(struct rg_cases *cases, struct rg_report *report, const char *path)
{
	const struct rg_file file = rg_file_read_any(report->pool, path, RG_MAX_CASES_SIZE);
	const size_t before = cases->count + report->refusals;

	if (!file.data)
		rg_report_error(report, RG_NOWHERE, "%s", file.problem);
	else
		rg_cases_parse(cases, report, path, file.data, file.size);
	if (cases->count + report->refusals == before)
		rg_report_error(report, RG_WHOLE_FILE(path),
				"this file has no case; write `case \"what it shows\" {`");
}

/* A misspelt target is denied, which would let a case that expects a denial pass for ever. */
rg_error rg_case_check_target(struct rg_pool *pool, const struct rg_case *test,
			      const struct rg_rules *rules)
{
	const char *target = test->words[RG_CASE_TARGET];

	return target && !rg_rules_target_named(rules, target)
		       ? rg_error_of(rg_rules_no_target(pool, rules, target))
		       : RG_OK;
}

void rg_cases_link(const struct rg_cases *cases, const struct rg_rules *rules,
		   struct rg_report *report)
{
	for (size_t i = 0; i < cases->count && !rg_report_is_full(report); i++) {
		rg_error problem = rg_case_check_target(report->pool, &cases->at[i], rules);

		if (problem)
			rg_report_error(report, cases->at[i].location, "%s",
					rg_error_text(problem));
	}
}

rg_error rg_cases_find_file(struct rg_pool *pool, const char *folder, const char **path)
{
	const char *slash = rg_text_before(pool, folder, "/") ? "" : "/";

	*path = rg_text_is(folder, ".") ? RG_CASES_FILE
					: rg_pool_format(pool, "%s%s" RG_CASES_FILE, folder, slash);
	if (access(*path, F_OK) == 0 || (errno != ENOENT && errno != ENOTDIR))
		return RG_OK;
	return rg_error_new(pool, "there is no %s; write your cases there, or name a file of cases",
			    *path);
}

rg_error rg_cases_find(struct rg_pool *pool, const struct rg_cases *cases, const char *name,
		       struct rg_case *found)
{
	struct rg_list numbers = { 0 };
	struct rg_list names = { 0 };
	int64_t number;

	for (size_t i = 0; i < cases->count; i++) {
		rg_list_add(pool, &names, cases->at[i].name);
		if (!rg_text_is(cases->at[i].name, name))
			continue;
		rg_list_add(pool, &numbers, rg_pool_format(pool, "%zu", i + 1));
		*found = cases->at[i];
	}
	if (numbers.count == 1)
		return RG_OK;
	if (numbers.count > 1)
		return rg_error_new(pool,
				    "several cases have this name; give the number of one: %.200s",
				    rg_list_join(pool, &numbers, ", "));
	if (!rg_value_number(name, &number) || number < 1 || (uint64_t)number > cases->count)
		return rg_error_new(pool, "no case is named \"%.200s\"; %s", name,
				    rg_keyword_hint(pool, RG_KEYWORDS_OF(&names), name));
	*found = cases->at[number - 1];
	return RG_OK;
}
