"""The pre-job hook and its shim. Each test puts a stand-in worker above the hook."""

import re
import signal

import pytest

from support import needs, sandbox, worker
from support.github import TOKEN, Job, fork
from support.server import HANG

EXPOSED = fork("pull_request_target")


def hook(gate, job, *arguments, mode="real", under=()):
    command = [*under, *gate.command("hook", "github", *arguments)]
    return worker.run(gate.folder, command, gate.variables(job), mode)


def shim(gate, job, shell="bash", mode="real", **settings):
    script = sandbox.write_shim(gate.home, gate.config, gate.folder / "hook.sh", **settings)
    return worker.run(gate.folder, [shell, "-e", script], gate.variables(job), mode)


def commands(output):
    """The workflow commands that a runner would find, in either syntax."""
    found = []
    for line in re.split("\r\n|\r|\n", output):
        match = re.match(r"::([^ :]+).*?::", line.lstrip()) or re.search(r"##\[([^ \]]+)", line)
        found += [match[1]] if match else []
    return found


@pytest.fixture(params=["binary", "bash", "sh"])
def start(request, gate):
    if request.param == "binary":
        return lambda job, **more: hook(gate, job, **more)
    return lambda job, **more: shim(gate, job, request.param, **more)


@pytest.mark.parametrize("job", [Job(), fork()], ids=["main", "fork without secrets"])
def test_allowed_job_goes_on(start, job):
    result = start(job)
    assert (result.status, result.always_ran, commands(result.output)) == (0, True, [])
    assert "allowed: start for acme/network" in result.output


def test_fork_with_secrets_is_stopped_before_any_step(gate, start):
    result = start(EXPOSED)
    assert (result.status, result.always_ran, result.worker) == (77, False, 0)
    assert commands(result.output) == ["error"]
    assert re.search("^::error title=.*denied: start.*%0A.*secrets", result.output, re.M)
    assert gate.records()[0]["enforced"] is True


def test_bad_configuration_stops_the_job(gate, start):
    gate.stack(f"authorize optional {gate.plugin('quitter')}")
    result = start(Job())
    assert (result.status, result.always_ran) == (78, False) and "stack:5" in result.output


def test_worker_that_ignores_sigterm_is_killed(gate):
    assert hook(gate, EXPOSED, mode="deaf").worker == -signal.SIGKILL


def test_only_the_nearest_worker_is_ended_however_far_up(gate):
    report = gate.folder / "inner.json"
    script = sandbox.write_shim(gate.home, gate.config, gate.folder / "hook.sh")
    between = gate.folder / "a) R 1 (b"
    between.symlink_to("/usr/bin/timeout")
    inner = worker.command(report, [between, "100", "bash", "-e", script])
    assert worker.run(gate.folder, inner, gate.variables(EXPOSED)).always_ran
    assert '"always_ran": false' in report.read_text()


def test_without_a_worker_in_sight_it_only_fails(gate):
    needs.namespaces()
    hidden = ["unshare", "--pid", "--fork", "--mount-proc", "timeout", "100"]
    result = hook(gate, EXPOSED, under=hidden)
    assert (result.status, result.always_ran) == (77, True)
    script = sandbox.write_shim(gate.home, gate.config, gate.folder / "hook.sh", program="/absent")
    result = worker.run(gate.folder, [*hidden, "bash", "-e", script], gate.variables(EXPOSED))
    assert (result.status, result.always_ran) == (127, True)


def test_report_only_logs_and_lets_it_run(gate):
    result = shim(gate, EXPOSED, name="github-report-only.sh")
    assert (result.status, result.always_ran, commands(result.output)) == (0, True, ["warning"])
    (record,) = gate.records()
    assert (record["decision"], record["enforced"]) == ("deny", False)
    gate.write("rules", "nonsense")
    assert hook(gate, Job(), "--report-only").status == 0


@pytest.mark.parametrize("shell", ["bash", "sh"])
@pytest.mark.parametrize("body", [None, "", "kill -KILL $$", "exit 75", "exit 64"])
def test_shim_stops_the_job_when_runnergate_cannot(gate, shell, body):
    program = gate.folder / "broken"
    if body is not None:
        program.write_text(body and f"#!/bin/sh\n{body}\n")
        program.chmod(0o755)
    result = shim(gate, Job(), shell, program=program)
    assert result.status != 0 and not result.always_ran and result.worker == 0
    result = shim(gate, Job(), shell, program=program, name="github-report-only.sh")
    assert (result.status, result.always_ran, commands(result.output)) == (0, True, ["warning"])


def test_shim_kills_a_worker_that_ignores_sigterm(gate):
    assert shim(gate, Job(), mode="deaf", program="/absent").worker == -signal.SIGKILL


def test_deadline_covers_the_whole_hook_and_is_recorded(gate, github):
    github.script[TOKEN] = [HANG]
    gate.stack(oidc="jwks=keys.json timeout=1h")
    result = hook(gate, Job(), "--timeout", "2s")
    assert (result.status, result.always_ran) == (75, False) and "timed out" in result.output
    assert gate.records()[0]["decision"] == "error"


@pytest.mark.parametrize("phase, deed", [("authorize", "do"), ("audit", "do"), ("audit", "load")])
def test_deadline_beats_any_plugin(gate, phase, deed):
    gate.stack(gate.probe(phase, options=f"{deed}=hang timeout=1h"))
    result = hook(gate, Job(), "--timeout=2s")
    assert not result.always_ran and "timed out" in result.output


@pytest.mark.parametrize("arguments", [[], ["--report-only"]])
@pytest.mark.parametrize(
    "text",
    [
        "x\n::stop-commands::y",
        "x\r::add-mask::y",
        "\u2028\u0085::notice::y",
        "x##[set-env name=A;]y",
        "x%0A::notice::y%0D",
        "\n" * 5000 + "##[group]",
    ],
    ids=["LF", "CR", "unicode", "legacy", "escaped", "long"],
)
def test_forks_text_never_becomes_a_command(gate, text, arguments):
    job = fork(private=True, head_ref=text, actor=text, workflow_ref=text)
    gate.write("rules.d/x.rules", "allow start {\nrepository acme/*\norigin fork\nworkflow x\n}")
    output = hook(gate, job, *arguments).output
    assert commands(output) == ["warning" if arguments else "error"]
    annotation = output.splitlines()[-1]
    assert "##[" not in output and "%0A::" not in annotation and "%0D" not in annotation
    assert len(annotation) < 4096
