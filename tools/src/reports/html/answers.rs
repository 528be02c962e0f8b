//! The tables on threads, waits, interrupts, locks and stacks, in the form that `web/page/data.js` describes.

use super::data::Rows;
use crate::model::View;
use crate::model::answers::Answers;
use crate::reports::answers::{Answer, Entry, Question};
use crate::symbols::printable;
use serde_json::{Value, json};

/// A table's first entries are all that a page holds.
const MAX_ENTRIES: usize = 1000;

/// A profile that can answer none of the questions gets no tables, so that its page stays plain.
pub fn tables(view: &View, answers: &Answers, rows: &mut Rows) -> Vec<Value> {
    let all = Question::ALL.map(|question| question.answer(view, answers));
    if all.iter().all(|answer| answer.entries.is_err()) {
        return Vec::new();
    }
    let table = |Answer { form, entries, remark }: Answer| {
        let mut remarks: Vec<String> = remark.into_iter().map(Into::into).collect();
        let (missing, mut entries) = (entries.as_ref().err().copied(), entries.unwrap_or_default());
        if entries.len() > MAX_ENTRIES {
            let (count, format) = (entries.len(), form.id);
            remarks.insert(
                0,
                format!("These are the first {MAX_ENTRIES} of {count}; gprof4 --format {format} lists all."),
            );
            entries.truncate(MAX_ENTRIES);
        }
        let columns =
            form.columns.iter().map(|column| json!({"title": column.title, "isTime": column.measure.is_time()}));
        json!({
            "id": form.id,
            "title": form.title,
            "missing": missing,
            "remarks": remarks,
            "heading": form.name.1,
            "columns": columns.collect::<Vec<_>>(),
            "order": form.order,
            "entries": entries.iter().map(|each| entry(each, view, answers, rows)).collect::<Vec<_>>(),
        })
    };
    all.map(table).into()
}

fn entry(entry: &Entry, view: &View, answers: &Answers, rows: &mut Rows) -> Value {
    let paths = entry.trails.iter().filter_map(|trail| {
        let path: Vec<_> = trail.place.rows(answers).into_iter().map(|row| rows.number(view.model, row)).collect();
        let title = match trail.place.omitted(answers) {
            0 => trail.title.clone(),
            omitted => format!("{} (below {omitted} more)", trail.title),
        };
        (!path.is_empty()).then(|| json!({"title": title, "rows": path}))
    });
    json!({"name": entry.name.as_deref().map(printable), "cells": entry.cells, "paths": paths.collect::<Vec<_>>()})
}
