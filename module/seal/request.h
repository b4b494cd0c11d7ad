/*
 * A request for the approval of one surgery. docs/formats.md describes the file. Nobody signs it:
 * whoever decides makes it again from the real call, so only a true one has an approval that
 * counts.
 */
#ifndef RG_SEAL_REQUEST_H
#define RG_SEAL_REQUEST_H

#include "module/seal/seal.h"

#define RG_REQUEST_SUFFIX ".request"
#define RG_REQUEST_FILES "surgery.*.request"
#define RG_MAX_REQUEST_SIZE (16 * RG_MIB)
#define RG_MAX_REQUESTS 100 /* in a folder */

/* Its pool owns the JSON. */
struct rg_surgery_request {
	json_t *body;
	const char *digest; /* of the body: what is shown and approved */
};

/* What only the site where Terraform runs can tell of a call. */
struct rg_surgery_sources {
	struct rg_pairs files;	   /* each one's name and SHA-256 */
	struct rg_pairs variables; /* that set Terraform's */
	struct rg_list broker;	   /* on a broker, the arguments as its seals give them */
	struct rg_list hidden;	   /* whatever else steers the call */
	struct rg_pairs brought;   /* the digest and the salt of each request that the job has */
	const char *approval_folder;

	/* NULL on a broker, which runs the commit, and lets an approval serve once. */
	const char *configuration; /* a hash of the modules' files */
	const char *checkout;	   /* a hash of the files that git tracks */
	json_t *state;		   /* empty if there is none, and NULL if it is not read */
};

struct rg_request_inputs {
	struct rg_pool *pool;
	const struct rg_target *target;
	const struct rg_place *place;
	const struct rg_facts *job; /* job.* */
	const struct rg_invocation *call;
	const struct rg_surgery_sources *sources;
};

/* With the salt of a request that the job has brought, if it can. An error refuses the call. */
RG_MUST_USE rg_error rg_request_make(const struct rg_request_inputs *inputs,
				     struct rg_surgery_request *request);
RG_MUST_USE const char *rg_request_name(struct rg_pool *pool,
					const struct rg_surgery_request *request);
RG_MUST_USE const char *rg_request_text(struct rg_pool *pool,
					const struct rg_surgery_request *request);
/* What a person is to know of it, in escaped lines. */
RG_MUST_USE const char *rg_request_describe(struct rg_pool *pool,
					    const struct rg_surgery_request *request);
RG_MUST_USE const char *rg_request_markdown(struct rg_pool *pool,
					    const struct rg_surgery_request *request);
/* The file's text with the digest, which no reader must take from a file. */
RG_MUST_USE const char *rg_request_json(struct rg_pool *pool,
					const struct rg_surgery_request *request);

/* The error follows the file's name. */
RG_MUST_USE rg_error rg_request_parse(struct rg_pool *pool, struct rg_surgery_request *request,
				      const char *data, size_t size);
/* Without a body, and without an error, if the file is no request at all. */
RG_MUST_USE rg_error rg_request_read(struct rg_pool *pool, struct rg_surgery_request *request,
				     const char *path);
/* An error unless it hides what these words, as Terraform is given them, would. */
RG_MUST_USE rg_error rg_request_compare(struct rg_pool *pool,
					const struct rg_surgery_request *request,
					const char *arguments);

#endif
