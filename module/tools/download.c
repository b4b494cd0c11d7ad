#include "module/tools/download.h"

#include "loader/base/clock.h"
#include "loader/base/value.h"
#include "loader/call.h"
#include "loader/child.h"

#define TIMEOUT 30
#define FOUND 'f'
#define FAILED 'p'

struct errand {
	const struct rg_install *install;
	const struct rg_pairs *variables;
	const struct rg_http_request *request;
};

static void fetch_in_child(void *context, struct rg_buf *outbox)
{
	const struct errand *errand = context;
	const struct rg_http_response *response;

	rg_call_clear_environment(errand->variables);
	response = rg_fetch(NULL, outbox->pool, errand->install, errand->request,
			    rg_clock_deadline(TIMEOUT, RG_NEVER));
	rg_child_post(outbox, response->problem ? FAILED : FOUND,
		      rg_pool_format(outbox->pool, "%d", response->status),
		      response->problem ? response->problem : response->body);
}

struct rg_download rg_download(struct rg_pool *pool, const struct rg_install *install,
			       const struct rg_pairs *variables,
			       const struct rg_http_request *request)
{
	struct errand errand = { install, variables, request };
	const struct rg_reply reply = rg_child_run(pool, fetch_in_child, &errand,
						   rg_clock_deadline(TIMEOUT + 1, RG_NEVER));
	struct rg_download result = { 0 };

	if (reply.fault)
		result.problem = rg_error_new(pool, "the request %s", rg_error_text(reply.fault));
	else if (!rg_value_number(reply.messages[0].name, &result.status) ||
		 reply.messages[0].kind == FAILED)
		result.problem = rg_error_of(reply.messages[0].value);
	else
		result.body = reply.messages[0].value;
	return result;
}
