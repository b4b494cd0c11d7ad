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

RULES = """
target prod {
    repository  acme/network
    directory   envs/prod
%s}

allow start validate {
    repository  acme/*
    origin      same-repo fork
}

allow plan on prod {
    event        pull_request
    base-branch  main
}

allow direct-apply on prod {
    event        push
    branch       main
    environment  prod
}
"""

# Of Terraform's own output, the lines that tell the outcome.
OUTCOMES = ("Plan:", "Apply complete", "Terraform has been successfully")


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
    (gate.cwd / "main.tf").write_text('resource "terraform_data" "network" {}\n')
    if cloud:
        gate.environment.update(cloud.variables)
        (gate.cwd / "backend.tf").write_text(minio.backend(STATE, lockfile=False))
        target = f"    backend     s3 bucket=tfstate key={STATE}\n"
        target += f"    plan-role   {minio.role('plan')}\n    apply-role  {minio.role('apply')}\n"
    heading("The rules")
    show(gate.write("rules", PINS + RULES % target).read_text())


def pipeline(gate: Gate) -> None:
    heading("3. A pull request from the repository plans, with the plan role")
    terraform(gate, pull_request(), "init")
    terraform(gate, pull_request(), "plan")
    heading("4. A push to a feature branch is refused the apply role")
    terraform(gate, Job(ref="refs/heads/feature/x"), "apply -auto-approve", allowed=False)
    heading("5. A push to main, in the environment prod, gets it")
    terraform(gate, Job(environment="prod"), "apply -auto-approve")


def tell(gate: Gate) -> None:
    heading("1. A fork's pull request has no secrets, so the pre-job hook lets it start")
    start(gate, fork(actor="stranger", head_ref="patch-1"), allowed=True)
    heading("2. Its pull_request_target job would have them, and is stopped")
    start(gate, fork("pull_request_target", actor="stranger", head_ref="patch-1"), allowed=False)
    if shutil.which("terraform"):
        pipeline(gate)
    else:
        heading("Skipped for want of terraform: the steps that plan and apply")
    heading("The audit log, in brief")
    for record in gate.records():
        fields = {**record, **record["job"], "role": record["role"] or "-"}
        show("{decision:6} {action:13} {role:6} {event:20} {ref}".format(**fields))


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
