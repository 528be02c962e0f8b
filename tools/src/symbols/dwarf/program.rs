//! A unit's line program, run once.

use super::sections::Bytes;
use crate::symbols::Position;
use gimli::{FileEntry, LineProgramHeader, UnitRef};
use std::ops::Range;
use std::path::Path;

/// The code from this address to that of the next row comes from this line. Zero is no line.
#[derive(Clone, Copy)]
pub(super) struct Row {
    pub address: u64,
    file: u32,
    pub line: u32,
}

/// A unit's files and rows.
#[derive(Default)]
pub(super) struct Program {
    files: Vec<String>,
    /// Each is code with no gap, and ends with a row that has no line. They are in order.
    pub sequences: Vec<Vec<Row>>,
}

impl Program {
    /// A damaged program gives the sequences before the damage.
    pub fn run(unit: UnitRef<Bytes>) -> Self {
        let Some(program) = unit.line_program.clone() else { return Self::default() };
        let (mut rows, mut sequences, mut sequence) = (program.rows(), Vec::new(), Vec::<Row>::new());
        while let Ok(Some((_, row))) = rows.next_row() {
            let line = row.line().filter(|_| !row.end_sequence()).map_or(0, |line| line.get() as u32);
            sequence.pop_if(|last| last.address == row.address());
            sequence.push(Row { address: row.address(), file: row.file_index() as u32, line });
            if row.end_sequence() {
                sequences.extend(Some(std::mem::take(&mut sequence)).filter(|rows| rows.len() > 1));
            }
        }
        sequences.sort_by_key(|rows| rows[0].address);
        let header = rows.header();
        // Before version 5, files are counted from 1.
        let files = (0..=header.file_names().len() as u64).map(|index| path(unit, header, header.file(index)?));
        Self { files: files.map(Option::unwrap_or_default).collect(), sequences }
    }

    /// Its line may be zero.
    pub fn position(&self, file: u32, line: u32) -> Option<Position<'_>> {
        Some(Position { file: self.files.get(file as usize)?, line })
    }

    /// The stretches of code that overlap a range. Their line may be zero.
    pub fn rows(&self, range: Range<u64>) -> impl Iterator<Item = (Range<u64>, Position<'_>)> {
        let first = self.sequences.partition_point(|rows| rows[0].address <= range.start).saturating_sub(1);
        let sequences = self.sequences[first..].iter().take_while(move |rows| rows[0].address < range.end);
        let pairs = sequences.flat_map(move |rows| {
            let first = rows.partition_point(|row| row.address <= range.start).saturating_sub(1);
            rows[first..].windows(2).take_while(move |pair| pair[0].address < range.end)
        });
        pairs.filter_map(|pair| Some((pair[0].address..pair[1].address, self.position(pair[0].file, pair[0].line)?)))
    }
}

/// The code of a sequence.
pub(super) fn extent(rows: &[Row]) -> Range<u64> {
    rows[0].address..rows[rows.len() - 1].address
}

fn path(unit: UnitRef<Bytes>, header: &LineProgramHeader<Bytes>, file: &FileEntry<Bytes>) -> Option<String> {
    // Folder zero is the one that the compiler ran in.
    let folder =
        file.directory(header).filter(|_| file.directory_index() != 0).and_then(|it| unit.attr_string(it).ok());
    let parts = [unit.comp_dir.clone(), folder, Some(unit.attr_string(file.path_name()).ok()?)];
    Some(tidy(parts.into_iter().flatten().fold(String::new(), |path, part| {
        let part = String::from_utf8_lossy(&part);
        let is_whole = part.starts_with(['/', '\\']) || matches!(part.get(1..3), Some(":/" | ":\\"));
        if is_whole || path.is_empty() { part.into() } else { format!("{}/{part}", path.trim_end_matches('/')) }
    })))
}

/// Takes `.` and `..` out, so that a header has one name whatever included it, unless a link then leads elsewhere.
fn tidy(path: String) -> String {
    if !path.contains("/.") {
        return path;
    }
    let mut parts: Vec<&str> = Vec::new();
    for part in path.split('/').filter(|part| *part != ".") {
        if parts.pop_if(|last| part == ".." && !matches!(*last, "" | "..")).is_none() {
            parts.push(part);
        }
    }
    let short = parts.join("/");
    if path.contains("/../") && !Path::new(&short).exists() && Path::new(&path).exists() { path } else { short }
}
