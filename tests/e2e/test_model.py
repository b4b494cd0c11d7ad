"""The product against tests/model, on seeded rule sets and jobs."""

import collections
import json
import random
import subprocess
import time

import pytest

from model import generate, spec, write
from support.github import VARIABLES
from support.tokens import key

Answer = collections.namedtuple("Answer", "decision role rule origin reason")
PLATFORMS = ["github", "gitlab"]
RULE_SETS, JOBS = {"github": 150, "gitlab": 100}, 400  # 100,000 jobs in all
OBSTACLES = [
    *"action target repository origin event branch tag base-branch environment workflow".split(),
    *"workflow-sha actor claim secrets token several".split(),
    "owner id",
    "repository id",
]
REASONS = [
    "the name may have changed hands",
    "neither it nor its owner is declared",
    "belongs to",
    "no rule allows",
    "is not set, the rule needs",
    '", the rule needs',
    "are within this job's reach",
    'a role needs "same-repo"',
]


def case(platform, seed, count):
    chance = random.Random(f"{platform} {seed}")
    rules = generate.rule_set(chance, platform)
    return chance, rules, [generate.job(chance, rules) for _ in range(count)]


def line_of(job):
    members = {**vars(job), "payload": job.payload and json.dumps(job.payload)}
    return json.dumps({name: value for name, value in members.items() if value is not None})


@pytest.fixture
def drive(build, gate):
    def answers(jobs):
        done = subprocess.run(
            [build / "tests" / "model" / "driver", gate.config],
            input="\n".join(map(line_of, jobs)),
            env=gate.environment,
            capture_output=True,
            encoding="utf-8",
        )
        assert done.returncode == 0, done.stderr
        lines = done.stdout.splitlines()
        assert len(lines) == len(jobs)
        return [Answer(*(part or None for part in line.split("\t"))) for line in lines]

    return answers


@pytest.mark.parametrize("platform", PLATFORMS)
def test_decisions_agree_with_the_model(gate, drive, platform):
    seen = collections.Counter()
    for seed in range(RULE_SETS[platform]):
        chance, rules, jobs = case(platform, seed, JOBS)
        places = write.configuration(chance, rules, gate.config, gate.home)
        for job, answer in zip(jobs, drive(jobs)):
            model = spec.decide(rules, job)
            where = (seed, job, answer, model, rules)
            assert (answer.origin or "unknown") == model.origin, where
            if answer.role:
                assert model.origin == "same-repo" and job.token, where
            if model.granting:
                assert (answer.decision, answer.role) == ("allow", spec.ROLES[job.action]), where
                assert places[answer.rule] in model.granting, where
                seen["allowed", job.action] += 1
                seen["allowed", model.origin] += 1
                seen["implied"] += all(job.action not in rule.actions for rule in model.granting)
            else:
                assert (answer.decision, answer.role) == ("deny", None) and answer.reason, where
                seen[model.obstacle] += 1
                seen.update(each for each in REASONS if each in answer.reason)
                seen["role refused", model.origin] += bool(spec.ROLES[job.action])

    total = RULE_SETS[platform] * JOBS
    assert 0.2 < sum(seen["allowed", action] for action in spec.ROLES) / total < 0.8
    origins = generate.COMMON["origin"]
    kinds = [*OBSTACLES, *REASONS, "implied"]
    admitted = origins if platform == "github" else ["same-repo"]
    assert [origin for origin in origins if seen["allowed", origin]] == admitted
    kinds += [("allowed", each) for each in [*spec.ROLES, *admitted]]
    kinds += [("role refused", origin) for origin in origins]
    assert not {kind: seen[kind] for kind in kinds if seen[kind] < 50}, "these are too rare"


def further_lines(chance, gate, rules):
    """Lines that mostly pass, so that each failure decides something."""
    filters = ["", "", "on=plan,apply,start", f"target={chance.choice(list(rules.targets))}"]
    return [
        gate.probe(
            "authorize",
            chance.choice(["required", "requisite", "sufficient", "sufficient", "optional"]),
            f"do={chance.choice(['pass', 'pass', 'pass', 'deny'])} {chance.choice(filters)}",
        )
        for _ in range(chance.randint(2, 5))
    ]


@pytest.mark.parametrize("platform", PLATFORMS)
def test_order_changes_no_decision(gate, drive, platform):
    seen = collections.Counter()
    for seed in range(20):
        chance, rules, jobs = case(platform, f"order {seed}", 60)
        more = further_lines(chance, gate, rules)
        orders = []
        for _ in range(3):
            write.configuration(chance, rules, gate.config, gate.home, more)
            orders.append([(answer.decision, answer.role) for answer in drive(jobs)])
        assert orders == orders[:1] * 3, seed
        for job, (decision, _) in zip(jobs, orders[0]):
            seen[decision, bool(spec.decide(rules, job).granting)] += 1
    assert seen.keys() == {("allow", True), ("deny", True), ("deny", False)}, "only a rule grants"
    assert min(seen.values()) > 20, seen


def runner_variables(gate, platform, job):
    variables = {}
    if platform == "github":
        variables = {f"GITHUB_{name.upper()}": job.claims.get(name, "") for name in VARIABLES}
    if job.payload:
        variables["GITHUB_EVENT_PATH"] = str(gate.folder / "event.json")
        (gate.folder / "event.json").write_text(json.dumps(job.payload))
    if job.token:
        times = {"iat": int(time.time()), "exp": int(time.time()) + 300}
        claims = {"iss": write.ISSUER, "aud": "runnergate", **times, **job.claims}
        variables["TOKEN"] = key().sign(claims)
    return variables


@pytest.mark.parametrize("platform", PLATFORMS)
def test_the_driver_answers_as_decide_does_with_signed_tokens(gate, drive, platform):
    seen = collections.Counter()
    for seed in range(6):
        chance, rules, jobs = case(platform, f"command {seed}", 10)
        write.configuration(chance, rules, gate.config, gate.home)
        for job, expected in zip(jobs, drive(jobs)):
            env = runner_variables(gate, platform, job)
            answer = gate.ask("decide", job.action, target=job.target, env=env)
            origin, reason = answer.job.get("origin"), [*answer.reasons, None][0]
            assert (answer.decision, answer.role, answer.rule, origin, reason) == expected, job
            seen[answer.decision] += 1
    assert seen["allow"] > 5 < seen["deny"]
