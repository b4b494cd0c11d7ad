"""A brokered target in a real MinIO that trusts only the broker: roles, state and kills."""

import os
import pathlib
import queue
import random
import re
import signal
import threading
import time
import urllib.error
import urllib.parse
import urllib.request

import pytest

from support import minio, needs, processes
from support.broker import CODE, Project, brokered, provisioner
from support.gate import RULES
from support.pipeline import PLAN, digest_of, newest, only_terraform
from support.server import Server
from test_broker_log import verify, verify_token

SEED = 20261229
KEY = "network/prod.tfstate"
ROLES = {"lender planner": minio.role("plan"), "lender applier": minio.role("apply")}


def assume(cloud, kind, token, seconds=3600):
    """The status and the text with which MinIO's STS answers."""
    form = {"Action": "AssumeRoleWithWebIdentity", "Version": "2011-06-15"}
    form |= {"DurationSeconds": seconds}
    form |= {"RoleArn": minio.role(kind).split()[1], "WebIdentityToken": token}
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(cloud.url, urllib.parse.urlencode(form).encode()) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


class Relay(Server):
    """Leads to MinIO's STS, and keeps the tokens that pass."""

    def __init__(self, cloud):
        super().__init__()
        self.cloud = cloud
        self.tokens = {"plan": [], "apply": []}

    def answer(self, request):
        form = dict(urllib.parse.parse_qsl(request.body))
        (kind,) = [kind for kind in self.tokens if form["RoleArn"] in minio.role(kind)]
        self.tokens[kind].append(form["WebIdentityToken"])
        return assume(self.cloud, kind, form["WebIdentityToken"], form["DurationSeconds"])


def expiring(reply):
    """In their last five minutes, the SDK asks for new keys before each request."""
    soon = time.strftime("%FT%TZ", time.gmtime(time.time() + 280))
    text, count = re.subn(r"(?<=<Expiration>)[^<]+", soon, reply[1])
    assert (reply[0], count) == (200, 1)
    return 200, text


@pytest.fixture
def cloud(gate, broker):
    needs.tool("minio")
    broker.publish()
    with minio.MinIO(broker.issuer, gate.folder, gate.environment) as server:
        yield server


@pytest.fixture
def sts(cloud):
    with Relay(cloud) as server:
        yield server


@pytest.fixture
def s3(gate, broker, cloud, sts, product):
    """A project whose state is there."""
    rules = brokered(RULES.replace("local", f"s3 bucket=tfstate key={KEY}"))
    for old, new in ROLES.items():
        rules = rules.replace(old, new)
    broker.rules(rules)
    for side in (gate, broker):
        side.stack(issue=f"aws endpoint={sts.url}")
    broker.settings(*(f"env {name}={url}" for name, url in cloud.variables.items()))
    return Project(gate, product, minio.backend(KEY))


def resources(cloud, key=KEY):
    return [resource["name"] for resource in (cloud.state(key) or {}).get("resources", [])]


@only_terraform
def test_cloud_takes_the_brokers_tokens_and_not_the_jobs(s3, broker, cloud, sts, github):
    s3.plan()
    s3.apply()
    assert resources(cloud) == ["a"]
    job, keys, seen = s3.job(), broker.keys(), set()
    told = {name: job.claims[name] for name in ("repository", "repository_id", "actor")}
    told |= {"run_id": job.claims["run_id"], "run_attempt": "1", "commit": s3.sha}
    for kind, more in (("plan", {}), ("apply", {"digest": digest_of(s3.seal()["body"])})):
        assert sts.tokens[kind]
        for token in sts.tokens[kind]:
            claims = verify_token(token, keys)
            start, issued, end = (claims.pop(name) for name in ("nbf", "iat", "exp"))
            assert start <= issued <= time.time() and end - issued == 300
            assert claims["jti"] not in seen
            seen.add(claims.pop("jti"))
            own = {"iss": broker.issuer, "sub": f"target:prod:role:{kind}", "aud": f"tf-{kind}"}
            assert claims == {**own, **told, **more}

    def admits(kind, token):
        status, text = assume(cloud, kind, token)
        assert (status == 200) == ("<AccessKeyId>" in text)
        return status == 200

    assert admits("apply", sts.tokens["apply"][0]) and not admits("apply", sts.tokens["plan"][0])
    readable = [*github.issued, s3.seal()["token"], broker.records()[-1]["signature"]]
    for kind in ("plan", "apply"):
        for token in (github.mint(job, f"tf-{kind}"), *readable):
            assert not admits(kind, token)


# The statuses of a read of the state and of a write.
TRY_STATE = f"""
status() {{
    curl -qs -o /dev/null -w '%{{http_code}}' --aws-sigv4 aws:amz:us-east-1:s3 "$@" \\
        -u "$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY" \\
        -H "x-amz-security-token: $AWS_SESSION_TOKEN" -H "x-amz-content-sha256: UNSIGNED-PAYLOAD" \\
        "$AWS_ENDPOINT_URL_S3/tfstate/{KEY}"
}}
printf '{{"it": "read %s, write %s"}}' "$(status)" "$(status -X PUT -d '{{}}')"
"""
EXTERNAL = """
data "external" "try" {
  program = ["sh", "try.sh"]
}
output "statuses" {
  value = data.external.try.result.it
}
"""


@only_terraform
def test_code_that_is_planned_cannot_write_the_state(s3, broker, cloud, providers):
    s3.plan()
    s3.apply()
    written = cloud.state(KEY)
    s3.commit({"try.tf": EXTERNAL, "try.sh": TRY_STATE})
    with (broker.config / "broker").open("a") as settings:
        print("expose", needs.package("providers"), file=settings)
    assert '"read 200, write 403"' in s3.plan().stdout
    assert cloud.state(KEY) == written and resources(cloud) == ["a"]


# Lets the relay give out other keys, and ends when they are on offer in the sandbox.
AWAIT_KEYS = """
set -e
key() {
    curl -qsf -H "Authorization: $AWS_CONTAINER_AUTHORIZATION_TOKEN" \\
        "$AWS_CONTAINER_CREDENTIALS_FULL_URI" | grep -o '"AccessKeyId": *"[^"]*'
}
first=$(key)
curl -qsf %s/started
while [ "$(key)" = "$first" ]; do sleep 0.1; done
"""


@newest
def test_renewed_keys_reach_terraform_in_the_sandbox(s3, broker, cloud, sts):
    """Until the provisioner runs, the apply has keys that cannot write, and that soon expire."""
    broker.stack(issue=f"aws endpoint={sts.url} renew=1s")
    s3.commit({"main.tf": provisioner("sh await.sh"), "await.sh": AWAIT_KEYS % sts.url})
    s3.plan()
    weak = expiring(assume(cloud, "plan", sts.tokens["plan"][-1]))
    relay = sts.answer
    sts.script["/started"] = [(200, "")]
    sts.answer = lambda request: relay(request) if sts.count("/started") else weak
    s3.apply()
    assert resources(cloud) == ["a"] and cloud.state(KEY + ".tflock") is None
    renewed = verify_token(sts.tokens["apply"][0], broker.keys())
    assert renewed["sub"] == "target:prod:role:apply"
    assert renewed["digest"] == digest_of(s3.seal()["body"])


@newest
def test_workspaces(s3, broker, cloud):
    broker.edit_target("workspace default blue green")
    s3.run("init")
    for name in ("green", "blue"):
        s3.run("workspace", "new", name)
    assert s3.run("workspace", "list").stdout.split() == ["default", "*", "blue", "green"]
    assert s3.run("workspace", "show").stdout == "blue\n"
    s3.plan()
    s3.run("workspace", "select", "green")
    assert "blue" in s3.refused("apply", PLAN)
    chosen = {"env": {"TF_WORKSPACE": "blue"}}
    s3.next_job(**chosen)
    s3.apply(**chosen)
    assert resources(cloud, f"env%3A/blue/{KEY}") == ["a"]
    assert cloud.state(f"env%3A/green/{KEY}")["resources"] == [] and not resources(cloud)
    assert s3.run("state", "list", **chosen).stdout == "terraform_data.a\n"
    s3.refused("workspace", "new", "red")
    s3.refused("plan", env={"TF_WORKSPACE": "red"})
    assert cloud.state(f"env%3A/red/{KEY}") is None


@newest
def test_surgery(s3, broker, cloud):
    s3.commit({"b.tf": CODE.replace('"a"', '"b"')})
    s3.plan()
    s3.apply()
    lock = "0f3c1a52-5c1e-4f0b-9a57-3f1f6f0c2d11"
    assert cloud.administer("PUT", f"/tfstate/{KEY}.tflock", '{"ID": "%s"}' % lock) is not None
    assert lock in s3.run("state", "rm", "terraform_data.a", status=1).stderr
    for arguments in (["force-unlock", "-force", lock], ["state", "rm", "terraform_data.a"]):
        action = "unlock" if "force-unlock" in arguments else "surgery"
        assert f"denied: {action}" in s3.refused(*arguments, job=s3.job(environment=None))
        assert resources(cloud) == ["a", "b"]
        s3.run(*arguments)
        allowed, ended = broker.records()[-2:]
        assert (allowed["action"], allowed["role"], ended["exit_code"]) == ("surgery", "apply", 0)
    assert resources(cloud) == ["b"] and cloud.state(KEY + ".tflock") is None


@newest
def test_job_cannot_move_the_backend_to_another_server(s3, broker, sts):
    with Server() as other:
        endpoints = 'endpoints={s3="%s"}' % other.url
        s3.put({"../../other.hcl": endpoints})
        for argument, why in [
            (endpoints, "sets endpoints.s3"),
            (f"endpoint={other.url}", "which the target's `backend` line does not name"),
            ("../../other.hcl", "names no file of the commit"),
        ]:
            assert why in s3.refused("init", f"-backend-config={argument}")
            assert why in " ".join(broker.records()[-1]["reasons"])
        assert not sts.requests
        moved = dict.fromkeys(("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "HTTP_PROXY"), other.url)
        assert "will be created" in s3.plan(env=moved).stdout
    assert not other.requests


# kill -9

POINTS = ["undecided", "claimed", "recorded", "running"]
ROUND = """
resource "terraform_data" "first" {
  input = "%s"
}
resource "terraform_data" "second" {
  triggers_replace = terraform_data.first.output
  provisioner "local-exec" {
    command = "curl -qsf %s/running"
  }
}
"""


class Stops(Server):
    """An apply calls here at each point, and stands still at the one that is chosen."""

    def hold(self, point):
        arrived, self.release = queue.Queue(), threading.Event()

        def reply(handler, release=self.release):
            arrived.put(point)
            release.wait(60)
            handler.send(200)

        self.requests.clear()
        self.script[f"/{point}"] = [reply]
        return arrived

    def answer(self, request):
        return 200, ""


def descend(pid):
    """Its only child. A process that has ended may still wait to be reaped."""

    def only():
        found = [each for each in processes.children(pid) if processes.is_running(each)]
        return len(found) == 1 and found[0]

    return processes.wait_for(only)


def victims(broker, applying, name):
    connection = descend(broker.process.pid)
    monitor = descend(connection)
    if name == "bubblewrap":
        names = {pid: pathlib.Path(f"/proc/{pid}/comm") for pid in processes.children(monitor)}
        (sandbox,) = [pid for pid, path in names.items() if path.read_text() == "bwrap\n"]
        return [sandbox]
    if name == "all":
        return [broker.process.pid, connection, monitor]
    return [{"client": applying.pid, "connection": connection, "monitor": monitor}[name]]


def is_at_rest(broker):
    """A sandbox holds its slot's lock until its last process has ended."""
    locks = [f":{path.stat().st_ino} " for path in broker.state.glob("runs/*/lock")]
    held = pathlib.Path("/proc/locks").read_text()
    return broker.is_idle() and not any(lock in held for lock in locks)


@only_terraform
def test_kill_at_any_point_of_an_apply(gate, s3, broker, cloud, sts):
    """At each point the client is killed, and some of the broker. The seed says which."""
    draw = random.Random(SEED)
    own = ["connection", "monitor", "all"]
    rounds = [*zip(POINTS, draw.sample(own, 3)), ("running", "all"), ("running", "bubblewrap")]
    rounds += [(point, "client") for point in POINTS]
    draw.shuffle(rounds)

    def allows(digest):
        records = verify([broker.log.read_bytes()], broker.keys())
        return [
            record
            for record in records
            if (record["action"], record["decision"]) == ("apply", "allow")
            and record.get("exit_code") is None
            and record["seal"]["digest"] == digest
        ]

    def saved():
        found = {it["name"]: it for it in (cloud.state(KEY) or {}).get("resources", [])}
        return found and found["first"]["instances"][0]["attributes"]["input"]["value"]

    with Stops() as stops:
        broker.stack(
            gate.probe("review", options=f"on=apply get={stops.url}/undecided"),
            gate.probe("issue", options=f"on=apply get={stops.url}/claimed"),
            gate.probe("audit", options=f"on=apply get={stops.url}/recorded"),
            issue=f"aws endpoint={sts.url} renew=15m",
        )
        for point, victim in rounds:
            label = f"{victim} killed when {point}"
            s3.commit({"main.tf": ROUND % (label, stops.url)})
            s3.plan()
            digest = digest_of(s3.seal()["body"])
            claim = broker.state / "applied" / digest
            arrived = stops.hold(point)
            with s3.start("apply", "-no-color", PLAN) as applying:
                arrived.get(timeout=60)
                assert claim.exists() == (point != "undecided"), label
                assert len(allows(digest)) == (point in ("recorded", "running")), label
                for pid in victims(broker, applying, victim):
                    os.kill(pid, signal.SIGKILL)
                if victim == "client":
                    applying.wait()
                if point != "running":
                    stops.release.set()
                said = applying.communicate(timeout=60)[0]
            assert applying.returncode != 0, f"{label}: {said}"
            if victim == "all":
                broker.process.wait()
                broker.start()
            processes.wait_for(lambda: is_at_rest(broker))
            stops.release.set()

            changed = saved() == label
            assert changed or not stops.count("/running"), f"{label}: the state was lost"
            assert len(allows(digest)) in ([1] if changed else [0, 1]), label
            assert cloud.state(KEY + ".tflock") is None, label
            if allows(digest):
                assert "a plan is applied once" in s3.refused("apply", PLAN), label
            elif not claim.exists():
                s3.apply()
                assert saved() == label and len(allows(digest)) == 1
    assert not (broker.state / "errored").exists()


@only_terraform
def test_state_is_saved_if_the_monitor_is_killed_while_the_keys_are_due(s3, broker, cloud, sts):
    broker.stack(issue=f"aws endpoint={sts.url} renew=15m")
    relay = sts.answer
    sts.answer = lambda request: expiring(relay(request))
    with Stops() as stops:
        s3.commit({"main.tf": ROUND % ("one", stops.url)})
        s3.plan()
        arrived = stops.hold("running")
        with s3.start("apply", "-no-color", PLAN) as applying:
            arrived.get(timeout=60)
            os.kill(*victims(broker, applying, "monitor"), signal.SIGKILL)
            assert "was lost" in applying.communicate(timeout=60)[0]
        processes.wait_for(lambda: is_at_rest(broker))
        stops.release.set()
    assert "first" in resources(cloud) and cloud.state(KEY + ".tflock") is None
