name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  # Each job runs .ci/run with one step. `none` is the checks of style and types, and the build.
  test:
    name: ${{ matrix.step == 'none' && 'lint and build' || matrix.step }}
    strategy:
      fail-fast: false
      matrix:
        step: [none, quick, profiles, guest, asan, tsan, package]
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    container:
      image: node:20-bookworm
      # The tests make namespaces and loop devices.
      options: --init --privileged --volume /dev:/dev
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/ccache
            ~/.cache/zig
          key: compilers-${{ matrix.step }}-${{ hashFiles('native/**', 'binding.gyp', 'CMakeLists.txt') }}
          restore-keys: compilers-${{ matrix.step }}-
      - run: git config --global --add safe.directory "$PWD"
      - run: npm install --global npm@11
      - run: bash .ci/run ${{ matrix.step }}
      - name: Pack, from the objects that were tested
        if: matrix.step == 'package'
        run: |
          export PATH="$PATH:/var/cache/hoststate-ci/tools/bin" CCACHE_NOHASHDIR=true
          npm pack
          test "$(tar -tzf hoststate-*.tgz | grep -c '\.node$')" = 5
      - uses: actions/upload-artifact@v4
        if: matrix.step == 'package'
        with:
          name: tarball
          path: hoststate-*.tgz
          if-no-files-found: error

  release:
    if: startsWith(github.ref, 'refs/tags/v')
    needs: test
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    environment: release
    permissions:
      contents: write
      # For npm's trusted publishing, which needs no stored token.
      id-token: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: tarball
      - uses: actions/setup-node@v4
        with:
          node-version: 24
      - name: Publish the tarball of the tag's version
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          tarball="./hoststate-${GITHUB_REF_NAME#v}.tgz"
          test -f "$tarball"
          npm publish "$tarball"
          gh release create "$GITHUB_REF_NAME" "$tarball" --verify-tag --generate-notes
