/* Files that live in memory, as long as their pool. */
#ifndef RG_BASE_MEMFILE_H
#define RG_BASE_MEMFILE_H

#include <stdbool.h>
#include <sys/types.h>

#include "loader/base/pool.h"

struct rg_memfile {
	int fd;
	/* By way of our /proc entry, so a child can open it and no provisioner inherits it. */
	const char *path;
};

RG_MUST_USE const char *rg_memfile_path(struct rg_pool *pool, pid_t holder, int fd);

/* These set errno on failure. */
RG_MUST_USE bool rg_memfile_create(struct rg_pool *pool, struct rg_memfile *file);
/* Writes the content, which nobody can change afterwards. */
RG_MUST_USE bool rg_memfile_fill(const struct rg_memfile *file, const char *data, size_t size);
/* Both of the above. */
RG_MUST_USE bool rg_memfile_hold(struct rg_pool *pool, struct rg_memfile *file, const char *data,
				 size_t size);
/* Its content, or "" if that cannot be read. */
RG_MUST_USE const char *rg_memfile_text(struct rg_pool *pool, const struct rg_memfile *file);

#endif
