"""The decision of packaging/examples/rules for a plan on prod, made with PyJWT."""

import json
import os
import sys

import jwt

token = os.environ["TOKEN"]
with open(sys.argv[1]) as keys, open(os.environ["GITHUB_EVENT_PATH"]) as payload:
    key = jwt.PyJWKSet.from_json(keys.read())[jwt.get_unverified_header(token)["kid"]].key
    event = json.load(payload)
claims = jwt.decode(token, key, ["RS256"], audience="runnergate", issuer=os.environ["ISSUER"])
pinned = (claims["repository_id"], claims["repository_owner_id"]) == ("812345671", "4471")
if claims["event_name"] == "pull_request":
    own = event["pull_request"]["head"]["repo"]["id"] == event["repository"]["id"]
    allowed = own and claims["base_ref"] == "main"
else:
    events = ("push", "workflow_dispatch", "schedule")
    allowed = claims["event_name"] in events and claims["ref"] == "refs/heads/main"
sys.exit(0 if pinned and allowed and event["repository"]["id"] == 812345671 else 77)
