//! How often the code at each address ran, on all paths and CPUs.

use guprof::profile::Profile;
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

pub(super) struct Tally {
    /// The count from each address to the next. It goes by bytes, since a patch may change where instructions start.
    counts: Vec<(u64, u64)>,
    /// How often each branch was taken, and how often not.
    pub ways: HashMap<u64, [u64; 2]>,
}

impl Tally {
    pub fn new(profile: &Profile) -> Self {
        let mut runs = vec![0; profile.blocks.len()];
        for block_runs in profile.cpus.iter().flat_map(|cpu| &cpu.block_runs) {
            runs[block_runs.block as usize] += i128::from(block_runs.count);
        }
        let mut changes = BTreeMap::<u64, i128>::new();
        for (block, runs) in profile.blocks.iter().zip(runs) {
            let end = block.lengths.iter().fold(block.pc, |end, &length| end.saturating_add(length.into()));
            *changes.entry(block.pc).or_default() += runs;
            *changes.entry(end).or_default() -= runs;
        }
        let counts = changes.into_iter().scan(0, |count, (address, change)| {
            *count += change;
            Some((address, u64::try_from(*count).unwrap_or(u64::MAX)))
        });
        let ways = profile.branches.iter().map(|branch| (branch.pc, [branch.taken, branch.not_taken]));
        Self { counts: counts.collect(), ways: ways.collect() }
    }

    pub fn at(&self, address: u64) -> u64 {
        self.counts[..self.counts.partition_point(|count| count.0 <= address)].last().map_or(0, |count| count.1)
    }

    /// Whether anything in a range ran.
    pub fn any(&self, code: &Range<u64>) -> bool {
        let later = &self.counts[self.counts.partition_point(|count| count.0 <= code.start)..];
        self.at(code.start) > 0 || later.iter().take_while(|count| count.0 < code.end).any(|count| count.1 > 0)
    }
}
