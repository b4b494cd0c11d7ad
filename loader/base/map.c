#include "loader/base/map.h"

#include <ctype.h>
#include <stdint.h>
#include <string.h>
#include <unistd.h>

#define PRIME 2147483647U

struct rg_slot {
	const char *key;
	void *value;
};

/*
 * A job chooses some keys, such as the names in a plan's ZIP file. So that it cannot make them
 * collide, this is a polynomial over the bytes, taken at a random point.
 */
static size_t hash(const struct rg_map *map, const char *key)
{
	static uint32_t point;
	uint64_t sum = 0;

	while (point % PRIME < 2)
		if (getentropy(&point, sizeof(point)) != 0)
			rg_pool_exhausted();
	for (const unsigned char *at = (const unsigned char *)key; *at; at++)
		sum = (sum + (uint64_t)(map->ignore_case ? tolower(*at) : *at)) * point % PRIME;
	return (size_t)sum;
}

static struct rg_slot *slot_for(const struct rg_map *map, const char *key)
{
	int (*compare)(const char *, const char *) = map->ignore_case ? strcasecmp : strcmp;
	size_t i = hash(map, key) % map->room;

	while (map->slots[i].key && compare(map->slots[i].key, key) != 0)
		i = (i + 1) % map->room;
	return &map->slots[i];
}

static void grow(struct rg_pool *pool, struct rg_map *map)
{
	const struct rg_map old = *map;

	map->room = 2 * old.room + 31;
	map->slots = rg_pool_alloc(pool, map->room, sizeof(*map->slots));
	for (size_t i = 0; i < old.room; i++)
		if (old.slots[i].key)
			*slot_for(map, old.slots[i].key) = old.slots[i];
}

void *rg_map_get(const struct rg_map *map, const char *key)
{
	return map->room > 0 ? slot_for(map, key)->value : NULL;
}

void rg_map_put(struct rg_pool *pool, struct rg_map *map, const char *key, void *value)
{
	struct rg_slot *slot;

	if (map->count >= map->room / 2)
		grow(pool, map);
	slot = slot_for(map, key);
	map->count += !slot->key;
	*slot = (struct rg_slot){ key, value };
}

bool rg_map_add(struct rg_pool *pool, struct rg_map *map, const char *key)
{
	const size_t before = map->count;

	rg_map_put(pool, map, key, map);
	return map->count > before;
}

void *rg_map_entry(struct rg_pool *pool, struct rg_map *map, const char *key, size_t size)
{
	void *entry = rg_map_get(map, key);

	if (!entry) {
		entry = rg_pool_alloc(pool, 1, size);
		rg_map_put(pool, map, key, entry);
	}
	return entry;
}
