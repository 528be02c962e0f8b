//! The differential flame graph. Both runs are drawn, to one scale, so that a path that went is seen too.

use super::sheet::{Caption, Graph, Sheet};
use crate::model::{Diff, View};
use crate::reports::{
    flame,
    labels::{short_name, title},
};
use anyhow::Result;
use std::collections::HashMap;
use std::io::Write;

const SAME: [u8; 3] = [232, 234, 240];
const GREW: [u8; 3] = [244, 108, 96];
const SHRANK: [u8; 3] = [96, 160, 244];

/// The self and inclusive time of one path of names in the old run and in the new, if it ran there.
type Times = [Option<(i64, i64)>; 2];

/// Writes the two flame graphs. Idle time is left out, as it is from the diff's total.
pub fn write_diff(out: &mut dyn Write, diff: &Diff) -> Result<()> {
    let (views, clock) = ([diff.old, diff.new], &diff.new.model.clock);
    let rescale = |run: usize, ticks: i64| if run == 0 { diff.rescale(ticks) } else { ticks };
    let work = views.map(flame::work);
    let own = |run: usize, index: usize| rescale(run, work[run](index));
    let estimated = if views.iter().all(|view| view.model.is_measured()) { "" } else { ", all estimated" };
    let (paths, count) = match_paths(views);
    let mut times = vec![Times::default(); count];
    for run in 0..2 {
        for (index, node) in views[run].tree().nodes.iter().enumerate() {
            let (self_time, inclusive) = times[paths[run][index]][run].get_or_insert_default();
            *self_time += own(run, index);
            *inclusive = inclusive.saturating_add(rescale(run, node.inclusive - node.aside.inclusive));
        }
    }
    let growth = |[old, new]: &Times| new.unwrap_or_default().0 - old.unwrap_or_default().0;
    let greatest = times.iter().map(|times| growth(times).abs()).fold(1, i64::max);
    let frame = |run: usize, index: usize| {
        let (row, times) = (&views[run].model.rows[views[run].tree().nodes[index].row], &times[paths[run][index]]);
        let [old, new] = times.map(|time| time.map_or("not there".into(), |(_, inclusive)| clock.show(inclusive)));
        let change = growth(times);
        let figures = format!(
            "{old} before, {new} after, self {}{}{estimated}",
            if change > 0 { "+" } else { "" },
            clock.show(change)
        );
        Caption {
            name: row.placed_name(),
            label: short_name(row),
            figures,
            colour: colour(change, greatest),
            path: Some(paths[run][index]),
        }
    };

    let layouts = [0, 1].map(|run| flame::lay_out(views[run].tree(), |index| own(run, index)));
    let mut sheet = Sheet::new(&format!("{}: what changed", title(diff.new)), layouts[0].1.max(layouts[1].1));
    let (old_work, new_work) = diff.work();
    let percent = diff.percent().map_or(String::new(), |percent| format!(" ({percent:+.2}%)"));
    sheet.text(
        "note",
        &format!("From {} to {}{percent}, without idle time and overhead.", clock.show(old_work), clock.show(new_work)),
    );
    sheet.text(
        "note",
        "Red paths grew in self time, and blue ones shrank. The deeper the colour, the greater the change.",
    );
    crate::reports::warnings::of_diff(diff).iter().for_each(|warning| sheet.text("warning", warning));
    for (run, (extents, _)) in layouts.into_iter().enumerate() {
        sheet.text("heading", &format!("{}: {}", ["Before", "After"][run], views[run].model.name()));
        sheet.graph(&Graph { tree: views[run].tree(), extents, frame: &|index| frame(run, index) });
    }
    Ok(sheet.write(out)?)
}

/// Numbers the paths of names: for each run the number of each node's path, and how many paths there are.
fn match_paths(views: [&View; 2]) -> ([Vec<usize>; 2], usize) {
    let mut numbers = HashMap::new();
    let paths = views.map(|view| {
        let mut paths: Vec<usize> = Vec::new();
        for node in &view.tree().nodes {
            let (row, next) = (&view.model.rows[node.row], numbers.len());
            let key = (
                node.parent.map(|parent| paths[parent]),
                row.name.as_str(),
                row.kind.name(),
                view.model.other_image(row),
            );
            paths.push(*numbers.entry(key).or_insert(next));
        }
        paths
    });
    (paths, numbers.len())
}

fn colour(change: i64, greatest: i64) -> [u8; 3] {
    let full = if change > 0 { GREW } else { SHRANK };
    // Even the least change gets a tint.
    let depth = if change == 0 { 0.0 } else { 0.12 + 0.88 * (change.abs() as f64 / greatest as f64).sqrt() };
    [0, 1, 2].map(|channel| (f64::from(SAME[channel]) * (1.0 - depth) + f64::from(full[channel]) * depth).round() as u8)
}
