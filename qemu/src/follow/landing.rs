//! Finds the frame that a step goes on in, on any stack: the one whose code and stack pointer the step has.

use super::{Move, Notes, Stack, Step, Ticket, Trap};
use crate::code::{NO_BLOCK, is_foreign};
use crate::isa::{Flow, USER};
use std::cmp::Reverse;

/// Stack pointers this close are one frame's.
pub(crate) const NEAR: u64 = 128;
/// And these are the same, but for the word that an unfinished instruction may have pushed.
const SAME: u64 = 16;
/// The largest frame that is believed.
const FAR: u64 = 1 << 20;
/// How many of a stack's frames are searched, and of how many stacks where no stack pointer leads to one.
const SEARCHED: usize = 4096;
const RECENT: usize = 64;

/// How well a step fits a frame. Less is better.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Fit {
    distance: u64,
    /// The target is one that the frame could go on at, among many.
    is_loose: bool,
}

const PERFECT: Fit = Fit { distance: 0, is_loose: false };

/// Where a step goes on.
#[derive(Clone, Copy)]
pub(super) struct Landing {
    /// The stack, unless it is the running one.
    pub ticket: Option<Ticket>,
    pub depth: usize,
    /// Another thread fits as well.
    pub is_tied: bool,
    /// Both the code and the stack pointer are the very ones that the frame goes on with.
    pub is_exact: bool,
}

impl<N: Notes> Step<'_, N> {
    /// Whether the target is what follows the innermost call.
    pub(super) fn returns_to_caller(&self) -> bool {
        let call = self.stack.top().call;
        call != NO_BLOCK
            && self.blocks.is_at(self.blocks[call].shape.function, self.blocks[call].shape.end, self.target)
    }

    pub(super) fn lands_exactly(&self) -> bool {
        self.landing().is_some_and(|landing| landing.is_exact)
    }

    pub(super) fn landing(&self) -> Option<Landing> {
        let own = self.best_frame(self.stack, true);
        if let Some((PERFECT, depth)) = own {
            return Some(Landing { ticket: None, depth, is_tied: false, is_exact: true });
        }
        let space = if self.target.shape.privilege == USER { self.space } else { 0 };
        // Where no stack pointer was told, any of the latest may have been interrupted here.
        let is_blind =
            self.history.has_blind_traps && self.stack.exit.shape.flow == Flow::TrapReturn && self.target.is_foreign();
        let recent = self.history.parked.all().take(if is_blind { RECENT } else { 0 });
        let others = self.history.parked.around(self.sp, space).chain(recent);
        let mut fits: Vec<_> =
            others.filter_map(|(ticket, stack)| Some((self.best_frame(stack, false)?, ticket))).collect();
        fits.sort_unstable_by_key(|&((fit, _), ticket)| (fit, Reverse(ticket)));
        fits.dedup_by_key(|&mut (_, ticket)| ticket);
        match (own, &fits[..]) {
            (Some((own, depth)), others) if others.first().is_none_or(|&((other, _), _)| own <= other) => {
                Some(Landing { ticket: None, depth, is_tied: false, is_exact: false })
            }
            (_, &[((fit, depth), ticket), ref rest @ ..]) => {
                // On one stack the older is dead. Two programs may each have a stack at that address, though.
                let is_tied = self.target.shape.privilege == USER
                    && self.space == 0
                    && rest.first().is_some_and(|other| other.0.0 == fit);
                Some(Landing { ticket: Some(ticket), depth, is_tied, is_exact: fit == PERFECT })
            }
            _ => None,
        }
    }

    /// What a trap's return has done, where the next trap came at once and only the stack pointer tells.
    pub(super) fn interrupted_return(&self, below: Option<i64>) -> Option<Move> {
        let is_there = |trap: &Trap<N>| {
            // A handler may have passed over the instruction.
            let from = trap.from.zip(self.entry.and_then(|entry| entry.from));
            trap.sp.zip(below).is_none_or(|(sp, below)| sp.abs_diff(below) <= SAME)
                && from.is_none_or(|(earlier, from)| {
                    from == earlier || trap.is_synchronous && from.wrapping_sub(earlier) <= SAME
                })
                && self.is_in_space_of(trap)
        };
        // Any but the innermost may be a signal's, whose routine has asked to go back.
        let ended = |stack: &Stack<N>| {
            let mut traps = stack.traps.iter().rev().enumerate().filter(|(nth, trap)| (*nth > 0) == trap.is_signal);
            traps.find(|(_, trap)| is_there(trap)).map(|(_, trap)| (trap.depth - 1, trap.sp.is_some()))
        };
        if let Some((depth, _)) = ended(self.stack) {
            return Some(Move::Chain { ticket: None, depth });
        }
        let below = below?;
        let others = || self.history.parked.around(below, self.space);
        // A CPU that stacks registers itself takes them from any stack, with no instruction to show it.
        let is_stacked = self.stack.traps.last().is_some_and(|trap| trap.is_stacked);
        let is_elsewhere = is_stacked || self.leaves_by_another_stack(below);
        let mut parked = others().filter(|(_, stack)| is_elsewhere || has_left_handler(stack));
        if let Some((ticket, (depth, _))) =
            parked.find_map(|(ticket, stack)| Some((ticket, ended(stack).filter(|it| it.1)?)))
        {
            return Some(Move::Chain { ticket: Some(ticket), depth });
        }
        // It goes on after a call, or in a signal's routine.
        let is_near = |sp: i64| sp.abs_diff(below) <= NEAR;
        let is_its = |stack: &Stack<N>| {
            stack.traps.last().is_some_and(|trap| trap.sp.is_some_and(is_near) && self.is_in_space_of(trap))
                || stack.top().call != NO_BLOCK && is_near(stack.top().sp)
        };
        (is_elsewhere && !is_its(self.stack))
            .then(|| Move::HandOver(others().find(|(_, stack)| is_its(stack)).map(|it| it.0)))
    }

    /// Whether a trap's return, which leaves this stack pointer, took its registers from another thread's stack.
    pub(super) fn leaves_by_another_stack(&self, sp: i64) -> bool {
        self.stack.depth() > 0 && self.stack.way_out().is_some_and(|to| to != sp && !self.history.is_staging(to))
    }

    /// Where address spaces are not known, a parked thread that is blocked in the kernel is not taken for its child.
    fn is_blocked(&self, stack: &Stack<N>, trap: &Trap<N>) -> bool {
        trap.exit.shape.privilege == USER
            && self.space == 0
            && !has_left_handler(stack)
            && !self.leaves_by_another_stack(self.sp)
    }

    pub(super) fn is_in_space_of(&self, trap: &Trap<N>) -> bool {
        trap.exit.shape.privilege != USER || trap.space == self.space
    }

    fn best_frame(&self, stack: &Stack<N>, is_running: bool) -> Option<(Fit, usize)> {
        let is_in = |function| function == self.target.shape.function && !self.target.starts_function;
        let departure = stack.departure().filter(|_| !is_running && is_in(stack.exit.shape.function));
        let fit = departure.map(|departure| Fit { distance: departure.sp.abs_diff(self.sp), is_loose: true });
        let mut best = fit.filter(|fit| fit.distance <= NEAR).map(|fit| (fit, stack.depth()));
        let mut traps = stack.traps.iter().rev().peekable();
        for depth in (0..stack.depth()).rev().take(SEARCHED) {
            let (frame, own) = (&stack.frames[depth + 1], &stack.frames[depth]);
            let fit = if let Some(trap) = traps.next_if(|trap| trap.depth == depth + 1) {
                self.fit_trap(stack, trap, is_running)
            } else if frame.call != NO_BLOCK {
                let call = &self.blocks[frame.call].shape;
                let is_loose = !self.blocks.is_at(call.function, call.end, self.target);
                // A frame may have grown since its `setjmp`.
                let is_within = (frame.sp..own.sp).contains(&self.sp) && own.sp.abs_diff(frame.sp) < FAR;
                let distance = frame.sp.abs_diff(self.sp).min(if is_within { NEAR } else { u64::MAX });
                let is_alike = call.privilege == self.target.shape.privilege && is_in(call.function);
                Some(Fit { distance, is_loose }).filter(|_| !is_loose || is_alike)
            } else {
                None
            };
            match fit.filter(|fit| fit.distance <= NEAR && best.is_none_or(|(best, _)| *fit < best)) {
                Some(PERFECT) => return Some((PERFECT, depth)),
                Some(fit) => best = Some((fit, depth)),
                None => {}
            }
        }
        best
    }

    fn fit_trap(&self, stack: &Stack<N>, trap: &Trap<N>, is_running: bool) -> Option<Fit> {
        let (exit, target) = (&trap.exit, self.target);
        let was_returning = exit.shape.flow == Flow::TrapReturn;
        if !is_running && self.is_blocked(stack, trap)
            || !self.is_in_space_of(trap)
            || exit.shape.privilege != target.shape.privilege && !was_returning
        {
            return None;
        }
        let distance = trap.sp.map(|sp| sp.abs_diff(self.sp));
        // The instruction that crosses to another stack may have run before the trap came.
        let is_target = |from: u64| from.wrapping_sub(target.run_time_pc()) <= 4 * u64::from(target.shape.has_crossed);
        match exit
            .leads_to(target, self.blocks)
            .or(trap.from.map(|from| is_target(from) || exit.is_retried_by(target, self.blocks)))
        {
            Some(true) => {
                Some(Fit { distance: distance.unwrap_or(if is_running { 0 } else { SAME }), is_loose: false })
            }
            // The handler has moved the place to go on at, or a register held it.
            leads => {
                let is_returning = self.stack.exit.shape.flow == Flow::TrapReturn;
                let is_fixup = exit.shape.function == target.shape.function
                    && !target.starts_function
                    && !is_foreign(exit.shape.function);
                let distance = distance.or((is_running && is_returning).then_some(NEAR))?;
                let may_go_anywhere = is_returning
                    && (leads.is_none() || !target.starts_function)
                    && (distance <= SAME || trap.sp.is_none());
                (is_fixup || may_go_anywhere).then_some(Fit { distance, is_loose: true })
            }
        }
    }
}

/// Whether a parked stack's handler has run to its end.
fn has_left_handler<N: Notes>(stack: &Stack<N>) -> bool {
    stack.exit.shape.flow == Flow::TrapReturn
}
