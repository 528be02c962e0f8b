//! Measures what the hooks cost, by running them on a scratch recording while the sleds are still nops.
//!
//! Where a tick is an instruction, every figure comes out as the exact count. On a real CPU it is the median of
//! several batches.

use super::hooks::*;
use super::pace::{PACE, PARTS, whole};
use super::{Mode, word};
use core::arch::global_asm;
use guprof::dump::Source;
use guprof::record::{Arena, Costs, Cpu, Setup};

const BATCHES: usize = 9;
/// A batch's sum in ticks is then one turn's cost in parts.
const TURNS: u32 = PARTS as u32;

/// What a loop runs between two events: `dec` and `jnz`.
const LOOP_LENGTH: i64 = 2;

global_asm!(include_str!("calibrate.s"), start = const Event::Start as u8, probe = const Event::Probe as u8);

unsafe extern "sysv64" {
    safe fn guprof_time_calls(turns: u32);
    safe fn guprof_time_traced_calls(turns: u32);
    safe fn guprof_time_gates(turns: u32);
    safe fn guprof_time_jumps(turns: u32) -> u32;
    safe fn guprof_time_work(turns: u32) -> u32;
}

/// Fills in the costs, and the source if ticks prove to be instructions. It destroys the profile.
///
/// Interrupts are off, and no CPU records.
pub(super) fn calibrate(arena: &Arena, cpu: Cpu, mode: Mode, setup: &mut Setup) {
    PACE.choose(mode == Mode::Tracing, mode == Mode::Timer8254);
    if mode == Mode::Counting {
        return;
    }
    arena.reset(&Setup { trigger: None, ..*setup });
    word::start(cpu);
    if mode == Mode::Timer8254 {
        setup.costs.call = 2 * time_gate(cpu).max(0) as u64;
    } else {
        let (costs, instruction) = time_hooks(cpu, mode == Mode::Tracing);
        time_gate(cpu);
        setup.costs = costs;
        if instruction == PARTS && (0..BATCHES).all(|_| time_turn(guprof_time_jumps) == PARTS * jump_turn()) {
            setup.source = Source::Instructions;
        }
    }
    word::stop(cpu);
}

fn median(mut batch: impl FnMut() -> i64) -> i64 {
    let mut batches: [i64; BATCHES] = core::array::from_fn(|_| batch());
    guprof::sort::by_key(&mut batches, |&batch| batch);
    batches[BATCHES / 2]
}

/// How much `sum` grows in a batch.
fn growth(batch: extern "sysv64" fn(u32), sum: impl Fn() -> u64) -> i64 {
    median(|| {
        let before = sum();
        batch(TURNS);
        sum().wrapping_sub(before) as i64
    })
}

fn jump_turn() -> i64 {
    i64::from(guprof_jump_hook_length) + LOOP_LENGTH
}

/// One turn's cost in parts, for a loop that reads the clock itself.
fn time_turn(timed_loop: extern "sysv64" fn(u32) -> u32) -> i64 {
    i64::from(timed_loop(TURNS)) - 2
}

/// Returns the hooks' costs, and that of a plain instruction in parts.
fn time_hooks(cpu: Cpu, tracing: bool) -> (Costs, i64) {
    let (calls, return_lead): (extern "sysv64" fn(u32), _) = match tracing {
        false => (guprof_time_calls, guprof_return_hook_lead),
        true => (guprof_time_traced_calls, guprof_tracing_return_hook_lead),
    };
    calls(TURNS);
    let record = cpu.newest_record();
    let (before, with_work) = (growth(calls, || record.before.get()), growth(calls, || record.own.get()));

    // The jump hook reads no clock, so it shows what the hooks' other instructions cost.
    let instruction = median(|| time_turn(guprof_time_jumps)) / jump_turn();
    let work = median(|| time_turn(guprof_time_work)) - instruction * LOOP_LENGTH;
    let own = with_work - work;
    let probe = instruction * i64::from(guprof_probe_length);
    PACE.set_lead(instruction, own + instruction * i64::from(guprof_gate_lead - return_lead));
    // The `call` is the caller's own instruction, and the `ret` that follows the hook is the function's.
    let entry = before - instruction * (LOOP_LENGTH + 1) - probe * i64::from(record.probes.get());
    let ret = own - instruction;
    let jump = whole(instruction * i64::from(guprof_jump_hook_length));
    let call = (entry + ret).max(0) as u64;
    (Costs { entry: whole(entry), ret: whole(ret), jump, probe: whole(probe), call }, instruction)
}

/// Sets and returns what the gate costs beyond its lead.
fn time_gate(cpu: Cpu) -> i64 {
    let trail = growth(guprof_time_gates, || cpu.probed()) - PACE.ticks((LOOP_LENGTH * PARTS) as i32);
    PACE.set_trail(trail);
    trail
}
