"""What `init --broker` writes at both ends."""

import json
import shutil

import pytest

from test_broker_export import brokers_folder  # noqa: F401
from test_broker_export import ARN, CONNECT, ISSUER, approvers, aws_admits


@pytest.fixture
def init(gate):
    """PATH has the wrapper's links first, as on a runner."""
    shutil.rmtree(gate.config)
    links, programs = gate.folder / "links", gate.folder / "the programs"
    for folder in (links, programs):
        folder.mkdir()
    for name in ("terraform", "tofu"):
        (links / name).symlink_to(gate.home / "runnergate")
        (programs / name).touch(0o755)

    def init(*arguments, issuer=ISSUER, platform="gitlab"):
        flags = ["--repository", "acme/network", "--repository-id", "1", "--owner-id", "2"]
        flags += ["--plan-role", ARN + "plan", "--apply-role", ARN + "apply"]
        flags += ["--backend", "s3 bucket=b key=k", "--cache", gate.folder / "cache"]
        flags += ["--broker", issuer, "--broker-config", init.folder, "--platform", platform]
        return gate.run("init", *flags, *arguments, env={"PATH": f"{links}:{programs}"})

    init.folder, init.programs = gate.folder / "broker", programs
    return init


def words(path):
    return [" ".join(line.split()) for line in path.read_text().splitlines() if line[:1] != "#"]


@pytest.mark.parametrize("platform", ["github", "gitlab"])
def test_init_writes_both_ends(gate, init, platform):
    done = init(platform=platform)
    assert (done.returncode, done.stderr) == (0, "") and "seal-key" not in done.stdout
    assert words(gate.config / "broker") == [CONNECT.strip()]
    assert words(init.folder / "broker") == [
        "listen unix:/run/runnergate/broker.sock",
        f"issuer {ISSUER}",
        "state /var/lib/runnergate",
        *(f'program {name} "{init.programs}/{name}"' for name in ("terraform", "tofu")),
    ]
    assert (init.folder / "rules").read_text() == (gate.config / "rules").read_text()
    lines = words(init.folder / "stack")
    assert lines[0] == words(gate.config / "stack")[0]
    assert lines[-1] == "audit required log file=/var/log/runnergate-broker/audit.jsonl"
    assert gate.run("check").stderr == ""
    assert gate.run("test", gate.config / "rules.cases").returncode == 0

    gate.config = init.folder
    (said,) = gate.run("check").stderr.splitlines()
    assert "no approve line covers prod" in said and "approve line" in done.stdout
    policy = json.loads(gate.run("export", "aws", "--role", ARN + "apply").stdout)
    assert aws_admits(policy, "target:prod:role:apply")
    gate.write("stack", (init.folder / "stack").read_text().replace("# approve", "approve"))
    gate.write("approvers", approvers())
    done = gate.run("check")
    assert done.returncode == 0 and "no approve line" not in done.stderr


def test_init_passes_over_a_program_that_others_can_change(init):
    (init.programs / "tofu").chmod(0o777)
    done = init()
    assert done.returncode == 0 and "the broker will not run" in done.stderr
    assert "tofu" not in (init.folder / "broker").read_text()


@pytest.mark.parametrize("name", ["etc/broker", "etc/stack", "broker/broker", "broker/stack"])
def test_init_replaces_nothing_at_either_end(gate, init, name):
    path = gate.folder / name
    path.parent.mkdir()
    path.write_text("mine")
    done = init()
    assert done.returncode == 78 and "init replaces nothing" in done.stderr
    assert [*gate.config.glob("*"), *init.folder.glob("*")] == [path]
    assert path.read_text() == "mine"


def test_init_refuses_what_a_broker_cannot_use(gate, init):
    def refused(done, status, message):
        assert done.returncode == status and message in done.stderr, done.stderr
        assert not [*gate.config.glob("*"), *init.folder.glob("*")]

    refused(init(issuer="http://keys.example.com"), 78, "issuer needs an https URL")
    refused(init(issuer=f"{ISSUER}\nexpose\t/"), 64, "would misread")
    refused(init("--seal-key", "seal.pub"), 64, "leave out --seal-key")
    refused(gate.run("init", "--broker-config", init.folder), 64, "needs --broker")
    shutil.rmtree(init.programs)
    refused(init(), 64, "PATH has none")
