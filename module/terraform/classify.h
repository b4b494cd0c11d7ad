/* Which action a call of Terraform amounts to. */
#ifndef RG_TERRAFORM_CLASSIFY_H
#define RG_TERRAFORM_CLASSIFY_H

#include "module/terraform/invocation.h"

/* `backend` is the type that the folder was initialised with, or NULL. */
RG_MUST_USE enum rg_action rg_invocation_classify(const struct rg_invocation *invocation,
						  const char *backend);

#endif
