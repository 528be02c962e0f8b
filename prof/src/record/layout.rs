//! The structures in the profiler's memory. The hooks take their offsets from here.
//!
//! ```text
//! memory: Header | functions | marks | mark names | CPU 0 | CPU 1 | ...
//! a CPU:  Block | hash table | pool of Records | Unplaced, for each place | sample buckets
//! ```
//!
//! Records and frames are named by their offset in the CPU's part. Addresses are kept as offsets in the text.

#![allow(missing_docs, reason = "the fields that need a word have one")]

pub use super::memory::{Long, Short};
use core::mem::offset_of;

/// The first bytes of the profiler's memory. The last one changes with the layout.
pub const MAGIC: [u8; 8] = *b"guprof\x00\x01";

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
    /// The length of a GNU build id, or zero if `build` holds the start, length and sum of the text.
    pub build_len: Short,
    pub machine: Short,
    pub build: [Long; 4],

    pub source: Short,
    pub tracing: Short,
    pub ticks_per_second: Long,
    pub entry_cost: Long,
    pub return_cost: Long,
    pub jump_cost: Long,
    pub probe_cost: Long,
    pub call_cost: Long,
    /// The trigger's function, plus one.
    pub watched: Short,
    pub rescued: Short,
    pub intruded: Long,
    pub longest_normal_call: Long,
    pub starts: Long,
    /// Counts starts and is never reset, so that a thread's saved path can be known to be stale.
    pub generation: Long,
    pub threads: Long,
}

#[repr(C)]
pub struct Mark {
    pub pc: Short,
    pub name: Short,
    pub name_len: Short,
    pub ran: Short,
}

/// One call path. The first cache line's worth is what the hooks touch.
#[repr(C)]
pub struct Record {
    /// The hash of the whole path. Two paths share one with a chance of about 2^-60.
    pub key: Long,
    /// Multiplies (site, callee) into a child's hash. It is the same on every CPU.
    pub salt: Long,
    /// Likewise, for a child that is jumped to.
    pub jump_salt: Long,
    /// A 4-byte bucket and its high word: the caller's ticks up to each of these calls, hooks included.
    pub before: Long,
    /// Likewise, this function's ticks up to each return.
    pub own: Long,
    pub calls: Long,
    /// Returns that the hook recorded, and whose cost is in `own`.
    pub returns: Long,
    /// The next record in this slot of the hash table.
    pub next: Short,
    /// What a call adds to `Block::top`: a frame, or nothing for a tail call.
    pub step: Short,

    pub parent: Short,
    /// For a recursive call: the record that stands for it.
    pub folded_into: Short,
    pub pc: Short,
    /// Plus one; zero if it is outside the text.
    pub site: Short,
    pub kind: Short,
    /// How many records come before this one in its slot. That never changes, so the walk's cost is known.
    pub probes: Short,
    pub slot: Short,
    pub place: Short,
}

/// One open call.
#[repr(C)]
pub struct Frame {
    /// Plus [`JUMPED`] once the function has reached a tail jump.
    pub record: Short,
    /// For [`LOST`], the place; for [`GAP`], the head of the recursion.
    pub detail: Short,
    /// The stack pointer in the entry hook. A return with another one goes to the slow path.
    pub sp: Long,
    /// The size of the hash table, or zero where a call must go to the slow path.
    pub slots: Long,
    /// An address in the function that set [`JUMPED`].
    pub jumper: Long,
}

/// The clock's state, which an NMI in the slow path puts aside.
#[repr(C)]
pub struct Readings {
    /// The reading up to which time has been charged.
    pub last: Long,
    /// When the slow path was last entered.
    pub paused: Long,
    /// What the slow path last left in `last`.
    pub resumed: Long,
    /// What the slow path adds to its closing reading.
    pub bias: Long,
}

#[repr(C)]
pub struct Ring {
    /// Bytes written since the reset. The entry that it points to is scratch.
    pub cursor: Long,
    /// The cursor is clamped to this, so later events all go to one scratch entry.
    pub limit: Long,
    pub mask: Long,
    pub address: Long,
    /// How far the cursor may have run before the limit took hold.
    pub reached: Long,
    pub frozen: Short,
    pub thread: Short,
    pub started_at: Long,
}

#[repr(C)]
pub struct TraceEntry {
    pub at: Long,
    pub ticks: Short,
    /// A record or thread number times 16, plus the kind.
    pub what: Short,
}

#[repr(C)]
pub struct Unplaced {
    pub calls: Long,
    pub ticks: Long,
}

#[repr(C)]
pub struct Counters {
    pub elapsed: Long,
    pub overhead: Long,
    pub interrupts: Long,
    pub switches: Long,
    pub resyncs: Long,
    pub too_deep: Long,
    pub clock_steps: Long,
    pub unwrapped_interrupts: Long,
    pub dropped_interrupts: Long,
    pub dropped_samples: Long,
}

#[repr(C)]
pub struct Block {
    /// [`NONE`], [`LOST`], [`GAP`] and [`GUARD`]. Their salts are zero, so a hook finds no child under them.
    pub stand_ins: [Record; 4],
    /// The innermost frame, or [`BUSY`].
    pub top: Long,
    pub clock: Readings,
    pub arc_salt: Long,
    pub ring: Ring,
    pub outer: Readings,
    /// When an NMI broke into the slow path, or zero.
    pub nested_at: Long,
    pub started: Long,
    pub counters: Counters,
    pub number: Short,
    pub attached: Short,
    pub recording: Short,
    pub records: Short,
    pub frames: [Frame; FRAMES],
}

/// No record: the end of a slot's chain, or a root's parent.
pub const NONE: u32 = 0;
/// In a frame: a call for whose path the pool had no room.
pub const LOST: u32 = RECORD_BYTES;
/// In a frame: recursive calls whose frames were dropped.
pub const GAP: u32 = 2 * RECORD_BYTES;
/// In a frame: the start of a call that the trigger watches.
pub const GUARD: u32 = 3 * RECORD_BYTES;

pub const RECORD_BYTES: u32 = size_of::<Record>() as u32;
pub const FRAME_BYTES: u32 = size_of::<Frame>() as u32;

/// Added to a frame's record, this makes the entry hook read `jump_salt` where it would read `salt`.
pub const JUMPED: u32 = (offset_of!(Record, jump_salt) - offset_of!(Record, salt)) as u32;
const _: () = assert!(JUMPED == 8 && RECORD_BYTES % 16 == 0);

/// `site * SITE_FACTOR + callee` is distinct for every pair in 1 GiB of text.
pub const SITE_FACTOR: u64 = 0x7fff_fffe;

/// The hash table follows the block.
pub const TABLE: usize = size_of::<Block>();

/// Frames that no call may use. A hook cut in two by an interrupt that nobody announced can overshoot into them.
const SLACK: usize = 4;
/// The frames of the running thread. The first stands for no call.
pub const THREAD_FRAMES: core::ops::Range<usize> = SLACK..SLACK + 256;
/// The frames of an NMI that came while the slow path was at work on the others.
pub const NESTED_FRAMES: core::ops::Range<usize> = THREAD_FRAMES.end + SLACK..THREAD_FRAMES.end + SLACK + 32;
pub const FRAMES: usize = NESTED_FRAMES.end + SLACK;

/// `Block::top` while the slow path runs. It matches no call and no return, so hooks in the slow path do nothing.
pub const BUSY: u32 = offset_of!(Block, frames) as u32 + FRAME_BYTES;

/// The kinds of trace entry that the hooks write. Their ticks include the hook's cost.
pub const TRACED_CALL: u32 = 14;
pub const TRACED_RETURN: u32 = 15;
