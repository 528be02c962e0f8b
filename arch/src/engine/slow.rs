//! The slow path: turns what the gate saved into an event for a shortcut or, failing that, for the recorder.
//!
//! It runs with interrupts off, in any context, and an NMI may enter it again.

use super::hooks::{self, Event};
use super::repair::{InterruptFrame, repair};
use super::{Kernel, clock, jumps, kernel, spans};
use guprof::dump::Cause;
use guprof::record::layout::BUSY;
use guprof::record::{Call, Cpu, Interrupted, Part, Position, Recorder, Shortcut, Thread, Tree};

/// The gate's stack, from its lowest address.
#[repr(C)]
pub(super) struct Saved {
    rbp: u64,
    r11: u64,
    r10: u64,
    r9: u64,
    r8: u64,
    pub(super) rsi: u64,
    pub(super) flags: u64,
    pub(super) rdi: u64,
    pub(super) rdx: u64,
    rcx: u64,
    pub(super) rax: u64,
    /// The address after the sled. Above it is the kernel's own stack.
    pub(super) pc: u64,
}

/// The numbers in the nop after an `interrupt_enter!` or `interrupt_leave!` sled.
#[derive(Clone, Copy)]
#[repr(C, packed)]
struct Stub {
    _opcode: [u8; 3],
    vector: u16,
    words: u8,
    instructions: u8,
}

const SLED_BYTES: u64 = 5;
const NMI: u16 = 2;
const SYSCALL: u16 = 256;

/// What a hook has pushed when it reads its stack pointer for a frame. A tracing hook has one word more.
const HOOK_STACK_BYTES: u64 = 32;

/// What the gate passes: the request, `top`, the TSC, the CPU's block and its own stack. It gets the next `top`.
///
/// The request is an event, plus 256 times the instructions that came before the gate beyond a door's.
type Handler = unsafe extern "sysv64" fn(i32, u64, u64, u64, *mut Saved) -> u64;

/// # Safety
///
/// Only the gate calls this.
pub(super) unsafe extern "sysv64" fn slow(request: i32, top: u64, now: u64, block: u64, saved: *mut Saved) -> u64 {
    static HANDLERS: [Handler; Event::COUNT.next_power_of_two()] = {
        let mut handlers = [record as Handler; Event::COUNT.next_power_of_two()];
        handlers[Event::Call as usize] = shortcut::<{ Event::Call as u32 }>;
        handlers[Event::Return as usize] = shortcut::<{ Event::Return as u32 }>;
        handlers[Event::Mark as usize] = shortcut::<{ Event::Mark as u32 }>;
        handlers[Event::Switch as usize] = shortcut::<{ Event::Switch as u32 }>;
        handlers[Event::Idle as usize] = shortcut::<{ Event::Idle as u32 }>;
        handlers[Event::Wake as usize] = shortcut::<{ Event::Wake as u32 }>;
        handlers[Event::Leave as usize] = shortcut::<{ Event::Leave as u32 }>;
        handlers[Event::Ready as usize] = shortcut::<{ Event::Ready as u32 }>;
        handlers[Event::InterruptsOff as usize] = shortcut::<{ Event::InterruptsOff as u32 }>;
        handlers[Event::InterruptsOn as usize] = shortcut::<{ Event::InterruptsOn as u32 }>;
        handlers[Event::LockWait as usize] = shortcut::<{ Event::LockWait as u32 }>;
        handlers[Event::LockAcquired as usize] = shortcut::<{ Event::LockAcquired as u32 }>;
        handlers[Event::LockReleased as usize] = shortcut::<{ Event::LockReleased as u32 }>;
        handlers[Event::Enter as usize] = enter;
        handlers[Event::Probe as usize] = probe;
        handlers
    };
    // SAFETY: the gate's arguments are passed on.
    unsafe { HANDLERS[request as usize % HANDLERS.len()](request, top, now, block, saved) }
}

/// Tries the shortcut for one kind of event.
unsafe extern "sysv64" fn shortcut<const EVENT: u32>(
    request: i32,
    top: u64,
    now: u64,
    block: u64,
    saved: *mut Saved,
) -> u64 {
    // SAFETY: the gate took the block from the CPU's word.
    let (part, sled) = (unsafe { Part::trusted(block) }, Sled { saved, tracing: false });
    let (costs, event) = (&part.block().costs, Event::from_code(EVENT));
    // Only hooks come by a longer way than a door.
    let request = if matches!(event, Some(Event::Call | Event::Return)) { request } else { EVENT as i32 };
    // SAFETY: the event is the one that the sled was patched for.
    let taken = Shortcut::begin(part, top, now, costs.gate_in(request >> 8)).and_then(|shortcut| unsafe {
        match event? {
            Event::Call => {
                let kernel = kernel()?;
                let nodes = Tree(part).used();
                let top = shortcut.call(&sled.call(), &kernel.arena)?;
                if kernel.cpus.is_none() && Tree(part).used() != nodes {
                    kernel.look_for_intruder((nodes, 0), (nodes + 1, 0));
                }
                Some(top)
            }
            Event::Return => shortcut.ret(sled.unwound(), costs.ticks(1), &kernel()?.arena.places),
            Event::Mark => shortcut.mark(sled.inside()),
            Event::Switch => {
                let [from, to] = sled.threads();
                shortcut.switch(&kernel()?.arena, sled.inside().sp, from, to)
            }
            Event::Idle => shortcut.idle(sled.inside().sp),
            Event::Wake => shortcut.wake(),
            Event::Leave => shortcut.interrupt_return(costs.ticks(sled.stub().instructions.into()), costs.ticks(1)),
            _ => shortcut.moment(Cause::Span, sled.inside().sp),
        }
    });
    if let (Some(top), Some(event)) = (taken, event.filter(|event| event.bears_on_spans(part))) {
        // SAFETY: likewise.
        unsafe {
            if event.is_of_a_span() || event == Event::Ready {
                note_inline(event, sled, part, top)
            } else {
                note_spans(event, sled, part, top)
            }
        };
    }
    // SAFETY: the gate's arguments are passed on.
    taken.unwrap_or_else(|| unsafe { record(request, top, now, block, saved) })
}

/// Repairs the hook that an interrupt came in, if any, and then tries the shortcut.
unsafe extern "sysv64" fn enter(_: i32, mut top: u64, now: u64, block: u64, saved: *mut Saved) -> u64 {
    // SAFETY: the gate took the block from the CPU's word, and the sled is a stub's, so it tells where the frame is.
    unsafe {
        let (part, sled) = (Part::trusted(block), Sled { saved, tracing: false });
        let (costs, stub) = (&part.block().costs, sled.stub());
        let (mut more, mut from) = (0, Interrupted::User);
        if let Some(frame) = sled.stub_frame().filter(|frame| !frame.read_unaligned().is_from_user()) {
            let interrupted = frame.read_unaligned();
            let mut at = Some(sled.position(interrupted.rip, interrupted.rsp));
            if hooks::code().contains(&interrupted.rip) {
                ((top, more), at) = (repair(frame, sled.saved(), part, top), None);
            }
            from = if interrupted.had_interrupts_on() { Interrupted::Kernel(at) } else { Interrupted::Masked(at) };
        }
        if stub.vector == NMI {
            more += hooks::guprof_park_length;
        }
        Shortcut::begin(part, top, now, costs.gate_in(more))
            .and_then(|shortcut| {
                shortcut.interrupt(stub.vector.into(), from, costs.ticks(stub.instructions.into()), costs.ticks(1))
            })
            .inspect(|&top| {
                if Event::Enter.bears_on_spans(part) {
                    note_spans(Event::Enter, sled, part, top);
                }
            })
            .unwrap_or_else(|| record(more << 8 | Event::Enter as i32, top, now, block, saved))
    }
}

/// Calibration's event. It comes deep in the stack, where `record` has no room.
unsafe extern "sysv64" fn probe(_: i32, top: u64, tsc: u64, block: u64, _: *mut Saved) -> u64 {
    let Some(kernel) = kernel() else { return BUSY };
    // SAFETY: the gate took the block from the CPU's word.
    let cpu = kernel.arena.cpu_of(unsafe { Part::trusted(block) });
    let on_8254 = kernel.arena.is_on_8254();
    cpu.probe(if on_8254 { clock::read_8254(cpu.block) } else { tsc });
    if on_8254 {
        clock::resume_8254(cpu.block);
    }
    top
}

#[inline(always)]
unsafe fn note_inline(event: Event, sled: Sled, part: Part, top: u64) {
    if let Some(kernel) = kernel() {
        // SAFETY: the caller's event has ended.
        unsafe { spans::note(event, sled, kernel.arena.cpu_of(part), top) }
    }
}

#[inline(never)]
unsafe fn note_spans(event: Event, sled: Sled, part: Part, top: u64) {
    // SAFETY: the caller's promise is passed on.
    unsafe { note_inline(event, sled, part, top) }
}

/// Records any event.
#[inline(never)]
unsafe extern "sysv64" fn record(request: i32, mut top: u64, tsc: u64, block: u64, saved: *mut Saved) -> u64 {
    // SAFETY: the gate took the block from the CPU's word.
    let part = unsafe { Part::trusted(block) };
    let (block, mut more) = (part.block(), request >> 8);
    let (Some(kernel), Some(event)) = (kernel(), Event::from_code(request as u32 & 0xff)) else { return BUSY };
    let (cpu, sled) = (kernel.arena.cpu_of(part), Sled { saved, tracing: block.ring.is_on() });
    let on_8254 = kernel.arena.is_on_8254();
    // An NMI in the slow path may have cut a reading of the 8254 in two.
    let now = if on_8254 && (top != BUSY || !cpu.is_recording()) { clock::read_8254(block) } else { tsc };
    // SAFETY: here and below, the event is the one that the sled was patched for.
    let handler_frame = if event == Event::Call { unsafe { sled.handler_frame(kernel) } } else { None };
    // SAFETY: a handler returns through its frame.
    if let Some(frame) = handler_frame.filter(|frame| !unsafe { frame.read_unaligned() }.is_from_user()) {
        // SAFETY: likewise.
        let (repaired, again) = unsafe { repair(frame, sled.saved(), part, top) };
        (top, more) = (repaired, more + again);
    }

    let mut recorder = if cpu.is_recording() && top != BUSY {
        cpu.pause(top, now, block.costs.gate_in(more))
    } else {
        match begin_unusually(cpu, event, now) {
            Ok(recorder) => recorder,
            Err(top) => return top,
        }
    };
    let surprises = cpu.surprises();
    let (at, costs) = (sled.inside(), &block.costs);
    // SAFETY: each arm reads only what its kind of sled guarantees: a return address or an interrupt frame on the
    // stack, the code that follows the sled, or the two threads that `switch!` was given.
    unsafe {
        match event {
            Event::Call => match handler_frame {
                Some(frame) => recorder.handler(sled.saved().pc, at.sp, &sled.interrupted(kernel, Some(frame))),
                None => recorder.call(&sled.call()),
            },
            Event::Return => recorder.ret(sled.unwound(), costs.ticks(1)),
            Event::Jump => recorder.jump(at, costs.ticks(1)),
            Event::Branch => match sled.branch(kernel) {
                Some((Event::Return, instructions)) => recorder.ret(sled.unwound(), costs.ticks(instructions)),
                Some((_, instructions)) => recorder.jump(at, costs.ticks(instructions)),
                None => _ = recorder.moment(Cause::SlowCall, at),
            },
            Event::Mark => recorder.mark(at),
            Event::Switch => {
                let [from, to] = sled.threads();
                recorder.switch(at, from, to);
            }
            Event::Idle => recorder.idle(at),
            Event::Wake => recorder.wake(),
            Event::Enter => {
                let (stub, from) = (sled.stub(), sled.interrupted(kernel, sled.stub_frame()));
                recorder.interrupt(stub.vector.into(), &from, costs.ticks(stub.instructions.into()));
            }
            Event::Leave => recorder.interrupt_return(costs.ticks(sled.stub().instructions.into())),
            // The door is called by a stub's first instruction, so the kernel was in the stub's caller.
            Event::Control => recorder.control(sled.call().caller),
            Event::ControlReturn => recorder.control_return(),
            Event::Stop => {
                recorder.stop(at, || if on_8254 { clock::read_8254(block) } else { clock::tsc() });
                return BUSY;
            }
            Event::Named => recorder.rename(at, &*(sled.saved().rdi as *const Thread)),
            Event::Start => kernel.arena.set_hook_stack_bytes(sled.hook_stack_bytes() as u8),
            Event::Probe => {}
            _ => _ = recorder.moment(Cause::Span, at),
        }
    }
    if kernel.cpus.is_none() && cpu.surprises() != surprises {
        kernel.look_for_intruder(surprises, cpu.surprises());
    }
    // A stub's sled ends in a second nop.
    let gate_out = costs.gate_out(matches!(event, Event::Enter | Event::Leave).into());
    let top = recorder.resume(gate_out + if on_8254 { costs.take_owed() } else { 0 });
    if event.bears_on_spans(part) {
        // SAFETY: the event is the one that the sled was patched for.
        unsafe { note_spans(event, sled, part, top) };
    }
    if on_8254 {
        clock::resume_8254(block);
    }
    top
}

/// Begins an event that finds the CPU not recording, or the slow path at work. Fails with the next `top`.
#[cold]
fn begin_unusually<'a>(cpu: Cpu<'a>, event: Event, now: u64) -> Result<Recorder<'a>, u64> {
    let on_8254 = cpu.arena.is_on_8254();
    match event {
        Event::Start => Ok(cpu.start(now)),
        _ if !cpu.is_recording() => Err(BUSY),
        _ if on_8254 => {
            cpu.drop_interrupt();
            Err(BUSY)
        }
        _ => cpu.nest(now).ok_or(BUSY),
    }
}

/// The sled that an event came from, as the gate's stack shows it.
#[derive(Clone, Copy)]
pub(super) struct Sled {
    saved: *mut Saved,
    tracing: bool,
}

impl Sled {
    #[inline(always)]
    pub(super) fn saved(&self) -> &Saved {
        // SAFETY: the gate passes its own stack.
        unsafe { &*self.saved }
    }

    /// The kernel's stack pointer at the sled.
    #[inline(always)]
    fn stack(self) -> *mut u64 {
        self.saved.wrapping_add(1).cast()
    }

    #[inline(always)]
    fn hook_stack_bytes(self) -> u64 {
        HOOK_STACK_BYTES + 8 * u64::from(self.tracing)
    }

    /// Puts a stack pointer on the scale of the hooks' frames.
    #[inline(always)]
    fn position(self, pc: u64, sp: u64) -> Position {
        Position { pc, sp: sp.wrapping_sub(self.hook_stack_bytes()), unwound: false }
    }

    #[inline(always)]
    fn inside(self) -> Position {
        self.position(self.saved().pc - SLED_BYTES, self.stack() as u64)
    }

    #[inline(always)]
    fn unwound(self) -> Position {
        Position { unwound: true, ..self.inside() }
    }

    /// The sled is a function's entry.
    #[inline(always)]
    unsafe fn call(self) -> Call {
        // SAFETY: the caller knows that a return address is on top.
        let site = unsafe { self.stack().read_unaligned() };
        // A call may be a function's last instruction, so its return address may be the next function.
        let caller = self.position(site.wrapping_sub(1), self.stack().wrapping_add(1) as u64);
        Call { pc: self.saved().pc, site, sp: self.inside().sp, caller }
    }

    /// The sled is a switch's, and the threads are not used after the event.
    #[inline(always)]
    unsafe fn threads<'a>(self) -> [&'a Thread; 2] {
        // SAFETY: the caller's promise.
        unsafe { [&*(self.saved().rdi as *const Thread), &*(self.saved().rsi as *const Thread)] }
    }

    /// What the tail jump after the sled is, and how many instructions it takes. `None` if it is not taken.
    #[inline(never)]
    unsafe fn branch(self, kernel: &Kernel) -> Option<(Event, i32)> {
        let Saved { rbp, r11, r10, r9, r8, rsi, flags, rdi, rdx, rcx, rax, pc } = *self.saved();
        let registers = [rax, rcx, rdx, 0, self.stack() as u64, rbp, rsi, rdi, r8, r9, r10, r11, 0, 0, 0, 0];
        // SAFETY: the caller knows that the sled is a tail jump's.
        unsafe { jumps::decide(kernel, pc, &registers, flags) }
    }

    /// The sled is a stub's.
    #[inline(always)]
    unsafe fn stub(self) -> Stub {
        // SAFETY: the caller's promise.
        unsafe { (self.saved().pc as *const Stub).read() }
    }

    /// Likewise. A system call has no frame.
    #[inline(always)]
    pub(super) unsafe fn stub_frame(self) -> Option<*mut InterruptFrame> {
        // SAFETY: the caller's promise.
        let stub = unsafe { self.stub() };
        (stub.vector != SYSCALL).then(|| self.stack().wrapping_add(stub.words.into()).cast())
    }

    /// The interrupt frame, if the function just entered is an `x86-interrupt` handler.
    #[inline(always)]
    unsafe fn handler_frame(self, kernel: &Kernel) -> Option<*mut InterruptFrame> {
        let places = kernel.handlers.contains(&self.saved().pc).then_some(&kernel.arena.places)?;
        places.function_at(self.saved().pc).filter(|&function| places.is_handler(function))?;
        // There may be an error code.
        let mut frames = (0..2).map(|words| self.stack().wrapping_add(words).cast::<InterruptFrame>());
        // SAFETY: a function that holds an `iretq` has a frame's worth of stack above it.
        frames.find(|frame| unsafe { frame.read_unaligned() }.is_plausible())
    }

    #[inline(never)]
    unsafe fn interrupted(self, kernel: &Kernel, frame: Option<*mut InterruptFrame>) -> Interrupted {
        // SAFETY: the caller knows that this is an interrupt frame.
        let frame = frame.map(|frame| unsafe { frame.read_unaligned() });
        let Some(frame) = frame.filter(|frame| !frame.is_from_user()) else { return Interrupted::User };
        let at = has_frame_at(kernel, frame.rip, self.tracing).then(|| self.position(frame.rip, frame.rsp));
        if frame.had_interrupts_on() { Interrupted::Kernel(at) } else { Interrupted::Masked(at) }
    }
}

/// False in a hook, before a function's entry sled and after its return sled.
fn has_frame_at(kernel: &Kernel, pc: u64, tracing: bool) -> bool {
    let (places, precise) = (&kernel.arena.places, kernel.arena.is_precise());
    let Some(function) = places.function_at(pc) else { return !hooks::code().contains(&pc) };
    let returns = [hooks::timing_hooks(tracing, precise)[1], Event::Return.door(precise)];
    !hooks::code().contains(&pc)
        && jumps::has_passed(kernel, places.start(function), places.preamble(function), pc)
        && jumps::callee_before(kernel, pc).is_none_or(|callee| !returns.contains(&callee))
}
