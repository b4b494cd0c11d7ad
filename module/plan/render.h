/* A plan's summary as people and programs see it. A job's text is escaped, so it stays text. */
#ifndef RG_PLAN_RENDER_H
#define RG_PLAN_RENDER_H

#include "loader/base/buf.h"
#include "loader/base/json.h"
#include "loader/base/list.h"

struct rg_view {
	json_t *summary;
	const char *target; /* these two may be NULL */
	const char *digest;
	json_t *provenance;   /* what a broker made the plan from, or NULL */
	struct rg_list notes; /* what the review phase said; for Markdown */
};

RG_MUST_USE const char *rg_render_text(struct rg_pool *pool, const struct rg_view *view);
RG_MUST_USE const char *rg_render_markdown(struct rg_pool *pool, const struct rg_view *view);
RG_MUST_USE const char *rg_render_json(struct rg_pool *pool, const struct rg_view *view);

/* A summary in words, for both text and Markdown. Nothing here is escaped yet. */
struct rg_row {
	const char *verb; /* our own word */
	const char *subject;
	const char *detail;
	const char *attributes; /* those that change, in words; or "" */
};

struct rg_rows {
	const char *headline;	 /* "1 to destroy, 2 to create" */
	struct rg_list cautions; /* our own sentences */
	struct rg_row *at;	 /* destruction first, then the code that runs, then the rest */
	size_t count;
};

/* The cautions and the rows, as escaped lines. */
void rg_rows_add_text(struct rg_buf *text, const struct rg_rows *rows);

/* A code span, which GitHub neither formats nor links, that cannot end early or split a cell. */
RG_MUST_USE const char *rg_markdown_code(struct rg_pool *pool, const char *text);
/* The cautions, then as many rows as fit a pull request comment, with as many of their attributes
 * as then fit. `command` is the one that lists them all. */
void rg_markdown_add_rows(struct rg_buf *text, const struct rg_rows *rows, const char *first_column,
			  const char *command);

#endif
