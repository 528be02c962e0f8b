//! Sets an observer up for a kernel, and completes its profile with what only the files tell.

use crate::files::facts;
use crate::sources::kgmon::Recording;
use crate::sources::kgmon::recording::{Names, threshold};
use crate::symbols::{Executable, images, printable};
use anyhow::{Context, Result, bail, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{ValueHint, value_parser};
use guprof::dump::{BuildId, InstructionSet};
use guprof::kgmon::flags::Flags;
use guprof::profile::{Image, Profile};
use guprof_qemu::code::isa_of;
use guprof_qemu::observer::{self, Observer, Watched};
use guprof_qemu::stream::{Cache, Unit};
use std::os::unix::ffi::OsStringExt;
use std::panic::resume_unwind;
use std::path::{Path, PathBuf};
use std::thread::JoinHandle;

/// What the observer is to record.
#[derive(clap::Args, Clone, Debug)]
pub struct Observing {
    /// Also follow this program, library, module or firmware, or all in this folder; it may be given again
    #[arg(long, value_name = "PATH", value_hint = ValueHint::AnyPath)]
    with: Vec<PathBuf>,
    /// Make this the unit of every figure. Misses are those of a modelled cache
    #[arg(long, value_name = "UNIT", default_value = "instructions", value_parser = units())]
    pub count: Unit,
    /// The shape of each CPU's modelled cache [default: 32768,8,64]
    #[arg(long, value_name = "BYTES,WAYS,LINE")]
    pub cache: Option<Cache>,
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
    /// Trace until a call of FUNCTION has taken over TIME, in ns, us, ms or s; whatever is counted takes 1 ns
    #[arg(long, value_name = "FUNCTION>TIME", value_parser = threshold)]
    freeze_on: Option<(String, u64)>,
    /// Have a trace keep N events for each CPU [default: 524288]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(16..=1 << 24))]
    trace_events: Option<u32>,
    /// Keep the durations of all calls of FUNCTION, which may be a trap's row; it may be given again
    #[arg(long, value_name = "FUNCTION")]
    latency: Vec<String>,
    /// List each step that no certain rule explained
    #[arg(long)]
    pub explain: bool,
}

fn units() -> impl TypedValueParser<Value = Unit> {
    PossibleValuesParser::new(Unit::ALL.map(|unit| unit.1)).map(|name| Unit::named(&name).unwrap_or_default())
}

impl Observing {
    /// Refuses what can be refused before the command runs.
    pub fn check(&self) -> Result<()> {
        ensure!(
            self.cache.is_none() || self.count.is_modelled(),
            "--cache changes no count of {}; add --count data-misses or --count code-misses",
            self.count.name()
        );
        self.recording().check(false)
    }

    fn recording(&self) -> Recording {
        let (trace, stop_when_full) = (self.trace || self.trace_events.is_some() && !self.halted, self.stop_when_full);
        Recording { trace, stop_when_full, freeze_on: self.freeze_on.clone(), ..Recording::default() }
    }
}

/// The observer, and what a profile needs that it does not know.
pub(super) struct Follower {
    pub observer: Observer,
    pub build: BuildId,
    /// Every file that the observer looks for, the main one first.
    files: Vec<Image>,
    cache: Option<Cache>,
    pub is_unrepeatable: bool,
}

/// A kernel's file, which a thread reads while QEMU starts.
pub(super) struct Reading(JoinHandle<Result<(Executable, observer::Image, Image)>>);

impl Reading {
    pub fn begin(kernel: PathBuf) -> Self {
        Self(std::thread::spawn(move || {
            let executable = Executable::open_code(&kernel)?;
            executable.check_main()?;
            let (code, build) = executable.observed()?;
            Ok((executable, code, Image { build, path: std::path::absolute(kernel)?.into_os_string().into_vec() }))
        }))
    }
}

impl Follower {
    /// `target` is what QEMU emulates.
    pub fn new(Reading(reading): Reading, observing: &Observing, target: &str) -> Result<Self> {
        let (executable, kernel, file) = reading.join().unwrap_or_else(|panic| resume_unwind(panic))?;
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
        let (set, build) = (kernel.instruction_set, file.build);
        let (mut observer, mut files) = (Observer::new(kernel), vec![file]);
        observer.count(observing.count);
        offer(&mut observer, &observing.with, target, &mut files)?;
        observing.trace_events.into_iter().for_each(|events| observer.keep_events(events as usize));
        for name in &observing.latency {
            observer.watch(watched(name, &executable, set)?)?;
        }
        match &observing.from {
            Some(from) => observer.start_at(names.address_of(from)?, options)?,
            None if observing.halted => {}
            None => observer.start(options)?,
        }
        if let Some(until) = &observing.until {
            observer.halt_at(names.address_of(until)?)?;
        }
        let cache = observing.count.is_modelled().then(|| observing.cache.unwrap_or_default());
        Ok(Self { observer, build, files, cache, is_unrepeatable: true })
    }

    /// The files that ran, as addresses number them.
    pub fn images(&self) -> impl Iterator<Item = &Image> {
        self.observer.images().map(|file| &self.files[file])
    }

    pub fn profile(&self) -> Profile {
        let mut profile = self.observer.profile();
        (profile.header.build, profile.header.unrepeatable) = (self.build, self.is_unrepeatable);
        profile.images = self.images().cloned().collect();
        self.cache.into_iter().for_each(|cache| facts::note(&mut profile, facts::CACHE, cache.describe()));
        profile
    }
}

/// Has the observer look for the files of `--with`. A folder may hold some that this machine cannot run.
fn offer(observer: &mut Observer, with: &[PathBuf], target: &str, files: &mut Vec<Image>) -> Result<()> {
    let named: Vec<_> = with.iter().filter_map(|path| std::path::absolute(path).ok()).collect();
    let mut builds: std::collections::HashSet<_> = files.iter().map(|file| file.build.to_string()).collect();
    for path in images::find(with)? {
        let read = |path: &Path| {
            let (image, build) = Executable::open_code(path)?.observed()?;
            let usual = targets(image.instruction_set);
            ensure!(
                usual.contains(&target),
                "{} is code for {}, and this QEMU emulates {target}",
                path.display(),
                usual[0]
            );
            Ok((image, build))
        };
        let (image, build) = match read(&path) {
            Ok(read) => read,
            Err(error) if named.contains(&path) => return Err(error),
            Err(_) => continue,
        };
        if builds.insert(build.to_string()) {
            files.push(Image { build, path: path.clone().into_os_string().into_vec() });
            // A file that has been built again meanwhile is no longer the one that the guest has.
            let load = move || {
                let (image, now) = Executable::open_code(&path).and_then(|file| file.observed()).ok()?;
                (now == build).then_some(image)
            };
            ensure!(observer.offer(image, Box::new(load)), "--with names over 65,535 files; give fewer folders");
        }
    }
    Ok(())
}

/// What `--latency` means by a function's name, or by that of a trap's row.
fn watched(name: &str, executable: &Executable, set: InstructionSet) -> Result<Watched> {
    let names = Names { symbols: &executable.symbols, slide: 0 };
    let causes = || (0..=u16::MAX).filter_map(|number| isa_of(set).cause(number));
    let Some(place) = name.strip_prefix("trap to ") else {
        let is_cause = causes().any(|it| it.stands_alone && it.name == name);
        return Ok(if is_cause {
            Watched::Trap(None, Some(name.into()))
        } else {
            Watched::Function(names.address_of(name)?)
        });
    };
    let (place, cause) = place
        .strip_suffix(')')
        .and_then(|rest| rest.rsplit_once(" ("))
        .map_or((place, None), |(place, cause)| (place, Some(cause)));
    if let Some(cause) = cause.filter(|&cause| causes().all(|it| it.name != cause)) {
        bail!("`{}` is no cause of a trap; give it as a report has it", printable(cause));
    }
    let (function, offset) = place.rsplit_once("+0x").unwrap_or((place, "0"));
    let offset = u64::from_str_radix(offset, 16)
        .with_context(|| format!("`{}` names no trap; give it as a report has it", printable(name)))?;
    let entry = names.address_of(function)?.wrapping_add(offset);
    Ok(Watched::Trap(Some(entry), cause.map(Into::into)))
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
