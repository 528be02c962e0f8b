//! Sets `cfg(profiling)` when `cargo guprof build` asks for a profiler and the `off` feature does not forbid it.

use std::env::var_os;
use std::io::{self, Write};
use std::process::{Command, Stdio};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(profiling, unstable_naked)");
    if var_os("CARGO_CFG_GUPROF").is_some() && var_os("CARGO_FEATURE_OFF").is_none() {
        println!("cargo::rustc-cfg=profiling");
        if compiles(UNSTABLE_NAKED)? {
            println!("cargo::rustc-cfg=unstable_naked");
        }
    }
    Ok(())
}

/// A naked function as it was written before Rust 1.88. Later compilers refuse it.
const UNSTABLE_NAKED: &str = r#"#![feature(naked_functions)]
    #[naked] pub extern "C" fn probe() { unsafe { core::arch::naked_asm!("") } }"#;

fn compiles(source: &str) -> io::Result<bool> {
    let mut rustc = Command::new(var_os("RUSTC").unwrap_or("rustc".into()))
        .args(["-", "--edition=2021", "--crate-type=lib", "--emit=metadata", "--out-dir"])
        .args(var_os("OUT_DIR"))
        // A build for profiling compiles this crate so, and does not pass that on to a build script.
        .env("RUSTC_BOOTSTRAP", "1")
        .stdin(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()?;
    rustc.stdin.as_ref().expect("it is piped").write_all(source.as_bytes())?;
    Ok(rustc.wait()?.success())
}
