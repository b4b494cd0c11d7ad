/* The job of an audit record, decided again. All of a record is a job's text. */
#ifndef RG_TOOLS_REPLAY_H
#define RG_TOOLS_REPLAY_H

#include "module/decide/decision.h"

struct rg_replay {
	struct rg_request request; /* hypothetical, and at the record's time */
	const json_t *record;
	const char *result; /* as recorded: allow, deny or error */
	bool same_config;   /* the record has this configuration's hash */

	/* rg_replay_screen sets these. */
	const char *doubt; /* why the record cannot tell, not yet escaped; or NULL */
	bool lacks_claim;  /* the doubt is that a rule allows it, if an unrecorded claim is right */
};

/*
 * Fails if the object is not a record; the message follows the record's name. The replay borrows
 * from the record, and is for this configuration alone.
 */
RG_MUST_USE rg_error rg_replay_read(struct rg_pool *pool, const struct rg_config *config,
				    const json_t *record, struct rg_replay *replay);

/* The same for two records that any rules would treat alike, if they were decided at one time. */
RG_MUST_USE const char *rg_replay_kind(struct rg_pool *pool, const json_t *record);

/*
 * Decides by the rules alone, with no plugin and no child. With a doubt, the decision is a guess.
 *
 * `used` and `perhaps` are NULL, or have a flag for each rule. Flags are only ever set, so one
 * array serves a whole log. A rule is used if it grants the action, or names it and matches. It is
 * perhaps used if it would be, but for a doubt.
 */
RG_MUST_USE struct rg_decision rg_replay_screen(struct rg_pool *pool,
						const struct rg_config *config,
						struct rg_replay *replay, bool *used,
						bool *perhaps);

#endif
