/* A host for calling a plugin's code in this process. */
#ifndef RG_FUZZ_HOST_H
#define RG_FUZZ_HOST_H

#include <runnergate/plugin.h>

#include "loader/facts.h"
#include "tests/fuzz/fuzz.h"

#define NOW 1700000000

struct host {
	struct rg_call call;
	const char *const *given; /* the names and values of options, facts and variables */
	const char *file;	  /* the content of any trusted file */
	const char *token;
	struct rg_facts written;
	size_t reasons;
};

/* `given` ends with NULL. */
struct host host_with(const char *const *given);
/* The verdict is one of the three, and has a reason unless it passes. */
bool host_passes(const struct host *host, rg_verdict verdict);

#endif
