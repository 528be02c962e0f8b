//! The items that say how a run went, and what in it is not sure.

/// What holds for the machine as a whole. Only the observer knows it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Run {
    /// Ticks while recording, by the clock on which the CPUs run side by side.
    pub wall: u64,
    /// How often the machine was reset while recording.
    pub resets: u64,
}

/// What a doubt is about. Each says what the fields of its [`Doubt`] hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum DoubtKind {
    /// The run did not reach the end that was asked for. Its detail says why.
    CutShort,
    /// No rule explained `count` steps into `place`. At most `bound` ticks are on a wrong path; self times are right.
    LostPath,
    /// `count` blocks fitted several images alike, and were given to that of `place`. They took `bound` ticks.
    GuessedImage,
    /// Code that is in no image took `bound` ticks at the kernel's own privilege, after the kernel had started. The
    /// first was at the run-time address `place`.
    UnknownCode,
    /// The code that ran may be of another build than the image of `place`: `count` blocks that took `bound` ticks
    /// differ from the file, or the detail says how it is known.
    OtherBuild,
    /// `count` of the machine's CPUs are not in the profile.
    MissingCpus,
    /// `count` times it was not known whether interrupts were on, for `bound` ticks. No other number suffers.
    UnreadMasks,
    /// Stack depths are lower bounds, as the stack pointer could not be read. No other number suffers.
    UnreadStacks,
    /// `bound` ticks of idle time are by the host's clock.
    HostIdle,
    /// Paths found no room. `bound` bytes of memory for each CPU would have been enough.
    FullPool,
}

/// A reason to distrust some numbers, with its size. A field that its kind does not use is zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Doubt {
    /// What it is about.
    pub kind: DoubtKind,
    /// How often it happened.
    pub count: u64,
    /// How much is at stake, at most.
    pub bound: u64,
    /// Where it happened.
    pub place: u64,
}
