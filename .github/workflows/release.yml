# Builds what a release consists of, and keeps it as the run's artifacts. It publishes nothing.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  programs:
    strategy:
      fail-fast: false
      matrix:
        # The oldest systems on offer, since a program needs the C library that it was built with, or a later one.
        runner: [ubuntu-22.04, ubuntu-22.04-arm, macos-14, macos-15-intel]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
      - name: Check that the tag is the version
        if: github.ref_type == 'tag'
        run: test "$GITHUB_REF_NAME" = "v$(make --silent version)"
      - uses: azure/setup-helm@v4
      - name: Install protoc on Linux
        if: runner.os == 'Linux'
        run: sudo apt-get update && sudo apt-get install --yes protobuf-compiler libprotobuf-dev
      - name: Install protoc and GNU tar on macOS
        if: runner.os == 'macOS'
        run: brew install protobuf gnu-tar
      - name: Install Rust
        run: |
          rust=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
          rustup toolchain install "$rust" --profile minimal
          rustup default "$rust"
      - name: Build
        run: cargo build --locked --release -p staffa -p staffad -p staffa-operator
      - name: Pack the archive, and try it
        run: |
          archive=$(scripts/dist "$(make --silent version)" target/release)
          tar --extract --file "$archive" --directory "$RUNNER_TEMP"
          scripts/check-installed "$RUNNER_TEMP"/staffa-*/bin/staffa
      - uses: actions/upload-artifact@v5
        with:
          name: archive-${{ runner.os }}-${{ runner.arch }}
          path: target/dist/
          if-no-files-found: error
      - name: Pack the image
        if: runner.os == 'Linux'
        run: scripts/image "staffa:$(make --silent version)" "$RUNNER_ARCH.tar" target/release/{staffa,staffad,staffa-operator}
      - uses: actions/upload-artifact@v5
        if: runner.os == 'Linux'
        with:
          name: image-${{ runner.arch }}
          path: ${{ runner.arch }}.tar
          if-no-files-found: error
          retention-days: 1

  image:
    needs: programs
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v6
        with:
          pattern: image-*
          path: images
          merge-multiple: true
      - run: scripts/image-index "staffa:$(make --silent version)" staffa-image.tar images/*.tar
      - uses: actions/upload-artifact@v5
        with:
          name: image
          path: staffa-image.tar
          if-no-files-found: error

  packages:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
      - uses: azure/setup-helm@v4
      - run: helm package charts/staffa --destination packages
      - run: python3 -m pip wheel --no-deps --wheel-dir packages ./clients/python
      - uses: actions/upload-artifact@v5
        with:
          name: chart-and-wheel
          path: packages/
          if-no-files-found: error
