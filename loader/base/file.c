#include "loader/base/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "loader/base/buf.h"
#include "loader/base/compiler.h"
#include "loader/base/text.h"

struct rg_file rg_file_failure(struct rg_pool *pool, const char *path, int error)
{
	return (struct rg_file){
		.error = error,
		.problem = rg_pool_format(pool, "%s: %s", path, strerror(error)),
	};
}

rg_error rg_file_error(struct rg_pool *pool, const char *path)
{
	return rg_error_of(rg_file_failure(pool, path, errno).problem);
}

static struct rg_file too_large(struct rg_pool *pool, const char *path, size_t limit)
{
	const bool in_mib = limit > 0 && limit % RG_MIB == 0;

	return (struct rg_file){
		.error = EFBIG,
		.problem =
			rg_pool_format(pool, "%s is over the limit of %zu %s", path,
				       in_mib ? limit / RG_MIB : limit, in_mib ? "MiB" : "bytes"),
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
	const char *folder = dirname(rg_pool_string(pool, path));

	return strcmp(folder, "//") == 0 ? "/" : folder; /* POSIX lets it keep both */
}

bool rg_path_contains(const char *folder, const char *path)
{
	const char *rest = rg_text_after(path, folder);

	return rest && (*rest == '\0' || *rest == '/' || rg_text_is(folder, "/"));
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

	/* Some callers pass over a folder that they cannot list. */
	if (count < 0 && errno == ENOMEM)
		rg_pool_exhausted();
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

static bool fill(int fd, const char *data, size_t size, mode_t mode)
{
	return rg_file_write_all(fd, data, size) && fchmod(fd, mode) == 0 && fsync(fd) == 0;
}

/* Moves a whole draft into place, and removes any other. */
static bool settle(const char *draft, bool whole, const char *path)
{
	int error;

	if (whole && rename(draft, path) == 0)
		return true;
	error = errno;
	unlink(draft);
	errno = error;
	return false;
}

/* A link replaces nothing, so then it takes a draft, whose inode makes its name unique. */
static bool give_name(struct rg_pool *pool, int fd, const char *path)
{
	const char *self = rg_pool_format(pool, "/proc/self/fd/%d", fd);
	struct stat status;
	const char *draft;

	if (linkat(AT_FDCWD, self, AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0)
		return true;
	if (errno != EEXIST || fstat(fd, &status) != 0)
		return false;
	draft = rg_pool_format(pool, "%s/" RG_DRAFT_PREFIX "%ju", rg_path_folder(pool, path),
			       (uintmax_t)status.st_ino);
	return linkat(AT_FDCWD, self, AT_FDCWD, draft, AT_SYMLINK_FOLLOW) == 0 &&
	       settle(draft, true, path);
}

/* The file has no name until it is whole, so a writer that is killed leaves no part of it. */
bool rg_file_replace(struct rg_pool *pool, const char *path, const char *data, size_t size,
		     mode_t mode)
{
	const char *folder = rg_path_folder(pool, path);
	int fd = open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
	char *draft = NULL;
	bool done;
	int error;

	if (fd < 0 && errno == EOPNOTSUPP) { /* NFS has no nameless files */
		draft = rg_pool_format(pool, "%s/" RG_DRAFT_PREFIX "XXXXXX", folder);
		fd = mkostemp(draft, O_CLOEXEC);
	}
	if (fd < 0)
		return false;
	done = fill(fd, data, size, mode);
	done = draft ? settle(draft, done, path) : done && give_name(pool, fd, path);
	error = errno;
	close(fd);
	errno = error;
	return done;
}

static void release(void *fd)
{
	close(*(const int *)fd);
}

const char *rg_memfile_path(struct rg_pool *pool, pid_t holder, int fd)
{
	return rg_pool_format(pool, "/proc/%d/fd/%d", holder, fd);
}

bool rg_memfile_create(struct rg_pool *pool, struct rg_memfile *file)
{
	int *fd = rg_pool_alloc(pool, 1, sizeof(*fd));

	*fd = memfd_create("runnergate", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (*fd < 0)
		return false;
	rg_pool_adopt(pool, release, fd);
	*file = (struct rg_memfile){ *fd, rg_memfile_path(pool, getpid(), *fd) };
	return true;
}

bool rg_memfile_fill(const struct rg_memfile *file, const char *data, size_t size)
{
	return rg_file_write_all(file->fd, data, size) &&
	       fcntl(file->fd, F_ADD_SEALS,
		     F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE) == 0;
}

bool rg_memfile_hold(struct rg_pool *pool, struct rg_memfile *file, const char *data, size_t size)
{
	return rg_memfile_create(pool, file) && rg_memfile_fill(file, data, size);
}

/* Only a lack of memory keeps memory from being read, and then it must not pass for empty. */
struct rg_file rg_memfile_read(struct rg_pool *pool, const struct rg_memfile *file)
{
	const off_t end = lseek(file->fd, 0, SEEK_END);
	const size_t size = end > 0 ? (size_t)end : 0;
	char *text = rg_pool_alloc(pool, size + 1, 1);

	for (size_t done = 0; done < size;) {
		const ssize_t got = pread(file->fd, text + done, size - done, (off_t)done);

		if (got <= 0)
			rg_pool_exhausted();
		done += (size_t)got;
	}
	return (struct rg_file){ .data = text, .size = size };
}

const char *rg_memfile_text(struct rg_pool *pool, const struct rg_memfile *file)
{
	return rg_memfile_read(pool, file).data;
}

bool rg_folder_make(struct rg_pool *pool, const char *path, mode_t mode)
{
	char *folder = rg_pool_format(pool, "%s/", path);

	for (char *slash = folder; (slash = strchr(slash + 1, '/'));) {
		*slash = '\0';
		if (mkdir(folder, mode) != 0 && errno != EEXIST)
			return false;
		*slash = '/';
	}
	return true;
}
