/* What the bundled issue plugins share. */
#ifndef RG_COMMON_ISSUE_H
#define RG_COMMON_ISSUE_H

#include <runnergate/plugin.h>

#include "loader/base/compiler.h"

/* `globs` ends with NULL. */
void rg_issue_conceal(struct rg_call *call, const char *const *globs);
/* Sets the variable to the option's value, if it has one. */
void rg_issue_pass_option(struct rg_call *call, const char *fact, const char *option);

/* Asks for renewals at a third of the lifetime, so that one can fail. Both are in seconds. */
void rg_issue_renew_within(struct rg_call *call, int64_t lifetime, int64_t at_most);

/* For a cloud whose SDK does the exchange itself, and so needs a fresh token of the job's. */
#define RG_ISSUE_RENEW_OPTION \
	{ \
		.name = "renew", .type = RG_DURATION, .fallback = "1m", \
		.help = "how often the job's token is renewed" \
	}
RG_MUST_USE rg_verdict rg_issue_check_renew(struct rg_call *call);
RG_MUST_USE rg_verdict rg_issue_token_file(struct rg_call *call, const char *fact,
					   const char *audience, const char **token);

#endif
