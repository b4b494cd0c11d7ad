"""Writes a rule set as a configuration, in an order that a random generator chooses."""

import json

from support.tokens import key

ISSUER = "https://issuer.example"


def shuffled(random, items):
    return random.sample(list(items), len(items))


def word(value):
    return f'"{value}"' if " " in value or value.lower() == "any" else value


def block(random, head, lines):
    return [f"{head} {{", *(f"    {line}" for line in shuffled(random, lines)), "}"]


def rule_block(random, rule):
    def words(values):
        return " ".join(map(word, shuffled(random, values)))

    head = f"allow {words(rule.actions)}" + (f" on {words(rule.on)}" if rule.on else "")
    lines = [f"{name} {words(values)}" for name, values in rule.conditions.items()]
    return block(random, head, lines + [f"{name} any" for name in rule.waivers])


def statements(random, rules):
    """Yields each statement's lines, with its rule if it is one."""
    for name, pin in rules.owners.items():
        yield [f"owner {random.choice([name, name.upper()])} id {pin}"], None
    for name, pin in rules.repositories.items():
        off = " fork-secrets off" * (name in rules.fork_secrets_off)
        yield [f"repository {random.choice([name, name.title()])} id {pin}{off}"], None
    for name, repository in rules.targets.items():
        lines = [f"repository {repository}", f"directory envs/{name}", "backend local"]
        yield block(random, f"target {name}", lines), None
    for rule in rules.rules:
        yield rule_block(random, rule), rule


def configuration(random, rules, folder, home, more=()):
    """Returns the rules by their places, as "file:line". `more` are further lines of the stack."""
    files = {"rules": [], "rules.d/a.rules": [], "rules.d/b.rules": []}
    places = {}
    for lines, rule in shuffled(random, list(statements(random, rules))):
        name = random.choice(list(files))
        places[f"{name}:{len(files[name]) + 1}"] = rule
        files[name] += lines
    oidc = f"issuer={ISSUER} audience=runnergate jwks=keys.json token=env:TOKEN"
    stack = [
        f"authenticate required {home}/plugins/oidc.so {oidc}",
        f"identify required {home}/plugins/{rules.platform}.so",
    ]
    files["stack"] = shuffled(random, [*stack, *more])
    files["keys.json"] = [json.dumps({"keys": [key().jwk()]})]
    (folder / "rules.d").mkdir(exist_ok=True)
    for name, lines in files.items():
        (folder / name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return places
