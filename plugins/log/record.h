/* The audit record. docs/formats.md describes it. */
#ifndef RG_LOG_RECORD_H
#define RG_LOG_RECORD_H

#include <runnergate/plugin.h>

#include "loader/base/pool.h"

/* One line of JSON, without the newline. */
RG_MUST_USE const char *rg_record_build(struct rg_call *call, struct rg_pool *pool);

#endif
