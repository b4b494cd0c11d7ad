#include "module/seal/verify.h"

#include "loader/base/clock.h"
#include "loader/base/text.h"
#include "module/seal/body.h"
#include "module/seal/sealer.h"
#include "module/seal/surroundings.h"
#include "module/terraform/invocation.h"

static const char *told(struct rg_pool *pool, const json_t *value)
{
	return value ? rg_json_canonical(pool, value) : "nothing";
}

static void compare_body(struct rg_course *course)
{
	const json_t *body = course->request->saved->seal.body;
	json_t *present = rg_body_describe(course);
	const char *key;
	json_t *value;

	json_object_foreach(present, key, value) {
		const json_t *sealed = json_object_get(body, key);

		if (json_equal(value, sealed))
			continue;
		if (rg_text_is(key, "summary"))
			rg_course_refuse(course, key,
					 "in the seal is not the plan's, so a reviewer was "
					 "shown something else");
		else
			rg_course_refuse(course, key,
					 "is %.500s, and the plan was sealed for %.500s",
					 told(course->pool, value), told(course->pool, sealed));
	}
}

static void compare_program(struct rg_course *course)
{
	const struct rg_saved *saved = course->request->saved;

	if (saved->invocation->product != saved->plan.product ||
	    !rg_text_is(saved->program_version, saved->plan.version))
		rg_course_refuse(course, "version", "is %s %.64s, and the plan was made by %s %s",
				 rg_products[saved->invocation->product], saved->program_version,
				 rg_products[saved->plan.product], saved->plan.version);
}

static void publish(struct rg_course *course, const struct rg_sealer *sealer)
{
	static const char *const told_of_job[] = { "actor",  "actor_id",    "commit",  "event",
						   "run_id", "run_attempt", "workflow" };
	struct rg_facts *facts = &course->run.facts;

	rg_facts_set(facts, "seal.digest", course->request->saved->seal.digest);
	/* From the body, since no claim has it. It only ever counts against an approver. */
	rg_facts_set(facts, "seal.triggering_actor",
		     rg_json_string(json_object_get(course->request->saved->seal.body, "job"),
				    "triggering_actor"));
	rg_facts_set(facts, "seal.time", rg_clock_format(course->pool, sealer->time));
	for (size_t i = 0; i < RG_COUNT(told_of_job); i++)
		rg_facts_set(facts, rg_pool_format(course->pool, "seal.%s", told_of_job[i]),
			     rg_facts_one(&sealer->facts,
					  rg_pool_format(course->pool, "job.%s", told_of_job[i])));
}

rg_verdict rg_seal_verify(struct rg_course *course)
{
	struct rg_sealer sealer;
	const rg_verdict verdict = rg_sealer_identify(course, &sealer);

	if (verdict != RG_PASS)
		return verdict;
	publish(course, &sealer);
	rg_sealer_check(course, &sealer);
	compare_body(course);
	compare_program(course);
	/* Against another job's or folder's seal, a list of files would only bury the reason. */
	if (course->decision.report.refusals == 0)
		rg_surroundings_check(course);
	return course->decision.report.refusals == 0 ? RG_PASS : RG_DENY;
}
