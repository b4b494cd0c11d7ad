"""What check says of a configuration that is legal but risky."""

import re
import subprocess

import pytest

from support import gitlab, needs
from support.gate import PINS

FILE = "acme/pipelines/.github/workflows/apply.yml"
WORKFLOW = f"{FILE}@refs/heads/main"


def block(head, lines):
    return f"{head} {{\n" + "".join(f"{k} {v}\n" for k, v in lines.items() if v) + "}\n"


def target(name="prod", role="applier", **lines):
    usual = {"repository": "acme/network", "backend": "local", "apply-role": f"lender {role}"}
    return block(f"target {name}", {**usual, **lines})


def plan(on="*", **lines):
    return block(f"allow plan on {on}", {"event": "push", "branch": "main", **lines})


def apply(action="apply", on="prod", **lines):
    usual = {"event": "push", "branch": "main", "environment": "prod", "workflow": WORKFLOW}
    return block(f"allow {action} on {on}", {**usual, **lines})


def start(**lines):
    return block("allow start", {"repository": "acme/*", **lines})


def warnings(gate, *blocks):
    gate.write("rules", PINS + "repository acme/dns id 2\n" + "".join(blocks))
    done = gate.run("check")
    assert done.returncode == 0, done.stderr
    said = done.stderr.splitlines()
    assert all(re.match(r"rules:\d+( \(.*\))?: warning: ", line) for line in said)
    return said


@pytest.mark.parametrize(
    "blocks, message",
    [
        ([plan(), apply(workflow=None)], "pins no workflow"),
        ([plan(), apply(workflow="acme/*")], "pins no workflow"),
        ([plan(), apply(branch="*")], "`branch *` admits code that nobody has reviewed"),
        ([plan(branch="main *")], "`branch *`"),
        ([plan(), apply(environment="*")], "`environment *`"),
        ([plan(branch="refs/heads/main")], "takes a bare name"),
        ([apply()], "no rule allows a plan on prod"),
        ([plan(branch="dev"), apply()], "for the same event and branch"),
        ([plan(event="schedule"), apply()], "no rule allows a plan"),
        ([plan(branch=None, tag="v*"), apply()], "no rule allows a plan"),
        ([plan(tag="v1")], "never match: no job has both a branch and a tag"),
        ([plan(BRANCH="dev")], "never match: every line must match"),
        ([plan(branch="a*", BRANCH="b*")], "never match: every line must match"),
        ([plan(branch="*a", BRANCH="*b")], "never match: every line must match"),
        ([plan(repository="acme/dns")], "never match: its targets belong to other"),
        ([plan(event="issue_comment")], "never match: on github, none of its events"),
        ([plan(event="puhs")], "never match: on github"),
        ([plan(event="pull_request_target")], "and a branch or tag"),
        ([plan(**{"base-branch": "main"})], "and a base-branch"),
        ([start(origin="fork", event="push")], "never match: on github"),
        ([start(origin="unknown")], "name their event and workflow"),
        ([start(origin="unknown", event="issues", workflow="acme/*")], "without *"),
        ([start(origin="fork", event="pull_request_target")], "name their event and workflow"),
        ([plan(event="pull_request", branch="x/*", **{"base-branch": "main"})], "never match"),
        ([plan(event="pull_request", branch=None, tag="v*")], "never match"),
        ([plan(workflow="acme/ci/apply.yml@main")], "write OWNER/NAME/PATH@refs/heads/BRANCH"),
        ([plan(event="push workflow_dispach")], 'the event "workflow_dispach" will never match'),
    ],
)
def test_one_warning(gate, blocks, message):
    (said,) = warnings(gate, target(), *blocks)
    assert message in said


@pytest.mark.parametrize(
    "blocks",
    [
        [plan(), apply()],
        [apply("plan apply")],
        [plan(event="*", branch="m*n"), apply(branch="ma*")],
        [plan(), apply(workflow=f"{FILE}@*", **{"workflow-sha": "aB" * 20})],
        [plan(branch="a*", BRANCH="*b", claim="groups a", CLAIM="groups b")],
        [plan(event="pull_request", **{"base-branch": "main"})],
        [start(origin="unknown", event="issue_comment", workflow=WORKFLOW)],
        [start(branch="*"), start(origin="fork")],
        [plan(event="PUSH", workflow=f"{FILE}@" + "a" * 40)],
        [plan(), apply("apply direct-apply")],
    ],
)
def test_no_warning(gate, blocks):
    assert warnings(gate, target(), *blocks) == []


def test_plan_from_another_run_or_workflow(gate):
    pull = plan(event="pull_request", branch=None)
    sealing = {"sealed-by": "acme/other/*"}
    assert not warnings(gate, target(same="commit"), plan(event="schedule"), apply())
    assert not warnings(gate, target(same="files", **sealing), pull, apply())
    assert "no rule allows a plan" in warnings(gate, target(same="commit"), pull, apply())[0]
    (said,) = warnings(gate, target(**sealing), plan(workflow=WORKFLOW), apply())
    assert "a workflow in sealed-by" in said


def test_fixed_tokens_cannot_seal(gate):
    gate.stack(oidc="jwks=keys.json token=env:A")
    (said,) = warnings(gate, target(), plan(), apply())
    assert "add a `seal-key` line" in said
    gate.stack(oidc="jwks=keys.json token=env:A token=github")
    assert not warnings(gate, target(), plan(), apply())


def test_direct_apply_skips_the_review(gate):
    gate.stack("review required changes target=prod", "review optional changes")
    (said,) = warnings(gate, target(), target("dev", "x"), apply("direct-apply", "*"))
    assert "direct-apply on prod has no plan, so it skips the review at stack:5" in said


@pytest.mark.parametrize(
    "others, warned",
    [
        (["required changes"], True),
        (["requisite changes on=plan allow=no-refresh"], True),
        (["required changes target=prod protect=a.b"], True),
        (["sufficient changes"], True),
        (["sufficient changes", "sufficient changes allow=targeted"], False),
        (["optional changes"], False),
        (["required changes target=dev"], False),
        (["required changes allow=invoke,Targeted"], False),
        (["required changes allow=invoke allow=approved-targeted"], False),
    ],
)
def test_second_changes_line_refuses_an_approved_targeted_plan(gate, others, warned):
    lines = [*others, "required changes target=prod* allow=approved-targeted"]
    gate.stack(*(f"review {line}" for line in lines))
    gate.write("rules", PINS + target() + target("prod2", "y") + target("dev", "x"))
    done = gate.run("check")
    assert done.returncode == 0, done.stderr
    expected = "stack:5: warning: this line refuses every targeted plan on prod, though stack:6"
    assert [each.startswith(expected) for each in done.stderr.splitlines()] == [True] * warned


def test_apply_role_under_different_rules(gate):
    alike = apply(event="push schedule"), apply(on="dev", event="schedule push")
    assert not warnings(gate, target(), target("dev"), plan(), *alike)
    (said,) = warnings(gate, target(), target("dev"), plan(), apply(), apply(on="dev", actor="x"))
    assert "dev has this apply role too, under other rules" in said
    (said,) = warnings(gate, target(), target("dns", repository="acme/dns"), plan(), apply(on="*"))
    assert "dns has this apply role too" in said


def test_gitlab_has_other_events(gate):
    gitlab.configure(gate, f"issue required {gate.plugin('lender')}")
    assert not warnings(gate, target(), plan(event="web"))
    assert "a branch or tag" in warnings(gate, target(), plan(event="merge_request_event"))[0]
    assert "only a same-repo job" in warnings(gate, target(), start(origin="fork"))[0]
    assert "PROJECT//PATH" in warnings(gate, target(), plan(workflow=WORKFLOW))[0]
    assert "no base-branch" in warnings(gate, target(), plan(**{"base-branch": "main"}))[0]


@pytest.mark.parametrize("platform", ["github", "gitlab"])
def test_check_knows_the_events_that_the_plugin_does(gate, platform):
    """For each, it calls a rule on a branch impossible exactly if the plugin gives no branch."""
    if platform == "gitlab":
        gitlab.configure(gate, f"issue required {gate.plugin('lender')}")
    table = (needs.ROOT / "plugins" / platform / "platform.c").read_text()
    events = re.findall(r'\{ "(\w+)", (?!RG_EVENT_UNKNOWN_ORIGIN)', table)
    assert len(events) > 5
    for event in events:
        job = {"event": event, "branch": "main", "action": "plan", "target": "prod"}
        cases = gate.write("a.cases", block("case x", {**job, "expect": "allow"}))
        never = bool(warnings(gate, target(), plan(event=event)))
        assert gate.run("test", cases).returncode == never, event


@pytest.mark.parametrize(
    "phase, filters, never",
    [
        ("approve", "on=apply,surgery", ""),
        ("approve", "on=apply,plan,Direct-Apply", "plan direct-apply"),
        ("review", "on=plan,apply,read,surgery", "read surgery"),
        ("issue", "on=read,validate,start", "start validate"),
        ("authorize", "on=start,apply target=prod", "start"),
        ("audit", "on=validate,plan target=*", "validate"),
        ("approve", "on=apply", ""),
        ("approve", "target=prod", ""),
        ("authorize", "on=start,validate,surgery", ""),
    ],
)
def test_action_for_which_a_line_never_runs(gate, phase, filters, never):
    gate.stack(gate.probe(phase, options=filters))
    gate.write("rules", PINS + target() + plan() + apply())
    done = gate.run("check")
    named = re.findall(r"^stack:5: warning: this line never runs for ([\w-]+),", done.stderr, re.M)
    assert (done.returncode, named) == (0, never.split())
    assert done.stderr.count("\n") == len(named)


@pytest.mark.parametrize("variable", ["${x}", "$ACCOUNT", "$(id)"])
def test_variable_is_plain_text(gate, variable):
    keys = "directory workspace keep-env sealed-by ignore reads".split()
    conditions = "branch environment workflow workflow-sha actor".split()
    blocks = [("role", target(role=f"a-{variable}")), ("the target's name", target(variable))]
    blocks += [("key", target(backend=f"s3 bucket=b key=a,{variable}"))]
    blocks += [("claim x", target() + plan(claim=f"x {variable}"))]
    blocks += [(key, target(**{key: variable})) for key in keys]
    blocks += [(key, target() + plan(**{key: variable})) for key in conditions]
    for key, rules in blocks:
        (said,) = warnings(gate, rules)
        assert f"{key} has a $ that is taken as plain text" in said
    gate.write("rules", PINS + target(role="a$b$"))
    gate.stack(f"review required changes protect=PLANTED{variable}")
    done = gate.run("check")
    idle, said = done.stderr.splitlines()
    assert done.returncode == 0 and "stack:5: warning: protect has a $" in said
    assert "protects nothing" in idle and "PLANTED" not in done.stderr


WORKFLOWS = {
    "github": (
        ["*", "ac*", "acme/*", "acme/ci/.git*", "acme/.github/.github/workflows/*", f"{FILE}*"]
        + [f"{FILE}@{ref}" for ref in ("*", "re*", "refs/tags/v*", "refs/heads/a@b", "0f*")]
        + ["acme/ci/dynamic/pages/pages-build-deployment@refs/heads/main"]
        + ["./*", "./.github/workflows/ci.yml@*", "./.github/workflows/a.yml@refs/heads/main"],
        [".github/workflows/ci.yml@*", ".github/*", "ci.yml@*", "./ci.yml@*", "./", f"./{WORKFLOW}"]
        + ["./.github/workflows/ci.yml", "./.github/workflows/ci.yml@main"]
        + ["network/.github/workflows/ci.yml@*", "acme/ci@*", "acme/ci/ci.yml@refs/heads/main"]
        + [FILE, f"{FILE}@v1*", f"{FILE}@0f1e2d3", f"/{WORKFLOW}", f"github.com/{WORKFLOW}"],
    ),
    "gitlab": (
        ["*", "acme/*", "acme/network//*", "acme/a/b//ci/x.yml@*", "acme/b//x.yml@refs/heads/main"]
        + ["./*", "./.gitlab-ci.yml@*", "./ci/x.yml@refs/heads/main"],
        [".gitlab-ci.yml@*", "acme/network/.gitlab-ci.yml@*", "network//.gitlab-ci.yml@*"]
        + [".//x.yml@*", "./x.yml", "./x.yml@main", "./@*"]
        + ["gitlab.com/acme/network//x.yml@*", "acme/network//x.yml@main*", "acme/network//x.yml"],
    ),
}


@pytest.mark.parametrize("platform", WORKFLOWS)
def test_workflow_that_no_job_has(gate, platform):
    if platform == "gitlab":
        gitlab.configure(gate, f"issue required {gate.plugin('lender')}")
    good, bad = WORKFLOWS[platform]
    values = " ".join(good + bad)
    said = "\n".join(warnings(gate, target(**{"sealed-by": values}), plan(workflow=values)))
    for key in ("workflow", "sealed-by"):
        assert re.findall(f'the {key} "(.*)" will never match: write ', said) == bad


@pytest.mark.parametrize(
    "key, good, bad",
    [
        ("branch", "main release/* a@b v1.2", "refs/heads/* v[0-9]* ^main$ pr-? release/ /a a..b"),
        ("event", "push PULL_*", "pull-request* puhs"),
        ("workflow-sha", f"{'0f' * 20} {'0F' * 32} 0f1e*", "0f1e2d3 main v1*"),
        ("actor", "octocat dependabot[bot] ci-*", "@octocat acme/sre a,b me@acme.example"),
        ("repository", "acme/network acme/.github", "acme/network.git acme/net-? acme/{a,b}"),
        ("workspace", "default pr-*", "dev,prod team/a pr-?"),
        ("keep-env", "TF_VAR_* http_proxy", "A=1 A,B"),
        ("ignore", "build *.zip ../x .cache/* /opt/modules/*", "build/ ./build a//b a/./b"),
        ("reads", "scripts/* ../../lib.sh", "scripts/ ./scripts/* /scripts/*"),
    ],
)
def test_value_that_can_never_match(gate, key, good, bad):
    line = {key: f"{good} {bad}"}
    in_target = key in ("workspace", "keep-env", "ignore", "reads")
    said = warnings(gate, target(**line) if in_target else target() + plan(**line))
    assert [re.search(f'the {key} "(.*)" will never match', one)[1] for one in said] == bad.split()


def template(name="${name}-${env}", **lines):
    usual = {"repositories": "acme/*", "each": "env=dev w=ok", "EACH": "env=prod w=b?"}
    return block(f"template {name}", {**usual, "backend": "local", **lines})


@pytest.mark.parametrize(
    "lines, messages",
    [
        ({}, []),
        ({"backend": "any"}, ["(acme/dns env=dev w=ok): warning: `backend any`"]),
        ({"workspace": "${w}"}, ['(acme/dns env=prod w=b?): warning: the workspace "b?"']),
        ({"workspace": "${name}? x? ${w}"}, ['"dns?"', '"x?"', '"b?"']),
        ({"keep-env": "*", "shared-role": "yes"}, ["`keep-env *`", "`shared-role yes`"]),
        ({"ignore": "${name}/", "reads": "${name}/"}, ['ignore "dns/"', 'reads "dns/"']),
        ({"providers": "*/a/${name} */b/${name}"}, ["*/a/dns", "*/b/dns"]),
        ({"directory": "$HOME", "reads": "$HOME"}, ["directory has a $", "reads has a $"]),
        ({"apply-role": "lender ${env}"}, ["dns-dev has this apply role too"]),
        ({"inputs": "TF_VAR_a"}, ["inputs limits nothing"]),
        ({"broker": "yes"}, ["no broker is named", "refuses the local backend"]),
    ],
)
def test_template_has_each_warning_once(gate, lines, messages):
    said = warnings(gate, template(**lines))
    assert len(said) == len(messages), said
    assert all(message in line for message, line in zip(messages, said)), said


def test_rule_has_a_warning_for_each_template_and_each_plain_target(gate):
    gate.stack("review required changes")
    blocks = template(), template("x-${name}-${env}"), target("y", "y"), target("z", "z")
    said = "\n".join(warnings(gate, *blocks, apply("apply direct-apply", "*")))
    for pattern in (r"allows a plan on (\S+)", r"direct-apply on (\S+)"):
        assert re.findall(pattern, said) == ["dns-dev", "x-dns-dev", "y", "z"]


def test_plugin_warns_once_about_a_templates_role(gate):
    gate.stack("issue required aws target=*-prod", issue="aws")
    kinds = ("plan", "apply")
    roles = {f"{kind}-role": "aws arn:x:iam::1:role/${name}-${env}-" + kind for kind in kinds}
    said = warnings(gate, template(**roles))
    assert [line.count("no STS is known") for line in said] == [1, 1]
    assert "dns-dev-plan" in said[0] and "dns-dev-apply" in said[1]


def test_plugin_warns_about_each_template(gate):
    gate.stack(issue="aws")
    role = "aws arn:x:iam::1:role/${name}-${env}"
    other = {"plan-role": role.replace("role/", "role/other-")}
    said = warnings(gate, template(**{"plan-role": role}), template("x${name}-${env}", **other))
    assert len(said) == 2 and "role/other-dns-dev" in said[1]


FUSSY = """
#include <runnergate/plugin.h>
#include <string.h>
static rg_verdict fuss(struct rg_call *call)
{
    const char *role = call->option(call, "role", 0);

    if (role) {
        call->say(call, RG_PASS, "%s is old", role);
        call->say(call, RG_PASS, "%s is %s", role, strstr(role, "prod") ? "big" : "tiny");
    }
    return RG_PASS;
}
static const struct rg_option options[] = { { "role", RG_STRING, RG_ROLE }, { 0 } };
const struct rg_plugin rg_plugin_v1 = {
    .level = RG_ABI_LEVEL, .name = "fussy", .options = options, .validate = fuss, .issue = fuss
};
"""


def test_plugins_different_warnings_about_one_line_all_stay(gate):
    plugin = gate.folder / "fussy.so"
    command = [needs.tool("cc"), "-shared", "-fPIC", "-I", needs.ROOT / "loader/include"]
    subprocess.run([*command, "-o", plugin, gate.write("fussy.c", FUSSY)], check=True)
    gate.stack(issue=plugin)
    said = warnings(gate, template(**{"plan-role": "fussy ${name}-${env}"}))
    texts = [line.partition("fussy: ")[2] for line in said]
    assert texts == ["dns-dev is old", "dns-dev is tiny", "dns-prod is big"]


def test_run_apply(gate):
    (said,) = warnings(gate, target(), apply("run-apply"))
    assert "run-apply gives any command the apply role, so it goes round seals and reviews" in said
    assert len(warnings(gate, template(), apply("run-apply", "*"))) == 1
    assert not warnings(gate, target(), apply("run-plan"))
    said = "\n".join(warnings(gate, target(), apply("run-apply", workflow=None, environment="*")))
    assert "pins no workflow" in said and "`environment *`" in said
    blocks = target(), target("dev"), apply("run-apply"), apply("run-apply", "dev", actor="x")
    assert "dev has this apply role too" in "\n".join(warnings(gate, *blocks))


@pytest.mark.parametrize("actions", ["run-plan", "run-apply", "run-plan run-apply"])
def test_run_on_a_brokered_target(gate, actions):
    gate.write("broker", "connect unix:/run/x.sock\n")
    (said,) = warnings(gate, target(broker="yes", backend="s3 bucket=b"), apply(actions))
    assert f"{' and '.join(actions.split())} can never work on prod" in said


@pytest.mark.parametrize(
    "head, lines, message",
    [
        ("start", {"event": "push isues"}, 'the event "isues" will never match'),
        ("start", {"event": "merge_request_event"}, "no event of that name"),
        ("start", {"actor": "acme/sre"}, "not a team"),
        ("start", {"actor": "${x}"}, "actor has a $"),
        ("start", {"repository": "acme/*.git"}, "without .git"),
        ("plan on prod", {"repository": "acme/dns"}, "deny can never match: its targets"),
        ("start", {"event": "issues Check_Suite issue_* PUSH"}, None),
        ("plan on prod", {"repository": "acme/*"}, None),
        ("apply", {}, None),
    ],
)
def test_deny_that_can_never_match(gate, head, lines, message):
    said = warnings(gate, target(), block(f"deny {head}", lines))
    assert [message in line for line in said] == ([True] if message else [])


def test_deny_on_gitlab(gate):
    gitlab.configure(gate)
    (said,) = warnings(gate, block("deny start", {"event": "web webide issues"}))
    assert '"issues" will never match' in said


@pytest.mark.parametrize("platform", ["github", "gitlab"])
def test_own_workflow_is_held_against_a_named_one(gate, platform):
    if platform == "gitlab":
        gitlab.configure(gate, f"issue required {gate.plugin('lender')}")
    path = ".github/workflows/a.yml@refs/heads/main"
    slashes = "//" if platform == "gitlab" else "/"
    own, named, other = f"./{path}", f"acme/network{slashes}{path}", f"acme/dns{slashes}{path}"

    def said(sealer, planner):
        blocks = target(**{"sealed-by": sealer}), plan(workflow=planner), apply(workflow=own)
        return [line for line in warnings(gate, *blocks) if "seal-key" not in line]

    assert not said(own, named) and not said(named, own) and not said(own, own)
    assert "in sealed-by" in said(own, other)[0] and "in sealed-by" in said(other, own)[0]
    assert not warnings(gate, start(workflow=own, WORKFLOW=named))
    unlike = named.replace("a.yml", "b.yml")
    assert "share no value" in warnings(gate, start(workflow=own, WORKFLOW=unlike))[0]
