//! Time. The common clock counts the instructions of all CPUs, and the nanoseconds in which none ran.
//!
//! A CPU's own time is its instructions, and what the common clock counts while it is halted.

use super::Observer;
use super::thread::Mode;
use guprof::dump::EventKind;

/// A guest's clock that seems to skip more than this day has been set, or is damaged.
const LONGEST_SLEEP: u64 = 86_400_000_000_000;
/// Sleeps stop counting here, after 52 days, so that a profile's totals stay within their limit.
const LATEST: u64 = 1 << 52;

#[derive(Default)]
pub(super) struct Clock {
    pub(super) now: u64,
    /// When recording last started.
    pub(super) started_at: u64,
    /// The guest's clock when it was last read, and `now` then.
    reading: (u64, u64),
    /// The present CPU is not the one that runs.
    pub(super) is_visiting: bool,
}

impl Observer {
    /// Gives the present CPU its share of the time since it was last settled. That is negative if a block has been
    /// cut short meanwhile.
    pub(super) fn settle(&mut self) {
        let cpu = &mut self.cpu;
        let ticks = self.clock.now.wrapping_sub(std::mem::replace(&mut cpu.settled_at, self.clock.now));
        let root = match cpu.exit.mode {
            _ if ticks == 0 => return,
            _ if cpu.is_halted => Some(self.idle),
            _ if self.clock.is_visiting => return,
            Mode::Kernel => None,
            _ => Some(cpu.exit.node),
        };
        let own = if cpu.is_halted { &mut cpu.idled } else { &mut cpu.ran };
        *own = own.wrapping_add(ticks);
        if self.is_recording {
            cpu.record.totals.elapsed = cpu.record.totals.elapsed.wrapping_add(ticks);
            root.into_iter().for_each(|root| cpu.record.roots.entry(root).or_default().1 += ticks as i64);
        }
    }

    /// Notes the guest's clock. After a halt, what it has gained on the instructions is time in which none ran.
    pub(super) fn read_clock(&mut self, nanoseconds: u64, after_halt: bool) {
        if after_halt {
            self.interrupt_block();
            let (before, then) = self.clock.reading;
            let slept = nanoseconds.saturating_sub(before).saturating_sub(self.clock.now.saturating_sub(then));
            if slept <= LONGEST_SLEEP && self.clock.now < LATEST {
                self.clock.now += slept;
                self.cpu.settled_at += if self.cpu.is_halted { 0 } else { slept };
            }
        }
        self.clock.reading = (nanoseconds, self.clock.now);
    }

    pub(super) fn begin_idle(&mut self) {
        self.settle();
        self.trace(EventKind::Call(Some(self.idle)));
        self.cpu.is_halted = true;
        if self.is_recording {
            self.cpu.record.roots.entry(self.idle).or_default().0 += 1;
        }
    }

    pub(super) fn end_idle(&mut self) {
        self.trace(EventKind::Return(Some(self.idle)));
        self.cpu.is_halted = false;
    }
}
