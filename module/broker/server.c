#include "module/broker/server.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "loader/base/clock.h"
#include "loader/base/process.h"
#include "loader/base/text.h"
#include "loader/base/value.h"
#include "module/broker/keys.h"
#include "module/broker/sandbox.h"
#include "module/broker/socket.h"
#include "module/platform/output.h"

#define MAX_CONNECTIONS 512 /* further ones wait in the kernel's queue */
#define FIRST_INHERITED 3   /* sd_listen_fds(3) */

struct listener {
	const struct rg_server *server;
	const struct rg_install *install;
	const struct rg_broker_settings *settings;
	struct pollfd *events; /* the signals, and then one for each endpoint */
	size_t connections;

	/* The connection that is being started. */
	const struct rg_endpoint *endpoint;
	int fd;
};

static bool has_audit_line(const struct rg_stack *stack)
{
	for (size_t i = 0; i < stack->count; i++)
		if (stack->lines[i].phase == RG_AUDIT &&
		    stack->lines[i].control != RG_CONTROL_OPTIONAL)
			return true;
	return false;
}

bool rg_broker_load(struct rg_pool *pool, const char *folder, struct rg_config *config,
		    struct rg_broker_settings *settings)
{
	if (!rg_config_load(config, pool, folder, RG_NEVER))
		return false;
	rg_broker_settings_load(settings, &config->install, &config->report);
	if (config->report.refusals == 0 && settings->listener_count == 0)
		rg_report_error(&config->report, RG_WHOLE_FILE(RG_BROKER_FILE),
				"has no `listen` line; give --config the broker's own folder");
	if (!has_audit_line(&config->stack))
		rg_report_error(
			&config->report, RG_WHOLE_FILE("stack"),
			"a broker records every decision; add `audit required log file=PATH`");
	return config->report.refusals == 0;
}

static rg_error prepare_state(struct rg_pool *pool, const char *state)
{
	struct stat status;

	if (geteuid() == 0)
		return rg_error_of("a broker does not run as root; give it a user of its own");
	if ((mkdir(state, 0700) != 0 && errno != EEXIST) || stat(state, &status) != 0)
		return rg_file_error(pool, state);
	if (status.st_uid != geteuid() || (status.st_mode & 0007))
		return rg_error_new(pool,
				    "%s holds keys, so it must belong to the broker's user and be "
				    "closed to others; use chown, and chmod 700",
				    state);
	return rg_keys_start(pool, state);
}

/* Sockets that systemd has opened. Those that no `listen` line names are closed. */
static void take_inherited(struct listener *listener)
{
	const struct rg_pairs *variables = &listener->server->variables;
	const char *owner = rg_pairs_get(variables, "LISTEN_PID");
	const char *fds = rg_pairs_get(variables, "LISTEN_FDS");
	int64_t count;
	int64_t pid;

	if (!owner || !fds || !rg_value_number(owner, &pid) || pid != getpid() ||
	    !rg_value_number(fds, &count) || count > MAX_CONNECTIONS)
		return;
	for (int fd = FIRST_INHERITED; fd < FIRST_INHERITED + count; fd++) {
		size_t i = 0;

		while (i < listener->settings->listener_count &&
		       (listener->events[i + 1].fd >= 0 ||
			!rg_socket_is_for(fd, &listener->settings->listeners[i])))
			i++;
		if (i < listener->settings->listener_count && fcntl(fd, F_SETFD, FD_CLOEXEC) == 0) {
			listener->events[i + 1].fd = fd;
			continue;
		}
		rg_output_message("warning: no `listen` line names a socket that systemd passed");
		close(fd);
	}
}

static rg_error listen_everywhere(struct rg_pool *pool, struct listener *listener)
{
	const struct rg_broker_settings *settings = listener->settings;
	rg_error problem = RG_OK;

	for (size_t i = 0; i < settings->listener_count && !problem; i++) {
		int *fd = &listener->events[i + 1].fd;

		problem = rg_socket_check(pool, &settings->listeners[i]);
		if (!problem && *fd < 0)
			problem = rg_socket_listen(pool, &settings->listeners[i], fd);
		if (!problem && fcntl(*fd, F_SETFL, O_NONBLOCK) != 0)
			problem = rg_error_of(strerror(errno));
	}
	return problem;
}

static void close_events(const struct listener *listener)
{
	for (size_t i = 0; i <= listener->settings->listener_count; i++)
		close(listener->events[i].fd);
}

static void serve_connection(void *context, int unused)
{
	const struct listener *listener = context;

	(void)unused;
	close_events(listener);
	rg_connection_serve(listener->server, listener->endpoint, listener->fd);
	rg_slots_clean(listener->install, listener->settings);
}

/* In a session of its own, so that a signal to our group does not reach a running apply. */
static void accept_connection(struct listener *listener, size_t index)
{
	const struct rg_process process = {
		.function = serve_connection,
		.context = listener,
		.streams[STDERR_FILENO].inherit = true,
		.group = RG_OWN_SESSION,
	};

	listener->endpoint = &listener->settings->listeners[index];
	listener->fd = accept4(listener->events[index + 1].fd, NULL, NULL, SOCK_CLOEXEC);
	if (listener->fd < 0)
		return;
	if (rg_process_detach(&process) > 0)
		listener->connections++;
	close(listener->fd);
}

/* As a container's first process we also inherit orphans, so the count may come out low. */
static bool take_signals(struct listener *listener)
{
	struct signalfd_siginfo signal;
	bool stop = false;

	while (read(listener->events[0].fd, &signal, sizeof(signal)) > 0)
		stop = stop || signal.ssi_signo == SIGTERM || signal.ssi_signo == SIGINT;
	while (waitpid(-1, NULL, WNOHANG) > 0)
		listener->connections -= listener->connections > 0;
	return !stop;
}

static rg_error serve(struct listener *listener)
{
	const size_t count = listener->settings->listener_count;
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGCHLD);
	sigaddset(&signals, SIGHUP); /* there is nothing to reload */
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	listener->events[0].fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
	if (listener->events[0].fd < 0)
		return rg_error_of(strerror(errno));
	for (size_t i = 0; i < count; i++)
		rg_output_message("listening on %s", listener->settings->listeners[i].text);
	while (take_signals(listener)) {
		const size_t watched = listener->connections < MAX_CONNECTIONS ? count : 0;

		if (poll(listener->events, watched + 1, -1) < 0)
			continue;
		for (size_t i = 0; i < watched; i++)
			if (listener->events[i + 1].revents)
				accept_connection(listener, i);
	}
	close_events(listener);
	rg_output_message("stopping, once the calls that are running have ended");
	while (wait(NULL) > 0)
		continue;
	return RG_OK;
}

rg_error rg_server_run(struct rg_pool *pool, struct rg_server *server,
		       const struct rg_config *config, const struct rg_broker_settings *settings)
{
	struct listener listener = {
		.server = server,
		.install = &config->install,
		.settings = settings,
		.events = rg_pool_alloc(pool, settings->listener_count + 1, sizeof(struct pollfd)),
	};
	rg_error problem;

	for (size_t i = 0; i <= settings->listener_count; i++)
		listener.events[i] = (struct pollfd){ -1, POLLIN, 0 };
	take_inherited(&listener);
	umask(0027);
	server->config = config->install.config;
	server->quota = mmap(NULL, sizeof(*server->quota), PROT_READ | PROT_WRITE,
			     MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (server->quota == MAP_FAILED || chdir("/") != 0)
		return rg_error_of(strerror(errno));
	if ((problem = prepare_state(pool, settings->state)) ||
	    (problem = rg_sandbox_try(pool, &config->install, settings)) ||
	    (problem = listen_everywhere(pool, &listener)))
		return problem;
	rg_slots_clean(&config->install, settings);
	return serve(&listener);
}
