/*
 * One call, as its monitor knows it. A monitor holds the keys, decides, signs and audits. It opens
 * no path in a workspace, and parses no file of the job's: it asks a sandbox, and gets plain
 * fields.
 */
#ifndef RG_BROKER_MONITOR_H
#define RG_BROKER_MONITOR_H

#include "module/broker/bundle.h"
#include "module/broker/protocol.h"
#include "module/broker/sandbox.h"
#include "module/broker/server.h"
#include "module/decide/evaluation.h"
#include "module/run/surgery.h"

/* What a plan was made from. The encrypted plan holds this, so that apply can have the same. */
struct rg_sources {
	const char *target;
	const char *repository_id;
	const char *commit;
	const char *tree;	   /* the commit's root */
	const char *start;	   /* the folder in which -chdir was given, or NULL */
	struct rg_invocation init; /* to replay */
	struct rg_pairs variables; /* the inputs among them */
	struct rg_bytes files;	   /* the inputs, as a bundle */
	const char *lock;	   /* the lock file's text, or NULL */
	struct rg_pairs modules;   /* each downloaded one's name and hash */
};

struct rg_monitor {
	struct rg_pool *pool;
	const struct rg_server *server;
	struct rg_broker_settings settings;
	struct rg_channel job;
	struct rg_fields call;
	struct rg_authority authority;
	struct rg_wrapper wrapper;
	struct rg_invocation invocation; /* without a subcommand for `decide` */

	/* A call may take two decisions. The second finds this work done. */
	bool taken[RG_BROKER_STEPS];
	bool has_fetched; /* any git objects */
	bool has_backend; /* that is initialised */

	/* The rest is set once a rule allows the job. */
	const struct rg_target *target;
	struct rg_list job_variables; /* their names */
	struct rg_sandbox sandbox;
	struct rg_sources sources;
	struct rg_pairs variable_files; /* name, hash */
	struct rg_place *settled;	/* the commit's backend */
	struct rg_providers providers;
	struct rg_pairs secrets; /* the role's secret-env */
	const struct rg_memfile *shared_plan;

	/* The plan that the job has brought. */
	struct rg_folder plan_folder; /* as plugins see it */
	struct rg_saved_plan saved;
	struct rg_sources planned;
	struct rg_bytes generated; /* a bundle */

	const char *claim; /* the file that says that the digest is used, until Terraform starts */
	pid_t pid;
};

/* A step of the decision, or a part of one. It objects, or with an error it could not tell. */
typedef rg_error rg_monitor_step(struct rg_monitor *monitor, struct rg_evaluation *evaluation);
RG_PRINTF(2, 3)
void rg_evaluation_object(struct rg_evaluation *evaluation, const char *format, ...);

/* For one that did not load. The job gets only the error that this returns. */
RG_MUST_USE rg_error rg_monitor_log_errors(const struct rg_monitor *monitor, struct rg_pool *pool,
					   const struct rg_config *config);
/* With `env` or secret-env. */
RG_MUST_USE bool rg_monitor_sets(const struct rg_monitor *monitor, const char *variable);
/* A variable that is set keeps its value, so the broker's own wins. False if this one was. */
bool rg_variable_add(struct rg_pool *pool, struct rg_pairs *to, const struct rg_pair *variable);
void rg_variables_add(struct rg_pool *pool, struct rg_pairs *to, const struct rg_pairs *from);

/* job.c: what the monitor asks of the job. */
RG_MUST_USE struct rg_fields rg_question_new(const struct rg_monitor *monitor, const char *subject);
RG_MUST_USE rg_error rg_job_tell(struct rg_monitor *monitor, const struct rg_fields *question);
RG_MUST_USE rg_error rg_job_ask(struct rg_monitor *monitor, const struct rg_fields *question,
				struct rg_fields *answer);
RG_MUST_USE rg_error rg_job_ask_bytes(struct rg_monitor *monitor, const struct rg_fields *question,
				      size_t limit, struct rg_bytes *answer);
rg_monitor_step rg_job_take_variables;
rg_monitor_step rg_job_take_files;

/* identity.c: the broker's own tokens. These two are as in struct rg_authority. */
RG_MUST_USE rg_error rg_identity_mint(const void *context, struct rg_pool *pool,
				      enum rg_phase phase, const struct rg_facts *facts,
				      const char *audience, const char **token);
RG_MUST_USE rg_error rg_identity_sign_seal(void *context, struct rg_seal *seal);
/* False unless one of our keys vouches for that very text. */
RG_MUST_USE bool rg_identity_open_seal(const struct rg_monitor *monitor, const char *token,
				       struct rg_bytes body, struct rg_seal *seal);

/* rules.c: the configuration as it is now. */
rg_monitor_step rg_present_rules_confirm;
/* If they do not load, or `deny start` holds for the job, interrupts the call and says why. */
RG_MUST_USE rg_error rg_present_rules_check_renewal(const void *context, struct rg_pool *pool,
						    const struct rg_facts *job);

/* commit.c */
rg_monitor_step rg_commit_check_out;

/* workspace.c: makes it ready for Terraform. */
rg_monitor_step rg_workspace_choose_program;
rg_monitor_step rg_workspace_take;
rg_monitor_step rg_workspace_prepare;
rg_monitor_step rg_workspace_download;
rg_monitor_step rg_workspace_read_secrets;
/* With the role. False after saying why. */
RG_MUST_USE bool rg_workspace_connect(struct rg_monitor *monitor, struct rg_admission *admission);
/* Where a sandbox sees the folder. NULL unless the name is a plain path or ".". */
RG_MUST_USE const char *rg_checkout_path(struct rg_pool *pool, const char *directory);
/* A step's task, with what every step needs to know of the call. */
RG_MUST_USE struct rg_task rg_workspace_task(const struct rg_monitor *monitor, const char *step,
					     unsigned access);
/* The task of running Terraform in its folder. */
RG_MUST_USE struct rg_task rg_workspace_run_task(const struct rg_monitor *monitor,
						 const struct rg_process *process, unsigned access);
/* Runs a step with these bytes as its file, and takes over its objections. */
RG_MUST_USE rg_error rg_workspace_ask(struct rg_monitor *monitor, struct rg_evaluation *evaluation,
				      struct rg_task *task, struct rg_bytes file,
				      struct rg_fields *answer);

/* plan.c: the encrypted plan. */
rg_monitor_step rg_encrypted_plan_open;
rg_monitor_step rg_encrypted_plan_compare_tree;
rg_monitor_step rg_encrypted_plan_restore;
/* As read_plan in struct rg_site. */
RG_MUST_USE rg_error rg_encrypted_plan_make(struct rg_monitor *monitor, struct rg_saved_plan *saved,
					    struct rg_file *file);

/* The monitor's sources as the plan holds them, and their arguments as an approver sees them. */
RG_MUST_USE struct rg_bytes rg_sources_encode(const struct rg_monitor *monitor);
RG_MUST_USE struct rg_list rg_sources_label(const struct rg_monitor *monitor);

/* approval.c */
/* Puts the job's approvals where the approval plugin looks. */
RG_MUST_USE rg_error rg_approvals_lay_out(const struct rg_monitor *monitor,
					  const struct rg_bundle *delivery);
rg_monitor_step rg_approvals_claim;
extern const struct rg_surgery_site rg_broker_surgery_site;

/* site.c */
extern const struct rg_site rg_broker_site;

#endif
