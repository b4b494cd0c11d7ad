"""What ABI level 2 gives a plugin: secrets, a token, the audit record and the plan's values."""

import base64
import html
import json
import sys
import urllib.parse

import pytest

from support.broker import BROKER_USER, give
from support.github import TOKEN, Job
from support.pipeline import MAIN, PLAN, only_terraform
from support.server import Server
from support.tokens import claims_of

KEY = 'Zq7/x+K9&w"Tm~4 r<B2?v\\Lp>8=Hd'
AUDIENCE = "runnergate-plugin:probe"
CODE = 'resource "terraform_data" "a" {\n  input = sensitive("hunter2")\n}\n'
CASE = """case "main" {
    repository  acme/network
    event       push
    branch      main
    at          2026-01-02T03:04:05Z
    action      plan
    target      prod
    expect      allow plan
}
"""


@pytest.fixture
def service():
    with Server() as server:
        server.answer = lambda request: (401, f"bad key {request.body} here")
        yield server


def probe(gate, service, deed, phase="authorize", options=""):
    return gate.probe(phase, options=f"do={deed} post={service.url}/ {options}")


def keep_secret(gate, service, content=KEY):
    path = gate.write("key", content)
    gate.stack(probe(gate, service, "secret", options="key-file=key"))
    return path


def in_base64(text, encode=base64.b64encode):
    return encode(text.encode()).decode().rstrip("=")


ENCODINGS = {
    "plain": str,
    "upper case": str.upper,
    "cut short": lambda text: text[:8],
    "cut within a piece": lambda text: text[:15],
    "encoded and cut short": lambda text: in_base64(f"user:{text}")[:23],
    "its end": lambda text: text[-14:],
    "url": lambda text: urllib.parse.quote(text, safe=""),
    "url in lower case": lambda text: "".join(f"%{ord(each):02x}" for each in text),
    "form": urllib.parse.quote_plus,
    "json": lambda text: json.dumps(text)[1:-1].replace("/", "\\/"),
    "json by number": lambda text: "".join(f"\\u{ord(each):04X}" for each in text),
    "html": html.escape,
    "html by number": lambda text: "".join(f"&#{ord(each)};" for each in text),
    "html in hex": lambda text: "".join(f"&#x{ord(each):X};" for each in text),
    "hex": lambda text: text.encode().hex(),
    "base64": in_base64,
    "base64url": lambda text: in_base64(text, base64.urlsafe_b64encode),
    "basic": lambda text: in_base64(f"api:{text}"),
    "basic, one further": lambda text: in_base64(f"user:{text}"),
    "basic, as the user": lambda text: in_base64(f"{text}:x"),
}


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_secret_that_a_service_echoes_is_hidden(gate, service, encoding):
    keep_secret(gate, service)
    service.answer = lambda request: (401, f"bad key {ENCODINGS[encoding](request.body)} 100%")
    warnings = ["stack:5: probe: reply=bad key [hidden] 100%"]
    assert gate.decide().warnings == gate.records()[0]["warnings"] == warnings
    assert service.requests[0].body == KEY


def test_a_secret_at_the_end_of_a_long_message_is_hidden_before_the_cut(gate, service):
    keep_secret(gate, service)
    service.answer = lambda request: (401, "." * 2036 + request.body)
    assert gate.decide().warnings[0].endswith("...[hidde...")


@pytest.mark.parametrize("encode", [str, ENCODINGS["hex"], in_base64], ids=["plain", "hex", "64"])
def test_what_is_hidden_does_not_lead_a_job_from_a_part_of_a_secret_to_more(gate, service, encode):
    """The job knows some bytes, and guesses the next one: rightly, and then wrongly."""
    key = "github_pat_Zq7xK9wTm4rB2vLp8HdE5sYc"
    spans = [(at, end) for at in (0, 1, 3, 6) for end in range(8, 19)]
    guesses = [encode(key[at:end] + last) for at, end in spans for last in (key[end], "!")]
    gate.write("key", key)
    gate.stack(probe(gate, service, "secret", options="key-file=key variable=GUESSES"))
    said = gate.decide(env={"GUESSES": " ".join(["", *guesses])}).warnings[0]
    hidden = [word == "[hidden]" for word in said.partition("GUESSES=")[2].split()]
    assert len(hidden) == len(guesses) and hidden[::2] == hidden[1::2] and any(hidden)


def test_a_concealed_variable_is_hidden_in_the_same_way(gate, github):
    def echo(request):
        return 401, {"message": f"bad {in_base64(request.headers['Authorization'])} here"}

    github.answer = echo
    assert gate.decide().why.endswith("HTTP 401: bad [hidden] here")


def test_a_roles_token_is_hidden_in_the_same_way(gate, service):
    service.answer = lambda request: (401, ENCODINGS["hex"](request.body))
    gate.stack(probe(gate, service, "token", "issue"))
    gate.install_recorder()
    gate.record_backend("local")
    assert "probe: [hidden]\n" in gate.recorded("plan").stderr


@pytest.mark.parametrize(
    "saved", ["%s", "%s\n", "%s\r\n", "\ufeff%s\r\n", "\n  %s \t\n\n"], ids=ascii
)
@pytest.mark.parametrize("secret", [KEY, "first line\nsecond line", "x" * 16000], ids=len)
def test_a_secret_as_people_save_it(gate, service, saved, secret):
    keep_secret(gate, service, saved % secret)
    assert gate.decide().warnings == ["stack:5: probe: reply=bad key [hidden] here"]
    assert service.requests[0].body == secret


@pytest.mark.parametrize(
    "content, mode, reason",
    [
        ("\n", 0o600, "holds no secret"),
        ("1234567\n", 0o600, "8 bytes or more"),
        (KEY.encode("utf-16"), 0o600, "save it as UTF-8"),
        ("x" * 16385, 0o600, "over the limit"),
        (KEY, 0o620, "chmod go-w"),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_a_file_that_cannot_serve_as_a_secret(gate, service, content, mode, reason):
    keep_secret(gate, service, content).chmod(mode)
    answer = gate.decide()
    assert answer.status == 75 and reason in answer.why and not service.requests


@pytest.mark.parametrize(
    "options, reason",
    [("", "add key-file=PATH"), ("key-file=absent", "No such file"), ("from=post", "RG_SECRET")],
)
def test_a_secret_comes_only_from_a_declared_option(gate, service, options, reason):
    gate.stack(probe(gate, service, "secret", options=options))
    assert reason in gate.decide().why and not service.requests


def test_check_says_that_a_job_can_read_a_secret(gate, service):
    path = keep_secret(gate, service)
    path.chmod(0o640)
    done = gate.run("check")
    (warning,) = [line for line in done.stderr.splitlines() if "key-file" in line]
    assert done.returncode == 0 and warning.startswith("stack:5: warning: ")
    assert f"any job can read key-file={path}" in warning and "runnergate-broker(8)" in warning
    assert not any("key-file" in warning for warning in gate.decide().warnings)


def test_on_a_broker_a_secret_is_out_of_the_jobs_reach(gate, broker, service):
    path = broker.write_secret("key", KEY)
    broker.stack(probe(gate, service, "secret", options="key-file=key"))
    assert "key-file" not in broker.run("check").stderr
    assert "reply=bad key [hidden] here" in gate.decide().warnings[0]
    assert service.requests[0].body == KEY
    path.chmod(0o644)
    assert f"everyone may read key-file={path}" in broker.run("check").stderr


def test_check_says_that_a_brokers_sandboxes_see_a_secret(gate, broker, service):
    seen = gate.folder / "mirror" / "key"
    (broker.config / "link").symlink_to(seen)
    seen.write_text(KEY)
    paths = [seen, "link", "/usr/local/etc/key", gate.folder / "mirrored", "key"]
    broker.stack(*(probe(gate, service, "pass", options=f"key-file={path}") for path in paths))
    broker.edit_target("secret-env apply A=/usr/share/key", "secret-env apply B=key")
    broker.settings(f"expose {broker.folder}", f"listen tls:127.0.0.1:1 certificate=c key={seen}")
    done = broker.run("check")
    warned = [line.partition(": ")[0] for line in done.stderr.splitlines() if "sandboxes" in line]
    assert sorted(warned) == ["broker", "rules:5", "stack:5", "stack:6", "stack:7"], done.stderr
    assert done.returncode == 0 and f"see {seen.parent}, so any job that may plan" in done.stderr


@pytest.mark.parametrize("phase", ["authorize", "audit"])
def test_a_plugin_gets_the_jobs_token_for_its_own_audience(gate, service, phase):
    gate.stack(probe(gate, service, "service-token", phase))
    service.answer = lambda request: (401, in_base64(request.body))
    assert gate.decide().warnings == ["stack:5: probe: [hidden]"]
    claims = claims_of(service.requests[0].body)
    assert (claims["aud"], claims["sub"]) == (AUDIENCE, Job().claims["sub"])


@pytest.mark.parametrize("phase", ["authenticate", "identify"])
def test_no_token_before_authorize(gate, service, phase):
    gate.stack(probe(gate, service, "service-token", phase))
    assert "only from authorize on" in gate.decide().why and not service.requests


def test_no_token_while_validating_or_for_a_job_without_one(gate, service):
    gate.stack(probe(gate, service, "service-token"))
    assert "the job has no verified token" in gate.decide("start", Job(token=False)).why
    gate.stack(probe(gate, service, "pass", options="load=service-token"))
    assert "only from authorize on" in gate.decide().why and not service.requests


def test_no_token_under_explain_or_test(gate, service):
    gate.stack(*(probe(gate, service, "service-token", each) for each in ("authorize", "audit")))
    (gate.folder / "token").write_text(gate.github.mint(Job()))
    answer = gate.ask("explain", "plan", "--token", gate.folder / "token", job=Job())
    assert answer.status == 0 and f"gets no token for {AUDIENCE}" in answer.warnings[0]
    assert gate.run("test", "--audit", gate.write("a.cases", CASE), job=Job()).returncode == 0
    assert not service.requests and not gate.github.requests


@pytest.mark.parametrize("audience", [AUDIENCE, ["runnergate", AUDIENCE]], ids=["one", "two"])
def test_a_services_token_is_never_the_jobs_own(gate, audience):
    stack = (gate.config / "stack").read_text()
    if audience == AUDIENCE:
        gate.write("stack", stack.replace("audience=runnergate", f"audience={AUDIENCE}"))
    answer = gate.explain_token(gate.github.mint(Job(), audience))
    assert answer.status == 77 and "vouches for no job" in answer.why


@pytest.mark.parametrize("audience, status", [([AUDIENCE], 0), ([AUDIENCE, "vault"], 77)])
def test_a_token_that_could_serve_elsewhere_is_not_handed_over(gate, service, audience, status):
    tokens = {"A": gate.github.mint(Job()), "B": gate.github.mint(Job(), audience)}
    oidc = "jwks=keys.json token=env:A token=env:B"
    gate.stack(probe(gate, service, "service-token"), oidc=oidc)
    answer = gate.decide(env=tokens)
    assert answer.status == status and (status == 0 or "that audience alone" in answer.why)
    assert [request.body for request in service.requests] == [tokens["B"]] * (status == 0)


def test_a_services_audience_is_never_a_roles(gate):
    gate.stack(gate.probe("issue", options="do=token audience=runnergate-plugin:ticket"))
    gate.install_recorder()
    gate.record_backend("local")
    assert "is kept for a plugin's own service" in gate.refused("plan")
    assert [it.query["audience"] for it in gate.github.requests if it.path == TOKEN] == [
        "runnergate"
    ]


@only_terraform
def test_a_brokers_token_for_a_service_has_its_own_subject(gate, broker, project, service):
    phases = "authorize", "review", "issue", "audit"
    broker.stack(*(probe(gate, service, "service-token", phase) for phase in phases))
    project.plan()
    tokens = [claims_of(request.body) for request in service.requests]
    assert len(tokens) >= len(phases)
    for claims in tokens:
        assert (claims["iss"], claims["repository"]) == (broker.issuer, "acme/network")
        assert (claims["sub"], claims["aud"]) == ("plugin:probe", AUDIENCE)


def test_a_broker_signs_nothing_that_an_unverified_job_said(gate, broker, service):
    broker.stack(probe(gate, service, "service-token", "audit"))
    (broker.config / "keys.json").write_text(json.dumps({"keys": broker.keys()}))
    assert gate.decide().status == 77
    assert "repository" not in claims_of(service.requests[0].body)


def test_a_brokers_audit_plugin_cannot_ask_for_anothers_token(gate, broker):
    broker.stack(gate.probe("audit", options="do=token audience=runnergate-plugin:ticket"))
    assert "is kept for a plugin's own service" in gate.decide().why


def shipper(host, path, options=""):
    """An exec line that keeps its input."""
    host.write("ship", f"#!/bin/sh\ncat >>{path}\necho pass\n").chmod(0o755)
    return f"audit required exec program=ship {options}"


def shipped(path):
    return [json.loads(line)["facts"] for line in path.read_text().splitlines()]


def test_an_audit_line_gets_the_very_record_of_the_log(gate):
    path = gate.folder / "shipped"
    gate.stack(shipper(gate, path))
    assert [gate.decide(job=Job(ref=f"refs/heads/{it}")).status for it in ("main", "x")] == [0, 77]
    records = [facts["decision.record"] for facts in shipped(path)]
    assert records == gate.log.read_text().splitlines() and len(records) == 2
    assert {facts["decision.simulated"] for facts in shipped(path)} == {"false"}


def test_a_brokers_log_adds_only_its_chain_to_the_record(gate, broker):
    path = broker.own / "shipped"
    broker.stack(shipper(broker, path))
    assert gate.decide().status == 0
    (record,) = broker.records()
    for member in ("sequence", "previous", "signature"):
        del record[member]
    assert [json.loads(facts["decision.record"]) for facts in shipped(path)] == [record]


def test_audit_lines_run_under_test_only_when_asked_and_the_log_is_left_alone(gate):
    path = gate.folder / "shipped"
    gate.stack(shipper(gate, path))
    cases = gate.write("a.cases", CASE)
    assert gate.run("test", cases).returncode == gate.explain().status == 0 and not path.exists()
    assert gate.run("test", cases, "--audit").returncode == 0
    (facts,) = shipped(path)
    record = json.loads(facts["decision.record"])
    assert (record["command"], record["time"]) == ("test", "2026-01-02T03:04:05Z")
    assert facts["decision.simulated"] == "true" and not gate.log.exists()


def test_an_audit_line_that_fails_fails_the_case(gate):
    gate.stack(gate.probe("audit", options="do=error"))
    done = gate.run("test", "--audit", gate.write("a.cases", CASE))
    assert done.returncode == 1 and "the probe cannot tell" in done.stdout


@pytest.mark.parametrize(
    "control, deed, status, said",
    [
        ("required", "crash", 1, "a.cases:1: stack:5: probe: the plugin "),
        ("optional", "error", 0, "warning: stack:5: probe: the probe cannot tell"),
    ],
)
def test_an_audit_line_that_fails_for_a_refused_job_is_noticed(gate, control, deed, status, said):
    gate.stack(gate.probe("audit", control, f"do={deed}"))
    refused = CASE.replace("branch      main", "branch x").replace("allow plan", "deny")
    done = gate.run("test", "--audit", gate.write("a.cases", refused))
    assert done.returncode == status and said in done.stdout


def test_a_case_may_expect_an_audit_line_to_fail(gate):
    gate.stack(gate.probe("audit", options="do=error"))
    cases = gate.write("a.cases", CASE.replace("allow plan", "error"))
    assert gate.run("test", "--audit", cases).returncode == 0


def reviewers(host, folder):
    """Two exec lines, of which one asks for the values. Each keeps all that it can read."""
    source = f"""#!{sys.executable} -IS
import os, sys
extra = open("/dev/fd/3").read() if os.path.exists("/dev/fd/3") else ""
with open(sys.argv[1], "a") as file:
    file.write(sys.stdin.read() + extra)
print("pass")
"""
    host.write("review", source).chmod(0o755)
    line = f"required exec program=review argument={folder}"
    return f"review {line}/asked plan-json=yes", f"review {line}/other", f"audit {line}/other"


def check_values(folder):
    given, plan = map(json.loads, (folder / "asked").read_text().splitlines())
    assert plan["resource_changes"][0]["change"]["after"]["input"] == "hunter2"
    assert "hunter2" not in json.dumps(given) + (folder / "other").read_text()


def test_values_reach_only_the_line_that_asks(gate, pipeline):
    gate.stack(*reviewers(gate, gate.folder))
    assert "plan-json" not in gate.run("check").stderr
    pipeline.write({"main.tf": CODE})
    pipeline.plan()
    check_values(gate.folder)


@only_terraform
def test_a_simulated_job_finds_the_providers_in_the_data_folder(gate, pipeline, providers):
    env = {"TF_DATA_DIR": str(gate.folder / "data")}
    pipeline.write({"main.tf": 'resource "local_file" "b" {\n filename = "b"\n content = ""\n}\n'})
    pipeline.plan(env=env)
    gate.stack(reviewers(gate, gate.folder)[0])
    cases = gate.write("a.cases", CASE.replace("}", f'plan "{pipeline.cwd / PLAN}"\n}}'))
    explain = ["explain", "--action", "plan", "--target", "prod", "--event", "push", "--plan", PLAN]
    for command in (["test", cases], explain):
        assert "`terraform show -json` failed" in gate.run(*command, cwd=pipeline.cwd).stdout
        done = gate.run(*command, cwd=pipeline.cwd, env=env)
        assert done.returncode == 0, done.stdout + done.stderr


def test_values_on_a_broker(gate, broker, project):
    broker.stack(*reviewers(broker, give(broker.own, BROKER_USER)))
    project.commit({"main.tf": CODE})
    assert "hunter2" not in project.plan().stderr
    check_values(broker.own)


@only_terraform
def test_a_plugin_gets_what_show_prints(gate, pipeline, service):
    pipeline.write({"main.tf": CODE})
    pipeline.plan()
    service.answer = lambda request: (200, "")
    gate.stack(probe(gate, service, "plan-json", "review"))
    assert gate.ask("explain", "plan", *gate.describe(MAIN), "--plan", PLAN).status == 0
    assert service.requests[0].body == pipeline.run("show", "-json", PLAN).stdout


@pytest.mark.parametrize("phase", ["authorize", "audit"])
def test_values_are_for_review_alone(gate, service, phase):
    gate.stack(probe(gate, service, "plan-json", phase))
    assert "only the review phase" in gate.decide().why and not service.requests
    gate.stack(f"{phase} required exec program=/bin/true plan-json=yes")
    assert "plan-json=yes: only the review phase" in gate.decide().why
    assert "stack:5: warning: this line always fails" in gate.run("check").stderr
