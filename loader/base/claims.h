/* How a token's JSON claims become facts. */
#ifndef RG_BASE_CLAIMS_H
#define RG_BASE_CLAIMS_H

#include <runnergate/plugin.h>

#include "loader/base/json.h"

typedef void rg_claim_writer(void *context, const char *name, const char *value, bool listed);

/* An array is a list, null is left out, and a value that is not a string is its JSON text. */
void rg_claims_flatten(struct rg_pool *pool, const char *prefix, json_t *claims,
		       rg_claim_writer *write, void *context);

/* For a plugin that identifies. Both take an empty value for none. */
RG_MUST_USE const char *rg_claim_single(struct rg_call *call, const char *fact);
void rg_fact_set_filled(struct rg_call *call, const char *fact, const char *value);

#endif
