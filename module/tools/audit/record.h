/* What `audit` takes from a record. It builds no tree, which would take most of its time. */
#ifndef RG_TOOLS_AUDIT_RECORD_H
#define RG_TOOLS_AUDIT_RECORD_H

#include <stdbool.h>

#include "module/tools/audit/lines.h"

enum rg_member {
	RG_MEMBER_VERSION,
	RG_MEMBER_TIME, /* always as 2027-01-15T18:00:00Z, so two of them compare as text */
	RG_MEMBER_DECISION,
	RG_MEMBER_ENFORCED,
	RG_MEMBER_COMMAND,
	RG_MEMBER_STAGE,
	RG_MEMBER_EXIT_CODE,
	RG_MEMBER_ACTION,
	RG_MEMBER_TARGET,
	RG_MEMBER_DIRECTORY,
	RG_MEMBER_WORKSPACE,
	RG_MEMBER_RULE,
	RG_MEMBER_RULE_NAME,
	RG_MEMBER_CONFIG,
	RG_MEMBER_HOST,
	RG_MEMBER_RUNNER,
	RG_MEMBER_JTI,
	RG_MEMBER_REASONS,
	RG_MEMBER_BROKER,
	RG_MEMBER_SEQUENCE,
	RG_MEMBER_PREVIOUS,
	RG_MEMBER_SIGNATURE,
	RG_MEMBER_PLAN, /* each action, and then its count */
	RG_MEMBER_JOB,
	RG_MEMBER_REPOSITORY,
	RG_MEMBER_ACTOR,
	RG_MEMBER_EVENT,
	RG_MEMBER_ORIGIN,
	RG_MEMBER_BRANCH,
	RG_MEMBER_ENVIRONMENT,
	RG_MEMBER_WORKFLOW,
	RG_MEMBER_COMMIT,
	RG_MEMBER_RUN_ID,
	RG_MEMBER_RUN_ATTEMPT,
	RG_MEMBER_SEAL,
	RG_MEMBER_DIGEST,
	RG_MEMBER_APPROVAL,
	RG_MEMBER_APPROVERS,
	RG_MEMBER_TICKETS,
	RG_MEMBER_SURGERY,
	RG_MEMBER_SUBCOMMAND,
	RG_MEMBER_ADDRESSES,
	RG_MEMBERS, /* and in rg_members, the record itself */
};

extern const struct rg_member_info {
	const char *name;
	enum rg_member parent;
} rg_members[RG_MEMBERS];

/* A string, number or boolean as text, or an array of them. */
struct rg_member_values {
	const char *first; /* NULL if there is none; each other one follows a NUL */
	size_t count;
};

struct rg_record {
	const struct rg_log_line *line;
	struct rg_member_values members[RG_MEMBERS];
};

/* NULL if the member is absent or null. */
RG_MUST_USE static inline const char *rg_record_text(const struct rg_record *record,
						     enum rg_member member)
{
	return record->members[member].first;
}

RG_MUST_USE bool rg_record_has(const struct rg_record *record, enum rg_member member,
			       const char *text);

struct rg_record_parser;

RG_MUST_USE struct rg_record_parser *rg_record_parser_new(struct rg_pool *pool);
/* The record is valid until the next call. An error says what the line is, and never quotes it. */
RG_MUST_USE rg_error rg_record_parse(struct rg_record_parser *parser,
				     const struct rg_log_line *line, struct rg_record *record);

#endif
