/* Reading whole files, with a limit. */
#ifndef RG_BASE_FILE_H
#define RG_BASE_FILE_H

#include <runnergate/plugin.h>

#include "loader/base/pool.h"

/* Only a regular file, because a pipe or a device could block or be used up. */
RG_MUST_USE struct rg_file rg_file_read(struct rg_pool *pool, const char *path, size_t limit);
/* Anything, for a file that the user names on the command line. */
RG_MUST_USE struct rg_file rg_file_read_any(struct rg_pool *pool, const char *path, size_t limit);
RG_MUST_USE struct rg_file rg_file_failure(struct rg_pool *pool, const char *path, int error);

/* Sets errno on failure. */
RG_MUST_USE bool rg_file_write_all(int fd, const char *data, size_t size);

#endif
