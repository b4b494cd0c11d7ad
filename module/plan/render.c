#include "module/plan/render.h"

#include <string.h>

#include "loader/base/buf.h"
#include "loader/base/inert.h"
#include "loader/base/text.h"
#include "module/plan/rows.h"

#define MAX_CODE 400 /* bytes of one span, before it is escaped */
#define MAX_NOTES 10
#define RESERVED 200 /* for saying what was left out */

static const char *maker(struct rg_pool *pool, const json_t *summary)
{
	const char *version = rg_json_string(summary, "product_version");

	return rg_pool_format(pool, "%s %s",
			      rg_text_is(rg_json_string(summary, "product"), "tofu") ? "OpenTofu"
										     : "Terraform",
			      version ? version : "");
}

const char *rg_render_text(struct rg_pool *pool, const struct rg_view *view)
{
	const struct rg_rows rows = rg_rows_build(pool, view->summary);
	struct rg_buf text = { .pool = pool };

	rg_inert_line(&text, "Plan%s%s by %s: %s", view->target ? " for " : "",
		      view->target ? view->target : "", maker(pool, view->summary), rows.headline);
	for (size_t i = 0; i < rows.cautions.count; i++)
		rg_inert_line(&text, "%s", rows.cautions.at[i]);
	for (size_t i = 0; i < rows.count; i++)
		rg_inert_line(&text, *rows.at[i].detail ? "  %-8s %s  (%s)" : "  %-8s %s%s",
			      rows.at[i].verb, rows.at[i].subject, rows.at[i].detail);
	if (view->digest)
		rg_inert_line(&text, "Digest: %s", view->digest);
	return rg_buf_text(&text);
}

/* A code span, which GitHub neither formats nor links, that cannot end early or split a cell. */
static const char *code(struct rg_pool *pool, const char *text)
{
	text = rg_inert_text(pool, rg_pool_format(pool, "%.*s%s", MAX_CODE, text,
						  strlen(text) > MAX_CODE ? "..." : ""));
	text = rg_text_replace(pool, rg_text_replace(pool, text, "`", "\\x60"), "|", "\\x7c");
	return *text ? rg_pool_format(pool, "`%s`", text) : "";
}

static void add_preamble(struct rg_buf *text, const struct rg_view *view,
			 const struct rg_rows *rows)
{
	struct rg_pool *pool = text->pool;

	rg_buf_format(text, "### Plan%s%s: %s\n\n", view->target ? " for " : "",
		      code(pool, view->target ? view->target : ""), rows->headline);
	rg_buf_format(text, "Made by %s.", code(pool, maker(pool, view->summary)));
	if (view->digest)
		rg_buf_format(text, " Digest: %s", code(pool, view->digest));
	rg_buf_add_text(text, "\n\n");
	for (size_t i = 0; i < rows->cautions.count; i++)
		rg_buf_format(text, "> **%s**\n\n", rows->cautions.at[i]);
	for (size_t i = 0; i < view->notes.count && i < MAX_NOTES; i++)
		rg_buf_format(text, "> %s\n\n", code(pool, view->notes.at[i]));
	if (view->notes.count > MAX_NOTES)
		rg_buf_format(text, "> The job's log has %zu more.\n\n",
			      view->notes.count - MAX_NOTES);
}

const char *rg_render_markdown(struct rg_pool *pool, const struct rg_view *view)
{
	const struct rg_rows rows = rg_rows_build(pool, view->summary);
	struct rg_buf text = { .pool = pool };

	add_preamble(&text, view, &rows);
	if (rows.count > 0)
		rg_buf_add_text(&text, "| Action | Address | Detail |\n|---|---|---|\n");
	for (size_t i = 0; i < rows.count; i++) {
		const char *line = rg_pool_format(pool, "| %s | %s | %s |\n", rows.at[i].verb,
						  code(pool, rows.at[i].subject),
						  code(pool, rows.at[i].detail));

		if (text.size + strlen(line) > RG_MAX_MARKDOWN - RESERVED) {
			rg_buf_format(&text,
				      "\n**%zu more rows are left out, beginning with one to %s.** "
				      "`runnergate show` lists them all.\n",
				      rows.count - i, rows.at[i].verb);
			break;
		}
		rg_buf_add_text(&text, line);
	}
	return rg_buf_text(&text);
}

const char *rg_render_json(struct rg_pool *pool, const struct rg_view *view)
{
	json_t *object = json_object();
	const char *key;
	json_t *value;

	json_object_foreach(view->summary, key, value)
		rg_json_put(object, key, json_incref(value));
	rg_json_put(object, "target", rg_json_from_text(view->target));
	rg_json_put(object, "digest", rg_json_from_text(view->digest));
	return rg_pool_format(pool, "%s\n", rg_json_line(pool, object));
}
