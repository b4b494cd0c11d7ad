#include "plugins/common/github.h"

#include <runnergate/facts.h>
#include <string.h>
#include <sys/param.h>

#include "loader/base/text.h"
#include "loader/base/url.h"
#include "plugins/common/facts.h"

#define MAX_REPLY (4 * RG_MIB)
#define MAX_ATTEMPT_MS 10000
#define THE_JOB "the job"
#define TOKEN_ALPHABET RG_ALPHANUMERIC "-._~+/=" /* RFC 6750 section 2.1 */

/* The API of the GitHub that has this issuer, or NULL if it is no GitHub's. */
static const char *api_of_issuer(struct rg_pool *pool, const char *issuer)
{
	const char *host;
	const char *hosted;
	const char *subdomain;
	const char *server;

	if (!issuer || !rg_url_is_acceptable(issuer))
		return NULL;
	host = rg_url_authority(pool, issuer);
	hosted = rg_text_after(host, "token.actions.");
	if (rg_text_is(hosted, "githubusercontent.com"))
		return "https://api.github.com";
	subdomain = hosted ? rg_text_before(pool, hosted, ".ghe.com") : NULL;
	if (subdomain && rg_text_made_of(subdomain, RG_ALPHANUMERIC "-"))
		return rg_pool_format(pool, "https://api.%s", hosted);
	server = rg_text_before(pool, issuer, "/_services/token");
	if (server && rg_text_is(rg_text_after(strstr(server, "://"), "://"), host))
		return rg_pool_format(pool, "%s/api/v3", server);
	return NULL;
}

/* From the configuration or the verified token, and never GITHUB_API_URL, which is the job's. */
static const char *find_api(struct rg_call *call, struct rg_pool *pool)
{
	const char *api = rg_option_base(call, pool, "api", 0);

	return api ? api : api_of_issuer(pool, rg_fact_get_single(call, RG_FACTS_CLAIM "iss"));
}

static rg_error read_token_file(struct rg_github *github, const char *path)
{
	const struct rg_file *file = github->call->read_secret(github->call, "token-file", 0);

	if (!file->data)
		return rg_error_new(github->pool, "token-file: %s", file->problem);
	github->token = file->data;
	github->holder = rg_pool_format(github->pool, "the token in %s", path);
	if (!rg_text_made_of(github->token, TOKEN_ALPHABET))
		return rg_error_new(github->pool,
				    "token-file: %s must hold one token and nothing else", path);
	return RG_OK;
}

static rg_error find_token(struct rg_github *github)
{
	struct rg_call *call = github->call;
	const char *path = call->option(call, "token-file", 0);

	if (path)
		return read_token_file(github, path);
	if (rg_call_is_on_broker(call))
		return rg_error_of("the broker has no token for GitHub's API; add token-file=FILE "
				   "to this plugin's line in its stack");
	github->token = rg_variable_get_filled(call, "GITHUB_TOKEN");
	github->holder = THE_JOB;
	if (!github->token)
		return rg_error_of(
			"GITHUB_TOKEN is not set; add `GITHUB_TOKEN: ${{ github.token }}` "
			"to the step's env");
	return RG_OK;
}

rg_error rg_github_open(struct rg_call *call, struct rg_pool *pool, const char *repository,
			struct rg_github *github)
{
	*github = (struct rg_github){
		.call = call, .pool = pool, .api = find_api(call, pool), .repository = repository
	};
	if (!github->api)
		return rg_error_of("the token's issuer does not show which GitHub to ask; add "
				   "api=URL to this line");
	return find_token(github);
}

/* GitHub answers 404 for what a token may not see. */
static const char *advice(const struct rg_github *github, int status, const char *permission)
{
	if (status == 401 && !rg_text_is(github->holder, THE_JOB))
		return rg_pool_format(github->pool, "; replace %s", github->holder);
	if (status == 403 || status == 404)
		return rg_pool_format(github->pool, "; %s needs the permission `%s: read`",
				      github->holder, permission);
	return "";
}

struct reply {
	int status;
	const json_t *body;
	rg_error problem;
};

/* A `timeout_ms` of 0 is the host's default. */
static struct reply get(const struct rg_github *github, const char *path, const char *permission,
			uint32_t timeout_ms)
{
	struct rg_pool *pool = github->pool;
	const char *const headers[] = {
		"Accept: application/vnd.github+json", "X-GitHub-Api-Version: 2022-11-28",
		rg_pool_format(pool, "Authorization: Bearer %s", github->token), NULL
	};
	const struct rg_http_request request = {
		.url = rg_pool_format(pool, "%s/%s", github->api, path),
		.headers = headers,
		.ca = github->call->option(github->call, "ca", 0),
		.limit = MAX_REPLY,
		.timeout_ms = timeout_ms,
	};
	const struct rg_http_response *response = github->call->http(github->call, &request);
	struct reply reply = { .status = response->status };
	const char *message;

	reply.body = rg_json_adopt(pool, json_loadb(response->body, response->size,
						    JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, NULL));
	if (!response->problem)
		return reply;
	message = rg_json_string(reply.body, "message");
	/* The host would hide the token too, but not a few bytes of it that the cut leaves. */
	message =
		message ? rg_text_replace(pool, message, github->token, "[hidden]") : "no message";
	reply.problem =
		rg_error_new(pool, "%s: %.200s%s", response->problem, rg_text_escape(pool, message),
			     advice(github, response->status, permission));
	return reply;
}

rg_error rg_github_get(const struct rg_github *github, const char *path, const char *permission,
		       const json_t **reply)
{
	const struct reply got =
		get(github, rg_pool_format(github->pool, "repos/%s/%s", github->repository, path),
		    permission, 0);

	*reply = got.body;
	return got.problem;
}

static const char *number_of(struct rg_pool *pool, const json_t *object, const char *key)
{
	const json_t *number = json_object_get(object, key);

	return json_is_integer(number) ? rg_json_text(pool, number) : NULL;
}

const char *rg_github_id(struct rg_pool *pool, const json_t *object)
{
	return number_of(pool, object, "id");
}

rg_error rg_github_get_attempt(const struct rg_github *github, const char *repository_id,
			       const char *run_id, const char *attempt, const json_t **run)
{
	struct rg_pool *pool = github->pool;
	rg_error problem;

	if (!run_id || !rg_text_made_of(run_id, RG_DIGITS) || !attempt ||
	    !rg_text_made_of(attempt, RG_DIGITS))
		return rg_error_of("the job's token names no run and attempt");
	problem = rg_github_get(
		github, rg_pool_format(pool, "actions/runs/%s/attempts/%s", run_id, attempt),
		"actions", run);
	if (problem)
		return problem;
	/* The address holds a name, which can pass to another repository. */
	if (!rg_text_is(rg_github_id(pool, json_object_get(*run, "repository")), repository_id) ||
	    !rg_text_is(rg_github_id(pool, *run), run_id) ||
	    !rg_text_is(number_of(pool, *run, "run_attempt"), attempt))
		return rg_error_of("the reply does not describe that attempt of that run");
	return RG_OK;
}

/* Its three attempts take half of the time that is left, so that other teams can still be asked. */
static struct reply get_of_organization(const struct rg_github *github, const char *organization,
					const char *path)
{
	struct rg_pool *pool = github->pool;
	const int64_t share = github->call->time_left(github->call) / 6;

	if (share <= 0)
		return (struct reply){ .problem = rg_error_of(
					       "no time is left; raise this line's timeout=") };
	return get(github,
		   rg_pool_format(pool, "orgs/%s/%s", rg_url_encode(pool, organization), path),
		   "members", (uint32_t)MIN(share, MAX_ATTEMPT_MS));
}

/* A 404 means "not a member" only from a team whose members the token can see. */
static rg_error check_team_is_visible(const struct rg_github *github, const char *organization,
				      const char *team_path)
{
	const struct reply members = get_of_organization(
		github, organization,
		rg_pool_format(github->pool, "%s/members?per_page=1", team_path));

	if (members.status == 404)
		return rg_error_new(github->pool, "the team does not exist or is hidden: %s",
				    rg_error_text(members.problem));
	if (members.problem)
		return members.problem;
	return json_is_array(members.body) ? RG_OK : rg_error_of("the reply is no list");
}

/* A team's membership is asked for by name and holds no id, and a name can pass to someone else. */
static rg_error check_account(const struct rg_github *github, const char *organization,
			      const char *membership_path, const char *id)
{
	const struct reply membership = get_of_organization(github, organization, membership_path);

	if (membership.problem)
		return membership.problem;
	if (!rg_text_is(rg_github_id(github->pool, json_object_get(membership.body, "user")), id))
		return rg_error_of("the member with that name does not have the reviewer's id");
	return RG_OK;
}

rg_error rg_github_find_member(const struct rg_github *github, const char *organization,
			       const char *team, const char *login, const char *id, bool *is_member)
{
	struct rg_pool *pool = github->pool;
	const char *team_path = rg_pool_format(pool, "teams/%s", rg_url_encode(pool, team));
	const char *path = rg_pool_format(pool, "memberships/%s", rg_url_encode(pool, login));
	struct reply membership;
	const char *state;
	rg_error problem;

	*is_member = false;
	/* Encoding leaves "..", which would lead to another address. */
	if (!rg_account_name_is_valid(login))
		return rg_error_of("no account has such a name");
	membership = get_of_organization(github, organization,
					 rg_pool_format(pool, "%s/%s", team_path, path));
	if (membership.status == 404)
		return check_team_is_visible(github, organization, team_path);
	if (membership.problem)
		return membership.problem;
	state = rg_json_string(membership.body, "state");
	if (rg_text_is(state, "pending"))
		return RG_OK;
	if (!rg_text_is(state, "active"))
		return rg_error_of("the reply describes no membership");
	problem = check_account(github, organization, path, id);
	*is_member = !problem;
	return problem;
}
