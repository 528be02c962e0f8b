//! What the gate's stack, and the code around the sled, tell about an event.

use super::hooks::{self, Event};
use super::repair::InterruptFrame;
use super::{Kernel, jumps, stubs};
use guprof::record::{Call, Interrupted, Position, Thread};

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
pub(super) struct Stub {
    _opcode: [u8; 3],
    pub(super) vector: u16,
    pub(super) words: u8,
    pub(super) instructions: u8,
}

pub(super) const SLED_BYTES: u64 = 5;
pub(super) const SYSCALL: u16 = 256;

/// What a hook has pushed when it reads its stack pointer for a frame. A tracing hook has one word more.
const HOOK_STACK_BYTES: u64 = 32;

/// The kernel at the sled that an event came from.
#[derive(Clone, Copy)]
pub(super) struct Snapshot {
    pub(super) saved: *mut Saved,
    pub(super) tracing: bool,
}

impl Snapshot {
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
    pub(super) fn hook_stack_bytes(self) -> u64 {
        HOOK_STACK_BYTES + 8 * u64::from(self.tracing)
    }

    /// Puts a stack pointer on the scale of the hooks' frames.
    #[inline(always)]
    pub(super) fn position(self, pc: u64, sp: u64) -> Position {
        Position { pc, sp: sp.wrapping_sub(self.hook_stack_bytes()), unwound: false }
    }

    #[inline(always)]
    pub(super) fn inside(self) -> Position {
        self.position(self.saved().pc - SLED_BYTES, self.stack() as u64)
    }

    #[inline(always)]
    pub(super) fn unwound(self) -> Position {
        Position { unwound: true, ..self.inside() }
    }

    /// The sled is a function's entry.
    #[inline(always)]
    pub(super) unsafe fn call(self) -> Call {
        // SAFETY: the caller knows that a return address is on top.
        let site = unsafe { self.stack().read_unaligned() };
        // A call may be a function's last instruction, so its return address may be the next function.
        let caller = self.position(site.wrapping_sub(1), self.stack().wrapping_add(1) as u64);
        Call { pc: self.saved().pc, site, sp: self.inside().sp, caller }
    }

    /// The sled is a switch's, and the threads are not used after the event.
    #[inline(always)]
    pub(super) unsafe fn threads<'a>(self) -> [&'a Thread; 2] {
        // SAFETY: the caller's promise.
        unsafe { [&*(self.saved().rdi as *const Thread), &*(self.saved().rsi as *const Thread)] }
    }

    /// What the tail jump after the sled is, and how many instructions it takes. `None` if it is not taken.
    #[inline(never)]
    pub(super) unsafe fn branch(self, kernel: &Kernel) -> Option<(Event, i32)> {
        let Saved { rbp, r11, r10, r9, r8, rsi, flags, rdi, rdx, rcx, rax, pc } = *self.saved();
        let registers = [rax, rcx, rdx, 0, self.stack() as u64, rbp, rsi, rdi, r8, r9, r10, r11, 0, 0, 0, 0];
        // SAFETY: the caller knows that the sled is a tail jump's.
        unsafe { jumps::decide(kernel, pc, &registers, flags) }
    }

    /// The sled is a stub's.
    #[inline(always)]
    pub(super) unsafe fn stub(self) -> Stub {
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
    pub(super) unsafe fn handler_frame(self, kernel: &Kernel) -> Option<*mut InterruptFrame> {
        let places = kernel.handlers.contains(&self.saved().pc).then_some(&kernel.arena.places)?;
        places.function_at(self.saved().pc).filter(|&function| places.is_handler(function))?;
        // There may be an error code.
        let mut frames = (0..2).map(|words| self.stack().wrapping_add(words).cast::<InterruptFrame>());
        // SAFETY: a function that holds an `iretq` has a frame's worth of stack above it.
        frames.find(|frame| unsafe { frame.read_unaligned() }.is_plausible())
    }

    /// The sled is a stub's.
    #[inline(always)]
    pub(super) unsafe fn interrupted_by_stub(self, kernel: &Kernel) -> Interrupted {
        // SAFETY: the caller's promise. Only an interrupt with a frame can come in the kernel.
        unsafe {
            let frame = self.stub_frame();
            let from = self.interrupted(kernel, frame);
            let (Interrupted::Kernel(at), Some(frame)) = (from, frame) else { return from };
            let InterruptFrame { rip, rsp, .. } = frame.read_unaligned();
            match (stubs::is_users_trap(kernel, rip, rsp), at) {
                (Some(true), _) => Interrupted::User,
                (Some(false), _) => Interrupted::Kernel(None),
                (None, Some(at)) if stubs::follows_halt(kernel, rip) => Interrupted::Halted(at),
                _ => from,
            }
        }
    }

    #[inline(never)]
    pub(super) unsafe fn interrupted(self, kernel: &Kernel, frame: Option<*mut InterruptFrame>) -> Interrupted {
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
