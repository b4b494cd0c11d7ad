"""A stand-in for GitLab CI: its jobs, what a custom executor is shown, and its state backend."""

import json
import time

from .server import Server
from .tokens import key

ISSUER = "https://gitlab.com"
PROJECT = {
    "project_id": "812345671",
    "project_path": "acme/network",
    "namespace_id": "4471",
    "namespace_path": "acme",
}
FORK = {
    "project_id": "990000001",
    "project_path": "stranger/network",
    "namespace_id": "77",
    "namespace_path": "stranger",
}
COMMIT = "9898863c7dcd844a6fc3c70191769b8d07567f57"


class Job:
    """`source` is the project that the code is from. A claim set to None is left out."""

    def __init__(self, event="push", ref="main", source=PROJECT, version=(18, 3), **claims):
        kind = claims.pop("ref_type", "branch")
        path = f"refs/{'tags' if kind == 'tag' else 'heads'}/{ref}"
        named = source if version >= (18, 2, 2) else PROJECT
        running = {f"job_{name}": value for name, value in PROJECT.items()}
        claims = {
            **named,
            **(running if version >= (18, 3) else {}),
            "sub": f"project_path:{named['project_path']}:ref_type:{kind}:ref:{ref}",
            "pipeline_source": event,
            "pipeline_id": "1391152406",
            "job_id": "7446098166",
            "ref": ref,
            "ref_type": kind,
            "ref_path": path,
            "ref_protected": str(ref == "main").lower(),
            "sha": COMMIT,
            "user_login": "tanuki",
            "user_id": "20558032",
            "runner_id": 12270852,
            "ci_config_ref_uri": f"gitlab.com/acme/network//.gitlab-ci.yml@{path}",
            "ci_config_sha": COMMIT,
            **claims,
        }
        self.claims = {name: value for name, value in claims.items() if value is not None}

    def token(self, audience="runnergate"):
        now = int(time.time())
        times = {"iat": now, "nbf": now - 5, "exp": now + 3600}
        return key().sign({"iss": ISSUER, "aud": audience, **times, **self.claims})


def merge_request(**more):
    return Job("merge_request_event", **{"ref": "topic", **more})


def configure(gate, *lines):
    tokens = "token=env:RUNNERGATE_TOKEN token=env:CLOUD_TOKEN"
    usual = [
        f"authenticate required oidc issuer={ISSUER} audience=runnergate jwks=keys.json {tokens}",
        "identify required gitlab",
        f"audit required log file={gate.log}",
    ]
    gate.write("stack", "\n".join([*usual, *lines]) + "\n")


def executor(folder, variables, job_id=7446098166, **info):
    """The environment of a custom executor's stage, for a job with these variables."""
    response = {
        "id": job_id,
        "token": "PLANTED-job-token",
        "job_info": {
            "name": "plan",
            "pipeline_id": 1391152406,
            "project_id": 812345671,
            "project_full_path": "acme/network",
            "namespace_id": 4471,
            **info,
        },
        "git_info": {"ref": "main", "sha": COMMIT, "ref_type": "branch"},
        "variables": [{"key": name, "value": value} for name, value in variables.items()],
    }
    path = folder / "response.json"
    path.write_text(json.dumps(response) + "\n")
    own = {"BUILD_FAILURE_EXIT_CODE": "1", "SYSTEM_FAILURE_EXIT_CODE": "2"}
    chosen = {f"CUSTOM_ENV_{name}": value for name, value in variables.items()}
    return {**own, "JOB_RESPONSE_FILE": str(path), **chosen}


class States(Server):
    """Terraform's http backend."""

    def __init__(self):
        super().__init__()
        self.states = {}

    def address(self, name):
        return f"{self.url}/api/v4/projects/812345671/terraform/state/{name}"

    def answer(self, request):
        name = request.path.rpartition("/")[2]
        if request.method == "POST":
            self.states[name] = request.body
        return (200, self.states[name]) if name in self.states else (404, "")
