/* Compares a resource's values, which never leave this file: only attribute names do. */
#include <msgpack.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "module/plan/address.h"
#include "module/plan/causes.h"

enum {
	DRIFTED = 1,
	REVERTED = 2,
	OTHER = 4
};
/* A value before the refresh, after it, and as planned. */
enum {
	RECORDED,
	FOUND,
	PLANNED,
	STAGES
};

struct stages {
	const msgpack_object *at[STAGES];
};

static const msgpack_object nil = { .type = MSGPACK_OBJECT_NIL };

static size_t size_of(const msgpack_object *value, msgpack_object_type type)
{
	if (value->type != type)
		return 0;
	return type == MSGPACK_OBJECT_MAP ? value->via.map.size : value->via.array.size;
}

static bool is_map_or_nil(const msgpack_object *value)
{
	return value->type == MSGPACK_OBJECT_MAP || value->type == MSGPACK_OBJECT_NIL;
}

static bool is_empty(const msgpack_object *value)
{
	return value->type == MSGPACK_OBJECT_NIL ||
	       (value->type == MSGPACK_OBJECT_STR && value->via.str.size == 0) ||
	       (value->type == MSGPACK_OBJECT_ARRAY && value->via.array.size == 0) ||
	       (value->type == MSGPACK_OBJECT_MAP && value->via.map.size == 0);
}

static bool differ(const msgpack_object *a, const msgpack_object *b)
{
	return !(is_empty(a) && is_empty(b)) && b->type != MSGPACK_OBJECT_EXT &&
	       !msgpack_object_equal(*a, *b);
}

/* msgpack-c leaves an empty string without a pointer. */
static const char *bytes_of(const msgpack_object *string)
{
	return string->via.str.size > 0 ? string->via.str.ptr : "";
}

static int compare_keys(const void *left, const void *right)
{
	const msgpack_object *a = left;
	const msgpack_object *b = right;
	int order;

	if (a->type != MSGPACK_OBJECT_STR || b->type != MSGPACK_OBJECT_STR)
		return 1;
	order = memcmp(bytes_of(a), bytes_of(b), MIN(a->via.str.size, b->via.str.size));
	return order != 0
		       ? order
		       : (a->via.str.size > b->via.str.size) - (a->via.str.size < b->via.str.size);
}

/* Terraform writes keys in order. NULL if it is absent. */
static const msgpack_object *look_up(const msgpack_object *map, const msgpack_object *key)
{
	const size_t size = size_of(map, MSGPACK_OBJECT_MAP);
	const msgpack_object_kv *found =
		size > 0 ? bsearch(key, map->via.map.ptr, size, sizeof(*found), compare_keys)
			 : NULL;

	return found ? &found->val : NULL;
}

/* False if an earlier stage has the key too, so that each key is visited once. */
static bool descend(const struct stages *outer, size_t stage, const msgpack_object *key,
		    struct stages *inner)
{
	for (size_t i = 0; i < STAGES; i++) {
		const msgpack_object *value = look_up(outer->at[i], key);

		if (value && i < stage)
			return false;
		inner->at[i] = value ? value : &nil;
	}
	return true;
}

static bool are_alike_lists(const struct stages *values)
{
	const size_t size = size_of(values->at[0], MSGPACK_OBJECT_ARRAY);

	return size > 0 && size == size_of(values->at[1], MSGPACK_OBJECT_ARRAY) &&
	       size == size_of(values->at[2], MSGPACK_OBJECT_ARRAY);
}

/*
 * Down to the leaves, so that a tag added outside is not blamed for another that the code changes.
 * NOLINTNEXTLINE(misc-no-recursion): msgpack-c limits the depth. */
static unsigned classify(const struct stages *values)
{
	struct stages inner;
	unsigned found = 0;

	if (are_alike_lists(values)) {
		for (size_t i = 0; i < values->at[0]->via.array.size; i++) {
			for (size_t stage = 0; stage < STAGES; stage++)
				inner.at[stage] = &values->at[stage]->via.array.ptr[i];
			found |= classify(&inner);
		}
	} else if (is_map_or_nil(values->at[0]) && is_map_or_nil(values->at[1]) &&
		   is_map_or_nil(values->at[2])) {
		for (size_t stage = 0; stage < STAGES; stage++)
			for (size_t i = 0; i < size_of(values->at[stage], MSGPACK_OBJECT_MAP); i++)
				if (descend(values, stage, &values->at[stage]->via.map.ptr[i].key,
					    &inner))
					found |= classify(&inner);
	} else {
		found = differ(values->at[RECORDED], values->at[FOUND]) ? DRIFTED : 0;
		if (differ(values->at[FOUND], values->at[PLANNED]))
			found |= found ? REVERTED : OTHER;
	}
	return found;
}

static bool list_attributes(struct rg_pool *pool, const struct stages *values,
			    struct rg_changed_attributes *difference)
{
	struct rg_list *const lists[] = { &difference->drifted, &difference->reverted,
					  &difference->others };
	const msgpack_object *attributes = values->at[FOUND];
	struct stages inner;

	for (size_t i = 0; i < size_of(attributes, MSGPACK_OBJECT_MAP); i++) {
		const msgpack_object *key = &attributes->via.map.ptr[i].key;
		const char *name = key->type == MSGPACK_OBJECT_STR
					   ? rg_pool_copy(pool, bytes_of(key), key->via.str.size)
					   : NULL;
		const unsigned found = descend(values, 0, key, &inner) ? classify(&inner) : 0;

		if (!rg_identifier_is_valid(name))
			return false;
		for (size_t bit = 0; bit < RG_COUNT(lists); bit++)
			if (found & 1U << bit)
				rg_list_add(pool, lists[bit], name);
	}
	return true;
}

bool rg_values_compare(struct rg_pool *pool, const struct rg_values *packed,
		       struct rg_changed_attributes *difference)
{
	const struct rg_bytes bytes[STAGES] = { packed->recorded, packed->found, packed->planned };
	msgpack_unpacked unpacked[STAGES];
	struct stages values;
	bool valid = true;

	*difference = (struct rg_changed_attributes){ 0 };
	for (size_t i = 0; i < STAGES; i++) {
		size_t used = 0;

		msgpack_unpacked_init(&unpacked[i]);
		valid = valid && bytes[i].size > 0 &&
			msgpack_unpack_next(&unpacked[i], (const char *)bytes[i].data,
					    bytes[i].size, &used) == MSGPACK_UNPACK_SUCCESS;
		values.at[i] = &unpacked[i].data;
	}
	valid = valid && list_attributes(pool, &values, difference);
	for (size_t i = 0; i < STAGES; i++)
		msgpack_unpacked_destroy(&unpacked[i]);
	return valid;
}

/*
 * The rest reads MessagePack in place. msgpack-c gives up at 32 levels, which a firewall's rules
 * can reach, and one deep attribute must not hide the others from an approver.
 */
struct token {
	struct rg_bytes whole; /* without the values that it contains */
	struct rg_bytes payload;
	msgpack_object_type type; /* a map, an array, a string, an extension, or else nil */
	uint64_t children;
};

/* A format has a count in the next `width` bytes, or else in the `mask` of its first byte. */
static const struct format {
	unsigned char last; /* of the first bytes that it has, which follow the previous format's */
	unsigned char mask, width;
	unsigned char fixed; /* bytes that it has besides */
	msgpack_object_type type;
} formats[] = {
	{ 0x7f, 0, 0, 0, MSGPACK_OBJECT_NIL },	  { 0x8f, 15, 0, 0, MSGPACK_OBJECT_MAP },
	{ 0x9f, 15, 0, 0, MSGPACK_OBJECT_ARRAY }, { 0xbf, 31, 0, 0, MSGPACK_OBJECT_STR },
	{ 0xc3, 0, 0, 0, MSGPACK_OBJECT_NIL },	  { 0xc4, 0, 1, 0, MSGPACK_OBJECT_NIL },
	{ 0xc5, 0, 2, 0, MSGPACK_OBJECT_NIL },	  { 0xc6, 0, 4, 0, MSGPACK_OBJECT_NIL },
	{ 0xc7, 0, 1, 1, MSGPACK_OBJECT_EXT },	  { 0xc8, 0, 2, 1, MSGPACK_OBJECT_EXT },
	{ 0xc9, 0, 4, 1, MSGPACK_OBJECT_EXT },	  { 0xca, 0, 0, 4, MSGPACK_OBJECT_NIL },
	{ 0xcb, 0, 0, 8, MSGPACK_OBJECT_NIL },	  { 0xcc, 0, 0, 1, MSGPACK_OBJECT_NIL },
	{ 0xcd, 0, 0, 2, MSGPACK_OBJECT_NIL },	  { 0xce, 0, 0, 4, MSGPACK_OBJECT_NIL },
	{ 0xcf, 0, 0, 8, MSGPACK_OBJECT_NIL },	  { 0xd0, 0, 0, 1, MSGPACK_OBJECT_NIL },
	{ 0xd1, 0, 0, 2, MSGPACK_OBJECT_NIL },	  { 0xd2, 0, 0, 4, MSGPACK_OBJECT_NIL },
	{ 0xd3, 0, 0, 8, MSGPACK_OBJECT_NIL },	  { 0xd4, 0, 0, 2, MSGPACK_OBJECT_EXT },
	{ 0xd5, 0, 0, 3, MSGPACK_OBJECT_EXT },	  { 0xd6, 0, 0, 5, MSGPACK_OBJECT_EXT },
	{ 0xd7, 0, 0, 9, MSGPACK_OBJECT_EXT },	  { 0xd8, 0, 0, 17, MSGPACK_OBJECT_EXT },
	{ 0xd9, 0, 1, 0, MSGPACK_OBJECT_STR },	  { 0xda, 0, 2, 0, MSGPACK_OBJECT_STR },
	{ 0xdb, 0, 4, 0, MSGPACK_OBJECT_STR },	  { 0xdc, 0, 2, 0, MSGPACK_OBJECT_ARRAY },
	{ 0xdd, 0, 4, 0, MSGPACK_OBJECT_ARRAY },  { 0xde, 0, 2, 0, MSGPACK_OBJECT_MAP },
	{ 0xdf, 0, 4, 0, MSGPACK_OBJECT_MAP },	  { 0xff, 0, 0, 0, MSGPACK_OBJECT_NIL },
};

/* Takes the token from the front of `rest`. False if that ends too soon. */
static bool take_token(struct rg_bytes *rest, struct token *token)
{
	const struct format *format = formats;
	uint64_t count;
	size_t head;

	if (rest->size == 0)
		return false;
	while (format->last < rest->data[0])
		format++;
	head = 1U + format->width + format->fixed;
	if (rest->size < head)
		return false;
	count = rest->data[0] & format->mask;
	for (size_t i = 1; i <= format->width; i++)
		count = count << 8 | rest->data[i];
	*token = (struct token){ .type = format->type };
	if (format->type == MSGPACK_OBJECT_MAP || format->type == MSGPACK_OBJECT_ARRAY) {
		token->children = format->type == MSGPACK_OBJECT_MAP ? 2 * count : count;
		count = 0;
	}
	if (count + token->children > rest->size - head)
		return false;
	token->payload = (struct rg_bytes){ rest->data + head, count };
	token->whole = (struct rg_bytes){ rest->data, head + count };
	*rest = (struct rg_bytes){ rest->data + token->whole.size, rest->size - token->whole.size };
	return true;
}

static bool skip_values(struct rg_bytes *rest, uint64_t count)
{
	struct token token;

	for (; count > 0; count += token.children - 1)
		if (!take_token(rest, &token))
			return false;
	return true;
}

static bool are_same(struct rg_bytes a, struct rg_bytes b)
{
	return a.size == b.size && memcmp(a.data, b.data, a.size) == 0;
}

/*
 * Takes a value from each. Terraform writes equal values alike, and an unknown one as an extension.
 * Two spellings of one value would only name an attribute too many.
 */
static bool compare_exactly(struct rg_bytes *before, struct rg_bytes *after,
			    enum rg_attribute_change *how)
{
	struct token from, to;

	for (uint64_t left = 1; left > 0; left--) {
		if (!take_token(before, &from) || !take_token(after, &to))
			return false;
		if (to.type != MSGPACK_OBJECT_EXT && are_same(from.whole, to.whole)) {
			left += to.children;
			continue;
		}
		*how = MAX(*how, to.type == MSGPACK_OBJECT_EXT ? RG_ATTRIBUTE_UNKNOWN
							       : RG_ATTRIBUTE_VALUE);
		if (!skip_values(before, from.children) || !skip_values(after, to.children))
			return false;
	}
	return true;
}

/* Both values have the provider's schema, so they have the same attributes in the same order. */
static const char *take_name(struct rg_pool *pool, struct rg_bytes *before, struct rg_bytes *after)
{
	struct token from, to;
	const char *name;

	if (!take_token(before, &from) || !take_token(after, &to) ||
	    to.type != MSGPACK_OBJECT_STR || !are_same(from.whole, to.whole))
		return NULL;
	name = rg_pool_copy(pool, (const char *)to.payload.data, to.payload.size);
	return strlen(name) == to.payload.size && rg_identifier_is_valid(name) ? name : NULL;
}

bool rg_values_name_changes(struct rg_pool *pool, const struct rg_modification *values,
			    struct rg_pairs *changed)
{
	struct rg_bytes before = values->before;
	struct rg_bytes after = values->after;
	struct rg_pairs found = { 0 };
	struct rg_pool scratch = { 0 };
	struct token from, to;
	bool valid = take_token(&before, &from) && take_token(&after, &to) &&
		     to.type == MSGPACK_OBJECT_MAP && are_same(from.whole, to.whole);

	for (uint64_t i = 0; valid && i < to.children; i += 2) {
		const char *name = take_name(&scratch, &before, &after);
		enum rg_attribute_change how = RG_ATTRIBUTE_SAME;

		valid = name && compare_exactly(&before, &after, &how);
		if (valid && (rg_map_get(&values->remarked, name) || values->all_remarked))
			how = MAX(how, RG_ATTRIBUTE_SENSITIVITY);
		if (valid && how != RG_ATTRIBUTE_SAME)
			rg_pairs_add(pool, &found, rg_pool_string(pool, name),
				     rg_attribute_changes[how]);
	}
	rg_pool_release(&scratch);
	if (!valid || before.size > 0 || after.size > 0)
		return false;
	*changed = found;
	return true;
}
