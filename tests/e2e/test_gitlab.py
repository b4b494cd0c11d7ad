"""The gitlab plugin, its hook, and its http backend."""

import json
import subprocess

import pytest

from support import gitlab, needs
from support.gate import PINS
from support.gitlab import FORK, Job, merge_request
from support.pipeline import every_version

RULES = (
    PINS
    + """
target prod {
    repository  acme/network
    backend     any
}
allow start validate {
    repository  acme/*
    origin      same-repo fork unknown
}
allow plan on * {
    event  merge_request_event parent_pipeline
}
allow plan apply on * {
    event        *
    branch       main
    environment  any
}
"""
)


@pytest.fixture(autouse=True)
def configured(gate):
    gitlab.configure(gate)
    gate.write("rules", RULES)


def decide(gate, job, action="plan", **variables):
    return gate.ask("decide", action, env={"RUNNERGATE_TOKEN": job.token(), **variables})


def hook(gate, variables, *arguments, **info):
    return gate.run(
        "hook", "gitlab", *arguments, env=gitlab.executor(gate.folder, variables, **info)
    )


def test_real_claims(gate):
    path = needs.data("claims/gitlab-com-2024-push.json")
    rules = RULES.replace("acme/network", "openpubkey/gl-test").replace("acme", "OpenPubkey")
    rules = rules.replace("812345671", "56004559").replace("4471", "84329880")
    conditions = "claim groups_direct openpubkey\nclaim runner_id 12270852\nactor Ethan.*\n"
    conditions += "workflow OPENPUBKEY/gl-test//.gitlab-ci.yml@refs/heads/main\n"
    gate.write("rules", rules.replace("environment  any\n", "environment any\n" + conditions))
    answer = gate.ask("explain", "apply", "--claims", path)
    commit = "9898863c7dcd844a6fc3c70191769b8d07567f57"
    assert answer.role == "apply"
    assert answer.job == {
        "verified": "true",
        "platform": "gitlab",
        "repository": "openpubkey/gl-test",
        "repository_id": "56004559",
        "owner": "openpubkey",
        "owner_id": "84329880",
        "event": "push",
        "origin": "same-repo",
        "origin_basis": "this pipeline's source takes write access",
        "secrets": "present",
        "ref": "refs/heads/main",
        "branch": "main",
        "commit": commit,
        "workflow": "openpubkey/gl-test//.gitlab-ci.yml@refs/heads/main",
        "workflow_repository": "openpubkey/gl-test",
        "workflow_sha": commit,
        "actor": json.loads(path.read_text())["user_login"],
        "actor_id": "20558032",
        "run_id": "1391152406",
        "ignore_case": ["actor"],
    }


@pytest.mark.parametrize("event", ["merge_request_event", "parent_pipeline"])
@pytest.mark.parametrize(
    "version, origin", [((18, 3), "fork"), ((18, 2, 2), "unknown"), ((18, 2, 1), "unknown")]
)
def test_fork_whose_branch_is_main_gets_no_role(gate, event, version, origin):
    job = Job(event, "main", FORK, version)
    for action in ("read", "plan", "apply"):
        answer = decide(gate, job, action)
        assert (answer.status, answer.role, answer.job["origin"]) == (77, None, origin)
        assert "branch" not in answer.job
    workflow = job.claims["ci_config_ref_uri"].partition("/")[2]
    naming = f"origin {origin}\nevent {event}\nworkflow {workflow}"
    gate.write("rules.d/x.rules", "allow start {\nrepository acme/*\n%s\n}" % naming)
    assert decide(gate, job, "start").status == 77


@pytest.mark.parametrize("event", ["merge_request_event", "parent_pipeline"])
def test_own_merge_request_from_main_may_plan_and_not_apply(gate, event):
    assert decide(gate, Job(event)).role == "plan"
    assert "branch: is not set" in decide(gate, Job(event), "apply").why


def test_new_source_and_tag(gate):
    assert decide(gate, Job("duo_workflow")).job["origin"] == "unknown"
    answer = decide(gate, Job(ref_type="tag"), "apply")
    assert answer.job["tag"] == "main" and '"main" is a tag' in answer.why


def test_subgroups_and_the_case_of_environments(gate):
    rules = RULES.replace("acme/", "acme/infra/").replace("acme  ", "acme/infra  ")
    gate.write("rules", rules.replace("environment  any", "environment prod"))
    paths = {"job_project_path": "Acme/infra/network", "job_namespace_path": "Acme/infra"}
    assert decide(gate, Job(environment="prod", **paths), "apply").status == 0
    assert decide(gate, Job(environment="Prod", **paths), "apply").status == 77


def test_variables_count_for_nothing(gate):
    lies = {"CI_COMMIT_BRANCH": "main", "CI_PIPELINE_SOURCE": "push", "CI_PROJECT_ID": "812345671"}
    assert decide(gate, Job(ref="topic"), "apply", **lies).status == 77
    lies.update(gitlab.executor(gate.folder, {}))
    assert "id_tokens" in gate.ask("decide", "validate", env=lies).why
    assert "no GitLab CI job's" in decide(gate, Job(pipeline_source=None)).why


def test_hook_lets_the_jobs_own_token_through(gate):
    done = hook(gate, {"RUNNERGATE_TOKEN": Job().token()})
    assert (done.returncode, done.stdout) == (0, "") and "allowed: start" in done.stderr
    assert "PLANTED" not in done.stderr + gate.log.read_text()


@pytest.mark.parametrize(
    "job, message",
    [
        (Job(job_id="1"), "not this job's: its job is 1"),
        (Job(job_id=None), "not this job's: its job is missing"),
        (Job(job_project_id="2"), "not this job's: its project is 2"),
        (Job(sha="0" * 40), "not this job's: its commit"),
        (merge_request(source=FORK), "secrets"),
    ],
)
def test_hook_fails_the_build(gate, job, message):
    done = hook(gate, {"RUNNERGATE_TOKEN": job.token()})
    assert done.returncode == 1 and message in done.stderr
    done = hook(gate, {"RUNNERGATE_TOKEN": job.token()}, "--report-only")
    assert done.returncode == 0 and "would be stopped" in done.stderr
    assert [record["enforced"] for record in gate.records()] == [True, False]


def test_job_without_a_token_is_of_unknown_origin(gate):
    done = hook(gate, {"CI_PROJECT_PATH": "acme/other", "CI_PIPELINE_SOURCE": "push"})
    job = gate.records()[0]["job"]
    assert (done.returncode, job["origin"], job["repository"]) == (1, "unknown", "acme/network")
    assert "event" not in job and "id_tokens" in done.stderr
    assert "id_tokens" in hook(gate, {}, project_full_path="").stderr


def test_job_cannot_choose_the_hooks_variables(gate):
    gitlab.configure(gate, gate.probe("authorize", options="variable=HTTPS_PROXY variable=X"))
    chosen = {"RUNNERGATE_TOKEN": Job().token(), "HTTPS_PROXY": "CHOSEN", "X": "CHOSEN"}
    done = hook(gate, {**chosen, "JOB_RESPONSE_FILE": "/dev/null", "BUILD_FAILURE_EXIT_CODE": "0"})
    assert done.returncode == 0 and "CHOSEN" not in done.stderr


@pytest.mark.parametrize("content", [None, "", "[]", '{"id": 1}'])
def test_hook_without_the_servers_word_is_a_system_failure(gate, content):
    env = gitlab.executor(gate.folder, {"RUNNERGATE_TOKEN": Job().token()})
    (gate.folder / "response.json").write_text(content or "")
    if content is None:
        del env["JOB_RESPONSE_FILE"]
    done = gate.run("hook", "gitlab", env=env)
    assert done.returncode == 2 and "JOB_RESPONSE_FILE" in done.stderr


@pytest.mark.parametrize("named", ["0", "256", "x"])
def test_refusal_never_exits_0(gate, named):
    env = {**gitlab.executor(gate.folder, {}), "BUILD_FAILURE_EXIT_CODE": named}
    assert gate.run("hook", "gitlab", env=env).returncode == 77


@pytest.fixture
def seal_key(gate):
    private = subprocess.check_output(["openssl", "genpkey", "-algorithm", "ed25519"])
    gate.write("seal.pub", subprocess.check_output(["openssl", "pkey", "-pubout"], input=private))
    return {"SEAL_KEY": private.decode()}


@every_version
@pytest.mark.parametrize("targets", ["one for each state", "one for both"])
def test_plan_for_dev_does_not_apply_into_prod(gate, pipeline, seal_key, targets):
    """Both states are empty, so Terraform itself would see nothing wrong."""
    with gitlab.States() as states:
        names = ["dev", "prod"] if "each" in targets else ["*"]
        rules = "seal-key env:SEAL_KEY seal.pub\n" + "".join(RULES.partition("allow start")[1:])
        for name in names:
            rules += f"target {name.replace('*', 'all')} {{\nrepository acme/network\n"
            rules += f"backend http address={states.address(name)}\n}}\n"
        gate.write("rules", PINS + rules)
        pipeline.write({"backend.tf": 'terraform {\n  backend "http" {}\n}\n'})

        def at(name, job=Job(), **more):
            own = {"RUNNERGATE_TOKEN": job.token(), "TF_HTTP_ADDRESS": states.address(name)}
            return {"job": None, "env": {**own, "TF_HTTP_PASSWORD": "PLANTED", **more}}

        assert "not sealed" in pipeline.plan(**at("dev", merge_request())).stderr
        pipeline.plan(**at("dev", **seal_key))
        said = pipeline.refused(**at("prod"))
        assert states.address("dev") in said and states.address("prod") in said
        assert not states.states and "PLANTED" not in json.dumps(pipeline.seal())
        assert "the plan was made in" in pipeline.refused(**at("dev", Job(pipeline_id="2")))
        pipeline.apply(**at("dev"))
        assert list(states.states) == ["dev"]


def test_glob_admits_no_subgroup_that_is_not_pinned(gate):
    paths = {"job_project_path": "acme/new/network", "job_namespace_path": "acme/new"}
    answer = decide(gate, Job(**paths), "validate")
    assert answer.status == 77 and "neither it nor its owner is declared" in answer.why
