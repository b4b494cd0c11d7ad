/* A call that changes the state without a plan, and the request that its refusal leaves. */
#ifndef RG_RUN_SURGERY_H
#define RG_RUN_SURGERY_H

#include "module/decide/surgery.h"
#include "module/run/wrapper.h"

/* What a broker does in place of the job's side, below. */
struct rg_surgery_site {
	rg_error (*gather)(const struct rg_wrapper *wrapper, struct rg_surgery_sources *sources);
	void (*save_request)(const struct rg_wrapper *wrapper,
			     const struct rg_surgery_request *request);
};

RG_MUST_USE struct rg_surgery *rg_surgery_new(const struct rg_wrapper *wrapper,
					      const struct rg_invocation *call);
/* After a refusal for lack of an approval. */
void rg_surgery_leave_request(const struct rg_wrapper *wrapper,
			      const struct rg_surgery_request *request);

/* These two are the job's side, also of a call to a broker. The first gives digests and salts. */
RG_MUST_USE struct rg_pairs rg_requests_list(const struct rg_wrapper *wrapper);
void rg_requests_save(const struct rg_wrapper *wrapper, const struct rg_surgery_request *request);

/* Together, these fill the sources in a job. The first points the call at copies of its files. */
RG_MUST_USE rg_error rg_surgery_gather(const struct rg_wrapper *wrapper, struct rg_invocation *call,
				       struct rg_surgery_sources *sources);
RG_MUST_USE rg_error rg_surgery_hash_code(const struct rg_wrapper *wrapper,
					  const struct rg_target *target,
					  struct rg_surgery_sources *sources);
RG_MUST_USE rg_error rg_surgery_read_state(const struct rg_wrapper *wrapper,
					   const struct rg_invocation *call,
					   struct rg_surgery_sources *sources);

#endif
