/* Makes text that a stranger wrote safe for a terminal and for a CI log. */
#ifndef RG_BASE_INERT_H
#define RG_BASE_INERT_H

#include "loader/base/buf.h"

/*
 * The result is valid UTF-8 on one line. Control characters, line separators, direction overrides
 * and broken sequences become \xNN, and so does the bracket of "##[", which a GitHub runner obeys
 * anywhere in a line. Its other syntax, "::", counts only at the start of a line, so callers
 * never put such text there.
 */
RG_MUST_USE char *rg_inert_text(struct rg_pool *pool, const char *text);
/* Adds one such line, with its newline. */
void rg_inert_line(struct rg_buf *lines, const char *format, ...) RG_PRINTF(2, 3);

#endif
