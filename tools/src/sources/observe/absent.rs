//! Says why no plugin called.

use super::Plan;
use crate::sources::build::toolchain;
use crate::sources::signals;
use crate::symbols::printable;
use anyhow::{Error, anyhow};
use guprof_qemu::launch::{self, Launch};
use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::process::{Command, ExitStatus};

/// The releases of QEMU whose plugin interface is known.
const RELEASES: std::ops::RangeInclusive<(u32, u32)> = (6, 0)..=(11, 1);

pub(super) fn cannot_run(program: &OsStr, error: &io::Error) -> Error {
    let remedy = match error.kind() {
        ErrorKind::NotFound if program.as_encoded_bytes().contains(&b' ') => "give it as separate words, or to `sh -c`",
        ErrorKind::NotFound => "install it, or give its path",
        _ => "check that it is a program",
    };
    anyhow!("cannot run `{}`: {error}; {remedy}", printable(&program.to_string_lossy()))
}

pub(super) fn explain(plan: &Plan, launch: Option<&Launch>, status: Option<ExitStatus>) -> Error {
    let name = printable(&plan.command[0].to_string_lossy()).to_string();
    match (launch, status.filter(|status| !status.success())) {
        (None, _) if signals::check().is_err() => anyhow!("`{name}` never started QEMU by name. {}", by_hand(plan)),
        (Some(launch), _) => without_plugin(&launch.program),
        (None, Some(status)) => {
            anyhow!("`{name}` failed ({status}), and never started QEMU by name. {}", by_hand(plan))
        }
        (None, None) => anyhow!("`{name}` never started QEMU by name. {}", by_hand(plan)),
    }
}

fn by_hand(plan: &Plan) -> String {
    let cache = toolchain::cache().ok_or_else(|| io::Error::other("there is no home folder"));
    match cache.and_then(|cache| launch::lasting_arguments(&cache, plan.is_exact)) {
        Ok(arguments) => {
            let words: Vec<_> = arguments.iter().map(|word| word.to_string_lossy()).collect();
            let quote = |word: &str| match word.chars().all(|c| c.is_alphanumeric() || "-_=,./".contains(c)) {
                true => word.to_owned(),
                false => format!("'{}'", word.replace('\'', r"'\''")),
            };
            format!(
                "If it has QEMU's path built in, have it give QEMU these arguments and no other accelerator, then \
                 observe it again:\n  {}",
                words.iter().map(|word| quote(word)).collect::<Vec<_>>().join(" ")
            )
        }
        Err(error) => format!(
            "A launcher with QEMU's path built in needs a copy of the plugin, which cannot be kept ({error}); set \
             XDG_CACHE_HOME"
        ),
    }
}

/// QEMU was started, so it is asked what it is.
fn without_plugin(qemu: &Path) -> Error {
    let release = guprof_qemu::release(Some(qemu)).and_then(|release| {
        let mut numbers = release.split('.').map(str::parse);
        Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
    });
    let takes_plugins =
        Command::new(qemu).args(["-plugin", "none", "--version"]).output().is_ok_and(|it| it.status.success());
    let qemu = qemu.display();
    match release {
        Some(release @ (major, minor)) if !RELEASES.contains(&release) => anyhow!(
            "{qemu} is QEMU {major}.{minor}, whose plugin interface guprof does not know; use a QEMU from 7.2 to 11.1, \
             or a later guprof"
        ),
        // A QEMU that can load plugins does so only after it has answered `--version`.
        Some(_) if !takes_plugins => anyhow!(
            "{qemu} was built without plugins, as Fedora's and Espressif's are; use Debian's, or build yours from its \
             source with --enable-plugins"
        ),
        _ => anyhow!("QEMU ended before it loaded the plugin, and its own message says why"),
    }
}
