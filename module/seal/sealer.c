#include "module/seal/sealer.h"

#include <string.h>
#include <time.h>

#include "loader/base/clock.h"
#include "loader/base/text.h"
#include "loader/base/value.h"
#include "loader/call.h"
#include "module/rules/condition.h"
#include "module/rules/match.h"
#include "module/seal/key.h"

#define CLOCK_SKEW 600

static rg_verdict forged(struct rg_course *course, const char *why)
{
	rg_course_refuse(course, "seal", "is forged, or was edited: %s", why);
	return RG_DENY;
}

static void pass_on(struct rg_course *course, const struct rg_report *heard)
{
	for (size_t i = 0; i < heard->count; i++)
		if (heard->notes[i].weight == RG_REFUSAL)
			rg_report_add(&course->decision.report, RG_REFUSAL, heard->notes[i].spot,
				      heard->notes[i].subject, "%s", heard->notes[i].text);
}

static rg_verdict identify_by_key(struct rg_course *course, struct rg_sealer *sealer)
{
	const struct rg_seal *seal = &course->request->saved->seal;

	if (!rg_key_verify(course->config->rules.seal_key.public_pem,
			   rg_seal_subject(course->pool, seal), seal->signature))
		return forged(course, "it has no valid signature by the seal-key");
	rg_facts_from_json(&sealer->facts, "job.", json_object_get(seal->body, "job"));
	rg_facts_from_json(&sealer->facts, "claim.", json_object_get(seal->body, "claims"));
	sealer->time = json_integer_value(json_object_get(seal->body, "created"));
	return RG_PASS;
}

/* The stack's own first two phases, on the seal's token and with none of this job's variables. */
static rg_verdict run_stack(struct rg_course *course, struct rg_sealer *sealer,
			    const char *audience)
{
	struct rg_report heard = { .pool = course->pool };
	struct rg_run run = {
		.site = course->run.site,
		.stack = course->run.stack,
		.report = &heard,
		.variables = rg_call_proxy_variables(course->pool, &course->run.variables),
		.given_token = course->request->saved->seal.token,
		.deadline = course->run.deadline,
		.facts = { .pool = course->pool },
	};
	rg_verdict verdict;

	rg_facts_set(&run.facts, "request.seal_audience", audience);
	verdict = rg_run_phase(&run, RG_AUTHENTICATE);
	rg_facts_set(&run.facts, "job.verified", "true");
	if (verdict == RG_PASS && run.authenticator)
		verdict = rg_run_phase(&run, RG_IDENTIFY);
	if (verdict == RG_DENY)
		verdict = forged(course, "its token does not vouch for it");
	pass_on(course, &heard);
	sealer->facts = run.facts;
	return verdict;
}

/* People read the body, so it may not say otherwise than the claims. */
static bool body_agrees(const struct rg_course *course, const struct rg_sealer *sealer)
{
	static const char *const told[] = { "repository", "repository_id", "commit",
					    "run_id",	  "run_attempt",   "event",
					    "ref",	  "workflow",	   "actor" };
	const json_t *job = json_object_get(course->request->saved->seal.body, "job");

	for (size_t i = 0; i < RG_COUNT(told); i++) {
		const char *vouched = rg_facts_one(&sealer->facts,
						   rg_pool_format(course->pool, "job.%s", told[i]));

		if ((vouched || json_object_get(job, told[i])) &&
		    !rg_text_is(vouched, rg_json_string(job, told[i])))
			return false;
	}
	return true;
}

static rg_verdict identify_by_token(struct rg_course *course, struct rg_sealer *sealer)
{
	const struct rg_seal *seal = &course->request->saved->seal;
	const char *audience = rg_seal_subject(course->pool, seal);
	const struct rg_fact *audiences;
	const char *issued;
	rg_verdict verdict;

	if (!seal->token)
		return forged(course, "it has no token, and the rules have no seal-key");
	verdict = run_stack(course, sealer, audience);
	if (verdict != RG_PASS)
		return verdict;
	/* Not left to the plugin: one that knows nothing of seals would pass any job's token. */
	audiences = rg_facts_find(&sealer->facts, "claim.aud");
	issued = rg_facts_one(&sealer->facts, "claim.iat");
	if (!audiences || !rg_list_has(&audiences->values, audience) || !issued ||
	    !rg_value_number(issued, &sealer->time))
		return forged(course, "its token is not for this digest");
	return body_agrees(course, sealer) ? RG_PASS : forged(course, "its token is another job's");
}

rg_verdict rg_sealer_identify(struct rg_course *course, struct rg_sealer *sealer)
{
	*sealer = (struct rg_sealer){ .facts = { .pool = course->pool } };
	return course->config->rules.seal_key.variable ? identify_by_key(course, sealer)
						       : identify_by_token(course, sealer);
}

static bool shares(const struct rg_course *course, const struct rg_sealer *sealer, const char *fact)
{
	return rg_text_is(rg_facts_one(&sealer->facts, fact),
			  rg_facts_one(&course->run.facts, fact));
}

static const char *shown(const struct rg_facts *facts, const char *fact)
{
	const char *value = rg_facts_one(facts, fact);

	return value ? value : "(none)";
}

static void require_same(struct rg_course *course, const struct rg_sealer *sealer,
			 const char *subject, const char *fact)
{
	if (!shares(course, sealer, fact))
		rg_course_refuse(course, subject, "is %s, and the plan was made in %s",
				 shown(&course->run.facts, fact), shown(&sealer->facts, fact));
}

/* A job that is run again keeps its run, and the plan of an earlier attempt. */
static void check_attempt(struct rg_course *course, const struct rg_sealer *sealer)
{
	const char *sealed = shown(&sealer->facts, "job.run_attempt");
	const char *present = shown(&course->run.facts, "job.run_attempt");

	if (strverscmp(sealed, present) > 0)
		rg_course_refuse(course, "run",
				 "is at attempt %s, and the plan was made in attempt %s", present,
				 sealed);
}

static bool is_pull_request(const struct rg_sealer *sealer)
{
	return rg_facts_one(&sealer->facts, "job.base_branch") ||
	       strstr(shown(&sealer->facts, "job.event"), "_request");
}

/* No claim tells a pull request's origin. The workflow in `sealed-by` saw it, and is believed. */
static void check_merged(struct rg_course *course, struct rg_sealer *sealer)
{
	const char *base = rg_facts_one(&sealer->facts, "job.base_branch");
	const json_t *job = json_object_get(course->request->saved->seal.body, "job");

	if (!base)
		rg_course_refuse(course, "same files",
				 "takes a pull request's plan, and this one is from a %s",
				 shown(&sealer->facts, "job.event"));
	else if (!rg_text_is(base, rg_facts_one(&course->run.facts, "job.branch")))
		rg_course_refuse(course, "branch",
				 "is %s, and the plan is from a pull request into %s",
				 shown(&course->run.facts, "job.branch"), base);
	rg_facts_set(&sealer->facts, "job.origin", rg_json_string(job, "origin"));
}

static void check_run(struct rg_course *course, struct rg_sealer *sealer)
{
	const enum rg_sameness same = course->decision.target->same;
	const bool same_run = shares(course, sealer, "job.run_id");

	if (same_run || same != RG_SAME_FILES)
		require_same(course, sealer, "commit", "job.commit");
	if (same_run) {
		check_attempt(course, sealer);
		/* No claim tells an origin, but one run has one event. */
		rg_facts_set(&sealer->facts, "job.origin",
			     rg_facts_one(&course->run.facts, "job.origin"));
	} else if (same == RG_SAME_RUN) {
		require_same(course, sealer, "run", "job.run_id");
	} else if (same == RG_SAME_FILES) {
		check_merged(course, sealer);
	} else if (is_pull_request(sealer)) {
		rg_course_refuse(course, "run",
				 "is not the plan's, which was a pull request's; `same commit` "
				 "does not take those");
	}
}

static void check_age(struct rg_course *course, const struct rg_sealer *sealer)
{
	const int64_t now = time(NULL);

	if (sealer->time < now - course->decision.target->max_age ||
	    sealer->time > now + CLOCK_SKEW)
		rg_course_refuse(
			course, "max-age",
			"is %llds, and the plan is too %s: it was sealed at %s; plan again",
			(long long)course->decision.target->max_age,
			sealer->time < now ? "old" : "new for this machine's clock",
			rg_clock_format(course->pool, sealer->time));
}

static void check_workflow(struct rg_course *course, const struct rg_sealer *sealer)
{
	const struct rg_condition sealed_by = {
		.test = RG_TEST_WORKFLOW,
		.label = "workflow",
		.fact = "job.workflow",
		.values = course->decision.target->sealed_by,
	};

	if (!rg_condition_holds(&sealed_by, &sealer->facts))
		rg_course_refuse(course, "sealed-by", "%s",
				 rg_condition_explain(course->pool, &sealed_by, &sealer->facts));
}

/* Any job of the repository can get a token for any digest. Only one that may plan counts. */
static void check_may_plan(struct rg_course *course, const struct rg_sealer *sealer)
{
	const struct rg_question question = {
		.rules = &course->config->rules,
		.facts = &sealer->facts,
		.action = RG_PLAN,
		.target = course->decision.target,
	};
	struct rg_report heard = { .pool = course->pool };

	if (rg_rules_match(&question, &heard).granted)
		return;
	rg_course_refuse(course, "seal", "was made by a job that the rules do not let plan on %s:",
			 course->decision.target->name);
	pass_on(course, &heard);
}

void rg_sealer_check(struct rg_course *course, struct rg_sealer *sealer)
{
	if (!shares(course, sealer, "job.repository_id")) {
		rg_course_refuse(course, "repository", "is %s, and the plan was made in %s (id %s)",
				 shown(&course->run.facts, "job.repository"),
				 shown(&sealer->facts, "job.repository"),
				 shown(&sealer->facts, "job.repository_id"));
		return;
	}
	check_run(course, sealer);
	check_age(course, sealer);
	check_workflow(course, sealer);
	if (course->decision.report.refusals == 0)
		check_may_plan(course, sealer);
}
