/* What an approval needs of a broker: the job's approvals, a surgery's request, and a single use.
 */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include <runnergate/facts.h>

#include "loader/base/text.h"
#include "module/broker/monitor/monitor.h"

#define MAX_DELIVERY (8 * RG_MIB)

rg_error rg_approvals_lay_out(const struct rg_monitor *monitor, const struct rg_bundle *delivery)
{
	struct rg_pool *pool = monitor->pool;
	size_t count = 0;

	for (size_t i = 0; i < delivery->count; i++) {
		const struct rg_member *file = &delivery->at[i];

		if (strchr(file->name, '/') ||
		    !rg_text_before(pool, file->name, RG_APPROVAL_SUFFIX))
			continue;
		if (++count > RG_MAX_APPROVAL_FILES || file->content.size > RG_MAX_APPROVAL_SIZE)
			return rg_error_of("takes at most 100 approval files, of 64 KiB each");
		if (!rg_file_replace(pool, rg_folder_path(pool, &monitor->plan_folder, file->name),
				     (const char *)file->content.data, file->content.size, 0600))
			return rg_error_new(pool, "cannot keep an approval: %s", strerror(errno));
	}
	return RG_OK;
}

static rg_error ask_for_approvals(struct rg_monitor *monitor, struct rg_surgery_sources *sources)
{
	const struct rg_fields question = rg_question_new(monitor, "approvals");
	struct rg_fields requests = { .pool = monitor->pool };
	struct rg_bundle delivery;
	struct rg_bytes bytes;
	rg_error problem = rg_job_ask_bytes(monitor, &question, MAX_DELIVERY, &bytes);

	if (problem)
		return problem;
	if (!rg_bundle_read(monitor->pool, &delivery, bytes) ||
	    !rg_fields_decode(&requests, rg_bundle_get(&delivery, "requests")))
		return rg_error_of("the broker cannot read what the job sent as its approvals");
	sources->brought = rg_fields_pairs(&requests, "request");
	sources->approval_folder = monitor->plan_folder.path;
	problem = rg_approvals_lay_out(monitor, &delivery);
	return problem ? rg_error_new(monitor->pool, "the broker %s", rg_error_text(problem))
		       : RG_OK;
}

/* The workspace is the commit and these inputs, and the job cannot reach it. */
static rg_error gather(const struct rg_wrapper *wrapper, struct rg_surgery_sources *sources)
{
	struct rg_monitor *monitor = wrapper->context;
	const struct rg_bytes encoded = rg_sources_encode(monitor);
	struct rg_pool *pool = monitor->pool;
	struct rg_map listed = { 0 };
	struct rg_bundle inputs;

	if (!rg_bundle_read(pool, &inputs, monitor->sources.files))
		return rg_error_of("the broker cannot read the job's inputs");
	for (size_t i = 0; i < inputs.count; i++)
		rg_pairs_add(pool, &sources->files,
			     rg_folder_name(pool, &wrapper->folder,
					    rg_checkout_path(pool, inputs.at[i].name)),
			     rg_sha256(pool, inputs.at[i].content.data, inputs.at[i].content.size));
	for (size_t i = 0; i < sources->files.count; i++)
		rg_map_put(pool, &listed, sources->files.at[i].key, monitor);
	for (size_t i = 0; i < monitor->variable_files.count; i++) {
		const struct rg_pair *file = &monitor->variable_files.at[i];

		if (rg_map_add(pool, &listed, file->key))
			rg_pairs_add(pool, &sources->files, file->key, file->value);
	}
	rg_list_add(pool, &sources->hidden, rg_sha256(pool, encoded.data, encoded.size));
	sources->broker = rg_sources_label(monitor);
	sources->variables = monitor->sources.variables;
	return ask_for_approvals(monitor, sources);
}

static void save_request(const struct rg_wrapper *wrapper, const struct rg_surgery_request *request)
{
	struct rg_fields message = rg_question_new(wrapper->context, "request");
	rg_error lost;

	rg_fields_add(&message, "text", rg_request_text(wrapper->pool, request));
	lost = rg_job_tell(wrapper->context, &message);
	(void)lost;
}

const struct rg_surgery_site rg_broker_surgery_site = { gather, save_request };

static bool sync_folder(const char *path)
{
	const int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	return fd >= 0 && (fsync(fd) | close(fd)) == 0;
}

/*
 * Terraform would apply a plan again if the first run left the state's serial as it was, and would
 * repeat any surgery.
 */
rg_error rg_approvals_claim(struct rg_monitor *monitor, struct rg_evaluation *evaluation)
{
	struct rg_pool *pool = monitor->pool;
	const char *folder = rg_pool_format(pool, "%s/applied", monitor->settings.state);
	const bool applies = evaluation->decision.action == RG_APPLY;
	const char *digest =
		applies ? monitor->saved.seal.digest
			: rg_facts_one(&evaluation->dispatch.facts, RG_FACT_SURGERY_DIGEST);
	const char *path;
	int fd;

	if (!digest)
		return RG_OK;
	/* max-age ends a plan and not a surgery, so whoever prunes must tell them apart. */
	path = rg_pool_format(pool, "%s/%s%s", folder, digest, applies ? "" : ".surgery");
	fd = rg_folder_make(pool, folder, 0700)
		     ? open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)
		     : -1;
	if (fd < 0 && errno == EEXIST) {
		if (applies)
			rg_evaluation_object(
				evaluation,
				"an apply of %s has begun before, and a plan is applied once; "
				"plan again",
				monitor->saved.path);
		else
			rg_evaluation_object(
				evaluation,
				"this surgery has begun before, and its approval serves once; "
				"start a new run, and have its request approved");
		return RG_OK;
	}
	monitor->claim = fd >= 0 ? path : NULL;
	if (fd < 0 || close(fd) != 0 || !sync_folder(folder))
		return rg_file_error(pool, path);
	return RG_OK;
}
