# acme/network/.github/workflows/deploy.yml
# Deploys main to dev, and then to prod.
name: Deploy

on:
  push:
    branches: [main]
  workflow_dispatch:

permissions: {}

# Each group is held from the plan to the end of the apply. A new run never cancels that; it
# replaces the run that was waiting for the group, whose changes it includes.
jobs:
  dev:
    concurrency:
      group: deploy-dev
      cancel-in-progress: false
    permissions:
      actions: read
      contents: read
      id-token: write
    uses: acme/pipelines/.github/workflows/apply.yml@main
    with:
      name: dev
      directory: envs/dev
      environment: dev

  prod:
    needs: dev
    # Spelled out, since by default a skip can carry down the chain, and dev may skip its apply.
    if: ${{ !cancelled() && needs.dev.result == 'success' }}
    concurrency:
      group: deploy-prod
      cancel-in-progress: false
    permissions:
      actions: read
      contents: read
      id-token: write
    uses: acme/pipelines/.github/workflows/apply.yml@main
    with:
      name: prod
      directory: envs/prod
      environment: prod
