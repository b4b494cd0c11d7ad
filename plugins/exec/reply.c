/* The program's reply: lines of pass, deny, error and warn, and its exit status. */
#include <string.h>

#include "loader/base/text.h"
#include "plugins/common/facts.h"
#include "plugins/exec/exec.h"

#define MAX_SHOWN 100 /* of each word */
#define MAX_ERROR_LINES 20

enum {
	DENY,
	ERROR,
	WARN,
	WORDS
};

static const struct {
	const char *name;
	rg_verdict verdict;
} words[WORDS] = {
	[DENY] = { "deny", RG_DENY },
	[ERROR] = { "error", RG_ERROR },
	[WARN] = { "warn", RG_PASS },
};

struct reply {
	struct rg_call *call;
	struct rg_pool *pool;
	const char *name; /* the program's, without its folder */
	bool verbose;	  /* what it did not mean for the job's log may be shown */
	size_t counts[WORDS];
	bool passed;
};

/* A stack trace can hold the program's own secrets, and a job's log can be public. */
static bool is_verbose(struct rg_call *call)
{
	return call->number(call, "stderr") == 1 || rg_call_is_simulated(call);
}

/* False if the line starts with none of the words. */
static bool report_line(struct reply *reply, const char *line)
{
	for (size_t i = 0; i < WORDS; i++) {
		const char *text = rg_text_after(line, words[i].name);

		if (!text || (*text && !strchr(RG_BLANKS, *text)))
			continue;
		text += strspn(text, RG_BLANKS);
		if (++reply->counts[i] <= MAX_SHOWN)
			reply->call->say(reply->call, words[i].verdict, "%s: %s", reply->name,
					 *text ? text : "gave no reason");
		return true;
	}
	return false;
}

/* Returns the first violation of the protocol. A line that is not understood may be a refusal. */
static const char *read_lines(struct reply *reply, const char *output)
{
	struct rg_list lines = { 0 };
	const char *violation = NULL;

	rg_list_split(reply->pool, &lines, output, '\n');
	for (size_t i = 0; i < lines.count; i++) {
		const char *line = rg_text_trim(reply->pool, lines.at[i]);

		if (!*line)
			continue;
		if (reply->passed && !violation)
			violation = "went on after `pass`, which must be its last line";
		if (rg_text_is(line, "pass"))
			reply->passed = true;
		else if (!report_line(reply, line) && !violation)
			violation = rg_pool_format(
				reply->pool,
				"printed a line that is not `pass`, `deny TEXT`, `error TEXT` or "
				"`warn TEXT` (line %zu%s%.200s); print the rest to standard error",
				i + 1, reply->verbose ? ": " : "", reply->verbose ? line : "");
	}
	for (size_t i = 0; i < WORDS; i++)
		if (reply->counts[i] > MAX_SHOWN)
			reply->call->say(reply->call, words[i].verdict, "%s: and %zu more",
					 reply->name, reply->counts[i] - MAX_SHOWN);
	return violation;
}

/* NULL if it kept to the protocol. One that has refused may exit with any status. */
static rg_error check_protocol(struct reply *reply, const struct rg_program_result *ended)
{
	const char *output = rg_memfile_text(reply->pool, &ended->output);
	const char *violation;

	if (strlen(output) != ended->output_size)
		return rg_error_of("printed a NUL byte; its answer must be text");
	violation = read_lines(reply, output);
	if (reply->counts[DENY] + reply->counts[ERROR] > 0)
		return rg_error_of(violation);
	if (ended->status != 0)
		return rg_error_new(reply->pool, "exited with status %d", ended->status);
	if (violation || reply->passed)
		return rg_error_of(violation);
	return rg_error_of("exited without a verdict; to let the job go on, it must print `pass`");
}

/* After a fault they are reasons, so that whoever reads only those still sees them. */
static void show_errors(const struct reply *reply, const struct rg_program_result *ended,
			bool fault)
{
	const char *errors = rg_text_trim(reply->pool, ended->errors);
	struct rg_call *call = reply->call;
	struct rg_list lines = { 0 };

	if (*errors && fault && !reply->verbose)
		call->say(call, RG_ERROR,
			  "to see its standard error, use `runnergate explain` or add stderr=yes");
	if (!*errors || !reply->verbose)
		return;
	rg_list_split(reply->pool, &lines, errors, '\n');
	for (size_t i = lines.count > MAX_ERROR_LINES ? lines.count - MAX_ERROR_LINES : 0;
	     i < lines.count; i++)
		call->say(call, fault ? RG_ERROR : RG_PASS, "| %s", lines.at[i]);
}

rg_verdict rg_exec_read_reply(struct rg_call *call, struct rg_pool *pool,
			      const struct rg_program_result *ended)
{
	struct reply reply = { .call = call,
			       .pool = pool,
			       .name = basename(call->option(call, "program", 0)),
			       .verbose = is_verbose(call) };
	rg_error violation = ended->problem ? RG_OK : check_protocol(&reply, ended);
	const bool fault = ended->problem || violation;

	if (ended->problem)
		call->say(call, RG_ERROR, "%s", rg_error_text(ended->problem));
	if (violation)
		call->say(call, RG_ERROR, "%s %s", reply.name, rg_error_text(violation));
	show_errors(&reply, ended, fault);
	if (reply.counts[DENY] > 0)
		return RG_DENY;
	return !fault && reply.passed && reply.counts[ERROR] == 0 ? RG_PASS : RG_ERROR;
}
