//! Times with interrupts off, in the CPU's own instructions.
//!
//! Most instructions that turn them on or off say which. For the rest a register must be read, which QEMU 7.2 cannot
//! do: then the span is in no total, and that is counted.

use super::Observer;
use super::thread::{Exit, Mode};
use crate::stream::isa::Mask;
use guprof::dump::{EventKind, SpanKind};

#[derive(Default)]
pub(super) struct Interrupts {
    are_on: Option<bool>,
    /// The span that is being recorded, and the CPU's count when it began.
    span: Option<(u32, u64)>,
    /// The last block set them from a value that the stream has not told.
    is_unread: bool,
    /// What the plugin has read since the last block.
    pub(super) reading: Option<bool>,
}

impl Interrupts {
    pub(super) fn forget_span(&mut self) {
        self.span = None;
    }
}

impl Observer {
    /// Applies the instructions of the block that has just ended.
    pub(super) fn apply_masks(&mut self) {
        let id = self.spots[self.cpu.exit.spot].block();
        for index in 0..self.blocks[id].masks.len() {
            let block = &self.blocks[id];
            let (place, mask) = block.masks[index];
            let (pc, ago) = (block.shape.in_file(block.shape.pc), block.lengths.len() as u64 - u64::from(place) - 1);
            match mask {
                Mask::On | Mask::Off => self.set_interrupts_earlier(Some(mask == Mask::On), pc, ago),
                Mask::Unknown => self.cpu.interrupts.is_unread = true,
                Mask::Gate => {}
            }
        }
    }

    /// Applies what was read after the last block, once it is known that no trap came between.
    pub(super) fn apply_reading(&mut self, exit: &Exit) {
        let reading = self.cpu.interrupts.reading.take();
        if std::mem::take(&mut self.cpu.interrupts.is_unread) {
            let reading = reading.filter(|_| self.cpu.exit.mode == Mode::Kernel);
            self.cpu.record.totals.losses.dropped_spans += u64::from(self.is_recording && reading.is_none());
            // The step may have been a return or a call, but the instruction was the last block's.
            let node = std::mem::replace(&mut self.cpu.exit.node, exit.node);
            self.set_interrupts(reading, exit.shape.in_file(exit.shape.last));
            self.cpu.exit.node = node;
        }
    }

    /// Whether interrupts were on before a trap that has just come.
    pub(super) fn were_on(&mut self, exit: &Exit) -> Option<bool> {
        // A trap that no instruction caused is an interrupt, and so is one that comes as soon as they may be on.
        let is_interrupt = !exit.shape.last_may_fault && self.cpu.interrupts.are_on.is_none();
        if std::mem::take(&mut self.cpu.interrupts.is_unread) || is_interrupt || exit.mode == Mode::User {
            self.set_interrupts(Some(true), exit.shape.in_file(exit.shape.last));
        }
        self.cpu.interrupts.are_on
    }

    /// A handler starts with interrupts off, unless they were read to be on, as after an x86 trap gate.
    pub(super) fn mask_for_handler(&mut self) {
        let are_on = self.cpu.interrupts.reading == Some(true);
        self.set_interrupts(Some(are_on), 0);
    }

    /// `pc` is an address in the function that does it, or 0 for a handler's return.
    pub(super) fn set_interrupts(&mut self, are_on: Option<bool>, pc: u64) {
        self.set_interrupts_earlier(are_on, pc, 0);
    }

    fn set_interrupts_earlier(&mut self, are_on: Option<bool>, pc: u64, ago: u64) {
        if std::mem::replace(&mut self.cpu.interrupts.are_on, are_on) == are_on || !self.is_recording {
            return;
        }
        self.settle();
        let at = self.cpu.ran.saturating_sub(ago);
        if let Some((span, since)) = self.cpu.interrupts.span.take() {
            self.trace(EventKind::End(Some(span)));
            if are_on.is_some() {
                self.cpu.record.add_span(span, at.saturating_sub(since), pc);
            }
        } else if are_on == Some(false) {
            let span = self.cpu.record.span(SpanKind::InterruptsOff, self.cpu.exit.node);
            self.trace(EventKind::Begin(Some(span)));
            self.cpu.interrupts.span = Some((span, at));
        }
    }
}
