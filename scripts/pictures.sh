#!/usr/bin/env bash
# Retakes the pictures in docs/images from the reference kernel.
# Usage: pictures.sh [FOLDER-OF-THE-TOOLS]
set -euo pipefail

cd "$(dirname "$0")/.."
PATH=$(realpath "${1:-target/release}"):$PATH
images=$PWD/docs/images
kernel=$(cargo-guprof build)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# Usage: picture NAME dark|light WHAT-THE-ADDRESS-CHOOSES RECORD-FLAGS...
picture() {
    local name=$1 scheme=1 choices=$3
    [[ $2 == dark ]] && scheme=0
    cargo-guprof record "$kernel" "${@:4}"
    gprof4 --format html -o "$name.html" "$kernel"
    chromium --headless --no-sandbox --hide-scrollbars --user-data-dir="$scratch/browser" --window-size=1280,860 \
        --blink-settings=preferredColorScheme=$scheme --virtual-time-budget=5000 \
        --screenshot="$images/$name.png" "file://$scratch/$name.html#$choices"
}

picture report light '' --exact --run 'run_test all'
picture timeline dark 'chart=timeline&list=threads' --exact --trace --run 'run_test threads 3'
