"""Which target a folder is, and what its backend may say."""

import base64
import hashlib
import json
import shutil

import pytest

from support.gate import PINS, RULES

ROLE = "arn:aws:iam::1:role/state"
S3 = "backend s3 bucket=state,spare key=net/*.tfstate"


def declare(gate, allow="*", **targets):
    """Each target's plan role is its own name, unless its lines give another."""
    rules = PINS + f"allow plan direct-apply surgery on {allow} {{\n"
    rules += "event push\nbranch main\nenvironment prod\n}\n"
    for name, lines in targets.items():
        role = "" if "plan-role" in lines else f"plan-role lender {name}"
        role += "\napply-role lender applier" + ("" if "backend" in lines else "\nbackend any")
        rules += f"target {name} {{\nrepository acme/network\n{role}\n{lines}\n}}\n"
    gate.write("rules", rules)


def target_of(gate, *arguments, **more):
    gate.recorded(*arguments, **more)
    return gate.records()[-1]["target"]


@pytest.fixture(autouse=True)
def recorder(gate):
    gate.install_recorder()


def test_by_directory(gate):
    declare(gate, root="directory .", prod="directory ./envs/prod/", apps="directory x apps/*")
    unit = gate.checkout / "apps/web"
    name = base64.urlsafe_b64encode(hashlib.sha1(bytes(unit)).digest()).decode().rstrip("=")
    cache = unit / ".terragrunt-cache" / name / "source"
    (cache / ".git").mkdir(parents=True)
    (cache / ".terragrunt-source-version").touch()
    (gate.checkout / "x").symlink_to("envs/prod")
    assert target_of(gate, "plan") == "prod"
    assert target_of(gate, "-chdir=../..", "plan") == "root"
    assert target_of(gate, "-chdir=x", "plan", cwd=gate.checkout) == "prod"
    assert target_of(gate, "plan", cwd=cache) == "apps"
    said = gate.refused("-chdir=..", "plan")
    assert 'none fits the directory "envs"' in said and "needs the directory x or apps/*" in said


@pytest.mark.parametrize("variable", ["GITHUB_WORKSPACE", "CI_PROJECT_DIR"])
def test_checkout_without_git(gate, variable):
    shutil.rmtree(gate.checkout / ".git")
    assert "none fits" in gate.refused("plan")
    assert target_of(gate, "plan", env={variable: str(gate.checkout)}) == "prod"


def test_by_workspace(gate):
    declare(gate, main="", blue="workspace blue", review="workspace pr-*")
    assert target_of(gate, "plan") == target_of(gate, "init") == "main"
    (gate.cwd / "data").mkdir()
    (gate.cwd / "data/environment").write_text("blue\n")
    env = {"TF_DATA_DIR": "data"}
    assert target_of(gate, "plan", env=env) == "blue"
    assert target_of(gate, "plan", env={**env, "TF_WORKSPACE": "pr-7"}) == "review"
    assert target_of(gate, "workspace", "new", "pr-8", env=env) == "review"
    assert "needs the workspace blue" in gate.refused("plan", env={"TF_WORKSPACE": "green"})


def test_init_ignores_the_workspace_when_the_plan_role_is_shared(gate):
    shared = "plan-role lender shared\nworkspace "
    declare(gate, allow="green", blue=shared + "blue", green=shared + "green")
    assert target_of(gate, "init") == "green"
    assert "none fits" in gate.refused("plan")
    declare(gate, blue="workspace blue", green="workspace green")
    assert "set RUNNERGATE_TARGET" in gate.refused("init")


def test_variable_only_chooses_among_matches(gate):
    declare(gate, a="", b="", elsewhere="directory other")
    said = gate.refused("plan")
    assert "2 fit the directory" in said and said.count("fits") == 2
    assert target_of(gate, "plan", env={"RUNNERGATE_TARGET": "b"}) == "b"
    assert "does not fit" in gate.refused("plan", env={"RUNNERGATE_TARGET": "elsewhere"})


def test_by_backend(gate):
    declare(gate, dev="backend s3 key=dev", prod="backend s3 key=prod")
    (gate.cwd / "prod.hcl").write_text('# prod\nkey = "prod"\n')
    assert target_of(gate, "init", "-backend-config", "key=dev") == "dev"
    gate.record_backend("s3", key="dev", access_key=None)
    assert target_of(gate, "plan") == target_of(gate, "apply") == "dev"
    assert target_of(gate, "init", "-reconfigure", "-backend-config=prod.hcl") == "prod"


@pytest.mark.parametrize("command", ["apply", "state rm a.b"])
@pytest.mark.parametrize(
    "kind, config, message",
    [
        ("s3", {"bucket": "spare", "key": "net/a.tfstate"}, None),
        ("s3", {"bucket": "evil", "key": "net/a.tfstate"}, "needs bucket=state,spare, and the"),
        ("s3", {"bucket": "state"}, "which the backend does not set"),
        ("gcs", {"bucket": "state"}, "needs the s3 backend, and the folder's backend is gcs"),
        (None, {}, "without init, the folder's backend is local"),
        ("s3", {"bucket": "state", "key": "net/.tfstate", "secret_key": "x"}, "a credential"),
        ("s3", {"bucket": "state", "assume_role": {"role_arn": ROLE}}, "does not name the role"),
    ],
)
def test_apply_role_needs_the_targets_backend(gate, command, kind, config, message):
    declare(gate, prod=S3)
    if kind:
        gate.record_backend(kind, **config)
    if message:
        assert message in gate.refused(*command.split())
    else:
        assert target_of(gate, *command.split()) == "prod"


def test_variables_and_flags_that_move_the_backend(gate):
    assert "needs path=" not in gate.recorded("apply", "-state=other").stderr
    declare(gate, prod="backend local path=terraform.tfstate")
    assert target_of(gate, "apply") == "prod"
    assert '-state has "other"' in gate.refused("apply", "-state=other")
    declare(gate, prod="backend http address=https://state.example/prod")
    gate.record_backend("http", address=None)
    assert target_of(gate, "apply", env={"TF_HTTP_ADDRESS": "https://state.example/prod"}) == "prod"
    for command in ("init", "plan", "apply"):
        said = gate.refused(command, env={"TF_HTTP_ADDRESS": "https://state.example/dev"})
        assert 'TF_HTTP_ADDRESS has "https://state.example/dev"' in said
    for url in ("a:hunter2@b/", "hunter2@b/", "a:hunter2/x@b/", "b/?token=hunter2", "b/?k=hunter2"):
        assert "hunter2" not in gate.refused("plan", env={"TF_HTTP_ADDRESS": f"https://{url}"})


@pytest.mark.parametrize(
    "record", ["{", '{"backend": {"type": "local"}, "Backend": {"type": "s3"}}']
)
def test_record_that_terraform_could_read_differently(gate, record):
    gate.record_backend("local")
    (gate.cwd / ".terraform/terraform.tfstate").write_text(record)
    assert "run init again" in gate.refused("apply")


@pytest.mark.parametrize(
    "argument, content",
    [
        ("secret_key=hunter2", None),
        (" access_key =hunter2", None),
        ("password=hunter2", None),
        ('credentials={"private_key": "hunter2"}', None),
        ("conn_str=postgres://user:hunter2@db/state", None),
        ('assume_role_with_web_identity={web_identity_token="hunter2"}', None),
        ('assume_role=({role_arn="hunter2"})', None),
        ("a.tfbackend", 'bucket = "state" /* */ token = "hunter2"'),
        ("a.tfbackend", "sas_token = <<E\nhunter2\nE\n"),
        ("a.tfbackend", 'bucket = "${"hunter2"}"'),
        ("a.json", json.dumps({"client_secret": "hunter2"})),
        ("a.tfbackend", 'assume_role_with_web_identity = {"web_identity_\\u0074oken": "hunter2"}'),
        ("absent", None),
        ("sas_token:hunter2", None),
        ("sas_token:hunter2==", None),
        ("sas_token:sv=1&sig=hunter2", None),
        ("password hunter2=x", None),
        ("hunter2" * 50, None),
    ],
)
def test_credentials_in_backend_config(gate, argument, content):
    if content:
        (gate.cwd / argument).write_text(content)
    said = gate.refused("init", f"-backend-config={argument}")
    assert "credential" in said and "hunter2" not in said + gate.log.read_text()
    assert gate.records()[0]["decision"] == "deny"


@pytest.mark.parametrize(
    "backend, variable, value",
    [
        ("http address", "TF_HTTP_ADDRESS", "u:hunter2@host"),
        ("http address", "TF_HTTP_ADDRESS", "https//u:hunter2@host/"),
        ("http address", "TF_HTTP_ADDRESS", "https:/hunter2@host/"),
        ("http address", "TF_HTTP_ADDRESS", "https://u:hunter2/state"),
        ("http address", "TF_HTTP_ADDRESS", "hunter2"),
        ("http lock_address", "TF_HTTP_LOCK_ADDRESS", "host/state?key=hunter2"),
        ("consul address", "CONSUL_HTTP_ADDR", "hunter2@host:8500"),
        ("s3 endpoints.s3", "AWS_ENDPOINT_URL", "id:hunter2"),
        ("pg conn_str", "PG_CONN_STR", "host=db pasword=hunter2"),
        ("http address", None, "address=u:hunter2@host"),
        ("s3 key", None, "key=prod secret_key=hunter2"),
    ],
)
def test_value_that_cannot_be_parsed_is_not_repeated(gate, backend, variable, value):
    declare(gate, prod=f"backend {backend}=wanted")
    arguments, env = ([], {variable: value}) if variable else ([f"-backend-config={value}"], {})
    said = gate.refused("init", *arguments, env=env)
    assert 'has "(hidden)"' in said and "hunter2" not in said + gate.log.read_text()


@pytest.mark.parametrize("value", ["host", "host:8500", "http://[::1]:1/env=a", "unix:///run/a"])
def test_address_that_can_be_parsed_is_shown(gate, value):
    declare(gate, prod="backend consul address=wanted")
    assert f'has "{value}"' in gate.refused("init", env={"CONSUL_HTTP_ADDR": value})


@pytest.mark.parametrize("argument", [f"role_arn={ROLE}", f'assume_role={{role_arn="{ROLE}"}}'])
def test_role_in_backend_config_must_be_named(gate, argument):
    arguments = ["init", f"-backend-config={argument}"]
    declare(gate, prod=S3)
    assert "does not name the role_arn" in gate.refused(*arguments)
    declare(gate, prod=f"{S3} role_arn={ROLE}-other")
    assert "needs role_arn=" in gate.refused(*arguments)
    for key in ("role_arn", "assume_role.role_arn"):
        declare(gate, prod=f"{S3} {key}={ROLE}")
        assert target_of(gate, *arguments) == "prod"


def test_migration_is_checked_against_where_it_writes(gate):
    declare(gate, prod=S3)
    block = 'terraform {\n  backend "s3" {\n    bucket = "state"\n    key = "%s"\n  }\n}\n'
    (gate.cwd / "main.tf").write_text(block % "net/a.tfstate")
    assert target_of(gate, "init", "-migrate-state") == "prod"
    gate.record_backend("s3", bucket="state", key="net/a.tfstate")
    (gate.cwd / "main.tf").write_text(block % "other")
    assert 'the new backend has "other"' in gate.refused("init", "-force-copy")
    assert target_of(gate, "init", "-force-copy", "-backend-config=key=net/b.tfstate") == "prod"
    (gate.cwd / "main.tf").write_text(block % "net/a.tfstate")
    (gate.cwd / "second.tf").write_text(block % "net/b.tfstate")
    assert "more than one backend block" in gate.refused("init", "-force-copy")


TAKEN_AWAY = {
    "empty": ("key", ["key="]),
    "empty, after a value": ("key", ["key=a", "key="]),
    "null": ("key", ["null.hcl"]),
    "null in JSON": ("key", ["null.json"]),
    "other object": ("endpoints.s3", ['endpoints={iam="a"}']),
    "empty object, after a value": ("endpoints.s3", ['endpoints={s3="a"}', "endpoints={}"]),
}


@pytest.mark.parametrize("key, configs", TAKEN_AWAY.values(), ids=TAKEN_AWAY)
def test_setting_that_backend_config_takes_away_is_not_set(gate, key, configs):
    declare(gate, prod="backend s3 key=a endpoints.s3=a")
    block = 'terraform {\nbackend "s3" {\nkey = "a"\nendpoints = { s3 = "a" }\n}\n}\n'
    (gate.cwd / "main.tf").write_text(block)
    (gate.cwd / "null.hcl").write_text("key = null")
    (gate.cwd / "null.json").write_text('{"key": null}')
    arguments = ["init", "-force-copy", *(f"-backend-config={config}" for config in configs)]
    assert f"needs {key}=a, which the backend does not set" in gate.refused(*arguments)
    again = ["-backend-config=key=a", '-backend-config=endpoints={s3="a"}']
    assert target_of(gate, *arguments, *again) == "prod"


@pytest.mark.parametrize(
    "kind, wanted, body, config",
    [
        ("local", "path=a", 'path = "b"', "path=a"),
        ("s3", "role_arn=a", 'assume_role = { role_arn = "b" }', 'assume_role={role_arn="a"}'),
    ],
)
def test_backend_config_replaces_the_blocks_setting(gate, kind, wanted, body, config):
    declare(gate, prod=f"backend {kind} {wanted}")
    (gate.cwd / "main.tf").write_text('terraform {\nbackend "%s" {\n%s\n}\n}\n' % (kind, body))
    assert target_of(gate, "init", "-force-copy", f"-backend-config={config}") == "prod"


@pytest.mark.parametrize(
    "content, message",
    [
        ('{"terraform": {"backend": {"s3": {"key": "net/${a}.tfstate"}}}}', "more than literals"),
        ('{"terraform": {"backend": {"s3": {"key": "net/.tfstate\\u0000"}}}}', "than literals"),
        ('{"terraform": {"backend": {"s3": [{}, {}]}}}', "more than one backend block"),
        ('{"terraform": {"backend": {"s3": {}}}, "terraform": {}}', "duplicate key"),
        ('{"terraform": {"state_store": {"a_b": {}}}}', "it is a state_store"),
    ],
)
def test_migration_to_a_backend_that_is_not_certain(gate, content, message):
    declare(gate, prod=S3)
    (gate.cwd / "override.tf.json").write_text(content)
    assert message in gate.refused("init", "-force-copy")


def test_target_with_only_the_other_role_does_not_fall_back_on_the_machines(gate):
    gate.write("rules", RULES.replace("plan-role   lender planner", ""))
    assert "has roles, but no plan-role" in gate.refused("plan")
