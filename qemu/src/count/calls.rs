//! Carries out calls, jumps and returns, and hands every other transition on.

use super::Counter;
use super::doubts::Guess;
use super::notes::{Counted, FrameNote};
use super::spots::NOWHERE;
use super::tree::{NO_NODE, NodeId};
use crate::code::{NO_BLOCK, Target, is_foreign};
use crate::follow::{Exit, Frame, Move, Transition, Trap};
use crate::isa::{Entry, Flow};
use guprof::dump::{EventKind, NodeKind};

/// What has become of a step.
#[derive(Clone, Copy)]
pub(crate) enum Outcome {
    /// The target runs in the CPU's context, as a call of this node if there is one.
    Runs(Option<NodeId>),
    /// Another step has been taken up, which is to be decided; it says whether a trap had broken into that.
    Again(bool),
}

impl Counter {
    /// `below` is the stack pointer that a trap broke into, if this is one.
    pub fn apply(
        &mut self,
        transition: Transition,
        target: &Target,
        entry: Option<Entry>,
        below: Option<i64>,
    ) -> Outcome {
        let exit = self.cpu.stack.exit;
        let outcome = match transition.what {
            Move::Stay => self.stay(target),
            Move::Jump | Move::Stray => self.jump(target),
            Move::Hop => {
                if matches!(exit.shape.flow, Flow::Call(Some(to)) if to < exit.shape.end) {
                    self.cpu.stack.pending.hop = Some((exit, self.cpu.sp));
                }
                self.jump(target)
            }
            Move::Call => self.call(exit, target),
            Move::FinishHop => {
                let begun = self.cpu.stack.pending.hop.take().map_or(exit, |(begun, _)| begun);
                self.call(Exit { place: super::Place { node: exit.place.node, ..begun.place }, ..begun }, target)
            }
            Move::CallFrom(ticket) => {
                self.switch_to(ticket);
                self.return_to_stack();
                self.cpu.stack.pending.departure = None;
                let node = self.cpu.node();
                let place = super::Place { spot: self.spot(node, exit.block, false), node };
                self.call(Exit { place, ..exit }, target)
            }
            Move::Return => self.resume(None, self.cpu.stack.depth() - 1),
            Move::Unwind => {
                self.resume(None, self.cpu.stack.depth() - 1);
                self.jump(target)
            }
            Move::ReturnOnCopy => self.return_on_copy(),
            Move::Resume { ticket, depth } | Move::Chain { ticket, depth } => {
                if ticket.is_none() && exit.shape.flow == Flow::TrapReturn {
                    self.history.note_way_back(&self.cpu.stack);
                }
                self.resume(ticket, depth)
            }
            Move::HandOver(ticket) => self.hand_over(ticket),
            Move::Trap { is_synchronous, is_under_caller } => {
                self.open_trap(target, entry.unwrap_or_default(), below, is_synchronous, is_under_caller)
            }
            Move::PassTrapOn => self.pass_trap_on(target),
            Move::Signal(ticket) => {
                ticket.into_iter().for_each(|ticket| self.switch_to(ticket));
                self.signal(target)
            }
            Move::Succeed => self.succeed(target),
            Move::Descend => self.descend(target),
            Move::Fork => self.fork(target),
            Move::Replace => self.replace_user_code(target),
            Move::Start | Move::Exec | Move::Lose => self.start(target, transition.what),
            Move::Reset => self.reset_machine(),
        };
        if !transition.is_certain {
            let depth = if transition.what == Move::Stray { self.cpu.stack.depth() } else { 0 };
            let from = self.blocks.library.word(exit.shape.function, exit.shape.last);
            self.doubt(Guess { rule: transition.rule, from, to: self.blocks.word(target) }, depth);
        }
        outcome
    }

    /// Counts a guess, on which all rests that the running stack does from this frame up.
    pub(super) fn doubt(&mut self, guess: Guess, depth: usize) {
        self.cpu.record.totals.losses.resyncs += u64::from(self.is_recording);
        let (taint, stack) = (self.doubts.guess(guess, depth, self.is_recording), &mut self.cpu.stack);
        stack.note.taint = stack.note.taint.filter(|earlier| earlier.depth <= depth).or(Some(taint));
        stack.frames[depth].note.watch();
    }

    fn call(&mut self, exit: Exit<Counted>, target: &Target) -> Outcome {
        let (function, sp) = (target.shape.function, self.cpu.sp.wrapping_add(exit.shape.link_bytes.into()));
        self.pass_function(function);
        self.cpu.stack.note_call();
        let note = FrameNote { marked_caller: exit.place.spot, ..FrameNote::EMPTY };
        self.cpu.stack.frames.push(Frame { sp, call: exit.block, note });
        if is_foreign(function) && function == exit.shape.function {
            return Outcome::Runs(None);
        }
        let node = self.tree.child(exit.place.node, NodeKind::Call, self.site(&exit), function);
        self.enter_frame(node)
    }

    /// A profile's word for where a call returns to.
    pub(super) fn site(&self, exit: &Exit<Counted>) -> u64 {
        if is_foreign(exit.shape.function) { 0 } else { self.blocks.library.word(exit.shape.function, exit.shape.end) }
    }

    /// Counts a call of a node, with which the innermost frame begins.
    pub(super) fn enter_frame(&mut self, node: NodeId) -> Outcome {
        let note = &mut self.cpu.stack.top_mut().note;
        (note.first, note.latest) = (node, node);
        self.enter(node)
    }

    fn enter(&mut self, node: NodeId) -> Outcome {
        if !self.is_thunk(node) {
            self.trace(EventKind::Call(Some(node)));
            self.cpu.stack.top_mut().note.latest = node;
            if self.watches.has_function(self.tree[node].function) {
                self.time(node, None);
            }
        }
        self.run_on_path(self.tree[node].context);
        Outcome::Runs(Some(node))
    }

    /// Goes on in a node whose call was not seen.
    pub(super) fn find(&mut self, node: NodeId) -> Outcome {
        if !self.is_thunk(node) {
            self.trace(EventKind::Found(Some(node)));
            self.cpu.stack.top_mut().note.latest = node;
        }
        self.run_on_path(self.tree[node].context);
        Outcome::Runs(None)
    }

    /// Ends the innermost frame's call, and leaves the frame.
    pub(super) fn end_call(&mut self) {
        self.trace_end(EventKind::Return, self.cpu.stack.top().note.latest, self.cpu.node());
        self.stop_timing();
        let note = &mut self.cpu.stack.top_mut().note;
        (note.first, note.latest) = (NO_NODE, NO_NODE);
    }

    /// Closes the innermost frame, which is not the only one, and goes on in the context under it.
    pub(super) fn close(&mut self) -> Option<Trap<Counted>> {
        self.end_call();
        let (trap, stack) = (self.cpu.stack.top_trap().copied(), &mut self.cpu.stack);
        let caller = stack.frames.pop().map_or(NOWHERE, |frame| frame.note.caller());
        stack.note.taint = stack.note.taint.filter(|taint| taint.depth < stack.frames.len());
        let Some(trap) = trap else {
            stack.pending.is_fresh = false;
            stack.pending.departure = stack.pending.departure.filter(|departure| departure.depth < stack.frames.len());
            self.run_on_path(self.context(caller));
            return None;
        };
        stack.traps.pop();
        trap.note.node.into_iter().for_each(|node| self.trace(EventKind::Return(Some(node))));
        self.run_in(trap.exit.place.node);
        (self.cpu.stack.exit, self.cpu.stack.pending) = (trap.exit, trap.pending);
        Some(trap)
    }

    pub(super) fn is_thunk(&self, node: NodeId) -> bool {
        let node = &self.tree[node];
        node.parent != NO_NODE && self.blocks.library.extent(node.function).is_thunk
    }

    /// Goes on in the same frame: in the same function, or in another as a tail call.
    pub fn jump(&mut self, target: &Target) -> Outcome {
        let (context, function) = (self.cpu.node(), target.shape.function);
        let here = self.tree[context];
        if here.function == function {
            return Outcome::Runs(None);
        } else if target.starts_image && self.cpu.stack.traps.is_empty() && target.shape.privilege == crate::isa::USER {
            // The dynamic linker has done its work.
            return self.descend(target);
        }
        let library = &self.blocks.library;
        let is_lazy = self.is_thunk(context) && library.extent(here.function).is_lazy;
        if is_lazy && !library.extent(function).is_thunk && !target.is_foreign() {
            self.resolvers.insert(function);
        } else if here.kind == NodeKind::Call && target.starts_function && self.resolvers.contains(&here.function) {
            // The first call of a library's function is its caller's, as all later ones are.
            self.end_call();
            self.pass_function(function);
            let node = self.tree.child(here.parent, here.kind, here.site, function);
            return self.enter_frame(node);
        }
        // What a thunk leads to is entered as the thunk was, from where the thunk was.
        let (from, kind, site) = match self.is_thunk(context) {
            true => (here.parent, here.kind, here.site),
            false => (context, NodeKind::TailCall, 0),
        };
        let is_call = kind != NodeKind::TailCall || target.starts_function && self.tree[from].function != function;
        if !is_call && let Some(node) = self.jumper(from, target) {
            if from != node && self.is_tracing() {
                // A trace cannot end a tail call and keep the call that made it.
                self.trace_end(EventKind::Abandon, self.cpu.stack.top().note.latest, context);
                self.trace_found(node);
                self.cpu.stack.top_mut().note.latest = node;
            }
            self.run_on_path(node);
            return Outcome::Runs(None);
        }
        let is_entry = is_call || target.is_foreign();
        if is_entry {
            self.pass_function(function);
        }
        let node = self.tree.child(from, kind, site, function);
        if is_entry { self.enter(node) } else { self.find(node) }
    }

    /// The context in the target's function that led to `from` by jumps alone, as a function leads to its cold part.
    fn jumper(&self, from: NodeId, target: &Target) -> Option<NodeId> {
        let is_targets = |&node: &NodeId| self.tree[node].function == target.shape.function;
        let jumps = self.tree.path(from).take_while(|&node| self.tree[node].kind == NodeKind::TailCall).count();
        let first = Some(self.cpu.stack.top().note.first).filter(|&first| first != NO_NODE);
        self.tree.path(from).take(jumps + 1).chain(first.map(|first| self.tree[first].context)).find(is_targets)
    }

    /// Changes whose instructions the next ones are.
    fn run_in(&mut self, node: NodeId) {
        if node != self.cpu.node() {
            self.trace_charge();
        }
        self.cpu.stack.exit.place.node = node;
    }

    pub(super) fn run_on_path(&mut self, context: NodeId) {
        self.run_in(context);
        if !self.cpu.stack.exit.is_on_path() {
            self.cpu.stack.exit.block = 0;
        }
    }

    /// The next instructions are in no file, and are this node's whatever they call.
    pub(super) fn run_off_path(&mut self, node: NodeId) -> Outcome {
        self.run_in(node);
        (self.cpu.stack.exit.block, self.cpu.stack.exit.place.spot) = (NO_BLOCK, NOWHERE);
        Outcome::Runs(None)
    }
}
