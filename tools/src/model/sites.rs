//! Time by place in the source: by line for a histogram, and by call site for a call tree.

use super::resolve::{Account, Part};
use super::selection::{Fate, Filter};
use super::settle::apportion;
use super::{RowId, View};
use crate::files::Data;
use crate::symbols::{Lines, Position};
use guprof::dump::{BUCKET_BYTES, NodeKind};
use std::collections::BTreeMap;
use std::ops::Range;

/// The samples or the observed instructions of one line of one function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Line<'a> {
    /// The compiled function.
    pub row: RowId,
    /// `None` for code that DWARF does not cover.
    pub position: Option<Position<'a>>,
    /// Its self time.
    pub own: i64,
}

/// The calls of one function from one line of another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CallSite<'a> {
    /// The function that holds the call.
    pub caller: RowId,
    /// What it called.
    pub callee: RowId,
    /// `None` for a tail call, and for code that DWARF does not cover.
    pub position: Option<Position<'a>>,
    /// How often.
    pub calls: u64,
    /// The callee's inclusive time in these calls. A call made while it is already on the stack adds none.
    pub inclusive: i64,
    /// The part of that which is work.
    pub work: i64,
}

impl View<'_> {
    /// Self time by line, the greatest first. Unless it was observed, a bin goes to the line that has most of its bytes.
    pub fn lines<'a>(&self, lines: &'a Lines) -> Vec<Line<'a>> {
        let model = self.model;
        if model.is_observed() {
            return self.observed_lines(lines);
        }
        let mut sums = BTreeMap::new();
        let mut add = |bin: Range<u64>, ticks: i64| {
            let start = bin.start.wrapping_sub(model.slide);
            let end = start.saturating_add(bin.end - bin.start);
            if let Some(row) = model.row_at(end.saturating_sub(1)).or_else(|| model.row_at(start))
                && !model.rows[row].is_profilers
            {
                let start = start.max(model.rows[row].address.unwrap_or(0));
                *sums.entry((row, lines.mostly(start..end))).or_insert(0) += ticks;
            }
        };
        if let Data::Gmon(gmon) = &model.recording.data {
            for histogram in &gmon.histograms {
                histogram.bins.iter().for_each(|&(bin, ticks)| add(histogram.addresses(bin), ticks));
            }
        }
        for samples in model.recorded(self.cpu).flat_map(|(cpu, _)| &cpu.samples) {
            add(samples.pc..samples.pc.saturating_add(BUCKET_BYTES), samples.count as i64);
        }
        let mut found: Vec<Line> = sums.into_iter().map(|((row, position), own)| Line { row, position, own }).collect();
        // Signed counters may leave a line below zero, and its row has been settled or narrowed since.
        for lines in found.chunk_by_mut(|a, b| a.row == b.row) {
            let row = lines[0].row;
            if self.uncertainty.moved > 0 || self.selection.narrows() || lines.iter().any(|line| line.own < 0) {
                let claims: Vec<i64> = lines.iter().map(|line| line.own).collect();
                lines.iter_mut().zip(apportion(self.costs[row].own, &claims)).for_each(|(line, own)| line.own = own);
            }
        }
        found.retain(|line| line.own > 0 || !self.selection.narrows());
        found.sort_by_key(|line| -line.own);
        found
    }

    /// Measured calls by the line that made them, the most work first.
    pub fn call_sites<'a>(&self, lines: &'a Lines) -> Vec<CallSite<'a>> {
        let model = self.model;
        let is_kernels = |row: RowId| model.rows[row].is_code() && !model.rows[row].is_profilers;
        let (filter, mut by_address) = (Filter::new(&self.selection), BTreeMap::new());
        for (cpu, part) in model.recorded(self.cpu) {
            let fates = filter.fates(model, cpu, part);
            let times = outermost_times(&cpu.nodes, part, &fates, model.rows.len());
            for (number, node) in cpu.nodes.iter().enumerate().filter(|&(number, _)| fates[number] == Fate::Below) {
                let (callee, time, account) = (part.nodes[number], times[number], part.accounts[number]);
                let caller = node.parent.map(|parent| model.function_of(part.nodes[parent as usize]));
                let is_call =
                    matches!(node.kind, NodeKind::Call | NodeKind::TailCall) && !model.rows[callee].is_inlined;
                if let Some(caller) = caller.filter(|&caller| is_call && is_kernels(caller) && is_kernels(callee)) {
                    let sum = by_address.entry((caller, callee, node.site)).or_insert((0, 0, 0));
                    *sum = (sum.0 + node.calls, sum.1 + time, sum.2 + if account == Account::Work { time } else { 0 });
                }
            }
        }
        let mut by_line = BTreeMap::new();
        for ((caller, callee, site), (calls, inclusive, work)) in by_address {
            // The line is the caller's own, be that a compiled function or an inlined one.
            let line_at = if model.has_inlined { Lines::at } else { Lines::outermost_at };
            let position = site.checked_sub(1).and_then(|pc| line_at(lines, pc.wrapping_sub(model.slide)));
            let empty = CallSite { caller, callee, position, calls: 0, inclusive: 0, work: 0 };
            let site = by_line.entry((caller, callee, position)).or_insert(empty);
            site.calls += calls;
            site.inclusive += inclusive;
            site.work += work;
        }
        let mut sites: Vec<CallSite> = by_line.into_values().collect();
        sites.sort_by_key(|site| std::cmp::Reverse((site.work, site.inclusive, site.calls)));
        sites
    }
}

/// Each node's inclusive time, or zero where its row is already on the path.
fn outermost_times(nodes: &[guprof::dump::Node], part: &Part, fates: &[Fate], row_count: usize) -> Vec<i64> {
    let (rows, mut times) = (&part.nodes, part.node_ticks.clone());
    let mut children = vec![Vec::new(); nodes.len()];
    // A node to enter, or to leave.
    let mut walk = Vec::new();
    for (index, node) in nodes.iter().enumerate().rev().filter(|&(index, _)| fates[index].counts()) {
        match node.parent.filter(|_| fates[index] == Fate::Below) {
            Some(parent) => {
                times[parent as usize] += times[index];
                children[parent as usize].push(index);
            }
            None => walk.push((index, true)),
        }
    }
    let mut open = vec![0; row_count];
    while let Some((index, enters)) = walk.pop() {
        open[rows[index]] += if enters { 1 } else { -1 };
        if enters {
            times[index] *= i64::from(open[rows[index]] == 1);
            walk.push((index, false));
            walk.extend(children[index].iter().map(|&child| (child, true)));
        }
    }
    times
}
