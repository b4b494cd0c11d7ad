#include "loader/facts.h"

#include "loader/base/text.h"

static struct rg_fact *provide(struct rg_facts *facts, const char *name, bool listed)
{
	struct rg_fact *fact = rg_map_entry(facts->pool, &facts->by_name, name, sizeof(*fact));

	if (fact->name)
		return fact;
	fact->name = name;
	fact->listed = listed;
	rg_list_add(facts->pool, &facts->names, name);
	return fact;
}

bool rg_facts_merge(struct rg_facts *facts, const char *name, const char *value, bool listed)
{
	struct rg_fact *fact = provide(facts, name, listed);

	if (fact->listed != listed)
		return false;
	if (!listed && fact->values.count > 0)
		return rg_text_is(fact->values.at[0], value);
	rg_list_add(facts->pool, &fact->values, value);
	return true;
}

void rg_facts_set(struct rg_facts *facts, const char *name, const char *value)
{
	struct rg_fact *fact;

	if (!value)
		return;
	fact = provide(facts, name, false);
	fact->values = (struct rg_list){ 0 };
	rg_list_add(facts->pool, &fact->values, value);
}

void rg_facts_add(struct rg_facts *facts, const char *name, const char *value)
{
	rg_list_add(facts->pool, &provide(facts, name, true)->values, value);
}

static void take(void *facts, const char *name, const char *value, bool listed)
{
	(listed ? rg_facts_add : rg_facts_set)(facts, name, value);
}

void rg_facts_copy(struct rg_facts *facts, const struct rg_facts *from, const char *prefix)
{
	for (size_t i = 0; i < from->names.count; i++) {
		const struct rg_fact *fact = rg_facts_find(from, from->names.at[i]);

		for (size_t j = 0; rg_text_after(fact->name, prefix) && j < fact->values.count; j++)
			take(facts, fact->name, fact->values.at[j], fact->listed);
	}
}

void rg_facts_from_json(struct rg_facts *facts, const char *prefix, json_t *object)
{
	rg_json_flatten(facts->pool, prefix, object, take, facts);
}

const struct rg_fact *rg_facts_find(const struct rg_facts *facts, const char *name)
{
	return rg_map_get(&facts->by_name, name);
}

const char *rg_facts_get(const struct rg_facts *facts, const char *name, size_t index)
{
	const struct rg_fact *fact = rg_facts_find(facts, name);

	return fact && index < fact->values.count ? fact->values.at[index] : NULL;
}

const char *rg_facts_one(const struct rg_facts *facts, const char *name)
{
	const struct rg_fact *fact = rg_facts_find(facts, name);

	return fact && fact->values.count == 1 ? fact->values.at[0] : NULL;
}

json_t *rg_facts_to_json(const struct rg_facts *facts, const char *prefix)
{
	json_t *object = rg_json_object(facts->pool);

	for (size_t i = 0; i < facts->names.count; i++) {
		const struct rg_fact *fact = rg_facts_find(facts, facts->names.at[i]);
		const char *key = rg_text_after(fact->name, prefix);

		if (key && fact->listed)
			rg_json_put_list(object, key, &fact->values);
		else if (key)
			rg_json_put_text(object, key, fact->values.at[0]);
	}
	return object;
}
