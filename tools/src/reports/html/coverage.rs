//! The table of what never ran, by source file.

use super::answers::{MAX_ENTRIES, Table};
use crate::model::Model;
use crate::model::coverage::{File, Share};
use crate::reports::Options;
use crate::reports::coverage::{Chosen, percent};
use crate::symbols::{Lines, printable};
use serde_json::json;
use std::cmp::Reverse;

/// Decoding more functions than this would take longer than all the rest of the page.
const MAX_FUNCTIONS: usize = 20_000;

/// It is `None` if the profile has no coverage of the kernel's own files.
pub fn table(model: &Model, lines: &Lines) -> Option<Table> {
    let titles = ["Lines missed", "Lines", "Functions missed", "Functions", "Directions missed", "Directions"];
    let columns = titles.map(|title| json!({"title": title})).into();
    let table = Table { id: "coverage", title: "Coverage", heading: "File", columns, ..Table::default() };
    if model.executable.symbols.len() > MAX_FUNCTIONS {
        return Some(table.only_if(false, "For so much code, run gprof4 --format coverage."));
    }
    let chosen = Chosen::new(model, lines, &Options::default()).ok()?;
    let (names, folder) = (chosen.names(true), chosen.common_folder());
    let mut files: Vec<_> = chosen.coverage.files.iter().map(|(&path, file)| (path, file, file.shares())).collect();
    files.sort_by_key(|(.., [lines, ..])| Reverse(lines.of - lines.ran));
    let entry = |&(path, file, shares): &(&str, &File, [Share; 3])| {
        let mut unused: Vec<_> = file.functions.iter().filter(|(_, (_, calls))| *calls == 0).collect();
        unused.sort_by_key(|(_, (line, _))| line);
        let unused = unused.into_iter().map(|(name, (line, _))| format!("{}, line {line}", printable(&names[name])));
        json!({
            "name": printable(&path[folder.len()..]),
            "cells": shares.map(|Share { ran, of }| [of - ran, of]).as_flattened(),
            "paths": [],
            "unused": unused.collect::<Vec<_>>(),
        })
    };
    let [lines, ..] = chosen.totals;
    let total = format!("{}% of {} lines ran. A branch has two directions.", percent(lines), lines.of);
    let remarks = [total].into_iter().chain(chosen.warning()).chain(chosen.notes()).collect();
    let entries = files.iter().take(MAX_ENTRIES).map(entry).collect();
    Some(Table { remarks, entries, ..table }.of_all(files.len(), "--format coverage"))
}
