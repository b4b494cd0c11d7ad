#include "loader/base/keyword.h"

#include <ctype.h>
#include <stdint.h>
#include <string.h>
#include <sys/param.h>

#include "loader/base/text.h"

#define MAX_COMPARED 40 /* letters */
#define MAX_LISTED 16

static const void *element(struct rg_keywords keywords, size_t index)
{
	return (const char *)keywords.table + index * keywords.stride;
}

static const char *name_of(struct rg_keywords keywords, size_t index)
{
	return *(const char *const *)element(keywords, index);
}

const void *rg_keyword_find(struct rg_keywords keywords, const char *word)
{
	for (size_t i = 0; i < keywords.count; i++)
		if (rg_text_is_folded(word, name_of(keywords, i)))
			return element(keywords, i);
	return NULL;
}

/* Levenshtein's, one row at a time. */
static size_t distance(const char *a, const char *b)
{
	const size_t width = strlen(b);
	size_t row[MAX_COMPARED + 1];

	if (width > MAX_COMPARED || strlen(a) > MAX_COMPARED)
		return SIZE_MAX;
	for (size_t j = 0; j <= width; j++)
		row[j] = j;
	for (; *a; a++) {
		size_t diagonal = row[0]++;

		for (size_t j = 1; j <= width; j++) {
			const size_t swap = diagonal + (tolower((unsigned char)*a) !=
							tolower((unsigned char)b[j - 1]));
			const size_t gap = MIN(row[j], row[j - 1]) + 1;

			diagonal = row[j];
			row[j] = MIN(swap, gap);
		}
	}
	return row[width];
}

const char *rg_keyword_hint(struct rg_pool *pool, struct rg_keywords keywords, const char *word)
{
	size_t best = strlen(word) > 3 ? 3 : 2;
	struct rg_list names = { 0 };
	const char *closest = NULL;

	for (size_t i = 0; i < keywords.count; i++) {
		const size_t edits = distance(word, name_of(keywords, i));

		if (edits < best) {
			best = edits;
			closest = name_of(keywords, i);
		}
		if (i < MAX_LISTED)
			rg_list_add(pool, &names, name_of(keywords, i));
	}
	if (closest)
		return rg_pool_format(pool, "did you mean \"%s\"?", closest);
	if (keywords.count == 0)
		return "there are none";
	return rg_pool_format(pool, "the choices are %s%s", rg_list_join(pool, &names, ", "),
			      keywords.count > MAX_LISTED ? ", ..." : "");
}
