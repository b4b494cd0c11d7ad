/*
 * A plan's configuration as attributes, and as much of their values as is known without running
 * Terraform. That is enough to follow a path, and what is not followed is marked as unknown.
 */
#ifndef RG_PLAN_EXPRESSIONS_H
#define RG_PLAN_EXPRESSIONS_H

#include "module/plan/plan.h"
#include "module/terraform/hcl.h"

/* In a value, these stand for any text. The second arose within a downloaded module. */
#define RG_UNKNOWN "\1"
#define RG_UNKNOWN_DOWNLOADED "\2"
#define RG_UNKNOWNS RG_UNKNOWN RG_UNKNOWN_DOWNLOADED

struct rg_module {
	const char *key;
	const char *folder; /* path.module */
	bool downloaded;
};

/* An attribute of a top-level block, or a whole block inside one. */
struct rg_attribute {
	const struct rg_module *module;
	const char *block;  /* such as "resource" */
	const char *labels; /* such as ".aws_instance.web", or "" */
	const char *name;
	const struct rg_hcl_token *tokens; /* without newlines, and ending with RG_HCL_END */
	const char *value;		   /* once it was asked for */
};

struct rg_expressions {
	struct rg_pool *pool;
	struct rg_map modules;	 /* by key; for the caller to fill */
	struct rg_map variables; /* those that the plan holds, as strings or unknown; the same */
	const char *cwd;	 /* path.cwd; the same */
	struct rg_attribute **attributes;
	size_t count;
	struct rg_map by_name;
	unsigned depth; /* of references that are being followed */
};

/* A copy in which each NUL is RG_UNKNOWN, unless it is no UTF-8 and so no text to Terraform. */
RG_MUST_USE char *rg_expressions_text(struct rg_pool *pool, const char *data, size_t size);
/* False if some of the configuration could not be read. */
RG_MUST_USE bool rg_expressions_read(struct rg_expressions *all, const struct rg_plan *plan);
/* A template file, in the form of an attribute's tokens. NULL if it is nested too deeply. */
RG_MUST_USE const struct rg_hcl_token *rg_expressions_of_template(struct rg_pool *pool,
								  const char *text);

/* Both move `at` past what they evaluate: one string, call or reference; or a whole argument. */
RG_MUST_USE const char *rg_expression_term(struct rg_expressions *all,
					   const struct rg_module *module,
					   const struct rg_hcl_token **at);
RG_MUST_USE const char *rg_expression_value(struct rg_expressions *all,
					    const struct rg_module *module,
					    const struct rg_hcl_token **at);
/* 1 for what opens a bracket, a string or an interpolation, -1 for what closes one, or 0. */
RG_MUST_USE int rg_token_nesting(const struct rg_hcl_token *token);
RG_MUST_USE bool rg_token_is_name(const struct rg_hcl_token *token, const char *name);

/* A string among a plan's values. */
struct rg_planned_string {
	const char *text;     /* lasts for the visit */
	const char *variable; /* if it is this variable's whole value */
	const char *resource; /* the address, if it is a resource's */
	bool is_old;	      /* from before the change */
};

/* False if some of the values could not be read. */
RG_MUST_USE bool rg_plan_visit_strings(const struct rg_plan *plan,
				       void (*visit)(void *context,
						     const struct rg_planned_string *string),
				       void *context);
/* The same for what data sources have read, which only the plan's state holds. */
RG_MUST_USE bool rg_plan_visit_data(const struct rg_plan *plan,
				    void (*visit)(void *context,
						  const struct rg_planned_string *string),
				    void *context);
/* Whether these bytes are anywhere in the plan's values or its state. If in doubt, they are. */
RG_MUST_USE bool rg_plan_mentions(const struct rg_plan *plan, const char *text);

#endif
