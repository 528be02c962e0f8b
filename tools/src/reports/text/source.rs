//! Time by place in the source: by call site where paths were measured, and by line where it was sampled or observed.

use super::Listing;
use crate::model::View;
use crate::reports::table::{Table, count, fit};
use crate::reports::units::decimal;
use crate::reports::{Options, counted};
use crate::symbols::{Lines, Position, printable};
use std::io::{self, Write};

pub(super) fn write(
    out: &mut dyn Write,
    view: &View,
    lines: &Lines,
    listing: &Listing,
    options: &Options,
) -> io::Result<()> {
    if view.model.is_observed() || !view.model.is_measured() {
        by_line(out, view, lines, listing, options).and_then(|left_out| rest(out, left_out))?;
    }
    if view.model.is_measured() {
        by_site(out, view, lines, listing, options).and_then(|left_out| rest(out, left_out))?;
    }
    Ok(())
}

fn rest(out: &mut dyn Write, left_out: usize) -> io::Result<()> {
    if left_out > 0 { writeln!(out, "<{}>", counted(left_out, "more row")) } else { Ok(()) }
}

fn by_site(out: &mut dyn Write, view: &View, lines: &Lines, listing: &Listing, options: &Options) -> io::Result<usize> {
    let (mut sites, is_listed) = (view.call_sites(lines), listing.test());
    sites.retain(|site| is_listed(site.caller));
    let (sites, left_out) = options.cut(&sites);
    let unit = view.model.clock.unit_for(sites.iter().map(|site| site.inclusive as f64));
    let places = places(sites.iter().map(|site| site.position), options);
    let mut table = Table::new([("%  ", "time"), ("total", unit.abbreviation()), ("", "calls")], "call");
    for (site, place) in sites.iter().zip(places) {
        // The two names share what the numbers and the place leave of a line.
        let room = options.width.map(|width| width.saturating_sub(place.len() + 36) / 2);
        let [caller, callee] =
            [site.caller, site.callee].map(|row| fit(&view.model.rows[row].placed_name(), room).into_owned());
        let cells = [decimal(view.percent(site.work)), unit.show(site.inclusive), count(site.calls)];
        table.push(cells, place, format!("{caller} -> {callee}"));
    }
    writeln!(out, "\nTime by call site:\n")?;
    table.write(out, None).map(|()| left_out.len())
}

fn by_line(out: &mut dyn Write, view: &View, lines: &Lines, listing: &Listing, options: &Options) -> io::Result<usize> {
    let (mut found, is_listed) = (view.lines(lines), listing.test());
    found.retain(|line| is_listed(line.row));
    let (found, left_out) = options.cut(&found);
    let unit = view.model.clock.unit_for(found.iter().map(|line| line.own as f64));
    let mut table = Table::new([("%  ", "time"), ("self", unit.abbreviation())], "line");
    for (line, place) in found.iter().zip(places(found.iter().map(|line| line.position), options)) {
        table.push(
            [
                decimal(view.percent(line.own.min(view.costs[line.row].own - view.costs[line.row].aside.own))),
                unit.show(line.own),
            ],
            place,
            view.model.rows[line.row].placed_name(),
        );
    }
    writeln!(out, "\nTime by line:\n")?;
    table.write(out, options.width).map(|()| left_out.len())
}

/// Each position as `file:line`, padded to one width.
fn places<'a>(positions: impl Iterator<Item = Option<Position<'a>>>, options: &Options) -> Vec<String> {
    let place = |Position { file, line }| {
        // A crate has many a `mod.rs`, so the last folder stays.
        let start = file.rmatch_indices('/').nth(1).filter(|_| !options.full_paths).map_or(0, |(index, _)| index + 1);
        format!("{}:{line}", printable(&file[start..]))
    };
    let places: Vec<String> = positions.map(|position| position.map_or("?".into(), place)).collect();
    let width = places.iter().map(|place| place.chars().count()).max().unwrap_or(0).min(200);
    places.iter().map(|place| format!("  {place:width$}  ")).collect()
}
