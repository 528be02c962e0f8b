//! One function's instructions, and how often control passed from each to another.

use super::tally::Tally;
use crate::symbols::{Flow, Instruction, Lines, Texts};
use std::ops::Range;

/// An instruction that control can reach.
#[derive(Default)]
pub(super) struct Step {
    pub pc: u64,
    /// For a conditional branch, how often it was taken and how often not.
    pub ways: Option<[u64; 2]>,
    runs: u64,
    /// Its line is not known to be that of the step before.
    starts_row: bool,
    /// How often the next step followed it.
    onward: u64,
    /// The step that it jumps to, and how often it did.
    jump: Option<(usize, u64)>,
    /// It jumps through a register or a table.
    leaps: bool,
    /// Its runs that no step is known to have led to, as after such a jump.
    unexplained: u64,
}

/// Some steps of a line, or of a function.
pub(super) struct Stretch {
    pub steps: Range<usize>,
    /// The inlined call that they are of. A loop within one is no loop of the line.
    pub within: Option<u64>,
}

pub(super) struct Graph {
    pub steps: Vec<Step>,
    /// The branches that ran, and whose ways the profile does not hold.
    pub inferred: usize,
}

impl Graph {
    /// `None` if no line begins in these pieces of code, of which the first has the entry.
    pub fn new(pieces: &[Range<u64>], texts: &Texts, lines: &Lines, tally: &Tally) -> Option<Self> {
        let mut code: Vec<_> = pieces.iter().flat_map(|piece| decode(piece, texts, lines)).collect();
        code.iter().find(|(_, edge)| *edge == Edge::Start)?;
        let has_run = pieces.iter().any(|piece| tally.any(piece));
        let runs = |pc| if has_run { tally.at(pc) } else { 0 };
        keep_reachable(&mut code, runs);

        let mut graph = Self { steps: Vec::with_capacity(code.len()), inferred: 0 };
        let (index, mut inflow) = (index(&code), vec![0u64; code.len() + 1]);
        let mut unknown = Vec::new();
        for (at, (it, edge)) in code.iter().enumerate() {
            // Each repetition has counted.
            let runs = if it.repeats { runs(it.pc).min(runs(it.end()).max(1)) } else { runs(it.pc) };
            let ways = it.is_conditional.then(|| tally.ways.get(&it.pc).copied().unwrap_or_default());
            if ways == Some([0, 0]) && runs > 0 {
                unknown.push(at);
            }
            let [taken, onward] = ways.unwrap_or(if let Flow::Jump(_) = it.flow { [runs, 0] } else { [0, runs] });
            let jump = target(it).and_then(&index).map(|to| (to, taken));
            for (to, count) in jump.into_iter().chain([(at + 1, onward)]) {
                inflow[to] = inflow[to].saturating_add(count);
            }
            let (starts_row, leaps) = (*edge != Edge::None, it.flow == Flow::Jump(None));
            graph.steps.push(Step { pc: it.pc, ways, runs, starts_row, onward, jump, leaps, unexplained: 0 });
        }
        // Arm's conditional returns are not counted as branches, but what follows them tells.
        for at in unknown {
            let after = graph.steps.get(at + 1).map_or(0, |next| next.runs.saturating_sub(inflow[at + 1]));
            let step = &mut graph.steps[at];
            step.onward = after.min(step.runs);
            let taken = step.runs - step.onward;
            (step.ways, step.jump) = (Some([taken, step.onward]), step.jump.map(|(to, _)| (to, taken)));
            for (to, count) in step.jump.into_iter().chain([(at + 1, step.onward)]) {
                inflow[to] = inflow[to].saturating_add(count);
            }
            graph.inferred += usize::from(matches!(code[at].0.flow, Flow::Branch(_)));
        }
        for (step, inflow) in graph.steps.iter_mut().zip(inflow).skip(1) {
            step.unexplained = step.runs.saturating_sub(inflow);
        }
        Some(graph)
    }

    /// The steps of each row of the line table.
    pub fn rows(&self) -> impl Iterator<Item = Range<usize>> {
        let rows = self.steps.chunk_by(|_, next| !next.starts_row);
        rows.scan(0, |end, row| Some(std::mem::replace(end, *end + row.len())..*end))
    }

    /// How often control came to some stretches, which are in order, or went round a loop that they make.
    ///
    /// A compiler scatters a line, so control that only went forward since it met one stretch is not counted again.
    pub fn visits(&self, stretches: &[Stretch]) -> u64 {
        let members = stretches.iter().flat_map(|stretch| stretch.steps.clone().map(|at| (at, stretch.within)));
        let members: Vec<_> = members.filter(|&(at, _)| self.steps[at].runs > 0).collect();
        let (Some(&(first, _)), Some(&(last, _))) = (members.first(), members.last()) else { return 0 };
        // For each step from the first: its runs that are part of a visit which has been counted.
        let (mut counted, mut is_member) = (vec![0u64; last + 2 - first], vec![false; last + 1 - first]);
        let mut add = |at: usize, count: u64| counted[at - first] = counted[at - first].saturating_add(count);
        let mut least = 1;
        for &(at, within) in &members {
            let step = &self.steps[at];
            is_member[at - first] = true;
            if within.is_none() {
                least = least.max(step.runs);
                continue;
            }
            add(at, step.unexplained);
            let is_inner = |&(to, _): &(usize, u64)| to <= at && members.binary_search(&(to, within)).is_ok();
            step.jump.filter(is_inner).into_iter().for_each(|(to, count)| add(to, count));
        }
        let (mut visits, mut leapt) = (0u64, 0u64);
        for (at, step) in (first..).zip(&self.steps[first..=last]) {
            let mut passing = counted[at - first].saturating_add(leapt.min(step.unexplained)).min(step.runs);
            if is_member[at - first] {
                (visits, passing) = (visits.saturating_add(step.runs - passing), step.runs);
            }
            leapt = leapt.saturating_add(if step.leaps { passing } else { 0 });
            let forward = step.jump.filter(|&(to, _)| at < to && to <= last);
            for (to, count) in forward.into_iter().chain([(at + 1, step.onward)]) {
                counted[to - first] = counted[to - first].saturating_add(count.min(passing));
            }
        }
        visits.max(least)
    }
}

/// Whether a row of the line table starts at an instruction, or else ends there.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Edge {
    Start,
    End,
    None,
}

/// Data among code throws a decoder out of step, and the next row brings it back.
fn decode<'a>(piece: &Range<u64>, texts: &Texts<'a>, lines: &Lines) -> Vec<(Instruction<'a>, Edge)> {
    let rows = lines.rows_starting_in(piece.clone());
    let (mut found, mut next, mut from) = (Vec::new(), 0, Some(piece.start).filter(|_| !rows.is_empty()));
    while let Some(start) = from.take() {
        for it in texts.instructions(start..piece.end) {
            next += rows[next..].iter().take_while(|row| row.start < it.pc).count();
            let is_start = rows.get(next).is_some_and(|row| row.start == it.pc);
            from = rows.get(next + usize::from(is_start)).map(|row| row.start).filter(|&start| start < it.end());
            if from.is_some() {
                break;
            }
            let is_end = it.pc == piece.start || rows[..next].last().is_some_and(|row| row.end == it.pc);
            found.push(match (is_start, is_end) {
                (true, _) => (it, Edge::Start),
                (_, true) => (it, Edge::End),
                _ => (it, Edge::None),
            });
        }
    }
    found
}

/// Drops data and padding: whatever did not run, begins no line, and follows from nothing that does either.
fn keep_reachable(code: &mut Vec<(Instruction, Edge)>, runs: impl Fn(u64) -> u64) {
    let is_sure =
        |(it, edge): &(Instruction, Edge)| *edge == Edge::Start && it.flow != Flow::Padding || runs(it.pc) > 0;
    let mut open: Vec<_> = (0..code.len()).filter(|&at| is_sure(&code[at])).collect();
    let (mut is_reached, index) = (vec![false; code.len()], index(code));
    while let Some(at) = open.pop() {
        if !std::mem::replace(&mut is_reached[at], true) {
            let it = &code[at].0;
            let next = code.get(at + 1).filter(|next| next.0.pc == it.end() && !matches!(it.flow, Flow::Jump(_)));
            open.extend(next.map(|_| at + 1).into_iter().chain(target(it).and_then(&index)));
        }
    }
    let (mut is_reached, mut passed) = (is_reached.into_iter(), Edge::None);
    code.retain_mut(|(_, edge)| {
        let is_kept = is_reached.next() == Some(true);
        *edge = if *edge == Edge::None { passed } else { *edge };
        passed = if is_kept { Edge::None } else { *edge };
        is_kept
    });
}

/// Finds the place of the instruction at an address.
fn index(code: &[(Instruction, Edge)]) -> impl Fn(u64) -> Option<usize> + use<> {
    let mut places: Vec<_> = code.iter().enumerate().map(|(at, (it, _))| (it.pc, at)).collect();
    places.sort_unstable();
    move |pc| places.binary_search_by_key(&pc, |place| place.0).ok().map(|found| places[found].1)
}

fn target(instruction: &Instruction) -> Option<u64> {
    match instruction.flow {
        Flow::Branch(to) | Flow::Jump(Some(to)) => Some(to),
        _ => None,
    }
}
