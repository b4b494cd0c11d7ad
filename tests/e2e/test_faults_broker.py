"""Calls through a broker in which one allocation, read or write fails, on either side.

The faults reach the client, the listener, the connection, the monitor and their plugins. They do
not reach into a sandbox, which inherits no variable.
"""

import contextlib
import functools
import shutil
import subprocess

import pytest

from faults.injector import Injector
from support import needs, plans, processes
from support.broker import BROKER_USER, Broker, Caller, Project, brokered, give, put
from support.gate import RULES
from support.pipeline import PLAN, SEAL
from support.server import Server
from support.sts import SECRET, STS
from test_faults import ARN, run

ADDRESS = "https://state.example"  # nothing connects to it
SAMPLES = {"transfer": 3, "outage": 1, "cut": 1, "allocation": 2}  # tests/faults/run tries all
CUT_SHORT = (EOFError, ConnectionError, KeyError)  # the last for a greeting

# A fault may swallow its output, so it tells a server of the test what it ran with.
TERRAFORM = r"""#!/bin/bash
trap '' INT
case $1 in
version) echo '{"terraform_version": "1.15.5"}'; exit ;;
init) exit ;;
plan) echo "$TF_VAR_size" >made.zip ;;
apply) [ ! -e unsaved ] || echo state >errored.tfstate ;;
esac
for word; do
    case $word in -out=*) cp ours.bin "${word#-out=}" ;; esac
done
read -r input <input.zip
read -r made <made.zip
exec 9<>/dev/tcp/127.0.0.1/PORT
printf 'GET /%s HTTP/1.0\r\n\r\n' "$1/$AWS_ACCESS_KEY_ID/$input/$made" >&9
read -r <&9
[ ! -e errored.tfstate ]
"""


def saved_plan():
    config = plans.field(1, plans.packed({"address": ADDRESS}))
    backend = plans.field(1, "http") + plans.field(2, config) + plans.field(3, "default")
    message = plans.message(plans.change("db.main"), backend=backend)
    return plans.archive(plans.members(message))


class Scene:
    """A job and its broker. `refusal` is what the job is told when nothing fails, if refused."""

    def __init__(self, gate, broker, sts, witness):
        self.gate = gate
        self.broker = broker
        self.sts = sts
        self.witness = witness
        self.refusal = None
        self.arguments = ["plan", f"-out={PLAN}"]
        self.variables = {"TF_VAR_size": "large"}
        self.used = False  # the plan was applied before the scene
        self.stack()
        broker.edit_target("inputs input.zip TF_VAR_size", "providers */hashicorp/*")
        backend = 'terraform {\n  backend "http" {\n    address = "%s"\n  }\n}\n' % ADDRESS
        self.project = Project(gate, "terraform", backend)
        self.commit({"ours.bin": saved_plan()})

    def stack(self, *lines):
        self.broker.stack(*lines, issue=f"aws endpoint={self.sts.url}/")

    def commit(self, files):
        self.project.commit(files)
        self.project.put({"input.zip": "given\n"})
        self.project.put({".terraform/runnergate-init": "version\0001\0target\0prod\0init\0init\0"})

    def seal(self):
        self.project.run(*self.arguments, env=self.variables)
        self.arguments = ["apply", PLAN]

    def run(self, arguments, variables):
        self.sts.requests.clear()
        self.witness.requests.clear()
        for name in ["errored"] if self.used else ["errored", "applied"]:
            shutil.rmtree(self.broker.state / name, ignore_errors=True)
        self.logged = len(self.broker.records())
        given = self.project.arguments(env=variables)
        variables = self.gate.variables(given.pop("job"), given.pop("env"))
        done = run(self.gate.command("terraform", *arguments), variables=variables, **given)
        self.settle()
        return done

    def settle(self):
        """A sandbox outlives a monitor that has died, and holds its slot's lock until it ends."""
        processes.wait_for(self.broker.is_idle)
        for path in self.broker.state.glob("runs/*/lock"):
            subprocess.run(["flock", "--wait", "25", path, "true"], check=True)

    def attempt(self, injector):
        if self.arguments[0] == "plan":  # each time as the first, in which the commit is sent
            shutil.rmtree(self.broker.state / "commits", ignore_errors=True)
            for name in (PLAN, SEAL):
                (self.project.cwd / name).unlink(missing_ok=True)
        return self.run(self.arguments, {**self.variables, **injector.variables})

    def ran(self):
        return [request.path for request in self.witness.requests]

    def judge(self, done):
        """Returns how it ended."""
        assert self.broker.process.poll() is None, "the broker has died"
        decisions = [record["decision"] for record in self.broker.records()[self.logged:]]
        told = done.stdout + done.stderr + self.broker.said()
        assert SECRET not in told and "s" * 40 not in told
        assert done.returncode == 0 or (done.returncode == 1 and "runnergate: " in done.stderr)
        if self.refusal:
            assert done.returncode == 1 and "allow" not in decisions
            assert not self.sts.requests and not self.ran()
        elif done.returncode == 0 or self.ran():
            assert self.ran() == [f"/{self.arguments[0]}/ASIAEXAMPLE/given/large"]
            assert decisions[:1] == ["allow"]
        ending = ("ran" if self.ran() else decisions[0] if decisions else "none", done.returncode)
        if self.arguments[0] == "plan":
            self.judge_plan(done)
        else:
            self.judge_apply()
        return ending

    def judge_plan(self, done):
        """A plan that has a seal is whole: it applies with its inputs and what it made."""
        plan, seal = self.project.cwd / PLAN, self.project.cwd / SEAL
        assert not plan.exists() or plan.read_bytes().startswith(b"runnergate-plan ")
        if done.returncode == 0 or seal.exists():
            applied = self.run(["apply", PLAN], {})
            assert self.ran() == ["/apply/ASIAEXAMPLE/given/large"], applied.stderr

    def judge_apply(self):
        """It cannot be applied again, and a state that it left is kept."""
        state = self.broker.state
        assert list(state.glob("applied/*")) or not (self.ran() or self.used)
        if self.ran() and (self.project.cwd / "unsaved").exists():
            if list(state.glob("runs/*/workspace")):
                with Caller(self.broker):  # any connection has the slots emptied
                    pass
                self.settle()
            kept = [path.read_text() for path in state.glob("errored/*/errored.tfstate")]
            assert kept == ["state\n"], "the state is lost"


def planned(scene):
    pass


def unsaved(scene):
    scene.commit({"unsaved": ""})
    scene.seal()


def applied_before(scene):
    scene.seal()
    scene.project.apply()
    scene.used = True
    scene.refusal = "a plan is applied once"


def destructive(scene):
    scene.seal()
    scene.stack("review required changes on=apply protect=db.*")
    scene.refusal = "db.main"


def other_provider(scene):
    lock = 'provider "example.com/other/thing" {\n  version = "1.0.0"\n}\n'
    scene.commit({".terraform.lock.hcl": lock})
    scene.refusal = "example.com/other/thing"


def uncommitted(scene):
    """Only the client can tell."""
    scene.project.put({"main.tf": "# edited\n"})
    scene.refusal = "is not as the commit has it"


@pytest.fixture
def injector(home, folder):
    injector = Injector(home, folder, "allocation")
    injector.disarm()
    return injector


@pytest.fixture
def scene(gate, issuer, injector):
    needs.tool("bwrap")
    rules = RULES.replace("lender ", f"aws {ARN}").replace("local", f"http address={ADDRESS}")
    gate.write("rules", brokered(rules))
    with STS() as sts, Server() as witness:
        gate.stack(issue=f"aws endpoint={sts.url}/")
        program = gate.folder / "terraform"
        program.write_text(TERRAFORM.replace("PORT", str(witness.listener.server_port)))
        program.chmod(0o755)
        broker = Broker(gate, [program], issuer)
        scene = Scene(gate, broker, sts, witness)
        broker.start(under=["env", *map("=".join, injector.variables.items())])
        yield scene
        injector.disarm()
        broker.stop()


@pytest.mark.parametrize(
    "stage", [planned, unsaved, applied_before, destructive, other_provider, uncommitted]
)
def test_call(scene, injector, stage):
    attempt = functools.partial(scene.attempt, injector)
    stage(scene)
    for injector.kind, most in SAMPLES.items():
        if not injector.is_rehearsed():
            done = injector.rehearse(attempt)
            assert scene.refusal in done.stderr if scene.refusal else scene.ran(), done.stderr
        injector.sweep(attempt, scene.judge, injector.sample(1, most))


def test_the_state_that_a_killed_broker_left_is_kept(scene, injector):
    """Every connection ends by emptying the slots. This one is short, so all its calls fail."""
    state = scene.broker.state
    left = {"lock": "directory\0.\0label\0prod,\0", "workspace/checkout/errored.tfstate": "state"}

    def attempt():
        put(state / "runs/0", left)
        give(state, BROKER_USER)
        with contextlib.suppress(*CUT_SHORT), Caller(scene.broker) as caller:
            caller.socket.settimeout(25)  # short of the deadline for a call
            caller.send({"version": 0})
            caller.receive()
        scene.settle()
        return subprocess.CompletedProcess([], 0, stderr=scene.broker.said())

    def judge(_):
        places = [path.relative_to(state).parts[0] for path in state.glob("**/errored.tfstate")]
        assert len(places) == 1, "the state is lost"
        (place,) = places
        assert place == "errored" or (state / "runs/0/lock").read_text() == left["lock"]
        shutil.rmtree(state / place)
        return place

    injector.kind = "transfer"
    assert judge(injector.rehearse(attempt)) == "errored"
    injector.sweep(attempt, judge, None)


def test_slot_whose_note_cannot_be_read_is_left_alone(scene):
    """Two processes share the count above, so a sweep can step over the one read of the note."""
    slot = scene.broker.state / "runs/0"
    put(slot, {"lock": "x" * (2**20 + 1), "workspace/checkout/errored.tfstate": "state"})
    give(scene.broker.state, BROKER_USER)
    with Caller(scene.broker) as caller:
        caller.send({"version": 0})
        caller.receive()
    scene.settle()
    assert f"cannot empty {slot}" in scene.broker.said()
    assert (slot / "workspace/checkout/errored.tfstate").read_text() == "state"
