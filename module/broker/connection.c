/*
 * One connection's process. It speaks TLS and frames, and holds no signing key. The monitor writes
 * to its standard output and error as a wrapper in a job would, and gets SIGINT as one would.
 */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "loader/base/clock.h"
#include "loader/base/process.h"
#include "module/broker/server.h"
#include "module/broker/socket.h"

#define FRAME_SECONDS 30
#define STALL_SECONDS 600 /* that a job may leave its output unread */

/* The monitor comes first, so that poll(2) sees all the output that preceded its message. */
enum {
	MONITOR,
	OUTPUT,
	ERRORS,
	JOB,
	SOURCES
};

struct connection {
	const struct rg_server *server;
	struct pollfd events[SOURCES];
	int ends[JOB]; /* the monitor's */
	int log;
	pid_t pid;
	struct rg_channel job;
	struct rg_channel monitor;
	struct rg_frame *frame;
	bool interrupted;
	bool deaf; /* the monitor takes no more messages */
};

static void interrupt(struct connection *connection)
{
	if (!connection->interrupted)
		kill(connection->pid, SIGINT);
	connection->interrupted = true;
}

/* The monitor's output is still read, so that Terraform can stop cleanly. */
static void lose_job(struct connection *connection)
{
	connection->events[JOB].fd = -1;
	shutdown(connection->monitor.fd, SHUT_WR);
	interrupt(connection);
}

static bool pass(struct rg_channel *channel, const struct rg_frame *frame, int64_t seconds)
{
	channel->deadline = rg_clock_deadline(seconds, RG_NEVER);
	return rg_frame_send(channel, frame->type, rg_bytes_of(frame->data, frame->size));
}

static bool take(struct rg_channel *channel, struct rg_frame *frame)
{
	channel->deadline = rg_clock_deadline(FRAME_SECONDS, RG_NEVER);
	return rg_frame_receive(channel, frame);
}

static void tell_job(struct connection *connection)
{
	if (connection->events[JOB].fd >= 0 &&
	    !pass(&connection->job, connection->frame, STALL_SECONDS))
		lose_job(connection);
}

static void hear_job(struct connection *connection)
{
	if (!take(&connection->job, connection->frame))
		lose_job(connection);
	else if (connection->frame->type == RG_FRAME_INTERRUPT)
		interrupt(connection);
	else if (!connection->deaf)
		connection->deaf = !pass(&connection->monitor, connection->frame, FRAME_SECONDS);
}

static bool pass_output(struct connection *connection, size_t source)
{
	struct pollfd *event = &connection->events[source];
	struct rg_frame *frame = connection->frame;
	const ssize_t got = event->revents ? read(event->fd, frame->data, RG_MAX_FRAME) : 0;

	if (got < 0) /* half of the output must not pass for all of it */
		lose_job(connection);
	if (got <= 0) {
		event->fd = event->revents && got == 0 ? -1 : event->fd;
		return false;
	}
	frame->type = source == OUTPUT ? RG_FRAME_OUTPUT : RG_FRAME_ERRORS;
	frame->size = (size_t)got;
	tell_job(connection);
	return true;
}

/* False once the monitor has gone. */
static bool carry(struct connection *connection)
{
	struct pollfd *events = connection->events;
	const bool pending = events[JOB].fd >= 0 && rg_channel_has_input(&connection->job);
	bool printed;

	if (poll(events, SOURCES, pending ? 0 : -1) < 0)
		return true;
	if (pending || events[JOB].revents)
		hear_job(connection);
	printed = pass_output(connection, OUTPUT);
	printed = pass_output(connection, ERRORS) || printed;
	if (printed || !events[MONITOR].revents)
		return true;
	if (!take(&connection->monitor, connection->frame))
		return false;
	tell_job(connection);
	return true;
}

static void become_monitor(void *context, int unused)
{
	const struct connection *connection = context;

	(void)unused;
	for (size_t i = 0; i < SOURCES; i++)
		close(connection->events[i].fd);
	close(connection->ends[OUTPUT]);
	close(connection->ends[ERRORS]);
	if (prctl(PR_SET_PDEATHSIG, SIGINT) == 0)
		rg_monitor_serve(connection->server, connection->ends[MONITOR], connection->log);
}

static bool start_monitor(struct connection *connection)
{
	struct rg_process process = { .function = become_monitor,
				      .context = connection,
				      .group = RG_OWN_SESSION };
	int pair[2];

	for (size_t i = 0; i < JOB; i++) {
		if ((i == MONITOR ? socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair)
				  : pipe2(pair, O_CLOEXEC)) != 0)
			return false;
		connection->events[i] = (struct pollfd){ pair[0], POLLIN, 0 };
		connection->ends[i] = pair[1];
	}
	process.streams[STDOUT_FILENO].fd = connection->ends[OUTPUT];
	process.streams[STDERR_FILENO].fd = connection->ends[ERRORS];
	connection->log = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
	connection->pid = rg_process_detach(&process);
	for (size_t i = 0; i < JOB; i++)
		close(connection->ends[i]);
	return connection->pid > 0;
}

void rg_connection_serve(const struct rg_server *server, const struct rg_endpoint *endpoint, int fd)
{
	struct rg_pool pool = { 0 };
	struct connection connection = {
		.server = server,
		.events[JOB] = { fd, POLLIN, 0 },
		.frame = rg_pool_alloc(&pool, 1, sizeof(struct rg_frame)),
	};

	rg_signals_hold(); /* the server decides when to stop, and it waits for us */
	if (rg_socket_serve(&connection.job, &pool, endpoint, fd) && start_monitor(&connection)) {
		rg_channel_open(&connection.monitor, &pool, connection.events[MONITOR].fd);
		while (carry(&connection))
			continue;
	}
	rg_pool_release(&pool);
	if (connection.pid > 0)
		waitpid(connection.pid, NULL, 0);
}
