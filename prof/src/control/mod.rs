//! What can be asked of a profiler, from code or through `kgmon`, and the rules by which it refuses.

#![forbid(unsafe_code)]

mod error;
mod message;
mod options;
mod rules;

pub use error::{Error, Language};
pub use message::Message;
pub use options::{Clock, Options, State, TraceMode, Trigger};
pub use rules::{Abilities, Rules};

use crate::dump::BuildId;
use core::ops::Range;

/// A byte stream to whoever runs `kgmon`: a serial port, a debug console, a network connection.
pub trait Console {
    /// Sends every byte, unchanged.
    fn write(&mut self, bytes: &[u8]);
    /// Returns a received byte, or `None` at once if there is none.
    fn read(&mut self) -> Option<u8>;
}

/// What a host needs to match a running kernel with its ELF file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity {
    /// Which build this is.
    pub build: BuildId,
    /// The run-time address of [`crate::dump::ANCHOR_SYMBOL`].
    pub anchor: u64,
}

/// A profiler, held exclusively, as `kgmon` sees it.
pub trait Profiler {
    /// Which kernel this is.
    fn identity(&self) -> Identity;
    /// The options in force, or `None` when halted.
    fn running(&self) -> Option<Options>;
    /// Whether `start` would accept `options`, were it called after a halt and, if `reset`, a reset.
    fn check(&self, options: &Options, reset: bool) -> Result<(), Error>;
    /// Starts recording. Does nothing if these options are in force already.
    fn start(&mut self, options: Options) -> Result<(), Error>;
    /// Stops recording. Does nothing if halted.
    fn halt(&mut self) -> Result<(), Error>;
    /// Clears the data, but not the filter. The profiler must be halted.
    fn reset(&mut self) -> Result<(), Error>;
    /// Hooks or skips every function that starts in `addresses`. The profiler must be halted, and the filter
    /// may change only while there is no data.
    fn filter(&mut self, addresses: Range<u64>, hooked: bool) -> Result<(), Error>;
    /// Writes the data in the [`crate::dump`] format. The profiler must be halted. Until it is started or
    /// reset, every call writes the same bytes.
    fn dump(&self, out: &mut dyn FnMut(&[u8])) -> Result<(), Error>;
    /// Milliseconds from any origin, for time-outs.
    fn milliseconds(&self) -> u64;
}

/// Does `work` on a halted profiler, then resumes any recording that it paused.
pub fn while_paused<P: Profiler>(
    profiler: &mut P,
    work: impl FnOnce(&mut P) -> Result<(), Error>,
) -> Result<(), Error> {
    let running = profiler.running();
    profiler.halt()?;
    let worked = work(profiler);
    running.map_or(Ok(()), |options| profiler.start(options)).and(worked)
}
