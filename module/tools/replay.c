#include "module/tools/replay.h"

#include <string.h>

#include <runnergate/facts.h>

#include "loader/base/clock.h"
#include "loader/base/crypto.h"
#include "loader/base/text.h"
#include "module/terraform/subcommands.h"

#define FORMAT_VERSION 1

static rg_error check_form(const json_t *record, int64_t *time)
{
	const json_t *version = json_object_get(record, "version");
	const char *result = rg_json_string(record, "decision");
	const char *written = rg_json_string(record, "time");

	if (!json_is_integer(version))
		return rg_error_of("is not an audit record: it has no version");
	if (json_integer_value(version) != FORMAT_VERSION)
		return rg_error_of("is not of version 1; read it with the release that wrote it");
	if (!rg_text_is(result, "allow") && !rg_text_is(result, "deny") &&
	    !rg_text_is(result, "error"))
		return rg_error_of("is not an audit record: it has no decision");
	if (!rg_json_string(record, "action"))
		return rg_error_of("is not an audit record: it has no action");
	if (!written || !rg_clock_parse(written, time))
		return rg_error_of("is not an audit record: it has no time");
	if (!json_is_object(json_object_get(record, "job")))
		return rg_error_of("is not an audit record: it has no job");
	return RG_OK;
}

static const struct rg_facts *read_job(struct rg_pool *pool, const json_t *record)
{
	struct rg_facts *facts = rg_pool_alloc(pool, 1, sizeof(*facts));

	facts->pool = pool;
	rg_facts_from_json(facts, RG_FACTS_JOB, json_object_get(record, "job"));
	rg_facts_from_json(facts, RG_FACTS_CLAIM, json_object_get(record, "claims"));
	rg_facts_set(facts, RG_FACTS_CLAIM "iss", rg_json_string(record, "issuer"));
	rg_facts_set(facts, RG_FACTS_CLAIM "jti", rg_json_string(record, "jti"));
	return facts;
}

/* NULL unless the wrapper wrote the record. */
static const struct rg_subcommand *read_subcommand(struct rg_pool *pool, const json_t *record)
{
	const char *command = rg_json_string(record, "command");

	for (enum rg_product product = 0; product < RG_PRODUCTS; product++) {
		const char *name = rg_text_after(rg_text_after(command, rg_products[product]), " ");

		if (name)
			return rg_subcommand_find(pool, product, name);
	}
	return NULL;
}

/* A report-only repository's call runs even if the wrapper cannot read it. */
static bool is_unread(const json_t *record)
{
	for (enum rg_product product = 0; product < RG_PRODUCTS; product++)
		if (rg_text_is(rg_json_string(record, "command"), rg_products[product]))
			return true;
	return false;
}

/* The first release's records have no `surgery`, but they name the command. */
static bool is_unlock(const json_t *record, const struct rg_subcommand *subcommand)
{
	const char *name = rg_json_string(json_object_get(record, "surgery"), "subcommand");

	return rg_text_is(name || !subcommand ? name : subcommand->name, "force-unlock");
}

/* As far as it is recorded, which leaves out the backend. */
static struct rg_place *read_place(struct rg_pool *pool, const json_t *record,
				   const struct rg_subcommand *subcommand, enum rg_action action)
{
	struct rg_place *place = rg_pool_alloc(pool, 1, sizeof(*place));

	*place = (struct rg_place){
		.directory = rg_json_string(record, "directory"),
		.workspace = rg_json_string(record, "workspace"),
		.any_workspace = (action == RG_READ || action == RG_VALIDATE) && subcommand &&
				 (subcommand->traits & RG_ANY_WORKSPACE),
		/* No other validation has a place. */
		.init_without_backend = action == RG_VALIDATE,
	};
	return place->directory && place->workspace && action != RG_START ? place : NULL;
}

static bool fits(struct rg_pool *pool, const struct rg_request *request, struct rg_target target)
{
	const struct rg_rules alone = { .targets = &target, .target_count = 1 };
	const char *repository = rg_facts_one(request->conclusions.job, RG_FACT_JOB_REPOSITORY);
	struct rg_report discarded = { .pool = pool };

	return rg_text_is_folded(repository, target.repository) &&
	       rg_rules_locate(&alone, repository, request->conclusions.place, &discarded).count >
		       0;
}

/* The recorded target, unless the folder is no longer its own. Then the folder finds another. */
static void aim(struct rg_pool *pool, const struct rg_rules *rules, const char *name,
		struct rg_place *place, struct rg_request *request)
{
	const struct rg_target *target = name ? rg_rules_target_named(rules, name) : NULL;

	/* Only a broker keeps a state's secrets from a job that may read it. */
	if (target && !target->broker)
		request->conclusions.prints_secrets = false;
	request->conclusions.place = place;
	if (place && !(target && fits(pool, request, *target)))
		return;
	request->evidence.target = name;
	if (place)
		place->choice = name;
}

rg_error rg_replay_read(struct rg_pool *pool, const struct rg_config *config, const json_t *record,
			struct rg_replay *replay)
{
	const struct rg_subcommand *subcommand = read_subcommand(pool, record);
	int64_t *time = rg_pool_alloc(pool, 1, sizeof(*time));
	rg_error problem = check_form(record, time);
	enum rg_action action;
	struct rg_place *place;

	if (problem)
		return problem;
	problem = rg_action_parse(pool, rg_json_string(record, "action"), &action);
	if (problem)
		return rg_error_of("has an action that this release does not know");
	place = read_place(pool, record, subcommand, action);
	if (action == RG_SURGERY && is_unlock(record, subcommand))
		action = RG_UNLOCK;
	*replay = (struct rg_replay){
		.request = { .evidence.command = rg_json_string(record, "command"),
			     .conclusions.action =
				     place && action == RG_VALIDATE ? RG_READ : action,
			     .conclusions.job = read_job(pool, record),
			     .conclusions.prints_secrets =
				     json_is_true(json_object_get(record, "prints_secrets")),
			     .deadline = RG_NEVER,
			     .time = time,
			     .hypothetical = true },
		.record = record,
		.result = rg_json_string(record, "decision"),
		.same_config = rg_text_is(rg_json_string(record, "config"), config->hash),
	};
	aim(pool, &config->rules, rg_json_string(record, "target"), place, &replay->request);
	return RG_OK;
}

/* All that this file reads, without what differs from run to run and that no rule can test. */
const char *rg_replay_kind(struct rg_pool *pool, const json_t *record)
{
	static const char *const members[] = { "version", "decision",  "command",	"action",
					       "target",  "directory", "issuer",	"workspace",
					       "claims",  "surgery",   "prints_secrets" };
	static const char *const passing[] = { "run_id", "commit", "ref", "head_branch" };
	json_t *recorded = json_object_get(record, "job");
	json_t *job = recorded ? rg_json_adopt(pool, json_copy(recorded)) : rg_json_array(pool);
	json_t *kind = rg_json_object(pool);
	const char *text;

	for (size_t i = 0; i < RG_COUNT(passing); i++)
		json_object_del(job, passing[i]);
	rg_json_put(kind, "job", job);
	for (size_t i = 0; i < RG_COUNT(members); i++)
		if (json_object_get(record, members[i]))
			rg_json_put(kind, members[i], json_object_get(record, members[i]));
	text = rg_json_canonical(pool, kind);
	return rg_sha256(pool, text, strlen(text));
}

static struct rg_decision screen(struct rg_pool *pool, const struct rg_config *config,
				 struct rg_request request, bool *flags)
{
	struct rg_request *kept = rg_pool_alloc(pool, 1, sizeof(*kept));
	struct rg_decision decision;

	*kept = request;
	kept->screening = true;
	kept->matched = flags;
	/* The target is known to fit, and to find it again would cost a pass over all of them. */
	if (kept->evidence.target)
		kept->conclusions.place = NULL;
	decision = rg_decide(pool, config, kept);
	if (flags && decision.rule)
		flags[decision.rule - config->rules.rules] = true;
	return decision;
}

static void doubt(struct rg_replay *replay, const char *why)
{
	if (!replay->doubt)
		replay->doubt = why;
}

static size_t count_fitting(struct rg_pool *pool, const struct rg_rules *rules,
			    const struct rg_request *request)
{
	size_t count = 0;

	for (size_t i = 0; i < rules->target_count; i++)
		count += rules->targets[i].backend.type && fits(pool, request, rules->targets[i]);
	return count;
}

static void doubt_target(struct rg_pool *pool, const struct rg_rules *rules,
			 struct rg_replay *replay, const struct rg_decision *decision)
{
	const struct rg_request *request = &replay->request;
	const char *name = rg_json_string(replay->record, "target");
	const struct rg_target *target = decision->target;

	if (rg_actions[decision->action].role_kind == RG_NO_ROLE)
		return;
	if (request->conclusions.place && !request->evidence.target &&
	    (target ? decision->rule && target->backend.type
		    : count_fitting(pool, rules, request) > 0))
		doubt(replay,
		      "the target depends on the folder's backend, which a record does not hold");
	else if (!name && !request->conclusions.place)
		doubt(replay,
		      "the job asked for a target that the rules lacked, and its name is not "
		      "recorded");
}

/* Whether the record neither holds the line's claim, nor shows that the token lacked it. */
static bool is_unknown(const struct rg_replay *replay, const struct rg_condition *condition)
{
	return condition->test == RG_CONDITION_CLAIM && condition->values.count > 0 &&
	       !rg_facts_find(replay->request.conclusions.job, condition->fact) &&
	       !json_object_get(json_object_get(replay->record, "claims"),
				rg_text_after(condition->fact, RG_FACTS_CLAIM));
}

/* A claim may be a list, and a glob matches itself, so these claims meet every such line. */
static struct rg_facts guess_claims(struct rg_pool *pool, const struct rg_rules *rules,
				    const struct rg_replay *replay)
{
	struct rg_facts guesses = { .pool = pool };

	if (replay->same_config ||
	    !rg_text_is(rg_facts_one(replay->request.conclusions.job, RG_FACT_JOB_VERIFIED),
			"true"))
		return guesses;
	for (size_t i = 0; i < rules->rule_count; i++)
		for (size_t j = 0; j < rules->rules[i].count; j++) {
			const struct rg_condition *condition = &rules->rules[i].conditions[j];

			if (is_unknown(replay, condition))
				rg_facts_add(&guesses, condition->fact, condition->values.at[0]);
		}
	return guesses;
}

static void doubt_claims(struct rg_pool *pool, struct rg_replay *replay, const struct rg_rule *rule)
{
	for (size_t i = 0; i < rule->count && !replay->doubt; i++) {
		if (!is_unknown(replay, &rule->conditions[i]))
			continue;
		replay->lacks_claim = true;
		replay->doubt =
			rg_pool_format(pool, "%s tests the %s, which the record does not hold",
				       rg_location_text(pool, rule->conditions[i].location),
				       rule->conditions[i].label);
	}
}

struct rg_decision rg_replay_screen(struct rg_pool *pool, const struct rg_config *config,
				    struct rg_replay *replay, bool *used, bool *perhaps)
{
	struct rg_request hopeful = replay->request;
	struct rg_facts *guesses = rg_pool_alloc(pool, 1, sizeof(*guesses));
	/* A target that only the folder suggests is not known to have been used. */
	const bool located = hopeful.conclusions.place && !hopeful.evidence.target;
	const bool unread = is_unread(replay->record);
	struct rg_decision decision =
		screen(pool, config, hopeful, located || unread ? perhaps : used);
	const struct rg_rule *rule;

	if (!rg_facts_one(hopeful.conclusions.job, RG_FACT_JOB_REPOSITORY))
		doubt(replay,
		      "the job was refused before it was identified, so nothing of it is recorded");
	if (unread)
		doubt(replay, "the wrapper could not read the call, so it has no action");
	doubt_target(pool, &config->rules, replay, &decision);
	if (located && used && decision.rule && !replay->doubt)
		decision = screen(pool, config, hopeful, used);
	if (decision.rule && !perhaps)
		return decision;
	*guesses = guess_claims(pool, &config->rules, replay);
	if (guesses->names.count == 0)
		return decision;
	rg_facts_copy(guesses, hopeful.conclusions.job, "");
	hopeful.conclusions.job = guesses;
	rule = screen(pool, config, hopeful, perhaps).rule;
	if (rule && !decision.rule)
		doubt_claims(pool, replay, rule);
	return decision;
}
