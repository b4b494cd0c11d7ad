"""Takes Terraform's place where a test needs a sealed plan, fast and many times over."""

from . import plans

TERRAFORM = """#!/bin/sh
[ "$1" = version ] && exec echo '{"terraform_version": "1.15.5"}'
cp "$HOME/audit.jsonl" "$HOME/at-start" || : >"$HOME/at-start"
for word; do
    case $word in -out=*) cat "$HOME/made" >"${word#-out=}" ;; esac
done
"""


def install(gate):
    """Its plan is the file `made`. It copies the audit log to `at-start` before it works."""
    gate.install_recorder()
    (gate.folder / "bin/terraform").write_text(TERRAFORM)
    (gate.folder / "made").write_bytes(plans.plan(plans.change("a.b")))
    (gate.cwd / "main.tf").touch()
