//! All that a profile tells of each line of source: exact instructions where it was observed, and otherwise what its
//! samples or its calls show.

use super::selection::Filter;
use super::{Line, Model, RowId, Tick, View};
use crate::symbols::{Lines, Position};
use guprof::dump::{BlockRuns, Spent};
use guprof::profile::Cpu;
use std::collections::{BTreeMap, HashMap};

/// One line, as a part of one row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SourceLine<'a> {
    /// The function whose code it became.
    pub row: RowId,
    /// Where it is.
    pub position: Position<'a>,
    /// The time of the instructions that were compiled from it. The kernel's own recorder cannot tell it.
    pub own: i64,
    /// The time of the code that was inlined at it. Only the observer can tell it.
    pub inlined: i64,
    /// The measured time of the calls that it made.
    pub callees: i64,
    /// The row's code starts here.
    pub is_first: bool,
}

impl View<'_> {
    /// The lines of every row that ran, in order of row and position.
    pub fn source_lines<'a>(&self, lines: &'a Lines) -> Vec<SourceLine<'a>> {
        let mut found = Found::default();
        if self.model.is_observed() {
            for (row, address, count) in self.executed() {
                let frames = lines.frames(address);
                let mut positions: Vec<_> = frames.iter().map(|frame| frame.position).collect();
                // Where inlined functions are rows, what lies around one is another row's.
                positions.truncate(if self.model.has_inlined { 1 } else { usize::MAX });
                for (depth, &position) in positions.iter().enumerate() {
                    if let Some(position) = position.filter(|_| !positions[..depth].contains(&position)) {
                        let line = found.line(row, position);
                        *if depth == 0 { &mut line.own } else { &mut line.inlined } += count;
                    }
                }
            }
        } else if !self.model.is_measured() {
            for Line { row, position, own } in self.lines(lines) {
                position.into_iter().for_each(|position| found.line(row, position).own += own);
            }
        }
        if self.model.is_measured() {
            for site in self.call_sites(lines) {
                site.position.into_iter().for_each(|at| found.line(site.caller, at).callees += site.inclusive);
            }
        }
        for row in self.used().into_iter().filter(|&row| self.model.rows[row].is_code()) {
            if let Some(position) = self.model.rows[row].address.and_then(|address| lines.outermost_at(address)) {
                found.line(row, position).is_first = true;
            }
        }
        found.0.into_values().collect()
    }

    /// The exact cost of each line of each row, the most first. They add up to the self time of the kernel's code.
    pub(super) fn observed_lines<'a>(&self, lines: &'a Lines) -> Vec<Line<'a>> {
        let mut sums = BTreeMap::new();
        for (row, address, count) in self.executed() {
            *sums.entry((row, lines.at(address))).or_insert(0) += count;
        }
        let mut found: Vec<_> = sums.into_iter().map(|((row, position), own)| Line { row, position, own }).collect();
        found.sort_by_key(|line| -line.own);
        found
    }

    /// What each instruction cost as a part of each row.
    fn executed(&self) -> impl Iterator<Item = (RowId, u64, i64)> {
        let (model, filter) = (self.model, Filter::new(&self.selection));
        let blocks = model.profile().map_or(&[][..], |profile| &profile.blocks);
        // Blocks are summed over their paths before they are spelled out.
        let (mut by_block, mut costs) = (HashMap::<(RowId, u32), u64>::new(), Vec::new());
        for (cpu, part) in self.recorded() {
            let fates = filter.fates(model, cpu, part);
            let row = |node: Option<u32>, pc: u64| match node {
                Some(node) => fates[node as usize].counts().then(|| part.nodes[node as usize]),
                None => model.row_at(pc).filter(|&row| filter.keeps_pathless(row)),
            };
            costs
                .extend(cpu.costs.iter().filter_map(|spent| Some((row(spent.node, spent.pc)?, spent.pc, spent.ticks))));
            for runs in model.counted_blocks(cpu) {
                if let Some(row) = row(runs.node, blocks[runs.block as usize].pc) {
                    *by_block.entry((row, runs.block)).or_insert(0) += runs.count;
                }
            }
        }
        let runs = by_block
            .into_iter()
            .flat_map(|((row, block), count)| blocks[block as usize].addresses().map(move |pc| (row, pc, count)));
        // A damaged profile must not give a line more than its row has.
        let mut left: Vec<i64> = self.costs.iter().map(|cost| cost.own).collect();
        let mut by_address = BTreeMap::new();
        for (row, address, ticks) in runs.chain(costs) {
            let ticks = ticks.min(left[row].max(0) as u64) as i64;
            left[row] -= ticks;
            *by_address.entry((address, row)).or_insert(0) += ticks;
        }
        by_address.into_iter().filter(|&(_, count)| count > 0).map(|((address, row), count)| (row, address, count))
    }
}

#[derive(Default)]
struct Found<'a>(BTreeMap<(RowId, Position<'a>), SourceLine<'a>>);

impl<'a> Found<'a> {
    fn line(&mut self, row: RowId, position: Position<'a>) -> &mut SourceLine<'a> {
        let empty = SourceLine { row, position, own: 0, inlined: 0, callees: 0, is_first: false };
        self.0.entry((row, position)).or_insert(empty)
    }
}

impl Model {
    /// What each instruction added to each path of one CPU. An instruction may come more than once.
    pub(super) fn spent<'a>(&'a self, cpu: &'a Cpu) -> impl Iterator<Item = Spent> + 'a {
        let blocks = self.profile().map_or(&[][..], |profile| &profile.blocks);
        let runs = self.counted_blocks(cpu).iter().flat_map(|runs| {
            blocks[runs.block as usize].addresses().map(|pc| Spent { node: runs.node, pc, ticks: runs.count })
        });
        runs.chain(cpu.costs.iter().copied())
    }

    /// The runs of blocks, if each of their instructions is a tick. Otherwise the CPU's `costs` tell.
    fn counted_blocks<'a>(&self, cpu: &'a Cpu) -> &'a [BlockRuns] {
        if self.clock.tick == Tick::Instructions { &cpu.block_runs } else { &[] }
    }
}
