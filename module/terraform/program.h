/* Finding the real Terraform, and running it to its end. */
#ifndef RG_TERRAFORM_PROGRAM_H
#define RG_TERRAFORM_PROGRAM_H

#include "loader/base/list.h"

struct rg_exit {
	int status;	     /* the program's, unless there is a problem */
	bool interrupted;    /* a signal was passed on */
	const char *problem; /* it did not start, or a signal ended it */
};

/* The first of that name in `search`, a PATH, that is not runnergate. NULL if there is none. */
RG_MUST_USE const char *rg_program_find(struct rg_pool *pool, const char *name, const char *search);

/*
 * `output` becomes its standard output. From here on this process holds back all signals: the
 * program gets one SIGINT for the first that asks to stop, since a second one loses state.
 */
RG_MUST_USE struct rg_exit rg_program_run(struct rg_pool *pool, const char *path,
					  const struct rg_list *argv,
					  const struct rg_list *environment, int output);

#endif
