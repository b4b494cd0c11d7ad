/* Reading options and variables, and reading and writing facts, as several bundled plugins do. */
#ifndef RG_COMMON_FACTS_H
#define RG_COMMON_FACTS_H

#include <runnergate/plugin.h>

#include "loader/base/file.h"
#include "loader/base/json.h"
#include "loader/base/list.h"

/* There a plugin runs out of the job's reach, and believes nothing that is not signed. */
RG_MUST_USE bool rg_call_is_on_broker(struct rg_call *call);
/* Under `explain` and `test` there is no real job, and a person reads the result. */
RG_MUST_USE bool rg_call_is_simulated(struct rg_call *call);

/* All that a repeatable option lists between commas, in lower case. */
RG_MUST_USE struct rg_list rg_option_words(struct rg_call *call, struct rg_pool *pool,
					   const char *option);
/* The index-th value without a last "/", so that a path can follow it. NULL if there is none. */
RG_MUST_USE const char *rg_option_base(struct rg_call *call, struct rg_pool *pool,
				       const char *option, size_t index);
/* That the file which the option "ca" names, if any, is trusted. */
RG_MUST_USE rg_verdict rg_option_check_ca(struct rg_call *call);

/* One of the job's variables, or NULL if it is unset or empty. */
RG_MUST_USE const char *rg_variable_get_filled(struct rg_call *call, const char *name);

/* For a plugin that identifies. Both treat an empty value as none. */
RG_MUST_USE const char *rg_fact_get_single(struct rg_call *call, const char *fact);
void rg_fact_set_filled(struct rg_call *call, const char *fact, const char *value);
/* The accounts that started the plan's job or this one, in lower case. They may not approve. */
RG_MUST_USE struct rg_list rg_actors_list(struct rg_call *call, struct rg_pool *pool);

/* Whether an account on GitHub or GitLab could have this name. */
RG_MUST_USE bool rg_account_name_is_valid(const char *name);

/* Sets the member to the fact: a string, an array for a list, or null. */
void rg_fact_put_json(struct rg_call *call, const char *fact, json_t *object, const char *key);

/* The plan's values, in a file for a program to read. */
RG_MUST_USE rg_error rg_plan_json_hold(struct rg_call *call, struct rg_pool *pool,
				       struct rg_memfile *file);

#endif
