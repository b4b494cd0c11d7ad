#include "tests/fuzz/host.h"

#include <stdlib.h>

static const char *look_up(struct rg_call *call, const char *name, size_t index)
{
	for (const char *const *at = ((struct host *)call)->given; *at && index == 0; at += 2)
		if (strcmp(*at, name) == 0)
			return at[1];
	return NULL;
}

static const char *variable(struct rg_call *call, const char *name)
{
	return look_up(call, name, 0);
}

static int64_t number(struct rg_call *call, const char *name)
{
	return variable(call, name) ? strtoll(variable(call, name), NULL, 10) : -1;
}

static void set(struct rg_call *call, const char *name, const char *value)
{
	REQUIRE(rg_facts_merge(&((struct host *)call)->written, rg_pool_string(&pool, name),
			       rg_pool_string(&pool, value), false));
}

static void add(struct rg_call *call, const char *name, const char *value)
{
	REQUIRE(rg_facts_merge(&((struct host *)call)->written, rg_pool_string(&pool, name),
			       rg_pool_string(&pool, value), true));
}

RG_PRINTF(3, 4)
static rg_verdict say(struct rg_call *call, rg_verdict verdict, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	REQUIRE(*rg_pool_vformat(&pool, format, arguments));
	va_end(arguments);
	((struct host *)call)->reasons += verdict != RG_PASS;
	return verdict;
}

static int64_t now(struct rg_call *call)
{
	(void)call;
	return NOW;
}

static const struct rg_file *read_trusted(struct rg_call *call, const char *path, size_t limit)
{
	struct rg_file *file = rg_pool_alloc(&pool, 1, sizeof(*file));

	(void)path, (void)limit;
	file->data = ((struct host *)call)->file;
	file->size = strlen(file->data);
	return file;
}

static const char *given_token(struct rg_call *call)
{
	return ((struct host *)call)->token;
}

struct host host_with(const char *const *given)
{
	return (struct host){
		.call = { .level = RG_ABI_LEVEL,
			  .option = look_up,
			  .number = number,
			  .fact = look_up,
			  .set = set,
			  .add = add,
			  .say = say,
			  .now = now,
			  .variable = variable,
			  .read_trusted = read_trusted,
			  .given_token = given_token },
		.given = given,
		.written = { .pool = &pool },
	};
}

bool host_passes(const struct host *host, rg_verdict verdict)
{
	REQUIRE(verdict == RG_PASS || verdict == RG_DENY || verdict == RG_ERROR);
	REQUIRE((verdict == RG_PASS) == (host->reasons == 0));
	return verdict == RG_PASS;
}
