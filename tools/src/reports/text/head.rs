//! What stands above a report: what was recorded, where the time went, and every warning.

use crate::model::{Tick, Uncertainty, View};
use crate::reports::table::{Table, paragraph};
use crate::reports::units::decimal;
use crate::reports::{Options, counted, run, warnings};
use crate::symbols::printable;
use std::io::{self, Write};

pub fn write(out: &mut dyn Write, view: &View, options: &Options) -> io::Result<()> {
    let model = view.model;
    let cpus = model.cpus();
    let scope = match view.cpu {
        Some(cpu) => format!(", CPU {cpu}"),
        None if cpus.len() > 1 => format!(", summed over {} CPUs", cpus.len()),
        None => String::new(),
    };
    let thread = view.chosen_threads().map(|threads| format!(", {threads}"));
    let scope = scope + &thread.unwrap_or_default();
    paragraph(out, "Profile: ", &format!("{} of {}{scope}", model.name(), model.executable.name), options.width)?;
    if let Some(run) = run::phrase(model) {
        paragraph(out, "Run:     ", &run, options.width)?;
    }
    writeln!(out, "Clock:   {}", printable(&model.clock.describe()))?;
    paragraph(out, "Elapsed: ", &elapsed(view), options.width)?;
    if let Some(wall) = wall(view) {
        paragraph(out, "Wall:    ", &wall, options.width)?;
    }
    if let Some(devices) = devices(view) {
        paragraph(out, "Devices: ", &devices, options.width)?;
    }
    if let Some(uncertainty) = uncertainty(view) {
        paragraph(out, "Uncertainty: ", &uncertainty, options.width)?;
    }
    if let Some(spread) = spread(view) {
        paragraph(out, "Spread:  ", &spread, options.width)?;
    }
    if view.cpu.is_none() && cpus.len() > 1 && view.selection.threads.is_empty() {
        each_cpu(out, view)?;
    }
    remarks(out, &warnings::of(view), &if options.brief { Vec::new() } else { warnings::notes(view) }, options)
}

/// The elapsed time and its parts, as a phrase.
pub fn elapsed(view: &View) -> String {
    let clock = &view.model.clock;
    let mut text = clock.show(view.elapsed);
    if clock.tick == Tick::Samples && clock.is_time() {
        text += &format!(" ({})", counted(view.elapsed, "sample"));
    }
    if view.work() != view.elapsed {
        let parts = [
            (view.work(), "work"),
            (view.idle(), "idle"),
            (view.before_kernel, "before the kernel"),
            (view.serving, "for the profiler"),
            (view.overhead, "profiler overhead"),
        ];
        let parts = parts.iter().filter(|(ticks, _)| *ticks != 0);
        let unit = clock.unit_of(view.elapsed);
        let parts: Vec<_> = parts.map(|&(ticks, what)| format!("{} {what}", unit.show(ticks))).collect();
        text += &format!(" = {}", parts.join(" + "));
    }
    text
}

/// The run's length by the machine's clock, as a phrase, unless that is its elapsed time.
pub fn wall(view: &View) -> Option<String> {
    let wall = view.wall().filter(|&wall| wall as i64 != view.elapsed && !view.selection.narrows())?;
    Some(format!("{} by the machine's clock", view.model.clock.show(wall as i64)))
}

/// The accesses of each device, the most first, as a phrase.
pub fn devices(view: &View) -> Option<String> {
    let devices: Vec<_> = view.model.devices().iter().map(|(name, count)| format!("{name} {count}")).collect();
    let whole = if view.selection.narrows() || view.cpu.is_some() { ", in the whole run" } else { "" };
    (!devices.is_empty()).then(|| printable(&devices.join(", ")).into_owned() + whole)
}

/// How far the times may be off, and why, as a phrase.
pub fn uncertainty(view: &View) -> Option<String> {
    let Uncertainty { moved, drift } = view.uncertainty;
    let unit = view.model.clock.unit_of(moved + drift);
    let [moved_words, drift_words] = ["moved so that no time is below zero", "of drift in the hooks' cost"];
    let whole = view.model.clock.show(moved + drift);
    Some(match (moved, drift) {
        (0, 0) => return None,
        (_, 0) => format!("{whole} {moved_words}"),
        (0, _) => format!("{whole} {drift_words}"),
        _ => format!("{whole} = {} {moved_words} + {} {drift_words}", unit.show(moved), unit.show(drift)),
    })
}

/// How far the work of a profile's runs differs, as a phrase.
pub fn spread(view: &View) -> Option<String> {
    let (spread, clock) = (view.spread.as_ref()?, &view.model.clock);
    Some(match spread.work {
        (least, most) if least == most => format!("the same work in {} runs", spread.runs),
        (least, most) => format!("{} to {} of work in {} runs", clock.show(least), clock.show(most), spread.runs),
    })
}

/// What an export's comments say of a profile, besides its warnings.
pub fn facts(view: &View) -> Vec<String> {
    let facts = [
        ("Run", run::phrase(view.model)),
        ("Clock", Some(view.model.clock.describe())),
        ("Elapsed", Some(elapsed(view))),
        ("Wall", wall(view)),
        ("Devices", devices(view)),
        ("Uncertainty", uncertainty(view)),
    ];
    facts.into_iter().filter_map(|(label, fact)| Some(format!("{label}: {}", fact?))).collect()
}

pub fn remarks(out: &mut dyn Write, warnings: &[String], notes: &[String], options: &Options) -> io::Result<()> {
    if !warnings.is_empty() || !notes.is_empty() {
        writeln!(out)?;
    }
    warnings.iter().try_for_each(|warning| paragraph(out, "Warning: ", warning, options.width))?;
    notes.iter().try_for_each(|note| paragraph(out, "Note:    ", note, options.width))
}

fn each_cpu(out: &mut dyn Write, view: &View) -> io::Result<()> {
    let recorded = view.model.profile().map_or(&[][..], |profile| &profile.cpus);
    let unit = view.model.clock.unit_for(recorded.iter().map(|cpu| cpu.totals.elapsed as f64 / 100.0));
    let elapsed = format!("elapsed {}", unit.abbreviation());
    let headings = ["CPU", &elapsed, "% work", "% idle", "% overhead", "interrupts", "switches"];
    let mut table = Table::new(headings.map(|heading| ("", heading)), "");
    for cpu in recorded {
        let (totals, alone) = (cpu.totals, view.model.view(Some(cpu.totals.cpu)));
        let elapsed = alone.elapsed;
        let [work, idle, overhead] = [alone.work(), alone.idle(), alone.overhead + alone.serving]
            .map(|ticks| decimal(100.0 * ticks as f64 / elapsed.max(1) as f64));
        let [number, interrupts, switches] =
            [totals.cpu.into(), totals.interrupts, totals.switches].map(|n| n.to_string());
        table.push([number, unit.show(elapsed), work, idle, overhead, interrupts, switches], "", "");
    }
    writeln!(out)?;
    table.write(out, None)
}
