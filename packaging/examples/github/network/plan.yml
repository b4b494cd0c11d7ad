# acme/network/.github/workflows/plan.yml
# Shows what a pull request would change. The plan itself is not kept.
name: Plan

on:
  pull_request:
    branches: [main]

permissions: {}

jobs:
  plan:
    # This only spares a fork a failed check. It is the rules that keep the role from it.
    if: github.event.pull_request.head.repo.id == github.event.repository.id
    strategy:
      fail-fast: false
      matrix:
        name: [dev, prod]
    permissions:
      contents: read
      id-token: write
    uses: acme/pipelines/.github/workflows/plan.yml@main
    with:
      name: ${{ matrix.name }}
      directory: envs/${{ matrix.name }}
