//! Reads the stream. Nearly all of the observer's time is spent in the two loops here, which only repeat what the
//! rules have decided before.

use super::steps::MAX_FRAMES;
use super::{Error, Observer};
use crate::code::LOUD;
use crate::count::{Counter, Cpu, Ending, FrameNote, NO_NODE, NOBODY, Running, SpotId};
use crate::follow::Frame;
use crate::stream::{self, Cost};

/// A return may take so many bytes of arguments with it.
const POPPED: u64 = 32;

impl Observer {
    /// Takes the next words of the stream. Those of a declaration or a page must come together.
    pub fn feed(&mut self, mut words: &[u64]) -> Result<(), Error> {
        let mut result = Ok(());
        while result.is_ok() {
            let logs = self.0.is_recording && self.0.cpu.interrupts.span.is_some();
            words = match (self.0.cpu.running, logs, self.0.counts_instructions()) {
                (Running::Spot(spot), true, true) => self.repeat::<true, false>(spot, words),
                (Running::Spot(spot), false, true) => self.repeat::<false, false>(spot, words),
                (Running::Spot(spot), true, false) => self.repeat::<true, true>(spot, words),
                (Running::Spot(spot), false, false) => self.repeat::<false, true>(spot, words),
                (Running::Foreign, _, true) => self.repeat_foreign::<false>(words),
                (Running::Foreign, _, false) => self.repeat_foreign::<true>(words),
                (Running::Nothing, ..) => words,
            };
            self.0.trim_log();
            if words.is_empty() {
                break;
            }
            if !self.follow_precedent(words[0]) {
                result = self.take(words).map(|used| words = &words[used..]);
            }
        }
        self.0.settle();
        self.0.settle_depth();
        result
    }

    /// Takes the first record, and tells how many words it had.
    fn take(&mut self, words: &[u64]) -> Result<usize, Error> {
        let has_costs = !self.0.counts_instructions();
        let (word, value, cpu) = (words[0], stream::value(words[0]), &mut self.0.cpu);
        match stream::tag(word) {
            stream::COST => return self.take_cost(words).ok_or(Error::Damaged),
            stream::CLOCK | stream::SLEEP if has_costs => {}
            stream::RUN => self.step(stream::block(word))?,
            stream::DECLARE => {
                // Its number may be that of the block that is running.
                self.end_block(0);
                return self.0.blocks.declare(words).ok_or(Error::Damaged);
            }
            stream::PAGE => return self.0.blocks.keep_page(words).ok_or(Error::Damaged),
            stream::CUT => {
                self.cut(value.min(u16::MAX.into()) as usize);
                return Ok(1);
            }
            stream::CPU if value == u64::from(cpu.number) => {}
            stream::CPU if value < stream::MAX_CPUS as u64 => {
                self.end_block(0);
                self.0.turn_to(value as u8);
            }
            stream::WAIT => cpu.is_waiting = true,
            stream::SLEEP => {
                self.end_block(0);
                self.0.sleep(value);
            }
            stream::STACK => cpu.facts.detour = cpu.facts.sp.replace(stream::address(word)),
            stream::CLOCK => self.0.sleep_until(value),
            stream::SPACE => cpu.facts.space = Some(value),
            stream::MASK => cpu.facts.interrupts_are_on = Some(value != 0),
            stream::TRAP => cpu.facts.entry = Some(stream::entry(word)),
            stream::LEFT => cpu.facts.left_trap = Some(value as i64),
            stream::BELOW => {
                cpu.facts.entry.iter_mut().for_each(|entry| entry.below = Some(stream::address(word) as u64))
            }
            stream::FROM => {
                cpu.facts.entry.iter_mut().for_each(|entry| entry.from = Some(stream::address(word) as u64))
            }
            _ => return Err(Error::Damaged),
        }
        if stream::tag(word) != stream::RUN && stream::tag(word) != stream::CLOCK {
            // The next step is for the rules, which take these facts.
            self.end_block(0);
        }
        Ok(1)
    }

    /// Takes the words that follow known edges, and returns the rest. It `LOGS` while interrupts are off, and
    /// takes `COSTS` where a tick is no instruction.
    fn repeat<'a, const LOGS: bool, const COSTS: bool>(&mut self, mut at: SpotId, mut words: &'a [u64]) -> &'a [u64] {
        let owner = self.0.owner();
        let Counter { blocks, spots, cpu, .. } = &mut self.0;
        let (summaries, put_by, spare, spots) =
            (&blocks.summaries[..], &mut spots.put_by, &spots.spare, &mut spots.all[..]);
        let (is_wary, link_bytes) =
            (cpu.stack.is_wary(), i64::from(blocks[spots[at as usize].block()].shape.link_bytes));
        let Cpu { stack, lowest, interrupts, record, untimed, .. } = cpu;
        let (frames, mut now, mut sp, mut translation) = (&mut stack.frames, cpu.now, cpu.sp, cpu.translation);
        while let [word, rest @ ..] = words {
            let (stream::RUN, Some(summary)) = (stream::tag(*word), summaries.get(stream::block(*word) as usize))
            else {
                break;
            };
            let (block, from) = (summary.block, &spots[at as usize]);
            let leads = |to: SpotId| spots[to as usize].block() == block;
            let through_register = || {
                Some(from.edges[0])
                    .filter(|&to| leads(to))
                    .or_else(|| Some(spare.get(at, block)).filter(|&to| leads(to)))
            };
            let [first, second] = from.edges;
            at = match from.ending {
                Ending::Plain if leads(first) => first,
                Ending::Plain if leads(second) => {
                    spots[at as usize].taken += 1;
                    second
                }
                Ending::MayLeap | Ending::MayCall | Ending::MayReturn if leads(second) => {
                    sp = sp.wrapping_sub(blocks[from.block()].shape.skips.unwrap_or(0).into());
                    second
                }
                Ending::Call | Ending::MayCall if !is_wary && frames.len() < MAX_FRAMES => {
                    let Some(to) = through_register() else { break };
                    let node = if spots[to as usize].is_entry() { spots[to as usize].node } else { NO_NODE };
                    let note = FrameNote { marked_caller: at, first: node, latest: node };
                    frames.push(Frame { sp: sp.wrapping_add(link_bytes), call: from.block(), note });
                    to
                }
                Ending::Return
                    if link_bytes > 0 && frames.last().is_some_and(|top| top.sp.wrapping_sub(sp) == link_bytes) =>
                {
                    let Some(to) = through_register().filter(|_| !is_wary) else { break };
                    to
                }
                ending @ (Ending::Return | Ending::MayReturn | Ending::Restore) => {
                    let Some(top) = frames.last() else { break };
                    let Some(to) = spots.get(top.note.marked_caller as usize).map(|caller| caller.edges[1]) else {
                        break;
                    };
                    let after = if ending == Ending::Restore { top.sp } else { sp };
                    if !leads(to) || after.wrapping_sub(top.sp) as u64 > POPPED {
                        break;
                    }
                    sp = after;
                    frames.pop();
                    to
                }
                Ending::Leap | Ending::MayLeap if !is_wary => {
                    let Some(to) = through_register() else { break };
                    to
                }
                _ => break,
            };
            let spot = &mut spots[at as usize];
            put_by.count(at, spot, owner);
            *(if COSTS { &mut *untimed } else { &mut now }) += u64::from(spot.instructions);
            sp = sp.wrapping_add(spot.delta.into());
            if sp.wrapping_sub(spot.dip.into()) < lowest.0 {
                *lowest = (sp.wrapping_sub(spot.dip.into()), at);
            }
            if LOGS && !COSTS {
                interrupts.log.push(at);
            }
            (words, translation) = (rest, stream::block(*word));
            while COSTS
                && spot.ending != Ending::Special
                && let [word, rest @ ..] = words
                && let Some(offset) = Cost::plain(*word)
            {
                if owner != NOBODY {
                    record.costs.add(at, offset);
                }
                if LOGS {
                    interrupts.log.push(at);
                }
                (words, now) = (rest, now + 1);
            }
        }
        (cpu.running, cpu.now, cpu.sp, cpu.translation) = (Running::Spot(at), now, sp, translation);
        words
    }

    /// Takes the words that stay in code on no path, and returns the rest.
    fn repeat_foreign<'a, const COSTS: bool>(&mut self, mut words: &'a [u64]) -> &'a [u64] {
        let (summaries, cpu) = (&self.0.blocks.summaries[..], &mut self.0.cpu);
        let (mut last, mut now, mut sp) = (cpu.translation, cpu.now, cpu.sp);
        if summaries[last as usize].delta == LOUD {
            return words;
        }
        while let [word, rest @ ..] = words {
            match (stream::tag(*word), summaries.get(stream::block(*word) as usize)) {
                (stream::RUN, Some(summary)) if summary.delta != LOUD => {
                    *(if COSTS { &mut cpu.untimed } else { &mut now }) += u64::from(summary.instructions);
                    (last, sp) = (stream::block(*word), sp.wrapping_add(summary.delta.into()));
                }
                _ if COSTS && Cost::plain(*word).is_some() => now += 1,
                _ => break,
            }
            words = rest;
        }
        (cpu.translation, cpu.now, cpu.sp) = (last, now, sp);
        words
    }
}
