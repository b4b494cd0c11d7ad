#include "loader/base/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "loader/base/buf.h"

struct rg_file rg_file_failure(struct rg_pool *pool, const char *path, int error)
{
	return (struct rg_file){
		.error = error,
		.problem = rg_pool_format(pool, "%s: %s", path, strerror(error)),
	};
}

static struct rg_file too_large(struct rg_pool *pool, const char *path, size_t limit)
{
	return (struct rg_file){
		.error = EFBIG,
		.problem = rg_pool_format(pool, "%s is over the limit of %zu bytes", path, limit),
	};
}

static struct rg_file read_open(struct rg_pool *pool, int fd, const char *path, size_t expected,
				size_t limit)
{
	struct rg_buf content = { .pool = pool };

	if (expected > limit)
		return too_large(pool, path, limit);
	rg_buf_reserve(&content, expected + 1);
	while (content.size <= limit) {
		ssize_t got;

		rg_buf_reserve(&content, 1);
		got = read(fd, content.data + content.size, content.room - content.size);
		if (got == 0)
			return (struct rg_file){ .data = content.data, .size = content.size };
		if (got > 0)
			content.size += (size_t)got;
		else if (errno != EINTR)
			return rg_file_failure(pool, path, errno);
	}
	return too_large(pool, path, limit);
}

static struct rg_file read_path(struct rg_pool *pool, const char *path, size_t limit, bool regular)
{
	const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | (regular ? O_NONBLOCK : 0));
	struct rg_file file = { .error = EINVAL };
	struct stat status;

	if (fd < 0)
		return rg_file_failure(pool, path, errno);
	if (fstat(fd, &status) != 0)
		file = rg_file_failure(pool, path, errno);
	else if (regular && !S_ISREG(status.st_mode))
		file.problem = rg_pool_format(pool, "%s is not a regular file", path);
	else
		file = read_open(pool, fd, path, (size_t)status.st_size, limit);
	close(fd);
	return file;
}

struct rg_file rg_file_read(struct rg_pool *pool, const char *path, size_t limit)
{
	return read_path(pool, path, limit, true);
}

struct rg_file rg_file_read_any(struct rg_pool *pool, const char *path, size_t limit)
{
	return read_path(pool, path, limit, false);
}

bool rg_file_write_all(int fd, const char *data, size_t size)
{
	while (size > 0) {
		const ssize_t written = write(fd, data, size);

		if (written < 0 && errno != EINTR)
			return false;
		if (written > 0) {
			data += written;
			size -= (size_t)written;
		}
	}
	return true;
}

const char *rg_path_folder(struct rg_pool *pool, const char *path)
{
	return dirname(rg_pool_string(pool, path));
}

const char *rg_file_resolve(struct rg_pool *pool, const char *path)
{
	char resolved[PATH_MAX];

	return path && realpath(path, resolved) ? rg_pool_string(pool, resolved) : NULL;
}

bool rg_file_list(struct rg_pool *pool, const char *path, struct rg_list *names)
{
	struct dirent **entries;
	const int count = scandir(path, &entries, NULL, alphasort);

	if (count < 0)
		return false;
	for (int i = 0; i < count; i++) {
		const char *name = entries[i]->d_name;

		if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0)
			rg_list_add(pool, names, rg_pool_string(pool, name));
		free(entries[i]);
	}
	free(entries);
	return true;
}

bool rg_file_replace(struct rg_pool *pool, const char *path, const char *data, size_t size,
		     mode_t mode)
{
	char *draft = rg_pool_format(pool, "%s.XXXXXX", path);
	const int fd = mkostemp(draft, O_CLOEXEC);
	bool done;
	int error;

	if (fd < 0)
		return false;
	done = rg_file_write_all(fd, data, size) && fchmod(fd, mode) == 0 && fsync(fd) == 0 &&
	       rename(draft, path) == 0;
	error = errno;
	if (!done)
		unlink(draft);
	close(fd);
	errno = error;
	return done;
}
