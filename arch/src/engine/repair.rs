//! Gets an interrupted hook out of the way, by the table that the assembler made of its instructions.
//!
//! Only the saved `rip` is changed. The hook's own pushes restore the kernel's registers either way.

use super::hooks::{self, Fix, guprof_probe_length};
use super::pace::PACE;
use super::slow::Saved;
use guprof::record::{Cpu, Recorder, Unfinished};

const CARRY: u64 = 1;
const ALWAYS_SET: u64 = 1 << 1;
const INTERRUPTS_ON: u64 = 1 << 9;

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
    pub(super) fn is_from_user(&self) -> bool {
        self.cs & 3 == 3
    }

    pub(super) fn had_interrupts_on(&self) -> bool {
        self.flags & INTERRUPTS_ON != 0
    }

    /// Whether the selector and the flags' fixed bits are what a CPU would push.
    pub(super) fn is_plausible(&self) -> bool {
        const FIXED_FLAGS: u64 = !0x3f_7fd5;
        let selector = self.cs as u16 == super::cpu::code_selector() || (self.is_from_user() && self.cs < 1 << 16);
        selector && self.flags & FIXED_FLAGS == ALWAYS_SET
    }
}

/// Rewinds or finishes the hook that `frame` interrupted, if any. `registers` are as the interrupt found them.
///
/// # Safety
///
/// `frame` is the frame that the interrupt will return through.
#[inline]
pub(super) unsafe fn repair(frame: *mut InterruptFrame, registers: &Saved, cpu: &Cpu, recorder: Option<&mut Recorder>) {
    // SAFETY: the caller's promise.
    let interrupted = unsafe { frame.read_unaligned() };
    if interrupted.is_from_user() || !hooks::code().contains(&interrupted.rip) {
        return;
    }
    let steps = hooks::steps();
    let Ok(index) = steps.binary_search_by_key(&interrupted.rip, hooks::Step::address) else { return };
    let step = &steps[index];
    if step.fix() == Fix::Keep {
        return;
    }
    // SAFETY: the caller's promise. The target expects the stack as it is at this step, and no register but `rcx`
    // and `rsi` in the gate, which it has not changed.
    unsafe { (&raw mut (*frame).rip).write_unaligned(steps[usize::from(step.target)].address()) };

    let Some(recorder) = recorder else { return };
    let again = match step.fix() {
        Fix::Rewind => step.since_target.into(),
        Fix::RewindWalk => i32::from(step.since_target) + cpu.probes(registers.rsi as u32) as i32 * guprof_probe_length,
        _ => -finish(&steps[index..], &interrupted, registers, recorder),
    };
    recorder.discount(PACE.ticks(again));
}

/// Makes the stores that the hook has left, and returns how many instructions that spares it.
fn finish(rest: &[hooks::Step], interrupted: &InterruptFrame, registers: &Saved, recorder: &mut Recorder) -> i32 {
    let entry = rest[0].in_entry_hook;
    let mut hook = Unfinished {
        entry,
        record: if entry { registers.rsi } else { registers.rdx } as u32,
        ticks: registers.rax as u32,
        carry: interrupted.flags & CARRY != 0,
        sp: interrupted.rsp,
    };
    let mut spared = 0;
    for step in rest {
        match step.fix() {
            Fix::StillRuns => hook.sp += 8,
            Fix::Finish(effect) => {
                effect.into_iter().for_each(|effect| recorder.finish(&mut hook, effect));
                spared += 1;
            }
            _ => break,
        }
    }
    spared
}
