/* The order of a decision's steps lives here, where no configuration can move it. */
#include "module/decision.h"

#include "loader/base/text.h"
#include "module/course.h"
#include "module/plan/summary.h"
#include "module/seal/sealing.h"
#include "module/seal/verify.h"
#include "module/terraform/folder.h"

void rg_course_refuse(struct rg_course *course, const char *subject, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	rg_report_add(&course->decision.report, RG_REFUSAL, RG_NOWHERE, subject, "%s",
		      rg_pool_vformat(course->pool, format, arguments));
	va_end(arguments);
}

static rg_verdict authenticate(struct rg_course *course)
{
	const struct rg_request *request = course->request;
	rg_verdict verdict = RG_PASS;

	if (request->claims)
		rg_facts_copy(&course->run.facts, request->claims, "claim.");
	else
		verdict = rg_run_phase(&course->run, RG_AUTHENTICATE);
	if (verdict == RG_PASS)
		rg_facts_set(&course->run.facts, "job.verified",
			     request->claims || course->run.authenticator ? "true" : "false");
	return verdict;
}

static rg_verdict identify(struct rg_course *course)
{
	return rg_run_phase(&course->run, RG_IDENTIFY);
}

/* The job is the one that was allowed to plan, whose token may have expired since. */
static rg_verdict recall_job(struct rg_course *course)
{
	const struct rg_decision *planned = course->request->planned;

	rg_facts_copy(&course->run.facts, &planned->facts, "claim.");
	rg_facts_copy(&course->run.facts, &planned->facts, "job.");
	course->run.authenticator = planned->course->run.authenticator;
	return RG_PASS;
}

static rg_verdict hear_objections(struct rg_course *course)
{
	const struct rg_list *objections = &course->request->objections;

	for (size_t i = 0; i < objections->count; i++)
		rg_course_refuse(course, "", "%s", objections->at[i]);
	return objections->count > 0 ? RG_DENY : RG_PASS;
}

static rg_verdict authorize(struct rg_course *course)
{
	return rg_run_phase(&course->run, RG_AUTHORIZE);
}

/* Invariant: apply needs a saved plan with a verified seal. */
static rg_verdict verify_seal(struct rg_course *course)
{
	const struct rg_request *request = course->request;

	if (request->action != RG_APPLY || !request->wants_credentials)
		return RG_PASS;
	if (request->saved && request->saved->seal.body)
		return rg_seal_verify(course);
	rg_course_refuse(course, "plan", "has no seal");
	return RG_DENY;
}

static rg_verdict publish_plan(struct rg_course *course)
{
	const struct rg_saved *saved = course->request->saved;
	struct rg_facts *facts = &course->run.facts;

	if (!saved)
		return RG_PASS;
	if (rg_list_has(&saved->plan.flags, "errored")) {
		rg_course_refuse(course, "plan", "is from a run that failed; plan again");
		return RG_DENY;
	}
	rg_summary_publish(&saved->plan, facts);
	rg_facts_set(facts, "plan.file", saved->memory.path);
	rg_facts_set(facts, "plan.path", rg_folder_path(course->pool, saved->folder, saved->path));
	rg_facts_set(facts, "plan.folder", saved->folder->path);
	rg_facts_set(facts, "plan.program", saved->program);
	return RG_PASS;
}

static rg_verdict approve(struct rg_course *course)
{
	const char *digest = rg_facts_one(&course->run.facts, "seal.digest");
	rg_verdict verdict;

	if (!digest)
		return RG_PASS;
	verdict = rg_run_phase(&course->run, RG_APPROVE);
	if (verdict != RG_PASS || course->decision.target->same != RG_SAME_FILES ||
	    rg_text_is(rg_facts_one(&course->run.facts, "approval.digest"), digest))
		return verdict;
	rg_course_refuse(
		course, "same files",
		"needs an approval that names the digest; add an approve line to the stack");
	return RG_DENY;
}

static rg_verdict review(struct rg_course *course)
{
	return course->request->saved ? rg_run_phase(&course->run, RG_REVIEW) : RG_PASS;
}

/* Without its role's credentials, Terraform would look for the machine's own. */
static rg_verdict issue(struct rg_course *course)
{
	const enum rg_tier tier = rg_actions[course->request->action].tier;
	const struct rg_target *target = course->decision.target;
	const struct rg_roles *roles = course->run.roles;
	rg_verdict verdict;

	if (!course->request->wants_credentials || tier == RG_NO_ROLE)
		return RG_PASS;
	if (roles->count == 0 &&
	    target->roles[RG_PLAN_ROLE].count + target->roles[RG_APPLY_ROLE].count > 0) {
		rg_report_add(&course->decision.report, RG_REFUSAL, target->spot, target->name,
			      "has roles, but no %s-role; add one", rg_tiers[tier]);
		return RG_DENY;
	}
	verdict = rg_run_phase(&course->run, RG_ISSUE);
	for (size_t i = 0; verdict == RG_PASS && i < roles->count; i++) {
		if (rg_list_has(&course->run.issuers, roles->at[i].plugin))
			continue;
		rg_report_add(&course->decision.report, RG_REFUSAL, roles->at[i].spot,
			      roles->at[i].plugin,
			      "no line issued this role; each is optional, filtered out or failed");
		verdict = RG_ERROR;
	}
	return verdict;
}

typedef rg_verdict step(struct rg_course *course);

static rg_verdict judge(struct rg_course *course)
{
	static step *const deciding[] = { authenticate,	   identify,  rg_course_consult_rules,
					  hear_objections, authorize, verify_seal,
					  publish_plan,	   approve,   review,
					  issue,	   NULL };
	/* The rules again, now that the plan shows which backend it is for. */
	static step *const sealing[] = { recall_job,
					 rg_course_consult_rules,
					 hear_objections,
					 publish_plan,
					 review,
					 rg_seal_make,
					 NULL };
	rg_verdict verdict = RG_PASS;

	for (step *const *next = course->request->planned ? sealing : deciding;
	     *next && verdict == RG_PASS; next++)
		verdict = (*next)(course);
	return verdict;
}

static void describe_request(struct rg_course *course)
{
	const struct rg_request *request = course->request;
	struct rg_facts *facts = &course->run.facts;

	rg_facts_set(facts, "request.command", request->command);
	rg_facts_set(facts, "request.stage", request->planned ? "seal" : "decision");
	rg_facts_set(facts, "request.action", course->run.action);
	rg_facts_set(facts, "request.enforced", request->report_only ? "false" : "true");
	if (request->place) {
		rg_facts_set(facts, "request.directory", request->place->directory);
		rg_facts_set(facts, "request.workspace", request->place->workspace);
	}
	rg_course_name_target(course);
}

/* Plugins never see the key that signs seals. */
static struct rg_pairs visible_variables(struct rg_pool *pool, const struct rg_config *config,
					 const struct rg_pairs *all)
{
	struct rg_pairs visible = { 0 };

	for (size_t i = 0; i < all->count; i++)
		if (!rg_text_is(all->at[i].key, config->rules.seal_key.variable))
			rg_pairs_add(pool, &visible, all->at[i].key, all->at[i].value);
	return visible;
}

struct rg_decision rg_decide(struct rg_pool *pool, const struct rg_config *config,
			     const struct rg_request *request)
{
	struct rg_course *course = rg_pool_alloc(pool, 1, sizeof(*course));

	*course = (struct rg_course){
		.config = config,
		.request = request,
		.pool = pool,
		.decision = { .action = request->action, .course = course, .report = { .pool = pool } },
		.run = {
			.site = &config->site,
			.stack = &config->stack,
			.report = &course->decision.report,
			.variables = visible_variables(pool, config, &request->variables),
			.given_token = request->token,
			.fixed_time = request->time,
			.deadline = request->deadline,
			.action = rg_actions[request->action].name,
			.facts = { .pool = pool },
			.credentials = { .pool = pool },
		},
	};
	describe_request(course);
	course->decision.verdict = judge(course);
	if (!request->hypothetical)
		rg_course_audit(course);
	course->decision.facts = course->run.facts;
	if (course->decision.verdict == RG_PASS)
		course->decision.credentials = course->run.credentials;
	return course->decision;
}

struct rg_decision rg_decision_unconfigured(const struct rg_config *config, enum rg_action action)
{
	return (struct rg_decision){ .verdict = RG_ERROR,
				     .action = action,
				     .report = config->report };
}

const char *rg_decision_result(const struct rg_decision *decision)
{
	if (decision->verdict == RG_PASS)
		return "allow";
	return decision->verdict == RG_DENY ? "deny" : "error";
}

const char *rg_decision_role(const struct rg_decision *decision)
{
	return decision->verdict == RG_PASS ? rg_tiers[rg_actions[decision->action].tier] : NULL;
}

struct rg_list rg_decision_notes(const struct rg_decision *decision, enum rg_weight weight)
{
	const struct rg_report *report = &decision->report;
	struct rg_list notes = { 0 };

	for (size_t i = 0; i < report->count; i++)
		if (report->notes[i].weight == weight)
			rg_list_add(report->pool, &notes,
				    rg_note_text(report->pool, &report->notes[i], ""));
	return notes;
}
