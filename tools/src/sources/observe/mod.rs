//! Runs the user's command, and has the observer follow each QEMU of it that runs the kernel.

mod absent;
mod claim;
mod contents;
mod dialogue;
mod explain;
mod follower;
mod guest;
mod kgmon;
mod run;
mod terminal;

pub use dialogue::Script;
pub use follower::Observing;

use crate::files::store::{Place, Stamp};
use anyhow::Error;
use guprof::profile::Profile;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::time::Duration;

/// What to observe, and when.
pub struct Plan {
    /// The kernel's file, which the command may have yet to build. Without one, each QEMU's own is observed.
    pub kernel: Option<PathBuf>,
    /// A program and its arguments.
    pub command: Vec<OsString>,
    /// Where the profile will go, and where kgmon may put one meanwhile.
    pub output: Place,
    /// Timers count instructions.
    pub is_exact: bool,
    /// QEMU ends this long after recording has begun.
    pub limit: Option<Duration>,
    /// The command is cut short after this long.
    pub timeout: Option<Duration>,
    /// Only this line of the guest's shell is recorded.
    pub script: Option<Script>,
    /// What to record.
    pub observing: Observing,
}

/// How well the code that ran fits the kernel's file, the worst first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    /// It is another build, as the text tells.
    Partial(String),
    /// Some of it differs, and the file that QEMU booted does not say why.
    Suspect,
    /// Nothing speaks against it.
    Whole,
}

/// What was recorded of one QEMU.
pub struct Observed {
    /// The kernel's file.
    pub kernel: PathBuf,
    /// It has at least one start.
    pub profile: Profile,
    /// Whether it is of that file.
    pub fit: Fit,
    /// An end was asked for, and it came.
    pub has_arrived: bool,
    /// The output file, as it was when kgmon had dumped work that this profile lacks.
    pub dumped: Option<Stamp>,
}

/// How one run of the command went.
#[derive(Default)]
pub struct Outcome {
    /// Why nothing was observed, or why a kernel that was to be observed was not.
    pub failure: Option<Error>,
    /// How the command ended, unless that was our doing.
    pub status: Option<ExitStatus>,
    /// Why the command did not run to its end.
    pub cut_short: Option<String>,
}
