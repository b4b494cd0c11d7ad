/* Keeps secrets out of what plugins say, which often quotes a server's reply. */
#ifndef RG_REDACT_H
#define RG_REDACT_H

#include "loader/base/list.h"

#define RG_MAX_NOTE 2048

/* Hides the known secrets, JWTs and the keys in addresses, then cuts to RG_MAX_NOTE bytes. */
RG_MUST_USE const char *rg_redact(struct rg_pool *pool, const char *text,
				  const struct rg_list *secrets);

#endif
