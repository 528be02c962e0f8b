//! Source files in the names of rows. They are to C what modules are to Rust.

use super::{Grouping, Row, RowId};
use crate::symbols::{Executable, module_path};
use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};

/// The name of each symbol's group.
pub(super) fn groups(executable: &Executable, grouping: Grouping) -> Vec<String> {
    let (units, lines) = (LazyCell::new(|| executable.source_files()), LazyCell::new(|| executable.lines().ok()));
    let group = |(index, symbol): (usize, &crate::symbols::Symbol)| {
        let mut path = module_path(&symbol.name);
        path.truncate(if grouping == Grouping::Crate { 1 } else { usize::MAX });
        if grouping == Grouping::File {
            let declared = || Some(lines.as_ref()?.outermost_at(symbol.address)?.file.into());
            units[index].clone().or_else(declared).unwrap_or_else(|| "<no file>".into())
        } else if path.is_empty() {
            units[index].clone().unwrap_or_else(|| "<no module>".into())
        } else {
            path.join("::")
        }
    };
    executable.symbols.iter().enumerate().map(group).collect()
}

/// Gives the functions that share a name their files, as static functions in C need.
pub(super) fn tell_apart(executable: &Executable, rows: &mut [Row], ran: impl Iterator<Item = RowId>) {
    let symbols = &executable.symbols;
    let mut by_name: HashMap<&str, Vec<(RowId, usize)>> = HashMap::new();
    for (id, row) in rows.iter().enumerate() {
        // The copies of a Rust function come from one place.
        let index = row.address.and_then(|address| symbols.index_at(address));
        if let Some(index) =
            index.filter(|&index| symbols[index].is_local && !symbols[index].linkage_name.starts_with("_R"))
        {
            by_name.entry(&symbols[index].name).or_default().push((id, index));
        }
    }
    let globals: HashSet<&str> = symbols.iter().filter(|symbol| !symbol.is_local).map(|symbol| &*symbol.name).collect();
    by_name.retain(|name, namesakes| namesakes.len() > 1 || globals.contains(name));
    if by_name.is_empty() {
        return;
    }
    let mut has_run = vec![false; rows.len()];
    ran.for_each(|row| has_run[row] = true);
    let units = LazyCell::new(|| executable.source_files());
    for namesakes in by_name.into_values() {
        let listed =
            |index: usize| symbols[index].file.as_deref().filter(|file| file.contains('.') && !file.contains("-cgu."));
        // The symbol table has no folders, but the debug information takes long to read.
        let mut seen = HashSet::new();
        let is_enough = namesakes.iter().all(|&(row, index)| !has_run[row] || seen.insert(listed(index)));
        for (row, index) in namesakes {
            rows[row].file = if is_enough { listed(index).map(Into::into) } else { units[index].clone() };
        }
    }
}
