"""The gcp and azure plugins, and the renewal of their tokens. No real cloud takes part."""

import json
import os
import pathlib
import signal
import stat
import urllib.parse

import pytest

from support import needs
from support.azure import Azure
from support.gate import RULES
from support.github import TOKEN
from support.pipeline import PLAN, SCRIPTED, newest, only_terraform
from support.running import Running, fetch, until
from support.server import HANG, Server
from support.tokens import claims_of

PROVIDER = "projects/123/locations/global/workloadIdentityPools/ci/providers/github"
ACCOUNT = "%s@acme.iam.gserviceaccount.com"
TENANT, PLANNER, APPLIER, SUBSCRIPTION = (
    f"{n}" * 8 + "-0000-4000-8000-" + "0" * 12 for n in range(4)
)


def use_gcp(gate, options=""):
    gate.stack(issue=f"gcp provider={PROVIDER} {options}")
    rules = RULES.replace("lender planner", "gcp " + ACCOUNT % "plan")
    gate.write("rules", rules.replace("lender applier", f"gcp {ACCOUNT % 'apply'} lifetime=2h"))


def use_azure(gate, options=""):
    gate.stack(issue=f"azure tenant={TENANT} {options}")
    rules = RULES.replace("lender planner", f"azure {PLANNER} subscription={SUBSCRIPTION}")
    gate.write("rules", rules.replace("lender applier", f"azure {APPLIER}"))


def test_gcp_credentials_have_the_documented_form(gate):
    use_gcp(gate)
    names = "GOOGLE_CREDENTIALS GOOGLE_BACKEND_CREDENTIALS GOOGLE_OAUTH_ACCESS_TOKEN "
    names += "GCLOUD_KEYFILE_JSON GOOGLE_IMPERSONATE_SERVICE_ACCOUNT GOOGLE_PROJECT"
    with Running(gate, "apply", dict.fromkeys(names.split(), "stale")) as run:
        path = run.file("GOOGLE_APPLICATION_CREDENTIALS")
        credentials = json.loads(path.read_text())
        source = credentials["credential_source"]
        _, token = fetch(source.pop("url"), source.pop("headers")["Authorization"])
        assert claims_of(token)["aud"] == f"https://iam.googleapis.com/{PROVIDER}"
        # As Google's library for Node does it.
        assert path.resolve(strict=True).lstat().st_mode == stat.S_IFREG | 0o600
        assert path.parent == pathlib.Path("/dev/shm") and token not in path.read_text()
    assert [name for name, value in run.env.items() if value == "stale"] == ["GOOGLE_PROJECT"]
    assert credentials == {
        "type": "external_account",
        "audience": f"//iam.googleapis.com/{PROVIDER}",
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": "https://sts.googleapis.com/v1/token",
        "service_account_impersonation_url": "https://iamcredentials.googleapis.com/v1/projects/-/"
        f"serviceAccounts/{ACCOUNT % 'apply'}:generateAccessToken",
        "service_account_impersonation": {"token_lifetime_seconds": 7200},
        "credential_source": {"format": {"type": "text"}},
    }
    assert not path.exists()


def test_gcp_endpoints_may_end_with_a_slash(gate):
    use_gcp(gate, "endpoint=https://sts.example/ iam-endpoint=https://iam.example/")
    with Running(gate) as run:
        credentials = json.loads(run.file("GOOGLE_APPLICATION_CREDENTIALS").read_text())
    assert credentials["token_url"] == "https://sts.example/v1/token"
    assert credentials["service_account_impersonation_url"].startswith("https://iam.example/v1/")


def test_gcp_credentials_that_a_killed_wrapper_leaves_are_worthless(gate):
    use_gcp(gate)
    with Running(gate) as run:
        path = run.file("GOOGLE_APPLICATION_CREDENTIALS")
        assert run.listening() == [json.loads(path.read_text())["credential_source"]["url"][7:-2]]
        run.process.kill()
        until(lambda: not run.listening())
    assert "eyJ" not in path.read_text()
    path.unlink()


def test_gcp_credentials_stay_in_proc_where_no_copy_can_be_made(gate):
    use_gcp(gate)
    gate.install_recorder()
    env = gate.recorded("plan", under=needs.mounted("mount -t tmpfs -o ro none /dev/shm")).env
    assert env["GOOGLE_APPLICATION_CREDENTIALS"].startswith("/proc/")


class Google(Server):
    """The token exchange, the impersonation and a bucket that refuses whoever arrives."""

    def answer(self, request):
        if request.path == "/v1/token":
            return 200, {"access_token": "federated", "token_type": "Bearer", "expires_in": 3600}
        if request.path.endswith(":generateAccessToken"):
            return 200, {"accessToken": "impersonated", "expireTime": "2999-01-01T00:00:00Z"}
        return 403, {"error": {"code": 403, "message": "far enough"}}


@newest
def test_googles_own_library_takes_the_credentials(gate, pipeline):
    """Terraform's gcs backend has it built in."""
    with Google() as google:
        use_gcp(gate, f"endpoint={google.url} iam-endpoint={google.url}")
        gate.write("rules", (gate.config / "rules").read_text().replace("local", "gcs"))
        settings = f'bucket = "b"\nstorage_custom_endpoint = "{google.url}/storage/v1/"'
        pipeline.write({"backend.tf": 'terraform {\nbackend "gcs" {\n%s\n}\n}\n' % settings})
        assert "far enough" in " ".join(pipeline.run("init", "-no-color", status=1).stderr.split())
    exchange, impersonation, bucket = google.requests[:3]
    form = dict(urllib.parse.parse_qsl(exchange.body))
    assert form["subject_token"] in gate.github.issued and form["audience"].endswith(PROVIDER)
    assert ACCOUNT % "plan" in impersonation.path and "3600s" in impersonation.body
    assert bucket.headers["Authorization"] == "Bearer impersonated"


def test_azure_settings_have_the_documented_form(gate):
    use_azure(gate)
    names = "ARM_CLIENT_SECRET ARM_OIDC_TOKEN ARM_USE_MSI ARM_ACCESS_KEY AZURE_CLIENT_SECRET"
    with Running(gate, env=dict.fromkeys([*names.split(), "ARM_USE_AZUREAD"], "stale")) as run:
        token = run.file("AZURE_FEDERATED_TOKEN_FILE")
        assert claims_of(token.read_text())["aud"] == "api://AzureADTokenExchange"
        assert os.readlink(token).startswith("/memfd:")
        url, secret = run.env["ARM_OIDC_REQUEST_URL"], run.env["ARM_OIDC_REQUEST_TOKEN"]
        for query in ("", "?audience=sts.amazonaws.com"):
            status, body = fetch(url + query, f"Bearer {secret}")
            assert (status, json.loads(body)) == (200, {"value": token.read_text()})
    assert {
        name: value for name, value in run.env.items() if name[:3] in ("ARM", "AZU", "ACT")
    } == {
        "ARM_USE_OIDC": "true",
        "ARM_USE_CLI": "false",
        "ARM_USE_AZUREAD": "stale",
        "ARM_CLIENT_ID": PLANNER,
        "ARM_TENANT_ID": TENANT,
        "ARM_SUBSCRIPTION_ID": SUBSCRIPTION,
        "ARM_OIDC_REQUEST_URL": url,
        "ARM_OIDC_REQUEST_TOKEN": secret,
        "AZURE_CLIENT_ID": PLANNER,
        "AZURE_TENANT_ID": TENANT,
        "AZURE_FEDERATED_TOKEN_FILE": str(token),
    }


def test_azure_token_file_takes_the_place_of_the_url_on_request(gate):
    use_azure(gate, "token-file=yes")
    with Running(gate) as run:
        assert run.file("ARM_OIDC_TOKEN_FILE_PATH").read_text() == gate.github.issued[-1]
        assert "ARM_OIDC_REQUEST_URL" not in run.env and not run.listening()


# Ends when the token that Terraform started with has been replaced, and has Azure refuse it.
OUTLIVE_TOKEN = """
for round in 1 2; do
    old=$(cat "$AZURE_FEDERATED_TOKEN_FILE")
    while [ "$(cat "$AZURE_FEDERATED_TOKEN_FILE")" = "$old" ]; do sleep 0.1; done
    [ $round = 2 ] || first=$old
done
printf %s "$first" > "$HOME/draft" && mv "$HOME/draft" "$HOME/expired"
"""


@pytest.fixture
def azure(gate, pipeline):
    expired = gate.folder / "expired"

    def is_valid(token):
        issued = gate.github.issued
        valid = issued[issued.index(expired.read_text()) + 1:] if expired.exists() else issued
        return token in valid and claims_of(token)["aud"] == "api://AzureADTokenExchange"

    with Azure(gate.folder, is_valid) as cloud:
        gate.environment.update(cloud.variables)
        pipeline.write({"backend.tf": cloud.backend, "main.tf": SCRIPTED})
        pipeline.write({"deploy.sh": OUTLIVE_TOKEN})
        yield cloud


def apply_on_azure(gate, pipeline, options, status):
    use_azure(gate, f"renew=1s {options}")
    gate.write("rules", (gate.config / "rules").read_text().replace("local", "azurerm"))
    pipeline.plan()
    pipeline.next_job()
    return pipeline.run("apply", "-no-color", PLAN, status=status)


@only_terraform  # OpenTofu asks Microsoft whether it knows the sign-in host
def test_azure_apply_that_outlives_its_token_saves_its_state(gate, pipeline, azure):
    apply_on_azure(gate, pipeline, "", 0)
    assert json.loads(azure.storage.blob)["resources"][0]["name"] == "a"
    assert not azure.storage.lease
    assert (azure.clients[0], azure.clients[-1]) == (PLANNER, APPLIER)


@only_terraform
def test_azure_backend_reads_a_token_file_only_once(gate, pipeline, azure):
    assert "AADSTS700024" in apply_on_azure(gate, pipeline, "token-file=yes", 1).stderr
    assert azure.storage.lease and (pipeline.cwd / "errored.tfstate").exists()


def test_token_is_renewed_whole_and_through_an_outage(gate, github):
    use_azure(gate, "renew=1s")
    with Running(gate) as run:
        token = run.file("AZURE_FEDERATED_TOKEN_FILE")
        seen = set()
        until(lambda: seen.add(token.read_text()) or len(seen) == 3)
        assert seen <= set(github.issued)
        github.script[TOKEN] = [(401, {"message": "an outage"})] * 3
        until(lambda: len(github.script[TOKEN]) == 1)
        last = token.read_text()
        assert last == github.issued[-1]
        until(lambda: token.read_text() != last)
    said = run.errors.read_text()
    assert said.count("cannot renew the credentials") == 1 and "an outage" in said
    assert run.process.returncode == 0 and "eyJ" not in said and not token.exists()


def test_slow_renewal_delays_neither_a_cancellation_nor_the_end(gate, github):
    use_azure(gate, "renew=1s timeout=1h")
    with Running(gate) as run:
        github.script[TOKEN] = [HANG] * 8
        until(lambda: len(github.script[TOKEN]) < 8)
        os.killpg(run.process.pid, signal.SIGTERM)
        assert run.process.stdout.readline() == "got one\n"
        assert run.file("AZURE_FEDERATED_TOKEN_FILE").read_text() in github.issued
        url, secret = run.env["ARM_OIDC_REQUEST_URL"], run.env["ARM_OIDC_REQUEST_TOKEN"]
        assert json.loads(fetch(url, f"Bearer {secret}")[1])["value"] in github.issued
    assert len(github.script[TOKEN]) > 0


def test_token_is_gone_when_the_wrapper_is_killed(gate):
    use_azure(gate)
    with Running(gate) as run:
        run.process.kill()
        until(lambda: not os.path.exists(run.file("AZURE_FEDERATED_TOKEN_FILE")))


def test_issue_plugin_that_asks_for_a_renewal_in_no_time(gate):
    gate.install_recorder()
    gate.stack(gate.probe("issue", options="set=renew.after:0"))
    assert "other than a number of seconds" in gate.refused("plan")


@pytest.mark.parametrize(
    "line, role, message",
    [
        ("gcp provider=github", f"gcp {ACCOUNT % 'a'}", "provider= needs projects/NUMBER"),
        (f"gcp provider={PROVIDER}", "gcp a/../b@c.gserviceaccount.com", "not a service account"),
        (f"gcp provider={PROVIDER}", f"gcp {ACCOUNT % 'a'} lifetime=1m", "from 10m to 12h"),
        (f"gcp provider={PROVIDER} renew=0", f"gcp {ACCOUNT % 'a'}", "at least 1s"),
        ("azure tenant=acme", f"azure {PLANNER}", "tenant= needs a GUID"),
        (f"azure tenant={TENANT}", "azure planner", "a client id, needs a GUID"),
        (f"azure tenant={TENANT}", f"azure {PLANNER} subscription=x", "subscription= needs"),
    ],
)
def test_bad_options(gate, line, role, message):
    gate.stack(f"issue required {line}")
    gate.write("rules", RULES.replace("lender planner", role))
    done = gate.run("check")
    assert done.returncode == 78 and message in done.stderr
