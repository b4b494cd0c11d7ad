/* What a plan itself tells of why it is not empty. */
#ifndef RG_PLAN_CAUSES_H
#define RG_PLAN_CAUSES_H

#include "loader/base/crypto.h"
#include "loader/base/json.h"
#include "loader/base/map.h"
#include "module/plan/plan.h"

/* As `causes` in a broker's seal, which docs/formats.md describes. It holds no value. */
RG_MUST_USE rg_error rg_causes_find(struct rg_pool *pool, const struct rg_plan *plan,
				    json_t **causes);

/*
 * The names of top-level attributes, never their values. Null and empty are equal, and so are an
 * unknown value and any other.
 */
struct rg_changed_attributes {
	struct rg_list drifted;	 /* the refresh found them changed */
	struct rg_list reverted; /* the plan changes something in them that had drifted */
	struct rg_list others;	 /* the plan changes something in them that had not */
};

/* A resource's value before the refresh, after it, and as planned. Each is in MessagePack. */
struct rg_values {
	struct rg_bytes recorded;
	struct rg_bytes found;
	struct rg_bytes planned;
};

/* A resource's value before and after a change, in MessagePack. */
struct rg_modification {
	struct rg_bytes before;
	struct rg_bytes after;
	struct rg_map remarked; /* the attributes in which something gains or loses sensitivity */
	bool all_remarked;
};

/*
 * For an approver, so stricter than rg_values_compare: null is not empty, and an unknown value may
 * be another. Fills in a change's `changed`. False, with nothing added, if a value is malformed.
 */
RG_MUST_USE bool rg_values_name_changes(struct rg_pool *pool, const struct rg_modification *values,
					struct rg_pairs *changed);

/* False if one is malformed. */
RG_MUST_USE bool rg_values_compare(struct rg_pool *pool, const struct rg_values *packed,
				   struct rg_changed_attributes *difference);

/* The ways in which a change outside reaches other resources. All addresses are without keys. */
struct rg_influences {
	struct rg_map sources;	/* the plan reads what changed in them */
	struct rg_map undone;	/* the plan changes them back, so data sources wait for them */
	struct rg_map deferred; /* data sources that wait for the apply, each to its own address */
};

/*
 * A plan says which attributes its changes read, but not which change; the state says that.
 * Maps each resource that a source or an undone resource reaches to what that one maps to.
 * False if the state cannot be read.
 */
RG_MUST_USE bool rg_dependents_find(struct rg_pool *pool, const struct rg_plan *plan,
				    const struct rg_influences *influences,
				    struct rg_map *dependents);

#endif
