/* A summary in words, for both of the formats that people read. */
#ifndef RG_PLAN_ROWS_H
#define RG_PLAN_ROWS_H

#include "loader/base/buf.h"
#include "loader/base/json.h"

/* Nothing here is inert yet. */
struct rg_row {
	const char *verb; /* our own word */
	const char *subject;
	const char *detail;
};

struct rg_rows {
	const char *headline;	 /* "1 to destroy, 2 to create" */
	struct rg_list cautions; /* our own sentences */
	struct rg_row *at;	 /* destruction first, then the code that runs, then the rest */
	size_t count;
};

RG_MUST_USE struct rg_rows rg_rows_build(struct rg_pool *pool, const json_t *summary);
/* The cautions and the rows, as inert lines. */
void rg_rows_add_text(struct rg_buf *text, const struct rg_rows *rows);

#endif
