"""What a broker's present rules do to a running apply, when its role is due for renewal."""

import contextlib
import os
import re

import pytest

from support import processes
from support.broker import CODE, provisioner
from support.pipeline import only_terraform
from support.server import Server
from support.sts import STS

pytestmark = only_terraform
DENY = "deny start {\nname incident-7\nrepository acme/network\n}\n"
# The first resource is made before the second one's provisioner starts.
SLOW = CODE.replace('"a"', '"first"') + provisioner(
    "echo started ${terraform_data.first.id}; sleep 60"
).replace("$${", "${")


def add_rules(broker, text):
    """In one step, as a deployment does."""
    broker.write("rules.new", broker.usual + text).replace(broker.config / "rules")


@pytest.fixture
def sts(gate, broker):
    rules = (broker.config / "rules").read_text()
    broker.usual = rules.replace("lender ", "aws arn:aws:iam::111111111111:role/")
    broker.rules(broker.usual)
    with STS() as server:
        for side in (gate, broker):
            side.stack(issue=f"aws endpoint={server.url} renew=1s")
        yield server


@contextlib.contextmanager
def applying(project):
    project.commit({"main.tf": SLOW})
    project.run("init")
    with project.start("apply", "-no-color", "-auto-approve") as process:
        try:
            assert any("(local-exec): started" in line for line in process.stdout)
            yield process
        finally:
            process.terminate()
            process.stdout.read()


@contextlib.contextmanager
def held_renewal(sts):
    """The next one cannot begin meanwhile."""
    with sts.holding() as arrived:
        assert arrived.wait(60)
        yield


@pytest.mark.parametrize(
    "added, reason",
    [(DENY, "incident-7"), ("nonsense\n" + DENY[:-2], "has an error in its configuration")],
    ids=["denied", "mistyped"],
)
def test_run_loses_its_role_and_keeps_its_state(project, broker, backend, sts, added, reason):
    with applying(project) as process:
        with held_renewal(sts):
            add_rules(broker, added)
            renewed = len(sts.requests)
        said = process.stdout.read()
        assert process.wait() == 1, said
    assert "cannot renew" in said and "this run is interrupted" in said and reason in said
    assert said.count("Interrupt received") == 1 and "Two interrupts" not in said
    assert len(sts.requests) == renewed
    assert "first" in backend.resources() and not backend.locked
    assert broker.records()[-1]["exit_code"] == 1
    assert "nonsense" not in said and ("nonsense" in broker.said()) == ("nonsense" in added)


def test_lease_of_a_vault_token_ends_too(gate, project, broker, backend):
    """Its renewal asks the broker for no token."""
    auth = {"client_token": "hvs.EXAMPLE", "renewable": True, "lease_duration": 3}
    broker.usual = (broker.config / "rules").read_text().replace("lender ", "vault ")
    broker.rules(broker.usual)
    with Server() as vault:
        vault.answer = lambda _: (200, {"auth": auth})
        for side in (gate, broker):
            side.stack(issue=f"vault address={vault.url}")
        with applying(project) as process:
            with held_renewal(vault):
                add_rules(broker, DENY)
                renewed = len(vault.requests)
            assert "this run is interrupted" in process.stdout.read()
        assert len(vault.requests) == renewed and "first" in backend.resources()


def test_mended_mistake_or_lesser_denial_ends_no_renewal(project, broker, sts):
    with applying(project) as process:
        with held_renewal(sts):
            add_rules(broker, "nonsense\n")
            add_rules(broker, DENY.replace("start", "apply"))
            renewed = len(sts.requests)
        processes.wait_for(lambda: len(sts.requests) > renewed + 1)
        assert process.poll() is None
        process.terminate()
        assert "this run is interrupted" not in process.stdout.read()


def test_renewal_ends_with_a_failed_apply(project, broker, sts):
    """The many files keep the call alive for a while after its credentials' folder is gone."""
    project.commit({"main.tf": provisioner("echo started; seq 20000 | xargs touch; sleep 60")})
    project.run("init")
    with project.start("apply", "-no-color", "-auto-approve") as process:
        assert any("(local-exec): started" in line for line in process.stdout)
        (slot,) = (path.parent for path in broker.state.glob("runs/*/workspace"))
        folder = re.search(rb"/dev/shm/runnergate-broker-\w{6}", (slot / "lock").read_bytes())[0]
        processes.wait_for(lambda: any(slot.rglob("20000")))
        with held_renewal(sts):
            process.terminate()
            processes.wait_for(lambda: not os.path.exists(folder))
        assert "cannot renew" not in process.stdout.read()
