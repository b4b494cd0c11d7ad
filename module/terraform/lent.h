/* The file.* facts of the issuers, as files in memory. */
#ifndef RG_TERRAFORM_LENT_H
#define RG_TERRAFORM_LENT_H

#include <sys/types.h>

#include "loader/base/memfile.h"
#include "loader/facts.h"

struct rg_lent_file {
	const char *fact;
	struct rg_memfile memory;
};

struct rg_lent {
	struct rg_lent_file *at;
	size_t count;
	pid_t holder; /* the process through whose /proc entry Terraform opens them */
};

/* Those that can fail set errno. */

/* An empty file for each file.* fact, held by this process. */
RG_MUST_USE bool rg_lent_create(struct rg_pool *pool, struct rg_lent *lent,
				const struct rg_facts *credentials);
RG_MUST_USE bool rg_lent_fill(struct rg_pool *pool, const struct rg_lent *lent,
			      const struct rg_facts *credentials);
/* In the holder: swaps each file that these facts name, so that no reader sees half of one. */
RG_MUST_USE bool rg_lent_replace(struct rg_pool *pool, const struct rg_lent *lent,
				 const struct rg_facts *renewed);
/* Puts each file's path in place of its "${file.NAME}". */
RG_MUST_USE const char *rg_lent_expand(struct rg_pool *pool, const struct rg_lent *lent,
				       const char *value);

#endif
