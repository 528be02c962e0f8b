//! Tells the recorder of spans, once an event's time has been charged.

use super::hooks::Event;
use super::snapshot::Snapshot;
use super::{initialised_kernel, slow};
use core::arch::asm;
use guprof::record::{Lock, Part, Spans, Thread};

const INTERRUPT_FLAG: u64 = 1 << 9;

pub(crate) fn name_thread(thread: &Thread, name: &[u8]) {
    thread.set_name(name);
    // SAFETY: a door keeps every register and flag, and the slow path uses the thread only until it returns.
    unsafe {
        slow::install(Event::Named, slow::handle::<{ Event::Named as u32 }> as slow::Handler as usize);
        asm!("call {}", in(reg) Event::Named.door(false), in("rdi") thread, options(preserves_flags));
    }
}

impl Event {
    /// Whether it is there only for spans, and so stays a nop in a recording without them.
    #[inline(always)]
    pub(super) fn is_of_a_span(self) -> bool {
        matches!(
            self,
            Self::InterruptsOff | Self::InterruptsOn | Self::LockWait | Self::LockAcquired | Self::LockReleased
        )
    }

    /// Whether it has something for [`note`] on this CPU.
    #[inline(always)]
    pub(super) fn bears_on_spans(self, cpu: Part) -> bool {
        let masks = matches!(self, Self::Enter | Self::Leave | Self::Idle | Self::Wake);
        self == Self::Ready || self.is_of_a_span() || (masks && cpu.block().has_spans.get() != 0)
    }
}

/// [`note`], as a function of its own.
#[inline(never)]
pub(super) unsafe fn note_apart<const EVENT: u32>(at: Snapshot, part: Part, top: u64) {
    // SAFETY: the caller's promise is passed on.
    unsafe { note(const { Event::from_code(EVENT).unwrap() }, at, part, top) }
}

/// # Safety
///
/// The event is the one that the sled was patched for, and it has ended with `top`.
#[inline(always)]
pub(super) unsafe fn note(event: Event, at: Snapshot, part: Part, top: u64) {
    // SAFETY: there has been an event.
    let cpu = unsafe { initialised_kernel() }.arena.cpu_of(part);
    let Some(now) = cpu.moment_after(top) else {
        cpu.block.losses.dropped_spans.add(matches!(event, Event::LockWait | Event::LockAcquired).into());
        return;
    };
    let saved = at.saved();
    let spans = Spans::at(cpu, now, if event == Event::Leave { 0 } else { saved.pc - 1 });
    // SAFETY: the sled of a lock has a name in rsi and its length in rdx, which is zero for none. A name from C has no
    // length, but a NUL, at which reading stops.
    let name = (0..saved.rdx).map_while(|at| (saved.rsi != 0).then(|| unsafe { *((saved.rsi + at) as *const u8) }));
    let lock = Lock { address: saved.rdi, key: if saved.rsi == 0 { saved.rdi } else { saved.rsi }, name };
    match event {
        Event::InterruptsOff => spans.interrupts_off(),
        Event::Wake if saved.flags & INTERRUPT_FLAG == 0 => spans.interrupts_off(),
        Event::InterruptsOn | Event::Idle => spans.interrupts_on(),
        Event::LockWait => spans.lock_wait(lock),
        Event::LockAcquired => spans.lock_acquired(lock),
        Event::LockReleased => spans.lock_released(saved.rdi),
        // SAFETY: this is the thread that `wake!` was given.
        Event::Ready => spans.wake(unsafe { &*(saved.rdi as *const Thread) }),
        Event::Enter => {
            // SAFETY: the sled is a stub's.
            let were_on = unsafe { at.stub_frame().is_none_or(|frame| frame.read_unaligned().had_interrupts_on()) };
            spans.interrupt(were_on, saved.flags & INTERRUPT_FLAG != 0);
        }
        Event::Leave => spans.interrupt_return(),
        _ => {}
    }
}
