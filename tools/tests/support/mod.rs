//! What the integration tests share: the reference kernel, a booted machine, and the tools in a scratch folder.

#![allow(dead_code, unused_imports, reason = "each test binary uses a part")]

mod booted;
mod events;
mod instructions;
mod report;

pub use booted::Booted;
pub use events::EVENTS;
pub use instructions::{Truth, executed};
pub use report::{Report, Row};

use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

/// How long anything may take on a heavily loaded machine.
pub const PATIENCE: Duration = Duration::from_secs(300);

/// The values of `--profiling`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    None,
    Low,
    High,
}

/// The top of the checkout.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// `kgmon`, `gprof4` or `cargo-guprof`.
pub fn tool(name: &str) -> Command {
    let mut command = Command::new(Path::new(env!("CARGO_BIN_EXE_cargo-guprof")).with_file_name(name));
    command.env_remove("KGMON_PORT").stdin(Stdio::null());
    command
}

/// The reference kernel's ELF file. Threads share one build, and cargo's lock and cache do the same for processes.
pub fn kernel(level: Level) -> &'static Path {
    static BUILT: [OnceLock<PathBuf>; 3] = [const { OnceLock::new() }; 3];
    BUILT[level as usize].get_or_init(|| {
        let name = format!("{level:?}").to_lowercase();
        build(tool("cargo-guprof").current_dir(root()).args(["build", "--profiling", &name]))
    })
}

/// Leaves the library for C kernels in `folder`, as `make capi` does.
pub fn c_library(folder: &Path) {
    let mut script = Command::new(root().join("capi/build.sh"));
    script.env("CARGO_TARGET_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("capi-build"));
    succeed(script.arg(env!("CARGO_BIN_EXE_cargo-guprof")).arg(folder));
}

/// The folder with `vmlinux` and `boot` for one of Debian's architectures. It is downloaded once.
pub fn debian_linux(architecture: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("linux");
    succeed(Command::new(root().join("scripts/debian-linux.sh")).arg(&folder).arg(architecture));
    folder.join(architecture)
}

/// Runs a `cargo guprof build`, and returns the path that it printed last.
pub fn build(command: &mut Command) -> PathBuf {
    succeed(command).lines().last().expect("a path on stdout").into()
}

/// Runs a command that must succeed, and returns its standard output.
#[track_caller]
pub fn succeed(command: &mut Command) -> String {
    text(&ending(command, true).stdout)
}

/// Runs a command that must fail without a panic of its own, and returns its standard error.
#[track_caller]
pub fn fail(command: &mut Command) -> String {
    let output = ending(command, false);
    let complaint = text(&output.stderr);
    assert!(output.status.code().is_some_and(|code| code != 101), "{command:?} crashed:\n{complaint}");
    complaint
}

#[track_caller]
fn ending(command: &mut Command, success: bool) -> Output {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let (status, stdout, stderr) = (output.status, text(&output.stdout), text(&output.stderr));
    assert!(status.success() == success, "{command:?} ended with {status}\n{stdout}\n{stderr}");
    output
}

/// Bytes as text.
pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into()
}

/// Asks again and again until there is an answer.
#[track_caller]
pub fn wait_for<T>(what: &str, mut answer: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(answer) = answer() {
            return answer;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// A folder that is removed when this is dropped.
pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::Builder::new().prefix("guprof-test-").tempdir().unwrap())
    }

    pub fn folder(&self) -> &Path {
        self.0.path()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder().join(name)
    }

    /// A tool that runs in this folder, and finds no kernel that was booted outside it.
    pub fn tool(&self, name: &str) -> Command {
        let mut command = tool(name);
        command.current_dir(self.folder()).env("XDG_RUNTIME_DIR", self.folder());
        command
    }

    /// `cargo guprof record KERNEL`, with time-outs for a loaded machine.
    pub fn recorder(&self, kernel: &Path) -> Command {
        let (mut command, patience) = (self.tool("cargo-guprof"), PATIENCE.as_secs().to_string());
        command.arg("record").arg(kernel).args(["--boot-timeout", &patience, "--timeout", &patience]);
        command
    }

    /// Records `line` on the reference kernel into this folder's gmon.out, and returns what the line printed.
    #[track_caller]
    pub fn record(&self, level: Level, line: &str, flags: &[&str]) -> String {
        succeed(self.recorder(kernel(level)).args(["--run", line]).args(flags))
    }

    /// gprof4's JSON for the reference kernel. The profile is this folder's gmon.out unless `flags` names one.
    #[track_caller]
    pub fn report(&self, level: Level, flags: &[&str]) -> Report {
        self.report_on(kernel(level), flags)
    }

    /// gprof4's JSON for any kernel.
    #[track_caller]
    pub fn report_on(&self, kernel: &Path, flags: &[&str]) -> Report {
        Report::parse(&succeed(self.tool("gprof4").args(["--format", "json"]).arg(kernel).args(flags)))
    }
}
