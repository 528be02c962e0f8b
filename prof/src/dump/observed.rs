//! The items that only the observer writes.

use super::NodeKind;

/// Gives a meaning to a [`super::key`] that stands as a node's `pc`.
///
/// Such a node has the row that a root of this `kind` has, wherever it is in the tree. So a system call can stand under
/// the function that made it, and firmware under its caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Label {
    /// The key.
    pub key: u64,
    /// [`NodeKind::Trap`], [`NodeKind::User`] or [`NodeKind::Firmware`].
    pub kind: NodeKind,
    /// Where a trap entered, or zero if its cause alone names it. An [`super::Item::Name`] with this key is the cause.
    pub entry: u64,
}

/// What a thread is named after.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Namesake {
    /// The function at this address.
    Function(u64),
    /// The program that is this image.
    Program(u32),
}

/// Gives a meaning to a [`super::key`] that stands as a [`super::Thread::name`]: it is one thread, kept apart from
/// the others of its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Member {
    /// The key.
    pub key: u64,
    /// Its number, as in a trace. Zero stands for several threads, for which there was no room apart.
    pub id: u32,
    /// What it is named after.
    pub namesake: Namesake,
}

/// The [`super::Thread::name`] of the stacks that traps' handlers have to themselves. It counts no threads.
pub const HANDLERS: u64 = super::key(0);

/// A path that a trap had interrupted when a stack was at its deepest. With several, the outermost comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interrupted {
    /// The [`super::Thread::name`] whose `deepest` path lies above this one.
    pub thread: u64,
    /// The path.
    pub node: u32,
}

/// Ticks that were spent at an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Spent {
    /// The path, or `None` if it had no room.
    pub node: Option<u32>,
    /// The address.
    pub pc: u64,
    /// The ticks.
    pub ticks: u64,
}

/// Which ways a conditional branch went, on all CPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Branch {
    /// The instruction's address.
    pub pc: u64,
    /// How often it was taken.
    pub taken: u64,
    /// How often the next instruction followed it.
    pub not_taken: u64,
}

/// The durations of the calls of one function that ended on one CPU. Its [`Durations`] follow it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Latency {
    /// The function's address, or the `pc` of a trap's root.
    pub function: u64,
    /// Whether it is a trap's root.
    pub is_trap: bool,
    /// The shortest.
    pub least: u64,
    /// The longest.
    pub most: u64,
    /// The path of the longest.
    pub worst: Option<u32>,
    /// When that began, from the start of recording.
    pub worst_at: u64,
}

/// A bucket of a [`Latency`]'s histogram: the durations from `from` up to `from + from / 64`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Durations {
    /// The shortest that it can hold.
    pub from: u64,
    /// How many it holds.
    pub count: u64,
}
