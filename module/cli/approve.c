#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sysexits.h>
#include <time.h>
#include <unistd.h>

#include "loader/base/crypto.h"
#include "loader/base/text.h"
#include "loader/base/value.h"
#include "module/cli/cli.h"
#include "module/platform/output.h"
#include "module/tools/approve.h"

#define MAX_TICKET 200

static bool is_confirmed(void)
{
	char answer[8];

	if (!isatty(STDIN_FILENO))
		return true;
	fputs("Sign this? [y/N] ", stderr);
	return fgets(answer, sizeof(answer), stdin) && (*answer == 'y' || *answer == 'Y');
}

struct order {
	const char *path;
	const char *key;
	const char *issuer;
	const char *arguments;
	struct rg_approval_terms terms;
};

/* Named after its content, so that two people's approvals of one thing do not collide. */
static int deliver(struct rg_pool *pool, const char *source, const char *suffix, const char *what,
		   const char *line)
{
	const char *stem = rg_text_before(pool, source, suffix);
	const char *path = rg_pool_format(pool, "%s.%.8s" RG_APPROVAL_SUFFIX, stem ? stem : source,
					  rg_sha256(pool, line, strlen(line)));

	fputs(line, stdout);
	if (rg_file_replace(pool, path, line, strlen(line), 0644))
		rg_output_message("put %s beside the %s, or that line into the job's variable",
				  path, what);
	else
		rg_output_message("warning: cannot write %s: %s", path, strerror(errno));
	return EX_OK;
}

static int sign(struct rg_cli *cli, const struct order *order, struct rg_proposal proposal,
		const char **line)
{
	rg_error problem;

	fputs(proposal.text, stderr);
	if (!is_confirmed())
		return EX_NOPERM;
	problem = rg_approval_sign(cli->pool, &proposal, order->key, &cli->variables, line);
	if (problem)
		rg_output_message("%s", rg_error_text(problem));
	return problem ? EX_TEMPFAIL : EX_OK;
}

static int approve_plan(struct rg_cli *cli, const struct order *order)
{
	struct rg_seal seal;
	rg_error problem = rg_seal_read(cli->pool, &seal, order->path);
	const char *line;
	int status;

	if (problem)
		return rg_cli_misuse(cli, "%s", rg_error_text(problem));
	if (order->arguments)
		return rg_cli_misuse(cli, "--arguments is for a request, and this is a seal");
	if ((status = rg_cli_verify_seal(cli, order->issuer, &seal)) != EX_OK)
		return status;
	status = sign(cli, order, rg_approval_for_plan(cli->pool, &seal, &order->terms), &line);
	return status == EX_OK ? deliver(cli->pool, order->path, ".seal", "plan", line) : status;
}

static int approve_surgery(struct rg_cli *cli, const struct order *order,
			   const struct rg_surgery_request *request)
{
	rg_error problem =
		order->arguments ? rg_request_compare(cli->pool, request, order->arguments) : RG_OK;
	const char *line;
	int status;

	if (order->issuer || order->terms.allow_destroy || order->terms.allow_targeted)
		return rg_cli_misuse(cli, "--issuer, --allow-destroy and --allow-targeted are for "
					  "a seal, and this is a request; leave them out");
	if (problem) {
		rg_output_message("%s", rg_error_text(problem));
		return EX_NOPERM;
	}
	if (!order->arguments)
		rg_output_message("warning: a request hides keys, ids and values; to check them, "
				  "give the call that you expect as --arguments");
	status =
		sign(cli, order, rg_approval_for_surgery(cli->pool, request, &order->terms), &line);
	return status == EX_OK ? deliver(cli->pool, order->path, RG_REQUEST_SUFFIX, "request", line)
			       : status;
}

int rg_command_approve(struct rg_cli *cli)
{
	struct order order = { 0 };
	struct rg_approval_terms *terms = &order.terms;
	const char *lifetime = "24h";
	const struct rg_flag flags[] = {
		{ "--key", .value = &order.key },
		{ "--allow-destroy", .given = &terms->allow_destroy },
		{ "--allow-targeted", .given = &terms->allow_targeted },
		{ "--arguments", .value = &order.arguments },
		{ "--ticket", .value = &terms->ticket },
		{ "--expires", .value = &lifetime },
		{ "--issuer", .value = &order.issuer },
		{ 0 },
	};
	struct rg_surgery_request request;
	rg_error problem;

	if (!rg_cli_parse(cli, flags, &order.path))
		return EX_USAGE;
	if (!order.path || !order.key)
		return rg_cli_misuse(cli,
				     "name the seal or the request, and your SSH key with --key");
	if (!rg_value_duration(lifetime, &terms->expires) || terms->expires == 0)
		return rg_cli_misuse(cli, "--expires needs " RG_DURATION_FORM);
	if (terms->ticket && (strlen(terms->ticket) > MAX_TICKET ||
			      !rg_text_made_of(terms->ticket, RG_ALPHANUMERIC "-._~:/?#=&%+@ ")))
		return rg_cli_misuse(
			cli, "--ticket takes a reference or a URL, of at most 200 characters");
	if ((problem = rg_request_read(cli->pool, &request, order.path)))
		return rg_cli_misuse(cli, "%s", rg_error_text(problem));
	terms->expires += time(NULL);
	return request.body ? approve_surgery(cli, &order, &request) : approve_plan(cli, &order);
}
