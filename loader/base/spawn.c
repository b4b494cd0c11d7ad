#include "loader/base/spawn.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "loader/base/clock.h"

#define CHUNK (64 * RG_KIB)
#define EXTRA_FD 3

/* Pipes, because a script that writes to /dev/stdout by name would truncate a file. */
struct channel {
	struct pollfd *ours;
	int theirs;
};

struct watch {
	struct rg_pool *pool;
	const struct rg_spawn *spawn;
	struct rg_spawned *spawned;
	struct pollfd events[3]; /* the two channels, and SIGCHLD */
	struct channel output;
	struct channel errors;
	char *chunk;
	char *tail; /* of the errors; two chunks */
	size_t tail_size;
	pid_t pid; /* 0 unless it has to be waited for */
	int status;
};

static const char *failure(const struct watch *watch, int error)
{
	return rg_pool_format(watch->pool, "cannot run %s: %s", watch->spawn->argv[0],
			      strerror(error));
}

static bool open_channel(struct channel *channel)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) != 0)
		return false;
	channel->ours->fd = ends[0];
	channel->theirs = ends[1];
	return fcntl(ends[0], F_SETFL, O_NONBLOCK) == 0;
}

static int hand_over(posix_spawn_file_actions_t *actions, const struct rg_memfile *file, int fd)
{
	if (!file)
		return posix_spawn_file_actions_addopen(actions, fd, "/dev/null", O_RDONLY, 0);
	if (lseek(file->fd, 0, SEEK_SET) != 0)
		return errno;
	return posix_spawn_file_actions_adddup2(actions, file->fd, fd);
}

static bool arrange_files(posix_spawn_file_actions_t *actions, const struct watch *watch)
{
	const struct rg_spawn *spawn = watch->spawn;

	if (hand_over(actions, spawn->input, STDIN_FILENO) ||
	    posix_spawn_file_actions_adddup2(actions, watch->output.theirs, STDOUT_FILENO) ||
	    (!spawn->share_errors &&
	     posix_spawn_file_actions_adddup2(actions, watch->errors.theirs, STDERR_FILENO)) ||
	    (spawn->extra && hand_over(actions, spawn->extra, EXTRA_FD)) ||
	    (spawn->folder && posix_spawn_file_actions_addchdir_np(actions, spawn->folder)))
		return false;
	return spawn->share_errors || posix_spawn_file_actions_addclosefrom_np(
					      actions, spawn->extra ? EXTRA_FD + 1 : EXTRA_FD) == 0;
}

static const char *start(struct watch *watch)
{
	static const char *const nothing[] = { NULL };
	const struct rg_spawn *spawn = watch->spawn;
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	sigset_t none;
	sigset_t all;
	pid_t pid;
	int error;

	sigemptyset(&none);
	sigfillset(&all);
	if (posix_spawn_file_actions_init(&actions) || posix_spawnattr_init(&attributes) ||
	    !arrange_files(&actions, watch) || posix_spawnattr_setsigmask(&attributes, &none) ||
	    posix_spawnattr_setsigdefault(&attributes, &all) ||
	    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF))
		rg_pool_exhausted();
	error = posix_spawn(&pid, spawn->argv[0], &actions, &attributes, (char *const *)spawn->argv,
			    (char *const *)(spawn->environment ? spawn->environment : nothing));
	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&actions);
	if (error != 0)
		return failure(watch, error);
	watch->pid = pid;
	return NULL;
}

/* We hold the other end too, so there is no end of file: only nothing for now. */
static size_t take(const struct channel *channel, char *data)
{
	const ssize_t got = read(channel->ours->fd, data, CHUNK);

	return got > 0 ? (size_t)got : 0;
}

/* A crash says why last, so it is the start that is dropped. */
static size_t take_errors(struct watch *watch)
{
	size_t got;

	if (watch->tail_size > CHUNK) {
		memmove(watch->tail, watch->tail + watch->tail_size - CHUNK, CHUNK);
		watch->tail_size = CHUNK;
	}
	got = take(&watch->errors, watch->tail + watch->tail_size);
	watch->tail_size += got;
	return got;
}

static bool has_ended(struct watch *watch)
{
	struct signalfd_siginfo pending;

	while (read(watch->events[2].fd, &pending, sizeof(pending)) > 0)
		continue;
	if (watch->pid != 0 && waitpid(watch->pid, &watch->status, WNOHANG) == watch->pid)
		watch->pid = 0;
	return watch->pid == 0;
}

static const char *collect(struct watch *watch)
{
	const struct rg_spawn *spawn = watch->spawn;
	struct rg_spawned *spawned = watch->spawned;
	const int64_t deadline = spawn->deadline ? spawn->deadline : RG_NEVER;

	for (;;) {
		const bool ended = has_ended(watch);
		const size_t output = take(&watch->output, watch->chunk);
		const bool quiet = take_errors(watch) + output == 0;
		const int64_t left = deadline - rg_clock_ms();
		const struct timespec span = rg_clock_span(left);

		if (output > spawn->limit - spawned->output_size)
			return rg_pool_format(watch->pool, "%s wrote more than %zu bytes",
					      spawn->argv[0], spawn->limit);
		if (!rg_file_write_all(spawned->output.fd, watch->chunk, output))
			return failure(watch, errno);
		spawned->output_size += output;
		if (ended && quiet)
			return NULL;
		if (left <= 0)
			return rg_pool_format(watch->pool, "%s did not finish in time",
					      spawn->argv[0]);
		if (quiet &&
		    ppoll(watch->events, RG_COUNT(watch->events), spawn->deadline ? &span : NULL,
			  NULL) < 0 &&
		    errno != EINTR)
			return failure(watch, errno);
	}
}

static const char *supervise(struct watch *watch)
{
	struct rg_spawned *spawned = watch->spawned;
	const char *problem;

	if (watch->events[2].fd < 0 || !rg_memfile_create(watch->pool, &spawned->output) ||
	    !open_channel(&watch->output) || !open_channel(&watch->errors))
		return failure(watch, errno);
	problem = start(watch);
	if (!problem)
		problem = collect(watch);
	if (watch->pid != 0 && kill(watch->pid, SIGKILL) == 0)
		waitpid(watch->pid, NULL, 0);
	if (!rg_memfile_hold(watch->pool, &spawned->errors, watch->tail, watch->tail_size))
		return failure(watch, errno);
	if (problem)
		return problem;
	if (!WIFEXITED(watch->status))
		return rg_pool_format(watch->pool, "%s was ended by a signal (%s)",
				      watch->spawn->argv[0], strsignal(WTERMSIG(watch->status)));
	spawned->status = WEXITSTATUS(watch->status);
	return NULL;
}

struct rg_spawned rg_spawn_run(struct rg_pool *pool, const struct rg_spawn *spawn)
{
	struct rg_spawned spawned = { .status = -1, .output.fd = -1, .errors.fd = -1 };
	struct watch watch = {
		.pool = pool,
		.spawn = spawn,
		.spawned = &spawned,
		.events = { { -1, POLLIN, 0 }, { -1, POLLIN, 0 }, { -1, POLLIN, 0 } },
		.output = { &watch.events[0], -1 },
		.errors = { &watch.events[1], -1 },
		.chunk = rg_pool_alloc(pool, 1, CHUNK),
		.tail = rg_pool_alloc(pool, 2, CHUNK),
	};
	sigset_t child_ended;
	sigset_t mask;

	sigemptyset(&child_ended);
	sigaddset(&child_ended, SIGCHLD);
	sigprocmask(SIG_BLOCK, &child_ended, &mask);
	watch.events[2].fd = signalfd(-1, &child_ended, SFD_CLOEXEC | SFD_NONBLOCK);
	spawned.problem = supervise(&watch);
	for (size_t i = 0; i < RG_COUNT(watch.events); i++)
		close(watch.events[i].fd);
	close(watch.output.theirs);
	close(watch.errors.theirs);
	sigprocmask(SIG_SETMASK, &mask, NULL);
	return spawned;
}
