//! What ran when: the events of the trace rings as nested scopes, and how long those took.
//!
//! Two scales of time meet here. *The clock* is what the kernel read, counted from the start of recording, with the
//! hooks' cost in it. *The timeline* advances only while the kernel's own code runs.

mod decode;
mod latency;
mod refunds;
mod spans;
mod stack;
#[cfg(test)]
mod tests;
mod tracks;
mod walk;

use guprof::dump::{Frozen, NodeKind, SpanKind};
use std::collections::BTreeMap;
use std::fmt;

pub use latency::{Call, Durations, Latency, Percentiles};
pub use tracks::{Slice, Track, TrackId};

/// The traces of one profile, decoded.
#[derive(Debug, Default)]
pub struct Timeline {
    /// Every thread that ran in a window.
    pub threads: Vec<ThreadHistory>,
    /// What each traced CPU's ring covers.
    pub windows: Vec<Window>,
    /// Ticks by row that belong to no scope, such as those outside any hooked function.
    pub loose: BTreeMap<Subject, i64>,
    /// Events that contradict the ones before them. Every call that was open then counts as cut short.
    pub contradictions: u64,
    /// The spans of each track that has any, in order and nested.
    pub spans: BTreeMap<TrackId, Vec<Scope>>,
    /// Spans that found no room in the recorder's table, or on a track.
    pub undrawn_spans: u64,
}

/// The part of the run that one CPU's ring covers.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    /// The CPU's number.
    pub cpu: u32,
    /// The clock at the first event.
    pub from: u64,
    /// The clock at the last event.
    pub to: u64,
    /// Events kept.
    pub events: usize,
    /// Events overwritten.
    pub lost_before: u64,
    /// Events that came after the ring froze.
    pub lost_after: u64,
    /// Why the ring took no more.
    pub frozen: Frozen,
}

/// Tells threads apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ThreadId {
    /// The number that the profiler gave it at a switch.
    Numbered(u32),
    /// Code on this CPU that no switch has named.
    OnCpu(u32),
}

impl fmt::Display for ThreadId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Numbered(number) => write!(f, "thread {number}"),
            Self::OnCpu(cpu) => write!(f, "CPU {cpu}"),
        }
    }
}

/// One thread's calls, with the interrupts that it took.
#[derive(Debug)]
pub struct ThreadHistory {
    /// Which thread.
    pub id: ThreadId,
    /// In order of entry, each before those inside it.
    pub scopes: Vec<Scope>,
    /// The keys of the names that it had, in order.
    pub names: Vec<u64>,
    /// Its stretches on a CPU, in order.
    pub runs: Vec<Run>,
}

/// A stretch of the timeline in which a thread was on one CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run {
    /// The CPU's number.
    pub cpu: u32,
    /// When the thread took it.
    pub start: u64,
    /// The thread's last event there.
    pub end: u64,
}

/// What a scope stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Subject {
    /// A row of the report: a function, mark or root.
    Row(usize),
    /// A call whose path found no room in the pool, so that the trace cannot name it.
    Unplaced,
    /// The thread was off the CPU.
    OffCpu,
    /// A span of this kind, with its lock's address.
    Span(SpanKind, u64),
}

/// Whose time a scope's is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// A call. Its time counts for its caller too.
    Call,
    /// A tail call, which also ends the scope around it.
    TailCall,
    /// A marked region, which ends at the next mark or with the scope around it.
    Mark,
    /// An interrupt or trap. Its time is not that of the scope around it.
    Interrupt,
    /// Idle, a system call or time off the CPU: apart like an interrupt, but the thread's own doing.
    Apart,
    /// A stretch of user mode or firmware. It is apart too, and no call.
    User,
}

impl Role {
    const SYSCALL: u64 = 256;

    fn of(kind: NodeKind, pc: u64) -> Self {
        match kind {
            NodeKind::Interrupt if pc == Self::SYSCALL => Self::Apart,
            NodeKind::Interrupt | NodeKind::Unwrapped | NodeKind::Trap => Self::Interrupt,
            NodeKind::Top | NodeKind::Thread | NodeKind::Idle => Self::Apart,
            NodeKind::User | NodeKind::Firmware | NodeKind::Before => Self::User,
            NodeKind::TailCall => Self::TailCall,
            NodeKind::Mark => Self::Mark,
            NodeKind::Call | NodeKind::Found | NodeKind::Repeat | NodeKind::Arc => Self::Call,
        }
    }

    /// Whether its time is apart from that of the scope around it.
    pub fn is_root(self) -> bool {
        matches!(self, Self::Interrupt | Self::Apart | Self::User)
    }

    fn ends_its_parent(self) -> bool {
        matches!(self, Self::TailCall | Self::Mark)
    }
}

/// A moment, on both scales.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Moment {
    /// On the timeline.
    pub time: u64,
    /// By the clock.
    pub clock: u64,
    /// The number of the CPU that saw it.
    pub cpu: u32,
}

/// The index of a CPU among the profile's, and the number of one of its nodes.
pub type NodeId = (u32, u32);

/// One call, interrupt, marked region, stretch off the CPU or span.
#[derive(Clone, Copy, Debug)]
pub struct Scope {
    /// What ran.
    pub subject: Subject,
    /// Whose time it is.
    pub role: Role,
    /// Its path in the profile's trees, or else that of the scope around it.
    pub node: Option<NodeId>,
    /// The index of the scope around it.
    pub parent: Option<usize>,
    /// How many scopes are around it.
    pub depth: u32,
    /// Its entry, or else the first moment at which it may have been running.
    pub start: Moment,
    /// Its return, or else the last moment at which it was seen.
    pub end: Moment,
    /// The ticks that events gave it. Taking the hooks' cost out on a real CPU can leave less than zero.
    pub charged: i64,
    /// Ticks in its own code: the same, but moved so that none is negative and callees fit in their caller.
    pub own: i64,
    /// Ticks in its own code and its callees, but not in interrupts or off the CPU.
    pub inclusive: i64,
    /// Whether the trace has its entry.
    pub start_seen: bool,
    /// Whether the trace has its return, and everything since its entry.
    pub end_seen: bool,
}

impl Scope {
    /// One that has just been seen to start.
    fn new(subject: Subject, role: Role, node: Option<NodeId>, start: Moment) -> Self {
        Self {
            subject,
            role,
            node,
            parent: None,
            depth: 0,
            start,
            end: start,
            charged: 0,
            own: 0,
            inclusive: 0,
            start_seen: true,
            end_seen: false,
        }
    }

    /// Whether its duration is known. No other scope enters a statistic.
    pub fn is_whole(&self) -> bool {
        self.start_seen && self.end_seen
    }

    /// From entry to return by the clock, which is what a trigger compares.
    pub fn wall(&self) -> u64 {
        self.end.clock.saturating_sub(self.start.clock)
    }
}
