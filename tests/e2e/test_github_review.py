"""The github-review plugin, against a stand-in for GitHub's list of a run's approvals."""

import pytest

from support.github import Job
from support.pipeline import MAIN, digest_of, only_terraform
from support.server import Server

pytestmark = only_terraform
PATH = "/repos/acme/network/actions/runs/27476101517/approvals"
TOKEN = {"GITHUB_TOKEN": "ghs_the_jobs_token"}
IDS = {"alice": 1, "ALICE": 1, "bob": 2, "octocat": 583231, "renamed": 583231}


class API(Server):
    entries = []

    def answer(self, request):
        if request.headers["Authorization"] != "Bearer " + TOKEN["GITHUB_TOKEN"]:
            return 401, {"message": "Bad credentials", "status": "401"}
        return (200, self.entries) if request.path == PATH else (404, {"message": "Not Found"})


def entry(login, comment, state="approved", environment="Prod"):
    return {
        "state": state,
        "comment": comment,
        "environments": [{"id": 161088068, "name": environment}],
        "user": {"login": login, "id": IDS[login], "type": "User"},
    }


@pytest.fixture
def api(gate, pipeline):
    pipeline.plan()
    with API() as server:
        server.digest = digest_of(pipeline.seal()["body"])
        line = "approve required github-review api=" + server.url
        server.require = lambda options="", *more: gate.stack(f"{line} {options}", *more)
        server.require()
        yield server


def test_approval_with_the_digest_allows(gate, pipeline, api):
    api.require("count=2 users=Alice,bob")
    api.entries = [entry("alice", f"LGTM: `{api.digest.upper()}`."), entry("bob", api.digest)]
    api.script[PATH] = [(502, "<html>")]
    pipeline.apply(env={**TOKEN, "GITHUB_API_URL": gate.github.url, "GITHUB_RUN_ID": "1"})
    approval = gate.records()[-1]["approval"]
    assert (approval["approvers"], approval["digest"]) == (["alice", "bob"], api.digest)


def test_what_does_not_count(pipeline, api):
    digest = api.digest
    cases = [
        ("", [], f"0 of the 1 approvals needed for prod; approve it with the comment {digest}"),
        ("", [entry("alice", "")], "does not hold this plan's digest"),
        ("", [entry("alice", digest[:16])], "does not hold this plan's digest"),
        ("", [entry("alice", digest, "rejected")], "alice did not approve"),
        ("", [entry("alice", digest, "pending")], "alice did not approve"),
        ("", [entry("alice", digest, environment="dev")], "0 of the 1"),
        ("", [{"state": "approved", "user": None}, 7], "0 of the 1"),
        ("", [entry("octocat", digest)], "octocat started the plan or the apply"),
        ("digest=no", [entry("renamed", "")], "renamed started the plan or the apply"),
        ("users=bob", [entry("alice", digest)], "alice is not among the users"),
        ("count=2", [entry("alice", digest), entry("ALICE", digest)], "1 of the 2"),
    ]
    for options, api.entries, reason in cases:
        api.require(options)
        assert reason in pipeline.refused(env=TOKEN)
    api.require()
    api.entries = [entry("octocat", digest)]
    by_another = Job(environment="prod", actor="hubot", actor_id="9")
    assert "octocat started" in pipeline.refused(env=TOKEN, job=by_another)
    assert not pipeline.state.exists()


def test_failures_of_the_api(gate, pipeline, api):
    def failure(env=TOKEN):
        said = gate.run("terraform", "apply", "plan.tfplan", job=MAIN, env=env).stderr
        assert "could not decide" in said and TOKEN["GITHUB_TOKEN"] not in said
        return said

    assert "GITHUB_TOKEN is not set" in failure({})
    assert "HTTP 401: Bad credentials" in failure({"GITHUB_TOKEN": "wrong"})
    api.script[PATH] = [
        (403, {"message": "Resource not accessible by integration"}),
        (404, {"message": TOKEN["GITHUB_TOKEN"]}),
        (400, {"message": TOKEN["GITHUB_TOKEN"][:-3] + " is unknown"}),
        (422, {"message": TOKEN["GITHUB_TOKEN"].encode().hex()}),
        (301, "", {"Location": api.url + PATH}),
        (200, {"state": "approved"}),
    ]
    hidden = [f"HTTP {status}: [hidden]" for status in (404, 400, 422)]
    for reason in ("`actions: read`", *hidden, "HTTP 301", "the reply is no list"):
        assert reason in failure()


def test_digest_can_be_waived_but_destruction_needs_it(pipeline, api):
    guard = "review required changes max-destroy=0"
    api.require("digest=no", guard)
    api.entries = [entry("alice", None)]
    pipeline.apply(env=TOKEN)
    pipeline.plan("-destroy")
    digest = digest_of(pipeline.seal()["body"])
    unclear = [f"{digest}\nallow-destroy", f"{digest} allow-destroy: no", f"allow-destroy {digest}"]
    for comment in ("allow-destroy", digest, f"{api.digest} allow-destroy\n{digest}", *unclear):
        api.entries = [entry("alice", comment)]
        assert "takes an approval that allows destruction" in pipeline.refused(env=TOKEN)
    api.entries = [entry("alice", f"Decommissioning. {digest} allow-destroy")]
    assert "1 destroyed" in pipeline.apply(env=TOKEN)


def test_two_sufficient_lines_mean_either_kind(gate, pipeline, api):
    gate.write("signers", "")
    gate.stack(
        "approve sufficient approval signers=signers",
        f"approve sufficient github-review api={api.url}",
    )
    assert pipeline.refused(env=TOKEN).count("0 of the 1 approvals") == 2
    api.entries = [entry("alice", api.digest)]
    assert "1 added" in pipeline.apply(env=TOKEN)


def test_starters_are_known_by_name_and_by_id(pipeline, api):
    by_bob_renamed = Job(environment="prod", actor="robert", actor_id="2")
    env = {**TOKEN, "GITHUB_TRIGGERING_ACTOR": "Alice"}
    for login in ("alice", "bob", "renamed"):  # ran it again; started the apply; started the plan
        api.entries = [entry(login, api.digest)]
        assert f"{login} started the plan" in pipeline.refused(env=env, job=by_bob_renamed)


def test_digest_may_be_pasted_in_quotes(pipeline, api):
    api.require("count=2")
    forms = ["“{}”", "‘{}’", "„{}“", '"{}"', "```\r\n  {}\r\n```", ">{}\n\nYes."]
    for form in forms:
        api.entries = [entry("alice", form.format(api.digest))]
        assert "1 of the 2 approvals" in pipeline.refused(env=TOKEN), form


def test_enterprise_server_is_asked_for_its_own_approvals(gate, github, pipeline):
    """The stand-in is both the issuer and the API, as such a server is."""
    issuer = github.url + "/_services/token"
    claims = github.claims
    github.claims = lambda *arguments, **changes: claims(*arguments, iss=issuer, **changes)
    gate.stack("approve required github-review")
    stack = (gate.config / "stack").read_text()
    gate.write("stack", stack.replace(f"issuer={github.url}", f"issuer={issuer}"))
    pipeline.plan()
    path = "/api/v3" + PATH
    github.script[path] = [(200, [entry("alice", digest_of(pipeline.seal()["body"]))])]
    with API() as other:
        pipeline.apply(env={**TOKEN, "GITHUB_API_URL": other.url, "GITHUB_SERVER_URL": other.url})
    (request,) = (request for request in github.requests if request.path == path)
    assert request.headers["Authorization"] == "Bearer " + TOKEN["GITHUB_TOKEN"]
    assert not other.requests


def test_token_goes_nowhere_if_the_issuer_is_no_githubs(gate, github, pipeline, api):
    gate.stack("approve required github-review")
    env = {**TOKEN, "GITHUB_API_URL": api.url}
    said = pipeline.run("apply", "plan.tfplan", env=env, status=1).stderr
    assert "could not decide" in said and "add api=URL" in said
    assert not api.requests and TOKEN["GITHUB_TOKEN"] not in str(
        [request.headers.items() for request in github.requests]
    )


def test_a_list_of_approvals_near_its_limit_is_counted(gate, pipeline, api):
    crowd = [
        {**entry("alice", ""), "user": {"login": f"user{number}", "id": 10**6 + number}}
        for number in range(25000)
    ]
    api.entries = crowd + crowd[:10]
    api.require("digest=no count=25001")
    assert "25000 of the 25001 approvals" in pipeline.refused(env=TOKEN)
