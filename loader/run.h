/* One pass through the stack: what the plugins are shown, and what they have produced. */
#ifndef RG_RUN_H
#define RG_RUN_H

#include "loader/facts.h"
#include "loader/site.h"
#include "loader/stack.h"

/* An issuer that asked to be run again, because its files go stale. */
struct rg_renewal {
	const struct rg_line *line;
	int64_t interval; /* seconds */
};

struct rg_run {
	const struct rg_site *site;
	const struct rg_stack *stack;
	struct rg_report *report;

	struct rg_pairs variables; /* the job's */
	const char *given_token;
	const int64_t *fixed_time; /* NULL for the real clock */
	int64_t deadline;	   /* no line runs past it */

	/* These choose the lines that run. */
	const char *action;
	const char *target;
	const struct rg_roles *roles;

	struct rg_facts facts;
	struct rg_facts credentials;	     /* env.* and file.*, which no plugin is shown */
	struct rg_list issuers;		     /* the plugins that issued their role */
	const struct rg_line *authenticator; /* a line that wrote claims, or NULL */
	struct rg_renewal *renewals;
	size_t renewal_count;
};

/* Runs each of the phase's lines in a child of its own, and weighs them by their controls. */
RG_MUST_USE rg_verdict rg_run_phase(struct rg_run *run, enum rg_phase phase);
/* Runs one issuer again. Returns what it wrote, which is nothing if it failed. */
RG_MUST_USE struct rg_facts rg_run_renew(const struct rg_run *run, const struct rg_line *line,
					 struct rg_report *report);

#endif
