//! Compiles the plugin, which this crate then embeds: `cargo install` copies nothing but programs.

use std::env::var_os;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

fn main() {
    for source in ["plugin", "src/isa", "src/stream"] {
        println!("cargo::rerun-if-changed={source}");
    }
    let given = |name| var_os(name).unwrap_or_else(|| panic!("cargo sets {name}"));
    let mut rustc = Command::new(given("RUSTC"));
    rustc.args(["plugin/lib.rs", "--crate-name=guprof_plugin", "--crate-type=cdylib", "--edition=2024"]);
    rustc.args(["-Copt-level=3", "-Ccodegen-units=1", "-Cpanic=abort", "-Cstrip=debuginfo"]);
    // A musl target links statically by default, and then makes no shared library.
    rustc.arg("-Ctarget-feature=-crt-static").arg("--target").arg(given("TARGET"));
    if let Some(linker) = var_os("RUSTC_LINKER") {
        rustc.arg([OsString::from("-Clinker="), linker].into_iter().collect::<OsString>());
    }
    let status = rustc.arg("-o").arg(PathBuf::from(given("OUT_DIR")).join("plugin.so")).status();
    assert!(status.is_ok_and(|status| status.success()), "cannot compile QEMU's plugin");
}
