/*
 * A public key as libjwt 1.x takes it. OpenSSL could encode one from an EVP_PKEY, but setting up
 * its encoders takes longer than all the rest of a verification.
 */
#ifndef RG_OIDC_PEM_H
#define RG_OIDC_PEM_H

#include <openssl/bn.h>

#include "loader/base/buf.h"

/* Each returns NULL if OpenSSL fails. */
RG_MUST_USE const char *rg_pem_from_rsa(struct rg_pool *pool, const BIGNUM *modulus,
					const BIGNUM *exponent);
/* `curve` is as in a JWK, and `point` as in SEC 1 section 2.3.3. */
RG_MUST_USE const char *rg_pem_from_ec(struct rg_pool *pool, const char *curve,
				       const struct rg_buf *point);

#endif
