/* The log plugin: records each decision in a file, in syslog, or in both. */
#include <errno.h>
#include <fcntl.h>
#include <runnergate/plugin.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <syslog.h>
#include <unistd.h>

#include "loader/base/file.h"
#include "loader/base/text.h"
#include "plugins/log/record.h"

static rg_verdict validate(struct rg_call *call)
{
	if (!call->option(call, "file", 0) && call->number(call, "syslog") != 1)
		return call->say(call, RG_ERROR, "nowhere to log to; add file=PATH or syslog=yes");
	return RG_PASS;
}

/* The lock keeps lines whole, and lets a write that the disk cut short be taken back. */
static const char *append_locked(int fd, const char *line)
{
	struct stat before;
	int error;

	if (flock(fd, LOCK_EX) != 0 || fstat(fd, &before) != 0)
		return strerror(errno);
	if (!S_ISREG(before.st_mode))
		return "it is not a regular file";
	if (rg_file_write_all(fd, line, strlen(line)))
		return NULL;
	error = errno;
	if (ftruncate(fd, before.st_size) != 0)
		return "only a part of the record was written";
	return strerror(error);
}

static const char *append(const char *path, const char *line)
{
	const int fd =
		open(path,
		     O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC,
		     0600);
	const char *problem;

	if (fd < 0)
		return errno == ELOOP ? "it is a symbolic link" : strerror(errno);
	problem = append_locked(fd, line);
	if (close(fd) != 0 && !problem)
		problem = strerror(errno);
	return problem;
}

static rg_verdict audit(struct rg_call *call)
{
	const bool allowed = rg_text_is(call->fact(call, "decision.result", 0), "allow");
	const char *path = call->option(call, "file", 0);
	struct rg_pool pool = { 0 };
	const char *record = rg_record_build(call, &pool);
	const char *problem = path ? append(path, rg_pool_format(&pool, "%s\n", record)) : NULL;

	if (call->number(call, "syslog") == 1) {
		openlog("runnergate", 0, LOG_AUTHPRIV);
		syslog(allowed ? LOG_INFO : LOG_WARNING, "%s", record);
		closelog();
	}
	rg_pool_release(&pool);
	if (problem)
		return call->say(call, RG_ERROR, "cannot record the decision in %s: %s", path,
				 problem);
	return RG_PASS;
}

static const struct rg_option options[] = {
	{ .name = "file", .type = RG_PATH, .help = "a file to append JSON Lines to" },
	{ .name = "syslog",
	  .type = RG_BOOLEAN,
	  .fallback = "no",
	  .help = "also send each record to syslog, as authpriv" },
	{ 0 },
};

const struct rg_plugin rg_plugin_v1 = {
	.level = RG_ABI_LEVEL,
	.name = "log",
	.summary = "Records each decision as one line of JSON",
	.options = options,
	.validate = validate,
	.audit = audit,
};
