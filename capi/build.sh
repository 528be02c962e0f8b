#!/usr/bin/env bash
# Usage: build.sh CARGO-GUPROF FOLDER
# Leaves libguprof.a, include/ and guprof.mk in FOLDER.
set -euo pipefail
(($# == 2)) || { echo "usage: $0 CARGO-GUPROF FOLDER" >&2; exit 2; }
guprof=$(realpath "$(command -v "$1")")
mkdir -p "$2"
folder=$(realpath "$2")
cd "$(dirname "$0")"

archive=$("$guprof" build --profiling none --release --locked)

# One object that exports only guprof's own names. The profiler keeps its own memcpy, which uses no vector register,
# and nothing of Rust's can clash with the kernel's symbols.
object=$folder/guprof.o
mapfile -t roots < <(grep -ohP 'extern "C" fn \Kguprof_\w+' src/*.rs)
ld --relocatable --gc-sections --force-group-allocation --script library.ld "${roots[@]/#/--undefined=}" \
    -o "$object" "$archive"
objcopy --wildcard --keep-global-symbol='guprof_*' --rename-section .data.guprof_tables=.data "$object"
for member in 1 2 3; do
    cc -c -DMEMBER=$member -o "$folder/tables$member.o" tables.S
done
rm -f "$folder/libguprof.a"
ar crsD "$folder/libguprof.a" "$folder"/tables[123].o "$object"
rm "$folder"/tables[123].o "$object"
cp -r include gcc guprof.mk "$folder"
echo "capi: add this to your kernel's Makefile: include $folder/guprof.mk" >&2
