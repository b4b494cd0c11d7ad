#include "module/plan/message.h"

#include <inttypes.h>
#include <msgpack.h>
#include <stdlib.h>
#include <string.h>

#include "loader/base/text.h"
#include "module/plan/causes.h"
#include "module/plan/internal.h"
#include "module/terraform/backend.h"

#define FORMAT 3
#define MAX_DECODED (1024 * RG_MIB) /* two bytes on the wire can cost a hundred in memory */
#define MAX_DECODED_PATH RG_MIB
#define BLOCK_OVERHEAD 32

#define MALFORMED "has a change that is malformed"
#define UNKNOWN "has an action that this runnergate does not know" RG_UPGRADE_HINT

/* By their numbers on the wire. The two products gave 9 different meanings. */
static const enum rg_effect effects[RG_PRODUCTS][11] = {
	[RG_TERRAFORM] = { RG_NO_OP, RG_CREATE, RG_READ_LATER, RG_UPDATE, RG_EFFECTS, RG_DELETE,
			   RG_DELETE_CREATE, RG_CREATE_DELETE, RG_FORGET, RG_CREATE_FORGET,
			   RG_EFFECTS },
	[RG_TOFU] = { RG_NO_OP, RG_CREATE, RG_READ_LATER, RG_UPDATE, RG_EFFECTS, RG_DELETE,
		      RG_DELETE_CREATE, RG_CREATE_DELETE, RG_FORGET, RG_OPEN, RG_FORGET_CREATE },
};

/*
 * A reason changes nothing that happens, so one that is not known is left out. OpenTofu's 14 to 16
 * stay out, because adding one would change the summary that existing seals hold.
 */
static const char *const reasons[] = {
	[1] = "replace_because_tainted",
	[2] = "replace_by_request",
	[3] = "replace_because_cannot_update",
	[4] = "delete_because_no_resource_config",
	[5] = "delete_because_wrong_repetition",
	[6] = "delete_because_count_index",
	[7] = "delete_because_each_key",
	[8] = "delete_because_no_module",
	[9] = "replace_by_triggers",
	[10] = "read_because_config_unknown",
	[11] = "read_because_dependency_pending",
	[12] = "delete_because_no_move_target",
	[13] = "read_because_check_nested",
};

struct budget {
	struct rg_pool *pool;
	size_t left;
	bool spent;
};

static void *allocate(void *context, size_t size)
{
	struct budget *budget = context;

	budget->spent = budget->spent || size + BLOCK_OVERHEAD > budget->left;
	if (budget->spent)
		return NULL;
	budget->left -= size + BLOCK_OVERHEAD;
	return rg_pool_alloc(budget->pool, size, 1);
}

static void leave_to_pool(void *context, void *memory)
{
	(void)context, (void)memory;
}

const char *rg_wire_text(struct rg_pool *pool, ProtobufCBinaryData bytes)
{
	if (bytes.len == 0)
		return "";
	return memchr(bytes.data, '\0', bytes.len)
		       ? NULL
		       : rg_pool_copy(pool, (const char *)bytes.data, bytes.len);
}

enum rg_effect rg_wire_effect(const struct rg_plan *plan, const Rg__Wire__Change *change)
{
	return change->action < RG_COUNT(effects[0]) ? effects[plan->product][change->action]
						     : RG_EFFECTS;
}

struct rg_bytes rg_wire_value(const Rg__Wire__Change *change, size_t index)
{
	const ProtobufCBinaryData *value = &change->values[index]->msgpack;

	return (struct rg_bytes){ value->data, value->len };
}

/* Only the first step is the schema's: a deeper one may be a map's key, which is a value. */
static void decode_attributes(struct rg_pool *pool, struct rg_change *change,
			      const Rg__Wire__Resource *wire)
{
	enum {
		MAX_ATTRIBUTES = 32
	};

	for (size_t i = 0; i < wire->n_replace_paths && change->attributes.count < MAX_ATTRIBUTES;
	     i++) {
		const Rg__Wire__Path *path = wire->replace_paths[i];
		const char *name =
			path->n_steps ? rg_wire_text(pool, path->steps[0]->attribute) : NULL;

		if (rg_identifier_is_valid(name) && !rg_list_has(&change->attributes, name))
			rg_list_add(pool, &change->attributes, name);
	}
	rg_list_sort(&change->attributes);
}

static int compare_bytes(const void *left, const void *right)
{
	const ProtobufCBinaryData *a = left;
	const ProtobufCBinaryData *b = right;

	if (a->len != b->len)
		return a->len < b->len ? -1 : 1;
	return a->len > 0 ? memcmp(a->data, b->data, a->len) : 0;
}

/* A path without an attribute stands for the whole resource. */
static void remark(struct rg_pool *pool, ProtobufCBinaryData bytes, struct rg_modification *values)
{
	struct rg_pool scratch = { 0 };
	struct budget budget = { .pool = &scratch, .left = MAX_DECODED_PATH };
	ProtobufCAllocator allocator = { allocate, leave_to_pool, &budget };
	const Rg__Wire__Path *path = rg__wire__path__unpack(&allocator, bytes.len, bytes.data);
	const char *name =
		path && path->n_steps > 0 ? rg_wire_text(pool, path->steps[0]->attribute) : NULL;

	if (rg_identifier_is_valid(name))
		rg_map_put(pool, &values->remarked, name, values);
	else
		values->all_remarked = true;
	rg_pool_release(&scratch);
}

/* Of the `paths` that `others` lacks. Sorts those, since Terraform lists them in any order. */
static void find_remarked(struct rg_pool *pool, const ProtobufCBinaryData *paths, size_t count,
			  ProtobufCBinaryData *others, size_t other_count,
			  struct rg_modification *values)
{
	if (other_count > 1)
		qsort(others, other_count, sizeof(*others), compare_bytes);
	for (size_t i = 0; i < count; i++)
		if (other_count == 0 ||
		    !bsearch(&paths[i], others, other_count, sizeof(*others), compare_bytes))
			remark(pool, paths[i], values);
}

/* Values that cannot be compared do not refuse the plan: its summary says so instead. */
static bool decode_changed(struct rg_pool *pool, const Rg__Wire__Change *wire,
			   struct rg_pairs *changed)
{
	struct rg_pool scratch = { 0 };
	struct rg_modification values;
	bool compared;

	if (wire->n_values != 2)
		return false;
	values = (struct rg_modification){ .before = rg_wire_value(wire, 0),
					   .after = rg_wire_value(wire, 1) };
	find_remarked(&scratch, wire->sensitive_before, wire->n_sensitive_before,
		      wire->sensitive_after, wire->n_sensitive_after, &values);
	find_remarked(&scratch, wire->sensitive_after, wire->n_sensitive_after,
		      wire->sensitive_before, wire->n_sensitive_before, &values);
	compared = rg_values_name_changes(pool, &values, changed);
	rg_pool_release(&scratch);
	return compared;
}

static rg_error decode_resource(struct rg_pool *pool, struct rg_plan *plan,
				const Rg__Wire__Resource *wire)
{
	struct rg_change change = { .deposed = wire->deposed.len > 0 };

	if (wire->n_change != 1)
		return rg_error_of(MALFORMED);
	change.effect = rg_wire_effect(plan, wire->change[0]);
	if (change.effect == RG_EFFECTS)
		return rg_error_of(UNKNOWN);
	change.imports = wire->change[0]->n_importing > 0;
	plan->counts[change.effect]++;
	if (!rg_effects[change.effect].verb && !change.imports && wire->previous.len == 0)
		return RG_OK;
	change.address.text = rg_wire_text(pool, wire->address);
	change.previous.text = rg_wire_text(pool, wire->previous);
	if (!change.address.text || !change.previous.text)
		return rg_error_of(MALFORMED);
	if (!*change.previous.text || rg_text_is(change.previous.text, change.address.text))
		change.previous.text = NULL;
	change.reason = wire->reason < RG_COUNT(reasons) ? reasons[wire->reason] : NULL;
	decode_attributes(pool, &change, wire);
	change.compared = rg_effect_modifies(change.effect) &&
			  decode_changed(pool, wire->change[0], &change.changed);
	if (rg_effects[change.effect].verb || change.imports || change.previous.text)
		*RG_APPEND(pool, plan->changes, plan->change_count) = change;
	return RG_OK;
}

static int compare_changes(const void *left, const void *right)
{
	const struct rg_change *a = left;
	const struct rg_change *b = right;
	int order = (int)a->effect - (int)b->effect;

	if (order == 0)
		order = strverscmp(a->address.text, b->address.text);
	return order != 0 ? order : (int)a->deposed - (int)b->deposed;
}

/* Dropping a data source from the state destroys nothing; `show -json` leaves it out too. */
static bool label_changes(struct rg_labeller *labeller, struct rg_plan *plan)
{
	size_t kept = 0;

	if (plan->change_count > 1)
		qsort(plan->changes, plan->change_count, sizeof(*plan->changes), compare_changes);
	for (size_t i = 0; i < plan->change_count; i++) {
		struct rg_change *change = &plan->changes[i];

		if (!rg_address_parse(labeller, &change->address) ||
		    (change->previous.text && !rg_address_parse(labeller, &change->previous)))
			return false;
		if (change->address.is_data && change->effect == RG_DELETE)
			plan->counts[RG_DELETE]--;
		else
			plan->changes[kept++] = *change;
	}
	plan->change_count = kept;
	return true;
}

static rg_error decode_output(struct rg_pool *pool, struct rg_plan *plan,
			      const Rg__Wire__Output *wire)
{
	const char *name = rg_wire_text(pool, wire->name);
	enum rg_effect effect;

	if (wire->n_change != 1 || !rg_identifier_is_valid(name))
		return rg_error_of(MALFORMED);
	effect = rg_wire_effect(plan, wire->change[0]);
	if (effect == RG_EFFECTS)
		return rg_error_of(UNKNOWN);
	if (effect != RG_NO_OP)
		rg_pairs_add(pool, &plan->outputs, name, rg_effects[effect].name);
	return RG_OK;
}

static rg_error decode_invocation(struct rg_labeller *labeller, struct rg_plan *plan,
				  const Rg__Wire__Invocation *wire)
{
	struct rg_address address = { .text = rg_wire_text(labeller->pool, wire->address) };

	if (!rg_address_parse(labeller, &address))
		return rg_error_of(MALFORMED);
	rg_list_add(labeller->pool, &plan->invocations, address.label);
	return RG_OK;
}

static rg_error decode_changes(struct rg_pool *pool, struct rg_plan *plan,
			       const Rg__Wire__Plan *wire)
{
	rg_error problem = RG_OK;

	plan->labeller.pool = pool;
	for (size_t i = 0; !problem && i < wire->n_resources; i++)
		problem = decode_resource(pool, plan, wire->resources[i]);
	if (!problem && !label_changes(&plan->labeller, plan))
		problem = rg_error_of(MALFORMED);
	for (size_t i = 0; !problem && i < wire->n_outputs; i++)
		problem = decode_output(pool, plan, wire->outputs[i]);
	for (size_t i = 0; !problem && i < wire->n_invocations; i++)
		problem = decode_invocation(&plan->labeller, plan, wire->invocations[i]);
	return problem;
}

/* NULL unless it is a string without NUL. */
static const char *text_of(struct rg_pool *pool, const msgpack_object *object)
{
	const msgpack_object_str *text = &object->via.str;

	if (object->type != MSGPACK_OBJECT_STR)
		return NULL;
	if (text->size == 0)
		return "";
	return memchr(text->ptr, '\0', text->size) ? NULL
						   : rg_pool_copy(pool, text->ptr, text->size);
}

static const char *scalar_of(struct rg_pool *pool, const msgpack_object *object)
{
	switch (object->type) {
	case MSGPACK_OBJECT_NIL:
		return "";
	case MSGPACK_OBJECT_BOOLEAN:
		return object->via.boolean ? "true" : "false";
	case MSGPACK_OBJECT_POSITIVE_INTEGER:
	case MSGPACK_OBJECT_NEGATIVE_INTEGER:
		return rg_pool_format(pool, "%" PRId64, object->via.i64);
	case MSGPACK_OBJECT_FLOAT64:
		return rg_pool_format(pool, "%g", object->via.f64);
	default:
		return text_of(pool, object);
	}
}

/* NOLINTNEXTLINE(misc-no-recursion): the depth is limited. */
static bool flatten(struct rg_pool *pool, const char *name, const msgpack_object *object,
		    unsigned depth, struct rg_pairs *settings)
{
	bool valid = depth <= RG_MAX_SETTINGS_DEPTH && strlen(name) <= RG_MAX_SETTINGS_KEY;
	const char *text;

	if (object->type == MSGPACK_OBJECT_MAP) {
		for (size_t i = 0; valid && i < object->via.map.size; i++) {
			text = text_of(pool, &object->via.map.ptr[i].key);
			valid = text && flatten(pool, rg_settings_join(pool, name, text),
						&object->via.map.ptr[i].val, depth + 1, settings);
		}
		return valid;
	}
	if (object->type == MSGPACK_OBJECT_ARRAY) {
		for (size_t i = 0; valid && i < object->via.array.size; i++)
			valid = flatten(pool, name, &object->via.array.ptr[i], depth + 1, settings);
		return valid;
	}
	text = scalar_of(pool, object);
	if (text && *text)
		rg_pairs_add(pool, settings, name, text);
	return valid && text;
}

/* A backend's settings are MessagePack. Adds them as rg_settings_from_json would. */
static bool unpack_settings(struct rg_pool *pool, const char *data, size_t size,
			    struct rg_pairs *settings)
{
	msgpack_unpacked unpacked;
	size_t used = 0;
	bool valid;

	if (size == 0 || size > RG_MAX_SETTINGS_SIZE)
		return false;
	msgpack_unpacked_init(&unpacked);
	valid = msgpack_unpack_next(&unpacked, data, size, &used) == MSGPACK_UNPACK_SUCCESS &&
		used == size && flatten(pool, "", &unpacked.data, 0, settings);
	msgpack_unpacked_destroy(&unpacked);
	return valid;
}

enum {
	NORMAL_MODE,
	DESTROY_MODE,
	REFRESH_ONLY_MODE
};

/* Terraform has said whether a plan is complete since 1.8. OpenTofu does not say. */
static bool says_incomplete(const struct rg_plan *plan, const Rg__Wire__Plan *wire)
{
	return plan->product == RG_TERRAFORM && strverscmp(plan->version, "1.8") >= 0 &&
	       !wire->complete;
}

static void decode_flags(struct rg_pool *pool, struct rg_plan *plan, const Rg__Wire__Plan *wire)
{
	const bool targeted = wire->n_targets > 0 || wire->n_excludes > 0;
	const bool invoke = wire->n_invoke_targets > 0;
	const struct {
		const char *name;
		bool raised;
	} flags[] = {
		{ "errored", wire->errored },
		{ "destroy", wire->mode == DESTROY_MODE },
		/* An -invoke plan has this mode too, and runs code. */
		{ "refresh-only", wire->mode == REFRESH_ONLY_MODE && !invoke },
		{ "invoke", invoke },
		{ "targeted", targeted },
		{ "incomplete", wire->n_deferred > 0 || wire->n_deferred_invocations > 0 ||
					(says_incomplete(plan, wire) && !targeted && !invoke) },
	};

	for (size_t i = 0; i < RG_COUNT(flags); i++)
		if (flags[i].raised)
			rg_list_add(pool, &plan->flags, flags[i].name);
}

static bool add_name(struct rg_pool *pool, struct rg_list *names, ProtobufCBinaryData bytes)
{
	rg_list_add(pool, names, rg_wire_text(pool, bytes));
	return rg_identifier_is_valid(names->at[names->count - 1]);
}

static bool decode_variables(struct rg_pool *pool, struct rg_plan *plan, const Rg__Wire__Plan *wire)
{
	const bool tofu = plan->product == RG_TOFU;
	const ProtobufCBinaryData *ephemeral = tofu ? wire->tofu_ephemeral : wire->ephemeral;
	bool valid = true;

	for (size_t i = 0; valid && i < wire->n_variables; i++)
		valid = add_name(pool, &plan->variables, wire->variables[i]->name);
	for (size_t i = 0; valid && i < (tofu ? wire->n_tofu_ephemeral : wire->n_ephemeral); i++)
		valid = add_name(pool, &plan->ephemeral, ephemeral[i]);
	return valid;
}

static rg_error decode_backend(struct rg_pool *pool, struct rg_plan *plan,
			       const Rg__Wire__Plan *wire)
{
	const Rg__Wire__Backend *backend = wire->n_backend == 1 ? wire->backend[0] : NULL;

	if (wire->n_state_store > 0)
		return rg_error_of(
			"keeps its state in a state_store, which runnergate cannot check; use a "
			"backend");
	if (!backend || backend->n_settings != 1)
		return rg_error_of("does not name exactly one backend");
	plan->backend = rg_wire_text(pool, backend->type);
	plan->workspace = rg_wire_text(pool, backend->workspace);
	if (!rg_identifier_is_valid(plan->backend) || !plan->workspace ||
	    !unpack_settings(pool, (const char *)backend->settings[0]->msgpack.data,
			     backend->settings[0]->msgpack.len, &plan->settings))
		return rg_error_of("has a backend that cannot be read");
	return RG_OK;
}

static rg_error decode(struct rg_pool *pool, struct rg_plan *plan, const Rg__Wire__Plan *wire)
{
	rg_error problem;

	plan->version = rg_wire_text(pool, wire->version);
	if (wire->format != FORMAT || wire->mode > REFRESH_ONLY_MODE)
		return rg_error_of("has a format or a mode that this runnergate does not "
				   "know" RG_UPGRADE_HINT);
	if (!plan->version || !rg_text_made_of(plan->version, RG_ALPHANUMERIC ".+-") ||
	    !decode_variables(pool, plan, wire))
		return rg_error_of("has a malformed version or variable name");
	if (strverscmp(plan->version, "1.0") < 0)
		return rg_error_of("was made by a Terraform older than 1.0, whose plans runnergate "
				   "cannot read");
	if (wire->execution_graph.len > 0)
		return rg_error_of(
			"was made by OpenTofu's experimental runtime, which applies a graph that "
			"runnergate cannot read; unset TOFU_X_EXPERIMENTAL_RUNTIME");
	plan->drifted = wire->n_drift;
	decode_flags(pool, plan, wire);
	problem = decode_backend(pool, plan, wire);
	return problem ? problem : decode_changes(pool, plan, wire);
}

const Rg__Wire__Plan *rg_message_unpack(struct rg_pool *pool, const struct rg_plan *plan,
					rg_error *problem)
{
	struct budget budget = { .pool = pool, .left = MAX_DECODED };
	ProtobufCAllocator allocator = { allocate, leave_to_pool, &budget };
	const Rg__Wire__Plan *wire = rg__wire__plan__unpack(&allocator, plan->message.size,
							    (const uint8_t *)plan->message.data);

	if (!wire)
		*problem = budget.spent
				   ? rg_error_of("takes more than the limit of 1 GiB to decode")
				   : rg_error_of("is damaged: its changes cannot be decoded");
	return wire;
}

rg_error rg_message_decode(struct rg_pool *pool, struct rg_plan *plan)
{
	struct rg_pool scratch = { 0 };
	rg_error problem = RG_OK;
	const Rg__Wire__Plan *wire = rg_message_unpack(&scratch, plan, &problem);

	if (wire)
		problem = decode(pool, plan, wire);
	rg_pool_release(&scratch);
	return problem;
}
