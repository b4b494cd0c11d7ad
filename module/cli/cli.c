#include "module/cli/cli.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sysexits.h>
#include <unistd.h>

#include "loader/base/clock.h"
#include "loader/base/map.h"
#include "loader/base/text.h"
#include "loader/base/url.h"
#include "module/decide/outcome.h"
#include "module/platform/output.h"
#include "module/tools/issuer.h"

int rg_cli_misuse(const struct rg_cli *cli, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	rg_output_message("%s", rg_pool_vformat(cli->pool, format, arguments));
	va_end(arguments);
	fprintf(stderr, "usage: runnergate [--config DIR] %s%s%s\n", cli->command,
		*cli->usage ? " " : "", cli->usage);
	return EX_USAGE;
}

int rg_cli_fail(rg_error problem, int status)
{
	rg_output_message("%s", rg_error_text(problem));
	return status;
}

bool rg_cli_load(const struct rg_cli *cli, struct rg_config *config)
{
	if (rg_config_load(config, cli->pool, cli->config, RG_NEVER))
		return true;
	fputs(rg_outcome_bad_config(cli->pool, config), stderr);
	return false;
}

bool rg_cli_take_value(struct rg_cli *cli, const char *name, const char **value)
{
	const char *rest = rg_text_after(cli->arguments[0], name);

	if (rest && *rest == '=')
		*value = rest + 1;
	else if (rest && *rest == '\0' && cli->arguments[1])
		*value = *++cli->arguments;
	else
		return false;
	cli->arguments++;
	return true;
}

static bool take_flag(struct rg_cli *cli, const struct rg_flag *flag)
{
	if (flag->value)
		return rg_cli_take_value(cli, flag->name, flag->value);
	if (!rg_text_is(cli->arguments[0], flag->name))
		return false;
	*flag->given = true;
	cli->arguments++;
	return true;
}

static bool take_argument(struct rg_cli *cli, const struct rg_flag *flags, const char **operand)
{
	const char *argument = cli->arguments[0];

	if (rg_cli_take_value(cli, "--config", &cli->config))
		return true;
	for (const struct rg_flag *flag = flags; flag && flag->name; flag++) {
		if (take_flag(cli, flag))
			return true;
		if (rg_text_is(argument, flag->name)) {
			rg_cli_misuse(cli, "%s needs a value", argument);
			return false;
		}
	}
	if (*argument == '-' || !operand || *operand) {
		rg_cli_misuse(cli, "unexpected argument \"%.64s\"", argument);
		return false;
	}
	*operand = *cli->arguments++;
	return true;
}

bool rg_cli_parse(struct rg_cli *cli, const struct rg_flag *flags, const char **operand)
{
	while (cli->arguments[0])
		if (!take_argument(cli, flags, operand))
			return false;
	return true;
}

static size_t count_uses(const struct rg_cli *cli, const char *flag)
{
	size_t count = 0;

	for (size_t i = 0; cli->arguments[i]; i++) {
		const char *rest = rg_text_after(cli->arguments[i], flag);

		count += rest && (!*rest || *rest == '=');
	}
	return count;
}

bool rg_cli_parse_files(struct rg_cli *cli, const struct rg_flag *flags, struct rg_list *paths)
{
	/* If the last one won, an answer would silently leave out what the others asked for. */
	for (const struct rg_flag *flag = flags; flag->name; flag++)
		if (flag->value && count_uses(cli, flag->name) > 1) {
			rg_cli_misuse(cli, "give %s only once", flag->name);
			return false;
		}
	while (cli->arguments[0]) {
		const char *path = rg_text_is(cli->arguments[0], "-") ? *cli->arguments++ : NULL;

		if (!path && !take_argument(cli, flags, &path))
			return false;
		if (path)
			rg_list_add(cli->pool, paths, path);
	}
	return true;
}

int rg_cli_verify_seal(const struct rg_cli *cli, const char *issuer, const struct rg_seal *seal)
{
	struct rg_report report = { .pool = cli->pool };
	rg_verdict verdict;

	if (!issuer && json_object_get(seal->body, "broker"))
		rg_output_message(
			"warning: any job could have written this seal; add --issuer with "
			"your broker's URL to verify it");
	if (!issuer)
		return EX_OK;
	if (!rg_url_is_acceptable(issuer))
		return rg_cli_misuse(cli, "--issuer needs " RG_URL_FORM);
	verdict = rg_issuer_verify_seal(issuer, seal, &cli->variables, &report);
	for (size_t i = 0; i < report.count; i++)
		rg_output_message("%s", report.notes[i].text);
	return verdict == RG_PASS ? EX_OK : verdict == RG_DENY ? EX_NOPERM : EX_TEMPFAIL;
}

void rg_cli_take_environment(struct rg_cli *cli)
{
	struct rg_map seen = { 0 };
	struct rg_pair pair;

	/* Programs differ on which of two values they take, so only the first is passed on. */
	for (char **entry = environ; entry && *entry; entry++) {
		if (rg_pair_parse(cli->pool, rg_pool_string(cli->pool, *entry), &pair) &&
		    rg_map_add(cli->pool, &seen, pair.key))
			rg_pairs_add(cli->pool, &cli->variables, pair.key, pair.value);
		explicit_bzero(*entry, strlen(*entry));
	}
	if (clearenv() != 0)
		rg_pool_exhausted();
}
