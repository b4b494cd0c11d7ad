/* Looks a word up in a table, and says what was probably meant when it is not there. */
#ifndef RG_BASE_KEYWORD_H
#define RG_BASE_KEYWORD_H

#include "loader/base/list.h"

/* An array whose elements each begin with their name, a `const char *`. */
struct rg_keywords {
	const void *table;
	size_t count;
	size_t stride;
};

#define RG_KEYWORDS(array) ((struct rg_keywords){ array, RG_COUNT(array), sizeof((array)[0]) })
#define RG_KEYWORDS_OF(list) ((struct rg_keywords){ (list)->at, (list)->count, sizeof(char *) })

/* The element, ignoring case, or NULL. */
RG_MUST_USE const void *rg_keyword_find(struct rg_keywords keywords, const char *word);
/* 'did you mean "x"?' if one is close, else the choices. */
RG_MUST_USE const char *rg_keyword_hint(struct rg_pool *pool, struct rg_keywords keywords,
					const char *word);

#endif
