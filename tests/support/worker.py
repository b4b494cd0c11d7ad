"""A stand-in for Runner.Worker: `worker.py REPORT MODE COMMAND...` runs COMMAND as the hook.

As in the real one, a failed hook does not keep an `if: always()` step from running. SIGTERM does,
and it cancels the hook with SIGINT. In the mode "deaf" it ignores SIGTERM.
"""

import json
import pathlib
import signal
import subprocess
import sys
import types

NAME = "Runner.Worker"


def command(report, hook, mode="real"):
    return [sys.executable, __file__, str(report), mode, *map(str, hook)]


def run(folder, hook, environment, mode="real"):
    """Returns the hook's output and status, and whether a later step would have run."""
    report = folder / "worker.json"
    report.unlink(missing_ok=True)
    done = subprocess.run(
        command(report, hook, mode),
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        timeout=120,
    )
    killed = done.returncode == -signal.SIGKILL
    result = {"always_ran": False} if killed else json.loads(report.read_text())
    return types.SimpleNamespace(output=done.stdout.decode(), worker=done.returncode, **result)


def main(report, mode, *hook):
    pathlib.Path("/proc/self/comm").write_text(NAME)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # under a shell's `&` it is ignored
    events = {signal.SIGTERM, signal.SIGCHLD}
    signal.pthread_sigmask(signal.SIG_BLOCK, events)
    step = subprocess.Popen(hook, preexec_fn=lambda: signal.pthread_sigmask(signal.SIG_SETMASK, []))
    shutting_down = False
    while step.poll() is None:
        if signal.sigwait(events) == signal.SIGTERM and mode != "deaf" and not shutting_down:
            shutting_down = True
            step.send_signal(signal.SIGINT)
    result = {"status": step.returncode, "always_ran": not shutting_down}
    pathlib.Path(report).write_text(json.dumps(result))


if __name__ == "__main__":
    main(*sys.argv[1:])
