//! `guprof observe`: profiles any kernel under QEMU, with no change to it.

use super::repeat::Repeat;
use crate::files::store;
use crate::sources::kgmon::is_same_file;
use crate::sources::observe::{Observing, Outcome, Plan};
use crate::sources::{signals, tell};
use anyhow::{Result, ensure};
use clap::{Args, ValueHint};
use guprof::profile::Profile;
use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::Duration;

pub const EXAMPLES: &str = "\
Examples:
  cargo guprof observe kernel.elf -- make qemu                  From the first instruction until QEMU ends
  cargo guprof observe kernel.elf --exact -- make qemu          Counts that repeat
  cargo guprof observe kernel.elf --until shell -- cargo run    The boot alone
  cargo guprof observe kernel.elf --halted -- ./run.sh          Then `kgmon -B` and `kgmon -hp`, from elsewhere
  cargo guprof observe kernel.elf -- qemu-system-riscv64 -machine virt -bios none -kernel kernel.elf -nographic

Exit status: 0 if a profile was saved, and the command succeeded or was ended by observe; otherwise the command's, or 1.";

#[derive(Args, Debug)]
pub struct Observe {
    /// The kernel's ELF file, with its symbols. It is read when QEMU starts
    #[arg(value_hint = ValueHint::FilePath)]
    kernel: PathBuf,
    /// Write the profile to FILE and FILE.guprof
    #[arg(short, long, value_name = "FILE", default_value = "gmon.out", value_hint = ValueHint::FilePath)]
    output: PathBuf,
    /// Have timers count instructions too, so that runs repeat
    #[arg(long)]
    exact: bool,
    /// Save and end QEMU after recording for this long, by the host's clock
    #[arg(long, value_name = "SECONDS", value_parser = crate::commands::kgmon::seconds)]
    seconds: Option<Duration>,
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
        let Self { kernel, output, observing, command, .. } = self;
        observing.check()?;
        store::check_writable(&output)?;
        ensure!(!is_same_file(&output, &kernel) && output != kernel, "-o names the kernel; choose another file");
        let plan = Plan { kernel, command, is_exact: self.exact, limit: self.seconds, observing };

        signals::put_off()?;
        let (mut failure, mut doubt) = (None, None);
        let recorded = self.repeat.record(|| {
            // A run that was cut short is no repeat of the others.
            let check = || if self.repeat.runs > 1 { signals::check() } else { Ok(()) };
            let Outcome { observed, status } = check().and_then(|()| plan.run())?;
            failure = failure.or(status.filter(|status| !status.success()));
            let observed = check().and(observed)?;
            if let Some(killed) = status.filter(|status| status.signal().is_some()) {
                tell(format_args!("warning: the command died of {killed}, so the profile may be cut short"));
            }
            doubt = doubt.take().or(observed.doubt);
            Ok(observed.profile)
        });
        let saved = recorded.and_then(|profile| {
            let path = if doubt.is_some() { output.with_added_extension("doubtful") } else { output };
            save(profile, &plan.kernel, &path)?;
            doubt.map_or_else(|| self.repeat.tell_spread(&plan.kernel, &path), Err)
        });
        if let Err(error) = &saved {
            tell(format_args!("{error:#}"));
            signals::obey();
        }
        std::process::exit(failure.map_or(i32::from(saved.is_err()), code))
    }
}

fn save(profile: Profile, kernel: &Path, path: &Path) -> Result<()> {
    let dump = profile.encode();
    // Saving decodes another.
    drop(profile);
    store::save(path, &dump, 0)?;
    let (kernel, path) = (kernel.display(), path.display());
    tell(format_args!("saved {path}; read it with `gprof4 {kernel} {path}`"));
    Ok(())
}

/// As a shell gives it.
fn code(status: ExitStatus) -> i32 {
    status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1)
}
