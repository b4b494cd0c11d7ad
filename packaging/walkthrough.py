"""The story that packaging/demo tells. It fails if any step ends otherwise than it says."""

import contextlib
import os
import pathlib
import shutil
import sys
import tempfile
import textwrap

from support import minio, sandbox, worker
from support.gate import PINS, Gate
from support.github import GitHub, Job, fork, pull_request
from support.server import Server

STATE = "network/prod.tfstate"

LOCAL = 'terraform {\n  backend "local" { path = "%s" }\n}\n'
MAIN = Job(environment="prod")

RULES = """
target prod {
    repository  acme/network
    directory   envs/prod
%s}

target dev {
    repository  acme/network
    directory   envs/dev
}

allow start validate {
    repository  acme/*
    origin      same-repo fork
}

allow plan on prod {
    event        pull_request
    base-branch  main
}

allow plan on * {
    event   push
    branch  main
}

allow apply on * {
    event        push
    branch       main
    environment  prod
}
"""

FILES = {
    "main.tf": """resource "terraform_data" "network" {
  provisioner "local-exec" { command = "sh deploy.sh" }
}
""",
    "deploy.sh": "echo deployed\n",
}

# Of Terraform's own output, the lines that tell the outcome.
OUTCOMES = ("Plan:", "Apply complete")


def show(text: str) -> None:
    print(textwrap.indent(text.rstrip(), "    "))


def heading(text: str) -> None:
    print(f"\n\033[1m{text}\033[0m" if sys.stdout.isatty() else f"\n{text}")


def expect(holds: bool) -> None:
    if not holds:
        sys.exit("That is not what should have happened.")


def start(gate: Gate, job: Job, allowed: bool) -> None:
    shim = sandbox.write_shim(gate.home, gate.config, gate.folder / "github.sh")
    result = worker.run(gate.folder, ["bash", "-e", shim], gate.variables(job))
    show("\n".join(line for line in result.output.splitlines() if not line.startswith("::")))
    show("The job runs." if result.always_ran else "No step runs, not even `if: always()`.")
    expect(result.always_ran == allowed)


def terraform(gate: Gate, job: Job, command: str, allowed: bool = True) -> None:
    show(f"$ runnergate terraform {command}")
    done = gate.run("terraform", *command.split(), job=job, env={"TF_CLI_ARGS": "-no-color"})
    outcome = [line for line in done.stdout.splitlines() if line.startswith(OUTCOMES)]
    show("\n".join([*done.stderr.splitlines(), *outcome]))
    expect(done.returncode == (0 if allowed else 1))


def configure(gate: Gate, cloud: minio.MinIO | None) -> None:
    target = "    backend     local\n"
    gate.stack(oidc="cache=cache", issue=f"aws endpoint={cloud.url}" if cloud else "aws")
    FILES["backend.tf"] = LOCAL % (gate.folder / "prod.tfstate")
    if cloud:
        gate.environment.update(cloud.variables)
        FILES["backend.tf"] = minio.backend(STATE, lockfile=False)
        target = f"    backend     s3 bucket=tfstate key={STATE}\n"
        target += f"    plan-role   {minio.role('plan')}\n    apply-role  {minio.role('apply')}\n"
    heading("The rules")
    show(gate.write("rules", PINS + RULES % target).read_text())


def check_out(gate: Gate, job: Job, artifacts: dict[str, bytes], directory: str = "prod") -> None:
    """Begins a job: a new checkout with the artifacts of an earlier one, and `init`."""
    checkout = pathlib.Path(tempfile.mkdtemp(dir=gate.folder))
    gate.cwd = checkout / "envs" / directory
    gate.cwd.mkdir(parents=True)
    (checkout / ".git").mkdir()
    for name, content in {**FILES, **artifacts}.items():
        (gate.cwd / name).write_bytes(content.encode() if isinstance(content, str) else content)
    if directory == "prod":
        expect(gate.run("terraform", "init", job=job).returncode == 0)


def plan(gate: Gate) -> dict[str, bytes]:
    heading("3. A pull request from the repository plans, with the plan role")
    check_out(gate, pull_request(), {})
    terraform(gate, pull_request(), "plan")
    heading("4. After the merge, one job of main's run plans, and runnergate seals the plan")
    check_out(gate, Job(), {})
    terraform(gate, Job(), "plan -out=plan.tfplan")
    show("$ runnergate show plan.tfplan\n" + gate.run("show", "plan.tfplan").stdout)
    return {path.name: path.read_bytes() for path in gate.cwd.glob("plan.tfplan*")}


def apply(gate: Gate, artifacts: dict[str, bytes]) -> None:
    expect(gate.run("terraform", "plan", "-destroy", "-out=other", job=Job()).returncode == 0)
    swapped = {"plan.tfplan": (gate.cwd / "other").read_bytes()}
    attempts = [
        ("A feature branch is refused the apply role", Job(ref="refs/heads/feature/x"), {}, "prod"),
        ("So is main with another plan in the reviewed one's place", MAIN, swapped, "prod"),
        ("Or with the right plan for the wrong target", MAIN, {}, "dev"),
        ("Or with the right plan beside an edited script", MAIN, {"deploy.sh": b"env\n"}, "prod"),
    ]
    for number, (title, job, edits, directory) in enumerate(attempts, 5):
        heading(f"{number}. {title}")
        check_out(gate, MAIN, {**artifacts, **edits}, directory)
        terraform(gate, job, "apply plan.tfplan", allowed=False)
    heading("9. Main, in the environment prod, applies the sealed plan from a fresh checkout")
    check_out(gate, MAIN, artifacts)
    terraform(gate, MAIN, "apply plan.tfplan")


def tell(gate: Gate) -> None:
    heading("1. A fork's pull request has no secrets, so the pre-job hook lets it start")
    start(gate, fork(actor="stranger", head_ref="patch-1"), allowed=True)
    heading("2. Its pull_request_target job would have them, and is stopped")
    start(gate, fork("pull_request_target", actor="stranger", head_ref="patch-1"), allowed=False)
    if shutil.which("terraform"):
        apply(gate, plan(gate))
    else:
        heading("Skipped for want of terraform: the steps that plan and apply")
    heading("The audit log, in brief")
    for record in gate.records():
        if record["action"] == "read" or record["stage"] != "decision":
            continue
        fields = {**record, **record["job"], "role": record["role"] or "-"}
        show("{decision:6} {action:6} {role:6} {event:20} {ref}".format(**fields))


def main(build: pathlib.Path) -> None:
    with contextlib.ExitStack() as stack:
        folder = pathlib.Path(stack.enter_context(tempfile.TemporaryDirectory())).resolve()
        github, proxy = stack.enter_context(GitHub()), stack.enter_context(Server())
        sandbox.copy_build(build, folder / "lib")
        gate = Gate(folder / "lib", folder, github, sandbox.environment(folder, proxy.url))
        print("\nGitHub is played by a stand-in on loopback. The rest is real.")
        cloud = None
        if shutil.which("minio"):
            cloud = stack.enter_context(minio.MinIO(github.url, folder, gate.environment))
            print("MinIO holds the state, and its STS issues the two roles.")
        else:
            print("Skipped for want of minio: the cloud. The state is a local file.")
        configure(gate, cloud)
        tell(gate)
    if os.environ.get("CI") == "true" and not (cloud and shutil.which("terraform")):
        sys.exit("With CI=true, a skipped step is a failure.")


if __name__ == "__main__":
    main(pathlib.Path(sys.argv[1]))
