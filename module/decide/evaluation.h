/* A decision while it is being made. For decision.c and the steps that it calls. */
#ifndef RG_DECIDE_EVALUATION_H
#define RG_DECIDE_EVALUATION_H

#include "loader/dispatch.h"
#include "module/decide/decision.h"

struct rg_evaluation {
	const struct rg_config *config;
	struct rg_request *request; /* a broker's steps add conclusions */
	struct rg_pool *pool;
	struct rg_dispatch dispatch;
	struct rg_decision decision;
};

/* The steps that have files of their own. */
RG_MUST_USE rg_verdict rg_evaluation_apply_rules(struct rg_evaluation *evaluation);
void rg_evaluation_name_target(struct rg_evaluation *evaluation);
/* Sets whether the verdict is only advisory. */
void rg_evaluation_settle_enforcement(struct rg_evaluation *evaluation);
/* Sets the decision's seal. */
RG_MUST_USE rg_verdict rg_evaluation_make_seal(struct rg_evaluation *evaluation);
/* Checks the seal against the plan and the present job, and publishes the seal.* facts. */
RG_MUST_USE rg_verdict rg_evaluation_verify_seal(struct rg_evaluation *evaluation);
void rg_evaluation_audit(struct rg_evaluation *evaluation);
/* One line of JSON without the newline, from the facts of the audit phase. */
RG_MUST_USE const char *rg_evaluation_format_record(const struct rg_evaluation *evaluation);
RG_MUST_USE struct rg_file rg_values_show(struct rg_call *call, struct rg_pool *pool);
/* The variables that it gives to Terraform, ending with NULL. */
extern const char *const rg_values_variables[];

#endif
