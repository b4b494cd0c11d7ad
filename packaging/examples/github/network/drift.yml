# acme/network/.github/workflows/drift.yml
# Looks for drift every day. It stays out of deploy.yml's concurrency groups, where it would
# replace a waiting deployment.
name: Drift

on:
  schedule:
    - cron: 17 5 * * *
  workflow_dispatch:

permissions: {}

jobs:
  drift:
    strategy:
      fail-fast: false
      matrix:
        name: [dev, prod]
    permissions:
      contents: read
      id-token: write
      issues: write
    uses: acme/pipelines/.github/workflows/drift.yml@main
    with:
      name: ${{ matrix.name }}
      directory: envs/${{ matrix.name }}
