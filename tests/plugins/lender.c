/* An issuer without a cloud: its credentials are the role's name, and two files. */
#include <runnergate/plugin.h>

static rg_verdict validate(struct rg_call *call)
{
	call->conceal(call, "LENDER_*");
	return RG_PASS;
}

static rg_verdict issue(struct rg_call *call)
{
	call->set(call, "env.LENDER_ROLE", call->option(call, "role", 0));
	call->set(call, "env.LENDER_FILE", "${file.config}");
	call->set(call, "file.config", "key=${file.key}");
	call->set(call, "file.key", "lent-secret");
	return RG_PASS;
}

static const struct rg_option options[] = {
	{ .name = "role", .type = RG_STRING, .flags = RG_ROLE | RG_REQUIRED },
	{ 0 },
};

const struct rg_plugin rg_plugin_v1 = {
	.level = RG_ABI_LEVEL,
	.name = "lender",
	.options = options,
	.validate = validate,
	.issue = issue,
};
