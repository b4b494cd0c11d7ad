"""The timer's service, as far as it runs without systemd."""

import os
import re
import shlex
import subprocess

import pytest

from support import needs

UNIT = (needs.ROOT / "packaging/systemd/runnergate-refresh.service.in").read_text()


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to give a folder away")
@pytest.mark.parametrize("owner, status", [(0, 0), (1001, 78)])
def test_root_loads_no_other_users_stack(tmp_path, owner, status):
    guard = re.search("^ExecStartPre=(.*)", UNIT, re.M)[1]
    os.chown(tmp_path, owner, -1)
    command = shlex.split(guard.replace("/etc/runnergate", str(tmp_path)))
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, "not owned by root" in done.stderr) == (status, status != 0)
