/* A plan's summary as people and programs see it. All text from here is inert. */
#ifndef RG_PLAN_RENDER_H
#define RG_PLAN_RENDER_H

#include "loader/base/json.h"
#include "loader/base/list.h"

struct rg_view {
	json_t *summary;
	const char *target; /* these two may be NULL */
	const char *digest;
	struct rg_list notes; /* what the review phase said; for Markdown */
};

RG_MUST_USE const char *rg_render_text(struct rg_pool *pool, const struct rg_view *view);
RG_MUST_USE const char *rg_render_markdown(struct rg_pool *pool, const struct rg_view *view);
RG_MUST_USE const char *rg_render_json(struct rg_pool *pool, const struct rg_view *view);

#endif
