/* The one call into libjwt, whose 1.x takes a PEM key and whose 3.x takes a JWK. */
#ifndef RG_OIDC_LIBJWT_H
#define RG_OIDC_LIBJWT_H

#include "plugins/oidc/jws.h"

/* Checks the signature alone. `jwk` and `pem` are the same key, and fit the algorithm. */
RG_MUST_USE bool rg_libjwt_verify(struct rg_pool *pool, const struct rg_jws *jws, const json_t *jwk,
				  const char *pem);

#endif
