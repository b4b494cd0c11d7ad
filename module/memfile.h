/* Files that live in memory until this process ends. */
#ifndef RG_MEMFILE_H
#define RG_MEMFILE_H

#include <stdbool.h>

#include "loader/base/pool.h"

struct rg_memfile {
	int fd;
	/* By way of our /proc entry, so a child can open it and no provisioner inherits it. */
	const char *path;
};

/* Both set errno on failure. */
RG_MUST_USE bool rg_memfile_create(struct rg_pool *pool, struct rg_memfile *file);
/* Writes the content, which nobody can change afterwards. */
RG_MUST_USE bool rg_memfile_fill(const struct rg_memfile *file, const char *data, size_t size);

#endif
