//! Gets an interrupted hook out of the way, by the table that the assembler made of its instructions.
//!
//! Only the saved `rip` is changed. The hook's own pushes restore the kernel's registers either way.

use super::hooks::{self, Fix, Step, Store, guprof_probe_length};
use super::kernel;
use super::snapshot::Saved;
use guprof::record::layout::{BUSY, Block, FRAME_BYTES, Frame, TRACED_CALL, TRACED_RETURN};
use guprof::record::{Part, Tree};

const CARRY_FLAG: u64 = 1;
const INTERRUPT_FLAG: u64 = 1 << 9;

/// What the CPU pushes.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct InterruptFrame {
    pub(super) rip: u64,
    cs: u64,
    flags: u64,
    pub(super) rsp: u64,
}

impl InterruptFrame {
    #[inline(always)]
    pub(super) fn is_from_user(&self) -> bool {
        self.cs & 3 == 3
    }

    #[inline(always)]
    pub(super) fn had_interrupts_on(&self) -> bool {
        self.flags & INTERRUPT_FLAG != 0
    }

    /// Whether the selector and the flags' fixed bits are what a CPU would push.
    pub(super) fn is_plausible(&self) -> bool {
        const FIXED_FLAGS: u64 = !0x3f_7fd5;
        let selector = self.cs as u16 == super::cpu::code_selector() || (self.is_from_user() && self.cs < 1 << 16);
        selector && self.flags & FIXED_FLAGS == 2
    }
}

/// Rewinds or finishes the hook that `frame` interrupted, if any. `registers` are as the interrupt found them.
///
/// Returns the value that `top` has now, and how many instructions will run twice; negative for those that were spared.
///
/// # Safety
///
/// `frame` is the frame that the interrupt will return through, and it is the kernel's.
#[inline(never)]
pub(super) unsafe fn repair(frame: *mut InterruptFrame, registers: &Saved, part: Part, top: u64) -> (u64, i32) {
    // SAFETY: the caller's promise.
    let interrupted = unsafe { frame.read_unaligned() };
    let (steps, offset) = (hooks::steps(), interrupted.rip.wrapping_sub(hooks::code().start));
    let rest = steps.get(steps.partition_point(|step| u64::from(step.offset) < offset)..).unwrap_or_default();
    let Some(step) = rest.first().filter(|step| u64::from(step.offset) == offset && step.fix() != Fix::Keep) else {
        return (top, 0);
    };
    let Some(target) = steps.get(usize::from(step.target)) else { return (top, 0) };
    // SAFETY: the caller's promise. The target expects the stack as it is at this step, and no register but `rsi` and
    // `rdi` in the gate, which it has not changed.
    unsafe { (&raw mut (*frame).rip).write_unaligned(target.address()) };

    let probes = || i32::from(Tree(part).node(registers.rsi as u32).probes.get());
    match step.fix() {
        _ if top == BUSY => (top, 0),
        Fix::Rewind => (top, step.since_target.into()),
        Fix::RewindWalk => (top, i32::from(step.since_target) + probes() * guprof_probe_length),
        _ => finish(rest, &interrupted, registers, part, top),
    }
}

/// Makes the stores that the hook has left, so that its thread may sleep or move to another CPU.
#[inline(always)]
fn finish(rest: &[Step], interrupted: &InterruptFrame, registers: &Saved, part: Part, mut top: u64) -> (u64, i32) {
    let (block, entry) = (part.block(), rest.first().is_some_and(Step::is_in_entry_hook));
    let (id, ticks) = (if entry { registers.rsi } else { registers.rdx } as u32, registers.rax as u32);
    let node = Tree(part).node(id);
    let (bucket, count) = if entry { (&node.before, &node.calls) } else { (&node.own, &node.returns) };
    let (mut carry, mut sp, mut spared) = (interrupted.flags & CARRY_FLAG, interrupted.rsp, 0);
    for step in rest {
        let store = match step.fix() {
            Fix::Finish(store) => store,
            Fix::StillRuns => {
                sp += 8;
                continue;
            }
            _ => break,
        };
        spared += 1;
        match store {
            // An NMI may have used the entry since the hook filled it in.
            Some(Store::Trace) => trace(block, ticks, id | if entry { TRACED_CALL } else { TRACED_RETURN }),
            Some(Store::Bucket) => (_, carry) = (bucket.add(ticks.into()), 0),
            Some(Store::Carry) => _ = bucket.add(carry << 32),
            Some(Store::Count) => _ = count.add(1),
            Some(Store::Top) if entry => top = top.wrapping_add(node.step.get().into()),
            Some(Store::Top) => top = top.wrapping_add(block.costs.return_tally()).wrapping_sub(FRAME_BYTES.into()),
            Some(Store::Node) => frame_at(block, top).node.set(id.into()),
            Some(Store::Sp) => frame_at(block, top).sp.set(sp),
            None => {}
        }
    }
    (top, -spared)
}

#[inline(always)]
fn frame_at(block: &Block, top: u64) -> &Frame {
    let index = usize::from(top as u16).wrapping_sub(core::mem::offset_of!(Block, frames)) / size_of::<Frame>();
    block.frames.get(index).unwrap_or(&block.frames[0])
}

#[cold]
fn trace(block: &Block, ticks: u32, what: u32) {
    if let Some(cpu) = kernel().and_then(|kernel| kernel.arena.cpu(block.number.get() as usize)) {
        cpu.trace().write(block.ledger.clock.last.get(), ticks, what);
    }
}
