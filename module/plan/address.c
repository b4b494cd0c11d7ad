#include "module/plan/address.h"

#include <ctype.h>
#include <string.h>

#include "loader/base/buf.h"
#include "loader/base/list.h"
#include "loader/base/text.h"

static size_t identifier_size(const char *text)
{
	const unsigned char *at = (const unsigned char *)text;

	while (isalnum(*at) || *at == '_' || *at == '-' || *at >= 0x80)
		at++;
	return (size_t)((const char *)at - text);
}

bool rg_identifier_is_valid(const char *name)
{
	return name && *name && name[identifier_size(name)] == '\0';
}

/* From "[" to "]", or 0 if it is malformed. */
static size_t key_size(const char *key)
{
	size_t size = 1 + strspn(key + 1, RG_DIGITS);

	if (key[1] == '"') {
		for (size = 2; key[size] && key[size] != '"'; size++)
			size += key[size] == '\\' && key[size + 1];
		size += key[size] == '"';
	}
	return size > 1 && key[size] == ']' ? size + 1 : 0;
}

static const char *label_key(struct rg_labeller *labeller, const char *start, size_t size)
{
	const char *key = rg_pool_copy(labeller->pool, start, size);
	char *label = rg_map_get(&labeller->keys, key);

	if (key[1] != '"')
		return key;
	if (!label) {
		label = rg_pool_format(labeller->pool, "[key %zu]", labeller->keys.count + 1);
		rg_map_put(labeller->pool, &labeller->keys, key, label);
	}
	return label;
}

/* [module NAME]... [data | ephemeral | action] TYPE NAME */
static bool find_type(const struct rg_list *names, struct rg_address *address)
{
	size_t first = 0;

	while (names->count - first > 3 && rg_text_is(names->at[first], "module"))
		first += 2;
	if (names->count - first < 2 || names->count - first > 3)
		return false;
	address->is_data = names->count - first == 3 && rg_text_is(names->at[first], "data");
	address->type = names->at[names->count - 2];
	return true;
}

bool rg_address_parse(struct rg_labeller *labeller, struct rg_address *address)
{
	struct rg_buf label = { .pool = labeller->pool };
	struct rg_list names = { 0 };
	const char *at = address->text;

	if (!at || strlen(at) > RG_MAX_ADDRESS)
		return false;
	do {
		const size_t name = identifier_size(at);
		const size_t key = at[name] == '[' ? key_size(at + name) : 0;

		if (name == 0)
			return false;
		rg_list_add(labeller->pool, &names, rg_pool_copy(labeller->pool, at, name));
		rg_buf_add(&label, ".", names.count > 1);
		rg_buf_add(&label, at, name);
		if (key > 0)
			rg_buf_add_text(&label, label_key(labeller, at + name, key));
		at += name + key;
	} while (*at++ == '.');
	address->label = rg_buf_text(&label);
	address->resource = rg_list_join(labeller->pool, &names, ".");
	return at[-1] == '\0' && find_type(&names, address);
}

const char *rg_address_hide_keys(struct rg_pool *pool, const char *text)
{
	struct rg_buf result = { .pool = pool };

	for (const char *at = text; *at; at++) {
		if (at == text || strchr(" \"", at[-1]) || !rg_text_after(at, "[\"")) {
			rg_buf_add(&result, at, 1);
			continue;
		}
		for (at += 2; *at && *at != '"'; at++)
			at += *at == '\\' && at[1];
		rg_buf_add_text(&result, "[hidden");
		at -= *at == '\0';
	}
	return rg_buf_text(&result);
}
