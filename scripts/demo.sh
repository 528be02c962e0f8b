#!/usr/bin/env bash
# Profiles the reference kernel as a user would, and shows each command.
# Usage: demo.sh FOLDER-OF-THE-TOOLS FOLDER-FOR-THE-RESULTS
set -euo pipefail

PATH=$(realpath "$1"):$PATH
mkdir -p "$2"
results=$(realpath "$2")
cd "$(dirname "$0")/.."

show() {
    printf '$ %s\n' "$*"
}

run() {
    show "$@"
    "$@"
}

show "KERNEL=\$(cargo guprof build)"
kernel=$(cargo-guprof build)
cd "$results"

# With a runtime folder of its own, kgmon finds this kernel and no other that the user has booted.
XDG_RUNTIME_DIR=$(mktemp -d /tmp/guprof-demo-XXXXXX)
export XDG_RUNTIME_DIR
unset KGMON_PORT
show "cargo guprof boot \$KERNEL --exact &"
cargo-guprof boot "$kernel" --exact </dev/null >console.log 2>&1 &
booted=$!
trap 'kill "$booted" 2>/dev/null || true; wait; rm -rf "$XDG_RUNTIME_DIR"' EXIT

deadline=$((SECONDS + 120))
until grep -qs 'guprof> ' console.log; do
    if ! kill -0 "$booted" 2>/dev/null || ((SECONDS > deadline)); then
        cat console.log >&2
        echo "demo: the kernel did not reach its prompt" >&2
        exit 1
    fi
    sleep 0.05
done

run kgmon -rB
show "kgmon --run 'run_test all' >run.log"
kgmon --run 'run_test all' >run.log
run kgmon -hp
show "gprof4 -u -b -p --top 8 --width 100 \$KERNEL | head -20"
gprof4 -u -b -p --top 8 --width 100 "$kernel" | head -20
gprof4 -u -o report.txt "$kernel"
gprof4 --format html -o report.html "$kernel"

printf '\nThe whole report:  %s\nFor a browser:     %s\n' "$results/report.txt" "$results/report.html"
