//! What each transition adds to: paths, spans, stacks, latencies and the trace. It does not ask why a step was a call.
//!
//! | File | Job |
//! |---|---|
//! | `calls`, `traps`, `switches` | Carry a transition out |
//! | `tree`, `spots`, `costs` | Paths and counts |
//! | `cpu`, `notes`, `threads`, `labels` | Who runs where, and what it is called |
//! | `clock`, `masks`, `depth`, `latency`, `trace`, `doubts` | The rest of what is recorded |
//! | `export`, `namesakes` | Make a profile of it |

mod calls;
mod clock;
mod costs;
mod cpu;
mod depth;
mod doubts;
mod export;
mod labels;
mod latency;
mod masks;
mod namesakes;
mod notes;
mod spots;
mod switches;
mod threads;
mod trace;
mod traps;
mod tree;

pub(crate) use calls::Outcome;
pub(crate) use cpu::{Cpu, Running};
pub use doubts::Guess;
pub use latency::Watched;
pub(crate) use notes::{Counted, FrameNote, Place};
pub(crate) use spots::{Ending, NOBODY, NOWHERE, Spot, SpotId};
pub(crate) use tree::{NO_NODE, NodeId};

use crate::code::{BlockId, Blocks, FunctionId, Image};
use crate::follow::History;
use crate::stream::Unit;
use guprof::control::Options;
use guprof::dump::{EventKind, NodeKind};
use hashbrown::{HashMap, HashSet};
use spots::Spots;
use tree::Tree;

/// The whole machine as it stands, and all that has been recorded of it.
pub(crate) struct Counter {
    pub blocks: Blocks,
    pub history: History<Counted>,
    pub tree: Tree,
    pub spots: Spots,
    /// The most spots that are kept.
    pub room: usize,
    /// The CPU that the stream is telling of, and the others.
    pub cpu: Cpu,
    pub others: Vec<Cpu>,
    pub clock: clock::Clock,
    threads: threads::Threads,
    labels: labels::Labels,
    pub doubts: doubts::Doubts,
    pub watches: latency::Watches,
    /// The branches that the fast loop left alone: how many ended, and how many were then seen taken and not taken.
    pub branches: HashMap<BlockId, [u64; 3]>,
    /// The dynamic linker's functions that find a callee, and then jump to it.
    resolvers: HashSet<FunctionId>,
    pub unit: Unit,
    /// The name of each device, by the plugin's number.
    pub devices: HashMap<u16, String>,
    idle: NodeId,
    pub trace_events: usize,
    /// How it records or last did, since the last reset.
    pub options: Option<Options>,
    pub is_recording: bool,
    starts: u64,
    machine_resets: u64,
    /// Tells one stretch between two resets of the recording from another.
    epoch: u64,
    pub start_at: Option<(FunctionId, Options)>,
    pub halt_at: Option<FunctionId>,
    pub has_arrived: bool,
}

impl Counter {
    pub fn new(main: Image, room: usize) -> Self {
        let (mut tree, mut threads) = (Tree::new(), threads::Threads::new());
        Self {
            blocks: Blocks::new(main),
            history: History::new(),
            cpu: Cpu::new(0, notes::unstarted(threads.unnamed(), &mut tree), 0),
            idle: tree.root(NodeKind::Idle, 0, 0),
            tree,
            spots: Spots::new(room),
            room,
            others: Vec::new(),
            clock: Default::default(),
            threads,
            labels: Default::default(),
            doubts: Default::default(),
            watches: Default::default(),
            branches: HashMap::new(),
            resolvers: Default::default(),
            unit: Unit::Instructions,
            devices: HashMap::new(),
            trace_events: trace::RING_EVENTS,
            options: None,
            is_recording: false,
            starts: 0,
            machine_resets: 0,
            epoch: 1,
            start_at: None,
            halt_at: None,
            has_arrived: false,
        }
    }

    pub fn cpus(&self) -> impl Iterator<Item = &Cpu> {
        self.others.iter().chain([&self.cpu])
    }

    /// Does something with each CPU as the present one.
    pub fn each_cpu(&mut self, mut action: impl FnMut(&mut Self)) {
        action(self);
        for index in 0..self.others.len() {
            std::mem::swap(&mut self.cpu, &mut self.others[index]);
            action(self);
            std::mem::swap(&mut self.cpu, &mut self.others[index]);
        }
    }

    /// Who the present CPU's blocks are counted for.
    pub fn owner(&self) -> u8 {
        if self.is_recording { self.cpu.number } else { NOBODY }
    }

    pub fn begin_recording(&mut self, options: Options) {
        self.start_at = None;
        if self.is_recording {
            return;
        }
        self.line_up();
        (self.options, self.is_recording, self.starts) = (Some(options), true, self.starts + 1);
        self.clock.started_at = self.cpu.now;
        let trigger = options.trigger.map(|it| (self.blocks.library.function_from(it.function), it.nanoseconds));
        self.watches.trigger = trigger.and_then(|(function, limit)| Some((function?, limit)));
        if options.trace.is_some() {
            self.spots.unlink();
        }
        self.each_cpu(Self::join_recording);
    }

    /// Has the present CPU record from here on.
    fn join_recording(&mut self) {
        self.cpu.record.open_spans.clear();
        self.watch_depth();
        self.count_thread();
        self.start_trace();
        self.resume_masks();
    }

    pub fn end_recording(&mut self) {
        if !self.is_recording {
            return;
        }
        self.line_up();
        self.clock.recorded += self.cpu.now - self.clock.started_at;
        self.each_cpu(|counter| {
            counter.settle_depth();
            counter.pause_masks();
            counter.trace(EventKind::Stop);
        });
        self.note_open_waits();
        self.is_recording = false;
    }

    /// Forgets what was recorded. Recording must be halted.
    pub fn forget(&mut self) {
        self.spots.clear_counts();
        self.each_cpu(|counter| (counter.cpu.record, counter.cpu.interrupts.span) = Default::default());
        self.doubts.clear_counts();
        self.branches.clear();
        (self.options, self.starts, self.machine_resets, self.clock.recorded) = (None, 0, 0, 0);
        self.epoch += 1;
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

    /// Whether each call of a function must go by the rules.
    pub fn is_awaited(&self, function: FunctionId) -> bool {
        self.halt_at == Some(function)
            || self.start_at.is_some_and(|(awaited, _)| awaited == function)
            || self.watches.has_function(function)
    }

    /// The context that a spot runs in.
    pub fn context(&self, spot: SpotId) -> NodeId {
        let spot = &self.spots[spot];
        if spot.is_entry() { self.tree[spot.node].context } else { spot.node }
    }

    /// Finds or makes the spot for a block on a path.
    pub fn spot(&mut self, mut node: NodeId, block: BlockId, is_entry: bool) -> SpotId {
        if let Some(spot) = self.spots.find(node, block, is_entry) {
            return spot;
        }
        self.tree.is_full |= self.spots.all.len().max(self.tree.len()) >= self.room;
        if self.tree.is_full {
            node = self.tree.unplaced(self.blocks[block].shape.function);
            if let Some(spot) = self.spots.find(node, block, is_entry) {
                return spot;
            }
        }
        self.spots.insert(node, block, &self.blocks, is_entry)
    }
}
