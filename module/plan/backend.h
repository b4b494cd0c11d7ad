/* The backend's settings inside a plan, which are MessagePack. */
#ifndef RG_PLAN_BACKEND_H
#define RG_PLAN_BACKEND_H

#include "loader/base/list.h"

/* Adds them as rg_settings_from_json would. False if they are malformed. */
RG_MUST_USE bool rg_backend_unpack(struct rg_pool *pool, const char *data, size_t size,
				   struct rg_pairs *settings);

#endif
