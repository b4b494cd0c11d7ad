#ifndef RG_BASE_CLOCK_H
#define RG_BASE_CLOCK_H

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#include "loader/base/pool.h"

/* Deadlines are milliseconds on the monotonic clock. */
#define RG_NEVER INT64_MAX
RG_MUST_USE int64_t rg_clock_ms(void);
/* The earlier of `limit` and `seconds` from now. */
RG_MUST_USE int64_t rg_clock_deadline(int64_t seconds, int64_t limit);
RG_MUST_USE struct timespec rg_clock_span(int64_t ms);

/* Unix seconds to RFC 3339 in UTC. */
RG_MUST_USE char *rg_clock_format(struct rg_pool *pool, int64_t seconds);
/* Unix seconds or RFC 3339. */
RG_MUST_USE bool rg_clock_parse(const char *text, int64_t *seconds);

#endif
