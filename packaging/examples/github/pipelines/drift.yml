# acme/pipelines/.github/workflows/drift.yml
# Says why one folder's plan is not empty, in an issue that it keeps up to date. It applies nothing.
name: Drift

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

jobs:
  triage:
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
      # The key is a prefix, so this gets the newest seal that apply.yml saved.
      - uses: actions/cache/restore@v5
        with:
          path: ${{ inputs.directory }}/applied.seal
          key: applied/${{ inputs.name }}/
          restore-keys: applied/${{ inputs.name }}/
      - run: runnergate terraform init
      - id: plan
        run: exec runnergate terraform plan -lock-timeout=10m -out=plan.tfplan
      - name: Find the causes
        if: steps.plan.outputs.changes == 'true'
        run: |
          if [ -f applied.seal ]; then set -- --since applied.seal; fi
          runnergate drift plan.tfplan "$@" --format markdown >"$RUNNER_TEMP/drift.md" || [ $? -eq 2 ]
      - if: steps.plan.outputs.changes == 'true'
        uses: actions/upload-artifact@v7
        with:
          name: drift-${{ inputs.name }}
          path: ${{ runner.temp }}/drift.md
          retention-days: 1
          overwrite: true
      - name: Leave no plan on the runner
        if: always()
        run: rm -f plan.tfplan

  # A job of its own, so that no provider runs beside a token that can write.
  report:
    needs: triage
    if: needs.triage.outputs.changes == 'true'
    runs-on: ubuntu-latest
    permissions:
      issues: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          name: drift-${{ inputs.name }}
      - name: Open the issue, or update it
        env:
          GH_TOKEN: ${{ github.token }}
          TITLE: Drift in ${{ inputs.name }}
        run: |
          issues=repos/$GITHUB_REPOSITORY/issues
          open=$(gh api "$issues" -X GET --paginate -f creator='github-actions[bot]' \
            --jq '.[] | select(.title == env.TITLE) | .number')
          if [ -n "$open" ]; then
            gh api "$issues/${open%%[!0-9]*}" -X PATCH --silent -F body=@drift.md
          else
            gh api "$issues" --silent -f title="$TITLE" -F body=@drift.md
          fi
