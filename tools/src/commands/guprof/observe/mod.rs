//! `guprof observe`: profiles any kernel under QEMU, with no change to it.

mod harvest;

use super::flags::quoted;
use super::repeat::Repeat;
use crate::commands::kgmon::seconds;
use crate::files::store::{Place, Stamp};
use crate::sources::kgmon::{check_line, is_same_file};
use crate::sources::observe::{Fit, Observing, Plan, Script};
use crate::sources::{signals, tell};
use anyhow::{Context, Result, anyhow, ensure};
use clap::{Args, ValueHint};
use harvest::{Crop, Harvest};
use std::ffi::OsString;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::Duration;

pub const EXAMPLES: &str = "\
Examples:
  cargo guprof observe -- make qemu                             From the first instruction until QEMU ends
  cargo guprof observe kernel.elf --exact -- make qemu          Name the kernel; counts that repeat
  cargo guprof observe --until shell -- cargo run               The boot alone
  cargo guprof observe --prompt '$ ' --run ls -- make qemu      One line of the guest's shell
  cargo guprof observe -- cargo test                            Each kernel of a suite, to gmon.out.NAME
  cargo guprof observe kernel.elf --halted -- ./run.sh          Then `kgmon -B` and `kgmon -hp`, from elsewhere
  cargo guprof observe -- qemu-system-riscv64 -machine virt -bios none -kernel kernel.elf -nographic

Exit status: the command's if it failed; otherwise 0 if a whole run was saved, and 1 if not.";

/// The names that follow FILE's in the files that have a meaning of their own.
const RESERVED: [&str; 5] = ["guprof", "doubtful", "rescued", "rest", "failed"];

#[derive(Args, Debug)]
pub struct Observe {
    /// The kernel's ELF file, with its symbols. It is read when QEMU starts [default: QEMU's own -kernel]
    #[arg(value_hint = ValueHint::FilePath)]
    kernel: Option<PathBuf>,
    /// Write the profile to FILE and FILE.guprof
    #[arg(short, long, value_name = "FILE", default_value = "gmon.out", value_hint = ValueHint::FilePath)]
    output: PathBuf,
    /// Have timers count instructions too, and fix the date, so that runs repeat
    #[arg(long)]
    exact: bool,
    /// Save and end QEMU after recording for this long, by the host's clock
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    seconds: Option<Duration>,
    /// Type this line at the guest's prompt, record until the prompt is back, and end QEMU
    #[arg(long, value_name = "LINE", requires = "prompt", allow_hyphen_values = true)]
    #[arg(conflicts_with_all = ["seconds", "from", "until", "halted"])]
    run: Option<String>,
    /// The end of the prompt that --run waits for, on the command's output
    #[arg(long, value_name = "TEXT", requires = "run", allow_hyphen_values = true)]
    prompt: Option<String>,
    /// After this long, save what there is, mark it as cut short, and fail
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
    #[command(flatten)]
    repeat: Repeat,
    #[command(flatten)]
    observing: Observing,
    /// QEMU, or anything that starts it by name
    #[arg(last = true, required = true, value_hint = ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

impl Observe {
    /// Exits by itself once the command has run, as the status is then the command's and a signal is a way to end.
    pub fn run(self) -> Result<()> {
        let Self { kernel, output, observing, command, repeat, .. } = self;
        if guprof_qemu::launch::is_tapped() {
            tell("this runs within another `observe`, whose flags and files hold");
            return Err(Command::new(&command[0]).args(&command[1..]).exec()).context("cannot run the command");
        }
        observing.check()?;
        self.run.as_deref().map_or(Ok(()), check_line)?;
        ensure!(self.prompt.as_ref().is_none_or(|it| !it.trim().is_empty()), "--prompt is empty; quote it, as in '$ '");
        kernel.iter().try_for_each(|kernel| check_apart(&output, kernel))?;
        let script = self.prompt.zip(self.run).map(|(prompt, line)| Script { prompt, line });
        let (is_exact, limit, timeout, output) = (self.exact, self.seconds, self.timeout, Place::new(&output)?);
        let plan = Plan { kernel, command, output, is_exact, limit, timeout, script, observing };

        signals::put_off()?;
        let mut session =
            Session { plan: &plan, repeat: &repeat, before: plan.output.stamp(), status: None, has_failed: false };
        session.record();
        if session.has_failed {
            signals::obey();
        }
        std::process::exit(session.status.map_or(i32::from(session.has_failed), code))
    }
}

/// Every run of the command, and the saving of what they gave. No failure keeps a profile from being saved.
struct Session<'a> {
    plan: &'a Plan,
    repeat: &'a Repeat,
    /// The output file before the first run.
    before: Option<Stamp>,
    /// The command's first failure.
    status: Option<ExitStatus>,
    has_failed: bool,
}

impl Session<'_> {
    fn record(&mut self) {
        let count = self.repeat.runs;
        let (mut first, result) = self.run_once(1);
        let goes_on = result.is_ok() && first.check().is_ok();
        self.report(result);
        for number in (2..=count).take_while(|_| goes_on) {
            let (mut run, result) = self.run_once(number);
            if let Err(cause) = result.and_then(|()| first.repeat(&mut run)) {
                first.0.iter_mut().for_each(|crop| crop.runs.stop(number, count, &cause));
                self.save(run, &self.plan.output.with_extension("failed"));
                self.has_failed = true;
                break;
            }
        }
        self.save(first, &self.plan.output);
    }

    fn run_once(&mut self, number: u32) -> (Harvest, Result<()>) {
        let mut harvest = Harvest::default();
        let result = signals::check().and_then(|()| {
            self.repeat.announce(number);
            let mut outcome = self.plan.run(&mut |observed| harvest.add(observed))?;
            // A run that Ctrl-C ended is no repeat of the others.
            if self.repeat.runs > 1 && signals::is_ctrl_c() {
                outcome.cut_short = Some("Ctrl-C came".into());
            }
            self.status = self.status.or(outcome.status.filter(|status| !status.success()));
            harvest.close(&outcome);
            outcome
                .failure
                .or(outcome.cut_short.filter(|_| harvest.0.is_empty()).map(|why| anyhow!(why)))
                .map_or(Ok(()), Err)
        });
        (harvest, result)
    }

    fn save(&mut self, Harvest(mut crops): Harvest, output: &Place) {
        let is_named = self.plan.kernel.is_some();
        // If the command has built the named kernel anew between boots, the last build is the one on the disk.
        let main = if is_named || crops.len() == 1 { crops.pop() } else { None };
        let mut taken: Vec<OsString> = RESERVED.map(Into::into).into();
        for crop in crops {
            let name = Path::new(crop.kernel.file_name().unwrap_or_default());
            let numbered = (2..).map(|number| name.with_added_extension(number.to_string()).into_os_string());
            let name = [name.into()].into_iter().chain(numbered).find(|name| !taken.contains(name)).unwrap_or_default();
            self.save_one(crop, output.with_extension(&name));
            taken.push(name);
        }
        main.into_iter().for_each(|crop| self.save_one(crop, output.clone()));
    }

    fn save_one(&mut self, crop: Crop, mut place: Place) {
        let is_kgmons = |stamp: Stamp| Some(stamp) != self.before && crop.dumped.contains(&stamp);
        if matches!(crop.fit, Fit::Partial(_)) {
            place = place.with_extension("doubtful");
        } else if place.stamp().is_some_and(is_kgmons) {
            tell(format_args!(
                "{} stays as kgmon saved it, and what followed its reset is apart",
                place.path.display()
            ));
            place = place.with_extension("rest");
        } else if let Err(error) = check_apart(&place.absolute(), &crop.kernel) {
            self.report(Err(error));
            place = place.with_extension("rescued");
        }
        let whole = crop.check();
        let saved = place.keep(&crop.runs.profile, 0).and_then(|()| {
            let [kernel, path] = [&crop.kernel, &place.path].map(|path| quoted(&path.to_string_lossy()));
            tell(format_args!("saved {}; read it with `gprof4 {kernel} {path}`", place.path.display()));
            if whole.is_ok() { self.repeat.tell_spread(&crop.kernel, &place.absolute()) } else { Ok(()) }
        });
        self.report(saved);
        self.report(whole);
    }

    fn report(&mut self, result: Result<()>) {
        if let Err(error) = result {
            tell(format_args!("{error:#}"));
            self.has_failed = true;
        }
    }
}

fn check_apart(output: &Path, kernel: &Path) -> Result<()> {
    ensure!(!is_same_file(output, kernel) && output != kernel, "-o names the kernel; choose another file");
    Ok(())
}

/// As a shell gives it.
fn code(status: ExitStatus) -> i32 {
    status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1)
}
