#include <stdio.h>
#include <string.h>
#include <sysexits.h>

#include "loader/base/clock.h"
#include "loader/base/text.h"
#include "loader/base/value.h"
#include "loader/child.h"
#include "module/commands/commands.h"
#include "module/outcome.h"
#include "module/worker.h"

#define DEFAULT_TIMEOUT "60s"
#define AUDIT_GRACE_MS 5000 /* after the deadline, so that running out of time is recorded too */
#define MAX_ANNOTATION 4000 /* the runner keeps 4096 characters */

struct result {
	int64_t status;
	const char *text;
};

struct hook {
	const struct rg_cli *cli;
	struct rg_request request;
};

static void decide_in_child(void *context, struct rg_buf *outbox)
{
	const struct hook *hook = context;
	struct rg_pool *pool = outbox->pool;
	struct rg_decision decision;
	struct rg_config config;
	struct result result;

	if (rg_config_load(&config, pool, hook->cli->config, hook->request.deadline)) {
		decision = rg_decide(pool, &config, &hook->request);
		result = (struct result){ rg_outcome_status(&decision),
					  rg_outcome_text(pool, &decision) };
	} else {
		result = (struct result){ EX_CONFIG, rg_outcome_bad_config(pool, &config) };
	}
	rg_child_post(outbox, 'r', rg_pool_format(pool, "%d", (int)result.status), result.text);
}

/* In a child, so that whatever happens to the decision, this process lives to stop the job. */
static struct result decide(struct hook *hook)
{
	struct rg_pool *pool = hook->cli->pool;
	const struct rg_reply reply =
		rg_child_run(pool, decide_in_child, hook, hook->request.deadline + AUDIT_GRACE_MS);
	struct result result;

	if (!reply.fault && reply.count == 1 &&
	    rg_value_number(reply.messages[0].name, &result.status)) {
		result.text = reply.messages[0].value;
		return result;
	}
	result.status = EX_TEMPFAIL;
	result.text = rg_pool_format(pool, "runnergate: could not decide: start\n  the hook %s\n",
				     reply.fault ? reply.fault : "got no answer");
	return result;
}

/* The text is inert already, so "%" and our own newlines are all that is left to escape. */
static void annotate(struct rg_pool *pool, const char *level, const char *title, const char *text)
{
	size_t size = strnlen(text, MAX_ANNOTATION);

	while ((text[size] & 0xc0) == 0x80)
		size--;
	text = rg_text_replace(pool, rg_text_trim(pool, rg_pool_copy(pool, text, size)), "%",
			       "%25");
	printf("::%s title=%s::%s\n", level, title, rg_text_replace(pool, text, "\n", "%0A"));
}

static int enforce(struct rg_pool *pool, struct result result, bool report_only)
{
	fputs(result.text, stdout);
	if (result.status == EX_OK)
		return EX_OK;
	if (report_only) {
		annotate(pool, "warning", "runnergate would stop this job", result.text);
		return EX_OK;
	}
	annotate(pool, "error", "runnergate stopped this job", result.text);
	fflush(stdout);
	rg_worker_stop();
	return (int)result.status;
}

int rg_command_hook(struct rg_cli *cli)
{
	struct hook hook = {
		.cli = cli,
		.request = { .command = "hook", .action = RG_START, .variables = cli->variables },
	};
	const char *timeout = DEFAULT_TIMEOUT;
	const char *platform = NULL;
	const struct rg_flag flags[] = {
		{ "--report-only", .given = &hook.request.report_only },
		{ "--timeout", .value = &timeout },
		{ 0 },
	};
	int64_t seconds;

	if (!rg_cli_parse(cli, flags, &platform))
		return EX_USAGE;
	if (!rg_text_is(platform, "github"))
		return rg_cli_misuse(cli, "name the platform: github");
	if (!rg_value_duration(timeout, &seconds) || seconds == 0)
		return rg_cli_misuse(cli, "--timeout needs " RG_DURATION_FORM);
	hook.request.deadline = rg_clock_deadline(seconds, RG_NEVER);
	return enforce(cli->pool, decide(&hook), hook.request.report_only);
}
