/* An owner's id, its repositories, and the lines that declare those which the rules lack. */
#include <string.h>
#include <strings.h>

#include "loader/base/map.h"
#include "loader/base/text.h"
#include "loader/base/url.h"
#include "module/platform/output.h"
#include "module/tools/init/api.h"

#define MAX_PAGES 500 /* GitLab numbers no more than these 50,000 projects */
#define MAX_NAME 1024
#define NOT_FOUND 404
#define FORBIDDEN 403
#define TOO_MANY_REQUESTS 429

/* Oldest first, so that a repository that is made meanwhile moves no other to another page. */
#define GITHUB_ORDER "sort=created&direction=asc"
#define GITLAB_ORDER "order_by=id&sort=asc&simple=true&archived=false"

bool rg_init_is_name(const char *name)
{
	return name && rg_text_made_of(name, RG_ALPHANUMERIC "-._/") && strlen(name) <= MAX_NAME &&
	       *name != '/' && name[strlen(name) - 1] != '/' && !strstr(name, "//");
}

static rg_error explain(const struct rg_init *init, const struct rg_api *api,
			const struct rg_api_reply *reply, const char *what)
{
	const bool limited = reply->status == FORBIDDEN || reply->status == TOO_MANY_REQUESTS;

	return rg_error_new(init->pool, "cannot %s %s: %s; %s, and %s %s", what, init->owner,
			    rg_error_text(reply->problem),
			    limited ? "if that is the rate limit, try again later"
				    : "check the name and --api",
			    api->token ? "check the token in" : "set", api->token_variable);
}

/* On GitLab a person is a namespace but no group, and only groups are described without a token. */
static struct rg_api_reply describe(const struct rg_init *init, const struct rg_api *api)
{
	struct rg_pool *pool = init->pool;
	const char *name = rg_url_encode(pool, init->owner);
	struct rg_api_reply reply;

	if (init->forge == RG_GITHUB)
		return rg_api_get(pool, api, rg_pool_format(pool, "/users/%s", name));
	reply = rg_api_get(pool, api, rg_pool_format(pool, "/groups/%s?with_projects=false", name));
	return reply.status == NOT_FOUND && api->token
		       ? rg_api_get(pool, api, rg_pool_format(pool, "/namespaces/%s", name))
		       : reply;
}

static rg_error find_owner(struct rg_init *init, const struct rg_api *api, bool *is_person)
{
	const bool github = init->forge == RG_GITHUB;
	struct rg_api_reply reply = describe(init, api);
	const char *name = rg_json_string(reply.body, github ? "login" : "full_path");
	const char *id = rg_api_id(init->pool, reply.body);

	if (!reply.problem && !(id && rg_text_is_folded(name, init->owner)))
		reply.problem = rg_error_of("the reply does not describe that owner");
	if (reply.problem)
		return explain(init, api, &reply, "look up");
	if (init->owner_id && !rg_text_is(init->owner_id, id))
		return rg_error_new(init->pool,
				    "%s has the id %s, not %s; the name may have changed hands",
				    name, id, init->owner_id);
	init->owner = name; /* the clouds mind its case */
	init->owner_id = id;
	*is_person =
		rg_text_is_folded(rg_json_string(reply.body, github ? "type" : "kind"), "user");
	return RG_OK;
}

static bool is_owned(const struct rg_init *init, const char *name)
{
	const size_t size = strlen(init->owner);

	return strncasecmp(name, init->owner, size) == 0 && name[size] == '/';
}

static rg_error take_repository(struct rg_init *init, const struct rg_api *api,
				struct rg_pool *scratch, const json_t *entry)
{
	const char *name = rg_json_string(entry, api->name);
	const char *id = rg_api_id(scratch, entry);
	const char *owner_id = rg_api_id(scratch, json_object_get(entry, api->owner));

	if (name && (!is_owned(init, name) || json_is_true(json_object_get(entry, "archived"))))
		return RG_OK;
	if (!rg_init_is_name(name) || !id || !owner_id)
		return rg_error_new(scratch,
				    "\"%.200s\" has no ids, or a name that the rules would misread",
				    name ? name : "");
	*RG_APPEND(init->pool, init->listed, init->listed_count) = (struct rg_listed){
		.name = rg_pool_string(init->pool, name),
		.id = rg_pool_string(init->pool, id),
		.owner_id = rg_pool_string(init->pool, owner_id),
	};
	return RG_OK;
}

/* Only an empty page is the end, since a server may make its pages shorter than it was asked to. */
static rg_error take_pages(struct rg_init *init, const struct rg_api *api, const char *path)
{
	rg_error problem = RG_OK;
	size_t count = 1;

	for (int page = 1; count > 0 && !problem; page++) {
		struct rg_pool scratch = { 0 };
		struct rg_api_reply reply =
			rg_api_get(&scratch, api,
				   rg_pool_format(&scratch, "%s&per_page=100&page=%d", path, page));

		count = json_array_size(reply.body);
		if (!reply.problem && !json_is_array(reply.body))
			reply.problem = rg_error_of("the reply is not a list");
		if (count > 0 && page > MAX_PAGES)
			reply.problem = rg_error_of("the list has more than 500 pages");
		for (size_t i = 0; i < count && !reply.problem; i++)
			reply.problem =
				take_repository(init, api, &scratch, json_array_get(reply.body, i));
		if (reply.problem)
			problem = explain(init, api, &reply, "list the repositories of");
		rg_pool_release(&scratch);
	}
	return problem;
}

static rg_error list(struct rg_init *init, const struct rg_api *api, bool is_person)
{
	static const struct {
		const char *collection;
		const char *rest;
	} lists[RG_FORGES][2] = {
		[RG_GITHUB] = { { "orgs", "repos?type=all&" GITHUB_ORDER },
				{ "users", "repos?type=owner&" GITHUB_ORDER } },
		[RG_GITLAB] = { { "groups", "projects?include_subgroups=true&with_shared="
					    "false&" GITLAB_ORDER },
				{ "users", "projects?" GITLAB_ORDER } },
	};
	const enum rg_forge platform = init->forge;
	rg_error problem = take_pages(init, api,
				      rg_pool_format(init->pool, "/%s/%s/%s",
						     lists[platform][is_person].collection,
						     rg_url_encode(init->pool, init->owner),
						     lists[platform][is_person].rest));

	/* GitHub lists a person's private repositories only among those of the token's user. */
	if (!problem && platform == RG_GITHUB && is_person && api->token)
		problem = take_pages(init, api,
				     "/user/repos?affiliation=owner,collaborator&" GITHUB_ORDER);
	if (!problem && !api->token)
		rg_output_message("warning: without %s, only public repositories are listed",
				  api->token_variable);
	return problem;
}

rg_error rg_init_from_owner(struct rg_init *init, const struct rg_api *api)
{
	bool is_person = false;
	rg_error problem = find_owner(init, api, &is_person);

	return problem || !init->all_repositories ? problem : list(init, api, is_person);
}

struct additions {
	struct rg_pool *pool;
	const struct rg_rules *rules;
	struct rg_map by_id; /* the declared repositories */
	struct rg_map owners;
	struct rg_map repositories;
	struct rg_list lines;
};

static void add_line(struct additions *additions, struct rg_map *added, const char *keyword,
		     const char *name, const char *id)
{
	if (rg_map_add(additions->pool, added, name))
		rg_list_add(additions->pool, &additions->lines,
			    rg_pool_format(additions->pool, "%-12s%s  id %s\n", keyword, name, id));
}

static rg_error add_owner(struct additions *additions, const char *name, const char *id)
{
	const struct rg_pin *pin = rg_map_get(&additions->rules->owners, name);

	if (!pin)
		add_line(additions, &additions->owners, "owner", name, id);
	else if (!rg_text_is(pin->id, id))
		return rg_error_new(
			additions->pool,
			"%s has the id %s, and %s pins %s; the name may have changed hands", name,
			id, rg_location_text(additions->pool, pin->location), pin->id);
	return RG_OK;
}

/* A name that passes to another repository brings its targets along, so a person must say so. */
static void add_repository(struct additions *additions, const struct rg_listed *listed)
{
	const struct rg_pin *pin = rg_map_get(&additions->rules->repositories, listed->name);
	const struct rg_pin *earlier = pin ? pin : rg_map_get(&additions->by_id, listed->id);

	if (!earlier)
		add_line(additions, &additions->repositories, "repository", listed->name,
			 listed->id);
	else if (!pin || !rg_text_is(pin->id, listed->id))
		rg_output_message(
			"warning: %s (id %s) is left out, because %s declares %s (id %s); "
			"if it was %s on purpose, change that line",
			listed->name, listed->id,
			rg_location_text(additions->pool, earlier->location), earlier->name,
			earlier->id, pin ? "replaced" : "renamed");
}

rg_error rg_init_declarations(const struct rg_init *init, const struct rg_rules *rules,
			      struct rg_list *lines)
{
	struct additions additions = { .pool = init->pool,
				       .rules = rules,
				       .owners.ignore_case = true,
				       .repositories.ignore_case = true };
	rg_error problem = add_owner(&additions, init->owner, init->owner_id);

	for (size_t i = 0; i < rules->declared.count; i++) {
		struct rg_pin *pin = rg_map_get(&rules->repositories, rules->declared.at[i]);

		rg_map_put(init->pool, &additions.by_id, pin->id, pin);
	}
	for (size_t i = 0; i < init->listed_count && !problem; i++) {
		const struct rg_listed *listed = &init->listed[i];

		problem = add_owner(&additions, rg_repository_owner(init->pool, listed->name),
				    listed->owner_id);
		add_repository(&additions, listed);
	}
	rg_list_sort(&additions.lines);
	*lines = additions.lines;
	return problem;
}
