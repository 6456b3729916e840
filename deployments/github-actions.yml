# Holds each pull request to an eval's gate. Copy this file to .github/workflows/assay.yml, and then:
#  - set ASSAY_SOURCE and EVAL below;
#  - add the keys that your eval needs to the step "Run the eval".
# Commit the eval's .baseline.json too, and each run is compared with it.
name: assay

on:
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

env:
  # These stand here, since a pull request from a fork gets none of the repository's variables.
  # Where assay's code is: a path in your repository, or a git URL such as git+https://HOST/OWNER/assay.git@COMMIT.
  ASSAY_SOURCE: ./tools/assay
  EVAL: eval.yaml

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false

      - uses: actions/setup-python@v7
        with:
          python-version: "3.14"

      - name: Install assay
        # A bare name is refused, since pip would fetch someone else's package of that name.
        run: |
          case "$ASSAY_SOURCE" in
            git+* | ./* | /* | .) python -m pip install "$ASSAY_SOURCE" ;;
            *) echo "::error::Set ASSAY_SOURCE in this workflow to a URL that starts with git+, or a path that starts with ./"; exit 2 ;;
          esac

      # Any exit code but 0 fails the job: 1 is a fail, 2 is bad input, and 3 is incomplete.
      - name: Run the eval
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
        run: |
          mkdir -p assay-results
          assay run "$EVAL" --junit assay-results/junit.xml --markdown assay-results/comment.md --json > assay-results/run.json

      - name: Write the report
        if: ${{ !cancelled() }}
        # Without a verdict there must still be a comment, or an earlier pass would stay on the pull request.
        run: |
          mkdir -p assay-results
          if [ -s assay-results/comment.md ]; then
            assay report "$(jq -r .run_id assay-results/run.json)" -o assay-results/report.html
          else
            echo "## ⚠️ The eval ended without a verdict. The log says why." > assay-results/comment.md
          fi
          cat assay-results/comment.md >> "$GITHUB_STEP_SUMMARY"

      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: assay-results
          path: assay-results
          overwrite: true

  # A job of its own, so that the pull request's code never runs beside a token that can write.
  comment:
    needs: gate
    # A fork's token can't comment. Its result is in the summary of the job above.
    if: ${{ !cancelled() && github.event.pull_request.head.repo.full_name == github.repository }}
    runs-on: ubuntu-latest
    timeout-minutes: 5
    permissions:
      pull-requests: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          name: assay-results

      - name: Post or update the comment
        env:
          GH_TOKEN: ${{ github.token }}
          PULL_REQUEST: ${{ github.event.pull_request.number }}
        run: |
          export MARKER="<!-- assay: $EVAL -->"
          {
            echo "$MARKER"
            cat comment.md
            echo
            echo "[The log and the report]($GITHUB_SERVER_URL/$GITHUB_REPOSITORY/actions/runs/$GITHUB_RUN_ID)"
          } > body.md
          issues="repos/$GITHUB_REPOSITORY/issues"
          earlier=$(gh api --paginate "$issues/$PULL_REQUEST/comments" \
            --jq '.[] | select(.user.login == "github-actions[bot]" and (.body | startswith(env.MARKER))) | .id')
          if [ -n "$earlier" ]; then
            gh api --silent --method PATCH "$issues/comments/${earlier##*$'\n'}" --field body=@body.md
          else
            gh api --silent "$issues/$PULL_REQUEST/comments" --field body=@body.md
          fi
