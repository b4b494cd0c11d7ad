"""What a test may find missing."""

import functools
import os
import pathlib
import shutil
import subprocess

import pytest

ROOT = pathlib.Path(__file__).resolve().parents[2]


def missing(what):
    if os.environ.get("CI") == "true":
        pytest.fail(f"{what} is missing, and with CI=true that is a failure")
    pytest.skip(f"{what} is missing; tests/run says how to get it")


def tool(name):
    return name if shutil.which(name) else missing(name)


def package(name):
    """A folder that tests/run filled from conda-forge."""
    folder = ROOT / "build" / "tools" / name
    return folder if (folder / ".complete").exists() else missing(name)


def data(name):
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip("the outside test data is not in ../shared/data")
    return path


def root():
    if os.geteuid() != 0:
        pytest.skip("needs root")


@functools.cache
def can_unshare():
    probe = ["unshare", "--pid", "--fork", "--mount-proc", "true"]
    return subprocess.run(probe, capture_output=True).returncode == 0


def namespaces():
    if not can_unshare():
        pytest.skip("needs the right to make mount and pid namespaces")


def mounted(*steps):
    """A command prefix that first runs these shell lines in a mount namespace of its own."""
    namespaces()
    return ["unshare", "--mount", "sh", "-ec", "; ".join([*steps, 'exec "$@"']), "sh"]
