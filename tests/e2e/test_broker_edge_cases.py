"""Less common pipelines on a broker: each gives the same result as in the job, or is refused."""

import fcntl
import json
import os
import pathlib
import signal
import subprocess
import tempfile
import time

from support import needs, processes
from support.broker import BROKER_USER, CODE, git, give, provisioner, put
from support.pipeline import PLAN, SEAL, newest, only_terraform, only_tofu
from support.server import Server, write_certificate

RANDOM = 'resource "random_id" "a" {\n  byte_length = 4\n}\n'
PASSPHRASE = "correct-horse-battery-staple"
ENCRYPTION = """
key_provider "pbkdf2" "k" {
  passphrase = %s
}
method "aes_gcm" "m" {
  keys = key_provider.pbkdf2.k
}
state {
  method = method.aes_gcm.m
}
"""
ENCRYPTED = 'variable "passphrase" {}\nterraform {\nencryption {%s}\n}\n' % (
    ENCRYPTION % "var.passphrase"
)


@only_tofu
def test_plan_of_another_commit_does_not_give_its_inputs_away(project, broker):
    broker.edit_target("inputs TF_VAR_password")
    variable = 'variable "password" {}\n'
    project.commit({"password.tf": variable})
    project.plan(env={"TF_VAR_password": "CANARY"})
    plan = (project.cwd / PLAN).read_bytes()
    code = 'module "m" {\n  source = "./${var.password}"\n}\n'
    project.commit({"main.tf": code, "own/main.tf": ""})
    project.run("init", env={"TF_VAR_password": "own"})
    project.put({PLAN: plan})
    refusal = project.refused("show", PLAN)
    assert "has other files than" in refusal and "CANARY" not in refusal


@only_tofu
def test_kept_encryption_is_not_dropped_in_silence(project, broker, backend):
    broker.edit_target("keep-env TF_ENCRYPTION")
    env = {"TF_ENCRYPTION": ENCRYPTION % f'"{PASSPHRASE}"'}
    assert "set it with secret-env" in project.refused("init", env=env)
    broker.write_secret("encryption", env["TF_ENCRYPTION"])
    broker.edit_target("secret-env TF_ENCRYPTION=encryption")
    project.plan(env=env)
    project.apply(env=env)
    assert "encrypted_data" in backend.states["prod"]


@only_terraform
def test_tracked_file_that_the_plan_rewrote_is_not_applied_stale(project, broker, providers):
    code = """
data "archive_file" "z" {
  type        = "zip"
  source_file = "main.tf"
  output_path = "site.zip"
}
"""
    project.commit({"main.tf": code + provisioner("head -c5 site.zip; echo"), "site.zip": "STALE"})
    broker.settings(f"expose {needs.package('providers')}")
    project.plan()
    assert "(local-exec): PK" in project.apply().stdout


@only_terraform
def test_linked_folder_among_the_inputs_is_not_dropped_in_silence(project, broker):
    code = 'output "count" {\n  value = length(fileset("../../build/site", "*"))\n}\n'
    project.commit({"count.tf": code})
    broker.edit_target("inputs build/*")
    project.put({"../../build/v1/index.html": "", "../../build/site": pathlib.PurePath("v1")})
    assert "build/site is a link to a folder" in project.refused("init")


@only_tofu
def test_backend_with_an_expression_is_refused_with_the_fix(project, broker, backend):
    """The role would go wherever it led, before the result could be checked."""
    block = backend.block().replace(f'"{backend.address("prod")}"', "local.address")
    block += f'locals {{\n  address = "{backend.address("prod")}"\n}}\n'
    project.commit({"backend.tf": block})
    assert "use -backend-config" in project.refused("init")


@only_tofu
def test_kept_passphrase_may_be_an_argument_at_apply(project, broker):
    project.commit({"encryption.tf": ENCRYPTED})
    broker.edit_target("keep-env TF_VAR_passphrase")
    flag = f"-var=passphrase={PASSPHRASE}"
    project.run("init", flag)
    project.run("plan", flag, f"-out={PLAN}")
    project.apply(flag)


@only_tofu
def test_passphrase_may_stay_with_the_broker(project, broker):
    project.commit({"encryption.tf": ENCRYPTED})
    broker.write_secret("passphrase", PASSPHRASE)
    broker.edit_target("secret-env TF_VAR_passphrase=passphrase")
    project.plan()
    project.run("show", PLAN)
    project.apply()


@only_tofu
def test_variables_of_init_are_replayed(project, broker):
    code = 'variable "kind" {}\nmodule "m" {\n  source = "./${var.kind}"\n}\n'
    output = 'output "url" {\n  value = "u"\n}\n'
    project.commit({"main.tf": code + output, "own/main.tf": CODE, "a.tfvars": 'kind = "own"'})
    broker.edit_target("inputs -var-file")
    project.run("init", "-var-file=a.tfvars")
    project.run("plan", "-var-file=a.tfvars", f"-out={PLAN}")
    project.apply()
    bare(project, "init", "-var-file=a.tfvars")
    bare(project, "output", "-raw", "url")
    assert project.run("output", "-raw", "url").stdout == "u"


def bare(project, *arguments):
    """The real program, in the origin's folder."""
    env = {**project.gate.environment, "TF_DATA_DIR": str(project.gate.folder / "data")}
    command = [project.product, *arguments]
    subprocess.run(command, cwd=project.origin / "envs/prod", env=env, check=True)


@newest
def test_readonly_lock_file_may_name_a_provider_of_the_state(project, broker, providers):
    broker.settings(f"expose {needs.package('providers')}")
    project.commit({"main.tf": RANDOM})
    bare(project, "init")
    bare(project, "apply", "-auto-approve")
    project.commit({"main.tf": ""})
    bare(project, "init", "-lockfile=readonly")
    project.run("init", "-lockfile=readonly")
    project.commit({"main.tf": 'provider "local" {}'})
    project.run("init", "-lockfile=readonly", status=1)


@only_terraform
def test_untouched_file_with_crlf_is_not_called_changed(project):
    project.commit({"main.tf": CODE.replace("\n", "\r\n")})
    put(project.origin, {".gitattributes": "*.tf text eol=lf\n"})
    git(project.origin, "add", ".gitattributes")
    git(project.origin, "commit", "-qm", "Set line ends")
    project.sha = git(project.origin, "rev-parse", "HEAD")
    project.check_out()
    assert b"\r\n" in (project.cwd / "main.tf").read_bytes()
    project.plan()


@only_terraform
def test_changed_file_that_a_seal_leaves_out_is_no_reason_to_refuse(project):
    project.commit({"plan.txt": "the last plan"})
    project.plan()
    project.put({"plan.txt": "this plan"})
    project.apply()


@only_terraform
def test_partial_clone_is_not_fetched_one_file_at_a_time(project):
    git(project.origin, "config", "uploadpack.allowFilter", "true")
    project.commit({f"../../docs/{n}": str(n) for n in range(30)})
    project.check_out("--filter=blob:none", "--sparse")
    git(project.checkout, "sparse-checkout", "set", "envs/prod")
    serve = "git -c safe.directory=* upload-pack"
    git(project.checkout, "config", "remote.origin.uploadpack", serve)
    project.run("init")
    assert len(list(project.checkout.glob(".git/objects/pack/*.pack"))) < 10


@only_terraform
def test_interrupt_while_the_backend_starts_is_recorded(project, broker, backend):
    project.plan()
    with backend.holding() as asked:
        applying = project.start("apply", PLAN)
        assert asked.wait(60)
        applying.send_signal(signal.SIGINT)
        time.sleep(2)
    text = applying.communicate()[0]
    processes.wait_for(broker.is_idle)
    assert not backend.resources()
    assert broker.records()[-1].get("exit_code") == 1, text
    project.apply()


@only_terraform
def test_path_module_is_as_in_the_job(gate, project, broker):
    source = gate.folder / "module"
    put(source, {"main.tf": CODE.replace('input = "one"', "triggers_replace = path.module")})
    for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "Start"]):
        git(source, *step)
    project.commit({"main.tf": f'module "m" {{\n  source = "git::file://{source}"\n}}\n'})
    (gate.folder / "gitconfig").write_text("[safe]\ndirectory = *\n")
    config = gate.folder / "gitconfig"
    broker.settings(f"expose {source}", f"expose {config}", f"env GIT_CONFIG_GLOBAL={config}")
    for step in (["init"], ["apply", "-auto-approve"]):
        subprocess.run(["terraform", *step], cwd=project.cwd, env=gate.environment, check=True)
    project.check_out()
    project.plan("-detailed-exitcode")


@only_terraform
def test_argument_does_not_override_the_brokers_value(project, broker):
    project.commit({"a.tf": 'variable "account" {}\noutput "a" {\n  value = var.account\n}\n'})
    broker.settings("env TF_VAR_account=brokers")
    broker.edit_target("inputs TF_VAR_*")
    project.run("init")
    assert "the broker sets TF_VAR_account" in project.refused("plan", "-var=account=jobs")


@only_terraform
def test_summary_names_the_backend_file_that_the_job_chose(project, backend):
    other = f'lock_address = "{backend.url}/other/unlock"\n'
    project.commit({"test.hcl": other})
    project.run("init", "-backend-config=test.hcl")
    project.run("plan", f"-out={PLAN}")
    assert "test.hcl" in json.dumps(json.loads((project.cwd / SEAL).read_text())["body"])


@only_terraform
def test_rescued_state_is_in_the_log_with_its_target(project, broker, backend):
    project.commit({"main.tf": provisioner("echo started; sleep 120")})
    project.plan()
    applying = project.start("apply", "-no-color", PLAN)
    while "(local-exec): started" not in (line := applying.stdout.readline()):
        assert line
    backend.broken = True
    (connection,) = processes.wait_for(
        lambda: len(found := processes.children(broker.process.pid)) == 1 and found
    )
    (monitor,) = processes.children(connection)
    os.kill(monitor, signal.SIGKILL)
    applying.communicate()
    processes.wait_for(broker.is_idle)
    with open(broker.state / "runs/0/lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
    backend.broken = False
    assert "is from a run that could not save its state" in project.run("validate").stderr
    processes.wait_for(broker.is_idle)
    (path,) = broker.state.glob("errored/*/errored.tfstate")
    assert any(str(path) in line and "prod" in line for line in broker.said().splitlines())


@only_terraform
def test_path_cwd_is_where_chdir_was_given(project):
    code = 'output "count" {\n  value = length(fileset("${path.cwd}/site", "*"))\n}\n'
    project.commit({"count.tf": code, "../../site/index.html": ""})
    project.cwd = project.checkout
    project.run("-chdir=envs/prod", "init")
    planned = project.run("-chdir=envs/prod", "plan", "-no-color", f"-out={PLAN}")
    assert "count = 1" in planned.stdout
    project.cwd = project.checkout / "envs/prod"
    assert "Argument: -chdir from ." in project.tool("show", PLAN).stdout
    assert "count = 1" in project.apply().stdout


@only_terraform
def test_store_that_fills_up_during_a_call_refuses_nothing(gate, project, broker):
    project.run("init")
    (packs,) = broker.state.glob("commits/*/pack")
    put(packs, {f"old-{n}": "" for n in range(2000 - len(os.listdir(packs)))})
    library = gate.folder / "library"
    put(library, {"lib.txt": ""})
    for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "Start"]):
        git(library, *step)
    git(project.origin, "submodule", "add", "-q", f"file://{library}", "lib")
    project.commit({})
    project.check_out("--recurse-submodules")
    project.run("init")


@only_terraform
def test_input_cannot_take_the_place_of_the_errored_state(project, broker, backend):
    code = 'output "password" {\n  value = "CANARY"\n  sensitive = true\n}\n'
    project.commit({"password.tf": code})
    broker.edit_target("inputs *.zip")
    project.put({"errored.tfstate/a.zip": ""})
    project.plan()
    backend.broken = True
    done = project.apply(status=1)
    assert "CANARY" not in done.stdout + done.stderr
    (path,) = broker.state.glob("errored/*/errored.tfstate")
    assert "CANARY" in path.read_text()


@only_terraform
def test_errored_state_may_be_kept_on_another_file_system(project, broker, backend):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as elsewhere:
        (broker.state / "errored").symlink_to(give(elsewhere, BROKER_USER))
        project.plan()
        backend.broken = True
        assert "the state could not be saved" in project.apply(status=1).stderr
        (path,) = pathlib.Path(elsewhere).glob("prod,default,*/errored.tfstate")
        assert json.loads(path.read_text())["resources"][0]["name"] == "a"
        project.run("validate")


@only_terraform
def test_authorities_for_vault_reach_the_sandbox(project, broker):
    pem = write_certificate(broker.config / "ca.pem")
    with Server(pem) as vault:
        vault.answer = lambda request: (200, {"auth": {"client_token": "hvs.lent"}})
        broker.stack(issue=f"vault address={vault.url} ca=ca.pem")
        project.gate.stack(issue=f"vault address={vault.url}")
        broker.rules((broker.config / "rules").read_text().replace("lender ", "vault "))
        project.commit({"main.tf": provisioner("head -1 $VAULT_CACERT")})
        project.plan()
        assert "(local-exec): -----BEGIN CERTIFICATE" in project.apply().stdout
        with open(broker.config / "ca.pem", "a") as authorities:
            authorities.write("\n" * 2**20)
        said = project.run("init", status=1).stderr
        assert "ca: " in said and "1 MiB" in said


@newest
def test_ephemeral_variable_is_a_credential_and_no_input(project, broker):
    project.commit({"token.tf": 'variable "token" {\n  ephemeral = true\n}\n'})
    broker.edit_target("inputs TF_VAR_token")
    env = {"TF_VAR_token": "x"}
    assert "takes the ephemeral TF_VAR_token" in project.plan(env=env, status=1).stderr
    assert "takes the ephemeral TF_VAR_token" in project.plan("-var=token=x", status=1).stderr
    assert not (project.cwd / PLAN).exists()
    broker.edit_target("keep-env TF_VAR_token")
    project.plan("-var=token=x")
    project.plan(env=env)
    project.apply(env=env)
