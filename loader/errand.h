/* Calls into a plugin that belong to no phase. Each runs in a child, and reports its reasons. */
#ifndef RG_ERRAND_H
#define RG_ERRAND_H

#include "loader/run.h"

/* Gets the job's token for an audience from the line that authenticated it. */
RG_MUST_USE rg_verdict rg_errand_token(const struct rg_run *run, const char *audience,
				       const char **token);
/* Has each line's plugin renew its caches. */
RG_MUST_USE rg_verdict rg_errand_refresh(const struct rg_run *run);
/* The options that the line's plugin would be given for this role, with their defaults. */
RG_MUST_USE struct rg_facts rg_errand_options(const struct rg_run *run, const struct rg_line *line,
					      const struct rg_role *role);

#endif
