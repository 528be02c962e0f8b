//! `cargo guprof record`: boots a kernel, profiles it, saves the profile and powers off.

use super::guest::{self, Guest};
use crate::commands::kgmon::seconds;
use crate::files::store::{self, Companion};
use crate::sources::kgmon::{self, Address, Limits, Recording, Session};
use crate::sources::watch::{self, Fate, Stage, Watch, rescue};
use crate::sources::{image::Image, signals, tell};
use crate::symbols::Executable;
use anyhow::{Context, Result, anyhow, ensure};
use clap::{ArgGroup, Args, ValueHint};
use guprof_qemu::Com;
use std::cell::RefCell;
use std::io::stdout;
use std::path::PathBuf;
use std::time::Duration;

pub const EXAMPLES: &str = "\
Examples:
  cargo guprof record $kernel --run 'run_test all'           One line of the kernel's shell
  cargo guprof record $kernel --run 'run_test all' --exact   Instruction counts, which repeat
  cargo guprof record $kernel --run 'run_test all' --low     Timer samples, as kgmon -b takes
  cargo guprof record $kernel --seconds 5                    A kernel that has no shell
  cargo guprof record $kernel --image os.iso                 A kernel that profiles itself

If the kernel hangs, panics or resets, FILE stays as it was, and the data goes to FILE.rescued.";

#[derive(Args, Debug)]
#[command(group(ArgGroup::new("work").args(["run", "seconds"])))]
#[command(group(ArgGroup::new("how").multiple(true).requires("work")
    .args(["low", "clock", "rate", "trace", "stop_when_full", "freeze_on", "only", "skip"])))]
pub struct Record {
    /// Profile this line of the kernel's shell; `;` separates commands
    #[arg(long, value_name = "LINE")]
    run: Option<String>,
    /// Profile whatever the kernel does for this long [default: take the profile that the kernel records by itself]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    seconds: Option<Duration>,
    /// Type the start, the line and the halt one by one, for a shell that has no `;`
    #[arg(long, requires = "run")]
    in_steps: bool,
    /// Write the profile to FILE and FILE.guprof
    #[arg(short, long, value_name = "FILE", default_value = "gmon.out", value_hint = ValueHint::FilePath)]
    output: PathBuf,
    /// Give up on a kernel that has not answered for this long
    #[arg(long, value_name = "SECONDS", default_value = "30", value_parser = seconds)]
    boot_timeout: Duration,
    /// Give up on a line, or a kernel that records by itself, after this long
    #[arg(long, value_name = "SECONDS", default_value = "300", value_parser = seconds)]
    timeout: Duration,
    /// Take timer samples and call counts, as kgmon -b does
    #[arg(long, help_heading = "Recording")]
    low: bool,
    #[command(flatten, next_help_heading = "Recording")]
    recording: Recording,
    #[command(flatten, next_help_heading = None::<&str>)]
    guest: Guest,
}

impl Record {
    pub fn run(self) -> Result<()> {
        let machine = self.guest.machine()?;
        let executable = self.check()?;
        let is_driven = self.run.is_some() || self.seconds.is_some();
        // The output of a line is shown as it runs. Without one, the console is all there is to see.
        let mut watch = Watch::new(guest::start(&machine)?, self.run.is_none())?;
        watch.vm.resume()?;

        let outcome = match is_driven {
            true => self.drive(&mut watch, machine.control, &executable),
            false => self.await_dump(&mut watch),
        };
        signals::check()?;
        watch.relay_complaints();
        if let Err(error) = outcome {
            let fate = watch.fate(&error).or_else(|| if is_driven { watch.early_end() } else { None });
            return Err(match fate {
                Some(fate) => {
                    anyhow!(rescue::post_mortem(&fate, &mut watch, &executable, &self.guest.kernel, &self.output))
                }
                None => error,
            });
        }
        self.check_cpus(machine.cpus as usize);
        let (kernel, output) = (self.guest.kernel.display(), self.output.display());
        tell(format_args!("saved {output}; read it with `gprof4 {kernel} {output}`"));
        Ok(())
    }

    /// The kernel cannot always tell that it has a CPU which the profiler was not told of.
    fn check_cpus(&self, cpus: usize) {
        let saved = || store::load_companion(&self.output, &std::fs::read(&self.output)?);
        if cpus > 1
            && let Ok(Companion::Found(profile)) = saved()
            && profile.cpus.len() < cpus
        {
            tell(format_args!(
                "warning: the profile covers {} of the machine's {cpus} CPUs; if the kernel runs the others, it needs \
                 Config::cpus and attach_cpu",
                profile.cpus.len()
            ));
        }
    }

    /// Whatever can be refused without the kernel is refused before the boot.
    fn check(&self) -> Result<Executable> {
        self.recording.check(self.low)?;
        self.run.as_deref().map_or(Ok(()), kgmon::check_line)?;
        store::check_writable(&self.output)?;
        let kernel = &self.guest.kernel;
        ensure!(
            self.output.canonicalize().ok() != kernel.canonicalize().ok(),
            "-o names the kernel; choose another file"
        );
        let executable = Executable::open(kernel)?;
        let image = Image::read(kernel)?;
        let not_configured = anyhow!(guprof::Error::NotConfigured);
        match (image.require_sleds(), image.require_profiler()) {
            (Err(_), Err(_)) => Err(not_configured).with_context(|| kernel.display().to_string()),
            (Ok(()), Err(lack)) => Err(not_configured.context(lack)),
            (sleds, Ok(())) => sleds.map(|()| executable),
        }
    }

    /// Starts, halts and dumps through the control port.
    fn drive(&self, watch: &mut Watch, control: Com, executable: &Executable) -> Result<()> {
        let address = Address::Path(watch.vm.socket(control));
        let watch = RefCell::new(watch);
        // The watch keeps the time, since it can say more about a kernel that is late.
        let mut session = Session::open(&address, Limits { answer: watch::FOR_EVER, run: watch::FOR_EVER })?;
        session.watch(|| watch.borrow_mut().check());

        watch.borrow_mut().enter(Stage::Boot(control), self.boot_timeout);
        let (identity, _) = session.status()?;
        watch.borrow_mut().slide = Some(executable.place(identity.build, identity.anchor)?.slide);

        let (how, kernel) = (&self.recording, &self.guest.kernel);
        watch.borrow_mut().enter(Stage::Work, self.timeout + self.seconds.unwrap_or_default());
        match &self.run {
            Some(line) if !self.in_steps => session.record(how, self.low, kernel, line, &mut stdout())?,
            line => {
                session.start(how, self.low, kernel)?;
                line.as_deref().map_or(Ok(()), |line| session.run(line, &mut stdout()))?;
                self.seconds.map_or(Ok(()), |seconds| session.idle(seconds))?;
            }
        }

        watch.borrow_mut().enter(Stage::Dump, self.boot_timeout);
        session.save(&self.output, Some(kernel))
    }

    /// Sends nothing, and takes the dump that the kernel prints, or else what its memory holds when it has finished.
    fn await_dump(&self, watch: &mut Watch) -> Result<()> {
        watch.enter(Stage::Alone, self.timeout);
        let dump = loop {
            let checked = watch.check();
            let has_panicked = watch.console.panic.is_some();
            match (watch.printed_dump().filter(|_| !has_panicked), checked) {
                (Some(dump), _) => break dump?,
                (None, Ok(())) => std::thread::sleep(watch::TICK),
                (None, Err(error)) if !has_panicked && error.downcast_ref().is_some_and(Fate::is_orderly) => {
                    break watch.dump_from_memory(&self.guest.kernel).map_err(|lack| {
                        anyhow!(
                            "{error}, and left no profile ({lack:#}); have it call guprof's `start` and `dump`, or \
                             give --run or --seconds{}",
                            watch.console.last_lines()
                        )
                    })?;
                }
                (None, Err(error)) => return Err(error),
            }
        };
        kgmon::save(&self.output, &dump, Some(&self.guest.kernel))
    }
}
