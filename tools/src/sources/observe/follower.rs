//! Sets an observer up for a kernel, and completes its profile with what only the files tell.

use crate::sources::kgmon::Recording;
use crate::sources::kgmon::recording::{Names, threshold};
use crate::symbols::Executable;
use anyhow::{Result, ensure};
use guprof::dump::{BuildId, InstructionSet};
use guprof::kgmon::flags::Flags;
use guprof::profile::{Image, Profile};
use guprof_qemu::observer::Observer;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

/// What the observer is to record.
#[derive(clap::Args, Clone, Debug)]
pub struct Observing {
    /// Start recording at the first call of FUNCTION
    #[arg(long, value_name = "FUNCTION", conflicts_with = "halted")]
    pub from: Option<String>,
    /// Save and end QEMU at the first call of FUNCTION
    #[arg(long, value_name = "FUNCTION")]
    pub until: Option<String>,
    /// Record nothing until `kgmon -B`
    #[arg(long, conflicts_with_all = ["trace", "stop_when_full", "freeze_on"])]
    pub halted: bool,
    /// Also keep a trace of the latest events
    #[arg(long)]
    trace: bool,
    /// Trace, and keep the first events
    #[arg(long)]
    stop_when_full: bool,
    /// Trace until a call of FUNCTION has taken over TIME, in ns, us, ms or s; an instruction takes 1 ns
    #[arg(long, value_name = "FUNCTION>TIME", value_parser = threshold)]
    freeze_on: Option<(String, u64)>,
}

impl Observing {
    /// Refuses what can be refused before the command runs.
    pub fn check(&self) -> Result<()> {
        self.recording().check(false)
    }

    fn recording(&self) -> Recording {
        let Self { trace, stop_when_full, .. } = *self;
        Recording { trace, stop_when_full, freeze_on: self.freeze_on.clone(), ..Recording::default() }
    }
}

/// The observer, and what a profile needs that it does not know.
pub(super) struct Follower {
    pub observer: Observer,
    pub build: BuildId,
    images: Vec<Image>,
    pub is_unrepeatable: bool,
}

impl Follower {
    /// `target` is what QEMU emulates.
    pub fn new(kernel: &Path, observing: &Observing, target: &str) -> Result<Self> {
        let executable = Executable::open_code(kernel)?;
        executable.check_main()?;
        let path = std::path::absolute(kernel)?.into_os_string().into_vec();
        let (kernel, build) = executable.observed()?;
        let targets = targets(kernel.instruction_set);
        ensure!(
            targets.contains(&target),
            "{} is code for {}, and this QEMU emulates {target}; give the kernel that it boots, or use qemu-system-{1}",
            executable.name,
            targets[0],
        );

        let names = Names { symbols: &executable.symbols, slide: 0 };
        let flags = Flags { high: true, ..Flags::default() };
        let options = observing.recording().options(flags, Some(names))?.unwrap_or_default();
        let mut observer = Observer::new(kernel);
        match &observing.from {
            Some(from) => observer.start_at(names.address_of(from)?, options)?,
            None if observing.halted => {}
            None => observer.start(options)?,
        }
        if let Some(until) = &observing.until {
            observer.halt_at(names.address_of(until)?)?;
        }
        Ok(Self { observer, build, images: vec![Image { build, path }], is_unrepeatable: true })
    }

    pub fn profile(&self) -> Profile {
        let mut profile = self.observer.profile();
        (profile.header.build, profile.header.unrepeatable) = (self.build, self.is_unrepeatable);
        profile.images.clone_from(&self.images);
        profile
    }
}

/// The QEMUs that run an instruction set, the usual one first.
pub(super) fn targets(instruction_set: InstructionSet) -> &'static [&'static str] {
    match instruction_set {
        InstructionSet::X86_64 => &["x86_64"],
        InstructionSet::I386 => &["i386", "x86_64"],
        InstructionSet::AArch64 => &["aarch64"],
        InstructionSet::RiscV64 => &["riscv64"],
        InstructionSet::RiscV32 => &["riscv32"],
        InstructionSet::Arm => &["arm", "aarch64"],
    }
}
