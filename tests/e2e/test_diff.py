"""`runnergate diff`. test_diff_model.py compares the rules with the model."""

import gzip
import json
import re
import shutil
import subprocess

import pytest

from support import needs
from support.act import load
from support.gate import RULES
from support.github import Job, pull_request
from support.guides import blocks

EXAMPLE = needs.ROOT / "packaging/examples/github"
STACK = """\
authenticate required oidc issuer=https://issuer.example audience=runnergate jwks=absent.json
identify required github
authorize required exec program=bin/check argument=a argument=b on=apply,plan
approve required approval signers=/etc/runnergate/signers target=prod
review required changes protect=a.* protect=b.*
issue required lender
audit required log file=audit.jsonl
"""
DEV = "target dev {\n repository acme/network\n directory envs/dev\n}\n"
FILES = {"rules": RULES + DEV, "stack": STACK, "signers": "mona key\n", "bin/check": "#!/bin/sh\n"}
SCHEDULE = "allow %s on * {\n event schedule\n branch main\n environment any\n %s\n}\n"


class Versions:
    def __init__(self, gate):
        self.gate = gate
        self.old, self.new = (gate.folder / "pair" / name for name in ("old", "new"))

    def write(self, new, old=None):
        """Each version is FILES, with the given files in their place. None removes one."""
        for folder, files in ((self.old, old or {}), (self.new, {**(old or {}), **new})):
            shutil.rmtree(folder, ignore_errors=True)
            for name, text in {**FILES, **files}.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                if text is not None:
                    (folder / name).write_text(text)
        return self

    def run(self, *arguments, **more):
        return self.gate.run("diff", self.old, self.new, *arguments, **more)

    def json(self, *arguments):
        done = self.run("--format", "json", *arguments)
        assert done.returncode != 1, done.stderr
        answer = json.loads(done.stdout)
        assert (answer["version"], done.returncode) == (1, 2 if answer["changes"] else 0)
        return answer

    def said(self):
        return [f"{each['effect']}: {each['text']}" for each in self.json()["changes"]]


@pytest.fixture
def pair(gate):
    return Versions(gate).write({})


def replaced(text, old, new):
    assert old in text
    return text.replace(old, new)


def estate(count):
    pins = "".join(f"repository acme/svc-{n} id {n + 1}\n" for n in range(count))
    template = "template ${name} {\n repositories acme/svc-*\n backend local\n"
    template += " apply-role lender ${name}-apply\n}\n"
    return "owner acme id 4471\n" + pins + template + SCHEDULE % ("plan", "")


def test_gravest_gain_comes_first_and_is_said_once(pair):
    stack = STACK.replace(" target=prod", "")
    more = "allow start {\n repository acme/*\n}\n" + SCHEDULE % ("direct-apply surgery", "")
    pair.write({"rules": estate(200) + more}, {"rules": estate(200), "stack": stack})
    assert pair.said() == [
        "gain: schedule on main gains direct-apply and surgery on 200 targets",
        "gain: any job gains start in 200 repositories",
        "gain: any job gains start (repository acme/*; not repository acme/svc-0, acme/svc-1, "
        "acme/svc-2, acme/svc-3, acme/svc-4 or 195 more)",
    ]
    first = pair.json()["changes"][0]
    assert first["actions"] == ["direct-apply", "surgery", "unlock"]
    assert len(set(first["targets"])) == 200
    assert "- svc-0, svc-1, svc-10, svc-100, svc-101 and 195 more\n" in pair.run().stdout


def test_a_template_is_the_targets_that_it_makes(pair):
    plain = "target svc-0 {\n repository acme/svc-0\n backend local\n apply-role lender svc-0-apply"
    rules = re.sub(r"template.*?-apply", plain, estate(1), flags=re.S)
    pair.write({"rules": rules}, {"rules": estate(1), "stack": STACK.replace("=prod", "=*")})
    done = pair.run()
    assert (done.returncode, done.stdout) == (0, "runnergate: no difference\n")


def until(year):
    return {"rules.d/glass.rules": SCHEDULE % ("unlock", year and f"until {year}-01-01T00:00:00Z")}


@pytest.mark.parametrize(
    "old, new, said",
    [
        (2090, 2091, "gains unlock on dev and prod (from 2090-01-01T00:00:00Z; until 2091-01-01T"),
        (2090, "", "gains unlock on dev and prod (from 2090-01-01T00:00:00Z)"),
        (2001, 2090, "gains unlock on dev and prod (until 2090-01-01T00:00:00Z)"),
        (2091, 2090, "loses unlock on dev and prod (from 2090-01-01T00:00:00Z; until 2091-01-01T"),
        (2001, 2002, None),
    ],
)
def test_until(pair, old, new, said):
    base = {"rules": RULES + DEV + SCHEDULE % ("read", "")}
    found = pair.write(until(new), {**base, **until(old)}).said()
    assert [said in each for each in found] == ([True] if said else [])


def test_naming_read_on_a_brokered_target_gives_the_secrets(pair):
    rules = replaced(RULES, "    backend ", "    broker yes\n    backend ")
    more = "allow read on prod {\n event push\n branch main\n}\n"
    found = pair.write({"rules": rules + more}, {"rules": rules}).said()
    assert found == ["gain: push on main gains read-secrets on prod"]


def test_globs_that_leave_a_doubt_may_gain(pair):
    rule = "allow plan on dev {\n event push\n branch %s\n}\n"
    rules = RULES + DEV + rule
    found = pair.write({"rules": rules % "a*\n branch *b"}, {"rules": rules % "c"}).said()
    assert "may-gain: push on a* may gain plan on dev (branch *b)" in found


def test_report_only(pair):
    assert pair.write({"rules.d/a.rules": "report-only acme/net*\n"}).said() == [
        "gain: report-only lifts the rules and the approvals on prod",
        "gain: the wrapper only reports in acme/net*",
    ]
    old = {"rules.d/a.rules": "report-only acme/net*\n"}
    assert pair.write({"rules.d/a.rules": "report-only ACME/network acme/net*\n"}, old).said() == []
    old["rules.d/b.rules"] = "deny surgery on dev {\n}\n"
    (found,) = pair.write({"rules.d/b.rules": None}, old).said()
    assert found.startswith("may-gain: any job may gain surgery on dev (report-only")


def test_a_lifted_deny_gives_nothing_to_another_repository_that_is_report_only(pair):
    old = {"rules": estate(2) + "report-only acme/svc-0\n", "stack": STACK.replace("=prod", "=*")}
    old["rules.d/a.rules"] = "deny start {\n repository acme/svc-1\n}\n"
    found = pair.write({"rules.d/a.rules": None}, old).json()["changes"]
    places = {name for each in found for name in each["targets"] + each["repositories"]}
    assert places == {"svc-1", "acme/svc-1"}


TARGET_KEYS = [
    ("repository acme/network", "repository acme/other", "may-gain", "may-gain"),
    ("directory envs/dev", "directory envs/*", "gain", "loss"),
    ("directory envs/dev", "", "gain", "loss"),
    ("directory a", "directory b", "gain", "gain"),
    ("", "workspace default blue", "gain", "loss"),
    ("backend s3 key=a", "backend s3 key=b", "may-gain", "may-gain"),
    ("backend s3", "backend any", "may-gain", "may-gain"),
    ("plan-role aws a", "plan-role aws b", "may-gain", "may-gain"),
    ("apply-role aws a", "apply-role aws a lifetime=9h", "may-gain", "may-gain"),
    ("", "shared-role yes", "may-gain", "may-gain"),
    ("keep-env AWS_A", "keep-env AWS_*", "gain", "loss"),
    ("", "max-age 48h", "gain", "loss"),
    ("", "same commit", "gain", "loss"),
    ("sealed-by ./a.yml@main", "sealed-by .*", "gain", "gain"),
    ("sealed-by a/b/c@main", "", "gain", "loss"),
    ("", "ignore *.md", "gain", "loss"),
    ("", "reads a", "gain", "may-gain"),
    ("reads a b", "reads a", "may-gain", "loss"),
    ("reads ../shared", "reads *", "may-gain", "may-gain"),
    ("providers a/b/c", "providers a/b/*", "gain", "loss"),
    ("broker yes", "broker no", "gain", "may-gain"),
    ("inputs *", "inputs * -target", "gain", "loss"),
    ("secret-env apply A=a", "secret-env A=a", "gain", "loss"),
]


def with_target(line):
    lines = {"repository": "repository acme/network", "backend": "backend local"}
    lines[line.partition(" ")[0]] = line
    block = "\n".join(["target other {", *lines.values(), "}"])
    return {"rules.d/other.rules": f"repository acme/other id 5\n{block}\n"}


@pytest.mark.parametrize("old, new, forwards, backwards", TARGET_KEYS)
def test_target_keys(pair, old, new, forwards, backwards):
    for before, after, effect in ((old, new, forwards), (new, old, backwards)):
        (change,) = pair.write(with_target(after), with_target(before)).json()["changes"]
        assert (change["effect"], change["targets"]) == (effect, ["other"])
        assert change["text"].startswith((old or new).split()[0] + " ")


def test_every_target_key_is_tried():
    source = (needs.ROOT / "module/rules/parse_target.c").read_text()
    keys = set(re.findall(r'\{ "([a-z-]+)", take_', source))
    assert keys == {(old or new).split()[0] for old, new, *_ in TARGET_KEYS}


def test_a_renamed_target_says_that_it_left_its_approval_behind(pair):
    rules = re.sub(r"(target|on) prod", r"\1 live", RULES + DEV)
    found = pair.write({"rules": rules, "stack": STACK.replace("=prod", "=dev")}).said()
    assert f"gain: {APPROVAL} no longer runs for apply on live" in found
    found = pair.write({"rules": replaced(rules, "envs/prod", "envs/live")}).said()
    assert "may-gain: a target is new, and no approve line runs on live" in found
    assert "loss: the target is removed, so no rule holds on prod" in found


def test_new_names_for_200_targets_do_not_bury_what_else_changes(pair):
    old = {"stack": STACK.replace("=prod", "=svc-*")}
    old["rules"] = estate(200) + "deny plan on svc-7 {\n}\n"
    new = {"stack": STACK.replace("=prod", "=prod-*")}
    new["rules"] = replaced(old["rules"], "template ", "template prod-")
    new["rules"] = replaced(new["rules"], "svc-7 {", "prod-svc-7 {")
    (renamed,) = pair.write(new, old).json()["changes"]
    assert renamed["effect"] == "may-gain" and "svc-7 becomes prod-svc-7" in renamed["details"]
    assert renamed["text"].startswith("the name changes on 200 targets")
    new["rules"] = replaced(new["rules"], "prod-svc-7 {", "prod-svc-8 {")
    assert pair.write(new, old).said()[::2] == [
        "gain: schedule on main gains plan on prod-svc-7",
        "loss: schedule on main loses plan on svc-8",
    ]


def test_every_value_of_a_long_list_is_named(pair):
    pair.write(with_target("keep-env " + " ".join(f"V{n:02}" for n in range(30))), with_target(""))
    assert "V28 and V29\n" in pair.run().stdout
    assert "`V17` and 12 more |" in pair.run("--format", "markdown").stdout


APPROVAL = "approve required approval"
EXEC = "authorize required exec"
STACK_EDITS = [
    (APPROVAL, "#", f"gain: {APPROVAL} no longer runs for apply on prod"),
    ("approve required", "approve optional", f"gain: {APPROVAL} becomes optional for apply on"),
    ("approve required", "approve sufficient", f"may-gain: {APPROVAL} becomes sufficient"),
    ("approve required", "approve requisite", f"change: {APPROVAL} becomes requisite"),
    ("target=prod", "target=prod on=surgery", f"gain: {APPROVAL} no longer runs for apply on"),
    ("target=prod", "target=prod count=2", f"may-gain: {APPROVAL} has other options for apply"),
    ("on=apply,plan", "on=apply", f"gain: {EXEC} no longer runs for plan, run-plan on dev and"),
    ("on=apply,plan", "on=apply,plan target=dev", f"gain: {EXEC} no longer runs for plan, apply"),
    ("on=apply,plan", "on=apply,plan,start", f"loss: {EXEC} now runs for start"),
    ("argument=a argument=b", "argument=b argument=a", f"may-gain: {EXEC} has other options"),
    ("required exec", "required /opt/exec.so", f"may-gain: {EXEC} has other options"),
    ("protect=a.* ", "", "may-gain: review required changes has other options on dev and prod"),
    ("issuer.example", "other.example", "may-gain: authenticate required oidc has other options"),
    ("identify ", "identify required more\nidentify ", "may-gain: identify required more now"),
    ("audit required", "audit optional", "gain: audit required log becomes optional on dev and"),
]


@pytest.mark.parametrize("old, new, first", STACK_EDITS)
def test_stack_lines(pair, old, new, first):
    found = pair.write({"stack": replaced(STACK, old, new)}).said()
    assert found[0].startswith(first), found


def test_an_approve_line_that_no_longer_gates_surgery(pair):
    gated = STACK.replace("target=prod", "target=prod on=apply,surgery")
    found = pair.write({"stack": STACK}, {"stack": gated}).said()
    assert found == [f"gain: {APPROVAL} no longer runs for surgery on prod"]


@pytest.mark.parametrize(
    "old, new",
    [
        ("audit optional siem url=a", ""),
        ("audit optional siem url=a", "audit optional siem url=b"),
        ("audit optional siem", "audit optional siem on=start"),
        ("issue optional vault", ""),
        ("approve sufficient github-review", ""),
        ("approve sufficient a on=apply,surgery", "approve sufficient a"),
    ],
)
def test_lines_that_no_verdict_needs_can_still_give(pair, old, new):
    """They record, conceal a variable, or are the only alternative that can gate surgery."""
    stack = STACK + "approve sufficient level-one on=apply,surgery\n"
    found = pair.write({"stack": stack + new}, {"stack": stack + old}).json()["changes"]
    assert {each["effect"] for each in found} == {"may-gain"}


def test_another_alternative_is_a_gain_and_the_first_is_none(pair):
    one, two = (STACK + "".join(f"authorize sufficient {n}\n" for n in x) for x in ("a", "ab"))
    assert {each.partition(":")[0] for each in pair.write({"stack": one}).said()} == {"loss"}
    found = pair.write({"stack": two}, {"stack": one}).said()
    assert found[0] == "gain: authorize sufficient b now runs on dev and prod"


def test_stack_may_be_reordered_and_split(pair):
    stack = replaced(STACK, "protect=a.* protect=b.*", "protect=b.* protect=a.* timeout=30")
    stack = replaced(stack, "on=apply,plan", "on=plan")
    stack += f"# more\n{EXEC} argument=a program=bin/check argument=b on=APPLY target=dev,pr*\n"
    assert pair.write({"stack": "\n".join(reversed(stack.splitlines()))}).said() == []


@pytest.mark.parametrize("line", ["authenticate sufficient other", "audit requisite other"])
def test_order_counts_where_it_matters(pair, line):
    (found,) = pair.write({"stack": f"{line}\n{STACK}"}, {"stack": STACK + line}).said()
    assert found == f"may-gain: the order changes among the lines for {line.split()[0]}"


@pytest.mark.parametrize(
    "files, detail",
    [
        ({"signers": "mona key\nmallory key\n"}, "signers changes"),
        ({"bin/check": "#!/bin/true\n"}, "bin/check changes"),
        ({"absent.json": "{}"}, "absent.json is new"),
        ({"policy/deep/a.rego": None}, "policy/deep/a.rego is removed"),
        ({"seal.pub": "other"}, "seal.pub changes"),
        ({"our ca.pem": "other"}, "our ca.pem changes"),
        ({"cache/issuer.json": "{}"}, "cache/issuer.json is new"),
        ({"README.md": "other", "rules.cases": "other", "audit.jsonl": "{}"}, None),
    ],
)
def test_files_that_are_named(pair, files, detail):
    stack = replaced(STACK, "jwks=", "cache=cache jwks=") + "review required conftest policy=policy"
    old = {"stack": stack, "policy/deep/a.rego": "a", "seal.pub": "a", "our ca.pem": "a"}
    old["rules.d/key.rules"] = "seal-key env:KEY seal.pub\n"
    old["broker"] = 'connect tls:broker.example:443 ca="our ca.pem"\n'
    found = [(each["effect"], each["details"]) for each in pair.write(files, old).json()["changes"]]
    assert found == ([("may-gain", [detail])] if detail else [])


def test_an_option_may_name_the_whole_folder(pair):
    old = {"stack": STACK + "review required conftest policy=/etc/runnergate/", "a.rego": "a"}
    assert pair.write({"a.rego": "b"}, old).json()["changes"][0]["details"] == ["./a.rego changes"]


def test_a_folder_that_becomes_a_link_to_its_copy_has_changed(pair):
    """A program that walks the folder may not follow it."""
    pair.write({}, {"stack": STACK + "review required conftest policy=bin", "bin/sub/a": "a"})
    (pair.new / "bin/sub").rename(pair.new / "copy")
    (pair.new / "bin/sub").symlink_to("../copy")
    assert "bin/sub is a new link" in pair.json()["changes"][0]["details"]


@pytest.mark.parametrize("name", ["../../signers", "link"])
def test_a_named_file_that_is_out_of_reach_is_not_taken_to_be_the_same(gate, name):
    folders = [gate.folder / version / "deploy/runner" for version in ("old", "new")]
    for folder in folders:
        folder.mkdir(parents=True)
        (folder / "rules").write_text(RULES)
        (folder / "stack").write_text(replaced(STACK, "/etc/runnergate/signers", name))
        (folder / "../../signers").write_text(str(folder))
        (folder / "link").symlink_to("../../signers")
    done = gate.run("diff", *folders)
    assert done.returncode == 2 and f"- {name} lies outside the folder" in done.stdout
    assert gate.run("diff", folders[0], folders[0]).returncode == 0


def test_seal_key_and_broker_file(pair):
    lines = ["program terraform /a", "program terraform /b", "expose /c", "jobs 2", "env A=PLANTED"]
    old = {"broker": "\n".join(lines)}
    assert pair.write({"broker": "\n".join(lines[2:] + lines[:2])}, old).said() == []
    broker = "\n".join([lines[1], lines[0], "expose /", "jobs 3", "env A=PLANTED2"])
    assert pair.write({"broker": broker, "rules.d/a.rules": "seal-key env:K k"}, old).said() == [
        "may-gain: seal-key changes",
        "may-gain: the broker's env changes",
        "may-gain: the broker's expose changes",
        "may-gain: the broker's program changes",
        "change: the broker's jobs changes",
    ]
    assert "PLANTED" not in pair.run().stdout
    option = "env=A=PLANTED"
    for stack in (STACK.replace("argument=b", option), f"{STACK}audit required x {option}"):
        printed = pair.write({"stack": stack}).run().stdout
        assert "env=A=..." in printed and "PLANTED" not in printed


def test_no_plugin_is_loaded_and_no_file_need_be_trusted(pair, gate):
    """`check` fails on the same folder, because this plugin ends whatever loads it."""
    shutil.copytree(gate.config, pair.new, dirs_exist_ok=True)
    with (pair.new / "stack").open("a") as stack:
        stack.write(f"authorize required {gate.plugin('quitter')}\n")
    assert gate.run("check", "--config", pair.new).returncode == 78
    (pair.new / "rules").chmod(0o666)
    assert "loss: authorize required quitter now runs on prod" in pair.said()


def test_links_bring_in_no_file_from_elsewhere(pair, gate):
    private = gate.folder / "private"
    private.write_text("PLANTED words\n")
    for name in ("rules", "stack", "broker", "rules.d", "rules.d/a.rules"):
        pair.write({name: None})
        (pair.new / name).symlink_to(private)
        done = pair.run()
        assert done.returncode == 1 and "is a link that leads" in done.stderr
        assert "PLANTED" not in done.stderr + done.stdout
    pair.write({"signers": None})
    (pair.new / "signers").symlink_to(private)
    assert pair.json()["changes"][0]["details"] == ["signers is a new link"]


def test_rules_may_be_a_link_to_the_folder_beside(pair):
    (pair.new / "rules").unlink()
    (pair.new / "rules").symlink_to("../old/rules")
    assert pair.said() == ["may-gain: a link changes"]
    assert pair.gate.run("diff", pair.new, pair.new).returncode == 0


def test_links_in_a_circle_fail(pair):
    pair.write({"stack": STACK + "review required conftest policy=bin\n"})
    (pair.new / "bin/again").symlink_to(".")
    done = pair.run()
    assert (done.returncode, done.stdout) == (1, "") and "in a circle" in done.stderr


@pytest.mark.parametrize(
    "files, message",
    [
        ({"rules": RULES + "allow fly {\n}\n"}, 'unknown action "fly"'),
        ({"stack": STACK.replace("on=apply", "on=fly")}, 'stack:3: on=: unknown action "fly"'),
        ({"stack": None}, "No such file"),
        ({"rules": None}, "No such file"),
        ({"broker": "fly"}, 'unknown key "fly"'),
    ],
)
def test_a_version_that_does_not_load_is_a_failure(pair, files, message):
    done = pair.write(files).run()
    assert (done.returncode, done.stdout) == (1, "")
    assert message in done.stderr and f"cannot compare {pair.new}" in done.stderr


def test_bad_usage_is_a_failure(pair, gate):
    for more in (["--format", "xml"], ["third"], ["--log"], ["--log", "absent"]):
        done = pair.run(*more)
        assert (done.returncode, done.stdout) == (1, "") and done.stderr
    assert gate.run("diff", pair.old).returncode == 1
    assert gate.run("diff", pair.old, "absent").returncode == 1


def test_text_from_the_configuration_stays_text(pair):
    hostile = "::error::`|<b>@all[a](b)##[x]\u202e"
    rule = f'allow plan on dev {{\n event push\n claim "{hostile}" "{hostile}"\n}}\n'
    stack = STACK + f'audit required x "a={hostile}"\n'
    pair.write({"rules.d/a`\n::b.rules": rule, "stack": stack, hostile: "file"})
    markdown = pair.run("--format", "markdown").stdout
    outside = re.sub(r"`[^`\n|]*`", "", markdown).replace("<br>", "")
    assert "@all" in markdown and not re.search(r"[`<@\[]", outside)
    for printed in (markdown, pair.run().stdout, pair.run("--format", "json").stdout):
        assert not re.search(r"^\s*::|##\[|\u202e", printed, re.M)


def many_rules(changed):
    rule = "allow plan on svc-%d {\n event push\n branch b%d\n}\n"
    return estate(300) + "".join(rule % (n % 300, -n if n <= changed else n) for n in range(10_000))


def test_a_thousand_of_ten_thousand_rules_change_and_the_comment_still_fits(pair):
    """Each rule also allows validate in its repository."""
    pair.write({"rules": many_rules(1000)}, {"rules": many_rules(0)})
    markdown = pair.run("--format", "markdown").stdout
    assert markdown.startswith("### runnergate: 2000 gains, 2000 losses\n")
    (left_out,) = re.findall(r"\*\*(\d+) more do not fit", markdown)
    assert len(markdown) < 65536 and int(left_out) + markdown.count("| **gain** |") == 4000


def test_a_gain_that_overlaps_more_rules_than_are_subtracted_is_still_found(pair):
    rule = "allow plan on dev {\n event push\n branch %s\n}\n"
    old = RULES + DEV + "".join(rule % f"b{n}" for n in range(500)) + rule % "c*"
    found = pair.write({"rules": old + rule % "b*" + rule % "c1"}, {"rules": old}).said()
    assert found[0].startswith("gain: push on b* gains plan on dev (not branch b0, b1, ")
    assert not [each for each in found if "c1" in each]


def test_log_lists_the_jobs_that_would_end_otherwise(pair, gate):
    gate.install_recorder()
    for _ in range(3):
        gate.decide("plan", pull_request())
    gate.decide("plan")
    gate.decide("apply", Job(environment="staging"))
    gate.recorded("force-unlock", "-force", "1")
    rules = replaced(RULES, "base-branch  main", "base-branch  next")
    rules = replaced(rules, "apply direct-apply surgery", "apply")
    pair.write({"rules": replaced(rules, "environment  prod", "environment  prod staging")})
    packed = gate.folder / "audit.gz"
    packed.write_bytes(gzip.compress(gate.log.read_bytes() + b"torn\n"))

    def past():
        names = ("count", "before", "after", "action", "event")
        answer = pair.json("--log", packed)
        assert answer["replayed"] == 6
        return [tuple(each[name] for name in names) for each in answer["past"]]

    assert past() == [
        (1, "deny", "allow", "apply", "push"),
        (3, "allow", "deny", "plan", "pull_request"),
        (1, "allow", "deny", "unlock", "push"),
    ]
    for form in ("text", "markdown"):
        done = pair.run("--log", "-", "--format", form, stdin=None, input=gate.log.read_text())
        assert "Of 6 past decisions, 5 would now end otherwise." in done.stdout
        assert done.stdout.count("allow becomes deny") == 2

    pair.write({"rules.d/a.rules": "report-only acme/network\n"})
    assert past() == [(1, "allow", "report-only", "unlock", "push")]
    rule = "allow apply on prod {\n event push\n branch any\n environment any\n claim team a\n}\n"
    (doubted,) = pair.write({"rules.d/a.rules": rule}).json("--log", packed)["past"]
    assert doubted["action"] == "apply" and "claim team" in doubted["doubt"]
    assert "0 would now end otherwise, and 1 more may." in pair.run("--log", packed).stdout


def test_log_tells_a_call_that_prints_secrets_from_its_like(pair, gate):
    gate.decide("read")
    plain = json.loads(gate.log.read_text())
    log = gate.folder / "broker.jsonl"
    log.write_text(f"{json.dumps(plain)}\n{json.dumps({**plain, 'prints_secrets': True})}\n")
    brokered = replaced(RULES, "    backend ", "    broker yes\n    backend ")
    named = brokered + "allow read on prod {\n event push\n branch main\n}\n"
    for rules in (named, RULES):
        (past,) = pair.write({"rules": rules}, {"rules": brokered}).json("--log", log)["past"]
        assert (past["count"], past["before"], past["after"]) == (1, "deny", "allow")


def test_the_guide(pair):
    _, rule, printed = blocks("changing-rules.md", "Compare two versions")
    old = {name: (EXAMPLE / name).read_text() for name in ("stack", "rules")}
    stack = replaced(old["stack"], "approve       required", "approve       optional")
    assert pair.write({"rules": old["rules"] + rule, "stack": stack}, old).run().stdout == printed


def test_the_workflow(gate):
    """Runs its commands, but for the installation and the comment, on a pull request's merge."""
    workflow = load(EXAMPLE / "configuration/review.yml")
    summary, temporary = gate.folder / "summary", gate.folder / "temporary"
    env = {**gate.environment, **workflow["env"], "GITHUB_STEP_SUMMARY": str(summary)}
    env.update(RUNNER_TEMP=str(temporary), PATH=f"{gate.home}:{env['PATH']}")

    def shell(script):
        return subprocess.run(["bash", "-ec", script], cwd=gate.config, env=env).returncode

    def passes(job):
        shutil.rmtree(temporary, ignore_errors=True)
        temporary.mkdir()
        shell("git worktree prune")
        steps = workflow["jobs"][job]["steps"][1:]
        return not any(shell(step["run"]) for step in steps if "run" in step and "if" not in step)

    def commit(name, text):
        gate.write(name, text)
        assert not shell("git add . && git -c user.name=a -c user.email=a@example commit -qm a")

    for name in ("stack", "rules", "rules.cases"):
        gate.write(name, (EXAMPLE / name).read_text())
    assert not shell("git init -q")
    commit("README.md", "")
    commit("rules.d/more.rules", "allow run-plan on dev {\n event release\n}\n")
    assert passes("check") and passes("diff")
    assert "`release` gains run-plan on `dev`" in summary.read_text()
    assert "submodule" not in summary.read_text()
    assert not shell("git clone -q . policy")
    commit(".gitmodules", '[submodule "policy"]\npath = policy\nignore = all\n')
    assert passes("diff") and "A submodule changes" in summary.read_text()
    commit("rules.d/more.rules", "deny start {\n}\n")
    assert not passes("check") and passes("diff")
    commit("rules.d/more.rules", "nonsense")
    assert not passes("check") and not passes("diff")
    assert workflow["jobs"]["check"]["permissions"] == {"contents": "read"}
    assert "secrets." not in json.dumps(workflow["jobs"])
