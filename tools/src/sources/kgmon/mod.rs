//! Controls a kernel's profiler over a line, and takes a dump from it, a log or a core.

pub(crate) mod channel;
mod fetch;
pub(crate) mod job;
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
pub(crate) use target::remark_on;

use crate::symbols::Language;
use std::fmt;
use std::io::Write;
use std::path::Path;

/// A kernel has no profiler. The remedy is in this language.
#[derive(Debug)]
pub(crate) struct NoProfiler(pub Language);

impl fmt::Display for NoProfiler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let remedy = match self.0 {
            Language::Rust => {
                "add guprof-x86 without its feature `off`, call its `init`, and build with `cargo guprof build \
                 --profiling high`"
            }
            Language::C => "compile with GUPROF_CFLAGS, link with libguprof.a, and call `guprof_init`",
        };
        write!(f, "profiling is not configured in this kernel; {remedy}")
    }
}

impl std::error::Error for NoProfiler {}

/// Whether both paths lead to one file that exists.
pub(crate) fn is_same_file(a: &Path, b: &Path) -> bool {
    a.canonicalize().is_ok_and(|a| b.canonicalize().is_ok_and(|b| a == b))
}

/// 20 for a kernel without a profiler, as on FreeBSD, and 1 for any other failure.
pub fn exit_status(error: &anyhow::Error) -> u8 {
    let lacks_profiler = error.is::<NoProfiler>() || error.downcast_ref() == Some(&guprof::Error::NotConfigured);
    if lacks_profiler { guprof::kgmon::NOT_CONFIGURED } else { 1 }
}

/// Tells the user something on standard error, which may be closed.
pub(crate) fn note(text: fmt::Arguments<'_>) {
    let _ = writeln!(std::io::stderr(), "kgmon: {text}");
}
