//! A step from one block to the next that the fast loop cannot repeat: ends the one, asks the rules what the step
//! was, and begins the other.

use super::blocks::{BlockId, MAX_KERNEL_BLOCKS, Shape};
use super::cpu::Running;
use super::kernel::OUTSIDE;
use super::locate::Approach;
use super::spots::{Ending, NOWHERE, SpotId, Way};
use super::thread::{Exit, Mode};
use super::tree::NodeId;
use super::{Error, Observer};
use crate::stream::isa::Flow;
use guprof::dump::NodeKind;

/// The most calls that one thread can have open.
pub(super) const MAX_FRAMES: usize = 1 << 17;

/// What the rules make of a step. They have already changed the frames, and the CPU's mode and context.
#[derive(Clone, Copy, Default)]
pub(super) struct Step {
    /// The node that the step is a call of.
    pub(super) entered: Option<NodeId>,
    /// Where to remember it, if it will mean the same every time.
    pub(super) edge: Option<(SpotId, Way)>,
}

impl Step {
    /// The same step, but not to be remembered.
    pub(super) fn once(self) -> Self {
        Self { edge: None, ..self }
    }
}

impl Observer {
    /// The translation of this number starts on the present CPU.
    pub(super) fn step(&mut self, number: u32) -> Result<(), Error> {
        if self.blocks.len() > MAX_KERNEL_BLOCKS {
            return Err(Error::TooMuchCode);
        }
        self.end_block(0);
        if let Some(pc) = self.blocks.unjudged(number) {
            self.blocks.judge(number, self.approach(pc));
        }
        let target = self.blocks.target(number).ok_or(Error::Damaged)?;
        let exit = self.cpu.exit;
        let is_trapping = std::mem::take(&mut self.cpu.is_trapping);
        if self.cpu.is_revocable && !is_trapping && exit.shape.flow == Flow::Next && exit.shape.last == target.shape.pc
        {
            // QEMU gave the instruction up and starts it again, as when it writes to code.
            self.take_back(1);
        }
        self.settle();
        if self.cpu.is_halted {
            self.end_idle();
        }
        if self.cpu.thread.frames.len() >= MAX_FRAMES {
            self.cpu.thread.forget_callers();
            self.cpu.record.totals.losses.too_deep += u64::from(self.is_recording);
        }
        let mut step = if is_trapping { self.announced_trap(exit, &target) } else { self.follow(exit, &target) };
        if self.cpu.exit.mode == Mode::Kernel && self.tree[self.cpu.exit.node].function != target.function {
            // A call was the last instruction of its function, so it returns into the next.
            step.entered = self.jump(self.cpu.exit, &target).entered;
        }
        self.apply_reading(&exit);
        if self.cpu.exit.mode == Mode::Kernel {
            let block = self.blocks.block_of(&target);
            self.begin_block(block, step);
        } else {
            self.cpu.running = Running::Foreign(number);
            self.clock.now += u64::from(self.blocks.summaries[number as usize].instructions);
        }
        Ok(())
    }

    /// How the present CPU comes to code that has not run before.
    fn approach(&self, pc: u64) -> Approach {
        let target = Shape { pc, ..Shape::default() };
        let mut exit = &self.cpu.exit;
        if exit.shape.flow == Flow::TrapReturn && !self.cpu.is_trapping {
            let may_resume = |exit: &&Exit| exit.shape.leads_to(&target).unwrap_or(exit.mode == Mode::Kernel);
            match self.cpu.thread.traps.last().map(|trap| &trap.exit).filter(may_resume) {
                Some(interrupted) => exit = interrupted,
                None if exit.shape.end == pc => {}
                None => return self.approach_to_fixup(pc).unwrap_or(Approach::TrapReturn),
            }
        }
        let caller = &self.blocks[self.spots[self.cpu.thread.top().caller].block()];
        if exit.shape.flow == Flow::Return && caller.shape.end == pc && caller.function != OUTSIDE {
            return Approach::Kernel { bias: caller.shape.bias, function: caller.function };
        }
        let function = self.tree[exit.node].function;
        match (exit.mode, exit.shape.leads_to(&target)) {
            (Mode::Firmware, Some(false)) if exit.shape == Shape::default() => Approach::Leap,
            (_, Some(false)) => Approach::Trap,
            _ if self.cpu.is_trapping => Approach::Trap,
            (Mode::Kernel, _) if function != OUTSIDE => Approach::Kernel { bias: exit.shape.bias, function },
            (Mode::Firmware, None) if matches!(exit.shape.flow, Flow::Call(_)) => Approach::Step,
            (Mode::Kernel, _) | (_, None) => Approach::Leap,
            (_, Some(true)) => Approach::Step,
        }
    }

    /// A handler may go on elsewhere in the function that it broke into.
    fn approach_to_fixup(&self, pc: u64) -> Option<Approach> {
        let exit = &self.cpu.thread.traps.last()?.exit;
        let function = self.blocks.text.function_at(exit.shape.in_file(pc));
        (function == self.tree[exit.node].function).then_some(Approach::Kernel { bias: exit.shape.bias, function })
    }

    fn begin_block(&mut self, block: BlockId, step: Step) {
        let spot = self.spot(step.entered.unwrap_or(self.cpu.exit.node), block, step.entered.is_some());
        if let Some((from, way)) = step.edge {
            let may_link = match way {
                Way::AfterCall => self.spots[from].ending != Ending::Plain,
                Way::IntoCall => self.spots[from].ending == Ending::Call,
                Way::Onward => self.spots[from].ending == Ending::Plain,
            };
            let is_silent =
                || matches!(way, Way::Onward) && self.context(from) == self.cpu.exit.node && step.entered.is_none();
            let is_awaited = step.entered.is_some() && self.is_awaited(self.blocks[block].function);
            if from != NOWHERE && may_link && !is_awaited && (!self.is_tracing() || is_silent()) {
                self.spots.link(from, way, spot);
            }
        }
        self.spots.count(spot, self.owner());
        self.clock.now += u64::from(self.spots[spot].instructions);
        self.cpu.running = Running::Spot(spot);
    }

    fn spot(&mut self, mut node: NodeId, block: BlockId, is_entry: bool) -> SpotId {
        if let Some(spot) = self.spots.find(node, block, is_entry) {
            return spot;
        }
        self.tree.is_full |= self.spots.all.len().max(self.tree.len()) >= self.room;
        if self.tree.is_full {
            node = self.tree.unplaced(self.blocks[block].function);
            if let Some(spot) = self.spots.find(node, block, is_entry) {
                return spot;
            }
        }
        self.spots.insert(node, block, &self.blocks[block], is_entry)
    }

    /// The context that a spot runs in.
    pub(super) fn context(&self, spot: SpotId) -> NodeId {
        let spot = &self.spots[spot];
        if spot.is_entry() { self.tree[spot.node].context } else { spot.node }
    }

    /// Takes the running block to be whole, before something that its count may not reach back across.
    pub(super) fn interrupt_block(&mut self) {
        self.end_block(0);
        self.cpu.is_revocable = false;
        self.settle();
    }

    /// Ends the running block, of which so many instructions never began.
    pub(super) fn end_block(&mut self, unbegun: usize) {
        loop {
            match std::mem::replace(&mut self.cpu.running, Running::Nothing) {
                Running::Nothing if unbegun > 0 => return self.cut_late(unbegun),
                Running::Nothing => return,
                Running::Foreign(number) => break self.end_foreign(number, unbegun),
                Running::Spot(spot) if self.end_spot(spot, unbegun) => break,
                Running::Spot(_) => {}
            }
        }
        if self.cpu.exit.shape.flow == Flow::Halt {
            self.cpu.is_revocable = false;
            self.begin_idle();
        }
    }

    /// Returns false if the translation goes on in another function, whose block is then running.
    fn end_spot(&mut self, spot: SpotId, unbegun: usize) -> bool {
        let block = &self.blocks[self.spots[spot].block()];
        let (shape, rest) = (block.shape, block.rest);
        self.cpu.exit = Exit { mode: Mode::Kernel, spot, node: self.context(spot), shape };
        self.cpu.is_revocable = true;
        let later = rest.map_or(0, |(_, instructions)| usize::from(instructions));
        if unbegun > later {
            self.take_back(unbegun - later);
        }
        if self.spots[self.cpu.exit.spot].ending == Ending::Special {
            if shape.changes_stack {
                self.cpu.thread.top_mut().doubt_stack();
            }
            self.apply_masks();
        }
        let Some((next, _)) = rest.filter(|_| unbegun < later) else { return true };
        let step = self.jump(self.cpu.exit, &self.blocks.target_of(0, next));
        self.begin_block(next, step.once());
        false
    }

    fn end_foreign(&mut self, number: u32, unbegun: usize) {
        self.cpu.exit.shape = self.blocks.target(number).map_or_else(Shape::default, |target| target.shape);
        self.cpu.is_revocable = false;
        let unbegun = unbegun.min(self.blocks.summaries[number as usize].instructions.into()) as u64;
        if unbegun > 0 {
            // A number that was declared again may stand for a longer block.
            self.settle();
            self.clock.now -= unbegun.min(self.cpu.ran);
            self.cut_late(unbegun as usize);
        }
    }

    /// Notes that the last block stopped somewhere, where its count no longer changes.
    fn cut_late(&mut self, unbegun: usize) {
        let shape = &mut self.cpu.exit.shape;
        *shape = shape.cut(unbegun, shape.pc..shape.end);
        self.cpu.is_revocable = false;
    }

    /// Counts the last block without its last instructions.
    fn take_back(&mut self, instructions: usize) {
        let whole = self.spots[self.cpu.exit.spot];
        let kept = usize::from(whole.instructions).saturating_sub(instructions);
        let block = self.blocks.shorten(whole.block(), kept);
        let spot = self.spot(whole.node, block, whole.is_entry());
        self.spots.uncount(self.cpu.exit.spot);
        self.spots.count(spot, self.owner());
        self.clock.now -= u64::from(whole.instructions) - kept as u64;
        (self.cpu.exit.spot, self.cpu.exit.shape) = (spot, self.blocks[block].shape);
    }

    /// Has the CPU run user mode or firmware.
    pub(super) fn leave_kernel(&mut self, mode: Mode) -> Step {
        let kind = if mode == Mode::User { NodeKind::User } else { NodeKind::Firmware };
        let root = self.tree.root(kind, 0, self.cpu.thread.name);
        self.run_in(mode, root);
        Step::default()
    }

    /// Changes whose instructions the next ones are.
    pub(super) fn run_in(&mut self, mode: Mode, node: NodeId) {
        if node != self.cpu.exit.node {
            self.trace_charge();
        }
        (self.cpu.exit.mode, self.cpu.exit.node) = (mode, node);
    }
}
