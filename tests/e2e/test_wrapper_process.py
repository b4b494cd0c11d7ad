"""The wrapper's child: its environment, its signals and its exit status."""

import json
import os
import pty
import signal
import subprocess

import pytest

from support.gate import RULES
from support.github import Job, fork

KEPT = ["SSH_AUTH_SOCK", "TF_TOKEN_example_com", "GIT_CONFIG_COUNT", "TF_VAR_x", "GITHUB_TOKEN"]
REMOVED = [
    *("ACTIONS_RUNTIME_TOKEN", "TF_REATTACH_PROVIDERS", "TF_ENCRYPTION", "TF_LOG_PATH"),
    *("LD_LIBRARY_PATH", "BASH_ENV", "BASH_FUNC_ls%%", "NODE_OPTIONS", "COMP_LINE", "LENDER_OLD"),
]
EVERYTHING = dict.fromkeys(KEPT + REMOVED, "x")


@pytest.fixture(autouse=True)
def recorder(gate):
    gate.install_recorder()


def test_environment(gate):
    report = gate.recorded("plan", env=EVERYTHING)
    assert set(EVERYTHING) & set(report.env) == set(KEPT)
    assert not [name for name in report.env if name.startswith("ACTIONS_")]
    assert (report.env["TF_IN_AUTOMATION"], report.env["TF_INPUT"]) == ("1", "0")
    assert "is not given TF_REATTACH_PROVIDERS, TF_ENCRYPTION, TF_LOG_PATH, LD_" in report.stderr
    assert "ACTIONS_" not in report.parent_env


def test_keep_env(gate):
    gate.write("rules", RULES.replace("backend ", "keep-env TF_ENC* COMP_LINE LENDER_*\nbackend "))
    env = gate.recorded("plan", env={**EVERYTHING, "LENDER_ROLE": "old"}).env
    assert set(REMOVED) & set(env) == {"TF_ENCRYPTION", "LENDER_OLD"}
    assert env["LENDER_ROLE"] == "planner"


def test_fork_gets_only_the_allow_list(gate):
    env = gate.recorded("validate", job=fork(), env=EVERYTHING).env
    assert not set(EVERYTHING) & set(env) and "GITHUB_REF" not in env
    assert {"PATH", "HOME", "TF_CLI_CONFIG_FILE", "HTTPS_PROXY"} <= set(env)


def test_credential_files_live_in_memory_and_are_not_inherited(gate):
    report = gate.recorded("plan")
    assert report.lent == "lent-secret" and report.env["LENDER_FILE"].startswith("/proc/")
    assert report.fds == ["0", "1", "2", "3"]  # the last is the listing's own


def test_input_stays_on_at_a_terminal(gate):
    ours, theirs = pty.openpty()
    with open(ours), open(theirs) as terminal:
        assert "TF_INPUT" not in gate.recorded("plan", stdin=terminal).env


@pytest.mark.parametrize(
    "command, status, expected",
    [
        ("plan -detailed-exitcode", 0, 0),
        ("plan -detailed-exitcode", 1, 1),
        ("plan -detailed-exitcode", 2, 2),
        ("plan -detailed-exitcode", -signal.SIGKILL, 1),
        ("plan", 2, 1),
        ("fmt -check", 3, 3),
    ],
)
def test_exit_status(gate, command, status, expected):
    env = {"RECORDER_STATUS": str(status)}
    assert gate.run("terraform", *command.split(), job=Job(), env=env).returncode == expected


@pytest.mark.parametrize("first", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT])
def test_any_number_of_signals_is_one_interrupt(gate, first):
    with subprocess.Popen(
        gate.command("terraform", "plan"),
        env=gate.variables(Job(), {"RECORDER_WAIT": "1", "RECORDER_STATUS": "7"}),
        cwd=gate.cwd,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
    ) as wrapper:
        assert wrapper.stdout.readline() == "ready\n"
        os.killpg(wrapper.pid, first)
        assert wrapper.stdout.readline().startswith("got")
        for number in [signal.SIGINT, signal.SIGTERM, signal.SIGQUIT, signal.SIGUSR1] * 5:
            os.killpg(wrapper.pid, number)
        with pytest.raises(subprocess.TimeoutExpired):
            wrapper.wait(0.3)
        wrapper.stdin.close()
        assert json.loads(wrapper.stdout.read())["signals"] == [signal.SIGINT]
    assert wrapper.returncode == 7


def test_real_program_is_the_next_that_is_not_runnergate(gate, folder):
    links = folder / "links"
    links.mkdir()
    (links / "terraform").symlink_to(gate.home / "runnergate")
    (gate.cwd / "terraform").write_text("#!/bin/sh\necho from the checkout")
    (gate.cwd / "terraform").chmod(0o755)
    assert gate.recorded("version", env={"PATH": f"{links}::.:{folder}/bin"}).argv == ["version"]
    assert "not on PATH" in gate.refused("version", env={"PATH": f"{links}:."})


def test_script_that_calls_back_does_not_loop(gate, folder):
    (folder / "bin/terraform").write_text(f'#!/bin/sh\nexec {gate.home}/runnergate terraform "$@"')
    assert "keeps calling runnergate" in gate.refused("version")
