/* Runs a helper program to its end, without a shell and without touching the disk. */
#ifndef RG_BASE_SPAWN_H
#define RG_BASE_SPAWN_H

#include "loader/base/file.h"
#include "loader/base/memfile.h"

#define RG_SPAWN_EXTRA "/dev/fd/3"

/* There is no deadline here: a plugin's line has one, which ends its whole process group. */
struct rg_spawn {
	const char *const *argv;	/* the first is the program's path */
	const char *const *environment; /* or NULL for none */
	const char *folder;		/* to run in, or NULL for ours */
	const struct rg_memfile *input; /* or NULL for none */
	const struct rg_memfile *extra; /* to be found at RG_SPAWN_EXTRA, or NULL */
	size_t limit;			/* of its output */
	bool share_errors;		/* it keeps our standard error, to talk to a person */
};

struct rg_spawned {
	const char *problem; /* it did not run to its end */
	int status;
	struct rg_memfile output;
	struct rg_memfile errors;
};

RG_MUST_USE struct rg_spawned rg_spawn_run(struct rg_pool *pool, const struct rg_spawn *spawn);

#endif
