/*
 * What init has downloaded. Providers go into a cache, under a name that is the hash of their
 * address, version and content. Only a step writes there, and only before any job's code has run.
 */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include <openssl/evp.h>
#include <openssl/sha.h>

#include "loader/base/buf.h"
#include "loader/base/text.h"
#include "module/broker/inside/inside.h"
#include "module/terraform/lock.h"

/* The cache cannot be listed, so it is measured by this file, which has a byte for each MiB. */
#define TALLY RG_CACHE "/tally"

struct listing {
	struct rg_pool *pool;
	struct rg_list paths;
};

/* A clone's own records differ from one download to the next. */
static void list_file(void *context, const char *path, const struct stat *status)
{
	struct listing *listing = context;

	if (!S_ISDIR(status->st_mode) && !strstr(path, "/.git/"))
		rg_list_add(listing->pool, &listing->paths, rg_pool_string(listing->pool, path));
}

static const char *hash_file(struct rg_pool *pool, const char *path)
{
	char target[PATH_MAX];
	const ssize_t size = readlink(path, target, sizeof(target));
	const int fd = size < 0 ? open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;
	const char *hash = fd >= 0 ? rg_sha256_fd(pool, fd) : NULL;

	if (fd >= 0)
		close(fd);
	return size < 0 ? hash
			: rg_pool_format(pool, "link:%s", rg_sha256(pool, target, (size_t)size));
}

/* As Go's dirhash.Hash1, which lock files use. NULL if a file cannot be read. */
static const char *hash_tree(struct rg_pool *pool, const char *root)
{
	struct listing listing = { .pool = pool };
	struct rg_buf lines = { .pool = pool };
	unsigned char sum[SHA256_DIGEST_LENGTH];
	unsigned char encoded[2 * SHA256_DIGEST_LENGTH];

	if (!rg_tree_walk(root, list_file, &listing))
		return NULL;
	rg_list_sort(&listing.paths);
	for (size_t i = 0; i < listing.paths.count; i++) {
		const char *name = listing.paths.at[i] + strlen(root);
		const char *hash = hash_file(pool, listing.paths.at[i]);

		if (!hash)
			return NULL;
		rg_buf_format(&lines, "%s  %s\n", hash, name + (*name == '/'));
	}
	rg_buf_add_text(&lines, "");
	if (!SHA256((const unsigned char *)lines.data, lines.size, sum))
		rg_pool_exhausted();
	EVP_EncodeBlock(encoded, sum, sizeof(sum));
	return rg_pool_format(pool, "h1:%s", encoded);
}

/* "HOST/NAMESPACE/TYPE/VERSION", or NULL if the lock file's words could lead elsewhere. */
static const char *name_of(struct rg_pool *pool, const struct rg_locked_provider *provider)
{
	const char *name = rg_pool_format(pool, "%s/%s", provider->address,
					  provider->version ? provider->version : "");
	struct rg_list parts = { 0 };

	rg_list_split(pool, &parts, name, '/');
	for (size_t i = 0; i < parts.count; i++)
		if (*parts.at[i] == '.' || !rg_text_made_of(parts.at[i], RG_ALPHANUMERIC ".:_+-"))
			return NULL;
	return parts.count == 4 ? name : NULL;
}

static const char *installed_at(const struct rg_step *step, const char *name)
{
	return rg_step_path(step, rg_pool_format(step->pool, RG_DATA "/providers/%s", name));
}

/* With the address in it, no lock file can have one provider pass for another. */
static const char *cached_at(struct rg_pool *pool, const char *name, const char *hash)
{
	const char *key = rg_pool_format(pool, "%s %s", name, hash);

	return rg_pool_format(pool, RG_CACHE "/%s", rg_sha256(pool, key, strlen(key)));
}

/* A provider is in one subfolder, which is named after the platform. NULL if there is none. */
static const char *find_platform(struct rg_pool *pool, const char *folder)
{
	struct rg_list platforms = { 0 };
	struct rg_list names = { 0 };

	if (rg_file_list(pool, folder, &names))
		for (size_t i = 0; i < names.count; i++)
			if (!rg_text_before(pool, names.at[i], ".lock")) /* OpenTofu's */
				rg_list_add(pool, &platforms, names.at[i]);
	return platforms.count == 1 ? rg_pool_format(pool, "%s/%s", folder, platforms.at[0]) : NULL;
}

static const char *find_cached(struct rg_pool *pool, const struct rg_locked_provider *provider)
{
	const char *name = name_of(pool, provider);
	const char *found = NULL;

	for (size_t i = 0; name && !found && i < provider->hashes.count; i++)
		found = find_platform(pool, cached_at(pool, name, provider->hashes.at[i]));
	return found;
}

/* Terraform finds them installed, and checks them against the lock file. */
rg_error rg_step_link_providers(struct rg_step *step)
{
	struct rg_lock lock;
	rg_error problem = rg_lock_read(step->pool, &lock, RG_FIRST_LOCK);

	for (size_t i = 0; !problem && i < lock.count; i++) {
		const char *cached = find_cached(step->pool, &lock.providers[i]);
		const char *installed =
			cached ? installed_at(step, name_of(step->pool, &lock.providers[i])) : NULL;

		if (cached && (!rg_folder_make(step->pool, installed, 0755) ||
			       symlink(cached, rg_pool_format(step->pool, "%s%s", installed,
							      strrchr(cached, '/'))) != 0))
			problem = rg_file_error(step->pool, installed);
	}
	return problem;
}

/* The provider's folder, if init downloaded it. One from a mirror or the cache is a link. */
static const char *find_downloaded(const struct rg_step *step,
				   const struct rg_locked_provider *provider)
{
	const char *name = name_of(step->pool, provider);
	const char *path = name ? find_platform(step->pool, installed_at(step, name)) : NULL;
	struct stat status;

	return path && lstat(path, &status) == 0 && S_ISDIR(status.st_mode) ? path : NULL;
}

static bool run(const struct rg_step *step, const char *const *argv)
{
	return !rg_step_run(step, (struct rg_program){ .argv = argv }, NULL);
}

/* An entry appears whole or not at all. If another run was first, its copy is as good. */
static bool cache(const struct rg_step *step, const char *name, const char *path)
{
	struct rg_pool *pool = step->pool;
	const char *draft = rg_pool_format(pool, RG_CACHE "/draft-%s", rg_random_hex(pool, 8));
	const char *hash = hash_tree(pool, path);

	if (hash && run(step, RG_WORDS("cp", "-a", installed_at(step, name), draft)) &&
	    run(step, RG_WORDS("sync", "-f", draft)) &&
	    rename(draft, cached_at(pool, name, hash)) == 0)
		return true;
	return run(step, RG_WORDS("rm", "-rf", draft));
}

/* Any commit can name new providers. Nothing is evicted, since another run may be using it. */
static bool take_room(const struct rg_step *step, const char *path)
{
	const int64_t limit = rg_fields_number(&step->task, "max-disk") / (int64_t)RG_MIB;
	const int64_t needed = rg_tree_size(path) / (int64_t)RG_MIB + 1;
	const int fd = open(TALLY, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
	struct stat status;
	const bool taken = fd >= 0 && fstat(fd, &status) == 0 && status.st_size + needed <= limit &&
			   dprintf(fd, "%*s", (int)needed, "") == needed;

	if (fd >= 0)
		close(fd);
	return taken;
}

rg_error rg_step_cache_providers(struct rg_step *step)
{
	struct rg_lock lock;
	rg_error problem = rg_lock_read(step->pool, &lock, rg_step_path(step, RG_LOCK_FILE));

	for (size_t i = 0; !problem && i < lock.count; i++) {
		const struct rg_locked_provider *provider = &lock.providers[i];
		const char *path = find_downloaded(step, provider);

		if (!path || find_cached(step->pool, provider))
			continue;
		if (!take_room(step, installed_at(step, name_of(step->pool, provider))))
			rg_fields_add(&step->answer, "left-out", provider->address);
		else if (!cache(step, name_of(step->pool, provider), path))
			problem = rg_error_of("cannot write in its cache of providers");
	}
	return problem;
}

static rg_error answer_lock(struct rg_step *step, struct rg_lock *lock)
{
	rg_error problem = rg_lock_read(step->pool, lock, rg_step_path(step, RG_LOCK_FILE));

	rg_fields_add(&step->answer, "lock", lock->text);
	for (size_t i = 0; i < lock->count; i++)
		rg_fields_add(&step->answer, "provider", lock->providers[i].address);
	return problem;
}

/* After the backend's init, which may have added the providers that only the state names. */
rg_error rg_step_read_lock(struct rg_step *step)
{
	struct rg_lock lock;

	return answer_lock(step, &lock);
}

/*
 * An init without the backend drops those from the lock file, and their versions with them. It is
 * the backend's init that enforces -lockfile=readonly.
 */
static rg_error restore_lock(struct rg_step *step, const struct rg_lock *lock)
{
	const struct rg_list present = rg_lock_addresses(step->pool, lock);
	const char *path = rg_step_path(step, RG_LOCK_FILE);
	bool wanted = rg_fields_flag(&step->task, "lock-is-fixed");
	struct rg_lock first;
	rg_error problem = rg_lock_read(step->pool, &first, RG_FIRST_LOCK);

	if (problem || !first.text || !rg_fields_flag(&step->task, "has-backend"))
		return problem;
	for (size_t i = 0; i < first.count; i++)
		wanted = wanted || !rg_list_has(&present, first.providers[i].address);
	return !wanted || rg_file_replace(step->pool, path, first.text, strlen(first.text), 0644)
		       ? RG_OK
		       : rg_file_error(step->pool, path);
}

static rg_error answer_modules(struct rg_step *step)
{
	const char *modules = rg_step_path(step, RG_DATA "/modules");
	struct rg_list names = { 0 };

	if (!rg_file_list(step->pool, modules, &names))
		return errno == ENOENT ? RG_OK : rg_file_error(step->pool, modules);
	for (size_t i = 0; i < names.count; i++) {
		const char *path = rg_pool_format(step->pool, "%s/%s", modules, names.at[i]);
		const char *hash;

		if (rg_text_is(names.at[i], "modules.json"))
			continue;
		if (!(hash = hash_tree(step->pool, path)))
			return rg_file_error(step->pool, path);
		rg_fields_add(&step->answer, "module", names.at[i]);
		rg_fields_add(&step->answer, "module", hash);
	}
	return RG_OK;
}

rg_error rg_step_inspect(struct rg_step *step)
{
	struct rg_lock lock;
	rg_error problem;

	if ((problem = answer_lock(step, &lock)) || (problem = answer_modules(step)) ||
	    (problem = restore_lock(step, &lock)))
		return problem;
	for (size_t i = 0; i < lock.count; i++)
		if (find_downloaded(step, &lock.providers[i]))
			rg_fields_add(&step->answer,
				      find_cached(step->pool, &lock.providers[i]) ? "unlocked"
										  : "uncached",
				      lock.providers[i].address);
	return rg_file_replace(step->pool, RG_MARK, "", 0, 0644)
		       ? RG_OK
		       : rg_file_error(step->pool, RG_MARK);
}
