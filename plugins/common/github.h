/* GitHub's REST API, for a plugin that has the options `api`, `ca` and `token-file`. */
#ifndef RG_COMMON_GITHUB_H
#define RG_COMMON_GITHUB_H

#include <runnergate/plugin.h>

#include "loader/base/json.h"

#define RG_GITHUB_API_OPTIONS \
	{ .name = "api", \
	  .type = RG_URL, \
	  .help = "GitHub's API, if the token's issuer does not show it" }, \
	{ \
		.name = "ca", .type = RG_PATH, .help = "its certificate authorities, as PEM" \
	}

struct rg_github {
	struct rg_call *call;
	struct rg_pool *pool;
	const char *api;
	const char *repository; /* the job's */
	const char *token;
	const char *holder; /* of the token, in words */
};

/* With the token in `token-file`; failing that, and never on a broker, with the job's. */
RG_MUST_USE rg_error rg_github_open(struct rg_call *call, struct rg_pool *pool,
				    const char *repository, struct rg_github *github);
/* `path` is below the repository. A 2xx reply that is not JSON gives a NULL `reply`. */
RG_MUST_USE rg_error rg_github_get(const struct rg_github *github, const char *path,
				   const char *permission, const json_t **reply);
/* One attempt of a run, which is checked to be that one, and of that repository. */
RG_MUST_USE rg_error rg_github_get_attempt(const struct rg_github *github,
					   const char *repository_id, const char *run_id,
					   const char *attempt, const json_t **run);

/*
 * Whether the account with this login and id is an active member of the team, or of a team below
 * it. It takes at most two requests, and each at most about half of the line's remaining time.
 */
RG_MUST_USE rg_error rg_github_find_member(const struct rg_github *github, const char *organization,
					   const char *team, const char *login, const char *id,
					   bool *is_member);

/* An object's id as text, or NULL. GitHub's JSON has ids as numbers, and its claims as strings. */
RG_MUST_USE const char *rg_github_id(struct rg_pool *pool, const json_t *object);

#endif
