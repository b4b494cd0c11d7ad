/* The code that a surgery in the job may run. Each hash is the same in any job of one pipeline. */
#include <errno.h>
#include <string.h>

#include "loader/base/glob.h"
#include "loader/base/text.h"
#include "module/run/surgery.h"
#include "module/seal/files.h"

#define MANIFEST "modules.json"
#define MAX_MANIFEST (16 * RG_MIB)

static void add_line(struct rg_pool *pool, struct rg_list *lines, const char *hash,
		     const char *name)
{
	rg_list_add(pool, lines, rg_pool_format(pool, "%s %s", hash ? hash : "-", name));
}

static const char *hash_lines(struct rg_pool *pool, struct rg_list *lines)
{
	struct rg_fields fields = { .pool = pool };
	struct rg_bytes bytes;

	rg_list_sort(lines);
	rg_fields_add_list(&fields, "file", lines);
	bytes = rg_fields_encode(&fields);
	return rg_sha256(pool, bytes.data, bytes.size);
}

/* The key and the folder of the root module, and of each one that init has recorded. */
static rg_error read_manifest(struct rg_pool *pool, const char *downloads, struct rg_pairs *modules)
{
	const char *path = rg_pool_format(pool, "%s/" MANIFEST, downloads);
	const struct rg_file file = rg_file_read(pool, path, MAX_MANIFEST);
	const json_t *records;
	bool whole;

	rg_pairs_add(pool, modules, "", ".");
	if (!file.data)
		return file.error == ENOENT ? RG_OK : rg_error_of(file.problem);
	records = json_object_get(rg_json_parse(pool, file.data, file.size, NULL), "Modules");
	whole = json_is_array(records);
	for (size_t i = 0; whole && i < json_array_size(records); i++) {
		const char *key = rg_json_string(json_array_get(records, i), "Key");
		const char *folder = rg_json_string(json_array_get(records, i), "Dir");

		whole = key && folder;
		if (whole && *key)
			rg_pairs_add(pool, modules, key, folder);
	}
	return whole ? RG_OK : rg_error_new(pool, "%s is damaged; remove it, and run init", path);
}

/* A plan would hold these itself, so a seal passes over some that Terraform loads. */
static rg_error add_configuration(struct rg_pool *pool, struct rg_list *lines, const char *key,
				  const char *folder)
{
	struct rg_list names = { 0 };

	if (!rg_file_list(pool, folder, &names) && errno != ENOENT)
		return rg_file_error(pool, folder);
	for (size_t i = 0; i < names.count; i++)
		if (rg_glob_match_any(rg_configuration_files, names.at[i]))
			add_line(pool, lines,
				 rg_files_hash(pool,
					       rg_pool_format(pool, "%s/%s", folder, names.at[i])),
				 rg_pool_format(pool, "module.%s/%s", key, names.at[i]));
	return RG_OK;
}

/* A download stands for the modules in it. By its absolute path, a seal names it alike anywhere. */
static rg_error add_modules(struct rg_pool *pool, struct rg_list *lines,
			    struct rg_saved_plan *saved)
{
	const char *downloads = rg_pool_format(pool, "%s/modules", saved->folder->data);
	const char *real_downloads = rg_file_resolve(pool, downloads);
	struct rg_pairs modules = { 0 };
	struct rg_list names = { 0 };
	rg_error problem = read_manifest(pool, downloads, &modules);

	for (size_t i = 0; !problem && i < modules.count; i++) {
		const char *path = rg_folder_path(pool, saved->folder, modules.at[i].value);
		const char *real = rg_file_resolve(pool, path);

		problem = add_configuration(pool, lines, modules.at[i].key, path);
		if (!real || !real_downloads || !rg_path_contains(real_downloads, real))
			rg_pairs_add(pool, &saved->plan.modules, modules.at[i].key,
				     modules.at[i].value);
	}
	if (!problem && real_downloads && !rg_file_list(pool, downloads, &names))
		return rg_file_error(pool, downloads);
	for (size_t i = 0; i < names.count; i++)
		if (!rg_text_is(names.at[i], MANIFEST))
			rg_pairs_add(pool, &saved->plan.modules, names.at[i],
				     rg_pool_format(pool, "%s/%s", downloads, names.at[i]));
	return problem;
}

/* Only the files that must be there. A seal's other ones may differ from job to job. */
static rg_error add_sealed(const struct rg_seal_inputs *inputs, struct rg_list *lines)
{
	json_t *body = rg_json_object(inputs->pool);
	rg_error problem = rg_files_seal(inputs, body);
	const char *name;
	json_t *hash;

	json_object_foreach(json_object_get(body, "files"), name, hash)
		add_line(inputs->pool, lines, json_string_value(hash), name);
	return problem;
}

/* As a broker has the whole commit: a data source may run any script, which may read any file. */
static const char *hash_checkout(const struct rg_seal_inputs *inputs)
{
	const struct rg_list tracked = rg_tracked_read(inputs->pool, inputs);
	struct rg_list lines = { 0 };

	for (size_t i = 0; i < tracked.count; i++) {
		struct rg_pool scratch = { 0 };
		const char *path = rg_pool_format(&scratch, "%s/%s", inputs->saved->folder->root,
						  tracked.at[i]);

		if (!rg_walk_ignores(&scratch, inputs, path))
			add_line(inputs->pool, &lines, rg_files_hash(&scratch, path),
				 tracked.at[i]);
		rg_pool_release(&scratch);
	}
	return hash_lines(inputs->pool, &lines);
}

/* The modules' files are those that a seal would cover, of a plan that had nothing else in it. */
rg_error rg_surgery_hash_code(const struct rg_wrapper *wrapper, const struct rg_target *target,
			      struct rg_surgery_sources *sources)
{
	struct rg_pool *pool = wrapper->pool;
	struct rg_report findings = { .pool = pool };
	struct rg_target in_one_run = *target;
	struct rg_saved_plan saved = {
		.path = RG_REQUEST_FILES,
		.plan = { .backend = wrapper->folder.backend,
			  .settings = wrapper->folder.settings },
		.folder = &wrapper->folder,
		.invocation = &(struct rg_invocation){ 0 },
	};
	const struct rg_seal_inputs inputs = {
		.pool = pool,
		.target = &in_one_run,
		.saved = &saved,
		.variables = &wrapper->evidence.variables,
		.findings = &findings,
	};
	struct rg_list lines = { 0 };
	rg_error problem;

	in_one_run.same = RG_SAME_RUN;
	if ((problem = add_modules(pool, &lines, &saved)) ||
	    (problem = add_sealed(&inputs, &lines)))
		return problem;
	sources->configuration = hash_lines(pool, &lines);
	sources->checkout = hash_checkout(&inputs);
	return RG_OK;
}
