/* Where things are on this machine, and whom to trust. */
#ifndef RG_SITE_H
#define RG_SITE_H

#include <sys/types.h>

#include "loader/base/pool.h"

struct rg_site {
	const char *config; /* the configuration folder, absolute */
	uid_t owner;	    /* of that folder; trusted as root is */
	const char *home;   /* the program's folder, with http.so and plugins/ */
};

/* Takes a relative path from the configuration folder. */
RG_MUST_USE const char *rg_site_path(struct rg_pool *pool, const struct rg_site *site,
				     const char *path);
/* Runs a trusted shared object's constructors, so only ever in a child. NULL sets `problem`. */
RG_MUST_USE const void *rg_site_load(struct rg_pool *pool, const struct rg_site *site,
				     const char *path, const char *symbol, const char **problem);

#endif
