# acme/network/.github/workflows/comment.yml
# Optional: the comment /deploy starts deploy.yml on main. Anyone can comment, so this job gets no
# role, checks out nothing, and stays off the runners that have the hook.
name: Comment

on:
  issue_comment:
    types: [created]

permissions: {}

jobs:
  dispatch:
    if: github.event.comment.body == '/deploy'
    runs-on: ubuntu-latest
    permissions:
      actions: write
    steps:
      - name: Dispatch, for someone who could have done so
        env:
          GH_TOKEN: ${{ github.token }}
          COMMENTER: ${{ github.event.comment.user.login }}
        run: |
          repository=repos/$GITHUB_REPOSITORY
          case $(gh api "$repository/collaborators/$COMMENTER/permission" --jq .permission) in
          admin | write) gh api "$repository/actions/workflows/deploy.yml/dispatches" -f ref=main ;;
          *) echo '::error::/deploy takes write access to the repository'; exit 1 ;;
          esac
