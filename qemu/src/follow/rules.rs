//! Says what a step was. Each answer names its rule, and whether that is certain.

use super::landing::Landing;
use super::{Exit, NEAR, Notes, Parked, Stack, Ticket, Trap};
use crate::code::{Blocks, FIRMWARE, MAIN, Target, is_foreign};
use crate::isa::{Entry, Flow, USER};
use hashbrown::{HashMap, HashSet};

/// How far under the interrupted stack pointer a signal's routine may start: in a program, in user code that has no
/// frames, and in words in the kernel's own file, whose threads' stacks may be small and lie side by side.
const PROGRAM_REACH: i64 = 1 << 16;
const FLAT_REACH: u64 = 1 << 14;
const KERNEL_REACH: i64 = 72;
const MAX_REMEMBERED: usize = 1 << 14;

/// What a step does to the stacks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Move {
    /// Nothing.
    Stay,
    /// It goes on in the same frame, perhaps in another function.
    Jump,
    /// Likewise, but the same step may be another next time.
    Stray,
    /// Likewise, by a call that may be finished later.
    Hop,
    Call,
    /// A call by the thread that has this stack.
    CallFrom(Ticket),
    /// The call of a `Hop` is made now.
    FinishHop,
    Return,
    /// The innermost frame ends, and the step is then a jump of its caller's.
    Unwind,
    /// A return to the caller, on a copy of the stack.
    ReturnOnCopy,
    /// It goes on in a frame of this stack or another. If a trap had broken into that, its step is decided next.
    Resume {
        ticket: Option<Ticket>,
        depth: usize,
    },
    /// Likewise, but the next trap has come before any instruction there.
    Chain {
        ticket: Option<Ticket>,
        depth: usize,
    },
    /// A trap's return has yet to arrive, but it is this thread's from here on, or a new one's.
    HandOver(Option<Ticket>),
    Trap {
        is_synchronous: bool,
        is_under_caller: bool,
    },
    /// The innermost trap begins again, with this handler.
    PassTrapOn,
    /// The innermost trap's handler ends, on this stack or another, and a routine runs in its place.
    Signal(Option<Ticket>),
    /// The thread's outermost function gives way to another.
    Succeed,
    /// The thread goes on in user mode, or in whatever else it has started.
    Descend,
    /// Likewise with the calls that another thread had open at this place.
    Fork,
    /// The same thread of the kernel goes on in other user code, and the old may be taken up again.
    Replace,
    /// Another thread starts.
    Start,
    /// Likewise, and the one that runs is over, as its program has given way to another.
    Exec,
    /// It is no thread's start, and its callers are not known.
    Lose,
    Reset,
}

#[derive(Clone, Copy)]
pub(crate) struct Transition {
    pub what: Move,
    pub rule: &'static str,
    pub is_certain: bool,
}

fn certain(what: Move, rule: &'static str) -> Transition {
    Transition { what, rule, is_certain: true }
}

fn guess(what: Move, rule: &'static str) -> Transition {
    Transition { what, rule, is_certain: false }
}

/// What the rules remember of the whole machine.
pub(crate) struct History<N: Notes> {
    pub parked: Parked<N>,
    /// The run-time addresses at which traps have entered, and those at which threads have started.
    entries: HashSet<u64>,
    starts: HashSet<u64>,
    /// The calls that a program had open at its latest system call, by where that returns to and the stack pointer.
    forks: HashMap<(u64, i64), Stack<N>>,
    gates: HashSet<u64>,
    /// Stack pointers that traps go by on their way back, which are no thread's.
    staging: HashSet<u64>,
    /// Some trap came with no word of the stack pointer that it broke into.
    pub has_blind_traps: bool,
}

fn remember(set: &mut HashSet<u64>, address: u64) {
    if set.len() < MAX_REMEMBERED {
        set.insert(address);
    }
}

impl<N: Notes> History<N> {
    pub fn new() -> Self {
        let (entries, starts, forks, gates, staging) = Default::default();
        Self { parked: Parked::new(), entries, starts, forks, gates, staging, has_blind_traps: false }
    }

    pub fn note_entry(&mut self, target: &Target) {
        remember(&mut self.entries, target.run_time_pc());
    }

    pub fn note_start(&mut self, target: &Target) {
        remember(&mut self.starts, target.run_time_pc());
    }

    /// A trap returns to the thread that it broke into.
    pub fn note_way_back(&mut self, stack: &Stack<N>) {
        stack.way_out().into_iter().for_each(|to| remember(&mut self.staging, to as u64));
    }

    pub(super) fn is_staging(&self, sp: i64) -> bool {
        self.staging.contains(&(sp as u64))
    }

    /// Any system call may be a `fork`.
    pub fn note_system_call(&mut self, stack: &Stack<N>, sp: i64) {
        let site = stack.exit.shape.end.wrapping_add(stack.exit.bias);
        if self.forks.len() == MAX_REMEMBERED {
            self.forks.clear();
        }
        remember(&mut self.gates, site);
        if stack.traps.is_empty() && stack.frames.len() <= 256 {
            self.forks.insert((site, sp), stack.clone());
        }
    }

    pub fn parent(&self, target: &Target, sp: i64, blocks: &Blocks) -> Option<&Stack<N>> {
        let is_same = |parent: &&Stack<N>| blocks.is_at(parent.exit.shape.function, parent.exit.shape.end, target);
        self.forks.get(&(target.run_time_pc(), sp)).filter(is_same)
    }
}

/// A step from the end of a stack's last block, and all that is known of it.
pub(crate) struct Step<'a, N: Notes> {
    pub blocks: &'a Blocks,
    pub history: &'a History<N>,
    pub stack: &'a Stack<N>,
    pub target: &'a Target,
    pub sp: i64,
    pub space: u64,
    pub entry: Option<Entry>,
    /// The stack pointer has moved, or interrupts have gone off, and no instruction did it.
    pub is_disturbed: bool,
    /// A trap came in the middle of it, and has ended.
    pub is_resumed: bool,
    /// This CPU has run the main file since its reset.
    pub has_started: bool,
    /// The lowest that the stack of the innermost trap has been.
    pub floor: Option<i64>,
}

impl<N: Notes> Step<'_, N> {
    pub fn decide(&self) -> Transition {
        let (exit, target) = (&self.stack.exit, self.target);
        let leads = exit.leads_to(target, self.blocks);
        if leads != Some(true)
            && !self.is_resumed
            && Some(target.run_time_pc()) == self.blocks.reset_pc
            && self.has_started
        {
            return certain(Move::Reset, "the address at which the machine began");
        }
        let is_unseen = !exit.is_on_path()
            && target.is_foreign()
            && (exit.shape.function == target.shape.function || !self.has_started);
        if let Some(trap) = (leads != Some(true) && !is_unseen).then(|| self.trap(leads)).flatten() {
            return trap;
        }
        if exit.shape.flow == Flow::TrapReturn || target.shape.privilege < exit.shape.privilege {
            return self.trap_return(is_unseen);
        } else if is_unseen {
            return certain(Move::Stay, "code in no file goes on");
        } else if !exit.is_on_path() {
            return self.arrival_from_outside();
        }
        let is_retry = exit.is_retried_by(target, self.blocks);
        match (exit.shape.flow, leads) {
            (Flow::Return, _) if self.returns_to_caller() && self.stack.top().sp.abs_diff(self.sp) <= NEAR / 2 => {
                certain(Move::Return, "a return to the caller")
            }
            (Flow::Next, _) if is_retry => certain(Move::Stay, "an instruction is tried again"),
            (Flow::Call(_) | Flow::Jump(None) | Flow::Return, _) if is_retry && self.is_resumed => {
                certain(Move::Stay, "an instruction is tried again")
            }
            (_, Some(false)) if self.is_resumed => certain(Move::Stray, "a handler has chosen where to go on"),
            (_, Some(false)) => self.unexplained(),
            (Flow::Call(_), _) if self.blocks[exit.block].hops => certain(Move::Hop, "a call into the same function"),
            (Flow::Call(_), _) => self.call(),
            (Flow::Return, _) => self.other_return(),
            (Flow::Jump(None), _) => self.leap(),
            _ => certain(Move::Jump, "the next block"),
        }
    }

    fn resume(&self, Landing { ticket, depth, is_tied, .. }: Landing, rule: &'static str) -> Transition {
        Transition { what: Move::Resume { ticket, depth }, rule, is_certain: !is_tied }
    }

    fn trap(&self, leads: Option<bool>) -> Option<Transition> {
        let (exit, target) = (&self.stack.exit, self.target);
        let is_returning = exit.shape.flow == Flow::TrapReturn;
        let is_known = || self.history.entries.contains(&target.run_time_pc());
        let is_main = self.blocks.library.image_of(target.shape.function) == Some(MAIN);
        let rule = match self.entry {
            // Firmware may start the next stage just where its traps are to enter.
            _ if !self.has_started && (is_main || target.shape.privilege < exit.shape.privilege) => return None,
            _ if target.shape.privilege > exit.shape.privilege => "the privilege rose",
            // A hypervisor may go back to its guest through a gate.
            _ if !exit.is_on_path() && exit.shape.flow == Flow::Gate(false) && self.lands_exactly() => return None,
            Some(Entry { is_doubtful: false, .. }) => "the registers show a trap",
            Some(_) if is_returning && self.lands_exactly() => return None,
            Some(_)
                if leads.is_some() || is_returning || self.is_disturbed || !exit.is_on_path() && self.has_started =>
            {
                "the stack shows a trap"
            }
            Some(_) if self.stack.departure().is_some_and(|it| it.is_recent) && is_known() => "traps have entered here",
            None if (leads.is_some() || self.is_disturbed && !is_returning) && !self.is_resumed && is_known() => {
                "traps have entered here"
            }
            _ => return None,
        };
        let below = self.entry.and_then(|entry| entry.below).map(|below| below as i64);
        match (is_returning && !self.is_resumed).then(|| self.interrupted_return(below)).flatten() {
            Some(what) => Some(certain(what, "one trap follows another")),
            None => Some(certain(self.trap_move(), rule)),
        }
    }

    fn trap_move(&self) -> Move {
        let (exit, library) = (&self.stack.exit, &self.blocks.library);
        let is_fault = exit.shape.is_cut
            && exit.shape.flow != Flow::Halt
            && !self.is_resumed
            && self.entry.is_none_or(|entry| entry.cause == 0);
        let is_gate = matches!(exit.shape.flow, Flow::Gate(_)) && !self.is_resumed;
        let is_synchronous = is_gate || is_fault || self.entry.is_some_and(|entry| entry.is_synchronous);
        let (from, to) = (library.image_of(exit.shape.function), library.image_of(self.target.shape.function));
        let is_kernels_own = from == to
            || exit.shape.privilege == self.target.shape.privilege
                && from.is_some_and(|image| library.image(image).is_module);
        let has_caller = exit.is_on_path()
            && exit.shape.flow != Flow::TrapReturn
            && (from.is_some() || self.stack.depth() > 0 && exit.shape.privilege == USER);
        Move::Trap { is_synchronous, is_under_caller: is_synchronous && has_caller && !is_kernels_own }
    }

    /// The last block cannot lead here, and nothing shows a trap.
    fn unexplained(&self) -> Transition {
        let (exit, library) = (&self.stack.exit, &self.blocks.library);
        let is_elsewhere = library.image_of(exit.shape.function) != library.image_of(self.target.shape.function);
        match (self.landing(), exit.shape.flow) {
            (Some(landing), _) => self.resume(landing, "it is where a frame goes on"),
            _ if is_elsewhere && (self.target.is_foreign() || matches!(exit.shape.flow, Flow::Gate(_))) => {
                certain(self.trap_move(), "no instruction leads to that code")
            }
            (_, Flow::Gate(false) | Flow::Halt) if self.target.starts_function => {
                certain(Move::Start, "a CPU is started again")
            }
            // Only there may the decoder have missed a jump.
            (_, Flow::Next) if exit.shape.last_may_fault && !exit.shape.is_cut && !self.is_disturbed => {
                guess(Move::Stray, "an instruction that is not known may have jumped")
            }
            _ => certain(self.trap_move(), "the last instruction cannot lead here"),
        }
    }

    fn arrival_from_outside(&self) -> Transition {
        let is_handling =
            self.stack.top_trap().is_some_and(|trap| !trap.is_signal) && self.stack.exit.shape.privilege != USER;
        match self.landing().filter(|_| is_handling) {
            Some(landing) => self.resume(landing, "a handler returns to what it broke into"),
            None if self.target.is_foreign() => certain(Move::Stay, "code in no file goes on"),
            None if is_handling && self.has_started => {
                certain(Move::PassTrapOn, "a stub in no file leads to a handler")
            }
            None if self.has_started && self.stack.exit.shape.function != FIRMWARE => {
                certain(Move::Descend, "a program comes to code of a file")
            }
            None => certain(Move::Start, "firmware starts a file's code"),
        }
    }

    fn call(&self) -> Transition {
        // A switch that is written in line goes on with the next instruction, in whichever thread.
        let switched =
            self.stack.departure().filter(|departure| departure.is_recent && !self.is_resumed).and_then(|ours| {
                let is_same = |(_, other): &(Ticket, &Stack<N>)| {
                    other.exit.shape.function == self.stack.exit.shape.function
                        && other
                            .departure()
                            .is_some_and(|theirs| theirs.at == ours.at && theirs.sp.abs_diff(self.sp) <= NEAR)
                };
                self.history.parked.around(self.sp, 0).find(is_same)
            });
        match switched {
            Some((ticket, _)) => certain(Move::CallFrom(ticket), "a switch within a function"),
            None => certain(Move::Call, "a call"),
        }
    }

    fn has_left_its_stack(&self) -> bool {
        self.stack.departure().is_some_and(|departure| departure.sp.abs_diff(self.sp) > NEAR / 2)
    }

    /// Any return but the usual one.
    fn other_return(&self) -> Transition {
        let (stack, target, link_bytes) = (self.stack, self.target, i64::from(self.stack.exit.shape.link_bytes));
        let is_hop = |&(exit, sp): &(Exit<N>, i64)| sp == self.sp && exit.shape.function == stack.exit.shape.function;
        if target.starts_function && stack.pending.hop.as_ref().is_some_and(is_hop) {
            return certain(Move::FinishHop, "a retpoline within its caller");
        }
        if link_bytes > 0 && stack.top().sp.wrapping_sub(self.sp) == link_bytes && target.starts_function {
            return certain(Move::Jump, "a retpoline");
        }
        let has_used_frame = link_bytes > 0 && self.sp == stack.top().sp;
        // In its own function a return of its own making is a jump, though a caller may be in that function too.
        let is_inner = target.shape.function == stack.exit.shape.function
            && !target.is_foreign()
            && self.sp < stack.top().sp
            && !self.has_left_its_stack();
        match self.landing().filter(|_| !is_inner) {
            Some(landing) => self.resume(landing, "a return to a frame further off"),
            None if self.returns_to_caller() => self.return_on_copy(),
            None if self.has_left_its_stack() && !stack.pending.is_fresh && !is_inner => {
                self.start("a return onto a new stack")
            }
            None if stack.depth() == 0 && self.sp >= stack.top().sp && !stack.pending.is_fresh
                || stack.depth() == 0 && has_used_frame =>
            {
                let is_certain = target.starts_function || target.is_foreign() || !self.blocks.is_return_site(target);
                Transition { what: Move::Succeed, rule: "a thread's first function returns", is_certain }
            }
            None if has_used_frame && stack.top_trap().is_none() && stack.depth() > 0 && target.starts_function => {
                certain(Move::Unwind, "a return to an address of its own making")
            }
            None if self.blocks.is_return_site(target) && !is_inner && !target.starts_function => {
                guess(Move::Lose, "a return to a call that no frame has open")
            }
            None => certain(Move::Stray, "a return to an address of its own making"),
        }
    }

    fn return_on_copy(&self) -> Transition {
        Transition {
            what: Move::ReturnOnCopy,
            rule: "a return to the caller on another stack",
            is_certain: !self.history.parked.has_forgotten,
        }
    }

    /// Every thread is seen from its start, so one that no frame knows is new, unless it goes on after a call.
    fn start(&self, rule: &'static str) -> Transition {
        match self.target.starts_function || !self.blocks.is_return_site(self.target) {
            true => certain(Move::Start, rule),
            false => guess(Move::Lose, "no frame is on that stack"),
        }
    }

    /// A jump through a register or memory, which may also be a return, a `longjmp` or a change of threads.
    fn leap(&self) -> Transition {
        let (stack, target) = (self.stack, self.target);
        let has_switched = stack.departure().is_some_and(|departure| departure.is_recent) && self.has_left_its_stack();
        let is_inner = target.shape.function == stack.exit.shape.function;
        if self.returns_to_caller()
            && stack.top().sp.abs_diff(self.sp) <= NEAR / 2
            && (!is_inner || stack.top().sp == self.sp)
        {
            return certain(Move::Return, "a jump to the caller");
        }
        // A `longjmp` may free so little that it seems to keep its frame.
        let has_freed_frame = self.sp > stack.top().sp && stack.top_trap().is_none();
        let is_in_frame = self.sp < stack.top().sp && !self.has_left_its_stack();
        if is_in_frame
            || is_inner && stack.pending.is_fresh && stack.top_trap().is_some()
            || !has_switched && (target.starts_function || is_inner && !has_freed_frame)
        {
            return certain(Move::Jump, "a jump");
        }
        match self.landing() {
            Some(landing) => self.resume(landing, "a jump to a frame further off"),
            None if self.returns_to_caller() => self.return_on_copy(),
            None if has_switched && !is_inner && !stack.pending.is_fresh => self.start("a jump onto a new stack"),
            None => certain(Move::Stray, "a jump with no frame to go to"),
        }
    }

    fn trap_return(&self, is_unseen: bool) -> Transition {
        let (stack, exit, target) = (self.stack, &self.stack.exit, self.target);
        let is_inner = exit.is_on_path() && exit.shape.function == target.shape.function && !target.is_foreign();
        if is_inner && self.blocks.is_at(exit.shape.function, exit.shape.end, target) {
            return certain(Move::Stray, "a trap's return that only serialises");
        } else if let Some(landing) = self.landing() {
            return self.resume(landing, "a trap's return");
        } else if is_unseen {
            return certain(Move::Stay, "code in no file goes on");
        } else if self.returns_to_caller() {
            return self.return_on_copy();
        }
        let image = self.blocks.library.image_of(target.shape.function);
        let is_program =
            image != Some(MAIN) && (target.shape.privilege == USER || target.is_foreign() || target.starts_image);
        let own = stack.traps.last().filter(|trap| !trap.is_signal);
        if is_program && self.history.parent(target, self.sp, self.blocks).is_some() {
            return certain(Move::Fork, "a system call returns a second time");
        } else if let Some(what) = self.signal(is_program) {
            return certain(what, "a trap returns into a routine on the same stack");
        }
        let is_another = self.leaves_by_another_stack(self.sp);
        let is_beginning = target.starts_function
            || target.is_foreign()
            || target.starts_image
            || self.history.gates.contains(&target.run_time_pc());
        match own {
            // An interrupt starts no program, so it has changed threads.
            Some(trap) if !is_another && trap.is_synchronous && self.is_in_flat_code(trap) => {
                certain(Move::Replace, "a trap returns to other user code")
            }
            Some(trap)
                if !is_another && trap.is_synchronous && trap.exit.shape.privilege == USER && target.starts_image =>
            {
                certain(Move::Exec, "a system call starts a program")
            }
            // A library that is not given may have made the call.
            None if is_program && self.has_started && !is_another => match is_beginning {
                true => certain(Move::Descend, "a trap's return starts a program"),
                false => guess(Move::Descend, "a program goes on where no call is open"),
            },
            _ if is_beginning => certain(Move::Start, "a trap's return starts a thread"),
            None if exit.is_on_path() && (stack.pending.is_fresh || is_inner || !self.has_left_its_stack()) => {
                certain(Move::Stray, "a change of privilege")
            }
            _ if !exit.is_on_path() => certain(Move::Start, "firmware starts a file's code"),
            _ => guess(Move::Lose, "a trap's return to no thread that is known"),
        }
    }

    /// Whether both the target and what a trap broke into are user code that has no frames.
    fn is_in_flat_code(&self, trap: &Trap<N>) -> bool {
        !trap.exit.is_on_path() && self.target.is_foreign() && trap.exit.shape.function == self.target.shape.function
    }

    /// A signal goes to the thread that was interrupted nearest to the routine's stack pointer.
    fn signal(&self, is_program: bool) -> Option<Move> {
        let is_another =
            self.leaves_by_another_stack(self.sp) || self.space != 0 && self.target.shape.privilege == USER;
        // Where handlers have a stack of their own, nothing but the very same stack pointer shows a change of threads.
        let is_its = |stack: &Stack<N>| {
            self.target.shape.privilege != USER && stack.traps.last().is_some_and(|trap| trap.sp == Some(self.sp))
        };
        let parked = self.history.parked.around(self.sp, self.space).filter(|(_, stack)| is_another || is_its(stack));
        let stacks = [(None, self.stack)].into_iter().chain(parked.map(|(ticket, stack)| (Some(ticket), stack)));
        let fits = stacks.filter_map(|(ticket, stack)| {
            let trap = stack.traps.last().filter(|trap| !trap.is_signal && self.is_in_space_of(trap))?;
            let distance = trap.sp.map(|sp| sp.abs_diff(self.sp));
            let distance = distance.or(ticket.is_none().then_some(0))?;
            // Where there are no frames, a routine's start and the return from it are both a mere change of place.
            let what = match self.is_in_flat_code(trap) {
                true => (distance <= FLAT_REACH).then_some(Move::Resume { ticket, depth: trap.depth - 1 }),
                false => self
                    .is_signal(trap, is_program, self.floor.filter(|_| ticket.is_none()))
                    .then_some(Move::Signal(ticket)),
            };
            Some((distance, what?))
        });
        fits.min_by_key(|&(distance, _)| distance).map(|(_, what)| what)
    }

    fn is_signal(&self, trap: &Trap<N>, is_program: bool, floor: Option<i64>) -> bool {
        let (exit, target) = (&trap.exit, self.target);
        let is_alike =
            exit.is_on_path() && exit.shape.privilege == target.shape.privilege && exit.shape.flow != Flow::TrapReturn;
        let is_routine =
            target.starts_function && !target.starts_image || is_foreign(target.shape.function) && is_program;
        let Some(sp) = trap.sp.filter(|_| is_alike && is_routine) else { return false };
        let reach = match self.blocks.library.image(MAIN).instruction_set.word_bytes() {
            _ if is_program && exit.shape.privilege == USER => PROGRAM_REACH,
            bytes => KERNEL_REACH * i64::from(bytes),
        };
        let lowest = match trap.is_stacked {
            // Firmware has the smallest stacks. A routine starts under the saved registers, which the floor includes.
            true => floor.unwrap_or(sp).saturating_sub(16),
            false => sp.saturating_sub(reach).min(floor.map_or(sp, |floor| floor.saturating_sub(NEAR as i64))),
        };
        (lowest..=sp.saturating_add(16)).contains(&self.sp) && !self.history.starts.contains(&target.run_time_pc())
    }
}
