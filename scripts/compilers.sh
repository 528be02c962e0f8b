#!/usr/bin/env bash
# Usage: compilers.sh [RELEASE...]
# Runs the tests of the build with each release of Rust, and the real bootimage with the last.
# The compilers come from conda-forge, into RUST_FOLDER. No toolchain of rustup's is touched.
set -euo pipefail
cd "$(dirname "$0")/.."
(($#)) || set -- 1.85.0 1.89.0 1.95.0 1.96.0
folder=${RUST_FOLDER:-${XDG_CACHE_HOME:-$HOME/.cache}/guprof/rust}

for release in "$@"; do
    prefix=$folder/$release
    if [[ ! -x $prefix/bin/rustc ]]; then
        command -v micromamba >/dev/null || { echo "compilers: install micromamba, then try again" >&2; exit 1; }
        echo "compilers: installing Rust $release from conda-forge in $prefix" >&2
        micromamba create --yes --quiet --no-deps --override-channels -c conda-forge -p "$prefix" \
            {rust,rust-src,rust-std-x86_64-unknown-linux-gnu}="$release"
    fi
    echo "== Rust $release"
    GUPROF_TEST_RUST=$prefix cargo test --locked --test launch -- build:: flows:: toolchain::
done
scripts/bootimage.sh "$prefix" "${CARGO_TARGET_DIR:-target}/debug" "${CARGO_TARGET_DIR:-target}/tmp/bootimage"
