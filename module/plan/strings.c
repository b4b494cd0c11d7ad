/* Finds the strings among a plan's values. */
#include <msgpack.h>
#include <string.h>

#include "loader/base/text.h"
#include "module/plan/expressions.h"
#include "module/plan/internal.h"
#include "module/plan/message.h"

struct search {
	void (*visit)(void *context, const struct rg_planned_string *string);
	void *context;
	bool whole;
};

/* NOLINTNEXTLINE(misc-no-recursion): msgpack-c limits the depth. */
static void visit_object(const struct search *search, const msgpack_object *object,
			 struct rg_planned_string string)
{
	struct rg_pool pool = { 0 };

	if (object->type == MSGPACK_OBJECT_STR && object->via.str.size > 0) {
		string.text = rg_expressions_text(&pool, object->via.str.ptr, object->via.str.size);
		search->visit(search->context, &string);
		rg_pool_release(&pool);
	}
	/* A value of any type is a pair of its type, as bytes, and itself. */
	for (size_t i = 0; object->type == MSGPACK_OBJECT_ARRAY && i < object->via.array.size;
	     i++) {
		string.variable =
			object->via.array.ptr->type == MSGPACK_OBJECT_BIN ? string.variable : NULL;
		visit_object(search, &object->via.array.ptr[i], string);
	}
	string.variable = NULL;
	for (size_t i = 0; object->type == MSGPACK_OBJECT_MAP && i < object->via.map.size; i++) {
		/* A key may be a path too, unless it is an attribute's name. */
		if (!string.resource)
			visit_object(search, &object->via.map.ptr[i].key, string);
		visit_object(search, &object->via.map.ptr[i].val, string);
	}
}

static void visit_values(struct search *search, Rg__Wire__Value *const *values, size_t count,
			 struct rg_planned_string string)
{
	for (size_t i = 0; i < count; i++) {
		const ProtobufCBinaryData *bytes = &values[i]->msgpack;
		msgpack_unpacked unpacked;
		size_t used = 0;

		msgpack_unpacked_init(&unpacked);
		string.is_old = i + 1 < count;
		if (bytes->len > 0 &&
		    msgpack_unpack_next(&unpacked, (const char *)bytes->data, bytes->len, &used) ==
			    MSGPACK_UNPACK_SUCCESS)
			visit_object(search, &unpacked.data, string);
		else
			search->whole &= bytes->len == 0;
		msgpack_unpacked_destroy(&unpacked);
	}
}

static void visit_changes(struct search *search, Rg__Wire__Change *const *changes, size_t count,
			  const char *resource)
{
	for (size_t i = 0; i < count; i++)
		visit_values(search, changes[i]->values, changes[i]->n_values,
			     (struct rg_planned_string){ .resource = resource });
}

bool rg_plan_visit_strings(const struct rg_plan *plan,
			   void (*visit)(void *context, const struct rg_planned_string *string),
			   void *context)
{
	struct rg_pool pool = { 0 };
	rg_error problem;
	const Rg__Wire__Plan *wire = rg_message_unpack(&pool, plan, &problem);
	struct search search = { visit, context, wire != NULL };

	for (size_t i = 0; wire && i < wire->n_variables; i++)
		visit_values(&search, wire->variables[i]->values, wire->variables[i]->n_values,
			     (struct rg_planned_string){
				     .variable = rg_wire_text(&pool, wire->variables[i]->name) });
	for (size_t i = 0; wire && i < wire->n_resources; i++)
		visit_changes(&search, wire->resources[i]->change, wire->resources[i]->n_change,
			      rg_wire_text(&pool, wire->resources[i]->address));
	for (size_t i = 0; wire && i < wire->n_outputs; i++)
		visit_changes(&search, wire->outputs[i]->change, wire->outputs[i]->n_change, NULL);
	rg_pool_release(&pool);
	return search.whole;
}

struct state_reader {
	struct search search;
	size_t depth; /* of objects: 2 in a resource, which gives its mode before its instances */
	bool at_mode;
	bool in_data;
};

static int on_open(void *context)
{
	((struct state_reader *)context)->depth++;
	return true;
}

static int on_close(void *context)
{
	struct state_reader *reader = context;

	reader->in_data &= --reader->depth >= 2;
	return true;
}

static int on_text(void *context, const unsigned char *bytes, size_t size)
{
	struct state_reader *reader = context;
	struct rg_pool pool = { 0 };
	const char *text = rg_expressions_text(&pool, (const char *)bytes, size);

	if (reader->in_data)
		reader->search.visit(reader->search.context,
				     &(struct rg_planned_string){ .text = text });
	reader->in_data |= reader->at_mode && rg_text_is(text, "data");
	reader->at_mode = reader->depth == 2 && rg_text_is(text, "mode");
	rg_pool_release(&pool);
	return true;
}

bool rg_plan_visit_data(const struct rg_plan *plan,
			void (*visit)(void *context, const struct rg_planned_string *string),
			void *context)
{
	static const yajl_callbacks callbacks = {
		.yajl_string = on_text,
		.yajl_map_key = on_text,
		.yajl_start_map = on_open,
		.yajl_end_map = on_close,
	};
	struct state_reader reader = { .search = { .visit = visit, .context = context } };

	return rg_state_stream(plan, "tfstate", &callbacks, &reader);
}

/* Ends the reading at a string that holds the text. JSON may spell that with escapes. */
static int lacks_text(void *context, const unsigned char *bytes, size_t size)
{
	const char *const *text = context;

	return !memmem(bytes, size, *text, strlen(*text));
}

bool rg_plan_mentions(const struct rg_plan *plan, const char *text)
{
	static const yajl_callbacks callbacks = {
		.yajl_string = lacks_text,
		.yajl_map_key = lacks_text,
	};

	return memmem(plan->message.data, plan->message.size, text, strlen(text)) ||
	       !rg_state_stream(plan, "tfstate", &callbacks, (void *)&text);
}
