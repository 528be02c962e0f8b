//! What goes over the line between a kernel and the host's `kgmon`, in both directions.
//!
//! The line is shared with a shell and the kernel's messages, and may damage any byte. So everything is a short
//! line of plain text with its own checksum, which a reader finds wherever it starts. `docs/formats.md` has the layout.

#![forbid(unsafe_code)]

mod base64;
mod failure;
mod fields;
mod frame;
mod message;
mod piece;

pub use failure::Failure;
pub use fields::Numbers;
pub use frame::{Frame, Kind, frames, is_digit};
pub use message::{Ask, Id, Reply, Request};
pub(crate) use piece::Summing;
pub use piece::{PIECE_BYTES, PIECE_DIGITS, Piece, Summary};

/// The version of the dialogue. A kernel refuses a request of any other.
pub const VERSION: u64 = 1;

/// What the host types before a request, so that a shell passes it to `kgmon`.
pub const COMMAND: &str = "kgmon ";

/// Ctrl-U, which erases what has been typed on a line.
pub const ERASE_LINE: u8 = 0x15;

/// How the line before a printed dump begins.
pub const DUMP_NOTICE: &str = "kgmon: the dump follows";

/// The answer to a line that should have been a request. It needs no checksum, as it only makes the host ask again.
pub const DAMAGE_NOTICE: &str = "kgmon: expected a request from the host's kgmon, and this is not one";

/// A kernel without a profiler has no code for frames. It answers a request with this, then the request itself.
pub const NOT_CONFIGURED: &str = "@-";

/// How long a kernel holds its profiler for a silent host, in milliseconds.
pub const PATIENCE_MS: u64 = 5000;
