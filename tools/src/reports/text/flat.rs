//! The flat profile: a line for each row.

use super::Listing;
use crate::model::{Aside, Cost, RowId, Tick, View};
use crate::reports::table::{Table, count, doubt};
use crate::reports::units::decimal;
use crate::reports::{Options, Sort, counted};
use std::io::{self, Write};

/// The name of the row for the hooks' own time.
const OVERHEAD: &str = "<profiler overhead>";

pub(super) fn write(out: &mut dyn Write, view: &View, listing: &Listing, options: &Options) -> io::Result<()> {
    let (model, clock) = (view.model, &view.model.clock);
    let (mut rows, is_listed) = (options.work_first(view), listing.test());
    rows.retain(|&row| is_listed(row));
    let (work, aside) = rows.split_at(rows.partition_point(|&row| !view.costs[row].is_aside()));
    let parts = [work, aside].map(|rows| options.cut(rows));
    let shown = [parts[0].0, parts[1].0].concat();

    let costs = || shown.iter().map(|&row| &view.costs[row]);
    // A part of a sample is not worth a smaller unit.
    let unit = clock.unit_for(costs().map(|cost| cost.own as f64).chain([view.elapsed as f64]));
    let call_unit = clock.unit_for(costs().filter_map(per_call).flatten());
    let (name, per_call_name) = (unit.abbreviation(), format!("{}/call", call_unit.abbreviation()));
    let name = if name == "s" { &unit.name } else { name };
    let is_inclusive = options.sort == Sort::Inclusive;
    let inclusive = if model.is_measured() { "inclusive" } else { "est. inclusive" };
    let second = if is_inclusive { inclusive } else { "cumulative" };
    let headings = [
        ("%  ", "time"),
        (second, name),
        ("self", name),
        ("", "calls"),
        ("self", &per_call_name),
        (if model.is_measured() { "total" } else { "est. total" }, &per_call_name),
    ];
    let mut table = Table::new(headings, "name");

    let mut cumulative = 0.0;
    let mut push = |cost: &Cost, name: String| {
        let (own, inclusive) = cost.times();
        cumulative += own;
        let [own_each, total_each] = per_call(cost)
            .map_or_else(Default::default, |times| times.map(|ticks| decimal(ticks * call_unit.per_tick)));
        let second = unit.show_precise(if is_inclusive { inclusive } else { cumulative });
        let share = if cost.is_aside() { "-".into() } else { decimal(view.share(cost.work().0)) };
        let cells = [share, second, unit.show_precise(own), count(cost.calls), own_each, total_each];
        table.push(cells, doubt(cost.is_too_small, cost.is_unsure), name);
    };
    let plain =
        |own, aside| Cost { own, inclusive: own, aside: Aside { own: aside, inclusive: aside }, ..Cost::default() };
    for (shown, left_out) in parts {
        shown.iter().for_each(|&row| push(&view.costs[row], model.rows[row].label()));
        if !left_out.is_empty() {
            let costs = left_out.iter().map(|&row: &RowId| &view.costs[row]);
            let (own, aside) = costs.fold((0, 0), |sum, cost| (sum.0 + cost.own, sum.1 + cost.aside.own));
            push(&plain(own, aside), format!("<{}>", counted(left_out.len(), "more row")));
        }
    }
    if view.overhead != 0 && listing.only.is_empty() {
        push(&plain(view.overhead, view.overhead), OVERHEAD.into());
    }

    writeln!(out, "\nFlat profile:\n")?;
    if clock.tick == Tick::Samples && clock.is_time() {
        writeln!(out, "Each sample counts as {} seconds.", (1.0 / clock.per_second) as f32)?;
    }
    if view.work() != view.elapsed {
        writeln!(out, "Percentages are shares of the work.")?;
    }
    table.write(out, options.width)
}

/// Self and inclusive ticks for each call.
fn per_call(cost: &Cost) -> Option<[f64; 2]> {
    (cost.calls > 0).then(|| <[f64; 2]>::from(cost.times()).map(|ticks| ticks / cost.calls as f64))
}
