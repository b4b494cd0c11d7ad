/* Where the job's tokens come from: the values of the option `token`. */
#ifndef RG_OIDC_SOURCE_H
#define RG_OIDC_SOURCE_H

#include <runnergate/plugin.h>

#include "plugins/oidc/jws.h"

/* Checks the option, and conceals the variables that it implies. */
RG_MUST_USE rg_verdict rg_source_validate(struct rg_call *call);
/* Passes with the unverified token for this audience, or without claims if none was offered. */
RG_MUST_USE rg_verdict rg_source_find(struct rg_call *call, struct rg_pool *pool,
				      const char *audience, struct rg_jws *jws);

#endif
