//! Source files and images in the names of rows. Source files are to C what modules are to Rust.

use super::{Grouping, Model, Row, RowId};
use crate::symbols::{Executable, Symbol, module_path, select};
use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};

/// The name of each symbol's group.
pub(super) fn groups(executable: &Executable, grouping: Grouping) -> Vec<String> {
    let (units, lines) = (LazyCell::new(|| executable.source_files()), LazyCell::new(|| executable.lines().ok()));
    let group = |(index, symbol): (usize, &Symbol)| {
        let mut path = module_path(&symbol.name);
        path.truncate(if grouping == Grouping::Crate { 1 } else { usize::MAX });
        if grouping == Grouping::Image {
            executable.image(executable.locate(symbol.address).map_or(0, |address| address.image)).label().into()
        } else if grouping == Grouping::File {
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

/// `name (image: file)`, with as much of that as there is.
pub(super) fn placed(name: &str, image: Option<&str>, file: Option<&str>) -> String {
    let place: Vec<_> = image.into_iter().chain(file).collect();
    if place.is_empty() { name.into() } else { format!("{name} ({})", place.join(": ")) }
}

/// Gives each function its image, and those that share a name their files.
pub(super) fn tell_apart(executable: &Executable, rows: &mut [Row], ran: impl Iterator<Item = RowId>) {
    for row in rows.iter_mut() {
        row.image = row.address.and_then(|address| Some(executable.locate(address)?.image)).or(row.image);
    }
    by_source(executable, rows, ran);
    by_image(executable, rows);
}

/// The main file's functions keep their plain names, so that they stay the same whatever else is observed.
fn by_image(executable: &Executable, rows: &mut [Row]) {
    if executable.images().count() == 1 {
        return;
    }
    let (mut first_image, mut shared) = (HashMap::new(), HashSet::new());
    for row in rows.iter().filter(|row| row.image.is_some()) {
        if *first_image.entry(&row.name).or_insert(row.image) != row.image {
            shared.insert(row.name.clone());
        }
    }
    for row in rows.iter_mut().filter(|row| shared.contains(&row.name)) {
        row.image_label = row.image.filter(|&image| image > 0).map(|image| executable.image(image).label().into());
    }
}

/// Tells apart the static functions of one image.
fn by_source(executable: &Executable, rows: &mut [Row], ran: impl Iterator<Item = RowId>) {
    let symbols = &executable.symbols;
    let key = |symbol: &Symbol| executable.locate(symbol.address).map(|address| address.image);
    let mut by_name: HashMap<_, Vec<(RowId, usize)>> = HashMap::new();
    for (id, row) in rows.iter().enumerate() {
        // The copies of a Rust function come from one place.
        let index = row.address.and_then(|address| symbols.index_at(address));
        if let Some(index) =
            index.filter(|&index| symbols[index].is_local && !symbols[index].linkage_name.starts_with("_R"))
        {
            by_name.entry((&*symbols[index].name, row.image)).or_default().push((id, index));
        }
    }
    let globals: HashSet<_> = symbols.iter().filter(|it| !it.is_local).map(|it| (&*it.name, key(it))).collect();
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

impl Model {
    /// The file that has a row's code, or else the main one.
    pub fn image_of(&self, row: RowId) -> &Executable {
        self.executable.image(self.rows[self.function_of(row)].image.unwrap_or(0))
    }

    /// A function's address in its own image's file.
    pub fn offset_of(&self, row: RowId) -> Option<u64> {
        self.rows[row].address.map(|word| self.executable.locate(word).map_or(word, |address| address.offset))
    }

    /// The file's name of a row's image.
    pub fn image_name(&self, row: RowId) -> Option<&str> {
        Some(self.executable.image(self.rows[self.function_of(row)].image?).file_name())
    }

    /// What reports call a row's image, unless that is the main file, which may have another name in another run.
    pub fn other_image(&self, row: &Row) -> Option<&str> {
        Some(self.executable.image(row.image.filter(|&image| image > 0)?).label())
    }

    /// The rows that reports label so, or else those of `IMAGE`, `IMAGE:NAME` or `NAME (IMAGE)`.
    pub(super) fn rows_in_image(&self, typed: &str) -> Vec<RowId> {
        let all = || 0..self.rows.len();
        let labelled: Vec<_> = all()
            .filter(|&row| self.rows[row].image_label.is_some() && self.rows[row].placed_name() == typed)
            .collect();
        if !labelled.is_empty() {
            return labelled;
        }
        let bracketed =
            typed.strip_suffix(')').and_then(|rest| rest.rsplit_once(" (")).map(|(name, file)| (file, name));
        let (file, name) = bracketed.or_else(|| typed.split_once(':')).unwrap_or((typed, ""));
        let is_it = |image: &Executable| {
            image.name.strip_suffix(file).is_some_and(|rest| rest.is_empty() || rest.ends_with('/'))
        };
        let images: Vec<bool> = self.executable.images().map(is_it).collect();
        let rows = all().filter(|&row| self.rows[row].image.is_some_and(|image| images[image as usize]));
        if name.is_empty() { rows.collect() } else { select(rows, |row| self.rows[row].names(), name) }
    }
}
