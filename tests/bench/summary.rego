# What `runnergate show` lists, from `terraform show -json`.
package summary

changes contains [change.address, change.change.actions] if {
	some change in input.resource_changes
	change.change.actions != ["no-op"]
}
