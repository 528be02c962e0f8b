//! The items that total threads, and spans: stretches of time that are no call.

/// What a span measures.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum SpanKind {
    /// From a thread's leaving a CPU until it runs again.
    OffCpu,
    /// The part of that which follows an announced wake-up: the wait for a CPU.
    Runnable,
    /// From turning interrupts off, or from a handler's entry, until they are on again.
    InterruptsOff,
    /// From finding a lock taken until acquiring it. The count is that of the acquisitions that waited.
    LockWait,
    /// From acquiring a lock until releasing it. The count is that of all acquisitions.
    LockHold,
    /// From an event until an interrupt that came right after a byte that reads as `hlt`, with no `idle!` around it.
    /// [`Span::lock`] is the address after that byte, and the total is still in the node's ticks, or among the samples.
    /// In a trace it has only an end, after that charge. Only the kernel's file tells whether it was a wait.
    Halt,
}

/// The spans of one kind that began on one call path. Two items may stand for the same path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    /// What they measure.
    pub kind: SpanKind,
    /// The path in this CPU's tree, or `None` if it had no room. Its root tells the thread.
    pub node: Option<u32>,
    /// The lock's address, or zero. Unless an [`super::Item::Name`] has that key, its symbol names it.
    pub lock: u64,
    /// How many there were.
    pub count: u64,
    /// Their ticks together.
    pub total: u64,
    /// The ticks of the longest.
    pub max: u64,
    /// An address in the function in which the longest ended; zero if that is not known, or it was a handler's return.
    pub ended_at: u64,
}

/// The threads of one name, as one CPU saw them. Their calls lie under the [`super::NodeKind::Thread`] with that name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Thread {
    /// The key of an [`super::Item::Name`] or, where there is none, an address in the function that they started in.
    /// Zero stands for the threads that have no name.
    pub name: u64,
    /// How many first ran under this name on this CPU, so that the sum over the CPUs counts each once.
    pub count: u64,
    /// The most bytes of stack that one of them was seen to use.
    pub stack_bytes: u64,
    /// The path on which it did.
    pub deepest: Option<u32>,
}
