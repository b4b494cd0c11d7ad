/*
 * A change freeze: nobody gets the apply role on the given days. Plans go on.
 *
 *     authorize required freeze target=prod from=2026-12-24 through=2027-01-01
 */
#include <runnergate/plugin.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define DAY_SIZE sizeof("2026-12-24")

/* Strictly YYYY-MM-DD, so that days compare as text. */
static bool is_day(const char *text)
{
	struct tm day = { .tm_hour = 12 };
	char again[DAY_SIZE];

	if (strlen(text) != DAY_SIZE - 1 || text[4] != '-' || text[7] != '-')
		return false;
	day.tm_year = (int)strtol(text, NULL, 10) - 1900;
	day.tm_mon = (int)strtol(text + 5, NULL, 10) - 1;
	day.tm_mday = (int)strtol(text + 8, NULL, 10);
	/* mktime turns 30 February into a day of March. */
	return mktime(&day) != -1 && strftime(again, sizeof(again), "%Y-%m-%d", &day) > 0 &&
	       strcmp(again, text) == 0;
}

/* `runnergate check` runs this, so a typo shows before the day comes. */
static rg_verdict validate(struct rg_call *call)
{
	const char *from = call->option(call, "from", 0);
	const char *through = call->option(call, "through", 0);

	if (!is_day(from) || !is_day(through))
		return call->say(call, RG_ERROR, "from= and through= need days such as 2026-12-24");
	if (strcmp(from, through) > 0)
		return call->say(call, RG_ERROR, "through= is before from=; swap them");
	return RG_PASS;
}

static rg_verdict authorize(struct rg_call *call)
{
	const char *role = call->fact(call, "grant.role", 0);
	const char *through = call->option(call, "through", 0);
	/* The host's clock, which a test can set. */
	const time_t now = (time_t)call->now(call);
	const struct tm *utc = gmtime(&now);
	char today[DAY_SIZE];

	/* The role, because direct-apply and surgery change things too. */
	if (!role || strcmp(role, "apply") != 0)
		return RG_PASS;
	if (!utc || strftime(today, sizeof(today), "%Y-%m-%d", utc) == 0)
		return call->say(call, RG_ERROR, "cannot tell what day it is");
	if (strcmp(today, call->option(call, "from", 0)) >= 0 && strcmp(today, through) <= 0)
		return call->say(call, RG_DENY, "%s lasts through %s (UTC)",
				 call->option(call, "name", 0), through);
	return RG_PASS;
}

static const struct rg_option options[] = {
	{ .name = "from",
	  .type = RG_STRING,
	  .flags = RG_REQUIRED,
	  .help = "the first day, as YYYY-MM-DD in UTC" },
	{ .name = "through", .type = RG_STRING, .flags = RG_REQUIRED, .help = "the last day" },
	{ .name = "name",
	  .type = RG_STRING,
	  .fallback = "the change freeze",
	  .help = "what a refusal calls it" },
	{ 0 },
};

const struct rg_plugin rg_plugin_v1 = {
	.level = RG_ABI_LEVEL,
	.name = "freeze",
	.summary = "Refuses the apply role on the given days",
	.options = options,
	.validate = validate,
	.authorize = authorize,
};
