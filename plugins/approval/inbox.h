/* The approvals that the job brought: in files beside the plan, and in a variable. */
#ifndef RG_APPROVAL_INBOX_H
#define RG_APPROVAL_INBOX_H

#include <runnergate/plugin.h>

#include "loader/base/json.h"

#define RG_MAX_APPROVALS 256

/* Not verified. */
struct rg_approval {
	const char *source;
	const json_t *statement; /* NULL if it is malformed */
	const char *signature;
	const char *unread; /* why its file could not be read, or NULL */
};

struct rg_inbox {
	struct rg_approval *at;
	size_t count; /* one more than the limit means that there were too many */
};

RG_MUST_USE struct rg_inbox rg_inbox_collect(struct rg_call *call, struct rg_pool *pool);

#endif
