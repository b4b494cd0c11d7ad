#ifndef RG_PHASE_H
#define RG_PHASE_H

#include <runnergate/plugin.h>

#include "loader/base/compiler.h"

enum rg_phase {
	RG_AUTHENTICATE,
	RG_IDENTIFY,
	RG_AUTHORIZE,
	RG_APPROVE,
	RG_REVIEW,
	RG_ISSUE,
	RG_AUDIT,
	RG_PHASES,
};

#define RG_RENEW_FACT "renew.after"

struct rg_phase_info {
	const char *name;
	size_t callback;       /* its offset in struct rg_plugin */
	const char *writes[4]; /* globs of fact names, ending with NULL */
};

extern const struct rg_phase_info rg_phases[RG_PHASES];

typedef rg_verdict rg_callback(struct rg_call *call);
RG_MUST_USE rg_callback *rg_phase_callback(enum rg_phase phase, const struct rg_plugin *plugin);

/* The more final of two verdicts: a denial outweighs an error, which outweighs a pass. */
RG_MUST_USE rg_verdict rg_verdict_worse(rg_verdict a, rg_verdict b);
RG_MUST_USE bool rg_verdict_is_valid(rg_verdict verdict);

#endif
