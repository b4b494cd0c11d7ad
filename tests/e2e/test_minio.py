"""The two roles for real: MinIO's STS checks the token, and its S3 holds the state."""

import pytest

from support import minio, needs
from support.gate import RULES
from support.github import Job, pull_request

KEY = "network/prod.tfstate"
MAIN = Job(environment="prod")
WRITE = 'resource "terraform_data" "a" {\n  input = "%s"\n}\n'


def declare(gate, plan, apply):
    rules = RULES.replace("local", f"s3 bucket=tfstate key={KEY}\nshared-role yes")
    gate.write("rules", rules.replace("lender planner", plan).replace("lender applier", apply))


@pytest.fixture
def cloud(gate, github):
    needs.tool("minio")
    with minio.MinIO(github.url, gate.folder, gate.environment) as server:
        gate.environment.update(server.variables)
        gate.stack(oidc="cache=cache", issue=f"aws endpoint={server.url}")
        declare(gate, minio.role("plan"), minio.role("apply"))
        (gate.cwd / "backend.tf").write_text(minio.backend(KEY))
        (gate.cwd / "main.tf").write_text(WRITE % "one")
        yield server


def test_plan_role_plans_and_only_the_apply_role_writes(gate, cloud, product):
    stale = {"AWS_ACCESS_KEY_ID": "admin", "AWS_SECRET_ACCESS_KEY": cloud.password}

    def run(job, *arguments):
        return gate.run(product, *arguments, "-no-color", job=job, env=stale)

    assert run(pull_request(), "init").returncode == 0
    assert run(pull_request(), "plan", "-detailed-exitcode", "-out=plan").returncode == 2
    assert "denied: direct-apply" in run(pull_request(), "apply", "-auto-approve").stderr
    assert cloud.state(KEY) is None

    assert run(MAIN, "apply", "-auto-approve").returncode == 0
    written = cloud.state(KEY)
    assert written["resources"][0]["name"] == "a"
    assert run(pull_request(), "plan", "-detailed-exitcode").returncode == 0

    # Past the gate, with the plan role's keys in hand, it is the cloud that refuses.
    declare(gate, minio.role("plan"), minio.role("plan"))
    (gate.cwd / "main.tf").write_text(WRITE % "two")
    refused = run(MAIN, "apply", "-auto-approve")
    assert refused.returncode == 1 and "AccessDenied" in refused.stderr
    assert cloud.state(KEY) == written


def test_sts_refuses_a_token_for_the_other_role(gate, cloud):
    gate.install_recorder()
    declare(gate, minio.role("apply").replace("tf-apply", "tf-plan"), minio.role("apply"))
    said = gate.refused("init")
    assert "STS refused arn:minio" in said and 'aud "tf-plan"' in said
