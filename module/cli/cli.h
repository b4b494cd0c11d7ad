/* The commands, and what they share: their arguments, their flags and their usage message. */
#ifndef RG_CLI_CLI_H
#define RG_CLI_CLI_H

#include "loader/base/list.h"

struct rg_cli {
	struct rg_pool *pool;
	const char *config; /* the folder */
	struct rg_pairs variables;
	const char *command;
	const char *usage; /* what may follow the command */
	char **arguments;  /* those that follow it, ending with NULL */
};

/* Exactly one of `value` and `given` is set. The array ends with { 0 }. */
struct rg_flag {
	const char *name;
	const char **value;
	bool *given;
};

/* Takes the flags, --config among them, and one operand if `operand` is not NULL. */
RG_MUST_USE bool rg_cli_parse(struct rg_cli *cli, const struct rg_flag *flags,
			      const char **operand);
/* For a command that has flags, and any number of files, of which "-" may be one. */
RG_MUST_USE bool rg_cli_parse_files(struct rg_cli *cli, const struct rg_flag *flags,
				    struct rg_list *paths);
/* Consumes the next argument if it is this flag, as "--name VALUE" or "--name=VALUE". */
RG_MUST_USE bool rg_cli_take_value(struct rg_cli *cli, const char *name, const char **value);
/* Prints the problem and the command's usage. Returns the exit status for that. */
int rg_cli_misuse(const struct rg_cli *cli, const char *format, ...) RG_PRINTF(2, 3);

/* Prints the problem, and returns the status. */
int rg_cli_fail(rg_error problem, int status);

struct rg_config;
/* Says what is wrong, if anything is. */
RG_MUST_USE bool rg_cli_load(const struct rg_cli *cli, struct rg_config *config);

/*
 * Moves the environment into `variables`. No library then obeys the job, and no child finds its
 * tokens in our /proc entry.
 */
void rg_cli_take_environment(struct rg_cli *cli);

struct rg_seal;
/* For --issuer, which may be absent. Returns an exit status, and has said what is wrong. */
RG_MUST_USE int rg_cli_verify_seal(const struct rg_cli *cli, const char *issuer,
				   const struct rg_seal *seal);

/* Each command returns the exit status. */
int rg_command_approve(struct rg_cli *cli);
int rg_command_audit(struct rg_cli *cli);
int rg_command_broker(struct rg_cli *cli);
int rg_command_check(struct rg_cli *cli);
int rg_command_decide(struct rg_cli *cli);
int rg_command_diff(struct rg_cli *cli);
int rg_command_doctor(struct rg_cli *cli);
int rg_command_drift(struct rg_cli *cli);
int rg_command_explain(struct rg_cli *cli);
int rg_command_export(struct rg_cli *cli);
int rg_command_hook(struct rg_cli *cli);
int rg_command_init(struct rg_cli *cli);
int rg_command_plugins(struct rg_cli *cli);
int rg_command_refresh(struct rg_cli *cli);
int rg_command_run(struct rg_cli *cli);
int rg_command_show(struct rg_cli *cli);
int rg_command_test(struct rg_cli *cli);

#endif
