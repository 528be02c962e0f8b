//! The tables other than that of the functions, in the form that `web/page/data.js` describes.

use super::rows::Rows;
use super::scopes::Scopes;
use super::trace::Trace;
use crate::model::answers::Answers;
use crate::model::{ThreadName, View};
use crate::reports::answers::{Answer, Entry, Question};
use crate::reports::units::readable;
use crate::symbols::printable;
use guprof::dump::SpanKind;
use serde_json::{Value, json};

/// A table's first entries are all that a page holds.
const MAX_ENTRIES: usize = 1000;

const UNNAMED: &str = "<unnamed> has the threads with no name, and what each CPU ran before its first switch.";

pub struct Tables<'a> {
    pub view: &'a View<'a>,
    pub scopes: &'a Scopes,
    pub trace: Option<&'a Trace>,
    pub rows: &'a mut Rows,
}

impl Tables<'_> {
    /// A profile that can answer none of the questions gets no tables for them, so that its page stays plain.
    pub fn all(mut self, answers: &Answers) -> Vec<Value> {
        let mut tables = Vec::from(Question::ALL.map(|question| self.table(question, answers, "")));
        if tables.iter().all(|table| !table["missing"].is_null()) {
            tables.clear();
        } else if self.view.model.has_single_threads() {
            let mut singly = self.table(Question::Threads, &Answers::gather(self.view, true), " --per-thread");
            (singly["id"], singly["title"]) = ("each-thread".into(), "Each thread".into());
            tables.insert(1, singly);
        }
        tables
    }

    fn table(&mut self, question: Question, answers: &Answers, flags: &str) -> Value {
        let Answer { form, entries, remark } = question.answer(self.view, answers);
        let (missing, entries) = (entries.as_ref().err().copied(), entries.unwrap_or_default());
        let (count, format) = (entries.len(), form.id);
        let cut = format!("These are the first {MAX_ENTRIES} of {count}; gprof4 --format {format}{flags} lists all.");
        let remarks = (count > MAX_ENTRIES).then_some(cut.as_str()).into_iter().chain(remark.as_deref());
        let is_unnamed = |entry: &Entry| entry.name.as_deref() == Some(&self.view.model.thread_name(0));
        let remarks = remarks.chain(entries.iter().any(is_unnamed).then_some(UNNAMED));
        let columns =
            form.columns.iter().map(|column| json!({"title": column.title, "isTime": column.measure.is_time()}));
        let entries = entries.iter().take(MAX_ENTRIES).map(|entry| self.entry(entry, question, answers));
        json!({
            "id": form.id,
            "title": form.title,
            "missing": missing,
            "remarks": remarks.map(readable).collect::<Vec<_>>(),
            "heading": form.name.1,
            "columns": columns.collect::<Vec<_>>(),
            "order": form.order,
            "entries": entries.collect::<Vec<_>>(),
        })
    }

    fn entry(&mut self, entry: &Entry, question: Question, answers: &Answers) -> Value {
        let paths = entry.trails.iter().filter_map(|trail| {
            let path = trail.place.rows(answers).into_iter().map(|row| self.rows.number(self.view.model, row));
            let (path, title): (Vec<_>, _) = match trail.place.omitted(answers) {
                0 => (path.collect(), trail.title.clone()),
                omitted => (path.collect(), format!("{} (below {omitted} more)", trail.title)),
            };
            (!path.is_empty()).then(|| json!({"title": readable(&printable(&title)), "rows": path}))
        });
        let paths: Vec<_> = paths.collect();
        let mut value =
            json!({"name": entry.heading().as_deref().map(printable), "cells": entry.cells, "paths": paths});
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
