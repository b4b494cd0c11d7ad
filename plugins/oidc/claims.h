/* The registered claims of RFC 7519 section 4.1. */
#ifndef RG_OIDC_CLAIMS_H
#define RG_OIDC_CLAIMS_H

#include <runnergate/plugin.h>

#include "loader/base/json.h"

RG_MUST_USE bool rg_claims_have_audience(const json_t *claims, const char *audience);
/* The audience as the token gives it, for a message. */
RG_MUST_USE const char *rg_claims_audience_text(struct rg_pool *pool, const json_t *claims);
/* Checks the issuer, the audience and the times, and says everything that is wrong. */
RG_MUST_USE rg_verdict rg_claims_check(struct rg_call *call, struct rg_pool *pool,
				       const json_t *claims, const char *audience, int64_t now);

#endif
