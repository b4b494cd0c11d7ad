"""A stand-in for GitHub Actions: its jobs, its OIDC issuer and its token endpoint."""

import json
import secrets
import time
import uuid

from .server import Server
from .tokens import key

DISCOVERY = "/.well-known/openid-configuration"
KEYS = "/.well-known/jwks"
TOKEN = "/7//idtoken/plan/job"
REPOSITORY_ID = 812345671
FORK_ID = 990000001

# What a runner shows a job, with or without a token.
VARIABLES = (
    "actor actor_id base_ref event_name head_ref ref repository repository_id repository_owner "
    "repository_owner_id run_attempt run_id sha workflow_ref workflow_sha"
).split()


class Job:
    """A claim set to None is left out."""

    def __init__(self, event="push", ref="refs/heads/main", token=True, payload=None, **claims):
        repository = claims.get("repository", "acme/network")
        workflow = f"{repository}/.github/workflows/ci.yml@{ref}"
        environment = claims.get("environment")
        if environment:
            subject = f"environment:{environment}"
        else:
            subject = "pull_request" if event == "pull_request" else f"ref:{ref}"
        claims = {
            "sub": f"repo:{repository}:{subject}",
            "event_name": event,
            "ref": ref,
            "sha": "6b906a4153c61a2486973a1347db8300dc9ce3ee",
            "repository": repository,
            "repository_id": str(REPOSITORY_ID),
            "repository_owner": "acme",
            "repository_owner_id": "4471",
            "actor": "octocat",
            "actor_id": "583231",
            "run_id": "27476101517",
            "run_attempt": "1",
            "head_ref": "",
            "base_ref": "",
            "workflow_ref": workflow,
            "job_workflow_ref": workflow,
            **claims,
        }
        self.claims = {name: value for name, value in claims.items() if value is not None}
        self.token = token
        own = {"id": int(self.claims.get("repository_id", 0)), "private": False}
        self.payload = {"repository": own, **(payload or {})}


def pull_request(event="pull_request", head=REPOSITORY_ID, private=False, **more):
    """`head` is the head repository's id, or None for a deleted fork."""
    more = {"head_ref": "feature/x", "base_ref": "main", **more}
    more.setdefault("ref", "refs/heads/main" if "target" in event else "refs/pull/7/merge")
    more.setdefault("token", head == REPOSITORY_ID or "target" in event)
    job = Job(event, payload={"pull_request": {"head": {"repo": head and {"id": head}}}}, **more)
    job.payload["repository"]["private"] = private
    return job


def fork(event="pull_request", **more):
    return pull_request(event, head=FORK_ID, **more)


class GitHub(Server):
    def __init__(self, certificate=None):
        super().__init__(certificate)
        self.signer = key()
        self.keys = [self.signer.jwk(alg="RS256")]
        self.jobs = {}
        self.issued = []

    def claims(self, job, audience="runnergate", **changes):
        now = int(time.time())
        times = {"iat": now, "nbf": now - 300, "exp": now + 300}
        claims = {"iss": self.url, "aud": audience, "jti": str(uuid.uuid4()), **times}
        claims = {**claims, **job.claims, **changes}
        return {name: value for name, value in claims.items() if value is not None}

    def mint(self, job, audience="runnergate", **changes):
        self.issued.append(self.signer.sign(self.claims(job, audience, **changes)))
        return self.issued[-1]

    def variables(self, job, folder):
        """Writes the job's payload into the folder, and returns its variables."""
        bearer = secrets.token_hex(16)
        event = folder / f"event-{secrets.token_hex(4)}.json"
        event.write_text(json.dumps(job.payload, indent=2))
        variables = {f"GITHUB_{name.upper()}": job.claims.get(name, "") for name in VARIABLES}
        variables.update(GITHUB_ACTIONS="true", CI="true", GITHUB_EVENT_PATH=str(event))
        if job.token:
            self.jobs[bearer] = job
            variables["ACTIONS_ID_TOKEN_REQUEST_URL"] = f"{self.url}{TOKEN}?api-version=2.0"
            variables["ACTIONS_ID_TOKEN_REQUEST_TOKEN"] = bearer
        return variables

    def answer(self, request):
        if request.path == DISCOVERY:
            return 200, {
                "issuer": self.url,
                "jwks_uri": self.url + KEYS,
                "claims_supported": ["sub", "aud"],
                "id_token_signing_alg_values_supported": ["RS256"],
            }
        if request.path == KEYS:
            return 200, {"keys": self.keys}
        job = self.jobs.get(request.headers.get("Authorization", "").removeprefix("Bearer "))
        if request.path != TOKEN or not job:
            return 401, {"message": "Bad credentials"}
        return 200, {"value": self.mint(job, request.query["audience"])}
