#include "loader/base/sieve.h"

#include <string.h>

#include "loader/base/stream.h"
#include "loader/base/text.h"

#define MAX_DEPTH 2048 /* as in jansson */

/* An open object that is kept. */
struct level {
	const struct level *outer;
	json_t *object;
	const char *prefix; /* its path, with a dot at the end unless it is the root */
	unsigned depth;
};

struct sieve {
	struct rg_pool *pool;
	const char *const *paths;
	const struct level *level;
	unsigned depth;
	const char *key; /* of the next value, if that is wanted */
	yajl_handle parser;
	json_t *root;
	size_t end; /* of the root */
	const char *problem;
};

static bool is_wanted(const struct sieve *sieve, const char *key, size_t size)
{
	const char *prefix = sieve->level->prefix;
	const size_t skipped = strlen(prefix);

	for (const char *const *path = sieve->paths; *path; path++)
		if (strncmp(*path, prefix, skipped) == 0 && strcspn(*path + skipped, ".") == size &&
		    memcmp(*path + skipped, key, size) == 0)
			return true;
	return false;
}

static int on_key(void *context, const unsigned char *bytes, size_t size)
{
	struct sieve *sieve = context;
	const char *key = (const char *)bytes;

	if (!sieve->level || sieve->level->depth != sieve->depth || !is_wanted(sieve, key, size))
		return true;
	sieve->key = rg_pool_copy(sieve->pool, key, size);
	if (json_object_get(sieve->level->object, sieve->key))
		sieve->problem = rg_pool_format(sieve->pool, "has a duplicate key, %s%s",
						sieve->level->prefix, sieve->key);
	return !sieve->problem;
}

static int keep(struct sieve *sieve, json_t *value)
{
	rg_json_put(sieve->level->object, sieve->key, value);
	sieve->key = NULL;
	return true;
}

static int on_null(void *context)
{
	struct sieve *sieve = context;

	return !sieve->key || keep(sieve, json_null());
}

static int on_boolean(void *context, int truth)
{
	struct sieve *sieve = context;

	return !sieve->key || keep(sieve, json_boolean(truth));
}

static int on_number(void *context, const char *text, size_t size)
{
	struct sieve *sieve = context;
	json_t *number;

	if (!sieve->key)
		return true;
	number = rg_json_adopt(sieve->pool, json_loadb(text, size, JSON_DECODE_ANY, NULL));
	return keep(sieve, json_is_integer(number) ? json_incref(number) : json_null());
}

static int on_string(void *context, const unsigned char *text, size_t size)
{
	struct sieve *sieve = context;

	return !sieve->key || keep(sieve, json_stringn_nocheck((const char *)text, size));
}

static int on_array(void *context)
{
	struct sieve *sieve = context;

	return ++sieve->depth <= MAX_DEPTH && on_null(sieve);
}

static int on_object(void *context)
{
	struct sieve *sieve = context;
	struct level *level;

	if (++sieve->depth > 1 && !sieve->key)
		return sieve->depth <= MAX_DEPTH;
	level = rg_pool_alloc(sieve->pool, 1, sizeof(*level));
	*level = (struct level){ sieve->level, json_object(), "", sieve->depth };
	if (!level->object)
		rg_pool_exhausted();
	if (sieve->key) {
		level->prefix =
			rg_pool_format(sieve->pool, "%s%s.", sieve->level->prefix, sieve->key);
		keep(sieve, level->object);
	} else {
		sieve->root = rg_json_adopt(sieve->pool, level->object);
	}
	sieve->level = level;
	return true;
}

static int on_close(void *context)
{
	struct sieve *sieve = context;

	if (sieve->level && sieve->level->depth == sieve->depth)
		sieve->level = sieve->level->outer;
	if (--sieve->depth == 0)
		sieve->end = yajl_get_bytes_consumed(sieve->parser);
	return true;
}

json_t *rg_sieve_json(struct rg_pool *pool, const char *data, size_t size, const char *const *paths,
		      const char **problem)
{
	static const yajl_callbacks callbacks = {
		.yajl_null = on_null,
		.yajl_boolean = on_boolean,
		.yajl_number = on_number,
		.yajl_string = on_string,
		.yajl_start_map = on_object,
		.yajl_map_key = on_key,
		.yajl_end_map = on_close,
		.yajl_start_array = on_array,
		.yajl_end_array = on_close,
	};
	struct sieve sieve = { .pool = pool, .paths = paths };
	yajl_handle parser = rg_stream_open(&callbacks, &sieve);
	yajl_status status;
	size_t reached;

	sieve.parser = parser;
	status = yajl_parse(parser, (const unsigned char *)data, size);
	reached = yajl_get_bytes_consumed(parser);
	if (status == yajl_status_ok)
		status = yajl_complete_parse(parser);
	yajl_free(parser);
	/* yajl passes over a last string that is never closed. */
	if (sieve.root && sieve.end + strspn(data + sieve.end, RG_BLANKS) != size)
		status = yajl_status_error;
	if (sieve.problem)
		*problem = sieve.problem;
	else if (status != yajl_status_ok)
		*problem = rg_pool_format(pool, "is not valid JSON (byte %zu)", reached);
	else if (!sieve.root)
		*problem = "is not a JSON object";
	return status == yajl_status_ok ? sieve.root : NULL;
}
