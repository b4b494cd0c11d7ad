"""Takes Terraform's place, to show what the wrapper hands over: prints it all as JSON."""

import json
import os
import pathlib
import select
import signal
import sys


def count_signals():
    """Lists the signals that arrive until standard input ends."""
    seen = []

    def note(number, _):
        seen.append(number)
        os.write(1, b"got one\n")

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
        signal.signal(number, note)
    os.write(1, b"ready\n")
    # Python runs a handler only between calls, so a single blocking read could put it off for ever.
    while not select.select([sys.stdin], [], [], 0.01)[0]:
        pass
    return seen


def main():
    if sys.argv[1:] == ["version", "-json"] and pathlib.Path(sys.argv[0] + ".version").exists():
        print(pathlib.Path(sys.argv[0] + ".version").read_text())
        return
    if sys.argv[1:] == ["state", "pull"] and "RECORDER_STATE" in os.environ:
        print(os.environ["RECORDER_STATE"])
        return
    entries = pathlib.Path("/proc/self/environ").read_bytes().decode().split("\0")
    report = {"argv": sys.argv[1:], "env": dict(entry.split("=", 1) for entry in entries if entry)}
    report["parent_env"] = pathlib.Path(f"/proc/{os.getppid()}/environ").read_text()
    report["fds"] = sorted(os.listdir("/proc/self/fd"))
    if "LENDER_FILE" in os.environ:
        config = pathlib.Path(os.environ["LENDER_FILE"]).read_text()
        report["lent"] = pathlib.Path(config.removeprefix("key=")).read_text()
    if "RECORDER_WAIT" in os.environ:
        report["signals"] = count_signals()
    print(json.dumps(report))
    status = int(os.environ.get("RECORDER_STATUS", 0))
    if status < 0:
        os.kill(os.getpid(), -status)
    sys.exit(status)


main()
