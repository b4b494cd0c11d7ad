#include "plugins/exec/input.h"

#include "loader/base/clock.h"
#include "loader/base/glob.h"
#include "loader/base/json.h"
#include "loader/base/text.h"

#define FORMAT_VERSION 1

/*
 * A fact that is not here is withheld. Those of a plan are named one by one, because that family
 * also has addresses, whose keys can be secrets, and the way to the plan's bytes.
 */
static const char *const shared[] = {
	"request.*",
	"claim.*",
	"job.*",
	"grant.*",
	"seal.*",
	"approval.*",
	"decision.*",
	"plan.sha256",
	"plan.product",
	"plan.product_version",
	"plan.lineage",
	"plan.serial",
	"plan.flags",
	"plan.count.*",
	"plan.change.label",
	"plan.change.type",
	"plan.change.action",
	"plan.change.destroys",
	"plan.provisioners",
	"plan.invocations",
	NULL,
};

/*
 * The host conceals the credentials that a plugin of the stack knows of. This guesses at the
 * others. Not every "*_key" is one: a ticket has a key too.
 */
static const char *const secret_names[] = {
	"*token*",   "*jwt*",	 "*secret*",  "*password*",   "*passwd*",      "*passphrase*",
	"*_pass",    "*_pwd",	 "*_pat",     "*credential*", "*access_key*",  "*private_key*",
	"*api_key*", "*apikey*", "*ssh_key*", "*deploy_key*", "*signing_key*", NULL,
};

static json_t *fact_value(struct rg_call *call, const char *name)
{
	const char *value;
	json_t *array;

	if (!call->fact_is_list(call, name))
		return rg_json_from_text(call->fact(call, name, 0));
	array = json_array();
	for (size_t i = 0; (value = call->fact(call, name, i)); i++)
		rg_json_append(array, rg_json_from_text(value));
	return array;
}

static json_t *facts(struct rg_call *call)
{
	json_t *object = json_object();
	const char *name;

	for (size_t i = 0; (name = call->fact_name(call, i)); i++)
		if (rg_glob_match_any(shared, name))
			rg_json_put(object, name, fact_value(call, name));
	return object;
}

static json_t *variables(struct rg_call *call)
{
	json_t *object = json_object();
	const char *name;

	for (size_t i = 0; (name = call->option(call, "variable", i)); i++)
		if (call->variable(call, name))
			rg_json_put(object, name, rg_json_from_text(call->variable(call, name)));
	return object;
}

const char *rg_input_build(struct rg_call *call, struct rg_pool *pool, const char *phase)
{
	json_t *input = json_object();

	rg_json_put(input, "version", json_integer(FORMAT_VERSION));
	rg_json_put(input, "phase", rg_json_from_text(phase));
	rg_json_put(input, "time", rg_json_from_text(rg_clock_format(pool, call->now(call))));
	rg_json_put(input, "time_left_ms", json_integer(call->time_left(call)));
	rg_json_put(input, "facts", facts(call));
	rg_json_put(input, "variables", variables(call));
	return rg_pool_format(pool, "%s\n", rg_json_line(pool, input));
}

const char *rg_input_check(struct rg_call *call, struct rg_pool *pool)
{
	const char *name;

	for (size_t i = 0; (name = call->option(call, "variable", i)); i++) {
		if (!rg_text_made_of(name, RG_ALPHANUMERIC "_"))
			return "variable= needs the name of one of the job's variables; repeat "
			       "it for several, and set a fixed one with env=NAME=VALUE";
		if (rg_glob_match_any(secret_names, rg_text_lower(pool, name)))
			return rg_pool_format(pool,
					      "variable=%s is named like a credential, and a "
					      "program gets none of the job's; rename it if it is "
					      "not one",
					      name);
	}
	return NULL;
}
