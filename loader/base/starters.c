#include "loader/base/starters.h"

#include "loader/base/text.h"

struct rg_list rg_starters_list(struct rg_call *call, struct rg_pool *pool)
{
	static const char *const facts[] = { "seal.actor", "seal.triggering_actor", "job.actor",
					     "job.triggering_actor" };
	struct rg_list names = { 0 };

	for (size_t i = 0; i < RG_COUNT(facts); i++)
		if (call->fact(call, facts[i], 0))
			rg_list_add(pool, &names,
				    rg_text_lower(pool, call->fact(call, facts[i], 0)));
	return names;
}
