/* Patterns in which "*" matches any run of characters and nothing else is special. */
#ifndef RG_BASE_GLOB_H
#define RG_BASE_GLOB_H

#include <stdint.h>

#include "loader/base/list.h"

RG_MUST_USE bool rg_glob_match(const char *glob, const char *text);

/* Ignores ASCII case in the first `folded` bytes of the text. */
#define RG_FOLD_ALL SIZE_MAX
RG_MUST_USE bool rg_glob_match_folded(const char *glob, const char *text, size_t folded);

/* `globs` ends with NULL, or is NULL. */
RG_MUST_USE bool rg_glob_match_any(const char *const *globs, const char *text);

/* Whether some text matches both, in any case. */
RG_MUST_USE bool rg_glob_overlap(const char *a, const char *b);

#endif
