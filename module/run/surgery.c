#include "module/run/surgery.h"

#include <errno.h>
#include <string.h>

#include "loader/base/glob.h"
#include "loader/base/text.h"
#include "module/platform/output.h"

static rg_error gather(struct rg_surgery *surgery, struct rg_surgery_sources *sources)
{
	const struct rg_wrapper *wrapper = surgery->context;
	rg_error problem;

	if (wrapper->surgery_site)
		return wrapper->surgery_site->gather(wrapper, sources);
	if ((problem = rg_surgery_gather(wrapper, &surgery->held, sources)) ||
	    (problem = rg_surgery_hash_code(wrapper, surgery->target, sources)))
		return problem;
	return surgery->enforced ? rg_surgery_read_state(wrapper, &surgery->held, sources) : RG_OK;
}

struct rg_surgery *rg_surgery_new(const struct rg_wrapper *wrapper,
				  const struct rg_invocation *call)
{
	struct rg_surgery *surgery = rg_pool_alloc(wrapper->pool, 1, sizeof(*surgery));

	*surgery = (struct rg_surgery){
		.call = call, .gather = gather, .context = wrapper, .held = *call
	};
	return surgery;
}

void rg_surgery_leave_request(const struct rg_wrapper *wrapper,
			      const struct rg_surgery_request *request)
{
	if (wrapper->surgery_site)
		wrapper->surgery_site->save_request(wrapper, request);
	else
		rg_requests_save(wrapper, request);
	wrapper->site->tell_step(wrapper, NULL, rg_request_markdown(wrapper->pool, request));
	wrapper->site->tell_step(wrapper, "digest", request->digest);
}

static struct rg_list find_requests(const struct rg_wrapper *wrapper)
{
	struct rg_list names = { 0 };
	struct rg_list found = { 0 };

	if (rg_file_list(wrapper->pool, wrapper->folder.path, &names))
		for (size_t i = 0; i < names.count && found.count < RG_MAX_REQUESTS; i++)
			if (rg_glob_match(RG_REQUEST_FILES, names.at[i]))
				rg_list_add(wrapper->pool, &found,
					    rg_folder_path(wrapper->pool, &wrapper->folder,
							   names.at[i]));
	return found;
}

struct rg_pairs rg_requests_list(const struct rg_wrapper *wrapper)
{
	const struct rg_list paths = find_requests(wrapper);
	struct rg_pool *pool = wrapper->pool;
	struct rg_pairs salts = { 0 };

	for (size_t i = 0; i < paths.count; i++) {
		struct rg_pool scratch = { 0 };
		struct rg_surgery_request request;
		rg_error problem = rg_request_read(&scratch, &request, paths.at[i]);

		if (problem)
			rg_output_message("warning: %s", rg_error_text(problem));
		else
			rg_pairs_add(pool, &salts, rg_pool_string(pool, request.digest),
				     rg_pool_string(pool, rg_json_string(request.body, "salt")));
		rg_pool_release(&scratch);
	}
	return salts;
}

/* Whoever has brought a request expects it to fit. */
static void tell_difference(const char *path, const struct rg_surgery_request *request)
{
	struct rg_pool pool = { 0 };
	struct rg_surgery_request other;
	struct rg_list members = { 0 };
	const char *name;
	json_t *value;

	if (!rg_request_read(&pool, &other, path) &&
	    rg_text_is(rg_json_string(other.body, "subcommand"),
		       rg_json_string(request->body, "subcommand")))
		json_object_foreach(request->body, name, value)
			if (!json_equal(value, json_object_get(other.body, name)))
				rg_list_add(&pool, &members, name);
	if (members.count > 0)
		rg_output_message("%s is not for this call: it differs in %s",
				  strrchr(path, '/') + 1, rg_list_join(&pool, &members, ", "));
	if (rg_list_has(&members, "state"))
		rg_output_message("the state has changed since that request; make sure that its "
				  "surgery has not run already");
	rg_pool_release(&pool);
}

void rg_requests_save(const struct rg_wrapper *wrapper, const struct rg_surgery_request *request)
{
	struct rg_pool *pool = wrapper->pool;
	const struct rg_list others = find_requests(wrapper);
	const char *name = rg_request_name(pool, request);
	const char *path = rg_folder_path(pool, &wrapper->folder, name);
	const char *text = rg_request_text(pool, request);

	for (size_t i = 0; i < others.count; i++)
		tell_difference(others.at[i], request);
	if (!rg_file_replace(pool, path, text, strlen(text), 0644)) {
		rg_wrapper_fail(wrapper, "cannot write %s: %s", path, strerror(errno));
		return;
	}
	rg_output_message("requested: %s has the digest %s", path, request->digest);
	rg_output_message(
		"have someone else approve it, as with `runnergate approve %s --key KEY`. "
		"Then repeat the call in this run, with that file in the same folder",
		name);
}
