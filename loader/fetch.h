/* HTTP for plugins: what may be asked, and when to ask again. http.so does the asking. */
#ifndef RG_FETCH_H
#define RG_FETCH_H

#include <runnergate/plugin.h>

#include "loader/site.h"

/* Only in a child. Never NULL. */
RG_MUST_USE const struct rg_http_response *rg_fetch(struct rg_call *call, struct rg_pool *pool,
						    const struct rg_site *site,
						    const struct rg_http_request *request,
						    int64_t deadline);

#endif
