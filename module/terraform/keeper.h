/*
 * Keeps the issuers' files fresh while Terraform runs. It is a process of its own, so that a slow
 * issuer never keeps the wrapper from passing on a cancellation.
 */
#ifndef RG_TERRAFORM_KEEPER_H
#define RG_TERRAFORM_KEEPER_H

#include "loader/run.h"
#include "module/terraform/lent.h"

/* Makes it the files' holder. It ends with the pool, or with this process. False sets errno. */
RG_MUST_USE bool rg_keeper_start(struct rg_pool *pool, const struct rg_run *run,
				 struct rg_lent *lent);

#endif
