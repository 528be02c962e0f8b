//! Runs the user's command, and has the observer follow the QEMU that it starts.

mod absent;
mod follower;
mod guest;
mod kgmon;
mod terminal;

pub use follower::Observing;

use super::build::toolchain;
use super::{signals, tell};
use anyhow::{Error, Result, anyhow};
use guest::Guest;
use guprof::profile::Profile;
use guprof_qemu::launch::{self, Arrival, Hello, Launch, Tap};
use rustix::process::{Pid, Signal, kill_process};
use std::ffi::OsString;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::process::{Child, ExitStatus};
use std::time::{Duration, Instant};

/// How long after the command's end a QEMU that it left in the background may still call.
const STRAGGLER: Duration = Duration::from_secs(2);
/// How long an interrupted command has to end, once its QEMU has.
const GRACE: Duration = Duration::from_secs(5);

/// What to observe, and when.
pub struct Plan {
    /// The kernel's file, which the command may have yet to build.
    pub kernel: PathBuf,
    /// A program and its arguments.
    pub command: Vec<OsString>,
    /// Timers count instructions.
    pub is_exact: bool,
    /// QEMU ends this long after recording has begun.
    pub limit: Option<Duration>,
    /// What to record.
    pub observing: Observing,
}

/// What was recorded of a kernel that ran.
pub struct Observed {
    /// It has at least one start.
    pub profile: Profile,
    /// Why it must not be taken for the profile that was asked for.
    pub doubt: Option<Error>,
}

/// How one run of the command went.
pub struct Outcome {
    /// The profile, or why there is none.
    pub observed: Result<Observed>,
    /// How the command ended, unless that was our doing.
    pub status: Option<ExitStatus>,
}

/// One run of the command.
struct Run<'a> {
    plan: &'a Plan,
    tap: Tap,
    child: Child,
    /// How and when the command ended.
    end: Option<(ExitStatus, Instant)>,
    /// The latest QEMU to be started, until its plugin calls.
    launch: Option<Launch>,
    guest: Option<Guest>,
    observed: Option<Result<Observed>>,
    has_ended_qemu: bool,
}

impl Plan {
    /// Runs the command to its end. Signals must have been put off.
    pub fn run(&self) -> Result<Outcome> {
        if let Some(cache) = toolchain::cache().filter(|cache| launch::has_lasting_plugin(cache)) {
            // A launcher may load that copy, so it has to be this release's.
            launch::lasting_arguments(&cache, false).map_err(|error| anyhow!("cannot write in {cache:?}: {error}"))?;
        }
        let tap = Tap::new(self.is_exact)?;
        let (mut command, launch) = tap.command(&self.command[0], &self.command[1..])?;
        launch.iter().for_each(announce);
        let terminal = terminal::Settings::save();
        let child = command.spawn().map_err(|error| absent::cannot_run(&self.command[0], &error))?;
        let mut run =
            Run { plan: self, tap, child, end: None, launch, guest: None, observed: None, has_ended_qemu: false };
        while run.step() {}
        let status = run.finish();
        terminal.restore();
        let observed = run.observed.unwrap_or_else(|| Err(absent::explain(self, run.launch.as_ref(), status)));
        Ok(Outcome { observed, status: status.filter(|_| !run.has_ended_qemu) })
    }
}

fn announce(launch: &Launch) {
    if let Some(accelerator) = launch.arguments.other_accelerator() {
        tell(format_args!("{accelerator} is turned off for this run, since only QEMU's emulator can be observed"));
    }
}

impl Run<'_> {
    /// Does what is due, and returns whether more may come.
    fn step(&mut self) -> bool {
        let guest = self.guest.iter().flat_map(Guest::descriptors);
        launch::wait(&guest.chain([self.tap.as_fd()]).collect::<Vec<_>>());
        // A QEMU that ended before the next one came must be seen to have ended first.
        let (arrival, is_interrupted) = (self.tap.arrival(), signals::check().is_err());
        if let Some(guest) = self.guest.take_if(|guest| !guest.step(is_interrupted)) {
            self.has_ended_qemu |= guest.was_ended();
            self.observed = Some(guest.finish(self.plan));
        }
        match arrival {
            Some(Arrival::Launch(launch, _waiting)) => {
                announce(&launch);
                self.launch = Some(launch);
            }
            Some(Arrival::Hello(hello)) => self.greet(hello),
            None => {}
        }
        if self.end.is_none() {
            self.end = self.child.try_wait().ok().flatten().map(|status| (status, Instant::now()));
        }
        let may_call = |&(status, at): &(ExitStatus, Instant)| {
            status.success() && self.observed.is_none() && at.elapsed() < STRAGGLER
        };
        self.guest.is_some() || !is_interrupted && self.end.as_ref().is_none_or(may_call)
    }

    fn greet(&mut self, hello: Hello) {
        let launch = self.launch.take();
        if self.guest.is_some() || matches!(self.observed, Some(Ok(_))) {
            tell("the command starts another QEMU, which runs unobserved; the profile is of the first");
            return hello.pass();
        }
        match Guest::admit(self.plan, &self.tap, hello, launch.as_ref()) {
            Ok(guest) => self.guest = Some(guest),
            Err(refusal) => (self.observed, self.has_ended_qemu) = (Some(Err(refusal)), true),
        }
    }

    /// Passes a signal on to a command that has not had it, and returns how the command ended, if it did.
    fn finish(&mut self) -> Option<ExitStatus> {
        let start = Instant::now();
        self.has_ended_qemu |= signals::check().is_err();
        if self.end.is_none() {
            _ = kill_process(Pid::from_child(&self.child), Signal::TERM);
        }
        loop {
            match self.child.try_wait() {
                Ok(None) if start.elapsed() < GRACE => launch::wait(&[]),
                status => return status.ok().flatten(),
            }
        }
    }
}
