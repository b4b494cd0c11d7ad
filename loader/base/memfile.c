#include "loader/base/memfile.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "loader/base/file.h"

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

const char *rg_memfile_text(struct rg_pool *pool, const struct rg_memfile *file)
{
	const off_t size = lseek(file->fd, 0, SEEK_END);
	char *text = rg_pool_alloc(pool, size > 0 ? (size_t)size + 1 : 1, 1);

	return size > 0 && pread(file->fd, text, (size_t)size, 0) == size ? text : "";
}
