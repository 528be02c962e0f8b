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

# Usage: picture NAME dark|light WHAT-THE-ADDRESS-CHOOSES RECORD-FLAGS...
picture() {
    cargo-guprof record "$kernel" "${@:4}"
    gprof4 --format html -o "$1.html" "$kernel"
    node "$root/tools/web/test/picture.js" "$1.html" "$2" "$3" "$root/docs/images/$1.png"
}

picture report light '' --exact --run 'run_test all'
picture timeline dark 'chart=timeline&list=threads' --exact --trace --run 'run_test threads 3'
