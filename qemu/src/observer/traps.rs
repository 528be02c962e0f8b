//! The rules for traps. A trap is a block that cannot follow the one before. The step that it broke into is kept, and
//! is finished when the handler returns.

use super::Observer;
use super::blocks::Target;
use super::parked::Ticket;
use super::spots::NOWHERE;
use super::steps::Step;
use super::thread::{Exit, Mode, NEAR, Thread, Trap};
use super::tree::NO_NODE;
use crate::stream::Isa;
use crate::stream::isa::Flow;
use guprof::dump::{EventKind, NodeKind};

/// How well a trap's return fits a thread. Less is better.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Fit {
    is_far: bool,
    /// The target is one that the thread could go on at, among many.
    is_loose: bool,
    distance: u64,
}

impl Observer {
    pub(super) fn trap(&mut self, exit: Exit, target: &Target) -> Step {
        if target.is_kernel() && target.address() == self.blocks.text.entry && !self.blocks.is_entry(target) {
            // The machine was reset.
            return self.new_thread(target, false);
        }
        self.blocks.note_entry(target);
        self.open_trap(exit, target, None)
    }

    /// Takes a step for a trap where only that seems likely. Its entry is believed once it returns.
    pub(super) fn guess_trap(&mut self, exit: Exit, target: &Target) -> Step {
        self.open_trap(exit, target, Some(target.number))
    }

    /// QEMU has said that this step is a trap.
    pub(super) fn announced_trap(&mut self, exit: Exit, target: &Target) -> Step {
        let is_foreign = |mode| matches!(mode, Mode::Firmware | Mode::User);
        // QEMU also announces what it handles itself, and the traps of firmware are no concern.
        if exit.shape.leads_to(&target.shape) != Some(true) && (target.is_kernel() || !is_foreign(exit.mode)) {
            self.blocks.note_entry(target);
        }
        self.follow(exit, target)
    }

    fn open_trap(&mut self, exit: Exit, target: &Target, unproven: Option<u32>) -> Step {
        let depth = self.cpu.thread.frames.len();
        let mut trap = Trap { depth, exit, root: None, were_on: None, unproven };
        if !target.is_kernel() {
            self.open(NOWHERE, NO_NODE);
            self.cpu.thread.traps.push(trap);
            return self.leave_kernel(Mode::Firmware);
        }
        self.pass_function(target.function);
        trap.were_on = self.were_on(&exit);
        let root = self.tree.root(NodeKind::Trap, target.address(), self.cpu.thread.name);
        let node = self.tree.child(root, NodeKind::Call, 0, target.function);
        if self.is_recording {
            self.cpu.record.totals.interrupts += 1;
            self.cpu.record.roots.entry(root).or_default().0 += 1;
        }
        self.trace(EventKind::Call(Some(root)));
        self.run_in(Mode::Kernel, root);
        self.open(NOWHERE, node);
        self.cpu.thread.top_mut().doubt_stack();
        self.cpu.thread.traps.push(Trap { root: Some(root), ..trap });
        let step = self.enter(node);
        self.mask_for_handler();
        step
    }

    pub(super) fn follow_user(&mut self, exit: Exit, target: &Target) -> Step {
        let is_firmware = || self.blocks.is_entry(target) && exit.shape.leads_to(&target.shape) != Some(true);
        if target.is_kernel() || is_firmware() { self.trap(exit, target) } else { Step::default() }
    }

    pub(super) fn follow_firmware(&mut self, exit: Exit, target: &Target) -> Step {
        let Some(&Trap { root: None, exit: interrupted, .. }) = self.cpu.thread.top_trap() else {
            return if target.is_kernel() { self.new_thread(target, false) } else { Step::default() };
        };
        let returns = exit.shape.flow == Flow::TrapReturn;
        let leads = interrupted.shape.leads_to(&target.shape);
        if !target.is_kernel()
            && !(returns && (leads == Some(true) || leads.is_none() && interrupted.mode == Mode::User))
        {
            return Step::default();
        }
        self.close();
        match leads {
            // Firmware starts a CPU again somewhere else.
            Some(false) if returns && !self.blocks.is_entry(target) && interrupted.mode == Mode::Kernel => {
                self.new_thread(target, false)
            }
            // It was no firmware, but a stub that the kernel made at run time.
            Some(false) | None if !returns && target.is_kernel() => self.open_trap(interrupted, target, None),
            _ => self.follow(interrupted, target).once(),
        }
    }

    pub(super) fn trap_return(&mut self, exit: Exit, target: &Target) -> Step {
        let is_x86 = self.blocks.text.isa() == Isa::X86;
        let is_forged = is_x86 && exit.shape.forges_return;
        if is_forged && self.blocks.is_entry(target) {
            return self.trap(exit, target);
        }
        let address = std::mem::take(&mut self.cpu.thread.top_mut().stray);
        if is_forged && exit.shape.means(exit.shape.end, &target.shape) {
            // This only serialises the CPU.
            return self.jump(exit, target).once();
        }
        if let Some(step) = self.resume_any(address, true, target) {
            return step;
        }
        let thread = &self.cpu.thread;
        let own = thread.traps.last().copied();
        let is_own = own.is_some_and(|trap| address == 0 || thread.distance(&trap, address) <= NEAR.into());
        let is_in_kernel_trap = own.is_some_and(|trap| !trap.is_from_outside());
        let is_fixup = own.is_some_and(|trap| self.tree[trap.exit.node].function == target.function);
        let seems_a_handler = target.shape.suggests_handler && target.shape.flow != Flow::TrapReturn;
        let is_new_entry = target.is_kernel() && !is_fixup && (seems_a_handler || self.blocks.is_in_handler(target));
        if is_new_entry && !self.blocks.is_entry(target) {
            self.blocks.note_entry(target);
            if let Some(step) = self.resume_any(address, true, target) {
                return step;
            }
        }
        if self.blocks.is_entry(target) {
            if !is_in_kernel_trap {
                return self.trap(exit, target);
            }
            self.switch_to_new(true);
            self.set_interrupts(Some(true), 0);
            return self.trap(self.cpu.exit, target);
        }
        if !target.is_kernel() {
            if is_in_kernel_trap {
                self.switch_to_new(true);
            }
            self.set_interrupts(Some(true), 0);
            return self.leave_kernel(Mode::User);
        }
        if let Some(step) = self.mend_missed_trap(address, target) {
            return step;
        }
        if let Some(Trap { exit, .. }) = own.filter(|trap| is_own && trap.exit.shape.flow == Flow::Breakpoint)
            && exit.mode == Mode::Kernel
            && target.starts_function
        {
            // The handler stands in for a call that is being patched.
            self.end_trap();
            self.cpu.thread.top_mut().scratch = self.cpu.thread.top().sp.into();
            return self.call(exit, target).once();
        }
        if target.starts_function {
            let step = self.new_thread(target, true);
            self.set_interrupts(None, 0);
            if is_x86 && !is_forged && address != 0 {
                let word_bytes = self.blocks.text.word_bytes();
                self.cpu.thread.start_stack(address + word_bytes * if word_bytes == 8 { 5 } else { 3 }, 8 * NEAR);
            }
            return step;
        }
        match own {
            // The handler has moved the place to go on at, as for a fault that the kernel expects.
            Some(trap) if is_own && !is_forged => {
                self.end_trap();
                match trap.exit.mode {
                    Mode::Kernel => self.leap(trap.exit, target).once(),
                    _ => self.land(target),
                }
            }
            // A change of privilege, as at boot.
            _ => {
                self.set_interrupts(None, 0);
                self.leap(exit, target).once()
            }
        }
    }

    /// Goes on with the thread whose trap this is the return of, or whose call it is. `address` is where the
    /// return address came from, or 0.
    pub(super) fn resume_any(&mut self, address: u64, is_trap_return: bool, target: &Target) -> Option<Step> {
        let own = self.fit(&self.cpu.thread, address, target, true).filter(|_| is_trap_return);
        let mut best: Option<(Fit, Option<Ticket>, bool)> = own.map(|fit| (fit, None, true));
        if self.parked.preempted > 0 || own.is_none_or(|fit| fit.is_far && fit.is_loose) {
            for (ticket, sleeper) in self.parked.around(address) {
                let top = sleeper.thread.top();
                let distance = top.slot.abs_diff(address);
                let fit = match sleeper.is_preempted {
                    true => self.fit(&sleeper.thread, address, target, false),
                    false => None,
                };
                let by_call = Fit { is_far: false, is_loose: false, distance };
                let by_call = (distance <= NEAR.into() && self.returns_to(top, target)).then_some((by_call, false));
                for (fit, is_trap) in fit.map(|fit| (fit, true)).into_iter().chain(by_call) {
                    if best.is_none_or(|(best, ..)| fit < best) {
                        best = Some((fit, Some(ticket), is_trap));
                    }
                }
            }
        }
        let (_, ticket, is_trap) = best?;
        ticket.into_iter().for_each(|ticket| self.switch_to(ticket, is_trap_return));
        if is_trap {
            return Some(self.resume_trap(target));
        }
        self.close();
        if is_trap_return {
            self.set_interrupts(None, 0);
        }
        Some(Step::default())
    }

    /// How well a return fits a thread's innermost trap.
    fn fit(&self, thread: &Thread, address: u64, target: &Target, is_running: bool) -> Option<Fit> {
        let trap = thread.traps.last()?;
        let (exit, interrupted) = (&trap.exit, &thread.frames[trap.depth - 1]);
        let is_loose = match (exit.mode, exit.shape.leads_to(&target.shape)) {
            (Mode::Kernel | Mode::User, Some(true)) => false,
            // Another trap came at once, and hides where this one returned to.
            _ if self.blocks.is_entry(target) => true,
            (Mode::Kernel, None) => !(exit.shape.flow == Flow::Return && self.returns_to(interrupted, target)),
            (Mode::Kernel, Some(false)) => return None,
            (Mode::Unborn, _) => true,
            _ if target.is_kernel() => return None,
            _ => true,
        };
        let distance = match address {
            0 if is_running => 0,
            0 => u64::MAX,
            _ => thread.distance(trap, address),
        };
        let is_far = distance > NEAR.into();
        // What runs in user mode leaves nothing on the kernel's stack to tell it by.
        (!(is_far && is_loose) || trap.is_from_outside()).then_some(Fit { is_far, is_loose, distance })
    }

    fn end_trap(&mut self) -> Option<Trap> {
        self.unwind_to(self.cpu.thread.traps.last()?.depth);
        let trap = self.close()?;
        self.set_interrupts(trap.were_on, 0);
        Some(trap)
    }

    /// Ends the innermost trap, and finishes the step that it broke into.
    pub(super) fn resume_trap(&mut self, target: &Target) -> Step {
        let Some(Trap { exit, unproven, .. }) = self.end_trap() else { return self.lose(target) };
        if let Some(entry) = unproven.and_then(|number| self.blocks.target(number)) {
            self.blocks.note_entry(&entry);
        }
        if exit.shape.flow == Flow::TrapReturn
            && self.cpu.thread.traps.last().is_some_and(|it| it.exit.shape.flow == Flow::TrapReturn)
        {
            // Each such step would finish the one before, with no bound.
            return self.lose(target);
        }
        self.follow(exit, target).once()
    }

    /// The first trap through an entry passes for the target of a call through a register, if it comes just after one.
    /// Its return shows that: it leaves the innermost frame with the stack as the call left it.
    fn mend_missed_trap(&mut self, address: u64, target: &Target) -> Option<Step> {
        const HARDWARE_FRAME: u64 = 64;
        let top = *self.cpu.thread.top();
        let spot = self.spots[top.caller];
        let shape = self.blocks[spot.block()].shape;
        let is_as_left = match self.blocks.text.isa() {
            Isa::X86 => top.slot.wrapping_sub(address) <= HARDWARE_FRAME && !self.cpu.exit.shape.forges_return,
            _ => {
                address == 0
                    && top.slot == 0
                    && top.sp != self.cpu.thread.frames[self.cpu.thread.depth().checked_sub(1)?].sp
            }
        };
        if shape.flow != Flow::Call(None) || !is_as_left || !target.starts_function {
            return None;
        }
        let handler = self.blocks.text.extent(self.tree[top.first].function).start;
        self.blocks.note_entry_at(handler.wrapping_add(shape.bias));
        self.spots.unlink();
        self.count_loss(true);
        self.close();
        Some(self.follow(Exit { mode: Mode::Kernel, spot: top.caller, node: self.cpu.exit.node, shape }, target).once())
    }
}
