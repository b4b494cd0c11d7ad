"""Break-glass on a real broker: approvals, and rules that change while a call runs."""

import fcntl
import json

import pytest
from test_approval import Signers, passing

from support.pipeline import PLAN, SEAL, digest_of, only_terraform

pytestmark = only_terraform
GATE = "approve required approval signers=signers on=apply,surgery"
DENY = "deny start {\nname incident-7\nrepository acme/network\n}\n"
REMOVE = ("state", "rm", "terraform_data.a")


@pytest.fixture
def approve(gate, project, broker):
    signers = Signers(gate, None)
    broker.write("signers", (gate.config / "signers").read_text())
    broker.stack(GATE)

    def sign(path, *options, name="alice"):
        done = gate.run("approve", path, "--key", signers.key(name), *options)
        assert done.returncode == 0, done.stderr
        sign.shown = done.stderr
        return done.stdout

    return sign


def request_of(project):
    (path,) = project.cwd.glob("surgery.*.request")
    return path


def test_a_surgery_is_approved_between_two_jobs_and_runs_once(project, broker, backend, approve):
    project.run("init")
    project.run("apply", "-auto-approve")
    assert "requested: " in project.refused(*REMOVE)
    request = request_of(project)
    assert "who started the job" in project.refused(
        *REMOVE, env=passing(approve(request, name="octocat"))
    )
    line = approve(request, "--arguments", " ".join(REMOVE))
    project.check_out()
    project.put({request.name: request.read_text(), "alice.approval": line})
    project.run("init")
    assert "differs in run_id" in project.refused(*REMOVE, job=project.job(run_id="2"))

    # A call that is approved and then gets no role has not used the approval up.
    broker.stack(GATE, issue=f"{project.gate.plugin('lender')} on=read")
    assert "no line issued this role" in project.run(*REMOVE, status=1).stderr
    broker.stack(GATE)
    project.run(*REMOVE)
    assert backend.resources() == []
    record = broker.records()[-1]
    assert record["surgery"] == {
        "subcommand": "state rm",
        "addresses": ["terraform_data.a"],
        "digest": digest_of(json.loads(request.read_text())["surgery"]),
    }
    assert record["approval"]["approvers"] == ["alice"]
    assert "its approval serves once" in project.refused(*REMOVE)


def test_the_request_covers_the_inputs(project, broker, backend, approve):
    broker.edit_target("inputs -var-file built.tfvars TF_VAR_size")
    files = {"a.tfvars": "", "b.tfvars": "", "vars.tf": 'variable "size" {}\n'}
    project.commit(files)
    project.put({"built.tfvars": "# one\n"})
    project.run("init")
    call = ("import", "-var-file=a.tfvars", "terraform_data.a", "CANARY")
    size = {"TF_VAR_size": "CANARY"}
    said = project.refused(*call, env=size)
    assert "CANARY" not in said + request_of(project).read_text() + broker.log.read_text()
    env = {**size, **passing(approve(request_of(project)))}
    for shown in ("-var-file=a.tfvars", "built.tfvars", "TF_VAR_size"):
        assert shown in approve.shown

    assert "0 of the 1" in project.refused(*call, env={**env, "TF_VAR_size": "2"})
    assert "0 of the 1" in project.refused(call[0], "-var-file=b.tfvars", *call[2:], env=env)
    project.put({"built.tfvars": "# two\n"})
    assert "0 of the 1" in project.refused(*call, env=env)
    project.put({"built.tfvars": "# one\n"})
    project.run(*call, env=env)
    assert backend.resources() == ["a"]


def test_a_line_for_surgery_alone_does_not_pass_for_an_approval_of_plans(broker, approve):
    for actions, warns in (("surgery", True), ("apply,surgery", False)):
        broker.stack(GATE.replace("apply,surgery", actions))
        done = broker.run("check")
        assert ("no approve line covers" in done.stdout + done.stderr) == warns


def test_a_stuck_lock_is_removed(project, backend, approve):
    project.run("init")
    backend.locked = True
    project.refused("force-unlock", "-force", "ID")
    assert backend.locked
    project.run("force-unlock", "-force", "ID", env=passing(approve(request_of(project))))
    assert not backend.locked


def test_a_targeted_plan_applies_once_that_is_allowed(project, broker, backend, approve):
    broker.edit_target("inputs -target")
    broker.stack(GATE, "review required changes allow=approved-targeted")
    project.run("init")
    project.run("plan", f"-out={PLAN}", "-target=terraform_data.a")
    approve(project.cwd / SEAL)
    assert "allows a targeted plan" in project.refused("apply", PLAN)
    approve(project.cwd / SEAL, "--allow-targeted")
    project.apply()
    assert backend.resources() == ["a"]


def test_a_call_that_has_waited_meets_the_present_rules(project, broker, backend):
    broker.settings("jobs 1")
    project.run("init")
    rules = (broker.config / "rules").read_text()
    ended = rules.replace("environment  prod", "environment prod\nuntil 2020-01-01T00:00:00Z")
    changes = {
        "incident-7 takes direct-apply": rules + DENY,
        "ended at 2020": ended,
        "error in its configuration": rules + "nonsense\n",
        "Apply complete": rules + DENY.replace("repository acme/network", "actor eve"),
    }
    for said, changed in changes.items():
        assert backend.resources() == []
        broker.write("rules", rules)
        with open(broker.state / "runs/0/lock") as slot:
            fcntl.flock(slot, fcntl.LOCK_EX)
            waiting = project.start("apply", "-auto-approve")
            assert "waits its turn" in waiting.stdout.readline()
            broker.write("rules", changed)
        assert said in waiting.communicate()[0]
        assert bool(broker.records()[-1]["issued"]) == (waiting.returncode == 0)
    assert backend.resources() == ["a"]


def test_explain_knows_that_a_recorded_call_prints_secrets(gate, project, broker):
    def explain():
        record = gate.write("record", json.dumps(broker.records()[-1]))
        return broker.run("explain", "--record", record)

    project.run("init")
    assert "prints_secrets" not in broker.records()[-1] and explain().returncode == 0
    project.refused("state", "pull")
    assert broker.records()[-1]["rule"] is None
    assert explain().returncode == 77 and "must name `read` itself" in explain().stdout
    rules = (broker.config / "rules").read_text()
    broker.rules(rules + "allow read on prod {\nevent push\n}\n")
    assert explain().returncode == 0
