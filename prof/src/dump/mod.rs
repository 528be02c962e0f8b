//! The dump: everything a kernel recorded, as a stream of [`Item`]s.
//!
//! This is the one definition of the format. The kernel writes it, the serial line and the companion file carry
//! it, and [`crate::profile`] gathers it for the host. It has no checksum, since each carrier has its own.

#![forbid(unsafe_code)]

mod address;
mod codes;
mod decode;
mod encode;
mod header;
mod items;
mod observed;
mod run;
mod spans;
mod trace;

pub use address::*;
pub use decode::{DecodeError, Decoder};
pub use encode::Encoder;
pub use header::*;
pub use items::*;
pub use observed::*;
pub use run::*;
pub use spans::*;
pub use trace::*;

/// The format version that this release writes. Every earlier one stays readable.
pub const VERSION: u64 = 3;

/// The symbol whose run-time address a dump gives, so that a host can undo a kernel's relocation.
pub const ANCHOR_SYMBOL: &str = "guprof_anchor";

/// Bytes of text for each bucket of the histogram.
pub const BUCKET_BYTES: u64 = 16;
