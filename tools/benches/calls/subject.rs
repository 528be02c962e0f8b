//! A process that runs workloads on request: the hosted engine in `bench/`, or a peer's build of the same in C.

use crate::support::{root, succeed};
use guprof::profile::Profile;
use guprof_tools::sources::build::recipe::{BOOTSTRAP, Level};
use guprof_tools::sources::kgmon::Log;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};

const HOST: &str = "x86_64-unknown-linux-gnu";

/// What a kernel's target has and a process's lacks. A sled's call would overwrite the red zone.
const AS_IN_A_KERNEL: [&str; 3] = ["-Cno-redzone=yes", "-Crelocation-model=static", "-Cpanic=abort"];

/// Builds `bench/` by the recipe for kernels, and returns the program's path.
pub fn build_hosted(level: Level) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("hosted").join(level.name());
    let mut cargo = Command::new("cargo");
    cargo.current_dir(root()).env(BOOTSTRAP.0, BOOTSTRAP.1);
    cargo.env("CARGO_ENCODED_RUSTFLAGS", [&level.rustc_flags()[..], &AS_IN_A_KERNEL].concat().join("\x1f"));
    cargo.args(["build", "--release", "--locked", "--package", "guprof-hosted", "--target", HOST]);
    succeed(cargo.arg("--target-dir").arg(&folder));
    folder.join(HOST).join("release/guprof-hosted")
}

/// The dump in a console's output.
pub fn decode(output: &str) -> Profile {
    Profile::decode(&Log::read(output.as_bytes()).unwrap().dump(None).unwrap()).unwrap()
}

/// The process ends when this is dropped.
pub struct Subject {
    child: Child,
    answers: BufReader<ChildStdout>,
}

impl Subject {
    pub fn start(command: &mut Command) -> Self {
        let started = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child = started.unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
        Self { answers: BufReader::new(child.stdout.take().unwrap()), child }
    }

    /// Starts the hosted engine, and gives it each of `commands`.
    pub fn hosted(program: &Path, cpus: usize, commands: &[&str]) -> Self {
        let mut subject = Self::start(Command::new(program).arg(cpus.to_string()));
        commands.iter().for_each(|command| _ = subject.ask(command));
        subject
    }

    pub fn ask(&mut self, command: &str) -> String {
        self.child.stdin.as_mut().unwrap().write_all(format!("{command}\n").as_bytes()).unwrap();
        let mut answer = String::new();
        while answer != "\n" && !answer.ends_with("\n\n") {
            assert_ne!(self.answers.read_line(&mut answer).unwrap(), 0, "`{command}` failed: {answer}");
        }
        answer
    }

    /// The ticks of each batch, on every CPU.
    pub fn time(&mut self, workload: &str, batches: usize) -> Vec<f64> {
        let answer = self.ask(&format!("time {workload} {batches}"));
        answer.split_whitespace().map(|ticks| ticks.parse().unwrap()).collect()
    }

    /// Halts the profiler, and returns what it has recorded.
    pub fn profile(&mut self) -> Profile {
        self.ask("kgmon -h");
        decode(&self.ask("dump"))
    }
}

impl Drop for Subject {
    fn drop(&mut self) {
        // Waiting closes its input first.
        let _ = self.child.wait();
    }
}
