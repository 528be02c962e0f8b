#!/usr/bin/env bash
# Checks the format and the lints of all code, with warnings denied.
set -euo pipefail
cd "$(dirname "$0")/.."

# Bare-metal code is linted for its own target, as `cargo guprof build` would compile it.
# Asked for with a test, cargo-guprof is the build that `make test` has made already.
cargo test --locked --no-run --test launch
guprof=$(realpath "${CARGO_TARGET_DIR:-target}/debug/cargo-guprof")

set -x
git ls-files -z '*.rs' | xargs -0 rustfmt --edition 2024 --check
git ls-files -z '*.sh' .ci/run | xargs -0 shellcheck
npm run --prefix tools/web lint

cargo clippy --locked --all-targets -- -D warnings
cargo clippy --locked --test soak --test linux -- -D warnings
cargo clippy --locked --package guprof-hosted -- -D warnings
cargo clippy --locked --package guprof-fuzz --no-default-features -- -D warnings
# The build script compiles the plugin, so cargo has no target for it.
clippy-driver qemu/plugin/lib.rs --crate-type=cdylib --edition=2024 --emit=metadata --out-dir "${guprof%/*}" -D warnings
"$guprof" clippy --locked -- -D warnings
# The same code as --profiling none, without a second `core` to check.
"$guprof" clippy --locked --features guprof-x86/off -- -D warnings
(cd capi && "$guprof" clippy --locked -- -D warnings)
(cd examples/rust && "$guprof" clippy --locked -- -D warnings)
(cd examples/cortex-m && ../../scripts/with-core.sh cargo clippy --locked -- -D warnings)
