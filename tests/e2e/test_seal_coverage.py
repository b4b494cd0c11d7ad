"""Each row of the table in docs/seals.md, from both sides: what is refused, and what is free."""

import json
import os
import shutil

import pytest

from support.pipeline import PLAN, SCRIPTED, SEAL, git, newest, only_terraform

LATE = 'resource "terraform_data" "a" {\n input = "boot"\n}\n'
TEMPLATE = LATE + """
resource "terraform_data" "b" {
  input = templatefile(%s, { id = terraform_data.a.id })
}
"""
IN_FOLDER = TEMPLATE % '"${path.module}/../../templates/${terraform_data.a.output}.tpl"'
ANYWHERE = TEMPLATE % 'lower("${path.module}/../../TEMPLATES/BOOT.TPL")'
BOOT = "../../templates/boot.tpl"
ARCHIVE = """
resource "terraform_data" "a" { input = "../../my src" }
resource "archive_file" "z" {
  type        = "zip"
  source_dir  = %s
  output_path = "../../../z.zip"
}
"""


def planned(pipeline, files, *arguments, untracked={}, env=None):
    pipeline.write(files)
    pipeline.use_git()
    for name, content in untracked.items():
        pipeline.put(name, content)
    return pipeline.plan(*arguments, env=env)


@newest
def test_computed_path_seals_its_folder_and_no_more(pipeline):
    planned(pipeline, {"main.tf": IN_FOLDER, BOOT: "reviewed", "../../README.md": "1"})
    pipeline.next_job()
    pipeline.put("../../README.md", "2")
    pipeline.put(BOOT, "edited")
    said = pipeline.refused()
    assert f"{BOOT} has changed" in said and "README" not in said and "`ignore`" in said
    pipeline.put(BOOT, "reviewed")
    pipeline.apply()


@only_terraform
def test_path_that_may_lead_anywhere_seals_what_git_tracks(pipeline):
    source = TEMPLATE % "lower(var.path)" + 'variable "path" {}'
    files = {"main.tf": source, BOOT: "reviewed", "../../README.md": "1"}
    planned(pipeline, files, f"-var=path={BOOT}", untracked={"../../coverage.xml": "1"})
    pipeline.next_job()
    pipeline.put("../../coverage.xml", "2")
    pipeline.put("../../README.md", "2")
    said = pipeline.refused()
    assert "README.md has changed" in said and "`reads`" in said and "coverage" not in said
    (pipeline.cwd / "../../README.md").unlink()
    pipeline.apply()


@only_terraform
def test_value_that_leads_out_of_a_computed_paths_folder(pipeline):
    source = TEMPLATE % '"${path.module}/a/b/${lower(var.name)}.tpl"' + 'variable "name" {}'
    files = {"main.tf": source, "a/b/x": "", BOOT: "reviewed"}
    planned(pipeline, files, "-var=name=../../../../templates/boot")
    pipeline.put(BOOT, "edited")
    assert f"{BOOT} has changed" in pipeline.refused()


@only_terraform
@pytest.mark.parametrize("source", [ANYWHERE, SCRIPTED], ids=["computed", "program"])
def test_reads_takes_the_place_of_the_other_tracked_files(pipeline, source):
    pipeline.edit_rules("reads templates/* ../../lib/*.sh tools")
    listed = [BOOT, "../../lib/deep/a.sh", "../../tools/x"]
    files = {"main.tf": source, "../../README.md": "1", "../../lib/notes": "1"}
    planned(pipeline, {**files, **dict.fromkeys(listed, "1")})
    pipeline.next_job()
    for name in (*listed, "../../README.md", "../../lib/notes"):
        pipeline.put(name, "2")
    said = pipeline.refused()
    assert all(f"{name} has changed" in said for name in listed)
    assert said.count("`reads` names it") == 3 and len(said.splitlines()) == 4
    pipeline.write(dict.fromkeys(listed, "1"))
    new = pipeline.put("../../lib/new.sh", "")
    assert "new.sh was not there at plan time" in pipeline.refused()
    new.unlink()
    pipeline.apply()


@only_terraform
def test_tracked_files_of_a_submodule(gate, pipeline):
    pipeline.put(gate.folder / "library/boot.tpl", "reviewed")
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "library"]):
        git(gate.folder / "library", *arguments)
    pipeline.write({"main.tf": TEMPLATE % "lower(var.path)" + 'variable "path" {}', BOOT: ""})
    pipeline.use_git()
    add = ["-c", "protocol.file.allow=always", "submodule", "-q", "add"]
    git(gate.checkout, *add, gate.folder / "library", "vendor")
    pipeline.plan(f"-var=path={BOOT}")
    pipeline.put("../../vendor/boot.tpl", "edited")
    assert "vendor/boot.tpl has changed" in pipeline.refused()


@only_terraform
def test_git_runs_no_command_of_the_checkouts(gate, pipeline):
    pipeline.use_git()
    git(gate.checkout, "config", "core.fsmonitor", f"touch {gate.folder}/ran #")
    pipeline.put("results.sarif", "")
    pipeline.plan()
    assert "results.sarif" in pipeline.seal()["body"]["other_files"], "git did answer"
    assert not (gate.folder / "ran").exists()


@only_terraform
def test_file_that_a_provider_reads(pipeline, providers):
    source = 'resource "local_file" "a" {\n source = "../../assets/my site.zip"\n filename = "x"\n}'
    planned(pipeline, {"main.tf": source}, untracked={"../../assets/my site.zip": "1"})
    pipeline.next_job()
    assert "my site.zip was there at plan time and is missing" in pipeline.refused()
    pipeline.put("../../assets/my site.zip", "2")
    assert "a resource or a file function reads it" in pipeline.refused()


@only_terraform
@pytest.mark.parametrize(
    "source",
    [
        '"../../my src"',
        'lower("../../MY SRC")',
        "terraform_data.a.output",
        'terraform_data.a.id == "" ? "" : "${path.module}/../../my src"',
    ],
)
def test_nothing_is_added_to_or_taken_from_a_folder_that_is_read(pipeline, providers, source):
    planned(pipeline, {"main.tf": ARCHIVE % source, "../../my src/a": "", "../../my src/b": ""})
    pipeline.next_job()
    added = pipeline.put("../../my src/deep/new", "")
    assert "my src/deep/new was not there at plan time" in pipeline.refused()
    added.unlink()
    (pipeline.cwd / "../../my src/b").unlink()
    assert "my src/b was there at plan time and is missing" in pipeline.refused()
    pipeline.put("../../my src/b", "")
    pipeline.put("../../beside", "")
    pipeline.apply()


@newest
def test_fileset_and_fileexists(pipeline):
    source = """output "o" {
      value = [fileset(path.module, "**/*.{json,yml}.in"), fileexists("../../switch")]
    }"""
    planned(pipeline, {"o.tf": source, "a.json.in": ""})
    for name in ("deep/b.yml.in", "../../switch"):
        pipeline.next_job()
        pipeline.put(name, "")
        assert f"{name} was not there at plan time" in pipeline.refused()
    pipeline.next_job()
    pipeline.put("notes", "which the pattern does not match")
    pipeline.apply()


@only_terraform
@pytest.mark.parametrize("lookalike", ["providers/x", "modules/modules.json"])
def test_only_the_data_folder_is_left_out_as_one(pipeline, lookalike):
    files = {"main.tf": SCRIPTED, "../../.ci/lib.sh": "1", f"../../.ci/{lookalike}": ""}
    planned(pipeline, {**files, lookalike: "the user's own"})
    pipeline.next_job()
    pipeline.put("../../.ci/lib.sh", "2")
    assert ".ci/lib.sh has changed" in pipeline.refused()
    pipeline.put("../../.ci/lib.sh", "1")
    pipeline.apply()


@only_terraform
def test_link_on_the_way_to_a_named_file(pipeline):
    pipeline.write({"main.tf": TEMPLATE % '"../../current/t"', "../../1/t": "", "../../2/t": "x"})
    (pipeline.checkout / "current").symlink_to("stable")
    (pipeline.checkout / "stable").symlink_to("1")
    pipeline.plan()
    (pipeline.checkout / "stable").unlink()
    (pipeline.checkout / "stable").symlink_to("2")
    assert "stable has changed" in pipeline.refused()


@only_terraform
@pytest.mark.parametrize("linked", [False, True], ids=["real", "linked"])
def test_absolute_path_leads_back_to_the_plans_checkout(gate, pipeline, linked):
    source = SCRIPTED.replace("deploy", "${var.here}/deploy") + 'variable "here" {}'
    first = gate.folder / "link" if linked else gate.checkout
    if linked:
        first.symlink_to(gate.checkout)
    planned(pipeline, {"main.tf": source}, f"-var=here={first}/envs/prod")
    pipeline.next_job()
    if linked:
        first.unlink()
        shutil.copytree(gate.checkout, first)
    (first / "envs/prod/deploy.sh").write_text("echo another branch")
    said = pipeline.refused()
    assert "deploy.sh has changed" in said and f"This is in {first}" in said
    (first / "envs/prod/deploy.sh").write_text("echo reviewed script\n")
    (first / "envs/prod/main.tf").write_text("# Terraform takes this from the plan")
    assert "reviewed script" in pipeline.apply()


@only_terraform
def test_absolute_folder_that_a_provider_reads(gate, pipeline, providers):
    files = {"main.tf": ARCHIVE % 'abspath("../../my src")', "../../my src/a": ""}
    planned(pipeline, files)
    pipeline.next_job()
    (gate.cwd / "deploy.sh").write_text("which nothing runs")
    (gate.checkout / "my src/new").touch()
    said = pipeline.refused()
    assert "my src/new was not there" in said and "deploy.sh" not in said


@only_terraform
def test_other_runners_checkout_is_free_without_an_absolute_path(gate, pipeline):
    planned(pipeline, {"main.tf": SCRIPTED})
    pipeline.next_job()
    (gate.cwd / "deploy.sh").write_text("echo another branch")
    assert "reviewed script" in pipeline.apply()


@newest
def test_comments_name_nothing(pipeline):
    comments = '# see ../.. and "../../README.md"\n/* file("../../README.md") */\n' + LATE
    in_json = json.dumps({"locals": {"//": "../../README.md", "a": 1}})
    files = {"main.tf": comments, "a.tf.json": in_json, "../../README.md": "1"}
    planned(pipeline, files, untracked={"../../build/stamp": "1"})
    pipeline.next_job()
    pipeline.put("../../README.md", "2")
    pipeline.put("../../build/stamp", "2")
    pipeline.apply()


@only_terraform
@pytest.mark.parametrize("source", [LATE, SCRIPTED, IN_FOLDER], ids=["no", "program", "computed"])
def test_untracked_file_in_the_terraform_folder(pipeline, source):
    planned(pipeline, {"main.tf": source, BOOT: ""}, untracked={"results.sarif": "1"})
    pipeline.next_job()
    report = pipeline.put("results.sarif", "2")
    assert "results.sarif has changed" in pipeline.refused()
    report.unlink()
    if source == LATE:
        pipeline.apply()
    else:
        assert "results.sarif was there at plan time and is missing" in pipeline.refused()


@only_terraform
def test_each_jobs_own_files(pipeline):
    own = ["kubeconfig", "../../kubeconfig.yaml", "../../.venv/a", "../dev/.terraform.lock.hcl"]
    others = ["../../build/tool", "../../kubeconfig.tracked", "../../kubeconfig.named"]
    files = {"main.tf": SCRIPTED + 'locals { a = "../../kubeconfig.named" }', others[1]: "1"}
    planned(pipeline, files, untracked=dict.fromkeys(own + others, "1"))
    pipeline.next_job()
    for name in own + others:
        pipeline.put(name, "2")
    said = pipeline.refused()
    assert all(f"{name} has changed" in said for name in others) and len(said.splitlines()) == 4


@only_terraform
def test_name_that_is_not_utf8(pipeline):
    name = os.fsdecode(b"caf\xe9\n.txt")
    planned(pipeline, {name: "1", r"caf\xe9\x0a.txt": "2"})
    pipeline.next_job()
    pipeline.put(name, "2")
    assert r"caf\xe9\x0a.txt has changed" in pipeline.refused()
    pipeline.put(name, "1")
    pipeline.apply()


@newest
def test_var_file_is_free_unless_a_variable_is_ephemeral(gate, pipeline):
    source = '# ephemeral\nlocals { ephemeral_storage = "key_provider" }\nvariable "v" {}'
    values = f"-var-file={pipeline.put(gate.folder / 'temp.tfvars', 'v = 1')}"
    pipeline.write({"v.tf": source, "e.tf": 'variable "e" {\n ephemeral = true\n default = 1\n}'})
    pipeline.plan(values)
    assert "-var-file may not name it" in pipeline.refused(values)
    pipeline.write({"e.tf": ""})
    pipeline.plan(values)
    pipeline.apply(values)


@only_terraform
def test_downloaded_modules_computed_path_stays_in_its_download(gate, pipeline):
    inner = TEMPLATE % 'lower("${path.module}/../SHARED/T")'
    pipeline.put(gate.folder / "remote/inner/main.tf", inner)
    pipeline.put(gate.folder / "remote/shared/t", "reviewed")
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "module"]):
        git(gate.folder / "remote", *arguments)
    call = f'module "far" {{ source = "git::file://{gate.folder}/remote//inner" }}'
    planned(pipeline, {"m.tf": call, "../../README.md": "1"})
    pipeline.next_job()
    pipeline.put("../../README.md", "2")
    pipeline.put(".terraform/modules/far/shared/t", "edited")
    said = pipeline.refused()
    assert "far/shared/t has changed" in said and "README" not in said


@only_terraform
@pytest.mark.parametrize(
    "name, planned_with, applied_with, status, words",
    [
        ("AWS_REGION", "eu-west-1", "eu-west-1", 0, None),
        ("AWS_REGION", "eu-west-1", "us-east-1", 1, "is not what it was"),
        ("AWS_REGION", "eu-west-1", "", 0, "is set only in the plan job"),
        ("GOOGLE_PROJECT", "", "acme-other", 0, "is set only in the apply job"),
        ("AWS_ENDPOINT_URL_IAM", "", "http://127.0.0.1:1", 1, "is set only in the apply job"),
        ("VAULT_ADDR", "http://127.0.0.1:1", "", 1, "is set only in the plan job"),
        ("EDITOR", "ed-at-plan", "ed-at-apply", 0, None),
    ],
)
def test_providers_variables(pipeline, name, planned_with, applied_with, status, words):
    pipeline.plan(env={name: planned_with})
    said = pipeline.run("apply", PLAN, env={name: applied_with}, status=status).stderr
    assert f"{name} {words}" in said if words else name not in said
    for value in filter(None, (planned_with, applied_with)):
        assert value not in said + (pipeline.cwd / SEAL).read_text()


@only_terraform
def test_first_of_two_variables_counts_even_if_empty(pipeline):
    address = "http://127.0.0.1:1"
    pipeline.plan(env={"VAULT_ADDR": address})
    twice = {"VAULT_ADDR": "", b"VAULT_ADDR": address}
    assert "VAULT_ADDR is set only in the plan job" in pipeline.refused(env=twice)


@only_terraform
def test_hashes_of_variables_are_salted(pipeline):
    hashes = set()
    for _ in range(2):
        pipeline.plan(env={"AWS_REGION": "eu-west-1"})
        hashes.add(pipeline.seal()["body"]["environment"]["variables"]["AWS_REGION"])
    assert len(hashes) == 2


@only_terraform
def test_variable_that_an_issue_plugin_sets_is_free(gate, pipeline):
    gate.stack(gate.probe("issue", options="set=env.VAULT_ADDR:http://127.0.0.1:1"))
    pipeline.plan(env={"VAULT_ADDR": "one"})
    pipeline.apply(env={"VAULT_ADDR": "two"})


@only_terraform
def test_plan_is_not_applied_to_another_vault(gate, pipeline, providers, vault):
    policy = 'resource "vault_policy" "a" {\n name = "sealed"\n policy = "# none"\n}'
    pipeline.write({"main.tf": policy})
    env = vault.variables
    pipeline.plan(env=env)
    with type(vault)(gate.environment) as second:
        assert "VAULT_ADDR is not what" in pipeline.refused(env=second.variables)
    assert "1 added" in pipeline.apply(env=env)
