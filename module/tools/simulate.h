/* A simulated job, for `explain` or a test case. */
#ifndef RG_TOOLS_SIMULATE_H
#define RG_TOOLS_SIMULATE_H

#include "module/decide/decision.h"
#include "module/platform/platform.h"

/* Takes the claims as verified, or without a token shows them as a runner would. */
void rg_simulate_claims(struct rg_pool *pool, const struct rg_platform *platform,
			struct rg_request *request, json_t *claims, bool has_token);
/* Has the plan reviewed. `variables` are this process's. */
RG_MUST_USE rg_error rg_simulate_plan(struct rg_pool *pool, struct rg_request *request,
				      const char *path, const struct rg_pairs *variables);

/* Whether the wrapper would only report it: the repository is report-only, and no `deny` binds. */
RG_MUST_USE bool rg_simulate_is_spared(const struct rg_rules *rules,
				       const struct rg_decision *decision);

/* Files that the user names. */
RG_MUST_USE rg_error rg_simulate_read_claims(struct rg_pool *pool, const char *path,
					     json_t **claims);
RG_MUST_USE rg_error rg_simulate_read_token(struct rg_pool *pool, const char *path,
					    const char **token);
/* One JSON object, on one line or on several. "-" is standard input. */
RG_MUST_USE rg_error rg_simulate_read_record(struct rg_pool *pool, const char *path,
					     json_t **record);

#endif
