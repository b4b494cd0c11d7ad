/* Finds the files and folders of the checkout that a string names. */
#include <limits.h>
#include <string.h>
#include <sys/param.h>

#include "loader/base/glob.h"
#include "loader/base/text.h"
#include "module/seal/search.h"

#define MAX_GLOBS 64   /* for one folder, since each is tried on each file */
#define MAX_CLIMBS 256 /* since each is tried from each folder */

/* What may part words. A name can hold any of these, so each coarser split is tried too. */
static const char *const separators[] = {
	"",
	"\"'\r\n",
	"\"'\r\n \t=,;",
	"\"'\r\n \t=,;!#$%&()*:<>?[\\]^`{|}",
};

struct rg_reference *rg_search_add(struct rg_search *search, enum rg_reason reason,
				   const char *path, const char *glob)
{
	struct rg_references *found = &search->found;
	struct rg_pool *pool = search->pool;
	const char *key = rg_pool_format(pool, "%d%s", (int)reason, path);
	struct rg_reference *reference = rg_map_get(&search->by_reason, key);

	if (!reference) {
		reference = rg_pool_alloc(pool, 1, sizeof(*reference));
		*reference = (struct rg_reference){ .reason = reason,
						    .path = key + 1,
						    .name = rg_folder_name(pool, search->folder,
									   key + 1) };
		rg_map_put(pool, &search->by_reason, key, reference);
		/* NOLINTNEXTLINE(bugprone-sizeof-expression): the elements are pointers. */
		*RG_APPEND(pool, found->at, found->count) = reference;
	}
	glob = glob && reference->globs.count >= MAX_GLOBS ? "*" : glob;
	if (glob && !rg_list_has(&reference->globs, glob))
		rg_list_add(pool, &reference->globs, glob);
	return reference;
}

bool rg_reference_reads(const struct rg_reference *reference, const char *path)
{
	const char *name = strrchr(path, '/');
	const bool directly =
		rg_text_after(path, reference->path) == name || rg_text_is(path, reference->path);

	for (size_t i = 0; i < reference->globs.count; i++)
		if (rg_glob_match(reference->globs.at[i], name) &&
		    (directly || *reference->globs.at[i] != '/'))
			return true;
	return false;
}

/* An absolute path keeps leading to this checkout, when the apply runs in another. */
static void note_alias(struct rg_search *search, struct rg_pool *pool, const char *path)
{
	const struct rg_folder *folder = search->folder;
	const char *alias = folder->path;

	for (const char *at = path; !rg_path_contains(folder->root, path) && strlen(at) > 1;
	     at = rg_path_folder(pool, at))
		if (rg_text_is(rg_file_resolve(pool, at), folder->root))
			alias = rg_pool_format(pool, "%s%s", at,
					       folder->path + strlen(folder->root));
	if (!rg_list_has(&search->aliases, alias))
		rg_list_add(search->pool, &search->aliases, rg_pool_string(search->pool, alias));
}

struct rg_reference *rg_search_add_path(struct rg_search *search, enum rg_reason reason,
					const char *path, const char *glob)
{
	struct rg_pool pool = { 0 };
	const char *whole = rg_folder_path(&pool, search->folder, path);
	const char *resolved = rg_file_resolve(&pool, whole);
	struct rg_reference *reference = NULL;
	struct rg_list links = { 0 };

	if (resolved)
		rg_walk_links(&pool, search->folder, whole, &links);
	for (size_t i = 0; i < links.count; i++)
		if (!search->downloads || !rg_path_contains(search->downloads, links.at[i]))
			rg_search_add(search, MAX(reason, RG_IS_NAMED), links.at[i], NULL);
	/* A downloaded module is sealed whole, under a name that is the same in every job. */
	if (resolved && rg_folder_in_checkout(search->folder, resolved) &&
	    !(search->downloads && rg_path_contains(search->downloads, resolved))) {
		reference = rg_search_add(search, reason, resolved, glob);
		rg_map_put(search->pool, &search->found.named, reference->path, reference);
		if (*path == '/' && reason != RG_IS_LISTED)
			note_alias(search, &pool, path);
		search->reads_absolute |= *path == '/' && reason == RG_IS_READ;
	}
	rg_pool_release(&pool);
	return reference;
}

/* Most strings are no paths, and a plan may have millions. This tells without a system call. */
static bool may_exist(struct rg_search *search, struct rg_pool *pool, const char *base,
		      const char *path)
{
	const char *folder = *path == '/' ? "/" : base;
	struct rg_map *listing = rg_map_get(&search->listings, folder);
	const char *start = path + strspn(path, "/");
	struct rg_list names = { 0 };

	if (!listing) {
		listing = rg_pool_alloc(search->pool, 1, sizeof(*listing));
		if (!rg_file_list(search->pool, rg_folder_path(pool, search->folder, folder),
				  &names))
			return true;
		for (size_t i = 0; i < names.count; i++)
			rg_map_put(search->pool, listing, names.at[i], listing);
		rg_map_put(search->pool, &search->listings, folder, listing);
	}
	return *start == '.' || rg_map_get(listing, rg_pool_copy(pool, start, strcspn(start, "/")));
}

static bool try_path(struct rg_search *search, struct rg_pool *pool, const char *base,
		     const char *path)
{
	return base && may_exist(search, pool, base, path) &&
	       rg_search_add_path(search, RG_IS_NAMED,
				  *path == '/' ? path : rg_pool_format(pool, "%s/%s", base, path),
				  NULL);
}

/*
 * Of "cfg/app-${x}", only the folder is known. What follows a "${x}/" may start at the module, at
 * the Terraform folder or at the checkout's root.
 */
static bool try_word(struct rg_search *search, struct rg_pool *pool, const char *word,
		     const char *module)
{
	bool found = false;

	for (bool follows = false; *word; follows = true) {
		const size_t size = strcspn(word, RG_UNKNOWNS);
		const char *start = word + (follows ? strspn(word, "/") : 0);
		const char *end = word[size] ? memrchr(start, '/', (size_t)(word + size - start))
					     : word + size;
		const char *path = end && end > start && (start > word || !follows)
					   ? rg_pool_copy(pool, start, (size_t)(end - start))
					   : NULL;

		if (path) {
			found |= try_path(search, pool, ".", path);
			found |= try_path(search, pool, module, path);
		}
		if (path && follows && *path != '.')
			found |= try_path(
				search, pool,
				rg_folder_name(search->pool, search->folder, search->folder->root),
				path);
		word += size + (word[size] != '\0');
	}
	return found;
}

/* A word of a longer text counts only if it looks like a path, with a "/" or a ".". */
bool rg_search_names(struct rg_search *search, const char *text, const char *module)
{
	bool found = false;

	for (size_t i = 0; i < RG_COUNT(separators); i++) {
		if (i > 0 && !strpbrk(text, separators[i] + strlen(separators[i - 1])))
			continue;
		for (const char *at = text; *at; at += strspn(at, separators[i])) {
			const size_t size = strcspn(at, separators[i]);
			struct rg_pool pool = { 0 };

			if (size < PATH_MAX &&
			    (i == 0 || memchr(at, '/', size) || memchr(at, '.', size)))
				found |= try_word(search, &pool, rg_pool_copy(&pool, at, size),
						  module);
			rg_pool_release(&pool);
			at += size;
		}
	}
	return found;
}

bool rg_path_climbs(const char *text)
{
	static const char in_name[] = RG_ALPHANUMERIC "._-";

	for (const char *at = text; (at = strstr(at, "..")); at++)
		if ((at == text || !strchr(in_name, at[-1])) && (!at[2] || !strchr(in_name, at[2])))
			return true;
	return false;
}

void rg_search_climb(struct rg_search *search, const char *text, bool found)
{
	if (!rg_path_climbs(text) || rg_list_has(&search->climbs, text))
		return;
	if (found && search->climbs.count < MAX_CLIMBS)
		rg_list_add(search->pool, &search->climbs, rg_pool_string(search->pool, text));
	else
		search->may_escape = true;
}

void rg_search_follow_climbs(struct rg_search *search)
{
	for (size_t i = 0; i < search->found.count; i++) {
		const struct rg_reference *folder = search->found.at[i];

		for (size_t j = 0;
		     folder->reason == RG_IN_COMPUTED_FOLDER && j < search->climbs.count; j++)
			rg_search_names(search, search->climbs.at[j], folder->name);
	}
}

/* "src/${x}" may be any folder in src. A file that a job builds later is not refused as new. */
void rg_search_read(struct rg_search *search, const char *text, bool surely)
{
	struct rg_pool pool = { 0 };
	const size_t known = strcspn(text, RG_UNKNOWNS);
	const bool usable = known > 0 && known < PATH_MAX &&
			    (!text[known] || (text[known - 1] == '/' && !text[known + 1]));
	const char *path = usable ? rg_pool_copy(&pool, text, known) : NULL;
	const char *resolved =
		path && may_exist(search, &pool, ".", path)
			? rg_file_resolve(&pool, rg_folder_path(&pool, search->folder, path))
			: NULL;

	if (resolved && (surely || !rg_path_contains(resolved, search->folder->path)) &&
	    !(text[known] && rg_map_get(&search->by_reason,
					rg_pool_format(&pool, "%d%s", RG_IN_MODULE, resolved))))
		rg_search_add_path(search, RG_IS_READ, path,
				   rg_folder_exists(resolved) ? "*" : NULL);
	rg_pool_release(&pool);
}
