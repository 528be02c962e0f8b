//! Callgrind's format, for KCachegrind and `callgrind_annotate`.

use super::stacks::negative_warning;
use super::text::head;
use crate::model::{Arc, RowId, Tick, View};
use crate::symbols::{Lines, printable};
use anyhow::Result;
use std::collections::HashMap;
use std::io::{self, Write};

/// Writes the profile, and returns what the format could not hold.
pub fn write(out: &mut dyn Write, view: &View) -> Result<Vec<String>> {
    let (model, clock) = (view.model, &view.model.clock);
    let rows = view.used();
    let own: Vec<String> = negative_warning(view, rows.iter().map(|&row| view.costs[row].own)).into_iter().collect();
    writeln!(out, "# callgrind format\nversion: 1\ncreator: gprof4\ncmd: {}", printable(&model.executable.name))?;
    writeln!(out, "desc: Clock: {}\ndesc: Elapsed: {}", clock.describe(), head::elapsed(view))?;
    for warning in view.warnings.iter().chain(&own) {
        writeln!(out, "desc: Warning: {}", printable(warning))?;
    }
    if view.links().iter().any(|arc| arc.calls == 0 && arc.caller.is_some()) {
        writeln!(out, "desc: Note: A call that was made before recording began counts as one.")?;
    }
    let event = match clock.tick {
        Tick::Instructions => "Instructions",
        Tick::Samples => "Samples",
        _ => "Ticks",
    };
    let total: i64 = rows.iter().map(|&row| view.costs[row].own.max(0)).sum();
    writeln!(out, "positions: line\nevents: {event}\nsummary: {total}")?;

    let lines = model.executable.lines()?;
    let mut writer =
        Writer { out, view, lines: &lines, files: HashMap::new(), is_named: vec![false; view.costs.len()] };
    for &row in &rows {
        writeln!(writer.out)?;
        let line = writer.name(row, "fl", "fn")?;
        writeln!(writer.out, "{line} {}", view.costs[row].own.max(0))?;
        View::arcs_from(view.links(), Some(row)).iter().try_for_each(|arc| writer.call(line, arc))?;
    }
    // Readers take a function's calls and inclusive time from the arcs into it, so every call needs a caller.
    let mut placed = vec![0; view.costs.len()];
    view.links().iter().for_each(|arc| placed[arc.callee] += arc.inclusive);
    let unplaced = rows.iter().filter(|&&row| view.costs[row].unplaced_calls > 0).map(|&callee| {
        let (calls, inclusive) = (view.costs[callee].unplaced_calls, view.costs[callee].inclusive - placed[callee]);
        Arc { callee, calls, inclusive, ..Arc::default() }
    });
    let roots = View::arcs_from(view.links(), None).iter().copied();
    let roots = roots.filter(|arc| arc.calls > 0 || view.costs[arc.callee].calls > 0);
    let roots: Vec<Arc> = roots.chain(unplaced).collect();
    if !roots.is_empty() {
        writeln!(writer.out, "\nfl=???\nfn=<spontaneous>\n0 0")?;
        roots.iter().try_for_each(|arc| writer.call(0, arc))?;
    }
    Ok(own)
}

struct Writer<'a> {
    out: &'a mut dyn Write,
    view: &'a View<'a>,
    lines: &'a Lines,
    files: HashMap<&'a str, usize>,
    is_named: Vec<bool>,
}

impl Writer<'_> {
    /// Writes a row's file and name under these keys, in full only the first time. Returns its line.
    fn name(&mut self, row: RowId, file_key: &str, name_key: &str) -> io::Result<u32> {
        let model = self.view.model;
        let position = model.rows[model.function_of(row)].address.and_then(|address| self.lines.outermost_at(address));
        let (file, line) = position.map_or(("???", 0), |position| (position.file, position.line));
        let next = self.files.len() + 1;
        match *self.files.entry(file).or_insert(next) {
            number if number == next => writeln!(self.out, "{file_key}=({number}) {}", printable(file))?,
            number => writeln!(self.out, "{file_key}=({number})")?,
        }
        if std::mem::replace(&mut self.is_named[row], true) {
            writeln!(self.out, "{name_key}=({})", row + 1)?;
        } else {
            writeln!(self.out, "{name_key}=({}) {}", row + 1, printable(&model.rows[row].label()))?;
        }
        Ok(line)
    }

    fn call(&mut self, from_line: u32, arc: &Arc) -> io::Result<()> {
        let to_line = self.name(arc.callee, "cfi", "cfn")?;
        // After `calls=0`, readers would take the time for the caller's own.
        writeln!(self.out, "calls={} {to_line}\n{from_line} {}", arc.calls.max(1), arc.inclusive.max(0))
    }
}
