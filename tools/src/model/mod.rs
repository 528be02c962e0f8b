//! The one form that every reader fills and every writer reads.
//!
//! A [`Model`] joins a profile to its kernel's symbols, and names a [`Row`] for everything in it. A [`View`] holds
//! the numbers of those rows for all CPUs or for one. Times are ticks of the model's [`Clock`], and addresses are
//! link-time addresses unless they come straight from [`Model::profile`].

pub mod answers;
mod clock;
mod cycles;
mod diff;
mod doubts;
mod guess;
mod measured;
mod open;
mod paths;
mod propagate;
mod resolve;
mod rows;
mod sites;
mod sum;
pub mod timeline;
mod tree;
mod view;

pub use clock::{Clock, Tick, Unit, decimal};
pub use diff::{Change, Diff, Status};
pub(crate) use doubts::counted;
pub use open::{Reading, open};
pub use rows::{Grouping, Naming, Row, RowId, RowKind};
pub use sites::{CallSite, Line};
pub use tree::{Tree, TreeNode};
pub use view::{Arc, Cost, Cycle, Rest, Selection, View};

use crate::files::{Data, Recording};
use crate::symbols::{Executable, select};
use anyhow::{Result, ensure};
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
    /// One for each of the dump's CPUs, or one for a whole gmon.out.
    parts: Vec<resolve::Part>,
    /// The row of each symbol.
    symbol_rows: Vec<RowId>,
    /// The root of the tree for whatever has no known path.
    pathless: RowId,
}

impl Model {
    /// Joins the two. A profile of another build is refused.
    pub fn new(executable: Executable, recording: Recording, naming: &Naming) -> Result<Self> {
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

    /// The row of `profile().cpus[cpu_index].nodes[node]`.
    pub fn node_row(&self, cpu_index: usize, node: u32) -> RowId {
        self.parts[cpu_index].nodes[node as usize]
    }

    /// The row of the function that contains a link-time address.
    pub fn row_at(&self, address: u64) -> Option<RowId> {
        self.executable.symbols.function_index_at(address).map(|index| self.symbol_rows[index])
    }

    /// The numbers of the CPUs that were recorded, in order. A bare gmon.out has none.
    pub fn cpus(&self) -> Vec<u32> {
        let numbers: std::collections::BTreeSet<u32> = self.parts.iter().filter_map(|part| part.cpu).collect();
        numbers.into_iter().collect()
    }

    /// The rows that [`select`] finds for this name. No match is an error.
    pub fn rows_named(&self, name: &str) -> Result<Vec<RowId>> {
        let found = select(0..self.rows.len(), |row| self.rows[row].names(), name);
        ensure!(
            !found.is_empty(),
            "no function of {} is named `{name}`; an inlined function has no row, and -z lists every name",
            self.executable.name
        );
        Ok(found)
    }

    /// The numbers for one CPU of [`Self::cpus`], or for all of them.
    pub fn view(&self, cpu: Option<u32>) -> View<'_> {
        self.select(&Selection { cpu, ..Selection::default() })
    }

    /// The numbers for a part of the profile.
    pub fn select(&self, selection: &Selection) -> View<'_> {
        View::new(self, selection)
    }

    /// The parts for one CPU or for all, each with its index among the dump's CPUs.
    fn parts(&self, cpu: Option<u32>) -> impl Iterator<Item = (usize, &resolve::Part)> {
        self.parts.iter().enumerate().filter(move |(_, part)| cpu.is_none() || part.cpu == cpu)
    }

    /// What one CPU, or each, recorded. There is nothing without a dump.
    fn recorded(&self, cpu: Option<u32>) -> impl Iterator<Item = (&guprof::profile::Cpu, &resolve::Part)> {
        self.parts(cpu).filter_map(|(index, part)| Some((&self.profile()?.cpus[index], part)))
    }
}
