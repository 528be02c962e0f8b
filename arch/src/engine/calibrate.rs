//! Measures what the hooks cost on the calling CPU, by running them while it does not record.
//!
//! Where a tick is an instruction, every figure comes out as the exact count. On a real CPU it is the median of
//! several batches. Interrupts are off, and the CPU's word holds its block.

use super::clock;
use super::hooks::{Event, guprof_jump_hook_length, guprof_probe_length};
use core::arch::global_asm;
use core::mem::offset_of;
use guprof::dump::{Machine, Source};
use guprof::record::layout::{Node, SITE_FACTOR};
use guprof::record::{Calibration, Cpu, PARTS};

const BATCHES: usize = 9;

/// What a loop runs between two events: `dec` and `jnz`.
const LOOP_LENGTH: i64 = 2;
/// Likewise in a loop of calls, with a nop and the `call`, which is the caller's own instruction.
const CALL_LOOP_LENGTH: i64 = 4;
/// The nops that each turn of the padded loop has.
const PADDING: i64 = 8;

global_asm!(
    include_str!("calibrate.s"),
    probe = const Event::Probe as u8,
    padding = const PADDING,
    site_factor = const SITE_FACTOR,
    key = const offset_of!(Node, key),
    before = const offset_of!(Node, before),
    own = const offset_of!(Node, own),
);

/// Takes the number of turns, and the node that gathers their time.
type Loop = extern "sysv64" fn(u32, &Node) -> u32;

#[allow(non_upper_case_globals)]
unsafe extern "sysv64" {
    safe fn guprof_time_calls(turns: u32, node: &Node) -> u32;
    safe fn guprof_time_traced_calls(turns: u32, node: &Node) -> u32;
    safe fn guprof_time_precise_calls(turns: u32, node: &Node) -> u32;
    safe fn guprof_time_precise_traced_calls(turns: u32, node: &Node) -> u32;
    safe fn guprof_time_gate(turns: u32, node: &Node) -> u32;
    safe fn guprof_time_precise_gate(turns: u32, node: &Node) -> u32;
    safe fn guprof_time_padded_gate(turns: u32, node: &Node) -> u32;
    safe fn guprof_time_jumps(turns: u32, node: &Node) -> u32;
    safe fn guprof_time_work(turns: u32, node: &Node) -> u32;
    /// The instructions from the sled up to the `rdtsc`, both included, and those of the whole hook.
    safe static guprof_return_hook_lengths: [i32; 2];
    safe static guprof_tracing_return_hook_lengths: [i32; 2];
    safe static guprof_precise_return_hook_lengths: [i32; 2];
    safe static guprof_precise_tracing_return_hook_lengths: [i32; 2];
    /// The first of those, by way of a door.
    safe static guprof_gate_length: i32;
    safe static guprof_precise_gate_length: i32;
}

/// Sets the CPU's costs, unless it has done so since the reset.
#[inline(never)]
pub(super) fn once(cpu: &Cpu) {
    let (arena, costs) = (cpu.arena, &cpu.block.costs);
    if arena.is_sampling() || costs.call[0].get() != 0 {
        return;
    }
    let is_slow = arena.has_slow_clock();
    let mut measured = if is_slow { Calibration::default() } else { time_hooks(cpu) };
    costs.set(&measured, false);
    let gate = if arena.is_precise() { guprof_time_precise_gate } else { guprof_time_gate as Loop };
    let mut turn = time(cpu, gate).own;
    if arena.is_on_counter() {
        // It may count instructions or cycles, or something that the profiler's code does not move at all.
        measured.instruction = (time(cpu, guprof_time_padded_gate).own - turn).max(0) / PADDING;
    } else if is_slow {
        turn = clock::to_8254(turn.max(0) as u64) as i64;
    }
    measured.gate_out = (turn - measured.instruction * LOOP_LENGTH).max(if is_slow { 0 } else { i64::MIN });
    costs.set(&measured, is_slow);
    // A cost of zero is measured again at the next start, to no harm.
    costs.call[0].set(if is_slow { 2 * measured.gate_out } else { (measured.entry + measured.ret).max(1) } as u64);
    if !is_slow && measured.instruction == PARTS && time(cpu, guprof_time_jumps).is_steady {
        arena.set_source(Source::Instructions);
    }
}

/// Measures a call's cost again after a recording. It differs if the CPU's speed has changed.
#[inline(never)]
pub(super) fn again(cpu: &Cpu) {
    if !cpu.arena.is_sampling() && !cpu.arena.has_slow_clock() {
        let measured = time_hooks(cpu);
        cpu.block.costs.call[1].set((measured.entry + measured.ret).max(1) as u64);
    }
}

/// The median cost of one turn of a loop, in parts.
struct Turn {
    /// What the node's two buckets gathered.
    before: i64,
    own: i64,
    /// What a loop that reads the clock itself returned.
    timed: i64,
    /// That was the same in every batch.
    is_steady: bool,
}

#[inline(never)]
fn time(cpu: &Cpu, turns_of: Loop) -> Turn {
    // An emulator's times are either exact or worth little, and it is slow.
    let (batches, turns) = if cpu.arena.machine() == Machine::Emulator { (5, 32) } else { (BATCHES, 256) };
    let mut sorted = [[u32::MAX; BATCHES]; 3];
    for _ in 0..batches {
        let sums = cpu.rehearse(clock::tsc(), |node| {
            // The two more instructions are the loop's own reading of the clock.
            let timed = turns_of(turns, node).wrapping_sub(2);
            [node.before.get() as u32, node.own.get() as u32, timed]
        });
        for (column, mut sum) in sorted.iter_mut().zip(sums) {
            // So that a sum a little below zero sorts first.
            sum ^= 1 << 31;
            column.iter_mut().for_each(|place| (*place, sum) = (sum.min(*place), sum.max(*place)));
        }
    }
    let median = |column: usize| i64::from((sorted[column][batches / 2] ^ 1 << 31) as i32) * (PARTS / i64::from(turns));
    Turn { before: median(0), own: median(1), timed: median(2), is_steady: sorted[2][0] == sorted[2][batches - 2] }
}

#[inline(never)]
fn time_hooks(cpu: &Cpu) -> Calibration {
    let precise = cpu.arena.is_precise();
    let (calls, [to_reading, length]): (Loop, _) = match (cpu.block.ring.is_on(), precise) {
        (false, false) => (guprof_time_calls, guprof_return_hook_lengths),
        (true, false) => (guprof_time_traced_calls, guprof_tracing_return_hook_lengths),
        (false, true) => (guprof_time_precise_calls, guprof_precise_return_hook_lengths),
        (true, true) => (guprof_time_precise_traced_calls, guprof_precise_tracing_return_hook_lengths),
    };
    let gate_length = if precise { guprof_precise_gate_length } else { guprof_gate_length };
    // The jump hook reads no clock, so it shows what the hooks' other instructions cost.
    let instruction = time(cpu, guprof_time_jumps).timed / (i64::from(guprof_jump_hook_length) + LOOP_LENGTH);
    let work = time(cpu, guprof_time_work).timed - instruction * LOOP_LENGTH;
    let Turn { before, own, .. } = time(cpu, calls);
    Calibration {
        entry: before - instruction * CALL_LOOP_LENGTH,
        // The `ret` that follows the hook is the function's.
        ret: own - work - instruction,
        jump: instruction * i64::from(guprof_jump_hook_length),
        probe: instruction * i64::from(guprof_probe_length),
        instruction,
        gate_in: own - work + instruction * i64::from(gate_length - to_reading),
        gate_out: 0,
        return_tally: length.into(),
    }
}
