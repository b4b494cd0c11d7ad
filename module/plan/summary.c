#include "module/plan/summary.h"

#include <inttypes.h>

#define FORMAT_VERSION 1

static void put_if(json_t *object, const char *key, const char *text)
{
	if (text)
		rg_json_put(object, key, rg_json_from_text(text));
}

static json_t *describe_change(const struct rg_change *change)
{
	json_t *object = json_object();

	put_if(object, "address", change->address.label);
	put_if(object, "type", change->address.type);
	put_if(object, "action", rg_effects[change->effect].name);
	put_if(object, "reason", change->reason);
	put_if(object, "moved_from", change->previous.label);
	if (change->attributes.count > 0)
		rg_json_put(object, "forced_by", rg_json_from_list(&change->attributes));
	if (change->imports)
		rg_json_put(object, "import", json_true());
	if (change->deposed)
		rg_json_put(object, "deposed", json_true());
	return object;
}

static json_t *describe_pairs(const struct rg_pairs *pairs, const char *key, const char *value)
{
	json_t *array = json_array();

	for (size_t i = 0; i < pairs->count; i++) {
		json_t *object = json_object();

		put_if(object, key, pairs->at[i].key);
		put_if(object, value, pairs->at[i].value);
		rg_json_append(array, object);
	}
	return array;
}

json_t *rg_summary_build(const struct rg_plan *plan)
{
	json_t *summary = json_object();
	json_t *changes = json_array();
	json_t *counts = json_object();

	for (size_t i = 0; i < RG_EFFECTS; i++)
		rg_json_put(counts, rg_effects[i].name, json_integer((json_int_t)plan->counts[i]));
	for (size_t i = 0; i < plan->change_count; i++)
		rg_json_append(changes, describe_change(&plan->changes[i]));
	rg_json_put(summary, "version", json_integer(FORMAT_VERSION));
	put_if(summary, "product", rg_products[plan->product]);
	put_if(summary, "product_version", plan->version);
	rg_json_put(summary, "flags", rg_json_from_list(&plan->flags));
	rg_json_put(summary, "counts", counts);
	rg_json_put(summary, "drifted", json_integer((json_int_t)plan->drifted));
	rg_json_put(summary, "changes", changes);
	rg_json_put(summary, "provisioners",
		    describe_pairs(&plan->provisioners, "address", "type"));
	rg_json_put(summary, "invocations", rg_json_from_list(&plan->invocations));
	rg_json_put(summary, "outputs", describe_pairs(&plan->outputs, "name", "action"));
	return summary;
}

static void publish_change(const struct rg_change *change, struct rg_facts *facts)
{
	const struct rg_address *before =
		change->previous.text ? &change->previous : &change->address;

	rg_facts_add(facts, "plan.change.address", change->address.text);
	rg_facts_add(facts, "plan.change.label", change->address.label);
	rg_facts_add(facts, "plan.change.resource", change->address.resource);
	rg_facts_add(facts, "plan.change.type", change->address.type);
	rg_facts_add(facts, "plan.change.action", rg_effects[change->effect].name);
	rg_facts_add(facts, "plan.change.destroys",
		     rg_effects[change->effect].destroys ? "true" : "false");
	rg_facts_add(facts, "plan.change.previous_address", before->text);
	rg_facts_add(facts, "plan.change.previous_resource", before->resource);
}

void rg_summary_publish(const struct rg_plan *plan, struct rg_facts *facts)
{
	struct rg_pool *pool = facts->pool;

	rg_facts_set(facts, "plan.sha256", plan->sha256);
	rg_facts_set(facts, "plan.product", rg_products[plan->product]);
	rg_facts_set(facts, "plan.product_version", plan->version);
	rg_facts_set(facts, "plan.lineage", plan->lineage);
	rg_facts_set(facts, "plan.serial", rg_pool_format(pool, "%" PRId64, plan->serial));
	for (size_t i = 0; i < plan->flags.count; i++)
		rg_facts_add(facts, "plan.flags", plan->flags.at[i]);
	for (size_t i = 0; i < RG_EFFECTS; i++)
		rg_facts_set(facts, rg_pool_format(pool, "plan.count.%s", rg_effects[i].name),
			     rg_pool_format(pool, "%zu", plan->counts[i]));
	for (size_t i = 0; i < plan->change_count; i++)
		publish_change(&plan->changes[i], facts);
	for (size_t i = 0; i < plan->provisioners.count; i++)
		rg_facts_add(facts, "plan.provisioners", plan->provisioners.at[i].key);
	for (size_t i = 0; i < plan->invocations.count; i++)
		rg_facts_add(facts, "plan.invocations", plan->invocations.at[i]);
}
