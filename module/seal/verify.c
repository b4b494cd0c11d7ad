/* Compares the files around an apply with those that its plan was sealed with. */
#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "loader/base/glob.h"
#include "loader/base/keyword.h"
#include "loader/base/text.h"
#include "module/seal/files.h"
#include "module/terraform/overrides.h"

#define MAX_LISTED 20
#define CARRY_IT \
	"make it before the plan and carry it along, or list it under the target's `ignore`"

struct check {
	const struct rg_seal_inputs *inputs;
	const struct rg_saved_plan *saved;
	const json_t *body;
	struct rg_pool *pool;
	struct rg_references references;
	const struct rg_reference *reference; /* that is being walked */
	const char *elsewhere;		      /* words to add about another checkout, or "" */
	size_t findings;
};

RG_PRINTF(3, 4) static void find(struct check *check, const char *name, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	if (++check->findings <= MAX_LISTED)
		rg_report_refuse(check->inputs->findings, "file", "%s %s%s", name,
				 rg_pool_vformat(check->pool, format, arguments), check->elsewhere);
	va_end(arguments);
}

/* That of the nearest folder that has one. NULL in a seal of the first release. */
static const struct rg_reason_info *reason_for(const struct check *check, struct rg_pool *pool,
					       const char *name)
{
	const json_t *reasons = json_object_get(check->body, "reasons");
	const char *reason = NULL;

	for (; reasons && !reason && strlen(name) < PATH_MAX && !rg_text_is(name, "/");
	     name = rg_text_is(name, ".")	  ? ".."
		    : rg_text_made_of(name, "./") ? rg_pool_format(pool, "%s/..", name)
						  : rg_path_folder(pool, name))
		reason = rg_json_string(reasons, rg_files_encode(pool, name));
	return reason ? rg_keyword_find(RG_KEYWORDS(rg_reasons), reason) : NULL;
}

static void check_file(struct check *check, struct rg_pool *pool, struct rg_pair file,
		       const json_t *sealed, bool needed)
{
	const char *hash = rg_files_hash(pool, file.value);
	const bool missing = !hash && errno == ENOENT;
	const struct rg_reason_info *reason;

	if (missing ? !needed : rg_text_is(hash, json_string_value(sealed)))
		return;
	reason = check->findings < MAX_LISTED ? reason_for(check, pool, file.key) : NULL;
	find(check, file.key,
	     "%s; it is sealed because %s; %sif no apply reads it, list it under the target's "
	     "`ignore`",
	     missing ? "was there at plan time and is missing"
		     : "has changed since the plan was sealed",
	     reason ? reason->text : "the apply may read it",
	     missing ? "run init, or carry it along with the plan; " : "");
}

/* The plan job's absolute TF_DATA_DIR, where path.module still points. NULL if it had none. */
static const char *planned_data_folder(const struct check *check)
{
	const struct rg_pairs *modules = &check->saved->plan.modules;

	for (size_t i = 0; i < modules->count; i++) {
		const char *folder = modules->at[i].value;
		const char *end = strstr(
			folder, rg_pool_format(check->pool, "/modules/%s", modules->at[i].key));

		if (*folder == '/' && end)
			return rg_pool_copy(check->pool, folder, (size_t)(end - folder));
	}
	return NULL;
}

static void check_sealed(struct check *check, const char *member, bool needed)
{
	const struct rg_folder *folder = check->saved->folder;
	const char *planned = planned_data_folder(check);
	const char *key;
	json_t *sealed;

	json_object_foreach(json_object_get(check->body, member), key, sealed) {
		struct rg_pool pool = { 0 };
		const char *name = rg_files_decode(&pool, key);
		const char *in_data = planned ? rg_text_after(name, RG_DATA_FOLDER) : NULL;
		const char *path = in_data ? rg_pool_format(&pool, "%s%s", folder->data, in_data)
					   : rg_folder_path(&pool, folder, name);

		check_file(check, &pool, (struct rg_pair){ name, path }, sealed, needed);
		if (in_data && !rg_text_is(planned, folder->data))
			check_file(check, &pool,
				   (struct rg_pair){
					   name, rg_pool_format(&pool, "%s%s", planned, in_data) },
				   sealed, false);
		rg_pool_release(&pool);
	}
}

static bool has_name(const struct check *check, struct rg_pool *pool, const char *name)
{
	const char *key = rg_files_encode(pool, name);

	return json_object_get(json_object_get(check->body, "files"), key) ||
	       json_object_get(json_object_get(check->body, "other_files"), key);
}

/* The first release also named a file from any folder above the Terraform folder. */
static bool is_sealed(const struct check *check, struct rg_pool *pool, const char *path)
{
	const struct rg_folder *folder = check->saved->folder;
	const char *in_data = rg_text_after(path, folder->data);
	bool sealed = has_name(check, pool, rg_folder_name(pool, folder, path)) ||
		      (in_data &&
		       has_name(check, pool, rg_pool_format(pool, RG_DATA_FOLDER "%s", in_data)));

	for (const char *top = folder->path; !sealed && strlen(top) > strlen(folder->root);) {
		const char *rest = rg_text_after(path, top = rg_path_folder(pool, top));

		sealed = rest && *rest == '/' &&
			 has_name(check, pool,
				  rg_pool_format(pool, "%s%s", rg_folder_name(pool, folder, top),
						 rest));
	}
	return sealed;
}

static void check_new(struct check *check, const char *path, const char *what)
{
	if (!is_sealed(check, check->pool, path) &&
	    !rg_walk_ignores(check->pool, check->inputs, path))
		find(check, rg_folder_name(check->pool, check->saved->folder, path),
		     "%s; remove it, or list it under the target's `ignore`", what);
}

/* Configuration too: OpenTofu takes `encryption` blocks, which run commands, from the folder. */
static bool is_read_anew(const char *path, const char *name)
{
	return (rg_glob_match_any(rg_automatic_files, name) ||
		rg_glob_match_any(rg_configuration_files, name)) &&
	       !rg_folder_exists(path);
}

static void check_folder(struct check *check)
{
	const struct rg_saved_plan *saved = check->saved;
	const struct rg_list provisioners = rg_overrides_provisioners(
		check->pool, saved->folder, saved->program, check->inputs->variables);
	struct rg_list names = { 0 };

	if (!rg_file_list(check->pool, saved->folder->path, &names))
		find(check, ".", "cannot be listed");
	for (size_t i = 0; i < names.count; i++) {
		const char *path = rg_folder_path(check->pool, saved->folder, names.at[i]);

		if (is_read_anew(path, names.at[i]))
			check_new(check, path,
				  "was not there at plan time, and Terraform would read it");
	}
	for (size_t i = 0; i < provisioners.count; i++)
		check_new(check, provisioners.at[i],
			  "is not sealed, and Terraform would run it as a provisioner");
}

/* Otherwise Terraform compares the file's values with the plan's, and uses them for nothing. */
static void check_variable_files(struct check *check)
{
	const struct rg_pairs *flags = &check->saved->invocation->flags;

	for (size_t i = 0; check->references.takes_values && i < flags->count; i++) {
		const char *path;

		if (!rg_text_is(flags->at[i].key, "var-file"))
			continue;
		path = rg_file_resolve(
			check->pool,
			rg_folder_path(check->pool, check->saved->folder, flags->at[i].value));
		if (!path || !is_sealed(check, check->pool, path))
			find(check, path ? flags->at[i].value : "a -var-file",
			     "is not sealed, so -var-file may not name it; the plan holds its "
			     "values");
	}
}

/* With `same files` the commit differs, so only the files say that it is what was planned. */
static bool must_be_merged(const struct check *check)
{
	return check->inputs->target->same == RG_SAME_FILES &&
	       check->reference->reason <= RG_IS_NAMED;
}

/* A program that the configuration names may have been put there since, or built there. */
static bool may_be_run(const struct check *check)
{
	struct stat status;

	return check->references.runs_programs && check->reference->reason <= RG_IS_NAMED &&
	       stat(check->reference->path, &status) == 0 && S_ISREG(status.st_mode);
}

/* The first release did not seal all that is read, so its seals cannot tell what is new there. */
static bool is_closed(const struct check *check)
{
	return check->reference->reason < RG_IS_NAMED && check->reference->globs.count > 0 &&
	       json_object_get(check->body, "reasons");
}

static bool check_entry(void *context, struct rg_pool *pool, const struct rg_entry *entry)
{
	struct check *check = context;
	const struct rg_reference *reference = check->reference;

	if (entry->is_leftover || has_name(check, pool, entry->name) ||
	    (!reference->is_module && is_sealed(check, pool, entry->path)) ||
	    (reference->globs.count > 0 && !entry->is_link &&
	     !rg_reference_reads(reference, entry->path)))
		return true;
	find(check, entry->name, "%s, and %s; " CARRY_IT,
	     must_be_merged(check) ? "was not there when the pull request was planned"
				   : "was not there at plan time",
	     rg_reasons[reference->reason].text);
	return true;
}

static void check_added(struct check *check)
{
	struct rg_map reported = { 0 };

	for (size_t i = 0; i < check->references.count; i++) {
		const struct rg_reference *reference = check->reference = check->references.at[i];
		const struct rg_walk walk = { check->inputs,
					      &check->references.named,
					      may_be_run(check) && !must_be_merged(check),
					      check_entry,
					      check,
					      reference->is_module };
		const size_t before = check->findings;
		rg_error unlisted;

		if (rg_map_get(&reported, reference->path) ||
		    !(must_be_merged(check) || may_be_run(check) || is_closed(check)))
			continue;
		unlisted = rg_walk_run(&walk, reference->name, reference->path);
		if (unlisted)
			find(check, reference->name, "cannot be listed: %s",
			     rg_error_text(unlisted));
		if (check->findings > before)
			rg_map_put(check->pool, &reported, reference->path, check);
	}
}

static void check_sources(struct check *check)
{
	const struct rg_saved_plan *saved = check->saved;

	for (size_t i = 0; i < saved->plan.source_count; i++) {
		const struct rg_source *source = &saved->plan.sources[i];
		const struct rg_file file = rg_file_read(
			check->pool, rg_folder_path(check->pool, saved->folder, source->path),
			RG_MAX_PLAN_SIZE);

		if (!rg_text_is(file.data, source->text) || file.size != strlen(source->text))
			find(check, source->path,
			     "is not the configuration that is inside the plan");
	}
}

/* The Terraform folder itself may be gone there, and ".." would then lead nowhere. */
static const char *path_there(struct rg_pool *pool, const struct rg_folder *folder,
			      const char *name)
{
	const char *base = folder->path;

	for (; rg_text_after(name, "../"); name += strlen("../"))
		base = rg_path_folder(pool, base);
	return rg_pool_format(pool, "%s/%s", base, name);
}

/* Terraform takes the configuration from the plan, and without a program only what is read. */
static void check_sealed_there(struct check *check, const char *member)
{
	const bool open_ended = check->references.runs_programs || check->references.computes_paths;
	const char *key;
	json_t *sealed;

	json_object_foreach(json_object_get(check->body, member), key, sealed) {
		struct rg_pool pool = { 0 };
		const char *name = rg_files_decode(&pool, key);

		if (rg_text_is(rg_json_string(json_object_get(check->body, "reasons"), key),
			       rg_reasons[RG_IS_READ].name) ||
		    (open_ended && !rg_glob_match_any(rg_configuration_files, name)))
			check_file(check, &pool,
				   (struct rg_pair){
					   name, path_there(&pool, check->saved->folder, name) },
				   sealed, false);
		rg_pool_release(&pool);
	}
}

/* An absolute path in the plan leads to the plan job's checkout, which may be on this machine. */
static size_t check_planned_folder(const struct check *here, const char *planned)
{
	const struct rg_folder *own = here->saved->folder;
	struct rg_pool *pool = here->pool;
	struct rg_seal_inputs inputs = *here->inputs;
	struct rg_saved_plan saved = *here->saved;
	struct rg_folder folder = *own;
	struct rg_target target = *inputs.target;
	struct check there = *here;

	folder.path = rg_file_resolve(pool, planned);
	if (rg_text_is(folder.path, own->path))
		return here->findings;

	folder.path = folder.path ? folder.path : planned;
	folder.root = folder.path;
	for (const char *at = own->path; strlen(at) > strlen(own->root);
	     at = rg_path_folder(pool, at))
		folder.root = rg_path_folder(pool, folder.root);
	if (access(folder.root, F_OK) != 0 && errno == ENOENT)
		return here->findings;
	target.same = RG_SAME_RUN;
	saved.folder = &folder;
	inputs.saved = there.saved = &saved;
	inputs.target = &target;
	there.inputs = &inputs;
	there.elsewhere = rg_pool_format(
		pool,
		". This is in %s, which the plan names by an absolute path; use path.module there",
		folder.root);
	there.references = rg_references_find(&inputs);
	check_sealed_there(&there, "files");
	check_sealed_there(&there, "other_files");
	check_added(&there);
	return there.findings;
}

void rg_files_verify(const struct rg_seal_inputs *inputs)
{
	struct check check = {
		.inputs = inputs,
		.saved = inputs->saved,
		.body = inputs->saved->seal.body,
		.pool = inputs->pool,
		.references = rg_references_find(inputs),
		.elsewhere = "",
	};
	const struct rg_list planned =
		rg_json_to_list(check.pool, json_object_get(check.body, "planned_folders"));

	check_sealed(&check, "files", true);
	check_sealed(&check, "other_files", false);
	check_folder(&check);
	if (check.findings == 0)
		check_added(&check);
	if (check.findings == 0 && inputs->target->same == RG_SAME_FILES)
		check_sources(&check);
	for (size_t i = 0; check.findings == 0 && i < planned.count; i++)
		check.findings =
			check_planned_folder(&check, rg_files_decode(check.pool, planned.at[i]));
	check_variable_files(&check);
	if (check.findings > MAX_LISTED)
		rg_report_refuse(inputs->findings, "file", "and %zu more",
				 check.findings - MAX_LISTED);
}
