//! The recorder: a calling-context tree, a stack of open calls and a trace ring for each CPU.
//!
//! All of it lives in one block of the kernel's memory that holds offsets and no pointers, so a core file can be read
//! like a live kernel. An event is recorded by the first of these that can:
//!
//! 1. A hook, in assembly, on the structures in [`layout`]: a call along a known path, or its return.
//! 2. A [`Shortcut`]: the usual form of each other event.
//! 3. A [`Recorder`]: anything.
//!
//! The last two are the slow path. A CPU writes only its own block, with interrupts off. An NMI may still come at any
//! point, so whatever both can touch changes by one atomic operation, or is put aside and back by the NMI.

/// Checks an invariant in the host's test builds. A kernel must not die of the profiler, so there the code goes on
/// with a value that is safe.
macro_rules! invariant {
    ($condition:expr, $what:literal) => {
        #[cfg(feature = "alloc")]
        debug_assert!($condition, $what);
    };
}

mod arena;
mod costs;
mod cpu;
mod depth;
#[cfg(feature = "alloc")]
mod image;
mod interval;
pub mod layout;
mod ledger;
#[allow(unsafe_code, reason = "typed views of the kernel's memory")]
mod memory;
mod node;
mod output;
mod overflow;
mod places;
mod recorder;
mod shortcut;
mod slow_clock;
mod spans;
mod stack;
mod thread;
mod totals;
mod trace;
mod tracker;
mod tree;

pub use arena::{Arena, Inventory, Setup};
pub use costs::{Calibration, PARTS};
pub use cpu::Cpu;
#[cfg(feature = "alloc")]
pub use image::{dump_image, open_calls};
pub use layout::MAGIC;
pub use memory::Part;
pub use places::Places;
pub use recorder::{Call, Interrupted, Moment, Recorder};
pub use shortcut::Shortcut;
pub use spans::{Lock, Spans};
pub use thread::Thread;
pub use totals::NAME_BYTES;
pub use tracker::Position;
pub use tree::Tree;
