"""The limits in docs/formats.md, at the limit and past it, under a cap on memory and CPU time."""

import json
import os
import subprocess

import pytest

from support import gitlab, needs, planner, plans, sandbox
from support.gate import PINS, RULES
from support.github import KEYS, TOKEN, Job, pull_request
from support.pipeline import MAIN, PLAN, SEAL, digest_of
from support.tokens import key

KIB = 1 << 10
MIB = 1 << 20
at_and_past = pytest.mark.parametrize("past", [0, 1], ids=["at", "past"])


@pytest.fixture
def cap(home):
    """A command prefix. Each process gets this many MiB of data and seconds of CPU."""
    # ASan reserves terabytes, and is several times slower.
    if sandbox.is_sanitized(home):
        return lambda memory=0, cpu=10: ["prlimit", f"--cpu={6 * cpu}"]
    return lambda memory=64, cpu=10: ["prlimit", f"--cpu={cpu}", f"--data={memory * MIB}"]


def padded(text, size, blank=" "):
    return text + blank * (size - len(text.encode()))


def expect(done, past, message):
    said = done.stdout + done.stderr
    assert (done.returncode != 0, message in said) == (bool(past), bool(past)), said[:2000]
    assert done.returncode >= 0 and "out of memory" not in said and "crashed" not in said


def start(gate, under, job=None, **more):
    return gate.run("decide", "--action", "start", job=job or Job(), under=under, **more)


def block(line):
    return "allow start {\nrepository acme/*\n%s\n}\n" % line


def tiny_values(document, size):
    """The document with a first member of empty objects, the dearest thing to hold as a tree."""
    text = json.dumps(document)
    return padded('{"x":[' + "{}," * ((size - len(text) - 16) // 3) + "0]," + text[1:], size)


@at_and_past
def test_stack_size(gate, cap, past):
    gate.write("stack", padded((gate.config / "stack").read_text(), 4 * MIB + past, "\n"))
    expect(start(gate, cap()), past, "stack is over the limit of 4 MiB")


@at_and_past
def test_stack_lines(gate, cap, past):
    gate.stack(*["audit required log file=log on=apply"] * (9996 + past))
    expect(start(gate, cap()), past, "at most 10000 lines")


@at_and_past
def test_rules_size_over_many_files(gate, cap, past):
    gate.write("rules", padded(RULES, 16 * KIB + past))
    for number in range(1023):
        gate.write(f"rules.d/{number}.rules", padded(block(f"actor a{number}") * 50, 16 * KIB))
    expect(start(gate, cap(160)), past, "over the limit of 16 MiB in all")


@at_and_past
def test_cases_size(gate, cap, past):
    case = "case a {\nrepository acme/x\naction start\nexpect allow\n}\n"
    path = gate.write("cases", padded(case, 16 * MIB + past, "#"))
    expect(gate.run("test", path, under=cap()), past, "over the limit of 16 MiB")


@at_and_past
@pytest.mark.parametrize("limit", ["1024 words", "4096 bytes"])
def test_line(gate, cap, past, limit):
    words = " a" * (1023 + past) if "words" in limit else " " + "a" * (4096 + past)
    gate.write("rules.d/x.rules", block("actor" + words))
    expect(start(gate, cap()), past, f"more than {limit}")


def targets(count, repository="acme/network"):
    return "".join(f"target number-{n} {{\nrepository {repository}\n}}\n" for n in range(count))


@at_and_past
def test_names_that_pass_over_every_target(gate, cap, past):
    gate.write("rules.d/x.rules", targets(2000) + "allow start on *d {\n}\n" * (1000 + past))
    expect(start(gate, cap()), past, "at most 1,000 names")


def test_rules_on_every_target_cost_no_pass_over_other_repositories(gate, cap):
    others = "repository acme/other id 5\n" + targets(30000, "acme/other")
    gate.write("rules.d/x.rules", others + "allow start on number* {\n}\n" * 30000)
    assert start(gate, cap(160)).returncode == 0


def test_issue_line_for_each_team_costs_no_pass_over_all_roles(gate, cap):
    """Each line with each role would be 25 million checks, and a reply over its limit."""
    pins = "".join(f"repository acme/r{n} id {n + 1}\n" for n in range(5000))
    template = "template ${name} {\nrepositories acme/r*\nplan-role lender ${name}\n}\n"
    gate.write("rules.d/x.rules", pins + template)
    gate.stack(*(f"issue required {gate.plugin('lender')} target=r{n}" for n in range(5000)))
    assert start(gate, cap(160)).returncode == 0


@pytest.mark.parametrize(
    "name, make",
    [
        ("rules", lambda: "x\n" * 8 * MIB),
        ("rules", lambda: "\1\n" * 8 * MIB),
        ("rules", lambda: PINS + targets(100) + ("allow start on" + " x" * 999 + " {\n}\n") * 999),
        ("cases", lambda: "x\n" * 8 * MIB),
        ("stack", lambda: "x\n" * 512 * KIB),
    ],
    ids=["keys", "characters", "targets", "cases", "stack"],
)
def test_file_of_nothing_but_errors(gate, cap, name, make):
    gate.write(name, make())
    done = gate.run("test", gate.config / "cases", under=cap())
    expect(done, True, "its limit of 1,000 errors")
    assert 1000 < done.stderr.count("\n") < 1010


@at_and_past
def test_token(gate, github, cap, past):
    gate.stack(oidc="jwks=keys.json token=env:A")
    claims = json.dumps(github.claims(Job()))
    # Base64 has no text of 4n+1 characters, so one header's length cannot give every size.
    for header in (b'{"alg":"RS256"}', b'{"alg":"RS256"} '):
        room = 16 * KIB + past - len(key().sign(b"", header=header))
        token = key().sign(padded(claims, room * 3 // 4).encode(), header=header)
        if len(token) == 16 * KIB + past:
            break
    assert len(token) == 16 * KIB + past
    expect(start(gate, cap(), env={"A": token}), past, "over the limit of 16 KiB")


@at_and_past
@pytest.mark.parametrize("source", ["file", "issuer"])
def test_key_set_size(gate, github, cap, past, source):
    text = padded(json.dumps({"keys": github.keys}), MIB + past)
    gate.write("keys.json", text)
    github.script[KEYS] = [(200, text)]
    gate.stack(oidc="jwks=keys.json" if source == "file" else "")
    expect(start(gate, cap(160)), past, "1 MiB" if source == "file" else "1048576 bytes")


@at_and_past
def test_keys(gate, github, cap, past):
    others = [{**key("second").jwk(), "kid": "first"}] * (255 + past)
    gate.write("keys.json", json.dumps({"keys": others + github.keys}))
    expect(start(gate, cap()), past, "more than 256 keys")


@at_and_past
def test_reply_of_the_token_endpoint(gate, github, cap, past):
    reply = padded(json.dumps({"value": github.mint(Job())}), 64 * KIB + past)
    github.script[TOKEN] = [(200, reply)]
    expect(start(gate, cap()), past, "sent more than 65536 bytes")


@at_and_past
def test_reply_of_vault(gate, github, cap, past):
    gate.install_recorder()
    gate.write("rules", RULES.replace("lender", "vault"))
    gate.stack(issue=f"vault address={github.url}")
    reply = padded(json.dumps({"auth": {"client_token": "t"}}), MIB + past)
    github.script["/v1/auth/jwt/login"] = [(200, reply)]
    done = gate.run("terraform", "plan", job=Job(), under=cap(160))
    expect(done, past, "sent more than 1048576 bytes")


def with_payload(gate, cap, text):
    env = {"GITHUB_EVENT_PATH": str(gate.write("payload", text))}
    return start(gate, cap(), pull_request(), env=env)


@at_and_past
def test_payload_size(gate, cap, past):
    done = with_payload(gate, cap, tiny_values(pull_request().payload, 32 * MIB + past))
    expect(done, past, "over the limit of 32 MiB")


@at_and_past
def test_payload_depth(gate, cap, past):
    nest = "[" * (2047 + past) + "]" * (2047 + past)
    done = with_payload(gate, cap, '{"x":%s,%s' % (nest, json.dumps(pull_request().payload)[1:]))
    expect(done, past, "not valid JSON")


OWN = '{"id": 812345671}'


@pytest.mark.parametrize(
    "members",
    [
        '"pull_request.head": {"repo": OWN}',
        '"pull_request": {"head.repo": OWN}',
        '"pull_request": {"head": {"repo\\u0000": OWN}}',
        '"pull_request": {"head": {"rep": OWN}}',
        '"pull_request": [{"head": {"repo": OWN}}]',
        '"pull_request": {"head": {"repo": [OWN]}}',
        '"pull_request": {"base": {"repo": OWN}, "head": {}, "repo": OWN}',
        '"pull_request": {"head": {"repo": {"owner": OWN}}}',
        '"pull_request": {"head": {"repo": {"id": 812345671.0}}}',
        '"pull_request": {"head": {"repo": {"id": 18446744074521897287}}}',
        '"pull_request": {"head": {"repo": {"id": 1}, "r\\u0065po": OWN}}',
        '"pull_request": {"head": {"repo": OWN}}} {"a": 1',
        '"pull_request": {"head": {"repo": OWN}}} "never closed',
        '"x": {"pull_request": {"head": {"repo": OWN}}}',
    ],
)
def test_no_other_member_of_a_payload_passes_for_the_head(gate, members):
    path = gate.write("payload", ('{"repository": OWN, %s}' % members).replace("OWN", OWN))
    answer = gate.decide("start", pull_request(), env={"GITHUB_EVENT_PATH": str(path)})
    assert (answer.status, answer.job["origin"]) == (77, "unknown")


@at_and_past
def test_gitlabs_job_response(gate, cap, past):
    gitlab.configure(gate)
    gate.write("rules", PINS + block(""))
    env = gitlab.executor(gate.folder, {"RUNNERGATE_TOKEN": gitlab.Job().token()})
    path = gate.folder / "response.json"
    path.write_text(tiny_values(json.loads(path.read_text()), 32 * MIB + past))
    expect(gate.run("hook", "gitlab", env=env, under=cap()), past, "over the limit of 32 MiB")


def test_plan_past_the_limit_is_not_read(gate, cap):
    os.truncate(gate.write(PLAN, ""), 256 * MIB + 1)
    expect(gate.run("show", gate.config / PLAN, under=cap()), True, "over the limit of 256 MiB")


def show(gate, under, plan):
    return gate.run("show", gate.write(PLAN, plan), under=under)


@at_and_past
def test_provisioner_blocks(gate, cap, past):
    source = "resource a b {\n%s}" % ("provisioner file {}\n" * (100000 + past))
    expect(show(gate, cap(), plans.plan(source=source)), past, "it is too large")


@at_and_past
def test_values_of_a_json_file(gate, cap, past):
    source = '{"provisioner": "\\",,,", "a": [%s0]}' % ("null," * (2000000 - 3 + past))
    expect(show(gate, cap(), plans.plan(name="a.tf.json", source=source)), past, "it is too large")


def test_long_string_in_a_plans_state(gate, cap):
    address = plans.field(1, "a.b")
    deleted = plans.field(13, "a.b") + plans.field(9, plans.field(1, plans.DELETE))
    message = plans.message(plans.field(18, deleted), plans.field(15, address))
    state = ("tfstate-prev", '{"a": "%s"}' % ("x" * 100 * MIB))
    plan = gate.write(PLAN, plans.archive([*plans.members(message), state]))
    done = gate.run("drift", plan, under=cap(512))
    assert "a.b" in done.stdout, (done.returncode, done.stderr)


def test_plans_list_of_modules_of_tiny_values(gate, cap):
    members = dict(plans.members(plans.message()))
    members["tfconfig/modules.json"] = "[%s0]" % ("{}," * 2000000)
    expect(show(gate, cap(), plans.archive(members.items())), True, "list of modules")


@pytest.mark.parametrize(
    "size, message",
    [(64 * MIB, "limit of 2,000,000 JSON values"), (64 * MIB + 1, "over the limit of 64 MiB")],
)
def test_seal_of_tiny_values(gate, cap, size, message):
    gate.install_recorder()
    (gate.cwd / PLAN).write_bytes(plans.plan())
    (gate.cwd / SEAL).write_text(tiny_values({"version": 1}, size))
    expect(gate.run("terraform", "apply", PLAN, job=MAIN, under=cap(96)), True, message)


@at_and_past
@pytest.mark.parametrize("limit", ["size", "levels", "key"])
def test_backend_record(gate, cap, past, limit):
    gate.install_recorder()
    config = {"k" * (512 + past): 1} if limit == "key" else {"a": 1}
    for _ in range(7 + past if limit == "levels" else 0):
        config = {"a": config}
    gate.record_backend("local", **config)
    path = gate.cwd / ".terraform/terraform.tfstate"
    path.write_text(padded(path.read_text(), MIB + (past and limit == "size")))
    done = gate.run("terraform", "plan", job=Job(), under=cap())
    expect(done, past, "over the limit of 1 MiB" if limit == "size" else "nested too deeply")


def test_many_settings_in_a_backend_block_and_a_backend_config(gate, cap):
    gate.install_recorder()
    ones = "[%s]" % ("1," * 100000)
    (gate.cwd / "main.tf").write_text('terraform {\nbackend "local" {\na = %s\n}\n}\n' % ones)
    (gate.cwd / "more.hcl").write_text(f"b = {ones}")
    arguments = ["init", "-force-copy", "-backend-config=more.hcl"]
    done = gate.run("terraform", *arguments, job=MAIN, under=cap(128))
    assert done.returncode == 0, done.stderr


@pytest.fixture
def sealed(gate):
    planner.install(gate)
    assert gate.run("terraform", "plan", f"-out={PLAN}", job=MAIN).returncode == 0


def test_sealed_files(gate, cap, sealed):
    """At the limit and past it in one test, since the files are slow to make."""
    for number in range(200000 - 1):  # and main.tf
        os.mknod(gate.cwd / str(number))
    for past in (0, 1):
        done = gate.run("terraform", "plan", f"-out={PLAN}", job=MAIN, under=cap(512, cpu=60))
        expect(done, past, "more than 200,000 files to seal")
        done = gate.run("terraform", "apply", PLAN, job=MAIN, under=cap(512, cpu=60))
        assert done.returncode == past, done.stderr
        (gate.cwd / "one-more").touch()


@at_and_past
@pytest.mark.parametrize("limit", ["count", "size", "for one plan"])
def test_approvals(gate, cap, sealed, past, limit):
    secret = gate.folder / "id"
    command = [needs.tool("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", secret]
    subprocess.run(command, check=True)
    gate.write("signers", "alice " + secret.with_suffix(".pub").read_text())
    gate.stack("approve required approval signers=signers timeout=5m")
    good = gate.run("approve", SEAL, "--key", secret).stdout
    (path,) = gate.cwd.glob("*.approval")
    forged = json.dumps({**json.loads(good), "signature": "AAAA"})
    text, message = {
        "count": ("{}" * (255 + past) + good, "more than 256 approvals"),
        "size": (padded(good, 64 * KIB + past), "over the limit of 65536 bytes"),
        "for one plan": (forged * (31 + past) + good, "limit of 32 approvals"),
    }[limit]
    path.write_text(text)
    expect(gate.run("terraform", "apply", PLAN, job=MAIN, under=cap()), past, message)


@at_and_past
def test_githubs_list_of_approvals(gate, github, cap, sealed, past):
    entry = {
        "state": "approved",
        "comment": digest_of(json.loads((gate.cwd / SEAL).read_text())["body"]),
        "environments": [{"name": "prod"}],
        "user": {"login": "alice", "id": 1, "type": "User"},
    }
    path = "/repos/acme/network/actions/runs/27476101517/approvals"
    github.script[path] = [(200, padded(json.dumps([entry]), 4 * MIB + past))]
    gate.stack(f"approve required github-review api={github.url}")
    done = gate.run("terraform", "apply", PLAN, job=MAIN, env={"GITHUB_TOKEN": "t"}, under=cap())
    expect(done, past, "sent more than 4194304 bytes")


@at_and_past
def test_policy_file(gate, cap, past):
    gate.write("policy/a.rego", "#" * (MIB + past))
    gate.stack("review required conftest policy=policy program=/bin/true")
    expect(start(gate, cap()), past, "over the limit of 1 MiB")


@at_and_past
def test_policy_files(gate, cap, past):
    for number in range(9999 + past):
        gate.write(f"policy/{number}.rego", "package main\n")
    gate.stack("review required conftest policy=policy program=/bin/true")
    expect(start(gate, cap()), past, "more than 10,000 files and folders")


def test_plugin_that_never_finishes_loading(gate, cap):
    gate.stack(f"audit optional {gate.plugin('probe')} load=hang")
    expect(start(gate, cap()), True, "timed out after 30s while it was being loaded")


@at_and_past
def test_output_of_a_program(gate, cap, past):
    output = gate.write("output", padded("pass\n", MIB + past, "\n"))
    gate.write("program", f"#!/bin/sh\nexec /bin/cat {output}\n").chmod(0o755)
    gate.stack("authorize required exec program=program")
    expect(start(gate, cap(160)), past, "wrote more than 1048576 bytes")


def test_many_variables(gate, cap):
    gate.install_recorder()
    env = {f"TF_VAR_{number}": "x" for number in range(20000)}
    assert env.items() <= gate.recorded("plan", env=env, under=cap()).env.items()


def test_stars_do_not_multiply_a_globs_cost(gate, cap):
    gate.write("rules", PINS + block("branch " + "*a" * 2000 + "*b") * 100)
    assert start(gate, cap(), Job(ref="refs/heads/" + "a" * 2000)).returncode == 77
