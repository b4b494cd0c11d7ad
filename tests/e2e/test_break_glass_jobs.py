"""What an approval of surgery covers from one job to the next, with the real programs."""

import json

import pytest
from test_break_glass import GATE, REMOVE, Surgeon, surgeon  # noqa: F401
from test_minio import KEY, cloud  # noqa: F401

from support import minio
from support.pipeline import every_version, git, newest, only_terraform

LOCK = ".terraform.lock.hcl"
IMPORT = ("import", "module.local.random_id.a", "p-9hUg")
TAINT = ("taint", "terraform_data.a")
RANDOM = 'resource "random_id" "a" {\n  byte_length = 4\n}\n'
CHECK = """
check "c%d" {
  assert {
    condition     = terraform_data.a.id != ""
    error_message = "no"
  }
}
"""


class Run:
    """Each job has a fresh checkout, gets the requests, and runs its own init."""

    def __init__(self, pipeline):
        self.pipeline = pipeline
        self.surgeon = Surgeon(pipeline.gate)
        self.env = {}

    def next_job(self, *options, **env):
        pipeline = self.pipeline
        requests = {path.name: path.read_bytes() for path in pipeline.cwd.glob("*.request")}
        pipeline.jobs += 1
        pipeline.checkout = pipeline.gate.folder / f"job {pipeline.jobs}"
        pipeline.cwd = pipeline.gate.cwd = pipeline.checkout / "envs/prod"
        (pipeline.checkout / ".git").mkdir(parents=True)
        for name, content in {**pipeline.committed, **requests}.items():
            pipeline.put(name, content)
        if pipeline.in_git:
            pipeline.use_git()
        self.env |= env
        pipeline.run("init", *options, env=self.env)

    def approve(self, *call):
        self.request = self.surgeon.ask(
            *call, product=self.pipeline.product, cwd=self.pipeline.cwd, env=self.env
        )
        self.env |= self.surgeon.approve()

    def allowed(self, *call, **more):
        return self.pipeline.run(*call, env=self.env, **more)

    def differs(self, *call):
        """Returns the parts in which the call is not the one that was approved."""
        said = self.pipeline.run(*call, env=self.env, status=1).stderr
        assert "denied: surgery" in said and "requested" in said
        for path in self.pipeline.cwd.glob("*.request"):
            if path.name != self.surgeon.path.name:
                path.unlink()
        return said.partition("it differs in ")[2].splitlines()[0].split(", ")


@pytest.fixture
def run(pipeline):
    return Run(pipeline)


@pytest.fixture
def modules(gate, pipeline, providers):
    """A local module with a provider, and a module in a subfolder of a download."""
    remote = gate.folder / "remote"
    (remote / "sub").mkdir(parents=True)
    (remote / "sub/main.tf").write_text('module "inner" {\n  source = "../inner"\n}\n')
    (remote / "inner").mkdir()
    for name in ("inner/main.tf", "tool.sh"):
        (remote / name).write_text("# reviewed\n")
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "first"]):
        git(remote, *command)
    calls = {"local": "../../modules/a", "far": f"git::file://{remote}//sub"}
    main = "".join(f'module "{key}" {{\n  source = "{at}"\n}}\n' for key, at in calls.items())
    pipeline.write({"main.tf": main, "../../modules/a/main.tf": RANDOM})
    pipeline.write({"../../modules/a/query.sh": "# reviewed\n", "../../tools/x.sh": "# reviewed\n"})


@newest
@pytest.mark.parametrize("in_git, locked", [(True, True), (True, False), (False, False)])
def test_each_job_runs_its_own_init(gate, pipeline, modules, run, in_git, locked):
    if locked:
        pipeline.run("init")
        pipeline.write({LOCK: (pipeline.cwd / LOCK).read_text()})
    pipeline.in_git = in_git
    pipeline.edit_rules("same files", "sealed-by acme/network/.github/workflows/ci.yml@*")
    run.next_job()
    pipeline.put("first.log", "first")
    run.approve(*IMPORT)
    assert [each["name"] for each in run.request["files"]] == [LOCK]
    run.next_job(TF_DATA_DIR=str(gate.folder / "data of the second job"))
    for name in ["kubeconfig", "second.log"] + in_git * ["notes.txt", "../../artifact.zip"]:
        pipeline.put(name, "second")
    run.allowed(*IMPORT)
    assert "random_id" in pipeline.state.read_text()


@newest
def test_an_approval_fits_no_other_code(gate, pipeline, modules, run):
    pipeline.in_git = True
    pipeline.write({"../../stamp": "1"})
    pipeline.edit_rules("ignore stamp", "reads fetched/*")
    run.next_job()
    run.approve(*IMPORT)
    run.next_job()
    manifest = ".terraform/modules/modules.json"
    records = (pipeline.cwd / manifest).read_text()
    for name, text, parts in [
        ("../../modules/a/main.tf", RANDOM + "# new\n", ["configuration", "checkout"]),
        ("../../modules/a/query.sh", "# new\n", ["configuration", "checkout"]),
        ("../../modules/a/override.tf", "# new\n", ["configuration"]),
        ("../../tools/x.sh", "# new\n", ["checkout"]),
        ("fetched/x.sh", "# new\n", ["configuration"]),
        (".terraform/modules/far/inner/main.tf", "# new\n", ["configuration"]),
        (".terraform/modules/far/tool.sh", "# new\n", ["configuration"]),
        (manifest, records.replace("../../modules/a\"}", "../../tools\"}"), ["configuration"]),
        (LOCK, (pipeline.cwd / LOCK).read_text() + "# new\n", ["files"]),
        ("terraform-provisioner-local-exec", "# new\n", ["files"]),
    ]:
        path = pipeline.cwd / name
        before = path.read_bytes() if path.exists() else None
        pipeline.put(name, text)
        assert run.differs(*IMPORT) == parts, name
        path.unlink() if before is None else path.write_bytes(before)
    assert not pipeline.state.exists()
    pipeline.put("../../stamp", "2")
    run.allowed(*IMPORT)


@newest
def test_a_provider_is_the_one_in_the_lock_file(gate, pipeline, providers, run):
    pipeline.write({"main.tf": RANDOM})
    call = ("import", "random_id.a", "p-9hUg")
    run.next_job()
    run.approve(*call)
    (package,) = (gate.folder / "mirror").glob("*/hashicorp/random/*/*")
    (package / "README").write_text("another package of this version")
    run.allowed(*call, status=1)
    run.next_job()
    assert "files" in run.differs(*call)
    assert not pipeline.state.exists()


@every_version
def test_an_approval_does_not_serve_again(gate, pipeline, run):
    pipeline.write({"checks.tf": "".join(CHECK % number for number in range(20))})
    pipeline.run("init")
    pipeline.run("apply", "-auto-approve")
    state = json.loads(pipeline.state.read_text())
    run.approve(*TAINT)
    assert f"at serial {state['serial']} of lineage {state['lineage']}" in run.surgeon.done.stderr
    assert [(each["action"], each["role"]) for each in gate.records()[-2:]] == [
        ("read", "plan"),
        ("surgery", None),
    ]
    run.next_job()
    run.allowed(*TAINT)
    assert run.differs(*TAINT) == ["state"]
    pipeline.run("apply", "-auto-approve")
    run.next_job()
    assert run.differs(*TAINT) == ["state"]
    assert "tainted" not in pipeline.state.read_text()


@newest
def test_an_approval_does_not_serve_when_the_serial_comes_round_again(pipeline, run):
    pipeline.run("init")
    pipeline.run("apply", "-auto-approve")
    run.approve(*TAINT)
    state = json.loads(pipeline.state.read_text())
    state["resources"][0]["instances"][0]["attributes"]["id"] = "another"
    pipeline.state.write_text(json.dumps(state))
    assert run.differs(*TAINT) == ["state"]


@newest
def test_a_state_without_a_lineage_is_a_state(pipeline, run):
    """As one that was repaired by hand. The local backend never gives it one."""
    pipeline.run("init")
    pipeline.run("apply", "-auto-approve")
    state = json.loads(pipeline.state.read_text())
    del state["lineage"]
    pipeline.state.write_text(json.dumps(state))
    run.approve(*TAINT)
    assert f"at serial {state['serial']} of lineage (none)" in run.surgeon.done.stderr
    run.allowed(*TAINT)
    assert run.differs(*TAINT) == ["state"]


@newest
@pytest.mark.parametrize("workspace", ["default", "blue"])
def test_a_lost_state_is_pushed_once(gate, pipeline, cloud, workspace):  # noqa: F811
    """To read a workspace that is gone, the backend would create it, and the plan role may not."""
    stack = (gate.config / "stack").read_text()
    run = Run(pipeline)
    gate.write("stack", f"{stack}{GATE}\n")
    warned_of = minio.backend(KEY).replace("use_path_style", "force_path_style")
    pipeline.write({"backend.tf": warned_of})
    pipeline.run("init")
    pipeline.run("apply", "-auto-approve")
    copy = gate.folder / "copy.tfstate"
    copy.write_text(json.dumps(cloud.state(KEY)))
    cloud.administer("DELETE", f"/tfstate/{KEY}")
    call = ("state", "push", "-force", copy)
    pipeline.edit_rules("workspace *")

    def next_job():
        run.next_job(TF_WORKSPACE="default")
        run.env["TF_WORKSPACE"] = workspace

    next_job()
    run.approve(*call)
    assert "Only while there is no state" in run.surgeon.done.stderr
    next_job()
    run.allowed(*call)
    assert run.differs(*call) == ["state"]


@newest
def test_a_workspace_that_was_made_anew_is_not_deleted_again(gate, pipeline, run):
    def create():
        pipeline.bare("workspace", "new", "blue")
        pipeline.bare("apply", "-auto-approve")
        pipeline.bare("workspace", "select", "default")

    pipeline.edit_rules("workspace *")
    pipeline.run("init")
    call = ("workspace", "delete", "-force", "blue")
    create()
    run.approve(*call)
    run.allowed(*call)
    assert run.differs(*call) == ["state"]
    assert "blue" not in pipeline.bare("workspace", "list")
    create()
    assert run.differs(*call) == ["state"]


@every_version
def test_the_state_is_read_with_the_variables_that_it_needs(request, pipeline, run):
    version = request.node.callspec.params["product"]
    constant = "const = true" if version == "terraform-newest" else ""
    source = '"./m"' if version == "terraform-1.9.8" else "var.source_"
    main = f'variable "source_" {{\n{constant}\n}}\nmodule "m" {{\n  source = {source}\n}}\n'
    pipeline.write({"main.tf": main, "m/main.tf": 'resource "terraform_data" "a" {}\n'})
    call = ("import", "-var=source_=./m", "module.m.terraform_data.a", "id")
    run.next_job(call[1])
    run.approve(*call)
    run.allowed(*call)
    assert run.differs(*call) == ["state"]


@only_terraform
def test_a_large_state_is_read(pipeline, run):
    outputs = {"large": {"type": "string", "value": "x" * (20 << 20)}}
    state = {"version": 4, "serial": 3, "lineage": "large", "outputs": outputs, "resources": []}
    pipeline.run("init")
    pipeline.state.write_text(json.dumps(state))
    run.approve(*TAINT)
    assert "at serial 3 of lineage large" in run.surgeon.done.stderr


@pytest.mark.parametrize(
    "env, complaint",
    [
        ({"RECORDER_STATE": "CANARY"}, "printed no lineage and serial"),
        ({"RECORDER_STATE": '{"lineage": "CANARY", "outputs": {}}'}, "no lineage and serial"),
        ({"RECORDER_STATUS": "1"}, "`state pull` failed"),
    ],
)
def test_a_state_that_cannot_be_read_gets_no_request(gate, surgeon, env, complaint):  # noqa: F811
    del gate.environment["RECORDER_STATE"]
    said = gate.refused(*REMOVE, env=env)
    assert complaint in said and "requested" not in said and "CANARY" not in said
    assert surgeon.ask("force-unlock", "-force", "1", env=env)["state"] is None


@pytest.mark.parametrize("text", ["{", "{}", '{"Modules": [{"Key": "a"}]}'])
def test_a_damaged_list_of_modules_gets_no_request(gate, surgeon, text):  # noqa: F811
    (gate.cwd / ".terraform/modules").mkdir()
    (gate.cwd / ".terraform/modules/modules.json").write_text(text)
    said = gate.refused(*REMOVE)
    assert "modules.json is damaged" in said and "requested" not in said
