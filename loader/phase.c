#include "loader/phase.h"

#define CALLBACK(member) #member, offsetof(struct rg_plugin, member)

const struct rg_phase_info rg_phases[RG_PHASES] = {
	[RG_AUTHENTICATE] = { CALLBACK(authenticate), { "claim.*" } },
	[RG_IDENTIFY] = { CALLBACK(identify), { "job.*" } },
	[RG_AUTHORIZE] = { CALLBACK(authorize), { NULL } },
	[RG_APPROVE] = { CALLBACK(approve), { "approval.*" } },
	[RG_REVIEW] = { CALLBACK(review), { NULL } },
	[RG_ISSUE] = { CALLBACK(issue), { "env.*", "file.*", RG_RENEW_FACT } },
	[RG_AUDIT] = { CALLBACK(audit), { NULL } },
};

rg_callback *rg_phase_callback(enum rg_phase phase, const struct rg_plugin *plugin)
{
	const void *member = (const char *)plugin + rg_phases[phase].callback;

	return *(rg_callback *const *)member;
}

rg_verdict rg_verdict_worse(rg_verdict a, rg_verdict b)
{
	if (a == RG_DENY || b == RG_DENY)
		return RG_DENY;
	return a == RG_PASS && b == RG_PASS ? RG_PASS : RG_ERROR;
}

bool rg_verdict_is_valid(rg_verdict verdict)
{
	return verdict == RG_PASS || verdict == RG_DENY || verdict == RG_ERROR;
}
