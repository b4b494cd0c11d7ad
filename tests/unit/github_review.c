/* Where the github-review plugin sends the job's token. Requests are recorded, and never made. */
#include <runnergate/facts.h>
#include <runnergate/plugin.h>

#include "loader/base/list.h"
#include "tests/unit/unit.h"

#define PATH "/repos/acme/network/actions/runs/7/approvals"

static struct rg_pairs given;
static const char *requested;
static const char *said;

static const char *look_up(struct rg_call *call, const char *name, size_t index)
{
	(void)call;
	return index == 0 ? rg_pairs_get(&given, name) : NULL;
}

static const char *variable(struct rg_call *call, const char *name)
{
	return look_up(call, name, 0);
}

static int64_t number(struct rg_call *call, const char *name)
{
	(void)call, (void)name;
	return 1;
}

RG_PRINTF(3, 4)
static rg_verdict say(struct rg_call *call, rg_verdict verdict, const char *format, ...)
{
	va_list arguments;

	(void)call;
	va_start(arguments, format);
	said = rg_pool_vformat(&pool, format, arguments);
	va_end(arguments);
	return verdict;
}

static const struct rg_http_response *http(struct rg_call *call,
					   const struct rg_http_request *request)
{
	static const struct rg_http_response empty = { .status = 200, .body = "[]", .size = 2 };

	(void)call;
	requested = rg_pool_string(&pool, request->url);
	return &empty;
}

/* Either may be NULL. As in the loader, an option that is not given has its declared default. */
static rg_verdict approve(const char *issuer, const char *api)
{
	struct rg_call call = { .option = look_up,
				.fact = look_up,
				.variable = variable,
				.number = number,
				.say = say,
				.http = http };

	given = (struct rg_pairs){ 0 };
	requested = NULL;
	if (issuer)
		rg_pairs_add(&pool, &given, RG_FACTS_CLAIM "iss", issuer);
	if (api)
		rg_pairs_add(&pool, &given, "api", api);
	for (const struct rg_option *option = rg_plugin_v1.options; option->name; option++)
		if (option->fallback)
			rg_pairs_add(&pool, &given, option->name, option->fallback);
	rg_pairs_add(&pool, &given, RG_FACT_JOB_ENVIRONMENT, "prod");
	rg_pairs_add(&pool, &given, RG_FACT_JOB_REPOSITORY, "acme/network");
	rg_pairs_add(&pool, &given, RG_FACT_JOB_RUN_ID, "7");
	rg_pairs_add(&pool, &given, "GITHUB_TOKEN", "token");
	rg_pairs_add(&pool, &given, "GITHUB_API_URL", "https://job.example");
	return rg_plugin_v1.approve(&call);
}

TEST(the_issuer_gives_the_api)
{
	static const struct rg_pair cases[] = {
		{ "https://token.actions.githubusercontent.com", "https://api.github.com" PATH },
		{ "https://token.actions.githubusercontent.com/acme",
		  "https://api.github.com" PATH },
		{ "https://token.actions.acme-eu.ghe.com", "https://api.acme-eu.ghe.com" PATH },
		{ "https://token.actions.acme.ghe.com/acme", "https://api.acme.ghe.com" PATH },
		{ "https://git.example/_services/token", "https://git.example/api/v3" PATH },
		{ "https://git.example:8443/_services/token",
		  "https://git.example:8443/api/v3" PATH },
		{ "https://token.actions.example/_services/token",
		  "https://token.actions.example/api/v3" PATH },
	};

	for (size_t i = 0; i < RG_COUNT(cases); i++) {
		assert_int_equal(approve(cases[i].key, NULL), RG_DENY);
		assert_string_equal(requested, cases[i].value);
	}
}

TEST(any_other_issuer_needs_the_option)
{
	static const char *const issuers[] = {
		NULL,
		"https://gitlab.example",
		"token.actions.githubusercontent.com",
		"https://token.actions.githubusercontent.com.example",
		"https://token.actions.githubusercontent.com@git.example",
		"https://git.example/token.actions.githubusercontent.com",
		"https://token.actions.acme.ghe.com.example",
		"https://token.actions.a.b.ghe.com",
		"https://token.actions.ghe.com",
		"https://git.example/mirror/_services/token",
		"https://git.example/_services/token/more",
		"https://_services/token",
		"http://git.example/_services/token",
	};

	for (size_t i = 0; i < RG_COUNT(issuers); i++) {
		assert_int_equal(approve(issuers[i], NULL), RG_ERROR);
		assert_null(requested);
		assert_contains(said, "api=");
		assert_int_equal(approve(issuers[i], "https://api.example/"), RG_DENY);
		assert_string_equal(requested, "https://api.example" PATH);
	}
}

TEST(the_option_comes_before_the_issuer)
{
	assert_int_equal(approve("https://git.example/_services/token", "https://api.example"),
			 RG_DENY);
	assert_string_equal(requested, "https://api.example" PATH);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_issuer_gives_the_api),
		cmocka_unit_test(any_other_issuer_needs_the_option),
		cmocka_unit_test(the_option_comes_before_the_issuer),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
