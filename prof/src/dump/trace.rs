//! The items of a trace.

/// Why a trace ring took no more events.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Frozen {
    /// It took events until the halt.
    No,
    /// It was full, and was to stop then.
    Full,
    /// The kernel froze it.
    ByKernel,
    /// A call of the trigger's function took too long.
    ByTrigger,
}

/// The part of a run that one CPU's trace covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TraceWindow {
    /// The clock's reading at the first start since the reset.
    pub started_at: u64,
    /// Events that were overwritten before the first one here.
    pub lost_before: u64,
    /// Events that came after the ring froze.
    pub lost_after: u64,
    /// Why the ring took no more.
    pub frozen: Frozen,
    /// The thread that was running at the last event, should no switch tell.
    pub thread: u32,
}

/// One event of a CPU's trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event {
    /// The clock's reading, on one scale for all CPUs. The hooks' cost is still in it.
    pub at: u64,
    /// Ticks that the kernel's own code ran since the event before. `Call` gives them to the running frame (the
    /// node's parent), `Return` and `Charge` to their node; for all other kinds they are zero.
    pub spent: i64,
    /// What happened.
    pub kind: EventKind,
}

/// What happened. A node is a number in this CPU's tree; `None` is a path for which the pool had no room.
///
/// Each thread has a stack of open nodes, and the interrupts that it takes go on that stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventKind {
    /// The node was entered, and its `calls` went up by one. It may be folded, and may be a root other than `Top`.
    /// A tail call or a mark stays open above its function; a mark first closes the mark before it.
    Call(Option<u32>),
    /// The innermost open node, which is this one, ended. If it was a tail call or a mark, so did the nodes
    /// under it, down to and with the first that is neither. A ring that wrapped may never have seen them open.
    Return(Option<u32>),
    /// Time for this node, with no change to the stack.
    Charge(Option<u32>),
    /// The node was found running, and is now the innermost open one. Its call was not seen.
    Found(Option<u32>),
    /// Like `Return`, but the true end was not seen, so the duration is unknown.
    Abandon(Option<u32>),
    /// The running thread, whose number this is, leaves the CPU with its stack open.
    SwitchOut(u32),
    /// This thread takes the CPU, with the stack that it left on any CPU. Code before the first switch is thread 0
    /// until `SwitchOut` names it.
    SwitchIn(u32),
    /// Recording starts, with no thread having an open node.
    Start,
    /// Recording stops. Every open node is cut short.
    Stop,
    /// A span begins. This is the number of its [`super::Span`] on this CPU; `None` if the table had no room.
    Begin(Option<u32>),
    /// A span ends: the last one to begin with this span's kind and lock, which may have been on another CPU.
    End(Option<u32>),
    /// This thread, which is off the CPU, may run again.
    Wake(u32),
}
