/* Warnings about what lies outside a broker's guarantee, or keeps a broker from working. */
#include <string.h>

#include "loader/base/text.h"
#include "module/decide/surgery.h"
#include "module/platform/platform.h"
#include "module/tools/warnings/warnings.h"

static void check_unused_keys(struct rg_warner *warner, const struct rg_target *target)
{
	if (target->inputs.count > 0)
		rg_warn(warner, target->location,
			"inputs limits nothing without a broker; add `broker yes`, or remove it");
	if (target->secret_count > 0)
		rg_warn(warner, target->secrets[0].location,
			"only a broker reads secret-env; add `broker yes`, or remove it");
}

static void check_backend(struct rg_warner *warner, const struct rg_target *target)
{
	const struct rg_backend *backend = &target->backend;

	if (!backend->type)
		rg_warn(warner, backend->location.file ? backend->location : target->location,
			"%s names no backend, so the broker does not check which state a run works "
			"on; write `backend TYPE key=value...`",
			target->name);
	else if (rg_text_is(backend->type, "local"))
		rg_warn(warner, backend->location,
			"the broker refuses the local backend, since a run's files are discarded; "
			"keep the state elsewhere");
}

static void check_keep_env(struct rg_warner *warner, const struct rg_target *target)
{
	const char *names = rg_list_join(warner->pool, &target->keep_env, " ");

	if (target->keep_env.count > 0)
		rg_warn(warner, target->location,
			"whatever the job's own credentials in keep-env can write is outside the "
			"broker's guarantee%s; keep them at the broker with secret-env",
			strchr(names, '*') ? ", and a * lets the job choose variables for Terraform"
					   : "");
}

static void check_rule(struct rg_warner *warner, const struct rg_rule *rule)
{
	static const enum rg_action unplanned[] = { RG_DIRECT_APPLY, RG_SURGERY, RG_UNLOCK };
	const struct rg_target *target = NULL;
	struct rg_list names = { 0 };

	for (size_t i = 0; i < RG_COUNT(unplanned); i++)
		if (rule->named & 1U << unplanned[i])
			rg_list_add(warner->pool, &names, rg_actions[unplanned[i]].name);
	if (names.count > 0)
		target = rg_warnings_find_target(warner->rules, rule, true);
	if (target)
		rg_warn(warner, rule->location,
			"with %s, a job changes %s without an approved plan, which is outside "
			"the broker's guarantee",
			rg_list_join(warner->pool, &names, " or "), target->name);
}

static void check_run(struct rg_warner *warner, const struct rg_rule *rule)
{
	const bool plan = rule->actions & 1U << RG_RUN_PLAN;
	const bool apply = rule->actions & 1U << RG_RUN_APPLY;
	const struct rg_target *target =
		plan || apply ? rg_warnings_find_target(warner->rules, rule, true) : NULL;

	if (target)
		rg_warn(warner, rule->location,
			"%s%s%s can never work on %s, since a broker's roles never enter a job; "
			"give the command a target and roles of its own",
			plan ? "run-plan" : "", plan && apply ? " and " : "",
			apply ? "run-apply" : "", target->name);
}

void rg_warnings_check_brokered(struct rg_warner *warner)
{
	for (size_t i = 0; i < warner->rules->target_count; i++) {
		const struct rg_target *target = &warner->rules->targets[i];

		if (target->broker) {
			check_backend(warner, target);
			check_keep_env(warner, target);
		} else {
			check_unused_keys(warner, target);
		}
	}
	for (size_t i = 0; i < warner->rules->rule_count; i++) {
		check_rule(warner, &warner->rules->rules[i]);
		check_run(warner, &warner->rules->rules[i]);
	}
}

static bool allows_apply(const struct rg_rule_set *set)
{
	for (size_t i = 0; i < set->count; i++)
		if (set->at[i]->actions & 1U << RG_APPLY)
			return true;
	return false;
}

static void check_approval(struct rg_warner *warner, const struct rg_target *target,
			   const struct rg_line_set *lines)
{
	const struct rg_line *review = NULL;
	bool approved = false;

	for (size_t i = 0; i < lines->count; i++) {
		const struct rg_line *line = lines->at[i];

		if (line->phase != RG_APPROVE || line->control == RG_CONTROL_OPTIONAL ||
		    rg_line_gates_only_surgery(line))
			continue;
		approved = true;
		if (rg_text_is(line->name, "github-review"))
			review = line;
	}
	if (!approved)
		rg_warn(warner, target->location,
			"no approve line covers %s, so the broker applies plans that nobody "
			"approved; add one to its stack",
			target->name);
	if (review && target->sealed_by.count == 0)
		rg_warn(warner, target->location,
			"the reviewers at stack:%u read a summary that the plan's job wrote, and "
			"it can be of another plan; name the workflows that you trust in sealed-by",
			review->location.line);
}

static void check_approvals(struct rg_warner *warner)
{
	const struct rg_rules *rules = warner->rules;
	const struct rg_rule_set *sets = rg_rules_index(warner->pool, rules);
	const struct rg_line_set *lines = rg_lines_index(warner->pool, rules, warner->stack);

	for (size_t i = 0; i < rules->target_count; i++)
		if (rules->targets[i].broker && allows_apply(&sets[i]))
			check_approval(warner, &rules->targets[i], &lines[i]);
}

/* A stack that audits nothing has its warning already. */
static void check_audit(struct rg_warner *warner)
{
	bool audits = false;

	for (size_t i = 0; i < warner->stack->count; i++) {
		const struct rg_line *line = &warner->stack->lines[i];

		if (line->phase != RG_AUDIT)
			continue;
		if (line->control != RG_CONTROL_OPTIONAL && rg_text_is(line->name, "log") &&
		    rg_pairs_get(&line->options, "file"))
			return;
		audits = true;
	}
	if (audits)
		rg_warn(warner, RG_WHOLE_FILE("stack"),
			"the broker can allow a job without a chained record of it; add `audit "
			"required log file=PATH`");
}

/* A rule for a brokered target that needs the origin of a pull request, or NULL. */
static const struct rg_rule *find_pull_rule(const struct rg_warner *warner)
{
	const struct rg_platform *platform = warner->platform;

	for (size_t i = 0; platform && i < warner->rules->rule_count; i++) {
		const struct rg_rule *rule = &warner->rules->rules[i];
		struct rg_pool scratch = { 0 };
		const struct rg_list events = rg_platform_events(&scratch, platform, rule);
		const bool pulls = rg_platform_any_traits(platform, &events) & RG_EVENT_HAS_BASE;

		rg_pool_release(&scratch);
		if (pulls && rule->role_kind != RG_NO_ROLE &&
		    rg_warnings_find_target(warner->rules, rule, true))
			return rule;
	}
	return NULL;
}

static void check_origin(struct rg_warner *warner)
{
	const struct rg_rule *rule = find_pull_rule(warner);

	for (size_t i = 0; i < warner->stack->count && rule; i++) {
		const struct rg_line *line = &warner->stack->lines[i];

		if (line->phase == RG_IDENTIFY && rg_text_is(line->name, "github") &&
		    !rg_pairs_get(&line->options, "token-file"))
			rg_warn(warner, line->location,
				"the broker believes no payload, so it must ask GitHub where the "
				"pull requests of %s come from; add token-file=",
				rg_location_text(warner->pool, rule->location));
	}
}

static void check_review_token(struct rg_warner *warner)
{
	for (size_t i = 0; i < warner->stack->count; i++) {
		const struct rg_line *line = &warner->stack->lines[i];

		if (rg_text_is(line->name, "github-review") &&
		    !rg_pairs_get(&line->options, "token-file"))
			rg_warn(warner, line->location,
				"the broker never gets a job's GITHUB_TOKEN, so this line can see "
				"no approval; add token-file=");
	}
}

static void check_reachable(struct rg_warner *warner)
{
	for (size_t i = 0; i < warner->rules->target_count; i++) {
		if (!warner->rules->targets[i].broker)
			continue;
		rg_warn(warner, warner->rules->targets[i].location,
			"%s has `broker yes`, but no broker is named, so its jobs are refused; "
			"write "
			"`connect unix:/run/runnergate/broker.sock` in the file broker",
			warner->rules->targets[i].name);
		return;
	}
}

static void check_file(struct rg_warner *warner, const struct rg_broker_settings *settings)
{
	rg_warnings_check_settings(warner, settings);
	rg_warnings_check_secrets(warner, settings);
	/* A runner's stack decides nothing for a brokered target, so only a broker's is judged. */
	if (settings->listener_count > 0) {
		check_approvals(warner);
		check_audit(warner);
		check_origin(warner);
		check_review_token(warner);
		rg_warnings_check_exposed(warner, settings);
	} else if (!settings->connect.text) {
		check_reachable(warner);
	}
}

void rg_warnings_add_broker(struct rg_config *config, const struct rg_broker_settings *settings)
{
	struct rg_warner warner = rg_warner_of(config);

	if (config->report.refusals == 0)
		check_file(&warner, settings);
}
