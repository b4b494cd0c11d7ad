#include "module/memfile.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "loader/base/file.h"

bool rg_memfile_create(struct rg_pool *pool, struct rg_memfile *file)
{
	file->fd = memfd_create("runnergate", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (file->fd >= 0)
		file->path = rg_pool_format(pool, "/proc/%d/fd/%d", getpid(), file->fd);
	return file->fd >= 0;
}

bool rg_memfile_fill(const struct rg_memfile *file, const char *data, size_t size)
{
	return rg_file_write_all(file->fd, data, size) &&
	       fcntl(file->fd, F_ADD_SEALS,
		     F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE) == 0;
}
