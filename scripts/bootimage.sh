#!/usr/bin/env bash
# Usage: bootimage.sh RUST-PREFIX TOOLS FOLDER
# Profiles a kernel through the real bootimage and its boot loader, in both ways that the manual gives.
# The compiler must have llvm-tools, as conda-forge's does.
set -euo pipefail
(($# == 3)) || { echo "usage: $0 RUST-PREFIX TOOLS FOLDER" >&2; exit 2; }
checkout=$(realpath "$(dirname "$0")/..")
tools=$(realpath "$2")
mkdir -p "$3/src" "$3/.cargo"
cd "$3"
# Such a project is on a nightly compiler. With cargo's home on the PATH, cargo keeps to the PATH's order.
export PATH=$1/bin:$tools:$PWD/tool/bin:${CARGO_HOME:-$HOME/.cargo}/bin:/usr/bin:/bin RUSTC_BOOTSTRAP=1
unset CARGO CARGO_TARGET_DIR
[[ -x tool/bin/bootimage ]] || (cd / && cargo install --debug --root "$OLDPWD/tool" bootimage@^0.10)

cp "$checkout/x86_64-target.json" os.json
sed -i '/supports-xray/d' os.json
cat >.cargo/config.toml <<'TOML'
build.target = "os.json"
unstable = { build-std = ["core"], build-std-features = ["compiler-builtins-mem"], json-target-spec = true }
TOML
cat >src/main.rs <<'RUST'
#![no_std]
#![no_main]

#[unsafe(no_mangle)]
extern "C" fn _start() -> ! {
    unsafe { guprof_x86::init(guprof_x86::Config::new(guprof_x86::memory!(256 << 10))) }.unwrap();
    guprof_x86::start(guprof_x86::Options::high_resolution()).unwrap();
    fib(20);
    guprof_x86::halt().unwrap();
    unsafe { core::arch::asm!("out 0xf4, eax", in("eax") 0x10, options(noreturn)) }
}

fn fib(n: u64) -> u64 {
    if n < 2 { n } else { fib(n - 1) + fib(n - 2) }
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}
RUST
manifest() {
    printf '%s\n' '[workspace]' '[package]' 'name = "os"' 'edition = "2024"' "$@" '[dependencies]' 'bootloader = "0.9"' \
        "guprof-x86.path = '$checkout/arch'" >Cargo.toml
}
check() {
    cargo-guprof record "$1/os" --image "$1/bootimage-os.bin" --exact
    gprof4 -bp "$1/os" | grep ' 21891 .* os::fib$'
}

manifest
cargo-guprof exec cargo bootimage
check target/os/debug
if readelf --sections target/bootimage/bootloader/*/release/bootloader | grep xray; then
    echo "bootimage: the boot loader has sleds" >&2
    exit 1
fi

manifest 'metadata.bootimage.build-command = ["guprof", "build"]'
cargo bootimage
check target/guprof/high/os/debug
