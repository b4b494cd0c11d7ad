#include "module/seal/named.h"

#include <limits.h>
#include <string.h>

#include "loader/base/text.h"
#include "module/terraform/folder.h"

#define PATH_BYTES RG_ALPHANUMERIC "_-./@+~"

struct search {
	struct rg_pool *pool;
	struct rg_list paths;
	struct rg_map seen;
};

static void add(struct search *search, const char *base, const char *word, size_t size)
{
	char *path = size < PATH_MAX
			     ? rg_pool_format(search->pool, "%s/%.*s", base, (int)size, word)
			     : NULL;

	if (!path || rg_map_get(&search->seen, path))
		return;
	rg_map_put(search->pool, &search->seen, path, path);
	rg_list_add(search->pool, &search->paths, path);
}

static size_t word_size(const char *text)
{
	size_t size = 0;

	while (text[size] && (strchr(PATH_BYTES, text[size]) || (text[size] & 0x80)))
		size++;
	return size;
}

/* Whatever "${path.module}" or "$GITHUB_WORKSPACE" stood before it, it starts at one of these. */
static void search_source(struct search *search, const char *text, const char *const bases[3])
{
	while (*text) {
		const size_t size = word_size(text);
		const size_t slashes = strspn(text, "/");

		for (size_t i = 0; i < 3 && size > slashes && memchr(text, '/', size); i++)
			add(search, bases[i], text + slashes, size - slashes);
		text += size > 0 ? size : 1;
	}
}

/* Paths that were put together from variables show only in the planned values. */
static void search_values(struct search *search, const struct rg_file *message, const char *base)
{
	const char *const end = message->data + message->size;
	const char *at = message->data;

	while ((at = memmem(at, (size_t)(end - at), "../", 3))) {
		const size_t size = strspn(at, PATH_BYTES);

		add(search, base, at, size);
		at += size;
	}
}

struct rg_list rg_named_paths(struct rg_pool *pool, const struct rg_saved *saved)
{
	const struct rg_pairs *flags = &saved->invocation->flags;
	const struct rg_folder *folder = saved->folder;
	const struct rg_plan *plan = &saved->plan;
	struct search search = { .pool = pool };
	struct rg_map modules = { 0 };

	for (size_t i = 0; i < plan->modules.count; i++)
		rg_map_put(pool, &modules, plan->modules.at[i].key,
			   rg_pool_string(pool,
					  rg_folder_path(pool, folder, plan->modules.at[i].value)));
	for (size_t i = 0; i < plan->source_count; i++) {
		const char *module = rg_map_get(&modules, plan->sources[i].module);
		const char *const bases[] = { module ? module : folder->path, folder->path,
					      folder->root };

		search_source(&search, plan->sources[i].text, bases);
	}
	search_values(&search, &plan->message, folder->path);
	for (size_t i = 0; i < flags->count; i++)
		if (rg_text_is(flags->at[i].key, "var-file"))
			rg_list_add(pool, &search.paths,
				    rg_folder_path(pool, folder, flags->at[i].value));
	return search.paths;
}

bool rg_named_runs_programs(const struct rg_plan *plan)
{
	for (size_t i = 0; i < plan->change_count; i++)
		if (rg_text_is(plan->changes[i].address.type, "external") ||
		    rg_text_after(plan->changes[i].address.type, "shell_"))
			return true;
	return plan->provisioners.count > 0 || plan->invocations.count > 0;
}
