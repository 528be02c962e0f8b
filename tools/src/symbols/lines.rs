//! Source positions, from the DWARF or the PDB of each image.

use guprof::dump::Address;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

/// A line of source code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Position<'a> {
    /// The path that the compiler recorded.
    pub file: &'a str,
    /// Counted from 1.
    pub line: u32,
}

/// A function that an instruction lies in, be it compiled or inlined.
#[derive(Clone, Copy, Debug)]
pub struct Frame<'a> {
    /// Its name as linked.
    pub name: Option<&'a str>,
    /// The line of its own that led to the instruction.
    pub position: Option<Position<'a>>,
    /// That line's file, which may be known where the line is not.
    pub file: Option<&'a str>,
    /// Tells this copy of it from all others in its image. Assembly has `None`.
    pub copy: Option<u64>,
}

/// One file's debug information. Addresses are the file's own.
pub(super) trait Table: Send + Sync {
    /// The stretches of code that overlap a range, in order, each with the line that it was compiled from.
    fn rows(&self, range: Range<u64>) -> Vec<(Range<u64>, Position<'_>)>;

    /// See [`Lines::frames`].
    fn frames(&self, address: u64) -> Vec<Frame<'_>>;

    /// What the compiled function that holds an address calls itself.
    fn function_name(&self, _address: u64) -> Option<String> {
        None
    }

    /// The source file that was compiled to make an instruction.
    fn unit_name(&self, _address: u64) -> Option<String> {
        None
    }

    /// See [`Lines::missing_file`].
    fn missing_file(&self, _address: u64) -> Option<&str> {
        None
    }
}

/// Finds the source position of link-time addresses, which with several images are [`Address`] words.
pub struct Lines(pub(super) Vec<Option<Arc<dyn Table>>>);

impl Lines {
    /// Whether no image has a line table.
    pub fn is_empty(&self) -> bool {
        self.0.iter().all(Option::is_none)
    }

    fn table(&self, word: u64) -> Option<(&dyn Table, u64)> {
        let Address { image, offset } = super::images::address(word, self.0.len())?;
        Some((self.0[image as usize].as_deref()?, offset))
    }

    /// The stretches of code within a range of one image, in order, each with the line that it was compiled from.
    pub fn rows(&self, range: Range<u64>) -> Vec<(Range<u64>, Position<'_>)> {
        let Some((table, start)) = self.table(range.start) else { return Vec::new() };
        let end = start.saturating_add(range.end.saturating_sub(range.start));
        let word = |offset: u64| range.start + (offset.clamp(start, end) - start);
        table
            .rows(start..end)
            .into_iter()
            .map(|(code, position)| (word(code.start)..word(code.end), position))
            .collect()
    }

    /// The stretches of [`Self::rows`] that do not begin before the range. Each begins with an instruction.
    pub fn rows_starting_in(&self, range: Range<u64>) -> Vec<Range<u64>> {
        let first = self.table(range.start).and_then(|(table, at)| {
            table.rows(at..at.saturating_add(1)).first().map(|(code, _)| usize::from(code.start < at))
        });
        self.rows(range).into_iter().skip(first.unwrap_or(0)).map(|(code, _)| code).collect()
    }

    /// The line that this instruction was compiled from, which may be that of an inlined function.
    pub fn at(&self, address: u64) -> Option<Position<'_>> {
        Some(self.rows(address..address.checked_add(1)?).first()?.1)
    }

    /// The line, in the compiled function's own source, that led to this instruction.
    pub fn outermost_at(&self, address: u64) -> Option<Position<'_>> {
        self.frames(address).last()?.position
    }

    /// The functions that this instruction lies in: first the innermost of those that were inlined, and last the
    /// compiled one.
    pub fn frames(&self, address: u64) -> Vec<Frame<'_>> {
        self.table(address).map_or(Vec::new(), |(table, offset)| table.frames(offset))
    }

    /// The `.dwo` file that alone tells what was inlined here, if it is gone or of another build.
    pub fn missing_file(&self, address: u64) -> Option<&str> {
        self.table(address).and_then(|(table, offset)| table.missing_file(offset))
    }

    pub(super) fn function_name(&self, address: u64) -> Option<String> {
        self.table(address).and_then(|(table, offset)| table.function_name(offset))
    }

    pub(super) fn unit_name(&self, address: u64) -> Option<String> {
        let name = self.table(address).and_then(|(table, offset)| table.unit_name(offset))?;
        // With link-time optimisation, gcc's units are no files.
        if name == "<artificial>" { Some(self.outermost_at(address)?.file.into()) } else { Some(name) }
    }

    /// The line with the most bytes of code in a range.
    pub fn mostly(&self, range: Range<u64>) -> Option<Position<'_>> {
        let mut bytes = BTreeMap::new();
        for (code, position) in self.rows(range) {
            *bytes.entry(position).or_insert(0) += code.end - code.start;
        }
        bytes.into_iter().max_by_key(|&(_, bytes)| bytes).map(|(position, _)| position)
    }
}
