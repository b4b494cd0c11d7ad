/* How the program is started, and what can be known to go wrong before any job runs it. */
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "loader/base/text.h"
#include "plugins/exec/exec.h"

#define MAX_HEAD 256  /* as much of a #! line as Linux reads */
#define MAX_SCRIPTS 5 /* as many as it follows */

/* Without HOME, Python and others look it up, and load code that the job's user put there. */
static const struct rg_pair defaults[] = {
	{ "PATH", "/usr/bin:/bin" },
	{ "HOME", "/nonexistent" },
	{ "LANG", "C.UTF-8" },
};

static rg_error read_environment(struct rg_call *call, struct rg_pool *pool,
				 struct rg_pairs *environment)
{
	const char *text;
	struct rg_pair pair;

	for (size_t i = 0; (text = call->option(call, "env", i)); i++) {
		if (!rg_pair_parse(pool, text, &pair) ||
		    !rg_text_made_of(pair.key, RG_ALPHANUMERIC "_"))
			return rg_error_of("env= needs NAME=VALUE; to pass on one of the job's, "
					   "use variable=");
		if (rg_pairs_get(environment, pair.key))
			return rg_error_new(pool, "env= sets %s twice; keep one", pair.key);
		rg_pairs_add(pool, environment, pair.key, pair.value);
	}
	for (size_t i = 0; i < RG_COUNT(defaults); i++)
		if (!rg_pairs_get(environment, defaults[i].key))
			rg_pairs_add(pool, environment, defaults[i].key, defaults[i].value);
	return RG_OK;
}

struct rg_program rg_exec_prepare(struct rg_call *call, struct rg_pool *pool)
{
	struct rg_pairs environment = { 0 };
	struct rg_list argv = { 0 };

	read_environment(call, pool, &environment);
	rg_list_add(pool, &argv, call->option(call, "program", 0));
	for (size_t i = 0; call->option(call, "argument", i); i++)
		rg_list_add(pool, &argv, call->option(call, "argument", i));
	return (struct rg_program){ .argv = argv.at,
				    .environment = rg_pairs_spell(pool, &environment).at,
				    .folder = call->path(call, ".") };
}

static bool is_file(const char *path)
{
	struct stat status;

	return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

static rg_error check_executable(struct rg_call *call, struct rg_pool *pool, const char *path)
{
	rg_error problem = rg_error_of(call->check_trusted(call, path));

	if (problem)
		return problem;
	if (!is_file(path))
		return rg_error_new(pool, "%s is not a regular file", path);
	if (access(path, X_OK) != 0)
		return rg_error_new(pool, "%s is not executable; run chmod a+rx on it", path);
	return RG_OK;
}

/*
 * A sticky folder such as /tmp is trusted, as nobody can replace a file in it. But anyone can add
 * one, and a search for a command or a module would find that.
 */
static rg_error check_search_folder(struct rg_call *call, struct rg_pool *pool, const char *folder)
{
	rg_error problem = rg_error_of(call->check_trusted(call, folder));
	struct statvfs mount;
	struct stat status;

	if (problem)
		return problem;
	if (stat(folder, &status) != 0 || statvfs(folder, &mount) != 0)
		return rg_file_error(pool, folder);
	if (!(status.st_mode & (S_IWGRP | S_IWOTH)) || (mount.f_flag & ST_RDONLY))
		return RG_OK;
	return rg_error_new(
		pool, "others can add files to %s, where code is looked for; use another folder",
		folder);
}

/* Sets `*path` to where env(1) would find the name. */
static rg_error find_on_path(struct rg_call *call, struct rg_pool *pool,
			     const struct rg_list *folders, const char *name, const char **path)
{
	if (strchr(name, '/')) {
		*path = call->path(call, name);
		return RG_OK;
	}
	for (size_t i = 0; i < folders->count; i++) {
		*path = rg_pool_format(pool, "%s/%s", folders->at[i], name);
		if (is_file(*path) && access(*path, X_OK) == 0)
			return RG_OK;
	}
	return rg_error_new(pool, "\"%s\" is not in %s; give its full path, or set env=PATH=...",
			    name, rg_list_join(pool, folders, ":"));
}

/* An error quotes only the name of the program: what follows it, or a variable, may be a secret. */
static rg_error follow_env(struct rg_call *call, struct rg_pool *pool,
			   const struct rg_list *folders, const char *argument, const char **path)
{
	rg_error problem = find_on_path(call, pool, folders, argument, path);
	const size_t name = strcspn(argument, RG_BLANKS "=");

	if (!problem)
		problem = check_executable(call, pool, *path);
	if (!problem || !argument[name])
		return problem;
	if (argument[name] == '=')
		return rg_error_of(
			"env needs a program's name first; set variables with env=NAME=VALUE");
	return rg_error_new(pool,
			    "env takes \"%.*s\" and the words after it as one name; write `env -S`",
			    (int)name, argument);
}

/* `line` follows the "#!". Linux splits it once, so what follows the interpreter is one word. */
static rg_error find_interpreter(struct rg_call *call, struct rg_pool *pool,
				 const struct rg_list *folders, const char *line, const char **path)
{
	const char *words = rg_text_trim(pool, line);
	const char *interpreter = rg_pool_copy(pool, words, strcspn(words, RG_BLANKS));
	const char *argument = rg_text_trim(pool, words + strlen(interpreter));
	rg_error problem;

	if (strchr(line, '\r'))
		return rg_error_of(
			"it ends in a carriage return; save the file with Unix line ends");
	if (*interpreter != '/')
		return rg_error_of("it needs an absolute path");
	*path = interpreter;
	problem = check_executable(call, pool, interpreter);
	if (problem || !rg_text_before(pool, interpreter, "/env"))
		return problem;
	if (rg_text_after(argument, "-S")) {
		argument = rg_text_trim(pool, rg_text_after(argument, "-S"));
		argument = rg_pool_copy(pool, argument, strcspn(argument, RG_BLANKS));
	}
	return follow_env(call, pool, folders, argument, path);
}

/* Sets `*path` to its interpreter, or to NULL if it is a binary. */
static rg_error check_format(struct rg_call *call, struct rg_pool *pool,
			     const struct rg_list *folders, const char **path)
{
	const char *file = *path;
	const int fd = open(file, O_RDONLY | O_CLOEXEC);
	char head[MAX_HEAD + 1] = "";
	const int error = fd < 0 || read(fd, head, MAX_HEAD) < 0 ? errno : 0;
	rg_error problem;
	const char *real;

	*path = NULL;
	if (fd >= 0)
		close(fd);
	if (error != 0)
		return rg_error_of(rg_file_failure(pool, file, error).problem);
	if (rg_text_after(head, ELFMAG))
		return RG_OK;
	if (!rg_text_after(head, "#!"))
		return rg_error_new(pool,
				    "%s is no binary, and its first two bytes are not #!; start "
				    "it with a line such as #!/usr/bin/python3",
				    file);
	head[strcspn(head, "\n")] = '\0';
	problem = find_interpreter(call, pool, folders, head + 2, path);
	if (problem)
		return rg_error_new(pool, "the #! line of %s: %s", file, rg_error_text(problem));
	/* Python looks for modules beside the script first. */
	real = rg_file_resolve(pool, file);
	return real ? check_search_folder(call, pool, rg_path_folder(pool, real))
		    : rg_file_error(pool, file);
}

/* The interpreter decides as much as the script does, and may be a script itself. */
static rg_error check_program(struct rg_call *call, struct rg_pool *pool,
			      const struct rg_list *folders, const char *program)
{
	rg_error problem = check_executable(call, pool, program);
	const char *path = program;

	for (int scripts = 0; path && !problem; scripts++) {
		if (scripts > MAX_SCRIPTS)
			return rg_error_new(pool,
					    "the #! lines from %s lead to no binary in %d steps",
					    program, MAX_SCRIPTS);
		problem = check_format(call, pool, folders, &path);
	}
	return problem;
}

static rg_error check_folders(struct rg_call *call, struct rg_pool *pool,
			      const struct rg_list *folders)
{
	for (size_t i = 0; i < folders->count; i++) {
		rg_error problem = *folders->at[i] == '/'
					   ? check_search_folder(call, pool, folders->at[i])
					   : rg_error_of("each folder needs an absolute path");

		if (problem)
			return rg_error_new(pool, "the program's PATH: %s", rg_error_text(problem));
	}
	return RG_OK;
}

/* Only a warning: such a file may be a script or a policy, but it may as well be a log. */
static void check_arguments(struct rg_call *call)
{
	const char *argument;

	for (size_t i = 0; (argument = call->option(call, "argument", i)); i++) {
		const char *path = call->path(call, argument);
		rg_error problem =
			is_file(path) ? rg_error_of(call->check_trusted(call, path)) : RG_OK;

		if (problem)
			call->say(call, RG_PASS,
				  "an argument names a file that a job may change: %s",
				  rg_error_text(problem));
	}
}

rg_error rg_exec_check(struct rg_call *call, struct rg_pool *pool)
{
	const char *path = call->option(call, "program", 0);
	struct rg_pairs environment = { 0 };
	struct rg_list folders = { 0 };
	rg_error problem = read_environment(call, pool, &environment);

	if (problem)
		return problem;
	check_arguments(call);
	rg_list_split(pool, &folders, rg_pairs_get(&environment, "PATH"), ':');
	problem = check_folders(call, pool, &folders);
	return problem ? problem : check_program(call, pool, &folders, path);
}
