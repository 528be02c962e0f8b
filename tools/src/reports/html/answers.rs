//! The tables other than that of the functions, in the form that `web/page/data.js` describes.

use super::rows::Rows;
use super::scopes::Scopes;
use super::trace::Trace;
use crate::model::answers::Answers;
use crate::model::{ThreadName, View};
use crate::reports::answers::{Answer, Entry, Place, Question};
use crate::reports::units::readable;
use crate::symbols::printable;
use guprof::dump::SpanKind;
use serde::Serialize;
use serde_json::{Value, json};

/// A table's first entries are all that a page holds.
pub const MAX_ENTRIES: usize = 1000;

const UNNAMED: &str = "<unnamed> has the threads with no name, and what each CPU ran before its first switch.";

#[derive(Serialize)]
pub struct Table {
    pub id: &'static str,
    pub title: &'static str,
    pub missing: Option<String>,
    pub remarks: Vec<String>,
    pub heading: &'static str,
    pub columns: Vec<Value>,
    pub order: usize,
    pub entries: Vec<Value>,
}

/// Makes the tables on threads, waits, interrupts, locks and stacks.
pub struct Tables<'a> {
    pub view: &'a View<'a>,
    pub scopes: &'a Scopes,
    pub trace: Option<&'a Trace>,
    pub rows: &'a mut Rows,
}

impl Table {
    /// Says so if it has fewer entries than the `count` that gprof4 lists with these flags.
    pub fn of_all(mut self, count: usize, flags: &str) -> Self {
        if count > self.entries.len() {
            self.remarks.insert(0, format!("These are the first {MAX_ENTRIES} of {count}; gprof4 {flags} lists all."));
        }
        Self { remarks: self.remarks.iter().map(|remark| readable(remark)).collect(), ..self }
    }
}

impl Tables<'_> {
    /// A profile that can answer none of the questions gets no tables for them, so that its page stays plain.
    pub fn all(mut self, answers: &Answers) -> Vec<Table> {
        let mut tables = Vec::from(Question::ALL.map(|question| self.table(question, answers, "")));
        if tables.iter().all(|table| table.missing.is_some()) {
            tables.clear();
        } else if self.view.model.has_single_threads() {
            let singly = self.table(Question::Threads, &Answers::gather(self.view, true), " --per-thread");
            tables.insert(1, Table { id: "each-thread", title: "Each thread", ..singly });
        }
        tables
    }

    fn table(&mut self, question: Question, answers: &Answers, flags: &str) -> Table {
        let Answer { form, entries, remark } = question.answer(self.view, answers);
        let (missing, entries) = (entries.as_ref().err().copied(), entries.unwrap_or_default());
        let unnamed = Some(self.view.model.thread_name(0));
        let unnamed = entries.iter().any(|entry| entry.name == unnamed).then_some(UNNAMED);
        let columns = form.columns.iter().enumerate().map(|(at, column)| {
            let is_shown = column.is_shown(entries.iter().map(|entry| entry.cells[at]));
            json!({"title": column.title, "isTime": column.measure.is_time(), "isHidden": !is_shown})
        });
        let table = Table {
            id: form.id,
            title: form.title,
            missing: missing.map(Into::into),
            remarks: remark.as_deref().into_iter().chain(unnamed).map(Into::into).collect(),
            heading: form.name.1,
            columns: columns.collect(),
            order: form.order,
            entries: entries.iter().take(MAX_ENTRIES).map(|entry| self.entry(entry, question, answers)).collect(),
        };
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
            Question::InterruptsOff => &[("time with them off", SpanKind::InterruptsOff)],
            _ => &[],
        };
        let spans =
            kinds.iter().filter_map(|&(what, kind)| Some((what, self.trace?.spans.get(&(kind, name.clone()))?)));
        value["spans"] = json!(spans.collect::<Vec<_>>());
        value
    }
}
