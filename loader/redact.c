#include "loader/redact.h"

#include <string.h>

#include "loader/base/buf.h"
#include "loader/base/text.h"

#define HIDDEN "[hidden]"
#define MIN_SECRET 8 /* shorter values, such as "true", are settings */
#define MIN_TOKEN 64

static const char *hide_tokens(struct rg_pool *pool, const char *text)
{
	struct rg_buf result = { .pool = pool };
	const char *start;

	/* Base64 of the '{"' that opens a JWT's header. */
	while ((start = strstr(text, "eyJ"))) {
		const size_t size = strspn(start, RG_ALPHANUMERIC "-_.");

		rg_buf_add(&result, text, (size_t)(start - text));
		if (size >= MIN_TOKEN)
			rg_buf_add_text(&result, HIDDEN);
		else
			rg_buf_add(&result, start, size);
		text = start + size;
	}
	rg_buf_add_text(&result, text);
	return rg_buf_text(&result);
}

/* The key in an address such as aws_iam_user.a["key"] is a value from the plan. */
static const char *hide_keys(struct rg_pool *pool, const char *text)
{
	struct rg_buf result = { .pool = pool };

	for (const char *at = text; *at; at++) {
		if (at == text || strchr(" \"", at[-1]) || !rg_text_after(at, "[\"")) {
			rg_buf_add(&result, at, 1);
			continue;
		}
		for (at += 2; *at && *at != '"'; at++)
			at += *at == '\\' && at[1];
		rg_buf_add_text(&result, "[hidden");
		at -= *at == '\0';
	}
	return rg_buf_text(&result);
}

const char *rg_redact(struct rg_pool *pool, const char *text, const struct rg_list *secrets)
{
	for (size_t i = 0; i < secrets->count; i++)
		if (strlen(secrets->at[i]) >= MIN_SECRET)
			text = rg_text_replace(pool, text, secrets->at[i], HIDDEN);
	text = hide_keys(pool, hide_tokens(pool, text));
	if (strlen(text) > RG_MAX_NOTE)
		text = rg_pool_format(pool, "%.*s...", RG_MAX_NOTE, text);
	return text;
}
