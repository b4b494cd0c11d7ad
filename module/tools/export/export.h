/* What a cloud should demand of a token before it grants a role, in no cloud's terms yet. */
#ifndef RG_TOOLS_EXPORT_EXPORT_H
#define RG_TOOLS_EXPORT_EXPORT_H

#include "loader/facts.h"
#include "module/decide/config.h"
#include "module/platform/platform.h"

#define RG_MAX_GIVING_RULES 1000 /* of one role; each pair of them is compared */

/* A claim must match one of these globs. */
struct rg_trust_clause {
	const char *claim;
	struct rg_list values;
	bool caseless;
	const struct rg_condition *condition; /* NULL if it follows from the pins or the events */
};

/* What one rule demands of one repository's jobs. All its clauses must hold. */
struct rg_binding {
	const struct rg_rule *rule;
	const struct rg_pin *repository;
	const struct rg_pin *owner; /* or NULL */
	const char *audience;
	struct rg_trust_clause *clauses; /* at most one for each claim */
	size_t count;
};

/* A condition of a rule, a denial or a line of the stack that the cloud does not enforce. */
struct rg_gap {
	struct rg_location rule;
	struct rg_location location;
	const char *condition;
	const char *consequence;
	const char *key; /* the same for this gap in every role */
};

/* The broker's tokens for one role of one target. The broker has enforced the rules by then. */
struct rg_subject {
	const char *text; /* their sub claim */
	const struct rg_target *target;
	enum rg_role_kind role_kind;
	const struct rg_role *role;
	struct rg_facts options; /* its plugin's */
};

/* Who may get a role. AWS calls it the role's trust policy. */
struct rg_role_policy {
	const char *name;
	const struct rg_role *role; /* the first to have that name */
	struct rg_facts options;    /* its plugin's, for that one */
	int64_t lifetime;	    /* the longest that any target asks for */
	int64_t max_lifetime;	    /* with renewals; 0 if no target asks for one */
	bool applies;		    /* it is some target's apply role */
	struct rg_list targets;
	const char *unbrokered;	     /* one of the targets, or NULL if a broker runs them all */
	struct rg_binding *bindings; /* for those that run in the job */
	size_t count;
	size_t rule_count;	     /* behind those */
	bool denied;		     /* a denial left some out */
	struct rg_subject *subjects; /* for the others */
	size_t subject_count;

	struct rg_gap *gaps;
	size_t gap_count;
	struct rg_list cautions; /* where the cloud may refuse a job that the rules allow */
	struct rg_map reported;	 /* each gap and caution is reported once */
};

struct rg_export {
	struct rg_pool *pool;
	const struct rg_config *config;
	const struct rg_platform *platform;
	const char *id_claim; /* that has a repository's id */
	const char *issuer;
	const char *broker_issuer;	/* NULL if the configuration names none */
	const char *plugin;		/* whose roles these are */
	const struct rg_target *chosen; /* or NULL; other roles than its own get no bindings */
	struct rg_report *report;
	struct rg_role_policy **policies;
	size_t count;
	struct rg_map unbrokered; /* from a Vault mount or a GCP pool to such a role there */
	struct rg_map *told; /* what was reported for each role's line, which a template repeats */
};

/* One policy for each of the plugin's roles, with the bindings of all the targets that have it. */
void rg_role_policies_collect(struct rg_export *export);
/* Sets the binding's clauses. False if no job can meet its rule. */
RG_MUST_USE bool rg_binding_translate(const struct rg_export *export, struct rg_role_policy *policy,
				      struct rg_binding *binding);

/* An unbrokered target that has the subject's Vault mount or GCP pool too, or NULL. */
RG_MUST_USE const char *rg_subject_neighbour(const struct rg_export *export,
					     const struct rg_subject *subject);
/* The name of the workload identity pool in the options of a gcp line, or "". */
RG_MUST_USE const char *rg_gcp_pool(struct rg_pool *pool, const struct rg_facts *options);

RG_MUST_USE const struct rg_trust_clause *rg_binding_clause(const struct rg_binding *binding,
							    const char *claim);
/* Whether every value that `narrow` admits, `wide` admits too. When in doubt, no. */
RG_MUST_USE bool rg_clause_covers(const struct rg_trust_clause *wide,
				  const struct rg_trust_clause *narrow);
RG_MUST_USE bool rg_clause_has_glob(const struct rg_trust_clause *clause);

/* `why` begins the sentence that says what is left open. */
void rg_role_policy_add_gap(const struct rg_export *export, struct rg_role_policy *policy,
			    const struct rg_binding *binding, const struct rg_condition *condition,
			    const char *why);
/* The same for the pin of the binding's repository. */
void rg_role_policy_add_repository_gap(const struct rg_export *export,
				       struct rg_role_policy *policy,
				       const struct rg_binding *binding, const char *why);
void rg_role_policy_add_line_gap(const struct rg_export *export, struct rg_role_policy *policy,
				 const struct rg_line *line);
void rg_role_policy_add_denial_gap(const struct rg_export *export, struct rg_role_policy *policy,
				   const struct rg_rule *denial);
/* Of a template's roles, the first is named and the others with the same key are counted. */
void rg_role_policy_warn(const struct rg_export *export, const struct rg_role_policy *policy,
			 const char *key, struct rg_location location, const char *text);
void rg_role_policy_add_caution(const struct rg_export *export, struct rg_role_policy *policy,
				const char *format, ...) RG_PRINTF(3, 4);
/* For a clause that the cloud compares letter for letter. */
void rg_role_policy_caution_case(const struct rg_export *export, struct rg_role_policy *policy,
				 const struct rg_trust_clause *clause);
/* Whether it names an environment or a workflow's file. It may be NULL. */
RG_MUST_USE bool rg_condition_pins_job(const struct rg_condition *condition);
/* Refuses an apply role if what the cloud enforces names no environment and no workflow. */
void rg_role_policy_require_pinned_job(const struct rg_export *export,
				       const struct rg_role_policy *policy,
				       const struct rg_binding *enforced, const char *fix);

/* Each cloud's own document for a role. These add the gaps that are theirs. */
RG_MUST_USE json_t *rg_export_aws(const struct rg_export *export, struct rg_role_policy *policy);
RG_MUST_USE json_t *rg_export_vault(const struct rg_export *export, struct rg_role_policy *policy);

/* The same for a role that has only subjects. */
RG_MUST_USE json_t *rg_export_aws_brokered(const struct rg_export *export,
					   struct rg_role_policy *policy);
RG_MUST_USE json_t *rg_export_vault_brokered(const struct rg_export *export,
					     struct rg_role_policy *policy);
RG_MUST_USE json_t *rg_export_gcp(const struct rg_export *export, struct rg_role_policy *policy);
RG_MUST_USE json_t *rg_export_azure(const struct rg_export *export, struct rg_role_policy *policy);
/* The workload identity providers that take the broker's tokens, by their names. */
RG_MUST_USE json_t *rg_export_gcp_providers(const struct rg_export *export);

/* Writes the files by which a cloud finds the broker's keys, into a folder to publish. */
RG_MUST_USE rg_error rg_export_issuer(struct rg_pool *pool, const char *issuer, const json_t *keys,
				      const char *folder);

#endif
