"""kill -9, delivered by strace on entry to each system call that changes something, in turn."""

import itertools
import json
import shutil
import subprocess

import pytest

from support import needs, planner
from support.github import Job
from support.pipeline import MAIN, PLAN, SEAL

DRAFTS = ".runnergate-draft-*"
# By pattern, since their names differ between architectures.
REPLACING = ["fchmod", "fsync", "linkat", "/^rename", "/^unlink"]
FORKING = ["clone", "?clone3"]


@pytest.fixture
def strace(gate):
    if subprocess.run([needs.tool("strace"), "-o", "/dev/null", "true"]).returncode != 0:
        pytest.skip("needs the right to trace processes")
    gate.environment["ASAN_OPTIONS"] += ":detect_leaks=0"  # that takes ptrace too
    return Strace(gate)


class Strace:
    def __init__(self, gate):
        self.gate = gate
        self.trace = gate.folder / "trace"

    def run(self, arguments, injection, *flags, under=()):
        strace = ["strace", "-q", "-o", self.trace, "-e", f"inject={injection}", *flags]
        return self.gate.run(*arguments, job=MAIN, under=[*strace, *under])

    def sweep(self, arguments, calls, *flags, prepare=lambda: None):
        """Yields after each killed run. strace counts each kind of call, in each process, apart."""
        for call in calls:
            for number in itertools.count(1):
                prepare()
                injection = f"{call}:signal=KILL:when={number}"
                done = self.run(arguments, injection, "-e", f"trace={call}", *flags)
                if "killed by SIGKILL" not in self.trace.read_text():
                    assert done.returncode == 0, done.stderr
                    break
                assert done.returncode != 0
                yield done


@pytest.fixture
def terraform(gate):
    """Where the stand-in keeps the log as it was when it started."""
    planner.install(gate)
    return gate.folder / "at-start"


def names(folder):
    return {path.name for path in folder.iterdir()}


DECIDE = ["decide", "--action", "start"]
PLANNING = ["terraform", "plan", f"-out={PLAN}"]
APPLYING = ["terraform", "apply", PLAN]


@pytest.mark.parametrize("start", ["cold", "stale"])
def test_cache_is_old_or_new_and_never_torn(gate, github, strace, start):
    gate.stack(oidc="cache=cache")
    assert gate.run("refresh").returncode == 0
    (path,) = (gate.config / "cache").iterdir()
    stale = json.dumps({**json.loads(path.read_text()), "fetched": 1})

    def prepare():
        shutil.rmtree(path.parent, ignore_errors=True)
        if start == "stale":
            path.parent.mkdir()
            path.write_text(stale)

    kills = 0
    for kills, _ in enumerate(strace.sweep(DECIDE, REPLACING, "-f", prepare=prepare), 1):
        assert "crashed (Killed)" in gate.records()[-1]["reasons"][0]
        assert path.read_text() == stale if start == "stale" else not path.exists()
        for draft in path.parent.glob(DRAFTS):
            assert start == "stale" and json.loads(draft.read_text())["keys"] == github.keys
        answer = gate.decide()
        assert (answer.status, answer.warnings) == (0, [])
    assert kills >= 3


def test_nothing_is_allowed_when_the_logs_writer_is_killed(gate, strace):
    calls = ["openat", "flock", "pread64", "write", "close"]
    gate.decide()
    runs = list(strace.sweep(DECIDE, calls, "-f", "-P", gate.log))
    assert [done.returncode for done in runs] == [75] * len(calls)
    # Only a writer that is killed after its write leaves a record, which the next one corrects.
    decisions = [record["decision"] for record in gate.records()]
    assert decisions == ["allow"] * 5 + ["allow", "error", "allow"]


def test_record_that_was_cut_short_does_not_spoil_the_next(gate, strace):
    gate.decide()
    room = ["prlimit", f"--fsize={gate.log.stat().st_size + 100}"]
    done = strace.run(DECIDE, "ftruncate:signal=KILL", "-f", "-e", "trace=ftruncate", under=room)
    assert done.returncode == 75
    assert gate.decide("start", Job(run_id="7")).status == 0
    first, torn, last = gate.log.read_text().splitlines()
    assert len(torn) == 100 and json.loads(first) and json.loads(last)["job"]["run_id"] == "7"


def test_plan_and_seal_are_whole_or_absent_and_never_ahead_of_the_log(gate, strace, terraform):
    made = (gate.folder / "made").read_bytes()
    seen = set()

    def prepare():
        for path in (gate.log, terraform, gate.cwd / PLAN, gate.cwd / SEAL):
            path.unlink(missing_ok=True)

    for _ in strace.sweep(PLANNING, [*REPLACING, *FORKING, "write"], prepare=prepare):
        left = names(gate.cwd) - {"main.tf"}
        seen.add((terraform.exists(), *sorted(left)))
        if terraform.exists():
            assert json.loads(terraform.read_text())["decision"] == "allow"
        if PLAN in left:
            assert (gate.cwd / PLAN).read_bytes() == made
        if SEAL in left:
            assert gate.records()[-1]["stage"] == "seal"
            assert gate.run(*APPLYING, job=MAIN).returncode == 0
    assert seen == {(False,), (True,), (True, PLAN), (True, PLAN, SEAL)}


def test_killed_plan_leaves_no_earlier_one_to_apply_once_it_has_begun(gate, strace, terraform):
    assert gate.run(*PLANNING, job=MAIN).returncode == 0
    assert strace.run(PLANNING, "fsync:signal=KILL").returncode != 0
    assert names(gate.cwd) == {"main.tf"}


def test_apply_never_starts_without_its_record(gate, strace, terraform):
    assert gate.run(*PLANNING, job=MAIN).returncode == 0
    started = set()

    def prepare():
        gate.log.unlink(missing_ok=True)
        terraform.unlink(missing_ok=True)

    for _ in strace.sweep(APPLYING, FORKING, prepare=prepare):
        started.add(terraform.exists())
        if terraform.exists():
            record = json.loads(terraform.read_text())
            assert (record["decision"], record["role"]) == ("allow", "apply")
    assert started == {False, True}


def test_draft_is_not_sealed(gate, terraform):
    (gate.cwd / DRAFTS.replace("*", "7")).touch()
    assert gate.run(*PLANNING, job=MAIN).returncode == 0
    assert list(json.loads((gate.cwd / SEAL).read_text())["body"]["files"]) == ["main.tf"]


def test_file_system_without_nameless_files(gate, github, strace):
    gate.stack(oidc="cache=cache")
    cache = gate.config / "cache"
    done = strace.run(["refresh"], "openat:error=EOPNOTSUPP", "-f", "-P", cache)
    assert done.returncode == 0 and "O_TMPFILE" in strace.trace.read_text()
    (path,) = cache.iterdir()
    assert json.loads(path.read_text())["keys"] == github.keys
    assert path.stat().st_mode & 0o777 == 0o644
