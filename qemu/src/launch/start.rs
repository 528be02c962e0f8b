//! One start of QEMU, as its command line tells it.

use super::{Arguments, Medium, shim};
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

/// A QEMU that is about to run.
#[derive(Clone, Debug)]
pub struct Launch {
    /// Its path or name.
    pub program: PathBuf,
    /// Its arguments as they were given, with what its configuration files hold.
    pub arguments: Arguments,
    /// The folder in which it starts. It is empty if that is ours.
    folder: PathBuf,
}

impl Launch {
    pub(super) fn new(program: &OsStr, folder: PathBuf, given: &[OsString]) -> Self {
        let folder = if std::env::current_dir().is_ok_and(|ours| ours == folder) { PathBuf::new() } else { folder };
        Self { program: program.into(), arguments: Arguments::parse(given).configured(&folder), folder }
    }

    /// The launch that a command is, if it is QEMU itself.
    pub fn of_command(program: &OsStr, given: &[OsString]) -> Option<Self> {
        Path::new(program).file_name().is_some_and(shim::is_qemu).then(|| Self::new(program, PathBuf::new(), given))
    }

    /// What the system knows of a QEMU whose plugin has called, and which no script of ours started.
    pub(super) fn of_caller(plugin: &UnixStream) -> Option<Self> {
        let pid = rustix::net::sockopt::socket_peercred(plugin).ok()?.pid.as_raw_nonzero();
        let about = |name| format!("/proc/{pid}/{name}");
        let line = fs::read(about("cmdline")).ok()?;
        let words = line.strip_suffix(b"\0")?.split(|&byte| byte == 0).map(|word| OsStr::from_bytes(word).to_owned());
        let (mut words, mut program) = (words.collect::<Vec<_>>().into_iter(), fs::read_link(about("exe")).ok()?);
        let is_qemu = |path: &PathBuf| path.file_name().is_some_and(shim::is_qemu);
        // A QEMU with libraries of its own is an argument of their loader.
        let named = words.by_ref().map(PathBuf::from).find(is_qemu)?;
        if !is_qemu(&program) {
            program = named;
        }
        Some(Self::new(program.as_ref(), fs::read_link(about("cwd")).ok()?, words.as_slice()))
    }

    /// What it emulates, if its name tells.
    pub fn target(&self) -> Option<&str> {
        let name = self.program.file_name()?.to_str()?.strip_prefix("qemu-system-")?;
        Some(match name.split(['-', '.']).next()? {
            "amd64" => "x86_64",
            "arm64" => "aarch64",
            "armel" | "armhf" => "arm",
            target => target,
        })
    }

    /// The files from which it may get its code, the likeliest to be the kernel first.
    pub fn media(&self) -> Vec<(Medium, PathBuf)> {
        self.arguments.media().into_iter().map(|(medium, file)| (medium, self.folder.join(file))).collect()
    }
}
