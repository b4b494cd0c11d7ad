#include "module/seal/sealing.h"

#include <time.h>

#include "loader/base/text.h"
#include "loader/errand.h"
#include "module/seal/body.h"
#include "module/seal/key.h"
#include "module/seal/tree.h"

/* With a key there is no token to take them from. Only those that rules test: claims hold e-mails.
 */
static json_t *tested_claims(const struct rg_course *course)
{
	const struct rg_rules *rules = &course->config->rules;
	json_t *all = rg_json_adopt(course->pool, rg_facts_to_json(&course->run.facts, "claim."));
	json_t *tested = json_object();

	for (size_t i = 0; i < rules->rule_count; i++) {
		for (size_t j = 0; j < rules->rules[i].count; j++) {
			const char *name =
				rg_text_after(rules->rules[i].conditions[j].fact, "claim.");

			if (name && json_object_get(all, name))
				rg_json_put(tested, name, json_incref(json_object_get(all, name)));
		}
	}
	return tested;
}

static const char *private_key(const struct rg_course *course)
{
	return rg_pairs_get_filled(&course->request->variables,
				   course->config->rules.seal_key.variable);
}

static rg_verdict sign_with_key(struct rg_course *course, struct rg_seal *seal)
{
	const struct rg_seal_key *key = &course->config->rules.seal_key;
	const char *subject = rg_seal_subject(course->pool, seal);

	if (!private_key(course)) {
		rg_course_refuse(course, "seal", "cannot be signed, because %s is not set",
				 key->variable);
		return RG_DENY;
	}
	seal->signature = rg_key_sign(course->pool, private_key(course), subject);
	if (rg_key_verify(key->public_pem, subject, seal->signature))
		return RG_PASS;
	rg_course_refuse(course, "seal",
			 "cannot be signed, because %s is not the private half of %s, "
			 "as PEM without a passphrase",
			 key->variable, key->path);
	return RG_ERROR;
}

static rg_verdict sign_with_token(struct rg_course *course, struct rg_seal *seal)
{
	const rg_verdict verdict =
		rg_errand_token(&course->run, rg_seal_subject(course->pool, seal), &seal->token);

	if (verdict == RG_DENY)
		rg_course_refuse(course, "seal",
				 "cannot be signed by the issuer; where tokens are fixed at the "
				 "job's start, add a `seal-key` line to the rules");
	return verdict;
}

/* A pull request's plan is for reading, unless the target applies such plans after the merge. */
static bool needs_seal(const struct rg_course *course)
{
	return !rg_facts_one(&course->run.facts, "job.head_branch") ||
	       course->decision.target->same == RG_SAME_FILES;
}

rg_verdict rg_seal_make(struct rg_course *course)
{
	const bool keyed = course->config->rules.seal_key.variable != NULL;
	json_t *body = rg_body_describe(course);
	const char *problem;
	struct rg_seal seal;
	rg_verdict verdict;

	if (keyed && !private_key(course) && !needs_seal(course)) {
		rg_report_add(&course->decision.report, RG_WARNING, RG_NOWHERE, "",
			      "the plan is not sealed and cannot be applied, because %s is not set",
			      course->config->rules.seal_key.variable);
		return RG_PASS;
	}
	problem = rg_tree_seal(course->pool, course->request->saved, course->decision.target, body);
	if (problem) {
		rg_course_refuse(course, "file", "%s; the target's `ignore` leaves files out",
				 problem);
		return RG_ERROR;
	}
	rg_json_put(body, "created", json_integer(time(NULL)));
	rg_json_put(body, "job", rg_facts_to_json(&course->run.facts, "job."));
	if (keyed)
		rg_json_put(body, "claims", tested_claims(course));
	rg_seal_start(course->pool, &seal, body);
	verdict = keyed ? sign_with_key(course, &seal) : sign_with_token(course, &seal);
	if (verdict == RG_PASS) {
		course->decision.seal = seal;
		rg_facts_set(&course->run.facts, "seal.digest", seal.digest);
	}
	return verdict;
}
