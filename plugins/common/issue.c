#include "plugins/common/issue.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include <runnergate/facts.h>

void rg_issue_conceal(struct rg_call *call, const char *const *globs)
{
	for (; *globs; globs++)
		call->conceal(call, *globs);
}

void rg_issue_pass_option(struct rg_call *call, const char *fact, const char *option)
{
	const char *value = call->option(call, option, 0);

	if (value)
		call->set(call, fact, value);
}

rg_verdict rg_issue_check_renew(struct rg_call *call)
{
	if (call->number(call, "renew") == 0)
		return call->say(call, RG_ERROR, "renew= is at least 1s");
	return RG_PASS;
}

void rg_issue_renew_within(struct rg_call *call, int64_t lifetime, int64_t at_most)
{
	char seconds[24];

	snprintf(seconds, sizeof(seconds), "%" PRId64, MAX(1, MIN(lifetime / 3, at_most)));
	call->set(call, RG_FACT_RENEW_AFTER, seconds);
}

rg_verdict rg_issue_token_file(struct rg_call *call, const char *fact, const char *audience,
			       const char **token)
{
	const rg_verdict verdict = call->token(call, audience, token);

	if (verdict == RG_PASS) {
		call->set(call, fact, *token);
		rg_issue_pass_option(call, RG_FACT_RENEW_AFTER, "renew");
	}
	return verdict;
}
