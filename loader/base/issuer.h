/* What the bundled issuers share. */
#ifndef RG_BASE_ISSUER_H
#define RG_BASE_ISSUER_H

#include <runnergate/plugin.h>

#include "loader/base/compiler.h"

/* `globs` ends with NULL. */
void rg_issuer_conceal(struct rg_call *call, const char *const *globs);
/* That the file which the option "ca" names, if any, is trusted. */
RG_MUST_USE rg_verdict rg_issuer_check_ca(struct rg_call *call);
/* Sets the variable to the option's value, if it has one. */
void rg_issuer_pass_on(struct rg_call *call, const char *fact, const char *option);

/* For a cloud whose SDK does the exchange itself, and reads the job's token from a file. */
#define RG_ISSUER_RENEW_OPTION \
	{ \
		.name = "renew", .type = RG_DURATION, .fallback = "1m", \
		.help = "how often the token's file is renewed" \
	}
RG_MUST_USE rg_verdict rg_issuer_check_renew(struct rg_call *call);
RG_MUST_USE rg_verdict rg_issuer_lend_token(struct rg_call *call, const char *fact,
					    const char *audience);

#endif
