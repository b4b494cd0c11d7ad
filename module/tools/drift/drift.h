/*
 * `runnergate drift`: why a plan is not empty. Neither its status nor its list of drift alone can
 * tell.
 */
#ifndef RG_TOOLS_DRIFT_DRIFT_H
#define RG_TOOLS_DRIFT_DRIFT_H

#include "loader/base/list.h"
#include "module/plan/causes.h"
#include "module/seal/seal.h"

/* What differs between a plan and the one that was last applied, as far as their seals tell. */
struct rg_since {
	const char *commit;	 /* the deployed one, or NULL without a seal to compare with */
	struct rg_list files;	 /* code and variable files that were changed, added or removed */
	bool configuration;	 /* Terraform is certain to read one of those */
	struct rg_list versions; /* "NAME OLD to NEW" */
};

/* An error says why the two cannot be compared. */
RG_MUST_USE rg_error rg_since_compare(struct rg_pool *pool, struct rg_since *since,
				      const struct rg_saved_plan *saved,
				      const struct rg_seal *applied);

enum rg_cause {
	RG_CAUSE_OUTSIDE,
	RG_CAUSE_KNOCK_ON,
	RG_CAUSE_CODE,
	RG_CAUSE_VERSION,
	RG_CAUSE_UNEXPLAINED,
	RG_CAUSE_UNKNOWN,
	RG_CAUSES,
};

struct rg_drift_finding {
	const char *label;
	const char *action;
	unsigned causes;	   /* a bit for each; the lowest is the main one */
	struct rg_list attributes; /* that were changed outside */
	bool deleted;		   /* outside */
	const char *source;	   /* the label of what a knock-on follows from */
};

struct rg_triage {
	const char *target; /* or NULL */
	struct rg_since since;
	struct rg_list cautions; /* our own sentences */
	struct rg_drift_finding *findings;
	size_t count;
	struct rg_list left_alone; /* labels of what was changed outside and is left as it is */
};

/* `applied` has no body if there is none. */
RG_MUST_USE rg_error rg_triage_run(struct rg_pool *pool, struct rg_triage *triage,
				   const struct rg_saved_plan *saved,
				   const struct rg_seal *applied);

/* The text of these is escaped, and holds none of the plan's values. */
RG_MUST_USE const char *rg_triage_text(struct rg_pool *pool, const struct rg_triage *triage);
RG_MUST_USE const char *rg_triage_markdown(struct rg_pool *pool, const struct rg_triage *triage);
RG_MUST_USE const char *rg_triage_json(struct rg_pool *pool, const struct rg_triage *triage);

#endif
