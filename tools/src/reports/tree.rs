//! The call tree as indented text: from the roots down, or from where the time was spent up to its callers.

use super::table::{Table, count};
use super::text::head;
use super::{Options, counted};
use crate::model::{RowId, Tree, TreeNode, View};
use crate::reports::units::decimal;
use anyhow::Result;
use std::io::Write;

/// Deeper lines are indented no further, and show their depth as a number.
const DEEPEST_INDENT: usize = 40;

/// A bottom-up tree can have the square of the top-down one's lines.
const MOST_LINES: usize = 1_000_000;

/// Which part of the tree is shown, and which way up.
#[derive(Clone, Copy, Debug, Default)]
pub struct Shape {
    /// The roots are the rows that spent the time, and below each are its callers.
    pub bottom_up: bool,
    /// Branches with less than this percentage of the work are gathered into one line, which is shown if it has that.
    pub threshold: f64,
    /// The most levels.
    pub depth: Option<usize>,
}

/// A line that may be printed.
#[derive(Default)]
struct Branch {
    row: RowId,
    total: i64,
    /// The part of the total that is work.
    work: i64,
    own: i64,
    calls: u64,
    /// The calls that it made of itself.
    recursive_calls: u64,
    is_recursive: bool,
    /// Top-down, the one node that it shows. Bottom-up, each node that it has climbed to, with the one it came from.
    nodes: Vec<(usize, usize)>,
}

enum Line {
    Branch(Branch),
    /// This many branches under the threshold or past `--top`, with their time and the part of it that is work.
    Rest {
        branches: usize,
        total: i64,
        work: i64,
    },
}

/// Writes the tree under the report's head.
pub fn write(out: &mut dyn Write, view: &View, shape: Shape, options: &Options) -> Result<()> {
    head::write(out, view, options)?;
    let tree = view.tree();
    if tree.nodes.is_empty() {
        return Ok(());
    }
    let (lines, is_cut_short) = lines(view, shape, options);
    let totals = lines.iter().map(|(_, line)| match *line {
        Line::Branch(Branch { total, .. }) | Line::Rest { total, .. } => total as f64,
    });
    let unit = view.model.clock.unit_for(totals);
    let name = unit.abbreviation();
    let times = if shape.bottom_up { [("self", name), ("", "")] } else { [("total", name), ("self", name)] };
    let mut table = Table::new(
        [("%  ", "work"), times[0], times[1], (if view.model.is_measured() { "" } else { "est." }, "calls")],
        "name",
    );
    let share = |work: i64, total: i64| if work == 0 && total > 0 { "-".into() } else { decimal(view.percent(work)) };
    for (lead, line) in lines {
        let (cells, name) = match line {
            Line::Branch(Branch { row, total, work, own, calls, recursive_calls, is_recursive, .. }) => {
                let own = if shape.bottom_up { String::new() } else { unit.show(own) };
                let row = &view.model.rows[row];
                let name = if is_recursive { format!("{} (recursive)", row.label()) } else { row.label() };
                let calls = if recursive_calls > 0 { format!("{calls}+{recursive_calls}") } else { count(calls) };
                ([share(work, total), unit.show(total), own, calls], name)
            }
            Line::Rest { branches, total, work } => {
                ([share(work, total), unit.show(total), String::new(), String::new()], format!("<{branches} more>"))
            }
        };
        table.push(cells, lead, name);
    }
    let way = if shape.bottom_up { "bottom-up: self time, split by caller" } else { "top-down" };
    let kind = if view.model.is_measured() { "" } else { ", estimated from call counts" };
    writeln!(out, "\nCall tree, {way}{kind}.")?;
    if shape.threshold > 0.0 {
        writeln!(out, "Branches under {}% of the work are hidden; --threshold 0 shows all.", shape.threshold)?;
    }
    writeln!(out)?;
    table.write(out, options.width)?;
    if is_cut_short {
        writeln!(out, "<cut short after {}: raise --threshold, or give --depth>", counted(MOST_LINES, "line"))?;
    }
    Ok(())
}

/// The lines in order, each with what stands before its name, and whether there would have been more.
fn lines(view: &View, shape: Shape, options: &Options) -> (Vec<(String, Line)>, bool) {
    let tree = view.tree();
    let least = view.work() as f64 * shape.threshold / 100.0;
    // The lines of one family, the last first.
    let family = |mut branches: Vec<Branch>, most: Option<usize>| -> Vec<Line> {
        let is_small = |branch: &Branch| (branch.total as f64) < least;
        branches.sort_by_key(|branch| (is_small(branch), -branch.work, -branch.total));
        let shown = branches.partition_point(|branch| !is_small(branch));
        let rest = branches.split_off(shown.min(most.unwrap_or(usize::MAX)));
        let (total, work) = rest.iter().fold((0, 0), |sum, branch| (sum.0 + branch.total, sum.1 + branch.work));
        let rest = (total != 0 && (shape.threshold == 0.0 || total as f64 >= least)).then_some(Line::Rest {
            branches: rest.len(),
            total,
            work,
        });
        rest.into_iter().chain(branches.into_iter().rev().map(Line::Branch)).collect()
    };
    let roots =
        if shape.bottom_up { climb(tree, (0..tree.nodes.len()).map(|node| (node, node))) } else { descend(tree, None) };
    let mut open = vec![family(roots, options.top)];
    let mut lines = Vec::new();
    while let Some(siblings) = open.last_mut().filter(|_| lines.len() < MOST_LINES) {
        let Some(mut line) = siblings.pop() else {
            open.pop();
            continue;
        };
        let lead = lead(&open);
        if let Line::Branch(branch) = &mut line {
            let nodes = std::mem::take(&mut branch.nodes).into_iter();
            if shape.depth.is_none_or(|depth| open.len() < depth) {
                let callers = nodes.clone().filter_map(|(node, from)| Some((tree.nodes[node].parent?, from)));
                let below = if shape.bottom_up {
                    climb(tree, callers)
                } else {
                    descend(tree, nodes.as_slice().first().map(|node| node.0))
                };
                open.push(family(below, None));
            }
        }
        lines.push((lead, line));
    }
    (lines, open.iter().any(|siblings| !siblings.is_empty()))
}

/// The rules that join a line to its parent, given the lines still to come at each level.
fn lead(open: &[Vec<Line>]) -> String {
    let depth = open.len() - 1;
    let mut lead = String::from("  ");
    for (level, to_come) in open.iter().enumerate().take(DEEPEST_INDENT + 1).skip(1) {
        lead += match (level == depth, to_come.is_empty()) {
            (true, true) => "└ ",
            (true, false) => "├ ",
            (false, true) => "  ",
            (false, false) => "│ ",
        };
    }
    if depth > DEEPEST_INDENT { format!("{lead}[{depth}] ") } else { lead }
}

fn descend(tree: &Tree, parent: Option<usize>) -> Vec<Branch> {
    // A function's calls of itself have no time of their own, and go on its line.
    let is_self_call = |&index: &usize| {
        let node = &tree.nodes[index];
        node.parent.is_some_and(|parent| tree.nodes[parent].row == node.row) && node.inclusive == 0
    };
    let branch = |index: usize| {
        let TreeNode { row, inclusive, own, aside, calls, is_recursive, .. } = tree.nodes[index];
        let recursive_calls =
            tree.children(Some(index)).filter(is_self_call).map(|child| tree.nodes[child].calls).sum();
        Branch {
            row,
            total: inclusive,
            work: inclusive - aside.inclusive,
            own,
            calls,
            recursive_calls,
            is_recursive,
            nodes: vec![(index, index)],
        }
    };
    tree.children(parent).filter(|index| !is_self_call(index)).map(branch).collect()
}

/// Gathers nodes by their row. Each brings the self time and the calls of the node that it was reached from.
fn climb(tree: &Tree, nodes: impl Iterator<Item = (usize, usize)>) -> Vec<Branch> {
    let mut nodes: Vec<_> =
        nodes.filter(|&(_, from)| tree.nodes[from].own != 0 || tree.nodes[from].calls > 0).collect();
    nodes.sort_by_key(|&(node, _)| tree.nodes[node].row);
    let branch = |same: &[(usize, usize)]| {
        let origins = || same.iter().map(|&(_, from)| &tree.nodes[from]);
        let (total, calls) = (origins().map(|node| node.own).sum(), origins().map(|node| node.calls).sum());
        let work = origins().map(|node| node.own - node.aside.own).sum();
        Branch { row: tree.nodes[same[0].0].row, total, work, calls, nodes: same.to_vec(), ..Branch::default() }
    };
    nodes.chunk_by(|a, b| tree.nodes[a.0].row == tree.nodes[b.0].row).map(branch).collect()
}
