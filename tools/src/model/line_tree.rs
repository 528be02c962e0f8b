//! The call tree of an observed profile with a line of source in each frame, for formats that spell out stacks.

use super::resolve::Account;
use super::selection::{Fate, Filter};
use super::tree::TreeBuilder;
use super::{RowId, Tree, View};
use crate::symbols::{Lines, Position};
use guprof::dump::NodeKind;
use guprof::profile::Cpu;
use std::cmp::Reverse;
use std::collections::HashMap;

/// Each line of each path is a stack of its own, so only the heaviest paths get lines past this many frames in all.
const MOST_FRAMES: usize = 4_000_000;

/// A row, and the line at which it spent time or made a call, if that is known.
pub type Frame<'a> = (RowId, Option<Position<'a>>);

/// A tree whose nodes' `row` is an index into its frames.
pub struct LineTree<'a> {
    /// Its self times add up as those of the view's own tree do.
    pub tree: Tree,
    /// What its nodes stand for.
    pub frames: Vec<Frame<'a>>,
    /// The time of the paths that were too light to be split by line.
    pub unsplit: i64,
}

#[derive(Default)]
struct Grower<'a> {
    tree: TreeBuilder,
    frames: Vec<Frame<'a>>,
    numbers: HashMap<Frame<'a>, usize>,
}

impl<'a> Grower<'a> {
    fn child(&mut self, parent: Option<usize>, frame: Frame<'a>) -> usize {
        let number = *self.numbers.entry(frame).or_insert_with(|| {
            self.frames.push(frame);
            self.frames.len() - 1
        });
        self.tree.child(parent, number)
    }
}

impl View<'_> {
    /// The tree by line. Unless the profile was observed and its rows are functions, it is [`Self::tree`], with no lines.
    pub fn line_tree<'a>(&self, lines: &'a Lines) -> LineTree<'a> {
        let model = self.model;
        if !model.is_observed() || lines.is_empty() || model.rows.iter().any(|row| row.kind == super::RowKind::Group) {
            let frames = (0..model.rows.len()).map(|row| (row, None)).collect();
            return LineTree { tree: self.tree().clone(), frames, unsplit: 0 };
        }
        // The line is the row's own, be that a compiled function or an inlined one.
        let line_at = if model.has_inlined { Lines::at } else { Lines::outermost_at };
        let mut known = HashMap::new();
        let mut position = |pc: u64| *known.entry(pc).or_insert_with(|| line_at(lines, pc));
        let (filter, mut grower, mut unsplit) = (Filter::new(&self.selection), Grower::default(), 0);
        for (cpu, part) in self.recorded() {
            let fates = filter.fates(model, cpu, part);
            let is_inlined = |&node: &usize| model.rows[part.nodes[node]].is_inlined;
            // For each node that counts, the frame of its caller.
            let mut callers: Vec<Option<usize>> = vec![None; cpu.nodes.len()];
            for (number, node) in cpu.nodes.iter().enumerate().filter(|&(number, _)| fates[number] == Fate::Below) {
                let parent = node.parent.unwrap_or(0) as usize;
                let is_called = node.kind == NodeKind::Call && model.rows[part.nodes[parent]].is_code();
                let site = node.site.checked_sub(1).filter(|_| is_called).and_then(|pc| {
                    if !is_inlined(&number) {
                        return position(pc);
                    }
                    // That address is within the inlined function, so the call is in a frame around it.
                    let above = std::iter::successors(Some(parent), |&at| Some(cpu.nodes[at].parent? as usize));
                    lines.frames(pc).iter().rev().nth(above.take_while(is_inlined).count())?.position
                });
                callers[number] = Some(grower.child(callers[parent], (part.nodes[parent], site)));
            }
            let is_split = heaviest(cpu, &part.node_ticks, &fates, MOST_FRAMES / self.recorded().count());
            let mut left = part.node_ticks.clone();
            for spent in model.spent(cpu) {
                let Some(number) = spent.node.map(|node| node as usize).filter(|&node| is_split[node]) else {
                    continue;
                };
                // A damaged profile must not give a line more than its path has.
                let ticks = spent.ticks.min(left[number] as u64) as i64;
                left[number] -= ticks;
                let row = part.nodes[number];
                let line = model.rows[row].is_code().then(|| position(spent.pc)).flatten();
                let index = grower.child(callers[number], (row, line));
                grower.tree.charge(index, ticks, part.accounts[number] == Account::Work);
            }
            for (number, node) in cpu.nodes.iter().enumerate().filter(|&(number, _)| fates[number].counts()) {
                let index = grower.child(callers[number], (part.nodes[number], None));
                grower.tree.nodes[index].calls += if fates[number] == Fate::Cut { 0 } else { node.calls };
                grower.tree.charge(index, left[number], part.accounts[number] == Account::Work);
                unsplit += if is_split[number] { 0 } else { left[number] };
            }
        }
        for node in self.tree().nodes.iter().filter(|node| node.root == model.pathless && node.parent.is_some()) {
            let root = grower.child(None, (model.pathless, None));
            let index = grower.child(Some(root), (node.row, None));
            grower.tree.nodes[index].calls += node.calls;
            grower.tree.charge(index, node.own, true);
        }
        LineTree { tree: grower.tree.finish(), frames: grower.frames, unsplit }
    }
}

/// Whether each node counts, and is among the heaviest whose lines fit in about this many frames.
fn heaviest(cpu: &Cpu, ticks: &[i64], fates: &[Fate], mut room: usize) -> Vec<bool> {
    let mut depths: Vec<usize> = Vec::with_capacity(cpu.nodes.len());
    cpu.nodes.iter().for_each(|node| depths.push(node.parent.map_or(1, |parent| depths[parent as usize] + 1)));
    let mut frames = vec![0; cpu.nodes.len()];
    cpu.block_runs.iter().filter_map(|runs| runs.node).for_each(|node| frames[node as usize] += depths[node as usize]);
    let mut order: Vec<usize> = (0..cpu.nodes.len()).filter(|&node| fates[node].counts()).collect();
    order.sort_by_key(|&node| Reverse(ticks[node]));
    let mut is_split = vec![false; cpu.nodes.len()];
    for node in order {
        is_split[node] = frames[node] <= room;
        room -= if is_split[node] { frames[node] } else { 0 };
    }
    is_split
}
