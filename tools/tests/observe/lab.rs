//! A small kernel, and a scratch folder to observe it in.

use crate::support::{Report, Scratch, root, succeed, text, wait_for};
use std::fs;
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

/// Boots `kernel`, which works once and powers off.
pub const QEMU: &str = "qemu-system-riscv64 -machine virt -bios none -kernel kernel -nographic";
/// With this it takes keys instead: `w` works, `h` halts for ever, and `q` powers off.
pub const SHELL: &str = "-device loader,addr=0x80100000,data=1,data-len=4";
/// With this it ends QEMU with status 3.
pub const FAIL: &str = "-device loader,addr=0x80100000,data=2,data-len=4";
/// The calls that fib(15) makes.
pub const FIB_CALLS: u64 = 1973;

pub struct Lab(pub Scratch);

/// How `observe` ended.
pub struct Ended {
    pub status: Option<i32>,
    pub said: String,
}

impl Ended {
    #[track_caller]
    pub fn assert(&self, status: i32, words: &[&str]) {
        assert_eq!(self.status, Some(status), "{}", self.said);
        words.iter().for_each(|word| assert!(self.said.contains(word), "no {word:?} in:\n{}", self.said));
    }
}

impl Lab {
    pub fn new() -> Self {
        let lab = Self(Scratch::new());
        fs::copy(root().join("tools/tests/observe/kernel.c"), lab.0.path("kernel.c")).unwrap();
        fs::write(lab.0.path("kernel.ld"), "SECTIONS { . = 0x80000000; .text : { *(.text.entry) *(.text*) } }")
            .unwrap();
        lab.build("kernel", "");
        lab
    }

    pub fn build(&self, name: &str, flags: &str) {
        self.shell(&format!(
            "clang-14 --target=riscv64 -march=rv64imac -mno-relax -mcmodel=medany -O1 -g -ffreestanding \
             -fno-optimize-sibling-calls -DDEPTH=15 -w {flags} -c kernel.c && ld.lld-14 -T kernel.ld -o {name} kernel.o"
        ));
    }

    pub fn shell(&self, line: &str) -> String {
        succeed(Command::new("sh").args(["-c", line]).current_dir(self.0.folder()))
    }

    pub fn script(&self, name: &str, lines: &str) {
        // Written by a child: a file that this process has open for writing may be busy in another test's fork.
        fs::write(self.0.path("draft"), format!("#!/bin/sh\n{lines}\n")).unwrap();
        fs::set_permissions(self.0.path("draft"), fs::Permissions::from_mode(0o755)).unwrap();
        self.shell(&format!("cp draft {name}"));
    }

    /// `guprof observe` with these words.
    pub fn command(&self, words: &str) -> Command {
        let mut command = self.0.tool("guprof");
        command.arg("observe").args(words.split_whitespace());
        command.env("XDG_CACHE_HOME", self.0.path("cache")).env("TMPDIR", self.0.folder());
        command
    }

    pub fn observe(&self, words: &str) -> Ended {
        let output = self.command(words).output().unwrap();
        Ended { status: output.status.code(), said: text(&output.stderr) }
    }

    /// Observes a command that leads to the kernel's shell, and waits for its prompt.
    pub fn start(&self, words: &str) -> Session {
        Session::start(self.command(words).stdin(Stdio::piped()))
    }

    pub fn report(&self, flags: &[&str]) -> Report {
        self.0.report_on(&self.0.path("kernel"), flags)
    }

    pub fn gprof4(&self, words: &str) -> Command {
        let mut command = self.0.tool("gprof4");
        command.arg("kernel").args(words.split_whitespace());
        command
    }

    pub fn has_profile(&self) -> bool {
        self.0.path("gmon.out").exists()
    }

    /// The folders that observe made, and has not removed.
    pub fn litter(&self) -> String {
        self.shell("find . -name 'guprof-tap-*' -o -name 'vm-*'")
    }
}

/// A running `observe`, in a process group of its own, which ends when this is dropped.
pub struct Session(pub Child);

impl Session {
    pub fn start(command: &mut Command) -> Self {
        let mut session = Self(command.stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0).spawn().unwrap());
        session.await_prompt();
        session
    }

    pub fn send(&mut self, keys: &str) {
        self.0.stdin.as_mut().unwrap().write_all(keys.as_bytes()).unwrap();
    }

    /// Presses a key, and waits until the kernel has acted on it.
    pub fn press(&mut self, key: &str) {
        self.send(key);
        self.await_prompt();
    }

    fn await_prompt(&mut self) {
        let mut byte = [0];
        while byte != *b">" {
            if self.0.stdout.as_mut().unwrap().read_exact(&mut byte).is_err() {
                panic!("no prompt came: {}", self.end().said);
            }
        }
    }

    pub fn end(&mut self) -> Ended {
        let status = wait_for("observe to end", || self.0.try_wait().unwrap()).code();
        Ended { status, said: std::io::read_to_string(self.0.stderr.take().unwrap()).unwrap() }
    }

    pub fn pid(&self) -> rustix::process::Pid {
        rustix::process::Pid::from_child(&self.0)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if let Ok(None) = self.0.try_wait() {
            _ = rustix::process::kill_process_group(self.pid(), rustix::process::Signal::KILL);
            _ = self.0.wait();
        }
    }
}
