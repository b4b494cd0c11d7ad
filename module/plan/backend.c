#include "module/plan/backend.h"

#include <inttypes.h>
#include <msgpack.h>

#include "module/terraform/settings.h"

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

bool rg_backend_unpack(struct rg_pool *pool, const char *data, size_t size,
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
