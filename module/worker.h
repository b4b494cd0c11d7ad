/*
 * Stops a GitHub job. A hook's exit status does not: steps marked `if: always()` and actions' pre
 * steps would still run, with the job's secrets (actions/runner#2811).
 */
#ifndef RG_WORKER_H
#define RG_WORKER_H

/* Ends the nearest Runner.Worker among this process's ancestors, if there is one. */
void rg_worker_stop(void);

#endif
