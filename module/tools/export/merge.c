#include "module/tools/export/merge.h"

#include <string.h>

#include "loader/base/map.h"
#include "loader/base/text.h"

/* Both are for one repository and one audience. */
static bool covers(const struct rg_binding *wide, const struct rg_binding *other)
{
	for (size_t i = 0; i < wide->count; i++) {
		const struct rg_trust_clause *clause = &wide->clauses[i];
		const struct rg_trust_clause *counterpart = rg_binding_clause(other, clause->claim);

		/* A sub that only names the repository adds nothing to its id. */
		if (!counterpart && !clause->condition && rg_text_is(clause->claim, "sub") &&
		    rg_binding_clause(wide, "repository_id"))
			continue;
		if (!rg_clause_covers(clause, counterpart))
			return false;
	}
	return true;
}

/* A group has the bindings with the same key, in their order. */
static struct rg_bindings *join_group(struct rg_pool *pool, struct rg_map *groups, const char *key,
				      const struct rg_binding *binding)
{
	struct rg_bindings *group = rg_map_entry(pool, groups, key, sizeof(*group));

	*RG_APPEND(pool, group->at, group->count) = binding;
	return group;
}

/* Of two that cover each other, the first stays. */
static bool is_redundant(const struct rg_bindings *group, const struct rg_binding *binding)
{
	for (size_t i = 0; i < group->count; i++)
		if (group->at[i] != binding && covers(group->at[i], binding) &&
		    (group->at[i] < binding || !covers(binding, group->at[i])))
			return true;
	return false;
}

static struct rg_bindings drop_redundant(struct rg_pool *pool, const struct rg_binding *bindings,
					 size_t count)
{
	const struct rg_bindings **peers =
		rg_pool_alloc(pool, count, sizeof(const struct rg_bindings *));
	struct rg_map groups = { 0 };
	struct rg_bindings kept = { 0 };

	for (size_t i = 0; i < count; i++)
		peers[i] = join_group(pool, &groups,
				      rg_pool_format(pool, "%s %s", bindings[i].repository->id,
						     bindings[i].audience),
				      &bindings[i]);
	for (size_t i = 0; i < count; i++)
		if (!is_redundant(peers[i], &bindings[i]))
			*RG_APPEND(pool, kept.at, kept.count) = &bindings[i];
	return kept;
}

/* All that a binding demands, in any order, but for the values of one claim. */
static const char *key_without(struct rg_pool *pool, const struct rg_binding *binding,
			       const char *claim)
{
	struct rg_list parts = { 0 };

	for (size_t i = 0; i < binding->count; i++) {
		const struct rg_trust_clause *clause = &binding->clauses[i];
		const bool open = rg_text_is(clause->claim, claim);

		for (size_t j = 0; j < (open ? 1 : clause->values.count); j++) {
			const char *value = open ? "" : clause->values.at[j];

			rg_list_add(pool, &parts,
				    rg_pool_format(pool, "%s %d %zu %s", clause->claim,
						   clause->caseless, strlen(value), value));
		}
	}
	rg_list_sort(&parts);
	return rg_list_join(pool, &parts, " ");
}

/* The first of them, with the values that any of them has for the claim. */
static const struct rg_binding *unite(struct rg_pool *pool, const struct rg_bindings *group,
				      const char *claim)
{
	struct rg_binding *united = rg_pool_alloc(pool, 1, sizeof(*united));
	struct rg_list values = { 0 };
	struct rg_map seen = { 0 };

	for (size_t i = 0; i < group->count; i++) {
		const struct rg_trust_clause *clause = rg_binding_clause(group->at[i], claim);

		for (size_t j = 0; j < clause->values.count; j++)
			if (rg_map_add(pool, &seen, clause->values.at[j]))
				rg_list_add(pool, &values, clause->values.at[j]);
	}
	for (size_t i = 0; i < group->at[0]->count; i++) {
		struct rg_trust_clause clause = group->at[0]->clauses[i];

		if (rg_text_is(clause.claim, claim))
			clause.values = values;
		*RG_APPEND(pool, united->clauses, united->count) = clause;
	}
	return united;
}

/* Only one claim may differ: two lists would also admit the pairs that no binding had. */
static struct rg_bindings merge_on(struct rg_pool *pool, const struct rg_bindings *all,
				   const char *claim)
{
	const struct rg_bindings **peers =
		rg_pool_alloc(pool, all->count, sizeof(const struct rg_bindings *));
	struct rg_map groups = { 0 };
	struct rg_bindings merged = { 0 };

	for (size_t i = 0; i < all->count; i++)
		if (rg_binding_clause(all->at[i], claim))
			peers[i] = join_group(pool, &groups, key_without(pool, all->at[i], claim),
					      all->at[i]);
	for (size_t i = 0; i < all->count; i++)
		if (!peers[i] || peers[i]->count == 1)
			*RG_APPEND(pool, merged.at, merged.count) = all->at[i];
		else if (peers[i]->at[0] == all->at[i])
			*RG_APPEND(pool, merged.at, merged.count) = unite(pool, peers[i], claim);
	return merged;
}

/* A merge on one claim can make room for one on another. */
struct rg_bindings rg_bindings_merge(struct rg_pool *pool, const struct rg_binding *bindings,
				     size_t count)
{
	struct rg_bindings all = drop_redundant(pool, bindings, count);
	struct rg_list claims = { 0 };
	struct rg_map seen = { 0 };
	size_t before = 0;

	for (size_t i = 0; all.count > 1 && i < all.count; i++)
		for (size_t j = 0; j < all.at[i]->count; j++)
			if (rg_map_add(pool, &seen, all.at[i]->clauses[j].claim))
				rg_list_add(pool, &claims, all.at[i]->clauses[j].claim);
	while (all.count != before) {
		before = all.count;
		for (size_t i = 0; all.count > 1 && i < claims.count; i++)
			all = merge_on(pool, &all, claims.at[i]);
	}
	return all;
}
