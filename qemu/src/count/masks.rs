//! Times with interrupts off, in the CPU's own instructions, and what ran in the longest.

use super::Counter;
use super::spots::SpotId;
use crate::code::{BlockId, FunctionId};
use crate::isa::Mask;
use guprof::dump::{EventKind, SpanKind};
use hashbrown::HashMap;

/// The log is folded when it is this long.
const LOGGED: usize = 1 << 16;

#[derive(Default)]
pub(crate) struct Interrupts {
    pub are_on: Option<bool>,
    /// The span that is being recorded, and the CPU's count when it began.
    pub span: Option<(u32, u64)>,
    /// That count when recording was last halted.
    paused_at: u64,
    /// The last block set them from a register.
    pub is_unread: bool,
    /// The spots that have run in the span: the latest, and by function those before.
    pub log: Vec<SpotId>,
    folded: HashMap<FunctionId, i64>,
    /// All zeros, but while the log is folded.
    runs: Vec<u32>,
}

impl Counter {
    /// Applies the instructions of the block that has just ended.
    pub fn apply_masks(&mut self, id: BlockId) {
        let count = self.blocks[id].parts.len();
        for index in 0..count {
            let (mask, shape) = (self.blocks[id].parts[index].mask, self.blocks[id].shape);
            if let Some(mask) = mask {
                self.cpu.interrupts.is_unread = mask == Mask::Unknown;
            }
            if let Some(mask @ (Mask::On | Mask::Off)) = mask {
                let pc = self.blocks.library.word(shape.function, shape.pc);
                self.set_interrupts_earlier(mask == Mask::On, pc, self.ticks_after(id, index));
            }
        }
    }

    /// `pc` is an address in the function that does it, or 0 for a handler's return.
    pub fn set_interrupts(&mut self, are_on: bool, pc: u64) {
        self.set_interrupts_earlier(are_on, pc, 0);
    }

    fn set_interrupts_earlier(&mut self, are_on: bool, pc: u64, ago: u64) {
        if self.cpu.interrupts.are_on.replace(are_on) == Some(are_on) || !self.is_recording {
            return;
        }
        self.settle();
        let (at, function) = (self.cpu.ran.saturating_sub(ago), self.cpu.stack.exit.shape.function);
        if let Some((span, since)) = self.cpu.interrupts.span.take() {
            self.trace(EventKind::End(Some(span)));
            self.cpu.record.add_span(span, at.saturating_sub(since), pc);
            self.keep_if_longest(at.saturating_sub(since), (function, ago));
        } else if !are_on {
            self.begin_span(at);
            self.cpu.interrupts.folded.extend((ago > 0).then_some((function, ago as i64)));
        }
    }

    fn begin_span(&mut self, at: u64) {
        let span = self.cpu.record.span(SpanKind::InterruptsOff, self.cpu.node());
        self.trace(EventKind::Begin(Some(span)));
        let interrupts = &mut self.cpu.interrupts;
        interrupts.span = Some((span, at));
        interrupts.log.clear();
        interrupts.folded.clear();
    }

    /// `after` is how many instructions of the log's last function ran after the span.
    fn keep_if_longest(&mut self, ticks: u64, after: (FunctionId, u64)) {
        if ticks > self.cpu.record.masked.0 {
            self.fold_log(0);
            let own = |(&function, &ticks): (&FunctionId, &i64)| {
                (function, (ticks.max(0) as u64).saturating_sub(if function == after.0 { after.1 } else { 0 }))
            };
            let mut parts: Vec<_> = self.cpu.interrupts.folded.iter().map(own).filter(|part| part.1 > 0).collect();
            parts.sort_unstable();
            self.cpu.record.masked = (ticks, parts);
        }
    }

    /// Keeps the log short.
    pub fn trim_log(&mut self) {
        if self.cpu.interrupts.log.len() >= LOGGED {
            // The last may yet be cut short.
            self.fold_log(1);
        }
    }

    fn fold_log(&mut self, kept: usize) {
        // In another unit than instructions, a spot is logged for each tick, and not for each run.
        let is_each_a_tick = !self.counts_instructions();
        let Interrupts { log, folded, runs, .. } = &mut self.cpu.interrupts;
        runs.resize(self.spots.all.len(), 0);
        let mut seen = Vec::new();
        for spot in log.drain(..log.len().saturating_sub(kept)) {
            let runs = &mut runs[spot as usize];
            seen.extend((*runs == 0).then_some(spot));
            *runs += 1;
        }
        for spot in seen {
            let ticks = i64::from(std::mem::take(&mut runs[spot as usize]))
                * i64::from(if is_each_a_tick { 1 } else { self.spots[spot].instructions });
            *folded.entry(self.blocks[self.spots[spot].block()].shape.function).or_default() += ticks;
        }
    }

    /// Recording halts, so a span is reported as not ended.
    pub(super) fn pause_masks(&mut self) {
        self.cpu.interrupts.paused_at = self.cpu.ran;
        if let Some((span, since)) = self.cpu.interrupts.span {
            let (ticks, node) = (self.cpu.ran.saturating_sub(since), self.cpu.record.spans[span as usize].node);
            self.cpu.record.add_open_span(SpanKind::InterruptsOff, node, ticks);
            self.keep_if_longest(ticks, (0, 0));
        }
    }

    /// Recording starts. A span goes on if nothing has run meanwhile.
    pub(super) fn resume_masks(&mut self) {
        let interrupts = &mut self.cpu.interrupts;
        interrupts.span = interrupts.span.filter(|_| interrupts.paused_at == self.cpu.ran);
        if interrupts.are_on == Some(false) && interrupts.span.is_none() {
            self.begin_span(self.cpu.ran);
        }
    }
}
