/* A table on standard output. A long one is printed in pages, so that its memory is bounded. */
#ifndef RG_TOOLS_AUDIT_TABLE_H
#define RG_TOOLS_AUDIT_TABLE_H

#include "loader/base/pool.h"

#define RG_MAX_COLUMNS 16

/* Set the first three. No job may choose the first column's text: see rg_output_escape. */
struct rg_table {
	const char *const *headings;
	size_t columns;
	size_t numbers; /* so many columns at the left hold numbers */

	struct rg_pool page;
	struct rg_table_row *rows;
	size_t count;
	size_t size;
	size_t pages;
};

/* It copies and escapes the cells, which may be NULL. A page is sorted by `order`. */
void rg_table_add(struct rg_table *table, size_t order, const char *const *cells);
/* Prints and frees the rows, without the columns that are empty in all of them. */
void rg_table_print(struct rg_table *table);

#endif
