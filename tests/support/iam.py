"""The part of IAM that a trust policy for a web identity uses, as its documentation gives it."""

import re

KEYS = {
    "token.actions.githubusercontent.com": "actor actor_id enterprise_id environment "
    "job_workflow_ref ref repository repository_id repository_owner_id workflow",
    "gitlab.com": "namespace_id pipeline_source project_id ref_protected runner_environment "
    "user_access_level user_email user_id user_login",
}


def pieces(value):
    """Each character, and whether it was escaped as ${*}, ${?} or ${$}."""
    for escaped, plain in re.findall(r"\$\{(.*?)\}|(.)", value, re.S):
        assert plain or escaped in ("*", "?", "$"), f"{value} has a policy variable"
        yield escaped or plain, bool(escaped)


def literal(value):
    return "".join(character for character, _ in pieces(value))


def like(value, claim):
    wild = {("*", False): ".*", ("?", False): "."}
    pattern = "".join(wild.get(piece, re.escape(piece[0])) for piece in pieces(value))
    return re.fullmatch(pattern, claim, re.S) is not None


OPERATORS = {
    "StringEquals": lambda value, claim: literal(value) == claim,
    "StringEqualsIgnoreCase": lambda value, claim: literal(value).lower() == claim.lower(),
    "StringLike": like,
}


def conditions(statement):
    for operator, tests in statement.get("Condition", {}).items():
        for key, values in tests.items():
            yield operator, key, [values] if isinstance(values, str) else values


def accept(policy):
    """As CreateRole would, with its demand for a subject or a workflow."""
    assert policy["Version"] == "2012-10-17" and policy["Statement"]
    for statement in policy["Statement"]:
        assert statement["Action"] == "sts:AssumeRoleWithWebIdentity"
        provider = statement["Principal"]["Federated"].partition(":oidc-provider/")[2]
        scoping = (f"{provider}:sub", f"{provider}:job_workflow_ref")
        scoped = [key in scoping and "*" not in values for _, key, values in conditions(statement)]
        assert statement["Effect"] == "Deny" or any(scoped)
    return policy


def admits(policy, claims):
    provider = claims["iss"].removeprefix("https://")
    known = ["aud", "sub", *KEYS.get(provider, "").split()]
    context = {f"{provider}:{name}": claims[name] for name in known if name in claims}
    effects = {
        statement["Effect"]
        for statement in policy["Statement"]
        if statement["Principal"]["Federated"].endswith(f":oidc-provider/{provider}")
        and all(
            key in context and any(OPERATORS[operator](value, context[key]) for value in values)
            for operator, key, values in conditions(statement)
        )
    }
    return effects == {"Allow"}
