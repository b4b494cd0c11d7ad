"""The vault plugin and its export, with a real Vault and real Terraform."""

import json
import subprocess

import pytest

from support.gate import RULES
from support.github import Job
from support.pipeline import PLAN, newest
from support.server import RESET, Server

SECRETS = """
data "vault_generic_secret" "given" { path = "kv/given" }
resource "vault_generic_secret" "made" {
  path      = "kv/made"
  data_json = jsonencode({ copy = data.vault_generic_secret.given.data["word"] })
}
"""
LOADER = """
resource "vault_generic_endpoint" "role" {
  for_each             = jsondecode(file("${path.module}/roles.json")).roles
  path                 = each.value.path
  data_json            = jsonencode(each.value.trust)
  ignore_absent_fields = true
}
"""
POLICIES = {"planner": '["read"]', "applier": '["read", "create", "update"]'}


@pytest.fixture
def secrets(gate, vault):
    """The roles are loaded as the guide says, by Vault's own command."""
    gate.stack(issue=f"vault address={vault.variables['VAULT_ADDR']}/")
    gate.write("rules", RULES.replace("lender", "vault"))
    vault.trust(gate.github.url)
    vault.call("POST", "sys/mounts/kv", type="kv")
    vault.call("POST", "kv/given", word="PLANTED")
    for role, rights in POLICIES.items():
        policy = f'path "kv/*" {{ capabilities = {rights} }}'
        vault.call("PUT", f"sys/policies/acl/{role}", policy=policy)
        subprocess.run(
            ["vault", "write", f"auth/jwt/role/{role}", "-"],
            input=gate.run("export", "vault", "--role", role).stdout.encode(),
            env={**gate.environment, **vault.variables},
            stdout=subprocess.DEVNULL,
            check=True,
        )
    return vault


@newest
def test_plan_role_reads_and_only_the_apply_role_writes(gate, pipeline, providers, secrets):
    pipeline.write({"main.tf": SECRETS})
    said = pipeline.plan(job=Job(), env=secrets.variables)  # the root token must not get through
    assert "1 to add" in said.stdout
    both = RULES.replace("lender applier", "vault planner\nshared-role yes")
    gate.write("rules", both.replace("lender", "vault"))
    said = pipeline.run("apply", "-no-color", "-auto-approve", status=1, env=secrets.variables)
    assert "permission denied" in said.stderr and "kv/made" in said.stderr
    gate.write("rules", RULES.replace("lender", "vault"))
    pipeline.plan()
    pipeline.apply()
    assert secrets.call("GET", "kv/made")["data"] == {"copy": "PLANTED"}
    assert "hvs." not in gate.log.read_text() + (pipeline.cwd / f"{PLAN}.seal").read_text()


@pytest.mark.parametrize("product", ["terraform-newest"], indirect=True)
def test_terraform_takes_the_export_as_it_is(gate, pipeline, providers, secrets):
    before = secrets.call("GET", "auth/jwt/role/applier")["data"]
    secrets.call("DELETE", "auth/jwt/role/applier")
    pipeline.write({"main.tf": LOADER, "roles.json": gate.run("export", "vault").stdout})
    pipeline.bare("init")
    pipeline.bare("apply", "-auto-approve", env=secrets.variables)
    assert secrets.call("GET", "auth/jwt/role/applier")["data"] == before
    assert "No changes" in pipeline.bare("plan", env=secrets.variables)


def test_vault_refuses_a_job_that_skips_the_wrapper(gate, secrets):
    assert secrets.admits("planner", gate.github.mint(Job(), "vault"))
    assert not secrets.admits("applier", gate.github.mint(Job(), "vault"))
    outsider = Job("pull_request_target", environment="prod", base_ref="main")
    assert not secrets.admits("applier", gate.github.mint(outsider, "vault"))


def test_refusal_is_passed_on_with_the_fix(gate, secrets):
    gate.install_recorder()
    secrets.call("POST", "auth/jwt/role/planner", role_type="jwt", bound_claims={"ref": "x"})
    said = gate.refused("plan")
    assert (
        'Vault refused the role planner at auth/jwt: error validating claims: claim "ref"' in said
    )
    assert "export vault" in said and gate.records()[0]["decision"] == "deny"


@pytest.fixture
def stub(gate):
    """For the failures that a real Vault does not have on demand."""
    with Server() as server:
        server.answer = lambda _: (200, {"auth": {"client_token": "hvs.PLANTED"}})
        gate.install_recorder()
        gate.stack(issue=f"vault address={server.url} mount=ci/jwt namespace=team/a")
        gate.write("rules", RULES.replace("lender", "vault"))
        yield server


def test_login_is_retried_and_other_credentials_are_removed(gate, stub):
    stub.script["/v1/auth/ci/jwt/login"] = [RESET, (503, {"errors": ["Vault is sealed"]})]
    stale = {f"VAULT_{name}": "stale" for name in "TOKEN ADDR AGENT_ADDR SKIP_VERIFY".split()}
    env = gate.recorded("plan", env=stale).env
    assert "stale" not in env.values() and len(stub.requests) == 3
    assert (env["VAULT_TOKEN"], env["VAULT_ADDR"]) == ("hvs.PLANTED", stub.url)
    assert env["VAULT_NAMESPACE"] == stub.requests[-1].headers["X-Vault-Namespace"] == "team/a"
    assert json.loads(stub.requests[-1].body)["role"] == "planner"


@pytest.mark.parametrize(
    "reply, message",
    [
        ((503, {"errors": ["Vault is sealed"]}), "HTTP 503 (5 attempts): Vault is sealed"),
        ((200, "<html>"), "its reply holds no token"),
        ((200, {"auth": {"client_token": ""}}), "its reply holds no token"),
        ((307, {"auth": {"client_token": "x"}}, {"Location": "/"}), "HTTP 307"),
    ],
)
def test_anything_else_is_an_error(gate, stub, reply, message):
    stub.answer = lambda _: reply
    assert message in gate.refused("plan") and gate.records()[0]["decision"] == "error"


@pytest.mark.parametrize(
    "line, role, message",
    [
        ("", "a", "address=URL is missing"),
        ("address=https://v/?x", "a", "takes no query"),
        ("address=https://v mount=../sys", "a", "not the name of a mount"),
        ("address=https://v ca=absent", "a", "ca: "),
        ("address=https://v", "a/b", "not the name of a role"),
        ("address=https://v", "a lifetime=0", "at least 1s"),
    ],
)
def test_bad_options(gate, line, role, message):
    gate.stack(issue=f"vault {line}")
    gate.write("rules", RULES.replace("lender planner", f"vault {role}").replace("lender", "vault"))
    done = gate.run("check")
    assert done.returncode == 78 and message in done.stderr
