//! Callgrind's format, for KCachegrind and `callgrind_annotate`.

use super::text::head;
use crate::model::{Arc, CallSite, Line, RowId, Tick, View};
use crate::symbols::{Lines, Position, printable};
use anyhow::Result;
use std::collections::HashMap;
use std::io::{self, Write};

/// Writes the profile.
pub fn write(out: &mut dyn Write, view: &View) -> Result<()> {
    let (model, clock) = (view.model, &view.model.clock);
    let rows = view.used();
    writeln!(out, "# callgrind format\nversion: 1\ncreator: gprof4\ncmd: {}", printable(&model.executable.name))?;
    let warnings = super::warnings::of(view).into_iter().map(|text| format!("Warning: {text}"));
    head::facts(view).into_iter().chain(warnings).try_for_each(|fact| writeln!(out, "desc: {}", printable(&fact)))?;
    if view.links().iter().any(|arc| arc.calls == 0 && arc.caller.is_some()) {
        writeln!(out, "desc: Note: A call that was made before recording began counts as one.")?;
    }
    let event = match &clock.tick {
        Tick::Instructions => "Instructions".into(),
        Tick::Samples => "Samples".into(),
        // An event's name is one word.
        Tick::Counter(unit) => unit.replace(|c: char| !c.is_ascii_alphanumeric(), "_"),
        _ => "Ticks".to_owned(),
    };
    let total: i64 = rows.iter().map(|&row| view.costs[row].own).sum();
    writeln!(out, "positions: line\nevents: {event}\nsummary: {total}")?;

    let lines = model.executable.lines()?;
    // Only the observer's lines add up to their rows.
    let mut by_line = if model.is_observed() { view.lines(&lines) } else { Vec::new() };
    by_line.sort_by_key(|line| (line.row, line.position));
    let by_row: HashMap<RowId, &[Line]> =
        by_line.chunk_by(|a, b| a.row == b.row).map(|all| (all[0].row, all)).collect();
    let mut sites: HashMap<_, Vec<CallSite>> = HashMap::new();
    for site in if model.is_observed() { view.call_sites(&lines) } else { Vec::new() } {
        sites.entry((site.caller, site.callee)).or_default().push(site);
    }
    let (files, is_named) = (HashMap::new(), vec![false; view.costs.len()]);
    let mut writer = Writer { out, view, lines: &lines, by_row, files, is_named, file: "" };
    let (links, roots) = arcs(view, &rows);
    for &row in &rows {
        writeln!(writer.out)?;
        let first = writer.name(row, ["ob", "fl", "fn"])?;
        writer.file = first.file;
        let placed = writer.by_row.get(&row).copied().unwrap_or_default();
        writeln!(
            writer.out,
            "{} {}",
            first.line,
            view.costs[row].own - placed.iter().map(|line| line.own).sum::<i64>()
        )?;
        for line in placed {
            let number = writer.go_to(line.position.unwrap_or(first))?;
            writeln!(writer.out, "{number} {}", line.own)?;
        }
        for arc in View::arcs_from(&links, Some(row)) {
            for (position, arc) in by_site(arc, sites.get(&(row, arc.callee)).map_or(&[], Vec::as_slice)) {
                let number = writer.go_to(position.unwrap_or(first))?;
                writer.call(number, &arc)?;
            }
        }
        // A reader keeps the file of `fi` for the functions that follow.
        writer.go_to(first)?;
    }
    if !roots.is_empty() {
        writeln!(writer.out, "\nfl=???\nfn=<spontaneous>\n0 0")?;
        roots.iter().try_for_each(|arc| writer.call(0, arc))?;
    }
    Ok(())
}

/// An arc's parts by the line that made the calls, or else the whole arc, as when the view has left some of them out.
fn by_site<'a>(arc: &Arc, sites: &[CallSite<'a>]) -> Vec<(Option<Position<'a>>, Arc)> {
    let sums = sites.iter().fold((0, 0), |sums, site| (sums.0 + site.calls, sums.1 + site.inclusive));
    if sites.is_empty() || sums != (arc.calls, arc.inclusive) || sites.iter().any(|site| site.calls == 0) {
        return vec![(None, *arc)];
    }
    sites.iter().map(|site| (site.position, Arc { calls: site.calls, inclusive: site.inclusive, ..*arc })).collect()
}

/// The arcs between rows, and those from nowhere.
///
/// Readers take a function's calls and inclusive time from the arcs into it, so those must hold all of both.
fn arcs(view: &View, rows: &[RowId]) -> (Vec<Arc>, Vec<Arc>) {
    let mut links = view.links().to_vec();
    let mut missing: Vec<i64> = view.costs.iter().map(|cost| cost.inclusive).collect();
    links.iter().for_each(|arc| missing[arc.callee] -= arc.inclusive);
    let cycle = |row: RowId| view.costs[row].cycle.filter(|_| !view.model.is_measured());
    // An estimate leaves the arcs inside a cycle with no time.
    for arc in
        links.iter_mut().filter(|arc| cycle(arc.callee).is_some() && arc.caller.and_then(cycle) == cycle(arc.callee))
    {
        arc.inclusive += std::mem::take(&mut missing[arc.callee]);
    }
    let mut has_caller = vec![false; missing.len()];
    links.iter().filter(|arc| arc.caller.is_some()).for_each(|arc| has_caller[arc.callee] = true);
    let spontaneous = View::arcs_from(&links, None);
    let root = |&callee: &RowId| {
        let cost = &view.costs[callee];
        let arc =
            spontaneous.binary_search_by_key(&callee, |arc| arc.callee).map_or(Arc::default(), |at| spontaneous[at]);
        let arc =
            Arc { callee, calls: arc.calls + cost.unplaced_calls, inclusive: arc.inclusive + missing[callee], ..arc };
        let below: i64 = View::arcs_from(&links, Some(callee)).iter().map(|arc| arc.inclusive).sum();
        let is_implied = !has_caller[callee] && cost.own + below == cost.inclusive;
        (arc.calls > 0 || (arc.inclusive > 0 && !is_implied)).then_some(arc)
    };
    let roots = rows.iter().filter_map(root).collect();
    (links, roots)
}

struct Writer<'a> {
    out: &'a mut dyn Write,
    view: &'a View<'a>,
    lines: &'a Lines,
    files: HashMap<&'a str, usize>,
    is_named: Vec<bool>,
    by_row: HashMap<RowId, &'a [Line<'a>]>,
    /// The file that costs now go to.
    file: &'a str,
}

impl<'a> Writer<'a> {
    /// Writes a row's image, file and name under these keys, and returns where it starts.
    fn name(&mut self, row: RowId, [image_key, file_key, name_key]: [&str; 3]) -> io::Result<Position<'a>> {
        let model = self.view.model;
        let position = model.rows[model.function_of(row)].address.and_then(|address| self.lines.outermost_at(address));
        // An inlined function has no address.
        let position = position.or_else(|| self.by_row.get(&row)?.iter().find_map(|line| line.position));
        let position = position.unwrap_or(Position { file: "???", line: 0 });
        if model.executable.images().nth(1).is_some() {
            writeln!(self.out, "{image_key}={}", printable(&model.image_of(row).name))?;
        }
        self.name_file(file_key, position.file)?;
        if std::mem::replace(&mut self.is_named[row], true) {
            writeln!(self.out, "{name_key}=({})", row + 1)?;
        } else {
            writeln!(self.out, "{name_key}=({}) {}", row + 1, printable(&model.rows[row].label()))?;
        }
        Ok(position)
    }

    fn name_file(&mut self, key: &str, file: &'a str) -> io::Result<()> {
        let next = self.files.len() + 1;
        match *self.files.entry(file).or_insert(next) {
            number if number == next => writeln!(self.out, "{key}=({number}) {}", printable(file)),
            number => writeln!(self.out, "{key}=({number})"),
        }
    }

    /// Has the costs that follow go to a position's file, and returns its line.
    fn go_to(&mut self, position: Position<'a>) -> io::Result<u32> {
        if std::mem::replace(&mut self.file, position.file) != position.file {
            self.name_file("fi", position.file)?;
        }
        Ok(position.line)
    }

    fn call(&mut self, from_line: u32, arc: &Arc) -> io::Result<()> {
        let to_line = self.name(arc.callee, ["cob", "cfi", "cfn"])?.line;
        // After `calls=0`, readers would take the time for the caller's own.
        writeln!(self.out, "calls={} {to_line}\n{from_line} {}", arc.calls.max(1), arc.inclusive)
    }
}
