#include "loader/base/trusted.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "loader/base/text.h"

#define MAX_LINKS 40

struct walk {
	struct rg_pool *pool;
	uid_t owner;
	const char *done; /* checked, and free of links */
	const char *todo;
	unsigned links;
	struct rg_file failure;
};

static bool others_can_write(const char *path, const struct stat *status)
{
	struct statvfs mount;

	if (S_ISLNK(status->st_mode) || !(status->st_mode & (S_IWGRP | S_IWOTH)))
		return false;
	/* In a sticky folder only its owner can replace an entry, and that owner is checked next.
	 */
	if (S_ISDIR(status->st_mode) && (status->st_mode & S_ISVTX))
		return false;
	return statvfs(path, &mount) != 0 || !(mount.f_flag & ST_RDONLY);
}

static bool check(struct walk *walk, const char *path, struct stat *status)
{
	if (lstat(path, status) != 0) {
		walk->failure = rg_file_failure(walk->pool, path, errno);
		return false;
	}
	if (status->st_uid != 0 && status->st_uid != walk->owner)
		walk->failure.problem = rg_pool_format(
			walk->pool,
			"%s belongs to user %u, who is neither root nor the configuration's owner; "
			"give it to one of them with chown",
			path, status->st_uid);
	else if (others_can_write(path, status))
		walk->failure.problem = rg_pool_format(
			walk->pool,
			"%s is writable by its group or by others; run chmod go-w on it", path);
	else
		return true;
	walk->failure.error = EPERM;
	return false;
}

static bool follow(struct walk *walk, const char *link)
{
	char target[PATH_MAX];
	const ssize_t size = readlink(link, target, sizeof(target));

	if (size <= 0 || ++walk->links > MAX_LINKS) {
		walk->failure = rg_file_failure(walk->pool, link, size < 0 ? errno : ELOOP);
		return false;
	}
	if (target[0] == '/')
		walk->done = "/";
	walk->todo = rg_pool_format(walk->pool, "%.*s/%s", (int)size, target, walk->todo);
	return true;
}

static bool step(struct walk *walk)
{
	const char *name = rg_pool_copy(walk->pool, walk->todo, strcspn(walk->todo, "/"));
	struct stat status;
	const char *next;

	walk->todo += strlen(name);
	walk->todo += strspn(walk->todo, "/");
	if (rg_text_is(name, "") || rg_text_is(name, "."))
		return true;
	if (rg_text_is(name, "..")) {
		walk->done = rg_path_folder(walk->pool, walk->done);
		return true;
	}
	next = rg_pool_format(walk->pool, "%s/%s", walk->done[1] ? walk->done : "", name);
	if (!check(walk, next, &status))
		return false;
	if (S_ISLNK(status.st_mode))
		return follow(walk, next);
	walk->done = next;
	return true;
}

struct rg_file rg_trusted_resolve(struct rg_pool *pool, uid_t owner, const char *path)
{
	struct walk walk = { .pool = pool, .owner = owner, .done = "/", .todo = path };
	struct stat root;
	bool trusted = check(&walk, "/", &root);

	while (trusted && *walk.todo)
		trusted = step(&walk);
	return trusted ? (struct rg_file){ .data = walk.done } : walk.failure;
}

struct rg_file rg_trusted_read(struct rg_pool *pool, uid_t owner, const char *path, size_t limit)
{
	const struct rg_file resolved = rg_trusted_resolve(pool, owner, path);

	return resolved.data ? rg_file_read(pool, resolved.data, limit) : resolved;
}

struct rg_file rg_trusted_list(struct rg_pool *pool, uid_t owner, const char *path,
			       const char *suffix, struct rg_list *stems)
{
	const struct rg_file resolved = rg_trusted_resolve(pool, owner, path);
	struct rg_list names = { 0 };

	if (!resolved.data)
		return resolved;
	if (!rg_file_list(pool, resolved.data, &names))
		return rg_file_failure(pool, path, errno);
	for (size_t i = 0; i < names.count; i++) {
		const char *stem = rg_text_before(pool, names.at[i], suffix);

		if (stem && names.at[i][0] != '.')
			rg_list_add(pool, stems, stem);
	}
	return resolved;
}

static struct rg_file provide_folder(struct rg_pool *pool, uid_t owner, const char *path)
{
	const struct rg_file parent = rg_trusted_resolve(pool, owner, rg_path_folder(pool, path));

	if (!parent.data)
		return parent;
	if (mkdir(path, 0755) != 0 && errno != EEXIST)
		return rg_file_failure(pool, path, errno);
	return rg_trusted_resolve(pool, owner, path);
}

rg_error rg_trusted_write(struct rg_pool *pool, uid_t owner, const char *path, const char *data,
			  size_t size)
{
	struct rg_file folder;

	if (geteuid() != 0 && geteuid() != owner)
		return rg_error_of(
			"only root and the configuration's owner can write a trusted file");
	folder = provide_folder(pool, owner, rg_path_folder(pool, path));
	if (!folder.data)
		return rg_error_of(folder.problem);
	return rg_file_replace(pool, path, data, size, 0644) ? RG_OK : rg_file_error(pool, path);
}
