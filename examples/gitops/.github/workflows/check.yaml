name: Check
on: pull_request
permissions: {contents: read}
jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/checkout@v4
        with: {ref: "${{ github.base_ref }}", path: .base}
      # Set the repository's variable ICHOR_GIT to where you get Ichor's source.
      - run: cargo install --locked --git "$ICHOR_GIT" ichor
        env: {ICHOR_GIT: "${{ vars.ICHOR_GIT }}"}
      - run: ichor validate -f clusters/home
      - run: ichor plan -f clusters/home --against .base/clusters/home
