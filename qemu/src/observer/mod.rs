//! Turns the plugin's stream into a profile, with no help from the kernel.
//!
//! The observer follows every CPU from its first instruction, whether or not it records, so that the paths are right
//! whenever recording starts. docs/how-observing-works.md tells how.
//!
//! | File | Job |
//! |---|---|
//! | `feed` | Reads words, and repeats steps that were taken before |
//! | `steps` | Ends one block and begins the next, when the step is new |
//! | `calls`, `returns`, `traps` | The rules that say what such a step was |
//! | `kernel`, `locate`, `blocks` | The code |
//! | `tree`, `spots` | Paths and counts |
//! | `cpu`, `thread`, `parked`, `switches` | Who runs where |
//! | `clock`, `masks`, `trace`, `export` | The rest of a profile |

mod blocks;
mod calls;
mod clock;
mod cpu;
mod export;
mod feed;
mod kernel;
mod locate;
mod masks;
mod parked;
mod returns;
mod spots;
mod steps;
mod switches;
mod thread;
mod trace;
mod traps;
mod tree;

pub use kernel::{Code, Function, Image, OUTSIDE_PC};
pub use locate::Sighting;

use blocks::{Blocks, MAX_KERNEL_BLOCKS};
use clock::Clock;
use cpu::{Cpu, Record};
use guprof::control::{self, Options};
use guprof::dump::{EventKind, NodeKind};
use kernel::{FunctionId, Text};
use parked::Parked;
use spots::Spots;
use thread::Thread;
use tree::{NodeId, Tree};

/// The most pairs of a call path and a block that are kept, unless [`Observer::with_room`] says otherwise.
const ROOM: usize = 1 << 23;

/// Why the observer cannot go on. What it has recorded so far stays right.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The words are not what the plugin sends.
    #[error("the stream from QEMU's plugin is damaged")]
    Damaged,
    /// The kernel keeps making new code.
    #[error("the kernel has run over {MAX_KERNEL_BLOCKS} different blocks of code, which is the most that are kept")]
    TooMuchCode,
}

/// Follows one machine.
pub struct Observer {
    blocks: Blocks,
    tree: Tree,
    spots: Spots,
    room: usize,
    /// The CPU that the stream is telling of, and the others.
    cpu: Cpu,
    others: Vec<Cpu>,
    parked: Parked,
    threads_made: u32,
    clock: Clock,
    idle: NodeId,
    /// How it records or last did, since the last reset.
    options: Option<Options>,
    is_recording: bool,
    starts: u64,
    resets: u64,
    trigger: Option<(FunctionId, u64)>,
    start_at: Option<(FunctionId, Options)>,
    halt_at: Option<FunctionId>,
    has_arrived: bool,
}

impl Observer {
    /// An observer that does not record yet.
    pub fn new(kernel: Image) -> Self {
        Self::with_room(kernel, ROOM)
    }

    /// Likewise, with room for this many pairs of a call path and a block, at about 50 bytes each. Past that, new
    /// paths keep their calls and self counts by function.
    pub fn with_room(kernel: Image, room: usize) -> Self {
        let mut tree = Tree::new();
        let mut cpu = Cpu::new(0, Thread::new(1), 0);
        cpu.exit.node = tree.root(NodeKind::Firmware, 0, 0);
        Self {
            blocks: Blocks::new(Text::new(kernel)),
            idle: tree.root(NodeKind::Idle, 0, 0),
            tree,
            spots: Spots::new(),
            room: room.min(1 << 30),
            cpu,
            others: Vec::new(),
            parked: Parked::default(),
            threads_made: 1,
            clock: Clock::default(),
            options: None,
            is_recording: false,
            starts: 0,
            resets: 0,
            trigger: None,
            start_at: None,
            halt_at: None,
            has_arrived: false,
        }
    }

    /// Starts recording, or goes on with it.
    pub fn start(&mut self, options: Options) -> Result<(), control::Error> {
        self.check(options)?;
        self.interrupt_block();
        self.begin_recording(options);
        Ok(())
    }

    /// Starts recording at the next call of the function at this address.
    pub fn start_at(&mut self, function: u64, options: Options) -> Result<(), control::Error> {
        self.check(options)?;
        self.start_at = Some((self.function(function)?, options));
        self.spots.unlink();
        Ok(())
    }

    /// Halts recording at the next call of the function at this address, once no start is pending.
    pub fn halt_at(&mut self, function: u64) -> Result<(), control::Error> {
        self.halt_at = Some(self.function(function)?);
        self.spots.unlink();
        Ok(())
    }

    /// Whether the function given to [`Self::halt_at`] has been called.
    pub fn has_arrived(&self) -> bool {
        self.has_arrived
    }

    /// Stops recording, and keeps what was recorded.
    pub fn halt(&mut self) {
        self.interrupt_block();
        self.end_recording();
    }

    /// Forgets what was recorded. If it is recording, it goes on.
    pub fn reset(&mut self) {
        let options = self.options();
        self.halt();
        self.spots.clear_counts();
        self.each_cpu(|observer| observer.cpu.record = Record::default());
        (self.options, self.starts, self.resets) = (None, 0, self.resets + 1);
        options.into_iter().for_each(|options| self.begin_recording(options));
    }

    /// How it is recording, if it is.
    pub fn options(&self) -> Option<Options> {
        self.options.filter(|_| self.is_recording)
    }

    /// Whether the kernel's file is what has run.
    pub fn sighting(&self) -> Sighting {
        self.blocks.locator.sighting()
    }

    /// How many instructions all CPUs have run, recorded or not.
    pub fn instructions(&self) -> u64 {
        self.cpus().map(|cpu| cpu.ran).sum()
    }

    fn cpus(&self) -> impl Iterator<Item = &Cpu> {
        self.others.iter().chain([&self.cpu])
    }

    /// Does something with each CPU as the present one.
    fn each_cpu(&mut self, mut action: impl FnMut(&mut Self)) {
        action(self);
        for index in 0..self.others.len() {
            std::mem::swap(&mut self.cpu, &mut self.others[index]);
            self.clock.is_visiting = true;
            action(self);
            self.clock.is_visiting = false;
            std::mem::swap(&mut self.cpu, &mut self.others[index]);
        }
    }

    fn function(&self, address: u64) -> Result<FunctionId, control::Error> {
        self.blocks.text.function_from(address).ok_or(control::Error::UnknownFunction(address))
    }

    /// Whether [`Self::start`] would accept these options.
    pub fn check(&self, options: Options) -> Result<(), control::Error> {
        match options {
            Options { rate: Some(_), .. } => Err(control::Error::NoSampler),
            Options { clock: control::Clock::I8254, .. } => Err(control::Error::No8254),
            Options { trace: None, trigger: Some(_), .. } => Err(control::Error::BadTraceOptions),
            _ if self.options.is_some_and(|old| (old.trace, old.trigger) != (options.trace, options.trigger)) => {
                Err(control::Error::WouldMix)
            }
            Options { trigger, .. } => trigger.map_or(Ok(()), |trigger| self.function(trigger.function).map(drop)),
        }
    }

    fn begin_recording(&mut self, options: Options) {
        self.start_at = None;
        if self.is_recording {
            return;
        }
        self.each_cpu(Self::settle);
        (self.options, self.is_recording, self.starts) = (Some(options), true, self.starts + 1);
        self.clock.started_at = self.clock.now;
        self.trigger = options.trigger.and_then(|it| Some((self.function(it.function).ok()?, it.nanoseconds)));
        if options.trace.is_some() {
            self.spots.unlink();
        }
        self.each_cpu(Self::join_recording);
    }

    fn end_recording(&mut self) {
        self.each_cpu(|observer| {
            observer.settle();
            observer.settle_stack();
            observer.trace(EventKind::Stop);
            observer.cpu.interrupts.forget_span();
        });
        self.is_recording = false;
    }

    /// Has the present CPU record from here on.
    fn join_recording(&mut self) {
        self.cpu.deepest.0 = 0;
        self.count_thread();
        self.start_trace();
    }

    /// Starts or halts if this is the call that was waited for.
    fn pass_function(&mut self, function: FunctionId) {
        match self.start_at {
            Some((awaited, options)) if awaited == function => self.begin_recording(options),
            None if self.halt_at == Some(function) => {
                (self.halt_at, self.has_arrived) = (None, true);
                self.end_recording();
            }
            _ => {}
        }
    }

    fn is_awaited(&self, function: FunctionId) -> bool {
        self.halt_at == Some(function) || self.start_at.is_some_and(|(awaited, _)| awaited == function)
    }
}
