#include "loader/base/list.h"

#include <stdlib.h>
#include <string.h>

#include "loader/base/buf.h"

void rg_list_add(struct rg_pool *pool, struct rg_list *list, const char *text)
{
	*RG_APPEND(pool, list->at, list->count) = text;
}

void rg_list_split(struct rg_pool *pool, struct rg_list *list, const char *text, char separator)
{
	const char separators[] = { separator, '\0' };
	char *rest = rg_pool_string(pool, text);

	while (rest)
		rg_list_add(pool, list, strsep(&rest, separators));
}

bool rg_list_has(const struct rg_list *list, const char *text)
{
	for (size_t i = 0; i < list->count; i++)
		if (strcmp(list->at[i], text) == 0)
			return true;
	return false;
}

char *rg_list_join(struct rg_pool *pool, const struct rg_list *list, const char *glue)
{
	struct rg_buf joined = { .pool = pool };

	for (size_t i = 0; i < list->count; i++) {
		rg_buf_add_text(&joined, i > 0 ? glue : "");
		rg_buf_add_text(&joined, list->at[i]);
	}
	return rg_buf_text(&joined);
}

static int compare_texts(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

void rg_list_sort(struct rg_list *list)
{
	if (list->count > 1)
		qsort(list->at, list->count, sizeof(*list->at), compare_texts);
}

void rg_pairs_add(struct rg_pool *pool, struct rg_pairs *pairs, const char *key, const char *value)
{
	*RG_APPEND(pool, pairs->at, pairs->count) = (struct rg_pair){ key, value };
}

const char *rg_pairs_get(const struct rg_pairs *pairs, const char *key)
{
	for (size_t i = 0; i < pairs->count; i++)
		if (strcmp(pairs->at[i].key, key) == 0)
			return pairs->at[i].value;
	return NULL;
}

const char *rg_pairs_get_filled(const struct rg_pairs *pairs, const char *key)
{
	const char *value = rg_pairs_get(pairs, key);

	return value && *value ? value : NULL;
}

struct rg_list rg_pairs_spell(struct rg_pool *pool, const struct rg_pairs *pairs)
{
	struct rg_list strings = { 0 };

	for (size_t i = 0; i < pairs->count; i++)
		rg_list_add(pool, &strings,
			    rg_pool_format(pool, "%s=%s", pairs->at[i].key, pairs->at[i].value));
	return strings;
}

bool rg_pair_parse(struct rg_pool *pool, const char *text, struct rg_pair *pair)
{
	const char *equals = strchr(text, '=');

	if (!equals || equals == text)
		return false;
	pair->key = rg_pool_copy(pool, text, (size_t)(equals - text));
	pair->value = equals + 1;
	return true;
}
