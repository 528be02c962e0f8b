//! Turns the plugin's stream into a profile, with no help from the kernel.
//!
//! The observer follows every CPU from its first instruction, whether or not it records, so that the paths are right
//! whenever recording starts. docs/how-observing-works.md tells how.
//!
//! `feed` reads the words, and repeats steps that were certain before. For any other, `steps` asks `follow` what it
//! was, and has `count` carry that out.

mod feed;
mod steps;

pub use crate::code::{Code, Function, Image, LAZY_THUNK, OUTSIDE_PC, Sighting};
pub use crate::count::{Guess, Watched};

use crate::code::{FunctionId, MAX_BLOCKS};
use crate::count::Counter;
use crate::stream::Unit;
use guprof::control::{self, Options};
use guprof::profile::Profile;

/// The most pairs of a call path and a block that are kept, unless [`Observer::with_room`] says otherwise.
const ROOM: usize = 1 << 23;

/// Why the observer cannot go on. What it has recorded so far stays right.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The words are not what the plugin sends.
    #[error("the stream from QEMU's plugin is damaged")]
    Damaged,
    /// The kernel keeps making new code.
    #[error("the kernel has run over {MAX_BLOCKS} different blocks of code, which is the most that are kept")]
    TooMuchCode,
}

/// Follows one machine.
pub struct Observer(Counter);

impl Observer {
    /// An observer of this main file, which does not record yet.
    pub fn new(main: Image) -> Self {
        Self::with_room(main, ROOM)
    }

    /// Likewise, with room for this many pairs of a call path and a block, at about 50 bytes each. Past that, new
    /// paths keep their calls and self counts by function.
    pub fn with_room(main: Image, room: usize) -> Self {
        Self(Counter::new(main, room.min(1 << 30)))
    }

    /// Looks for another file too. Only a few samples of it are kept, and `load` reads it again if it may be running.
    /// Returns false if there are too many.
    pub fn offer(&mut self, image: Image, load: Box<dyn FnMut() -> Option<Image>>) -> bool {
        self.0.blocks.library.offer(image, load)
    }

    /// The file of each of a profile's images: 0 for the main one, and from 1 in the order that they were offered.
    pub fn images(&self) -> impl Iterator<Item = usize> {
        self.0.blocks.library.images().map(usize::from)
    }

    /// Counts in the unit that the plugin was told. It must come before any word.
    pub fn count(&mut self, unit: Unit) {
        self.0.unit = unit;
    }

    /// Keeps the durations of some calls.
    pub fn watch(&mut self, watched: Watched) -> Result<(), control::Error> {
        match watched {
            Watched::Function(address) => {
                let function = self.function(address)?;
                self.0.watches.functions.push(function);
            }
            trap => self.0.watches.traps.push(trap),
        }
        self.0.spots.unlink();
        Ok(())
    }

    /// Has a trace keep so many events for each CPU.
    pub fn keep_events(&mut self, events: usize) {
        self.0.trace_events = events.max(1);
    }

    /// Starts recording, or goes on with it.
    pub fn start(&mut self, options: Options) -> Result<(), control::Error> {
        self.check(options)?;
        self.interrupt_block();
        self.0.begin_recording(options);
        Ok(())
    }

    /// Starts recording at the next call of the function at this address.
    pub fn start_at(&mut self, function: u64, options: Options) -> Result<(), control::Error> {
        self.check(options)?;
        self.0.start_at = Some((self.function(function)?, options));
        self.0.spots.unlink();
        Ok(())
    }

    /// Halts recording at the next call of the function at this address, once no start is pending.
    pub fn halt_at(&mut self, function: u64) -> Result<(), control::Error> {
        self.0.halt_at = Some(self.function(function)?);
        self.0.spots.unlink();
        Ok(())
    }

    /// Whether the function given to [`Self::halt_at`] has been called.
    pub fn has_arrived(&self) -> bool {
        self.0.has_arrived
    }

    /// Stops recording, and keeps what was recorded.
    pub fn halt(&mut self) {
        self.interrupt_block();
        self.0.end_recording();
    }

    /// Forgets what was recorded. If it is recording, it goes on.
    pub fn reset(&mut self) {
        let options = self.options();
        self.halt();
        self.0.forget();
        options.into_iter().for_each(|options| self.0.begin_recording(options));
    }

    /// How it is recording, if it is.
    pub fn options(&self) -> Option<Options> {
        self.0.options.filter(|_| self.0.is_recording)
    }

    /// Whether the main file is what has run.
    pub fn sighting(&self) -> Sighting {
        self.0.blocks.sighting()
    }

    /// How many instructions all CPUs have run, recorded or not.
    pub fn instructions(&self) -> u64 {
        self.0.cpus().map(|cpu| if self.0.counts_instructions() { cpu.ran } else { cpu.untimed }).sum()
    }

    /// The steps that no certain rule explained, recorded or not, and how often each was taken.
    pub fn guesses(&self) -> impl Iterator<Item = (Guess, u64)> {
        self.0.doubts.guesses.iter().map(|(&guess, &count)| (guess, count))
    }

    /// What has been recorded. It lacks only what the observer cannot know: each image's build and path.
    pub fn profile(&self) -> Profile {
        self.0.profile()
    }

    fn function(&self, address: u64) -> Result<FunctionId, control::Error> {
        self.0.blocks.library.function_from(address).ok_or(control::Error::UnknownFunction(address))
    }

    /// Whether [`Self::start`] would accept these options.
    pub fn check(&self, options: Options) -> Result<(), control::Error> {
        match options {
            Options { rate: Some(_), .. } => Err(control::Error::NoSampler),
            Options { clock, .. } if clock != Options::high_resolution().clock => Err(control::Error::No8254),
            Options { trace: None, trigger: Some(_), .. } => Err(control::Error::BadTraceOptions),
            _ if self.0.options.is_some_and(|old| (old.trace, old.trigger) != (options.trace, options.trigger)) => {
                Err(control::Error::WouldMix)
            }
            Options { trigger, .. } => trigger.map_or(Ok(()), |trigger| self.function(trigger.function).map(drop)),
        }
    }
}
