/* A hash table from borrowed strings to pointers. A zeroed one is empty. */
#ifndef RG_BASE_MAP_H
#define RG_BASE_MAP_H

#include <stdbool.h>

#include "loader/base/pool.h"

struct rg_map {
	bool ignore_case;
	struct rg_slot *slots;
	size_t count;
	size_t room;
};

RG_MUST_USE void *rg_map_get(const struct rg_map *map, const char *key);
void rg_map_put(struct rg_pool *pool, struct rg_map *map, const char *key, void *value);
/* For a map that is a set. True the first time. */
RG_MUST_USE bool rg_map_add(struct rg_pool *pool, struct rg_map *map, const char *key);
/* The key's value, which is `size` zeroed bytes the first time. */
RG_MUST_USE void *rg_map_entry(struct rg_pool *pool, struct rg_map *map, const char *key,
			       size_t size);

#endif
