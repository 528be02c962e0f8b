//! From the paths that a user gave to one recording.

use super::{Cause, renumber, sum};
use crate::files::store::{self, Companion};
use crate::files::{Counter, Data, Gmon, Hints, file, is_profile};
use crate::symbols::Executable;
use anyhow::{Context, Result, ensure};
use std::path::{Path, PathBuf};

/// DJGPP samples at the rate of the PC's timer.
const DJGPP_RATE: f64 = 18.2;

/// A profile as read.
pub struct Recording {
    /// What messages call it.
    pub name: String,
    /// What it holds.
    pub data: Data,
    /// What reading it showed to be doubtful.
    pub doubts: Vec<Cause>,
}

/// What a user may say about how to read profiles.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reading {
    /// The type of the bins, for a file that does not state it.
    pub counter: Option<Counter>,
    /// Ticks a second, for a file that does not state it.
    pub rate: Option<f64>,
    /// Companion files are left unread.
    pub ignore_companion: bool,
}

/// Reads and sums profiles of `executable`.
pub fn open(executable: &Executable, paths: &[PathBuf], reading: Reading) -> Result<Recording> {
    let (first, others) = paths.split_first().context("no profile was given")?;
    let mut total = open_one(executable, first, reading)?;
    for path in others {
        let next = open_one(executable, path, reading)?;
        let failure = format!("cannot sum {} and {}", first.display(), next.name);
        sum::add(&mut total, next).context(failure)?;
    }
    if !others.is_empty() {
        total.name = format!("the sum of {} profiles", paths.len());
    }
    Ok(total)
}

fn open_one(executable: &Executable, path: &Path, reading: Reading) -> Result<Recording> {
    let (name, bytes) = (path.display().to_string(), file(path)?);
    ensure!(
        is_profile(&bytes) || !bytes.windows(7).take(1 << 16).any(|text| text == b"guprof>"),
        "{name} is a terminal log, not a profile; take the dump out of it with `kgmon -p -M {name} -N {}`",
        executable.name
    );
    let hints = Hints { counter: reading.counter, ..executable.hints() };
    let mut gmon = Gmon::parse(&bytes, hints).with_context(|| format!("cannot use {name}"))?;
    let mut doubts = Vec::new();
    match if reading.ignore_companion { Companion::Missing } else { store::load_companion(path, &bytes)? } {
        Companion::Found(mut profile) => {
            crate::sources::halts::settle(&mut profile, executable);
            // A choice of threads or of rows must mean the same in each run.
            let mut repeats = std::mem::take(&mut profile.repeats);
            for run in &mut repeats {
                renumber::align(&mut profile, run)
                    .with_context(|| format!("cannot use the runs in {name} together"))?;
            }
            profile.repeats = repeats;
            return Ok(Recording { name, data: Data::Dump(*profile), doubts });
        }
        Companion::Stale => doubts.push(Cause::StaleCompanion(store::companion_path(path).display().to_string())),
        Companion::Missing => {}
    }
    if gmon.rate == 0.0 {
        gmon.rate = reading.rate.unwrap_or(if executable.is_djgpp { DJGPP_RATE } else { 0.0 });
    }
    Ok(Recording { name, data: Data::Gmon(gmon), doubts })
}
