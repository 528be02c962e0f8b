//! Getting a profile: building a kernel, running it, and taking a dump from its line, a log or a core.

pub mod build;
pub(crate) mod halts;
pub(crate) mod image;
pub mod kgmon;
pub(crate) mod machine;
pub(crate) mod observe;
pub(crate) mod record;
pub(crate) mod repeats;
pub(crate) mod signals;

use std::io::{Write, stderr};

/// Whether this program was run as `guprof`, and not as cargo's subcommand.
pub(crate) fn is_plain() -> bool {
    std::env::args_os().next().is_some_and(|program| std::path::Path::new(&program).ends_with("guprof"))
}

/// Tells the user. A closed terminal must not stop the clean-up.
pub(crate) fn tell(message: impl std::fmt::Display) {
    _ = writeln!(stderr(), "{}: {message}", if is_plain() { "guprof" } else { "cargo guprof" });
}
