#!/usr/bin/env bash
# Installs the missing system packages of each group that is named: link, run, test, lint, web, firefox, bench, linux
# or plain-qemu.
# It adds rust-src to the toolchain too, unless `cargo guprof build` can fetch that into its own cache.
set -euo pipefail

# The groups that need it, Debian's package, and a program or file (a glob) that shows it is there.
needs() {
    cat <<TABLE
link,run,lint gcc                cc
link,run,lint libc6-dev          /usr/include/stdio.h
run         qemu-system-x86      ${GUPROF_QEMU:-qemu-system-x86_64}
test,linux  qemu-system-arm      qemu-system-aarch64
test        qemu-system-misc     qemu-system-riscv64
test,lint   git                  git
test        g++                  g++
test,bench  binutils             gprof
test        gcc-multilib         /usr/lib32/gcrt1.o
test        valgrind             callgrind_annotate
test        golang-go            go
test        python3-pip          pip3
test,bench  chromium             chromium
test        bochs                bochs
test        bochs-term           /usr/lib/*/bochs/plugins/libbx_term_gui.so
test        bochsbios            /usr/share/bochs/BIOS-bochs-latest
test        vgabios              /usr/share/vgabios/vgabios.bin
test        grub-common          grub-mkrescue
test        grub-pc-bin          /usr/lib/grub/i386-pc/multiboot2.mod
test        xorriso              xorriso
test        mtools               mformat
firefox     firefox-esr          firefox-esr
web         npm                  npm
linux       cpio                 cpio
test,bench,linux clang-14        clang-14
test,bench,linux lld-14          ld.lld-14
test        llvm-14              llvm-objdump-14
test        ovmf                 /usr/share/ovmf/OVMF.fd
test        qemu-efi-aarch64     /usr/share/qemu-efi-aarch64/QEMU_EFI.fd
test        lcov                 genhtml
lint        shellcheck           shellcheck
plain-qemu  libglib2.0-dev       /usr/include/glib-2.0/glib.h
plain-qemu  libfdt-dev           /usr/include/libfdt.h
plain-qemu  ninja-build          ninja
plain-qemu  python3-venv         /usr/lib/python3*/ensurepip
bench       time                 /usr/bin/time
bench       uftrace              uftrace
bench       libclang-rt-14-dev   /usr/lib/llvm-14/lib/clang/*/lib/linux/libclang_rt.xray-x86_64.a
TABLE
}

fail() {
    echo "setup: $*" >&2
    exit 1
}

command -v "${CARGO:-cargo}" >/dev/null || fail "cargo is missing; install Rust 1.95.0, with rustup for example"

lacks_rust_src() {
    local library=lib/rustlib/src/rust/library/Cargo.lock release
    read -r _ release _ < <(rustc -V)
    [[ ! -e $(rustc --print=sysroot)/$library && ! -e ${XDG_CACHE_HOME:-$HOME/.cache}/guprof/rust-src-$release/$library ]]
}

if command -v rustup >/dev/null && ! command -v micromamba >/dev/null && lacks_rust_src; then
    echo "setup: adding rust-src to the toolchain, with rustup" >&2
    rustup component add rust-src >&2 || fail "cannot add rust-src; rustup's message is above"
fi

missing=()
while read -r groups package sign; do
    for group in "$@"; do
        if [[ ,$groups, == *,$group,* ]] && ! command -v "$sign" >/dev/null && ! compgen -G "$sign" >/dev/null; then
            missing+=("$package")
            break
        fi
    done
done < <(needs)

install_missing() {
    command -v apt-get >/dev/null || fail "install your system's packages for these of Debian's, then try again: ${missing[*]}"
    apt=(env DEBIAN_FRONTEND=noninteractive apt-get --yes -qq -o DPkg::Lock::Timeout=300 -o Dpkg::Use-Pty=0)
    if ((EUID != 0)); then
        command -v sudo >/dev/null || fail "run this as root, then try again: apt-get install ${missing[*]}"
        apt=(sudo "${apt[@]}")
    fi

    echo "setup: installing what is missing, with apt-get: ${missing[*]}" >&2
    # One unreachable source fails the update, though the others may have all that is needed.
    "${apt[@]}" update >&2 || echo "setup: apt-get update failed; trying the lists that are here" >&2
    "${apt[@]}" install --no-install-recommends "${missing[@]}" >&2 || fail "cannot install ${missing[*]}; apt-get's message is above"
}
((${#missing[@]} == 0)) || install_missing

# Debian has no gprof2dot.
if [[ " $* " == *" test "* ]]; then
    gprof2dot=${XDG_CACHE_HOME:-$HOME/.cache}/guprof/gprof2dot
    if [[ ! -e $gprof2dot/gprof2dot.py ]]; then
        echo "setup: installing gprof2dot in $gprof2dot, with pip" >&2
        pip3 install --quiet --target "$gprof2dot" gprof2dot==2025.4.14 >&2 || fail "cannot install gprof2dot; pip's message is above"
    fi
fi
