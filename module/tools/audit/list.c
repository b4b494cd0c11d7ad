/* The decisions one by one. */
#include <inttypes.h>
#include <search.h>
#include <stdio.h>
#include <string.h>

#include "loader/base/text.h"
#include "loader/base/value.h"
#include "module/plan/plan.h"
#include "module/platform/output.h"
#include "module/tools/audit/audit.h"
#include "module/tools/audit/table.h"

#define MAX_WAITING_SIZE (8 * RG_MIB) /* of the records of the calls that wait */
#define COMMIT_DIGITS 7

enum column {
	COLUMN_TIME,
	COLUMN_DECISION,
	COLUMN_ACTION,
	COLUMN_TARGET,
	COLUMN_REPOSITORY,
	COLUMN_ACTOR,
	COLUMN_RUN,
	COLUMN_COMMIT,
	COLUMN_WHAT,
	COLUMN_APPROVERS,
	COLUMN_TICKETS,
	COLUMN_END,
	COLUMN_WHY,
	COLUMNS,
};

static const char *const headings[COLUMNS] = {
	"TIME",	  "DECISION", "ACTION",	   "TARGET",  "REPOSITORY", "ACTOR", "RUN",
	"COMMIT", "WHAT",     "APPROVERS", "TICKETS", "END",	    "WHY",
};

/* A row, which may have to wait for its exit record. */
struct call {
	struct rg_pool pool; /* holds the call itself */
	size_t order;
	size_t size;
	const char *key;
	const char *cells[COLUMNS];
	struct call *earlier; /* with the same key, and also waiting */
};

struct listing {
	struct rg_table table;
	size_t calls;
	void *waiting; /* a tree of tsearch(3), since an rg_map cannot forget */
	size_t waiting_size;
};

static const char *cell(struct rg_pool *pool, const struct rg_record *record, enum rg_member member)
{
	struct rg_buf text = { .pool = pool };

	rg_record_join(&text, record, member);
	return text.data;
}

static int64_t count_of(const struct rg_member_values *plan, const char *effect)
{
	const char *name = plan->first;
	int64_t number;

	for (size_t i = 1; i < plan->count; i++) {
		const char *value = name + strlen(name) + 1;

		if (rg_text_is(name, effect) && rg_value_number(value, &number))
			return number;
		name = value;
	}
	return 0;
}

/* "1 to destroy, 2 to create". Effects that share a verb stand together. */
static const char *describe_plan(struct rg_pool *pool, const struct rg_member_values *plan)
{
	struct rg_buf text = { .pool = pool };
	int64_t total = 0;

	for (size_t i = 0; i < RG_EFFECTS; i++) {
		const char *verb = rg_effects[i].verb;

		total += verb ? count_of(plan, rg_effects[i].name) : 0;
		if (total == 0 || (i + 1 < RG_EFFECTS && rg_text_is(verb, rg_effects[i + 1].verb)))
			continue;
		rg_buf_format(&text, "%s%" PRId64 " to %s", text.size > 0 ? ", " : "", total, verb);
		total = 0;
	}
	return text.size > 0 ? text.data : "no resource changes";
}

static const char *describe_work(struct rg_pool *pool, const struct rg_record *record)
{
	struct rg_buf text = { .pool = pool };

	if (record->members[RG_MEMBER_PLAN].count > 0)
		return describe_plan(pool, &record->members[RG_MEMBER_PLAN]);
	rg_record_join(&text, record, RG_MEMBER_COMMAND);
	if (rg_record_text(record, RG_MEMBER_ADDRESSES))
		rg_buf_add_text(&text, " ");
	rg_record_join(&text, record, RG_MEMBER_ADDRESSES);
	return text.data;
}

static bool has_apply_role(enum rg_action action)
{
	return action < RG_ACTIONS && rg_actions[action].role_kind == RG_APPLY_ROLE;
}

/* What a decision has in common with its exit record, and with no call that runs beside it. */
static const char *key_of(struct rg_pool *pool, const struct rg_record *record)
{
	static const enum rg_member parts[] = {
		RG_MEMBER_JTI,	     RG_MEMBER_REPOSITORY, RG_MEMBER_RUN_ID, RG_MEMBER_RUN_ATTEMPT,
		RG_MEMBER_HOST,	     RG_MEMBER_COMMAND,	   RG_MEMBER_TARGET, RG_MEMBER_DIRECTORY,
		RG_MEMBER_WORKSPACE, RG_MEMBER_ADDRESSES,  RG_MEMBER_DIGEST,
	};
	struct rg_buf key = { .pool = pool };

	for (size_t i = 0; i < RG_COUNT(parts); i++) {
		rg_record_join(&key, record, parts[i]);
		rg_buf_add_text(&key, RG_KEY_SEPARATOR);
	}
	return key.data;
}

static void describe(struct call *call, const struct rg_record *record)
{
	const enum rg_action action = rg_record_action(record);
	const bool allowed = rg_record_is_allowed(record);
	const char *commit = rg_record_text(record, RG_MEMBER_COMMIT);
	struct rg_pool *pool = &call->pool;
	const char **cells = call->cells;

	cells[COLUMN_TIME] = cell(pool, record, RG_MEMBER_TIME);
	cells[COLUMN_DECISION] =
		rg_pool_format(pool, "%s%s", rg_record_is_enforced(record) ? "" : "would ",
			       rg_record_text(record, RG_MEMBER_DECISION));
	cells[COLUMN_ACTION] =
		action == RG_UNLOCK ? "unlock" : cell(pool, record, RG_MEMBER_ACTION);
	cells[COLUMN_TARGET] = cell(pool, record, RG_MEMBER_TARGET);
	cells[COLUMN_REPOSITORY] = cell(pool, record, RG_MEMBER_REPOSITORY);
	cells[COLUMN_ACTOR] = cell(pool, record, RG_MEMBER_ACTOR);
	cells[COLUMN_RUN] = cell(pool, record, RG_MEMBER_RUN_ID);
	cells[COLUMN_WHY] =
		cell(pool, record, allowed ? rg_record_rule(record) : RG_MEMBER_REASONS);
	if (rg_record_has(record, RG_MEMBER_STAGE, "seal"))
		cells[COLUMN_END] = "not sealed";
	if (!has_apply_role(action))
		return;
	cells[COLUMN_COMMIT] = commit ? rg_pool_format(pool, "%.*s", COMMIT_DIGITS, commit) : NULL;
	cells[COLUMN_WHAT] = describe_work(pool, record);
	cells[COLUMN_APPROVERS] = cell(pool, record, RG_MEMBER_APPROVERS);
	cells[COLUMN_TICKETS] = cell(pool, record, RG_MEMBER_TICKETS);
	if ((allowed || !rg_record_is_enforced(record)) &&
	    !rg_record_has(record, RG_MEMBER_COMMAND, "decide"))
		call->key = key_of(pool, record);
}

static struct call *new_call(struct listing *listing, const struct rg_record *record)
{
	struct rg_pool pool = { 0 };
	struct call *call = rg_pool_alloc(&pool, 1, sizeof(*call));

	*call = (struct call){ pool, listing->calls++, .size = record->line->size };
	describe(call, record);
	return call;
}

static void forget(struct call *call)
{
	struct rg_pool pool = call->pool;

	rg_pool_release(&pool);
}

static void show(struct listing *listing, struct call *call)
{
	rg_table_add(&listing->table, call->order, call->cells);
	forget(call);
}

static int compare_calls(const void *a, const void *b)
{
	return strcmp(((const struct call *)a)->key, ((const struct call *)b)->key);
}

/* The latest call that waits with this key, or NULL. An earlier one was probably killed. */
static struct call *take(struct listing *listing, const struct call *like)
{
	struct call **node = tfind(like, &listing->waiting, compare_calls);
	struct call *call = node ? *node : NULL;

	if (call && call->earlier)
		*node = call->earlier;
	else if (call)
		tdelete(call, &listing->waiting, compare_calls);
	listing->waiting_size -= call ? call->size : 0;
	return call;
}

static void give_up_waiting(struct listing *listing, const char *end)
{
	while (listing->waiting) {
		struct call *call = take(listing, *(struct call **)listing->waiting);

		call->cells[COLUMN_END] = end;
		show(listing, call);
	}
}

static void await_end(struct listing *listing, struct call *call)
{
	struct call **node;

	if (listing->waiting_size > MAX_WAITING_SIZE)
		give_up_waiting(listing, "not found yet");
	node = tsearch(call, &listing->waiting, compare_calls);
	if (!node)
		rg_pool_exhausted();
	call->earlier = *node == call ? NULL : *node;
	*node = call;
	listing->waiting_size += call->size;
}

/* If its decision was not read, the exit record stands for it. */
static void note_end(struct listing *listing, const struct rg_record *record)
{
	const char *code = rg_record_text(record, RG_MEMBER_EXIT_CODE);
	struct call *end = new_call(listing, record);
	struct call *start = end->key ? take(listing, end) : NULL;
	struct call *call = start ? start : end;

	call->cells[COLUMN_END] = rg_pool_format(&call->pool, "exit %s%s", code ? code : "?",
						 start ? "" : ", began earlier");
	if (start)
		forget(end);
	show(listing, call);
}

void rg_audit_list(struct rg_scan *scan)
{
	struct listing listing = { .table = { .headings = headings, .columns = COLUMNS } };
	const struct rg_record *record;

	while ((record = rg_scan_next(scan))) {
		if (rg_record_is_decision(record)) {
			struct call *call = new_call(&listing, record);

			(call->key ? await_end : show)(&listing, call);
		} else if (rg_record_has(record, RG_MEMBER_STAGE, "exit")) {
			note_end(&listing, record);
		}
	}
	give_up_waiting(&listing, "not recorded");
	rg_table_print(&listing.table);
}

/* As the log plugin writes it. A job that can append to the file may have written anything. */
static bool is_inert(const struct rg_log_line *line)
{
	for (size_t i = 0; i < line->size; i++)
		if (line->text[i] < ' ' || line->text[i] > '~')
			return false;
	return !strstr(line->text, "##[");
}

/* Byte for byte where that is safe, so that a broker's signatures still hold. */
void rg_audit_json(struct rg_scan *scan)
{
	const struct rg_record *record;

	while ((record = rg_scan_next(scan))) {
		struct rg_pool pool = { 0 };
		const json_t *object;

		if (is_inert(record->line))
			puts(record->line->text);
		else if ((object = rg_reader_json(scan->reader, &pool)))
			fputs(rg_output_json(&pool, object), stdout);
		rg_pool_release(&pool);
	}
}
