#include "module/worker.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "loader/base/clock.h"
#include "loader/base/file.h"
#include "loader/base/text.h"

#define PATIENCE 10 /* seconds */
#define POLL_MS 50
#define MAX_DEPTH 256

/* proc(5): "PID (NAME) STATE PPID ...", where NAME may itself hold parentheses. 0 on failure. */
static pid_t read_parent(struct rg_pool *pool, pid_t pid, const char **name)
{
	const struct rg_file stat =
		rg_file_read(pool, rg_pool_format(pool, "/proc/%d/stat", pid), 4 * RG_KIB);
	const char *open = stat.data ? strchr(stat.data, '(') : NULL;
	const char *close = open ? strrchr(open, ')') : NULL;

	*name = NULL;
	if (!close || strlen(close) < 5)
		return 0;
	*name = rg_pool_copy(pool, open + 1, (size_t)(close - open - 1));
	return (pid_t)strtol(close + 4, NULL, 10);
}

/* Never by name across the machine: that would end other runners' jobs. 0 if there is none. */
static pid_t find_worker(void)
{
	struct rg_pool pool = { 0 };
	pid_t pid = getppid();
	pid_t worker = 0;

	for (int depth = 0; pid > 0 && worker == 0 && depth < MAX_DEPTH; depth++) {
		const char *name;
		const pid_t parent = read_parent(&pool, pid, &name);

		if (rg_text_is(name, "Runner.Worker"))
			worker = pid;
		pid = parent;
	}
	rg_pool_release(&pool);
	return worker;
}

/*
 * SIGTERM makes the worker skip every later step and cancel this one. Leaving before it has would
 * race the next step, so this waits to be signalled, and uses SIGKILL only if that never comes.
 */
void rg_worker_stop(void)
{
	const int64_t deadline = rg_clock_deadline(PATIENCE, RG_NEVER);
	const struct timespec interval = rg_clock_span(POLL_MS);
	const pid_t worker = find_worker();
	sigset_t cancelled;

	sigemptyset(&cancelled);
	sigaddset(&cancelled, SIGINT);
	sigaddset(&cancelled, SIGTERM);
	sigprocmask(SIG_BLOCK, &cancelled, NULL);
	if (worker == 0 || kill(worker, SIGTERM) != 0)
		return;
	while (sigtimedwait(&cancelled, NULL, &interval) < 0 && find_worker() == worker) {
		if (rg_clock_ms() >= deadline) {
			kill(worker, SIGKILL);
			return;
		}
	}
}
