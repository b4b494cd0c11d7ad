# make test. Needs an installed runnergate, Python, and Terraform, or TERRAFORM=tofu.
TERRAFORM ?= terraform

# In a new folder, because runnergate trusts none that others can write to.
test: example.tfplan
	dir=$$(mktemp -d) && trap 'rm -r "$$dir"' EXIT && \
	install -m 644 stack rules "$$dir" && install -m 755 owners.py "$$dir" && \
	runnergate --config "$$dir" test owners.cases

example.tfplan: main.tf
	$(TERRAFORM) plan -out=$@ >/dev/null

clean:
	rm -f example.tfplan

.PHONY: test clean
