//! The slow path: takes an event from the gate to a shortcut or, failing that, to the recorder.
//!
//! It runs with interrupts off, in any context, and an NMI may enter it again.
//!
//! Each kind of event has a handler of its own. Those that only a macro announces are named by nothing but its rows in
//! the table of sleds, so the linker leaves out the code for threads, locks or stubs where a kernel has none.

use super::hooks::{self, Event};
use super::repair::repair;
use super::snapshot::{Saved, Snapshot};
use super::{Kernel, clock, initialised_kernel, spans, stubs};
use crate::__event;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::Relaxed;
use guprof::dump::Cause;
use guprof::record::layout::BUSY;
use guprof::record::{Cpu, Interrupted, Part, Recorder, Shortcut, Thread};

const NMI: u16 = 2;

/// What the gate passes: the request, `top`, the TSC, the CPU's block and its own stack. It gets the next `top`.
///
/// The request is an event, plus 256 times the instructions that came before the gate beyond a door's.
pub(super) type Handler = unsafe extern "sysv64" fn(i32, u64, u64, u64, *mut Saved) -> u64;

/// Tells the recorder of one kind of event, and returns the next `top`.
type Telling = unsafe fn(&mut Recorder<'static>, &Kernel, Snapshot) -> u64;

macro_rules! handlers {
    (always: $($always:ident),*; on_demand: $($announced:ident),*) => {
        static HANDLERS: [AtomicPtr<()>; Event::COUNT.next_power_of_two()] = {
            let mut handlers = [const { AtomicPtr::new(probe as _) }; Event::COUNT.next_power_of_two()];
            $(handlers[__event!($always)] = AtomicPtr::new(handle::<{ __event!($always) }> as _);)*
            handlers
        };
        $(const _: () = {
            #[unsafe(export_name = concat!("guprof_event_", __event!($announced)))]
            unsafe extern "sysv64" fn handler(request: i32, top: u64, now: u64, block: u64, saved: *mut Saved) -> u64 {
                // SAFETY: the gate's arguments are passed on.
                unsafe { handle::<{ __event!($announced) }>(request, top, now, block, saved) }
            }
        };)*
    };
}

handlers! {
    always: Call, Return, Jump, Branch, Mark, Control, ControlReturn, Start, Stop;
    on_demand: Switch, Idle, Wake, Enter, Leave, Ready, InterruptsOff, InterruptsOn, LockWait, LockAcquired, LockReleased
}

/// # Safety
///
/// `handler` is the address of that event's [`Handler`].
pub(super) unsafe fn install(event: Event, handler: usize) {
    HANDLERS[event as usize].store(handler as _, Relaxed);
}

/// The [`Handler`] that the gate calls.
pub(super) static ENTRANCE: AtomicPtr<()> = AtomicPtr::new(slow as _);

/// No CPU is recording.
#[inline(always)]
pub(super) fn choose_entrance(has_slow_clock: bool) {
    ENTRANCE.store(if has_slow_clock { by_slow_clock as Handler } else { slow } as _, Relaxed);
}

/// Reads the 8254 or the kernel's counter around an event, as the gate does the TSC. Every event, calibration's too,
/// then runs the same instructions outside the two readings.
unsafe extern "sysv64" fn by_slow_clock(request: i32, top: u64, tsc: u64, block: u64, saved: *mut Saved) -> u64 {
    // SAFETY: the gate took the block from the CPU's word, and its arguments are passed on.
    unsafe {
        // An NMI in the slow path may have cut a reading in two.
        if top == BUSY && request as u8 != Event::Start as u8 {
            return slow(request, top, tsc, block, saved);
        }
        let (top, block) = (read_and_handle(request, top, tsc, block, saved), Part::trusted(block).block());
        if !initialised_kernel().arena.is_on_counter() {
            clock::dither();
        }
        clock::read_slow_clock(block);
        block.slow_clock.resume(&block.ledger.clock);
        top
    }
}

/// It leaves by a jump, so its registers do not stay on the stack.
#[inline(never)]
unsafe extern "sysv64" fn read_and_handle(request: i32, top: u64, _: u64, address: u64, saved: *mut Saved) -> u64 {
    // SAFETY: as in the caller.
    unsafe {
        let block = Part::trusted(address).block();
        block.slow_clock.restore(&block.ledger.clock);
        slow(request, top, clock::read_slow_clock(block), address, saved)
    }
}

/// # Safety
///
/// Only the gate calls this, for the event that the sled was patched for. So does every function below assume.
unsafe extern "sysv64" fn slow(request: i32, top: u64, now: u64, block: u64, saved: *mut Saved) -> u64 {
    let handler = HANDLERS[request as usize % HANDLERS.len()].load(Relaxed);
    // SAFETY: the table holds only handlers, and the gate's arguments are passed on.
    unsafe { core::mem::transmute::<*mut (), Handler>(handler)(request, top, now, block, saved) }
}

#[inline(always)]
pub(super) unsafe extern "sysv64" fn handle<const EVENT: u32>(
    mut request: i32,
    mut top: u64,
    now: u64,
    block: u64,
    saved: *mut Saved,
) -> u64 {
    let (event, at) = (const { Event::from_code(EVENT).unwrap() }, Snapshot { saved, tracing: false });
    // SAFETY: the gate took the block from the CPU's word, and its arguments are passed on.
    unsafe {
        let (part, mut from) = (Part::trusted(block), Interrupted::User);
        match event {
            // Only hooks come by a longer way than a door.
            Event::Call | Event::Return => {}
            Event::Enter => (request, top, from) = mend_interrupted(part, top, at),
            Event::Control | Event::Stop => request = missing_fence(initialised_kernel()) << 8 | EVENT as i32,
            _ => request = EVENT as i32,
        }
        let shortcut = Shortcut::begin(part, top, now, part.block().costs.gate_in(request >> 8));
        let Some(top) = shortcut.and_then(|shortcut| take(shortcut, event, part, at, from)) else {
            return record(request, top, now, block, saved, tell::<EVENT>);
        };
        // Inlined, the rare case would cost the usual one registers.
        if event.is_of_a_span() {
            spans::note(event, at, part, top);
        } else if event.bears_on_spans(part) {
            spans::note_apart::<EVENT>(at, part, top);
        }
        top
    }
}

/// The library's own events take the plain gate, which has one instruction less on each side than the fenced one.
#[inline(always)]
fn missing_fence(kernel: &Kernel) -> i32 {
    -i32::from(kernel.arena.is_precise())
}

/// Repairs the hook that an interrupt came in, if any. Returns the request, `top`, and what was interrupted.
#[inline(always)]
unsafe fn mend_interrupted(part: Part, mut top: u64, at: Snapshot) -> (i32, u64, Interrupted) {
    let (mut more, mut from) = (0, Interrupted::User);
    // SAFETY: the sled is a stub's, so it tells where the frame is.
    unsafe {
        if let Some(frame) = at.stub_frame().filter(|frame| !frame.read_unaligned().is_from_user()) {
            let interrupted = frame.read_unaligned();
            let mut there = Some(at.position(interrupted.rip, interrupted.rsp));
            if hooks::code().contains(&interrupted.rip) {
                ((top, more), there) = (repair(frame, at.saved(), part, top), None);
            }
            from = match interrupted.had_interrupts_on() {
                false => Interrupted::Masked(there),
                true if stubs::needs_a_look(initialised_kernel(), interrupted.rip) => Interrupted::Doubtful,
                true => Interrupted::Kernel(there),
            };
        }
        if at.stub().vector == NMI {
            more += hooks::guprof_park_length;
        }
    }
    (more << 8 | Event::Enter as i32, top, from)
}

/// Takes the shortcut for an event, if it has one and this is its usual case.
#[inline(always)]
unsafe fn take(shortcut: Shortcut<'static>, event: Event, part: Part, at: Snapshot, from: Interrupted) -> Option<u64> {
    let costs = &part.block().costs;
    // SAFETY: each arm reads only what its kind of sled guarantees: a return address or an interrupt frame on the
    // stack, the code that follows the sled, or the two threads that `switch!` was given.
    unsafe {
        let kernel = initialised_kernel();
        match event {
            Event::Call => shortcut.call(&at.call(), &kernel.arena, || kernel.look_for_intruder(true, 0)),
            Event::Return => shortcut.ret(at.unwound(), costs.ticks(1), &kernel.arena.places),
            Event::Branch => match at.branch(kernel) {
                Some((leads_to, length)) => shortcut.jump(at.inside(), costs.ticks(length), leads_to == Event::Jump),
                None => shortcut.moment(Cause::SlowCall, at.inside().sp),
            },
            Event::Mark => shortcut.mark(at.inside()),
            Event::Switch => {
                let [from, to] = at.threads();
                shortcut.switch(&kernel.arena, at.inside().sp, from, to)
            }
            Event::Idle => shortcut.idle(at.inside().sp),
            Event::Wake => shortcut.wake(),
            Event::Enter => {
                let stub = at.stub();
                shortcut.interrupt(stub.vector.into(), from, costs.ticks(stub.instructions.into()), costs.ticks(1))
            }
            Event::Leave => shortcut.interrupt_return(costs.ticks(at.stub().instructions.into()), costs.ticks(1)),
            _ if event == Event::Ready || event.is_of_a_span() => shortcut.moment(Cause::Span, at.inside().sp),
            _ => None,
        }
    }
}

/// Calibration's event. It comes deep in the stack, where `record` has no room.
unsafe extern "sysv64" fn probe(_: i32, top: u64, now: u64, block: u64, _: *mut Saved) -> u64 {
    // SAFETY: the gate took the block from the CPU's word.
    let cpu = unsafe { initialised_kernel().arena.cpu_of(Part::trusted(block)) };
    // A turn is shorter than the 8254's tick, and may keep step with it. So the TSC times it.
    let by_tsc = || cpu.block.ledger.clock.last.get().wrapping_add(clock::WAITED.load(Relaxed));
    cpu.probe(if cpu.arena.has_slow_clock() && !cpu.arena.is_on_counter() { by_tsc() } else { now });
    top
}

/// Records any event.
#[inline(never)]
unsafe fn record(request: i32, mut top: u64, now: u64, block: u64, saved: *mut Saved, tell: Telling) -> u64 {
    // SAFETY: the gate took the block from the CPU's word.
    let (kernel, part) = unsafe { (initialised_kernel(), Part::trusted(block)) };
    let (block, mut more) = (part.block(), request >> 8);
    let (cpu, at) = (kernel.arena.cpu_of(part), Snapshot { saved, tracing: block.ring.is_on() });
    // SAFETY: a handler returns through its frame.
    unsafe {
        let frame = if request as u8 == Event::Call as u8 { at.handler_frame(kernel) } else { None };
        if let Some(frame) = frame.filter(|frame| !frame.read_unaligned().is_from_user()) {
            let (repaired, again) = repair(frame, at.saved(), part, top);
            (top, more) = (repaired, more + again);
        }
    }
    let recorder = &mut if cpu.is_recording() && top != BUSY {
        cpu.pause(top, now, block.costs.gate_in(more))
    } else {
        let Some(recorder) = begin_unusually(cpu, request as u8 == Event::Start as u8, now) else { return BUSY };
        recorder
    };
    let surprises = cpu.surprises();
    // SAFETY: the caller's promise is passed on.
    let top = unsafe { tell(recorder, kernel, at) };
    if cpu.surprises() != surprises {
        kernel.look_for_intruder(cpu.surprises().0 != surprises.0, cpu.surprises().1);
    }
    top
}

/// Begins an event that finds the CPU not recording, or the slow path at work. `None` if it is not to be recorded.
#[inline(always)]
fn begin_unusually(cpu: Cpu<'_>, is_start: bool, now: u64) -> Option<Recorder<'_>> {
    match (is_start, cpu.is_recording()) {
        (true, _) => Some(cpu.start(now)),
        (_, false) => None,
        _ if cpu.arena.has_slow_clock() => {
            cpu.drop_interrupt();
            None
        }
        _ => cpu.nest(now),
    }
}

/// The [`Telling`] of each event.
unsafe fn tell<const EVENT: u32>(recorder: &mut Recorder<'static>, kernel: &Kernel, at: Snapshot) -> u64 {
    let (event, Cpu { part, block, .. }) = (const { Event::from_code(EVENT).unwrap() }, recorder.cpu());
    let (inside, costs) = (at.inside(), &block.costs);
    // SAFETY: as in `take`.
    unsafe {
        match event {
            Event::Call => match at.handler_frame(kernel) {
                Some(frame) => recorder.handler(at.saved().pc, inside.sp, &at.interrupted(kernel, Some(frame))),
                None => recorder.call(&at.call()),
            },
            Event::Return => recorder.ret(at.unwound(), costs.ticks(1)),
            Event::Jump => recorder.jump(inside, costs.ticks(1)),
            Event::Branch => match at.branch(kernel) {
                Some((Event::Return, instructions)) => recorder.ret(at.unwound(), costs.ticks(instructions)),
                Some((_, instructions)) => recorder.jump(inside, costs.ticks(instructions)),
                None => _ = recorder.moment(Cause::SlowCall, inside),
            },
            Event::Mark => recorder.mark(inside),
            Event::Switch => {
                let [from, to] = at.threads();
                recorder.switch(inside, from, to);
            }
            Event::Idle => recorder.idle(inside),
            Event::Wake => recorder.wake(),
            Event::Enter => {
                let (stub, from) = (at.stub(), at.interrupted_by_stub(kernel));
                recorder.interrupt(stub.vector.into(), &from, costs.ticks(stub.instructions.into()));
            }
            Event::Leave => recorder.interrupt_return(costs.ticks(at.stub().instructions.into())),
            // The door is called by a stub's first instruction, so the kernel was in the stub's caller.
            Event::Control => recorder.control(at.call().caller),
            Event::ControlReturn => recorder.control_return(),
            Event::Stop => {
                recorder.stop(inside, || {
                    if kernel.arena.has_slow_clock() { clock::read_slow_clock(block) } else { clock::tsc() }
                });
                return BUSY;
            }
            Event::Named => recorder.rename(inside, &*(at.saved().rdi as *const Thread)),
            Event::Start => kernel.arena.set_hook_stack_bytes(at.hook_stack_bytes() as u8),
            _ => _ = recorder.moment(Cause::Span, inside),
        }
        let top = recorder.resume(match event {
            // A stub's sled ends in a second nop.
            Event::Enter | Event::Leave => 1,
            Event::ControlReturn | Event::Start => missing_fence(kernel),
            _ => 0,
        });
        if event.bears_on_spans(part) {
            spans::note_apart::<EVENT>(at, part, top);
        }
        top
    }
}
