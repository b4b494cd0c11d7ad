#!/usr/bin/python3 -I
"""A check for the exec plugin: only their owners may apply changes to some resource types.

    review required exec program=owners.py argument=aws_iam_*=alice,bob argument=aws_kms_*=carol

runnergate-plugin(3) has the protocol. An exception needs no handling: it refuses the job.
"""

import fnmatch
import json
import sys
from typing import Any, Iterator


def objections(facts: dict[str, Any], reserved: list[str]) -> Iterator[str]:
    # Whoever runs a job again applies it too. No signature vouches for that name, so it can only
    # count against the job.
    people = {facts["job.actor"], facts.get("job.triggering_actor", facts["job.actor"])}
    # A list with nothing in it is absent.
    changes = list(zip(facts.get("plan.change.type", []), facts.get("plan.change.label", [])))
    for entry in reserved:
        types, owners = entry.split("=")
        if {name.lower() for name in people} <= set(owners.lower().split(",")):
            continue
        for kind, label in changes:
            if fnmatch.fnmatchcase(kind, types):
                yield f"only {owners.replace(',', ' or ')} may apply a change to {label}"


def main() -> None:
    request = json.load(sys.stdin)
    if request["version"] != 1 or request["phase"] != "review" or not sys.argv[1:]:
        print("error needs version 1, a review line, and arguments such as aws_iam_*=alice,bob")
        return
    planning = request["facts"]["request.action"] == "plan"
    found = list(objections(request["facts"], sys.argv[1:]))
    for objection in found:
        # Anyone may plan, so that an owner has something to apply.
        print("warn" if planning else "deny", objection)
    if planning or not found:
        print("pass")


if __name__ == "__main__":
    main()
