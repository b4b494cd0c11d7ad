"""What `check` says of a target that has a broker."""

import re

import pytest

from test_broker_export import brokers_folder  # noqa: F401
from test_broker_export import ARN, CONNECT, GITLAB, ISSUER, LINES, WORKFLOW
from test_broker_export import dev, rule, run, settings, stack, target


def warnings(gate, rules):
    done = run(gate, rules, "check")
    assert done.returncode == 0, done.stderr
    return done.stderr.splitlines()


def warning(gate, rules):
    found = warnings(gate, rules)
    assert len(found) == 1, found
    return found[0]


@pytest.mark.parametrize(
    "line",
    [
        "inputs TF_VAR_image TF_VAR_* TF_* build/*.zip *.tfvars VERSION AWS_README.md *",
        "inputs -var-file -destroy -target -exclude -replace -invoke -refresh=false -re*",
        "secret-env apply TOKEN=token",
        "providers example.com/acme/* example.com/*/*",
    ],
)
def test_sound_target_has_no_warning(gate, line):
    assert warnings(gate, target("prod", line) + dev() + rule()) == []


@pytest.mark.parametrize(
    "rules, message",
    [
        (dev("inputs PATH TF_VAR_x"), "inputs limits nothing without a broker"),
        (dev("secret-env A=a", "secret-env B=b"), "only a broker reads secret-env"),
        (target() + rule("direct-apply"), "with direct-apply, a job changes prod"),
        (target() + dev(broker="yes") + rule("surgery"), "with surgery, a job changes dev"),
        (target() + rule("surgery direct-apply"), "with direct-apply or surgery"),
        (target(backend=None, roles=[]), "prod names no backend"),
        (target(backend="any"), "prod names no backend"),
        (target(backend="local"), "refuses the local backend"),
        (target("prod", "keep-env A B"), "outside the broker's guarantee; keep them"),
        (target("prod", "keep-env *"), "a * lets the job choose"),
        (target("prod", "inputs -plugin-dir"), "the flags are -var-file"),
        (target("prod", "inputs -var"), "TF_VAR_name admits -var"),
        (target("prod", "inputs -target=a.b"), "without a value of yours"),
        (target("prod", "inputs TF_VAR_a=b"), "it takes names"),
        (target("prod", "inputs PATH"), "only TF_VAR_ variables"),
        (target("prod", "inputs HTTPS_PROXY"), "only TF_VAR_ variables"),
        (target("prod", "inputs TF_CLI_ARGS*"), "only TF_VAR_ variables"),
        (target("prod", "inputs generated/*.tf.json"), "come only from the commit"),
        (target("prod", "inputs envs/*/.terraform.lock.hcl"), "come only from the commit"),
        (target("prod", "inputs /tmp/a.zip"), "without a leading /"),
        (target("prod", "inputs ${file}"), "inputs has a $"),
        (target("prod", "secret-env A=$HOME/a"), "secret-env has a $"),
        (target("prod", "providers example.com/${owner}/*"), "providers has a $"),
        (dev("providers *.example.com/acme/a"), "leaves the host open"),
        (target() + dev(roles=[ARN + "plan"]), "dev has this role too, without a broker"),
        (target() + dev(roles=[ARN + "APPLY"]), "skip the broker of prod"),
        (target() + dev(roles=[ARN + "x", ARN + "apply"]) + rule(on="dev"), "skip the broker"),
    ],
    ids=lambda value: "" if "{\n" in value else value,
)
def test_warning_about_the_rules(gate, rules, message):
    assert message in warning(gate, rules)


def test_errors_in_the_file_are_errors(gate):
    gate.write("broker", "connect nowhere\n")
    done = run(gate, target() + "nonsense\n", "check")
    assert done.returncode == 78 and "broker:1: connect needs" in done.stderr
    assert "2 errors" in done.stderr and run(gate, target(), "check").returncode == 78


def test_brokered_target_needs_a_broker(gate):
    rules = target() + dev(broker="yes") + rule()
    gate.write("broker", f"issuer {ISSUER}\n")
    assert "no broker is named" in warning(gate, rules)
    (gate.config / "broker").unlink()
    assert "no broker is named" in warning(gate, rules)


@pytest.mark.parametrize(
    "lines, message",
    [
        ({"approve": ""}, "no approve line covers prod"),
        ({"approve": LINES["approve"].replace("required", "optional")}, "no approve line"),
        ({"approve": LINES["approve"] + " target=dev"}, "no approve line covers prod"),
        ({"approve": "approve required github-review token-file=token"}, "trust in sealed-by"),
        ({"audit": "audit required log syslog=yes"}, "without a chained record"),
        ({"audit": "audit optional log file=audit.jsonl"}, "without a chained record"),
    ],
)
def test_only_the_brokers_stack_is_judged(gate, lines, message):
    stack(gate, **lines)
    assert message in warning(gate, target() + dev() + rule())
    gate.write("broker", CONNECT)
    assert all("any job can read" in it for it in warnings(gate, target() + dev() + rule()))


def test_stack_warnings_only_where_they_are_true(gate):
    stack(gate, approve="approve required github-review token-file=token")
    assert warnings(gate, target("prod", f"sealed-by {WORKFLOW}") + rule()) == []
    stack(gate, approve="", audit="")
    assert "no line audits" in warning(gate, target() + rule("plan"))


def test_reviews_need_the_brokers_github_token(gate):
    rules = target("prod", f"sealed-by {WORKFLOW}") + rule()
    stack(gate, approve="approve required github-review")
    assert "can see no approval; add token-file=" in warning(gate, rules)
    gate.write("broker", CONNECT)
    assert warnings(gate, rules) == []


def test_pull_requests_need_the_brokers_github_token(gate):
    pulls = "allow plan on %s {\nevent pull_request\nbase-branch main\n}\n"
    assert warnings(gate, target() + dev() + pulls % "dev") == []
    assert re.match(r"stack:2: .*add token-file=", warning(gate, target() + pulls % "prod" * 2))
    stack(gate, identify="identify required github token-file=github-token")
    assert warnings(gate, target() + pulls % "prod") == []


@pytest.mark.parametrize(
    "path, hidden",
    [
        ("{}//state/keys/", True),
        ("{}/link/state", True),
        ("{}/checkout/../etc/cli.tfrc", True),
        ("/", False),
        ("{}/stat", False),
        ("{}/state2", False),
    ],
)
def test_expose(gate, path, hidden):
    (gate.folder / "link").symlink_to(gate.folder)
    settings(gate, "expose " + path.format(gate.folder))
    assert ["is hidden from every" in it for it in warnings(gate, target())] == [True] * hidden


def test_the_file_has_no_variables(gate):
    settings(gate, "env TF_CLI_CONFIG_FILE=$HOME/cli.tfrc")
    assert "broker: warning: TF_CLI_CONFIG_FILE has a $" in warning(gate, target())


def test_warnings_for_jobs_stay_with_jobs(gate):
    stack(gate, **GITLAB)
    assert warnings(gate, target() + rule(workflow=None)) == []
    said = "\n".join(warnings(gate, target() + dev() + rule(workflow=None)))
    assert "pins no workflow" in said and "add a `seal-key` line" in said
