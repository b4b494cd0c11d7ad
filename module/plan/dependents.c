/* Reads from the plan's copy of the state which resources depend on which. */
#include "loader/base/buf.h"
#include "loader/base/text.h"
#include "module/plan/causes.h"
#include "module/plan/internal.h"

/* {"resources": [{"module", "mode", "type", "name", "instances": [{"dependencies": [...]}]}]} */
enum {
	STATE_DEPTH = 1,
	RESOURCE_DEPTH,
	INSTANCE_DEPTH
};

struct reader {
	struct rg_pool *pool;
	const struct rg_influences *influences;
	struct rg_map *dependents;
	size_t depth; /* in objects */
	struct rg_buf keys[INSTANCE_DEPTH + 1];
	struct rg_buf address; /* of the resource so far */
	struct rg_buf text;
	/* Among the dependencies of the instance so far. */
	void *source;
	void *undone;
	struct rg_list deferred;
};

static const char *keep(struct rg_buf *buf, const unsigned char *text, size_t size)
{
	buf->size = 0;
	rg_buf_add(buf, (const char *)text, size);
	return buf->data;
}

static int on_open(void *context)
{
	struct reader *reader = context;

	if (++reader->depth == RESOURCE_DEPTH)
		reader->address.size = 0;
	return true;
}

/*
 * The state has no dependencies for a data source. But those of a resource include the indirect
 * ones, so what a data source waits for is listed beside it.
 */
static void end_instance(struct reader *reader)
{
	struct rg_labeller labeller = { .pool = reader->pool };
	struct rg_address address = { .text = rg_buf_text(&reader->address) };
	void *cause = reader->source;

	if (!cause && reader->deferred.count > 0)
		cause = reader->undone;
	if (cause && rg_address_parse(&labeller, &address)) {
		rg_map_put(reader->pool, reader->dependents, address.resource, cause);
		for (size_t i = 0; i < reader->deferred.count; i++)
			rg_map_put(reader->pool, reader->dependents, reader->deferred.at[i], cause);
	}
	reader->source = reader->undone = NULL;
	reader->deferred = (struct rg_list){ 0 };
}

static int on_close(void *context)
{
	struct reader *reader = context;

	if (reader->depth-- == INSTANCE_DEPTH)
		end_instance(reader);
	return true;
}

static int on_key(void *context, const unsigned char *key, size_t size)
{
	struct reader *reader = context;

	if (reader->depth <= INSTANCE_DEPTH)
		keep(&reader->keys[reader->depth], key, size);
	return true;
}

static void note_dependency(struct reader *reader, const char *dependency)
{
	void *source = rg_map_get(&reader->influences->sources, dependency);
	void *undone = rg_map_get(&reader->influences->undone, dependency);
	const char *deferred = rg_map_get(&reader->influences->deferred, dependency);

	if (source)
		reader->source = source;
	if (undone)
		reader->undone = undone;
	if (deferred)
		rg_list_add(reader->pool, &reader->deferred, deferred);
}

static int on_string(void *context, const unsigned char *text, size_t size)
{
	struct reader *reader = context;
	const char *key = reader->depth <= INSTANCE_DEPTH ? reader->keys[reader->depth].data : NULL;

	if (!rg_text_is(reader->keys[STATE_DEPTH].data, "resources"))
		return true;
	if (reader->depth == INSTANCE_DEPTH && rg_text_is(key, "dependencies"))
		note_dependency(reader, keep(&reader->text, text, size));
	if (reader->depth == RESOURCE_DEPTH &&
	    (rg_text_is(key, "module") || rg_text_is(key, "type") || rg_text_is(key, "name") ||
	     (rg_text_is(key, "mode") && rg_text_is(keep(&reader->text, text, size), "data")))) {
		rg_buf_add(&reader->address, ".", reader->address.size > 0);
		rg_buf_add(&reader->address, (const char *)text, size);
	}
	return true;
}

/* From the state before the refresh, which still has what was deleted outside. */
bool rg_dependents_find(struct rg_pool *pool, const struct rg_plan *plan,
			const struct rg_influences *influences, struct rg_map *dependents)
{
	static const yajl_callbacks callbacks = {
		.yajl_string = on_string,
		.yajl_start_map = on_open,
		.yajl_map_key = on_key,
		.yajl_end_map = on_close,
	};
	struct reader reader = { pool, influences, dependents, .address = { .pool = pool },
				 .text = { .pool = pool } };

	for (size_t i = 0; i < RG_COUNT(reader.keys); i++)
		reader.keys[i].pool = pool;
	return rg_state_stream(plan, "tfstate-prev", &callbacks, &reader);
}
