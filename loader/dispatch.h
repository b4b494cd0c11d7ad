/* One pass through the stack: what the plugins are shown, and what they have produced. */
#ifndef RG_DISPATCH_H
#define RG_DISPATCH_H

#include "loader/answer.h"
#include "loader/facts.h"
#include "loader/install.h"
#include "loader/stack.h"

/* An issue plugin that asked to be run again, because its credentials expire. */
struct rg_renewal {
	const struct rg_line *line;
	int64_t interval;  /* seconds */
	const char *state; /* what its first call left for the later ones, or NULL */
};

/* Followed by a plugin's name. Only rg_call.service_token asks for such an audience. */
#define RG_SERVICE_AUDIENCE "runnergate-plugin:"

/* Signs the host's own tokens. It is called in a plugin's child. */
struct rg_minter {
	rg_error (*mint)(const void *context, struct rg_pool *pool, enum rg_phase phase,
			 const struct rg_facts *facts, const char *audience, const char **token);
	/* Asked by the process that renews, since a renewal may need no token. */
	rg_error (*check_renewal)(const void *context, struct rg_pool *pool,
				  const struct rg_facts *facts);
	const void *context;
};

struct rg_dispatch {
	const struct rg_install *install;
	const struct rg_stack *stack;
	struct rg_report *report;

	struct rg_pairs variables; /* the job's */
	const char *given_token;
	const int64_t *fixed_time; /* NULL for the real clock */
	int64_t deadline;	   /* no line runs past it */
	/* Hides further secrets in what plugins say, or NULL. */
	const char *(*redact)(struct rg_pool *pool, const char *text);
	const struct rg_minter *minter; /* or NULL, and plugins get the job's tokens */
	bool simulated;			/* so no plugin gets a token for its service */
	/* Serves rg_call.plan_json, in the plugin's child. */
	struct rg_file (*show_plan)(struct rg_call *call, struct rg_pool *pool);

	/* These choose the lines that run. */
	const char *action;
	const char *target;
	const struct rg_roles *roles;

	struct rg_facts facts;
	struct rg_facts credentials;	     /* env.* and file.*, which no plugin is shown */
	struct rg_list issued;		     /* the plugins that issued their role */
	const struct rg_line *authenticator; /* serves the verified job's tokens; or NULL */
	const struct rg_line **excused; /* optional lines that failed; they are not run again */
	size_t excused_count;
	struct rg_renewal *renewals;
	size_t renewal_count;
	const char *renewal_state; /* of the one line that is being run again */
};

/* Runs each of the phase's lines in a child of its own, and weighs them by their controls. */
RG_MUST_USE rg_verdict rg_dispatch_phase(struct rg_dispatch *dispatch, enum rg_phase phase);
/* Runs one issue plugin again. Returns what it wrote, which is nothing if it failed. */
RG_MUST_USE struct rg_facts rg_dispatch_renew(const struct rg_dispatch *dispatch,
					      const struct rg_renewal *renewal,
					      struct rg_report *report);

/* Gets the job's token for an audience from the line that authenticated it. */
RG_MUST_USE rg_verdict rg_dispatch_token(const struct rg_dispatch *dispatch, const char *audience,
					 const char **token);
/* Has the line's platform complete the made-up job that the facts describe. */
RG_MUST_USE struct rg_answer rg_dispatch_simulate(const struct rg_dispatch *dispatch,
						  const struct rg_line *line);
/* Has each line's plugin renew its caches. */
RG_MUST_USE rg_verdict rg_dispatch_refresh(const struct rg_dispatch *dispatch);
/* The options that the line's plugin would be given for this role, with their defaults. */
RG_MUST_USE struct rg_facts rg_dispatch_options(const struct rg_dispatch *dispatch,
						const struct rg_line *line,
						const struct rg_role *role);

/*
 * Plugin code runs in a child, constructors included. Completes the stack's lines. `roles`
 * has one element for each line: those of its plugin's roles that it is to check.
 */
void rg_stack_validate(struct rg_stack *stack, const struct rg_roles *roles,
		       const struct rg_install *install, int64_t deadline,
		       struct rg_report *report);

#endif
