/* The smallest useful plugin, as docs/plugins.md prints it. */
#include <runnergate/plugin.h>
#include <string.h>

static rg_verdict authorize(struct rg_call *call)
{
	const char *actor = call->fact(call, "job.actor", 0);

	if (actor && strcmp(actor, call->option(call, "name", 0)) == 0)
		return call->say(call, RG_DENY, "%s may not deploy", actor);
	return RG_PASS;
}

static const struct rg_option options[] = {
	{ .name = "name",
	  .type = RG_STRING,
	  .flags = RG_REQUIRED,
	  .help = "the account to refuse" },
	{ 0 },
};

const struct rg_plugin rg_plugin_v1 = {
	.level = RG_ABI_LEVEL,
	.name = "not-actor",
	.summary = "Refuses one account",
	.options = options,
	.authorize = authorize,
};
