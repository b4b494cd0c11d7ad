"""The configuration as Kubernetes mounts a ConfigMap: links into a folder that is swapped."""

import ctypes
import os
import pathlib
import select
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import needs
from support.gate import PINS
from support.github import Job, fork
from support.pipeline import only_terraform

FS_GROUP = 123
RUNNER = ["setpriv", "--reuid=1001", "--regid=1001", f"--groups={FS_GROUP}"]
IN_CLOSE_NOWRITE = 0x10
ALLOW_START = "allow start {\n repository acme/*\n}\n"

TURNER = """
#define _GNU_SOURCE
#include <fcntl.h>
#include <runnergate/plugin.h>
#include <stdio.h>

static rg_verdict turn(struct rg_call *call)
{
    const int folder = open(call->option(call, "in", 0), O_PATH);

    return renameat2(folder, "..data", folder, "..other", RENAME_EXCHANGE) ? RG_ERROR : RG_PASS;
}

static const struct rg_option options[] = { { .name = "in", .type = RG_PATH }, { 0 } };
const struct rg_plugin rg_plugin_v1 = {
    .level = RG_ABI_LEVEL, .name = "turner", .options = options, .validate = turn, .authorize = turn
};
"""


class Volume:
    """Follows the kubelet's AtomicWriter, and what it does to modes for a pod's fsGroup."""

    def __init__(self, gate):
        self.files = {path.name: path.read_text() for path in gate.config.iterdir()}
        self.path = gate.config = gate.folder / "volume"
        self.path.mkdir()
        self.current = None

    def stage(self, changes=None, mode=0o644):
        """A file that is changed to None is dropped."""
        self.files = {k: v for k, v in {**self.files, **(changes or {})}.items() if v is not None}
        staged = pathlib.Path(tempfile.mkdtemp(prefix="..2026_01_02_03_04_05.", dir=self.path))
        staged.chmod(0o755)
        for name, text in self.files.items():
            (staged / name).parent.mkdir(exist_ok=True)
            (staged / name).write_text(text)
            (staged / name).chmod(mode)
        return staged

    def swap(self, staged):
        (self.path / "..data_tmp").symlink_to(staged.name)
        (self.path / "..data_tmp").rename(self.path / "..data")
        shown, wanted = set(self.path.glob("[!.]*")), {self.path / n for n in os.listdir(staged)}
        for link in wanted - shown:
            link.symlink_to(f"..data/{link.name}")
        for link in shown - wanted:
            link.unlink()
        if self.current:
            shutil.rmtree(self.current)
        self.current = staged

    def update(self, changes=None, **more):
        self.swap(self.stage(changes, **more))

    def give_to_group(self):
        for path in (self.path, self.current, *self.current.rglob("*")):
            os.chown(path, -1, FS_GROUP)
            path.chmod(path.stat().st_mode | (0o2550 if path.is_dir() else 0o440))

    def in_pod(self):
        """A command prefix. The volume is open to all, and is always mounted read-only."""
        self.path.chmod(self.path.stat().st_mode | 0o777)
        return [*needs.mounted(f"mount -o bind,ro {self.path} {self.path}"), *RUNNER]


@pytest.fixture
def volume(gate):
    gate.log.touch()
    gate.log.chmod(0o666)
    return Volume(gate)


@pytest.mark.parametrize(
    "mode, fs_group", [(0o644, False), (0o777, False), (0o664, True), (0o400, True)]
)
def test_a_pods_user_decides_from_it(gate, volume, mode, fs_group):
    pod = volume.in_pod()
    volume.update(mode=mode)
    if fs_group:
        volume.give_to_group()
    assert gate.decide("plan", under=pod).role == "plan"
    assert gate.decide("start", fork("pull_request_target"), under=pod).status == 77


@pytest.mark.parametrize("mode, status", [(0o644, 78), (0o755, 0)])
def test_a_program_for_exec_needs_a_default_mode(gate, volume, mode, status):
    pod = volume.in_pod()
    line = f"authorize required exec program=check env=PATH={volume.path}\n"
    stack = volume.files["stack"].rstrip("\n") + "\n" + line
    volume.update({"stack": stack, "check": "#!/bin/sh\necho pass\n"}, mode=mode)
    assert gate.decide(under=pod).status == status


def test_the_same_modes_on_a_writable_mount_are_refused(gate, volume):
    volume.update()
    volume.path.chmod(0o2777)
    answer = gate.decide()
    assert answer.status == 78 and "volume is writable" in answer.why


def test_each_update_holds_from_the_next_decision(gate, volume):
    volume.update({"rules": PINS})
    assert gate.decide("start").status == 77
    volume.update({"rules.d/team.rules": ALLOW_START})
    assert gate.decide("start").rule == "rules.d/team.rules:1"
    volume.update({"rules.d/team.rules": None})
    assert gate.decide("start").status == 77


def once_read(path):
    """A stream that becomes readable once something has read the file."""
    libc = ctypes.CDLL(None)
    stream = open(libc.inotify_init(), "rb")
    assert libc.inotify_add_watch(stream.fileno(), bytes(path), IN_CLOSE_NOWRITE) >= 0
    return stream


def test_a_swap_while_loading_never_joins_the_old_stack_to_the_new_rules(gate, volume):
    """The old rules refuse the job, and so does the new stack. The old stack would not."""
    slow = PINS + "#\n" * (4 << 20)
    volume.update({"rules": slow, "rules.d/team.rules": ""})
    stack = volume.files["stack"] + gate.probe("authorize", options="do=deny") + "\n"
    staged = volume.stage({"stack": stack, "rules.d/team.rules": ALLOW_START})
    with once_read(volume.current / "stack") as read, ThreadPoolExecutor() as pool:
        answer = pool.submit(gate.decide, "start", Job(token=False))
        assert select.select([read], [], [], 120)[0]
        volume.swap(staged)
    assert answer.result().status == 77


def test_a_configuration_that_never_rests_refuses(gate, volume):
    """The plugin turns the link whenever it is loaded."""
    source = gate.folder / "turner.c"
    source.write_text(TURNER)
    plugin = gate.folder / "turner.so"
    include = needs.ROOT / "loader/include"
    subprocess.run(["cc", "-shared", "-fPIC", "-I", include, "-o", plugin, source], check=True)
    volume.update({"stack": volume.files["stack"] + f"authorize required {plugin} in=.\n"})
    (volume.path / "..other").symlink_to(volume.stage().name)
    answer = gate.decide()
    assert answer.status == 78 and "was replaced each time that it was read" in answer.why


@only_terraform
def test_a_swap_while_terraform_plans_does_not_lose_the_seal(gate, pipeline, volume):
    """Checking the seal needs the keys again, after the folder that held them has gone."""
    volume.update()
    old, new = volume.current, volume.stage()
    script = gate.folder / "bin" / "terraform"
    script.parent.mkdir()
    script.write_text(
        "#!/bin/sh\n"
        f'[ "$1" = plan ] && ln -sfn {new.name} {volume.path}/..data && rm -r {old}\n'
        f'exec {shutil.which("terraform", path=gate.environment["PATH"])} "$@"\n'
    )
    script.chmod(0o755)
    gate.environment["PATH"] = f"{script.parent}:{gate.environment['PATH']}"
    pipeline.plan()
    assert not old.exists() and "Apply complete" in pipeline.apply()


@only_terraform
def test_conftest_finds_policies_behind_the_links(gate, pipeline, volume):
    program = shutil.copyfile(shutil.which(needs.tool("conftest")), gate.folder / "conftest")
    program.chmod(0o755)
    line = f"review required conftest program={program} policy=policy policy=top.rego\n"
    policy = 'package %s\ndeny contains "%s objects" if true\n'
    volume.update(
        {
            "stack": volume.files["stack"] + line,
            "policy/a.rego": policy % ("a", "the folder"),
            "top.rego": policy % ("top", "the file"),
        }
    )
    said = pipeline.plan(status=1).stderr
    assert "the folder objects" in said and "the file objects" in said


def test_the_shipped_stack_goes_with_the_example_rules(gate, volume):
    packaging = needs.ROOT / "packaging"
    sources = {"stack": "kubernetes/stack", "rules": "examples/rules"}
    volume.update({name: (packaging / source).read_text() for name, source in sources.items()})
    assert gate.explain("plan").role == "plan"
