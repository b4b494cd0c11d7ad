#include <stdio.h>
#include <sysexits.h>

#include "loader/base/clock.h"
#include "loader/child.h"
#include "loader/load.h"
#include "loader/options.h"
#include "module/cli/cli.h"
#include "module/decide/config.h"
#include "module/platform/output.h"

#define TIMEOUT 10
#define DESCRIPTION 'd'
#define PROBLEM 'p'

struct listing {
	struct rg_install install;
	struct rg_line line;
};

static void describe_option(struct rg_buf *text, const struct rg_option *option)
{
	rg_buf_format(
		text, "  %-22s%s",
		rg_pool_format(text->pool, "%s=%s", option->name, rg_option_placeholder(option)),
		option->help ? option->help : "");
	if (option->flags & RG_ROLE)
		rg_buf_add_text(text, " (set by the target's role)");
	if (option->flags & RG_REQUIRED)
		rg_buf_add_text(text, " (required)");
	if (option->flags & RG_REPEATABLE)
		rg_buf_add_text(text, " (repeatable)");
	if (option->fallback)
		rg_buf_format(text, " (default %s)", option->fallback);
	rg_buf_add_text(text, "\n");
}

static void describe_in_child(void *context, struct rg_buf *outbox)
{
	const struct listing *listing = context;
	struct rg_report report = { .pool = outbox->pool };
	const struct rg_plugin *plugin = rg_plugin_load(&listing->install, &listing->line, &report);
	struct rg_buf text = { .pool = outbox->pool };
	struct rg_list phases = { 0 };

	if (!plugin) {
		rg_child_post(outbox, PROBLEM, "", report.notes[0].text);
		return;
	}
	for (enum rg_phase phase = 0; phase < RG_PHASES; phase++)
		if (rg_phase_callback(phase, plugin))
			rg_list_add(text.pool, &phases, rg_phases[phase].name);
	rg_buf_format(&text, "%-14s %-13s %s\n", plugin->name,
		      rg_list_join(text.pool, &phases, ","),
		      plugin->summary ? plugin->summary : "");
	for (const struct rg_option *option = plugin->options; option && option->name; option++)
		describe_option(&text, option);
	rg_child_post(outbox, DESCRIPTION, "", rg_buf_text(&text));
}

static bool print_plugin(struct rg_pool *pool, struct listing *listing)
{
	const struct rg_reply reply = rg_child_run(pool, describe_in_child, listing,
						   rg_clock_deadline(TIMEOUT, RG_NEVER));

	if (reply.fault || reply.count != 1)
		rg_output_message(
			"%s: the plugin %s", listing->line.name,
			rg_error_text(reply.fault ? reply.fault : rg_error_of("did not answer")));
	else if (reply.messages[0].kind == PROBLEM)
		rg_output_message("%s: %s", listing->line.name, reply.messages[0].value);
	else
		return fputs(reply.messages[0].value, stdout) >= 0;
	return false;
}

static int print_all(struct rg_pool *pool, struct listing *listing)
{
	struct rg_list names = { 0 };
	const struct rg_file folder = rg_plugin_names(pool, &listing->install, &names);
	int status = folder.data ? EX_OK : EX_CONFIG;

	if (!folder.data)
		rg_output_message("%s", folder.problem);
	for (size_t i = 0; i < names.count; i++) {
		listing->line.name = names.at[i];
		if (i > 0)
			putchar('\n');
		if (!print_plugin(pool, listing))
			status = EX_CONFIG;
	}
	return status;
}

int rg_command_plugins(struct rg_cli *cli)
{
	struct listing listing = { 0 };
	const char *name = NULL;
	rg_error problem;

	if (!rg_cli_parse(cli, NULL, &name))
		return EX_USAGE;
	/* Without a configuration folder, the caller stands in for its owner. */
	problem = rg_config_find_install(&listing.install, cli->pool, cli->config);
	if (!listing.install.home)
		return rg_cli_fail(problem, EX_CONFIG);
	if (!name)
		return print_all(cli->pool, &listing);
	problem = rg_line_name_plugin(cli->pool, &listing.line, name);
	if (problem)
		return rg_cli_misuse(cli, "%s", rg_error_text(problem));
	return print_plugin(cli->pool, &listing) ? EX_OK : EX_USAGE;
}
