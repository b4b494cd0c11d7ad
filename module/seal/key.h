/* Signing seals with the key pair of `seal-key`: Ed25519, ECDSA or RSA, as PEM. */
#ifndef RG_SEAL_KEY_H
#define RG_SEAL_KEY_H

#include <stdbool.h>

#include "loader/base/pool.h"

/* The signature as hex, or NULL if that is no usable private key. */
RG_MUST_USE const char *rg_key_sign(struct rg_pool *pool, const char *private_pem,
				    const char *text);
RG_MUST_USE bool rg_key_verify(const char *public_pem, const char *text, const char *signature);
RG_MUST_USE bool rg_key_is_public(const char *pem);

#endif
