//! Source positions from DWARF.

use super::binary;
use anyhow::Result;
use gimli::{EndianRcSlice, LittleEndian};
use object::{Object, ObjectSection};
use std::ops::Range;
use std::rc::Rc;

/// A line of source code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Position<'a> {
    /// The path that the compiler recorded.
    pub file: &'a str,
    /// Counted from 1.
    pub line: u32,
}

/// Finds the source position of link-time addresses.
pub struct Lines(Option<addr2line::Context<EndianRcSlice<LittleEndian>>>);

impl Lines {
    pub(super) fn new(image: &[u8]) -> Result<Self> {
        let Some(file) =
            binary::parse(image).ok().map(|it| it.file).filter(|file| file.section_by_name(".debug_line").is_some())
        else {
            return Ok(Self(None));
        };
        let dwarf = gimli::Dwarf::load(|id| -> object::Result<_> {
            let data = file.section_by_name(id.name()).map(|section| section.uncompressed_data()).transpose()?;
            Ok(EndianRcSlice::new(Rc::from(&*data.unwrap_or_default()), LittleEndian))
        })?;
        Ok(Self(Some(addr2line::Context::from_dwarf(dwarf)?)))
    }

    /// Whether the file has no line table at all.
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// The line that this instruction was compiled from, which may be that of an inlined function.
    pub fn at(&self, address: u64) -> Option<Position<'_>> {
        position(self.0.as_ref()?.find_location(address).ok()??)
    }

    /// The line, in the compiled function's own source, that led to this instruction.
    pub fn outermost_at(&self, address: u64) -> Option<Position<'_>> {
        let mut frames = self.0.as_ref()?.find_frames(address).skip_all_loads().ok()?;
        std::iter::from_fn(|| frames.next().ok()?).last()?.location.and_then(position)
    }

    /// The functions that this instruction lies in, each with its name as linked and its line. The first is the
    /// innermost of those that were inlined, and the last is the compiled one.
    pub fn frames(&self, address: u64) -> Vec<(Option<String>, Option<Position<'_>>)> {
        let Some(mut frames) = self.0.as_ref().and_then(|lines| lines.find_frames(address).skip_all_loads().ok())
        else {
            return Vec::new();
        };
        let name = |function: addr2line::FunctionName<_>| Some(function.raw_name().ok()?.into_owned());
        let frames = std::iter::from_fn(|| frames.next().ok()?);
        frames.map(|frame| (frame.function.and_then(name), frame.location.and_then(position))).collect()
    }

    /// What the compiled function that holds this address calls itself.
    pub(super) fn function_name(&self, address: u64) -> Option<String> {
        let unit = self.0.as_ref()?.find_dwarf_and_unit(address).skip_all_loads()?;
        let mut frames = self.0.as_ref()?.find_frames(address).skip_all_loads().ok()?;
        let function = unit.entry(std::iter::from_fn(|| frames.next().ok()?).last()?.dw_die_offset?).ok()?;
        let name = unit.attr_string(function.attr_value(gimli::DW_AT_name).ok()??).ok()?;
        Some(String::from_utf8_lossy(&name).into())
    }

    /// The source file that was compiled to make this instruction.
    pub(super) fn unit_name(&self, address: u64) -> Option<String> {
        let unit = self.0.as_ref()?.find_dwarf_and_unit(address).skip_all_loads()?;
        let name = String::from_utf8_lossy(unit.name.as_ref()?);
        // With link-time optimisation, gcc's units are no files.
        if name == "<artificial>" { Some(self.outermost_at(address)?.file.into()) } else { Some(name.into()) }
    }

    /// The line with the most bytes of code in a range.
    pub fn mostly(&self, range: Range<u64>) -> Option<Position<'_>> {
        let mut bytes = std::collections::BTreeMap::new();
        for (start, len, location) in self.0.as_ref()?.find_location_range(range.start, range.end).ok()? {
            if let Some(position) = position(location) {
                let overlap = start.saturating_add(len).min(range.end).saturating_sub(start.max(range.start));
                *bytes.entry(position).or_insert(0) += overlap;
            }
        }
        bytes.into_iter().max_by_key(|&(_, bytes)| bytes).map(|(position, _)| position)
    }
}

fn position(location: addr2line::Location<'_>) -> Option<Position<'_>> {
    Some(Position { file: location.file?, line: location.line? })
}
