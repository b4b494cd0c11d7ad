"""`runnergate run`: any command, with a role that a rule names."""

import json
import signal
import subprocess

import pytest

from support import minio, needs
from support.gate import RULES
from support.github import Job, fork
from support.pipeline import MAIN, newest
from support.processes import wait_for

RUN = """
allow run-plan on prod {
    event push
}
allow run-apply on prod {
    event        push
    branch       main
    environment  prod
}
"""
KEY = "network/prod.tfstate"


def run(gate, role, *command, job=MAIN, **more):
    return gate.run("run", "--target", "prod", "--role", role, "--", *command, job=job, **more)


def refused(gate, role, **more):
    done = run(gate, role, "echo", "ran", **more)
    assert (done.returncode, done.stdout) == (1, "")
    return done.stderr


@pytest.fixture(autouse=True)
def rules(gate):
    gate.write("rules", RULES + RUN)


@pytest.fixture
def cloud(gate, github):
    needs.tool("minio")
    with minio.MinIO(github.url, gate.folder, gate.environment) as server:
        gate.environment.update(server.variables, AWS_REGION="us-east-1")
        gate.stack(oidc="cache=cache", issue=f"aws endpoint={server.url} renew=15m")
        text = RULES.replace("lender planner", minio.role("plan"))
        gate.write("rules", text.replace("lender applier", minio.role("apply")) + RUN)
        yield server


def test_command_gets_the_role_and_gives_the_status(gate):
    script = 'echo "$LENDER_ROLE $1"; cat $LENDER_FILE >&2; cat; exit 7'
    for role, name in (("plan", "planner"), ("apply", "applier")):
        done = run(gate, role, "sh", "-c", script, "sh", "--role SECRET", stdin=None, input="in")
        assert (done.returncode, done.stdout) == (7, f"{name} --role SECRET\nin")
        assert "key=/proc/" in done.stderr
    records = [(it["command"], it["action"], it.get("exit_code")) for it in gate.records()]
    assert records == [
        ("run sh", "run-plan", None),
        ("run sh", "run-apply", None),
        ("run sh", "run-apply", 7),
    ]
    assert "SECRET" not in gate.log.read_text()


def test_of_two_values_the_command_gets_the_one_that_was_decided_on(gate):
    """A shell would take the last."""
    done = run(gate, "plan", "sh", "-c", "echo $TWICE", env={"TWICE": "first", b"TWICE": "last"})
    assert done.stdout == "first\n"


def test_only_a_rule_that_names_it_allows(gate):
    assert "environment" in refused(gate, "apply", job=Job())
    assert "origin" in refused(gate, "plan", job=fork())
    gate.write("rules", RULES)
    for role in ("plan", "apply"):
        assert f"no rule allows run-{role} on prod" in refused(gate, role)
    gate.write("rules", RULES.split("allow plan")[0] + RUN)
    assert [gate.decide(action, MAIN).status for action in ("plan", "apply")] == [77, 77]


def test_run_apply_needs_the_conditions_of_any_apply(gate):
    gate.write("rules", RULES + "allow run-apply on prod {\nevent push\n}\n")
    said = refused(gate, "apply")
    assert "needs a branch" in said and "needs an environment" in said


@pytest.mark.parametrize("action", ["apply", "direct-apply", "surgery", "run-apply"])
def test_line_for_the_apply_role_guards_it_too(gate, action):
    gate.stack(gate.probe("authorize", options=f"do=mute on={action}"))
    assert "gave no reason" in refused(gate, "apply")
    assert run(gate, "plan", "true").returncode == 0


def test_brokered_target_refuses(gate, broker):
    broker.rules((broker.config / "rules").read_text() + RUN)
    for role in ("plan", "apply"):
        assert "its roles never enter a job" in refused(gate, role)
        assert "its roles never enter a job" in gate.decide(f"run-{role}", MAIN).why


def test_only_rival_credentials_are_removed(gate):
    env = {"LENDER_KEY": "stale", "LENDER_OWN": "kept", "PYTHONPATH": "lib", "TF_CLI_ARGS": "-x"}
    gate.write("rules", RULES.replace("target prod {", "target prod {\nkeep-env LENDER_OWN") + RUN)
    got = dict(line.split("=", 1) for line in run(gate, "plan", "env", env=env).stdout.splitlines())
    assert [name for name in env if name not in got] == ["LENDER_KEY"]
    assert "ACTIONS_ID_TOKEN_REQUEST_URL" in got and "TF_IN_AUTOMATION" not in got


@pytest.mark.parametrize(
    "arguments, why",
    [
        ("--target prod --role plan aws SECRET", "write -- and then the command"),
        ("--target prod --role plan --", "write -- and then the command"),
        ("--target prod --role admin -- true", "a role of plan or apply"),
        ("--role plan -- true", "name the target"),
        ("--target prod --role plan -- absent", 'cannot run "absent": it is not on PATH'),
        ("--target prod --role plan -- ./absent", 'cannot run "./absent": No such file'),
    ],
)
def test_misuse_gets_no_role(gate, arguments, why):
    done = gate.run("run", *arguments.split(), job=MAIN)
    assert done.returncode == 1 and why in done.stderr and "SECRET" not in done.stderr
    assert not gate.records()


def test_seal_key_is_kept_only_by_name(gate):
    gate.write("seal.pub", gate.github.signer.public_pem())
    rules = "seal-key env:KEY seal.pub\n" + RULES + RUN
    for kept, seen in (("OTHER", ""), ("KEY", "private\n")):
        gate.write("rules", rules.replace("target prod {", f"target prod {{\nkeep-env {kept}"))
        assert run(gate, "plan", "printenv", "KEY", env={"KEY": "private"}).stdout == seen


def test_cancelled_command_is_interrupted_and_recorded(gate):
    script = "trap 'exit 3' INT; touch started; while :; do sleep 0.1; done"
    command = gate.command("run", "--target=prod", "--role=apply", "--", "sh", "-c", script)
    with subprocess.Popen(command, env=gate.variables(MAIN), cwd=gate.cwd) as running:
        wait_for((gate.cwd / "started").exists)
        running.send_signal(signal.SIGTERM)
        assert running.wait(60) == 3 and gate.records()[-1]["exit_code"] == 3


def test_aws_cli_may_write_only_with_the_apply_role(gate, cloud):
    (gate.cwd / "state").write_text(json.dumps({"serial": 1}))
    aws = [needs.tool("aws"), "--endpoint-url", cloud.url, "s3", "cp"]
    stale = {"AWS_ACCESS_KEY_ID": "admin", "AWS_SECRET_ACCESS_KEY": cloud.password}
    done = run(gate, "plan", *aws, "state", f"s3://tfstate/{KEY}", env=stale)
    assert done.returncode == 1 and "AccessDenied" in done.stderr and not cloud.state(KEY)
    assert run(gate, "apply", *aws, "state", f"s3://tfstate/{KEY}").returncode == 0
    assert run(gate, "plan", *aws, f"s3://tfstate/{KEY}", "-").stdout == '{"serial": 1}'


@newest
def test_terraform_test_gets_the_role_past_the_wrapper_and_validate_none(gate, product):
    links = gate.folder / "links"
    links.mkdir()
    (links / product).symlink_to(gate.home / "runnergate")
    env = {"PATH": f"{links}:{gate.environment['PATH']}"}
    (gate.cwd / "a.tftest.hcl").write_text('run "a" {}\n')
    (gate.cwd / "main.tf").write_text(
        'resource "terraform_data" "a" {\n  provisioner "local-exec" {\n'
        '    command = "echo role=$LENDER_ROLE >seen"\n  }\n}\n'
    )
    assert gate.run(product, "test", job=MAIN).returncode == 0
    assert (gate.cwd / "seen").read_text() == "role=\n"
    assert run(gate, "plan", product, "test", env=env).returncode == 0
    assert (gate.cwd / "seen").read_text() == "role=planner\n"
