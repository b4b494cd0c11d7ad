/* A decision while it is being made. For decision.c and the steps that it calls. */
#ifndef RG_COURSE_H
#define RG_COURSE_H

#include "loader/run.h"
#include "module/decision.h"

struct rg_course {
	const struct rg_config *config;
	const struct rg_request *request;
	struct rg_pool *pool;
	struct rg_run run;
	struct rg_decision decision;
};

/* A reason that has no place in the configuration. */
void rg_course_refuse(struct rg_course *course, const char *subject, const char *format, ...)
	RG_PRINTF(3, 4);

/* The steps that have files of their own. */
RG_MUST_USE rg_verdict rg_course_consult_rules(struct rg_course *course);
void rg_course_name_target(struct rg_course *course);
void rg_course_audit(struct rg_course *course);

#endif
