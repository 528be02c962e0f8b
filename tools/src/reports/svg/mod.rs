//! Flame graphs as SVG: one profile coloured by crate, or two coloured by what changed.

mod diff;
mod sheet;

pub use diff::write_diff;

use super::flame;
use super::labels::{crate_of, short_name, title};
use crate::model::{RowKind, View};
use anyhow::Result;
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

/// Writes the flame graph of a view.
pub fn write(out: &mut dyn Write, view: &View) -> Result<()> {
    let (model, tree) = (view.model, view.tree());
    let crates = crates_by_time(view);
    let (extents, width) = flame::lay_out(tree, |index| tree.nodes[index].own);
    let total = view.elapsed - view.overhead;
    let frame = |index: usize| {
        let (node, row) = (&tree.nodes[index], &model.rows[tree.nodes[index].row]);
        let (label, hash) = (short_name(row), crc32fast::hash(row.name.as_bytes()) as usize);
        let colour = match row.kind {
            RowKind::Interrupt(_) => INTERRUPT,
            RowKind::Idle | RowKind::User | RowKind::Other => GREY,
            _ => {
                let rank = crates.get(&crate_of(&model.rows, row)).copied().unwrap_or(hash / 4);
                // A shade of its own tells a box from its neighbours.
                COLOURS[rank % COLOURS.len()].map(|channel| channel - 5 * (hash % 4) as u8)
            }
        };
        let [inclusive, own] = [node.inclusive, node.own].map(|ticks| model.clock.show(ticks));
        let share = 100.0 * node.inclusive as f64 / total.max(1) as f64;
        let figures = format!("{inclusive} ({share:.2}%), self {own}, calls {}", node.calls);
        Caption { name: row.label(), label, figures, colour }
    };

    let cpu = view.cpu.map_or(String::new(), |cpu| format!(", CPU {cpu}"));
    let mut sheet = Sheet::new(&format!("{}{cpu}", title(view)), width);
    let mut facts = format!("{} in all, timed by {}.", model.clock.show(total), model.clock.describe());
    if model.is_measured() {
        facts += &format!(" The profiler's overhead, {}, is taken out.", model.clock.show(view.overhead));
    }
    sheet.text("note", &facts);
    view.warnings.iter().for_each(|warning| sheet.text("warning", warning));
    sheet.graph(&Graph { tree, extents, frame: &frame });
    Ok(sheet.write(out)?)
}

/// The rank of each crate by its self time.
fn crates_by_time(view: &View) -> HashMap<String, usize> {
    let mut times: HashMap<String, i64> = HashMap::new();
    for row in view.used() {
        *times.entry(crate_of(&view.model.rows, &view.model.rows[row])).or_default() += view.costs[row].own;
    }
    let mut crates: Vec<_> = times.into_iter().filter(|(name, _)| !name.is_empty()).collect();
    crates.sort_by(|a, b| (b.1, &a.0).cmp(&(a.1, &b.0)));
    crates.into_iter().map(|(name, _)| name).zip(0..).collect()
}
