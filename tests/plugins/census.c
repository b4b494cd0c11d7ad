/* Appends every fact that it sees to a file: the phase, the name, "list" or "one", and a value. */
#include <runnergate/plugin.h>
#include <stdio.h>

static rg_verdict count(struct rg_call *call)
{
	FILE *file = fopen(call->option(call, "file", 0), "ae");
	const char *name;

	if (!file)
		return RG_ERROR;
	for (size_t i = 0; (name = call->fact_name(call, i)); i++)
		fprintf(file, "%s %s %s %s\n", call->option(call, "phase", 0), name,
			call->fact_is_list(call, name) ? "list" : "one", call->fact(call, name, 0));
	return fclose(file) == 0 ? RG_PASS : RG_ERROR;
}

static const struct rg_option options[] = {
	{ .name = "file", .type = RG_PATH, .flags = RG_REQUIRED },
	{ .name = "phase", .type = RG_STRING, .flags = RG_REQUIRED },
	{ 0 },
};

const struct rg_plugin rg_plugin_v1 = {
	.level = RG_ABI_LEVEL,
	.name = "census",
	.options = options,
	.authenticate = count,
	.identify = count,
	.authorize = count,
	.approve = count,
	.review = count,
	.issue = count,
	.audit = count,
};
