//! The tables other than that of the functions, in the form that `web/page/data.js` describes.

use super::rows::Rows;
use super::scopes::{Kind, Scopes};
use super::trace::Trace;
use crate::model::answers::Answers;
use crate::model::{ImageTotal, ThreadName, View};
use crate::reports::answers::{Answer, Entry, Place, Question};
use crate::reports::units::readable;
use crate::symbols::printable;
use guprof::dump::SpanKind;
use serde::Serialize;
use serde_json::{Value, json};

/// A table's first entries are all that a page holds.
pub const MAX_ENTRIES: usize = 1000;

const UNNAMED: &str = "<unnamed> has the threads with no name, and what each CPU ran before its first switch.";
const TIMED: &str = "These cover the whole run, by the machine's clock, with interrupts and time off the CPU in them.";

#[derive(Clone, Default, Serialize)]
pub struct Table {
    pub id: &'static str,
    pub title: &'static str,
    pub missing: Option<&'static str>,
    pub remarks: Vec<String>,
    pub heading: &'static str,
    pub columns: Vec<Value>,
    pub order: usize,
    pub entries: Vec<Value>,
}

/// Makes the tables of one scope. Every scope of a report has the same ones.
pub struct Tables<'a> {
    pub view: &'a View<'a>,
    pub kind: Kind,
    pub scopes: &'a Scopes,
    pub trace: Option<&'a Trace>,
    pub rows: &'a mut Rows,
    /// That of the whole profile.
    pub coverage: Option<&'a Table>,
}

impl Table {
    /// Says so if it has fewer entries than the `count` that gprof4 lists with these flags.
    pub fn of_all(mut self, count: usize, flags: &str) -> Self {
        if count > self.entries.len() {
            self.remarks.insert(0, format!("These are the first {MAX_ENTRIES} of {count}; gprof4 {flags} lists all."));
        }
        Self { remarks: self.remarks.iter().map(|remark| readable(remark)).collect(), ..self }
    }

    /// Has it say `why` in place of figures that would not be the scope's own, unless it `is_known`.
    pub fn only_if(self, is_known: bool, why: &'static str) -> Self {
        if is_known { self } else { Self { missing: Some(why), remarks: Vec::new(), entries: Vec::new(), ..self } }
    }
}

impl Tables<'_> {
    /// A profile that can answer none of the questions gets no tables for them, so that its page stays plain.
    pub fn all(mut self, answers: &Answers) -> Vec<Table> {
        let model = self.view.model;
        let mut tables = Vec::from(Question::ALL.map(|question| self.table(question, answers, "")));
        if tables.iter().all(|table| table.missing.is_some()) {
            tables.clear();
        } else if self.scopes.has_namesakes {
            let singly = self.table(Question::Threads, &Answers::gather(self.view, true), " --per-thread");
            tables.insert(1, Table { id: "each-thread", title: "Each thread", ..singly });
        }
        // The observer never sees any.
        tables.retain(|table| table.id != "locks" || !model.is_observed());
        if model.has_several_images() {
            tables.insert(0, self.images());
        }
        if model.has_timed_calls() {
            let timed = Table { title: "Latency", missing: None, ..self.table(Question::Latency, answers, "") };
            tables.push(timed.only_if(
                self.kind.has_timed_calls(),
                "Latencies are kept for each CPU, not for a thread or an image.",
            ));
        }
        let is_whole = self.view.cpu.is_none() && !self.view.selection.narrows();
        tables
            .extend(self.coverage.map(|it| it.clone().only_if(is_whole, "Coverage is known only for the whole run.")));
        if !model.devices().is_empty() {
            tables.push(self.devices().only_if(is_whole, "Devices are told apart only for the whole run."));
        }
        tables
    }

    fn images(&mut self) -> Table {
        let (view, totals) = (self.view, self.view.images());
        let entry = |&ImageTotal { image, own, inclusive, calls, ref rows }: &ImageTotal| {
            let ticks: Vec<_> = rows.iter().map(|&row| view.costs[row].own - view.costs[row].aside.own).collect();
            let rows: Vec<_> = rows.iter().map(|&row| self.rows.number(view.model, row)).collect();
            json!({
                "name": printable(view.model.executable.image(image).label()),
                "cells": [own, inclusive, calls, rows.len()],
                "paths": [{"title": "The most self time is in", "rows": rows, "ticks": ticks}],
                "scope": self.scopes.by_image.get(&image),
            })
        };
        let rest = view.work() - totals.iter().map(|total| total.own).sum::<i64>();
        let rest =
            (rest > 0).then(|| format!("The rest of the work, {}, is in no image.", view.model.clock.show(rest)));
        let of_work = |title| json!({"title": title, "isTime": true, "isWork": true});
        let table = Table {
            id: "images",
            title: "Images",
            remarks: ["Inclusive has all that an image called, in any other too.".into()]
                .into_iter()
                .chain(rest)
                .collect(),
            heading: "Image",
            columns: vec![
                of_work("Self"),
                of_work("Inclusive"),
                json!({"title": "Calls"}),
                json!({"title": "Functions"}),
            ],
            entries: totals.iter().take(MAX_ENTRIES).map(entry).collect(),
            ..Table::default()
        };
        table.of_all(totals.len(), "--group image")
    }

    fn devices(&self) -> Table {
        let entry = |(name, count)| json!({"name": printable(name), "cells": [count], "paths": []});
        Table {
            id: "devices",
            title: "Devices",
            heading: "Device",
            columns: vec![json!({"title": "Accesses"})],
            entries: self.view.model.devices().into_iter().map(entry).collect(),
            ..Table::default()
        }
    }

    fn table(&mut self, question: Question, answers: &Answers, flags: &str) -> Table {
        let Answer { form, entries, remark } = question.answer(self.view, answers);
        let (missing, entries) = (entries.as_ref().err().copied(), entries.unwrap_or_default());
        let unnamed = Some(self.view.model.thread_name(0));
        let unnamed = entries.iter().any(|entry| entry.name == unnamed).then_some(UNNAMED);
        let legend = (question == Question::Latency).then_some(TIMED);
        let columns = form.columns.iter().enumerate().map(|(at, column)| {
            json!({
                "title": column.title,
                "isTime": column.measure.is_time(),
                "isWork": column.key == "self",
                "isHidden": !column.is_shown(entries.iter().map(|entry| entry.cells[at])),
            })
        });
        let mut table = Table {
            id: form.id,
            title: form.title,
            missing,
            remarks: legend.into_iter().chain(remark.as_deref()).chain(unnamed).map(Into::into).collect(),
            heading: form.name.1,
            columns: columns.collect(),
            order: form.order,
            entries: entries.iter().take(MAX_ENTRIES).map(|entry| self.entry(entry, question, answers)).collect(),
        };
        for (entry, timed) in table.entries.iter_mut().zip(&answers.timed).filter(|_| question == Question::Latency) {
            entry["row"] = self.rows.number(self.view.model, timed.row).into();
        }
        table.of_all(entries.len(), &format!("--format {}{flags}", form.id))
    }

    fn entry(&mut self, entry: &Entry, question: Question, answers: &Answers) -> Value {
        let paths = entry.trails.iter().filter_map(|trail| {
            let path = trail.place.rows(answers).into_iter().map(|row| self.rows.number(self.view.model, row));
            let (path, title): (Vec<_>, _) = match trail.place.omitted(answers) {
                0 => (path.collect(), trail.title.clone()),
                omitted => (path.collect(), format!("{} (below {omitted} more)", trail.title)),
            };
            let ticks: Vec<_> =
                if let Place::Ran(ran) = &trail.place { ran.iter().map(|it| it.1).collect() } else { Vec::new() };
            (!matches!(trail.place, Place::Function(None)))
                .then(|| json!({"title": readable(&printable(&title)), "rows": path, "ticks": ticks}))
        });
        let paths: Vec<_> = paths.collect();
        let mut value =
            json!({"name": entry.heading().as_deref().map(printable), "cells": entry.cells, "paths": paths});
        if question == Question::Threads && entry.cells[0] == Some(0) {
            // It is what ran outside any thread.
            value["cells"][0] = Value::Null;
        }
        let name = entry.name.clone().unwrap_or_default();
        if matches!(question, Question::Threads | Question::Stacks) {
            let thread = entry.thread.clone().unwrap_or(ThreadName { name: name.clone(), id: None });
            value["scope"] = self.scopes.of_thread(&thread).into();
            value["track"] = self.trace.and_then(|trace| trace.threads.get(&thread).copied()).into();
        }
        let kinds: &[_] = match question {
            Question::Locks => &[("wait", SpanKind::LockWait), ("hold", SpanKind::LockHold)],
            Question::InterruptsOff => &[("time off", SpanKind::InterruptsOff)],
            _ => &[],
        };
        let spans =
            kinds.iter().filter_map(|&(what, kind)| Some((what, self.trace?.spans.get(&(kind, name.clone()))?)));
        value["spans"] = json!(spans.collect::<Vec<_>>());
        value
    }
}
