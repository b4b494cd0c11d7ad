"""What `export` prints for a target that has a broker."""

import json
import re
import time
import urllib.error
import urllib.parse
import urllib.request

import pytest
from cryptography.hazmat.primitives import serialization

from support import iam, minio, needs
from support.gate import PINS
from support.github import Job
from support.server import Server
from support.tokens import key

ISSUER = "https://keys.example.com/ci"
GITHUB = "https://token.actions.githubusercontent.com"
ARN = "arn:aws:iam::222222222222:role/"
POOL = "projects/123/locations/global/workloadIdentityPools/broker"
GUID = "00000000-0000-0000-0000-00000000000"
WORKFLOW = "acme/network/.github/workflows/apply.yml@refs/heads/main"
CONNECT = "connect unix:/run/runnergate/broker.sock\n"
KEY = "0123456789abcdef"
ROLES = {
    "aws": (ARN + "plan", ARN + "apply"),
    "vault": ("plan", "apply"),
    "gcp": ("plan@acme.iam.gserviceaccount.com", "apply@acme.iam.gserviceaccount.com"),
    "azure": (GUID + "1", GUID + "2"),
}
OTHER_ROLES = {
    "aws": (ARN + "dev-plan", ARN + "dev-apply"),
    "vault": ("dev-plan", "dev-apply"),
    "gcp": ("dev-plan@acme.iam.gserviceaccount.com", "dev-apply@acme.iam.gserviceaccount.com"),
    "azure": (GUID + "3", GUID + "4"),
}
LINES = {
    "authenticate": f"authenticate required oidc issuer={GITHUB} audience=gate jwks=keys.json",
    "identify": "identify required github",
    "approve": "approve required approval signers=approvers",
    "aws": "issue required aws",
    "vault": "issue required vault address=https://vault.example",
    "gcp": f"issue required gcp provider={POOL}/providers/broker",
    "azure": f"issue required azure tenant={GUID}0",
    "audit": "audit required log file=audit.jsonl",
}
GITLAB = {
    "authenticate": "authenticate required oidc issuer=https://gitlab.com audience=gate "
    "jwks=keys.json token=env:TOKEN",
    "identify": "identify required gitlab",
}


def target(name="prod", *more, cloud="aws", roles=None, broker="yes", backend="s3 bucket=b"):
    lines = ["repository acme/network", f"directory {name.encode().hex()}", f"broker {broker}"]
    lines += [f"backend {backend}"] if backend else []
    for kind, role in zip(("plan", "apply"), ROLES[cloud] if roles is None else roles):
        lines.append(f"{kind}-role {cloud} {role}")
    return f"target {name} {{\n" + "\n".join([*lines, *more]) + "\n}\n"


def dev(*more, cloud="aws", roles=None, broker="no"):
    return target("dev", *more, cloud=cloud, roles=roles or OTHER_ROLES[cloud], broker=broker)


def rule(actions="plan apply", on="*", workflow=WORKFLOW):
    pinned = f"workflow {workflow}\n" if workflow else ""
    return f"allow {actions} on {on} {{\nevent push\nbranch main\nenvironment prod\n{pinned}}}\n"


def settings(gate, *more, issuer=ISSUER):
    lines = ["listen unix:/run/runnergate/broker.sock", f"issuer {issuer}"]
    lines += [f"state {gate.folder}/state", "program terraform /usr/bin/terraform", *more]
    gate.write("broker", "\n".join(lines) + "\n")


def stack(gate, **lines):
    gate.write("stack", "\n".join({**LINES, **lines}.values()) + "\n")


def approvers():
    form = serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH
    return b"approver " + key().private.public_key().public_bytes(*form) + b"\n"


@pytest.fixture(autouse=True)
def brokers_folder(gate):
    gate.write("approvers", approvers())
    stack(gate)
    settings(gate)


def run(gate, rules, *arguments):
    gate.write("rules", PINS + rules)
    return gate.run(*arguments)


def export(gate, rules, *arguments):
    done = run(gate, rules, "export", *arguments)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def refusal(gate, rules, *arguments, status=78):
    done = run(gate, rules, "export", *arguments)
    assert (done.returncode, done.stdout) == (status, ""), done.stderr
    return done.stderr


def claims(subject, audience, issuer=ISSUER):
    now = int(time.time())
    times = {"iat": now, "nbf": now, "exp": now + 600}
    return {"iss": issuer, "sub": subject, "aud": audience, **times}


NEAR_MISSES = ["seal", "audit", "target:prod:role:plan", "target:prod2:role:apply"]
NEAR_MISSES += ["target:Prod:role:apply", "target:prod:role:apply:role:apply"]


# export issuer


def add_key(gate, name=KEY):
    folder = gate.folder / "state" / "keys"
    folder.mkdir(parents=True, exist_ok=True)
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    pem = key(name).private.private_bytes(*form, serialization.NoEncryption())
    (folder / f"{name}.pem").write_bytes(pem)


class Site(Server):
    """Serves a folder below /ci, as a bucket would."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.issuer = self.url + "/ci"

    def answer(self, request):
        path = self.folder / request.path.removeprefix("/ci/")
        if not path.is_file():
            return 404, ""
        return 200, path.read_text(), {"Content-Type": "application/json"}


@pytest.fixture
def site(gate):
    with Site(gate.folder / "site") as server:
        add_key(gate)
        settings(gate, issuer=server.issuer)
        done = gate.run("export", "issuer", "--out", server.folder)
        assert done.returncode == 0, done.stderr
        yield server


def test_issuer_is_public_files_and_follows_the_keys(gate):
    out = gate.folder / "site"
    (gate.config / "stack").unlink()
    for names in ([KEY], [KEY, "f" * 16]):
        add_key(gate, names[-1])
        done = gate.run("export", "issuer", "--out", out, umask=0o077)
        assert done.returncode == 0 and ISSUER in done.stdout, done.stderr
        document = json.loads((out / ".well-known/openid-configuration").read_text())
        keys = out / document["jwks_uri"].removeprefix(ISSUER + "/")
        assert json.loads(keys.read_text()) == {"keys": [key(n).jwk(alg="RS256") for n in names]}
    assert document["issuer"] == ISSUER
    assert document["response_types_supported"] == ["id_token"]
    assert document["subject_types_supported"] == ["public"]
    assert document["id_token_signing_alg_values_supported"] == ["RS256"]
    assert {"aud", "iat", "iss", "sub"} < set(document["claims_supported"])
    modes = sorted(path.stat().st_mode & 0o777 for path in [out, *out.rglob("*")])
    assert modes == [0o644, 0o644, 0o755, 0o755]


@pytest.mark.parametrize(
    "broker, message",
    [
        (None, "broker is missing"),
        (CONNECT, "has no issuer line"),
        (f"issuer {ISSUER}\n", "no state line"),
        (f"issuer {ISSUER}\nstate /nonexistent\n", "holds no key"),
        ("isuer x\n", 'did you mean "issuer"'),
    ],
)
def test_issuer_needs_the_brokers_folder(gate, broker, message):
    (gate.config / "broker").unlink()
    if broker:
        gate.write("broker", broker)
    said = refusal(gate, target(), "issuer", "--out", gate.folder / "site")
    assert message in said and said.count("\n") == 1 and not (gate.folder / "site").exists()


def test_issuer_says_where_it_cannot_write(gate):
    add_key(gate)
    out = gate.config / "stack"
    assert f"cannot write in {out}" in refusal(gate, target(), "issuer", "--out", out, status=75)


@pytest.mark.parametrize("arguments", ["issuer", "issuer --out x --target prod", "aws --out x"])
def test_out_belongs_to_issuer(gate, arguments):
    assert "--out" in refusal(gate, target(), *arguments.split(), status=64).splitlines()[0]


def test_minio_finds_the_keys(gate, site):
    needs.tool("minio")
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def assume(signer):
        form = {"Action": "AssumeRoleWithWebIdentity", "Version": "2011-06-15"}
        form["RoleArn"] = minio.role("apply").split()[1]
        form["WebIdentityToken"] = signer.sign(
            claims("target:prod:role:apply", "tf-apply", site.issuer)
        )
        with opener.open(server.url, urllib.parse.urlencode(form).encode()) as reply:
            return reply.read()

    with minio.MinIO(site.issuer, gate.folder, gate.environment) as server:
        assert b"<SecretAccessKey>" in assume(key(KEY))
        with pytest.raises(urllib.error.HTTPError):
            assume(key())


# export CLOUD


def test_vault_admits_one_subject_of_the_published_issuer(gate, site, vault):
    vault.call("POST", "sys/auth/jwt", type="jwt")
    vault.call("POST", "auth/jwt/config", bound_issuer=site.issuer, oidc_discovery_url=site.issuer)
    # The role is written over the one that the target had before it got its broker.
    for broker in ("no", "yes"):
        rules = target(cloud="vault", broker=broker) + rule()
        for role in export(gate, rules, "vault")["roles"].values():
            vault.call("POST", role["path"], **role["trust"])

    def admits(role, subject, audience="vault"):
        return vault.admits(role, key(KEY).sign(claims(subject, audience, site.issuer)))

    assert admits("apply", "target:prod:role:apply") and admits("plan", "target:prod:role:plan")
    assert not admits("plan", "target:prod:role:apply")
    assert not admits("apply", "target:prod:role:apply", "sts.amazonaws.com")
    assert not any(admits("apply", subject) for subject in NEAR_MISSES)


def test_vault_role_admits_no_job_in_the_platforms_mount(gate, vault):
    vault.trust(GITHUB)
    role = export(gate, target(cloud="vault"), "vault", "--role", "apply")
    vault.call("POST", "auth/jwt/role/apply", **role)
    token = {**Job().claims, **claims("target:prod:role:apply", "vault", GITHUB)}
    assert not vault.admits("apply", key().sign(token))


def test_vault_mount_of_both_kinds_is_a_caution(gate):
    rules = target(cloud="vault") + dev(cloud="vault") + rule()
    (caution,) = export(gate, rules, "vault")["roles"]["apply"]["cautions"]
    assert "dev uses this mount without a broker" in caution
    line = LINES["vault"]
    stack(gate, vault=f"{line} target=dev\n{line} mount=broker target=prod")
    role = export(gate, rules, "vault")["roles"]["apply"]
    assert (role["path"], role["cautions"]) == ("auth/broker/role/apply", [])


def aws_admits(policy, subject, audience="sts.amazonaws.com", issuer=ISSUER):
    return iam.admits(iam.accept(policy), claims(subject, audience, issuer))


@pytest.mark.parametrize("platform", [{}, GITLAB], ids=["github", "gitlab"])
@pytest.mark.parametrize(
    "rules", ["", rule(), rule("apply surgery", workflow=None)], ids=["none", "pinned", "loose"]
)
def test_aws_is_exact_whatever_the_rules(gate, platform, rules):
    stack(gate, **platform)
    done = run(gate, target() + rules, "export", "aws")
    document = json.loads(done.stdout)
    role = document["roles"][ARN + "apply"]
    assert (done.stderr, role["gaps"], role["cautions"]) == ("", [], [])
    assert document["issuer"] == role["issuer"] == ISSUER
    provider = "keys.example.com/ci"
    tests = {f"{provider}:aud": "sts.amazonaws.com", f"{provider}:sub": "target:prod:role:apply"}
    assert role["trust"]["Statement"] == [
        {
            "Effect": "Allow",
            "Principal": {"Federated": f"arn:aws:iam::222222222222:oidc-provider/{provider}"},
            "Action": "sts:AssumeRoleWithWebIdentity",
            "Condition": {"StringEquals": tests},
        }
    ]
    assert aws_admits(role["trust"], "target:prod:role:apply")
    assert not aws_admits(role["trust"], "target:prod:role:apply", issuer=GITHUB)
    assert not any(aws_admits(role["trust"], subject) for subject in NEAR_MISSES)


def test_aws_keeps_each_subject_with_its_audience(gate):
    rules = target("a") + target("b") + target("c", roles=[ARN + "plan audience=other"])
    policy = export(gate, rules, "aws", "--role", ARN + "plan")
    admitted = {
        (name, audience)
        for name in "abc"
        for audience in ("sts.amazonaws.com", "other")
        if aws_admits(policy, f"target:{name}:role:plan", audience)
    }
    assert admitted == {("a", "sts.amazonaws.com"), ("b", "sts.amazonaws.com"), ("c", "other")}


@pytest.mark.parametrize("name", ["a?", "${aws:username}", "a$"])
def test_aws_takes_a_name_as_text(gate, name):
    policy = export(gate, target(name), "aws", "--role", ARN + "apply")
    assert aws_admits(policy, f"target:{name}:role:apply")
    assert not aws_admits(policy, "target:ab:role:apply")


def test_aws_issuer_with_a_port_is_a_caution(gate):
    settings(gate, issuer="https://keys.example.com:8443")
    (caution,) = export(gate, target(), "aws")["roles"][ARN + "apply"]["cautions"]
    assert "without a port" in caution


@pytest.mark.parametrize("cloud", ["aws", "vault"])
def test_other_targets_are_exported_as_before(gate, cloud):
    alone = run(gate, dev(cloud=cloud) + rule(), "export", cloud)
    both = dev(cloud=cloud) + rule() + target(cloud=cloud)
    document = export(gate, both, cloud)
    assert document["issuer"] == GITHUB and len(document["roles"]) == 4
    assert json.loads(alone.stdout)["roles"].items() < document["roles"].items()
    gate.write("broker", "nonsense\n")
    chosen = run(gate, both, "export", cloud, "--target", "dev")
    assert (chosen.returncode, chosen.stdout, chosen.stderr) == (0, alone.stdout, alone.stderr)


@pytest.mark.parametrize("cloud", ROLES)
def test_role_shared_with_an_unbrokered_target_is_refused(gate, cloud):
    shared = (OTHER_ROLES[cloud][0], ROLES[cloud][1])
    rules = target(cloud=cloud) + dev(cloud=cloud, roles=shared) + rule()
    for choice in ([], ["--target", "dev"], ["--target", "prod"], ["--role", shared[1]]):
        said = refusal(gate, rules, cloud, *choice)
        assert f"prod has a broker and shares the role {shared[1]} with dev" in said


@pytest.mark.parametrize("cloud", ROLES)
def test_export_needs_the_brokers_issuer(gate, cloud):
    gate.write("broker", CONNECT)
    assert refusal(gate, target(cloud=cloud), cloud).count("has no issuer line") == 1
    (gate.config / "broker").unlink()
    assert f"{gate.config}/broker is missing" in refusal(gate, target(cloud=cloud), cloud)


def test_gcp(gate):
    other = [OTHER_ROLES["gcp"][0] + " audience=other"]
    rules = target(cloud="gcp") + dev(cloud="gcp", roles=other, broker="yes")
    document = export(gate, rules, "gcp")
    member = f"principal://iam.googleapis.com/{POOL}/subject/target:prod:role:apply"
    assert document["roles"][ROLES["gcp"][1]]["trust"] == {
        "bindings": [{"role": "roles/iam.workloadIdentityUser", "members": [member]}]
    }
    audiences = ["other", f"https://iam.googleapis.com/{POOL}/providers/broker"]
    assert document["providers"] == {
        f"{POOL}/providers/broker": {
            "attributeMapping": {"google.subject": "assertion.sub"},
            "attributeCondition": "assertion.sub.startsWith('target:')",
            "oidc": {"issuerUri": ISSUER, "allowedAudiences": audiences},
        }
    }


@pytest.mark.parametrize("name", ["a" * 110, "it's", "a?uid=1", "a%3Ab", "é"])
def test_gcp_refuses_a_subject_that_it_cannot_hold(gate, name):
    assert "rename the target" in refusal(gate, target(name, cloud="gcp"), "gcp")
    assert export(gate, target("a" * 109, cloud="gcp"), "gcp")


def test_gcp_pool_must_be_the_brokers_alone(gate):
    rules = target(cloud="gcp") + dev(cloud="gcp")
    brokers = LINES["gcp"] + " target=prod\nissue required gcp target=dev"
    stack(gate, gcp=f"{brokers} provider={POOL}/providers/github")
    assert "dev uses this workload identity pool" in refusal(gate, rules, "gcp", "--target", "prod")
    stack(gate, gcp=f"{brokers} provider={POOL}2/providers/github")
    assert set(export(gate, rules, "gcp")["roles"]) == set(ROLES["gcp"])


def test_azure(gate):
    assert export(gate, target(cloud="azure"), "azure", "--role", ROLES["azure"][1]) == [
        {
            "name": "runnergate-prod-apply",
            "issuer": ISSUER,
            "subject": "target:prod:role:apply",
            "audiences": ["api://AzureADTokenExchange"],
        }
    ]


def test_azure_names_and_limits(gate):
    names = ["a", "A", "a/b", "a.b", "é", "x" * 100, "x" * 200, *map(str, range(14))]
    rules = "".join(target(name, cloud="azure") for name in names)
    role = export(gate, rules, "azure")["roles"][ROLES["azure"][1]]
    assert {each["subject"] for each in role["trust"]} == {f"target:{n}:role:apply" for n in names}
    given = {each["name"].lower() for each in role["trust"]}
    assert len(given) == 21 and all(re.fullmatch(r"[a-z0-9][a-z0-9_-]{2,119}", n) for n in given)
    assert "room for 20" in role["cautions"][0]
    assert "at most 600" in refusal(gate, target("x" * 583, cloud="azure"), "azure")


@pytest.mark.parametrize("cloud", ["gcp", "azure"])
def test_gcp_and_azure_need_a_broker(gate, cloud):
    said = refusal(gate, dev(cloud=cloud), cloud, status=64)
    assert "add `broker yes`" in said and "by hand" in said


def test_unbrokered_role_is_left_out(gate):
    done = run(gate, target(cloud="azure") + dev(cloud="azure"), "export", "azure")
    assert set(json.loads(done.stdout)["roles"]) == set(ROLES["azure"])
    assert done.stderr.count("left out, since dev has no broker") == 2
