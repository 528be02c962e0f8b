//! Lines and inlined functions from DWARF. A unit is read when an address first falls in it.
//!
//! A linker leaves what describes discarded code in place, with the address zero. Firmware and small programs have
//! real code there too, so the symbols decide which description is of that. This is why addr2line does not serve.

mod program;
mod scopes;
mod sections;

use super::binary::Binary;
use super::futures::{BODY, function_of_body};
use super::lines::{Frame, Position, Table};
use super::{Symbol, source_name};
use anyhow::Result;
use gimli::{AttributeValue, DwAt, UnitOffset, UnitRef};
use program::{Program, extent};
use scopes::Scopes;
use sections::{Bytes, Split, Whole};
use std::cell::LazyCell;
use std::ops::Range;
use std::path::Path;
use std::sync::OnceLock;

/// How many entries a name is sought in, each of which refers to the next.
const MOST_REFERENCES: usize = 16;

pub(super) struct Dwarf {
    sections: gimli::Dwarf<Bytes>,
    split: Split,
    /// In the file's order.
    units: Vec<Unit>,
    /// The code of each unit, in order of address.
    ranges: Vec<(Range<u64>, usize)>,
    zero: Option<Zero>,
}

/// What really is at address zero.
#[derive(Clone, Copy)]
struct Zero {
    unit: usize,
    /// Assembly may have no entry for it.
    function: Option<UnitOffset>,
    end: u64,
}

struct Unit {
    unit: gimli::Unit<Bytes>,
    whole: OnceLock<Whole>,
    program: OnceLock<Program>,
    scopes: OnceLock<Scopes>,
}

impl Dwarf {
    /// `first` is the function with the lowest address.
    pub fn new(binary: &Binary, path: &Path, first: Option<&Symbol>) -> Result<Self> {
        let sections = gimli::Dwarf::load(|id| sections::section(binary, Some(id.name())))?;
        let (mut headers, mut units, mut ranges) = (sections.units(), Vec::new(), Vec::new());
        while let Some(header) = headers.next()? {
            let is_type = matches!(header.type_(), gimli::UnitType::Type { .. });
            let Some(unit) = sections.unit(header).ok().filter(|_| !is_type) else { continue };
            let (mut list, count) = (sections.unit_ranges(&unit).ok(), ranges.len());
            let stated = std::iter::from_fn(|| list.as_mut()?.next().ok()?);
            ranges.extend(stated.map(|range| (range.begin..range.end, units.len())));
            let extents = LazyCell::new(|| {
                Program::run(unit.unit_ref(&sections)).sequences.iter().map(|rows| extent(rows)).collect::<Vec<_>>()
            });
            if ranges.len() == count {
                ranges.extend(extents.iter().map(|extent| (extent.clone(), units.len())));
            }
            // Assembly at zero may begin with data, such as a table of vectors.
            let start = first.map_or(0, |first| first.address);
            for (range, _) in &mut ranges[count..] {
                if range.start == 0 && (1..range.end).contains(&start) && extents.contains(&(start..range.end)) {
                    range.start = start;
                }
            }
            units.push(Unit { unit, whole: OnceLock::new(), program: OnceLock::new(), scopes: OnceLock::new() });
        }
        ranges.retain(|(range, _)| !range.is_empty());
        ranges.sort_by_key(|(range, unit)| (range.start, *unit));
        let at_zero: Vec<_> = ranges.extract_if(.., |(range, _)| range.start == 0).collect();
        let mut dwarf = Self { sections, split: Split::new(path), units, ranges, zero: None };
        dwarf.zero = first.filter(|first| first.address == 0).and_then(|first| dwarf.find_zero(first, &at_zero));
        dwarf.ranges.splice(..0, dwarf.zero.map(|zero| (0..zero.end, zero.unit)));
        Ok(dwarf)
    }

    /// The function of this symbol's name, or else assembly, that is nearest to it in size.
    fn find_zero(&self, first: &Symbol, candidates: &[(Range<u64>, usize)]) -> Option<Zero> {
        let names = || [&first.linkage_name].into_iter().chain(&first.aliases).map(|name| source_name(name));
        let mut found = Vec::new();
        for own in candidates.chunk_by(|a, b| a.1 == b.1) {
            let (unit, ends) = (own[0].1, || own.iter().map(|(range, _)| range.end));
            let functions = Scopes::read(self.whole(unit), None).at_zero;
            for &(entry, end) in &functions {
                // gcc's name for a static function of C++ is the bare one.
                let is_it = |name: String| names().any(|own| own == name) || super::is_called(&first.name, &name);
                if self.name(self.whole(unit), entry).is_some_and(is_it) {
                    // Its section may hold more functions.
                    let is_another = |other: &u64| functions.iter().any(|function| function.1 == *other);
                    let section = ends().filter(|other| *other == end || *other > end && !is_another(other)).min();
                    let zero = Zero { unit, function: Some(entry), end: section.unwrap_or(end) };
                    found.push(((false, end.abs_diff(first.size)), zero));
                }
            }
            let language = self
                .whole(unit)
                .entries()
                .next_dfs()
                .ok()
                .flatten()
                .and_then(|(_, root)| root.attr_value(gimli::DW_AT_language).ok()?);
            if matches!(language, Some(AttributeValue::Language(gimli::DW_LANG_Mips_Assembler))) {
                found.extend(ends().map(|end| ((true, end.abs_diff(first.size)), Zero { unit, function: None, end })));
            }
        }
        found.into_iter().min_by_key(|found| found.0).map(|found| found.1)
    }

    /// The units with code in a range.
    fn units_in(&self, range: Range<u64>) -> impl Iterator<Item = (Range<u64>, usize)> {
        let first = self.ranges.partition_point(|(own, _)| own.start <= range.start).saturating_sub(1);
        let near = self.ranges[first..].iter().take_while(move |(own, _)| own.start < range.end);
        let shared = near.map(move |(own, unit)| (own.start.max(range.start)..own.end.min(range.end), *unit));
        shared.filter(|(shared, _)| !shared.is_empty())
    }

    fn unit_at(&self, address: u64) -> Option<usize> {
        Some(self.units_in(address..address.checked_add(1)?).next()?.1)
    }

    fn split_off(&self, index: usize) -> Option<&Whole> {
        let Unit { unit, whole, .. } = &self.units[index];
        unit.dwo_id.map(|_| whole.get_or_init(|| self.split.unit(&self.sections, unit)))
    }

    /// A unit with all its entries, or its skeleton if those are not to be had.
    fn whole(&self, index: usize) -> UnitRef<'_, Bytes> {
        match self.split_off(index) {
            Some(Ok((sections, unit))) => unit.unit_ref(sections),
            _ => self.units[index].unit.unit_ref(&self.sections),
        }
    }

    fn program(&self, index: usize) -> &Program {
        self.units[index].program.get_or_init(|| {
            let mut program = Program::run(self.units[index].unit.unit_ref(&self.sections));
            let at_zero: Vec<_> = program.sequences.extract_if(.., |rows| rows[0].address == 0).collect();
            if let Some(zero) = self.zero.filter(|zero| zero.unit == index) {
                let declared = |entry| self.find(self.whole(index), entry, gimli::DW_AT_decl_line)?.1.udata_value();
                let line = zero.function.and_then(declared).unwrap_or(0);
                let distance = |rows: &Vec<program::Row>| {
                    (extent(rows).end.abs_diff(zero.end), line.abs_diff(rows[0].line.into()))
                };
                program.sequences.splice(..0, at_zero.into_iter().min_by_key(distance));
            }
            program
        })
    }

    fn scopes(&self, index: usize) -> &Scopes {
        let kept = || self.zero.filter(|zero| zero.unit == index)?.function;
        self.units[index].scopes.get_or_init(|| Scopes::read(self.whole(index), kept()))
    }

    /// An attribute of an entry, or of the one that it is a copy or the definition of.
    fn find<'a>(
        &'a self,
        mut unit: UnitRef<'a, Bytes>,
        mut offset: UnitOffset,
        name: DwAt,
    ) -> Option<(UnitRef<'a, Bytes>, AttributeValue<Bytes>)> {
        for _ in 0..MOST_REFERENCES {
            let entry = unit.unit.entry(offset).ok()?;
            let value = |name| entry.attr_value(name).ok()?;
            if let Some(value) = value(name) {
                return Some((unit, value));
            }
            (unit, offset) = match value(gimli::DW_AT_abstract_origin).or_else(|| value(gimli::DW_AT_specification))? {
                AttributeValue::UnitRef(offset) => (unit, offset),
                AttributeValue::DebugInfoRef(offset) if unit.dwo_id.is_none() => {
                    let after = self.units.partition_point(|it| it.unit.header.offset() <= offset.into());
                    let other = &self.units[..after].last()?.unit;
                    (other.unit_ref(&self.sections), offset.to_unit_offset(&other.header)?)
                }
                AttributeValue::DebugInfoRef(offset) => (unit, offset.to_unit_offset(&unit.header)?),
                _ => return None,
            };
        }
        None
    }

    fn text(&self, unit: UnitRef<Bytes>, entry: UnitOffset, name: DwAt) -> Option<String> {
        let (unit, value) = self.find(unit, entry, name)?;
        Some(String::from_utf8_lossy(&unit.attr_string(value).ok()?).into())
    }

    /// A function's name as linked.
    fn name(&self, unit: UnitRef<Bytes>, entry: UnitOffset) -> Option<String> {
        let names = [gimli::DW_AT_linkage_name, gimli::DW_AT_MIPS_linkage_name, gimli::DW_AT_name];
        names.into_iter().find_map(|name| self.text(unit, entry, name))
    }

    /// The same, but that the body of an `async fn` has that function's name.
    fn frame_name(&self, unit: UnitRef<Bytes>, entry: UnitOffset) -> Option<String> {
        let name = self.name(unit, entry)?;
        let is_body = self.text(unit, entry, gimli::DW_AT_name).is_some_and(|own| own.starts_with(BODY));
        Some(is_body.then(|| function_of_body(&name)).flatten().unwrap_or(name))
    }
}

fn frame<'a>(name: Option<&'a str>, position: Option<Position<'a>>, copy: Option<u64>) -> Frame<'a> {
    Frame { name, position: position.filter(|it| it.line != 0), file: position.map(|it| it.file), copy }
}

impl Table for Dwarf {
    fn rows(&self, range: Range<u64>) -> Vec<(Range<u64>, Position<'_>)> {
        self.units_in(range)
            .flat_map(|(shared, unit)| self.program(unit).rows(shared))
            .filter(|row| row.1.line != 0)
            .collect()
    }

    fn frames(&self, address: u64) -> Vec<Frame<'_>> {
        let Some(unit) = self.unit_at(address) else { return Vec::new() };
        let (program, scopes) = (self.program(unit), self.scopes(unit));
        let mut position = program.rows(address..address + 1).next().map(|row| row.1);
        let mut frames = Vec::new();
        for index in scopes.around(address) {
            let (scope, copy) = (&scopes.all[index], Some((unit as u64) << 32 | index as u64));
            let name = scope.name.get_or_init(|| self.frame_name(self.whole(unit), scope.entry)).as_deref();
            frames.push(frame(name, position, copy));
            position = program.position(scope.call.0, scope.call.1);
        }
        if frames.is_empty() && position.is_some() {
            frames.push(frame(None, position, None));
        }
        frames
    }

    fn function_name(&self, address: u64) -> Option<String> {
        let unit = self.unit_at(address)?;
        let scopes = self.scopes(unit);
        self.text(self.whole(unit), scopes.all[scopes.around(address).last()?].entry, gimli::DW_AT_name)
    }

    fn unit_name(&self, address: u64) -> Option<String> {
        Some(String::from_utf8_lossy(self.whole(self.unit_at(address)?).unit.name.as_ref()?).into())
    }

    fn missing_file(&self, address: u64) -> Option<&str> {
        // A skeleton may hold what was inlined, too.
        let unit = self.unit_at(address)?;
        self.split_off(unit)?.as_ref().err().filter(|_| self.scopes(unit).all.is_empty()).map(String::as_str)
    }
}
