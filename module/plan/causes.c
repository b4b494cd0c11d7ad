#include "module/plan/causes.h"

#include "loader/base/text.h"
#include "module/plan/description.h"
#include "module/plan/message.h"

#define MALFORMED "the plan's record of drift cannot be read"

/* A resource that the refresh found changed. */
struct drifted {
	struct rg_address address;
	bool deleted;
	struct rg_changed_attributes difference;
	bool recreated; /* so that whatever is read from it changes */
	bool destroyed; /* by the plan, for whatever reason */
	bool planned;	/* the plan undoes it */
};

struct analysis {
	struct rg_pool *pool;
	const struct rg_plan *plan;
	json_t *changes;
	json_t *left_alone;
	struct rg_labeller labeller;
	struct drifted *drifted;
	size_t count;
	struct rg_map by_address;
	struct rg_map dependents;	  /* resource to struct drifted */
	const struct drifted *any_source; /* for what the state does not link to one */
};

/* A deposed object shares its address with the current one, and is never refreshed into a plan. */
static struct rg_map planned_by_address(struct rg_pool *pool, const Rg__Wire__Plan *wire)
{
	struct rg_map planned = { 0 };

	for (size_t i = 0; i < wire->n_resources; i++) {
		const char *address = rg_wire_text(pool, wire->resources[i]->address);

		if (address && wire->resources[i]->deposed.len == 0)
			rg_map_put(pool, &planned, address, wire->resources[i]->change[0]);
	}
	return planned;
}

/* Each change holds a before and an after. `planned` may be NULL. False if malformed. */
static bool compare_values(struct rg_pool *pool, const Rg__Wire__Change *drift,
			   const Rg__Wire__Change *planned,
			   struct rg_changed_attributes *difference)
{
	struct rg_values values;

	if (drift->n_values != 2)
		return false;
	values = (struct rg_values){
		.recorded = rg_wire_value(drift, 0),
		.found = rg_wire_value(drift, 1),
		.planned = rg_wire_value(planned && planned->n_values == 2 ? planned : drift, 1),
	};
	return rg_values_compare(pool, &values, difference);
}

static bool read_drift(struct analysis *analysis, const Rg__Wire__Resource *wire,
		       const struct rg_map *planned)
{
	struct drifted *drifted = &analysis->drifted[analysis->count];
	const Rg__Wire__Change *change;
	enum rg_effect effect;
	enum rg_effect plans;

	*drifted = (struct drifted){ .address = { .text = rg_wire_text(analysis->pool,
								       wire->address) } };
	if (wire->n_change != 1 || !rg_address_parse(&analysis->labeller, &drifted->address))
		return false;
	effect = rg_wire_effect(analysis->plan, wire->change[0]);
	change = rg_map_get(planned, drifted->address.text);
	plans = change ? rg_wire_effect(analysis->plan, change) : RG_NO_OP;
	drifted->deleted = effect == RG_DELETE;
	if (effect == RG_UPDATE &&
	    !compare_values(analysis->pool, wire->change[0], change, &drifted->difference))
		return false;
	drifted->planned =
		drifted->deleted ? plans == RG_CREATE : drifted->difference.reverted.count > 0;
	drifted->destroyed = rg_effects[plans].destroys;
	drifted->recreated = drifted->deleted || (drifted->planned && drifted->destroyed);
	if (wire->deposed.len == 0 && (drifted->deleted || drifted->difference.drifted.count > 0))
		rg_map_put(analysis->pool, &analysis->by_address, drifted->address.text,
			   &analysis->drifted[analysis->count++]);
	return true;
}

static bool is_read(struct rg_pool *pool, const struct rg_map *read, const struct drifted *drifted,
		    const char *address)
{
	const struct rg_list *attributes = &drifted->difference.drifted;

	if (drifted->recreated)
		return rg_map_get(read, address) != NULL;
	/* What the plan puts back is, to its readers, what it was. */
	for (size_t i = 0; i < attributes->count; i++)
		if (!rg_list_has(&drifted->difference.reverted, attributes->at[i]) &&
		    (rg_map_get(read, rg_pool_format(pool, "%s %s", address, attributes->at[i])) ||
		     rg_map_get(read, rg_pool_format(pool, "%s ", address))))
			return true;
	return false;
}

static struct rg_map deferred_reads(struct rg_pool *pool, const struct rg_plan *plan)
{
	struct rg_map deferred = { 0 };

	for (size_t i = 0; i < plan->change_count; i++) {
		const char *resource = plan->changes[i].address.resource;

		if (plan->changes[i].effect == RG_READ_LATER)
			rg_map_put(pool, &deferred, resource, rg_pool_string(pool, resource));
	}
	return deferred;
}

/* The plan names a whole resource where a change reads all of its instances. */
static bool find_sources(struct analysis *analysis, const Rg__Wire__Plan *wire)
{
	struct rg_pool *pool = analysis->pool;
	struct rg_influences influences = { .deferred = deferred_reads(pool, analysis->plan) };
	/* "ADDRESS ATTRIBUTE", "ADDRESS " for all, and "ADDRESS" for any */
	struct rg_map read = { 0 };

	for (size_t i = 0; i < wire->n_relevant; i++) {
		const Rg__Wire__Relevant *relevant = wire->relevant[i];
		const Rg__Wire__Path *path = relevant->n_path == 1 ? relevant->path[0] : NULL;
		const char *address = rg_wire_text(pool, relevant->address);
		const char *attribute = path && path->n_steps > 0
						? rg_wire_text(pool, path->steps[0]->attribute)
						: "";

		if (!address || !attribute)
			return false;
		rg_map_put(pool, &read, address, analysis);
		rg_map_put(pool, &read, rg_pool_format(pool, "%s %s", address, attribute),
			   analysis);
	}
	for (struct drifted *drifted = analysis->drifted;
	     drifted < analysis->drifted + analysis->count; drifted++) {
		if (drifted->planned && influences.deferred.count > 0) {
			rg_map_put(pool, &influences.undone, drifted->address.resource, drifted);
			if (!analysis->any_source)
				analysis->any_source = drifted;
		}
		if (!is_read(pool, &read, drifted, drifted->address.text) &&
		    !is_read(pool, &read, drifted, drifted->address.resource))
			continue;
		rg_map_put(pool, &influences.sources, drifted->address.resource, drifted);
		analysis->any_source = drifted;
	}
	return !analysis->any_source ||
	       rg_dependents_find(pool, analysis->plan, &influences, &analysis->dependents);
}

static void add(struct analysis *analysis, const char *label, const char *action,
		const struct drifted *own, const struct drifted *source)
{
	json_t *change = rg_json_object(analysis->pool);

	rg_json_append(analysis->changes, change);
	rg_json_put_text(change, "address", label);
	rg_json_put_text(change, "action", action);
	if (own) {
		rg_json_put_list(change, "outside",
				 own->planned ? &own->difference.reverted
					      : &own->difference.drifted);
		rg_json_put_boolean(change, "deleted", own->deleted);
		rg_json_put_boolean(change, "only_outside", own->difference.others.count == 0);
	}
	if (source && !(own && own->difference.others.count == 0))
		rg_json_put_text(change, "follows", source->address.label);
}

static void add_findings(struct analysis *analysis)
{
	const struct rg_plan *plan = analysis->plan;
	struct rg_pool *pool = analysis->pool;

	for (size_t i = 0; i < plan->change_count; i++) {
		const struct rg_change *change = &plan->changes[i];
		const struct drifted *own =
			change->deposed ? NULL
					: rg_map_get(&analysis->by_address, change->address.text);
		const bool by_values = change->effect != RG_DELETE && change->effect != RG_FORGET &&
				       change->effect != RG_NO_OP;
		const struct drifted *source =
			rg_map_get(&analysis->dependents, change->address.resource);

		if (!source && change->effect == RG_READ_LATER)
			source = analysis->any_source;
		add(analysis, change->address.label, rg_effects[change->effect].name,
		    own && own->planned ? own : NULL, by_values ? source : NULL);
	}
	for (size_t i = 0; i < plan->invocations.count; i++)
		add(analysis, plan->invocations.at[i], "invoke", NULL, NULL);
	for (size_t i = 0; i < plan->outputs.count; i++)
		add(analysis, rg_pool_format(pool, "output.%s", plan->outputs.at[i].key),
		    plan->outputs.at[i].value, NULL,
		    rg_text_is(plan->outputs.at[i].value, "update") ? analysis->any_source : NULL);
	for (const struct drifted *drifted = analysis->drifted;
	     drifted < analysis->drifted + analysis->count; drifted++) {
		if (rg_list_has(&plan->flags, "refresh-only"))
			add(analysis, drifted->address.label, "refresh", drifted, NULL);
		else if (!drifted->planned && !drifted->destroyed)
			rg_json_append_text(analysis->left_alone, drifted->address.label);
	}
}

rg_error rg_causes_find(struct rg_pool *pool, const struct rg_plan *plan, json_t **causes)
{
	struct analysis analysis = { pool, plan, .labeller = plan->labeller };
	rg_error problem = RG_OK;
	const Rg__Wire__Plan *wire =
		plan->description ? NULL : rg_message_unpack(pool, plan, &problem);
	struct rg_map planned;

	*causes = plan->description ? plan->description->causes : NULL;
	if (!wire)
		return problem || *causes ? problem : rg_error_of(MALFORMED);
	planned = planned_by_address(pool, wire);
	analysis.drifted = rg_pool_alloc(pool, wire->n_drift, sizeof(*analysis.drifted));
	for (size_t i = 0; i < wire->n_drift; i++)
		if (!read_drift(&analysis, wire->drift[i], &planned))
			return rg_error_of(MALFORMED);
	if (!find_sources(&analysis, wire))
		return rg_error_of(MALFORMED);
	*causes = rg_json_object(pool);
	analysis.changes = rg_json_put_array(*causes, "changes");
	analysis.left_alone = rg_json_put_array(*causes, "left_alone");
	add_findings(&analysis);
	return RG_OK;
}
