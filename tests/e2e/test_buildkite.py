"""The buildkite plugin and its hook, with the configuration that the guide prints."""

import functools
import json
import re
import shlex
import subprocess

import pytest

from support import buildkite, guides, needs, sandbox
from support.broker import Caller, Project, brokered, provisioner
from support.buildkite import BUILD_ID, COMMIT, FORK, Buildkite, Job, fork
from support.pipeline import PLAN, SEAL, newest, only_terraform
from support.server import RESET

STACK, RULES, CASES = guides.blocks("buildkite.md", "2. Write the stack and the rules")
VOUCHED = "trust-webhook=acme/network trust-schedule=acme/network"
ANYTHING = "allow plan apply on prod {\nevent *\nbranch any\nenvironment any\n}\n"
STRICT = "-O2 -Wall -Wextra -Wpedantic -Wconversion -Wshadow -Werror -Wl,--no-undefined".split()


def configure(gate, options=VOUCHED, vault="https://vault.example", plugin="buildkite"):
    """Only what names a machine or a server is replaced."""
    stack = STACK.replace("cache=/var/cache/runnergate", "jwks=keys.json")
    stack = stack.replace("syslog=yes", f"file={gate.log}").replace("https://vault.example", vault)
    assert VOUCHED in stack
    gate.write("stack", stack.replace(f"buildkite  {VOUCHED}", f"{plugin} {options}"))


@pytest.fixture(autouse=True)
def service(gate):
    with Buildkite() as server:
        gate.github = server
        configure(gate)
        gate.write("rules", RULES)
        gate.write("rules.cases", CASES)
        yield server


def facts_of(gate, job):
    return gate.explain_token(job.token("runnergate")).job


def hook(gate, job, name="buildkite.sh", program=None, env=None, **chosen):
    """As the agent runs it: by its #! line, through a link named pre-bootstrap."""
    shim = sandbox.write_shim(gate.home, gate.config, gate.folder / name, name, program)
    shim.chmod(0o755)
    link = gate.folder / "pre-bootstrap"
    link.unlink(missing_ok=True)
    link.symlink_to(shim)
    env = {**gate.github.pre_bootstrap(job, gate.folder, **chosen), **(env or {})}
    env = {name: value for name, value in gate.variables(env=env).items() if value is not None}
    return subprocess.run([link], env=env, cwd="/", capture_output=True, text=True, timeout=120)


def test_documented_claims(gate):
    facts = facts_of(gate, Job())
    assert facts.pop("origin_basis") == "the stack has trust-webhook=acme/network"
    assert facts == {
        "platform": "buildkite",
        "verified": "true",
        "secrets": "present",
        "owner": "acme",
        "owner_id": buildkite.ORGANIZATION_ID,
        "repository": "acme/network",
        "repository_id": buildkite.PIPELINE_ID,
        "event": "webhook",
        "origin": "same-repo",
        "branch": "main",
        "ref": "refs/heads/main",
        "commit": COMMIT,
        "run_id": BUILD_ID,
    }


def test_a_tag_named_main_is_no_branch(gate):
    facts = facts_of(gate, Job(tag="main"))
    assert (facts["tag"], facts["ref"], facts.get("branch")) == ("main", "refs/tags/main", None)
    assert gate.decide("apply", Job(tag="main")).status == 77


@pytest.mark.parametrize("commit", ["HEAD", "main", COMMIT[:7], COMMIT + "~1"])
def test_only_a_full_hash_is_a_commit(gate, commit):
    assert "commit" not in facts_of(gate, Job("schedule", build_commit=commit))


@pytest.mark.parametrize(
    "claim",
    "organization_id pipeline_id build_id build_source build_branch".split(),
)
@pytest.mark.parametrize("value", [None, "", ["main"]])
def test_token_without_a_claim_is_refused(gate, claim, value):
    answer = gate.decide("plan", Job(**{claim: value}))
    assert answer.status == 77 and f"the token has no {claim} claim" in answer.why


@pytest.mark.parametrize("claim", ["organization_id", "pipeline_id"])
def test_a_recycled_slug_is_refused(gate, claim):
    answer = gate.decide("plan", Job(**{claim: BUILD_ID}))
    assert answer.status == 77 and BUILD_ID in answer.why


def test_main_gets_both_roles(gate, service):
    job = Job()
    assert [gate.decide(action, job).role for action in ("plan", "apply")] == ["plan", "apply"]
    assert gate.decide("apply", Job(branch="topic")).status == 77
    assert json.loads(service.requests[0].body)["audience"] == "runnergate"


@pytest.mark.parametrize(
    "options, job, origin",
    [
        (VOUCHED, fork(), "fork"),
        ("", fork(), "fork"),
        ("", fork(prefixed=False), "unknown"),
        ("trust-webhook=acme/other trust-ui=acme/network", fork(prefixed=False), "unknown"),
        ("trust-ui=acme/network", fork(source="ui"), "fork"),
    ],
)
def test_a_fork_whose_branch_is_named_main_gets_no_role(gate, options, job, origin):
    configure(gate, options)
    gate.write("rules", RULES + ANYTHING)
    disguise = {"BUILDKITE_PULL_REQUEST_REPO": "", "BUILDKITE_BRANCH": "main"}
    for action in ("plan", "apply"):
        answer = gate.decide(action, job, env=disguise)
        assert (answer.status, answer.job["origin"]) == (77, origin)
        assert "branch" not in answer.job and answer.job["head_branch"] == "main"
    assert hook(gate, job).returncode == 77


@pytest.mark.parametrize("source", ["webhook", "schedule", "ui", "api", "trigger_job", "new"])
def test_each_source_needs_its_own_statement(gate, source):
    statements = {name: f"trust-{name}=acme/network" for name in "webhook schedule ui api".split()}
    own = statements.pop(source, None)
    gate.write("rules", RULES + ANYTHING)
    configure(gate, " ".join(statements.values()))
    answer = gate.decide("apply", Job(source))
    assert (answer.status, answer.job["origin"]) == (77, "unknown")
    if own:
        assert own in answer.why
        configure(gate, f"trust-{source}=acme/other trust-{source}=Acme/Network")
        assert gate.decide("apply", Job(source)).status == 0


@pytest.mark.parametrize("value", ["acme/*", "network", "acme/", "/network", "a/b,a/c", "a/b/c"])
def test_a_statement_names_one_pipeline(gate, value):
    configure(gate, f"trust-webhook={value}")
    done = gate.run("check")
    assert done.returncode == 78 and "needs one ORGANIZATION/PIPELINE" in done.stderr


def test_a_job_without_a_token_is_refused(gate):
    answer = gate.decide("start", Job(), env={"BUILDKITE_AGENT_ACCESS_TOKEN": ""})
    assert answer.status == 77 and "BUILDKITE_AGENT_ACCESS_TOKEN" in answer.why


@pytest.mark.parametrize(
    "env, why",
    [
        ({"BUILDKITE_AGENT_ACCESS_TOKEN": "another"}, "Invalid access token"),
        ({"BUILDKITE_JOB_ID": BUILD_ID}, "No job found"),
        ({"BUILDKITE_JOB_ID": "../x"}, "BUILDKITE_JOB_ID is not a UUID"),
        ({"BUILDKITE_JOB_ID": ""}, "BUILDKITE_JOB_ID is not set"),
        ({"BUILDKITE_AGENT_ENDPOINT": ""}, "BUILDKITE_AGENT_ENDPOINT is not set"),
    ],
)
def test_bad_access_is_an_error(gate, service, env, why):
    answer = gate.decide("start", Job(), env=env)
    assert answer.status == 75 and why in answer.why
    assert len(service.requests) <= 1


@pytest.mark.parametrize("body", ["<html>", {}, {"token": ""}, {"token": 1}])
def test_reply_without_a_token_is_an_error(gate, service, body):
    job = Job()
    service.script[job.path] = [(200, body)]
    done = hook(gate, job)
    assert done.returncode == 75 and "the reply is not JSON with a token" in done.stderr


def test_passing_failures_are_tried_again(gate, service):
    job = Job()
    service.script[job.path] = [(429, ""), RESET, (503, "")]
    env = {"BUILDKITE_AGENT_ENDPOINT": f"{service.url}/v3/"}
    assert hook(gate, job, env=env).returncode == 0 and service.count(job.path) == 4


@pytest.mark.parametrize("encode", [str, lambda text: text.encode().hex()], ids=["plain", "hex"])
def test_an_echoed_access_token_is_not_shown(gate, service, encode):
    job = Job()
    echo = encode(job.access_token)
    service.script[job.path] = [(401, {"message": f"{echo} has expired"})]
    done = hook(gate, job)
    assert done.returncode == 75 and "401" in done.stderr and "[hidden] has expired" in done.stderr
    assert echo not in done.stdout + done.stderr + gate.log.read_text()


def test_hook_admits_and_records(gate):
    assert hook(gate, Job()).returncode == 0
    done = hook(gate, Job("ui"), BUILDKITE_SOURCE="webhook")
    assert done.returncode == 77 and "trust-ui=acme/network" in done.stderr
    assert [record["decision"] for record in gate.records()] == ["allow", "deny"]


@pytest.mark.parametrize(
    "head, status",
    [
        ("git://github.com/acme/network.git", 0),
        ("https://github.com/Acme/Network/", 0),
        ("ssh://git@github.com:22/acme/network.git", 0),
        (FORK, 77),
        ("https://github.com/acme/network-2.git", 77),
        ("https://github.com/not-acme/network.git", 77),
        ("https://github.com", 77),
    ],
)
def test_hook_notices_that_the_prefix_setting_is_off(gate, head, status):
    done = hook(gate, Job(head=head), BUILDKITE_MESSAGE="a\0b")
    assert done.returncode == status
    assert ("Prefix third-party fork branch names" in done.stderr) == bool(status)


@pytest.mark.parametrize(
    "content, why",
    [
        (None, "cannot be read"),
        ('{"PLANTED', "is not readable JSON"),
        ("{}", "is not readable JSON"),
        pytest.param(" " * (16 * 2**20 + 1), "at most 16 MiB", id="large"),
    ],
)
def test_hook_needs_the_jobs_file(gate, content, why):
    path = gate.folder / "other.json"
    if content:
        path.write_text(content)
    done = hook(gate, Job(), env={"BUILDKITE_ENV_JSON_FILE": str(path)})
    assert done.returncode == 75 and why in done.stderr and "PLANTED" not in done.stderr


def test_hook_in_another_place_says_where_it_belongs(gate):
    done = hook(gate, Job(), env={"BUILDKITE_ENV_JSON_FILE": None})
    assert done.returncode == 75 and "pre-bootstrap" in done.stderr


def test_hook_stops_the_job_when_runnergate_is_broken(gate):
    empty = gate.write("empty", "")
    empty.chmod(0o755)
    for program in (empty, gate.folder / "missing"):
        assert hook(gate, Job(), program=program).returncode == 127
    gate.write("rules", "nonsense\n")
    assert hook(gate, Job()).returncode == 78


def test_report_only_hook_stops_nothing(gate):
    for program in (None, gate.folder / "missing"):
        done = hook(gate, fork(), "buildkite-report-only.sh", program)
        assert done.returncode == 0 and "would" in done.stderr
    assert [record["decision"] for record in gate.records()] == ["deny"]


def test_the_guides_check_and_cases(gate):
    done = gate.run("check")
    (warning,) = done.stderr.splitlines()
    assert done.returncode == 0 and "move the target to a broker" in warning
    done = gate.run("test")
    assert done.returncode == 0 and len(re.findall("^ok ", done.stdout, re.M)) == 3, done.stdout


@pytest.mark.parametrize(
    "old, new, warning",
    [
        ("environment  any", "environment prod", "never match: a buildkite job has no environment"),
        ("event   webhook", "actor ada\nevent webhook", "a buildkite job has no actor"),
        ("allow start", "deny start {\nactor eve\n}\nallow start", "this line matches every job"),
        ("target prod {", "target prod {\nsealed-by ./a@*", "a buildkite job has no workflow"),
    ],
)
def test_check_knows_what_no_job_has(gate, old, new, warning):
    gate.write("rules", RULES.replace(old, new))
    assert warning in gate.run("check").stderr
    gate.write("stack", (gate.config / "stack").read_text() + gate.probe("identify") + "\n")
    assert warning not in gate.run("check").stderr


def test_check_lets_a_webhooks_plan_outlive_its_build(gate):
    rules = RULES.replace("webhook schedule", "webhook").replace("     webhook", " schedule")
    gate.write("rules", rules)
    assert "no rule allows a plan" in gate.run("check").stderr
    gate.write("rules", rules.replace("target prod {", "target prod {\nsame commit"))
    assert "no rule allows a plan" not in gate.run("check").stderr


@pytest.mark.parametrize("key", ["environment", "actor", "workflow", "base-branch"])
def test_a_case_cannot_have_what_no_job_has(gate, key):
    done = gate.run("explain", "--action=apply", "--target=prod", f"--{key}=x")
    assert done.returncode == 64 and f"a buildkite job has no {key};" in done.stderr


def test_the_guides_explain(gate, service):
    (commands,) = guides.blocks("buildkite.md", "Find out why a job was refused")
    for line in commands.splitlines():
        done = gate.run(*shlex.split(line, comments=True)[1:], job=Job())
        assert done.returncode == (77 if "exits 77" in line else 0), done.stdout + done.stderr
    assert not service.requests


def export_to(vault, gate):
    configure(gate, vault=vault.variables["VAULT_ADDR"])
    vault.trust(buildkite.ISSUER)
    for name in ("network-plan", "network-apply"):
        done = gate.run("export", "vault", f"--role={name}")
        assert done.returncode == 0, done.stderr
        vault.call("POST", f"auth/jwt/role/{name}", **json.loads(done.stdout))


def test_vault_enforces_the_exported_roles(gate, vault):
    export_to(vault, gate)
    assert vault.admits("network-apply", Job().token("vault"))
    assert vault.admits("network-plan", Job("schedule").token("vault"))
    assert not vault.admits("network-plan", Job("ui").token("vault"))
    assert not vault.admits("network-plan", fork().token("vault"))
    assert not vault.admits("network-plan", Job(tag="main").token("vault"))
    others = [fork(), Job(branch="topic"), Job(tag="main"), Job("api"), Job(pipeline_id=BUILD_ID)]
    assert not [job for job in others if vault.admits("network-apply", job.token("vault"))]


@pytest.mark.parametrize("rule", [ANYTHING, ANYTHING.replace("*", "webhook")])
def test_export_refuses_an_apply_role_for_any_branch(gate, rule):
    gate.write("rules", RULES + rule)
    done = gate.run("export", "vault")
    assert (done.returncode, done.stdout) == (78, "") and "network-apply" in done.stderr


@newest
def test_sealed_plan_and_apply(gate, pipeline, vault):
    export_to(vault, gate)
    gate.write("rules", re.sub("backend .*", "backend local", RULES))
    shows = 'provisioner "local-exec" {\ncommand = "env >${path.root}/seen"\n}'
    pipeline.write({"main.tf": 'resource "terraform_data" "a" {\n%s\n}\n' % shows})
    pipeline.plan(job=Job())
    job = Job()
    pipeline.run = functools.partial(pipeline.run, job=job)
    pipeline.next_job()
    assert "the plan was made in" in pipeline.refused(job=Job(build_id=buildkite.PIPELINE_ID))
    assert "the plan was made in" in pipeline.refused(job=Job(build_commit="1" * 40))
    assert "fork" in pipeline.refused(job=fork())
    env = {"BUILDKITE_AGENT_JOB_API_TOKEN": job.access_token}
    assert "Apply complete! Resources: 1 added" in pipeline.apply(job=job, env=env)
    seen = (pipeline.cwd / "seen").read_text()
    assert "VAULT_TOKEN=" in seen and job.access_token not in seen


@pytest.mark.parametrize("product", ["tofu"], indirect=True)
def test_plan_of_head_cannot_be_applied(gate, pipeline, vault):
    export_to(vault, gate)
    gate.write("rules", re.sub("backend .*", "backend local", RULES))
    job = Job(build_commit="HEAD")
    pipeline.plan(job=job)
    assert re.search(r"commit +is \(none\)", pipeline.refused(job=job))


@pytest.fixture
def project(gate, service, broker, backend, product):
    """On a broker that has the guide's stack, and two approvers."""
    (stack,) = guides.blocks("buildkite.md", "6. Keep the apply role out of the build")
    stack = stack.replace("token=platform", "token=platform jwks=keys.json")
    broker.write("stack", re.sub(r"file=\S+", f"file={broker.log}", stack))
    signers = ""
    for name in ("alice", "bob"):
        command = ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", gate.folder / name]
        subprocess.run(command, check=True)
        signers += f"{name} {(gate.folder / f'{name}.pub').read_text()}"
    broker.write("allowed_signers", signers)
    line = f"backend http address={backend.address('prod')}"
    broker.rules(brokered(re.sub("backend .*", line, RULES)))
    made = Project(gate, product, backend.block())
    made.job = lambda **more: Job(**{"build_commit": made.sha, **more})
    return made


@only_terraform
def test_a_broker_keeps_the_apply_role_from_the_build(gate, project, broker, backend, vault):
    stack = (broker.config / "stack").read_text()
    broker.write("stack", stack.replace("https://vault.example", vault.variables["VAULT_ADDR"]))
    for done in (gate.run("check"), broker.run("check")):
        assert (done.returncode, done.stderr) == (0, "")
    broker.publish()
    vault.call("POST", "sys/auth/jwt", type="jwt")
    issuer = {"bound_issuer": broker.issuer, "oidc_discovery_url": broker.issuer}
    vault.call("POST", "auth/jwt/config", **issuer)
    for role in json.loads(broker.run("export", "vault", user=None).stdout)["roles"].values():
        vault.call("POST", role["path"], **role["trust"])
    assert not vault.admits("network-apply", project.job().token("vault"))

    project.commit({"main.tf": provisioner("env | cut -d= -f1")})
    project.plan()
    project.next_job()
    for count, name in enumerate(("alice", "bob")):
        assert f"{count} of the 2 approvals" in project.refused("apply", PLAN)
        assert gate.run("approve", project.cwd / SEAL, "--key", gate.folder / name).returncode == 0
    later = project.job(build_id=buildkite.PIPELINE_ID)
    assert "the plan was made in" in project.refused("apply", PLAN, job=later)
    said = project.apply().stdout
    assert "VAULT_TOKEN" in said and "BUILDKITE" not in said and backend.resources() == ["a"]
    assert broker.records()[-2]["runner"] == "builder-1"
    assert not [record for record in gate.records() if record["issued"]]


@only_terraform
def test_a_broker_believes_only_its_own_stack_and_a_fresh_token(gate, project, broker):
    configure(gate, f"{VOUCHED} trust-ui=acme/network")
    assert "trust-ui=acme/network" in project.refused("init", job=project.job(source="ui"))
    assert "fork" in project.refused("init", job=fork(build_commit=project.sha))
    assert "not of HEAD" in project.refused("init", job=project.job(build_commit="HEAD"))
    gate.github.mint = lambda job, audience: job.token("runnergate")
    with Caller(broker) as caller:
        assert caller.call(project, "init")["status"] == "1" and "audience" in caller.output
    assert not [record for record in broker.records() if record["decision"] == "allow"]


def test_it_builds_from_the_installed_headers_and_jansson(gate, build):
    stage = gate.folder / "stage"
    command = ["meson", "install", "-C", build, "--no-rebuild", "--quiet", "--destdir", stage]
    subprocess.run(command, check=True)
    assert len(list(stage.glob("**/runnergate/hooks/buildkite*.sh"))) == 2
    (header,) = stage.glob("**/include/runnergate/platform.h")
    jansson = subprocess.check_output(["pkg-config", "--cflags", "--libs", "jansson"], text=True)
    plugin = gate.config / "buildkite.so"
    sources = sorted((needs.ROOT / "plugins/buildkite").glob("*.c"))
    flags = ["-shared", "-fPIC", *STRICT, "-I", header.parents[1], "-o", plugin]
    subprocess.run(["cc", *flags, *sources, *jansson.split()], check=True)
    configure(gate, plugin=plugin)
    assert (hook(gate, Job()).returncode, hook(gate, fork()).returncode) == (0, 77)
