//! From what a user types to rows.

use super::{Model, RowId, RowKind};
use crate::symbols::select;
use anyhow::{Result, ensure};
use std::collections::BTreeSet;

impl Model {
    /// The rows that [`select`] finds for this name or, failing that, those of `FILE`, `FILE:NAME` or `FILE:LINE`,
    /// where the file may be an image too. No match is an error.
    pub fn rows_named(&self, name: &str) -> Result<Vec<RowId>> {
        let mut found = select(0..self.rows.len(), |row| self.rows[row].names(), name);
        let traps = || (0..self.rows.len()).filter(|&row| matches!(self.rows[row].kind, RowKind::Interrupt(_)));
        // A trap's entry stands for all its causes, and a cause for all its entries.
        let (entry, cause) = (format!("{name} ("), format!(" ({name})"));
        found.extend(traps().filter(|&row| self.rows[row].name.starts_with(&entry)));
        if found.is_empty() {
            found.extend(traps().filter(|&row| self.rows[row].name.ends_with(&cause)));
        }
        if found.is_empty() {
            found = self.rows_in_image(name);
        }
        if found.is_empty() {
            found = self.rows_in_file(name);
        }
        ensure!(
            !found.is_empty(),
            "no function or source file of {} is named `{name}`; an inlined function has no row, and -z lists every name",
            self.executable.name
        );
        Ok(found)
    }

    /// GNU gprof's ways to name a function, and the label of one that shares its name.
    fn rows_in_file(&self, typed: &str) -> Vec<RowId> {
        let labelled = typed.strip_suffix(')').and_then(|rest| rest.rsplit_once(" (")).map(|(name, file)| (file, name));
        let (file, name) = labelled.or_else(|| typed.split_once(':')).unwrap_or((typed, ""));
        if file.is_empty() {
            return select(0..self.rows.len(), |row| self.rows[row].names(), name);
        }
        let file = file.trim_start_matches("./");
        let is_file = |path: &str| path.strip_suffix(file).is_some_and(|rest| rest.is_empty() || rest.ends_with('/'));
        let (units, lines) = (self.executable.source_files(), self.executable.lines().ok());
        let line: Option<u32> = name.parse().ok();
        let is_there = |&index: &usize| {
            let symbol = &self.executable.symbols[index];
            let position = |address| lines.as_ref()?.outermost_at(address).filter(|position| is_file(position.file));
            match line {
                None => units[index].as_deref().is_some_and(is_file) || position(symbol.address).is_some(),
                Some(line) => {
                    let code = symbol.address..symbol.address.saturating_add(symbol.size);
                    position(symbol.address).is_some()
                        && code.filter_map(position).any(|position| position.line == line)
                }
            }
        };
        let rows: BTreeSet<RowId> = (0..units.len()).filter(is_there).map(|index| self.symbol_rows[index]).collect();
        if name.is_empty() || line.is_some() {
            return rows.into_iter().collect();
        }
        select(rows.iter().copied(), |row| self.rows[row].names(), name)
    }
}
