#include "loader/base/spawn.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_ERRORS (64 * RG_KIB)
#define EXTRA_FD 3

/* Sparse and unable to grow, so a write past the limit fails without anyone watching. */
static bool open_capped(struct rg_pool *pool, struct rg_memfile *file, size_t limit)
{
	return rg_memfile_create(pool, file) && ftruncate(file->fd, (off_t)limit) == 0 &&
	       fcntl(file->fd, F_ADD_SEALS, F_SEAL_GROW) == 0;
}

/* The child shared our offset, which is now the size of what it wrote. */
static bool trim(const struct rg_memfile *file)
{
	const off_t size = lseek(file->fd, 0, SEEK_CUR);

	return size >= 0 && ftruncate(file->fd, size) == 0;
}

static int hand_over(posix_spawn_file_actions_t *actions, const struct rg_memfile *file, int fd)
{
	if (!file)
		return posix_spawn_file_actions_addopen(actions, fd, "/dev/null", O_RDONLY, 0);
	if (lseek(file->fd, 0, SEEK_SET) != 0)
		return errno;
	return posix_spawn_file_actions_adddup2(actions, file->fd, fd);
}

static int start(pid_t *pid, const struct rg_spawn *spawn, const struct rg_spawned *spawned)
{
	static const char *const nothing[] = { NULL };
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	sigset_t none;
	int error;

	sigemptyset(&none);
	if (posix_spawn_file_actions_init(&actions) || posix_spawnattr_init(&attributes) ||
	    hand_over(&actions, spawn->input, STDIN_FILENO) ||
	    hand_over(&actions, &spawned->output, STDOUT_FILENO) ||
	    (!spawn->share_errors && hand_over(&actions, &spawned->errors, STDERR_FILENO)) ||
	    (spawn->extra && hand_over(&actions, spawn->extra, EXTRA_FD)) ||
	    (spawn->folder && posix_spawn_file_actions_addchdir_np(&actions, spawn->folder)) ||
	    posix_spawnattr_setsigmask(&attributes, &none) ||
	    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK))
		rg_pool_exhausted();
	error = posix_spawn(pid, spawn->argv[0], &actions, &attributes, (char *const *)spawn->argv,
			    (char *const *)(spawn->environment ? spawn->environment : nothing));
	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&actions);
	return error;
}

struct rg_spawned rg_spawn_run(struct rg_pool *pool, const struct rg_spawn *spawn)
{
	struct rg_spawned spawned = { .status = -1 };
	int status = 0;
	pid_t pid = -1;
	int error;

	if (!open_capped(pool, &spawned.output, spawn->limit) ||
	    !open_capped(pool, &spawned.errors, MAX_ERRORS))
		error = errno;
	else
		error = start(&pid, spawn, &spawned);
	if (error == 0 &&
	    (waitpid(pid, &status, 0) != pid || !trim(&spawned.output) || !trim(&spawned.errors)))
		error = errno;
	if (error != 0)
		spawned.problem =
			rg_pool_format(pool, "cannot run %s: %s", spawn->argv[0], strerror(error));
	else if (!WIFEXITED(status))
		spawned.problem = rg_pool_format(pool, "%s was ended by a signal", spawn->argv[0]);
	else
		spawned.status = WEXITSTATUS(status);
	return spawned;
}
