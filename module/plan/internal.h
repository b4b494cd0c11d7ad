/* What the readers of a plan share, and the steps of rg_plan_parse. */
#ifndef RG_PLAN_INTERNAL_H
#define RG_PLAN_INTERNAL_H

#include "loader/base/jsonstream.h"
#include "module/plan/archive.h"
#include "module/plan/plan.h"

/* `member` is "tfstate" or "tfstate-prev". False unless all of it was read. */
RG_MUST_USE bool rg_state_stream(const struct rg_plan *plan, const char *member,
				 const yajl_callbacks *callbacks, void *context);

/* Sets the plan's lineage and serial. */
RG_MUST_USE rg_error rg_state_read(struct rg_archive *archive, size_t index, struct rg_plan *plan);
/* Fills in the plan from its `message`, as its `product` means it. */
RG_MUST_USE rg_error rg_message_decode(struct rg_pool *pool, struct rg_plan *plan);
/* Sets the plan's provisioners from its sources and changes. */
RG_MUST_USE rg_error rg_provisioners_find(struct rg_pool *pool, struct rg_plan *plan);

#endif
