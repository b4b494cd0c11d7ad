"""Approvals of surgery and of targeted plans, in the job."""

import hashlib
import json
import os
import re
import subprocess

import pytest
from test_approval import Signers, passing
from test_github_review import API, TOKEN, entry

from support.gate import RULES
from support.github import Job
from support.pipeline import SEAL, digest_of, newest, only_terraform

GATE = "approve required approval signers=signers on=surgery"
REMOVE = ("state", "rm", 'db.main["CANARY"]')
SURGERY, PLANS = "runnergate-surgery-v1", "runnergate-approval-v1"


class Surgeon:
    def __init__(self, gate):
        self.gate = gate
        self.signers = Signers(gate, None)
        gate.stack(GATE)

    def ask(self, *call, **more):
        """Has the call refused, and returns its request."""
        self.said = self.gate.refused(*call, **more)
        self.path = self.gate.cwd / re.search(r"requested: .*/(\S+) has", self.said)[1]
        return json.loads(self.path.read_text())["surgery"]

    def approve(self, *options, name="alice", status=0):
        desk = self.gate.folder / self.path.name
        desk.write_bytes(self.path.read_bytes())
        self.done = self.gate.run("approve", desk, "--key", self.signers.key(name), *options)
        assert self.done.returncode == status, self.done.stderr
        return passing(self.done.stdout)

    def get_approval(self, *call, **more):
        self.ask(*call, **more)
        return self.approve()


@pytest.fixture
def surgeon(gate):
    gate.install_recorder()
    gate.record_backend("local")
    gate.environment["RECORDER_STATE"] = ""
    (gate.folder / "bin/terraform.version").write_text('{"terraform_version": "1.9.8"}')
    return Surgeon(gate)


@pytest.mark.parametrize(
    "call, subcommand, addresses",
    [
        (["state", "rm", 'a.b["CANARY"]', "a.c[0]"], "state rm", ["a.b[key 1]", "a.c[0]"]),
        (["state", "mv", 'module.m["CANARY"]', "a.c"], "state mv", ["module.m[key 1]", "a.c"]),
        (["import", "-var=x=CANARY", "a.b", "CANARY.id"], "import", ["a.b"]),
        (["import", "CANARY", "a.b"], "import", ["(not an address)"]),
        (["apply", "-refresh-only", '-target=a.b["CANARY"]'], "apply", ["a.b[key 1]"]),
        (["state", "replace-provider", "a/b", "c/d"], "state replace-provider", ["a/b", "c/d"]),
        (["force-unlock", "CANARY"], "force-unlock", None),
    ],
)
def test_each_surgery_is_recorded_without_its_values(gate, surgeon, call, subcommand, addresses):
    seen = gate.folder / "seen"
    gate.write("witness", f"#!/bin/sh\ncat >{seen}\necho pass\n").chmod(0o755)
    gate.stack("authorize required exec program=witness", GATE.removesuffix(" on=surgery"))
    assert gate.recorded(*call).argv == call
    expected = {"subcommand": subcommand, **({"addresses": addresses} if addresses else {})}
    assert [record["surgery"] for record in gate.records()] == [expected] * 2
    assert json.loads(seen.read_text())["facts"].get("surgery.addresses") == addresses
    assert "CANARY" not in gate.log.read_text() + seen.read_text()
    assert not list(gate.cwd.glob("*.request"))


@pytest.mark.parametrize(
    "call",
    [
        REMOVE,
        ("force-unlock", "-force", "CANARY"),
        ("import", "-var=password=CANARY", "a.b", "CANARY"),
        ("apply", "-refresh-only", "-auto-approve"),
        ("init", "-migrate-state"),
        ("workspace", "delete", "default"),
    ],
)
def test_a_refusal_leaves_a_request_whose_approval_allows_the_call(gate, surgeon, call):
    step = {name: gate.folder / name for name in ("GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY")}
    for path in step.values():
        path.touch()
    request = surgeon.ask(*call, env=step)
    digest, claims = digest_of(request), Job().claims
    assert [request[name] for name in ("target", "directory", "workspace", "commit", "run_id")] == [
        *("prod", "envs/prod", "default"),
        *(claims["sha"], claims["run_id"]),
    ]
    output, summary = (path.read_text() for path in step.values())
    approval = surgeon.approve("--ticket", "INC-1")
    assert output == f"digest={digest}\n"
    printed = json.loads(gate.run("show", surgeon.path, "--format=json").stdout)
    assert printed == {"version": 1, "surgery": request, "digest": digest}
    for shown in (summary, surgeon.done.stderr, gate.run("show", surgeon.path).stdout):
        assert f"Surgery on prod: terraform {call[0]}" in shown and digest in shown
    later = Job(environment="prod", run_attempt="2")
    assert tuple(gate.recorded(*call, env=approval, job=later).argv) == call
    record = gate.records()[-1]
    assert record["approval"] == {"approvers": ["alice"], "tickets": ["INC-1"], "digest": digest}
    assert record["surgery"]["digest"] == digest
    told = [surgeon.said, surgeon.path.read_text(), summary, gate.log.read_text()]
    assert "CANARY" not in "".join(told) + surgeon.done.stderr


def test_an_approval_fits_no_other_call(gate, surgeon):
    approval = surgeon.get_approval(*REMOVE)
    first = surgeon.path

    def differs(part, *call, env=None, **claims):
        job = Job(environment="prod", **claims)
        surgeon.ask(*(call or REMOVE), env={**approval, **(env or {})}, job=job)
        assert re.search(f"{first.name} is not for this call: it differs in.* {part}", surgeon.said)
        surgeon.path.unlink()

    differs("arguments", "state", "rm", 'db.main["other"]')
    differs("addresses", *REMOVE, "db.second")
    differs("flags", env={"TF_CLI_ARGS": "-ignore-remote-version"})
    differs("run_id", run_id="2")
    differs("commit", sha="b" * 40)
    differs("actor", actor="hubot")
    differs("variables", env={"TF_VAR_a": "1"})
    for name, part in (("main.tf", "configuration"), ("a.auto.tfvars", "files")):
        (gate.cwd / name).write_text("# new\n")
        differs(part)
        (gate.cwd / name).unlink()
    gate.recorded(*REMOVE, env=approval)
    approval = surgeon.get_approval(*REMOVE, env={"TF_VAR_a": "1"})
    surgeon.ask(*REMOVE, env={**approval, "TF_VAR_a": "2"})


@pytest.mark.parametrize(
    "kind, setting, value",
    [
        ("http", "address", "https://state.example.com/?name="),
        ("http", "unlock_address", "https://state.example.com/"),
        ("azurerm", "resource_group_name", ""),
        ("local", "workspace_dir", ""),
    ],
)
def test_an_approval_fits_no_other_state_of_the_target(gate, surgeon, kind, setting, value):
    gate.write("rules", RULES.replace("backend     local", f"backend {kind}"))
    gate.record_backend(kind, **{setting: value + "a"})
    approval = surgeon.get_approval(*REMOVE)
    gate.recorded(*REMOVE, env=approval)
    gate.record_backend(kind, **{setting: value + "CANARY"})
    assert "CANARY" not in json.dumps(surgeon.ask(*REMOVE, env=approval))
    assert "differs in inputs" in surgeon.said


def test_a_state_is_read_from_a_pipe_that_does_not_block(gate, surgeon):
    reader, writer = os.pipe2(os.O_NONBLOCK)
    with subprocess.Popen(["sh", "-c", "sleep 1; printf state"], stdout=writer):
        os.close(writer)
        request = surgeon.ask("state", "push", "-", stdin=reader)
    os.close(reader)
    assert request["files"][0]["sha256"] == hashlib.sha256(b"state").hexdigest()


def test_a_request_that_windows_has_saved_is_the_same_request(gate, surgeon):
    surgeon.ask(*REMOVE)
    surgeon.path.write_bytes(b"\xef\xbb\xbf" + surgeon.path.read_bytes().replace(b"\n", b"\r\n"))
    gate.recorded(*REMOVE, env=surgeon.approve())


def test_an_approval_of_an_edited_request_fits_nothing(gate, surgeon):
    surgeon.ask(*REMOVE)
    surgeon.path.write_text(surgeon.path.read_text().replace("db.main", "cache\\u001b\\n.x"))
    approval = surgeon.approve()
    assert "\x1b" not in surgeon.done.stderr and "\n.x" not in surgeon.done.stderr
    assert "is for the digest" in gate.refused(*REMOVE, env=approval)


def test_who_and_what_does_not_count(gate, surgeon):
    surgeon.ask(*REMOVE)
    said = gate.refused(*REMOVE, env=surgeon.approve(name="octocat"))
    assert "is by octocat, who started the job" in said
    again = {**surgeon.approve(), "GITHUB_TRIGGERING_ACTOR": "alice"}
    assert "is by alice, who started the job" in gate.refused(*REMOVE, env=again)
    statement = json.loads(surgeon.done.stdout)["statement"]
    sign = surgeon.signers.sign
    assert "does not verify" in gate.refused(*REMOVE, env=passing(sign("bob", statement, PLANS)))
    old = sign("bob", {**statement, "expires": 1}, SURGERY)
    assert "expired" in gate.refused(*REMOVE, env=passing(old))
    (gate.cwd / "bob.approval").write_text(sign("bob", statement, SURGERY))
    gate.recorded(*REMOVE)
    surgeon.signers.list(bob=f'bob namespaces="{PLANS}"')
    assert "0 of the 1 approvals" in gate.refused(*REMOVE)


def test_the_approver_can_check_what_is_hidden(surgeon):
    surgeon.ask("import", "-var", "a=1", 'a.b["x"]', "id-1")
    surgeon.approve("--arguments", """import -var=a=1 'a.b["x"]' id-1""")
    assert "-var=a=..." in surgeon.done.stderr and "warning" not in surgeon.done.stderr
    for call in ("""-var=a=1 'a.b["x"]' id-2""", """-var=a=2 'a.b["x"]' id-1""", "'"):
        surgeon.approve("--arguments", f"import {call}", status=77)
        assert surgeon.done.stdout == ""
    surgeon.approve("--allow-destroy", status=64)


@pytest.mark.parametrize(
    "text, complaint",
    [("", "is not a request"), ('{"version": 2, "surgery": {}}', "has a newer format")],
)
def test_a_bad_request_is_not_signed_and_blocks_no_call(gate, surgeon, text, complaint):
    surgeon.path = gate.cwd / "surgery.0.request"
    surgeon.path.write_text(text)
    surgeon.approve(status=64)
    assert complaint in surgeon.done.stderr
    assert complaint in gate.recorded(*REMOVE, env=surgeon.get_approval(*REMOVE)).stderr


@pytest.mark.parametrize(
    "call, complaint",
    [
        (["state", "rm", "CANARY"], "an address cannot be shown"),
        (["state", "push", "CANARY"], "the state to push must be a regular file"),
        (["import", "-config=CANARY", "a.b", "c"], "no request covers what -config names"),
        (["taint", "-state=CANARY", "a.b"], "no request covers what -state names"),
        (["taint", "-state-out=CANARY", "a.b"], "no request covers what -state-out names"),
    ],
)
def test_what_no_request_can_cover_is_refused(gate, surgeon, call, complaint):
    said = gate.refused(*call)
    assert complaint in said and "CANARY" not in said and "requested" not in said
    gate.stack(GATE.replace("required", "optional"))
    assert gate.recorded(*call).argv == call


def test_report_only_records_the_missing_approval_and_keeps_standard_input(gate, surgeon):
    gate.write("rules.d/roll-out.rules", "report-only acme/network\n")
    (gate.folder / "bin/terraform").write_text("#!/bin/sh\nexec cat\n")
    call = ("terraform", "state", "push", "-")
    done = gate.run(*call, job=Job(environment="prod"), stdin=None, input="state")
    assert (done.returncode, done.stdout) == (0, "state")
    record = gate.records()[0]
    assert not record["enforced"] and "0 of the 1 approvals" in record["reasons"][0]


def test_a_job_that_no_rule_allows_gets_no_request(gate, surgeon):
    assert "requested" not in gate.refused(*REMOVE, job=Job())


def test_a_plugin_of_level_1_still_runs_for_apply_alone(gate, surgeon):
    old = f"approve sufficient {gate.plugin('veteran')} on=apply,surgery"
    gate.stack(old)
    checked = gate.run("check")
    assert checked.returncode == 0 and "never runs for surgery" in checked.stderr
    assert "veteran" not in gate.recorded(*REMOVE).stderr
    gate.stack(old, GATE.replace("required", "sufficient"))
    gate.recorded(*REMOVE, env=surgeon.get_approval(*REMOVE))
    gate.stack(old.replace("apply,", ""))
    assert "this line would never run" in gate.refused(*REMOVE)


def test_a_review_in_github_approves_a_surgery_by_its_digest(gate, surgeon):
    with API() as api:
        gate.stack(f"approve required github-review on=surgery api={api.url}")
        digest = digest_of(surgeon.ask(*REMOVE, env=TOKEN))
        api.entries = [entry("alice", "0" * 64), entry("octocat", digest)]
        said = gate.refused(*REMOVE, env=TOKEN)
        assert "this surgery's digest" in said and "octocat started the job" in said
        api.entries = [entry("alice", digest)]
        gate.recorded(*REMOVE, env=TOKEN)


def swap_after_hashing(gate, path):
    """The audit phase comes between the approval and Terraform."""
    gate.write("swap", f"#!/bin/sh\necho broken >'{path}'\necho pass\n").chmod(0o755)
    gate.stack(GATE, "audit required exec program=swap")


@newest
@pytest.mark.parametrize("piped", [False, True])
def test_the_state_that_is_pushed_is_the_one_that_was_hashed(gate, pipeline, piped):
    surgeon = Surgeon(gate)
    pipeline.run("init")
    copy = gate.folder / "copy.tfstate"
    state = json.dumps({"version": 4, "serial": 7, "lineage": "approved", "resources": []})

    def push(text, env=None):
        copy.write_text(text)
        with copy.open() as stream:
            more = {"product": pipeline.product, "stdin": stream if piped else subprocess.DEVNULL}
            return surgeon.ask("state", "push", "-" if piped else copy, env=env, **more)

    assert push(state)["files"][0]["sha256"] == hashlib.sha256(state.encode()).hexdigest()
    approval = surgeon.approve()
    push(state.replace("approved", "other"), approval)
    copy.write_text(state)
    swap_after_hashing(gate, copy)
    with copy.open() as stream:
        pipeline.run("state", "push", "-" if piped else copy, env=approval, stdin=stream)
    assert copy.read_text() == "broken\n"
    assert json.loads(pipeline.state.read_text())["lineage"] == "approved"


@newest
@pytest.mark.parametrize("name, text", [("a.tfvars", 'v = "ok"'), ("a.json", '{"v": "ok"}')])
def test_the_variable_file_is_the_one_that_was_hashed(gate, pipeline, name, text):
    surgeon = Surgeon(gate)
    pipeline.write({"main.tf": 'variable "v" {}\noutput "v" { value = var.v }\n', name: text})
    pipeline.run("init")
    call = ("apply", "-refresh-only", "-auto-approve", f"-var-file={name}")
    approval = surgeon.get_approval(*call, product=pipeline.product)
    swap_after_hashing(gate, pipeline.cwd / name)
    pipeline.run(*call, env=approval)
    assert json.loads(pipeline.state.read_text())["outputs"]["v"]["value"] == "ok"
    pipeline.put(name, text.replace("ok", "other"))
    assert "differs in files" in pipeline.run(*call, env=approval, status=1).stderr


@only_terraform
def test_a_workspace_is_created_only_with_an_approval(gate, pipeline):
    surgeon = Surgeon(gate)
    pipeline.edit_rules("workspace *")
    pipeline.run("init")
    call = ("workspace", "select", "-or-create", "blue")
    assert surgeon.ask(*call)["workspace"] == "blue"
    pipeline.run(*call, env=surgeon.approve())
    pipeline.run(*call)


@only_terraform
def test_a_targeted_plan_needs_every_line_to_allow_it(gate, pipeline):
    signers = Signers(gate, pipeline)
    changes = "review required changes allow=targeted,approved-targeted"
    gate.stack(changes)
    assert "takes an approval that allows a targeted" in pipeline.plan("-target=a.b").stderr
    assert "takes an approval that allows a targeted" in pipeline.refused()
    digest = digest_of(pipeline.seal()["body"])
    plain, allowing = signers.approve("alice"), signers.approve("alice", "--allow-targeted")
    assert "ALLOWS A TARGETED PLAN" in signers.done.stderr
    foreign = signers.sign("alice", json.loads(allowing)["statement"], SURGERY)
    with API() as api:
        signers.require("", f"approve required github-review api={api.url}", changes)
        for line, comment, why in [
            (plain, "allow-targeted", "allows a targeted"),
            (allowing, "allow-destroy", "allows a targeted"),
            (allowing, "allow-targeted: no", "allows a targeted"),
            (foreign, "allow-targeted", "does not verify"),
        ]:
            api.entries = [entry("bob", f"{digest} {comment}")]
            assert why in pipeline.refused(env={**TOKEN, **passing(line)})
        api.entries = [entry("bob", f"{digest} allow-targeted allow-destroy")]
        pipeline.apply(env={**TOKEN, **passing(allowing)})
    assert set(gate.records()[-1]["approval"]["allow_targeted"]) == {"true"}
    done = gate.run("approve", SEAL, "--key", signers.key("bob"), "--arguments", "apply")
    assert done.returncode == 64
