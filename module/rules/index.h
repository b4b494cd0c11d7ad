/* Which rules give a role on which target, for the commands that look at all of them. */
#ifndef RG_RULES_INDEX_H
#define RG_RULES_INDEX_H

#include "module/rules/rules.h"

struct rg_rule_set {
	const struct rg_rule **at;
	size_t count;
};

/* One set for each target, in their order. A rule for another repository is left out. */
RG_MUST_USE struct rg_rule_set *rg_rules_index(struct rg_pool *pool, const struct rg_rules *rules);

#endif
