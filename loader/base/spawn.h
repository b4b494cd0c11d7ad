/* Runs a helper program to its end, without a shell and without touching the disk. */
#ifndef RG_BASE_SPAWN_H
#define RG_BASE_SPAWN_H

#include <stdint.h>

#include "loader/base/file.h"
#include "loader/base/memfile.h"

#define RG_SPAWN_EXTRA "/dev/fd/3"

/* What the program leaves running is for the caller: a plugin's process group ends with it. */
struct rg_spawn {
	const char *const *argv;	/* the first is the program's path */
	const char *const *environment; /* or NULL for none */
	const char *folder;		/* to run in, or NULL for ours */
	const struct rg_memfile *input; /* or NULL for none */
	const struct rg_memfile *extra; /* to be found at RG_SPAWN_EXTRA, or NULL */
	size_t limit;			/* of its output */
	int64_t deadline;		/* as in clock.h, or 0 for none */
	/* It keeps our standard error, to talk to a person, and the files that person passed us. */
	bool share_errors;
};

struct rg_spawned {
	const char *problem; /* it did not run to its end */
	int status;
	struct rg_memfile output;
	size_t output_size;
	struct rg_memfile errors; /* at least their last 64 KiB, also when there is a problem */
};

RG_MUST_USE struct rg_spawned rg_spawn_run(struct rg_pool *pool, const struct rg_spawn *spawn);

#endif
