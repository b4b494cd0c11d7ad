/* HTTP for plugins: what may be asked, and when to ask again. http.so does the asking. */
#ifndef RG_FETCH_H
#define RG_FETCH_H

#include <runnergate/plugin.h>

#include "loader/site.h"

/* Loads libcurl once for all later children. If that fails, the one that needs it says why. */
void rg_fetch_preload(struct rg_pool *pool, const struct rg_site *site);
/* Only in a child. Never NULL. */
RG_MUST_USE const struct rg_http_response *rg_fetch(struct rg_call *call, struct rg_pool *pool,
						    const struct rg_site *site,
						    const struct rg_http_request *request,
						    int64_t deadline);

#endif
