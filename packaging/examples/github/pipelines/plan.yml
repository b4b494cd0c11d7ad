# acme/pipelines/.github/workflows/plan.yml
# Plans one folder with the plan role. The job's summary shows the changes and the digest.
name: Plan

on:
  workflow_call:
    inputs:
      name:
        description: Tells this folder from the others in the repository; no slashes
        type: string
        required: true
      directory:
        description: The Terraform folder
        type: string
        required: true
      upload:
        description: Keep the plan for an apply job
        type: boolean
        default: false
    outputs:
      changes:
        description: Whether there is anything to apply, as true or false
        value: ${{ jobs.plan.outputs.changes }}

jobs:
  plan:
    runs-on: self-hosted
    permissions:
      contents: read
      id-token: write
    outputs:
      changes: ${{ steps.plan.outputs.changes }}
    defaults:
      run:
        working-directory: ${{ inputs.directory }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: hashicorp/setup-terraform@v4
        with:
          terraform_version: 1.15.5
          terraform_wrapper: false
      - run: runnergate terraform init
      # With exec, a cancellation reaches the wrapper, and Terraform releases its lock.
      - id: plan
        run: exec runnergate terraform plan -lock-timeout=10m -out=plan.tfplan
      # The plan holds the state's secrets, and whoever can read the repository can fetch it.
      - if: inputs.upload && steps.plan.outputs.changes == 'true'
        uses: actions/upload-artifact@v7
        with:
          name: plan-${{ inputs.name }}
          path: |
            ${{ inputs.directory }}/plan.tfplan
            ${{ inputs.directory }}/plan.tfplan.seal
          retention-days: 1
          overwrite: true
      - name: Leave no plan on the runner
        if: always()
        run: rm -f plan.tfplan
