/* The github-review plugin: asks GitHub who approved this job's environment, and for what. */
#include <inttypes.h>
#include <runnergate/facts.h>
#include <runnergate/plugin.h>
#include <string.h>

#include "loader/base/glob.h"
#include "loader/base/json.h"
#include "loader/base/map.h"
#include "loader/base/text.h"
#include "loader/base/url.h"
#include "plugins/common/approval.h"
#include "plugins/common/facts.h"
#include "plugins/common/github.h"

#define MAX_SHOWN 10
#define MAX_QUESTIONS 100 /* each about one reviewer and one team */
#define NO_TEAM_TOKEN \
	"a job's GITHUB_TOKEN cannot read teams; add token-file=FILE or, without a broker, " \
	"team-variable=NAME, for a token with the organization's permission `members: read`"

struct tally {
	struct rg_call *call;
	struct rg_pool *pool;
	const char *digest;
	struct rg_github github;
	struct rg_list allowed_users;
	struct rg_list teams; /* those of allowed_users */
	size_t questions;
	struct rg_map asked_ids;
	struct rg_list member_ids;
	struct rg_map logins; /* of the approvers, by id */
	struct rg_list actors;
	struct rg_list triggering_ids;
	struct rg_list approvers; /* in lower case */
	struct rg_map counted;	  /* the same, as a set */
	struct rg_map destroyers;
	struct rg_map targeters;
	struct rg_list ignored;	  /* why */
	struct rg_list undecided; /* why */
};

static bool is_team(struct rg_pool *pool, const char *entry)
{
	struct rg_list parts = { 0 };

	rg_list_split(pool, &parts, entry, '/');
	return parts.count == 2 && rg_account_name_is_valid(parts.at[0]) &&
	       rg_account_name_is_valid(parts.at[1]);
}

static struct rg_list teams_among(struct rg_pool *pool, const struct rg_list *users)
{
	struct rg_list teams = { 0 };
	struct rg_map seen = { 0 };

	for (size_t i = 0; i < users->count; i++)
		if (is_team(pool, users->at[i]) && rg_map_add(pool, &seen, users->at[i]))
			rg_list_add(pool, &teams, users->at[i]);
	return teams;
}

static void check_team_token(struct rg_call *call, const struct rg_list *teams)
{
	const char *variable = call->option(call, "team-variable", 0);

	if (teams->count > 0 && !variable && !call->option(call, "token-file", 0))
		call->say(call, RG_PASS, "no member of %s can approve, because " NO_TEAM_TOKEN,
			  teams->at[0]);
	if (teams->count == 0 && variable)
		call->say(call, RG_PASS,
			  "team-variable= is not used, because users= names no team");
}

/* An entry that is neither an account nor a team is not quoted, since it could be anything. */
static void check_users(struct rg_call *call, struct rg_pool *pool)
{
	const struct rg_list users = rg_option_words(call, pool, "users");
	const struct rg_list teams = teams_among(pool, &users);
	struct rg_map accounts = { 0 };

	for (size_t i = 0; i < users.count; i++) {
		if (rg_account_name_is_valid(users.at[i]) && !strchr(users.at[i], '.'))
			rg_map_put(pool, &accounts, users.at[i], &accounts);
		else if (*users.at[i] && !is_team(pool, users.at[i]))
			call->say(call, RG_PASS,
				  "entry %zu of users= never matches, because no GitHub account "
				  "or team has such a name; write exact names between commas, "
				  "without `@`",
				  i + 1);
	}
	check_team_token(call, &teams);
	if (users.count > 0 && teams.count == 0 &&
	    accounts.count < (size_t)call->number(call, "count"))
		call->say(call, RG_PASS,
			  "count=%" PRId64
			  " can never be reached, because only %zu of users= can approve",
			  call->number(call, "count"), accounts.count);
}

static rg_verdict validate(struct rg_call *call)
{
	const char *variable = call->option(call, "team-variable", 0);
	struct rg_pool pool = { 0 };

	if (call->number(call, "count") < 1)
		return call->say(call, RG_ERROR, "count= is at least 1");
	/* Capitals only, so that a token that is pasted here is refused and never repeated. */
	if (variable && !rg_text_made_of(variable, RG_UPPER RG_DIGITS "_"))
		return call->say(call, RG_ERROR,
				 "team-variable= takes the name of a variable, in capitals");
	if (variable)
		call->conceal(call, variable);
	check_users(call, &pool);
	rg_pool_release(&pool);
	return rg_option_check_ca(call);
}

static bool is_for_environment(const struct tally *tally, const json_t *entry)
{
	const json_t *environments = json_object_get(entry, "environments");

	for (size_t i = 0; i < json_array_size(environments); i++)
		if (rg_text_is_folded(rg_json_string(json_array_get(environments, i), "name"),
				      tally->call->fact(tally->call, RG_FACT_JOB_ENVIRONMENT, 0)))
			return true;
	return false;
}

static struct rg_list words_of(struct rg_pool *pool, const char *comment)
{
	static const char *const curly_quotes[] = { "\u2018", "\u2019", "\u201c", "\u201d",
						    "\u201e" };
	char *rest = rg_text_lower(pool, comment ? comment : "");
	struct rg_list words = { 0 };
	const char *word;

	for (size_t i = 0; i < RG_COUNT(curly_quotes); i++)
		if (strstr(rest, curly_quotes[i]))
			rest = rg_text_replace(pool, rest, curly_quotes[i], "\"");
	while ((word = strsep(&rest, RG_BLANKS ".,;:`'\"()[]*>")))
		if (*word)
			rg_list_add(pool, &words, word);
	return words;
}

/* Only as the end of its line: a comment may be about several plans, or say "allow-destroy: no". */
static bool allows(const struct tally *tally, const char *comment, const char *term)
{
	static const char *const terms[] = { "allow-destroy", "allow-targeted", NULL };
	struct rg_list lines = { 0 };

	rg_list_split(tally->pool, &lines, comment ? comment : "", '\n');
	for (size_t i = 0; i < lines.count; i++) {
		const struct rg_list words = words_of(tally->pool, lines.at[i]);
		size_t end = words.count;
		bool found = false;

		while (end > 0 && rg_glob_match_any(terms, words.at[end - 1]))
			found |= rg_text_is(words.at[--end], term);
		if (found && end > 0 && rg_text_is(words.at[end - 1], tally->digest))
			return true;
	}
	return false;
}

/* By id too, since an account can be renamed between the plan and the approval. */
static bool is_actor(const struct tally *tally, const char *login, const char *id)
{
	return rg_list_has(&tally->actors, login) || rg_list_has(&tally->triggering_ids, id) ||
	       rg_text_is(id, tally->call->fact(tally->call, RG_FACT_JOB_ACTOR_ID, 0)) ||
	       rg_text_is(id, tally->call->fact(tally->call, RG_FACT_SEAL_ACTOR_ID, 0));
}

static rg_error find_team_token(const struct tally *tally, struct rg_github *github)
{
	struct rg_call *call = tally->call;
	const char *variable = call->option(call, "team-variable", 0);

	*github = tally->github;
	if (!variable || rg_call_is_on_broker(call))
		return call->option(call, "token-file", 0) ? RG_OK : rg_error_of(NO_TEAM_TOKEN);
	github->token = rg_variable_get_filled(call, variable);
	github->holder = rg_pool_format(tally->pool, "the token in %s", variable);
	if (!github->token)
		return rg_error_new(tally->pool, "%s is not set; add it to the step's env",
				    variable);
	return RG_OK;
}

static rg_error ask_team(struct tally *tally, const char *team, const char *login, const char *id,
			 bool *is_member)
{
	struct rg_list parts = { 0 };
	struct rg_github github;
	rg_error problem = find_team_token(tally, &github);

	if (problem)
		return problem;
	if (++tally->questions > MAX_QUESTIONS)
		return rg_error_new(
			tally->pool,
			"the limit of %d questions about teams is reached; name fewer teams",
			MAX_QUESTIONS);
	rg_list_split(tally->pool, &parts, team, '/');
	return rg_github_find_member(&github, parts.at[0], parts.at[1], login, id, is_member);
}

/* One team is enough, so a failure matters only if no other team has the reviewer. */
static void ask_teams(struct tally *tally, const char *login, const char *id)
{
	const char *failure = NULL;

	for (size_t i = 0; i < tally->teams.count; i++) {
		bool is_member = false;
		rg_error problem = ask_team(tally, tally->teams.at[i], login, id, &is_member);

		if (is_member) {
			rg_list_add(tally->pool, &tally->member_ids, id);
			return;
		}
		if (problem && !failure)
			failure = rg_pool_format(tally->pool, "cannot tell whether %s is in %s: %s",
						 login, tally->teams.at[i], rg_error_text(problem));
	}
	if (failure)
		rg_list_add(tally->pool, &tally->undecided, failure);
	else
		rg_list_add(tally->pool, &tally->ignored,
			    rg_pool_format(tally->pool,
					   "%s is not among the users who may approve%s", login,
					   tally->teams.count > 0
						   ? ", and is not an active member of their teams"
						   : ""));
}

/* If not, the reason is in the tally. */
static bool may_approve(struct tally *tally, const char *login, const char *id)
{
	const bool is_unnamed = !rg_list_has(&tally->allowed_users, login) || strchr(login, '/');

	if (tally->allowed_users.count == 0 || !is_unnamed)
		return true;
	if (rg_map_add(tally->pool, &tally->asked_ids, id))
		ask_teams(tally, login, id);
	return rg_list_has(&tally->member_ids, id);
}

/* An account is one approver, under whichever names it appears. */
static void add_approver(struct tally *tally, const char *login, const char *id,
			 const char *comment)
{
	if (!rg_map_get(&tally->logins, id))
		rg_map_put(tally->pool, &tally->logins, id, rg_pool_string(tally->pool, login));
	login = rg_map_get(&tally->logins, id);
	if (rg_map_add(tally->pool, &tally->counted, login))
		rg_list_add(tally->pool, &tally->approvers, login);
	if (allows(tally, comment, "allow-destroy"))
		rg_map_put(tally->pool, &tally->destroyers, login, &tally->destroyers);
	if (allows(tally, comment, "allow-targeted"))
		rg_map_put(tally->pool, &tally->targeters, login, &tally->targeters);
}

static void count_entry(struct tally *tally, const json_t *entry)
{
	const struct rg_list words = words_of(tally->pool, rg_json_string(entry, "comment"));
	const json_t *user = json_object_get(entry, "user");
	const char *login = rg_json_string(user, "login");
	const char *id = rg_github_id(tally->pool, user);
	const bool surgery = rg_call_is_surgery(tally->call);
	rg_error reason = RG_OK;

	if (!login || !id || !is_for_environment(tally, entry))
		return;
	login = rg_text_lower(tally->pool, login);
	if (!rg_text_is(rg_json_string(entry, "state"), "approved"))
		reason = rg_error_of("did not approve");
	else if (is_actor(tally, login, id))
		reason = rg_error_new(tally->pool, "started %s, and may not approve it",
				      surgery ? "the job" : "the plan or the apply");
	else if (tally->call->number(tally->call, "digest") && !rg_list_has(&words, tally->digest))
		reason = rg_error_new(tally->pool,
				      "approved, but the comment does not hold this %s's digest",
				      surgery ? "surgery" : "plan");
	if (reason)
		rg_list_add(tally->pool, &tally->ignored,
			    rg_pool_format(tally->pool, "%s %s", login, rg_error_text(reason)));
	else if (may_approve(tally, login, id))
		add_approver(tally, login, id, rg_json_string(entry, "comment"));
}

static void say_each(struct rg_call *call, rg_verdict verdict, const struct rg_list *reasons)
{
	for (size_t i = 0; i < reasons->count && i < MAX_SHOWN; i++)
		call->say(call, verdict, "%s", reasons->at[i]);
}

static rg_verdict conclude(const struct tally *tally)
{
	struct rg_call *call = tally->call;
	const size_t quorum = (size_t)call->number(call, "count");
	const bool by_digest = call->number(call, "digest") != 0;

	if (tally->approvers.count < quorum) {
		const rg_verdict verdict = tally->undecided.count > 0 ? RG_ERROR : RG_DENY;

		say_each(call, verdict, &tally->undecided);
		say_each(call, verdict, &tally->ignored);
		return call->say(call, verdict, "%zu of the %zu approvals needed for %s%s%s",
				 tally->approvers.count, quorum,
				 call->fact(call, RG_FACT_JOB_ENVIRONMENT, 0),
				 by_digest ? "; approve it with the comment " : "",
				 by_digest ? tally->digest : "");
	}
	say_each(call, RG_PASS, &tally->undecided);
	for (size_t i = 0; i < tally->approvers.count; i++)
		call->add(call, RG_FACT_APPROVAL_APPROVERS, tally->approvers.at[i]);
	if (by_digest)
		call->set(call, RG_FACT_APPROVAL_DIGEST, tally->digest);
	rg_approval_add_terms(call, tally->destroyers.count >= quorum,
			      tally->targeters.count >= quorum);
	return RG_PASS;
}

static rg_verdict count_approvals(struct tally *tally)
{
	struct rg_call *call = tally->call;
	const char *run = rg_url_encode(tally->pool, call->fact(call, RG_FACT_JOB_RUN_ID, 0));
	const json_t *entries;
	rg_error problem = rg_github_get(
		&tally->github, rg_pool_format(tally->pool, "actions/runs/%s/approvals", run),
		"actions", &entries);

	if (problem || !json_is_array(entries))
		return call->say(call, RG_ERROR, "cannot list the run's approvals: %s",
				 problem ? rg_error_text(problem) : "the reply is no list");
	for (size_t i = 0; i < json_array_size(entries); i++)
		count_entry(tally, json_array_get(entries, i));
	return conclude(tally);
}

/* No claim says who ran a job again, and the facts that do have no id. */
static rg_error add_triggering_actor(struct tally *tally, const char *run_fact,
				     const char *attempt_fact)
{
	struct rg_call *call = tally->call;
	const char *attempt = call->fact(call, attempt_fact, 0);
	const json_t *run = NULL;
	const char *id;
	rg_error problem;

	if (rg_text_is(attempt, "1"))
		return RG_OK;
	problem = rg_github_get_attempt(&tally->github,
					call->fact(call, RG_FACT_JOB_REPOSITORY_ID, 0),
					call->fact(call, run_fact, 0), attempt, &run);
	id = rg_github_id(tally->pool, json_object_get(run, "triggering_actor"));
	if (problem || !id)
		return rg_error_new(tally->pool, "cannot tell who ran the job again: %s",
				    problem ? rg_error_text(problem) : "GitHub names nobody");
	rg_list_add(tally->pool, &tally->triggering_ids, id);
	return RG_OK;
}

static rg_verdict ask_github(struct tally *tally)
{
	struct rg_call *call = tally->call;
	const bool on_broker = rg_call_is_on_broker(call);
	rg_error problem = rg_github_open(
		call, tally->pool, call->fact(call, RG_FACT_JOB_REPOSITORY, 0), &tally->github);

	if (!problem && on_broker && !rg_call_is_surgery(call))
		problem =
			add_triggering_actor(tally, RG_FACT_SEAL_RUN_ID, RG_FACT_SEAL_RUN_ATTEMPT);
	if (!problem && on_broker)
		problem = add_triggering_actor(tally, RG_FACT_JOB_RUN_ID, RG_FACT_JOB_RUN_ATTEMPT);
	return problem ? call->say(call, RG_ERROR, "%s", rg_error_text(problem))
		       : count_approvals(tally);
}

static rg_verdict approve(struct rg_call *call)
{
	struct rg_pool pool = { 0 };
	struct tally tally = { .call = call, .pool = &pool, .digest = rg_call_digest(call) };
	rg_verdict verdict;

	if (!call->fact(call, RG_FACT_JOB_ENVIRONMENT, 0) ||
	    !call->fact(call, RG_FACT_JOB_RUN_ID, 0))
		return call->say(call, RG_DENY,
				 "the job has no environment, so nobody was asked to approve it");
	tally.allowed_users = rg_option_words(call, &pool, "users");
	tally.teams = teams_among(&pool, &tally.allowed_users);
	tally.actors = rg_actors_list(call, &pool);
	verdict = ask_github(&tally);
	rg_pool_release(&pool);
	return verdict;
}

static const struct rg_option options[] = {
	{ .name = "count",
	  .type = RG_NUMBER,
	  .fallback = "1",
	  .help = "how many people must approve" },
	{ .name = "users",
	  .type = RG_STRING,
	  .flags = RG_REPEATABLE,
	  .help = "the accounts and the teams (ORG/TEAM) that count, between commas" },
	{ .name = "digest",
	  .type = RG_BOOLEAN,
	  .fallback = "yes",
	  .help = "the comment must hold the plan's digest" },
	RG_GITHUB_API_OPTIONS,
	{ .name = "token-file",
	  .type = RG_PATH,
	  .flags = RG_SECRET,
	  .help = "a file with a token for the API, to use instead of the job's" },
	{ .name = "team-variable",
	  .type = RG_STRING,
	  .help = "the job's variable with a token that can read teams" },
	{ 0 },
};

const struct rg_plugin rg_plugin_v1 = {
	.level = RG_ABI_LEVEL,
	.name = "github-review",
	.summary = "Requires approvals of the job's environment that name the plan",
	.options = options,
	.validate = validate,
	.approve = approve,
};
