#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sysexits.h>
#include <time.h>
#include <unistd.h>

#include "loader/base/clock.h"
#include "loader/base/keyword.h"
#include "loader/base/text.h"
#include "loader/base/url.h"
#include "loader/base/value.h"
#include "module/broker/settings.h"
#include "module/cli/cli.h"
#include "module/decide/outcome.h"
#include "module/tools/audit/audit.h"
#include "module/tools/issuer.h"

#define NOT_INTACT 1

/* As given. */
struct question {
	struct rg_list paths;
	const char *decision;
	const char *action;
	const char *role;
	const char *target;
	const char *repository;
	const char *since;
	const char *by;
	const char *issuer;
	const char *keys;
	bool ready;
	bool unused;
	bool verify;
	bool json;
};

/* A filter that hid a refusal or a use would make these answers wrong. */
static rg_error check_flags(const struct question *asked)
{
	const bool by_outcome = asked->decision || asked->action || asked->role || asked->target;

	if (!!asked->by + asked->ready + asked->unused + asked->verify + asked->json > 1)
		return rg_error_of("give only one of --by, --ready, --unused, --verify and --json");
	if ((asked->unused || asked->verify) && (by_outcome || asked->repository))
		return rg_error_of(
			"--unused and --verify need every record; only --since fits them");
	if (asked->ready && by_outcome)
		return rg_error_of("--ready needs all of a repository's records; only --since and "
				   "--repository fit it");
	if (!asked->verify && (asked->issuer || asked->keys))
		return rg_error_of("--issuer and --keys go with --verify");
	if (asked->issuer && !rg_url_is_acceptable(asked->issuer))
		return rg_error_of("--issuer needs " RG_URL_FORM);
	return RG_OK;
}

static struct rg_list split(struct rg_pool *pool, const char *text)
{
	struct rg_list words = { 0 };

	if (text)
		rg_list_split(pool, &words, text, ',');
	for (size_t i = 0; i < words.count; i++)
		words.at[i] = rg_text_trim(pool, words.at[i]);
	return words;
}

/* A bare number is refused: someone who means 7 days would get 7 seconds, or the year 1970. */
static rg_error read_since(struct rg_pool *pool, const char *text, struct rg_filter *filter)
{
	const bool bare = rg_text_made_of(text, RG_DIGITS);
	int64_t seconds;

	if (!bare && rg_value_duration(text, &seconds))
		seconds = time(NULL) - seconds;
	else if (bare || !(rg_clock_parse(text, &seconds) ||
			   rg_clock_parse(rg_pool_format(pool, "%sT00:00:00Z", text), &seconds)))
		return rg_error_of("--since takes a span such as 7d or 12h, a day such as "
				   "2027-01-15, or a time such as 2027-01-15T18:00:00Z");
	filter->since = rg_clock_format(pool, MAX(seconds, 0));
	return RG_OK;
}

static rg_error read_decisions(struct rg_pool *pool, const char *text, struct rg_filter *filter)
{
	static const char *const results[] = { "allow", "deny", "error" };

	filter->decisions = split(pool, text);
	for (size_t i = 0; i < filter->decisions.count; i++) {
		const char *word = filter->decisions.at[i];
		const char *const *result = rg_keyword_find(RG_KEYWORDS(results), word);

		if (!result)
			return rg_error_new(pool, "unknown decision \"%.64s\"; %s", word,
					    rg_keyword_hint(pool, RG_KEYWORDS(results), word));
		filter->decisions.at[i] = *result;
	}
	return RG_OK;
}

static rg_error read_actions(struct rg_pool *pool, const struct question *asked,
			     struct rg_filter *filter)
{
	const struct rg_list names = split(pool, asked->action);

	if (asked->action && asked->role)
		return rg_error_of("give --action or --role, and not both");
	for (enum rg_action action = 0; action < RG_ACTIONS; action++)
		if (rg_text_is(rg_role_kinds[rg_actions[action].role_kind], asked->role))
			filter->actions |= 1U << action;
	if (asked->role && filter->actions == 0)
		return rg_error_of("--role is plan or apply");
	for (size_t i = 0; i < names.count; i++) {
		enum rg_action action;
		rg_error problem = rg_action_parse(pool, names.at[i], &action);

		if (problem)
			return problem;
		filter->actions |= 1U << action | (action == RG_SURGERY ? 1U << RG_UNLOCK : 0);
	}
	return RG_OK;
}

static rg_error read_question(struct rg_pool *pool, const struct question *asked,
			      struct rg_filter *filter, struct rg_grouping *grouping)
{
	const struct rg_list fields = split(pool, asked->by);
	rg_error problem = check_flags(asked);

	filter->targets = split(pool, asked->target);
	filter->repositories = split(pool, asked->repository);
	if (!problem)
		problem = read_decisions(pool, asked->decision, filter);
	if (!problem)
		problem = read_actions(pool, asked, filter);
	if (!problem && asked->since)
		problem = read_since(pool, asked->since, filter);
	for (size_t i = 0; !problem && i < fields.count; i++)
		problem = rg_grouping_add(pool, grouping, fields.at[i]);
	return problem;
}

static bool has_input(void)
{
	struct stat status;

	return fstat(STDIN_FILENO, &status) == 0 &&
	       (S_ISFIFO(status.st_mode) || S_ISREG(status.st_mode));
}

/* Waits for it. cron and ssh give an empty pipe, which must not pass for a log without refusals. */
static bool input_comes(void)
{
	struct pollfd input = { STDIN_FILENO, .events = POLLIN };

	return poll(&input, 1, -1) < 0 || (input.revents & POLLIN);
}

/* Most questions about named files need no configuration, and so can be asked on any machine. */
static int find_log(struct rg_cli *cli, struct question *asked, struct rg_config *config)
{
	rg_error problem = RG_OK;

	if (asked->paths.count == 0 && has_input()) {
		rg_list_add(cli->pool, &asked->paths, "-");
		if (!input_comes())
			return rg_cli_fail(
				rg_error_of("standard input is empty; to read the stack's log, "
					    "add </dev/null, or name its files"),
				EX_USAGE);
	}
	if ((asked->unused || asked->paths.count == 0) &&
	    !rg_config_load(config, cli->pool, cli->config, RG_NEVER)) {
		fputs(rg_outcome_diagnostics(cli->pool, &config->report), stderr);
		return rg_cli_fail(
			rg_error_of(asked->unused ? "--unused needs the rules; give --config "
						    "their folder"
						  : "the stack cannot say where the log is; name "
						    "its files"),
			EX_CONFIG);
	}
	if (asked->paths.count == 0)
		problem = rg_audit_find_log(cli->pool, config, &asked->paths);
	return problem ? rg_cli_fail(problem, EX_USAGE) : EX_OK;
}

/* As the `broker` file has it, or NULL. */
static const char *own_issuer(struct rg_cli *cli)
{
	struct rg_report report = { .pool = cli->pool };
	struct rg_broker_settings settings;
	struct rg_install install;

	if (rg_config_find_install(&install, cli->pool, cli->config))
		return NULL;
	rg_broker_settings_load(&settings, &install, &report);
	return report.refusals == 0 ? settings.issuer : NULL;
}

static int verify(struct rg_cli *cli, const struct question *asked, const char *since)
{
	const char *trimmed = asked->issuer ? rg_text_before(cli->pool, asked->issuer, "/") : NULL;
	struct rg_issuer_keys keys = { .issuer = trimmed ? trimmed : asked->issuer };
	rg_error problem = asked->keys ? rg_issuer_read_keys(cli->pool, &keys, asked->keys)
				       : rg_issuer_fetch_keys(cli->pool, &keys, &cli->variables);

	if (problem)
		return rg_cli_fail(problem, asked->keys ? EX_USAGE : EX_TEMPFAIL);
	return rg_audit_verify(cli->pool, &asked->paths, &keys, since) ? EX_OK : NOT_INTACT;
}

static int answer(const struct question *asked, struct rg_scan *scan,
		  const struct rg_grouping *grouping, const struct rg_config *config)
{
	rg_error problem;

	signal(SIGPIPE, SIG_DFL); /* as any filter does before `head` */
	scan->reader = rg_reader_open(scan->pool, &asked->paths);
	if (asked->json)
		rg_audit_json(scan);
	else if (asked->unused)
		rg_audit_unused(scan, config);
	else if (asked->ready)
		rg_audit_ready(scan);
	else if (asked->by)
		rg_audit_group(scan, grouping);
	else
		rg_audit_list(scan);
	fflush(stdout);
	if ((problem = rg_reader_finish(scan->reader)))
		return rg_cli_fail(problem, EX_USAGE);
	if (!asked->json)
		rg_scan_summarise(scan);
	return EX_OK;
}

int rg_command_audit(struct rg_cli *cli)
{
	struct question asked = { 0 };
	const struct rg_flag flags[] = {
		{ "--decision", .value = &asked.decision },
		{ "--action", .value = &asked.action },
		{ "--role", .value = &asked.role },
		{ "--target", .value = &asked.target },
		{ "--repository", .value = &asked.repository },
		{ "--since", .value = &asked.since },
		{ "--by", .value = &asked.by },
		{ "--issuer", .value = &asked.issuer },
		{ "--keys", .value = &asked.keys },
		{ "--ready", .given = &asked.ready },
		{ "--unused", .given = &asked.unused },
		{ "--verify", .given = &asked.verify },
		{ "--json", .given = &asked.json },
		{ 0 },
	};
	struct rg_scan scan = { .pool = cli->pool };
	struct rg_grouping grouping = { 0 };
	struct rg_config config;
	rg_error problem;
	int status;

	if (!rg_cli_parse_files(cli, flags, &asked.paths))
		return EX_USAGE;
	if ((problem = read_question(cli->pool, &asked, &scan.filter, &grouping)))
		return rg_cli_misuse(cli, "%s", rg_error_text(problem));
	if (asked.verify && !asked.issuer && !asked.keys && !(asked.issuer = own_issuer(cli)))
		return rg_cli_misuse(
			cli, "--verify needs --config with a broker's valid folder, --issuer "
			     "with its URL, or --keys with its key set");
	if ((status = find_log(cli, &asked, &config)) != EX_OK)
		return status;
	return asked.verify ? verify(cli, &asked, scan.filter.since)
			    : answer(&asked, &scan, &grouping, &config);
}
