/*
 * The configuration as it is now. A call loads it when it begins, and its job chooses how long it
 * then takes: it can wait for its turn, answer slowly, and run for as long as max-time.
 */
#include <signal.h>
#include <unistd.h>

#include "loader/base/text.h"
#include "module/broker/keys.h"
#include "module/broker/monitor/monitor.h"
#include "module/platform/platform.h"
#include "module/rules/match.h"

static rg_error reload(const struct rg_monitor *monitor, struct rg_pool *pool,
		       struct rg_config *config)
{
	*config = monitor->wrapper.config;
	config->rules = (struct rg_rules){ 0 };
	config->report = (struct rg_report){ .pool = pool };
	rg_rules_load(&config->rules, &config->install, &config->report);
	return config->report.refusals == 0 ? RG_OK : rg_monitor_log_errors(monitor, pool, config);
}

/* No word of the rules holds a control character. */
static const char *text_of(struct rg_pool *pool, const struct rg_target *target)
{
	return rg_list_join(pool, &target->words, "\x1f");
}

/* The plan has grown older. Its maker may have been denied since, or its key withdrawn. */
static void check_sealer(const struct rg_monitor *monitor, const struct rg_config *present,
			 struct rg_decision *decision)
{
	const struct rg_seal_inputs inputs = {
		.pool = monitor->pool,
		.rules = &present->rules,
		.platform = rg_platform_of(&present->stack),
		.target = decision->target,
		.saved = &monitor->saved,
		.job = &decision->facts,
		.findings = &decision->report,
	};
	struct rg_sealer sealer = { .facts = { .pool = monitor->pool } };

	rg_sealer_from_body(&monitor->saved.seal, &sealer);
	rg_sealer_check(&inputs, &sealer);
	if (!rg_token_open(monitor->pool, monitor->settings.state, monitor->saved.seal.token))
		rg_report_refuse(&decision->report, "seal",
				 "is signed by a key that the broker no longer has; plan again");
	if (decision->report.refusals > 0)
		decision->verdict = RG_DENY;
}

static void object_to_change(struct rg_evaluation *evaluation, const char *what)
{
	rg_evaluation_object(evaluation,
			     "the broker's %s has changed since this call began; run it again",
			     what);
}

/* Rules can be applied again. What the call has done by the stack and by its target cannot. */
rg_error rg_present_rules_confirm(struct rg_monitor *monitor, struct rg_evaluation *evaluation)
{
	struct rg_request request = *evaluation->request;
	struct rg_decision decision;
	struct rg_config present;
	struct rg_list reasons;
	rg_error problem = reload(monitor, monitor->pool, &present);

	if (problem)
		return problem;
	request.conclusions.job = &evaluation->dispatch.facts;
	request.screening = request.hypothetical = true;
	decision = rg_decide(monitor->pool, &present, &request);
	if (decision.verdict == RG_PASS && request.conclusions.saved)
		check_sealer(monitor, &present, &decision);
	if (rg_config_stack_has_changed(&present))
		object_to_change(evaluation, "stack");
	if (decision.target && !rg_text_is(text_of(monitor->pool, decision.target),
					   text_of(monitor->pool, monitor->target)))
		object_to_change(evaluation, "target");
	if (decision.verdict == RG_PASS)
		return RG_OK;
	rg_evaluation_object(evaluation, "the rules allowed this call at first, and no longer do");
	reasons = rg_decision_notes(&decision, RG_REFUSAL);
	for (size_t i = 0; i < reasons.count; i++)
		rg_evaluation_object(evaluation, "%s", reasons.at[i]);
	return RG_OK;
}

/*
 * Rules that do not load may hold a denial. A renewal comes well before the credentials expire, so
 * a Terraform that is interrupted now, as if its job were cancelled, can still save its state.
 */
rg_error rg_present_rules_check_renewal(const void *context, struct rg_pool *pool,
					const struct rg_facts *job)
{
	const struct rg_monitor *monitor = context;
	struct rg_config present;
	struct rg_report report = { .pool = pool };
	const struct rg_question question = { .rules = &present.rules,
					      .facts = job,
					      .action = RG_START };
	const rg_error problem = reload(monitor, pool, &present);

	if (!problem && !rg_rules_deny(&question, &report))
		return RG_OK;
	if (getppid() == monitor->pid) /* else it has died, which interrupted Terraform */
		kill(monitor->pid, SIGINT);
	return rg_error_new(pool, "this run is interrupted: %s%s", problem ? "the broker " : "",
			    problem ? rg_error_text(problem)
				    : rg_note_text(pool, &report.notes[0], ""));
}
