/* Numbers, durations and booleans as the configuration writes them. */
#ifndef RG_BASE_VALUE_H
#define RG_BASE_VALUE_H

#include <stdbool.h>
#include <stdint.h>

#include "loader/base/compiler.h"

#define RG_DURATION_FORM "a duration such as 90s, 15m or 2h"

/* Digits only, and at most 18 of them. */
RG_MUST_USE bool rg_value_number(const char *text, int64_t *number);
/* Parts in s, m, h and d, or a bare number of seconds. At most ten years. */
RG_MUST_USE bool rg_value_duration(const char *text, int64_t *seconds);
/* yes, on or true; no, off or false. */
RG_MUST_USE bool rg_value_boolean(const char *text, int64_t *truth);

#endif
