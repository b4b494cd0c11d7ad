"""Files as people's editors and shells save them: the same result, or a message with the cause."""

import re

import pytest

from support.gate import RULES
from support.github import Job

BRANCH = "größe/日本"
CASES = f"""\
case "naïve – “quoted”" {{
    branch  {BRANCH}
    action  plan
    target  prod
    expect  allow plan
}}
case "another branch" {{
    branch  größe/中国
    action  plan
    target  prod
    expect  deny
    because branch
}}
case "a stranger" {{
    repository  acme/network
    origin  fork
    private no
    action  validate
    expect  allow
}}
"""
KEYWORDS = r"^ *[a-z-]+|\b(required|oidc|issuer(?==)|on|id|allow|deny|fork|validate|plan(?!ner))\b"

HARMLESS = {
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CRLF twice": lambda text: text.replace("\n", "\r\r\n"),
    "trailing blanks": lambda text: text.replace("\n", " \t\n"),
    "indented": lambda text: "\t " + text.replace("\n", "\n\t "),
    "no last newline": str.rstrip,
    "empty last lines": lambda text: text + "\n \r\n",
    "byte-order mark": lambda text: "\ufeff" + text,
}
FOR_WORDS = {
    "tabs": lambda text: re.sub(r'"[^"]*"| +', lambda m: m[0].strip() or "\t", text),
    "capitals": lambda text: re.sub(KEYWORDS, lambda m: m[0].upper(), text, flags=re.M),
    "comments": lambda text: text.replace("\n", " # it’s “so”\u00a0\n"),
}


@pytest.fixture
def files(gate):
    gate.stack(oidc='jwks=keys.json "token=file:jeton d’accès"')
    gate.write("rules", RULES.replace("schedule\n    branch ", f"schedule\n    branch {BRANCH}"))
    gate.write("cases", CASES)
    gate.write("token", gate.github.mint(Job(ref=f"refs/heads/{BRANCH}")) + "\n")
    (gate.config / "jeton d’accès").symlink_to("token")
    return gate.config


def results(gate):
    tested = gate.run("test", gate.config / "cases")
    return gate.ask("decide", "plan"), tested.returncode, tested.stdout, tested.stderr


@pytest.mark.parametrize("form", [*HARMLESS, *FOR_WORDS])
def test_same_result(gate, files, form):
    before = results(gate)
    assert (before[0].role, before[0].job["branch"], before[1]) == ("plan", BRANCH, 0), before[2]
    for name in ["stack", "rules", "cases", *(["token", "keys.json"] if form in HARMLESS else [])]:
        gate.write(name, {**HARMLESS, **FOR_WORDS}[form]((files / name).read_text()))
    assert results(gate) == before


NAMED_IN_THE_MESSAGE = {
    "a curly quote": lambda text: re.sub(r" (\w+)\n", r" “\1”\n", text, count=1).encode(),
    "a no-break space": lambda text: text.replace(" ", "\u00a0", 1).encode(),
    "a byte-order mark inside": lambda text: (text + "\ufeff" + text).encode(),
    "end lines with LF or CRLF": lambda text: text.replace("\n", "\r").encode(),
    "save it as UTF-8": lambda text: text.encode("utf-16"),
}


@pytest.mark.parametrize("name", ["stack", "rules", "cases"])
@pytest.mark.parametrize("cause", NAMED_IN_THE_MESSAGE)
def test_cause_is_named(gate, files, name, cause):
    gate.write(name, NAMED_IN_THE_MESSAGE[cause]((files / name).read_text()))
    done = gate.run("test", files / "cases")
    assert done.returncode == 78 and re.search(rf"{name}:\d+: .*{cause}", done.stderr)


@pytest.mark.parametrize(
    "form, encoding, cause",
    [("{}", "utf-16", "save it as UTF-8"), ('"{}"', "utf-8", "quote"), ("“{}”", "utf-8", "quote")],
)
def test_cause_in_a_token_is_named(gate, files, form, encoding, cause):
    gate.write("token", form.format((files / "token").read_text().strip()).encode(encoding))
    answer = gate.ask("decide", "plan")
    assert answer.status == 77 and cause in answer.why


def test_rules_d_takes_any_name(gate):
    gate.write("rules.d/équipe réseau.rules", "allow plan on prod {\nevent release\n}")
    assert gate.decide("plan", Job("release")).rule == "rules.d/équipe réseau.rules:1"


def test_described_job_does_not_come_by_this_machines_token(gate, files):
    assert gate.explain("start", Job(token=False)).job["verified"] == "false"
