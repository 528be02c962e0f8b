//! Watches a kernel while it is recorded, and tells as early as it can that the kernel is lost.

use super::console::{Console, LAST_WORDS};
use super::function_in;
use crate::sources::kgmon::{self, Log, Regions};
use crate::sources::signals;
use crate::symbols::Language;
use anyhow::{Result, bail, ensure};
use guprof_qemu::{Com, End, Registers, Vm};
use std::fmt;
use std::fs::File;
use std::io::{Write, stderr};
use std::path::Path;
use std::time::{Duration, Instant};

/// How often [`Watch::check`] should be called.
pub const TICK: Duration = Duration::from_millis(50);
/// Longer than any limit that a flag takes.
pub const FOR_EVER: Duration = Duration::from_secs(1 << 32);

/// How often a silent kernel's registers are read.
const EXAMINATION: Duration = Duration::from_millis(500);

/// What the kernel should be doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Coming to answer on this port.
    Boot(Com),
    /// Running what is profiled.
    Work,
    /// Sending the dump. Here the limit is on a silence, since a large dump takes long.
    Dump,
    /// Recording and dumping by itself.
    Alone(Language),
}

/// Why the recording cannot go on.
#[derive(Clone, Debug)]
pub enum Fate {
    Ended(End),
    Panicked(String),
    /// Every CPU is halted with interrupts off.
    Stopped,
    Late(Stage, Duration),
}

impl Fate {
    /// Whether a kernel that has finished its work might end so.
    pub fn is_orderly(&self) -> bool {
        matches!(self, Self::Stopped) || matches!(self, Self::Ended(end) if end.is_success())
    }
}

impl fmt::Display for Fate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ended(end) => end.fmt(f),
            Self::Panicked(line) => write!(f, "the kernel panicked: {}", line.trim().trim_start_matches("panic: ")),
            Self::Stopped => f.write_str("the kernel hangs with every CPU halted and interrupts off"),
            Self::Late(Stage::Boot(com), limit) => write!(
                f,
                "the kernel did not answer kgmon on COM{} in {limit:?}, so it never reached its prompt or does not \
                 listen there; see --com, or raise --boot-timeout if it is only slow",
                *com as u8
            ),
            Self::Late(Stage::Work, limit) => {
                write!(
                    f,
                    "the kernel hangs: its work has not ended after {limit:?}; raise --timeout if it is only slow"
                )
            }
            Self::Late(Stage::Dump, limit) => {
                write!(
                    f,
                    "the kernel hangs: it has not sent its dump for {limit:?}; raise --boot-timeout if it is only busy"
                )
            }
            Self::Late(Stage::Alone(language), limit) => write!(
                f,
                "the kernel has neither printed a dump nor finished in {limit:?}; give --run or --seconds, have it \
                 call {}, or raise --timeout",
                function_in(*language, "dump")
            ),
        }
    }
}

pub struct Watch {
    pub vm: Vm,
    pub console: Console,
    /// That of the remedies.
    pub language: Language,
    /// Run-time addresses less those in the kernel's file, once the kernel has told.
    pub slide: Option<u64>,
    stage: (Stage, Duration, Instant),
    examined: (Option<Registers>, Instant),
}

impl Watch {
    pub fn new(vm: Vm, show_console: bool, language: Language) -> Result<Self> {
        let (console, now) = (Console::open(&vm, show_console)?, Instant::now());
        Ok(Self { vm, console, language, slide: None, stage: (Stage::Work, FOR_EVER, now), examined: (None, now) })
    }

    pub fn enter(&mut self, stage: Stage, limit: Duration) {
        self.stage = (stage, limit, Instant::now());
    }

    /// Fails with a [`Fate`] if the kernel is lost, or with another error after a signal.
    pub fn check(&mut self) -> Result<()> {
        let end = self.vm.end();
        signals::check()?;
        self.console.catch_up();
        let (stage, limit, mut since) = self.stage;
        if stage == Stage::Dump {
            since = since.max(self.console.heard);
        }
        match (end, &self.console.panic) {
            (Some(end), _) => bail!(Fate::Ended(end)),
            (_, Some(line)) if self.console.heard.elapsed() > LAST_WORDS => bail!(Fate::Panicked(line.clone())),
            _ if since.elapsed() > limit => bail!(Fate::Late(stage, limit)),
            _ => ensure!(!self.has_stopped(), Fate::Stopped),
        }
        Ok(())
    }

    /// A CPU that spins may be waiting for something, so only halted ones count. An NMI could wake those, so they
    /// must also be found twice in the very same state.
    fn has_stopped(&mut self) -> bool {
        if self.examined.1.max(self.console.heard).elapsed() < EXAMINATION {
            return false;
        }
        let now = self.vm.registers().ok().filter(|registers| registers.halted() && registers.masked());
        let (before, _) = std::mem::replace(&mut self.examined, (now, Instant::now()));
        before.is_some() && before == self.examined.0
    }

    /// The fate behind `error`, or `None` if the kernel is well. A panic explains whatever followed it.
    pub fn fate(&mut self, error: &anyhow::Error) -> Option<Fate> {
        self.console.catch_up();
        self.console.panic.clone().map(Fate::Panicked).or_else(|| error.downcast_ref().cloned())
    }

    /// The end of a kernel that was to stay at the host's command, or `None` if it lives.
    pub fn early_end(&mut self) -> Option<Fate> {
        // A QEMU that exits may close the line before its monitor. An exchange with the monitor waits for that.
        _ = self.vm.registers();
        self.vm.end().map(Fate::Ended)
    }

    pub fn relay_complaints(&mut self) {
        _ = stderr().write_all(&self.vm.complaints());
    }

    /// The last dump that the kernel printed, if it printed any. A sound copy is preferred.
    pub fn printed_dump(&self) -> Option<Result<Vec<u8>>> {
        let read = |com| Log::read(File::open(self.vm.log(com))?)?.dump(None);
        self.console.dumped_on().map(read).min_by_key(Result::is_err)
    }

    /// Stops the kernel for good, and reads the profiler's memory.
    pub fn regions(&mut self, kernel: &Path) -> Result<Regions> {
        let regions = match (self.vm.dump_memory(), self.vm.ram()) {
            (Ok(core), _) => kgmon::read_regions(&core, kernel, guprof::record::MAGIC),
            (_, Some(ram)) => kgmon::memory::read_ram(&ram, self.vm.traps().and_then(|traps| traps.page_table), kernel),
            _ => bail!("the kernel's memory went with QEMU"),
        };
        // The core is ours and is about to go, so its name is left out.
        regions.map_err(|error| anyhow::anyhow!("{}", error.root_cause()))
    }
}
