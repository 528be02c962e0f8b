//! Reads the stream. Nearly all of the observer's time is spent in the two loops here, which only repeat what the
//! rules have decided before.

use super::cpu::{Cpu, Running};
use super::spots::{Ending, NOBODY};
use super::steps::MAX_FRAMES;
use super::thread::{Frame, Mode};
use super::{Error, Observer};
use crate::stream::{self, Isa, Watch};

impl Observer {
    /// Takes the next words of the stream. A declaration's must come together.
    pub fn feed(&mut self, mut words: &[u64]) -> Result<(), Error> {
        let mut result = Ok(());
        while result.is_ok() {
            words = match self.cpu.running {
                Running::Spot(spot) => self.repeat_kernel(spot, words),
                Running::Foreign(number) => self.repeat_foreign(number, words),
                Running::Nothing => words,
            };
            if words.is_empty() {
                break;
            }
            result = self.take(words).map(|used| words = &words[used..]);
        }
        self.each_cpu(Self::settle);
        self.settle_stack();
        result
    }

    /// Takes the first record, and tells how many words it had.
    fn take(&mut self, words: &[u64]) -> Result<usize, Error> {
        let value = stream::value(words[0]);
        match stream::tag(words[0]) {
            stream::DECLARE => return self.blocks.declare(words),
            stream::RUN => self.step(stream::block(words[0]))?,
            stream::CUT => self.end_block(value.min(u16::MAX.into()) as usize),
            stream::CPU if value < stream::MAX_CPUS as u64 => self.change_cpu(value as u8),
            stream::CLOCK => self.read_clock(value, true),
            stream::SLEEP => self.read_clock(value, false),
            stream::MASK => self.cpu.interrupts.reading = Some(value != 0),
            stream::TRAP => {
                self.end_block(0);
                self.cpu.is_trapping = true;
            }
            // The fast loop takes all others, so recording was started or halted in the middle of their block.
            stream::PUSHED | stream::SAVED | stream::LOADED if self.cpu.exit.mode == Mode::Kernel => {
                note_access(self.cpu.thread.top_mut(), words[0], self.blocks.text.word_bytes());
            }
            stream::PUSHED | stream::SAVED | stream::LOADED => {}
            _ => return Err(Error::Damaged),
        }
        Ok(1)
    }

    /// Who the present CPU's blocks are counted for.
    pub(super) fn owner(&self) -> u8 {
        if self.is_recording { self.cpu.number } else { NOBODY }
    }

    /// Takes the words that follow known edges, and returns the rest.
    fn repeat_kernel<'a>(&mut self, mut at: u32, mut words: &'a [u64]) -> &'a [u64] {
        let (owner, word_bytes) = (self.owner(), self.blocks.text.word_bytes());
        let calls_push = self.blocks.text.isa() == Isa::X86;
        let (summaries, spots, put_by) = (&self.blocks.summaries[..], &mut self.spots.all[..], &mut self.spots.put_by);
        let Cpu { thread, deepest, .. } = &mut self.cpu;
        let (frames, mut now) = (&mut thread.frames, self.clock.now);
        while let [word, rest @ ..] = words {
            if stream::tag(*word) != stream::RUN {
                let (stream::PUSHED..=stream::LOADED, Some(top)) = (stream::tag(*word), frames.last_mut()) else {
                    break;
                };
                let used = note_access(top, *word, word_bytes);
                if used > deepest.0 {
                    *deepest = (used, spots[at as usize].node);
                }
                words = rest;
                continue;
            }
            let Some(block) = summaries.get(stream::block(*word) as usize).map(|summary| summary.block) else { break };
            let from = &spots[at as usize];
            at = if from.ending == Ending::Plain {
                let edge = from.edges[usize::from(from.edges[0].block != block)];
                if edge.block != block {
                    break;
                }
                edge.spot
            } else if from.ending == Ending::Call {
                let (edge, Some(top)) = (from.edges[0], frames.last()) else { break };
                if edge.block != block || frames.len() >= MAX_FRAMES {
                    break;
                }
                let mut frame = top.above(at, spots[edge.spot as usize].node);
                if calls_push {
                    let used = frame.push(top.scratch, word_bytes);
                    if used > deepest.0 {
                        *deepest = (used, frame.first);
                    }
                }
                frames.push(frame);
                edge.spot
            } else {
                let (Ending::Return, Some(top)) = (from.ending, frames.last()) else { break };
                let edge = spots[top.caller as usize].edges[1];
                if edge.block != block || top.stray != 0 {
                    break;
                }
                frames.pop();
                edge.spot
            };
            let spot = &mut spots[at as usize];
            put_by.count(at, spot, owner);
            now += u64::from(spot.instructions);
            words = rest;
        }
        (self.cpu.running, self.clock.now) = (Running::Spot(at), now);
        words
    }

    /// Takes the words that stay in user mode or in firmware, and returns the rest.
    fn repeat_foreign<'a>(&mut self, mut last: u32, mut words: &'a [u64]) -> &'a [u64] {
        let (summaries, mut now) = (&self.blocks.summaries[..], self.clock.now);
        if !summaries[last as usize].is_quiet {
            return words;
        }
        while let [word, rest @ ..] = words {
            match (stream::tag(*word), summaries.get(stream::block(*word) as usize)) {
                (stream::RUN, Some(summary)) if summary.is_quiet => {
                    (last, now) = (stream::block(*word), now + u64::from(summary.instructions));
                }
                (stream::PUSHED..=stream::LOADED, _) => {}
                _ => break,
            }
            words = rest;
        }
        (self.cpu.running, self.clock.now) = (Running::Foreign(last), now);
        words
    }
}

/// Applies a watched access to the innermost frame. Returns the bytes of stack in use, if it tells them.
#[inline(always)]
fn note_access(top: &mut Frame, word: u64, word_bytes: u64) -> u32 {
    let address = Watch::address(word);
    match stream::tag(word) {
        stream::PUSHED => top.scratch = address,
        stream::LOADED => top.load(address),
        _ => {
            top.save(address);
            return Watch::stack_pointer(word).map_or(0, |sp| top.sink(sp, address + word_bytes));
        }
    }
    0
}
