#include "module/broker/status.h"

#include <stdio.h>
#include <sysexits.h>

#include "loader/base/clock.h"
#include "loader/base/text.h"
#include "module/broker/sandbox.h"
#include "module/broker/socket.h"
#include "module/platform/output.h"

#define COMMAND "status"
#define ANSWER_SECONDS 30
#define TRIAL_PAUSE_MS 2000

rg_error rg_status_ask(struct rg_pool *pool, const struct rg_install *install,
		       const struct rg_endpoint *endpoint, struct rg_broker_status *status)
{
	struct rg_fields call = { .pool = pool };
	struct rg_channel broker;
	struct rg_fields reply;
	rg_error problem = rg_socket_connect(&broker, pool, install, endpoint);

	if (problem)
		return problem;
	broker.deadline = rg_clock_deadline(ANSWER_SECONDS, RG_NEVER);
	rg_fields_add_number(&call, "version", RG_PROTOCOL_VERSION);
	rg_fields_add(&call, "command", COMMAND);
	if (rg_channel_receive_fields(&broker, RG_MAX_CALL, &reply) ||
	    rg_fields_number(&reply, "version") < RG_PROTOCOL_VERSION ||
	    !rg_channel_send_fields(&broker, &call) ||
	    rg_channel_receive_fields(&broker, RG_MAX_CALL, &reply) ||
	    !rg_text_is(rg_fields_get(&reply, "subject"), "exit"))
		return rg_error_of("it does not answer in runnergate's protocol");
	*status = (struct rg_broker_status){ .known = !rg_fields_get(&reply, "error"),
					     .rules = rg_fields_get(&reply, "rules"),
					     .sandbox = rg_fields_flag(&reply, "sandbox") };
	return RG_OK;
}

/* Read each time, as for any call, but without loading a plugin. */
static const char *hash_rules(struct rg_pool *pool, const char *folder)
{
	struct rg_report report = { .pool = pool };
	struct rg_rules rules = { 0 };
	struct rg_install install;

	if (rg_config_find_install(&install, pool, folder))
		return NULL;
	rg_rules_load(&rules, &install, &report);
	return report.refusals == 0 ? rules.hash : NULL;
}

static rg_error try_sandbox(struct rg_pool *pool, const char *folder)
{
	struct rg_broker_settings settings;
	struct rg_config config;

	if (!rg_broker_load(pool, folder, &config, &settings))
		return rg_error_of(
			"the configuration has an error, which `runnergate check` names");
	return rg_sandbox_try(pool, &config.install, &settings);
}

/* However many ask, one tries, and the others get the last result. Only a change is logged. */
static bool can_make_sandbox(struct rg_pool *pool, const struct rg_server *server, int log)
{
	struct rg_quota *shared = server->quota;
	long long due = atomic_load(&shared->next_trial);
	const long long now = rg_clock_ms();
	rg_error problem;

	/* Or a caller could cut each trial short, and keep an old result alive. */
	rg_signals_hold();
	if (now < due ||
	    !atomic_compare_exchange_strong(&shared->next_trial, &due, now + TRIAL_PAUSE_MS))
		return !atomic_load(&shared->trial_failed);
	problem = try_sandbox(pool, server->config);
	if (!atomic_exchange(&shared->trial_failed, problem != RG_OK) && problem)
		dprintf(log, "runnergate: warning: %s\n",
			rg_output_escape(pool, rg_error_text(problem)));
	return !problem;
}

bool rg_status_is_asked(const struct rg_fields *call)
{
	return rg_fields_number(call, "version") == RG_PROTOCOL_VERSION &&
	       rg_text_is(rg_fields_get(call, "command"), COMMAND);
}

int rg_status_answer(const struct rg_server *server, int log, struct rg_fields *end)
{
	rg_fields_add(end, "rules", hash_rules(end->pool, server->config));
	rg_fields_add_flag(end, "sandbox", can_make_sandbox(end->pool, server, log));
	return EX_OK;
}
