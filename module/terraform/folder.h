/* The folder that Terraform will work in, as Terraform will find it. */
#ifndef RG_TERRAFORM_FOLDER_H
#define RG_TERRAFORM_FOLDER_H

#include "module/terraform/invocation.h"

struct rg_folder {
	const char *path;      /* absolute, without links */
	const char *directory; /* from the checkout's root, or NULL; for Terragrunt, the unit's */
	const char *root;      /* of the checkout, or else of Terragrunt's copy, or else `path` */
	const char *data;      /* .terraform, absolute */
	const char *workspace;
	const char *backend;	  /* the type that init recorded, or NULL */
	struct rg_pairs settings; /* that it recorded, as from rg_settings_from_json */
};

/* `checkout` is the folder that the runner made for the job, or NULL. */
RG_MUST_USE rg_error rg_folder_read(struct rg_pool *pool, struct rg_folder *folder,
				    const struct rg_invocation *invocation,
				    const struct rg_pairs *variables, const char *checkout);
/* A path that Terraform was given, as an absolute one. */
RG_MUST_USE const char *rg_folder_path(struct rg_pool *pool, const struct rg_folder *folder,
				       const char *path);
/* Whether the path leads to a folder, be it through links. */
RG_MUST_USE bool rg_folder_exists(const char *path);
RG_MUST_USE bool rg_folder_in_checkout(const struct rg_folder *folder, const char *path);
/* The reverse, for a path without links: from the folder if in the checkout, else as it is. */
RG_MUST_USE const char *rg_folder_name(struct rg_pool *pool, const struct rg_folder *folder,
				       const char *path);

#endif
