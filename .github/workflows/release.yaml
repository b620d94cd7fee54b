name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      matrix:
        include:
          - {runner: ubuntu-24.04, target: x86_64-unknown-linux-musl, binary: kubectl-safe_drain}
          - {runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-musl, binary: kubectl-safe_drain}
          - {runner: macos-15-intel, target: x86_64-apple-darwin, binary: kubectl-safe_drain}
          - {runner: macos-15, target: aarch64-apple-darwin, binary: kubectl-safe_drain}
          - {runner: windows-2025, target: x86_64-pc-windows-msvc, binary: kubectl-safe_drain.exe}
    runs-on: ${{ matrix.runner }}
    env:
      TARGET: ${{ matrix.target }}
      BINARY: target/${{ matrix.target }}/release/${{ matrix.binary }}
      CARGO_TARGET_X86_64_PC_WINDOWS_MSVC_RUSTFLAGS: -C target-feature=+crt-static
    steps:
      - uses: actions/checkout@v4
      - name: Install the C compiler for static builds
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update
          sudo apt-get install --yes musl-tools
          echo CC=musl-gcc >> "$GITHUB_ENV"
      - name: Build
        run: |
          rustup update stable
          rustup target add "$TARGET"
          cargo build --locked --release --bin kubectl-safe_drain --target "$TARGET"
      - name: Check that it runs, and has the tag's version
        run: '"$BINARY" --version | tr -d "\r" | grep " ${GITHUB_REF_NAME#v}$"'
      - name: Check that it is static
        if: runner.os == 'Linux'
        run: file "$BINARY" | grep -E 'statically linked|static-pie linked'
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: ${{ env.BINARY }}
          if-no-files-found: error

  # Packaging happens on Linux alone, since xtask shares the Unix-only lab.
  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          path: binaries
      - name: Package
        run: |
          rustup update stable
          binaries=()
          for binary in binaries/*/*; do
            binaries+=(--binary "$(basename "$(dirname "$binary")")=$binary")
          done
          home="$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
          cargo xtask dist "${binaries[@]}" --homepage "$home" --base-url "$home/releases/download/$GITHUB_REF_NAME"
      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --generate-notes
