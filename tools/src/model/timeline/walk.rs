//! Applies the events of calls and returns to the thread that was running.

use super::stack::{Entered, Stack};
use super::{Moment, NodeId, Role, Scope, Subject};
use guprof::dump::{EventKind, Node, NodeKind, Span};
use guprof::profile::Cpu;
use std::collections::BTreeMap;

/// One CPU's tree, with the row of each node.
pub struct CpuNodes<'a> {
    /// The CPU's index among the profile's.
    pub index: u32,
    pub nodes: &'a [Node],
    pub rows: Vec<usize>,
    pub spans: &'a [Span],
    /// For each node, the key of its threads' name, or zero.
    names: Vec<u64>,
}

impl<'a> CpuNodes<'a> {
    pub fn new(index: u32, cpu: &'a Cpu, rows: Vec<usize>) -> Self {
        let mut names = Vec::with_capacity(rows.len());
        for node in &cpu.nodes {
            names.push(node.parent.map_or(node.thread().unwrap_or(0), |parent| names[parent as usize]));
        }
        Self { index, nodes: &cpu.nodes, rows, spans: &cpu.spans, names }
    }

    /// The name that an event shows the running thread to have.
    pub fn name_in(&self, event: EventKind) -> Option<u64> {
        let (EventKind::Call(node) | EventKind::Return(node) | EventKind::Charge(node)) = event else { return None };
        self.names.get(node? as usize).copied().filter(|&name| name != 0)
    }
}

/// A node that an event names.
#[derive(Clone, Copy)]
struct Place<'a> {
    tree: &'a CpuNodes<'a>,
    index: usize,
}

impl<'a> Place<'a> {
    fn new(tree: &'a CpuNodes<'a>, number: Option<u32>) -> Option<Self> {
        number.map(|number| number as usize).filter(|&index| index < tree.nodes.len()).map(|index| Self { tree, index })
    }

    fn frame(self) -> Entered {
        let Node { kind, pc, .. } = self.tree.nodes[self.index];
        let node = Some((self.tree.index, self.index as u32));
        Entered { subject: Subject::Row(self.tree.rows[self.index]), role: Role::of(kind, pc), node }
    }

    fn parent(self) -> Option<Self> {
        Self::new(self.tree, self.tree.nodes[self.index].parent)
    }

    fn is_idle(self) -> bool {
        self.tree.nodes[self.index].kind == NodeKind::Idle
    }

    /// The top is no frame: it is what runs when the stack is empty.
    fn is_top(self) -> bool {
        self.tree.nodes[self.index].kind.is_top()
    }
}

fn frame_of(place: Option<Place>) -> Entered {
    place.map_or(Entered::UNPLACED, Place::frame)
}

/// What all threads add to.
#[derive(Default)]
pub struct Tally {
    pub loose: BTreeMap<Subject, i64>,
    pub contradictions: u64,
    /// How many more scopes may be made from the tree alone. It keeps the output as small as the input.
    pub inferences_left: usize,
}

/// One thread, as far as its events have been read.
#[derive(Default)]
pub struct Walk<'a> {
    stack: Stack,
    /// The outermost frame whose call was not seen. The tree knows its callers.
    outermost: Option<Place<'a>>,
    /// The node that runs while the stack is empty, if an event has named it.
    top_level: Option<NodeId>,
    /// The thread's latest event.
    pub now: Moment,
}

impl<'a> Walk<'a> {
    /// Goes on at `now` with nothing known of what came before.
    pub fn begin(&mut self, now: Moment) {
        self.now = now;
        (self.outermost, self.top_level) = (None, None);
        self.stack.begin(now);
    }

    /// Goes on at `now` with the stack that the thread left.
    pub fn resume(&mut self, now: Moment) {
        self.stack.push(Entered { subject: Subject::OffCpu, role: Role::Apart, node: self.node() }, self.now, true);
        self.stack.pop(now, true);
        self.now = now;
    }

    /// The node that is running, or on which the thread left the CPU.
    pub fn node(&self) -> Option<NodeId> {
        self.stack.top().map_or(self.top_level, |top| top.node)
    }

    /// Cuts every open call short at the thread's latest event.
    pub fn cut(&mut self, tally: &mut Tally) {
        while self.stack.pop(self.now, false).is_some() {}
        while self.reveal_caller(tally) {
            self.stack.pop(self.now, false);
        }
        self.begin(self.now);
    }

    pub fn into_scopes(mut self, tally: &mut Tally) -> Vec<Scope> {
        self.cut(tally);
        self.stack.into_scopes()
    }

    /// Applies an event that names a node. The `spent` ticks ran between the thread's latest event and `now`.
    pub fn apply(&mut self, tree: &'a CpuNodes<'a>, kind: EventKind, spent: i64, now: Moment, tally: &mut Tally) {
        match kind {
            EventKind::Call(number) => self.call(Place::new(tree, number), spent, now, tally),
            EventKind::Return(number) => self.end(Place::new(tree, number), spent, now, true, tally),
            EventKind::Abandon(number) => self.end(Place::new(tree, number), spent, now, false, tally),
            // User mode is never entered or left. It ran since the event before.
            EventKind::Charge(number) if frame_of(Place::new(tree, number)).role == Role::User => {
                let user = frame_of(Place::new(tree, number));
                self.stack.push(user, self.now, true);
                self.charge(user, spent, tally);
                self.stack.pop(now, true);
            }
            // A wait that began before the recording has no other event, so it must not stay open.
            EventKind::Charge(number)
                if self.stack.top().is_none() && Place::new(tree, number).is_some_and(Place::is_idle) =>
            {
                let idle = frame_of(Place::new(tree, number));
                self.stack.push(idle, self.now, false);
                self.charge(idle, spent, tally);
                self.stack.pop(now, false);
            }
            EventKind::Charge(number) => {
                let place = Place::new(tree, number);
                if self.stack.top().is_none() && place.is_some() {
                    self.expect(place, tally);
                }
                self.charge(frame_of(place), spent, tally);
            }
            EventKind::Found(number) => match Place::new(tree, number) {
                Some(place) if place.is_top() => {}
                place => self.stack.push(frame_of(place), now, false),
            },
            EventKind::SwitchOut(_) | EventKind::SwitchIn(_) | EventKind::Start | EventKind::Stop => {}
            EventKind::Begin(_) | EventKind::End(_) | EventKind::Wake(_) => {}
        }
        self.now = now;
    }

    fn call(&mut self, callee: Option<Place<'a>>, spent: i64, now: Moment, tally: &mut Tally) {
        let (frame, caller) = (frame_of(callee), callee.and_then(Place::parent));
        if frame.role == Role::Mark && self.stack.top().is_some_and(|top| top.role == Role::Mark) {
            self.stack.pop(now, true);
            self.now = now;
        }
        if caller.is_some() {
            self.expect(caller, tally);
        }
        self.charge(self.stack.top().unwrap_or(frame_of(caller)), spent, tally);
        self.stack.push(frame, now, true);
    }

    fn end(&mut self, place: Option<Place<'a>>, spent: i64, now: Moment, seen: bool, tally: &mut Tally) {
        self.expect(place, tally);
        self.charge(frame_of(place), spent, tally);
        while self.stack.pop(now, seen).is_some_and(|ended| ended.role.ends_its_parent()) {
            if self.stack.top().is_none() {
                self.reveal_caller(tally);
            }
        }
    }

    /// Makes the innermost frame the one that an event says is running.
    fn expect(&mut self, running: Option<Place<'a>>, tally: &mut Tally) {
        let (frame, at_top) = (frame_of(running), running.is_some_and(Place::is_top));
        match self.stack.top() {
            Some(top) if top.may_be(frame) && !at_top => return self.stack.move_top(frame.node),
            Some(_) => {
                tally.contradictions += 1;
                self.cut(tally);
            }
            None => {}
        }
        if at_top {
            self.begin(self.now);
            self.top_level = frame.node;
        } else {
            self.outermost = running;
            self.stack.reveal(frame);
        }
    }

    /// Opens the caller of the outermost frame, if the tree has one. The stack is empty.
    fn reveal_caller(&mut self, tally: &mut Tally) -> bool {
        let caller = self.outermost.and_then(Place::parent);
        self.outermost = caller.filter(|caller| !caller.is_top() && tally.inferences_left > 0);
        self.outermost.is_some_and(|caller| {
            tally.inferences_left -= 1;
            self.stack.reveal(caller.frame());
            true
        })
    }

    fn charge(&mut self, frame: Entered, ticks: i64, tally: &mut Tally) {
        if ticks != 0 && !self.stack.charge(frame, ticks) {
            *tally.loose.entry(frame.subject).or_default() += ticks;
        }
    }
}
