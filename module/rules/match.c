#include "module/rules/match.h"

#include <limits.h>
#include <time.h>

#include <runnergate/facts.h>

#include "loader/base/clock.h"
#include "loader/base/glob.h"
#include "loader/base/text.h"
#include "loader/platform.h"
#include "module/rules/condition.h"
#include "module/rules/deny.h"

/* A rule about another repository is further off than any rule about this one. */
#define FOREIGN (1U << 24)
/* Of two rules that miss as many lines, the one that names this job's workflow is the nearer. */
#define MISS (1U << 1)
#define OTHER_WORKFLOW 1U

struct matcher {
	const struct rg_question *question;
	struct rg_report *report;
	const char *repository;
	int64_t now;
	struct rg_rules own; /* without a target in the question: that repository's targets */
	bool exposed;	     /* not from this repository, and within reach of secrets */
};

/* `claim` is where the id comes from, or NULL. */
static bool check_id(const struct matcher *matcher, const struct rg_pin *pin, const char *kind,
		     const char *claim)
{
	const struct rg_facts *facts = matcher->question->facts;
	struct rg_pool *pool = matcher->report->pool;
	const char *id = rg_facts_one(facts, rg_pool_format(pool, RG_FACTS_JOB "%s_id", kind));
	const char *absence;

	if (!pin || rg_text_is(id, pin->id))
		return true;
	absence = id ? "" : rg_claim_explain_absence(pool, facts, claim);
	rg_report_add(matcher->report, RG_REFUSAL, pin->location, kind,
		      "%s has the id %s, the rules pin %s%s", pin->name, id ? id : "(none)",
		      pin->id, *absence ? absence : "; the name may have changed hands");
	return false;
}

static bool check_pins(const struct matcher *matcher)
{
	const struct rg_rules *rules = matcher->question->rules;
	const char *owner_name = rg_repository_owner(matcher->report->pool, matcher->repository);
	const struct rg_pin *repository = rg_map_get(&rules->repositories, matcher->repository);
	const struct rg_pin *owner = rg_map_get(&rules->owners, owner_name);
	const bool owner_holds = check_id(
		matcher, owner, "owner",
		rg_platform_claim(matcher->question->platform, RG_FACT_JOB_OWNER_ID)->name);

	if (!owner && !repository)
		rg_report_add(matcher->report, RG_REFUSAL, RG_WHOLE_FILE("rules"), "repository",
			      "is \"%s\", and neither it nor its owner is declared",
			      matcher->repository);
	return (owner || repository) && check_id(matcher, repository, "repository", NULL) &&
	       owner_holds;
}

static bool check_target(const struct matcher *matcher)
{
	const struct rg_target *target = matcher->question->target;

	if (!target || rg_text_is_folded(target->repository, matcher->repository))
		return true;
	rg_report_add(matcher->report, RG_REFUSAL, target->repository_location, "repository",
		      "is \"%s\", and target %s belongs to \"%s\"", matcher->repository,
		      target->name, target->repository);
	return false;
}

static bool check_denials(const struct rg_question *question, struct rg_report *report)
{
	const struct rg_rule *denial = rg_denials_match(question);
	struct rg_list labels = { 0 };

	if (!denial)
		return true;
	for (size_t i = 0; i < denial->count; i++)
		rg_list_add(report->pool, &labels, denial->conditions[i].label);
	rg_report_add(report, RG_REFUSAL, denial->location, "deny",
		      "%s%stakes %s from %s%s, whatever a rule allows",
		      denial->name ? denial->name : "", denial->name ? " " : "",
		      rg_actions[question->action].name,
		      labels.count > 0 ? "a job with this " : "every job",
		      rg_list_join(report->pool, &labels, " and "));
	return false;
}

/* A job bears secrets unless the platform is known to withhold them. */
static bool is_exposed(const struct rg_question *question, const char *repository)
{
	const struct rg_pin *pin = rg_map_get(&question->rules->repositories, repository);
	const char *secrets = rg_facts_one(question->facts, RG_FACT_JOB_SECRETS);
	const char *origin = rg_facts_one(question->facts, RG_FACT_JOB_ORIGIN);
	const bool withheld =
		rg_text_is(secrets, "none") ||
		(rg_text_is(secrets, "repository-setting") && pin && pin->no_fork_secrets);

	if (rg_text_is(origin, "same-repo"))
		return false;
	return !(withheld && rg_text_is(origin, "fork") &&
		 rg_text_is(rg_facts_one(question->facts, RG_FACT_JOB_VERIFIED), "false"));
}

/* Picked once, or each rule `on *` would cost a pass over the targets of every repository. */
static void pick_own_targets(struct matcher *matcher)
{
	const struct rg_rules *all = matcher->question->rules;
	struct rg_rules *own = &matcher->own;

	for (size_t i = 0; i < all->target_count; i++)
		if (rg_text_is_folded(all->targets[i].repository, matcher->repository))
			*RG_APPEND(matcher->report->pool, own->targets, own->target_count) =
				all->targets[i];
}

static bool has_rule_on_targets(const struct rg_question *question)
{
	for (size_t i = 0; i < question->rules->rule_count; i++)
		if ((question->rules->rules[i].actions & 1U << question->action) &&
		    question->rules->rules[i].targets.count > 0)
			return true;
	return false;
}

static bool covers(const struct matcher *matcher, const struct rg_rule *rule)
{
	const struct rg_question *question = matcher->question;

	if (!((question->named ? rule->named : rule->actions) & 1U << question->action))
		return false;
	if (rule->targets.count == 0)
		return true;
	if (question->target)
		return rg_glob_match_any(rule->targets.at, question->target->name);
	for (size_t i = 0; i < rule->targets.count; i++)
		if (rg_rules_find_target(&matcher->own, rule->targets.at[i]))
			return true;
	return false;
}

static bool names_the_job(const struct matcher *matcher, const struct rg_rule *rule)
{
	unsigned missing =
		1U << RG_CONDITION_ORIGIN | 1U << RG_CONDITION_EVENT | 1U << RG_CONDITION_WORKFLOW;

	for (size_t i = 0; i < rule->count; i++)
		if (rg_condition_names(&rule->conditions[i], matcher->question->facts))
			missing &= ~(1U << rule->conditions[i].test);
	return missing == 0;
}

/* 0 if the rule allows the job. */
static unsigned distance(const struct matcher *matcher, const struct rg_rule *rule)
{
	unsigned misses = matcher->exposed && !names_the_job(matcher, rule) ? MISS : 0;
	unsigned remote = 0;

	if (rg_rule_has_ended(rule, matcher->now))
		misses += MISS;
	for (size_t i = 0; i < rule->count; i++) {
		if (rg_condition_holds(&rule->conditions[i], matcher->question->facts))
			continue;
		misses += MISS;
		if (rule->conditions[i].test == RG_CONDITION_REPOSITORY)
			remote |= FOREIGN;
		if (rule->conditions[i].test == RG_CONDITION_WORKFLOW)
			remote |= OTHER_WORKFLOW;
	}
	return misses + remote;
}

static void explain_exposure(const struct matcher *matcher, const struct rg_rule *rule,
			     enum rg_severity severity)
{
	const struct rg_facts *facts = matcher->question->facts;
	const char *basis = rg_facts_one(facts, RG_FACT_JOB_ORIGIN_BASIS);
	const char *origin = rg_facts_one(facts, RG_FACT_JOB_ORIGIN);

	rg_report_add(matcher->report, severity, rule->location, "secrets",
		      "are within this job's reach and its origin is %s, so a rule must name its "
		      "origin, event and workflow, without *%s%s",
		      origin ? origin : "not set", basis ? "; " : "", basis ? basis : "");
	if (rg_text_is(rg_facts_one(facts, RG_FACT_JOB_SECRETS), "repository-setting"))
		rg_report_add(matcher->report, severity, rule->location, "secrets",
			      "may be sent to forks by a private repository; if %s does not, "
			      "declare it with `fork-secrets off`",
			      matcher->repository);
}

static void explain(const struct matcher *matcher, const struct rg_rule *rule,
		    enum rg_severity severity)
{
	const struct rg_facts *facts = matcher->question->facts;
	const struct rg_platform *platform = matcher->question->platform;

	if (rg_rule_has_ended(rule, matcher->now))
		rg_report_add(matcher->report, severity, rule->location, "until", "%s ended at %s",
			      rule->name ? rule->name : "this rule",
			      rg_clock_format(matcher->report->pool, rule->until));
	for (size_t i = 0; i < rule->count && !rg_report_is_full(matcher->report); i++) {
		struct rg_condition condition = rule->conditions[i];

		if (!condition.claim && condition.test != RG_CONDITION_ORIGIN)
			condition.claim = rg_platform_claim(platform, condition.fact)->name;
		if (!rg_condition_holds(&condition, facts))
			rg_report_add(
				matcher->report, severity, condition.location, condition.label,
				"%s",
				rg_condition_explain(matcher->report->pool, &condition, facts));
	}
	if (matcher->exposed && !names_the_job(matcher, rule))
		explain_exposure(matcher, rule, severity);
}

static struct rg_match search(const struct matcher *matcher)
{
	const struct rg_question *question = matcher->question;
	struct rg_match match = { 0 };
	unsigned best = UINT_MAX;

	for (size_t i = 0; i < question->rules->rule_count; i++) {
		const struct rg_rule *rule = &question->rules->rules[i];
		const unsigned misses = covers(matcher, rule) ? distance(matcher, rule) : UINT_MAX;

		if (question->trace && misses < UINT_MAX) {
			rg_report_add(matcher->report, RG_TRACE, rule->location, "allow", "%s%s%s",
				      rule->name ? rule->name : "", rule->name ? " " : "",
				      misses == 0 ? "matches" : "does not match:");
			explain(matcher, rule, RG_TRACE);
		}
		if (question->matched && misses == 0 && (rule->named & 1U << question->action))
			question->matched[i] = true;
		if (misses < best) {
			best = misses;
			match = misses == 0 ? (struct rg_match){ .granted = rule }
					    : (struct rg_match){ .nearest = rule };
		}
	}
	return match;
}

struct rg_match rg_rules_match(const struct rg_question *question, struct rg_report *report)
{
	struct matcher matcher = {
		.question = question,
		.report = report,
		.repository = rg_facts_one(question->facts, RG_FACT_JOB_REPOSITORY),
		.now = question->now != 0 ? question->now : time(NULL),
	};
	const struct rg_target *target = question->target;
	struct rg_match match = { 0 };

	if (!matcher.repository) {
		rg_report_error(report, RG_NOWHERE, "no identify line named the job's repository");
		return match;
	}
	if (!check_denials(question, report) || !check_pins(&matcher) || !check_target(&matcher))
		return match;
	matcher.exposed = is_exposed(question, matcher.repository);
	if (!target && has_rule_on_targets(question))
		pick_own_targets(&matcher);
	match = search(&matcher);
	if (match.nearest)
		explain(&matcher, match.nearest, RG_REFUSAL);
	else if (!match.granted)
		rg_report_error(report, RG_WHOLE_FILE("rules"), "no rule allows %s %s %s",
				rg_actions[question->action].name, target ? "on" : "for",
				target ? target->name : matcher.repository);
	return match;
}

bool rg_job_is_report_only(const struct rg_rules *rules, const struct rg_facts *job)
{
	struct rg_report discarded = { .pool = job->pool };
	const struct matcher matcher = {
		.question = &(struct rg_question){ .rules = rules, .facts = job },
		.report = &discarded,
		.repository = rg_facts_one(job, RG_FACT_JOB_REPOSITORY),
	};

	return rg_text_is(rg_facts_one(job, RG_FACT_JOB_VERIFIED), "true") &&
	       rg_rules_report_only(rules, matcher.repository) && check_pins(&matcher);
}

/* A state that no target describes has no name, so only `on *`, or no `on`, covers it. */
bool rg_rules_deny(const struct rg_question *question, struct rg_report *report)
{
	static const struct rg_target nameless = { .name = "" };
	struct rg_question each = *question;
	struct matcher matcher = {
		.question = question,
		.report = report,
		.repository = rg_facts_one(question->facts, RG_FACT_JOB_REPOSITORY),
	};

	if (question->target)
		return !check_denials(question, report);
	pick_own_targets(&matcher);
	for (size_t i = 0; i <= matcher.own.target_count; i++) {
		each.target = i < matcher.own.target_count ? &matcher.own.targets[i] : &nameless;
		if (!check_denials(&each, report))
			return true;
	}
	return false;
}
