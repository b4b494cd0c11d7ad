# No S3 bucket is opened to the public: by an ACL, by a policy, or by lifting the block.
package no_public_bucket

planned contains change if {
	some change in input.resource_changes
	change.mode == "managed"
	change.change.after != null
}

public_acls := {"public-read", "public-read-write", "authenticated-read"}

deny contains sprintf("%s has a public ACL", [change.address]) if {
	some change in planned
	change.type in {"aws_s3_bucket", "aws_s3_bucket_acl"}
	change.change.after.acl in public_acls
}

deny contains sprintf("%s does not set %s", [change.address, setting]) if {
	some change in planned
	change.type == "aws_s3_bucket_public_access_block"
	some setting in ["block_public_acls", "block_public_policy", "ignore_public_acls", "restrict_public_buckets"]
	object.get(change.change.after, setting, false) != true
}

# A policy that is known only at apply cannot be seen here; the block above is the backstop.
deny contains sprintf("%s lets anyone in", [change.address]) if {
	some change in planned
	change.type in {"aws_s3_bucket", "aws_s3_bucket_policy"}
	json.is_valid(change.change.after.policy)
	some statement in as_list(json.unmarshal(change.change.after.policy).Statement)
	statement.Effect == "Allow"
	not statement.Condition
	walk(statement.Principal, [_, "*"])
}

as_list(value) := value if is_array(value)

as_list(value) := [value] if not is_array(value)
