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

# One object that exports only what a kernel or the tools need. The profiler keeps its own memcpy, which uses no vector
# register, and nothing of Rust's can clash with the kernel's symbols.
object=$folder/guprof.o
mapfile -t roots < <(grep -ohP '(extern "C" fn |__overhead_stub!\(")\Kguprof_\w+' src/*.rs)
mapfile -t -O "${#roots[@]}" roots < <(nm --defined-only --quiet "$archive" | grep -oP ' T \Kguprof_event_\d+')
ld --relocatable --gc-sections --force-group-allocation --script library.ld "${roots[@]/#/--undefined=}" \
    -o "$object" "$archive"
# guprof_asm.h calls the first, tables.S replaces the second, and the tools look the others up.
exports=("${roots[@]}" guprof_park guprof_tables guprof_anchor guprof_memory guprof_last_failure)
# Each section takes one of the four names that every linker script has. As they stay apart, --gc-sections can still
# drop what a kernel does not call.
objdump --section-headers "$object" |
    sed -En 's/^ *[0-9]+ ((\.(text|rodata|data|bss))\.[^ ]+) .*/--rename-section=\1=\2/p' >"$folder/renames"
objcopy "${exports[@]/#/--keep-global-symbol=}" "@$folder/renames" "$object"
for member in 1 2 3; do
    cc -c -DMEMBER=$member -o "$folder/tables$member.o" tables.S
done
rm -f "$folder/libguprof.a"
ar crsD "$folder/libguprof.a" "$folder"/tables[123].o "$object"
rm "$folder"/tables[123].o "$folder/renames" "$object"
cp -r include gcc guprof.mk "$folder"
echo "capi: add this to your kernel's Makefile: include $folder/guprof.mk" >&2
