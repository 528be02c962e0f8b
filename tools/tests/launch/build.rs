//! `build` on a crate that is not ours keeps that crate's own settings.

use crate::lab::{Lab, assert_has};
use crate::support::{build, fail, succeed, text};
use object::{Object, ObjectSection, ObjectSymbol};
use std::fs;
use std::path::Path;
use std::process::Command;

const SOURCE: &str = r#"
#![no_std]
#![no_main]

#[cfg(not(from_rustflags))]
compile_error!("the crate's rustflags are lost");
#[cfg(not(target_vendor = "hobby"))]
compile_error!("the crate's target is lost");
#[cfg(not(guprof = "high"))]
compile_error!("the level is lost");

#[unsafe(no_mangle)]
extern "C" fn _start() -> ! {
    loop {}
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}
"#;

const CONFIG: &str = r#"
[build]
target = "hobby.json"
[unstable]
build-std = ["core"]
[target.hobby]
rustflags = ["--cfg=from_rustflags", "--check-cfg=cfg(from_rustflags)", "-Clink-arg=-Tlink.ld"]
"#;

/// It runs on the host, so it would not link if it got sleds.
const BUILD_SCRIPT: &str = "fn main() { assert!(!cfg!(guprof = \"high\")); }";

fn hobby_crate(lab: &Lab) {
    let manifest = "[package]\nname = 'hobby'\nedition = '2024'\n[profile.dev]\ndebug = false\n[workspace]\n";
    lab.write(&[("Cargo.toml", manifest), ("src/main.rs", SOURCE), ("build.rs", BUILD_SCRIPT)]);
}

fn builder(lab: &Lab) -> Command {
    let mut command = lab.rust(env!("CARGO_BIN_EXE_cargo-guprof"));
    // The folder outlasts the test, so that `core` is compiled once.
    command.env("CARGO_TARGET_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("hobby"));
    command.arg("build");
    command
}

#[test]
fn what_cannot_be_built_is_refused_with_the_remedy() {
    let lab = Lab::new();
    assert_has(&fail(&mut builder(&lab)), &["run this in the folder of a kernel's crate"]);
    hobby_crate(&lab);
    assert_has(&fail(&mut builder(&lab)), &["names no target", "--target x86_64-unknown-none", "cargo guprof exec"]);
    assert_has(&fail(builder(&lab).args(["--release", "--profiling=max"])), &["none, low or high"]);
    assert_has(
        &fail(builder(&lab).args(["--target", "aarch64-unknown-none"])),
        &["does not make x86-64 ELF files", "guprof observe"],
    );
}

mod long {
    use super::*;

    #[test]
    fn a_json_target_rustflags_a_profile_and_a_linker_script_are_kept() {
        let lab = Lab::new();
        hobby_crate(&lab);
        let mut rustc = lab.rust("rustc");
        rustc.env("RUSTC_BOOTSTRAP", "1").args([
            "-Zunstable-options",
            "--print=target-spec-json",
            "--target=x86_64-unknown-none",
        ]);
        let mut target: serde_json::Value = serde_json::from_str(&succeed(&mut rustc)).unwrap();
        target["vendor"] = "hobby".into();
        let script = "SECTIONS { .text 0xffffffff80200000 : { *(.text*) } from_the_script = .; }";
        let target = target.to_string();
        lab.write(&[("hobby.json", &target), (".cargo/config.toml", CONFIG), ("link.ld", script)]);

        let kernel = build(&mut builder(&lab));
        // Only a `core` that is not optimised has this function, which is otherwise inlined.
        let mut names = Command::new("sh");
        names.current_dir(kernel.parent().unwrap()).args(["-c", "nm $(ls -t deps/libcore-*.rlib | head -1)"]);
        assert!(succeed(&mut names).contains("utf8_char_width"));
        let elf = fs::read(kernel).unwrap();
        let elf = object::File::parse(&*elf).unwrap();
        assert_eq!(elf.section_by_name(".text").unwrap().address(), 0xffff_ffff_8020_0000);
        assert!(elf.symbols().any(|symbol| symbol.name() == Ok("from_the_script")));
        assert!(elf.section_by_name("xray_instr_map").unwrap().size() > 0);
        assert_eq!(fs::read_to_string(lab.path("hobby.json")).unwrap(), target);

        let again = text(&builder(&lab).output().unwrap().stderr);
        assert_has(&again, &["has no profiler; add guprof-x86"]);
        assert!(!again.contains("Compiling"), "{again}");

        // As bootimage runs its `build-command`, and reads the answer.
        let printed = succeed(builder(&lab).args(["--message-format", "json"]));
        let messages = printed.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).expect(line));
        assert_eq!(messages.filter(|message| message["executable"].is_string()).count(), 1);
        assert!(build(builder(&lab).arg("--message-format=short")).is_file());

        let discarding = script.replace("from_the_script = .;", "/DISCARD/ : { *(xray_instr_map xray_fn_idx) }");
        lab.write(&[("link.ld", &discarding), ("src/main.rs", SOURCE)]);
        assert_has(&fail(&mut builder(&lab)), &["has no sleds", "linker script"]);

        lab.write(&[("src/main.rs", &SOURCE.replace("loop {}", "oops"))]);
        assert_has(&fail(&mut builder(&lab)), &["cannot find value `oops`", "the build failed"]);
    }
}
