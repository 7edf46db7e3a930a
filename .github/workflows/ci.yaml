name: CI

on:
  pull_request:
  push:
    branches: [main]
    tags: [v*]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    container:
      image: rust:1.95-bookworm
      options: --init
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - uses: actions/setup-node@v4
        with: {node-version: 22}
      - name: Get Talos's test data, which is under MPL-2.0
        run: |
          git clone --quiet --depth 1 --branch v1.14.0-rc.1 https://github.com/siderolabs/talos /tmp/talos
          from=/tmp/talos/pkg/machinery/config to=../shared/corpus/talos
          mkdir -p "$to"
          cp -r "$from/types/v1alpha1/testdata/stability" "$to/generate"
          cp -r "$from/configpatcher/testdata" "$to/patch"
          cp -r "$from/types/v1alpha1/testdata/strategic" "$to/patch/legacy-merge"
          cp "$from/schemas/config.schema.json" "$to"
      - run: .ci/run

  build:
    if: github.ref_type == 'tag'
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    container: rust:1.95-bookworm
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - run: cargo xtask dist
      - name: The tag is the version
        run: ls "target/dist/ichor-$GITHUB_REF_NAME"-linux-*.tar.gz
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: target/dist/ichor-*

  release:
    needs: [test, build]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      # One after the other, since each has the chart.
      - uses: actions/download-artifact@v4
        with: {name: ubuntu-24.04-arm, path: dist}
      - uses: actions/download-artifact@v4
        with: {name: ubuntu-24.04, path: dist}
      - run: rustup toolchain install 1.95 --profile minimal
      - name: Push the image
        run: |
          skopeo login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
          cargo +1.95 xtask image --push "ghcr.io/${GITHUB_REPOSITORY,,}:$GITHUB_REF_NAME" dist/*.oci.tar
      - name: Publish the files
        working-directory: dist
        run: |
          sha256sum ichor-* > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes ichor-* SHA256SUMS
