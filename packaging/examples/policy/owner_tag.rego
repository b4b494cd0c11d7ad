# Everything that can be tagged names its owner, in its own tags or the provider's default ones.
package owner_tag

deny contains sprintf("%s has no owner tag", [change.address]) if {
	some change in input.resource_changes
	change.mode == "managed"
	is_object(change.change.after)
	"tags" in object.keys(change.change.after) | object.keys(change.change.after_unknown)
	not has_owner(change.change)
}

has_owner(change) if {
	some field in ["tags", "tags_all"]
	not change.after[field].owner in {"", null}
	change.after[field].owner
}

has_owner(change) if change.after_unknown.tags.owner
