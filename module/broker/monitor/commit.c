/* Has the token's commit checked out, from the objects that the broker has and the job sends. */
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "loader/base/crypto.h"
#include "loader/base/map.h"
#include "loader/base/text.h"
#include "module/broker/monitor/monitor.h"

#define SHA1_LENGTH 40
#define SHA256_LENGTH 64
#define MAX_ID 64

/* What arrives goes to the disk unread, and to the step as its file. */
static rg_error store(struct rg_monitor *monitor, struct rg_evaluation *evaluation,
		      const struct rg_fields *question, struct rg_task *task)
{
	const char *path = rg_pool_format(monitor->pool, "%s/upload", monitor->sandbox.slot);
	const struct rg_memfile file = { open(path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600),
					 NULL };
	const size_t limit = MIN(RG_MAX_PACK, (size_t)monitor->settings.max_disk);
	struct rg_fields answer;
	rg_error problem;

	if (file.fd < 0 || unlink(path) != 0)
		return rg_file_error(monitor->pool, path);
	task->file = &file;
	if (!(problem = rg_job_tell(monitor, question)) &&
	    !(problem = rg_channel_receive_file(&monitor->job, limit, file.fd)))
		problem = rg_workspace_ask(monitor, evaluation, task, (struct rg_bytes){ 0 },
					   &answer);
	task->file = NULL;
	close(file.fd);
	return problem;
}

/* `repository` is a folder, which is "" for the checkout's own, and a commit. */
static rg_error fetch_objects(struct rg_monitor *monitor, struct rg_evaluation *evaluation,
			      const struct rg_pair *repository)
{
	struct rg_task finding = rg_workspace_task(monitor, "find-lacking", RG_WRITES_OBJECTS);
	struct rg_task storing = rg_workspace_task(monitor, "store-pack", RG_WRITES_OBJECTS);
	struct rg_fields listing = rg_question_new(monitor, "objects");
	struct rg_fields packing = rg_question_new(monitor, "pack");
	struct rg_fields answer;
	struct rg_bytes objects;
	rg_error problem;

	rg_fields_add_flag(&finding.fields, "first-fetch", !monitor->has_fetched);
	monitor->has_fetched = true;
	rg_fields_add(&listing, "folder", repository->key);
	rg_fields_add(&listing, "commit", repository->value);
	if ((problem = rg_job_ask_bytes(monitor, &listing, RG_MAX_OBJECT_LIST, &objects)) ||
	    objects.size == 0 ||
	    (problem = rg_workspace_ask(monitor, evaluation, &finding, objects, &answer)))
		return problem;
	rg_fields_add(&packing, "folder", repository->key);
	rg_fields_add(&packing, "objects", rg_fields_get(&answer, "objects"));
	return store(monitor, evaluation, &packing, &storing);
}

/* `file` is a name, and the hash in its pointer. */
static rg_error fetch_large_file(struct rg_monitor *monitor, struct rg_evaluation *evaluation,
				 const struct rg_pair *file)
{
	struct rg_task task = rg_workspace_task(monitor, "store-large-file", RG_WRITES_OBJECTS);
	struct rg_fields question = rg_question_new(monitor, "file");

	rg_fields_add(&question, "name", file->key);
	rg_fields_add(&task.fields, "name", file->key);
	rg_fields_add(&task.fields, "id", file->value);
	return store(monitor, evaluation, &question, &task);
}

static void object_to_lack(struct rg_evaluation *evaluation, const struct rg_pair *lacking)
{
	if (*lacking->key)
		rg_evaluation_object(evaluation,
				     "the job did not send all of %.500s, at %.64s; check out with "
				     "`submodules: recursive`, or GIT_SUBMODULE_STRATEGY=recursive",
				     lacking->key, lacking->value);
	else
		rg_evaluation_object(evaluation,
				     "the job did not send all of the commit %.64s; check it out "
				     "with git, and without a filter or a sparse checkout",
				     lacking->value);
}

/* Each thing is asked for once, so the rounds end. Returns whether anything was lacking. */
static bool fetch(struct rg_monitor *monitor, struct rg_evaluation *evaluation,
		  const struct rg_fields *answer, struct rg_map *asked, rg_error *problem)
{
	const struct rg_list *objections = &evaluation->request->conclusions.objections;
	const struct rg_pairs repositories = rg_fields_pairs(answer, "lacking");
	const struct rg_pairs files = rg_fields_pairs(answer, "large-file");

	for (size_t i = 0;
	     i < repositories.count + files.count && !*problem && objections->count == 0; i++) {
		const bool is_file = i >= repositories.count;
		const struct rg_pair *lacking =
			is_file ? &files.at[i - repositories.count] : &repositories.at[i];

		if (rg_map_get(asked, lacking->key))
			object_to_lack(evaluation, lacking);
		else
			*problem = (is_file ? fetch_large_file : fetch_objects)(monitor, evaluation,
										lacking);
		rg_map_put(monitor->pool, asked, lacking->key, monitor);
	}
	return repositories.count + files.count > 0;
}

static bool is_commit_id(const char *text)
{
	return text && (strlen(text) == SHA1_LENGTH || strlen(text) == SHA256_LENGTH) &&
	       rg_text_made_of(text, RG_DIGITS "abcdef");
}

/* An id may be any text. The dot keeps the two kinds of name apart. */
static const char *store_name(struct rg_pool *pool, const char *id)
{
	if (strlen(id) <= MAX_ID && rg_text_made_of(id, RG_ALPHANUMERIC "-_"))
		return id;
	return rg_pool_format(pool, "sha256.%s", rg_sha256(pool, id, strlen(id)));
}

/* Each repository has its own, so that none can learn of another's objects. */
static rg_error open_store(struct rg_monitor *monitor)
{
	const char *id = monitor->sources.repository_id;
	struct rg_pool *pool = monitor->pool;
	const char *packs;

	if (!is_commit_id(monitor->sources.commit) || !id)
		return rg_error_of("needs a token that names a commit and a repository's id");
	monitor->sandbox.objects = rg_pool_format(pool, "%s/commits/%s", monitor->settings.state,
						  store_name(pool, id));
	packs = rg_pool_format(pool, "%s/pack", monitor->sandbox.objects);
	return rg_folder_make(pool, packs, 0700) ? RG_OK : rg_file_error(pool, packs);
}

rg_error rg_commit_check_out(struct rg_monitor *monitor, struct rg_evaluation *evaluation)
{
	const struct rg_list *objections = &evaluation->request->conclusions.objections;
	rg_error problem = open_store(monitor);
	struct rg_map asked = { 0 };

	while (!problem && objections->count == 0) {
		struct rg_task task = rg_workspace_task(monitor, "check-out", RG_WITH_OBJECTS);
		struct rg_fields answer;

		problem = rg_workspace_ask(monitor, evaluation, &task, (struct rg_bytes){ 0 },
					   &answer);
		if (!problem && !fetch(monitor, evaluation, &answer, &asked, &problem)) {
			monitor->sources.tree = rg_fields_get(&answer, "tree");
			break;
		}
	}
	return problem;
}
