//! The rules for a return, which is also how most kernels change threads.

use super::Observer;
use super::blocks::Target;
use super::parked::Ticket;
use super::spots::{NOWHERE, Way};
use super::steps::Step;
use super::thread::{Exit, Frame, Mode, NEAR, Thread, Trap};
use super::tree::NO_NODE;
use crate::stream::Isa;

/// How many of a thread's frames are searched.
const SEARCHED: usize = 4096;
/// How many of those of a thread that is on no CPU.
const SEARCHED_ASLEEP: usize = 8;

impl Observer {
    pub(super) fn ret(&mut self, exit: Exit, target: &Target) -> Step {
        let top = *self.cpu.thread.top();
        let is_expected = self.returns_to(&top, target);
        if is_expected && top.stray == 0 {
            self.close();
            return Step { entered: None, edge: Some((top.caller, Way::AfterCall)) };
        }
        if self.blocks.is_entry(target) {
            return self.trap(exit, target);
        }
        if let Some(step) = self.finish_call(target) {
            return step;
        }
        self.cpu.thread.top_mut().stray = 0;
        if top.stray == 0 { self.return_elsewhere(exit, target) } else { self.return_through(top.stray, exit, target) }
            .once()
    }

    /// Whether the target is what follows a frame's call.
    pub(super) fn returns_to(&self, frame: &Frame, target: &Target) -> bool {
        let call = &self.blocks[self.spots[frame.caller].block()].shape;
        frame.caller != NOWHERE && call.means(call.end, &target.shape)
    }

    /// A return with the frame's own address, or with one that it made, that does not lead to its caller.
    fn return_elsewhere(&mut self, exit: Exit, target: &Target) -> Step {
        let (top, is_x86) = (*self.cpu.thread.top(), self.blocks.text.isa() == Isa::X86);
        if let Some(step) = self.leave_handler(target) {
            return step;
        }
        let is_own = !is_x86 || top.slot != 0 || top.caller == NOWHERE;
        if exit.shape.forges_return && !is_own {
            // A retpoline whose inner call has a symbol.
            self.close();
            return self.leap(Exit { node: self.cpu.exit.node, ..exit }, target);
        }
        if exit.shape.forges_return || is_x86 && top.slot != 0 || self.tree[exit.node].function == target.function {
            return self.leap(exit, target);
        }
        match self.cpu.thread.depth() {
            0 => self.outlive_first_function(target),
            // A handler has no caller, so this is its way to jump.
            _ if top.caller == NOWHERE => self.jump(exit, target),
            _ if self.blocks.is_return_site(target) => self.land(target),
            _ => self.guess_trap(exit, target),
        }
    }

    /// A handler may leave by a plain return.
    fn leave_handler(&mut self, target: &Target) -> Option<Step> {
        let trap = self.cpu.thread.top_trap()?;
        let is_resumed = trap.exit.shape.leads_to(&target.shape) == Some(true)
            || trap.exit.mode == Mode::User
                && !target.is_kernel()
                && trap.exit.shape.means(trap.exit.shape.end, &target.shape);
        is_resumed.then(|| self.resume_trap(target))
    }

    /// A return with an address that was loaded from somewhere other than the innermost frame's slot.
    fn return_through(&mut self, address: u64, exit: Exit, target: &Target) -> Step {
        let is_it = |frame: &Frame| frame.slot == address && self.returns_to(frame, target);
        let holder =
            |thread: &Thread, most| thread.frames.iter().rev().take(most).position(is_it).map(|up| thread.depth() - up);
        let exact = self.parked.at(address).find(|(_, sleeper)| is_it(sleeper.thread.top()));
        if let Some((ticket, _)) = exact {
            self.switch_to(ticket, false);
            self.close();
            return Step::default();
        }
        if let Some(depth) = holder(&self.cpu.thread, SEARCHED) {
            self.unwind_to(depth - 1);
            return Step::default();
        }
        let (top, is_x86) = (*self.cpu.thread.top(), self.blocks.text.isa() == Isa::X86);
        let is_on_this_stack = top.reach != 0 && top.depth_of(address) <= NEAR && !exit.shape.changes_stack;
        if target.starts_function {
            return match self.cpu.thread.depth() {
                _ if is_on_this_stack && exit.shape.forges_return => self.jump(exit, target),
                0 if is_on_this_stack => self.outlive_first_function(target),
                _ => {
                    let step = self.new_thread(target, false);
                    if is_x86 {
                        self.cpu.thread.start_stack(address + self.blocks.text.word_bytes(), 32 * NEAR);
                    }
                    step
                }
            };
        }
        // A switch that is written in line stores the address of a label.
        let stored = self
            .parked
            .at(address)
            .find(|(_, sleeper)| !sleeper.is_preempted && self.tree[sleeper.node].function == target.function);
        if let Some((ticket, _)) = stored {
            self.switch_to(ticket, false);
            return Step::default();
        }
        let deeper =
            self.parked.around(address).find_map(|(ticket, it)| Some((ticket, holder(&it.thread, SEARCHED_ASLEEP)?)));
        if let Some((ticket, depth)) = deeper {
            // The switch itself was not seen, so what has run since may be on the wrong path.
            self.pass_trap_on(ticket, depth, exit);
            self.switch_to(ticket, false);
            self.unwind_to(depth);
            self.count_loss(self.cpu.exit.node != exit.node);
            self.close();
            return Step::default();
        }
        if self.returns_to(&top, target) {
            // The stack has moved, as when paging is turned on.
            self.close();
            return Step::default();
        }
        if let Some(step) = self.resume_any(address, false, target) {
            return step;
        }
        match self.jumper(exit.node, target) {
            Some(_) if target.is_kernel() => self.jump(exit, target),
            _ if self.cpu.thread.depth() == 0 => self.outlive_first_function(target),
            _ if !target.is_kernel() && (top.caller == NOWHERE || is_on_this_stack) => self.jump(exit, target),
            _ => self.land(target),
        }
    }

    /// Two threads were interrupted at one instruction, and the wrong one was taken to have gone on. So the running
    /// one is still in the trap that the sleeper has left.
    fn pass_trap_on(&mut self, ticket: Ticket, depth: usize, exit: Exit) {
        let sleeper = self.parked.get(ticket);
        let Some(&trap) = sleeper.thread.traps.last().filter(|trap| sleeper.is_preempted && trap.depth == depth + 1)
        else {
            return;
        };
        if self.tree[trap.exit.node].function == self.tree[exit.node].function {
            let (handler, thread) = (sleeper.thread.frames[trap.depth], &mut self.cpu.thread);
            thread.traps.push(Trap {
                depth: thread.frames.len(),
                exit: Exit { node: exit.node, ..trap.exit },
                root: None,
                ..trap
            });
            thread.frames.push(Frame { first: NO_NODE, latest: NO_NODE, ..handler });
        }
    }

    /// The function that a thread started in has returned.
    fn outlive_first_function(&mut self, target: &Target) -> Step {
        self.trace_end(guprof::dump::EventKind::Return);
        self.cpu.thread.top_mut().first = NO_NODE;
        match target.is_kernel() {
            false => self.leave_kernel(Mode::Firmware),
            true if target.starts_function => self.begin_thread(target),
            true => self.lose(target),
        }
    }

    /// Goes on in the middle of a function that no frame expects.
    pub(super) fn land(&mut self, target: &Target) -> Step {
        self.unwind_into(target).unwrap_or_else(|| self.lose(target))
    }

    /// Goes back to the innermost caller that is in the target's function, as `longjmp` does.
    pub(super) fn unwind_into(&mut self, target: &Target) -> Option<Step> {
        let thread = &self.cpu.thread;
        let mut traps = thread.traps.iter().rev().peekable();
        let depth = (1..=thread.depth()).rev().take(SEARCHED).find(|&depth| {
            let under = match traps.next_if(|trap| trap.depth == depth) {
                Some(trap) => trap.exit.node,
                None => self.context(thread.frames[depth].caller),
            };
            self.tree[under].function == target.function
        })?;
        self.unwind_to(depth - 1);
        self.cpu.thread.top_mut().stray = 0;
        Some(Step::default())
    }
}
