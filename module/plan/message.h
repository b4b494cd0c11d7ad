/* The protobuf message in a plan's `tfplan` member. */
#ifndef RG_PLAN_MESSAGE_H
#define RG_PLAN_MESSAGE_H

#include "module/plan/plan.h"

/* Fills in the plan from its `message`, as its `product` means it. NULL, or what is wrong. */
RG_MUST_USE const char *rg_message_decode(struct rg_pool *pool, struct rg_plan *plan);

#endif
