#include "loader/base/text.h"

#include <ctype.h>
#include <string.h>

#include "loader/base/buf.h"

bool rg_text_is(const char *text, const char *other)
{
	return text && other && strcmp(text, other) == 0;
}

bool rg_text_is_folded(const char *text, const char *other)
{
	/* The first letters settle most comparisons, and large rules make many. */
	return text && other && (*text | 0x20) == (*other | 0x20) && strcasecmp(text, other) == 0;
}

const char *rg_text_after(const char *text, const char *prefix)
{
	const size_t size = strlen(prefix);

	return text && strncmp(text, prefix, size) == 0 ? text + size : NULL;
}

const char *rg_text_unmarked(const char *text)
{
	const char *rest = rg_text_after(text, RG_BYTE_ORDER_MARK);

	return rest ? rest : text;
}

char *rg_text_before(struct rg_pool *pool, const char *text, const char *suffix)
{
	const size_t size = strlen(text);
	const size_t tail = strlen(suffix);

	if (size < tail || strcmp(text + size - tail, suffix) != 0)
		return NULL;
	return rg_pool_copy(pool, text, size - tail);
}

bool rg_text_made_of(const char *text, const char *alphabet)
{
	return *text && text[strspn(text, alphabet)] == '\0';
}

char *rg_text_lower(struct rg_pool *pool, const char *text)
{
	char *lower = rg_pool_string(pool, text);

	for (char *at = lower; *at; at++)
		*at = (char)tolower((unsigned char)*at);
	return lower;
}

char *rg_text_upper(struct rg_pool *pool, const char *text)
{
	char *upper = rg_pool_string(pool, text);

	for (char *at = upper; *at; at++)
		*at = (char)toupper((unsigned char)*at);
	return upper;
}

char *rg_text_trim(struct rg_pool *pool, const char *text)
{
	const char *start = text + strspn(text, RG_BLANKS);
	size_t size = strlen(start);

	while (size > 0 && strchr(RG_BLANKS, start[size - 1]))
		size--;
	return rg_pool_copy(pool, start, size);
}

char *rg_text_replace(struct rg_pool *pool, const char *text, const char *old,
		      const char *replacement)
{
	struct rg_buf result = { .pool = pool };
	const char *found;

	while (*old && (found = strstr(text, old))) {
		rg_buf_add(&result, text, (size_t)(found - text));
		rg_buf_add_text(&result, replacement);
		text = found + strlen(old);
	}
	rg_buf_add_text(&result, text);
	return rg_buf_text(&result);
}
