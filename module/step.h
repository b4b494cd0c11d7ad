/* What a GitHub step can leave behind. Elsewhere these do nothing, and a failure is a warning. */
#ifndef RG_STEP_H
#define RG_STEP_H

#include "loader/base/list.h"

/* The file has no escaping, so neither may be text from a job. */
void rg_step_output(const struct rg_pairs *variables, const char *name, const char *value);
void rg_step_summarise(const struct rg_pairs *variables, const char *markdown);

#endif
