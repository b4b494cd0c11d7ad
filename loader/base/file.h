/* Whole files and folders. */
#ifndef RG_BASE_FILE_H
#define RG_BASE_FILE_H

#include <runnergate/plugin.h>

#include <sys/types.h>

#include "loader/base/list.h"

/* Starts the name of what rg_file_replace may leave in the folder if it is killed. */
#define RG_DRAFT_PREFIX ".runnergate-draft-"

/* Only a regular file, because a pipe or a device could block or be used up. */
RG_MUST_USE struct rg_file rg_file_read(struct rg_pool *pool, const char *path, size_t limit);
/* Anything, for a file that the user names on the command line. */
RG_MUST_USE struct rg_file rg_file_read_any(struct rg_pool *pool, const char *path, size_t limit);
RG_MUST_USE struct rg_file rg_file_failure(struct rg_pool *pool, const char *path, int error);

/* As dirname(3), on a copy. */
RG_MUST_USE const char *rg_path_folder(struct rg_pool *pool, const char *path);

/* The rest set errno on failure. */

/* The path without links, or NULL; also for a NULL path. */
RG_MUST_USE const char *rg_file_resolve(struct rg_pool *pool, const char *path);
/* Adds a folder's names, sorted, without "." and "..". */
RG_MUST_USE bool rg_file_list(struct rg_pool *pool, const char *path, struct rg_list *names);
RG_MUST_USE bool rg_file_write_all(int fd, const char *data, size_t size);
/* Atomically, so that nobody sees a part of it or sees it with another mode. */
RG_MUST_USE bool rg_file_replace(struct rg_pool *pool, const char *path, const char *data,
				 size_t size, mode_t mode);

#endif
