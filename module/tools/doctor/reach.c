/*
 * What the user can do to a path. The kernel is asked, so that groups, ACLs and read-only mounts
 * count. It has no question for two things: an owner can chmod, and a sticky folder keeps an entry
 * for its owner.
 */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pwd.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "loader/base/file.h"
#include "loader/base/map.h"
#include "loader/base/text.h"
#include "module/tools/doctor/exam.h"

#define MAX_LINKS 40
#define MAX_PATHS 100000
#define MAX_NAMED 3

struct search {
	struct rg_exam *exam;
	const char *id;
	struct rg_list paths; /* to look at; it grows with each folder */
	struct rg_map seen;   /* where those have led */
	struct rg_map blamed;
	struct rg_list culprits;
	struct rg_list mends; /* from the top down, so that no later one can be led astray */
};

struct node {
	const char *path; /* without links, except for its last name */
	mode_t mode;
	bool fixed; /* by chattr +i */
	bool owned;
	bool writable;
	bool movable; /* by the user, with all that is in it */
};

bool rg_reach_may(const char *path, int mode)
{
	return faccessat(AT_FDCWD, path, mode, AT_EACCESS) == 0;
}

static bool look(const struct search *search, const char *path, struct node *node)
{
	struct statvfs mount;
	struct statx status;

	if (statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, STATX_BASIC_STATS, &status) != 0)
		return false;
	*node = (struct node){ .path = path,
			       .mode = status.stx_mode,
			       .fixed = status.stx_attributes & STATX_ATTR_IMMUTABLE };
	node->owned = status.stx_uid == search->exam->user->uid && !node->fixed;
	if (S_ISLNK(node->mode))
		return true;
	node->owned = node->owned && (statvfs(path, &mount) != 0 || !(mount.f_flag & ST_RDONLY));
	node->writable = rg_reach_may(path, S_ISDIR(node->mode) ? W_OK | X_OK : W_OK);
	return true;
}

/* Each of the two commands takes the path, and may be NULL. */
static void blame(struct search *search, const char *path, const char *chown, const char *chmod)
{
	struct rg_pool *pool = search->exam->pool;
	const char *const commands[] = { chown, chmod };

	if (rg_map_add(pool, &search->blamed, path))
		rg_list_add(pool, &search->culprits, path);
	for (size_t i = 0; i < RG_COUNT(commands); i++) {
		const char *mend = commands[i] ? rg_pool_format(pool, "%s %s", commands[i],
								rg_mend_quote(search->exam, path))
					       : NULL;

		if (mend && rg_map_add(pool, &search->blamed, mend))
			rg_list_add(pool, &search->mends, mend);
	}
}

/* A folder on the way is made sticky, so that the user can still keep its own files there. */
static void check_passage(struct search *search, const struct node *folder, struct node *entry)
{
	const struct rg_exam *exam = search->exam;

	entry->movable = entry->owned && (folder->owned || folder->writable);
	if (entry->fixed && !folder->movable)
		return;
	if (folder->owned)
		blame(search, folder->path,
		      rg_pool_format(exam->pool, "chown -h root:%u", exam->user->gid),
		      "chmod g+rwx,+t");
	else if (folder->writable && !(folder->mode & S_ISVTX))
		blame(search, folder->path, NULL, "chmod +t");
	if (entry->movable && S_ISLNK(entry->mode))
		blame(search, entry->path, "chown -h root", NULL);
}

static const char *join(struct rg_pool *pool, const char *folder, const char *name)
{
	return rg_pool_format(pool, "%s/%s", folder[1] ? folder : "", name);
}

/* As the kernel resolves a path. False, with errno, if it leads nowhere for this user. */
static bool walk(struct search *search, const char *rest, struct node *at)
{
	struct rg_pool *pool = search->exam->pool;
	bool found = look(search, "/", at);
	unsigned links = 0;

	while (found && *(rest += strspn(rest, "/"))) {
		const char *name = rg_pool_copy(pool, rest, strcspn(rest, "/"));
		char target[PATH_MAX];
		struct node entry;
		ssize_t size;

		rest += strlen(name);
		if (rg_text_is(name, ".") || rg_text_is(name, "..")) {
			found = !name[1] || look(search, rg_path_folder(pool, at->path), at);
			continue;
		}
		if (!look(search, join(pool, at->path, name), &entry))
			return false;
		check_passage(search, at, &entry);
		if (!S_ISLNK(entry.mode)) {
			*at = entry;
			continue;
		}
		errno = ELOOP;
		if (++links > MAX_LINKS || (size = readlink(entry.path, target, PATH_MAX)) <= 0)
			return false;
		rest = rg_pool_format(pool, "%.*s/%s", (int)size, target, rest);
		found = *target != '/' || look(search, "/", at);
	}
	return found;
}

/* Nothing loads a hidden file, unless a link leads to it. */
static void enter(struct search *search, const char *folder)
{
	struct rg_pool *pool = search->exam->pool;
	struct rg_list names = { 0 };

	if (!rg_file_list(pool, folder, &names))
		rg_exam_skip(search->exam, search->id, "the files in %s: %s", folder,
			     strerror(errno));
	for (size_t i = 0; i < names.count; i++)
		if (names.at[i][0] != '.')
			rg_list_add(pool, &search->paths, join(pool, folder, names.at[i]));
}

static void visit(struct search *search, const char *path)
{
	struct node node;

	if (!walk(search, path, &node)) {
		if (errno != ENOENT)
			rg_exam_skip(search->exam, search->id, "%s: %s", path, strerror(errno));
		return;
	}
	if (!(S_ISDIR(node.mode) || S_ISREG(node.mode)) ||
	    !rg_map_add(search->exam->pool, &search->seen, node.path))
		return;
	if (node.owned && S_ISDIR(node.mode)) {
		blame(search, node.path, "chown -hR root", "chmod -R go-w");
		return;
	}
	if (node.owned || node.writable)
		blame(search, node.path, node.owned ? "chown -h root" : NULL, "chmod go-w");
	if (S_ISDIR(node.mode))
		enter(search, node.path);
}

bool rg_reach_can_plant(struct rg_exam *exam, const char *path)
{
	struct search search = { .exam = exam };
	struct node last = { 0 };
	const bool exists = walk(&search, path, &last);

	return search.culprits.count > 0 || last.owned ||
	       (last.writable && (exists || errno == ENOENT));
}

/* The folders on the way to a file cannot be locked in any other way. */
static const char *caution(const struct search *search)
{
	struct rg_pool *pool = search->exam->pool;
	const char *home = rg_file_resolve(pool, search->exam->user->home);

	return home && rg_map_get(&search->blamed, home)
		       ? "; rather move the files out of its home, since sshd may refuse the keys "
			 "in a home that was mended"
		       : "";
}

void rg_reach_guard(struct rg_exam *exam, const struct rg_flaw *flaw, const struct rg_list *paths,
		    const struct rg_list *exempt)
{
	struct search search = { .exam = exam, .id = flaw->id };
	struct rg_pool *pool = exam->pool;
	const char *more = "";

	if (exam->user->uid == 0)
		return; /* which is a finding of its own */
	for (size_t i = 0; exempt && i < exempt->count; i++)
		rg_map_put(pool, &search.seen, exempt->at[i], &search);
	for (size_t i = 0; i < paths->count; i++)
		rg_list_add(pool, &search.paths, paths->at[i]);
	for (size_t i = 0; i < search.paths.count && i < MAX_PATHS; i++)
		visit(&search, search.paths.at[i]);
	if (search.paths.count > MAX_PATHS)
		rg_exam_skip(exam, flaw->id, "files beyond the first %d", MAX_PATHS);
	if (search.culprits.count > MAX_NAMED) {
		more = rg_pool_format(pool, " and %zu more", search.culprits.count - MAX_NAMED);
		search.culprits.count = MAX_NAMED;
	}
	if (search.culprits.count > 0)
		rg_exam_find(exam, flaw, rg_list_join(pool, &search.mends, " && "),
			     "%s can change %s%s%s", exam->user->name,
			     rg_list_join(pool, &search.culprits, ", "), more, caution(&search));
}

/* Taking it from a group that uses it could hand a job the broker's secrets, or root's. */
static bool is_spoken_for(const struct rg_exam *exam, const struct stat *status)
{
	const struct passwd *root = getpwuid(0);
	struct stat home;

	if (root && stat(root->pw_dir, &home) == 0 && home.st_dev == status->st_dev &&
	    home.st_ino == status->st_ino)
		return true;
	return (status->st_mode & S_IRWXG) && status->st_gid != 0 &&
	       status->st_gid != exam->user->gid;
}

const char *rg_reach_grant(const struct rg_exam *exam, const char *path, const char *letters,
			   const char *otherwise)
{
	const char *wanted = path;
	struct stat status = { 0 };
	const char *word;

	/* What lies behind a closed folder shows once that is open. */
	for (; stat(path, &status) != 0 && path[1]; letters = "g=rx")
		path = rg_path_folder(exam->pool, path);
	/* Another account's folder, such as its home, holds more than what is wanted. */
	if (is_spoken_for(exam, &status) ||
	    (path != wanted && status.st_uid != 0 && status.st_uid != exam->user->uid))
		return otherwise;
	word = rg_mend_quote(exam, path);
	return rg_pool_format(exam->pool, "chgrp %u %s && chmod %s %s", exam->user->gid, word,
			      letters, word);
}
