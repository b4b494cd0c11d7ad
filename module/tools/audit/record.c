#include "module/tools/audit/record.h"

#include <ctype.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "loader/base/jsonstream.h"
#include "loader/base/text.h"

#define MAX_DEPTH 64
#define SLOTS 512
#define NONE RG_MEMBERS

const struct rg_member_info rg_members[RG_MEMBERS] = {
	[RG_MEMBER_VERSION] = { "version", NONE },
	[RG_MEMBER_TIME] = { "time", NONE },
	[RG_MEMBER_DECISION] = { "decision", NONE },
	[RG_MEMBER_ENFORCED] = { "enforced", NONE },
	[RG_MEMBER_COMMAND] = { "command", NONE },
	[RG_MEMBER_STAGE] = { "stage", NONE },
	[RG_MEMBER_EXIT_CODE] = { "exit_code", NONE },
	[RG_MEMBER_ACTION] = { "action", NONE },
	[RG_MEMBER_TARGET] = { "target", NONE },
	[RG_MEMBER_DIRECTORY] = { "directory", NONE },
	[RG_MEMBER_WORKSPACE] = { "workspace", NONE },
	[RG_MEMBER_RULE] = { "rule", NONE },
	[RG_MEMBER_RULE_NAME] = { "rule_name", NONE },
	[RG_MEMBER_CONFIG] = { "config", NONE },
	[RG_MEMBER_HOST] = { "host", NONE },
	[RG_MEMBER_RUNNER] = { "runner", NONE },
	[RG_MEMBER_JTI] = { "jti", NONE },
	[RG_MEMBER_REASONS] = { "reasons", NONE },
	[RG_MEMBER_BROKER] = { "broker", NONE },
	[RG_MEMBER_SEQUENCE] = { "sequence", NONE },
	[RG_MEMBER_PREVIOUS] = { "previous", NONE },
	[RG_MEMBER_SIGNATURE] = { "signature", NONE },
	[RG_MEMBER_PLAN] = { "plan", NONE },
	[RG_MEMBER_JOB] = { "job", NONE },
	[RG_MEMBER_REPOSITORY] = { "repository", RG_MEMBER_JOB },
	[RG_MEMBER_ACTOR] = { "actor", RG_MEMBER_JOB },
	[RG_MEMBER_EVENT] = { "event", RG_MEMBER_JOB },
	[RG_MEMBER_ORIGIN] = { "origin", RG_MEMBER_JOB },
	[RG_MEMBER_BRANCH] = { "branch", RG_MEMBER_JOB },
	[RG_MEMBER_ENVIRONMENT] = { "environment", RG_MEMBER_JOB },
	[RG_MEMBER_WORKFLOW] = { "workflow", RG_MEMBER_JOB },
	[RG_MEMBER_COMMIT] = { "commit", RG_MEMBER_JOB },
	[RG_MEMBER_RUN_ID] = { "run_id", RG_MEMBER_JOB },
	[RG_MEMBER_RUN_ATTEMPT] = { "run_attempt", RG_MEMBER_JOB },
	[RG_MEMBER_SEAL] = { "seal", NONE },
	[RG_MEMBER_DIGEST] = { "digest", RG_MEMBER_SEAL },
	[RG_MEMBER_APPROVAL] = { "approval", NONE },
	[RG_MEMBER_APPROVERS] = { "approvers", RG_MEMBER_APPROVAL },
	[RG_MEMBER_TICKETS] = { "tickets", RG_MEMBER_APPROVAL },
	[RG_MEMBER_SURGERY] = { "surgery", NONE },
	[RG_MEMBER_SUBCOMMAND] = { "subcommand", RG_MEMBER_SURGERY },
	[RG_MEMBER_ADDRESSES] = { "addresses", RG_MEMBER_SURGERY },
};

_Static_assert(RG_MEMBERS <= 64, "each member has a bit in `seen`");

struct rg_record_parser {
	/* The members by name. An rg_map would need a copy of each key, and has a slow hash. */
	struct slot {
		size_t size;
		enum rg_member member;
	} slots[SLOTS];
	yajl_handle yajl; /* serves line after line, until one is not a whole object */
	char *texts;
	size_t room;

	struct progress {
		struct rg_record *record;
		size_t used; /* of the texts */
		uint64_t seen;
		unsigned depth;
		enum rg_member parent; /* whose object is open, or NONE */
		enum rg_member member; /* whose value comes next, or NONE */
		unsigned value_depth;  /* at which that value, or its elements, are */
		size_t end;	       /* of the object, once it is closed */
		rg_error problem;
	} now;
};

static struct slot *find_slot(struct rg_record_parser *parser, enum rg_member parent,
			      const unsigned char *name, size_t size)
{
	size_t i = size == 0 ? 0 : (size * 61 + name[0] * (size_t)7 + name[size - 1]) % SLOTS;

	for (;; i = (i + 1) % SLOTS) {
		struct slot *slot = &parser->slots[i];

		if (slot->size == 0 ||
		    (slot->size == size && rg_members[slot->member].parent == parent &&
		     memcmp(rg_members[slot->member].name, name, size) == 0))
			return slot;
	}
}

static int refuse(struct progress *now, const char *problem)
{
	now->problem = rg_error_of(problem);
	return false;
}

static int on_text(void *context, const char *text, size_t size)
{
	struct rg_record_parser *parser = context;
	struct progress *now = &parser->now;
	struct rg_member_values *values;
	char *copy = parser->texts + now->used;

	if (now->member == NONE || now->depth != now->value_depth)
		return now->depth > 0;
	if (size >= parser->room - now->used || memchr(text, '\0', size))
		return refuse(now, "has a NUL in a value");
	*(char *)mempcpy(copy, text, size) = '\0';
	now->used += size + 1;
	values = &now->record->members[now->member];
	if (values->count++ == 0)
		values->first = copy;
	return true;
}

static int on_string(void *context, const unsigned char *text, size_t size)
{
	return on_text(context, (const char *)text, size);
}

static int on_boolean(void *context, int truth)
{
	const char *text = truth ? "true" : "false";

	return on_text(context, text, strlen(text));
}

static int on_null(void *context)
{
	return ((struct rg_record_parser *)context)->now.depth > 0;
}

static int on_key(void *context, const unsigned char *name, size_t size)
{
	struct rg_record_parser *parser = context;
	struct progress *now = &parser->now;
	const struct slot *slot;

	if (now->depth != (now->parent == NONE ? 1 : 2))
		return true;
	now->value_depth = now->depth;
	if (now->parent == RG_MEMBER_PLAN)
		return on_string(parser, name, size);
	slot = find_slot(parser, now->parent, name, size);
	now->member = slot->size > 0 ? slot->member : NONE;
	if (now->member == NONE)
		return true;
	/* Readers disagree on which of the two counts. */
	if (now->seen >> now->member & 1)
		return refuse(now, "has a member twice");
	now->seen |= UINT64_C(1) << now->member;
	return true;
}

static int descend(struct progress *now)
{
	return ++now->depth <= MAX_DEPTH || refuse(now, "is over the limit of 64 levels");
}

static int on_object(void *context)
{
	struct progress *now = &((struct rg_record_parser *)context)->now;

	if (now->depth == 1)
		now->parent = now->member;
	return now->end == 0 && descend(now);
}

static int on_array(void *context)
{
	struct progress *now = &((struct rg_record_parser *)context)->now;

	if (now->depth == (now->parent == NONE ? 1 : 2))
		now->value_depth = now->depth + 1;
	return now->depth > 0 && descend(now);
}

static int on_close(void *context)
{
	struct rg_record_parser *parser = context;
	struct progress *now = &parser->now;

	if (--now->depth == 1)
		now->parent = NONE;
	if (now->depth == 0)
		now->end = yajl_get_bytes_consumed(parser->yajl);
	return true;
}

static void restart(struct rg_record_parser *parser)
{
	static const yajl_callbacks callbacks = {
		.yajl_null = on_null,
		.yajl_boolean = on_boolean,
		.yajl_number = on_text,
		.yajl_string = on_string,
		.yajl_start_map = on_object,
		.yajl_map_key = on_key,
		.yajl_end_map = on_close,
		.yajl_start_array = on_array,
		.yajl_end_array = on_close,
	};

	if (parser->yajl)
		yajl_free(parser->yajl);
	parser->yajl = rg_json_stream(&callbacks, parser);
	yajl_config(parser->yajl, yajl_allow_multiple_values, 1);
	/* Whoever prints a value escapes the bytes that are not UTF-8. */
	yajl_config(parser->yajl, yajl_dont_validate_strings, 1);
}

static void release(void *object)
{
	struct rg_record_parser *parser = object;

	yajl_free(parser->yajl);
	free(parser->texts);
}

struct rg_record_parser *rg_record_parser_new(struct rg_pool *pool)
{
	struct rg_record_parser *parser = rg_pool_alloc(pool, 1, sizeof(*parser));

	for (enum rg_member member = 0; member < RG_MEMBERS; member++) {
		const struct rg_member_info *info = &rg_members[member];
		const size_t size = strlen(info->name);

		*find_slot(parser, info->parent, (const unsigned char *)info->name, size) =
			(struct slot){ size, member };
	}
	restart(parser);
	rg_pool_adopt(pool, release, parser);
	return parser;
}

bool rg_record_has(const struct rg_record *record, enum rg_member member, const char *text)
{
	return rg_text_is(rg_record_text(record, member), text);
}

static bool is_time(const char *text)
{
	for (const char *form = "0000-00-00T00:00:00Z"; *form; form++, text++)
		if (*form == '0' ? !isdigit((unsigned char)*text) : *text != *form)
			return false;
	return *text == '\0';
}

static rg_error check(const struct rg_record *record)
{
	const char *time = rg_record_text(record, RG_MEMBER_TIME);

	if (!rg_record_text(record, RG_MEMBER_VERSION) || !time || !is_time(time) ||
	    !rg_record_text(record, RG_MEMBER_DECISION))
		return rg_error_of("is JSON, but not an audit record");
	if (!rg_record_has(record, RG_MEMBER_VERSION, "1"))
		return rg_error_of("is a record of another version than 1");
	return RG_OK;
}

rg_error rg_record_parse(struct rg_record_parser *parser, const struct rg_log_line *line,
			 struct rg_record *record)
{
	const struct progress *now = &parser->now;

	*record = (struct rg_record){ .line = line };
	if (!line->text)
		return rg_error_of("is over the limit of 64 MiB");
	if (line->text[strspn(line->text, RG_BLANKS)] != '{')
		return rg_error_of("is not a JSON object");
	if (parser->room < line->size) {
		parser->room = line->size;
		parser->texts = rg_pool_resize(parser->texts, parser->room);
	}
	parser->now = (struct progress){ .record = record, .parent = NONE, .member = NONE };
	if (yajl_parse(parser->yajl, (const unsigned char *)line->text, line->size) ==
		    yajl_status_ok &&
	    now->end > 0 && now->end + strspn(line->text + now->end, RG_BLANKS) == line->size)
		return check(record);
	restart(parser);
	return now->problem ? now->problem : rg_error_of("is torn, or not valid JSON");
}
