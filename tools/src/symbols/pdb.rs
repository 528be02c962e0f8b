//! Functions and lines from the PDB of a PE file, as Rust's and clang's UEFI targets make.

use super::binary::Binary;
use super::instructions::Text;
use super::lines::{Frame, Position, Table};
use super::table::Entry;
use anyhow::{Result, ensure};
use object::{Object, ObjectSection};
use pdb_addr2line::{Context, ContextPdbData, TypeFormatterFlags, pdb::PDB};
use std::collections::HashMap;
use std::fs::File;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Range;
use std::path::Path;

/// Does some work with the PDB at `path`, which must be that of this file.
fn with_context<T>(binary: &Binary, path: &Path, work: impl FnOnce(&Context) -> T) -> Result<T> {
    let mut pdb = PDB::open(File::open(path)?)?;
    let guid = pdb.pdb_information()?.guid.to_bytes_le();
    ensure!(binary.file.pdb_info()?.is_some_and(|own| own.guid() == guid), "it is of another build");
    let data = ContextPdbData::try_from_pdb(pdb)?;
    let flags = TypeFormatterFlags::default() | TypeFormatterFlags::NO_ARGUMENTS;
    Ok(work(&data.make_context_with_formatter_flags(flags)?))
}

pub(super) fn functions(binary: &Binary, path: &Path) -> Result<Vec<Entry>> {
    let base = binary.file.relative_address_base();
    let entry = |function: pdb_addr2line::Function| {
        let address = base.checked_add(function.start_rva.into())?;
        let (section, start, _) =
            binary.code().find(|(section, start, _)| address.wrapping_sub(*start) < section.size())?;
        let limit = start.saturating_add(section.size());
        let end = function.end_rva.map_or(limit, |end| base.saturating_add(end.into()));
        Some(Entry { limit, ..Entry::function(function.name?, address..end) })
    };
    with_context(binary, path, |context| context.functions().filter_map(entry).collect())
}

/// A frame, whose name and file are indexes of texts.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Place {
    name: usize,
    file: usize,
    line: u32,
    copy: u64,
}

/// The frames of every instruction. The crate only answers for one address at a time, and borrows from its file.
#[derive(Default)]
pub(super) struct Pdb {
    texts: Vec<String>,
    /// In order.
    rows: Vec<(Range<u64>, Vec<Place>)>,
}

impl Pdb {
    pub fn new(binary: &Binary, path: &Path, text: &Text) -> Result<Self> {
        let (mut table, mut numbers) = (Self::default(), HashMap::new());
        let mut number = |text: &str| {
            let next = numbers.len();
            numbers.get(text).copied().unwrap_or_else(|| *numbers.entry(text.to_owned()).or_insert(next))
        };
        let (base, mut code) = (binary.file.relative_address_base(), functions(binary, path)?);
        code.sort_by_key(|function| function.address);
        with_context(binary, path, |context| {
            for instruction in code.iter().flat_map(|it| text.instructions(it.address..it.address + it.size)) {
                let Ok(Some(found)) = context.find_frames((instruction.pc - base) as u32) else { continue };
                let mut outer = (u64::from(found.start_rva), 0);
                let place = |frame: &pdb_addr2line::Frame| {
                    let texts = [frame.function.as_deref(), frame.file.as_deref()].map(Option::unwrap_or_default);
                    let ([name, file], line) = (texts.map(&mut number), frame.line.filter(|_| frame.file.is_some()));
                    // The lines that it was inlined at are all that tells one copy from another.
                    outer = (BuildHasherDefault::<DefaultHasher>::new().hash_one((outer, name)), line.unwrap_or(0));
                    Place { name, file, line: outer.1, copy: outer.0 }
                };
                let mut frames: Vec<_> = found.frames.iter().rev().map(place).collect();
                frames.reverse();
                let end = instruction.pc.saturating_add(instruction.bytes.len() as u64);
                match table.rows.last_mut() {
                    Some((code, _)) if code.end > instruction.pc => {}
                    Some((code, last)) if code.end == instruction.pc && *last == frames => code.end = end,
                    _ => table.rows.push((instruction.pc..end, frames)),
                }
            }
        })?;
        table.texts = vec![String::new(); numbers.len()];
        numbers.into_iter().for_each(|(text, number)| table.texts[number] = text);
        Ok(table)
    }

    fn position(&self, &Place { file, line, .. }: &Place) -> Option<Position<'_>> {
        (line != 0).then(|| Position { file: &self.texts[file], line })
    }
}

impl Table for Pdb {
    fn rows(&self, range: Range<u64>) -> Vec<(Range<u64>, Position<'_>)> {
        let later = &self.rows[self.rows.partition_point(|row| row.0.end <= range.start)..];
        let rows = later.iter().take_while(|row| row.0.start < range.end);
        rows.filter_map(|(code, frames)| Some((code.clone(), self.position(frames.first()?)?))).collect()
    }

    fn frames(&self, address: u64) -> Vec<Frame<'_>> {
        let row = self.rows.get(self.rows.partition_point(|row| row.0.end <= address));
        let frames = row.filter(|row| row.0.contains(&address)).map_or(&[][..], |row| &row.1);
        let text = |index: usize| Some(&*self.texts[index]).filter(|text| !text.is_empty());
        let frame = |it: &Place| Frame {
            name: text(it.name),
            position: self.position(it),
            file: text(it.file),
            copy: Some(it.copy),
        };
        frames.iter().map(frame).collect()
    }
}
