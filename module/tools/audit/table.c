#include "module/tools/audit/table.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "module/platform/output.h"

#define PAGE_ROWS 5000
#define PAGE_SIZE (4 * RG_MIB)
#define WIDEST 40 /* a longer cell is not cut, but it moves only its own row */
#define GAP 2

struct rg_table_row {
	size_t order;
	const char *cells[RG_MAX_COLUMNS];
};

static size_t width_of(const char *text)
{
	size_t width = 0;

	for (; *text; text++)
		width += (*text & 0xc0) != 0x80;
	return width;
}

static void pad(struct rg_buf *line, size_t count)
{
	while (count-- > 0)
		rg_buf_add(line, " ", 1);
}

static void add_row(struct rg_buf *text, const struct rg_table *table, const size_t *widths,
		    const char *const *cells)
{
	size_t owed = 0;

	for (size_t i = 0; i < table->columns; i++) {
		const char *cell = cells[i] ? cells[i] : "-";
		const size_t spare = widths[i] - MIN(widths[i], width_of(cell));

		if (widths[i] == 0)
			continue;
		pad(text, owed + (i < table->numbers ? spare : 0));
		rg_buf_add_text(text, cell);
		owed = GAP + (i < table->numbers ? 0 : spare);
	}
	rg_buf_add_text(text, "\n");
}

static int compare_rows(const void *a, const void *b)
{
	const struct rg_table_row *first = a;
	const struct rg_table_row *second = b;

	return (first->order > second->order) - (first->order < second->order);
}

static size_t measure(const struct rg_table *table, size_t column)
{
	size_t width = 0;

	for (size_t i = 0; i < table->count; i++)
		if (table->rows[i].cells[column])
			width = MAX(width, width_of(table->rows[i].cells[column]));
	return width > 0 ? MAX(MIN(width, WIDEST), strlen(table->headings[column])) : 0;
}

void rg_table_print(struct rg_table *table)
{
	struct rg_buf text = { .pool = &table->page };
	size_t widths[RG_MAX_COLUMNS] = { 0 };

	if (table->count == 0)
		return;
	qsort(table->rows, table->count, sizeof(*table->rows), compare_rows);
	for (size_t i = 0; i < table->columns; i++)
		widths[i] = measure(table, i);
	if (table->pages++ > 0)
		rg_buf_add_text(&text, "\n");
	add_row(&text, table, widths, table->headings);
	for (size_t i = 0; i < table->count; i++) {
		add_row(&text, table, widths, table->rows[i].cells);
		fputs(text.data, stdout);
		text.size = 0;
	}
	rg_pool_release(&table->page);
	table->count = table->size = 0;
}

void rg_table_add(struct rg_table *table, size_t order, const char *const *cells)
{
	struct rg_table_row *row = RG_APPEND(&table->page, table->rows, table->count);
	struct rg_pool scratch = { 0 };

	row->order = order;
	for (size_t i = 0; i < table->columns; i++) {
		if (!cells[i] || !*cells[i])
			continue;
		row->cells[i] = rg_pool_string(&table->page, rg_output_escape(&scratch, cells[i]));
		table->size += strlen(row->cells[i]);
	}
	rg_pool_release(&scratch);
	if (table->count == PAGE_ROWS || table->size > PAGE_SIZE)
		rg_table_print(table);
}
