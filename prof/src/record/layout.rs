//! Where things lie in the profiler's memory. The hooks take their offsets from here.
//!
//! ```text
//! memory: Header | the tables of Places | CPU 0 | CPU 1 | ...
//! a CPU:  Block | hash table | pool of Nodes, and of Totals | Unplaced, for each place | unsure ticks | sample buckets
//! ```
//!
//! Nodes and frames are named by their offset in the CPU's part. Addresses are kept as offsets in the text.

#![allow(missing_docs, reason = "the fields that need a word have one")]

pub use super::costs::Costs;
pub use super::ledger::Ledger;
pub use super::memory::{Byte, Half, Long, Short};
pub use super::node::{Node, SENTINELS, Unplaced};
pub use super::places::Mark;
pub use super::stack::{BUSY, FRAME_BYTES, FRAMES, Frame, JUMPED, TALLY_SHIFT};
pub use super::totals::Total;
pub use super::trace::{Ring, TRACED_CALL, TRACED_RETURN, TraceEntry};
pub use super::tree::{Pool, SITE_FACTOR};

/// The first bytes of the profiler's memory. The last one changes with the layout.
pub const MAGIC: [u8; 8] = *b"guprof\x00\x03";

#[repr(C)]
pub struct Header {
    pub magic: Long,
    pub text_start: Long,
    pub text_bytes: Short,
    pub functions: Short,
    pub marks: Short,
    pub name_bytes: Short,
    pub cpus: Short,
    /// Bytes before the first CPU's part, which put it on a cache line.
    pub padding: Short,
    /// For each CPU; a power of two, or zero.
    pub ring_entries: Long,

    pub anchor: Long,
    pub build: [Long; 4],
    /// The length of a GNU build id, or zero if `build` holds the start, length and sum of the text.
    pub build_len: Short,
    /// How many CPUs the kernel means to attach.
    pub expected_cpus: Short,

    pub machine: Byte,
    pub source: Byte,
    pub precise: Byte,
    pub spans: Byte,
    pub rescued: Byte,
    /// The kernel halted the recording because it was dying.
    pub seized: Byte,
    pub intruded: Byte,
    /// How far below the stack pointer at a function's entry its `Frame::sp` lies.
    pub hook_stack_bytes: Byte,
    /// The trigger's function, plus one.
    pub watched: Short,
    pub longest_normal_call: Long,
    pub ticks_per_second: Long,
    pub starts: Long,
    /// Counts starts and is never reset, so that a thread's saved path can be known to be stale.
    pub generation: Long,
    pub threads: Long,
    /// Counts resets, so that a thread is counted once in each profile.
    pub resets: Long,
    pub waiters: Long,
    /// What the kernel's counter counts.
    pub unit: [Long; super::NAME_BYTES / 8],
}

/// The counts behind [`crate::dump::Losses`].
#[repr(C)]
pub struct Losses {
    pub resyncs: Long,
    pub too_deep: Long,
    pub unwrapped_interrupts: Long,
    pub dropped_interrupts: Long,
    pub dropped_samples: Long,
    pub dropped_spans: Long,
}

/// The part of a CPU's memory whose size is fixed. A reset zeroes runs of its fields, so their order matters.
#[repr(C)]
pub struct Block {
    /// Nodes that stand for no path. A hook finds no child under them.
    pub sentinels: [Node; SENTINELS],
    /// The innermost frame or [`BUSY`], and from bit [`TALLY_SHIFT`] up, the tally of what the hooks have cost.
    pub top: Long,
    pub ledger: Ledger,
    pub costs: Costs,
    pub pool: Pool,
    pub ring: Ring,
    pub losses: Losses,
    /// The root of the running thread's calls.
    pub thread_root: Short,
    /// Some root's frame may hold deferred ticks.
    pub has_deferred: Byte,
    pub recording: Byte,
    /// It could not stop itself.
    pub is_cut_off: Byte,
    /// The innermost frame when it stopped, or zero if that is not known.
    pub final_top: Half,
    pub number: Short,
    pub attached: Short,
    /// A copy of `Header::spans`.
    pub has_spans: Byte,
    pub running: super::thread::Running,
    pub frames: [Frame; FRAMES],
    pub spans: super::spans::OpenSpans,
    pub totals: super::totals::Index,
    pub slow_clock: super::slow_clock::SlowClock,
    pub overflow: super::overflow::Overflow,
}

/// The hash table follows the block.
pub const TABLE: usize = size_of::<Block>();
const _: () = assert!(TABLE < 1 << TALLY_SHIFT);
