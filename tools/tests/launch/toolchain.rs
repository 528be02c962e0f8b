//! What the build does to a user's data, build folder and toolchain: nothing.

use crate::lab::{Lab, assert_has};
use crate::support::{fail, root, succeed};
use guprof_tools::sources::build::recipe::{BOOTSTRAP, Level, RUST_SRC_VARIABLE};
use object::{Object, ObjectSection, ObjectSymbol, SectionKind, SymbolKind};
use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

const DATA: &str = r#"
#![no_std]
#[used] #[unsafe(link_section = ".initcall")] static FIRST: u64 = 1;
#[used] #[unsafe(link_section = ".initcall")] static SECOND: u64 = 2;
#[used] #[unsafe(link_section = ".initcall")] static THIRD: u64 = 3;
#[used] #[unsafe(link_section = ".note.pvh")] static NOTE: [u32; 5] = [4, 4, 18, 0x6e6558, 0];
#[unsafe(no_mangle)] static BYTE: u8 = 1;
#[unsafe(no_mangle)] static mut ZEROS: [u16; 3] = [0; 3];
#[unsafe(no_mangle)] #[cold] pub extern "C" fn rare() {}
"#;

/// Compiles without `core`, and has documentation that tells how.
const WITHOUT_CORE: &str = r#"
#![feature(no_core)]
#![no_core]
#![allow(unexpected_cfgs)]
#![cfg_attr(guprof = "high", doc = "level_was_high")]
#![cfg_attr(guprof = "low", doc = "level_was_low")]
#![cfg_attr(not(any(guprof = "high", guprof = "low")), doc = "level_was_plain")]
"#;

#[test]
fn statics_notes_and_tables_are_laid_out_as_in_a_plain_build() {
    let lab = Lab::new();
    lab.write(&[("data.rs", DATA)]);
    let layout = |flags: &[&str]| {
        let mut rustc = lab.rust("rustc");
        rustc.envs([BOOTSTRAP]).args(["--edition=2024", "--crate-type=lib", "--emit=obj", "-Copt-level=s", "data.rs"]);
        succeed(rustc.args(flags));
        let bytes = fs::read(lab.path("data.o")).unwrap();
        let file = object::File::parse(&*bytes).unwrap();
        let statics = file.symbols().filter(|symbol| symbol.kind() == SymbolKind::Data).map(|symbol| {
            let section = file.section_by_index(symbol.section_index().unwrap()).unwrap();
            (section.name().unwrap().to_owned(), section.align(), section.size(), symbol.address(), symbol.size())
        });
        let mut statics: Vec<_> = statics.collect();
        statics.sort();
        let code = file.sections().filter(|section| section.kind() == SectionKind::Text && section.size() > 0);
        (statics, code.map(|section| section.align()).min().unwrap())
    };
    let (plain, _) = layout(&[]);
    assert_eq!(plain.len(), 6);
    for level in [Level::None, Level::Low, Level::High] {
        assert_eq!(layout(&level.rustc_flags()), (plain.clone(), 16), "at {level:?}");
    }
}

#[test]
fn exec_rebuilds_in_the_usual_folder_and_only_for_the_kernels_target() {
    let lab = Lab::new();
    let manifest = "[package]\nname = 'bare'\nedition = '2024'\n[workspace]\n";
    // With a sysroot of its own, the crate spares the wrapper the building of one.
    let config = "[build]\ntarget = 'x86_64-unknown-none'\nrustflags = ['--sysroot=.']\n";
    lab.write(&[("Cargo.toml", manifest), ("src/lib.rs", WITHOUT_CORE), (".cargo/config.toml", config)]);
    let level_after = |exec: Option<&[&str]>, target: &str| {
        let mut command = lab.rust(if exec.is_some() { env!("CARGO_BIN_EXE_cargo-guprof") } else { "cargo" });
        exec.inspect(|flags| _ = command.arg("exec").args(*flags).args(["sh", "-c", r#"cargo "$@""#, "sh"]));
        succeed(command.envs([BOOTSTRAP]).env_remove("CARGO_TARGET_DIR").args(["build", "--target", target]));
        let library = fs::read(lab.path(&format!("target/{target}/debug/libbare.rlib"))).unwrap();
        let library = String::from_utf8_lossy(&library).into_owned();
        ["high", "low", "plain"].into_iter().find(|level| library.contains(&format!("level_was_{level}"))).unwrap()
    };
    let kernels = "x86_64-unknown-none";
    assert_eq!(level_after(None, kernels), "plain");
    assert_eq!(level_after(Some(&[]), kernels), "high");
    assert_eq!(level_after(Some(&["--profiling", "low"]), kernels), "low");
    assert_eq!(level_after(None, kernels), "plain");
    assert_eq!(level_after(Some(&[]), kernels), "high");
    for loaders in ["x86_64-unknown-uefi", "x86_64-unknown-linux-musl"] {
        assert_eq!(level_after(Some(&[]), loaders), "plain");
    }

    let exec =
        |command: &[&str]| lab.rust(env!("CARGO_BIN_EXE_cargo-guprof")).arg("exec").args(command).output().unwrap();
    assert_eq!(exec(&["sh", "-c", "exit 7"]).status.code(), Some(7));
    assert!(exec(&[env!("CARGO_BIN_EXE_cargo-guprof"), "doctor", "--help"]).status.success());
    assert_has(&String::from_utf8_lossy(&exec(&["no-such-program"]).stderr), &["cannot run no-such-program"]);
}

#[test]
fn exec_rebuilds_what_was_compiled_against_another_core() {
    let lab = Lab::new();
    let manifest = "[package]\nname = 'bare'\nedition = '2024'\n[workspace]\n";
    lab.write(&[("Cargo.toml", manifest), ("src/lib.rs", ""), ("one/Cargo.lock", ""), ("two/Cargo.lock", "")]);
    let compiles_with = |source: &str| {
        let mut exec = lab.rust(env!("CARGO_BIN_EXE_cargo-guprof"));
        exec.args(["exec", "sh", "-c", "cargo build 2>&1"]).env_remove("CARGO_TARGET_DIR");
        succeed(exec.env(RUST_SRC_VARIABLE, lab.path(source))).contains("Compiling")
    };
    assert_eq!(["one", "one", "two"].map(compiles_with), [true, false, true]);
}

/// A `PATH` with a compiler that has no rust-src, and a rustup that only notes what it is asked.
fn without_rust_src(lab: &Lab) -> impl Fn(&str) -> Command {
    let real = succeed(Command::new("rustc").current_dir(root()).arg("--print=sysroot"));
    let (real, sysroot) = (real.trim(), lab.path("toolchains/nightly-x86_64"));
    lab.script("rustc", &format!(r#"[ "$1" = --print=sysroot ] && echo {sysroot:?} || exec {real}/bin/rustc "$@""#));
    lab.script("rustup", r#"echo "$@" >>asked"#);
    symlink(format!("{real}/bin/cargo"), lab.path("cargo")).unwrap();
    for (name, program) in [("bash", "bash"), ("cat", "cat"), ("cc", "true"), ("qemu-system-x86_64", "true")] {
        symlink(format!("/bin/{program}"), lab.path(name)).unwrap();
    }
    |program| {
        let mut command = Command::new(program);
        command.current_dir(lab.folder()).env_clear().env("PATH", lab.folder()).env("HOME", lab.folder());
        command
    }
}

#[test]
fn a_missing_rust_src_is_left_to_the_user_with_the_command() {
    let lab = Lab::new();
    let run = without_rust_src(&lab);
    lab.write(&[("Cargo.toml", "[package]\nname = 'bare'\nedition = '2024'\n[workspace]\n"), ("src/lib.rs", "")]);
    let remedy = "`rustup component add rust-src --toolchain nightly-x86_64`";
    let guprof = || run(env!("CARGO_BIN_EXE_cargo-guprof"));
    assert_has(&fail(guprof().args(["build", "--target=x86_64-unknown-none"])), &[remedy]);
    assert_has(&String::from_utf8_lossy(&guprof().arg("doctor").output().unwrap().stdout), &[remedy]);
    assert!(!lab.path("asked").exists(), "rustup was run");
}

#[test]
fn makes_set_up_adds_rust_src_only_where_it_cannot_be_fetched_and_says_so() {
    let lab = Lab::new();
    let run = without_rust_src(&lab);
    let said = || run(root().join("scripts/setup.sh").to_str().unwrap()).arg("run").output().unwrap().stderr;
    assert_has(&String::from_utf8_lossy(&said()), &["adding rust-src"]);
    lab.script("micromamba", "exit 1");
    assert_eq!(said(), b"");
    assert_eq!(fs::read_to_string(lab.path("asked")).unwrap(), "component add rust-src\n");
}
