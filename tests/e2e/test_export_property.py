"""Generated rules and jobs: a cloud admits whom runnergate does, and others only as it says.

Vault is real, and is loaded with the export as it stands. IAM is support/iam.py.
"""

import collections
import json
import random
import re
import time

import pytest

from support import github, gitlab, iam
from support.gate import PINS
from support.tokens import key

RULE_SETS = 10
JOBS = 40
ARN = "arn:aws:iam::222222222222:role/"
TARGET = f"""
target prod {{
    repository acme/network
    backend local
    plan-role aws {ARN}plan audience=cloud
    apply-role aws {ARN}apply audience=cloud
    plan-role vault plan audience=cloud
    apply-role vault apply audience=cloud
}}
"""

# What a job may be, and what a rule may ask for. "?" and "${" mean something to IAM.
BRANCHES = ["main", "release/1", "release/2", "topic", "v1", "a${b}", "MAIN"]
ENVIRONMENTS = ["prod", "prod-eu", "dev", "p?od", "a:b"]
FILES = ["apply.yml@refs/heads/main", "apply.yml@refs/heads/topic", "ci.yml@refs/heads/main"]
WANTED = {
    "branch": ["main", "release/*", "topic", "a${b}", "*"],
    "tag": ["v1", "v*", "main"],
    "base-branch": ["main", "release/*"],
    "environment": ["prod", "prod*", "dev", "p?od", "p?o*", "a:b"],
    "workflow": [*FILES, "apply.yml@*"],
    "workflow-sha": ["a" * 40],
    "actor": ["octocat", "hu*"],
    "claim ref_protected": ["true"],
    "claim runner_environment": ["self-*"],
}


class GitHub:
    name, issuer = "github", "https://token.actions.githubusercontent.com"
    folder = "acme/pipelines/.github/workflows/"
    writers = ["push", "schedule", "workflow_dispatch"]
    events = [*writers, "pull_request", "pull_request_target", "workflow_run", "issue_comment"]

    def job(self, dice, facts):
        """Completes the facts as the platform would, and returns the claims and the payload."""
        event = facts["event"]
        open_pull = event == "pull_request" and dice.random() < 0.7
        ref = "refs/tags/" + facts["tag"] if facts["tag"] else "refs/heads/" + facts["branch"]
        if event not in self.writers:
            base = facts["base-branch"] if "pull_request" in event else None
            ref = "refs/pull/7/merge" if open_pull else f"refs/heads/{base or 'main'}"
            merged = event == "pull_request" and not open_pull
            facts.update({"base-branch": base, "branch": base if merged else None, "tag": None})
        else:
            facts.update({"base-branch": None, "origin": "same-repo"})
        if event == "issue_comment":
            facts["origin"] = "unknown"
        own = 812345671 if facts["repository"] else 5
        head = {"id": own if facts["origin"] == "same-repo" else github.FORK_ID}
        payload = {
            "pull_request": {"head": {"repo": head}},
            "workflow_run": {"event": "push", "head_repository": head},
        }
        job = github.Job(
            event,
            ref,
            payload=payload,
            repository_id=str(own),
            base_ref=facts["base-branch"] or "",
            environment=facts["environment"],
            job_workflow_ref=self.folder + facts["workflow"],
            job_workflow_sha=facts["workflow-sha"],
            actor=facts["actor"],
        )
        end = job.claims["sub"].removeprefix("repo:acme/network:").replace("a:b", "a%3Ab")
        names = dice.choice(["acme/network", f"acme@4471/network@{own}"])
        return {**job.claims, "sub": f"repo:{names}:{end}"}, job.payload


class Server(GitHub):
    """GitHub Enterprise Server, for whose tokens IAM has only aud and sub."""

    issuer = "https://github.example/_services/token"


class GitLab:
    name, issuer = "gitlab", gitlab.ISSUER
    folder = "acme/network//"
    writers = ["push", "schedule", "web"]
    events = [*writers, "merge_request_event", "parent_pipeline", "ondemand_dast_scan"]

    def job(self, dice, facts):
        event = facts["event"]
        version = dice.choice([(18, 3), (18, 3), (18, 1)])
        forked = facts["origin"] == "fork" and event not in self.writers
        job = gitlab.Job(
            event,
            facts["tag"] or facts["branch"],
            gitlab.FORK if forked else gitlab.PROJECT,
            version,
            ref_type="tag" if facts["tag"] else "branch",
            environment=facts["environment"],
            ci_config_ref_uri=f"gitlab.com/{self.folder}{facts['workflow']}",
            ci_config_sha=facts["workflow-sha"],
            user_login=facts["actor"],
        )
        facts.update({"base-branch": None, "origin": "fork" if forked else "same-repo"})
        if event not in self.writers:
            facts.update(branch=None, tag=None)
            if version < (18, 3) or event == "ondemand_dast_scan":
                facts["origin"] = "unknown"
        for name in ("project_id", "job_project_id"):
            if not facts["repository"] and job.claims.get(name) == "812345671":
                job.claims[name] = "5"
        return job.claims, {}


def matches(globs, value):
    patterns = (re.escape(glob).replace(r"\*", ".*") for glob in globs)
    return value is not None and any(re.fullmatch(pattern, value) for pattern in patterns)


def make_rule(dice, platform, action):
    events = platform.events if dice.random() < 0.6 else platform.writers
    rule = {"event": dice.sample(events, dice.randint(1, 2))}
    names = [name for name in list(WANTED)[3:] if dice.random() < 0.3]
    refs = dice.choices(["branch", "tag", "base-branch"], [5, 1, 2 * (platform.name == "github")])
    if action == "apply":
        names += [*refs, "environment"]
    elif dice.random() < 0.7:
        names += refs
    if "base-branch" in names:
        rule["event"].append("pull_request")
    for name in names:
        rule[name] = dice.sample(WANTED[name], min(len(WANTED[name]), dice.randint(1, 2)))
    return rule


def write_rules(gate, dice, platform):
    """Returns the rules by their place, as export names them."""
    text, rules = PINS + TARGET, {}
    for action in ["plan"] * dice.randint(0, 2) + ["apply"] * dice.randint(1, 2):
        rule = make_rule(dice, platform, action)
        rules[f"rules:{text.count(chr(10)) + 1}"] = action, rule
        text += f"allow {action} on prod {{\n"
        for name, values in rule.items():
            prefix = platform.folder if name == "workflow" else ""
            text += f"{name} {' '.join(prefix + value for value in values)}\n"
        text += "}\n"
    gate.write("rules", text)
    return rules


def make_job(dice, platform, rule):
    """One that is near the rule, so that both answers are common."""
    choices = {
        "event": platform.events,
        "branch": BRANCHES,
        "tag": [None] * 6 + ["v1", "main"],
        "base-branch": BRANCHES,
        "environment": [None, *ENVIRONMENTS],
        "workflow": FILES,
        "workflow-sha": ["a" * 40, "b" * 40],
        "actor": ["octocat", "hubot", "monalisa"],
        "claim ref_protected": ["true", "false"],
        "claim runner_environment": ["self-hosted", "hosted"],
        "origin": ["same-repo"] * 4 + ["fork"],
        "repository": [True] * 15 + [False],
    }
    facts = {}
    for name, values in choices.items():
        fitting = [value for value in values if name in rule and matches(rule[name], value)]
        facts[name] = dice.choice(fitting if fitting and dice.random() < 0.88 else values)
    if facts["tag"]:
        facts["branch"] = None
    claims, payload = platform.job(dice, facts)
    claims.update({name[6:]: value for name, value in facts.items() if name.startswith("claim ")})
    now = int(time.time())
    return facts, {**claims, "iss": platform.issuer, "iat": now, "exp": now + 600}, payload


def unmet(rule, facts):
    names = {name for name, globs in rule.items() if not matches(globs, facts[name])}
    held = {"origin": facts["origin"] == "same-repo", "repository": facts["repository"]}
    return names | {name for name, holds in held.items() if not holds}


def explained(gap, rule, claims):
    """As the gap for the event says, an outsider's has the default branch as its ref."""
    refs = [f"refs/heads/{branch}" for branch in rule.get("branch", [])]
    on_branch = gap["condition"] == "event" and matches(refs, claims["ref"])
    return {gap["condition"], "branch"} if on_branch else {gap["condition"]}


def export(gate, vault):
    """Yields the cloud, the role's kind, its gaps, and whether it admits given claims."""
    done = gate.run("export", "vault")
    assert done.returncode == 0, done.stderr
    for name, role in json.loads(done.stdout)["roles"].items():
        vault.call("POST", role["path"], **role["trust"])
        yield "vault", name, role["gaps"], lambda c, name=name: vault.admits(name, key().sign(c))
    done = gate.run("export", "aws")
    if done.returncode != 0:
        assert "AWS can test neither for GitLab" in done.stderr
        rules = (gate.config / "rules").read_text()
        gate.write("rules", rules.replace("apply-role aws", "# apply-role aws"))
        done = gate.run("export", "aws")
    for role in json.loads(done.stdout)["roles"].values():
        policy = iam.accept(role["trust"])
        yield "aws", role["kind"], role["gaps"], lambda c, policy=policy: iam.admits(policy, c)


def grants(gate, claims, payload):
    """The real decision, on a signed token."""
    (gate.folder / "event.json").write_text(json.dumps(payload))
    token = key().sign({**claims, "aud": "runnergate"})
    event = ["--event", gate.folder / "event.json"]
    plan = gate.explain_token(token, *event, action="read").status == 0
    apply = plan and gate.explain_token(token, *event, action="apply").status == 0
    return {"plan": plan, "apply": apply}


@pytest.mark.parametrize("platform", [GitHub(), Server(), GitLab()], ids=lambda p: p.issuer[8:])
def test_clouds_admit_whom_the_rules_do_and_others_only_by_a_listed_gap(gate, vault, platform):
    """With the three platforms, 1,200 jobs."""
    dice = random.Random(platform.issuer)
    seen = collections.Counter()
    vault.trust(platform.issuer)
    gate.write(
        "stack",
        f"authenticate required oidc issuer={platform.issuer} audience=runnergate jwks=keys.json\n"
        f"identify required {platform.name}\nissue required aws\n"
        f"issue required vault address={vault.variables['VAULT_ADDR']}\n",
    )
    for _ in range(RULE_SETS):
        rules = write_rules(gate, dice, platform)
        roles = list(export(gate, vault))
        for _ in range(JOBS):
            facts, claims, payload = make_job(dice, platform, dice.choice(list(rules.values()))[1])
            granted = grants(gate, claims, payload)
            for cloud, kind, gaps, admits in roles:
                story = f"{cloud} {kind} {facts}\n{(gate.config / 'rules').read_text()}"
                missed = {
                    place: unmet(rule, facts)
                    for place, (action, rule) in rules.items()
                    if kind in ("plan", action)
                }
                assert granted[kind] == (set() in missed.values()), story
                admitted = admits({**claims, "aud": "cloud"})
                assert admitted or not granted[kind], story
                for gap in gaps:
                    missed[gap["rule"]] -= explained(gap, rules[gap["rule"]][1], claims)
                assert not admitted or set() in missed.values(), story
                seen[cloud, granted[kind], admitted] += 1
    for cloud in ("vault", "aws"):
        assert min(seen[cloud, True, True], seen[cloud, False, False]) >= 50
        assert seen[cloud, False, True] > 0
