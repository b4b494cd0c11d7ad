"""The github plugin: whether a fork set the job off, and what such a job may do."""

import json

import pytest

from support import needs
from support.gate import PINS
from support.github import FORK_ID, REPOSITORY_ID, Job, fork, pull_request

SAMPLES = {
    "issue_comment.on-issue": "unknown",
    "issue_comment.on-pull-request": "unknown",
    "merge_group": "same-repo",
    "pull_request.closed": "same-repo",
    "pull_request.same-repo-that-is-a-fork": "same-repo",
    "pull_request.same-repo": "same-repo",
    "pull_request_review.same-repo": "same-repo",
    "pull_request_target.edited-fixture": "fork",
    "push.new-branch": "same-repo",
    "push.tag-deleted": "same-repo",
    "release.published": "same-repo",
    "schedule": "same-repo",
    "workflow_dispatch": "same-repo",
    "workflow_run.dispatch": "same-repo",
    "workflow_run.fork": "fork",
    "workflow_run.same-repo-pr": "same-repo",
}


def workflow_run(event, head=REPOSITORY_ID):
    run = {"event": event, "head_branch": "main", "head_repository": head and {"id": head}}
    return Job("workflow_run", payload={"workflow_run": run})


@pytest.mark.parametrize("token", [True, False])
def test_every_sample_payload(gate, token):
    found = {}
    for path in needs.data("github-events").glob("*.json"):
        repository = str(json.loads(path.read_text())["repository"]["id"])
        job = Job(path.name.split(".")[0], token=token, repository_id=repository)
        answer = gate.decide("start", job, env={"GITHUB_EVENT_PATH": str(path)})
        found[path.stem] = answer.job["origin"]
    assert found == SAMPLES


@pytest.mark.parametrize(
    "job, origin, branch",
    [
        *((Job(event), "same-repo", "main") for event in ("create", "delete", "deployment")),
        (Job("repository_dispatch"), "same-repo", "main"),
        (Job(ref="refs/tags/main"), "same-repo", None),
        (Job("deployment", ref=""), "same-repo", None),
        (pull_request(), "same-repo", None),
        (pull_request(ref="refs/heads/main"), "same-repo", "main"),
        (pull_request("pull_request_target"), "same-repo", None),
        (fork(head_ref="main"), "fork", None),
        (fork("pull_request_review_comment"), "fork", None),
        (fork("pull_request_target"), "fork", None),
        (pull_request(head=None), "unknown", None),
        (pull_request(head=str(REPOSITORY_ID)), "unknown", None),
        (Job("pull_request", ref="refs/pull/7/merge"), "unknown", None),
        (workflow_run("push"), "same-repo", None),
        (workflow_run("pull_request", FORK_ID), "fork", None),
        (workflow_run("push", None), "unknown", None),
        (workflow_run("issue_comment"), "unknown", None),
        (workflow_run("workflow_run"), "unknown", None),
        (workflow_run("pull_request_target"), "unknown", None),
        *((Job(event), "unknown", None) for event in ("issues", "discussion", "dynamic", "PUSH")),
        (Job(payload={"repository": {"id": 1}}), "unknown", "main"),
    ],
)
def test_origin_and_branch(gate, job, origin, branch):
    facts = gate.decide("start", job).job
    assert (facts["origin"], facts.get("branch")) == (origin, branch)


def test_claims_win_over_variables(gate):
    lies = {"GITHUB_REF": "refs/heads/main", "GITHUB_EVENT_NAME": "push", "GITHUB_BASE_REF": "main"}
    answer = gate.decide("plan", Job("schedule", ref="refs/heads/x"), env=lies)
    assert answer.status == 77
    assert (answer.job["event"], answer.job["branch"]) == ("schedule", "x")
    assert "base_branch" not in answer.job


@pytest.mark.parametrize(
    "payload, basis",
    [
        (None, "cannot be read"),
        ("{", "not valid JSON"),
        ('{"repository": {"id": 1, "id": 2}}', "duplicate key"),
        ("[" * 100000, "not valid JSON"),
        (" " * (32 << 20) + "{}", "over the limit"),
    ],
    ids=["missing", "cut short", "ambiguous", "deep", "large"],
)
def test_unreadable_payload_is_of_unknown_origin(gate, folder, payload, basis):
    if payload:
        (folder / "payload").write_text(payload)
    answer = gate.decide("start", pull_request(), env={"GITHUB_EVENT_PATH": f"{folder}/payload"})
    assert answer.status == 77 and answer.job["origin"] == "unknown" and basis in answer.why


def test_payload_may_hold_any_prose(gate):
    job = pull_request()
    job.payload["pull_request"]["body"] = "\0 \U0001f600" * 100000
    assert gate.decide("plan", job).status == 0


def test_outside_github_actions_nothing_is_allowed(gate):
    answer = gate.ask("decide", "start")
    assert answer.status == 77 and "GITHUB_EVENT_NAME is not set" in answer.why


@pytest.mark.parametrize(
    "job, declared, allowed",
    [
        (fork(), "", True),
        (fork("pull_request_review"), "", True),
        (fork(private=True), "", False),
        (fork(private=True), " fork-secrets off", True),
        (fork(token=True), " fork-secrets off", False),
        (fork("pull_request_target"), " fork-secrets off", False),
        (fork("pull_request_target", token=False), " fork-secrets off", False),
        (pull_request(head=None), " fork-secrets off", False),
        (workflow_run("pull_request", FORK_ID), "", False),
        (Job("issue_comment", token=False), "", False),
    ],
)
def test_outsider_starts_only_out_of_reach_of_secrets(gate, job, declared, allowed):
    rule = "allow start {\nrepository acme/*\norigin same-repo fork unknown\n}\n"
    gate.write("rules", PINS.rstrip() + declared + "\n" + rule)
    answer = gate.decide("start", job)
    assert answer.status == (0 if allowed else 77)
    assert allowed or "secrets: are within this job's reach" in answer.why


def test_fork_that_could_ask_for_a_token_bears_secrets_whatever_the_stack_reads(gate):
    gate.stack(oidc="jwks=keys.json token=env:UNSET")
    assert gate.decide("start", fork(token=True)).status == 77


LABELLER = "acme/network/.github/workflows/ci.yml@refs/heads/main"


@pytest.mark.parametrize(
    "conditions, allowed",
    [
        (["origin fork", "event pull_request_target", f"workflow {LABELLER}"], True),
        (["event pull_request_target", f"workflow {LABELLER}"], False),
        (["origin fork", f"workflow {LABELLER}"], False),
        (["origin fork", "event *", f"workflow {LABELLER}"], False),
        (["origin fork", "event pull_request_target"], False),
        (["origin fork", "event pull_request_target", f"workflow other {LABELLER[:-4]}*"], False),
    ],
)
def test_outsider_with_secrets_needs_a_rule_that_names_it(gate, conditions, allowed):
    gate.write("rules", "\n".join([PINS, "allow start {", "repository acme/*", *conditions, "}"]))
    assert gate.decide("start", fork("pull_request_target")).status == (0 if allowed else 77)
