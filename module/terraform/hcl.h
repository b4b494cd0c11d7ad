/*
 * HCL, the language of Terraform's files: its tokens, and the blocks that they make up. What
 * Terraform would refuse may pass here; what it accepts is never read in another way.
 */
#ifndef RG_TERRAFORM_HCL_H
#define RG_TERRAFORM_HCL_H

#include <stdbool.h>

#include "loader/base/json.h"

#define RG_HCL_MAX_NESTING 64 /* strings within the expressions of strings */

/* A comment gives no token, though a line comment still ends in a newline. */
enum rg_hcl_kind {
	RG_HCL_END,
	RG_HCL_MALFORMED,
	RG_HCL_NEWLINE,
	RG_HCL_NAME,
	RG_HCL_NUMBER,
	RG_HCL_SYMBOL,	    /* a bracket or an operator, such as "{", "==" or "::" */
	RG_HCL_OPEN_STRING, /* "\"" for a quote, "<<" for a heredoc, "" for a template */
	/*
	 * A literal part of a string, never empty. Escapes are decoded, and what "~" and "<<-"
	 * strip is gone. \u0000 becomes the bytes C0 80, so that it cannot end the text.
	 */
	RG_HCL_TEXT,
	RG_HCL_OPEN_EXPRESSION, /* "${" or "%{" */
	RG_HCL_CLOSE_EXPRESSION,
	RG_HCL_CLOSE_STRING,
};

struct rg_hcl_token {
	enum rg_hcl_kind kind;
	const char *text; /* never NULL */
};

/* Always ends with RG_HCL_END or RG_HCL_MALFORMED. */
struct rg_hcl_tokens {
	struct rg_hcl_token *at;
	size_t count;
	bool too_deep; /* it is malformed only by RG_HCL_MAX_NESTING, and Terraform may take it */
};

/* These take at most 19 bytes of memory for a byte of text, and about 5 for ordinary text. */
RG_MUST_USE struct rg_hcl_tokens rg_hcl_tokenize(struct rg_pool *pool, const char *text);
/* A template file, or a string of JSON syntax: as one string, from its opening to its closing. */
RG_MUST_USE struct rg_hcl_tokens rg_hcl_tokenize_template(struct rg_pool *pool, const char *text);

/* The same tokens one at a time, in as much memory as the text takes. */
struct rg_hcl_scanner;

RG_MUST_USE struct rg_hcl_scanner *rg_hcl_scan(struct rg_pool *pool, const char *text);
/* The token's text lasts until the next call. The last token repeats. */
RG_MUST_USE struct rg_hcl_token rg_hcl_next(struct rg_hcl_scanner *scanner);
/* What follows the latest token in the text. */
RG_MUST_USE const char *rg_hcl_rest(const struct rg_hcl_scanner *scanner);

RG_MUST_USE bool rg_hcl_is_symbol(struct rg_hcl_token token, const char *symbol);
/* RG_HCL_END or RG_HCL_MALFORMED. */
RG_MUST_USE bool rg_hcl_is_last(struct rg_hcl_token token);

struct rg_hcl_block {
	const char *words[3]; /* its type, then its labels */
	size_t count;	      /* may exceed the words that are kept */
	const char *body;     /* in the native syntax: the text from brace to brace, and its size */
	size_t size;
	json_t *json; /* in JSON syntax: the body */
};

/* `parent` is NULL for a top-level block. Of a parent, only the words are known. */
typedef void rg_hcl_visitor(void *context, const struct rg_hcl_block *parent,
			    const struct rg_hcl_block *block);

/* Visits the top-level blocks and those directly inside them. False if the text is malformed. */
RG_MUST_USE bool rg_hcl_walk(struct rg_pool *pool, const char *text, rg_hcl_visitor *visit,
			     void *context);
/* Visits only the blocks that are directly inside a top-level one. */
void rg_hcl_walk_json(json_t *document, rg_hcl_visitor *visit, void *context);
/* The block may be NULL. */
RG_MUST_USE bool rg_hcl_block_is(const struct rg_hcl_block *block, const char *type, size_t labels);

#endif
