/* Finds what a configuration's file functions read. */
#include <string.h>
#include <sys/stat.h>

#include "loader/base/keyword.h"
#include "loader/base/text.h"
#include "module/seal/search.h"

#define PATTERN_STARTS "*?[{\\"
#define MAX_ALTERNATIVES 128 /* of a pattern with braces */

struct call {
	const char *function;
	bool is_final;
};

static const char *const file_functions[] = {
	"file",	   "filebase64", "filebase64sha256", "filebase64sha512", "fileexists",	"filemd5",
	"fileset", "filesha1",	 "filesha256",	     "filesha512",	 "templatefile"
};

bool rg_is_file_function(const struct rg_hcl_token *name)
{
	return name->kind == RG_HCL_NAME &&
	       rg_keyword_find(RG_KEYWORDS(file_functions), name->text);
}

static const char *resolve(const struct rg_search *search, const char *path)
{
	return rg_file_resolve(search->pool, rg_folder_path(search->pool, search->folder, path));
}

/* Terraform takes "a/.." out of a path, whether or not `a` exists or is a link. */
static const char *clean(struct rg_pool *pool, const char *path)
{
	const size_t known = strcspn(path, RG_UNKNOWNS);
	const char *slash = memrchr(path, '/', known);
	const char *rest = !path[known] ? path + known : slash ? slash : path;
	struct rg_list parts = { 0 };
	struct rg_list kept = { 0 };

	if (rest == path)
		return path;
	rg_list_split(pool, &parts, rg_pool_copy(pool, path, (size_t)(rest - path)), '/');
	rg_list_add(pool, &kept, *path == '/' ? "" : ".");
	for (size_t i = 0; i < parts.count; i++)
		if (rg_text_is(parts.at[i], "..") && kept.count > 1 &&
		    !rg_text_is(kept.at[kept.count - 1], ".."))
			kept.at[--kept.count] = NULL;
		else if (*parts.at[i] && !rg_text_is(parts.at[i], "."))
			rg_list_add(pool, &kept, parts.at[i]);
	return rg_pool_format(pool, "%s%s", rg_list_join(pool, &kept, "/"), rest);
}

/* Terraform expands "~", and brings a name to Unicode's composed form, which is not done here. */
static const char *as_opened(const struct rg_search *search, const char *path)
{
	const char *home = rg_pairs_get_filled(search->inputs->variables, "HOME");
	const char *wide;

	if (home && rg_text_after(path, "~/"))
		path = rg_pool_format(search->pool, "%s%s", home, path + 1);
	path = clean(search->pool, path);
	for (wide = path; *wide && !(*wide & 0x80);)
		wide++;
	if (!*wide || strpbrk(path, RG_UNKNOWNS) || resolve(search, path))
		return path;
	wide = memrchr(path, '/', (size_t)(wide - path));
	return rg_pool_format(search->pool, "%.*s/" RG_UNKNOWN, (int)(wide - path), path);
}

/* abspath and path.cwd start from $PWD, whose ".." differs if it is a link. NULL if it does not. */
static const char *from_pwd(const struct rg_search *search, const char *path)
{
	const char *above = rg_pairs_get_filled(search->inputs->variables, "PWD");
	const char *real = search->folder->path;

	if (!above || !rg_text_is(resolve(search, above), real) || !rg_text_after(path, "./"))
		return NULL;
	for (path++; rg_text_after(path, "/../"); path += strlen("/..")) {
		above = rg_path_folder(search->pool, above);
		real = rg_path_folder(search->pool, real);
	}
	above = resolve(search, above);
	return !above || rg_text_is(above, real)
		       ? NULL
		       : rg_pool_format(search->pool, "%s%s",
					rg_folder_name(search->pool, search->folder, above), path);
}

/* A pattern's special parts are as good as unknown, and cannot lead out of the folder. */
static const char *pattern_path(struct rg_pool *pool, const char *folder, const char *pattern)
{
	const size_t plain = strcspn(pattern, PATTERN_STARTS);
	const char *ending = pattern + strlen(pattern);

	while (ending > pattern + plain && !strchr("*?]}\\", ending[-1]))
		ending--;
	return rg_pool_format(pool, "%s/%.*s%s%s", folder, (int)plain, pattern,
			      pattern[plain] ? RG_UNKNOWN : "", ending);
}

/* Such as "*.tpl", for "cfg/${x}.tpl". */
static const char *ending_glob(struct rg_pool *pool, const char *path)
{
	size_t start = strlen(path);

	while (start > 0 && !strchr("/" RG_UNKNOWNS, path[start - 1]))
		start--;
	return rg_pool_format(pool, "*%s", path + start);
}

/* The folder of the path's known start, or NULL if the rest could lead out of it. */
static const char *folder_of(const struct rg_search *search, const char *path)
{
	const size_t known = strcspn(path, RG_UNKNOWNS);
	const char *slash = memrchr(path, '/', known);
	const char *rest = slash ? slash + 1 : path;
	const char *folder = slash ? rg_pool_copy(search->pool, path, (size_t)(rest - path)) : ".";
	const char *resolved = resolve(search, folder);
	const bool above_checkout = resolved && rg_path_contains(resolved, search->folder->root) &&
				    !rg_text_is(search->folder->root, resolved);

	return known == 0 || above_checkout || rg_path_climbs(rest) ? NULL : folder;
}

/* Without a glob, the path is that of one file. */
static void enqueue(struct rg_search *search, struct rg_pairs *queue, const char *path,
		    const char *glob)
{
	const char *resolved = resolve(search, path);
	const char *key = rg_pool_format(search->pool, "%d%s/%s", queue == &search->templates,
					 glob ? glob : "", resolved ? resolved : "");

	if (resolved && rg_map_add(search->pool, &search->queued, key))
		rg_pairs_add(search->pool, queue, resolved, glob ? glob : resolved);
}

/* What these files hold can lead to other files. */
static void add_contents(struct rg_search *search, struct call call, const char *path,
			 const char *glob)
{
	const bool is_template = rg_text_is(call.function, "templatefile");
	const char *resolved = resolve(search, path);

	if (is_template)
		enqueue(search, &search->templates, path, glob);
	if (!call.is_final && (is_template || rg_text_is(call.function, "file")) &&
	    (!glob || (resolved && rg_folder_in_checkout(search->folder, resolved))))
		enqueue(search, &search->sources, path, glob);
}

void rg_search_guess_templates(struct rg_search *search)
{
	while (search->any_template && search->guessed < search->found.count) {
		const struct rg_reference *reference = search->found.at[search->guessed++];
		struct stat status;

		if (reference->reason == RG_IS_NAMED && stat(reference->path, &status) == 0 &&
		    S_ISREG(status.st_mode) && (size_t)status.st_size <= RG_MAX_TEMPLATE)
			enqueue(search, &search->templates, reference->path, NULL);
	}
}

/* What a downloaded module computes by itself is taken to stay within that module. */
static void add_computed(struct rg_search *search, struct call call, const char *path)
{
	const char *folder = folder_of(search, path);
	const char *glob = ending_glob(search->pool, path);
	const bool own = strchr(path, *RG_UNKNOWN);

	search->computes_any = true;
	if (folder && rg_text_is(call.function, "fileset"))
		rg_search_add_path(search, RG_IS_READ, folder, glob);
	else if (folder)
		rg_search_add_path(search, RG_IN_COMPUTED_FOLDER, folder, glob[1] ? glob : NULL);
	if (folder || (own && glob[1]))
		add_contents(search, call, folder ? folder : search->folder->root, glob);
	else
		search->any_template |= rg_text_is(call.function, "templatefile");
	if (!own)
		return;
	search->leads_anywhere |= !folder;
	rg_list_add(search->pool, &search->computed, glob);
}

/* A glob for the names that a pattern without braces matches. It may match more. */
static const char *name_glob(struct rg_pool *pool, const char *pattern, bool deep)
{
	const char *slash = strrchr(pattern, '/');
	char *name = rg_pool_string(pool, slash ? slash + 1 : pattern);

	for (char *at = name; *at; at++)
		if (*at == '?' || *at & 0x80)
			*at = '*';
	return rg_pool_format(pool, "%s/%s", deep ? "*" : "", name[strspn(name, ".")] ? name : "*");
}

/* The same for any pattern. One that is too involved is taken to match every name. */
static struct rg_list name_globs(struct rg_pool *pool, const char *pattern, bool deep)
{
	const char *class = strpbrk(pattern, "[\\");
	struct rg_list patterns = { 0 };
	struct rg_list globs = { 0 };

	if (class && (strpbrk(pattern, "{\\") || strchr(class, '/') || !strchr(class, ']')))
		pattern = "*";
	else if (class)
		pattern = rg_pool_format(pool, "%.*s*%s", (int)(class - pattern), pattern,
					 strrchr(class, ']') + 1);
	rg_list_add(pool, &patterns, pattern);
	for (size_t i = 0; i < patterns.count; i++) {
		const char *open = strrchr(patterns.at[i], '{');
		const char *close = open ? strchr(open, '}') : NULL;
		struct rg_list choices = { 0 };

		if (close && patterns.count < MAX_ALTERNATIVES)
			rg_list_split(pool, &choices,
				      rg_pool_copy(pool, open + 1, (size_t)(close - open - 1)),
				      ',');
		if (choices.count == 0 || choices.count > MAX_ALTERNATIVES) {
			rg_list_add(pool, &globs,
				    name_glob(pool, open ? "*" : patterns.at[i], deep));
			continue;
		}
		for (size_t j = 0; j < choices.count; j++)
			rg_list_add(pool, &patterns,
				    rg_pool_format(pool, "%.*s%s%s", (int)(open - patterns.at[i]),
						   patterns.at[i], choices.at[j], close + 1));
	}
	return globs;
}

static void add_matches(struct rg_search *search, const char *path, const char *pattern)
{
	const char *special = pattern + strcspn(pattern, PATTERN_STARTS);
	const char *folder = rg_path_climbs(special)	  ? NULL
			     : strpbrk(path, RG_UNKNOWNS) ? folder_of(search, path)
							  : path;
	const bool deep = !folder || strchr(special, '/') || strstr(special, "**") ||
			  (!*special && folder != path);
	const struct rg_list globs = name_globs(search->pool, *special ? pattern : "*", deep);

	for (size_t i = 0; i < globs.count; i++)
		rg_search_add_path(search, RG_IS_READ, folder ? folder : search->folder->root,
				   globs.at[i]);
}

/* A folder is no file to read, and `file(var.x)` with an empty default leads to one. */
static void add_file(struct rg_search *search, struct call call, const char *path)
{
	if (rg_folder_exists(rg_folder_path(search->pool, search->folder, path)))
		return;
	rg_search_add_path(search, RG_IS_READ, path, "*");
	add_contents(search, call, path, NULL);
}

/* `at` is at the first argument. */
static void add_call(struct rg_search *search, const struct rg_module *module, struct call call,
		     const struct rg_hcl_token *at)
{
	const char *given = rg_expression_value(&search->expressions, module, &at);
	const char *pattern = NULL;
	const char *path = given;

	if (rg_text_is(call.function, "fileset") && rg_hcl_is_symbol(*at++, ",")) {
		pattern = rg_expression_value(&search->expressions, module, &at);
		path = pattern_path(search->pool, *given ? given : ".", pattern);
		given = rg_pool_format(search->pool, "%s/%s", given, pattern);
	}
	if (strchr(given, *RG_UNKNOWN_DOWNLOADED) && !strchr(given, *RG_UNKNOWN))
		path = rg_text_replace(search->pool, path, RG_UNKNOWN, RG_UNKNOWN_DOWNLOADED);
	path = as_opened(search, path);
	for (const char *each[] = { path, from_pwd(search, path), NULL }, **way = each; *way; way++)
		if (pattern && !strpbrk(given, RG_UNKNOWNS))
			add_matches(search, *way, pattern);
		else if (strpbrk(*way, RG_UNKNOWNS))
			add_computed(search, call, *way);
		else
			add_file(search, call, *way);
}

void rg_search_call(struct rg_search *search, const struct rg_module *module,
		    const struct rg_hcl_token *at, bool is_final)
{
	const struct call call = { at->text, is_final };

	if (rg_is_file_function(at))
		add_call(search, module, call, at + 2);
	/* Unlike Terraform, OpenTofu lets such a string call file functions. */
	else if (rg_text_is(at->text, "templatestring") &&
		 search->inputs->saved->plan.product == RG_TOFU && !module->downloaded)
		add_computed(search, call, RG_UNKNOWN);
	else if (rg_text_is(at->text, "dirname") && !module->downloaded)
		search->may_escape = true;
}
