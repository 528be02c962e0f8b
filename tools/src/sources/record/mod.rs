//! Boots a kernel, profiles it and takes its dump; or else tells how it died, and saves what is left.

mod console;
mod exception;
mod rescue;
mod watch;

use super::image::Image;
use super::kgmon::memory::Shortcut;
use super::kgmon::{self, Address, Limits, Recording, Session};
use super::{halts, machine};
use crate::files::facts;
use crate::files::store::Place;
use crate::symbols::{Executable, Language};
use anyhow::{Context, Result, anyhow, bail, ensure};
use guprof::dump::{Doubt, DoubtKind, Source};
use guprof::profile::Profile;
use guprof_qemu::{Accelerator, Machine};
use std::cell::RefCell;
use std::io::stdout;
use std::time::Duration;
use watch::{Fate, Stage, Watch};

/// What is profiled.
pub enum Work {
    /// A line of the kernel's shell. The start and the halt are typed with it, or `in_steps` before and after it.
    Line { line: String, in_steps: bool },
    /// Whatever runs for this long.
    Time(Duration),
    /// What the kernel records by itself.
    ByItself,
}

pub struct Job<'a> {
    pub machine: Machine,
    pub work: Work,
    pub recording: &'a Recording,
    /// Sampling, in place of high resolution.
    pub low: bool,
    pub output: Place,
    /// For any answer of the kernel's.
    pub boot_timeout: Duration,
    /// For the work.
    pub timeout: Duration,
    /// Writes the command's flags into a profile.
    pub note_flags: fn(&mut Profile),
}

impl Job<'_> {
    /// Whatever can be refused without the kernel is refused before the boot.
    pub fn check(&self) -> Result<Executable> {
        self.recording.check(self.low)?;
        if let Work::Line { line, .. } = &self.work {
            kgmon::check_line(line)?;
        }
        let kernel = &self.machine.kernel;
        ensure!(!kgmon::is_same_file(&self.output.path, kernel), "-o names the kernel; choose another file");
        let (executable, image) = (Executable::open(kernel)?, Image::read(kernel)?);
        image
            .require_profiler()
            .map_err(|_| kgmon::NoProfiler(executable.language()))
            .context(executable.name.clone())?;
        image.require_sleds().map(|()| executable)
    }

    /// One boot. If the kernel dies, the error has the whole story.
    pub fn run(&self, executable: &Executable) -> Result<Profile> {
        // The output of a line is shown as it runs. Without one, the console is all there is to see.
        let shows_console = !matches!(self.work, Work::Line { .. });
        let mut watch = Watch::new(machine::start(&self.machine)?, shows_console, executable.language())?;
        // QEMU's own arguments may give it more than `--cpus` does.
        let cpus = watch.vm.registers()?.pcs().len();
        watch.vm.resume()?;

        let is_driven = !matches!(self.work, Work::ByItself);
        let outcome = if is_driven { self.drive(&mut watch, executable) } else { self.await_dump(&mut watch) };
        watch.relay_complaints();
        let error = match outcome {
            Ok(dump) => return self.describe(&dump, cpus),
            Err(error) => error,
        };
        let kernel = &self.machine.kernel;
        let keep = |dump: &[u8], why: String| {
            let (mut profile, place) = (self.describe(dump, cpus)?, self.output.with_extension("rescued"));
            facts::cut_short(&mut profile, why.lines().next().unwrap_or_default());
            (self.note_flags)(&mut profile);
            save(profile, executable, &place)?;
            let (kernel, rescued) = (kernel.display(), place.path.display());
            Ok(format!("The profile up to then is rescued; read it with `gprof4 {kernel} {rescued}`."))
        };
        match watch.fate(&error).or_else(|| is_driven.then(|| watch.early_end())?) {
            Some(fate) => {
                let keep = |dump: &[u8]| keep(dump, fate.to_string());
                Err(anyhow!(rescue::post_mortem(&fate, &mut watch, executable, kernel, keep)))
            }
            // The kernel is well, but its line failed or a signal came. If it never started, there is nothing to add.
            None => {
                let regions = watch.regions(kernel);
                let Ok(dump) = rescue::last_dump(&watch, regions) else { return Err(error) };
                let kept = keep(&dump, format!("{error:#}")).unwrap_or_else(|lack| format!("{lack:#}"));
                Err(anyhow!("{error:#}\n{kept}"))
            }
        }
    }

    /// A dump, with what only the host knows of a run on so many CPUs.
    fn describe(&self, dump: &[u8], cpus: usize) -> Result<Profile> {
        let mut profile = Profile::decode(dump)?;
        let is_exact = self.machine.accelerator == Accelerator::Exact || profile.header.source == Source::Instructions;
        facts::note_machine(&mut profile, guprof_qemu::release(None).as_deref(), cpus, is_exact);
        let end = match self.work {
            Work::Line { .. } => "the line finished",
            Work::Time(_) => "the time was up",
            Work::ByItself => "the kernel finished",
        };
        facts::note(&mut profile, facts::END, end);
        let is_host_timed = matches!(self.work, Work::Time(_) | Work::Line { in_steps: true, .. });
        profile.header.unrepeatable = is_host_timed || self.machine.has_host_timed_device();
        // The kernel cannot always tell that it has a CPU which the profiler was not told of.
        if let Some(missing @ 1..) = cpus.checked_sub(profile.cpus.len()) {
            let doubt = Doubt { kind: DoubtKind::MissingCpus, count: missing as u64, bound: 0, place: 0 };
            profile.doubts.push((doubt, String::new()));
        }
        Ok(profile)
    }

    /// Starts, halts and dumps through the control port.
    fn drive(&self, watch: &mut Watch, executable: &Executable) -> Result<Vec<u8>> {
        let (how, kernel, control) = (self.recording, &self.machine.kernel, self.machine.control);
        let (address, monitor) = (Address::Path(watch.vm.socket(control)), watch.vm.memory_socket());
        let watch = RefCell::new(watch);
        // The watch keeps the time, since it can say more about a kernel that is late.
        let mut session = Session::open(&address, Limits { answer: watch::FOR_EVER, run: watch::FOR_EVER })?;
        session.watch(|| watch.borrow_mut().check());

        watch.borrow_mut().enter(Stage::Boot(control), self.boot_timeout);
        let (identity, _) = session.status()?;
        let slide = executable.place(identity.build, identity.anchor)?.slide;
        watch.borrow_mut().slide = Some(slide);

        let time = if let Work::Time(time) = self.work { time } else { Duration::ZERO };
        watch.borrow_mut().enter(Stage::Work, self.timeout + time);
        match &self.work {
            Work::Line { line, in_steps: false } => session.record(how, self.low, kernel, line, &mut stdout())?,
            Work::Line { line, .. } => {
                session.start(how, self.low, kernel)?;
                session.run(line, &mut stdout())?;
            }
            _ => {
                session.start(how, self.low, kernel)?;
                session.idle(time)?;
            }
        }

        watch.borrow_mut().enter(Stage::Dump, self.boot_timeout);
        session.shortcut = Shortcut::new(monitor, kernel, slide);
        session.halt_and_dump()
    }

    /// Sends nothing, and takes the dump that the kernel prints, or else what its memory holds when it has finished.
    fn await_dump(&self, watch: &mut Watch) -> Result<Vec<u8>> {
        watch.enter(Stage::Alone(watch.language), self.timeout);
        loop {
            let checked = watch.check();
            let has_panicked = watch.console.panic.is_some();
            match (watch.printed_dump().filter(|_| !has_panicked), checked) {
                (Some(dump), _) => return dump,
                (None, Ok(())) => std::thread::sleep(watch::TICK),
                (None, Err(error)) if !has_panicked && error.downcast_ref().is_some_and(Fate::is_orderly) => {
                    return watch.regions(&self.machine.kernel).and_then(|regions| regions.started_dump()).map_err(|lack| {
                        let [start, dump] = ["start", "dump"].map(|name| function_in(watch.language, name));
                        let last_lines = watch.console.last_lines();
                        anyhow!(
                            "{error}, and left no profile ({lack:#}); have it call {start} and {dump} before it ends, \
                             or give --run or --seconds{last_lines}"
                        )
                    });
                }
                (None, Err(error)) => return Err(error),
            }
        }
    }
}

/// Writes a profile where it belongs, or else where it can. One of another build than `executable` is set aside.
pub fn save(mut profile: Profile, executable: &Executable, place: &Place) -> Result<()> {
    let slide = match executable.place(profile.header.build, profile.header.anchor) {
        Ok(placed) => placed.slide,
        Err(mismatch) => {
            let aside = place.with_extension("doubtful");
            aside.keep(&profile, 0)?;
            bail!("{mismatch}\nThe profile is saved as {}, to be read with that file", aside.path.display())
        }
    };
    halts::settle(&mut profile, executable);
    profile.images = executable.as_image().into_iter().collect();
    place.keep(&profile, slide).inspect(|()| kgmon::remark_on(&profile.header))
}

/// One of guprof's functions, as a kernel in this language calls it.
pub fn function_in(language: Language, name: &str) -> String {
    format!("`{}{name}`", if language == Language::Rust { "guprof_x86::" } else { "guprof_" })
}
