//! Which callbacks the plugin puts on a block.
//!
//! The plugin keeps one counter: how many instructions of the running block may yet never begin. A block sets it to
//! [`Plan::at_risk`], each [`Step::passed`] lowers it, and if the next block finds it above zero, that is a `CUT`.

use super::isa::{Access, Flow, Isa, Mask};
use super::{Declaration, LOADED, PUSHED, RUN, SAVED, value, word};

const PAGE_BYTES: u64 = 4096;
/// QEMU reads the fields of an x86 instruction whole, and the longest has this many bytes.
const LONGEST_FIELD: u64 = 8;

/// What the plugin does for one block.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan {
    /// The word to send each time that the block starts. Its bits 4 to 31 are zero, and free for the plugin's use.
    pub run: u64,
    /// What the counter starts at. It is below 4096.
    pub at_risk: u64,
    /// One for each instruction.
    pub steps: Vec<Step>,
    /// The block has a halt, which calls for `SLEEP` and `CLOCK`.
    pub halts: bool,
    /// Only a register tells whether the block leaves interrupts on, which calls for `MASK` if QEMU can read it.
    pub wants_mask: bool,
}

/// What the plugin does for one instruction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Step {
    /// What to take from the counter before the instruction runs. It is mostly zero.
    pub passed: u64,
    /// Its access to memory, if that is wanted.
    pub watch: Option<Watch>,
}

/// An access to a return address. One word is sent for each run of the instruction, for its first access that counts.
///
/// The word has the low 48 bits of the address from bit 16, and from bit 4 how far that lies above the stack
/// pointer, in units of 4 bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Watch {
    /// The word for an access at address 0.
    pub template: u64,
    /// The instruction loads before it stores, and only the store counts.
    pub skips_loads: bool,
}

/// Stands for a height above the stack pointer where the address is not made from it.
const OFF_STACK: u64 = 0xfff;

impl Watch {
    /// The word for an access at this virtual address.
    pub const fn word(template: u64, address: u64) -> u64 {
        template.wrapping_add(address << 16)
    }

    /// Where the return address lies.
    pub const fn address(word: u64) -> u64 {
        word >> 16
    }

    /// The stack pointer, if the word tells it.
    pub const fn stack_pointer(word: u64) -> Option<u64> {
        match value(word) & OFF_STACK {
            OFF_STACK => None,
            height => Some(Self::address(word).wrapping_sub(4 * height)),
        }
    }

    fn new(access: Access) -> Self {
        let (tag, offset, height) = match access {
            Access::Push { .. } => (PUSHED, 0, Some(0)),
            Access::Save { offset, height } => (SAVED, offset, height),
            Access::Load { offset } => (LOADED, offset, None),
        };
        let height = height.map_or(OFF_STACK, |bytes| u64::from(bytes / 4).min(OFF_STACK));
        let skips_loads = access == Access::Push { after_load: true };
        Self { template: Self::word(word(tag, height), offset.into()), skips_loads }
    }
}

impl Plan {
    /// Plans the block of this number.
    pub fn new(isa: Isa, number: u32, block: &Declaration) -> Self {
        let run = u64::from(number) << 32 | RUN;
        let mut plan = Self { run, at_risk: 0, steps: Vec::new(), halts: false, wants_mask: false };
        // QEMU 7.2 lists the start of an x86 instruction that crosses a page, and then leaves it to the next block.
        let may_end_in_a_piece = isa == Isa::X86 && block.end().wrapping_neg() % PAGE_BYTES < LONGEST_FIELD;
        let count = block.lengths.len();
        // The step after the latest instruction that may stop the block.
        let mut checkpoint = None;
        for (index, instruction) in isa.decode(block).enumerate() {
            plan.steps.push(Step { passed: 0, watch: instruction.access.map(Watch::new) });
            if let Some(checkpoint) = checkpoint {
                plan.at_risk += 1;
                let step: &mut Step = &mut plan.steps[checkpoint];
                step.passed += 1;
            }
            if instruction.may_fault || (may_end_in_a_piece && index + 2 == count) {
                checkpoint = Some(index + 1);
            }
            plan.halts |= instruction.flow == Flow::Halt;
            plan.wants_mask |= matches!(instruction.mask, Some(Mask::Unknown | Mask::Gate));
        }
        plan
    }
}
