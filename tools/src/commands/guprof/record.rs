//! `cargo guprof record`: boots a kernel, profiles it, saves the profile and powers off.

use super::guest::Guest;
use super::repeat::Repeat;
use crate::commands::kgmon::seconds;
use crate::files::store::Place;
use crate::sources::kgmon::Recording;
use crate::sources::record::{self, Job, Work};
use crate::sources::tell;
use crate::symbols::Language;
use anyhow::Result;
use clap::{ArgGroup, Args, ValueHint};
use guprof::dump::DoubtKind;
use guprof_qemu::Accelerator;
use std::path::PathBuf;
use std::time::Duration;

pub const EXAMPLES: &str = "\
Examples:
  cargo guprof record $kernel --run 'run_test all'         One line of the kernel's shell, in instructions
  cargo guprof record $kernel --run 'run_test all' --low   Timer samples, as kgmon -b takes
  cargo guprof record $kernel --seconds 5 --real-time      A kernel that has no shell, by the emulator's clock
  cargo guprof record $kernel --image os.iso               A kernel that profiles itself
  cargo guprof record $kernel --image os.iso --repeat 5    With a disk, runs differ: keep how far

If the kernel dies, the line fails or a signal comes, FILE stays as it was, and the data goes to FILE.rescued.";

#[derive(Args, Debug)]
#[command(group(ArgGroup::new("work").args(["run", "seconds"])))]
#[command(group(ArgGroup::new("how").multiple(true).requires("work")
    .args(["low", "clock", "rate", "precise", "spans", "trace", "stop_when_full", "freeze_on", "only", "skip"])))]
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
    #[command(flatten)]
    repeat: Repeat,
    /// Go by the emulator's clock [default: with one CPU and no --kvm, --clock or --low, count instructions]
    #[arg(long, conflicts_with = "exact", help_heading = "Machine")]
    real_time: bool,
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
        let mut machine = self.guest.machine()?;
        machine.post_mortem = true;
        if !(self.real_time || self.low || self.recording.clock.is_some()) && machine.suits_exact_clock() {
            machine.accelerator = Accelerator::Exact;
        }
        let work = match (self.run, self.seconds) {
            (Some(line), _) => Work::Line { line, in_steps: self.in_steps },
            (_, Some(time)) => Work::Time(time),
            _ => Work::ByItself,
        };
        let Self { low, boot_timeout, timeout, .. } = self;
        let output = Place::new(&self.output)?;
        let (recording, note_flags) = (&self.recording, super::flags::note);
        let job = Job { machine, work, recording, low, output, boot_timeout, timeout, note_flags };
        let (executable, kernel) = (job.check()?, &self.guest.kernel);
        let profile = self.repeat.record(|| job.run(&executable))?;

        if let Some((missing, _)) = profile.doubts.iter().find(|(doubt, _)| doubt.kind == DoubtKind::MissingCpus) {
            let (covered, cpus) = (profile.cpus.len(), profile.cpus.len() as u64 + missing.count);
            let needs = match executable.language() {
                Language::Rust => "Config::cpus and attach_cpu",
                Language::C => "`cpus` in its guprof_config, and guprof_attach_cpu",
            };
            tell(format_args!(
                "warning: the profile covers {covered} of the machine's {cpus} CPUs; if the kernel runs the others, it \
                 needs {needs}"
            ));
        }
        record::save(profile, &executable, &job.output)?;
        self.repeat.tell_spread(kernel, &job.output.absolute())?;
        let (kernel, output) = (kernel.display(), self.output.display());
        tell(format_args!("saved {output}; read it with `gprof4 {kernel} {output}`"));
        Ok(())
    }
}
