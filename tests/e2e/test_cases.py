"""`runnergate test`."""

import re
import shutil
import subprocess

import pytest

from support import gitlab, needs, plans
from support.broker import brokered
from support.gate import PINS, RULES, line_of
from support.github import Job
from support.server import Server, write_certificate


def case(*lines, name="x"):
    return f'case "{name}" {{\n' + "".join(f"    {line}\n" for line in lines) + "}\n"


PLAN = ("action plan", "target prod")
APPLY = ("action apply", "target prod")
START = ("action start", "repository acme/network")


def run(gate, *cases, **more):
    (gate.folder / "a.cases").write_text("".join(cases))
    return gate.run("test", "a.cases", cwd=gate.folder, **more)


@pytest.mark.parametrize(
    "lines",
    [
        (*PLAN, "expect allow plan", "role lender planner"),
        (*PLAN, "branch topic", "expect deny", "because the rule needs"),
        (*PLAN, "tag main", "expect deny", 'because "is a tag"'),
        (*PLAN, "event pull_request", "head-branch x", "expect allow"),
        (*PLAN, "event pull_request", "base-branch dev", "expect deny", "because base-branch"),
        (*PLAN, "origin fork", "expect deny", "because origin"),
        (*PLAN, "origin unknown", "token yes", "expect deny", "because deleted"),
        (*PLAN, "event workflow_run", "origin fork", "expect deny"),
        (*PLAN, "event issue_comment", "origin unknown", "expect deny"),
        (*PLAN, "token no", "expect deny", "because id-token"),
        (*PLAN, "repository-id 7", "expect deny", 'because "changed hands"'),
        (*PLAN, "owner-id 7", "expect deny", 'because "changed hands"'),
        (*PLAN, "claim ref refs/heads/x", "expect deny"),
        (*APPLY, "environment PROD", "expect allow apply", "role lender applier"),
        (*APPLY, "expect deny", "because environment"),
        (*START, "origin fork", "private no", "expect allow"),
        (*START, "origin fork", "expect deny", "because fork-secrets"),
        (*START, "origin fork", "event pull_request_target", "private no", "expect deny"),
        ("action start", "repository evil/x", "expect deny", "because declared"),
    ],
)
def test_case_that_holds(gate, lines):
    done = run(gate, case(*lines))
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    assert done.stdout.startswith("TAP version 13\n1..1\nok 1 - x\n")
    assert not gate.records() and not gate.github.requests


@pytest.mark.parametrize(
    "lines, message",
    [
        ((*APPLY, "expect allow"), "expected the decision allow, got deny"),
        ((*PLAN, "expect deny"), "expected the decision deny, got allow"),
        ((*PLAN, "expect allow apply"), "expected the role apply, got plan"),
        ((*PLAN, "expect allow", "role lender applier"), "expected the role applier, got planner"),
        ((*APPLY, "expect deny", "because actor"), 'nothing in the answer says "actor"'),
        ((*APPLY, "event push", "origin fork", "expect deny"), "origin fork, got same-repo"),
        ((*APPLY, "base-branch main", "expect deny"), "only a pull request has a base-branch"),
        ((*PLAN, "event pull_request", "branch x", "expect deny"), "use head-branch"),
        ((*PLAN, "event pull_reqest", "expect deny"), "origin same-repo, got unknown"),
        ((*APPLY, "environment my-branch", "expect deny", "because branch"), 'says "branch"'),
        ((*PLAN, "expect allow", "role awz none"), "expected the role none"),
        ((*APPLY, "plan absent", "expect deny"), "absent: No such file"),
        ((*APPLY, "repository-id x", "expect deny"), "needs a number"),
        ((*APPLY, "repository-id 06", "expect deny"), "without a leading 0"),
        ((*APPLY, f"repository-id {2**63}", "expect deny"), "up to 18 digits"),
    ],
)
def test_case_that_fails(gate, lines, message):
    done = run(gate, case(*PLAN, "expect allow"), case(*lines))
    assert done.returncode == 1 and "\nnot ok 2 - x\n# a.cases:6: " in done.stdout
    assert message in done.stdout and done.stdout.endswith("# 1 passed, 1 failed\n")


def test_rules_that_no_case_exercised(gate):
    gate.write("rules.d/twin.rules", "allow plan on prod {\nevent push\n}\n")
    implied = case("action read", "target prod", "environment prod", "expect allow")
    said = run(gate, case(*PLAN, "expect allow"), case(*APPLY, "expect deny"), implied).stdout
    unused = [line.split()[-1] for line in said.splitlines() if "no case exercises" in line]
    heads = ["allow start", "allow plan on prod {\n    event        pull", "allow apply"]
    assert unused == [f"rules:{line_of(RULES, head)}" for head in heads]


def test_plugins_take_part_with_the_cases_clock_variables_and_plan(gate):
    gate.stack(
        gate.probe("authorize", options="variable=TICKET variable=MINE"),
        "review required changes protect=aws_db_instance.*",
    )
    (gate.folder / "drop.tfplan").write_bytes(plans.plan(plans.change("aws_db_instance.main")))
    job = (*APPLY, "environment prod", "at 2026-12-25T10:00:00Z", "variable TICKET CHG-1")
    done = run(
        gate,
        case(*job, "expect allow", "because TICKET=CHG-1", "because MINE=(null)"),
        case(*job, "plan drop.tfplan", "expect deny", "because protected"),
        env={"MINE": "x"},
    )
    assert done.returncode == 0, done.stdout
    gate.stack(gate.probe("authorize", options="do=crash"))
    assert run(gate, case(*PLAN, "expect error")).returncode == 0
    assert run(gate, case(*PLAN, "expect deny")).returncode == 1


def test_gitlab_jobs(gate):
    gitlab.configure(gate, f"issue required {gate.plugin('lender')}")
    lines = "event merge_request_event\nworkflow acme/network//.gitlab-ci.yml@*"
    gate.write("rules.d/gitlab.rules", "allow plan on prod {\n%s\n}" % lines)
    done = run(
        gate,
        case(*PLAN, "event merge_request_event", "head-branch x", "expect allow"),
        case(*PLAN, "origin fork", "branch main", "expect deny", "because fork"),
        case(*PLAN, "origin unknown", "expect deny", "because job_project_id"),
        case(*APPLY, "environment prod", "expect allow"),
        case(*APPLY, "environment prod", "tag main", "expect deny"),
        case(*START, "token no", "expect deny", "because id_tokens"),
    )
    assert done.returncode == 0, done.stdout
    for line in ("origin fork", "head-branch x"):
        assert "only a merge" in run(gate, case(*PLAN, "event push", line, "expect deny")).stdout


def test_start_is_also_tried_without_a_token(gate):
    gate.write("rules", PINS + "allow start {\nrepository acme/*\nenvironment ci\n}\n")
    job = (*START, "environment ci")
    done = run(gate, case(*job, "expect allow"))
    assert done.returncode == 0 and done.stdout.endswith("# 1 passed, 0 failed\n")
    assert "ok 1 - x\n# a.cases:1: warning: without a token the decision is deny" in done.stdout
    assert "only a token tells" in done.stdout
    for lines, status in [
        ((*job, "token yes", "expect allow"), 0),
        ((*job, "token no", "expect deny"), 0),
        ((*START, "environment qa", "expect deny", "because qa"), 0),
        ((*job, "expect deny"), 1),
    ]:
        done = run(gate, case(*lines))
        assert done.returncode == status and "warning" not in done.stdout, done.stdout


def test_only_start_is_tried_twice_and_not_for_a_fork(gate):
    fork = case(*START, "origin fork", "private no", "expect allow")
    done = run(gate, fork, case(*START, "expect allow"), case(*PLAN, "expect allow"))
    assert done.returncode == 0 and "warning" not in done.stdout


def test_job_without_a_token_shows_the_caller_of_a_reusable_workflow(gate):
    shared = "acme/pipelines/.github/workflows/x.yml@refs/heads/main"
    own = "acme/network/.github/workflows/x.yml@refs/heads/main"
    rule = "allow start {\nrepository acme/*\nworkflow %s\n}"
    gate.write("rules", PINS + rule % f"{shared} {own}")
    done = run(gate, case(*START, f"workflow {shared}", "expect allow"))
    assert done.returncode == 0 and "without a token the decision is deny" in done.stdout
    assert "warning" not in run(gate, case(*START, f"workflow {own}", "expect allow")).stdout
    gate.write("rules", PINS + rule % "./*")
    done = run(gate, case(*START, f"workflow {shared}", "expect deny"))
    assert done.returncode == 0 and "without a token the decision is allow" in done.stdout


@pytest.mark.parametrize(
    "platform, default, other",
    [
        ("github", ".github/workflows/ci.yml", ".github/workflows/x.yml"),
        ("gitlab", ".gitlab-ci.yml", "ci/x.yml"),
    ],
)
def test_own_workflow(gate, platform, default, other):
    if platform == "gitlab":
        gitlab.configure(gate)
    rule = "allow start {\nrepository acme/*\nworkflow ./%s@refs/heads/main\n}\n"
    named = f"workflow ./{other}@refs/heads/main"
    denied = ("expect deny", "because workflow")
    gate.write("rules", PINS + rule % default)
    done = run(gate, case(*START, "expect allow"), case(*START, named, *denied))
    assert done.returncode == 0, done.stdout
    assert ("warning" in done.stdout) == (platform == "gitlab"), "GitLab's jobs need a token"
    gate.write("rules", PINS + rule % other)
    done = run(gate, case(*START, named, "expect allow"), case(*START, *denied))
    assert done.returncode == 0, done.stdout


def test_deny(gate):
    gate.write("rules.d/x.rules", "deny start {\nactor eve\n}\ndeny plan {\nevent schedule\n}\n")
    done = run(
        gate,
        case(*START, "actor eve", "expect deny", "because deny"),
        case(*PLAN, "actor eve", "expect deny", "because actor"),
        case(*START, "expect allow"),
        case(*PLAN, "expect allow"),
    )
    assert done.returncode == 0 and "warning" not in done.stdout, done.stdout
    assert "the rule at rules.d/x.rules:4" in done.stdout and "x.rules:1" not in done.stdout
    assert run(gate, case(*PLAN, "actor eve", "expect deny", "because event")).returncode == 1


def test_run_plan_and_run_apply(gate):
    plan = ("action run-plan", "target prod", "environment prod")
    apply = ("action run-apply", "target prod", "environment prod")
    assert run(gate, case(*plan, "expect deny"), case(*apply, "expect deny")).returncode == 0
    rule = "allow run-plan run-apply on prod {\nevent push\nbranch main\nenvironment prod\n}\n"
    gate.write("rules.d/x.rules", rule)
    done = run(
        gate,
        case(*plan, "expect allow plan", "role lender planner"),
        case(*apply, "expect allow apply", "role lender applier"),
    )
    assert done.returncode == 0 and "x.rules" not in done.stdout, done.stdout
    gate.write("rules", brokered())
    assert run(gate, case(*plan, "expect deny", "because never enter a job")).returncode == 0


def test_rule_by_name_and_unlock_until_a_time(gate):
    glass = "name glass\nuntil 2031-01-15T18:00:00Z\nevent schedule\nbranch main\nenvironment prod"
    rules = f"allow unlock on prod {{\n{glass}\n}}\ndeny start {{\nname no-eve\nactor eve\n}}\n"
    gate.write("rules.d/x.rules", rules)
    unlock = ("action unlock", "target prod", "environment prod", "at 2031-01-15T17:00:00Z")
    done = run(
        gate,
        case(*unlock, "event schedule", "expect allow apply", "rule glass"),
        case(*unlock, "event schedule", "actor eve", "expect deny", "rule no-eve"),
        case(*unlock[:3], "event schedule", "at 2031-01-15T19:00:00Z", "expect deny"),
    )
    assert done.returncode == 0 and "x.rules" not in done.stdout, done.stdout
    for lines, got in [
        ((*unlock, "event schedule", "expect allow"), "glass"),
        ((*unlock, "expect allow"), f"the one at rules:{line_of(RULES, 'allow apply')}"),
        ((*APPLY, "expect deny"), "none"),
    ]:
        done = run(gate, case(*lines, "rule no-eve"))
        assert done.returncode == 1 and f"expected the rule no-eve, got {got}" in done.stdout


def test_report_only_repository_is_decided_as_if_enforced(gate):
    gate.write("rules.d/x.rules", "report-only acme/network\n")
    done = run(gate, case(*APPLY, "expect deny"), case(*PLAN, "expect allow plan"))
    assert done.returncode == 0, done.stdout


def test_without_a_file_it_runs_the_configurations_own(gate):
    done = gate.run("test")
    assert done.returncode == 64 and f"there is no {gate.config}/rules.cases" in done.stderr
    gate.write("rules.cases", case(*PLAN, "expect deny", name="own"))
    done = gate.run("test")
    assert done.returncode == 1 and "not ok 1 - own" in done.stdout
    assert "own" not in run(gate, case(*PLAN, "expect allow")).stdout


@pytest.mark.parametrize("deed", ["crash", "exit", "hang timeout=1s"])
def test_other_plugins_keep_their_child(gate, deed):
    gate.stack(gate.probe("identify", options=f"do={deed}"))
    done = run(gate, case(*PLAN, "expect error"))
    assert done.returncode == 0 and done.stdout.endswith("# 1 passed, 0 failed\n")


def test_only_a_test_loads_plugins_into_its_own_process(gate):
    def loads(*arguments, **more):
        trace = gate.folder / "trace"
        under = [needs.tool("strace"), "-e", "trace=openat", "-o", trace]
        done = gate.run(*arguments, under=under, env={"ASAN_OPTIONS": "detect_leaks=0"}, **more)
        assert done.returncode == 0, done.stderr
        return re.findall(r'/(?:plugins|tests)/([\w-]+)\.so"', trace.read_text())

    assert loads("test", gate.write("cases", case(*PLAN, "expect allow"))) == ["oidc", "github"]
    assert loads("decide", "--action", "start", job=Job()) == []
    assert loads("explain", "--action", "start", *gate.describe(Job())) == []


def test_result_is_the_same_with_a_child_for_every_plugin(gate):
    """A case with a variable keeps the children. Failing cases print their whole answer."""
    jobs = [
        (*head, line, token, "expect error")
        for head in (START, PLAN, APPLY)
        for line in ("event push", "origin fork", "origin unknown", "tag v1", "owner-id 7")
        for token in ("token yes", "token no")
    ]
    hosted = run(gate, *(case(*job, "# nothing") for job in jobs)).stdout
    assert hosted == run(gate, *(case(*job, "variable A b") for job in jobs)).stdout
    assert hosted.count("got allow") > 4 and hosted.count("got deny") > 4


def test_plugin_can_still_use_tls_after_oidc_has_run_in_the_test(gate):
    """The probe trusts no such server, so a handshake that works ends at the certificate."""
    with Server(write_certificate(gate.folder / "ca.pem")) as server:
        gate.stack(gate.probe("authorize", options=f"get={server.url}"))
        done = run(gate, case(*START, "token no", "expect allow", "because certificate problem"))
    assert done.returncode == 0, done.stdout


def test_a_tap_harness_counts_as_it_does(gate):
    run(gate, case(*PLAN, "expect deny", name="sly \\ # TODO"), case(*PLAN, "expect allow"))
    command = [
        needs.tool("prove"),
        "--ignore-exit",
        "-e",
        " ".join(gate.command("test")),
        "a.cases",
    ]
    done = subprocess.run(command, cwd=gate.folder, capture_output=True, text=True)
    assert "Tests: 2 Failed: 1" in done.stdout and "Parse errors" not in done.stdout


@pytest.mark.parametrize(
    "text, message",
    [
        ("# nothing\n", "a.cases: this file has no case"),
        (case(*PLAN), "a.cases:1: a case needs an action and an expect line"),
        (case("action plan", "target prd", "expect deny"), 'did you mean "prod"?'),
        (case("action plan", "target p*", "expect deny"), "no target matches"),
        (case("action plan", "expect deny"), "needs a target"),
        (case("action start", "expect deny"), "needs a repository"),
        (case("action start", "repository x", "expect deny"), "is not a repository"),
        (case(*PLAN, "expect denied"), 'a.cases:4: expect does not take "denied"'),
        (case(*PLAN, "expect deny plan"), "write `expect allow [plan|apply]`"),
        (case(*PLAN, "expect deny", "expect allow"), "expect is given twice"),
        (case(*PLAN, "expect deny", "branch a b"), "one branch"),
        (case(*PLAN, "expect deny", "branch a", "tag b"), "both a branch and a tag"),
        (case(*PLAN, "expect deny", "brnch a"), 'did you mean "branch"?'),
        (case(*PLAN, "expect deny", 'because ""'), "because needs"),
        (case(*PLAN, "expect deny", "at noon"), "at needs"),
        (case(*PLAN, "expect deny", "token maybe"), "token needs yes or no"),
        (case(*PLAN, "expect deny", "claim x"), "write `claim NAME VALUE...`"),
        (case(*PLAN, "expect deny", "variable x"), "write `variable NAME VALUE`"),
        (case(*START, "expect deny", "plan x"), "goes with the action plan or apply"),
        (case(*PLAN, "expect deny")[:-2] + case(*PLAN, "expect deny"), "never closed"),
        (case(*PLAN, "expect deny", name=""), "what it shows"),
    ],
)
def test_bad_cases_run_nothing(gate, text, message):
    done = run(gate, text)
    assert done.returncode == 78 and done.stdout.startswith("Bail out!") and message in done.stderr


def test_bad_usage_and_configuration(gate):
    assert gate.run("test", "--json").returncode == 64
    assert "absent: No such file" in gate.run("test", "absent").stderr
    gate.write("rules", "nonsense")
    assert run(gate, case(*PLAN, "expect deny")).returncode == 78


@pytest.mark.parametrize("platform", ["github", "gitlab"])
def test_examples_pass_their_own_cases(gate, platform):
    shutil.copytree(needs.ROOT / "packaging/examples" / platform, gate.config, dirs_exist_ok=True)
    gate.write("seal.pub", gate.github.signer.public_pem())
    assert gate.run("check").stderr == ""
    done = gate.run("test", gate.config / "rules.cases")
    assert done.returncode == 0 and "no case" not in done.stdout, done.stdout + done.stderr
    assert gate.run("export", "aws" if platform == "github" else "vault").returncode == 0
