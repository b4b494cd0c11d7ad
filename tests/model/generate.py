"""Random rule sets that load, and jobs that come close to them.

A job drawn blindly would nearly always be denied for several reasons at once, which tests
nothing. So each job is made to fit one rule, and then has a thing or two drawn again.
"""

import functools

from .spec import GITHUB_PULL, GITHUB_WRITE, GITLAB_MERGE, GITLAB_WRITE, ROLES
from .spec import Job, Rule, Rules, glob

OWNERS = {"acme": "4471", "acme-labs": "4472", "acme/infra": "4473", "stranger": "77"}
REPOSITORIES = {
    "acme/network": "8101",
    "acme/network-old": "8102",
    "acme/billing": "8103",
    "acme-labs/network": "8104",
    "stranger/network": "9901",
    "acme/infra/dns": "8105",  # in a subgroup, so on GitLab only
}
TARGETS = ["prod", "prod-eu", "staging", "dns"]
REFS = ["main", "Main", "main2", "release/1.0", "release/1.0/fix", "v1.0", "any", "größe"]
EVENTS = {
    "github": [
        *GITHUB_WRITE,
        *GITHUB_PULL,
        *["pull_request", "pull_request_target", "workflow_run"] * 3,
        *["issue_comment", "issues", "deployment_status", "push_later"],
    ],
    "gitlab": [*GITLAB_WRITE, *GITLAB_MERGE * 3, "external_pull_request_event", "webide"],
}
WORKFLOWS = {
    platform: [
        f"{repository}{middle}{file}@refs/heads/{branch}"
        for repository in ("acme/ci", "acme/network")
        for file, branch in (("a.yml", "main"), ("A.yml", "main"), ("a.yml", "main2"))
    ]
    for platform, middle in (("github", "/.github/workflows/"), ("gitlab", "//ci/"))
}
COMMON = {
    "origin": ["same-repo", "fork", "unknown"],
    "branch": REFS,
    "tag": REFS,
    "base-branch": REFS,
    "environment": ["prod", "Prod", "prod-eu", "blue green", "any"],
    "workflow-sha": ["6b906a41" * 5, "9898863c" * 5],
    "actor": ["octocat", "octocat2", "hubot", "dependabot[bot]"],
    "claim team": ["red", "Red", "blue"],
    "claim groups": ["ops", "ops/oncall", "dev"],
}
VALUES = {
    platform: {
        **COMMON,
        "repository": [each for each in REPOSITORIES if platform == "gitlab" or "dns" not in each],
        "event": EVENTS[platform],
        "workflow": WORKFLOWS[platform],
    }
    for platform in EVENTS
}
OPTIONAL = [name for name in COMMON if name != "origin"]


def owner_of(repository):
    return repository.rpartition("/")[0]


def recase(random, text):
    return random.choice([text.upper(), text.title()]) if random.random() < 0.15 else text


def pattern(random, name, text):
    """Something that matches the text, or would if case were ignored."""
    if name == "workflow" and random.random() < 0.2:
        text = text.replace("acme", "ACME")
    elif name != "workflow":
        text = recase(random, text)
    if name == "origin" or random.random() < 0.75:
        return text
    if name == "repository" and random.random() < 0.7:
        return f"{owner_of(text)}/*"
    keep = {"repository": text.rfind("/") + 1, "workflow": text.find("@") - 5}.get(name, 0)
    start = random.randint(keep, len(text))
    end = len(text) if name == "workflow" else random.randint(start, len(text))
    return f"{text[:start]}*{text[end:]}"


def condition(random, name, texts):
    return [pattern(random, name, text) for text in random.choices(texts, k=random.randint(1, 3))]


def rule(random, rules):
    def add(name, texts=None):
        made.conditions[name] = condition(random, name, texts or VALUES[rules.platform][name])

    names = list(ROLES)
    made = Rule(random.sample(random.choice([names[:2], names[2:], names]), 2), [], {})
    made.actions = made.actions[: random.randint(1, 2)]
    roles = {ROLES[action] for action in made.actions} - {None}
    write = GITHUB_WRITE if rules.platform == "github" else GITLAB_WRITE
    if roles or random.random() < 0.2:
        made.on = [
            random.choice([name, name, name[:2] + "*", "*"])
            for name in random.choices(list(rules.targets), k=random.randint(1, 2))
        ]
    if not made.on or random.random() < 0.1:
        owned = [name for name in REPOSITORIES if owner_of(name) in rules.owners]
        made.conditions["repository"] = [
            pattern(random, "repository", name) if name in owned else recase(random, name)
            for name in random.choices([*owned, *rules.repositories], k=random.randint(1, 2))
        ]
    if not roles and random.random() < 0.7:
        add("origin")
    for name in ("event", "workflow"):
        if random.random() < (0.75 if "origin" in made.conditions else 0.3):
            add(name)
    for name in random.sample(OPTIONAL, random.choice([0, 0, 1, 1, 2])):
        if (name, rules.platform) != ("base-branch", "gitlab") or random.random() < 0.3:
            add(name)
    if roles:
        add("event", random.choice([write, None]))
    if "apply" in roles:
        for needed in (["environment"], ["branch", "tag", "base-branch"]):
            if made.conditions.keys() & needed:
                continue
            if random.random() < 0.3:
                made.waivers.append(needed[0])
            else:
                add(random.choice(needed[: 3 if rules.platform == "github" else 2]))
    return made


def rule_set(random, platform):
    own = [name for name in VALUES[platform]["repository"] if owner_of(name) != "stranger"]
    pinned = random.sample(own, random.randint(1, 3))
    owners = sorted({owner_of(name) for name in own})
    rules = Rules(
        platform,
        owners={name: OWNERS[name] for name in owners if random.random() < 0.7},
        repositories={name: REPOSITORIES[name] for name in pinned},
        fork_secrets_off={name for name in pinned if random.random() < 0.4},
        targets={name: random.choice(pinned) for name in TARGETS[: random.randint(1, 4)]},
        rules=[],
    )
    rules.rules = [rule(random, rules) for _ in range(random.randint(1, 8))]
    return rules


@functools.cache
def matching(platform, name, patterns):
    texts = VALUES[platform][name]
    fit = [text for text in texts if any(glob(each.lower(), text.lower()) for each in patterns)]
    return fit or texts


def traits(random, rules, aim):
    """The action, the target, and what the job is like, in the words of the conditions."""
    values = VALUES[rules.platform]
    action = random.choice(aim.actions if random.random() < 0.8 else list(ROLES))
    fitting = [name for name in rules.targets if any(glob(each, name) for each in aim.on)]
    target = random.choice(fitting if fitting and random.random() < 0.9 else list(rules.targets))
    like = {
        "repository": rules.targets[target],
        "origin": "same-repo",
        "event": random.choice(values["event"]),
        "workflow": random.choice(values["workflow"]),
    }
    for name, patterns in aim.conditions.items():
        like[name] = random.choice(matching(rules.platform, name, tuple(patterns)))
    for _ in range(random.choice([0, 0, 1, 1, 2])):
        name = random.choice([*aim.conditions, "origin", "repository", random.choice(OPTIONAL)])
        like[name] = random.choice(values[name])
        if name in OPTIONAL and random.random() < 0.3:
            del like[name]
    return action, target if ROLES[action] else None, like


def identity(random, repository):
    """Now and then, a name that a stranger has registered again."""
    ids = [REPOSITORIES[repository], OWNERS[owner_of(repository)]]
    if random.random() < 0.08:
        index = random.randrange(2)
        ids[index] = random.choice([ids[index] + "0", ids[index][:-1], "8101", "4471"])
    name = recase(random, repository)
    return name, ids[0], owner_of(name), ids[1]


def ref_of(random, like):
    kinds = [kind for kind in ("branch", "tag") if kind in like]
    if not kinds:
        return random.choice(["refs/heads/main", "refs/pull/7/merge"])
    kind = random.choice(kinds)
    is_branch = (kind == "branch") != (random.random() < 0.1)
    return f"refs/{'heads' if is_branch else 'tags'}/{like[kind]}"


def payload_of(random, like, own):
    if random.random() < 0.04:
        return None
    head = {"same-repo": {"id": own}, "fork": {"id": 9902}, "unknown": None}[like["origin"]]
    repository = {"id": 9902 if random.random() < 0.03 else own}
    repository.update(random.choice([{"private": True}, {"private": False}] * 3 + [{}]))
    upstream = random.choice(["push", "pull_request", random.choice(EVENTS["github"])])
    return {
        "repository": repository,
        "pull_request": {"head": {"repo": head}},
        "workflow_run": {"head_repository": head, "event": upstream},
    }


def github_job(random, like):
    names = ("repository", "repository_id", "repository_owner", "repository_owner_id")
    claims = dict(zip(names, identity(random, like["repository"])))
    token = random.random() < (0.9 if like["origin"] == "same-repo" else 0.4)
    defining, other = ("job_", "") if token else ("", "job_")
    claims.update(
        {
            "event_name": like["event"],
            "ref": ref_of(random, like),
            "base_ref": like.get("base-branch", ""),
            "actor": like.get("actor", "mona"),
            "run_id": "27476101517",
            "run_attempt": "1",
            f"{defining}workflow_ref": like["workflow"],
            f"{defining}workflow_sha": like.get("workflow-sha", "0" * 40),
            f"{other}workflow_ref": random.choice(WORKFLOWS["github"]),
            f"{other}workflow_sha": COMMON["workflow-sha"][0],
        }
    )
    return claims, token, payload_of(random, like, int(claims["repository_id"]))


def gitlab_job(random, like):
    names = ("project_path", "project_id", "namespace_path", "namespace_id")
    running = identity(random, like["repository"])
    source = ("fork/network", "9902", "fork", "78") if like["origin"] == "fork" else running
    claims = dict(zip(names, source))
    if like["origin"] != "unknown" and random.random() < 0.9:
        claims.update(zip((f"job_{name}" for name in names), running))
    ref = ref_of(random, like).replace("pull/7/merge", "heads/topic")
    claims.update(
        pipeline_source=like["event"],
        ref_path=ref,
        ref=ref.split("/", 2)[2],
        ref_type="tag" if ref.startswith("refs/tags/") else "branch",
        user_login=like.get("actor", "tanuki"),
        pipeline_id="1391152406",
        job_id="7446098166",
        ci_config_ref_uri=f"gitlab.com/{like['workflow']}",
        ci_config_sha=like.get("workflow-sha"),
    )
    return claims, random.random() < 0.97, None


def job(random, rules):
    action, target, like = traits(random, rules, random.choice(rules.rules))
    make = github_job if rules.platform == "github" else gitlab_job
    claims, token, payload = make(random, like)
    claims.update(sha="1" * 40, environment=like.get("environment"), team=like.get("claim team"))
    if "claim groups" in like:
        claims["groups"] = random.sample(["all", like["claim groups"]], 2)
    claims = {name: value for name, value in claims.items() if value is not None}
    return Job(action, target, claims, token, payload)
