//! Records any event, whatever state it finds.
//!
//! An interrupt, a trap and the idle wait are each a root, whose frame lies on the stack of the thread that it befell.

use super::interval::Interval;
use super::layout::{BUSY, Block, FRAME_BYTES};
use super::node::{CONTROL, LOST, NOWHERE, Path, WATCH};
use super::overflow;
use super::stack::{OpenCall, Role, Stack};
use super::thread::{self, Thread};
use super::tracker::Tracker;
use super::tree::call_hash;
use super::{Cpu, Position};
use crate::dump::{Cause, EventKind, NodeKind};

/// The most code that lies between a tail sled and the end of its jump.
const JUMP_BYTES: u64 = 32;

/// The entry of a function.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    /// An address in it.
    pub pc: u64,
    /// Its return address.
    pub site: u64,
    /// Its stack pointer, on the scale of `Frame::sp`.
    pub sp: u64,
    /// Where the code that has that return address was.
    pub caller: Position,
}

/// What an interrupt broke into.
#[derive(Clone, Copy, Debug)]
pub enum Interrupted {
    /// User mode.
    User,
    /// The kernel, with interrupts on. There is no position if it was in a hook, or between a call and its hook.
    Kernel(Option<Position>),
    /// The kernel with interrupts off, and so perhaps another stub that has not yet said whose time this is.
    Masked(Option<Position>),
    /// The kernel, with interrupts on, right after a byte that reads as `hlt`.
    Halted(Position),
    /// Any of these. There was no time to tell, so only an announced wait has a shortcut.
    Doubtful,
}

/// Where and when an event happened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Moment {
    /// The id of the running code's node. It may be a folded one, or no node if the path had no room.
    pub node: u32,
    /// The clock, less all of this CPU's overhead. Only the difference of two on one CPU means anything.
    pub time: u64,
    /// The clock itself.
    pub reading: u64,
}

/// The slow path at work on one event. Hooks do nothing until it is [resumed](Self::resume).
pub struct Recorder<'a>(Tracker<'a>);

impl<'a> Recorder<'a> {
    #[inline(always)]
    pub(super) fn new(stack: Stack<'a>, interval: Interval<'a>) -> Self {
        Self(Tracker { stack, interval })
    }

    /// The CPU whose event this is.
    #[inline(always)]
    pub fn cpu(&self) -> Cpu<'a> {
        self.0.interval.cpu
    }

    /// Ends the event, and returns what the caller must store in `top` to let the hooks work again.
    ///
    /// Unless that is [`BUSY`], the caller first reads the clock and stores the reading plus `ahead` in `last` and
    /// `resumed`. `more` instructions of the profiler's follow the gate's.
    #[inline(never)]
    pub fn resume(&self, more: i32) -> u64 {
        let Tracker { stack, interval } = &self.0;
        let Block { ledger, costs, .. } = interval.block();
        let gate_out = costs.gate_out(more) + costs.take_owed();
        if stack.is_nested() && stack.depth() == 0 {
            ledger.unnest(interval.charged);
            return BUSY;
        }
        ledger.end_event(interval.cause, interval.charged, gate_out.wrapping_add(interval.ahead));
        stack.top_offset()
    }

    /// Stops recording at `at`. `clock` reads the time.
    pub fn stop(&mut self, at: Position, clock: impl FnOnce() -> u64) {
        self.0.locate(&at);
        self.0.charge_top();
        self.0.release_all();
        let block = self.cpu().block;
        block.spans.stop(0, Some(self.now().time));
        block.running.depth.note_recursion(&self.cpu());
        block.final_top.set(if self.0.stack.is_nested() { 0 } else { self.0.stack.top_offset() as u16 });
        block.ledger.bar_shortcuts();
        block.recording.set(0);
        self.0.interval.trace(EventKind::Stop);
        if !self.cpu().arena.is_sampling() {
            // Read only now, so that any NMI recorded during this event lies inside the elapsed time.
            block.ledger.stop(self.0.interval.charged, clock());
        }
    }

    /// Charges the time so far to the code at `at`, for an event of this cause that changes no path.
    #[inline(never)]
    pub fn moment(&mut self, cause: Cause, at: Position) -> Moment {
        self.0.interval.count(cause);
        self.0.charge_running(at);
        self.now()
    }

    /// The top frame's node, and the time of this event.
    #[inline(always)]
    pub fn now(&self) -> Moment {
        let Tracker { stack, interval } = &self.0;
        let reading = interval.charged.wrapping_add(interval.pending as u64);
        Moment { node: stack.top().node, time: interval.block().ledger.own_time(reading), reading }
    }

    /// Counts a call or a return, and tells whether to record it. The profiler's own functions make none.
    fn is_work(&mut self) -> bool {
        let is_work = self.0.stack.top().node != CONTROL;
        if is_work {
            self.0.interval.count(Cause::SlowCall);
        }
        is_work
    }

    /// A function was entered.
    #[inline(never)]
    pub fn call(&mut self, call: &Call) {
        if self.cpu().arena.is_sampling() {
            return self.count_call(call);
        }
        self.0.close_watches();
        if self.is_turn_of_loop(call) {
            return self.0.charge_running(Position { pc: call.pc, sp: call.sp, unwound: true });
        }
        let mut kind = NodeKind::Call;
        match self.0.stack.top().jumper.filter(|&jumper| self.is_jump_target(jumper, call)) {
            Some(jumper) => {
                self.0.take_jump();
                self.0.locate(&Position { pc: jumper, sp: call.sp, unwound: true });
                self.0.charge_top();
                if let Role::Code(_) = self.0.stack.top_role() {
                    kind = NodeKind::TailCall;
                }
            }
            None => self.0.charge_running(call.caller),
        }
        if self.is_work() {
            self.open(kind, call.pc, call.site, OpenCall::plain(LOST, call.sp));
        }
    }

    /// When sampling, only a function that may jump to its own entry sled has a frame, and hooks at its exits.
    #[inline(always)]
    fn count_call(&mut self, call: &Call) {
        if !self.is_turn_of_loop(call) {
            self.cpu().count_arc(call.pc, call.site);
            let places = self.0.places();
            if let Some(function) = places.function_at(call.pc).filter(|&function| places.restarts(function)) {
                self.0.stack.push(OpenCall::hidden(LOST, function, call.sp));
            }
        }
    }

    /// Whether the running function came to its own entry sled by a jump that is no tail call.
    #[inline(never)]
    fn is_turn_of_loop(&self, call: &Call) -> bool {
        let (open, places) = (self.0.stack.top(), self.0.places());
        let function = places.function_at(call.pc).filter(|&function| places.restarts(function));
        let is_unmoved = open.jumper.is_none() && open.sp() == call.sp;
        function.is_some() && is_unmoved && self.0.is_in(self.0.stack.depth(), function)
    }

    /// The target of a tail jump inherits the jumper's stack pointer and return address.
    fn is_jump_target(&self, jumper: u64, call: &Call) -> bool {
        let (open, places) = (self.0.stack.top(), self.0.places());
        if !self.0.is_in(self.0.stack.depth(), places.function_at(jumper)) {
            return true;
        }
        if open.is_hidden() {
            return call.sp >= open.sp();
        }
        let node = self.0.tree().node(open.node);
        let knows_site = node.is(NodeKind::Call) || node.is(NodeKind::TailCall);
        call.sp == open.sp() && (!knows_site || node.site.get() == places.site(call.site))
    }

    /// Opens a call under the top frame, or in its place for a tail call. `open` has its stack pointer.
    #[inline(never)]
    fn open(&mut self, kind: NodeKind, pc: u64, site: u64, open: OpenCall) {
        let (tree, places) = (self.0.tree(), self.0.places());
        let place = places.function_at(pc).unwrap_or(NOWHERE);
        let watched = self.cpu().arena.header.watched.get().checked_sub(1) == Some(place);
        let parent = self.0.top_parent();
        let id = (parent != LOST).then(|| {
            let seed = if kind == NodeKind::TailCall { &tree.node(parent).jump_seed } else { &tree.node(parent).seed };
            // The hook must not find a watched function, since each call of it needs a watch. Nor can it tell
            // recursion from the turn of a loop.
            let may_be_turn = kind == NodeKind::Call
                && places.restarts(place)
                && places.function_of(tree.node(parent).place.get()) == Some(place);
            let hash = call_hash(seed.get(), site, if watched || may_be_turn { !pc } else { pc });
            let pc = places.offset(places.start(place)).unwrap_or(0);
            tree.child(hash, Path { kind, parent, pc, site: places.site(site), place })
        });
        let id = id.flatten().unwrap_or(LOST);
        if kind == NodeKind::TailCall {
            self.vacate(id);
        }
        // Of recursive calls, the outermost is the longest.
        if watched && tree.unfolded(id) == id {
            self.0.stack.push(OpenCall::hidden(WATCH, NOWHERE, self.0.interval.now));
        }
        self.enter(place, site, OpenCall { node: id, ..open });
        let Tracker { stack, interval } = &self.0;
        interval.block().running.depth.note_top(interval.cpu.arena, tree, stack.top_offset(), open.sp());
    }

    /// Pops the top frame, which `id` takes over.
    fn vacate(&mut self, id: u32) {
        // In a trace, a call with no path is always a plain one.
        if id == LOST { self.0.close(EventKind::Return) } else { self.0.stack.pop() }
    }

    #[inline(never)]
    fn enter(&mut self, place: u32, site: u64, open: OpenCall) {
        if open.node == LOST {
            self.cpu().count_unplaced(place);
            let (tree, parent) = (self.0.tree(), self.0.top_parent());
            let seed = if parent == LOST { &self.0.stack.top_frame().jumper } else { &tree.node(parent).seed }.get();
            self.0.stack.push(OpenCall::hidden(LOST, place, open.sp()));
            overflow::note_call(
                tree.0,
                (self.0.stack.top_offset() - u64::from(FRAME_BYTES)) as usize,
                place,
                seed,
                site,
            );
            self.0.interval.trace_node(EventKind::Call, LOST);
        } else {
            self.0.stack.push(open);
            self.0.interval.count_call(open.node);
        }
    }

    /// The function at `at` returns, after `rest` more ticks.
    #[inline(never)]
    pub fn ret(&mut self, at: Position, rest: i64) {
        self.0.interval.extend(rest);
        self.0.locate(&at);
        self.0.charge_top();
        self.is_work();
        if let Role::Code(_) = self.0.stack.top_role() {
            self.0.close(EventKind::Return);
        }
        if self.0.stack.top_role() == Role::Elided {
            // The stack pointer is now above that of the call that returned.
            self.0.leave_elided(at.sp.wrapping_add(1));
        }
        self.0.interval.before = self.0.interval.now;
        self.0.close_watches();
    }

    /// The function at `at` jumps to another, after `rest` more ticks.
    #[inline(never)]
    pub fn jump(&mut self, at: Position, rest: i64) {
        if self.cpu().arena.is_sampling() {
            return self.ret(at, rest);
        }
        self.0.interval.extend(rest);
        self.0.locate(&at);
        self.0.charge_top();
        if self.is_work() {
            self.0.interval.ahead -= self.cpu().block.costs.jump();
            self.0.stack.frame(self.0.stack.depth()).note_jump(at.pc);
        }
    }

    /// The mark at `at` was reached.
    #[inline(never)]
    pub fn mark(&mut self, at: Position) {
        self.moment(Cause::Mark, at);
        let (tree, places) = (self.0.tree(), self.0.places());
        let (Some(place), Role::Code(_)) = (places.mark_at(at.pc), self.0.stack.top_role()) else { return };
        let Some(mark) = places.mark(place) else { return };
        if mark.ran.get() == 0 {
            mark.ran.set(1);
        }
        let open = self.0.stack.top();
        let node = tree.node(open.node);
        let parent = if node.is(NodeKind::Mark) { node.parent.get() } else { self.0.top_parent() };
        let path = Path { kind: NodeKind::Mark, parent, pc: mark.pc.get(), site: 0, place };
        let id = (parent != LOST).then(|| tree.child(at.pc.wrapping_mul(node.mark_seed.get()), path));
        let id = id.flatten().unwrap_or(LOST);
        self.vacate(id);
        self.enter(place, 0, OpenCall { node: id, ..open });
    }

    /// An interrupt came, and its stub has run for `stub` ticks.
    #[inline(never)]
    pub fn interrupt(&mut self, vector: u32, from: &Interrupted, stub: i64) {
        let Tracker { stack, interval } = &mut self.0;
        interval.count(Cause::Interrupt);
        interval.pending = if stack.is_nested() && stack.depth() == 0 { 0 } else { interval.pending - stub };
        if !matches!(from, Interrupted::Masked(_)) {
            self.charge_interrupted(from);
        }
        self.0.open_root(NodeKind::Interrupt, vector);
        self.0.interval.give(self.0.stack.top().node, stub);
    }

    /// Charges the code that was interrupted, if that is known. If not, the next event will tell.
    #[inline(never)]
    fn charge_interrupted(&mut self, from: &Interrupted) {
        self.0.close_watches();
        let jumper = self.0.stack.top().jumper;
        let is_jumping = |at: &Position| jumper.is_some_and(|jumper| at.pc.wrapping_sub(jumper) < JUMP_BYTES);
        match from {
            Interrupted::User => {
                self.close_unwrapped();
                self.0.end_jump();
                let ticks = self.0.interval.take();
                self.0.interval.give(self.0.tree().root(NodeKind::User, 0), ticks);
            }
            Interrupted::Kernel(Some(at)) | Interrupted::Masked(Some(at)) | Interrupted::Halted(at)
                if !is_jumping(at) =>
            {
                self.0.locate(at);
                let ticks = self.0.interval.pending;
                self.0.charge_top();
                let cpu = &self.0.interval.cpu;
                if matches!((from, self.0.stack.top_role()), (Interrupted::Halted(_), Role::Code(_)))
                    && ticks > 0
                    && !cpu.arena.is_sampling()
                {
                    cpu.note_halt(self.0.top_parent(), at.pc, ticks as u64, self.0.interval.now);
                }
            }
            Interrupted::Kernel(_) | Interrupted::Halted(_) | Interrupted::Doubtful => self.close_unwrapped(),
            Interrupted::Masked(_) => {}
        }
    }

    /// A handler with no stub runs with interrupts off, so with them on it has returned.
    fn close_unwrapped(&mut self) {
        while self.0.is_unwrapped_handler() {
            self.0.close(EventKind::Abandon);
            self.0.close(EventKind::Abandon);
        }
    }

    /// The function at `pc` was entered with an interrupt frame, and will leave with no event.
    #[inline(never)]
    pub fn handler(&mut self, pc: u64, sp: u64, from: &Interrupted) {
        if self.cpu().arena.is_sampling() {
            return self.cpu().count_arc(pc, 0);
        }
        self.0.interval.cause = Cause::Interrupt;
        if self.0.stack.top_role() != Role::Root(NodeKind::Interrupt) {
            self.cpu().block.losses.unwrapped_interrupts.add(1);
            self.charge_interrupted(from);
            self.0.open_root(NodeKind::Unwrapped, 0);
        }
        self.0.charge_top();
        // No hook may find this node, and no real return address is this one.
        self.open(NodeKind::Call, pc, u64::MAX >> 1, OpenCall::hidden(LOST, NOWHERE, sp));
    }

    /// The innermost interrupt ends, after `stub` more ticks.
    #[inline(never)]
    pub fn interrupt_return(&mut self, stub: i64) {
        self.0.interval.cause = Cause::Interrupt;
        if self.unwind_to(Role::Root(NodeKind::Interrupt)) {
            self.0.interval.extend(stub);
            return self.0.close_root();
        }
        // It began before the recording did, or this is a new thread's first return. What was found running under
        // its calls is the stub, which ends here.
        self.0.end_jump();
        self.0.charge_top();
        if self.0.is_found_alone() {
            self.0.close(EventKind::Abandon);
        }
    }

    /// The CPU begins to wait, in the function at `at`.
    pub fn idle(&mut self, at: Position) {
        self.moment(Cause::Idle, at);
        self.0.open_root(NodeKind::Idle, 0);
    }

    /// The wait is over.
    pub fn wake(&mut self) {
        self.0.interval.cause = Cause::Idle;
        if self.unwind_to(Role::Root(NodeKind::Idle)) {
            self.0.close_root();
        } else {
            let ticks = self.0.interval.take();
            self.0.interval.give(self.0.tree().root(NodeKind::Idle, 0), ticks);
        }
    }

    /// One of the profiler's own functions begins. All that it runs, interrupts aside, is overhead.
    pub fn control(&mut self, at: Position) {
        self.moment(Cause::Control, at);
        self.0.stack.push(OpenCall::hidden(CONTROL, NOWHERE, at.sp));
    }

    /// It ends. It may have begun before the recording did, and then its time is simply left out.
    pub fn control_return(&mut self) {
        if self.unwind_to(Role::Control) {
            self.0.close(EventKind::Return);
        } else if self.0.is_found_alone() {
            self.0.close(EventKind::Abandon);
        }
    }

    /// Closes what lies above the innermost frame with this role, if there is one.
    #[inline(never)]
    fn unwind_to(&mut self, wanted: Role) -> bool {
        self.0.close_watches();
        let stack = &self.0.stack;
        let Some(depth) = (1..stack.depth() + 1).rev().find(|&depth| stack.role(depth) == wanted) else { return false };
        let (places, mut abandoned) = (self.0.places(), false);
        while self.0.stack.depth() > depth {
            match self.0.stack.top_role() {
                _ if self.0.end_jump() => {}
                _ if self.0.is_unwrapped_handler() => self.close_unwrapped(),
                Role::Code(place) if places.function_of(place).is_some_and(|function| places.is_handler(function)) => {
                    self.0.charge_top();
                    self.0.close(EventKind::Return);
                    self.0.interval.before = self.0.interval.now;
                }
                role => {
                    self.0.abandon(!abandoned);
                    abandoned |= matches!(role, Role::Code(_) | Role::Root(_));
                }
            }
            self.0.close_watches();
        }
        self.cpu().block.losses.resyncs.add(abandoned.into());
        true
    }

    /// The function at `at` is about to change from one thread's stack to another's.
    #[inline(never)]
    pub fn switch(&mut self, at: Position, from: &Thread, to: &Thread) {
        self.moment(Cause::Switch, at);
        if self.0.stack.is_nested() {
            return;
        }
        let cpu = &self.0.interval.cpu;
        if cpu.block.ring.is_on() {
            self.trace_switch(from, to);
        } else if cpu.block.has_deferred.get() != 0 {
            self.0.release_all();
        }
        let moment = self.now();
        thread::switch(&self.0.interval.cpu, &mut self.0.stack, from, to, moment);
    }

    /// A thread was given a name, by the code at `at`. If it is the running one, its calls go under that name from here.
    #[inline(never)]
    pub fn rename(&mut self, at: Position, thread: &Thread) {
        self.moment(Cause::Control, at);
        let Tracker { stack, interval } = &mut self.0;
        if !stack.is_nested() && thread.is_running(&interval.cpu, at.sp) {
            thread.identify(&interval.cpu, stack);
        }
    }

    #[cold]
    fn trace_switch(&mut self, from: &Thread, to: &Thread) {
        self.0.release_all();
        let arena = self.cpu().arena;
        self.0.interval.trace(EventKind::SwitchOut(from.number(arena)));
        self.0.interval.trace(EventKind::SwitchIn(to.number(arena)));
    }
}
