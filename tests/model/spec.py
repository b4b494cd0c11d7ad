"""What runnergate-rules(5) says, written from the manual and not from the source.

Keep it so: when the two disagree, the manual decides which one is wrong.
"""

import functools
import re
from dataclasses import dataclass, field

ROLES = {
    "start": None,
    "validate": None,
    "read": "plan",
    "plan": "plan",
    "apply": "apply",
    "direct-apply": "apply",
    "surgery": "apply",
}
GITHUB_WRITE = (
    "push schedule workflow_dispatch repository_dispatch release create delete deployment "
    "merge_group"
).split()
GITHUB_PULL = ["pull_request", "pull_request_review", "pull_request_review_comment"]
GITLAB_WRITE = "push web schedule api trigger pipeline chat".split()
GITLAB_MERGE = ["merge_request_event", "parent_pipeline"]
CASELESS = {"actor", "event", "origin", "repository", "workflow-sha"}


@dataclass
class Rule:
    actions: list
    on: list
    conditions: dict  # "branch" or "claim NAME": its values. A waiver is no condition.
    waivers: list = field(default_factory=list)


@dataclass
class Rules:
    platform: str
    owners: dict  # the name in lower case: its id
    repositories: dict
    fork_secrets_off: set
    targets: dict  # name: repository
    rules: list


@dataclass
class Job:
    action: str
    target: str
    claims: dict
    token: bool = True
    payload: dict = None


@dataclass
class Decision:
    origin: str
    granting: list  # the rules that allow the job
    obstacle: str  # of a denial, what alone stands in the way; "several" if no one thing does


def dig(value, *path):
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def by_head(head, own):
    return "unknown" if head is None else "same-repo" if str(head) == own else "fork"


def github_origin(event, own, payload):
    if payload is not None and str(dig(payload, "repository", "id")) != own:
        return "unknown"
    if event in GITHUB_WRITE:
        return "same-repo"
    if event in GITHUB_PULL or event == "pull_request_target":
        return by_head(dig(payload, "pull_request", "head", "repo", "id"), own)
    if event != "workflow_run":
        return "unknown"
    origin = by_head(dig(payload, "workflow_run", "head_repository", "id"), own)
    trusted = dig(payload, "workflow_run", "event") in (*GITHUB_WRITE, "pull_request")
    return "unknown" if origin == "same-repo" and not trusted else origin


def branch_and_tag(ref):
    kind, _, name = (ref or "").removeprefix("refs/").partition("/")
    return {"branch": name} if kind == "heads" else {"tag": name} if kind == "tags" else {}


def github_facts(job):
    claim = job.claims.get
    signed = claim if job.token else {}.get
    event = claim("event_name")
    return {
        "repository": claim("repository"),
        "repository id": claim("repository_id"),
        "owner": claim("repository_owner"),
        "owner id": claim("repository_owner_id"),
        "event": event,
        "origin": github_origin(event, claim("repository_id"), job.payload),
        "base-branch": claim("base_ref") or None,
        "environment": signed("environment"),
        "workflow": claim("job_workflow_ref" if job.token else "workflow_ref"),
        "workflow-sha": claim("job_workflow_sha" if job.token else "workflow_sha"),
        "actor": claim("actor"),
        **branch_and_tag(claim("ref") if event in GITHUB_WRITE + GITHUB_PULL else None),
    }


def gitlab_origin(event, source, running):
    if running is not None and running != source:
        return "fork"
    known = event in GITLAB_WRITE or (event in GITLAB_MERGE and running is not None)
    return "same-repo" if known else "unknown"


def gitlab_facts(job):
    if not job.token:
        return {"origin": "unknown"}
    claim = job.claims.get
    runs = "job_" if "job_project_id" in job.claims else ""
    event = claim("pipeline_source")
    origin = gitlab_origin(event, claim("project_id"), claim("job_project_id"))
    workflow = claim("ci_config_ref_uri").partition("/")[2]
    return {
        "repository": claim(runs + "project_path"),
        "repository id": claim(runs + "project_id"),
        "owner": claim(runs + "namespace_path"),
        "owner id": claim(runs + "namespace_id"),
        "event": event,
        "origin": origin,
        "environment": claim("environment"),
        "workflow": workflow if origin == "same-repo" else None,
        "workflow-sha": claim("ci_config_sha"),
        "actor": claim("user_login"),
        **branch_and_tag(claim("ref_path") if event in GITLAB_WRITE else None),
    }


def facts_of(platform, job):
    return github_facts(job) if platform == "github" else gitlab_facts(job)


@functools.cache
def glob(pattern, text):
    return bool(re.fullmatch(".*".join(map(re.escape, pattern.split("*"))), text, re.DOTALL))


@functools.cache
def fits(platform, name, pattern, text):
    if name in CASELESS or (name, platform) == ("environment", "github"):
        return glob(pattern.lower(), text.lower())
    if name != "workflow":
        return glob(pattern, text)
    size = len(re.match(r"[^/]*/[^/]*" if platform == "github" else r".*?(?=//)", text)[0])
    return glob(pattern[:size].lower() + pattern[size:], text[:size].lower() + text[size:])


def values_of(name, job, facts):
    if not name.startswith("claim "):
        value = facts.get(name)
    else:
        value = job.claims.get(name.removeprefix("claim ")) if job.token else None
    return [] if value is None else value if isinstance(value, list) else [str(value)]


def pin_obstacles(rules, facts):
    pins = {
        "owner id": rules.owners.get(facts["owner"].lower()),
        "repository id": rules.repositories.get(facts["repository"].lower()),
    }
    if not any(pins.values()):
        return ["unpinned"]
    return [name for name, pin in pins.items() if pin and pin != facts[name]]


def reaches_secrets(rules, job, facts):
    if facts["origin"] != "fork" or facts["event"] not in GITHUB_PULL or job.token:
        return True
    public = dig(job.payload, "repository", "private") is False
    return not public and facts["repository"].lower() not in rules.fork_secrets_off


def covers(rule, job):
    gives_role = any(ROLES[action] for action in rule.actions)
    if job.action not in rule.actions and not (gives_role and job.action in ("read", "validate")):
        return False
    return not job.target or any(glob(pattern, job.target) for pattern in rule.on)


def rule_obstacles(rules, rule, job, facts):
    def holds(name, patterns):
        texts = values_of(name, job, facts)
        return any(fits(rules.platform, name, each, text) for each in patterns for text in texts)

    def is_named(name):
        return holds(name, [each for each in rule.conditions.get(name, []) if "*" not in each])

    conditions = {"origin": ["same-repo"], **rule.conditions}
    found = [name.split()[0] for name, patterns in conditions.items() if not holds(name, patterns)]
    if rule.on:
        aims = [job.target] if job.target else rule.on
        homes = [home for name, home in rules.targets.items() for aim in aims if glob(aim, name)]
        found += [] if holds("repository", homes) else ["target"]
    if not found and facts["origin"] != "same-repo" and reaches_secrets(rules, job, facts):
        found += [] if is_named("event") and is_named("workflow") else ["secrets"]
    return found


def decide(rules, job):
    facts = facts_of(rules.platform, job)
    if "repository" not in facts:
        return Decision(facts["origin"], [], "token")
    always = pin_obstacles(rules, facts)
    if ROLES[job.action] and not job.token:
        always.append("token")
    tried = [
        (rule, always + rule_obstacles(rules, rule, job, facts))
        for rule in rules.rules
        if covers(rule, job)
    ]
    granting = [rule for rule, found in tried if not found]
    fewest = min((found for _, found in tried), key=len, default=["action"])
    obstacle = "several" if fewest[1:] else fewest[0] if fewest else None
    return Decision(facts["origin"], granting, obstacle)
