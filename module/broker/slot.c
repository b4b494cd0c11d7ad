/*
 * STATE/runs/N is a slot. Its file `lock` is locked while anything runs there, and says what is to
 * be cleaned up afterwards. So whoever comes next can do that, however the run ended.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "loader/base/clock.h"
#include "loader/base/text.h"
#include "module/broker/sandbox.h"
#include "module/platform/output.h"

#define PRIVATE_PREFIX "/dev/shm/runnergate-broker-"
#define MAX_WAIT 3600 /* seconds */
#define POLL_MS 100

static bool make_folder(const char *path)
{
	return mkdir(path, 0700) == 0 || errno == EEXIST;
}

static const char *in_slot(const struct rg_sandbox *sandbox, const char *name)
{
	return rg_pool_format(sandbox->pool, "%s/%s", sandbox->slot, name);
}

static void close_lock(void *fd)
{
	close(*(const int *)fd);
}

/* Sets errno, to EWOULDBLOCK if the slot is in use. */
static bool lock(struct rg_sandbox *sandbox, const char *slot)
{
	struct rg_pool scratch = { 0 }; /* a call that waits comes here ten times a second */
	const int fd =
		open(rg_pool_format(&scratch, "%s/lock", slot), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	const bool locked = fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0;
	const int error = errno;

	if (locked) {
		int *kept = rg_pool_alloc(sandbox->pool, 1, sizeof(*kept));

		*kept = fd;
		rg_pool_adopt(sandbox->pool, close_lock, kept);
		sandbox->slot = slot;
		sandbox->lock = (struct rg_memfile){ .fd = fd };
	} else if (fd >= 0) {
		close(fd);
	}
	rg_pool_release(&scratch);
	errno = error;
	return locked;
}

/* No sandbox can write there. After a reboot, the name may be another user's. */
static void remove_private_folder(struct rg_pool *pool, const char *path)
{
	struct rg_list names = { 0 };
	struct stat status;

	if (!rg_text_after(path, PRIVATE_PREFIX) || lstat(path, &status) != 0 ||
	    !S_ISDIR(status.st_mode) || status.st_uid != geteuid() ||
	    !rg_file_list(pool, path, &names))
		return;
	for (size_t i = 0; i < names.count; i++)
		unlink(rg_pool_format(pool, "%s/%s", path, names.at[i]));
	rmdir(path);
}

static const char *errored_folder(const struct rg_sandbox *sandbox)
{
	return rg_pool_format(sandbox->pool, "%s/errored", sandbox->settings->state);
}

/* Begins the names of the folders in which its unsaved states are kept. */
static const char *label_of(struct rg_pool *pool, const struct rg_slot_user *user)
{
	return rg_text_replace(
		pool, rg_pool_format(pool, "%.100s,%.100s,", user->target, user->workspace), "/",
		"_");
}

/* For a folder on another file system. The step writes into a file that we have made. */
static rg_error copy_errored_state(struct rg_sandbox *sandbox, const char *folder, const char *path)
{
	struct rg_task task = rg_task_new(sandbox->pool, "empty", 0);
	struct rg_memfile copy = { .fd = -1 };
	struct rg_fields answer;
	rg_error problem;

	if (!make_folder(folder) ||
	    (copy.fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)) < 0)
		return rg_file_error(sandbox->pool, path);
	rg_fields_add(&task.fields, "directory", ".");
	task.file = &copy;
	problem = rg_sandbox_ask(sandbox, &task, &answer);
	close(copy.fd);
	return problem;
}

/* The workspace now holds that file alone. Moving a folder opens nothing in it, and needs no room.
 */
static rg_error keep_errored_state(struct rg_sandbox *sandbox, const char *label,
				   const char **rescued)
{
	struct rg_pool *pool = sandbox->pool;
	const char *folder =
		rg_pool_format(pool, "%s/%s%s-%s", errored_folder(sandbox), label,
			       rg_clock_format(pool, time(NULL)), rg_random_hex(pool, 4));
	const char *workspace = in_slot(sandbox, "workspace");
	rg_error problem = RG_OK;

	*rescued = rg_pool_format(pool, "%s/" RG_ERRORED_STATE, folder);
	if (!make_folder(errored_folder(sandbox)) || rename(workspace, folder) != 0)
		problem = errno == EXDEV ? copy_errored_state(sandbox, folder, *rescued)
					 : rg_file_error(sandbox->pool, folder);
	if (problem)
		*rescued = rg_pool_format(pool, "%s/" RG_ERRORED_STATE, workspace);
	dprintf(sandbox->log,
		"runnergate: an apply on %.*s could not save its state, which is in %s\n",
		(int)strcspn(label, ","), label, *rescued);
	return problem;
}

/* Until it is pushed, a new plan would make the same things again. */
static void warn_of_errored_states(const struct rg_sandbox *sandbox, const char *label)
{
	struct rg_list names = { 0 };

	if (rg_file_list(sandbox->pool, errored_folder(sandbox), &names))
		for (size_t i = 0; i < names.count; i++)
			if (rg_text_after(names.at[i], label))
				rg_output_message(
					"warning: %s/%s, on the broker, is from a run that "
					"could not save its state. Unless it was pushed, "
					"the backend lacks that run's changes; if it was, "
					"have it deleted",
					errored_folder(sandbox), names.at[i]);
}

/* Nothing needs the role any more, and a renewal would write into the private folder. */
static void stop_credentials(struct rg_sandbox *sandbox)
{
	if (sandbox->lifeline[1] > 0)
		close(sandbox->lifeline[1]);
	sandbox->lifeline[1] = 0;
}

rg_error rg_slot_empty(struct rg_sandbox *sandbox, const char **rescued)
{
	struct rg_pool *pool = sandbox->pool;
	const struct rg_file file = rg_file_read(pool, in_slot(sandbox, "lock"), RG_MIB);
	const char *workspace = in_slot(sandbox, "workspace");
	struct rg_task task = rg_task_new(pool, "empty", 0);
	struct rg_fields answer = { .pool = pool };
	struct rg_fields note = { .pool = pool };
	const char *label = NULL;
	rg_error problem = RG_OK;

	*rescued = NULL;
	stop_credentials(sandbox);
	if (!file.data) /* only the note says where a state may lie */
		return rg_error_of(file.problem);
	if (rg_fields_decode(&note, rg_bytes_of(file.data, file.size))) {
		label = rg_fields_get(&note, "label");
		remove_private_folder(pool, rg_fields_get(&note, "private-folder"));
		rg_fields_add(&task.fields, "directory", rg_fields_get(&note, "directory"));
	}
	if (rmdir(workspace) != 0 && errno != ENOENT)
		problem = rg_sandbox_ask(sandbox, &task, &answer);
	if (!problem && rg_fields_flag(&answer, "errored"))
		problem = keep_errored_state(sandbox, label ? label : "", rescued);
	if (!problem && rmdir(workspace) != 0 && errno != ENOENT)
		problem = rg_file_error(sandbox->pool, workspace);
	if (!problem && file.size > 0 && ftruncate(sandbox->lock.fd, 0) != 0)
		problem = rg_file_error(sandbox->pool, in_slot(sandbox, "lock"));
	return problem;
}

/* Its note is on the disk before anything runs, so that a power cut loses no state. */
static rg_error furnish(struct rg_sandbox *sandbox, const struct rg_slot_user *user)
{
	char *private_folder = rg_pool_string(sandbox->pool, PRIVATE_PREFIX "XXXXXX");
	struct rg_fields note = { .pool = sandbox->pool };
	struct rg_bytes encoded;

	if (pipe2(sandbox->lifeline, O_CLOEXEC) != 0 || !mkdtemp(private_folder))
		return rg_file_error(sandbox->pool, private_folder);
	sandbox->private_folder = private_folder;
	rg_fields_add(&note, "private-folder", private_folder);
	rg_fields_add(&note, "directory", user->directory);
	rg_fields_add(&note, "label", label_of(sandbox->pool, user));
	encoded = rg_fields_encode(&note);
	if (pwrite(sandbox->lock.fd, encoded.data, encoded.size, 0) != (ssize_t)encoded.size ||
	    (user->directory && fsync(sandbox->lock.fd) != 0)) {
		rg_error problem = rg_file_error(sandbox->pool, in_slot(sandbox, "lock"));

		rmdir(private_folder);
		return problem;
	}
	return mkdir(in_slot(sandbox, "workspace"), 0700) == 0
		       ? RG_OK
		       : rg_file_error(sandbox->pool, in_slot(sandbox, "workspace"));
}

static rg_error find_free_slot(struct rg_sandbox *sandbox, const struct rg_list *slots)
{
	for (size_t i = 0; i < slots->count; i++) {
		if (make_folder(slots->at[i]) && lock(sandbox, slots->at[i]))
			break;
		if (errno != EWOULDBLOCK)
			return rg_file_error(sandbox->pool, slots->at[i]);
	}
	return RG_OK;
}

rg_error rg_slot_take(struct rg_sandbox *sandbox, const struct rg_slot_user *user)
{
	const char *runs = rg_pool_format(sandbox->pool, "%s/runs", sandbox->settings->state);
	const int64_t deadline = rg_clock_deadline(MAX_WAIT, RG_NEVER);
	const struct timespec pause = rg_clock_span(POLL_MS);
	struct rg_list slots = { 0 };
	const char *rescued;
	rg_error problem;

	if (!make_folder(runs))
		return rg_file_error(sandbox->pool, runs);
	for (int i = 0; i < sandbox->settings->jobs; i++)
		rg_list_add(sandbox->pool, &slots, rg_pool_format(sandbox->pool, "%s/%d", runs, i));
	for (int round = 0; !(problem = find_free_slot(sandbox, &slots)) && !sandbox->slot;
	     round++) {
		if (rg_clock_ms() >= deadline)
			return rg_error_of("was busy for an hour; try again, or raise its `jobs`");
		if (round == 1000 / POLL_MS)
			rg_output_message("the broker is busy, so this call waits its turn");
		nanosleep(&pause, NULL);
	}
	if (problem || (problem = rg_slot_empty(sandbox, &rescued)))
		return problem;
	warn_of_errored_states(sandbox, label_of(sandbox->pool, user));
	return furnish(sandbox, user);
}

void rg_slots_clean(const struct rg_install *install, const struct rg_broker_settings *settings)
{
	for (int i = 0, exists = 1; exists; i++) {
		struct rg_pool pool = { 0 };
		struct rg_sandbox sandbox = { .pool = &pool,
					      .install = install,
					      .settings = settings,
					      .log = STDERR_FILENO };
		const char *slot = rg_pool_format(&pool, "%s/runs/%d", settings->state, i);
		const char *rescued = NULL;
		rg_error problem = lock(&sandbox, slot) ? rg_slot_empty(&sandbox, &rescued) : RG_OK;

		exists = access(slot, F_OK) == 0; /* `jobs` may have changed */
		if (problem)
			rg_output_message("warning: cannot empty %s: %s", slot,
					  rg_error_text(problem));
		rg_pool_release(&pool);
	}
}
