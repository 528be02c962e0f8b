//! What the profiler's own instructions cost on one CPU, by its calibration.

use super::layout::{Long, TALLY_SHIFT};

/// Calibrated figures are in this many parts of a tick.
pub const PARTS: i64 = 256;

/// What calibration measured, in parts. A hook's cost is what it adds to the interval that it closes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Calibration {
    /// The entry hook.
    pub entry: i64,
    /// The return hook.
    pub ret: i64,
    /// The hook at a tail jump.
    pub jump: i64,
    /// One step along a slot's chain.
    pub probe: i64,
    /// One plain instruction.
    pub instruction: i64,
    /// What the way into the slow path adds to the interval that it closes.
    pub gate_in: i64,
    /// What the way out adds to the next one, beyond what a hook would.
    pub gate_out: i64,
    /// What the return hook adds to the tally. This is no time, but the unit in which other costs are tallied.
    pub return_tally: i64,
}

/// The same in whole ticks, as the slow path needs it. It is written only while the CPU does not record.
#[repr(C)]
pub struct Costs {
    entry: Long,
    ret: Long,
    jump: Long,
    probe: Long,
    instruction: Long,
    gate_in: Long,
    gate_out: Long,
    /// The parts that `gate_out` leaves out, and their sum so far. A whole event may cost under a tick of the 8254.
    fraction: Long,
    owed: Long,
    return_tally: Long,
    /// The parts that a unit of the tally stands for.
    tally_unit: Long,
    /// The parts of a unit that a tick makes.
    tally_rate: Long,
    /// A call and its return in parts, at the first start and at the last halt. Zero until measured.
    pub call: [Long; 2],
}

#[inline(always)]
fn whole(parts: i64) -> i64 {
    (parts + PARTS / 2) >> PARTS.ilog2()
}

impl Costs {
    /// Takes a calibration. With a `coarse` clock, fractions of a tick are carried from one event to the next.
    pub fn set(&self, measured: &Calibration, coarse: bool) {
        let Calibration { entry, ret, jump, probe, instruction, gate_in, gate_out, return_tally } = *measured;
        let fraction = if coarse { gate_out.rem_euclid(PARTS) } else { 0 };
        let cells = [&self.entry, &self.ret, &self.jump, &self.probe, &self.gate_in, &self.gate_out];
        for (cell, parts) in cells.iter().zip(&[entry, ret, jump, probe, gate_in, gate_out - fraction]) {
            cell.set(whole(*parts) as u64);
        }
        self.instruction.set(instruction as u64);
        self.fraction.set(fraction as u64);
        self.owed.set(0);
        self.tally_rate.set((return_tally * PARTS / whole(ret).max(1)) as u64);
        self.return_tally.set(return_tally as u64);
        self.tally_unit.set((whole(ret).max(0) as u64 * PARTS as u64).checked_div(return_tally as u64).unwrap_or(0));
    }

    /// What so many plain instructions take.
    #[inline(always)]
    pub fn ticks(&self, instructions: i32) -> i64 {
        whole(i64::from(instructions) * self.instruction.peek() as i64)
    }

    /// The profiler's share of an interval that the gate closes, if so many more instructions came before it.
    #[inline(always)]
    pub fn gate_in(&self, more: i32) -> i64 {
        self.gate_in.peek() as i64 + self.ticks(more)
    }

    /// Its further share of the interval that it opens, if so many more instructions follow it.
    #[inline(always)]
    pub fn gate_out(&self, more: i32) -> i64 {
        self.gate_out.peek() as i64 + self.ticks(more)
    }

    /// The tick that this event's fraction completes, if it does.
    #[inline]
    pub fn take_owed(&self) -> i64 {
        let owed = self.owed.get() + self.fraction.get();
        self.owed.set(owed % PARTS as u64);
        (owed / PARTS as u64) as i64
    }

    /// The entry hook's, after so many probes, and with the jump hook's for a tail call.
    #[inline]
    pub(super) fn entry(&self, probes: u16, jumped: bool) -> u64 {
        let direct = self.entry.peek().wrapping_add(self.probe.peek().wrapping_mul(probes.into()));
        direct.wrapping_add(if jumped { self.jump.peek() } else { 0 })
    }

    pub(super) fn ret(&self) -> u64 {
        self.ret.peek()
    }

    #[inline(always)]
    pub(super) fn jump(&self) -> i64 {
        self.jump.peek() as i64
    }

    /// What the return hook adds to `top`, besides popping the frame.
    pub fn return_tally(&self) -> u64 {
        self.return_tally.peek() << TALLY_SHIFT
    }

    /// What a hook that costs `ticks` must add to `top`.
    #[inline]
    pub(super) fn tally(&self, ticks: u64) -> u32 {
        let units = whole((ticks as i64).wrapping_mul(self.tally_rate.peek() as i64));
        (units.clamp(0, u16::MAX.into()) as u32) << TALLY_SHIFT
    }

    /// The ticks that the tally in `top` stands for.
    #[inline(always)]
    pub(super) fn tallied(&self, top: u64) -> u64 {
        (top >> TALLY_SHIFT).wrapping_mul(self.tally_unit.peek()) / PARTS as u64
    }
}
