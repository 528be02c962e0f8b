//! Builds small kernels around the files in `kernels/`. The released examples, which never change, boot them.

use crate::support::{Booted, Report, Scratch, build, c_library, root, succeed, tool};
use guprof_qemu::{Accelerator, Machine};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

pub const GCC: &[&str] = &[];
pub const CLANG: &[&str] = &["CC=clang-14", "LD=ld.lld-14"];

/// A folder that outlasts the tests, so that `core` is compiled once.
pub fn kept(name: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(name)
}

pub fn source(name: &str) -> String {
    fs::read_to_string(root().join("tools/tests/library/kernels").join(name)).unwrap()
}

/// A file of release 0.1.0.
pub fn released(name: &str) -> PathBuf {
    root().join("tools/tests/library/released").join(name)
}

/// Puts one of that release's examples into `folder`.
pub fn unpack_release(folder: &Path, example: &str) {
    fs::create_dir_all(folder).unwrap();
    succeed(Command::new("tar").current_dir(folder).arg("-xf").arg(released("examples.tar.gz")).arg(example));
}

pub static C_LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
    c_library(&kept("capi"));
    kept("capi")
});

/// Runs the released C example's Makefile in `scratch`.
pub fn make(scratch: &Scratch, settings: &[&str]) -> PathBuf {
    let mut make = Command::new("make");
    succeed(make.current_dir(scratch.path("examples/c")).arg(format!("CAPI={}", C_LIBRARY.display())).args(settings));
    scratch.path("examples/c/target/kernel")
}

/// The kernel whose own code is the file `name`.
pub fn c_kernel(scratch: &Scratch, name: &str, settings: &[&str]) -> PathBuf {
    unpack_release(scratch.folder(), "examples/c");
    fs::remove_file(scratch.path("examples/c/work.c")).unwrap();
    fs::write(scratch.path("examples/c/scenario.h"), source("scenario.h")).unwrap();
    fs::write(scratch.path("examples/c/main.c"), source(name)).unwrap();
    make(scratch, settings)
}

/// A folder that has the released Rust example, and today's library where that looks for it.
pub fn rust_example(name: &str) -> PathBuf {
    let top = kept("library").join(name);
    unpack_release(&top, "examples/rust");
    let manifest = top.join("examples/rust/Cargo.toml");
    let library = root().join("arch");
    fs::write(&manifest, fs::read_to_string(&manifest).unwrap().replace("../../arch", library.to_str().unwrap()))
        .unwrap();
    top.join("examples/rust")
}

pub fn cargo_build(folder: &Path, flags: &[&str]) -> PathBuf {
    build(
        tool("cargo-guprof")
            .current_dir(folder)
            .env("CARGO_TARGET_DIR", kept("library-build"))
            .arg("build")
            .args(flags),
    )
}

/// The kernel whose `main.rs` is `main`. It depends on guprof alone, and has cargo's default profiles.
pub fn rust_kernel(name: &str, main: &str, flags: &[&str]) -> PathBuf {
    let (folder, library) = (rust_example(name), root().join("arch"));
    let package = format!("[package]\nname = {name:?}\nedition = \"2024\"\n[workspace]\n");
    fs::write(folder.join("Cargo.toml"), format!("{package}[dependencies]\nguprof-x86.path = {library:?}\n")).unwrap();
    fs::write(folder.join("src/main.rs"), main).unwrap();
    cargo_build(&folder, flags)
}

/// One CPU gets a clock that counts instructions. Two take turns in one thread, so that `pause` lets the other run.
pub fn boot(kernel: &Path, cpus: u32, arguments: &[&str]) -> Booted {
    let mut machine = Machine::new(kernel);
    machine.extra = arguments.iter().map(Into::into).collect();
    machine.cpus = cpus;
    match cpus {
        1 => machine.accelerator = Accelerator::Exact,
        _ => machine.extra.extend(["-accel".into(), "tcg,thread=single".into()]),
    }
    Booted::machine(&machine)
}

/// Takes the last dump in what a kernel printed as this folder's gmon.out.
pub fn take_dump(scratch: &Scratch, kernel: &Path, printed: &str) -> Command {
    fs::write(scratch.path("log"), printed).unwrap();
    let mut kgmon = scratch.tool("kgmon");
    kgmon.args(["-p", "-M", "log", "-N"]).arg(kernel);
    kgmon
}

/// A C kernel that has run to its end.
pub struct Run {
    pub scratch: Scratch,
    pub kernel: PathBuf,
    pub printed: String,
}

impl Run {
    pub fn new(name: &str, settings: &[&str], cpus: u32, arguments: &[&str]) -> Self {
        let scratch = Scratch::new();
        let kernel = c_kernel(&scratch, name, settings);
        let printed = boot(&kernel, cpus, arguments).read_until("finished");
        assert!(!printed.contains("FAILED"), "{printed}");
        Self { scratch, kernel, printed }
    }

    pub fn report(&self) -> Report {
        succeed(&mut take_dump(&self.scratch, &self.kernel, &self.printed));
        self.scratch.report_on(&self.kernel, &[])
    }

    #[track_caller]
    pub fn assert_said(&self, text: &str) {
        assert!(self.printed.contains(text), "{}", self.printed);
    }
}
