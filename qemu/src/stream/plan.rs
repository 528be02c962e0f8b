//! What the plugin must do for a block.
//!
//! The plugin keeps one counter: how many instructions of the running block may yet never begin. A block sets it to
//! [`Plan::at_risk`], each of [`Plan::passed`] lowers it, and if the next block finds it above zero, that is a `CUT`.

use super::words::{Declaration, PAGE_BYTES};
use crate::isa::{Flow, Isa, Mask, Stack};

/// QEMU reads the fields of an instruction whole, and the longest has this many bytes.
const LONGEST_FIELD: u64 = 8;

/// What the plugin does for one block.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Plan {
    /// What the counter starts at. It is below 4096.
    pub at_risk: u64,
    /// For each instruction that can run, what to take from the counter before it runs. It is mostly zero.
    pub passed: Vec<u64>,
    /// How it ends.
    pub flow: Flow,
    /// See [`crate::isa::Instruction::through`].
    pub through: Option<u8>,
    /// Only a register tells whether it ends a trap's handler, which calls for `LEFT`.
    pub may_end_trap: bool,
    /// The places of the instructions that [may save](crate::isa::Instruction::may_save) a thread's registers.
    pub savers: Vec<usize>,
    /// Only a register tells whether it leaves interrupts on, which calls for `MASK`.
    pub hides_mask: bool,
    /// Only a register tells where it leaves the stack pointer, which calls for `STACK`.
    pub hides_stack: bool,
    /// That may be on another stack, which calls for `SPACE` too.
    pub switches_stack: bool,
    /// It ends a trap by way of another stack than it leaves, which is to be read before this instruction.
    pub detour: Option<usize>,
    /// It leaves the address of the traps' vectors in this register.
    pub vectors: Option<u8>,
}

impl Plan {
    /// Plans a block.
    pub fn new(isa: Isa, block: &Declaration) -> Self {
        let (mut plan, count) = (Self::default(), block.lengths.len());
        // QEMU 7.2 lists the start of an instruction that crosses a page, and then leaves it to the next block.
        let is_at_the_edge = block.end().wrapping_neg() % (PAGE_BYTES as u64) < LONGEST_FIELD;
        let may_end_in_a_piece = is_at_the_edge && isa.length(&block.bytes, block.context.mode).is_none();
        // The instruction after the latest that may stop the block.
        let mut checkpoint = None;
        for (index, instruction) in isa.decode(block.instructions(), block.context.mode).into_iter().enumerate() {
            plan.passed.push(0);
            if let Some(checkpoint) = checkpoint {
                plan.at_risk += 1;
                plan.passed[checkpoint] += 1;
            }
            if instruction.may_fault || (may_end_in_a_piece && index + 2 == count) {
                checkpoint = Some(index + 1);
            }
            (plan.flow, plan.through) = (instruction.flow, instruction.through);
            plan.may_end_trap = instruction.may_end_trap;
            plan.savers.extend(instruction.may_save.then_some(index));
            plan.hides_mask |= instruction.mask == Some(Mask::Unknown);
            plan.hides_stack |= matches!(instruction.stack, Stack::Adjusted | Stack::Switched);
            if instruction.stack == Stack::Switched {
                (plan.detour, plan.switches_stack) = (plan.switches_stack.then_some(index), true);
            }
            plan.vectors = instruction.sets_vectors.or(plan.vectors);
            if instruction.flow == Flow::Halt {
                // RISC-V's does not end a translation, but always leaves it.
                break;
            }
        }
        plan.detour = plan.detour.filter(|_| plan.flow == Flow::TrapReturn);
        plan
    }
}
