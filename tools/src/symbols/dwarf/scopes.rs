//! A unit's compiled functions, and those that were inlined into them.

use super::sections::Bytes;
use gimli::{AttributeValue, UnitOffset, UnitRef};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::OnceLock;

/// A compiled function, or one copy of an inlined one.
pub(super) struct Scope {
    pub entry: UnitOffset,
    /// The scope that it was inlined into.
    pub outer: Option<usize>,
    /// The file and the line at which it was.
    pub call: (u32, u32),
    pub name: OnceLock<Option<String>>,
}

/// Finds the innermost scope at an address.
#[derive(Default)]
pub(super) struct Scopes {
    pub all: Vec<Scope>,
    /// The scope from each address to the next.
    innermost: BTreeMap<u64, Option<usize>>,
    /// The compiled functions that say that they start at address zero, each with its end.
    pub at_zero: Vec<(UnitOffset, u64)>,
}

impl Scopes {
    /// Of the functions at address zero, only `kept` counts. A damaged unit gives the scopes before the damage.
    pub fn read(unit: UnitRef<Bytes>, kept: Option<UnitOffset>) -> Self {
        let mut scopes = Self::default();
        _ = scopes.walk(unit, kept);
        scopes
    }

    /// The scopes that hold an address, the innermost first.
    pub fn around(&self, address: u64) -> impl Iterator<Item = usize> {
        std::iter::successors(self.at(address), |&scope| self.all[scope].outer)
    }

    fn at(&self, address: u64) -> Option<usize> {
        *self.innermost.range(..=address).next_back()?.1
    }

    fn walk(&mut self, unit: UnitRef<Bytes>, kept: Option<UnitOffset>) -> gimli::Result<()> {
        let mut entries = unit.entries_raw(None)?;
        // The scopes around this entry, each with its depth. One that has no code is `None`.
        let mut open: Vec<(isize, Option<usize>)> = Vec::new();
        while !entries.is_empty() {
            let (entry, depth) = (entries.next_offset(), entries.next_depth());
            let Some(abbreviation) = entries.read_abbreviation()? else { continue };
            while open.pop_if(|scope| scope.0 >= depth).is_some() {}
            let outer = open
                .last()
                .and_then(|scope| scope.1)
                .filter(|_| abbreviation.tag() == gimli::DW_TAG_inlined_subroutine);
            if outer.is_none() && abbreviation.tag() != gimli::DW_TAG_subprogram {
                entries.skip_attributes(abbreviation.attributes())?;
                continue;
            }
            let (mut code, mut call) = (Code::default(), (0, 0));
            for specification in abbreviation.attributes() {
                let attribute = entries.read_attribute(*specification)?;
                let number = || attribute.udata_value().unwrap_or(0) as u32;
                match attribute.name() {
                    gimli::DW_AT_low_pc => code.low = Some(attribute.value()),
                    gimli::DW_AT_high_pc => code.high = Some(attribute.value()),
                    gimli::DW_AT_ranges => code.list = Some(attribute.value()),
                    gimli::DW_AT_call_file => call.0 = number(),
                    gimli::DW_AT_call_line => call.1 = number(),
                    _ => {}
                }
            }
            let mut ranges = code.ranges(unit).unwrap_or_default();
            if outer.is_none() {
                self.at_zero.extend(ranges.iter().find(|range| range.start == 0).map(|range| (entry, range.end)));
            }
            // A part of a function may be discarded too, with what was inlined into that part.
            let is_within_outer = |range: &Range<u64>| self.around(range.start).any(|scope| Some(scope) == outer);
            ranges.retain(|range| range.start != 0 || kept == Some(entry) || is_within_outer(range));
            let scope = (!ranges.is_empty()).then_some(self.all.len());
            self.all.extend(scope.map(|_| Scope { entry, outer, call, name: OnceLock::new() }));
            ranges.into_iter().for_each(|range| self.paint(range, scope));
            open.push((depth, scope));
        }
        Ok(())
    }

    fn paint(&mut self, range: Range<u64>, scope: Option<usize>) {
        let after = self.at(range.end);
        self.innermost.extract_if(range.clone(), |_, _| true).for_each(drop);
        self.innermost.extend([(range.start, scope), (range.end, after)]);
    }
}

/// The attributes that say where a scope's code is.
#[derive(Default)]
struct Code {
    low: Option<AttributeValue<Bytes>>,
    high: Option<AttributeValue<Bytes>>,
    list: Option<AttributeValue<Bytes>>,
}

impl Code {
    fn ranges(self, unit: UnitRef<Bytes>) -> Option<Vec<Range<u64>>> {
        let mut ranges = match self.list {
            Some(list) => listed(unit.attr_ranges(list).ok()??),
            None => {
                let (low, high) = (unit.attr_address(self.low?).ok()??, self.high?);
                let end =
                    high.udata_value().map_or_else(|| unit.attr_address(high).ok()?, |len| low.checked_add(len))?;
                Vec::from_iter(Some(low..end))
            }
        };
        ranges.retain(|range| !range.is_empty());
        Some(ranges)
    }
}

fn listed(mut list: gimli::RngListIter<Bytes>) -> Vec<Range<u64>> {
    std::iter::from_fn(|| list.next().ok()?).map(|range| range.begin..range.end).collect()
}
