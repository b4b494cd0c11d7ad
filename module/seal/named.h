/* What a configuration reaches beyond its own folders. */
#ifndef RG_SEAL_NAMED_H
#define RG_SEAL_NAMED_H

#include "module/seal/seal.h"

/* Every path that a word of the configuration or of the plan could mean. Most do not exist. */
RG_MUST_USE struct rg_list rg_named_paths(struct rg_pool *pool, const struct rg_saved *saved);
/* A program can read any file, named or not. This errs towards yes. */
RG_MUST_USE bool rg_named_runs_programs(const struct rg_plan *plan);

#endif
