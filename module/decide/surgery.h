/* Surgery in a decision: what the plugins are told of it, and the approval that it may need. */
#ifndef RG_DECIDE_SURGERY_H
#define RG_DECIDE_SURGERY_H

#include "module/decide/evaluation.h"
#include "module/seal/request.h"
#include "module/terraform/invocation.h"

struct rg_surgery {
	const struct rg_invocation *call;
	/* Only for a call that needs an approval: any other reads its files as it always has. */
	rg_error (*gather)(struct rg_surgery *surgery, struct rg_surgery_sources *sources);
	const void *context;

	/* The decision sets these. */
	const struct rg_target *target;
	bool enforced;		   /* without an approval, the call is refused */
	struct rg_invocation held; /* the call to run: it names the very bytes that were hashed */
	struct rg_surgery_request request; /* without a body unless one was made */
	bool unapproved;
};

RG_MUST_USE bool rg_line_gates_only_surgery(const struct rg_line *line);

/* Both do nothing unless the conclusions have a surgery. */
void rg_evaluation_describe_surgery(struct rg_evaluation *evaluation);
RG_MUST_USE rg_verdict rg_evaluation_approve_surgery(struct rg_evaluation *evaluation);

#endif
