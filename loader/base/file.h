/* Whole files and folders, and files that live in memory. */
#ifndef RG_BASE_FILE_H
#define RG_BASE_FILE_H

#include <stdbool.h>
#include <sys/types.h>

#include <runnergate/plugin.h>

#include "loader/base/list.h"
#include "loader/base/pool.h"

/* Starts the name of what rg_file_replace may leave in the folder if it is killed. */
#define RG_DRAFT_PREFIX ".runnergate-draft-"

/* Only a regular file, because a pipe or a device could block or be used up. */
RG_MUST_USE struct rg_file rg_file_read(struct rg_pool *pool, const char *path, size_t limit);
/* Anything, for a file that the user names on the command line. */
RG_MUST_USE struct rg_file rg_file_read_any(struct rg_pool *pool, const char *path, size_t limit);
RG_MUST_USE struct rg_file rg_file_failure(struct rg_pool *pool, const char *path, int error);
/* The same words as an error, for errno. */
RG_MUST_USE rg_error rg_file_error(struct rg_pool *pool, const char *path);

/* As dirname(3), on a copy. */
RG_MUST_USE const char *rg_path_folder(struct rg_pool *pool, const char *path);
/* Whether the path is the folder or lies below it. Both must be resolved. */
RG_MUST_USE bool rg_path_contains(const char *folder, const char *path);

/* The rest set errno on failure. */

/* The path without links, or NULL; also for a NULL path. */
RG_MUST_USE const char *rg_file_resolve(struct rg_pool *pool, const char *path);
/* Adds a folder's names, sorted, without "." and "..". */
RG_MUST_USE bool rg_file_list(struct rg_pool *pool, const char *path, struct rg_list *names);
/* With the folders above it, unless they exist. */
RG_MUST_USE bool rg_folder_make(struct rg_pool *pool, const char *path, mode_t mode);
RG_MUST_USE bool rg_file_write_all(int fd, const char *data, size_t size);
/* Atomically, so that nobody sees a part of it or sees it with another mode. */
RG_MUST_USE bool rg_file_replace(struct rg_pool *pool, const char *path, const char *data,
				 size_t size, mode_t mode);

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
/* Its content, or "" if that cannot be read. Neither needs /proc. */
RG_MUST_USE struct rg_file rg_memfile_read(struct rg_pool *pool, const struct rg_memfile *file);
RG_MUST_USE const char *rg_memfile_text(struct rg_pool *pool, const struct rg_memfile *file);

#endif
