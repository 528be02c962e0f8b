//! The answers of two runs side by side. Entries are matched by their names or paths.

use super::{Answer, Column, Entry, Form, Measure, Question};
use crate::model::answers::Answers;
use crate::model::{Diff, View};
use crate::reports::diff::{signed, write_head};
use crate::reports::table::{Table, paragraph};
use crate::reports::units::{counted, decimal};
use crate::reports::{Options, warnings};
use anyhow::Result;
use serde_json::{Map, Value, json};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

/// The figures that sum a run up: a question, the key of one of its columns, and their name.
const TOTALS: [(Question, &str, &str); 7] = [
    (Question::Waits, "off_cpu", "time off the CPU"),
    (Question::Waits, "runnable", "of that, waiting for a CPU"),
    (Question::InterruptsOff, "total", "time with interrupts off"),
    (Question::InterruptsOff, "max", "the longest with interrupts off"),
    (Question::Locks, "wait", "time waiting for locks"),
    (Question::Locks, "hold", "time holding locks"),
    (Question::Stacks, "bytes", "the deepest stack, in bytes"),
];

type Cells = Vec<Option<u64>>;

/// One question in both runs. Times are in the new run's ticks.
struct Compared {
    form: &'static Form,
    /// A name or a path, and its cells in each run that has it. The greatest change comes first.
    entries: Vec<(Vec<String>, [Option<Cells>; 2])>,
    /// What it would take, if either run cannot tell.
    missing: Option<String>,
}

/// Every question in both runs.
pub(in crate::reports) struct Comparison([Compared; 5]);

impl Comparison {
    pub fn new(diff: &Diff) -> Self {
        let answers = [diff.old, diff.new].map(Answers::new);
        Self(Question::ALL.map(|question| Compared::new(question, diff, &answers)))
    }

    /// Writes the totals that both runs can tell, unless all are zero.
    pub fn write_totals(&self, out: &mut dyn Write, diff: &Diff, options: &Options) -> io::Result<()> {
        let totals = TOTALS.iter().filter_map(|&(question, key, name)| {
            let compared = &self.0[question as usize];
            let column = compared.form.columns.iter().position(|column| column.key == key)?;
            let [old, new] = compared.overall(column)?;
            (old + new > 0).then(|| (name.to_owned(), &compared.form.columns[column], [Some(old), Some(new)]))
        });
        let totals: Vec<_> = totals.collect();
        if totals.is_empty() { Ok(()) } else { write_table(out, diff, &totals, "total", options) }
    }

    /// A key for each question, which is null unless both runs can tell.
    pub fn json(&self, options: &Options) -> Map<String, Value> {
        let question = |compared: &Compared| {
            let Form { columns, name: (name, _), .. } = compared.form;
            let object = |cells: &Cells| -> Map<_, _> {
                columns.iter().zip(cells).map(|(column, &cell)| (column.key.into(), cell.into())).collect()
            };
            let entries = options.cut(&compared.entries).0.iter().map(|(names, [old, new])| {
                let names = if *name == "path" { json!(names) } else { json!(names[0]) };
                json!({*name: names, "old": old.as_ref().map(object), "new": new.as_ref().map(object)})
            });
            let [old, new] =
                [0, 1].map(|run| object(&(0..columns.len()).map(|at| Some(compared.overall(at)?[run])).collect()));
            json!({"old": old, "new": new, "entries": entries.collect::<Vec<_>>()})
        };
        let key =
            |compared: &Compared| (compared.form.key(), compared.missing.is_none().then(|| question(compared)).into());
        self.0.iter().map(key).collect()
    }
}

/// Writes a line for each entry of one question whose main figure changed.
pub fn write(out: &mut dyn Write, question: Question, diff: &Diff, options: &Options) -> Result<()> {
    let answers = [diff.old, diff.new].map(|view| Answers::gather(view, options.per_thread));
    let Compared { form, entries, missing } = Compared::new(question, diff, &answers);
    write_head(out, diff, options)?;
    let doubts = warnings::of_both([diff.old, diff.new].map(|view| warnings::about(view, question)));
    doubts.iter().try_for_each(|doubt| paragraph(out, "Note:    ", doubt, options.width))?;
    writeln!(out)?;
    if let Some(missing) = missing {
        return Ok(paragraph(out, "", &format!("{}: not known {missing}", form.title), options.width)?);
    }
    let column = &form.columns[form.order];
    writeln!(out, "{}: {}.", form.title, super::uncapitalised(column.title))?;
    let lines =
        entries.into_iter().map(|(names, runs)| (names.join(" > "), column, runs.map(|cells| cells?[form.order])));
    let lines: Vec<_> = lines.filter(|(_, _, [old, new])| old != new).collect();
    if lines.is_empty() {
        return Ok(writeln!(out, "\nNone changed.")?);
    }
    let (shown, left_out) = options.cut(&lines);
    write_table(out, diff, shown, &super::uncapitalised(form.name.1), options)?;
    if !left_out.is_empty() {
        writeln!(out, "({}; see --top)", counted(left_out.len(), "more row"))?;
    }
    Ok(())
}

fn write_table(
    out: &mut dyn Write,
    diff: &Diff,
    lines: &[(String, &Column, [Option<u64>; 2])],
    heading: &str,
    options: &Options,
) -> io::Result<()> {
    let times = || lines.iter().filter(|line| line.1.measure.is_time()).flat_map(|line| line.2).flatten();
    let unit = diff.new.model.clock.unit_for(times().map(|ticks| ticks as f64));
    let name = if times().next().is_some() { unit.abbreviation() } else { "bytes" };
    let mut table = Table::new([("old", name), ("new", name), ("", "change"), ("%", "change")], heading);
    for (name, column, runs) in lines {
        let show = |value: i64| if column.measure.is_time() { unit.show(value) } else { value.to_string() };
        let [old, new] = runs.map(|value| value.unwrap_or(0) as i64);
        let percent = if old > 0 { signed(decimal(100.0 * (new - old) as f64 / old as f64)) } else { String::new() };
        let [before, after] = runs.map(|value| value.map_or(String::new(), |value| show(value as i64)));
        table.push([before, after, signed(show(new - old)), percent], "  ", name);
    }
    writeln!(out)?;
    table.write(out, options.width)
}

impl Compared {
    fn new(question: Question, diff: &Diff, answers: &[Answers; 2]) -> Self {
        let mut by_name: BTreeMap<Vec<String>, [Option<Cells>; 2]> = BTreeMap::new();
        let (form, mut missing) = (question.form(), None);
        for (run, view) in [diff.old, diff.new].into_iter().enumerate() {
            let Answer { entries, .. } = question.answer(view, &answers[run]);
            missing = missing.or(entries.as_ref().err().map(|remedy| format!("for {}. {remedy}", view.model.name())));
            for entry in entries.unwrap_or_default() {
                let sums = by_name.entry(names(&entry, view, &answers[run])).or_default();
                let sums = sums[run].get_or_insert_with(|| vec![Some(0); form.columns.len()]);
                for ((sum, cell), Column { measure, .. }) in sums.iter_mut().zip(entry.cells).zip(form.columns) {
                    let cell =
                        cell.map(
                            |value| {
                                if run == 0 && measure.is_time() { diff.rescale(value as i64) as u64 } else { value }
                            },
                        );
                    *sum = measure.join(*sum, cell);
                }
            }
        }
        let mut entries: Vec<_> = by_name.into_iter().collect();
        let main = |cells: &Option<Cells>| cells.as_ref().and_then(|cells| cells[form.order]).unwrap_or(0);
        entries.sort_by_key(|(_, [old, new])| Reverse(main(old).abs_diff(main(new))));
        Self { form, entries, missing }
    }

    /// A column over all entries, in the old run and the new.
    fn overall(&self, column: usize) -> Option<[u64; 2]> {
        let measure = self.form.columns[column].measure;
        let [old, new] = [0, 1].map(|run| {
            let mut cells = self.entries.iter().filter_map(|(_, runs)| Some(runs[run].as_ref()?[column]));
            cells.try_fold(0, |all, cell| measure.join(Some(all), cell))
        });
        Some([old?, new?]).filter(|_| self.missing.is_none())
    }
}

fn names(entry: &Entry, view: &View, answers: &Answers) -> Vec<String> {
    let path = if entry.name.is_none() { entry.trails[0].place.rows(answers) } else { Vec::new() };
    entry.heading().into_iter().chain(path.into_iter().map(|row| view.model.rows[row].placed_name())).collect()
}

impl Measure {
    /// The figure of two entries together.
    fn join(self, a: Option<u64>, b: Option<u64>) -> Option<u64> {
        Some(if matches!(self, Self::Count | Self::Total) { a?.saturating_add(b?) } else { a?.max(b?) })
    }
}
