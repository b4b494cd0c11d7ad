/* The changes plugin: guards against destruction, and plans that do not show every change. */
#include <ctype.h>
#include <inttypes.h>
#include <runnergate/facts.h>
#include <runnergate/plugin.h>
#include <string.h>

#include "loader/base/glob.h"
#include "loader/base/keyword.h"
#include "loader/base/text.h"
#include "plugins/common/facts.h"

#define MAX_NAMED 20
#define APPROVED_TARGETED "approved-targeted"

static const struct rg_pair unsafe_flags[] = {
	{ "targeted", "is targeted, so it leaves other changes out" },
	{ "incomplete", "is incomplete, so it leaves other changes out" },
	{ "no-refresh", "was made with -refresh=false, so it cannot see changes made outside" },
	{ "invoke", "was made with -invoke, so it runs code whose effect it cannot show" },
};

static const char *const allowances[] = { "targeted", APPROVED_TARGETED, "incomplete", "no-refresh",
					  "invoke" };

/* The error's text says why no address can match. */
static rg_error check_glob(const char *glob)
{
	bool in_key = false;

	if (strchr(glob, '"') || strstr(glob, "['"))
		return rg_error_of("it has quotes of its own; write a key as in a.b[\"key\"]");
	for (const char *at = glob; *at; at++) {
		if (in_key || *at == '[')
			in_key = *at != ']';
		else if (*at == ',' || *at == ' ')
			return rg_error_of("it is a list; repeat protect= for each address");
		else if (*at == '.' && (at == glob || at[1] == '.' || at[1] == '\0'))
			return rg_error_of("a name is missing beside a dot");
		else if (isascii(*at) && !strchr(RG_ALPHANUMERIC "_-.*]", *at))
			return rg_error_of(
				"no address has such characters, and only `*` is a wildcard");
	}
	return in_key && glob[strlen(glob) - 1] != '*' ? rg_error_of("a `]` is missing") : RG_OK;
}

/* A glob is not quoted, since a key can be a secret. */
static void check_guards(struct rg_call *call, const struct rg_list *allowed)
{
	bool can_refuse = rg_list_has(allowed, APPROVED_TARGETED) ||
			  call->option(call, "protect", 0) || call->option(call, "max-destroy", 0);
	const char *glob;

	for (size_t i = 0; (glob = call->option(call, "protect", i)); i++)
		if (check_glob(glob))
			call->say(call, RG_PASS, "protect= number %zu protects nothing, because %s",
				  i + 1, rg_error_text(check_glob(glob)));
	for (size_t i = 0; i < RG_COUNT(unsafe_flags); i++)
		can_refuse = can_refuse || !rg_list_has(allowed, unsafe_flags[i].key);
	if (!can_refuse)
		call->say(call, RG_PASS, "this line refuses no plan; add protect= or max-destroy=");
}

static rg_verdict validate(struct rg_call *call)
{
	struct rg_pool pool = { 0 };
	const struct rg_list words = rg_option_words(call, &pool, "allow");
	rg_verdict verdict = RG_PASS;

	for (size_t i = 0; i < words.count; i++)
		if (!rg_keyword_find(RG_KEYWORDS(allowances), words.at[i]))
			verdict = call->say(
				call, RG_ERROR, "allow= does not take its entry %zu; %s", i + 1,
				rg_keyword_hint(&pool, RG_KEYWORDS(allowances), words.at[i]));
	check_guards(call, &words);
	rg_pool_release(&pool);
	return verdict;
}

/* Each approve line that passed adds a value, and all must be true. */
static bool is_approved(struct rg_call *call, const char *fact)
{
	const char *value;
	size_t count = 0;

	while (rg_text_is(value = call->fact(call, fact, count), "true"))
		count++;
	return count > 0 && !value;
}

/* At plan it only warns, since a plan has to be sealed before it can be approved. */
static rg_verdict need_approval(struct rg_call *call, const char *finding, const char *fact,
				const char *what)
{
	const bool planning = rg_text_is(call->fact(call, RG_FACT_REQUEST_ACTION, 0), "plan");

	if (is_approved(call, fact))
		return call->say(call, RG_PASS, "%s; an approval allows that", finding);
	return call->say(call, planning ? RG_PASS : RG_DENY,
			 "%s; applying it takes an approval that allows %s", finding, what);
}

static rg_verdict check_flags(struct rg_call *call, struct rg_pool *pool)
{
	const struct rg_list allowed = rg_option_words(call, pool, "allow");
	rg_verdict verdict = RG_PASS;
	const char *flag;

	for (size_t i = 0; (flag = call->fact(call, RG_FACT_PLAN_FLAGS, i)); i++) {
		const struct rg_pair *unsafe = rg_keyword_find(RG_KEYWORDS(unsafe_flags), flag);
		const bool is_targeted = rg_text_is(flag, "targeted");
		rg_verdict found = RG_PASS;

		if (is_targeted && rg_list_has(&allowed, APPROVED_TARGETED))
			found = need_approval(call,
					      rg_pool_format(pool, "the plan %s", unsafe->value),
					      RG_FACT_APPROVAL_ALLOW_TARGETED, "a targeted plan");
		else if (unsafe && !rg_list_has(&allowed, flag))
			found = call->say(call, RG_DENY,
					  "the plan %s; plan again, or add allow=%s%s to this line",
					  unsafe->value,
					  is_targeted ? APPROVED_TARGETED " or allow=" : "", flag);
		verdict = found == RG_PASS ? verdict : found;
	}
	return verdict;
}

/* A name also covers the same in any module, its instances, and all that is inside it. */
static struct rg_list protected_globs(struct rg_call *call, struct rg_pool *pool)
{
	static const char *const prefixes[] = { "", "module.*." };
	static const char *const suffixes[] = { "", "[*", ".*" };
	struct rg_list globs = { 0 };
	const char *glob;

	for (size_t i = 0; (glob = call->option(call, "protect", i)); i++)
		for (size_t j = 0; j < RG_COUNT(prefixes) * RG_COUNT(suffixes); j++)
			rg_list_add(pool, &globs,
				    rg_pool_format(pool, "%s%s%s", prefixes[j % RG_COUNT(prefixes)],
						   glob, suffixes[j / RG_COUNT(prefixes)]));
	return globs;
}

/* Under its old name too, or a move would lift the protection in the same plan. */
static bool is_protected(struct rg_call *call, struct rg_pool *pool, const struct rg_list *globs,
			 size_t index)
{
	static const char *const names[] = { RG_FACT_PLAN_CHANGE_ADDRESS,
					     RG_FACT_PLAN_CHANGE_RESOURCE,
					     RG_FACT_PLAN_CHANGE_PREVIOUS_ADDRESS,
					     RG_FACT_PLAN_CHANGE_PREVIOUS_RESOURCE };

	/* The stack's own quoting has taken the quotes out of protect=a.b["key"]. */
	for (size_t i = 0; globs->count > 0 && i < RG_COUNT(names); i++)
		if (rg_glob_match_any(
			    globs->at,
			    rg_text_replace(pool, call->fact(call, names[i], index), "\"", "")))
			return true;
	return false;
}

/* By the actions and not the mode: deleting all the code destroys as much as -destroy does. */
static struct rg_list find_destruction(struct rg_call *call, struct rg_pool *pool)
{
	const struct rg_list globs = protected_globs(call, pool);
	const int64_t max_destroy = call->number(call, "max-destroy");
	struct rg_list findings = { 0 };
	int64_t destroyed = 0;
	size_t protected = 0;
	const char *destroys;

	for (size_t i = 0; (destroys = call->fact(call, RG_FACT_PLAN_CHANGE_DESTROYS, i)); i++) {
		if (!rg_text_is(destroys, "true"))
			continue;
		destroyed++;
		if (is_protected(call, pool, &globs, i) && ++protected <= MAX_NAMED)
			rg_list_add(pool, &findings,
				    rg_pool_format(
					    pool, "%s is protected, and the plan would %s it",
					    call->fact(call, RG_FACT_PLAN_CHANGE_LABEL, i),
					    rg_text_replace(
						    pool,
						    call->fact(call, RG_FACT_PLAN_CHANGE_ACTION, i),
						    ",", " and ")));
	}
	if (protected > MAX_NAMED)
		rg_list_add(pool, &findings,
			    rg_pool_format(pool, "so are %zu more", protected - MAX_NAMED));
	if (max_destroy >= 0 && destroyed > max_destroy)
		rg_list_add(pool, &findings,
			    rg_pool_format(pool,
					   "the plan deletes, replaces or forgets %" PRId64
					   ", and max-destroy is %" PRId64,
					   destroyed, max_destroy));
	return findings;
}

static rg_verdict check_destruction(struct rg_call *call, struct rg_pool *pool)
{
	const struct rg_list findings = find_destruction(call, pool);
	rg_verdict verdict = RG_PASS;

	for (size_t i = 0; i < findings.count; i++)
		verdict = need_approval(call, findings.at[i], RG_FACT_APPROVAL_ALLOW_DESTROY,
					"destruction");
	return verdict;
}

static rg_verdict review(struct rg_call *call)
{
	struct rg_pool pool = { 0 };
	const rg_verdict flags = check_flags(call, &pool);
	const rg_verdict destruction = check_destruction(call, &pool);

	rg_pool_release(&pool);
	return flags == RG_PASS ? destruction : flags;
}

static const struct rg_option options[] = {
	{ .name = "protect",
	  .type = RG_STRING,
	  .flags = RG_REPEATABLE,
	  .help = "addresses that may not be deleted, replaced or forgotten" },
	{ .name = "max-destroy", .type = RG_NUMBER, .help = "how many resources may be, in all" },
	{ .name = "allow",
	  .type = RG_STRING,
	  .flags = RG_REPEATABLE,
	  .help = "plans to accept: targeted, approved-targeted, incomplete, no-refresh, invoke" },
	{ 0 },
};

const struct rg_plugin rg_plugin_v1 = {
	.level = RG_ABI_LEVEL,
	.name = "changes",
	.summary = "Refuses destruction without an approval, and plans that are partial",
	.options = options,
	.validate = validate,
	.review = review,
};
