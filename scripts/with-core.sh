#!/usr/bin/env bash
# Usage: with-core.sh COMMAND...
# Runs COMMAND so that cargo compiles `core` from its source, for a target that the toolchain has none for.
set -euo pipefail

library=lib/rustlib/src/rust/library
source=$(rustc --print=sysroot)/$library
[[ -e $source ]] || source=${XDG_CACHE_HOME:-$HOME/.cache}/guprof/rust-src-$(rustc -V | cut -d' ' -f2)/$library
# That build fetches the source.
[[ -e $source ]] || (cd "$(dirname "$0")/.." && cargo run --locked --bin cargo-guprof -- build >&2)

export RUSTC_BOOTSTRAP=1 __CARGO_TESTS_ONLY_SRC_ROOT=$source
export CARGO_UNSTABLE_BUILD_STD=core CARGO_UNSTABLE_BUILD_STD_FEATURES=compiler-builtins-mem
exec "$@"
