/*
 * Changes to the files that a configuration names, such as approvers' keys and policies. Only a
 * plugin knows which of its options are paths, and none is loaded, so every value may be one.
 */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "loader/base/crypto.h"
#include "loader/base/file.h"
#include "loader/base/map.h"
#include "loader/base/text.h"
#include "module/tools/diff/diff.h"

#define MAX_FILES 100000
#define MAX_DEPTH 32

struct named {
	const char *path; /* from the folder */
	const char *by;
	unsigned depth;
};

/* What one version has under a name. Each member may be NULL. */
struct state {
	const char *content; /* a text that changes when the file does */
	const char *link;
	const char *outside; /* the real path of what must not be read */
};

struct walk {
	struct rg_diff *diff;
	struct rg_map seen;
	struct named *queue;
	size_t count;
	rg_error problem;
};

static void add(struct walk *walk, struct named named)
{
	if (*named.path && rg_map_add(walk->diff->pool, &walk->seen, named.path))
		*RG_APPEND(walk->diff->pool, walk->queue, walk->count) = named;
}

/* /etc/runnergate/keys/signers may be deployed from keys/signers, so each tail is looked at. */
static void add_path(struct walk *walk, const char *path, const char *by)
{
	const char *rest = rg_text_after(path, RG_DEFAULT_CONFIG);

	if (*path != '/' || (rest && !rest[strspn(rest, "/")])) {
		add(walk, (struct named){ *path == '/' ? "." : path, by, 0 });
		return;
	}
	for (; path; path = strchr(path, '/')) {
		path += strspn(path, "/");
		add(walk, (struct named){ path, by, 0 });
	}
}

/* Also what follows the start of `file:PATH` or `--flag=PATH`. */
static void add_value(struct walk *walk, const char *value, const char *by)
{
	const char *rest = strpbrk(value, ":=");

	add_path(walk, value, by);
	if (rest && !rg_text_after(rest, "://"))
		add_path(walk, rest + 1, by);
}

/* The key cache is written too, but whoever can put a key there can sign tokens. */
static bool is_only_written(const struct rg_line *line, const char *option)
{
	return rg_text_is(line->name, "log") && rg_text_is(option, "file");
}

static void add_line(struct walk *walk, const struct rg_line *line)
{
	const char *by =
		rg_pool_format(walk->diff->pool, "%s %s", rg_phases[line->phase].name, line->name);

	if (line->path)
		add_path(walk, line->path, by);
	for (size_t i = 0; i < line->options.count; i++)
		if (!is_only_written(line, line->options.at[i].key))
			add_value(walk, line->options.at[i].value, by);
}

static void add_target(struct walk *walk, const struct rg_target *target)
{
	for (size_t i = 0; i < target->secret_count; i++)
		add_path(walk, target->secrets[i].path, "secret-env");
	for (enum rg_role_kind kind = 0; kind < RG_ROLE_KINDS; kind++)
		for (size_t i = 0; i < target->roles[kind].count; i++) {
			const struct rg_role *role = &target->roles[kind].at[i];

			for (size_t j = 0; j < role->options.count; j++)
				if (!rg_text_is(role->options.at[j].key, "role"))
					add_value(walk, role->options.at[j].value, role->plugin);
		}
}

/* What only the old version names is gone with a line, and that change is reported. */
static void add_named(struct walk *walk, const struct rg_version *version)
{
	const struct rg_config *config = &version->config;

	for (size_t i = 0; i < config->stack.count; i++)
		add_line(walk, &config->stack.lines[i]);
	for (size_t i = 0; i < config->rules.target_count; i++)
		add_target(walk, &config->rules.targets[i]);
	if (config->rules.seal_key.path)
		add_path(walk, config->rules.seal_key.path, "seal-key");
	for (size_t i = 0; i < version->broker_words.count; i++)
		add_value(walk, version->broker_words.at[i], "broker");
}

static const char *fail(struct walk *walk, const struct rg_version *version, const char *name)
{
	walk->problem = rg_error_new(walk->diff->pool, "%s/%s: %s; diff must be able to read it",
				     version->given, name, strerror(errno));
	return NULL;
}

/* A link may lead elsewhere once it is deployed, and some programs follow none. Its text counts. */
static const char *describe_link(struct rg_pool *pool, const struct rg_version *version,
				 const char *name)
{
	char *path = rg_pool_format(pool, "%s/%s", version->config.install.config, name);
	const size_t start = strlen(version->config.install.config);
	char text[PATH_MAX];

	for (char *end = path + strlen(path); end > path + start; end = strrchr(path, '/')) {
		ssize_t size;

		*end = '\0';
		size = readlink(path, text, sizeof(text));
		if (size > 0)
			return rg_pool_copy(pool, text, (size_t)size);
	}
	return NULL;
}

static const char *describe_folder(struct walk *walk, const struct rg_version *version,
				   struct named named, const char *path)
{
	struct rg_pool *pool = walk->diff->pool;
	struct rg_list names = { 0 };

	if (!rg_file_list(pool, path, &names))
		return fail(walk, version, named.path);
	for (size_t i = 0; i < names.count; i++)
		if (!rg_text_is(names.at[i], ".git"))
			add(walk,
			    (struct named){
				    rg_pool_format(pool, "%s%s%s", named.path,
						   strchr(named.path, '\0')[-1] == '/' ? "" : "/",
						   names.at[i]),
				    named.by, named.depth + 1 });
	return NULL;
}

/* NULL for a folder, whose files are added. */
static const char *describe_content(struct walk *walk, const struct rg_version *version,
				    struct named named, const char *path)
{
	struct rg_pool *pool = walk->diff->pool;
	struct stat status;
	const char *hash;
	int fd;

	if (stat(path, &status) != 0)
		return fail(walk, version, named.path);
	if (S_ISDIR(status.st_mode))
		return describe_folder(walk, version, named, path);
	if (!S_ISREG(status.st_mode))
		return "special";
	fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
	hash = fd >= 0 ? rg_sha256_fd(pool, fd) : NULL;
	if (!hash)
		fail(walk, version, named.path);
	if (fd >= 0)
		close(fd);
	return hash && (status.st_mode & S_IXUSR) ? rg_pool_format(pool, "%s x", hash) : hash;
}

static struct state describe(struct walk *walk, const struct rg_version *version,
			     struct named named)
{
	struct rg_pool *pool = walk->diff->pool;
	struct state state = { .link = describe_link(pool, version, named.path) };
	const char *path = rg_version_resolve(pool, version, named.path);

	if (path)
		state.content = describe_content(walk, version, named, path);
	else if (errno == EACCES)
		fail(walk, version, named.path);
	else if (errno == EXDEV)
		state.outside = rg_file_resolve(
			pool, rg_install_path(pool, &version->config.install, named.path));
	return state;
}

static bool are_same(const char *a, const char *b)
{
	return a == b || (b && rg_text_is(a, b));
}

/* NULL if nothing has. */
static const char *what_happened(struct state old, struct state new)
{
	const bool same = are_same(old.content, new.content) && are_same(old.link, new.link);

	if (same && are_same(old.outside, new.outside))
		return NULL;
	if (same)
		return " lies outside the folder, so it was not compared";
	if (new.link && !are_same(old.link, new.link))
		return " is a new link";
	if (!old.content && !old.link)
		return " is new";
	return new.content || new.link ? " changes" : " is removed";
}

static void compare(struct rg_diff *diff, struct named named, struct state old, struct state new)
{
	const char *event = what_happened(old, new);
	struct rg_difference draft = { .kind = "file",
				       .effect = RG_MAY_GAIN,
				       .stake = RG_STAKE_GUARD,
				       .what.pool = diff->pool };
	struct rg_words *detail;

	if (!event)
		return;
	rg_words_add(&draft.what, named.by ? "files change that are named by " : "a link changes",
		     named.by);
	detail = rg_differences_detail(&diff->changes,
				       rg_differences_add(&diff->changes, &draft, ""));
	rg_words_add(detail, "", named.path);
	rg_words_add(detail, event, NULL);
}

rg_error rg_diff_files(struct rg_diff *diff)
{
	static const char *const optional[] = { "rules", "rules.d" };
	struct walk walk = { .diff = diff };
	size_t named;

	/* If one leads nowhere once it is deployed, its `deny` blocks vanish without an error. */
	for (size_t i = 0; i < RG_COUNT(optional); i++)
		compare(diff, (struct named){ .path = optional[i] },
			(struct state){
				.link = describe_link(diff->pool, &diff->old, optional[i]) },
			(struct state){
				.link = describe_link(diff->pool, &diff->new, optional[i]) });
	add_named(&walk, &diff->new);
	named = walk.count;
	for (size_t i = 0; i < walk.count && !walk.problem; i++) {
		struct state old;
		struct state new;

		if (walk.count - named > MAX_FILES || walk.queue[i].depth > MAX_DEPTH)
			return rg_error_new(
				diff->pool,
				"the folders that \"%s\" names hold over %d files, or are "
				"over %d deep; look for a link that leads in a circle",
				walk.queue[i].by, MAX_FILES, MAX_DEPTH);
		old = describe(&walk, &diff->old, walk.queue[i]);
		new = describe(&walk, &diff->new, walk.queue[i]);
		compare(diff, walk.queue[i], old, new);
	}
	return walk.problem;
}
