#!/usr/bin/env bash
# Usage: newer-qemus.sh FOLDER [COMMAND...]
# Unpacks the QEMUs of two later Debian suites under FOLDER, and runs COMMAND with each at the front of PATH.
# Each runs on its own suite's C library, so nothing is installed. SUITES=trixie takes QEMU 10.0 alone.
set -euo pipefail

folder=$(realpath -m "$1")
shift

for suite in ${SUITES:-trixie sid}; do
    root=$folder/$suite/root bin=$folder/$suite/bin
    if [[ ! -d $bin ]]; then
        "${0%/*}/unpack-debian.sh" "$root" "$suite" amd64 whole qemu-system-{x86,arm,riscv}
        mkdir "$bin"
        libraries=$root/usr/lib/x86_64-linux-gnu
        for target in x86_64 i386 aarch64 arm riscv64 riscv32; do
            printf '#!/usr/bin/env bash\nQEMU_MODULE_DIR=%q exec %s "$@"\n' "$libraries/qemu" "$(printf '%q ' \
                "$libraries/ld-linux-x86-64.so.2" --library-path "$libraries" "$root/usr/bin/qemu-system-$target" \
                -L "$root/usr/share/qemu" -L "$root/usr/share/seabios" -L /usr/lib/ipxe/qemu)" >"$bin/qemu-system-$target"
        done
        chmod +x "$bin"/*
    fi
    "$bin/qemu-system-x86_64" --version | sed -n 1p
    (($# == 0)) || PATH=$bin:$PATH "$@"
done
