//! The machine's clock, by which its CPUs run side by side, though QEMU has them take turns.
//!
//! A tick is an instruction, or a nanosecond in which no CPU runs. The turns of one round all begin at one time, and
//! the round ends with the longest. A CPU that has waited for another goes on no earlier than that one has got to.

use super::Counter;
use super::cpu::Cpu;
use guprof::dump::EventKind;

/// A guest's clock that seems to skip more than this day has been set, or is damaged.
const LONGEST_SLEEP: u64 = 86_400_000_000_000;
/// Sleeps stop counting here, after 52 days, so that a profile's totals stay within their limit.
const LATEST: u64 = 1 << 52;

#[derive(Default)]
pub(crate) struct Clock {
    /// When the present round began.
    round: u64,
    /// When recording last started, and how long it had run before.
    pub started_at: u64,
    pub recorded: u64,
    /// The plugin's latest reading, while no CPU has run since one halted.
    reading: Option<u64>,
}

impl Counter {
    /// The furthest that any CPU has got.
    pub fn wall(&self) -> u64 {
        self.cpus().map(|cpu| cpu.now).max().unwrap_or(0)
    }

    /// Gives the present CPU its time since it was last settled. That is negative if a block has been cut short.
    pub fn settle(&mut self) {
        let cpu = &mut self.cpu;
        let ticks = cpu.now.wrapping_sub(std::mem::replace(&mut cpu.settled_at, cpu.now));
        if ticks == 0 {
            return;
        }
        let own = if cpu.is_halted { &mut cpu.idled } else { &mut cpu.ran };
        *own = own.wrapping_add(ticks);
        if !self.is_recording {
            return;
        }
        cpu.record.totals.elapsed = cpu.record.totals.elapsed.wrapping_add(ticks);
        if cpu.is_halted || !cpu.stack.exit.is_on_path() {
            cpu.record.rows.entry(if cpu.is_halted { self.idle } else { cpu.node() }).or_default().1 += ticks as i64;
        }
        if let Some(taint) = cpu.stack.note.taint.filter(|_| !cpu.is_halted) {
            self.doubts.charge(taint, ticks as i64);
        }
    }

    /// Has the present CPU go on no earlier than this. The time between is idle if it is halted, and else nobody's.
    pub(super) fn wait_until(&mut self, time: u64) {
        self.settle();
        self.cpu.now = self.cpu.now.max(time);
        if !self.cpu.is_halted {
            self.cpu.settled_at = self.cpu.now;
        }
        self.settle();
    }

    /// Brings all CPUs to one time.
    pub fn line_up(&mut self) {
        self.bring_all_to(self.wall());
    }

    fn bring_all_to(&mut self, wall: u64) {
        self.clock.round = wall;
        self.each_cpu(|counter| counter.wait_until(wall));
    }

    /// Makes this CPU the present one. The last one's block must have ended.
    pub fn turn_to(&mut self, number: u8) {
        self.settle();
        self.settle_depth();
        if number < self.cpu.number {
            self.clock.round = self.wall();
        }
        let known = self.others.iter().position(|cpu| cpu.number == number);
        let index = known.unwrap_or_else(|| {
            let stack = super::notes::unstarted(self.threads.unnamed(), &mut self.tree);
            self.others.push(Cpu::new(number, stack, self.clock.round));
            self.others.len() - 1
        });
        std::mem::swap(&mut self.cpu, &mut self.others[index]);
        let has_waited = std::mem::take(&mut self.cpu.is_waiting);
        self.wait_until(if has_waited { self.wall() } else { self.clock.round });
        if known.is_none() && self.is_recording {
            self.join_recording();
        }
    }

    /// The present CPU has halted, when the plugin's clock read this. Its block must have ended.
    pub fn sleep(&mut self, nanoseconds: u64) {
        if !self.cpu.is_halted {
            self.begin_idle();
        }
        self.clock.reading = Some(nanoseconds);
    }

    /// No CPU has run up to this reading. If all are halted, the time has passed for all.
    pub fn sleep_until(&mut self, nanoseconds: u64) {
        let Some(before) = self.clock.reading.filter(|&before| before < nanoseconds) else { return };
        self.clock.reading = Some(nanoseconds);
        let (slept, wall) = (nanoseconds - before, self.wall());
        if slept <= LONGEST_SLEEP && wall < LATEST && self.cpus().all(|cpu| cpu.is_halted) {
            self.bring_all_to(wall + slept);
        }
    }

    pub fn begin_idle(&mut self) {
        self.settle();
        self.trace(EventKind::Call(Some(self.idle)));
        (self.cpu.is_halted, self.cpu.is_revocable) = (true, false);
        if self.is_recording {
            self.cpu.record.rows.entry(self.idle).or_default().0 += 1;
        }
    }

    /// The present CPU is about to run a block.
    pub fn wake(&mut self) {
        self.clock.reading = None;
        if self.cpu.is_halted {
            self.wait_until(self.wall());
            self.trace(EventKind::Return(Some(self.idle)));
            self.cpu.is_halted = false;
        }
    }
}
