/* The plan's values, for a review plugin that asks for them. This runs in that plugin's child. */
#include <errno.h>

#include <runnergate/facts.h>

#include "loader/base/clock.h"
#include "loader/base/program.h"
#include "module/decide/evaluation.h"

#define MAX_PLAN_JSON (1024 * RG_MIB)

const char *const rg_values_variables[] = {
	"PATH", "HOME", "TMPDIR", "TF_DATA_DIR", "TF_CLI_CONFIG_FILE", NULL
};

/* This starts the providers, so it gets what finds them and no credentials. */
static struct rg_program_result show(struct rg_call *call, struct rg_pool *pool)
{
	const char *const *kept = rg_values_variables;
	const char *const argv[] = { call->fact(call, RG_FACT_PLAN_PROGRAM, 0), "show", "-json",
				     call->fact(call, RG_FACT_PLAN_FILE, 0), NULL };
	struct rg_program program = { .argv = argv,
				      .folder = call->fact(call, RG_FACT_PLAN_FOLDER, 0),
				      .limit = MAX_PLAN_JSON,
				      .deadline = rg_clock_ms() + call->time_left(call) };
	struct rg_list environment = { 0 };

	rg_list_add(pool, &environment, "CHECKPOINT_DISABLE=1");
	for (size_t i = 0; kept[i]; i++)
		if (call->variable(call, kept[i]))
			rg_list_add(pool, &environment,
				    rg_pool_format(pool, "%s=%s", kept[i],
						   call->variable(call, kept[i])));
	program.environment = environment.at;
	return rg_program_run(pool, &program);
}

/* On a broker the program is a stand-in for a sandbox, and nothing here parses what it prints. */
struct rg_file rg_values_show(struct rg_call *call, struct rg_pool *pool)
{
	const char *product = call->fact(call, RG_FACT_PLAN_PRODUCT, 0);
	struct rg_file file = { .error = EIO };
	struct rg_pool scratch = { 0 };
	struct rg_program_result ended;

	if (!call->fact(call, RG_FACT_PLAN_PROGRAM, 0))
		return (struct rg_file){ .error = ENOENT,
					 .problem = rg_pool_format(pool, "%s is not on PATH",
								   product) };
	ended = show(call, &scratch);
	if (ended.problem)
		file.problem = rg_pool_string(pool, rg_error_text(ended.problem));
	else if (ended.status != 0) /* Its own message may quote values. */
		file.problem = rg_pool_format(pool,
					      "`%s show -json` failed; it needs the plan's version "
					      "and an initialised folder",
					      product);
	else
		file = rg_memfile_read(pool, &ended.output);
	if (file.data && file.size != ended.output_size)
		file = (struct rg_file){ .error = EIO,
					 .problem = "the plan's values cannot be read back" };
	rg_pool_release(&scratch);
	return file;
}
