//! Columns of numbers with a name at the end of each line, and the paragraphs around them.

use crate::symbols::{printable, shorten};
use std::borrow::Cow;
use std::io::{self, Write};

/// A name keeps this many characters, even if its line then wraps.
const LEAST_NAME: usize = 24;

/// Each column is as wide as its widest cell.
pub(super) struct Table<const N: usize> {
    lines: Vec<([String; N], String, String)>,
}

impl<const N: usize> Table<N> {
    /// A table whose columns have headings of two lines. `last` heads the names.
    pub fn new(headings: [(&str, &str); N], last: &str) -> Self {
        let upper = (headings.map(|heading| heading.0.into()), String::new(), String::new());
        let lower = (headings.map(|heading| heading.1.into()), "  ".into(), last.into());
        let has_upper = headings.iter().any(|heading| !heading.0.is_empty());
        Self { lines: has_upper.then_some(upper).into_iter().chain([lower]).collect() }
    }

    /// Adds a line. `lead` stands before the name, and is never shortened.
    pub fn push(&mut self, cells: [String; N], lead: impl Into<String>, name: impl Into<String>) {
        self.lines.push((cells, lead.into(), name.into()));
    }

    pub fn write(&self, out: &mut dyn Write, width: Option<usize>) -> io::Result<()> {
        let widths: [usize; N] =
            std::array::from_fn(|column| self.lines.iter().map(|line| line.0[column].len()).max().unwrap_or(0));
        let mut text = String::new();
        for (cells, lead, name) in &self.lines {
            text.clear();
            for (column, (cell, &width)) in cells.iter().zip(&widths).enumerate() {
                pad(&mut text, cell, width + if column == 0 { 1 } else { 2 });
            }
            text.push(' ');
            text.push_str(lead);
            let name = fit(name, width.map(|width| width.saturating_sub(text.chars().count())));
            text.push_str(&name);
            writeln!(out, "{}", text.trim_end())?;
        }
        Ok(())
    }
}

/// What stands before a name: a sign if a warning is about the row.
pub(super) fn doubt(is_too_small: bool, is_unsure: bool) -> &'static str {
    match (is_too_small, is_unsure) {
        (_, true) => "? ",
        (true, _) => "~ ",
        _ => "  ",
    }
}

/// Appends `cell`, right-aligned.
pub(super) fn pad(text: &mut String, cell: &str, width: usize) {
    text.extend(std::iter::repeat_n(' ', width.saturating_sub(cell.len())));
    text.push_str(cell);
}

/// A name that is safe for a terminal and fits the room that is left on its line.
pub(super) fn fit(name: &str, room: Option<usize>) -> Cow<'_, str> {
    let name = printable(name);
    match room {
        Some(room) if name.len() > room => shorten(&name, room.max(LEAST_NAME)).into_owned().into(),
        _ => name,
    }
}

/// Writes `text` after `label`, on one line unless there is a width to keep to.
pub(super) fn paragraph(out: &mut dyn Write, label: &str, text: &str, width: Option<usize>) -> io::Result<()> {
    let width = width.unwrap_or(usize::MAX);
    let mut line = label.to_owned();
    for word in printable(text).split(' ') {
        if line.len() > label.len() && line.len() + word.len() > width {
            writeln!(out, "{}", line.trim_end())?;
            line = " ".repeat(label.len());
        }
        line += word;
        line.push(' ');
    }
    writeln!(out, "{}", line.trim_end())
}

/// A count, or nothing if it is zero.
pub(super) fn count(calls: u64) -> String {
    if calls == 0 { String::new() } else { calls.to_string() }
}
