/* GitHub's runner: its hook, its own files, and whether it outlives a fork's job. */
#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "loader/base/file.h"
#include "loader/base/json.h"
#include "loader/base/text.h"
#include "module/platform/platform.h"
#include "module/rules/condition.h"
#include "module/tools/doctor/exam.h"

#define SHIPPED_HOOK "/share/runnergate/hooks/github.sh" /* below the prefix */

static const struct rg_flaw no_hook = {
	"no-hook", RG_DEFEATS,
	"Every job starts, whatever the rules say. Restart the runner after the mend."
};
static const struct rg_flaw hook_writable = {
	"hook-writable", RG_DEFEATS, "A job can turn the hook off for the jobs that follow it."
};
static const struct rg_flaw runner_writable = {
	"runner-writable", RG_WEAKENS,
	"A job can change the runner so that it skips the hook. After the mend, the runner cannot "
	"update itself."
};
static const struct rg_flaw fork_persists = {
	"fork-persists", RG_DEFEATS,
	"In a public repository, anyone can leave a process here that robs later jobs. Remove the "
	"origin from the rule, or register the runner with --ephemeral."
};

static const char *in_runner(const struct rg_exam *exam, const char *name)
{
	return rg_pool_format(exam->pool, "%s/%s", exam->machine->runner, name);
}

/* As the runner reads its .env: nothing is trimmed or unquoted, and the last line wins. */
static struct rg_pairs assignments(struct rg_pool *pool, const char *text)
{
	struct rg_pairs pairs = { 0 };
	struct rg_list lines = { 0 };
	struct rg_pair pair;

	rg_list_split(pool, &lines, rg_text_replace(pool, rg_text_unmarked(text), "\r", "\n"),
		      '\n');
	for (size_t i = lines.count; i-- > 0;)
		if (rg_pair_parse(pool, lines.at[i], &pair))
			rg_pairs_add(pool, &pairs, pair.key, pair.value);
	return pairs;
}

/* The hook's script, without its comments and blank lines. */
struct script {
	struct rg_pairs settings; /* the last line first */
	struct rg_list code;
};

/* NULL unless it is one word in which a shell expands nothing, perhaps before a comment. */
static const char *literal(struct rg_pool *pool, const char *at)
{
	struct rg_buf word = { .pool = pool };
	char quote = '\0';

	for (; *at && (quote || !strchr(RG_BLANKS, *at)); at++) {
		if (quote ? *at == quote : *at == '\'' || *at == '"') {
			quote = (char)(quote ? '\0' : *at);
			continue;
		}
		if (quote != '\'' && strchr(quote ? "$`\\" : "$`~;&|<>()", *at))
			return NULL;
		at += !quote && *at == '\\' && at[1];
		rg_buf_add(&word, at, 1);
	}
	at += strspn(at, RG_BLANKS);
	return quote || (*at && *at != '#') ? NULL : rg_buf_text(&word);
}

static struct script parse_script(struct rg_pool *pool, const char *text)
{
	static const char *const names[] = { "runnergate", "config", "report_only" };
	struct script script = { 0 };
	struct rg_list lines = { 0 };

	rg_list_split(pool, &lines, text, '\n');
	for (size_t i = lines.count; i-- > 0;) {
		const char *line = rg_text_trim(pool, lines.at[i]);
		const char *value = NULL;
		struct rg_pair pair;

		for (size_t j = 0; j < RG_COUNT(names); j++)
			if (rg_pair_parse(pool, line, &pair) && rg_text_is(pair.key, names[j]))
				value = literal(pool, pair.value);
		if (value)
			rg_pairs_add(pool, &script.settings, pair.key, value);
		else if (*line && *line != '#')
			rg_list_add(pool, &script.code, line);
	}
	return script;
}

static const char *find_shipped(const struct rg_exam *exam)
{
	const char *path =
		rg_file_resolve(exam->pool, rg_pool_format(exam->pool, "%s/../.." SHIPPED_HOOK,
							   exam->config.install.home));

	return path ? path : "/usr" SHIPPED_HOOK;
}

/* Only a shell can say what another line does, and it may be `exit 0`. */
static bool is_edited(struct rg_exam *exam, const struct script *script)
{
	struct rg_pool *pool = exam->pool;
	const struct rg_file file = rg_file_read(pool, find_shipped(exam), RG_MAX_EXAMINED);
	const struct script shipped = parse_script(pool, file.data ? file.data : "");

	if (!file.data)
		rg_exam_skip(exam, no_hook.id, "whether the hook's code was edited: %s",
			     file.problem);
	return file.data && !rg_text_is(rg_list_join(pool, &script->code, "\n"),
					rg_list_join(pool, &shipped.code, "\n"));
}

static bool is_same_file(struct rg_pool *pool, const char *path, const char *other)
{
	const char *resolved = *path == '/' ? rg_file_resolve(pool, path) : NULL;

	return rg_text_is(path, other) ||
	       (resolved && rg_text_is(rg_file_resolve(pool, other), resolved));
}

/* NULL if the script enforces this configuration with this program. Then it adds what it uses. */
static const char *fault_of_script(struct rg_exam *exam, const char *path, struct rg_list *used)
{
	struct rg_pool *pool = exam->pool;
	const char *own = rg_pool_format(pool, "%s/runnergate", exam->config.install.home);
	const struct rg_file file = rg_file_read(pool, path, RG_MAX_EXAMINED);
	const struct script script = parse_script(pool, file.data ? file.data : "");
	const char *program = rg_pairs_get(&script.settings, "runnergate");
	const char *config = rg_pairs_get(&script.settings, "config");

	if (*path != '/' || strpbrk(path, RG_BLANKS) || !rg_text_before(pool, path, ".sh"))
		return "is not an absolute path that ends in .sh, without quotes or blanks";
	if (!file.data)
		return rg_pool_format(pool, "cannot be read: %s", strerror(file.error));
	if (!program || !config)
		return "is neither runnergate's script nor a copy of it";
	if (strchr(file.data, '\r') || rg_text_unmarked(file.data) != file.data)
		return "has the line ends or the byte-order mark of Windows, so it cannot run";
	if (!is_same_file(pool, program, own))
		return rg_pool_format(pool, "runs another program, %s", program);
	if (!is_same_file(pool, config, exam->machine->config))
		return rg_pool_format(pool, "uses another configuration, %s", config);
	if (rg_text_is(rg_pairs_get(&script.settings, "report_only"), "yes"))
		return "only reports";
	if (is_edited(exam, &script))
		return "differs from runnergate's script in more than its three settings";
	rg_list_add(pool, used, path);
	/* Another path to the same file may have a link that the user can turn. */
	if (!rg_text_is(program, own))
		rg_list_add(pool, used, program);
	if (!rg_text_is(config, exam->machine->config))
		rg_list_add(pool, used, config);
	return NULL;
}

/* The shipped script knows only the default configuration, so another one needs a copy. */
static const char *mend_hook(const struct rg_exam *exam, const char *env)
{
	struct rg_pool *pool = exam->pool;
	const char *config = exam->machine->config;
	const char *script = find_shipped(exam);
	struct rg_buf mend = { .pool = pool };
	struct stat status;

	if (!is_same_file(pool, config, RG_DEFAULT_CONFIG)) {
		const char *line = rg_pool_format(pool, "config=%s", rg_mend_quote(exam, config));
		const char *copy = rg_pool_format(pool, "%s/github.sh", config);

		rg_buf_format(&mend, "sed -e '/^config=/c\\' -e %s %s | install /dev/stdin %s && ",
			      rg_mend_quote(exam, rg_text_replace(pool, line, "\\", "\\\\")),
			      rg_mend_quote(exam, script), rg_mend_quote(exam, copy));
		script = copy;
	}
	/* Root must not write through a link that a job has made. */
	if (lstat(env, &status) == 0 && !S_ISREG(status.st_mode) && status.st_uid != 0)
		rg_buf_format(&mend, "rm %s && ", rg_mend_quote(exam, env));
	rg_buf_format(&mend, "printf '\\n" RG_HOOK_VARIABLE "=%%s\\n' %s >>%s",
		      rg_mend_quote(exam, script), rg_mend_quote(exam, env));
	return rg_buf_text(&mend);
}

/* A job may have made it a link to a secret, which must not be opened up. */
static const char *mend_unreadable(const struct rg_exam *exam, const char *env)
{
	const char *word = rg_mend_quote(exam, env);
	const char *anew = rg_pool_format(
		exam->pool, "mv -T --backup=numbered %s %s.old && install -m 644 /dev/null %s",
		word, word, word);
	struct stat status;

	if (lstat(env, &status) == 0 && !S_ISREG(status.st_mode))
		return anew;
	return rg_reach_may(env, R_OK) ? anew : rg_reach_grant(exam, env, "g=r", anew);
}

/* A pod sets the variable itself, and is thrown away with whatever its one job wrote. */
static const char *find_hook(struct rg_exam *exam, bool ephemeral)
{
	const char *hook = rg_pairs_get(&exam->variables, RG_HOOK_VARIABLE);

	if (hook || !ephemeral || !exam->machine->hook)
		return hook;
	rg_exam_skip(exam, no_hook.id,
		     "whether the runner was started with " RG_HOOK_VARIABLE
		     ", as this command was");
	return exam->machine->hook;
}

static void check_hook(struct rg_exam *exam, bool ephemeral)
{
	const char *env = in_runner(exam, ".env");
	const struct rg_file file = rg_file_read(exam->pool, env, RG_MAX_EXAMINED);
	struct rg_list paths = { 0 };
	const char *fault;
	const char *hook;

	exam->variables = assignments(exam->pool, file.data ? file.data : "");
	hook = find_hook(exam, ephemeral);
	if (file.data)
		rg_list_add(exam->pool, &paths, env);
	fault = hook && *hook ? fault_of_script(exam, hook, &paths) : NULL;
	rg_reach_guard(exam, &hook_writable, &paths, NULL);
	if (!file.data && file.error != ENOENT)
		rg_exam_find(exam, &no_hook, mend_unreadable(exam, env), "%s", file.problem);
	else if (!hook || !*hook)
		rg_exam_find(exam, &no_hook, mend_hook(exam, env),
			     "%s does not set " RG_HOOK_VARIABLE, env);
	else if (fault)
		rg_exam_find(exam, &no_hook, mend_hook(exam, env), "the hook \"%.500s\" %s", hook,
			     fault);
}

/* The runner gives the hook to the first bash on its PATH, which is that of .env or else .path. */
static void guard_shell(struct rg_exam *exam)
{
	struct rg_pool *pool = exam->pool;
	const char *set = rg_pairs_get(&exam->variables, "PATH");
	const char *source = in_runner(exam, set ? ".env" : ".path");
	const char *search = set ? set : rg_file_read(pool, source, RG_MAX_EXAMINED).data;
	struct rg_list folders = { 0 };
	struct rg_list open = { 0 };
	struct rg_list others = { 0 };
	bool found = false;
	const char *mend;

	rg_list_split(pool, &folders, rg_text_trim(pool, search ? search : ""), ':');
	for (size_t i = 0; i < folders.count; i++) {
		const char *shell = rg_pool_format(pool, "%s/bash", folders.at[i]);
		const bool is_open = !found && *folders.at[i] &&
				     (*shell != '/' || rg_reach_can_plant(exam, shell));

		rg_list_add(pool, is_open ? &open : &others, folders.at[i]);
		found = found || (!is_open && rg_reach_may(shell, X_OK));
	}
	if (open.count == 0 || exam->user->uid == 0)
		return;
	if (!found)
		rg_list_add(pool, &others, "/bin");
	search = rg_pool_format(pool, "%s:%s", rg_list_join(pool, &others, ":"),
				rg_list_join(pool, &open, ":"));
	mend = set ? rg_mend_edit(exam, RG_WHOLE_FILE(source))
		   : rg_pool_format(pool, "printf '%%s\\n' %s | install -m 644 /dev/stdin %s",
				    rg_mend_quote(exam, search), rg_mend_quote(exam, source));
	rg_exam_find(exam, &hook_writable, mend,
		     "%s can put the bash that runs the hook in %.500s, which is on the PATH in %s",
		     exam->user->name, open.at[0], source);
}

static void guard_runner(struct rg_exam *exam)
{
	static const char *const names[] = { "bin", "externals", "runsvc.sh", ".path" };
	struct rg_list paths = { 0 };

	for (size_t i = 0; i < RG_COUNT(names); i++)
		rg_list_add(exam->pool, &paths, in_runner(exam, names[i]));
	rg_reach_guard(exam, &runner_writable, &paths, NULL);
	guard_shell(exam);
}

/* config.sh writes "ephemeral": true, and the runner takes any case, and "True" as well. */
static bool is_ephemeral(struct rg_exam *exam)
{
	const struct rg_file file =
		rg_file_read(exam->pool, in_runner(exam, ".runner"), RG_MAX_EXAMINED);
	const char *text = file.data ? rg_text_unmarked(file.data) : "";
	json_t *settings = rg_json_parse(exam->pool, text, strlen(text), NULL);
	bool ephemeral = false;
	const json_t *value;
	const char *key;

	if (!settings)
		rg_exam_skip(exam, fork_persists.id,
			     "whether the runner is ephemeral, so it counts as persistent: %s",
			     file.data ? "its .runner is not JSON" : file.problem);
	json_object_foreach(settings, key, value)
		if (rg_text_is_folded(key, "ephemeral"))
			ephemeral = rg_text_is_folded(rg_json_text(exam->pool, value), "true");
	return ephemeral;
}

/* By a deny that holds for every repository and actor. */
static bool is_denied(const struct rg_rules *rules, const char *event)
{
	for (size_t i = 0; i < rules->denial_count; i++) {
		const struct rg_rule *denial = &rules->denials[i];

		if ((denial->actions & 1U << RG_START) &&
		    !(denial->tests & ~(1U << RG_CONDITION_EVENT)) &&
		    rg_rule_admits(denial, RG_CONDITION_EVENT, event))
			return true;
	}
	return false;
}

/* A pull request's origin is unknown once its fork is deleted. */
static bool admits_fork(const struct rg_platform *platform, const struct rg_rules *rules,
			const struct rg_rule *rule)
{
	const bool forks = rg_rule_admits(rule, RG_CONDITION_ORIGIN, "fork");
	const bool unknown = rg_rule_admits(rule, RG_CONDITION_ORIGIN, "unknown");

	if (!(rule->actions & 1U << RG_START) || rg_rule_has_ended(rule, time(NULL)))
		return false;
	for (const struct rg_event *event = platform->events; event->name; event++)
		if (((forks && (event->traits & RG_EVENT_MAY_BE_FORK)) ||
		     (unknown && (event->traits & RG_EVENT_PULL_REF))) &&
		    rg_rule_admits(rule, RG_CONDITION_EVENT, event->name) &&
		    !is_denied(rules, event->name))
			return true;
	return false;
}

/* `doubt` says why it is not known whether the runner is ephemeral, or is NULL. */
static void check_forks(struct rg_exam *exam, const struct rg_platform *platform, const char *doubt)
{
	const struct rg_rules *rules = &exam->config.rules;

	for (size_t i = 0; i < rules->rule_count; i++) {
		const struct rg_location location = rules->rules[i].location;

		if (!admits_fork(platform, rules, &rules->rules[i]))
			continue;
		if (!doubt)
			rg_exam_find(exam, &fork_persists, rg_mend_edit(exam, location),
				     "%s: a fork's job may start, and the runner is not ephemeral",
				     rg_location_text(exam->pool, location));
		else
			rg_exam_skip(exam, fork_persists.id,
				     "whether the runner is ephemeral, which %s needs; %s",
				     rg_location_text(exam->pool, location), doubt);
	}
}

void rg_exam_runner(struct rg_exam *exam)
{
	const struct rg_platform *platform = rg_platform_of(&exam->config.stack);
	bool ephemeral = false;

	if (platform && !rg_text_is(platform->name, "github")) {
		rg_exam_skip(exam, no_hook.id, "the hook of a %s runner", platform->name);
		check_forks(exam, platform, "see to that yourself");
		return;
	}
	if (exam->machine->runner && exam->config.install.home) {
		ephemeral = is_ephemeral(exam);
		check_hook(exam, ephemeral);
		if (!ephemeral)
			guard_runner(exam);
	} else {
		rg_exam_skip(exam, no_hook.id, "the hook; name the runner's folder with --runner");
	}
	if (!ephemeral && platform)
		check_forks(exam, platform, exam->machine->runner ? NULL : "add --runner DIR");
	else if (!ephemeral)
		rg_exam_skip(exam, fork_persists.id,
			     "whether a fork's job may start; no plugin describes the platform");
}
