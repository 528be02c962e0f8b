//! A file with code, as the observer needs it: its bytes, and where each function starts.

use crate::isa::Isa;
use guprof::dump::{BUCKET_BYTES, InstructionSet};
use guprof::profile::MAX_TEXT_BYTES;
use std::ops::Range;

/// What the observer is told of a file. Addresses are those of its file.
#[derive(Clone, Debug, Default)]
pub struct Image {
    /// What it is written for.
    pub instruction_set: InstructionSet,
    /// Its entry point.
    pub entry: u64,
    /// Its executable sections.
    pub code: Vec<Code>,
    /// Its functions, in any order.
    pub functions: Vec<Function>,
    /// The bytes of its code that a loader changes: relocations and sleds.
    pub relocated: Vec<Range<u64>>,
    /// It has tables by which it patches its own code, as Linux has.
    pub patches_itself: bool,
    /// Its loader places each section apart from the others, as a module's does.
    pub is_module: bool,
    /// Where its mapping symbols say that Arm code (false) or Thumb code (true) begins, in order.
    pub thumb: Vec<(u64, bool)>,
}

/// An executable section.
#[derive(Clone, Debug)]
pub struct Code {
    /// Where it is linked.
    pub address: u64,
    /// Where a loader puts it.
    pub load_address: u64,
    /// What it holds.
    pub bytes: Vec<u8>,
}

/// A symbol for code.
#[derive(Clone, Debug)]
pub struct Function {
    /// Its first address.
    pub start: u64,
    /// One past its last.
    pub end: u64,
    /// Its name, which tells whether it is a thunk.
    pub name: String,
}

/// A function, or the code between two.
#[derive(Clone, Copy)]
pub(crate) struct Extent {
    pub start: u64,
    pub is_named: bool,
    /// It only passes control on, so it is no caller.
    pub is_thunk: bool,
    /// It is the thunk that asks the dynamic linker for a function's address.
    pub is_lazy: bool,
}

impl Extent {
    pub fn gap(start: u64) -> Self {
        Self { start, is_named: false, is_thunk: false, is_lazy: false }
    }
}

/// The name of the code at the start of a procedure linkage table.
pub const LAZY_THUNK: &str = "<loader>@plt";

/// Retpolines and their kin, static calls, the veneers of GNU ld and lld, and RISC-V's shared prologues.
fn is_thunk(name: &str) -> bool {
    const PREFIXES: [&str; 14] = [
        "__x86_indirect_",
        "__x86_retpoline_",
        "__llvm_retpoline_",
        "__llvm_external_retpoline_",
        "__llvm_slsblr_thunk_",
        "__llvm_lvi_thunk_",
        "__SCT__",
        "__AArch64",
        "__ARMv",
        "__ARMV",
        "__Thumbv",
        "__ThumbV",
        "__riscv_save_",
        "__riscv_restore_",
    ];
    PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        || name.ends_with("_return_thunk")
        || name.starts_with("__") && ["_veneer", "_from_arm", "_from_thumb"].iter().any(|end| name.ends_with(end))
        || name.ends_with("@plt")
}

/// The decoder for a file's code.
pub fn isa_of(set: InstructionSet) -> Isa {
    match set {
        InstructionSet::X86_64 => Isa::X86_64,
        InstructionSet::I386 => Isa::I386,
        InstructionSet::AArch64 => Isa::Aarch64,
        InstructionSet::Arm => Isa::Arm,
        InstructionSet::RiscV64 => Isa::Riscv64,
        InstructionSet::RiscV32 => Isa::Riscv32,
    }
}

impl Code {
    pub(super) fn range(&self) -> Range<u64> {
        self.address..self.address.saturating_add(self.bytes.len() as u64)
    }
}

impl Image {
    /// Puts it in order for looking up addresses.
    pub(super) fn arranged(mut self) -> Self {
        self.code.retain(|code| !code.bytes.is_empty());
        self.code.sort_by_key(|code| code.address);
        self.relocated.sort_by_key(|range| range.start);
        // A higher-half kernel may give its entry point as a physical address.
        let loaded = self.code.iter().find(|code| self.entry.wrapping_sub(code.load_address) < code.bytes.len() as u64);
        if let (None, Some(code)) = (self.section_at(self.entry), loaded) {
            self.entry = self.entry.wrapping_sub(code.load_address).wrapping_add(code.address);
        }
        self
    }

    pub(super) fn section_at(&self, address: u64) -> Option<&Code> {
        let before = &self.code[..self.code.partition_point(|code| code.address <= address)];
        before.last().filter(|code| code.range().contains(&address))
    }

    /// The code from this address to the end of its section.
    pub(super) fn bytes_at(&self, address: u64) -> Option<&[u8]> {
        self.section_at(address).map(|code| &code.bytes[(address - code.address) as usize..])
    }

    /// Whether a loader changes any of these bytes.
    pub(super) fn is_relocated(&self, bytes: Range<u64>) -> bool {
        let before = &self.relocated[..self.relocated.partition_point(|range| range.start < bytes.end)];
        before.iter().rev().take(2).any(|range| range.end > bytes.start)
    }

    /// Its functions and the gaps between them, in order and from address 0. It has no functions afterwards.
    pub(super) fn take_extents(&mut self) -> Vec<Extent> {
        let functions = std::mem::take(&mut self.functions);
        let named = functions.iter().map(|Function { start, name, .. }| Extent {
            start: *start,
            is_named: true,
            is_thunk: is_thunk(name),
            is_lazy: name == LAZY_THUNK,
        });
        let ends = functions.iter().map(|function| function.end).chain(self.code.iter().map(|code| code.address));
        let mut extents: Vec<_> = named.chain(ends.chain([0]).map(Extent::gap)).collect();
        extents.sort_by_key(|extent| extent.start);
        extents.dedup_by_key(|extent| extent.start);
        extents
    }

    /// What a histogram covers: the largest section, and all that lie near enough to it.
    pub(crate) fn histogram_range(&self) -> Range<u64> {
        let Some(largest) = self.code.iter().max_by_key(|code| code.bytes.len()) else { return 0..0 };
        let reach = MAX_TEXT_BYTES / 2 - BUCKET_BYTES;
        let is_near = |address: &u64| address.abs_diff(largest.address) < reach;
        let ends = || self.code.iter().flat_map(|code| [code.range().start, code.range().end]).filter(is_near);
        let align = |address: Option<u64>, up| address.unwrap_or(0).saturating_add(up) / BUCKET_BYTES * BUCKET_BYTES;
        align(ends().min(), 0)..align(ends().max(), BUCKET_BYTES - 1)
    }
}
