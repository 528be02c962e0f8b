#!/usr/bin/env bash
# Retakes the pictures in docs/images from the reference kernel.
# Usage: pictures.sh [FOLDER-OF-THE-TOOLS]
set -euo pipefail

cd "$(dirname "$0")/.."
PATH=$(realpath "${1:-target/release}"):$PATH
root=$PWD
make --silent tools/web/node_modules
kernel=$(cargo-guprof build)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# Usage: page NAME RECORD-FLAGS...
page() {
    cargo-guprof record "$kernel" "${@:2}"
    gprof4 --format html -o "$1.html" "$kernel"
}

page report --exact --run 'run_test all'
page timeline --exact --trace --run 'run_test threads 3'
node "$root/tools/web/test/picture.js" \
    'report.html#theme=light' "$root/docs/images/report.png" \
    'timeline.html#theme=dark&chart=timeline&list=threads&height=68&timeline-folds=3' "$root/docs/images/timeline.png"
