"""The controls, the filters, the facts, and plugins that misbehave."""

import pytest

from support import needs
from support.gate import PINS
from support.github import Job, fork


def authorize(gate, *lines):
    """Each line is "CONTROL OPTIONS"."""
    gate.stack(*(gate.probe("authorize", *line.split(" ", 1)) for line in lines))
    return gate.decide()


def test_never_more_generous_than_pam(gate):
    gate.write("rules", PINS + "allow start {\nrepository acme/*\n}")
    job = gate.describe(Job())
    decisions = {}
    for row in needs.data("pam-stacks.tsv").read_text().splitlines()[1:]:
        text, _, pam = row.split("\t")
        lines = [tuple(line.split(":")) for line in text.split()]
        if "ign" in text or all(control == "optional" for control, _ in lines):
            continue
        deeds = {"ok": "do=pass", "fail": "do=deny"}
        stack = [gate.probe("authorize", control, deeds[outcome]) for control, outcome in lines]
        gate.write("stack", "\n".join(["identify required github", *stack]))
        allows = gate.ask("explain", "start", *job).status == 0
        mandatory = not {("required", "fail"), ("requisite", "fail")} & set(lines)
        alternative = ("sufficient", "ok") in lines or "sufficient" not in text
        assert allows == (mandatory and alternative), text
        assert pam == "allow" or not allows, text
        assert decisions.setdefault(tuple(sorted(lines)), allows) == allows, "order mattered"
    assert len(decisions) == 155


def test_required_reports_every_reason_and_requisite_ends_the_phase(gate):
    answer = authorize(gate, "required do=error", "requisite do=deny", "required do=deny")
    assert answer.status == 77
    assert answer.reasons == [
        "stack:5: probe: the probe cannot tell",
        "stack:6: probe: the probe says no",
    ]


def test_sufficient_skips_no_other_line(gate):
    assert authorize(gate, "sufficient do=pass", "required do=deny").status == 77
    assert authorize(gate, "sufficient do=error", "sufficient do=pass").status == 0
    assert authorize(gate, "sufficient do=error", "required do=pass").status == 75


def test_optional_is_logged_and_not_counted(gate):
    assert authorize(gate, "optional do=deny").status == 0
    assert gate.records()[0]["warnings"] == ["stack:5: probe: the probe says no (not counted)"]


@pytest.mark.parametrize("control", ["required", "sufficient", "optional"])
@pytest.mark.parametrize(
    "options, reason",
    [
        ("do=crash", "crashed (Segmentation fault)"),
        ("do=hang timeout=1s", "timed out after 1s"),
        ("do=0", "returned 0, which is not"),
        ("do=1", "returned 1, which is not"),
        ("do=-1", "returned -1, which is not"),
        ("do=exit", "exited with status 0"),
        ("do=quick-exit", "exited with status 0"),
        ("do=flood", "sent more than 16 MiB"),
        ("set=job.origin:same-repo", "wrote job.origin, which authorize may not write"),
    ],
)
def test_fault_refuses_under_any_control_and_is_recorded(gate, control, options, reason):
    answer = authorize(gate, f"{control} {options}", "sufficient do=pass")
    assert answer.status == 75 and f"stack:5: probe: the plugin {reason}" in answer.why
    (record,) = gate.records()
    assert record["decision"] == "error" and record["reasons"] == answer.reasons


@pytest.mark.parametrize("phase", ["authenticate", "identify", "issue", "audit"])
def test_crash_in_any_phase_keeps_terraform_from_running(gate, phase):
    gate.install_recorder()
    gate.stack(gate.probe(phase, options="do=crash"))
    assert "crashed" in gate.refused("plan")
    assert gate.records()[-1]["decision"] == "error"


def test_refusal_without_a_reason_or_without_a_return(gate):
    assert "gave no reason" in authorize(gate, "required do=mute").why
    assert authorize(gate, "required do=forget").status == 77


def test_plugin_cannot_print_or_outlive_its_line(gate):
    gate.stack(gate.probe("authorize", options="do=print"), gate.probe("audit", options="do=fork"))
    done = gate.run("decide", "--action", "start", job=Job())
    assert done.returncode == 0 and "::" not in done.stdout + done.stderr


def test_plugins_cannot_admit_what_no_rule_allows(gate):
    gate.stack(gate.probe("authorize", "sufficient"))
    assert gate.decide("plan", Job(ref="refs/heads/x")).status == 77


def test_no_stack_gives_a_role_without_a_token_or_to_a_fork(gate):
    gate.stack(gate.probe("identify", options="set=job.verified:true"))
    assert "disagrees with another line on job.verified" in gate.decide(job=Job(token=False)).why
    gate.stack(gate.probe("identify", options="set=job.origin:same-repo"))
    assert "disagrees with another line on job.origin" in gate.decide(job=fork(token=True)).why
    stack = (gate.config / "stack").read_text().splitlines()[:4]
    gate.write("stack", "\n".join(stack).replace("authenticate required", "authenticate optional"))
    assert "token: was not verified" in gate.decide().why


@pytest.mark.parametrize(
    "filters, runs",
    [
        ("on=plan", True),
        ("on=apply,PLAN target=pr*", True),
        ("on=apply", False),
        ("target=dev", False),
        ("on=plan target=dev", False),
    ],
)
def test_filters(gate, filters, runs):
    gate.write("rules.d/dev.rules", "target dev {\nrepository acme/network\n}")
    assert authorize(gate, f"sufficient do=deny {filters}").status == (77 if runs else 0)


def test_line_sees_only_counted_facts_of_earlier_phases(gate):
    facts = " ".join(f"fact=job.{name}" for name in ("kept", "optional", "failed"))
    gate.stack(
        gate.probe("identify", "sufficient", "set=job.kept:1 add=job.teams:a"),
        gate.probe("identify", "optional", "set=job.optional:1"),
        gate.probe("identify", "sufficient", "set=job.failed:1 do=deny"),
        gate.probe("identify", "required", "fact=job.kept set=job.kept:1 add=job.teams:b"),
        gate.probe("authorize", "required", f"{facts} fact=grant.role fact=request.target"),
    )
    answer = gate.decide()
    assert [warning.split(": ")[-1] for warning in answer.warnings] == [
        "job.kept=(null)",
        "job.kept=1",
        "job.optional=(null)",
        "job.failed=(null)",
        "grant.role=plan",
        "request.target=prod",
    ]
    assert answer.job["teams"] == ["a", "b"]


def test_credentials_and_the_bearer_are_kept_from_plugins(gate):
    gate.install_recorder()
    variables = "variable=ACTIONS_ID_TOKEN_REQUEST_TOKEN variable=GITHUB_ACTOR"
    gate.stack(gate.probe("audit", options=f"list=yes fact=env.LENDER_ROLE {variables}"))
    said = gate.recorded("plan").stderr
    for part in ("env.LENDER_ROLE=(null)", "REQUEST_TOKEN=(null)", "GITHUB_ACTOR=octocat"):
        assert part in said
    assert "claim.sub=" in said and said.count("getenv=(null)") == 2
    assert "file." not in said and "lent-secret" not in said


def test_only_an_issuer_gets_tokens_and_cannot_print_them(gate, github):
    assert "only the issue phase" in authorize(gate, "required do=token").why
    gate.install_recorder()
    gate.stack(gate.probe("issue", options="do=token"))
    assert "token=[hidden]" in gate.recorded("plan").stderr
    assert github.requests[-1].query["audience"] == "elsewhere"


@pytest.mark.parametrize("line", ["issue optional {}", "issue required {} on=surgery"])
def test_role_that_no_line_issued_refuses(gate, line):
    gate.install_recorder()
    stack = (gate.config / "stack").read_text().splitlines()
    stack[2] = line.format(gate.plugin("lender"))
    gate.write("stack", "\n".join(stack))
    assert "no line issued this role" in gate.refused("plan")


def test_plugin_from_the_manual(gate):
    source = (needs.ROOT / "tests/plugins/not-actor.c").read_text().partition("\n")[2]
    assert source in (needs.ROOT / "docs/plugins.md").read_text()
    gate.stack(f"authorize required {gate.plugin('not-actor')} name=octocat")
    assert gate.decide().reasons == ["stack:5: not-actor: octocat may not deploy"]
    assert gate.decide(job=Job(actor="hubot")).status == 0


def test_issuer_cannot_print_its_credentials(gate):
    gate.install_recorder()
    gate.stack(gate.probe("issue", options="set=env.KEY:PLANTED-key variable=ECHO"))
    said = gate.recorded("plan", env={"ECHO": "<PLANTED-key>"}).stderr
    assert "ECHO=<[hidden]>" in said and "PLANTED" not in said + gate.log.read_text()


def test_no_plugin_can_print_a_token(gate, github):
    gate.stack(gate.probe("authorize", options="variable=STRAY"))
    answer = gate.decide(env={"STRAY": github.mint(Job())})
    assert answer.warnings[0].endswith("STRAY=[hidden]")


@pytest.mark.parametrize("job", [fork(token=True), Job("issue_comment")])
def test_outsider_is_refused_a_role_before_any_rule_is_tried(gate, job):
    answer = gate.decide("plan", job)
    assert 'a role needs "same-repo"' in answer.why and answer.nearest_rule is None
