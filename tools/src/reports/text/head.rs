//! What stands above a report: what was recorded, where the time went, and every warning.

use crate::model::{Tick, View, decimal};
use crate::reports::table::{Table, paragraph};
use crate::reports::{Options, counted};
use crate::symbols::printable;
use guprof::dump::{Node, NodeKind};
use std::io::{self, Write};

pub fn write(out: &mut dyn Write, view: &View, options: &Options) -> io::Result<()> {
    let model = view.model;
    let cpus = model.cpus();
    let scope = match view.cpu {
        Some(cpu) => format!(", CPU {cpu}"),
        None if cpus.len() > 1 => format!(", summed over {} CPUs", cpus.len()),
        None => String::new(),
    };
    paragraph(out, "Profile: ", &format!("{} of {}{scope}", model.name(), model.executable.name), options.width)?;
    writeln!(out, "Clock:   {}", printable(&model.clock.describe()))?;
    paragraph(out, "Elapsed: ", &elapsed(view), options.width)?;
    if view.cpu.is_none() && cpus.len() > 1 {
        each_cpu(out, view)?;
    }
    remarks(out, &view.warnings, if options.brief { &[] } else { &view.notes }, options)
}

/// The elapsed time and its parts, as a phrase.
pub fn elapsed(view: &View) -> String {
    let clock = &view.model.clock;
    let mut text = clock.show(view.elapsed);
    if clock.tick == Tick::Samples && clock.is_time() {
        text += &format!(" ({})", counted(view.elapsed, "sample"));
    }
    if view.work() != view.elapsed {
        let parts = [(view.work(), "work"), (view.idle(), "idle"), (view.overhead, "profiler overhead")];
        let parts = parts.iter().filter(|(ticks, _)| *ticks != 0);
        let unit = clock.unit_of(view.elapsed);
        let parts: Vec<_> = parts.map(|&(ticks, what)| format!("{} {what}", unit.show(ticks))).collect();
        text += &format!(" = {}", parts.join(" + "));
    }
    text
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
        let (totals, elapsed) = (cpu.totals, cpu.totals.elapsed as i64);
        let idle = idle_ticks(&cpu.nodes);
        let [work, idle, overhead] = [elapsed - idle - totals.overhead, idle, totals.overhead]
            .map(|ticks| decimal(100.0 * ticks as f64 / elapsed.max(1) as f64));
        let [number, interrupts, switches] =
            [totals.cpu.into(), totals.interrupts, totals.switches].map(|n| n.to_string());
        table.push([number, unit.show(elapsed), work, idle, overhead, interrupts, switches], "", "");
    }
    writeln!(out)?;
    table.write(out, None)
}

fn idle_ticks(nodes: &[Node]) -> i64 {
    let (mut is_idle, mut ticks) = (Vec::with_capacity(nodes.len()), 0);
    for node in nodes {
        let waits = node.parent.map_or(node.kind == NodeKind::Idle, |parent| is_idle[parent as usize]);
        ticks += if waits { node.ticks } else { 0 };
        is_idle.push(waits);
    }
    ticks
}
