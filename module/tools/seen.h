/* What is kept once for each key. The map borrows the key. */
#ifndef RG_TOOLS_SEEN_H
#define RG_TOOLS_SEEN_H

#include "loader/base/map.h"

/* True the first time. */
RG_MUST_USE static inline bool rg_seen_add(struct rg_pool *pool, struct rg_map *seen,
					   const char *key)
{
	const size_t before = seen->count;

	rg_map_put(pool, seen, key, seen);
	return seen->count > before;
}

/* The key's entry, which is zeroed the first time. */
RG_MUST_USE static inline void *rg_seen_entry(struct rg_pool *pool, struct rg_map *seen,
					      const char *key, size_t size)
{
	void *entry = rg_map_get(seen, key);

	if (!entry) {
		entry = rg_pool_alloc(pool, 1, size);
		rg_map_put(pool, seen, key, entry);
	}
	return entry;
}

#endif
