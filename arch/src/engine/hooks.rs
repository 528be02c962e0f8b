//! Assembles the hooks, and names their parts for the rest of the engine.

use super::rendezvous::{ANSWERED, HOLDING};
use super::slow::ENTRANCE;
use crate::__event;
use core::arch::{asm, global_asm};
use core::mem::offset_of;
use core::sync::atomic::AtomicU64;
use guprof::record::layout::*;

/// Defines `Event` by the numbers of [`__event!`].
macro_rules! events {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// What a sled announces.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(u8)]
        pub(super) enum Event {
            $($(#[$doc])* $name = __event!($name),)*
        }

        impl Event {
            pub(super) const COUNT: usize = [$(Self::$name),*].len();

            #[inline(always)]
            pub(super) const fn from_code(code: u32) -> Option<Self> {
                match code {
                    $(__event!($name) => Some(Self::$name),)*
                    _ => None,
                }
            }
        }

        const _: () = assert!($((Event::$name as usize) < Event::COUNT)&&*, "each event needs a door");
    };
}

events! {
    Call,
    Return,
    Jump,
    Mark,
    Switch,
    Idle,
    Wake,
    Leave,
    /// A tail jump that depends on the flags or on a register.
    Branch,
    /// One of the profiler's own functions begins.
    Control,
    /// Calibration times the gate.
    Probe,
    Stop,
    Enter,
    Start,
    ControlReturn,
    /// A thread may run again.
    Ready,
    InterruptsOff,
    InterruptsOn,
    LockWait,
    LockAcquired,
    LockReleased,
    /// A thread was given a name.
    Named,
}

impl Event {
    /// The address to call to take this event straight to the slow path.
    #[inline(always)]
    pub(super) fn door(self, precise: bool) -> u64 {
        address(if precise { guprof_precise_doors } else { guprof_doors }) + 16 * self as u64
    }

    /// Announces this event from Rust.
    #[inline(always)]
    pub(super) fn announce(self) {
        // SAFETY: a door keeps every register and flag.
        unsafe { asm!("call {}", in(reg) self.door(false), options(preserves_flags)) }
    }
}

/// The entry hook and the return hook for a way of recording.
pub(super) fn timing_hooks(tracing: bool, precise: bool) -> [u64; 2] {
    let hooks: [unsafe extern "C" fn(); 2] = match (tracing, precise) {
        (false, false) => [guprof_entry_hook, guprof_return_hook],
        (true, false) => [guprof_tracing_entry_hook, guprof_tracing_return_hook],
        (false, true) => [guprof_precise_entry_hook, guprof_precise_return_hook],
        (true, true) => [guprof_precise_tracing_entry_hook, guprof_precise_tracing_return_hook],
    };
    hooks.map(address)
}

/// One of the stores that a hook makes after it has moved `last`.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub(super) enum Store {
    /// Keeps the trace entry.
    Trace,
    /// Adds to the 4-byte bucket.
    Bucket,
    /// Carries into its high word.
    Carry,
    /// Counts the call or return.
    Count,
    /// Moves `top`, and adds to its tally.
    Top,
    /// Stores the frame's node.
    Node,
    /// Stores the frame's stack pointer.
    Sp,
}

/// What an interrupt just before an instruction of a hook calls for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fix {
    Keep,
    /// Go back to the row's target.
    Rewind,
    /// Likewise, after a walk that ended at the node in `rsi`.
    RewindWalk,
    /// Do this and what follows it for the hook, which goes on at the row's target.
    Finish(Option<Store>),
    /// As `Finish(None)`, but the target has this instruction too.
    StillRuns,
}

const KEEP: u8 = 0;
const REWIND: u8 = 1;
const REWIND_WALK: u8 = 2;
const STILL_RUNS: u8 = 3;
const DO_NOTHING: u8 = 4;
/// Plus the store.
const DO: u8 = 5;
const LOADS_WORD: u8 = 0x40;
const IN_ENTRY_HOOK: u8 = 0x80;
const STORES: [Store; 7] = {
    use Store::*;
    [Trace, Bucket, Carry, Count, Top, Node, Sp]
};

/// A row of `guprof_steps`.
#[repr(C)]
pub(super) struct Step {
    pub(super) offset: u16,
    pub(super) target: u16,
    /// Instructions run since the target, which going back runs again.
    pub(super) since_target: i8,
    fix: u8,
}

impl Step {
    pub(super) fn address(&self) -> u64 {
        address(guprof_anchor) + u64::from(self.offset)
    }

    pub(super) fn fix(&self) -> Fix {
        match self.fix & !(LOADS_WORD | IN_ENTRY_HOOK) {
            KEEP => Fix::Keep,
            REWIND => Fix::Rewind,
            REWIND_WALK => Fix::RewindWalk,
            STILL_RUNS => Fix::StillRuns,
            DO_NOTHING => Fix::Finish(None),
            code => Fix::Finish(STORES.get(usize::from(code - DO)).copied()),
        }
    }

    pub(super) fn is_in_entry_hook(&self) -> bool {
        self.fix & IN_ENTRY_HOOK != 0
    }

    pub(super) fn loads_word(&self) -> bool {
        self.fix & LOADS_WORD != 0
    }
}

/// In order of address.
pub(super) fn steps() -> &'static [Step] {
    let (first, end) = (&raw const guprof_steps, &raw const guprof_steps_end);
    // SAFETY: the assembler put whole rows between the two symbols.
    unsafe { core::slice::from_raw_parts(first, (end.addr() - first.addr()) / size_of::<Step>()) }
}

#[inline]
pub(super) fn address(code: unsafe extern "C" fn()) -> u64 {
    code as usize as u64
}

/// The addresses of all the hooks.
#[inline]
pub(super) fn code() -> core::ops::Range<u64> {
    address(guprof_anchor)..address(guprof_hooks_end)
}

#[allow(non_upper_case_globals)]
unsafe extern "C" {
    pub(super) fn guprof_anchor();
    fn guprof_entry_hook();
    fn guprof_return_hook();
    fn guprof_tracing_entry_hook();
    fn guprof_tracing_return_hook();
    fn guprof_precise_entry_hook();
    fn guprof_precise_return_hook();
    fn guprof_precise_tracing_entry_hook();
    fn guprof_precise_tracing_return_hook();
    pub(super) fn guprof_jump_hook();
    pub(super) fn guprof_counting_hook();
    fn guprof_doors();
    fn guprof_precise_doors();
    pub(super) fn guprof_gate_cli();
    pub(super) fn guprof_precise_gate_cli();
    pub(super) fn guprof_park();
    fn guprof_hooks_end();
    static guprof_steps: Step;
    static guprof_steps_end: Step;
    pub(super) safe static guprof_jump_hook_length: i32;
    /// On a CPU that records.
    pub(super) safe static guprof_park_length: i32;
    pub(super) safe static guprof_probe_length: i32;
    /// The word of a kernel with one CPU.
    pub(super) safe static guprof_word: AtomicU64;
    pub(super) safe static guprof_memory: [AtomicU64; 4];
}

#[cfg(target_feature = "avx512f")]
compile_error!("guprof's slow path does not save AVX-512 registers; build the kernel without that target feature");

const VECTOR_BYTES: usize = match (cfg!(target_feature = "avx"), cfg!(target_feature = "sse")) {
    (true, _) => 32,
    (_, true) => 16,
    _ => 0,
};

global_asm!(
    include_str!("steps.s"),
    include_str!("hooks.s"),
    include_str!("gate.s"),
    keep = const KEEP,
    rewind = const REWIND,
    rewind_walk = const REWIND_WALK,
    still_runs = const STILL_RUNS,
    loads_word = const LOADS_WORD,
    in_entry_hook = const IN_ENTRY_HOOK,
    do_nothing = const DO_NOTHING,
    do_trace = const DO + Store::Trace as u8,
    do_bucket = const DO + Store::Bucket as u8,
    do_carry = const DO + Store::Carry as u8,
    do_count = const DO + Store::Count as u8,
    do_top = const DO + Store::Top as u8,
    do_node = const DO + Store::Node as u8,
    do_sp = const DO + Store::Sp as u8,
    call = const Event::Call as u8,
    ret = const Event::Return as u8,
    start = const Event::Start as u8,
    enter = const Event::Enter as u8,
    events = const Event::COUNT,
    busy = const BUSY,
    table = const TABLE,
    tally_shift = const TALLY_SHIFT,
    jumped = const JUMPED,
    site_factor = const SITE_FACTOR,
    top = const offset_of!(Block, top),
    arc_seed = const offset_of!(Block, pool.arc_seed),
    last = const offset_of!(Block, ledger.clock.last),
    resumed = const offset_of!(Block, ledger.clock.resumed),
    ahead = const offset_of!(Block, ledger.clock.ahead),
    cursor = const offset_of!(Block, ring.cursor),
    limit = const offset_of!(Block, ring.limit),
    mask = const offset_of!(Block, ring.mask),
    ring = const offset_of!(Block, ring.address),
    key = const offset_of!(Node, key),
    seed = const offset_of!(Node, seed),
    before = const offset_of!(Node, before),
    own = const offset_of!(Node, own),
    calls = const offset_of!(Node, calls),
    returns = const offset_of!(Node, returns),
    next = const offset_of!(Node, next),
    step = const offset_of!(Node, step),
    probes = const offset_of!(Node, probes),
    frame_bytes = const FRAME_BYTES,
    frame_node = const offset_of!(Frame, node),
    frame_sp = const offset_of!(Frame, sp),
    frame_slots = const offset_of!(Frame, slots),
    frame_jumper = const offset_of!(Frame, jumper),
    entry_bytes = const size_of::<TraceEntry>(),
    entry_at = const offset_of!(TraceEntry, at),
    entry_ticks = const offset_of!(TraceEntry, ticks),
    entry_what = const offset_of!(TraceEntry, what),
    traced_call = const TRACED_CALL,
    traced_return = const TRACED_RETURN,
    vector_bytes = const VECTOR_BYTES,
    entrance = sym ENTRANCE,
    answered = sym ANSWERED,
    holding = sym HOLDING,
);
