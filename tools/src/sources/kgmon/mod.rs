//! Controls a kernel's profiler over a line, and takes a dump from it, a log or a core.

pub(crate) mod channel;
mod fetch;
mod log;
pub(crate) mod memory;
mod port;
pub(crate) mod recording;
pub(crate) mod session;
pub(crate) mod shell;
pub(crate) mod target;

pub use channel::Limits;
pub(crate) use channel::{is_dialogue, plain_text};
pub use log::{Log, from_log};
pub use memory::{Regions, from_core, read_regions};
pub use port::Address;
pub use recording::Recording;
pub use session::Session;
pub(crate) use shell::{check as check_line, is_panic};
pub use target::save;

use std::io::Write;

/// 20 for a kernel without a profiler, as on FreeBSD, and 1 for any other failure.
pub fn exit_status(error: &anyhow::Error) -> u8 {
    match error.downcast_ref() {
        Some(guprof::Error::NotConfigured) => guprof::kgmon::NOT_CONFIGURED,
        _ => 1,
    }
}

/// Tells the user something on standard error, which may be closed.
pub(crate) fn note(text: std::fmt::Arguments<'_>) {
    let _ = writeln!(std::io::stderr(), "kgmon: {text}");
}
