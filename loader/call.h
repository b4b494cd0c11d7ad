/* The child's side of a line: loads the plugin and calls it. */
#ifndef RG_CALL_H
#define RG_CALL_H

#include <runnergate/plugin.h>

#include "loader/base/buf.h"
#include "loader/dispatch.h"
#include "loader/options.h"

enum rg_purpose {
	RG_FOR_VALIDATE,
	RG_FOR_PHASE,
	RG_FOR_TOKEN,
	RG_FOR_REFRESH,
};

/* What stands behind the struct rg_call that a plugin is given. */
struct rg_call_state {
	struct rg_call call; /* first, so that the services can get from it to the rest */
	enum rg_purpose purpose;
	const struct rg_dispatch *dispatch;
	const struct rg_line *line;
	const struct rg_role *role;
	int64_t deadline;
	struct rg_buf *outbox;
	struct rg_pool *pool;

	const struct rg_plugin *plugin;
	struct rg_options options;
	struct rg_report notes;
	rg_verdict said;	    /* the worst so far */
	struct rg_list secrets;	    /* that passed through the services; kept out of the notes */
	struct rg_list credentials; /* those of them that a server may echo, encoded or cut short */
	const char *token;	    /* from the token callback */
	struct rg_file plan_json;   /* once it was asked for */
};

RG_MUST_USE static inline struct rg_call_state *rg_call_state_of(struct rg_call *call)
{
	return (struct rg_call_state *)call;
}

/* Loads the plugin and checks its options. A failure is in the state's notes. */
RG_MUST_USE bool rg_call_open(struct rg_call_state *state);
/* The verdict that counts, given what the callback returned and what it said before. */
RG_MUST_USE rg_verdict rg_call_close(struct rg_call_state *state, rg_verdict returned);

/* Copies it, and keeps it out of the notes. */
RG_MUST_USE const char *rg_call_remember_secret(struct rg_call_state *state, const char *secret);
/* The same for one that is surely no setting, so that its parts are kept out too. */
const char *rg_call_remember_credential(struct rg_call_state *state, const char *credential);
/* As a note would be shown. */
RG_MUST_USE const char *rg_call_redact(const struct rg_call_state *state, const char *text);
RG_MUST_USE bool rg_call_is_in_phase(const struct rg_call_state *state, enum rg_phase phase);
void rg_call_post_secret_files(const struct rg_call_state *state);

/* Closes the state, and posts its notes and its verdict. */
void rg_call_answer_with(struct rg_call_state *state, rg_verdict returned);
/* Calls the line's phase callback and posts the whole answer. */
void rg_call_answer(const struct rg_dispatch *dispatch, const struct rg_line *line,
		    const struct rg_role *role, int64_t deadline, struct rg_buf *outbox);
/* Empties the environment, which the job chose, of all but the proxy settings. */
void rg_call_clear_environment(const struct rg_pairs *variables);
RG_MUST_USE struct rg_pairs rg_call_proxy_variables(struct rg_pool *pool,
						    const struct rg_pairs *variables);

extern const struct rg_call rg_services;
/* The services that get tokens. */
RG_MUST_USE rg_verdict rg_serve_token(struct rg_call *call, const char *audience,
				      const char **token);
RG_MUST_USE rg_verdict rg_serve_service_token(struct rg_call *call, const char **token);

#endif
