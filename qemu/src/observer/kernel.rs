//! The kernel's file, as the observer needs it: its code, and where each function starts.

use crate::stream::Isa;
use guprof::dump::{BUCKET_BYTES, InstructionSet};
use guprof::profile::MAX_TEXT_BYTES;
use std::ops::Range;

/// The address that a profile gives to all code that the kernel calls and its file does not hold, such as modules.
pub const OUTSIDE_PC: u64 = u64::MAX;

/// What the observer is told of a kernel. Addresses are those of its file.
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

/// A function's place in [`Text`].
pub(super) type FunctionId = u32;

/// All code that is not the kernel's.
pub(super) const OUTSIDE: FunctionId = 0;

/// A function, or the code between two.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    pub(super) start: u64,
    pub(super) is_named: bool,
    /// It only passes control on, so it is no caller.
    pub(super) is_thunk: bool,
}

/// A kernel, arranged for looking up addresses.
pub(super) struct Text {
    pub(super) instruction_set: InstructionSet,
    pub(super) entry: u64,
    pub(super) code: Vec<Code>,
    /// [`OUTSIDE`], and then all addresses in order.
    pub(super) extents: Vec<Extent>,
}

/// Retpolines and their kin, static calls, the veneers of GNU ld and lld, and RISC-V's shared prologues.
fn is_thunk(name: &str) -> bool {
    const PREFIXES: [&str; 10] = [
        "__x86_indirect_",
        "__x86_retpoline_",
        "__llvm_retpoline_",
        "__llvm_external_retpoline_",
        "__llvm_slsblr_thunk_",
        "__llvm_lvi_thunk_",
        "__SCT__",
        "__AArch64",
        "__riscv_save_",
        "__riscv_restore_",
    ];
    PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        || name.ends_with("_return_thunk")
        || name.starts_with("__") && name.ends_with("_veneer")
        || name.ends_with("@plt")
}

impl Code {
    fn range(&self) -> Range<u64> {
        self.address..self.address.saturating_add(self.bytes.len() as u64)
    }
}

impl Text {
    pub(super) fn new(Image { instruction_set, entry, mut code, functions, .. }: Image) -> Self {
        code.retain(|code| !code.bytes.is_empty());
        code.sort_by_key(|code| code.address);
        let gap = |start| Extent { start, is_named: false, is_thunk: false };
        let named = functions.iter().map(|it| Extent { start: it.start, is_named: true, is_thunk: is_thunk(&it.name) });
        let ends = functions.iter().map(|function| function.end).chain(code.iter().map(|code| code.address));
        let mut extents: Vec<_> = named.chain(ends.chain([0]).map(gap)).collect();
        extents.sort_by_key(|extent| extent.start);
        extents.dedup_by_key(|extent| extent.start);
        extents.insert(0, gap(OUTSIDE_PC));
        let mut text = Self { instruction_set, entry, code, extents };
        // A higher-half kernel may give its entry point as a physical address.
        let loaded = text.code.iter().find(|code| entry.wrapping_sub(code.load_address) < code.bytes.len() as u64);
        if let (None, Some(code)) = (text.bytes_at(entry), loaded) {
            text.entry = entry.wrapping_sub(code.load_address).wrapping_add(code.address);
        }
        text
    }

    pub(super) fn isa(&self) -> Isa {
        match self.instruction_set {
            InstructionSet::X86_64 | InstructionSet::I386 => Isa::X86,
            InstructionSet::AArch64 | InstructionSet::Arm => Isa::Aarch64,
            InstructionSet::RiscV64 => Isa::Riscv64,
            InstructionSet::RiscV32 => Isa::Riscv32,
        }
    }

    /// The size of a return address.
    pub(super) fn word_bytes(&self) -> u64 {
        if matches!(self.instruction_set, InstructionSet::I386 | InstructionSet::RiscV32) { 4 } else { 8 }
    }

    /// The code from this address to the end of its section.
    pub(super) fn bytes_at(&self, address: u64) -> Option<&[u8]> {
        let code = self.code[..self.code.partition_point(|code| code.address <= address)].last()?;
        code.range().contains(&address).then(|| &code.bytes[(address - code.address) as usize..])
    }

    pub(super) fn function_at(&self, address: u64) -> FunctionId {
        self.extents[1..].partition_point(|extent| extent.start <= address) as FunctionId
    }

    pub(super) fn extent(&self, function: FunctionId) -> Extent {
        self.extents[function as usize]
    }

    /// The function that has a symbol at this very address.
    pub(super) fn function_from(&self, address: u64) -> Option<FunctionId> {
        let function = self.function_at(address);
        Some(function).filter(|_| self.extent(function).start == address && self.extent(function).is_named)
    }

    /// What a histogram covers: the largest section, and all that lie near enough to it.
    pub(super) fn histogram_range(&self) -> Range<u64> {
        let Some(largest) = self.code.iter().max_by_key(|code| code.bytes.len()) else { return 0..0 };
        let reach = MAX_TEXT_BYTES / 2 - BUCKET_BYTES;
        let is_near = |address: &u64| address.abs_diff(largest.address) < reach;
        let ends = || self.code.iter().flat_map(|code| [code.range().start, code.range().end]).filter(is_near);
        let align = |address: Option<u64>, up| address.unwrap_or(0).saturating_add(up) / BUCKET_BYTES * BUCKET_BYTES;
        align(ends().min(), 0)..align(ends().max(), BUCKET_BYTES - 1)
    }
}
