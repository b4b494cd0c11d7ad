/* Making a signed approval from a seal or a request alone. docs/formats.md describes it. */
#ifndef RG_TOOLS_APPROVE_H
#define RG_TOOLS_APPROVE_H

#include "module/seal/request.h"

struct rg_approval_terms {
	bool allow_destroy;
	bool allow_targeted;
	const char *ticket; /* or NULL */
	int64_t expires;
};

/* An approval that is not signed yet. */
struct rg_proposal {
	const char
		*text; /* to show: all of it comes from the body that the digest covers, escaped */
	json_t *statement;
	const char *namespace;
};

RG_MUST_USE struct rg_proposal rg_approval_for_plan(struct rg_pool *pool,
						    const struct rg_seal *seal,
						    const struct rg_approval_terms *terms);
RG_MUST_USE struct rg_proposal rg_approval_for_surgery(struct rg_pool *pool,
						       const struct rg_surgery_request *request,
						       const struct rg_approval_terms *terms);
/* Has ssh-keygen sign, with the user's agent and terminal. */
RG_MUST_USE rg_error rg_approval_sign(struct rg_pool *pool, const struct rg_proposal *proposal,
				      const char *key, const struct rg_pairs *variables,
				      const char **line);

/* As plugins/approval/approval.h has them. */
#define RG_APPROVAL_VERSION 1
#define RG_APPROVAL_NAMESPACE "runnergate-approval-v1"
#define RG_SURGERY_NAMESPACE "runnergate-surgery-v1"
#define RG_SSHSIG_BEGIN "-----BEGIN SSH SIGNATURE-----\n"
#define RG_SSHSIG_END "-----END SSH SIGNATURE-----\n"

#endif
