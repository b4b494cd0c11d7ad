/* The jobs of an audit log that the two versions' rules treat differently. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <runnergate/facts.h>

#include "loader/base/text.h"
#include "module/terraform/product.h"
#include "module/tools/audit/reader.h"
#include "module/tools/diff/diff.h"
#include "module/tools/replay.h"
#include "module/tools/simulate.h"

#define MAX_REMEMBERED 100000 /* kinds of job; a further one is decided each time that it comes */
#define MAX_GROUPS 100000

struct replayer {
	struct rg_diff *diff;
	struct rg_reader *reader;
	struct rg_map known; /* kinds of job, to their group or to `unchanged` */
	struct rg_map groups;
	struct rg_past unchanged;
};

struct outcome {
	const char *result;
	struct rg_replay replay;
	struct rg_decision decision;
};

/* Only the wrapper is report-only. */
static bool is_waved_through(const struct rg_config *config, const struct outcome *outcome)
{
	const char *command = outcome->replay.request.evidence.command;
	bool wrapped = false;

	for (enum rg_product product = 0; product < RG_PRODUCTS; product++)
		wrapped = wrapped || rg_text_after(command, rg_products[product]);
	return wrapped && rg_simulate_is_spared(&config->rules, &outcome->decision);
}

static rg_error replay(struct rg_pool *pool, const struct rg_diff *diff,
		       const struct rg_config *config, const json_t *record,
		       struct outcome *outcome)
{
	rg_error problem = rg_replay_read(pool, config, record, &outcome->replay);

	if (problem)
		return problem;
	outcome->replay.request.time = &diff->now;
	outcome->decision = rg_replay_screen(pool, config, &outcome->replay, NULL, NULL);
	outcome->result = is_waved_through(config, outcome)	 ? "report-only"
			  : outcome->decision.verdict == RG_PASS ? "allow"
								 : "deny";
	return RG_OK;
}

static const char *keep_text(struct rg_pool *pool, const char *text)
{
	return text ? rg_pool_format(pool, "%.200s", text) : NULL;
}

static struct rg_past *find_group(struct replayer *replayer, struct rg_pool *scratch,
				  struct rg_past past)
{
	const char **texts[] = { &past.before, &past.after,  &past.doubt,  &past.repository,
				 &past.event,  &past.branch, &past.target, &past.action };
	struct rg_diff *diff = replayer->diff;
	json_t *parts = rg_json_array(scratch);
	struct rg_past *group;
	const char *key;

	for (size_t i = 0; i < RG_COUNT(texts); i++)
		rg_json_append_text(parts, keep_text(scratch, *texts[i]));
	key = rg_json_line(scratch, parts);
	group = rg_map_get(&replayer->groups, key);
	if (group)
		return group;
	for (size_t i = 0; i < RG_COUNT(texts); i++)
		*texts[i] = keep_text(diff->pool, *texts[i]);
	group = rg_pool_alloc(diff->pool, 1, sizeof(*group));
	*group = past;
	rg_map_put(diff->pool, &replayer->groups, rg_pool_string(diff->pool, key), group);
	return *RG_APPEND(diff->pool, diff->past, diff->past_count) = group;
}

/* NULL if the record is skipped. */
static struct rg_past *judge(struct replayer *replayer, struct rg_pool *pool, const json_t *record)
{
	const struct rg_diff *diff = replayer->diff;
	const struct rg_target *target;
	const struct rg_facts *job;
	struct outcome old;
	struct outcome new;
	rg_error problem = replay(pool, diff, &diff->old.config, record, &old);

	if (!problem)
		problem = replay(pool, diff, &diff->new.config, record, &new);
	if (problem) {
		rg_reader_skip(replayer->reader, problem);
		return NULL;
	}
	if (rg_text_is(old.result, new.result) && old.replay.lacks_claim == new.replay.lacks_claim)
		return &replayer->unchanged;
	job = new.replay.request.conclusions.job;
	target = new.decision.target ? new.decision.target : old.decision.target;
	return find_group(replayer, pool,
			  (struct rg_past){
				  .before = old.result,
				  .after = new.result,
				  .doubt = new.replay.doubt ? new.replay.doubt : old.replay.doubt,
				  .repository = rg_facts_one(job, RG_FACT_JOB_REPOSITORY),
				  .event = rg_facts_one(job, RG_FACT_JOB_EVENT),
				  .branch = rg_facts_one(job, RG_FACT_JOB_BRANCH),
				  .target = target ? target->name : NULL,
				  .action = rg_actions[new.decision.action].name,
			  });
}

static void take(struct replayer *replayer, struct rg_pool *pool, const struct rg_record *line)
{
	const char *stage = rg_record_text(line, RG_MEMBER_STAGE);
	const char *time = rg_record_text(line, RG_MEMBER_TIME);
	struct rg_diff *diff = replayer->diff;
	const json_t *record = !stage || rg_text_is(stage, "decision")
				       ? rg_reader_json(replayer->reader, pool)
				       : NULL;
	const char *kind = record ? rg_replay_kind(pool, record) : NULL;
	struct rg_past *group = kind ? rg_map_get(&replayer->known, kind) : NULL;

	if (kind && !group) {
		group = judge(replayer, pool, record);
		if (group && replayer->known.count < MAX_REMEMBERED)
			rg_map_put(diff->pool, &replayer->known, rg_pool_string(diff->pool, kind),
				   group);
	}
	if (!group)
		return;
	diff->replayed++;
	group->count++;
	if (strcmp(time, group->last) > 0)
		snprintf(group->last, sizeof(group->last), "%s", time);
}

static int compare(const void *left, const void *right)
{
	const struct rg_past *a = *(struct rg_past *const *)left;
	const struct rg_past *b = *(struct rg_past *const *)right;
	const int refused = rg_text_is(a->after, "deny") - rg_text_is(b->after, "deny");

	if (refused != 0)
		return refused;
	return a->count != b->count ? (a->count < b->count ? 1 : -1) : strcmp(b->last, a->last);
}

rg_error rg_diff_past(struct rg_diff *diff, const char *log)
{
	struct replayer replayer = { .diff = diff };
	const struct rg_record *record;
	struct rg_list paths = { 0 };

	rg_list_add(diff->pool, &paths, log);
	replayer.reader = rg_reader_open(diff->pool, &paths);
	diff->has_log = true;
	while (diff->past_count < MAX_GROUPS && (record = rg_reader_next(replayer.reader))) {
		struct rg_pool pool = { 0 };

		take(&replayer, &pool, record);
		rg_pool_release(&pool);
	}
	if (diff->past_count == MAX_GROUPS)
		return rg_error_new(diff->pool,
				    "%d kinds of job would end otherwise; give --log a shorter log",
				    MAX_GROUPS);
	if (diff->past_count > 1)
		qsort(diff->past, diff->past_count, sizeof(*diff->past), compare);
	return rg_reader_finish(replayer.reader);
}
