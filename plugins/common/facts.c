#include "plugins/common/facts.h"

#include <errno.h>
#include <runnergate/facts.h>
#include <string.h>

#include "loader/base/text.h"

bool rg_call_is_on_broker(struct rg_call *call)
{
	return call->fact(call, RG_FACT_REQUEST_BROKER, 0) != NULL;
}

bool rg_call_is_simulated(struct rg_call *call)
{
	const char *command = call->fact(call, RG_FACT_REQUEST_COMMAND, 0);

	return rg_text_is(command, "explain") || rg_text_is(command, "test");
}

struct rg_list rg_option_words(struct rg_call *call, struct rg_pool *pool, const char *option)
{
	struct rg_list words = { 0 };
	const char *value;

	for (size_t i = 0; (value = call->option(call, option, i)); i++)
		rg_list_split(pool, &words, rg_text_lower(pool, value), ',');
	return words;
}

const char *rg_option_base(struct rg_call *call, struct rg_pool *pool, const char *option,
			   size_t index)
{
	const char *value = call->option(call, option, index);
	const char *trimmed = value ? rg_text_before(pool, value, "/") : NULL;

	return trimmed ? trimmed : value;
}

rg_verdict rg_option_check_ca(struct rg_call *call)
{
	const char *ca = call->option(call, "ca", 0);
	const char *problem = ca ? call->check_trusted(call, ca) : NULL;

	return problem ? call->say(call, RG_ERROR, "ca: %s", problem) : RG_PASS;
}

const char *rg_variable_get_filled(struct rg_call *call, const char *name)
{
	const char *value = call->variable(call, name);

	return value && *value ? value : NULL;
}

const char *rg_fact_get_single(struct rg_call *call, const char *fact)
{
	const char *value = call->fact(call, fact, 0);

	return value && *value && !call->fact(call, fact, 1) ? value : NULL;
}

void rg_fact_set_filled(struct rg_call *call, const char *fact, const char *value)
{
	if (value && *value)
		call->set(call, fact, value);
}

struct rg_list rg_actors_list(struct rg_call *call, struct rg_pool *pool)
{
	static const char *const facts[] = { RG_FACT_SEAL_ACTOR, RG_FACT_SEAL_TRIGGERING_ACTOR,
					     RG_FACT_JOB_ACTOR, RG_FACT_JOB_TRIGGERING_ACTOR };
	struct rg_list names = { 0 };

	for (size_t i = 0; i < RG_COUNT(facts); i++)
		if (call->fact(call, facts[i], 0))
			rg_list_add(pool, &names,
				    rg_text_lower(pool, call->fact(call, facts[i], 0)));
	return names;
}

/* GitLab's rule, which covers GitHub's but for the suffix of an app's account. */
bool rg_account_name_is_valid(const char *name)
{
	const size_t size = strspn(name, RG_ALPHANUMERIC "-_.");

	return size > 0 && name[0] != '-' && name[size - 1] != '.' &&
	       (name[size] == '\0' || rg_text_is_folded(name + size, "[bot]"));
}

void rg_fact_put_json(struct rg_call *call, const char *fact, json_t *object, const char *key)
{
	json_t *array;

	if (!call->fact_is_list(call, fact)) {
		rg_json_put_text(object, key, call->fact(call, fact, 0));
		return;
	}
	array = rg_json_put_array(object, key);
	for (size_t i = 0; call->fact(call, fact, i); i++)
		rg_json_append_text(array, call->fact(call, fact, i));
}

rg_error rg_plan_json_hold(struct rg_call *call, struct rg_pool *pool, struct rg_memfile *file)
{
	const struct rg_file *json = call->plan_json(call);

	if (!json->data)
		return rg_error_of(json->problem);
	return rg_memfile_hold(pool, file, json->data, json->size)
		       ? RG_OK
		       : rg_error_new(pool, "cannot keep the plan's values in memory: %s",
				      strerror(errno));
}
