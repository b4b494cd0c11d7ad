# The decision of packaging/examples/rules for a plan on prod, for `opa eval` to make.
package gate

claims := payload if {
	[valid, _, payload] := io.jwt.decode_verify(opa.runtime().env.TOKEN, {
		"cert": json.marshal({"keys": data.keys}),
		"iss": opa.runtime().env.ISSUER,
		"aud": "runnergate",
	})
	valid
}

pinned if {
	lower(claims.repository) == "acme/network"
	claims.repository_id == "812345671"
	claims.repository_owner_id == "4471"
	input.repository.id == 812345671
}

allow if {
	pinned
	claims.event_name == "pull_request"
	claims.base_ref == "main"
	input.pull_request.head.repo.id == input.repository.id
}

allow if {
	pinned
	claims.event_name in {"push", "workflow_dispatch", "schedule"}
	claims.ref == "refs/heads/main"
}
