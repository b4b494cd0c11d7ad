/* Finds what an apply may read, from the plan's modules, configuration and values. */
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "loader/base/glob.h"
#include "loader/base/text.h"
#include "module/seal/search.h"

const struct rg_reason_info rg_reasons[RG_REASONS] = {
	[RG_IN_MODULE] = { "module", "it is in the Terraform folder or in a module" },
	[RG_IS_READ] = { "read", "a resource or a file function reads it" },
	[RG_IS_LISTED] = { "reads", "the target's `reads` names it" },
	[RG_IS_NAMED] = { "named", "the configuration or the plan names it, or its folder" },
	[RG_IN_PACKAGE] = { "download", "it was downloaded with a module" },
	[RG_NEAR_PROGRAM] = { "program", "the plan runs a program, which may read any file unless "
					 "the target has `reads`" },
	[RG_IN_COMPUTED_FOLDER] = { "computed-folder",
				    "a file function's computed path lies in its folder" },
	[RG_NEAR_COMPUTED_PATH] = { "computed-path", "a file function's computed path may lead to "
						     "any file, unless the target has `reads`" },
};

/* The folder of a module's download, such as .terraform/modules/vpc. NULL for a local module. */
static const char *package_of(const struct rg_search *search, const char *folder)
{
	const char *path = rg_folder_path(search->pool, search->folder, folder);

	for (const char *end = path + 1; search->downloads && (end = strchr(end, '/')); end++)
		if (rg_text_is(rg_file_resolve(search->pool, rg_pool_copy(search->pool, path,
									  (size_t)(end - path))),
			       search->downloads))
			return rg_pool_copy(search->pool, folder,
					    (size_t)(end - path) + 1 + strcspn(end + 1, "/") -
						    (strlen(path) - strlen(folder)));
	return NULL;
}

/* By the name that Terraform will use, since a downloaded module's folder may be a link. */
static void add_module_folder(struct rg_search *search, enum rg_reason reason, const char *name,
			      bool downloaded)
{
	const char *in_data = *name == '/' ? rg_text_after(name, search->folder->data) : NULL;
	const char *path =
		rg_file_resolve(search->pool, rg_folder_path(search->pool, search->folder, name));
	struct rg_reference *reference;

	if (!path)
		return;
	/* Two names for one folder are two folders after an edit, so each gets a reference. */
	reference = rg_search_add(search, reason, path, NULL);
	name = in_data ? rg_pool_format(search->pool, RG_DATA_FOLDER "%s", in_data) : name;
	if (reference->is_module && !rg_text_is(reference->name, name))
		reference = rg_search_add(search, reason,
					  rg_folder_path(search->pool, search->folder, name), NULL);
	*reference = (struct rg_reference){ .reason = reason,
					    .name = name,
					    .path = path,
					    .all_count = downloaded,
					    .is_module = true };
}

static void add_modules(struct rg_search *search)
{
	const struct rg_pairs *modules = &search->inputs->saved->plan.modules;

	for (size_t i = 0; i < modules->count; i++) {
		const char *package = package_of(search, modules->at[i].value);
		struct rg_module *module = rg_pool_alloc(search->pool, 1, sizeof(*module));

		*module = (struct rg_module){ modules->at[i].key, modules->at[i].value,
					      package != NULL };
		rg_map_put(search->pool, &search->expressions.modules, module->key, module);
		add_module_folder(search, RG_IN_MODULE, module->folder, module->downloaded);
		if (package && !rg_text_is(package, module->folder))
			add_module_folder(search, RG_IN_PACKAGE, package, true);
	}
}

static void list_changes(struct rg_search *search, const struct rg_plan *plan)
{
	search->found.runs_programs = plan->provisioners.count > 0 || plan->invocations.count > 0;
	search->found.takes_values = plan->ephemeral.count > 0;
	for (size_t i = 0; i < plan->change_count; i++) {
		struct rg_change *change = &plan->changes[i];

		search->found.runs_programs |= rg_text_is(change->address.type, "external") ||
					       rg_text_after(change->address.type, "shell_");
		if (change->effect == RG_DELETE || change->effect == RG_FORGET ||
		    rg_text_is(change->address.type, "null_resource"))
			continue;
		rg_map_put(search->pool, &search->given, change->address.text, change);
		if (!rg_text_is(change->address.type, "terraform_data"))
			rg_map_put(search->pool, &search->given_blocks, change->address.resource,
				   change);
	}
}

static void on_variable(void *context, const struct rg_planned_string *string)
{
	struct rg_search *search = context;
	struct rg_pool *pool = search->pool;

	if (string->variable)
		rg_map_put(pool, &search->expressions.variables,
			   rg_pool_string(pool, string->variable),
			   rg_pool_string(pool, string->text));
}

static void on_string(void *context, const struct rg_planned_string *string)
{
	struct rg_search *search = context;
	const struct rg_change *change = string->resource && !string->is_old
						 ? rg_map_get(&search->given, string->resource)
						 : NULL;
	const bool hands_on = change && rg_text_is(change->address.type, "terraform_data");
	const bool found = rg_search_names(search, string->text, NULL);

	if (!string->resource || hands_on)
		rg_search_climb(search, string->text, found);
	if (change && (!hands_on || (search->uses_outputs && search->given_blocks.count > 0)))
		rg_search_read(search, string->text, !hands_on);
}

/* Only with ".." can a value from a file or a data source lead to what is not sealed anyway. */
static void add_value(struct rg_search *search, const char *text)
{
	if (rg_path_climbs(text))
		rg_search_climb(search, text, rg_search_names(search, text, NULL));
}

static void on_data(void *context, const struct rg_planned_string *string)
{
	add_value(context, string->text);
}

static bool is_call(const struct rg_hcl_token *at)
{
	return at->kind == RG_HCL_NAME && rg_hcl_is_symbol(at[1], "(");
}

/*
 * A path that climbs to nothing may be an output. But as a function's argument it may be a part or
 * a pattern of the real path, so then its folder counts as named.
 */
static void note_climb(struct rg_search *search, const struct rg_module *module, const char *text,
		       bool found, bool is_argument)
{
	const char *below = rg_text_after(text, module->folder);

	/* What starts at path.module is a whole path, and no part of another. */
	if (module->downloaded || !rg_path_climbs(text) || (found && below && *below == '/'))
		return;
	rg_search_climb(search, text, found);
	if (is_argument && !found)
		rg_search_names(search, rg_path_folder(search->pool, text), module->folder);
}

static bool builds_string(const struct rg_hcl_token *at)
{
	return at->kind == RG_HCL_OPEN_STRING ||
	       (is_call(at) && (rg_text_is(at->text, "format") || rg_text_is(at->text, "join")));
}

/*
 * Returns whether it names anything. `given`: a provider gets these values, though they may be
 * unknown until the apply. `ends`: no other expression uses them.
 */
static bool scan(struct rg_search *search, const struct rg_module *module,
		 const struct rg_hcl_token *at, bool given, bool ends)
{
	const struct rg_hcl_token *first = at;
	const struct rg_hcl_token *outer_end = at;
	const struct rg_hcl_token *call = NULL;
	bool names = false;

	for (; at->kind != RG_HCL_END; at++) {
		const bool is_given = given && at >= outer_end;
		const struct rg_hcl_token *outer_call = call && at == call + 2 ? call : NULL;
		const struct rg_hcl_token *end = at;
		const char *text;
		bool found;

		call = is_call(at) ? at : call;
		if (call == at)
			rg_search_call(search, module, at,
				       ends && (at == first || rg_hcl_is_symbol(at[-1], "=")));
		search->uses_outputs |=
			rg_hcl_is_symbol(*at, ".") && rg_token_is_name(at + 1, "output");
		if (!builds_string(at) &&
		    !(is_given && (rg_token_is_name(at, "local") || rg_token_is_name(at, "var"))))
			continue;
		text = rg_expression_term(&search->expressions, module, &end);
		outer_end = MAX(outer_end, end);
		found = rg_search_names(search, text, module->folder);
		names |= found;
		if (!outer_call || !rg_is_file_function(outer_call))
			note_climb(search, module, text, found,
				   outer_call && rg_hcl_is_symbol(*end, ","));
		if (is_given)
			rg_search_read(search, text, false);
	}
	return names;
}

static bool mentions(const struct rg_attribute *attribute, const char *name)
{
	const struct rg_hcl_token *at = attribute->tokens;

	while (at->kind != RG_HCL_END && !rg_token_is_name(at, name))
		at++;
	return at->kind != RG_HCL_END || rg_text_is(attribute->name, name);
}

static bool is_given(const struct rg_search *search, const struct rg_attribute *attribute)
{
	const char *key = attribute->module->key;
	const bool data = rg_text_is(attribute->block, "data");
	struct rg_pool *pool = search->pool;

	if ((!data && !rg_text_is(attribute->block, "resource")) || !*attribute->labels ||
	    rg_text_is(attribute->name, "provisioner"))
		return false;
	return rg_map_get(&search->given_blocks,
			  rg_pool_format(pool, "%s%s%s%s%s", *key ? "module." : "",
					 rg_text_replace(pool, key, ".", ".module."),
					 *key ? "." : "", data ? "data." : "",
					 attribute->labels + 1));
}

static void scan_attribute(struct rg_search *search, const struct rg_attribute *attribute)
{
	struct rg_references *found = &search->found;
	const bool encrypts =
		rg_text_is(attribute->block, "terraform") && mentions(attribute, "key_provider");
	const bool logs_in =
		rg_text_is(attribute->block, "provider") && mentions(attribute, "exec");
	const bool ends = rg_text_is(attribute->block, "output")
				  ? !*attribute->module->key
				  : rg_text_is(attribute->block, "resource") &&
					    !rg_text_is(attribute->name, "for_each");

	if (rg_text_is(attribute->block, "module") && rg_text_is(attribute->name, "source"))
		return;
	/* Such a command counts as a program if it is, or is given, a file of the checkout. */
	found->runs_programs |= scan(search, attribute->module, attribute->tokens,
				     is_given(search, attribute), ends) &&
				(encrypts || logs_in);
	found->takes_values |= encrypts || (rg_text_is(attribute->block, "variable") &&
					    rg_text_is(attribute->name, "ephemeral") &&
					    !rg_token_is_name(attribute->tokens, "false"));
	/* Its program may give any path. */
	search->may_escape |= rg_text_is(attribute->block, "data") &&
			      rg_text_after(attribute->labels, ".external.") &&
			      !attribute->module->downloaded;
}

struct visit {
	struct rg_search *search;
	const char *glob;
};

static bool is_wanted(const struct visit *visit, const struct rg_entry *entry)
{
	return !entry->is_link && rg_glob_match(visit->glob, entry->path) &&
	       (rg_text_is(visit->glob, entry->path) || !entry->is_leftover) &&
	       (visit->glob[1] || !rg_glob_match_any(rg_configuration_files, entry->path));
}

/* NULL if it cannot be read. */
static char *read_text(struct rg_pool *pool, const char *path)
{
	const struct rg_file file = rg_file_read(pool, path, RG_MAX_TEMPLATE);

	return file.data ? rg_expressions_text(pool, file.data, file.size) : NULL;
}

/* A template may call file functions too. Its own text names nothing. */
static bool scan_template(void *context, struct rg_pool *pool, const struct rg_entry *entry)
{
	static const struct rg_module nowhere = { .folder = "." };
	const struct visit *visit = context;
	const struct rg_hcl_token *at;
	const char *text;

	if (!is_wanted(visit, entry))
		return true;
	text = read_text(pool, entry->path);
	at = text ? rg_expressions_of_template(pool, text) : NULL;
	visit->search->unreadable |= !at;
	if (at)
		scan(visit->search, &nowhere, at + 1, false, false);
	return true;
}

/* A file of settings may give a provider a path, and any file may give a file function one. */
static bool scan_source(void *context, struct rg_pool *pool, const struct rg_entry *entry)
{
	static const char *const settings[] = { "*.json", "*.yaml", "*.yml", "*.csv", NULL };
	const struct visit *visit = context;
	struct rg_search *search = visit->search;
	char *rest;

	if (!is_wanted(visit, entry) ||
	    (search->downloads && rg_path_contains(search->downloads, entry->path)) ||
	    !(search->computes_any || rg_glob_match_any(settings, entry->path)))
		return true;
	rest = read_text(pool, entry->path);
	search->may_escape |= !rest;
	while (rest) {
		const char *line = strsep(&rest, "\n");

		if (line[strspn(line, " \t")] != '#')
			add_value(search, line);
	}
	return true;
}

static bool add_listed(void *context, struct rg_pool *pool, const struct rg_entry *entry)
{
	const struct visit *visit = context;
	struct rg_search *search = visit->search;

	(void)pool;
	if (rg_glob_match(visit->glob, entry->path))
		rg_search_add(search, RG_IS_LISTED, entry->path, "*");
	else if (entry->is_link)
		rg_search_add(search, RG_IS_NAMED, entry->path, NULL);
	return true;
}

static void walk_with(struct rg_search *search,
		      bool (*visit)(void *, struct rg_pool *, const struct rg_entry *),
		      const char *path, const char *glob)
{
	const struct rg_walk walk = { .inputs = search->inputs,
				      .named = &search->found.named,
				      .visit = visit,
				      .context = &(struct visit){ search, glob } };

	search->unreadable |= rg_walk_run(&walk, path, path) != RG_OK;
}

/* From the Terraform folder, or from the root. */
static void add_reads(struct rg_search *search, const char *base, const char *glob)
{
	const char *whole = *glob == '/' ? glob : rg_pool_format(search->pool, "%s/%s", base, glob);
	const char *star =
		strchr(glob, '*') ? strchr(whole + strlen(whole) - strlen(glob), '*') : NULL;
	const char *slash = star ? memrchr(whole, '/', (size_t)(star - whole)) : NULL;
	const char *folder =
		slash ? rg_file_resolve(search->pool,
					rg_pool_copy(search->pool, whole, (size_t)(slash - whole)))
		      : NULL;
	struct rg_list links = { 0 };

	if (!star)
		rg_search_add_path(search, RG_IS_LISTED, whole, "*");
	if (!folder || !rg_folder_in_checkout(search->folder, folder))
		return;
	rg_walk_links(search->pool, search->folder, whole, &links);
	for (size_t i = 0; i < links.count; i++)
		rg_search_add(search, RG_IS_NAMED, links.at[i], NULL);
	walk_with(search, add_listed, folder, rg_pool_format(search->pool, "%s%s", folder, slash));
}

/* Terragrunt runs a copy of the whole source, whose top it marks. NULL outside such a copy. */
static const char *terragrunt_copy(const struct rg_search *search)
{
	for (const char *at = search->folder->path; strlen(at) > 1;
	     at = rg_path_folder(search->pool, at))
		if (access(rg_pool_format(search->pool, "%s/.terragrunt-source-version", at),
			   F_OK) == 0)
			return at;
	return NULL;
}

static void add_checkout(struct rg_search *search, enum rg_reason reason)
{
	const char *copy = terragrunt_copy(search);

	if (copy)
		rg_search_add(search, reason, copy, NULL)->all_count = true;
	rg_search_add(search, reason, search->folder->root, NULL);
}

/*
 * A computed path reaches an untracked file through a string that names it or its folder, unless
 * something leads elsewhere. Then only its ending, if it has one, says which files it may be.
 */
static void add_computed_anywhere(struct rg_search *search)
{
	add_checkout(search, RG_NEAR_COMPUTED_PATH);
	for (size_t i = 0; i < search->computed.count; i++)
		if (search->computed.at[i][1] || search->may_escape)
			rg_search_add(search, RG_NEAR_COMPUTED_PATH, search->folder->root,
				      search->computed.at[i]);
}

static void read_configuration(struct rg_search *search, const struct rg_plan *plan)
{
	struct rg_expressions *all = &search->expressions;

	for (size_t i = 0; i < plan->variables.count; i++)
		rg_map_put(search->pool, &all->variables, plan->variables.at[i],
			   rg_pool_string(search->pool, RG_UNKNOWN));
	search->unreadable |= !rg_expressions_read(all, plan);
	search->unreadable |= !rg_plan_visit_strings(plan, on_variable, search);
	for (size_t i = 0; i < all->count; i++)
		scan_attribute(search, all->attributes[i]);
}

/* The files that the configuration reads, and its data sources, can hold paths too. */
static void read_inputs(struct rg_search *search, const struct rg_plan *plan)
{
	rg_search_guess_templates(search);
	for (size_t i = 0; i < search->templates.count; i++) {
		walk_with(search, scan_template, search->templates.at[i].key,
			  search->templates.at[i].value);
		rg_search_guess_templates(search);
	}
	for (size_t i = 0; i < search->sources.count; i++)
		walk_with(search, scan_source, search->sources.at[i].key,
			  search->sources.at[i].value);
	if (search->computes_any)
		search->unreadable |= !rg_plan_visit_data(plan, on_data, search);
	rg_search_follow_climbs(search);
}

static void conclude(struct rg_search *search)
{
	struct rg_references *found = &search->found;
	bool open;

	if (search->unreadable) {
		rg_list_add(search->pool, &search->computed, "*");
		search->may_escape = found->takes_values = true;
	}
	found->computes_paths = search->computed.count > 0;
	if (found->runs_programs)
		add_checkout(search, RG_NEAR_PROGRAM);
	else if (found->computes_paths && (search->leads_anywhere || search->may_escape) &&
		 search->inputs->target->reads.count == 0)
		add_computed_anywhere(search);
	open = found->runs_programs || found->computes_paths;
	if (open || search->reads_absolute)
		found->planned_folders = search->aliases;
	if (open && !search->inputs->saved->seal.body &&
	    !rg_list_has(&search->aliases, search->folder->path) &&
	    rg_plan_mentions(&search->inputs->saved->plan, search->folder->root))
		rg_list_add(search->pool, &found->planned_folders, search->folder->path);
}

struct rg_references rg_references_find(const struct rg_seal_inputs *inputs)
{
	const struct rg_saved_plan *saved = inputs->saved;
	const struct rg_pairs *flags = &saved->invocation->flags;
	const struct rg_folder *folder = saved->folder;
	const struct rg_list *reads = &inputs->target->reads;
	struct rg_pool *pool = inputs->pool;
	const char *cwd = rg_file_resolve(pool, ".");
	struct rg_search search = {
		.inputs = inputs,
		.folder = folder,
		.pool = pool,
		.downloads =
			rg_file_resolve(pool, rg_pool_format(pool, "%s/modules", folder->data)),
		.expressions = { .pool = pool,
				 .cwd = cwd ? rg_folder_name(pool, folder, cwd) : RG_UNKNOWN },
	};

	add_modules(&search);
	list_changes(&search, &saved->plan);
	read_configuration(&search, &saved->plan);
	search.unreadable |= !rg_plan_visit_strings(&saved->plan, on_string, &search);
	read_inputs(&search, &saved->plan);
	for (size_t i = 0; i < flags->count; i++)
		if (rg_text_is(flags->at[i].key, "var-file") && !saved->seal.body)
			rg_search_add_path(&search, RG_IS_NAMED, flags->at[i].value, NULL);
	for (size_t i = 0; i < reads->count; i++) {
		add_reads(&search, folder->path, reads->at[i]);
		add_reads(&search, folder->root, reads->at[i]);
	}
	conclude(&search);
	return search.found;
}
