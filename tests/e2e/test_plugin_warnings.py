"""`check` warns of a bundled plugin's option that looks like a guard and is none."""

import pytest

REVIEW = "approve required github-review "
CHANGES = "review required changes "


def warnings(gate, plugin):
    done = gate.run("check")
    assert done.returncode == 0, done.stderr
    lines = [line for line in done.stderr.splitlines() if f" {plugin}: " in line]
    assert all("warning" in line for line in lines) and "hunter2" not in done.stderr
    return "\n".join(lines)


@pytest.mark.parametrize(
    "line, warning",
    [
        (REVIEW + "users=acme/sre", "GITHUB_TOKEN cannot read teams; add token-file="),
        (REVIEW + "users=alice,@acme/sre", "entry 2 of users= never matches"),
        (REVIEW + "users=acme/.. token-file=token", "entry 1 of users="),
        (REVIEW + "users=acme/sre/oncall token-file=token", "entry 1 of users="),
        (REVIEW + "users=acme/sre?hunter2 token-file=token", "entry 1 of users="),
        (REVIEW + "users=alice team-variable=TEAMS", "users= names no team"),
        (REVIEW + "users=alice users=@bob", "entry 2 of users= never matches"),
        (REVIEW + 'users="alice, bob"', "entry 2 of users="),
        (REVIEW + "users=sre-*", "entry 1 of users="),
        (REVIEW + "users=alice.smith", "entry 1 of users="),
        (REVIEW + "users=alice:hunter2", "entry 1 of users="),
        (REVIEW + "users=,", "count=1 can never be reached"),
        (REVIEW + "users=alice,Alice count=2", "only 1 of users= can approve"),
        (CHANGES + "protect=a.b protect=db.*,bucket.*", "number 2 protects nothing"),
        (CHANGES + 'protect="db.a db.b"', "it is a list"),
        (CHANGES + "protect=db.main?", "only `*` is a wildcard"),
        (CHANGES + "protect=^db.(a|b)", "only `*` is a wildcard"),
        (CHANGES + "protect=db.${name}", "only `*` is a wildcard"),
        (CHANGES + "protect=db.", "a name is missing"),
        (CHANGES + "protect=db.main['hunter2']", "quotes of its own"),
        (CHANGES + "protect=db.main[0", "a `]` is missing"),
        (CHANGES + "allow=targeted,incomplete,no-refresh,invoke", "refuses no plan"),
        ("approve required approval signers=signers", "only 0 of the signers"),
        ("approve required approval signers=signers count=33", "at most 32 approvals"),
        ("approve required approval signers=signers variable=$A", "variable= is not the name"),
        ("review required conftest policy=signers program=/bin/true", "no *.rego file"),
        ("audit optional log file=.", "nothing can be recorded"),
    ],
)
def test_option_that_can_never_work(gate, line, warning):
    gate.write("signers", "")
    gate.stack(line)
    assert warning in warnings(gate, line.split()[2])


@pytest.mark.parametrize(
    "line",
    [
        REVIEW,
        REVIEW + "users=Alice,mona_acme,deployer[bot], count=3",
        REVIEW + "users=Acme/SRE count=3 token-file=token",
        REVIEW + "users=alice,acme/on-call count=3 team-variable=TEAMS",
        CHANGES,
        CHANGES + 'protect=db protect=module.a-b.* protect=db.main["a, b."] protect=db.é[*',
        CHANGES + "allow=targeted,incomplete,no-refresh,invoke max-destroy=0",
    ],
)
def test_option_that_works(gate, line):
    gate.stack(line)
    assert warnings(gate, line.split()[2]) == ""


@pytest.mark.parametrize(
    "rule, warns",
    [
        ("deny := true", True),
        ('deny_size = "too large" if input.size > 1', True),
        ('violation := message if {\n  message := "no"\n}', True),
        ('deny := ["no"]', False),
        ('deny contains "no" if {\n  deny_this := true\n  deny_this\n}', False),
    ],
)
def test_rego_rule_that_is_no_set_of_messages(gate, rule, warns):
    gate.write("policy/a.rego", f"package main\n{rule}\n")
    gate.stack("review required conftest policy=policy program=/bin/true")
    assert ("a.rego:2: this rule never refuses" in warnings(gate, "conftest")) == warns


def test_oidc_options_without_effect(gate):
    assert warnings(gate, "oidc") == ""
    gate.stack(oidc="jwks=keys.json cache=cache")
    assert "cache= has no effect" in warnings(gate, "oidc")
    gate.write("stack", (gate.config / "stack").read_text().replace("=runnergate ", "=runner* "))
    assert "audience= is compared exactly" in warnings(gate, "oidc")


@pytest.mark.parametrize(
    "line",
    [
        CHANGES + "allow=targeted,hunter2",
        REVIEW + "api=user:hunter2@git.example",
        REVIEW + "count=hunter2",
        REVIEW + "users=acme/sre team-variable=ghp_hunter2",
        "authorize required exec program=/bin/true env=KEY:hunter2",
        "authorize required exec program=/bin/true variable=KEY=hunter2",
        "authenticate required oidc issuer=user:hunter2@git.example audience=a",
        "authenticate required oidc issuer=https://git.example audience=a token=ey.hunter2.x",
    ],
)
def test_value_that_cannot_be_parsed_is_not_repeated(gate, line):
    gate.stack(line)
    done = gate.run("check")
    assert done.returncode == 78 and "stack:5" in done.stderr and "hunter2" not in done.stderr


@pytest.mark.parametrize(
    "line",
    [
        "authenticate required oidc issuer=https://ci.example audience=runnergate",
        "identify required github",
        REVIEW,
        "issue required aws",
        "issue required vault address=https://vault.example",
    ],
)
def test_authorities_that_a_job_could_change_are_an_error(gate, line):
    gate.write("ca.pem", "")
    (gate.config / "ca.pem").chmod(0o666)
    gate.stack(f"{line} ca=ca.pem")
    done = gate.run("check")
    assert done.returncode == 78 and f"{line.split()[2]}: ca: " in done.stderr
