#include "module/terraform/program.h"

#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "loader/base/text.h"

/* By name as well as by inode, since a link may lead to another installation. */
static bool is_runnergate(const char *path, const struct stat *status)
{
	char resolved[PATH_MAX];
	struct stat self;

	if (!realpath(path, resolved) || stat("/proc/self/exe", &self) != 0)
		return true;
	return (status->st_dev == self.st_dev && status->st_ino == self.st_ino) ||
	       rg_text_is(basename(resolved), "runnergate");
}

/* Relative entries are passed over: they would run a file from the checkout. */
const char *rg_program_find(struct rg_pool *pool, const char *name, const char *search)
{
	struct rg_list folders = { 0 };

	rg_list_split(pool, &folders, search ? search : "", ':');
	for (size_t i = 0; i < folders.count; i++) {
		const char *path = rg_pool_format(pool, "%s/%s", folders.at[i], name);
		struct stat status;

		if (folders.at[i][0] == '/' && stat(path, &status) == 0 &&
		    S_ISREG(status.st_mode) && access(path, X_OK) == 0 &&
		    !is_runnergate(path, &status))
			return path;
	}
	return NULL;
}

static sigset_t stop_signals(void)
{
	struct sigaction hangup;
	sigset_t stop;

	sigemptyset(&stop);
	sigaddset(&stop, SIGINT);
	sigaddset(&stop, SIGTERM);
	sigaddset(&stop, SIGQUIT);
	if (sigaction(SIGHUP, NULL, &hangup) != 0 || hangup.sa_handler != SIG_IGN) /* nohup */
		sigaddset(&stop, SIGHUP);
	return stop;
}

/*
 * In a session of its own, no signal to our group or from our terminal reaches the program or its
 * providers, and it can still read the terminal. Returns 0 or an errno value.
 */
static int spawn(pid_t *pid, const char *path, const struct rg_list *argv,
		 const struct rg_list *environment, int output)
{
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	sigset_t none;
	sigset_t all;
	int error;

	sigemptyset(&none);
	sigfillset(&all);
	if (posix_spawn_file_actions_init(&actions) || posix_spawnattr_init(&attributes) ||
	    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO) ||
	    posix_spawnattr_setsigmask(&attributes, &none) ||
	    posix_spawnattr_setsigdefault(&attributes, &all) ||
	    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK |
							  POSIX_SPAWN_SETSIGDEF))
		rg_pool_exhausted();
	error = posix_spawn(pid, path, &actions, &attributes, (char *const *)argv->at,
			    (char *const *)environment->at);
	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&actions);
	return error;
}

static struct rg_exit await(struct rg_pool *pool, pid_t pid, sigset_t events)
{
	struct rg_exit result = { 0 };
	int status = 0;
	pid_t ended;

	sigaddset(&events, SIGCHLD);
	while ((ended = waitpid(pid, &status, WNOHANG)) == 0) {
		const int event = sigwaitinfo(&events, NULL);

		if (event > 0 && event != SIGCHLD && !result.interrupted)
			result.interrupted = kill(pid, SIGINT) == 0;
	}
	if (ended != pid)
		result.problem = "could not be waited for";
	else if (WIFSIGNALED(status))
		result.problem = rg_pool_format(pool, "was ended by a signal (%s)",
						strsignal(WTERMSIG(status)));
	else
		result.status = WEXITSTATUS(status);
	return result;
}

struct rg_exit rg_program_run(struct rg_pool *pool, const char *path, const struct rg_list *argv,
			      const struct rg_list *environment, int output)
{
	const struct timespec no_wait = { 0, 0 };
	const sigset_t stop = stop_signals();
	sigset_t all;
	pid_t pid;
	int error;

	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
	if (sigtimedwait(&stop, NULL, &no_wait) > 0)
		return (struct rg_exit){ .problem = "was not started, because of a signal" };
	error = spawn(&pid, path, argv, environment, output);
	if (error != 0)
		return (struct rg_exit){ .problem = rg_pool_format(pool, "could not be started: %s",
								   strerror(error)) };
	return await(pool, pid, stop);
}
