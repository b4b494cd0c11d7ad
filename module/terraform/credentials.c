#include "module/terraform/credentials.h"

#include <errno.h>
#include <string.h>

#include "loader/base/text.h"
#include "module/course.h"
#include "module/terraform/keeper.h"

const char *rg_credentials_deliver(struct rg_environment *environment,
				   const struct rg_decision *decision)
{
	const struct rg_facts *credentials = &decision->credentials;
	const struct rg_run *run = &decision->course->run;
	struct rg_pool *pool = environment->pool;
	struct rg_lent lent;

	if (!rg_lent_create(pool, &lent, credentials) ||
	    (run->renewal_count > 0 && !rg_keeper_start(pool, run, &lent)) ||
	    !rg_lent_fill(pool, &lent, credentials))
		return rg_pool_format(pool, "cannot keep a credential in memory: %s",
				      strerror(errno));
	for (size_t i = 0; i < credentials->names.count; i++) {
		const char *fact = credentials->names.at[i];
		const char *name = rg_text_after(fact, "env.");

		if (name)
			rg_environment_set(
				environment, name,
				rg_lent_expand(pool, &lent, rg_facts_one(credentials, fact)));
	}
	return NULL;
}
