//! One CPU: where it is, and what it has recorded beside the counts in the spots.

use super::masks::Interrupts;
use super::spots::{NOWHERE, SpotId};
use super::thread::{Exit, Thread};
use super::trace::Ring;
use super::tree::{NodeId, TOP};
use guprof::dump::{self, Span, SpanKind, Totals};
use hashbrown::HashMap;
use std::collections::BTreeMap;

pub(super) struct Cpu {
    pub(super) number: u8,
    pub(super) thread: Thread,
    /// What it is in the middle of.
    pub(super) running: Running,
    /// How its last block ended. While one runs, only the mode and the node are kept up.
    pub(super) exit: Exit,
    /// That block's count may still be taken back.
    pub(super) is_revocable: bool,
    /// QEMU has said that its next block handles a trap.
    pub(super) is_trapping: bool,
    pub(super) is_halted: bool,
    pub(super) interrupts: Interrupts,
    /// The instructions that it has run, and the time that it has been halted, up to `settled_at` on the common clock.
    pub(super) ran: u64,
    pub(super) idled: u64,
    pub(super) settled_at: u64,
    /// The most stack that its thread has used since it was last asked, and where.
    pub(super) deepest: (u32, NodeId),
    pub(super) record: Record,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Running {
    Nothing,
    Spot(SpotId),
    /// This translation, in user mode or firmware.
    Foreign(u32),
}

/// What a reset clears. Nodes have the common tree's numbers.
#[derive(Default)]
pub(super) struct Record {
    pub(super) totals: Totals,
    /// The calls and the ticks of roots.
    pub(super) roots: HashMap<NodeId, (u64, i64)>,
    pub(super) threads: BTreeMap<u64, dump::Thread>,
    pub(super) spans: Vec<Span>,
    span_numbers: HashMap<(SpanKind, NodeId), u32>,
    pub(super) ring: Option<Ring>,
}

impl Cpu {
    pub(super) fn new(number: u8, thread: Thread, now: u64) -> Self {
        Self {
            number,
            thread,
            running: Running::Nothing,
            exit: Exit { spot: NOWHERE, ..Exit::default() },
            is_revocable: false,
            is_trapping: false,
            is_halted: false,
            interrupts: Interrupts::default(),
            ran: 0,
            idled: 0,
            settled_at: now,
            deepest: (0, TOP),
            record: Record::default(),
        }
    }
}

impl Record {
    pub(super) fn thread(&mut self, name: u64) -> &mut dump::Thread {
        self.threads.entry(name).or_insert(dump::Thread { name, count: 0, stack_bytes: 0, deepest: None })
    }

    /// Finds or makes the total for the spans that begin on a path.
    pub(super) fn span(&mut self, kind: SpanKind, node: NodeId) -> u32 {
        *self.span_numbers.entry((kind, node)).or_insert_with(|| {
            self.spans.push(Span { kind, node: Some(node), lock: 0, count: 0, total: 0, max: 0, ended_at: 0 });
            self.spans.len() as u32 - 1
        })
    }

    pub(super) fn add_span(&mut self, number: u32, ticks: u64, ended_at: u64) {
        let span = &mut self.spans[number as usize];
        span.count += 1;
        span.total = span.total.saturating_add(ticks);
        if ticks >= span.max {
            (span.max, span.ended_at) = (ticks, ended_at);
        }
    }
}
