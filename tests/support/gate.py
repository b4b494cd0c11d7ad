"""One test's runnergate: its configuration, its checkout and its commands."""

import json
import pathlib
import subprocess
import sys

from .github import Job

PINS = """\
owner       acme          id 4471
repository  acme/network  id 812345671
"""

RULES = (
    PINS
    + """
target prod {
    repository  acme/network
    directory   envs/prod
    backend     local
    plan-role   lender planner
    apply-role  lender applier
}

allow start validate {
    repository  acme/*
    origin      same-repo fork
}

allow plan on prod {
    event        pull_request
    base-branch  main
}

allow plan on prod {
    event   push workflow_dispatch schedule
    branch  main
}

allow apply direct-apply surgery on prod {
    event        push workflow_dispatch
    branch       main
    environment  prod
}
"""
)


def line_of(text, part):
    return text[: text.index(part)].count("\n") + 1


class Gate:
    def __init__(self, home, folder, github, environment):
        self.home = home
        self.folder = folder
        self.github = github
        self.environment = environment
        self.config = folder / "etc"
        self.checkout = folder / "checkout"
        self.cwd = self.checkout / "envs" / "prod"
        self.log = folder / "audit.jsonl"
        for path in (self.config, self.cwd, self.checkout / ".git"):
            path.mkdir(parents=True)
        self.write("keys.json", json.dumps({"keys": github.keys}))
        self.stack()
        self.write("rules", RULES)

    def write(self, name, content):
        path = self.config / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def plugin(self, name):
        return self.home / "tests" / f"{name}.so"

    def probe(self, phase, control="required", options=""):
        return f"{phase} {control} {self.plugin('probe')} {options}"

    def stack(self, *lines, oidc="jwks=keys.json", issue=None):
        """The usual four lines. Further ones begin at line 5."""
        usual = [
            f"authenticate required oidc issuer={self.github.url} audience=runnergate {oidc}",
            "identify required github",
            f"issue required {issue or self.plugin('lender')}",
            f"audit required log file={self.log}",
        ]
        self.write("stack", "\n".join([*usual, *lines]) + "\n")

    def command(self, *arguments):
        return [str(self.home / "runnergate"), "--config", str(self.config), *map(str, arguments)]

    def variables(self, job=None, env=None):
        own = self.github.variables(job, self.folder) if job else {}
        return {**self.environment, **own, **(env or {})}

    def run(self, *arguments, job=None, env=None, under=(), **more):
        more = {"cwd": self.cwd, "stdin": subprocess.DEVNULL, **more}
        return subprocess.run(
            [*under, *self.command(*arguments)],
            env=self.variables(job, env),
            capture_output=True,
            text=True,
            timeout=120,
            **more,
        )

    def ask(self, command, action, *arguments, target="prod", **more):
        """Returns the JSON answer, with the exit status and the reasons as one text."""
        aim = [] if action in ("start", "validate") else ["--target", target]
        done = self.run(command, "--json", "--action", action, *aim, *arguments, **more)
        answer = json.loads(done.stdout)
        expected = {0: "allow", 77: "deny", 75: "error", 78: "error"}[done.returncode]
        assert answer["decision"] == expected
        assert (expected == "allow") == (not answer["reasons"]), "a refusal says why"
        return Answer(answer, status=done.returncode, why="\n".join(answer["reasons"]))

    def decide(self, action="plan", job=None, **more):
        return self.ask("decide", action, job=job or Job(), **more)

    def explain_token(self, token, *arguments, action="plan"):
        (self.folder / "token").write_text(token)
        return self.ask("explain", action, "--token", self.folder / "token", *arguments)

    def describe(self, job):
        """The arguments with which `explain` takes the job."""
        claims, event = self.folder / "claims.json", self.folder / "event.json"
        claims.write_text(json.dumps(job.claims))
        event.write_text(json.dumps(job.payload))
        return ["--claims", claims, "--event", event, *([] if job.token else ["--no-token"])]

    def explain(self, action="plan", job=None, **more):
        return self.ask("explain", action, *self.describe(job or Job()), **more)

    def records(self):
        lines = self.log.read_text().splitlines() if self.log.exists() else []
        return [json.loads(line) for line in lines]

    def install_recorder(self):
        """Puts recorder.py on PATH as both products."""
        folder = self.folder / "bin"
        folder.mkdir()
        source = pathlib.Path(__file__).with_name("recorder.py").read_text()
        for name in ("terraform", "tofu"):
            (folder / name).write_text(f"#!{sys.executable} -IS\n{source}")
            (folder / name).chmod(0o755)
        self.environment["PATH"] = f"{folder}:{self.environment['PATH']}"

    def record_backend(self, kind, **config):
        """Leaves in the folder what `init` would."""
        (self.cwd / ".terraform").mkdir(exist_ok=True)
        record = {"version": 3, "backend": {"type": kind, "config": config, "hash": 1}}
        (self.cwd / ".terraform" / "terraform.tfstate").write_text(json.dumps(record))

    def recorded(self, *arguments, job=None, product="terraform", **more):
        """Runs the wrapper, which must allow the call, and returns the recorder's report."""
        done = self.run(product, *arguments, job=job or Job(environment="prod"), **more)
        assert done.returncode == 0, done.stderr
        return Answer(json.loads(done.stdout), stderr=done.stderr)

    def refused(self, *arguments, job=None, product="terraform", **more):
        """Runs the wrapper, which must refuse the call, and returns what it said."""
        done = self.run(product, *arguments, job=job or Job(environment="prod"), **more)
        assert (done.returncode, done.stdout) == (1, ""), done.stderr
        return done.stderr


class Answer(dict):
    def __getattr__(self, name):
        return self[name]
