//! Several runs of the same work, as one profile.

use anyhow::{Context, Result};
use guprof::profile::Profile;

/// Calls `run` with 1 to `count`. The first run is the profile, and the others are kept in it for their totals.
pub fn record(count: u32, mut run: impl FnMut(u32) -> Result<Profile>) -> Result<Profile> {
    let mut first = run(1)?;
    for number in 2..=count {
        let mut other = run(number).with_context(|| format!("run {number} of {count} failed"))?;
        // Only the first run's trace and source lines can be shown, and they are most of a dump.
        other.blocks.clear();
        other.cpus.iter_mut().for_each(|cpu| (cpu.trace, cpu.block_runs) = (None, Vec::new()));
        first.repeats.push(other);
    }
    Ok(first)
}
