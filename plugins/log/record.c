#include "plugins/log/record.h"

#include "loader/base/clock.h"
#include "loader/base/json.h"
#include "loader/base/text.h"
#include "loader/base/value.h"

#define FORMAT_VERSION 1

static json_t *single(struct rg_call *call, const char *fact)
{
	return rg_json_from_text(call->fact(call, fact, 0));
}

static json_t *list(struct rg_call *call, const char *fact)
{
	json_t *array = json_array();
	const char *value;

	for (size_t i = 0; (value = call->fact(call, fact, i)); i++)
		rg_json_append(array, rg_json_from_text(value));
	return array;
}

static json_t *number(struct rg_call *call, const char *fact)
{
	const char *text = call->fact(call, fact, 0);
	int64_t value;

	return text && rg_value_number(text, &value) ? json_integer(value) : json_null();
}

static json_t *truth(struct rg_call *call, const char *fact)
{
	return json_boolean(rg_text_is(call->fact(call, fact, 0), "true"));
}

/* Every fact under a prefix. */
static json_t *family(struct rg_call *call, const char *prefix)
{
	json_t *object = json_object();
	const char *fact;

	for (size_t i = 0; (fact = call->fact_name(call, i)); i++)
		if (rg_text_after(fact, prefix))
			rg_json_put(object, rg_text_after(fact, prefix),
				    call->fact_is_list(call, fact) ? list(call, fact)
								   : single(call, fact));
	return object;
}

/* What matters most comes first, because syslog may cut a long line. */
static const struct {
	const char *key;
	json_t *(*read)(struct rg_call *call, const char *fact);
	const char *fact;
} members[] = {
	{ "decision", single, "decision.result" },
	{ "enforced", truth, "request.enforced" },
	{ "command", single, "request.command" },
	{ "stage", single, "request.stage" },
	{ "exit_code", number, "decision.exit_code" },
	{ "action", single, "request.action" },
	{ "target", single, "request.target" },
	{ "directory", single, "request.directory" },
	{ "workspace", single, "request.workspace" },
	{ "role", single, "decision.role" },
	{ "rule", single, "grant.rule" },
	{ "issuer", single, "claim.iss" },
	{ "jti", single, "claim.jti" },
	{ "seal", family, "seal." },
	{ "approval", family, "approval." },
	{ "job", family, "job." },
	{ "issued", family, "decision.issued." },
	{ "reasons", list, "decision.reasons" },
	{ "warnings", list, "decision.warnings" },
};

const char *rg_record_build(struct rg_call *call, struct rg_pool *pool)
{
	json_t *record = json_object();

	rg_json_put(record, "version", json_integer(FORMAT_VERSION));
	rg_json_put(record, "time", rg_json_from_text(rg_clock_format(pool, call->now(call))));
	for (size_t i = 0; i < RG_COUNT(members); i++)
		rg_json_put(record, members[i].key, members[i].read(call, members[i].fact));
	return rg_json_line(pool, record);
}
