//! Several runs of the same work, as one profile.

use crate::files::{companion, facts};
use anyhow::{Error, Result, ensure};
use guprof::profile::Profile;

/// The runs so far. The first is the profile, and the others are kept in it for their totals.
pub struct Runs {
    /// It is whole at any time.
    pub profile: Profile,
    /// The size of the others in a file.
    bytes: usize,
}

impl Runs {
    pub fn new(profile: Profile) -> Self {
        Self { profile, bytes: 0 }
    }

    /// Refuses a run with which the profile could not be saved.
    pub fn add(&mut self, mut run: Profile) -> Result<()> {
        // Only the first run's trace and source lines can be shown, and they are most of a dump.
        run.blocks.clear();
        run.cpus.iter_mut().for_each(|cpu| (cpu.trace, cpu.block_runs) = (None, Vec::new()));
        self.bytes += run.encode().len();
        ensure!(self.bytes <= companion::MAX_SAVED_BYTES / 2, "a file has no room for more runs; lower --repeat");
        self.profile.repeats.push(run);
        Ok(())
    }

    /// Marks the profile as lacking this run and the later ones.
    pub fn stop(&mut self, number: u32, count: u32, cause: &Error) {
        facts::cut_short(&mut self.profile, format_args!("run {number} of {count} failed: {cause:#}"));
    }
}

/// Calls `run` with 1 to `count`. If a later one fails, the profile has those before it, and is marked as cut short.
pub fn record(count: u32, mut run: impl FnMut(u32) -> Result<Profile>) -> Result<Profile> {
    let mut runs = Runs::new(run(1)?);
    for number in 2..=count {
        if let Err(cause) = run(number).and_then(|other| runs.add(other)) {
            runs.stop(number, count, &cause);
            break;
        }
    }
    Ok(runs.profile)
}
