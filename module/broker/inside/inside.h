/*
 * What runs in a sandbox: the supervisor, and the steps that parse or walk a job's files. There are
 * no keys here, and no job's code runs in a step's sandbox.
 */
#ifndef RG_BROKER_INSIDE_H
#define RG_BROKER_INSIDE_H

#include <sys/stat.h>

#include "loader/base/program.h"
#include "module/broker/bundle.h"
#include "module/broker/sandbox.h"
#include "module/terraform/invocation.h"

_Noreturn void rg_supervisor_main(struct rg_pool *pool);

/* An answer's "objection" refuses the call. An error means that the step could not do its work. */
struct rg_step {
	struct rg_pool *pool;
	struct rg_fields task;
	struct rg_memfile file;
	struct rg_fields answer;
};

typedef rg_error rg_step_function(struct rg_step *step);

rg_step_function rg_step_check_out;
rg_step_function rg_step_find_lacking;
rg_step_function rg_step_store_pack;
rg_step_function rg_step_store_large_file;

rg_step_function rg_step_prepare;
rg_step_function rg_step_empty;
rg_step_function rg_step_describe_plan;
rg_step_function rg_step_find_sensitive;
rg_step_function rg_step_collect;
rg_step_function rg_step_restore;

rg_step_function rg_step_link_providers;
rg_step_function rg_step_inspect;
rg_step_function rg_step_read_lock;
rg_step_function rg_step_cache_providers;

/* Where the steps keep the lock file as the commit or the plan has it, and mark the time. */
#define RG_FIRST_LOCK RG_WORKSPACE "/lock"
#define RG_MARK RG_WORKSPACE "/mark"

/* What the steps share. */
RG_PRINTF(2, 3) void rg_step_object(struct rg_step *step, const char *format, ...);
/* A name in the task's Terraform folder. */
RG_MUST_USE const char *rg_step_path(const struct rg_step *step, const char *name);
RG_MUST_USE bool rg_step_read_call(const struct rg_step *step, const char *field,
				   struct rg_invocation *invocation);
/* From the step's file. Without one it is empty. */
RG_MUST_USE bool rg_step_read_bundle(const struct rg_step *step, struct rg_bundle *bundle);
/* To the checkout, in place of any file of that name. */
RG_MUST_USE rg_error rg_step_add_file(struct rg_step *step, const struct rg_member *file);
/* All of one file to another. Sets errno. */
RG_MUST_USE bool rg_step_copy(int from, int to);
/* Runs a program of the system, which must succeed. `output` may be NULL. */
RG_MUST_USE rg_error rg_step_run(const struct rg_step *step, struct rg_program program,
				 struct rg_file *output);

typedef void rg_tree_visitor(void *context, const char *path, const struct stat *status);
/* Visits all that is at or below the path, and follows no link. False if some could not be seen. */
RG_MUST_USE bool rg_tree_walk(const char *root, rg_tree_visitor *visit, void *context);
/* In bytes, or INT64_MAX if some of it is hidden. */
RG_MUST_USE int64_t rg_tree_size(const char *root);

#endif
