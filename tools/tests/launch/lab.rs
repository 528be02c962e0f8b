//! A folder in which to run `cargo guprof`, see what it leaves behind, and assemble very small kernels.

use crate::support::{self, Scratch, succeed, wait_for};
use rustix::process::{Pid, Signal, kill_process};
use std::fs::{self, File};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};

/// Prints a line on COM1, in the 32-bit mode that PVH starts in, and then runs `FATE`.
/// It has one sled and the profiler's anchor, so that it passes for a kernel with a profiler.
pub const TINY_KERNEL: &str = r#"
    .intel_syntax noprefix
    .section .note.Xen, "a", @note
    .long 4, 4, 18
    .asciz "Xen"
    .long _start

    .text
    .code32
    .globl _start, ANCHOR
    .type _start, @function
    .balign 16
_start:
    .byte 0xeb, 9
    .nops 9
    lea esi, greeting
    mov ecx, 18
    mov dx, 0x3f8
    rep outsb
    FATE
    jmp .
leaving:
    ret
    .nops 10
    .size _start, . - _start

    .section .rodata
ANCHOR:
greeting:
    .ascii "tiny \033[2Jkernel\007\r\n"

    .section xray_instr_map, "a"
    .quad _start - ., _start - ., 0x20100, 0
    .quad leaving - ., _start - ., 0x20101, 0
"#;

pub const SPIN: &str = "pause";

pub struct Lab(Scratch);

impl Deref for Lab {
    type Target = Scratch;

    fn deref(&self) -> &Scratch {
        &self.0
    }
}

impl Lab {
    pub fn new() -> Self {
        let scratch = Scratch::new();
        fs::create_dir(scratch.path("tmp")).unwrap();
        Self(scratch)
    }

    /// `cargo guprof SUBCOMMAND KERNEL`, with all its sockets and temporary files in this folder.
    pub fn guprof(&self, subcommand: &str, kernel: impl AsRef<Path>) -> Command {
        let mut command = self.tool("cargo-guprof");
        command.env("TMPDIR", self.path("tmp")).args(["guprof", subcommand]).arg(kernel.as_ref());
        command
    }

    /// `cargo guprof record` of one line, on the reference kernel.
    pub fn record_line(&self, line: &str) -> Command {
        let mut command = self.recorder(support::kernel(support::Level::High));
        command.env("TMPDIR", self.path("tmp")).args(["--run", line]);
        command
    }

    /// A program that runs in this folder, with the Rust under test: that in `GUPROF_TEST_RUST`, or the checkout's.
    pub fn rust(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.folder()).env_remove("RUSTFLAGS").env_remove("CARGO_ENCODED_RUSTFLAGS");
        if let Ok(prefix) = std::env::var("GUPROF_TEST_RUST") {
            command
                .env("PATH", format!("{prefix}/bin:/usr/bin:/bin"))
                .env_remove("CARGO")
                .env_remove("LD_LIBRARY_PATH");
        }
        command
    }

    pub fn write(&self, files: &[(&str, &str)]) {
        for (name, contents) in files {
            fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
            fs::write(self.path(name), contents).unwrap();
        }
    }

    /// Written by another process, a script is never held open by one of this one's forks.
    pub fn script(&self, name: &str, body: &str) {
        let write = r#"printf '#!/bin/sh\n%s\n' "$2" >"$1" && chmod +x "$1""#;
        succeed(Command::new("sh").current_dir(self.folder()).args(["-c", write, "sh", name, body]));
    }

    /// [`TINY_KERNEL`], with this assembly as its fate.
    pub fn tiny_kernel(&self, fate: &str) -> PathBuf {
        self.assemble(&TINY_KERNEL.replace("FATE", fate))
    }

    pub fn assemble(&self, source: &str) -> PathBuf {
        fs::write(self.path("tiny.s"), source.replace("ANCHOR", guprof::dump::ANCHOR_SYMBOL)).unwrap();
        let flags = ["-nostdlib", "-static", "-Wl,--build-id=none,-Ttext-segment=0x100000", "-o", "tiny", "tiny.s"];
        succeed(Command::new("cc").current_dir(self.folder()).args(flags));
        self.path("tiny")
    }

    /// Starts a command, with its output in a file of this folder.
    pub fn start(&self, command: &mut Command) -> Job {
        let log = tempfile::NamedTempFile::new_in(self.folder()).unwrap().keep().unwrap().1;
        let file = File::options().append(true).open(&log).unwrap();
        Job { child: command.stdout(file.try_clone().unwrap()).stderr(file).spawn().unwrap(), log }
    }

    /// The processes whose command line names this folder: QEMU and its janitor.
    pub fn processes(&self) -> Vec<(PathBuf, String)> {
        let processes = fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path());
        let lines =
            processes.filter_map(|path| Some((path.clone(), support::text(&fs::read(path.join("cmdline")).ok()?))));
        lines.filter(|(_, line)| line.contains(self.path("tmp/").to_str().unwrap())).collect()
    }

    /// The processes, sockets and temporary files that are there now.
    pub fn leftovers(&self) -> Vec<PathBuf> {
        let entries = ["guprof", "tmp"].into_iter().flat_map(|name| fs::read_dir(self.path(name))).flatten();
        let processes = self.processes().into_iter().map(|(path, _)| path);
        entries.map(|entry| entry.unwrap().path()).chain(processes).collect()
    }

    #[track_caller]
    pub fn assert_tidy(&self) {
        assert_eq!(self.leftovers(), [] as [PathBuf; 0]);
    }
}

/// A command in the background, which is killed when this is dropped.
pub struct Job {
    pub child: Child,
    log: PathBuf,
}

impl Job {
    /// Both its outputs so far.
    pub fn output(&self) -> String {
        support::text(&fs::read(&self.log).unwrap())
    }

    #[track_caller]
    pub fn wait_for_output(&mut self, text: &str) {
        wait_for(text, || {
            let (status, output) = (self.child.try_wait().unwrap(), self.output());
            assert!(status.is_none() || output.contains(text), "it ended before {text:?}, after:\n{output}");
            output.contains(text).then_some(())
        });
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    #[track_caller]
    pub fn end(&mut self) -> ExitStatus {
        wait_for("the command to end", || self.child.try_wait().unwrap())
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}
