# Copy to .github/workflows/ in a project. It posts how a pull request changes the metrics.
# metrics.json is in git, so this needs no data, remote or training.
name: metrics
on:
  pull_request:
    paths: [metrics.json, params.yaml]

permissions:
  contents: read
  pull-requests: write

jobs:
  diff:
    # A fork's token may not comment.
    if: github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: pip install "dvc>=3.68,<4"
      - name: Compare
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
          DVC_NO_ANALYTICS: "1"
        # Indented as code, so that a label from the data stays text. A comment holds 65,536 bytes.
        run: |
          { dvc params diff "$BASE"; echo; dvc metrics diff "$BASE"; } >diff.txt
          sed 's/^/    /' diff.txt | head --bytes=60000 >comment.md
      - name: Post
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: gh pr comment "$NUMBER" --body-file comment.md --edit-last --create-if-none
