#include "module/terraform/keeper.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "loader/base/clock.h"
#include "module/cli.h"

struct duty {
	const struct rg_renewal *renewal;
	int64_t due;
	bool failing; /* and has said so */
};

/* The old files stay after a failure: they may outlast it, and stopping an apply loses more. */
static void renew(const struct rg_run *run, const struct rg_lent *lent, struct duty *duty)
{
	struct rg_pool pool = { 0 };
	struct rg_report report = { .pool = &pool };
	const struct rg_facts renewed = rg_run_renew(run, duty->renewal->line, &report);

	if (!rg_lent_replace(&pool, lent, &renewed))
		rg_report_error(&report, duty->renewal->line->spot, "%s", strerror(errno));
	for (size_t i = 0; i < report.count && !duty->failing; i++)
		if (report.notes[i].weight == RG_REFUSAL)
			rg_cli_complain(
				"warning: cannot renew the credentials, and will try again: %s",
				rg_note_text(&pool, &report.notes[i], ""));
	duty->failing = report.refusals > 0;
	duty->due = rg_clock_deadline(duty->renewal->interval, RG_NEVER);
	rg_pool_release(&pool);
}

static _Noreturn void keep(struct rg_pool *pool, const struct rg_run *run,
			   const struct rg_lent *lent)
{
	struct duty *duties = rg_pool_alloc(pool, run->renewal_count, sizeof(*duties));

	for (size_t i = 0; i < run->renewal_count; i++)
		duties[i] = (struct duty){
			.renewal = &run->renewals[i],
			.due = rg_clock_deadline(run->renewals[i].interval, RG_NEVER),
		};
	for (;;) {
		struct duty *next = duties;
		struct timespec span;

		for (size_t i = 1; i < run->renewal_count; i++)
			next = duties[i].due < next->due ? &duties[i] : next;
		span = rg_clock_span(next->due - rg_clock_ms());
		nanosleep(&span, NULL);
		renew(run, lent, next);
	}
}

static void stop(void *keeper)
{
	const pid_t pid = *(const pid_t *)keeper;

	kill(pid, SIGKILL);
	waitpid(pid, NULL, 0);
}

bool rg_keeper_start(struct rg_pool *pool, const struct rg_run *run, struct rg_lent *lent)
{
	pid_t *keeper = rg_pool_alloc(pool, 1, sizeof(*keeper));
	const pid_t parent = getpid();
	sigset_t all;

	fflush(NULL);
	*keeper = fork();
	if (*keeper < 0)
		return false;
	if (*keeper > 0) {
		rg_pool_adopt(pool, stop, keeper);
		lent->holder = *keeper;
		return true;
	}
	/* A cancelled Terraform still needs its credentials, to save the state. */
	sigfillset(&all);
	if (sigprocmask(SIG_BLOCK, &all, NULL) != 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 ||
	    getppid() != parent)
		_exit(EXIT_FAILURE);
	lent->holder = getpid();
	keep(pool, run, lent);
}
