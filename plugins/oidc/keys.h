/* Which keys to believe: a local file, or the issuer's by way of the cache. */
#ifndef RG_OIDC_KEYS_H
#define RG_OIDC_KEYS_H

#include <runnergate/plugin.h>

#include "plugins/oidc/jws.h"

/* The set that the option `jwks` names, or NULL after saying why. */
RG_MUST_USE json_t *rg_keys_read_local(struct rg_call *call, struct rg_pool *pool);
RG_MUST_USE rg_verdict rg_keys_verify(struct rg_call *call, struct rg_pool *pool,
				      const struct rg_jws *jws);
/* Fetches the keys into the cache, if there is one. */
RG_MUST_USE rg_verdict rg_keys_refresh(struct rg_call *call);

#endif
