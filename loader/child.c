#include "loader/child.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "loader/base/clock.h"
#include "loader/base/file.h"

#define RETURNED '\0'

static int reply_fd = -1; /* in a child, the pipe to its parent */

struct watch {
	pid_t pid;
	int pipe;
	int signals;
	struct rg_buf received;
};

void rg_child_post(struct rg_buf *outbox, char kind, const char *name, const char *value)
{
	rg_buf_add(outbox, &kind, 1);
	rg_buf_add(outbox, name, strlen(name) + 1);
	rg_buf_add(outbox, value, strlen(value) + 1);
}

void rg_child_flush(struct rg_buf *outbox)
{
	if (!rg_file_write_all(reply_fd, outbox->data, outbox->size))
		_exit(EXIT_FAILURE);
	outbox->size = 0;
}

static bool detach(pid_t parent, int reply, const sigset_t *mask)
{
	const int null = open("/dev/null", O_RDWR | O_CLOEXEC);

	close(reply_fd); /* a child's child must not answer for it */
	reply_fd = reply;
	return null >= 0 && dup2(null, STDIN_FILENO) >= 0 && dup2(null, STDOUT_FILENO) >= 0 &&
	       dup2(null, STDERR_FILENO) >= 0 && setpgid(0, 0) == 0 &&
	       prctl(PR_SET_DUMPABLE, 0) == 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 &&
	       getppid() == parent && sigprocmask(SIG_SETMASK, mask, NULL) == 0;
}

static _Noreturn void serve(rg_child_body *body, void *context)
{
	struct rg_pool pool = { 0 };
	struct rg_buf outbox = { .pool = &pool };

	body(context, &outbox);
	rg_child_post(&outbox, RETURNED, "", "");
	rg_child_flush(&outbox);
	rg_pool_release(&pool);
	exit(EXIT_SUCCESS);
}

/* Leaves the child a zombie, so that the id of its process group cannot be reused yet. */
static bool has_ended(const struct watch *watch)
{
	struct signalfd_siginfo pending;
	siginfo_t child = { 0 };

	while (read(watch->signals, &pending, sizeof(pending)) > 0)
		continue;
	return waitid(P_PID, (id_t)watch->pid, &child, WEXITED | WNOHANG | WNOWAIT) != 0 ||
	       child.si_pid != 0;
}

/* False once the pipe has nothing more to give. */
static bool receive(struct watch *watch)
{
	struct rg_buf *received = &watch->received;
	ssize_t got;

	do {
		rg_buf_reserve(received, 4 * RG_KIB);
		got = read(watch->pipe, received->data + received->size,
			   received->room - received->size);
		received->size += got > 0 ? (size_t)got : 0;
	} while (got > 0 && received->size <= RG_MAX_REPLY);
	return got < 0 && errno == EAGAIN;
}

static const char *collect(struct watch *watch, int64_t deadline)
{
	struct pollfd events[] = { { watch->pipe, POLLIN, 0 }, { watch->signals, POLLIN, 0 } };
	const int64_t allowed = deadline - rg_clock_ms();

	for (;;) {
		const bool ended = has_ended(watch);
		const struct timespec left = rg_clock_span(deadline - rg_clock_ms());

		if (!receive(watch))
			events[0].fd = -1;
		if (watch->received.size > RG_MAX_REPLY)
			return "sent more than 16 MiB";
		if (ended)
			return NULL;
		if (rg_clock_ms() >= deadline)
			return rg_pool_format(watch->received.pool, "timed out after %.0fs",
					      allowed > 0 ? (double)allowed / 1000 : 0);
		if (ppoll(events, RG_COUNT(events), &left, NULL) < 0 && errno != EINTR)
			return "could not be waited for";
	}
}

/* True if the last message says that the body returned. */
static bool parse(struct rg_pool *pool, const struct rg_buf *received, struct rg_reply *reply)
{
	const char *at = received->data;
	const char *const end = at + received->size;

	while (at < end) {
		const char *name_end = memchr(at + 1, '\0', (size_t)(end - at - 1));
		const char *value_end =
			name_end ? memchr(name_end + 1, '\0', (size_t)(end - name_end - 1)) : NULL;

		if (!value_end)
			return false;
		if (*at == RETURNED)
			return value_end + 1 == end;
		*RG_APPEND(pool, reply->messages, reply->count) =
			(struct rg_message){ *at, at + 1, name_end + 1 };
		at = value_end + 1;
	}
	return false;
}

static struct rg_reply supervise(struct rg_pool *pool, struct watch *watch, int64_t deadline)
{
	struct rg_reply reply = { .fault = collect(watch, deadline) };
	const bool returned = parse(pool, &watch->received, &reply);
	int status = 0;

	kill(watch->pid, SIGKILL);
	kill(-watch->pid, SIGKILL);
	if (waitpid(watch->pid, &status, 0) != watch->pid)
		reply.fault = "could not be waited for";
	if (reply.fault)
		return reply;
	if (WIFSIGNALED(status))
		reply.fault = rg_pool_format(pool, "crashed (%s)", strsignal(WTERMSIG(status)));
	else if (!returned || WEXITSTATUS(status) != EXIT_SUCCESS)
		reply.fault = rg_pool_format(pool, "exited with status %d instead of answering",
					     WEXITSTATUS(status));
	return reply;
}

struct rg_reply rg_child_run(struct rg_pool *pool, rg_child_body *body, void *context,
			     int64_t deadline)
{
	struct watch watch = { .pid = -1, .received = { .pool = pool } };
	const pid_t parent = getpid();
	struct rg_reply reply = { 0 };
	int ends[2] = { -1, -1 };
	sigset_t child_ended;
	sigset_t mask;

	sigemptyset(&child_ended);
	sigaddset(&child_ended, SIGCHLD);
	sigprocmask(SIG_BLOCK, &child_ended, &mask);
	watch.signals = signalfd(-1, &child_ended, SFD_CLOEXEC | SFD_NONBLOCK);
	fflush(NULL);
	if (watch.signals >= 0 && pipe2(ends, O_CLOEXEC) == 0 &&
	    fcntl(ends[0], F_SETFL, O_NONBLOCK) == 0)
		watch.pid = fork();
	if (watch.pid == 0) {
		if (!detach(parent, ends[1], &mask))
			_exit(EXIT_FAILURE);
		serve(body, context);
	}
	if (watch.pid < 0)
		reply.fault = rg_pool_format(pool, "could not be started: %s", strerror(errno));
	watch.pipe = ends[0];
	close(ends[1]);
	if (watch.pid > 0)
		reply = supervise(pool, &watch, deadline);
	close(watch.pipe);
	close(watch.signals);
	sigprocmask(SIG_SETMASK, &mask, NULL);
	return reply;
}
