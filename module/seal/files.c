/* Hashes the files that a seal covers. */
#include "module/seal/files.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <openssl/crypto.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "loader/base/crypto.h"
#include "loader/base/glob.h"
#include "loader/base/text.h"

#define ENCODED "//" /* begins no name of a file */

/* Each job makes its own, with other contents. They are sealed if tracked, named or read. */
static const char *const jobs_own[] = { "*/kubeconfig*", "*/.kube/*", "*/.venv/*", "*/venv/*",
					NULL };

enum need {
	UNSEALED,
	IF_THERE,
	NEEDED,
};

struct sealing {
	const struct rg_seal_inputs *inputs;
	const struct rg_references *references;
	const struct rg_reference *reference; /* that is being walked */
	struct rg_list tracked;
	bool all_count; /* as tracked, in this reference */
	json_t *needed;
	json_t *others;
	json_t *reasons;
	bool full;
	rg_error problem;
};

const char *rg_files_hash(struct rg_pool *pool, const char *path)
{
	char target[PATH_MAX];
	struct stat status;
	const char *hash;
	ssize_t size;
	int fd;

	if (stat(path, &status) != 0)
		return NULL;
	if (!S_ISREG(status.st_mode)) {
		size = readlink(path, target, sizeof(target));
		return size < 0 ? NULL
				: rg_pool_format(pool, "link:%s",
						 rg_sha256(pool, target, (size_t)size));
	}
	fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	if (fd < 0)
		return NULL;
	hash = rg_sha256_fd(pool, fd);
	close(fd);
	return hash;
}

const char *rg_files_encode(struct rg_pool *pool, const char *name)
{
	if (rg_json_adopt(pool, json_string(name)))
		return name;
	return rg_pool_format(pool, ENCODED "%s",
			      rg_hex(pool, (const unsigned char *)name, strlen(name)));
}

const char *rg_files_decode(struct rg_pool *pool, const char *key)
{
	const char *hex = rg_text_after(key, ENCODED);
	unsigned char *name = hex ? rg_pool_alloc(pool, strlen(key), 1) : NULL;

	return hex && OPENSSL_hexstr2buf_ex(name, strlen(hex), NULL, hex, '\0') == 1
		       ? (const char *)name
		       : key;
}

static bool is_open_ended(const struct sealing *sealing)
{
	return sealing->references->runs_programs || sealing->references->computes_paths;
}

static enum need need_in_module(const struct sealing *sealing, bool tracked, bool jobs)
{
	if (tracked || sealing->inputs->target->same == RG_SAME_FILES)
		return NEEDED;
	if (jobs)
		return UNSEALED;
	if (rg_text_is(sealing->reference->path, sealing->inputs->saved->folder->path))
		return is_open_ended(sealing) ? NEEDED : IF_THERE;
	return is_open_ended(sealing) ? IF_THERE : UNSEALED;
}

/* The table in docs/seals.md. */
static enum need need_of(const struct sealing *sealing, const struct rg_entry *entry)
{
	const struct rg_reference *reference = sealing->reference;
	const struct rg_target *target = sealing->inputs->target;
	const bool in_git =
		rg_tracked_has(&sealing->tracked, sealing->inputs->saved->folder, entry->path);
	const char *below = rg_text_after(entry->path, reference->path);
	const bool jobs =
		!in_git && !reference->all_count && rg_glob_match_any(jobs_own, below ? below : "");
	const bool tracked = in_git || (sealing->all_count && !jobs);
	const bool matches = rg_reference_reads(reference, entry->path);

	/* No job leaves a tracked file behind. */
	if (entry->is_leftover && !(in_git && (matches || is_open_ended(sealing))))
		return UNSEALED;
	switch (reference->reason) {
	case RG_IN_MODULE:
		return need_in_module(sealing, tracked, jobs);
	case RG_IS_READ:
	case RG_IS_LISTED:
		return matches || reference->globs.count == 0 ? NEEDED
		       : entry->is_link			      ? IF_THERE
							      : UNSEALED;
	case RG_IS_NAMED:
		if (target->same == RG_SAME_FILES || (below && !*below && !entry->is_link))
			return NEEDED;
		break;
	case RG_NEAR_PROGRAM:
		return tracked && target->reads.count > 0 ? UNSEALED : jobs ? UNSEALED : IF_THERE;
	case RG_IN_COMPUTED_FOLDER:
		return jobs && !(matches && sealing->all_count) ? UNSEALED : IF_THERE;
	case RG_NEAR_COMPUTED_PATH:
		return tracked || (matches && !jobs) ? IF_THERE : UNSEALED;
	default:
		break;
	}
	return jobs ? UNSEALED : IF_THERE;
}

/* The plan holds every variable's value but the ephemeral ones; `same files` wants them merged. */
static bool is_spent(const struct sealing *sealing, const char *name)
{
	const enum rg_reason reason = sealing->reference->reason;

	return (reason == RG_IN_MODULE || reason == RG_IS_NAMED) &&
	       sealing->inputs->saved->plan.ephemeral.count == 0 &&
	       sealing->inputs->target->same != RG_SAME_FILES &&
	       rg_glob_match_any(rg_variable_files, name);
}

/* rg_json_put would escape the control characters in a name. */
static void put(json_t *object, const char *key, json_t *value)
{
	if (json_object_set(object, key, value) != 0)
		rg_pool_exhausted();
}

/* A reason holds for all below its name that has no nearer one. */
static void note_reason(const struct sealing *sealing, struct rg_pool *pool, const char *key)
{
	const struct rg_reference *reference = sealing->reference;
	const bool read = reference->reason == RG_IS_READ || reference->reason == RG_IS_LISTED;

	key = read ? key : rg_files_encode(pool, reference->name);
	if (read || !json_object_get(sealing->reasons, key))
		put(sealing->reasons, key,
		    rg_json_adopt(pool, json_string(rg_reasons[reference->reason].name)));
}

/* What need not be there need not be readable: it is no more readable to Terraform. */
static json_t *hash_new(struct sealing *sealing, struct rg_pool *pool, const char *path,
			enum need need)
{
	const char *hash;

	sealing->full = json_object_size(sealing->needed) + json_object_size(sealing->others) >=
			RG_MAX_SEALED_FILES;
	hash = sealing->full ? NULL : rg_files_hash(pool, path);
	if (!hash && !sealing->full && need == NEEDED && errno != ENOENT)
		sealing->problem = rg_file_error(sealing->inputs->pool, path);
	return hash ? rg_json_adopt(pool, json_string(hash)) : NULL;
}

static bool record(void *context, struct rg_pool *pool, const struct rg_entry *entry)
{
	struct sealing *sealing = context;
	const char *key = rg_files_encode(pool, entry->name);
	json_t *needed = json_object_get(sealing->needed, key);
	json_t *hash = needed ? needed : json_object_get(sealing->others, key);
	enum need need = need_of(sealing, entry);

	need = need == NEEDED && is_spent(sealing, entry->name) ? IF_THERE : need;
	if (need != UNSEALED && !hash)
		hash = hash_new(sealing, pool, entry->path, need);
	if (need == UNSEALED || !hash)
		return !sealing->problem && !sealing->full;
	note_reason(sealing, pool, key);
	if (need == NEEDED) {
		put(sealing->needed, key, hash);
		json_object_del(sealing->others, key);
	} else if (!needed) {
		put(sealing->others, key, hash);
	}
	return true;
}

/* Whether the reference is only a guess at what is read, as for struct rg_walk. */
static bool is_far(const struct rg_seal_inputs *inputs, const struct rg_reference *reference)
{
	if (reference->reason != RG_IS_NAMED)
		return reference->reason > RG_IS_NAMED;
	return inputs->target->same != RG_SAME_FILES && rg_folder_exists(reference->path);
}

static void seal_reference(struct sealing *sealing, const struct rg_reference *reference)
{
	const struct rg_seal_inputs *inputs = sealing->inputs;
	const struct rg_walk walk = {
		inputs,	 &sealing->references->named, is_far(inputs, reference), record,
		sealing, reference->is_module
	};
	rg_error unlisted;

	sealing->reference = reference;
	sealing->all_count =
		reference->all_count ||
		!rg_tracked_has(&sealing->tracked, inputs->saved->folder, reference->path);
	unlisted = rg_walk_run(&walk, reference->name, reference->path);
	if (!walk.far && !sealing->problem)
		sealing->problem = unlisted;
}

/* Returns the reason at which it stopped. */
static enum rg_reason seal_in_order(struct sealing *sealing)
{
	const struct rg_references *references = sealing->references;

	for (enum rg_reason reason = 0; reason < RG_REASONS; reason++) {
		for (size_t i = 0; i < references->count; i++) {
			if (references->at[i]->reason == reason)
				seal_reference(sealing, references->at[i]);
			if (sealing->problem || sealing->full)
				return reason;
		}
	}
	return RG_REASONS;
}

rg_error rg_files_seal(const struct rg_seal_inputs *inputs, json_t *body)
{
	const struct rg_references references = rg_references_find(inputs);
	struct rg_pool scratch = { 0 };
	struct sealing sealing = {
		.inputs = inputs,
		.references = &references,
		.tracked = rg_tracked_read(&scratch, inputs),
		.needed = rg_json_put_object(body, "files"),
		.others = rg_json_put_object(body, "other_files"),
		.reasons = rg_json_put_object(body, "reasons"),
	};
	json_t *folders = rg_json_put_array(body, "planned_folders");
	const enum rg_reason last = seal_in_order(&sealing);

	rg_pool_release(&scratch);
	for (size_t i = 0; i < references.planned_folders.count; i++)
		rg_json_append_text(
			folders, rg_files_encode(inputs->pool, references.planned_folders.at[i]));
	if (sealing.full && last < RG_IN_COMPUTED_FOLDER)
		return rg_error_of("there are more than 200,000 files to seal");
	if (sealing.full)
		rg_report_add(inputs->findings, RG_WARNING, RG_NOWHERE, "file",
			      "a file function's computed path may lead to more than 200,000 "
			      "files, and the rest are not sealed; list what the apply reads under "
			      "the target's `reads`");
	return sealing.problem;
}
