#include "loader/base/claims.h"

void rg_claims_flatten(struct rg_pool *pool, const char *prefix, json_t *claims,
		       rg_claim_writer *write, void *context)
{
	const char *key;
	json_t *value;

	json_object_foreach(claims, key, value) {
		const char *name = rg_pool_format(pool, "%s%s", prefix, key);

		if (*key == '\0' || json_is_null(value))
			continue;
		if (!json_is_array(value))
			write(context, name, rg_json_text(pool, value), false);
		for (size_t i = 0; i < json_array_size(value); i++)
			write(context, name, rg_json_text(pool, json_array_get(value, i)), true);
	}
}

const char *rg_claim_single(struct rg_call *call, const char *fact)
{
	const char *value = call->fact(call, fact, 0);

	return value && *value && !call->fact(call, fact, 1) ? value : NULL;
}

void rg_fact_set_filled(struct rg_call *call, const char *fact, const char *value)
{
	if (value && *value)
		call->set(call, fact, value);
}
