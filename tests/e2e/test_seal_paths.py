"""Paths that are hard to follow, and files that look like a pipeline's leftovers."""

import json
import os

import pytest

from support.pipeline import MAIN, PLAN, SCRIPTED, git, newest, only_terraform, only_tofu

LATE = 'resource "terraform_data" "a" {\n input = "boot"\n}\n'
READ = "templatefile(%s, { id = terraform_data.a.id })"
OUTPUT = LATE + 'output "o" {\n value = %s\n}\n'
TEMPLATE = OUTPUT % READ
BOOT = "../../templates/boot.tpl"
IN_JSON = {
    "resource": {"terraform_data": {"a": {}}},
    "output": {"o": {"value": "${%s}" % READ % f'"{BOOT}"'}},
}
FROM_YAML = 'yamldecode(file("settings.yaml")).template'
REMOTE_STATE = """data "terraform_remote_state" "s" {
 backend = "local"
 config = { path = "base.tfstate" }
}"""


def each(name, items, path):
    return OUTPUT % f"[for {name} in {items} : {READ % path}]"


def edit_is_refused(pipeline, name, **more):
    pipeline.put(name, "edited")
    assert "has changed since the plan was sealed" in pipeline.refused(**more)
    pipeline.put(name, "reviewed")
    assert "reviewed" in pipeline.apply(**more) + pipeline.state.read_text()


WAYS = {
    "yaml": {
        "main.tf": TEMPLATE % f'"${{path.module}}/${{{FROM_YAML}}}"',
        "settings.yaml": f"template: {BOOT}\r\n",
    },
    "yaml files": {
        "main.tf": each("f", 'fileset("apps", "*")', '"apps/${yamldecode(file("apps/${f}")).t}"'),
        "apps/a.yaml": f"t: ../{BOOT}\n",
    },
    "json in a variable": {
        "main.tf": TEMPLATE % '"../../other/${jsondecode(var.v).t}"' + 'variable "v" {}',
        "terraform.tfvars.json": json.dumps({"v": '{"t":"../templates/boot.tpl"}'}),
        "../../other/x": "",
    },
    "data source": {
        "main.tf": TEMPLATE % '"./${data.terraform_remote_state.s.outputs.t}"' + REMOTE_STATE,
        "base.tfstate": json.dumps(
            {"version": 4, "outputs": {"t": {"value": BOOT, "type": "string"}}}
        ),
    },
    "same name from two folders": {
        "main.tf": each("t", '["../templates/boot.tpl"]', '"../../other/${t}"'),
        "../templates/boot.tpl": "",
        "../../other/x": "",
    },
    "absent folder": {"main.tf": TEMPLATE % f'"absent/../{BOOT}"'},
    "loop named path": {
        "main.tf": each("path", '[{ to = lower("../../TEMPLATES/BOOT.TPL") }]', "path.to")
    },
    "loop named var": {
        "main.tf": each("var", '[{ to = lower("../../TEMPLATES/BOOT.TPL") }]', "var.to")
        + 'variable "to" { default = "deploy.sh" }'
    },
    "template named .tf": {
        "main.tf": TEMPLATE % '"../../outer.tf"',
        "../../outer.tf": f'${{id == "" ? "" : file("{BOOT}")}}',
    },
    "provider, late": {
        "main.tf": OUTPUT % "data.local_file.f.content"
        + 'data "local_file" "f" {\n'
        + f' filename = "${{{FROM_YAML}}}/${{terraform_data.a.output}}.tpl"\n}}',
        "settings.yaml": "template: ../../templates",
    },
    "provider, iterator named var": {
        "main.tf": LATE
        + 'variable "value" { default = "deploy.sh" }\n'
        + 'data "archive_file" "f" {\n type = "zip"\n output_path = "f.zip"\n dynamic "source" {\n'
        + f' content {{\n filename = "f"\n content = {READ % "var.value"}\n}}\n'
        + ' for_each = [lower("../../TEMPLATES/BOOT.TPL")]\n iterator = var\n}\n}',
    },
    "json array": {"main.tf": "", "main.tf.json": json.dumps([IN_JSON])},
    "mark and crlf": {"main.tf": "\ufeff" + (TEMPLATE % f'"{BOOT}"').replace("\n", "\r\n")},
    "override": {
        "main.tf": TEMPLATE % "local.t" + 'locals { t = "deploy.sh" }',
        "a_override.tf": 'locals { t = lower("../../TEMPLATES/BOOT.TPL") }',
    },
}


@only_terraform
@pytest.mark.parametrize("way", WAYS)
def test_way_to_a_file(request, pipeline, way):
    if way.startswith("provider"):
        request.getfixturevalue("providers")
    pipeline.write({**WAYS[way], BOOT: "reviewed"})
    pipeline.use_git()
    pipeline.plan()
    pipeline.next_job()
    edit_is_refused(pipeline, BOOT)


@only_tofu
@pytest.mark.parametrize("source", [TEMPLATE % '"outer"', each("t", '["outer"]', "t")], ids="ab")
def test_templates_that_include_an_untracked_one(pipeline, source):
    outer = '\ufeff%{ if id != "" ~}\r\n${templatefile("../../in", {})}\r\n%{ endif }'
    pipeline.write({"main.tf": source, "outer": outer, "../../in": f'${{file("{BOOT}")}}'})
    pipeline.use_git()
    pipeline.put(BOOT, "reviewed")
    pipeline.plan()
    edit_is_refused(pipeline, BOOT)


CALL = f'${{file("{BOOT}")}}'
HIDDEN = {
    "template after a NUL": {"main.tf": TEMPLATE % '"outer"', "outer": "\0" + CALL},
    "JSON after a NUL": {
        "main.tf": "",
        "main.tf.json": json.dumps({**IN_JSON, "output": {"o": {"value": "\0" + CALL}}}),
    },
    "list after a NUL": {
        "main.tf": TEMPLATE % '"./${split("\\u0000", file("names"))[1]}"',
        "names": f"a\0{BOOT}",
    },
    "value after a NUL": {
        "main.tf": TEMPLATE % '"./${split("\\u0000", var.v)[1]}"' + 'variable "v" {}',
        "terraform.tfvars.json": json.dumps({"v": f"a\0{BOOT}"}),
    },
    "deep strings": {"main.tf": TEMPLATE % '"outer"', "outer": '${"' * 70 + CALL + '"}' * 70},
    "template that a template computes": {
        "main.tf": OUTPUT % 'templatefile("outer", { t = "inner" })',
        "outer": "${templatefile(t, {})}",
        "inner": CALL,
    },
}


@only_tofu
@pytest.mark.parametrize("way", HIDDEN)
def test_way_to_an_untracked_file(pipeline, way):
    pipeline.write(HIDDEN[way])
    pipeline.use_git()
    pipeline.put(BOOT, "reviewed")
    pipeline.plan()
    edit_is_refused(pipeline, BOOT)


@only_terraform
def test_absolute_path_that_the_state_escapes(gate, pipeline):
    first = pipeline.cwd = gate.folder / "r&d/envs/prod"
    (gate.folder / "r&d/.git").mkdir(parents=True)
    state = {"version": 4, "outputs": {"here": {"value": str(first), "type": "string"}}}
    source = SCRIPTED.replace("deploy", "${data.terraform_remote_state.s.outputs.here}/deploy")
    source = source.replace("sh $", "sh '$").replace(".sh", ".sh'") + REMOTE_STATE
    pipeline.write({**pipeline.committed, "main.tf": source, "base.tfstate": json.dumps(state)})
    pipeline.plan()
    pipeline.next_job()
    (first / "deploy.sh").write_text("echo another branch")
    assert "deploy.sh has changed" in pipeline.refused()


@newest
@pytest.mark.parametrize("default", ["", BOOT], ids=["empty", "path"])
def test_default_of_a_variable_is_no_computed_path(pipeline, default):
    source = OUTPUT % 'var.t == "" ? "" : file(var.t)' + 'variable "t" { default = "%s" }' % default
    pipeline.write({"main.tf": source, BOOT: "", "../../README.md": "1"})
    pipeline.use_git()
    pipeline.put("results.sarif", "")
    pipeline.plan()
    pipeline.next_job()
    pipeline.put("../../README.md", "2")
    pipeline.put("notes", "")
    pipeline.apply()


@only_terraform
def test_terraform_folder_that_is_reached_by_a_link(gate, pipeline):
    pipeline.write({"main.tf": TEMPLATE % 'abspath("../t")', "../../x/t": "reviewed", "../t": ""})
    (gate.checkout / "x/prod").symlink_to("../envs/prod")
    env = {"PWD": str(gate.checkout / "x/prod")}
    pipeline.plan(env=env)
    edit_is_refused(pipeline, "../../x/t", env=env)


@only_terraform
def test_data_folder_that_is_named_like_configuration(pipeline):
    env = {"TF_DATA_DIR": ".tf/prod"}
    pipeline.plan(env=env)
    pipeline.apply(env=env)


@newest
def test_dots_after_a_link_lead_back_to_the_links_folder(pipeline):
    pipeline.write({"main.tf": TEMPLATE % '"../../link/../t"', "../../t": "reviewed"})
    pipeline.write({"../../a/b/x": "", "../../a/t": "where the kernel would go"})
    (pipeline.checkout / "link").symlink_to("a/b")
    pipeline.plan()
    edit_is_refused(pipeline, "../../t")


@only_terraform
def test_name_that_terraform_normalizes(pipeline):
    name = "../../t/caf\u00e9"
    pipeline.write({"main.tf": TEMPLATE % '"../../t/cafe\u0301"', name: "reviewed"})
    pipeline.plan()
    edit_is_refused(pipeline, name)


@only_terraform
def test_path_from_the_home_folder(gate, pipeline):
    path = os.path.relpath(pipeline.cwd / BOOT, gate.environment["HOME"])
    pipeline.write({"main.tf": TEMPLATE % f'"~/{path}"', BOOT: "reviewed"})
    pipeline.plan()
    edit_is_refused(pipeline, BOOT)


@only_terraform
def test_path_from_a_file_for_a_downloaded_module(gate, pipeline):
    pipeline.put(gate.folder / "remote/main.tf", TEMPLATE % "var.in.t" + 'variable "in" {}')
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "module"]):
        git(gate.folder / "remote", *arguments)
    call = f'module "m" {{\n source = "git::file://{gate.folder}/remote"\n'
    call += f' in = {{ t = {FROM_YAML} }}\n}}\noutput "o" {{ value = module.m.o }}'
    pipeline.write({"main.tf": call, "settings.yaml": f"template: {BOOT}", BOOT: "reviewed"})
    pipeline.plan()
    edit_is_refused(pipeline, BOOT)


@only_terraform
def test_dots_in_a_file_are_free_without_a_computed_path(pipeline):
    source = OUTPUT % '[upper(file("a.sh")), yamldecode(file("a.yaml"))]'
    files = {"main.tf": source, "a.sh": "cat ../../README.md", "a.yaml": "# ../../README.md\na: 1"}
    comment = json.dumps({"//": {"metadata": "../../README.md"}})
    pipeline.write({**files, "a.tf.json": comment, "../../README.md": "1"})
    pipeline.plan()
    pipeline.put("../../README.md", "2")
    pipeline.apply()


@only_terraform
@pytest.mark.parametrize(
    "name, state",
    [
        ("../../config/plan.json", "no git"),
        ("../../config/plan.json", "tracked"),
        ("plan.json", "tracked"),
        ("../../config/sample.log", "tracked"),
    ],
)
def test_input_that_is_named_like_a_leftover(pipeline, name, state):
    pipeline.write({"main.tf": SCRIPTED, "deploy.sh": f"cat {name}", name: "reviewed"})
    if state == "tracked":
        pipeline.use_git()
    pipeline.plan()
    edit_is_refused(pipeline, name)


@only_terraform
def test_template_that_is_named_like_a_jobs_own_file(pipeline):
    source = TEMPLATE % '"templates/${lower("KUBECONFIG")}.tpl"'
    pipeline.write({"main.tf": source, "templates/kubeconfig.tpl": "reviewed"})
    pipeline.plan()
    edit_is_refused(pipeline, "templates/kubeconfig.tpl")


@only_terraform
def test_leftovers_of_other_root_modules(pipeline):
    pipeline.write({"main.tf": SCRIPTED, "../dev/main.tf": "", "examples/a/main.tf": ""})
    pipeline.use_git()
    names = ["../dev/plan.txt", "../../plan.txt", "examples/a/.terraform.lock.hcl", "../../a.log"]
    for name in names:
        pipeline.put(name, "1")
    pipeline.plan()
    pipeline.next_job()
    for name in names:
        pipeline.put(name, "2")
    pipeline.apply()


@only_terraform
@pytest.mark.parametrize(
    "pattern, matched",
    [
        ("*.{yml,y{a,b}ml}", "new.yaml"),
        ("app-*", "app-new"),
        ("**/app?.[a-c]", "deep/app1.b"),
        ("{a,b}/y.in", "b/y.in"),
        ("../*/a[0-9].in", "../b/a1.in"),
    ],
)
def test_fileset_closes_only_what_it_may_match(pipeline, pattern, matched):
    pipeline.write({"main.tf": OUTPUT % f'fileset(path.module, "{pattern}")'})
    pipeline.use_git()
    pipeline.put("results.sarif", "")
    pipeline.plan()
    pipeline.next_job()
    added = pipeline.put(matched, "")
    assert f"{matched} was not there at plan time" in pipeline.refused()
    added.unlink()
    pipeline.put("notes", "")
    pipeline.apply()


@only_terraform
def test_git_worktree(gate, pipeline):
    pipeline.write({"main.tf": TEMPLATE % f'"{BOOT}"', BOOT: "reviewed"})
    pipeline.use_git()
    git(gate.checkout, "commit", "-qm", "all")
    git(gate.checkout, "worktree", "add", "-q", gate.folder / "tree")
    pipeline.cwd = gate.folder / "tree/envs/prod"
    pipeline.put("results.sarif", "")
    pipeline.plan()
    assert "results.sarif" in pipeline.seal()["body"]["other_files"], "git did answer"
    edit_is_refused(pipeline, BOOT)


@newest
def test_default_of_a_variable_gives_way_to_a_value(pipeline):
    source = TEMPLATE % '"../../templates/${var.n}"' + 'variable "n" { default = "other" }'
    pipeline.write({"main.tf": source, "a.auto.tfvars": "n = 1", "../../templates/1": "reviewed"})
    pipeline.plan()
    edit_is_refused(pipeline, "../../templates/1")


@newest
def test_default_of_a_variable_cannot_be_replaced_at_apply(gate, pipeline):
    source = TEMPLATE % "var.t" + 'variable "t" { default = "%s" }' % BOOT
    pipeline.write({"main.tf": source, BOOT: "reviewed", "../../other": "edited"})
    pipeline.plan()
    values = pipeline.put(gate.folder / "late.tfvars", 't = "../../other"')
    arguments = ["apply", f"-var-file={values}", PLAN]
    done = gate.run(pipeline.product, *arguments, job=MAIN, cwd=pipeline.cwd)
    assert "edited" not in done.stdout and (done.returncode == 1 or "reviewed" in done.stdout)


@only_terraform
@pytest.mark.parametrize("way", ["yaml", "program"])
def test_released_seal_lacks_files_that_are_sealed_now(gate, released_gate, pipeline, way):
    files = {"main.tf": SCRIPTED, "../../a.log": "", "../../config/plan.json": ""}
    pipeline.write({**WAYS.get(way, files), BOOT: ""})
    pipeline.use_git()
    pipeline.gate = released_gate
    pipeline.plan()
    pipeline.gate = gate
    pipeline.next_job()
    assert "1 added" in pipeline.apply()
