/* Splits a plan's configuration, in either syntax, into attributes. */
#include <string.h>

#include "loader/base/json.h"
#include "loader/base/keyword.h"
#include "loader/base/text.h"
#include "module/plan/expressions.h"

#define MAX_NESTING 128 /* each level costs a pass over what it holds */

struct reader {
	struct rg_expressions *all;
	struct rg_attribute next; /* as far as it is known */
	struct rg_hcl_tokens gathered;
	int depth;
	bool shadowed; /* a loop has taken the name `var` or `local` */
	bool failed;
};

int rg_token_nesting(const struct rg_hcl_token *token)
{
	const bool symbol = token->kind == RG_HCL_SYMBOL;

	if (token->kind == RG_HCL_OPEN_STRING || token->kind == RG_HCL_OPEN_EXPRESSION ||
	    (symbol && strchr("([{", *token->text)))
		return 1;
	return -(token->kind == RG_HCL_CLOSE_STRING || token->kind == RG_HCL_CLOSE_EXPRESSION ||
		 (symbol && strchr(")]}", *token->text)));
}

bool rg_token_is_name(const struct rg_hcl_token *token, const char *name)
{
	return token->kind == RG_HCL_NAME && rg_text_is(token->text, name);
}

char *rg_expressions_text(struct rg_pool *pool, const char *data, size_t size)
{
	char *text = rg_pool_copy(pool, data, size);

	if (strlen(text) < size && rg_json_adopt(pool, json_stringn(text, size)))
		for (char *at = text; (at += strlen(at)) < text + size;)
			*at = *RG_UNKNOWN;
	return text;
}

static const struct rg_hcl_token other = { RG_HCL_NAME, "each" };

static bool is_scope(const struct rg_hcl_token *token)
{
	return rg_token_is_name(token, "var") || rg_token_is_name(token, "local");
}

static void gather(struct reader *reader, const struct rg_hcl_token *token)
{
	const struct rg_hcl_token *last =
		reader->gathered.count ? &reader->gathered.at[reader->gathered.count - 1] : &other;

	reader->shadowed |= (rg_token_is_name(last, "for") && is_scope(token)) ||
			    (is_scope(last) && rg_token_is_name(token, "in"));
	token = reader->shadowed && is_scope(token) ? &other : token;
	reader->depth += rg_token_nesting(token);
	reader->failed |= reader->depth > MAX_NESTING;
	if (token->kind != RG_HCL_NEWLINE)
		*RG_APPEND(reader->all->pool, reader->gathered.at, reader->gathered.count) = *token;
}

/* What is no template is an error to Terraform, or is plain text that it does not evaluate. */
static void gather_template(struct reader *reader, const char *text)
{
	const struct rg_hcl_tokens tokens = rg_hcl_tokenize_template(reader->all->pool, text);
	const struct rg_hcl_token plain[] = { { RG_HCL_OPEN_STRING, "" },
					      { RG_HCL_TEXT, text },
					      { RG_HCL_CLOSE_STRING, "" },
					      { RG_HCL_END, "" } };

	reader->failed |= tokens.too_deep;
	for (const struct rg_hcl_token *at =
		     tokens.at[tokens.count - 1].kind == RG_HCL_END ? tokens.at : plain;
	     at->kind != RG_HCL_END; at++)
		gather(reader, at);
}

static const struct rg_hcl_token *finish(struct reader *reader)
{
	const struct rg_hcl_token end = { RG_HCL_END, "" };
	const struct rg_hcl_token *tokens;

	gather(reader, &end);
	tokens = reader->gathered.at;
	reader->gathered = (struct rg_hcl_tokens){ 0 };
	reader->failed |= reader->depth != 0;
	reader->depth = 0;
	reader->shadowed = false;
	return reader->failed ? NULL : tokens;
}

const struct rg_hcl_token *rg_expressions_of_template(struct rg_pool *pool, const char *text)
{
	struct rg_expressions none = { .pool = pool };
	struct reader reader = { .all = &none };

	gather_template(&reader, text);
	return finish(&reader);
}

/* A dynamic block's iterator may be called `var` or `local`. It has only these two members. */
static void hide_iterators(const struct rg_hcl_tokens *tokens, const char *name)
{
	bool dynamic = rg_text_is(name, "dynamic");

	for (size_t i = 0; i + 2 < tokens->count; i++) {
		struct rg_hcl_token *at = &tokens->at[i];

		dynamic |= rg_token_is_name(at, "dynamic");
		if (dynamic && is_scope(at) &&
		    (rg_token_is_name(at + 2, "key") || rg_token_is_name(at + 2, "value")))
			*at = other;
	}
}

/* Of two with one name, as in an override file, either may count. */
static void add(struct reader *reader, const char *name)
{
	struct rg_expressions *all = reader->all;
	struct rg_attribute *attribute = rg_pool_alloc(all->pool, 1, sizeof(*attribute));
	const char *key = rg_pool_format(all->pool, "%s %s%s.%s", reader->next.module->key,
					 reader->next.block, reader->next.labels, name);

	*attribute = reader->next;
	attribute->name = name;
	hide_iterators(&reader->gathered, name);
	attribute->tokens = finish(reader);
	if (!attribute->tokens)
		return;
	if (rg_map_get(&all->by_name, key))
		attribute->value =
			attribute->module->downloaded ? RG_UNKNOWN_DOWNLOADED : RG_UNKNOWN;
	rg_map_put(all->pool, &all->by_name, key, attribute);
	/* NOLINTNEXTLINE(bugprone-sizeof-expression): the elements are pointers. */
	*RG_APPEND(all->pool, all->attributes, all->count) = attribute;
}

static void add_label(struct reader *reader, const char *label)
{
	reader->next.labels =
		rg_pool_format(reader->all->pool, "%s.%s", reader->next.labels, label);
	reader->failed |= strlen(reader->next.labels) > RG_KIB;
}

/* Returns the brace that ends the body, or the last token. */
static const struct rg_hcl_token *read_body(struct reader *reader, const struct rg_hcl_token *at)
{
	const char *name = NULL;

	for (; !rg_hcl_is_last(*at); at++) {
		const bool closes = reader->depth == 0 && rg_token_nesting(at) < 0;

		if (name && (closes || (reader->depth == 0 && at->kind == RG_HCL_NEWLINE))) {
			add(reader, name);
			name = NULL;
		} else if (name) {
			gather(reader, at);
		} else if (at->kind == RG_HCL_NAME) {
			name = at->text;
			at += rg_hcl_is_symbol(at[1], "=");
		}
		if (closes)
			return at;
	}
	reader->failed = true;
	return at;
}

static void read_hcl(struct reader *reader, const char *text)
{
	const struct rg_hcl_token *at = rg_hcl_tokenize(reader->all->pool, text).at;

	for (; !reader->failed && !rg_hcl_is_last(*at); at += !reader->failed) {
		if (!reader->next.block && at->kind == RG_HCL_NAME) {
			reader->next.block = at->text;
			reader->next.labels = "";
		} else if (reader->next.block &&
			   (at->kind == RG_HCL_NAME || at->kind == RG_HCL_TEXT)) {
			add_label(reader, at->text);
		} else if (reader->next.block && rg_hcl_is_symbol(*at, "{")) {
			at = read_body(reader, at + 1);
			reader->next.block = NULL;
		}
	}
	reader->failed |= at->kind != RG_HCL_END;
}

/* Each string is a template, and a key may be one or may name a block.
 * NOLINTNEXTLINE(misc-no-recursion): jansson limits the depth. */
static void gather_json(struct reader *reader, json_t *value)
{
	static const struct rg_hcl_token comma = { RG_HCL_SYMBOL, "," };
	const char *key;
	json_t *member;

	if (json_is_string(value))
		gather_template(reader,
				rg_expressions_text(reader->all->pool, json_string_value(value),
						    json_string_length(value)));
	for (size_t i = 0; i < json_array_size(value); i++) {
		gather(reader, &comma);
		gather_json(reader, json_array_get(value, i));
	}
	json_object_foreach(value, key, member) {
		gather(reader, &(struct rg_hcl_token){ RG_HCL_NAME, key });
		gather_template(reader, key);
		gather_json(reader, member);
	}
}

/* Each label is a level of objects, and any level may be an array of them. "//" is a comment.
 * NOLINTNEXTLINE(misc-no-recursion): jansson limits the depth. */
static void read_json_block(struct reader *reader, json_t *value, unsigned labels)
{
	const char *outer = reader->next.labels;
	const char *key;
	json_t *member;

	for (size_t i = 0; i < json_array_size(value); i++)
		read_json_block(reader, json_array_get(value, i), labels);
	json_object_foreach(value, key, member) {
		if (labels > 0) {
			add_label(reader, key);
			read_json_block(reader, reader->failed ? NULL : member, labels - 1);
			reader->next.labels = outer;
		} else if (!rg_text_is(key, "//")) {
			gather_json(reader, member);
			add(reader, key);
		}
	}
}

static void read_json(struct reader *reader, const char *text)
{
	static const struct block {
		const char *type;
		unsigned labels;
	} labelled[] = { { "action", 2 },    { "check", 1 },	{ "data", 2 },
			 { "ephemeral", 2 }, { "module", 1 },	{ "output", 1 },
			 { "provider", 1 },  { "resource", 2 }, { "variable", 1 } };
	json_t *document = rg_json_parse_prose(reader->all->pool, text, strlen(text), NULL);
	json_t *member;

	reader->failed |= !document;
	reader->next.labels = "";
	json_object_foreach(document, reader->next.block, member) {
		const struct block *block =
			rg_keyword_find(RG_KEYWORDS(labelled), reader->next.block);

		if (!rg_text_is(reader->next.block, "//"))
			read_json_block(reader, member, block ? block->labels : 0);
	}
}

bool rg_expressions_read(struct rg_expressions *all, const struct rg_plan *plan)
{
	bool whole = true;

	for (size_t i = 0; i < plan->source_count; i++) {
		const struct rg_source *source = &plan->sources[i];
		struct reader reader = { .all = all,
					 .next.module = rg_map_get(&all->modules, source->module) };

		if (rg_text_before(all->pool, source->name, ".json"))
			read_json(&reader, source->text);
		else
			read_hcl(&reader, source->text);
		whole &= !reader.failed;
	}
	return whole;
}
