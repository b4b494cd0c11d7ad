/* Between jansson and pools. As with pools, building a value does not fail. */
#ifndef RG_BASE_JSON_H
#define RG_BASE_JSON_H

#include <jansson.h>
#include <stdbool.h>

#include "loader/base/list.h"

/*
 * Has jansson's memory never run out, and be wiped, since tokens and credentials arrive as JSON.
 * This holds for the whole process and its children.
 */
void rg_json_manage_memory(void);

/* Whether the text has more values than a tree may hold. The next two refuse such a text. */
RG_MUST_USE bool rg_json_is_too_large(const char *data, size_t size);
/* An object without duplicate keys, or NULL. `problem` never quotes the input; it may be NULL. */
RG_MUST_USE json_t *rg_json_parse(struct rg_pool *pool, const char *data, size_t size,
				  const char **problem);
/* The same, with \u0000 allowed in values: for documents that carry people's prose. */
RG_MUST_USE json_t *rg_json_parse_prose(struct rg_pool *pool, const char *data, size_t size,
					const char **problem);
/* The member if it is a string without NUL, else NULL. The object may be NULL. */
RG_MUST_USE const char *rg_json_string(const json_t *object, const char *key);
/* A string as it is, and any other value as JSON. */
RG_MUST_USE char *rg_json_text(struct rg_pool *pool, const json_t *value);

/* The elements of an array that are strings. */
RG_MUST_USE struct rg_list rg_json_to_list(struct rg_pool *pool, const json_t *array);
/* Sorted keys, no white space: the form that is hashed. */
RG_MUST_USE char *rg_json_canonical(struct rg_pool *pool, const json_t *value);
/* Has the pool own the value, and returns it. */
RG_MUST_USE json_t *rg_json_adopt(struct rg_pool *pool, json_t *value);

RG_MUST_USE json_t *rg_json_from_list(const struct rg_list *list);
/* null for NULL. Text that is not UTF-8 is escaped. */
RG_MUST_USE json_t *rg_json_from_text(const char *text);
/* These two take over the value. */
void rg_json_put(json_t *object, const char *key, json_t *value);
void rg_json_append(json_t *array, json_t *value);
/* One line of ASCII that is safe in a CI log. Takes over the value. */
RG_MUST_USE char *rg_json_line(struct rg_pool *pool, json_t *value);
/* The same, indented for people to read. It leaves the value alone. */
RG_MUST_USE char *rg_json_page(struct rg_pool *pool, const json_t *value);

#endif
