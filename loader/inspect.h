/* Loads every plugin of a stack and checks its options, before any of them decides anything. */
#ifndef RG_INSPECT_H
#define RG_INSPECT_H

#include "loader/site.h"
#include "loader/stack.h"

/* Plugin code runs in a child, constructors included. Completes the stack's lines. */
void rg_inspect_stack(struct rg_stack *stack, const struct rg_roles *roles,
		      const struct rg_site *site, int64_t deadline, struct rg_report *report);

#endif
