//! The parts of a dump. Addresses are run-time addresses, and times are ticks with the hooks' cost taken out.

use super::{
    Branch, BuildId, Doubt, Durations, Event, Header, Interrupted, Label, Latency, Member, Run, Span, Spent, Thread,
    TraceWindow,
};

/// One record of a dump. A header comes first and `End` last. The items after a `Cpu` belong to that CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Item<'a> {
    /// What was recorded, and how.
    Header(Header),
    /// The filter left out the functions that start from `start` up to `end`.
    Skipped {
        /// The first address.
        start: u64,
        /// One past the last address.
        end: u64,
    },
    /// The name of a mark that ran.
    Mark {
        /// The [`Node::pc`] of its nodes.
        pc: u64,
        /// Its name, as bytes that need not be UTF-8.
        name: &'a [u8],
    },
    /// Begins a CPU's items.
    Cpu(Totals),
    /// The next node of this CPU's tree. Nodes are numbered from 0.
    Node(Node),
    /// What a function did on paths for which the pool had no room.
    Unplaced(Unplaced),
    /// A bucket of timer samples.
    Samples(Samples),
    /// Begins this CPU's trace.
    Trace(TraceWindow),
    /// The next event of this CPU's trace.
    Event(Event),
    /// The name of a thread or a lock.
    Name {
        /// A [`Thread::name`], or a [`Span::lock`].
        key: u64,
        /// The name, as bytes that need not be UTF-8.
        name: &'a [u8],
    },
    /// A part of this CPU's overhead.
    Overhead(Overhead),
    /// Time that this CPU may have given to the wrong function.
    Unsure(Unsure),
    /// The threads of one name on this CPU.
    Thread(Thread),
    /// The next total of spans on this CPU. They are numbered from 0.
    Span(Span),
    /// The next run of instructions that the observer saw. Blocks are numbered from 0, for all CPUs.
    Block {
        /// The first instruction's address.
        pc: u64,
        /// The length of each instruction.
        lengths: &'a [u8],
    },
    /// How often a block ran on one path of this CPU.
    BlockRuns(BlockRuns),
    /// A whole dump of another run of the same work, which shows how far runs differ. It has no such item itself.
    Repeat(&'a [u8]),
    /// The name of the unit of a [`super::Source::Counter`], in the plural.
    Unit(&'a [u8]),
    /// The next file whose code the profile has addresses in. They are numbered from 0, which is the main file.
    Image {
        /// Its build.
        build: BuildId,
        /// Where it was when the profile was made.
        path: &'a [u8],
    },
    /// One thing about how the profile was made, as text.
    Fact {
        /// What it is, such as `qemu`.
        name: &'a [u8],
        /// Its value.
        value: &'a [u8],
    },
    /// What holds for the machine as a whole.
    Run(Run),
    /// A reason to distrust some numbers, and more about it as text, which may be empty.
    Doubt(Doubt, &'a [u8]),
    /// What a key stands for in the tree.
    Label(Label),
    /// The thread that a key stands for.
    Member(Member),
    /// A span on this CPU that had not ended when recording did. Its count is 1, and its total its length so far.
    OpenSpan(Span),
    /// What lay under a stack's deepest path on this CPU.
    Interrupted(Interrupted),
    /// What one function ran of this CPU's longest time with interrupts off, ended or not. It has no node.
    Masked(Spent),
    /// What one instruction added to one path of this CPU, where a tick is not an instruction.
    Cost(Spent),
    /// Which ways a branch went.
    Branch(Branch),
    /// How often a device was accessed.
    Device {
        /// QEMU's name for it.
        name: &'a [u8],
        /// The accesses.
        count: u64,
    },
    /// Begins the durations of one function's calls on this CPU.
    Latency(Latency),
    /// The next bucket of those.
    Durations(Durations),
    /// An item of a later release, with this tag. It was passed over.
    Unknown(u64),
    /// Ends the dump.
    End,
}

/// One CPU's totals. In high resolution, its nodes, unplaced time and overhead add up to `elapsed`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    /// The number that the kernel gave this CPU.
    pub cpu: u32,
    /// Ticks while recording. When sampling, the number of samples taken.
    pub elapsed: u64,
    /// Ticks spent in the profiler.
    pub overhead: i64,
    /// Interrupts and traps that the kernel announced.
    pub interrupts: u64,
    /// Context switches that the kernel announced.
    pub switches: u64,
    /// What went wrong.
    pub losses: Losses,
    /// The cost of one call's two hooks on this CPU in 1/256 ticks, at the start and at the halt; zero if not measured.
    pub call_cost: [u64; 2],
}

/// Counts of events that make a profile less than exact.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Losses {
    /// The stack changed unannounced, or the observer lost the path, so it had to be found again.
    pub resyncs: u64,
    /// Callers were forgotten on a very deep stack of distinct functions. Self times and calls stay right.
    pub too_deep: u64,
    /// The clock stepped backwards, and the interval counted as zero.
    pub clock_steps: u64,
    /// An `x86-interrupt` handler without a stub was entered, so times are approximate.
    pub unwrapped_interrupts: u64,
    /// An NMI came while the profiler could not record it. Its time is in the overhead and its calls are lost.
    pub dropped_interrupts: u64,
    /// A sample fell outside the text, or its bucket was full. It is in `elapsed` and in no bucket.
    pub dropped_samples: u64,
    /// A span, a wait or a thread's name found its table full, and is in no total.
    pub dropped_spans: u64,
}

/// A kind of event that has a cost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    /// Usual calls, with their returns.
    Call,
    /// Calls and returns that the hooks could not record alone: a new path, a deep recursion, a full pool.
    SlowCall,
    /// Marks.
    Mark,
    /// Interrupts, traps and system calls, in and out.
    Interrupt,
    /// Idle waits, in and out.
    Idle,
    /// Context switches.
    Switch,
    /// The events of spans, and wake-ups.
    Span,
    /// The profiler's own functions, such as `serve`.
    Control,
}

/// The part of [`Totals::overhead`] that has one cause. Where a CPU has any, they add up to the whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Overhead {
    /// The kind of event.
    pub cause: Cause,
    /// How many there were.
    pub count: u64,
    /// What they cost together.
    pub ticks: i64,
}

/// A function's self time may be too long or too short, as after a `longjmp`, which no hook sees.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unsure {
    /// An address in the function.
    pub function: u64,
    /// By how much at most.
    pub ticks: u64,
}

/// How often a block ran on one call path. Its instructions are part of that node's ticks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BlockRuns {
    /// The node, or `None` for a path that had no room.
    pub node: Option<u32>,
    /// The block's number.
    pub block: u32,
    /// How often it ran.
    pub count: u64,
}

/// What a node of the calling-context tree stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeKind {
    /// The root of the threads that have no name. Its own time was spent outside any hooked function.
    Top,
    /// The root for a halted CPU.
    Idle,
    /// The root for user mode.
    User,
    /// The root for one interrupt or trap vector, which is in `pc`; 256 is the `syscall` instruction. Its own
    /// time is that of the kernel's stub.
    Interrupt,
    /// The root for handlers that have no stub.
    Unwrapped,
    /// The function that contains `pc`, called from `site`.
    Call,
    /// The function that contains `pc`, entered by a jump from its parent. `site` is zero.
    TailCall,
    /// The region from the mark at `pc` to the next mark or the function's return. `site` is zero.
    Mark,
    /// The function that contains `pc`, found running though its call was not seen. It has no calls.
    Found,
    /// The function or mark at `pc`, when it runs again below its parent in a mutual recursion. It has no
    /// calls, and the link from its parent is no arc: the calls are on the nodes folded into it.
    Repeat,
    /// When sampling: the calls from `site` to the function that contains `pc`. It has no parent and no time.
    Arc,
    /// Like `Top`, but for the threads of one name. `pc` is their [`Thread::name`].
    Thread,
    /// The root for code that the observer saw run outside both the kernel and user mode.
    Firmware,
    /// The root for the traps that the observer saw enter the kernel at `pc`. The handler is its child.
    Trap,
    /// The root for what the observer saw run before the kernel's first instruction, and in no image. It is not work.
    Before,
}

impl NodeKind {
    /// Whether nodes of this kind start a tree, and stand for no function.
    pub fn is_root(self) -> bool {
        use NodeKind::*;
        matches!(self, Top | Idle | User | Interrupt | Unwrapped | Thread | Firmware | Trap | Before)
    }

    /// Whether this is the root under which a thread's calls lie.
    pub fn is_top(self) -> bool {
        matches!(self, Self::Top | Self::Thread)
    }
}

/// One call path. A parent's number, like that of a node folded into, is lower than this node's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Node {
    /// What it stands for.
    pub kind: NodeKind,
    /// The caller. Roots and arcs have none.
    pub parent: Option<u32>,
    /// For a recursive call or mark: the ancestor or [`NodeKind::Repeat`] node that has its time and children.
    /// This node has only the calls.
    pub folded_into: Option<u32>,
    /// See [`NodeKind`].
    pub pc: u64,
    /// The return address of a call, or zero if that lies outside the text. For the root of an interrupt, a trap or
    /// user mode, it is the [`Thread::name`] of the threads that it befell.
    pub site: u64,
    /// How often it was entered.
    pub calls: u64,
    /// Its own time. On a real CPU, taking out the hooks' cost can leave a little less than zero.
    pub ticks: i64,
}

impl Node {
    /// For a root, the [`Thread::name`] of the threads whose time lies under it. An idle CPU runs no thread, nor does
    /// one that has yet to start the kernel.
    pub fn thread(&self) -> Option<u64> {
        match self.kind {
            NodeKind::Thread => Some(self.pc),
            kind => (kind.is_root() && !matches!(kind, NodeKind::Idle | NodeKind::Before)).then_some(self.site),
        }
    }
}

/// What a function did on paths for which the pool had no room.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unplaced {
    /// The function's address.
    pub function: u64,
    /// Calls that are on no node.
    pub calls: u64,
    /// Time that is on no node.
    pub ticks: i64,
}

/// A bucket of timer samples. Samples of idle and user mode are the `ticks` of those roots instead.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Samples {
    /// The bucket's first address.
    pub pc: u64,
    /// How many fell in it.
    pub count: u64,
}
