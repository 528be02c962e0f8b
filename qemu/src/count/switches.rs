//! Carries out changes of stack and of thread, and records the waits.

use super::doubts::Guess;
use super::notes::{self, Stack, Stay};
use super::spots::NOWHERE;
use super::threads::Thread;
use super::tree::{NO_NODE, NodeId};
use super::{Counter, Outcome};
use crate::code::{NO_BLOCK, Target};
use crate::follow::{Exit, History, Move, Ticket};
use guprof::dump::{EventKind, Namesake, NodeKind, SpanKind};

/// For a thread that has run no code of any file.
const NO_NAME: Namesake = Namesake::Function(0);

impl Counter {
    /// Goes on in a frame of the running stack or of a parked one.
    pub(super) fn resume(&mut self, ticket: Option<Ticket>, depth: usize) -> Outcome {
        ticket.into_iter().for_each(|ticket| self.switch_to(ticket));
        self.split_off(depth);
        if self.cpu.stack.depth() == depth {
            self.cpu.stack.pending.departure = None;
        }
        let mut trap = None;
        while self.cpu.stack.depth() > depth {
            trap = self.close();
        }
        if ticket.is_some() || self.cpu.stack.note.segments.0.len() > 1 {
            self.return_to_stack();
        }
        if trap.is_some() { Outcome::Again(true) } else { Outcome::Runs(None) }
    }

    /// The frames above this one are about to be dropped. Those that may have been a thread of their own all along, on
    /// another stack or in a seeming signal, are kept.
    fn split_off(&mut self, depth: usize) {
        let stack = &self.cpu.stack;
        let first_trap = stack.traps.iter().rev().take_while(|trap| trap.depth > depth).last();
        let signal = first_trap.filter(|trap| trap.is_signal).map(|trap| (trap.depth, trap.note.since));
        let above = depth + 1..first_trap.map_or(stack.depth(), |trap| trap.depth - 1);
        let moved = stack.note.segments.0.iter().filter(|segment| above.contains(&segment.depth));
        let Some((from, since)) = moved.map(|segment| (segment.depth, segment.since)).min().or(signal) else { return };
        let above = stack.frames.get(from + 1).filter(|frame| frame.call != NO_BLOCK && signal.is_none());
        let first = above.map_or(stack.frames[from].note.first, |frame| self.context(frame.note.caller()));
        if first != NO_NODE {
            let mut twin = stack.clone();
            twin.forget_callers(from);
            twin.base = twin.frames.get(1).unwrap_or(&twin.frames[0]).sp;
            self.park_twin(twin, self.tree[first].parent, self.cpu.now.saturating_sub(since));
        }
    }

    fn park_twin(&mut self, mut twin: Stack, cut: NodeId, misplaced: u64) {
        (twin.note.stay, twin.note.timed, twin.note.segments) =
            (Stay::Twin { cut, misplaced }, Vec::new(), Default::default());
        self.history.parked.park(twin);
    }

    /// The frames are now on another stack, and the old one may be taken up too, as after a `fork` in the kernel. In a
    /// handler, those that its trap broke into stay where they are.
    pub(super) fn return_on_copy(&mut self) -> Outcome {
        let trap = self.cpu.stack.traps.last().copied();
        if trap.is_none_or(|trap| trap.is_synchronous) {
            self.park_twin(self.cpu.stack.clone(), NO_NODE, 0);
        }
        let stack = &mut self.cpu.stack;
        let moved = self.cpu.sp.wrapping_sub(stack.top().sp);
        // Frames that were opened since the move need none of it, but which those are is not known.
        let frames = &mut stack.frames[trap.map_or(0, |trap| trap.depth)..];
        frames.iter_mut().for_each(|frame| frame.sp = frame.sp.wrapping_add(moved));
        stack.base = stack.base.wrapping_add(if trap.is_none() { moved } else { 0 });
        self.close();
        self.move_to_stack(self.cpu.sp, false);
        Outcome::Runs(None)
    }

    pub(super) fn switch_to(&mut self, ticket: Ticket) {
        let mut stack = self.history.parked.take(ticket);
        match stack.note.stay {
            Stay::Waiting(since, path) => {
                self.wait_until(since);
                if self.is_recording && since >= self.clock.started_at {
                    let span = self.cpu.record.span(SpanKind::OffCpu, path);
                    self.cpu.record.add_span(span, self.cpu.now - since, 0);
                }
                self.install(stack, true);
            }
            Stay::Spare => {
                self.install(stack, true);
                self.trace_stack(true);
            }
            Stay::Twin { cut, misplaced } => {
                let first = Some(stack.frames[0].note.first).filter(|&first| first != NO_NODE && cut != NO_NODE);
                let namesake =
                    first.map(|first| Namesake::Function(self.blocks.library.start(self.tree[first].function)));
                let thread = self.offspring(stack.note.thread, namesake);
                self.graft(&mut stack, thread, cut);
                self.install(stack, true);
                self.trace_stack(true);
                if let Some(Namesake::Function(to)) = namesake {
                    let earlier = self.cpu.stack.note.taint;
                    self.doubt(
                        Guess { rule: "a thread had seemed a part of the one that started it", from: to, to },
                        0,
                    );
                    let taint =
                        std::mem::replace(&mut self.cpu.stack.note.taint, earlier).filter(|_| self.is_recording);
                    taint.into_iter().for_each(|taint| self.doubts.charge(taint, misplaced as i64));
                }
            }
        }
    }

    /// A new thread that runs the same program as another, and has its name unless it is given one.
    fn offspring(&mut self, parent: Thread, namesake: Option<Namesake>) -> Thread {
        let mut thread = self.threads.unnamed();
        thread.program = parent.program;
        let inherited = (parent.key() != 0).then(|| self.threads.of(&parent).namesake);
        namesake.or(inherited).into_iter().for_each(|namesake| self.name(&mut thread, namesake));
        thread
    }

    fn name(&mut self, thread: &mut Thread, namesake: Namesake) {
        self.threads.name(thread, namesake, &mut self.tree, self.spots.all.len() < self.room / 4);
    }

    /// Makes a stack another thread's, with the same paths under that one's root.
    fn graft(&mut self, stack: &mut Stack, thread: Thread, cut: NodeId) {
        let (top, key) = (self.threads.of(&thread).root, thread.key());
        let node =
            |counter: &mut Self, node| if node == NO_NODE { node } else { counter.tree.graft(node, cut, top, key) };
        let spot = |counter: &mut Self, spot| {
            let (context, block) = (node(counter, counter.context(spot)), counter.spots[spot].block());
            if spot == NOWHERE { spot } else { counter.spot(counter.tree[context].context, block, false) }
        };
        for frame in &mut stack.frames {
            let note = &mut frame.note;
            note.marked_caller = if frame.call == NO_BLOCK { NOWHERE } else { spot(self, note.caller()) };
            (note.first, note.latest) = (node(self, note.first), node(self, note.latest));
        }
        for trap in &mut stack.traps {
            trap.note.node = trap.note.node.map(|own| node(self, own));
        }
        for exit in stack.traps.iter_mut().map(|trap| &mut trap.exit).chain([&mut stack.exit]) {
            let context = node(self, exit.place.node);
            (exit.place.spot, exit.place.node) = (spot(self, exit.place.spot), self.tree[context].context);
        }
        (stack.note.thread, stack.pending.hop) = (thread, None);
    }

    /// Parks the running stack and runs this one. `may_wait` is false if the old one's thread seems to be over.
    fn install(&mut self, mut stack: Stack, may_wait: bool) {
        self.settle_depth();
        let (old, new) = (self.cpu.stack.note.thread, stack.note.thread);
        let waits = may_wait && old.number != new.number;
        if !waits {
            self.trace_stack(false);
        }
        if old.number == new.number {
            self.trace_charge();
            stack.note.thread.counted_in = stack.note.thread.counted_in.max(old.counted_in);
        } else {
            self.trace(EventKind::SwitchOut(old.number));
            self.trace(EventKind::SwitchIn(new.number));
            self.cpu.record.totals.switches += u64::from(self.is_recording);
        }
        let mut left = std::mem::replace(&mut self.cpu.stack, stack);
        // A handler's own stub says less of why a thread waits than what it broke into.
        let path =
            left.top_trap().filter(|trap| trap.exit.is_on_path()).map_or(&left.exit, |trap| &trap.exit).place.node;
        left.note.stay = if waits { Stay::Waiting(self.cpu.now, path) } else { Stay::Spare };
        if let Some(to) = left.way_out().filter(|_| waits) {
            left.note.segments.disown(to);
        }
        self.history.parked.park(left);
        self.blocks.prefer(new.program.unwrap_or_default());
        self.watch_depth();
        self.count_thread();
    }

    /// Counts the running thread, if this recording has not met it.
    pub(super) fn count_thread(&mut self) {
        let thread = &mut self.cpu.stack.note.thread;
        if self.is_recording && thread.key() != 0 && std::mem::replace(&mut thread.counted_in, self.epoch) != self.epoch
        {
            *self.cpu.record.thread_counts.entry(thread.key()).or_default() += 1;
        }
    }

    /// Has a parked thread or a new one finish the running one's return from a trap.
    pub(super) fn hand_over(&mut self, ticket: Option<Ticket>) -> Outcome {
        let (exit, sp) = (self.cpu.stack.exit, self.cpu.sp);
        match ticket {
            Some(ticket) => {
                self.switch_to(ticket);
                self.return_to_stack();
            }
            None => {
                let mut thread = self.threads.unnamed();
                self.name(&mut thread, NO_NAME);
                self.install(notes::fresh(thread, sp), true);
                self.cpu.stack.exit.place.node = self.threads.of(&thread).root;
                self.move_to_stack(sp, false);
            }
        }
        let stack = &mut self.cpu.stack;
        (stack.exit, stack.pending.departure) = (Exit { place: stack.exit.place, ..exit }, None);
        Outcome::Again(false)
    }

    /// Another thread runs, from its start or else from where its callers are not known.
    pub(super) fn start(&mut self, target: &Target, how: Move) -> Outcome {
        let (stack, sp, is_lost) = (&self.cpu.stack, self.cpu.sp, how == Move::Lose);
        let (old, from_user) =
            (stack.note.thread, stack.traps.first().is_some_and(|trap| trap.exit.shape.privilege == crate::isa::USER));
        // What ran before the kernel is no thread, and one whose stack is taken is over.
        let is_unused =
            (old.key() == 0 || stack.exit.is_on_path()) && stack.depth() == 0 && stack.top().note.first == NO_NODE;
        let is_on_same_stack = stack
            .frames
            .iter()
            .skip(1)
            .take(1)
            .chain([&stack.frames[0]])
            .any(|frame| frame.sp.abs_diff(sp) <= crate::follow::NEAR / 2);
        let is_over = is_on_same_stack && stack.traps.is_empty() || how == Move::Exec || !self.cpu.has_started;
        // A scheduler with a stack of its own begins anew each time, and leaves with no call open.
        let is_scheduler = |stack: &Stack| {
            let calls = stack.traps.first().map_or(stack.depth(), |trap| trap.depth - 1);
            (calls, stack.base, stack.exit.shape.function) == (0, sp, target.shape.function) && target.starts_function
        };
        let again = self.history.parked.around(sp, 0).find(|(_, it)| is_scheduler(it)).map(|(_, it)| it.note.thread);
        let mut thread = if is_unused { old } else { again.unwrap_or_else(|| self.threads.unnamed()) };
        if !target.is_foreign() {
            let image = self.blocks.library.image_of(target.shape.function).filter(|_| target.starts_image);
            // Zero is no name, so a function that starts there is known by its next byte.
            let function = Namesake::Function(self.blocks.library.start(target.shape.function).max(1));
            self.name(&mut thread, image.map_or(function, |image| Namesake::Program(image.into())));
            thread.program = image;
        } else if from_user && old.key() != 0 {
            // A process of a kernel with one stack, or the dynamic linker of the next program.
            thread = self.offspring(old, None);
        } else if self.cpu.has_started && target.shape.privilege == crate::isa::USER {
            self.name(&mut thread, NO_NAME);
        }
        if !is_lost && target.shape.privilege != crate::isa::USER {
            self.history.parked.bury(sp);
            self.history.note_start(target);
        }
        self.install(notes::fresh(thread, sp), !is_over);
        self.begin_outermost(target, is_lost)
    }

    /// Enters the first function of a stack that has none.
    fn begin_outermost(&mut self, target: &Target, is_lost: bool) -> Outcome {
        self.move_to_stack(self.cpu.sp, false);
        if target.is_foreign() {
            return self.leave_paths(target, NodeKind::User);
        }
        let (function, thread) = (target.shape.function, self.cpu.stack.note.thread);
        let (root, is_call) = (self.threads.of(&thread).root, target.starts_function && !is_lost);
        self.run_on_path(root);
        if is_call {
            self.pass_function(function);
        }
        let node = self.tree.child(root, if is_call { NodeKind::Call } else { NodeKind::Found }, 0, function);
        let member = self.threads.of(&thread);
        member.first = member.first.min(node);
        self.cpu.stack.top_mut().note.first = node;
        if is_call { self.enter_frame(node) } else { self.find(node) }
    }

    pub(super) fn succeed(&mut self, target: &Target) -> Outcome {
        self.end_call();
        self.cpu.stack.top_mut().sp = self.cpu.sp;
        match target.is_foreign() {
            true => self.leave_paths(target, NodeKind::Firmware),
            false => self.begin_outermost(target, false),
        }
    }

    pub(super) fn descend(&mut self, target: &Target) -> Outcome {
        if !self.follows_calls_in(target) {
            return self.leave_paths(target, NodeKind::User);
        }
        let mut thread = self.cpu.stack.note.thread;
        let image = self.blocks.library.image_of(target.shape.function);
        self.rename(&mut thread, image.filter(|&image| image != crate::code::MAIN));
        let base = self.cpu.stack.base;
        self.install(Stack { base, ..notes::fresh(thread, self.cpu.sp) }, false);
        self.begin_outermost(target, false)
    }

    /// Names the running thread after a program.
    fn rename(&mut self, thread: &mut Thread, program: Option<u16>) {
        let (Some(image), old) = (program, thread.key()) else { return };
        thread.program = program;
        self.name(thread, Namesake::Program(image.into()));
        if thread.key() != old && std::mem::take(&mut thread.counted_in) == self.epoch {
            self.cpu.record.thread_counts.entry(old).and_modify(|count| *count = count.saturating_sub(1));
            self.cpu.stack.note.thread.counted_in = 0;
        }
    }

    pub(super) fn fork(&mut self, target: &Target) -> Outcome {
        let Some(mut stack) = self.history.parent(target, self.cpu.sp, &self.blocks).cloned() else {
            return Outcome::Again(false);
        };
        let (parent, mut thread) = (stack.note.thread, self.cpu.stack.note.thread);
        if self.cpu.stack.traps.is_empty() {
            self.rename(&mut thread, parent.program);
        } else {
            thread = self.offspring(parent, None);
        }
        self.graft(&mut stack, thread, NO_NODE);
        (stack.base, stack.note.timed, stack.note.segments) = (self.cpu.stack.base, Vec::new(), Default::default());
        self.install(stack, true);
        self.trace_stack(true);
        self.move_to_stack(self.cpu.sp, false);
        Outcome::Again(true)
    }

    pub(super) fn replace_user_code(&mut self, target: &Target) -> Outcome {
        let (mut twin, depth) = (self.cpu.stack.clone(), self.cpu.stack.traps.last().map_or(1, |trap| trap.depth));
        twin.frames.truncate(depth + 1);
        twin.frames[depth].note = super::FrameNote::EMPTY;
        twin.pending.departure = None;
        self.park_twin(twin, NO_NODE, 0);
        self.resume(None, depth - 1);
        self.stay(target)
    }

    pub(super) fn reset_machine(&mut self) -> Outcome {
        self.machine_resets += u64::from(self.is_recording);
        self.each_cpu(|counter| {
            counter.set_interrupts(true, 0);
            let stack = notes::unstarted(counter.threads.unnamed(), &mut counter.tree);
            counter.install(stack, false);
            (counter.cpu.has_started, counter.cpu.interrupts.are_on) = (false, None);
        });
        self.history = History::new();
        self.blocks.note_kernel(None);
        Outcome::Again(false)
    }

    /// Recording halts, so each thread that is off the CPU is reported where it is blocked.
    pub(super) fn note_open_waits(&mut self) {
        for (_, stack) in self.history.parked.all() {
            if let Stay::Waiting(since, path) = stack.note.stay {
                let ticks = self.cpu.now.saturating_sub(since.max(self.clock.started_at));
                self.cpu.record.add_open_span(SpanKind::OffCpu, Some(path), ticks);
            }
        }
    }
}
