"""Prints each case's median time and peak memory, and fails if a target is missed."""

import pathlib
import statistics
import subprocess
import sys
import tempfile
import time

from support import sandbox
from support.gate import RULES, Gate
from support.github import GitHub, Job
from support.server import Server

ROOT = pathlib.Path(__file__).resolve().parents[2]


def measure(name, command, runs, **how):
    """Returns milliseconds and megabytes. The peak is that of the largest process in the tree."""
    how.update(check=True, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    report = subprocess.run(["/usr/bin/time", "-f", "%M", *command], **how).stderr
    peak = int(report.split()[-1]) * 1024 / 1e6
    times = []
    for _ in range(runs):
        started = time.perf_counter()
        subprocess.run(command, **how)
        times.append((time.perf_counter() - started) * 1000)
    print(f"{name:58} {statistics.median(times):8.1f} ms {peak:7.1f} MB", flush=True)
    return statistics.median(times), peak


def decisions(gate):
    """Yields each target, and whether it was met."""
    decide = gate.command("decide", "--action", "plan", "--target", "prod")
    env = gate.variables(Job(), {"TOKEN": gate.github.mint(Job())})
    gate.write("rules", "\n".join(line for line in RULES.splitlines() if "-role" not in line))
    gate.stack(oidc="jwks=keys.json token=env:TOKEN", issue="aws")
    _, peak = measure("decide, local keys and token", decide, 200, env=env)
    yield "decide peaks under 10 MB", peak < 10
    gate.stack(oidc="cache=cache", issue="aws")
    measure("decide, cached keys, token from loopback HTTP", decide, 100, env=env)


def summaries(gate):
    """The sample plans open only in the version that made them."""
    plans = ROOT.parent / "shared/data/plans"
    if not plans.exists():
        print("skipped for want of ../shared/data: show")
        return
    ours = {}
    for size in (100, 1000, 10000):
        plan = plans / f"terraform-1.15.5-{size}.tfplan"
        ours[size] = measure(f"show, {size} resources", gate.command("show", plan), 50)
    yield "show peaks under 64 MB", ours[10000][1] < 64
    yield "show grows linearly from 1,000", ours[10000][0] < 10 * ours[1000][0]
    terraform = ROOT / "build/tools/terraform-1.15.5/bin/terraform"
    if terraform.exists():
        command = [terraform, "show", "-json", plan]
        how = {"env": gate.environment, "cwd": gate.cwd}
        ratio = measure("terraform show -json, 10000", command, 5, **how)[0] / ours[10000][0]
        yield f"show is at least 50 times faster than terraform's: {ratio:.0f} times", ratio >= 50


def main(build):
    with tempfile.TemporaryDirectory() as name, GitHub() as github, Server() as proxy:
        folder = pathlib.Path(name).resolve()
        sandbox.copy_build(build, folder / "lib")
        gate = Gate(folder / "lib", folder, github, sandbox.environment(folder, proxy.url))
        measure("true", ["true"], 200)
        targets = [*decisions(gate), *summaries(gate)]
    for target, met in targets:
        print("met:" if met else "MISSED:", target)
    sys.exit(not all(met for _, met in targets))


main(pathlib.Path(sys.argv[1]))
