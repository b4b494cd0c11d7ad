# acme/network/.github/workflows/validate.yml
# For every pull request, a fork's too. It has no token, no secret and no role.
name: Validate

on: pull_request

permissions:
  contents: read

jobs:
  validate:
    runs-on: self-hosted
    strategy:
      fail-fast: false
      matrix:
        name: [dev, prod]
    defaults:
      run:
        working-directory: envs/${{ matrix.name }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: hashicorp/setup-terraform@v4
        with:
          terraform_version: 1.15.5
          terraform_wrapper: false
      - run: runnergate terraform fmt -check -recursive
      - run: runnergate terraform init -backend=false
      - run: runnergate terraform validate
