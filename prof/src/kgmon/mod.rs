//! The kernel's side of `kgmon`: the command as typed by hand, and as the host's `kgmon` types it.
//!
//! It runs in a thread or a main loop, with no allocator and no buffer for the dump. It halts before it prints, and
//! prints before it starts.
//!
//! Dumping and starting take most of the stack that guprof may use. So whatever lives across them is in [`Buffers`],
//! and steps with large values of their own are `inline(never)`, so that those are gone by then.

#![forbid(unsafe_code)]

mod arguments;
pub mod flags;
mod hold;
mod line;
mod poll;
mod printed;
mod typed;

pub use line::Line;
pub use poll::{serve_line, serve_line_on_stack};
pub use printed::{print_dump, print_failure};

use crate::control::Profiler;
use crate::{Console, Error, Options, wire};

/// The exit status of `kgmon` in a kernel without a profiler, as on FreeBSD.
pub const NOT_CONFIGURED: u8 = 20;

/// What [`command`] works in. A kernel keeps one, for whoever holds the profiler.
pub struct Buffers {
    line: Line,
    arguments: arguments::Arguments,
    /// The recording that a typed command has paused.
    resume: Option<Options>,
    hold: hold::State,
}

impl Buffers {
    /// Buffers with nothing in them.
    pub const EMPTY: Self =
        Self { line: Line::EMPTY, arguments: arguments::Arguments::NONE, resume: None, hold: hold::State::NONE };
}

/// Runs `kgmon` with the rest of its line, and returns its exit status.
#[inline(always)]
pub fn command(arguments: &str, console: &mut dyn Console, profiler: &mut dyn Profiler, buffers: &mut Buffers) -> u8 {
    match arguments.as_bytes().trim_ascii() {
        request @ [b'@', ..] => hold::answer(request, console, profiler, buffers),
        _ => typed::run(arguments, console, profiler, buffers),
    }
}

/// All of `kgmon` where the profiler cannot be had, for this reason.
#[inline(always)]
pub fn refuse(arguments: &str, console: &mut dyn Console, error: Error) -> u8 {
    match (arguments.as_bytes().trim_ascii(), error) {
        (words, Error::NotConfigured) => refuse_unconfigured(words, console),
        (request @ [b'@', ..], _) => hold::refuse(request, console, error),
        _ => typed::refuse(console, error),
    }
}

#[inline(never)]
fn start(profiler: &mut dyn Profiler, options: &Option<Options>) -> Result<(), Error> {
    options.map_or(Ok(()), |options| profiler.start(options))
}

/// It pulls in no frames and no tables.
fn refuse_unconfigured(words: &[u8], console: &mut dyn Console) -> u8 {
    if let [b'@', ..] = words {
        [wire::NOT_CONFIGURED.as_bytes(), words, b"\r\n"].into_iter().for_each(|part| console.write(part));
        return 0;
    }
    console.write(b"kgmon: profiling is not configured in this kernel; ");
    console.write(b"build it with `cargo guprof build --profiling high`\r\n");
    NOT_CONFIGURED
}
