#!/usr/bin/env bash
# Usage: plain-qemu.sh FOLDER
# Builds Debian 13's QEMU for RISC-V's virt board as `configure && make` would: with no modules, so that it exports
# only the plugin interface. Leaves it in FOLDER/bin, and a stripped copy in FOLDER/stripped.
set -euo pipefail

folder=$(realpath -m "$1") program=qemu-system-riscv64

if [[ ! -d $folder/source ]]; then
    "${0%/*}/unpack-debian.sh" "$folder/source" trixie amd64 source qemu
fi
if [[ ! -x $folder/stripped/$program ]]; then
    (
        mkdir -p "$folder"/{build,bin,stripped}
        cd "$folder/build"
        python3 -m venv ../venv
        ../venv/bin/pip --quiet install meson==1.5.2 pycotap distlib
        # Debian's source has no firmware, which these folders' rules ask for.
        truncate -s 0 ../source/{pc-bios,tests}/meson.build
        echo CONFIG_RISCV_VIRT=y >../source/configs/devices/riscv64-softmmu/virt.mak
        ../source/configure --python="$folder/venv/bin/python3" --target-list=riscv64-softmmu --enable-plugins \
            --without-default-features --without-default-devices --with-devices-riscv64=virt --enable-fdt=system \
            --disable-download --disable-debug-info --disable-werror -Doptimization=1
        ninja -j "${JOBS:-$(nproc)}" "$program"
        cp "$program" ../bin
        strip -o "../stripped/$program" "$program"
    )
fi
