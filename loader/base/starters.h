/* Nobody may approve what they started. */
#ifndef RG_BASE_STARTERS_H
#define RG_BASE_STARTERS_H

#include <runnergate/plugin.h>

#include "loader/base/list.h"

/* The accounts that started the plan's job or this one, in lower case. */
RG_MUST_USE struct rg_list rg_starters_list(struct rg_call *call, struct rg_pool *pool);

#endif
