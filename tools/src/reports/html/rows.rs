//! The names that the page shows, in the form that `web/page/data.js` describes.

use crate::model::answers::RUNNABLE;
use crate::model::{Model, RowId, RowKind};
use crate::reports::labels::{RUNNABLE_NAME, crate_of, image_of, short_name};
use crate::symbols::printable;
use serde::Serialize;
use std::collections::HashMap;

/// The rows that the page needs, which may be few of the kernel's, numbered in order of first use.
#[derive(Default, Serialize)]
pub struct Rows {
    name: Vec<String>,
    label: Vec<String>,
    group: Vec<String>,
    image: Vec<String>,
    kind: Vec<&'static str>,
    #[serde(skip)]
    numbers: HashMap<RowId, i64>,
}

impl Rows {
    /// The page's number for a row of the model.
    pub fn number(&mut self, model: &Model, id: RowId) -> i64 {
        if let Some(&number) = self.numbers.get(&id) {
            return number;
        }
        let number = if id == RUNNABLE {
            self.add_named(RUNNABLE_NAME, RUNNABLE_NAME, "wait")
        } else {
            let row = &model.rows[id];
            let kind = match row.kind {
                RowKind::Function | RowKind::Group | RowKind::Mark(_) => "code",
                RowKind::Interrupt(_) => "interrupt",
                RowKind::Idle => "idle",
                RowKind::User | RowKind::Other => "other",
            };
            let image = if row.kind == RowKind::Group { "" } else { image_of(model, row) };
            self.add([&row.label(), &short_name(row), &crate_of(model, row), image], kind)
        };
        *self.numbers.entry(id).or_insert(number)
    }

    /// Adds a row that the model has not.
    pub fn add_named(&mut self, name: &str, label: &str, kind: &'static str) -> i64 {
        self.add([name, label, "", ""], kind)
    }

    fn add(&mut self, texts: [&str; 4], kind: &'static str) -> i64 {
        for (column, text) in [&mut self.name, &mut self.label, &mut self.group, &mut self.image].into_iter().zip(texts)
        {
            column.push(printable(text).into());
        }
        self.kind.push(kind);
        self.kind.len() as i64 - 1
    }
}
