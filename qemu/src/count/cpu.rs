//! One CPU: where it is, and what it has recorded beside the counts in the spots.

use super::costs::Costs;
use super::depth::Deepest;
use super::latency::Durations;
use super::masks::Interrupts;
use super::notes::Stack;
use super::spots::{NOWHERE, SpotId};
use super::trace::Ring;
use super::tree::NodeId;
use crate::code::FunctionId;
use crate::isa::{self, Entry};
use guprof::dump::{Span, SpanKind, Totals};
use hashbrown::HashMap;
use std::collections::BTreeMap;

pub(crate) struct Cpu {
    pub number: u8,
    pub stack: Stack,
    /// What it is in the middle of, and which translation that is.
    pub running: Running,
    pub translation: u32,
    /// The last block's count may still be taken back.
    pub is_revocable: bool,
    /// The stack pointer at the end of the running block, as far as its instructions tell, and what they hide.
    pub sp: i64,
    pub hidden: Option<isa::Stack>,
    pub space: u64,
    /// What the plugin has told since the last block.
    pub facts: Facts,
    pub is_halted: bool,
    /// It gave way because it was waiting for another.
    pub is_waiting: bool,
    /// It has run the main file since its reset.
    pub has_started: bool,
    pub interrupts: Interrupts,
    /// Where it is on the machine's clock.
    pub now: u64,
    /// The instructions that it has run, and the time that it has been halted, up to `settled_at` on that clock.
    pub ran: u64,
    pub idled: u64,
    pub settled_at: u64,
    /// The instructions that it has run, where a tick is something else.
    pub untimed: u64,
    /// Where the running block has had such ticks, if it masks or unmasks interrupts.
    pub block_costs: Vec<u16>,
    /// The lowest stack pointer on the present stack, and the spot that has lowered it since that was last asked.
    pub lowest: (i64, SpotId),
    pub record: Record,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Facts {
    pub sp: Option<i64>,
    pub detour: Option<i64>,
    pub space: Option<u64>,
    pub interrupts_are_on: Option<bool>,
    pub entry: Option<Entry>,
    /// The last block has ended a trap, for which so many bytes were stored on the thread's stack.
    pub left_trap: Option<i64>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Running {
    Nothing,
    Spot(SpotId),
    /// Code in no file, on no path.
    Foreign,
}

/// What a reset clears. Nodes have the common tree's numbers.
#[derive(Default)]
pub(crate) struct Record {
    pub totals: Totals,
    /// The calls and the ticks of the nodes that have no spots.
    pub rows: HashMap<NodeId, (u64, i64)>,
    pub costs: Costs,
    /// By the key of their threads.
    pub thread_counts: BTreeMap<u64, u64>,
    pub deepest: BTreeMap<u64, Deepest>,
    pub spans: Vec<Span>,
    span_numbers: HashMap<(SpanKind, NodeId), u32>,
    pub open_spans: Vec<Span>,
    /// The longest time with interrupts off, and what ran in it.
    pub masked: (u64, Vec<(FunctionId, u64)>),
    /// By what is watched.
    pub durations: BTreeMap<(u64, bool), Durations>,
    pub ring: Option<Ring>,
}

impl Cpu {
    pub(super) fn new(number: u8, stack: Stack, now: u64) -> Self {
        Self {
            number,
            stack,
            running: Running::Nothing,
            translation: 0,
            is_revocable: false,
            sp: 0,
            hidden: None,
            space: 0,
            facts: Facts::default(),
            is_halted: false,
            is_waiting: false,
            has_started: false,
            interrupts: Interrupts::default(),
            now,
            ran: 0,
            idled: 0,
            settled_at: now,
            untimed: 0,
            block_costs: Vec::new(),
            lowest: (i64::MAX, NOWHERE),
            record: Record::default(),
        }
    }

    /// The context, or the node that has the time of code on no path.
    pub fn node(&self) -> NodeId {
        self.stack.exit.place.node
    }
}

impl Record {
    /// Finds or makes the total for the spans that begin on a path.
    pub fn span(&mut self, kind: SpanKind, node: NodeId) -> u32 {
        *self.span_numbers.entry((kind, node)).or_insert_with(|| {
            self.spans.push(Span { kind, node: Some(node), lock: 0, count: 0, total: 0, max: 0, ended_at: 0 });
            self.spans.len() as u32 - 1
        })
    }

    pub fn add_span(&mut self, number: u32, ticks: u64, ended_at: u64) {
        let span = &mut self.spans[number as usize];
        span.count += 1;
        span.total = span.total.saturating_add(ticks);
        if ticks >= span.max {
            (span.max, span.ended_at) = (ticks, ended_at);
        }
    }

    pub fn add_open_span(&mut self, kind: SpanKind, node: Option<NodeId>, ticks: u64) {
        self.open_spans.push(Span { kind, node, lock: 0, count: 1, total: ticks, max: ticks, ended_at: 0 });
    }
}
