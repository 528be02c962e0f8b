//! Flame graphs as SVG: one profile coloured by crate, or two coloured by what changed.

mod diff;
mod sheet;

pub use diff::write_diff;

use super::answers::{Answer, Question};
use super::flame::{self, Extent, whole_run};
use super::labels::{RUNNABLE_NAME, crate_of, short_name, title};
use super::text::head;
use crate::model::answers::{Answers, RUNNABLE};
use crate::model::{RowKind, Tree, TreeNode, View};
use anyhow::{Result, anyhow};
use sheet::{Caption, Graph, Sheet};
use std::collections::HashMap;
use std::io::Write;

/// For crates, the busiest first.
const COLOURS: [[u8; 3]; 8] = [
    [247, 190, 140],
    [150, 211, 250],
    [150, 223, 183],
    [218, 190, 247],
    [214, 208, 137],
    [127, 222, 226],
    [247, 180, 211],
    [187, 200, 255],
];
const INTERRUPT: [u8; 3] = [250, 165, 158];
const GREY: [u8; 3] = [217, 222, 232];

/// Writes the flame graph of the work in a view.
pub fn write(out: &mut dyn Write, view: &View) -> Result<()> {
    let (model, clock) = (view.model, &view.model.clock);
    let (tree, estimated) = (view.tree(), if model.is_measured() { "" } else { ", all estimated" });
    let figures = |node: &TreeNode, share: f64| {
        let [inclusive, own] =
            [node.inclusive - node.aside.inclusive, node.own - node.aside.own].map(|ticks| clock.show(ticks));
        format!("{inclusive} ({share:.2}%), self {own}, calls {}{estimated}", node.calls)
    };
    let mut facts = format!("{} of work, timed by {}.", clock.show(view.work()), clock.describe());
    let whole = whole_run(view);
    let run = whole.as_ref().unwrap_or(view);
    let rest = [
        (run.work() - view.work(), "other work"),
        (run.idle(), "idle time"),
        (run.before_kernel, "time before the kernel"),
        (run.overhead + run.serving, "profiler overhead"),
    ];
    let rest: Vec<_> = rest
        .iter()
        .filter(|part| part.0 > 0)
        .map(|&(ticks, what)| format!("{} of {what}", clock.show(ticks)))
        .collect();
    if !rest.is_empty() {
        facts += &format!(" Not drawn: {}.", rest.join(", "));
    }
    let uncertainty = head::uncertainty(view).map(|uncertainty| format!("Uncertainty: {uncertainty}."));
    let texts: Vec<_> = std::iter::once(facts).chain(uncertainty).collect();
    let layout = flame::lay_out(tree, flame::work(view));
    draw(out, view, "", &texts, tree, layout, &figures)
}

/// Writes the flame graph of the time that threads spent off the CPU.
pub fn write_off_cpu(out: &mut dyn Write, view: &View) -> Result<()> {
    let (answers, clock) = (Answers::new(view), &view.model.clock);
    let Answer { entries, remark, .. } = Question::Waits.answer(view, &answers);
    entries.map_err(|missing| anyhow!("{} does not tell the time off the CPU. {missing}", view.model.name()))?;
    let tree = flame::waits(&answers);
    let figures = |node: &TreeNode, share: f64| {
        let [inclusive, own] = [node.inclusive, node.own].map(|ticks| clock.show(ticks));
        format!("{inclusive} ({share:.2}%), here {own}, waits {}", node.calls)
    };
    let layout = flame::lay_out(&tree, |index| tree.nodes[index].own);
    let facts = format!("{} off the CPU, summed over threads, by the path that blocked.", clock.show(layout.1 as i64));
    let texts: Vec<_> = std::iter::once(facts).chain(remark.map(Into::into)).collect();
    draw(out, view, ": off the CPU", &texts, &tree, layout, &figures)
}

/// `texts` are paragraphs. `figures` words a node, given its percentage of the graph.
fn draw(
    out: &mut dyn Write,
    view: &View,
    subject: &str,
    texts: &[String],
    tree: &Tree,
    (extents, width): (Vec<Extent>, u64),
    figures: &dyn Fn(&TreeNode, f64) -> String,
) -> Result<()> {
    let (rows, crates) = (&view.model.rows, crates_by_time(view));
    let frame = |index: usize| {
        let node = &tree.nodes[index];
        let mut figures = figures(node, 100.0 * (node.inclusive - node.aside.inclusive) as f64 / width as f64);
        if node.row == RUNNABLE {
            return Caption {
                name: RUNNABLE_NAME.into(),
                label: RUNNABLE_NAME.into(),
                figures,
                colour: GREY,
                path: None,
            };
        }
        let row = &rows[node.row];
        let cost = &view.costs[node.row];
        figures += if cost.is_unsure {
            "; a warning is about it"
        } else if cost.is_too_small {
            "; its calls are too short for this clock"
        } else {
            ""
        };
        let hash = crc32fast::hash(row.name.as_bytes()) as usize;
        let colour = match row.kind {
            RowKind::Interrupt(_) => INTERRUPT,
            RowKind::Idle | RowKind::User | RowKind::Other => GREY,
            _ => {
                let rank = crates.get(&crate_of(view.model, row)).copied().unwrap_or(hash / 4);
                // A shade of its own tells a box from its neighbours.
                COLOURS[rank % COLOURS.len()].map(|channel| channel - 5 * (hash % 4) as u8)
            }
        };
        Caption { name: row.label(), label: short_name(row), figures, colour, path: None }
    };
    let parts = [Some(title(view)), view.cpu.map(|cpu| format!("CPU {cpu}")), view.chosen_threads()];
    let mut sheet = Sheet::new(&(parts.into_iter().flatten().collect::<Vec<_>>().join(", ") + subject), width);
    texts.iter().for_each(|text| sheet.text("note", text));
    crate::reports::warnings::of(view).iter().for_each(|warning| sheet.text("warning", warning));
    sheet.graph(&Graph { tree, extents, frame: &frame });
    Ok(sheet.write(out)?)
}

/// The rank of each crate by its self time.
fn crates_by_time(view: &View) -> HashMap<String, usize> {
    let mut times: HashMap<String, i64> = HashMap::new();
    for row in view.used() {
        *times.entry(crate_of(view.model, &view.model.rows[row])).or_default() += view.costs[row].own;
    }
    let mut crates: Vec<_> = times.into_iter().filter(|(name, _)| !name.is_empty()).collect();
    crates.sort_by(|a, b| (b.1, &a.0).cmp(&(a.1, &b.0)));
    crates.into_iter().map(|(name, _)| name).zip(0..).collect()
}
