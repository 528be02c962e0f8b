//! The numbers that stand for tags and for the values of enums. New ones go at the end of their list.

use super::{Cause, DoubtKind, EventKind, Frozen, InstructionSet, Machine, NodeKind, Origin, Source, SpanKind};

pub const END: u64 = 0;
pub const HEADER: u64 = 1;
pub const SKIPPED: u64 = 2;
pub const MARK: u64 = 3;
pub const CPU: u64 = 4;
pub const UNPLACED: u64 = 5;
pub const SAMPLES: u64 = 6;
pub const TRACE: u64 = 7;
pub const NAME: u64 = 8;
pub const OVERHEAD: u64 = 9;
pub const UNSURE: u64 = 10;
pub const THREAD: u64 = 11;
pub const SPAN: u64 = 12;
pub const BLOCK: u64 = 13;
pub const BLOCK_RUNS: u64 = 14;
pub const REPEAT: u64 = 15;
/// Plus the event's kind.
pub const EVENT: u64 = 16;
/// Plus twice the node's kind, plus one if it is folded.
pub const NODE: u64 = 32;
/// The first tag after the nodes'. In version 2, a reader passes over all from here on.
pub const UNIT: u64 = 96;
pub const IMAGE: u64 = 97;
pub const FACT: u64 = 98;
pub const RUN: u64 = 99;
pub const DOUBT: u64 = 100;
pub const LABEL: u64 = 101;
pub const MEMBER: u64 = 102;
pub const OPEN_SPAN: u64 = 103;
pub const INTERRUPTED: u64 = 104;
pub const MASKED: u64 = 105;
pub const COST: u64 = 106;
pub const BRANCH: u64 = 107;
pub const DEVICE: u64 = 108;
pub const LATENCY: u64 = 109;
pub const DURATIONS: u64 = 110;
/// No release will give this tag a meaning.
pub const UNKNOWN: u64 = 127;

/// Whether a reader that does not know an item may pass over it: what it then shows is less, but not wrong.
pub const fn is_optional(tag: u64) -> bool {
    matches!(tag, FACT | OPEN_SPAN..)
}

// An enum's code is its place in its list, which is in the order of its definition.
const SOURCES: [Source; 5] = [Source::Tsc, Source::Instructions, Source::I8254, Source::Samples, Source::Counter];
const MACHINES: [Machine; 3] = [Machine::InvariantTsc, Machine::VariantTsc, Machine::Emulator];
const FROZEN: [Frozen; 4] = [Frozen::No, Frozen::Full, Frozen::ByKernel, Frozen::ByTrigger];
const NODE_KINDS: [NodeKind; 15] = {
    use NodeKind::*;
    [Top, Idle, User, Interrupt, Unwrapped, Call, TailCall, Mark, Found, Repeat, Arc, Thread, Firmware, Trap, Before]
};
const INSTRUCTION_SETS: [InstructionSet; 6] = {
    use InstructionSet::*;
    [X86_64, I386, AArch64, RiscV64, RiscV32, Arm]
};
const ORIGINS: [Origin; 2] = [Origin::Kernel, Origin::Observer];
const CAUSES: [Cause; 8] = {
    use Cause::*;
    [Call, SlowCall, Mark, Interrupt, Idle, Switch, Span, Control]
};
const SPAN_KINDS: [SpanKind; 6] = {
    use SpanKind::*;
    [OffCpu, Runnable, InterruptsOff, LockWait, LockHold, Halt]
};
const DOUBT_KINDS: [DoubtKind; 10] = {
    use DoubtKind::*;
    [
        CutShort,
        LostPath,
        GuessedImage,
        UnknownCode,
        OtherBuild,
        MissingCpus,
        UnreadMasks,
        UnreadStacks,
        HostIdle,
        FullPool,
    ]
};

/// A link that may be missing is stored plus one, so that zero is `None`.
pub fn link(number: Option<u32>) -> u32 {
    number.map_or(0, |number| number.wrapping_add(1))
}

macro_rules! coded {
    ($($type:ty: $list:ident),*) => {$(
        impl $type {
            pub(crate) fn code(self) -> u64 {
                self as u64
            }

            pub(crate) fn from_code(code: u64) -> Option<Self> {
                $list.get(usize::try_from(code).ok()?).copied()
            }
        }
    )*};
}
coded!(Source: SOURCES, Machine: MACHINES, Frozen: FROZEN, NodeKind: NODE_KINDS);
coded!(InstructionSet: INSTRUCTION_SETS, Origin: ORIGINS, Cause: CAUSES, SpanKind: SPAN_KINDS, DoubtKind: DOUBT_KINDS);

impl EventKind {
    /// The kind's code and its operand.
    pub(crate) fn parts(self) -> (u64, u32) {
        match self {
            Self::Call(node) => (0, link(node)),
            Self::Return(node) => (1, link(node)),
            Self::Charge(node) => (2, link(node)),
            Self::Found(node) => (3, link(node)),
            Self::Abandon(node) => (4, link(node)),
            Self::SwitchOut(thread) => (5, thread),
            Self::SwitchIn(thread) => (6, thread),
            Self::Start => (7, 0),
            Self::Stop => (8, 0),
            Self::Begin(span) => (9, link(span)),
            Self::End(span) => (10, link(span)),
            Self::Wake(thread) => (11, thread),
        }
    }

    pub(crate) fn from_parts(code: u64, operand: u32) -> Option<Self> {
        let node = operand.checked_sub(1);
        Some(match code {
            0 => Self::Call(node),
            1 => Self::Return(node),
            2 => Self::Charge(node),
            3 => Self::Found(node),
            4 => Self::Abandon(node),
            5 => Self::SwitchOut(operand),
            6 => Self::SwitchIn(operand),
            7 => Self::Start,
            8 => Self::Stop,
            9 => Self::Begin(node),
            10 => Self::End(node),
            11 => Self::Wake(operand),
            _ => return None,
        })
    }
}

/// The values that the next differences are taken from.
#[derive(Default)]
pub struct Previous {
    pub pc: u64,
    pub site: u64,
    pub at: u64,
    pub nodes: u32,
}
