//! The one form that every reader fills and every writer reads.
//!
//! A [`Model`] joins a profile to its kernel's symbols, and names a [`Row`] for everything in it. A [`View`] holds
//! the numbers of those rows for all CPUs or for one. Times are ticks of the model's [`Clock`], and addresses are
//! link-time addresses unless they come straight from [`Model::profile`].

pub mod answers;
mod by_image;
mod clock;
pub mod coverage;
mod cycles;
mod diff;
mod doubts;
mod files;
mod guess;
mod halts;
mod inlined;
mod keys;
mod line_tree;
mod measured;
mod naming;
mod open;
mod overhead;
mod paths;
mod propagate;
mod renumber;
mod resolve;
mod resyncs;
mod rows;
mod selection;
mod settle;
mod sites;
mod source;
mod spread;
mod stated;
mod sum;
pub mod timeline;
mod tree;
mod view;

pub use by_image::ImageTotal;
pub use clock::{Clock, Tick};
pub use diff::{Change, Diff, Growth, Status};
pub use doubts::{Cause, Doubt, Figure};
pub use keys::ThreadName;
pub use line_tree::LineTree;
pub use open::{Reading, Recording, open};
pub use overhead::OverheadPart;
pub use rows::{Grouping, Naming, Row, RowId, RowKind};
pub use selection::{Selection, Sieve};
pub use sites::{CallSite, Line};
pub use source::SourceLine;
pub use spread::{RowSpread, Spread};
pub use stated::DoubtPlace;
pub use sum::add_boot;
pub use tree::{Tree, TreeNode};
pub use view::{Arc, Aside, Cost, Cycle, Rest, Uncertainty, View};

use crate::files::Data;
use crate::symbols::Executable;
use anyhow::Result;
use guprof::profile::Profile;

/// A profile joined to its kernel's symbols.
pub struct Model {
    /// The kernel.
    pub executable: Executable,
    /// What a tick is.
    pub clock: Clock,
    /// Every function of the kernel, whether it ran or not, and the other rows that this profile needs.
    pub rows: Vec<Row>,
    /// A run-time address less its link-time address, wrapping.
    pub slide: u64,
    recording: Recording,
    /// The doubts of every view.
    doubts: Vec<Doubt>,
    /// The profile, then its repeats. Each has a part for each of the dump's CPUs, or one for a whole gmon.out.
    runs: Vec<Vec<resolve::Part>>,
    /// The single threads, by key.
    members: std::collections::HashMap<u64, guprof::dump::Member>,
    /// The row of each symbol.
    symbol_rows: Vec<RowId>,
    /// The root of the tree for whatever has no known path.
    pathless: RowId,
    /// In an estimated tree, the node above the members of a cycle.
    cycle: RowId,
    /// The root of the tree for what the profiler's own functions called.
    pub serving: RowId,
    /// The row for samples at addresses that no symbol covers, if there are any.
    uncovered: Option<RowId>,
    /// Inlined functions have rows of their own.
    has_inlined: bool,
}

impl Model {
    /// Joins the two. A profile of another build is refused.
    pub fn new(mut executable: Executable, recording: Recording, naming: &Naming) -> Result<Self> {
        if let Data::Dump(profile) = &recording.data {
            executable.join(profile, recording.name.as_ref(), &naming.with)?;
        }
        resolve::model(executable, recording, naming)
    }

    /// What messages call the profile.
    pub fn name(&self) -> &str {
        &self.recording.name
    }

    /// What was read, summed if there were several files.
    pub fn data(&self) -> &Data {
        &self.recording.data
    }

    /// The dump, if there was a companion file.
    pub fn profile(&self) -> Option<&Profile> {
        match &self.recording.data {
            Data::Dump(profile) => Some(profile),
            Data::Gmon(_) => None,
        }
    }

    /// Whether paths and inclusive times were measured. If not, they are estimated from call counts.
    pub fn is_measured(&self) -> bool {
        self.profile().is_some() && self.clock.tick != Tick::Samples
    }

    /// Whether the observer made the profile, from outside the kernel.
    pub fn is_observed(&self) -> bool {
        self.profile().is_some_and(|profile| profile.header.origin == guprof::dump::Origin::Observer)
    }

    /// The row of `profile().cpus[cpu_index].nodes[node]`.
    pub fn node_row(&self, cpu_index: usize, node: u32) -> RowId {
        self.runs[0][cpu_index].nodes[node as usize]
    }

    /// The elapsed time, the overhead and the time with no path of `profile().cpus[cpu_index]`, as views count them.
    pub fn cpu_times(&self, cpu_index: usize) -> [i64; 3] {
        let part = &self.runs[0][cpu_index];
        [part.elapsed, part.overhead, part.unplaced_ticks.iter().sum::<i64>().max(0)]
    }

    /// The row of the function that contains a link-time address.
    pub fn row_at(&self, address: u64) -> Option<RowId> {
        self.executable.symbols.function_index_at(address).map(|index| self.symbol_rows[index])
    }

    /// The numbers of the CPUs that were recorded, in order. A bare gmon.out has none.
    pub fn cpus(&self) -> Vec<u32> {
        let numbers: std::collections::BTreeSet<u32> = self.runs[0].iter().filter_map(|part| part.cpu).collect();
        numbers.into_iter().collect()
    }

    /// The numbers for one CPU of [`Self::cpus`], or for all of them.
    pub fn view(&self, cpu: Option<u32>) -> View<'_> {
        self.select(&Selection { cpu, ..Selection::default() })
    }

    /// The numbers for a part of the profile.
    pub fn select(&self, selection: &Selection) -> View<'_> {
        View::new(self, selection)
    }

    /// A run's parts for one CPU or for all, each with its index among the dump's CPUs.
    fn parts(&self, run: usize, cpu: Option<u32>) -> impl Iterator<Item = (usize, &resolve::Part)> {
        self.runs[run].iter().enumerate().filter(move |(_, part)| cpu.is_none() || part.cpu == cpu)
    }

    /// What one CPU, or each, recorded in the first run. There is nothing without a dump.
    fn recorded(&self, cpu: Option<u32>) -> impl Iterator<Item = (&guprof::profile::Cpu, &resolve::Part)> {
        self.recorded_in(0, cpu)
    }

    fn recorded_in(
        &self,
        run: usize,
        cpu: Option<u32>,
    ) -> impl Iterator<Item = (&guprof::profile::Cpu, &resolve::Part)> {
        let profile =
            self.profile().map(|profile| run.checked_sub(1).map_or(profile, |repeat| &profile.repeats[repeat]));
        self.parts(run, cpu).filter_map(move |(index, part)| Some((&profile?.cpus[index], part)))
    }
}
