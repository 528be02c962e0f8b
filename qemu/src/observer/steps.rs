//! A step from one block to the next that the fast loop cannot repeat: ends the one, asks the rules what the step
//! was, and begins the other.

use super::{Error, Observer};
use crate::code::{BlockId, MAIN, MAX_BLOCKS, Motion, NO_BLOCK, OUTSIDE, Target, is_foreign};
use crate::count::{Counted, Cpu, Ending, NOWHERE, NodeId, Outcome, Place, Running, Spot, SpotId};
use crate::follow::{Exit, Move, Step, Transition, Trap};
use crate::isa::{Entry, Flow, Stack, USER};
use crate::stream::{self, Cost};
use guprof::dump::NodeKind;

/// The most calls that one thread can have open.
pub(super) const MAX_FRAMES: usize = 1 << 17;
/// The most transitions that one step can take, as when traps have ended within one another.
const MAX_TRANSITIONS: usize = 16;

/// What the registers have told of a step, beside what the instructions did.
struct Evidence {
    entry: Option<Entry>,
    /// The stack pointer at the end of the last block, which a trap may have left behind.
    below: Option<i64>,
    interrupts_are_on: Option<bool>,
    is_disturbed: bool,
}

impl Observer {
    /// The translation of this number starts on the present CPU.
    pub(super) fn step(&mut self, number: u32) -> Result<(), Error> {
        if self.0.blocks.len() > MAX_BLOCKS {
            return Err(Error::TooMuchCode);
        }
        self.end_block(0);
        let target = self.0.blocks.target(number).ok_or(Error::Damaged)?;
        let (cpu, blocks) = (&self.0.cpu, &self.0.blocks);
        let is_plain = cpu.is_revocable && cpu.facts.entry.is_none() && cpu.stack.exit.shape.flow == Flow::Next;
        if is_plain && cpu.stack.exit.is_retried_by(&target, blocks) {
            // QEMU gave the instruction up and starts it again, as when it writes to code.
            let retried = cpu.stack.exit;
            self.take_back(1);
            self.0.cpu.stack.exit.shape = retried.shape;
        }
        self.0.settle();
        self.0.settle_depth();
        self.0.wake();
        let stack = &mut self.0.cpu.stack;
        if stack.frames.len() >= MAX_FRAMES {
            stack.forget_callers(MAX_FRAMES / 2);
            (stack.frames[0].note.marked_caller, stack.note.timed) = (NOWHERE, Vec::new());
            self.0.cpu.record.totals.losses.too_deep += u64::from(self.0.is_recording);
        }
        self.settle_ending(&target);
        let (evidence, exit, caller) = (self.take_facts(), self.0.cpu.stack.exit, self.0.cpu.stack.top().note.caller());
        let (entered, only) = self.follow(&target, &evidence);

        let counter = &mut self.0;
        let is_main = counter.blocks.library.image_of(target.shape.function) == Some(MAIN);
        if is_main {
            counter.cpu.has_started = true;
            counter.blocks.note_kernel(Some(target.shape.privilege));
        } else if target.shape.function == OUTSIDE {
            counter.doubts.unknown_code.get_or_insert(target.run_time_pc());
        }
        counter.cpu.translation = number;
        if !counter.cpu.stack.exit.is_on_path() {
            if target.shape.privilege == USER || counter.cpu.stack.top_trap().is_none() && counter.cpu.has_started {
                counter.set_interrupts(true, 0);
            }
            let summary = counter.blocks.summaries[number as usize];
            counter.cpu.running = Running::Foreign;
            counter.pass(summary.instructions.into());
            let delta = counter.blocks.first(number).map_or(0, |(block, _)| block.motion().delta);
            counter.cpu.sp = counter.cpu.sp.wrapping_add(delta.into());
            return Ok(());
        }
        // A kernel starts with interrupts off.
        let are_on = evidence.interrupts_are_on.or(counter.cpu.interrupts.are_on).unwrap_or(false);
        counter.set_interrupts(are_on, 0);
        let block = counter.blocks.block_of(&target);
        let spot = self.begin_block(block, entered);
        only.into_iter().for_each(|what| self.remember(what, &exit, caller, &target, spot));
        Ok(())
    }

    /// Says what the last instruction did, where its bytes leave that open.
    fn settle_ending(&mut self, target: &Target) {
        let (blocks, Cpu { stack, facts, sp, .. }) = (&self.0.blocks, &mut self.0.cpu);
        let exit = &mut stack.exit;
        let next = exit.shape.end.wrapping_add(exit.bias);
        if facts.left_trap.is_some() {
            (exit.shape.flow, exit.shape.skips) = (Flow::TrapReturn, None);
        } else if let Some(freed) = exit.shape.skips
            && (exit.means(exit.shape.end, target, blocks) || facts.entry.is_some_and(|entry| entry.from == Some(next)))
        {
            (exit.shape.flow, *sp) = (Flow::Next, sp.wrapping_sub(freed.into()));
        }
        // A handler may come to its own first instruction again, with the registers as they were. So may other code.
        let is_led = facts.entry.is_some() && exit.leads_to(target, blocks) == Some(true);
        let open = stack.traps.iter().rev().nth(facts.left_trap.is_some().into()).filter(|trap| !trap.is_signal);
        facts.entry.take_if(|entry| {
            let is_its = |trap: &Trap<_>| (trap.from, trap.sp) == (entry.from, entry.below.map(|below| below as i64));
            is_led || entry.stacked > 0 && open.is_some_and(is_its)
        });
        if let (Some(stored @ 1..), Some(&Trap { sp: Some(sp), exit, .. })) = (facts.left_trap, stack.traps.last()) {
            let outer = stack.traps.len() - 1;
            self.0.note_stacked(sp, stored, &exit, outer);
        }
    }

    /// Brings the CPU up to what the plugin has told.
    fn take_facts(&mut self) -> Evidence {
        let counter = &mut self.0;
        let cpu = &mut counter.cpu;
        let (facts, hidden, exit) = (std::mem::take(&mut cpu.facts), cpu.hidden.take(), cpu.stack.exit);
        if hidden == Some(Stack::Restored) {
            cpu.sp = cpu.stack.top().sp;
        }
        let is_unread = std::mem::take(&mut cpu.interrupts.is_unread);
        let is_tracked = exit.is_on_path() && matches!(hidden, None | Some(Stack::Restored));
        let has_fallen = !is_unread && cpu.interrupts.are_on == Some(true) && facts.interrupts_are_on == Some(false);
        let is_disturbed = has_fallen || is_tracked && facts.sp.is_some_and(|sp| sp != cpu.sp);
        let trap =
            facts.entry.filter(|entry| !entry.is_doubtful || is_disturbed || exit.shape.flow == Flow::TrapReturn);
        let told = facts.entry.and_then(|entry| entry.below).map(|below| below as i64);
        let after = if trap.is_some() { told } else { facts.sp };
        let (before, is_returning) = (cpu.sp, exit.shape.flow == Flow::TrapReturn);
        (cpu.sp, cpu.space) = (facts.sp.unwrap_or(before), facts.space.unwrap_or(cpu.space));
        cpu.stack.pending.left = if is_tracked { Some(before) } else { after };
        if let Some(detour) = facts.detour.filter(|_| exit.is_on_path() && is_returning) {
            cpu.stack.switch(before, detour, cpu.stack.note.segments.floor(detour).is_some());
        }
        if let Some(after) = after.filter(|&after| exit.is_on_path() && after != before && !is_returning) {
            if hidden == Some(Stack::Switched) {
                cpu.stack.switch(before, after, cpu.stack.note.segments.floor(after).is_some());
                cpu.stack.top_mut().note.watch();
            }
            let pushed = if matches!(exit.shape.flow, Flow::Call(_)) { exit.shape.link_bytes.into() } else { 0 };
            counter.move_to_stack(after.wrapping_add(pushed), hidden != Some(Stack::Switched));
        }
        // An interrupt shows that they were on, and has turned them off again.
        let masking = trap.filter(|entry| !entry.keeps_mask);
        let left = masking.map_or(facts.interrupts_are_on, |entry| (!entry.is_synchronous).then_some(true));
        if let Some(are_on) = left.filter(|&are_on| is_unread || is_returning && are_on && exit.is_on_path()) {
            let pc = if is_unread { counter.blocks.library.word(exit.shape.function, exit.shape.last) } else { 0 };
            counter.set_interrupts(are_on, pc);
        }
        let below = told.or((is_tracked && !is_returning).then_some(before));
        Evidence { entry: facts.entry, below, interrupts_are_on: facts.interrupts_are_on, is_disturbed }
    }

    /// Decides a step and carries it out. Returns the node that it calls, and its move if it was one and certain.
    fn follow(&mut self, target: &Target, evidence: &Evidence) -> (Option<NodeId>, Option<Move>) {
        let (counter, mut is_resumed, mut entry) = (&mut self.0, false, evidence.entry);
        for round in 0.. {
            if target.shape.has_crossed
                && let Some(left) = counter.cpu.stack.before_crossing(target)
            {
                counter.cpu.sp = left;
                counter.move_to_stack(left, false);
            }
            let (cpu, blocks) = (&counter.cpu, &counter.blocks);
            let (stack, exit) = (&cpu.stack, cpu.stack.exit);
            let returns = exit.shape.flow == Flow::TrapReturn;
            let step = Step {
                blocks,
                history: &counter.history,
                stack,
                target,
                sp: cpu.sp,
                space: cpu.space,
                entry,
                is_disturbed: evidence.is_disturbed || is_resumed,
                is_resumed,
                has_started: cpu.has_started,
                floor: stack.traps.last().filter(|_| returns).and_then(|trap| stack.note.segments.floor(trap.sp?)),
            };
            let transition = match round {
                ..MAX_TRANSITIONS => step.decide(),
                _ => Transition { what: Move::Lose, rule: "too many traps end at once", is_certain: false },
            };
            if let (Flow::Branch(_), Move::Jump, true) = (exit.shape.flow, transition.what, counter.is_recording) {
                let is_taken = !exit.means(exit.shape.end, target, blocks);
                counter.branches.entry(exit.block).or_default()[if is_taken { 1 } else { 2 }] += 1;
            }
            if returns && matches!(transition.what, Move::Resume { .. }) {
                // The step has found its frame, so what looked like a trap's was the thread's own data.
                entry = entry.filter(|entry| !entry.is_doubtful);
            }
            // Where one trap follows another, the stack pointer is the next handler's.
            let (sp, is_chain) = (counter.cpu.sp, matches!(transition.what, Move::Chain { .. } | Move::HandOver(_)));
            counter.cpu.sp = evidence.below.filter(|_| is_chain).unwrap_or(sp);
            let outcome = counter.apply(transition, target, entry, evidence.below);
            counter.cpu.sp = sp;
            match outcome {
                Outcome::Again(was_trapped) => is_resumed = was_trapped,
                Outcome::Runs(mut entered) => {
                    let is_elsewhere = counter.tree[counter.cpu.node()].function != target.shape.function;
                    let is_on_path = counter.cpu.stack.exit.is_on_path();
                    if !is_on_path && !target.is_foreign() {
                        is_resumed = true;
                        continue;
                    } else if is_on_path
                        && is_elsewhere
                        && let Outcome::Runs(node) = counter.jump(target)
                    {
                        // A call was the last instruction of its function, so it returns into the next.
                        entered = node;
                    }
                    return (entered, (round == 0 && transition.is_certain).then_some(transition.what));
                }
            }
        }
        unreachable!("a thread's start ends the step")
    }

    /// Has the fast loop take this step from now on, if it will mean the same each time.
    fn remember(&mut self, what: Move, exit: &Exit<Counted>, caller: SpotId, target: &Target, to: SpotId) {
        let (counter, from) = (&mut self.0, exit.place.spot);
        let is_taken = || {
            matches!(exit.shape.flow, Flow::Branch(_) | Flow::Repeat)
                && !exit.means(exit.shape.end, target, &counter.blocks)
        };
        let (from, edge) = match (what, counter.spots[from].ending) {
            (Move::Jump | Move::Hop, Ending::Plain) => (from, usize::from(is_taken())),
            // A return would take that edge too, and no trace would show it.
            (Move::Jump, Ending::MayCall) if counter.is_tracing() => return,
            (Move::Jump, Ending::MayLeap | Ending::MayCall | Ending::MayReturn) if exit.shape.flow == Flow::Next => {
                (from, 1)
            }
            (Move::Jump, Ending::Leap | Ending::MayLeap | Ending::Return) if !counter.cpu.stack.is_wary() => (from, 0),
            (Move::Call, Ending::Call | Ending::MayCall) => (from, 0),
            (Move::Return, _) if counter.spots[caller].ending != Ending::Plain => (caller, 1),
            _ => return,
        };
        let is_entry = counter.spots[to].is_entry();
        let is_silent =
            matches!(what, Move::Jump | Move::Hop) && counter.context(from) == counter.cpu.node() && !is_entry;
        let is_awaited = is_entry && counter.is_awaited(target.shape.function) || target.starts_image;
        if from != NOWHERE && !is_awaited && (is_silent || !counter.is_tracing()) {
            counter.spots.link(from, edge, to);
            let stays =
                !is_entry && counter.blocks[counter.spots[from].block()].shape.function == target.shape.function;
            if (stays || what == Move::Call) && !target.is_foreign() && !is_foreign(exit.shape.function) {
                counter.spots.set_precedent(from, edge, counter.spots[to].block());
            }
        }
    }

    /// Gives the running spot, or its caller, the edge that the rules have given to its block on another path. Returns
    /// false if there is none to give.
    pub(super) fn follow_precedent(&mut self, word: u64) -> bool {
        let counter = &mut self.0;
        let block = counter.blocks.summaries.get(stream::block(word) as usize).map(|summary| summary.block);
        let block = block.filter(|&block| block != NO_BLOCK && stream::tag(word) == stream::RUN);
        let (Running::Spot(at), Some(block)) = (counter.cpu.running, block) else { return false };
        let edges = [(at, 0), (at, 1), (counter.cpu.stack.top().note.marked_caller, 1)];
        let Some((from, edge)) = edges.into_iter().find(|&(from, edge)| counter.spots.lacks_link(from, edge, block))
        else {
            return false;
        };
        let (spot, mut node) = (counter.spots[from], counter.context(from));
        let is_call = edge == 0 && matches!(spot.ending, Ending::Call | Ending::MayCall);
        if is_call {
            let (call, callee) = (&counter.blocks[spot.block()].shape, counter.blocks[block].shape.function);
            let site = counter.blocks.library.word(call.function, call.end);
            node = counter.tree.child(node, NodeKind::Call, site, callee);
        }
        let to = counter.spot(node, block, is_call);
        counter.spots.link(from, edge, to);
        true
    }

    fn begin_block(&mut self, block: BlockId, entered: Option<NodeId>) -> SpotId {
        let counter = &mut self.0;
        let spot = counter.spot(entered.unwrap_or(counter.cpu.node()), block, entered.is_some());
        self.count_run(spot);
        self.0.cpu.running = Running::Spot(spot);
        spot
    }

    /// Does for one run of a spot what the fast loop does.
    fn count_run(&mut self, id: SpotId) {
        let counter = &mut self.0;
        counter.spots.count(id, counter.owner());
        counter.pass(counter.spots[id].instructions.into());
        let logs = counter.is_recording && counter.counts_instructions();
        let (spot, cpu) = (&counter.spots[id], &mut counter.cpu);
        cpu.sp = cpu.sp.wrapping_add(spot.delta.into());
        cpu.lowest = cpu.lowest.min((cpu.sp.wrapping_sub(spot.dip.into()), id));
        if logs && cpu.interrupts.span.is_some() {
            cpu.interrupts.log.push(id);
        }
    }

    /// Takes the running block to be whole, before something that its count may not reach back across.
    pub(super) fn interrupt_block(&mut self) {
        self.end_block(0);
        self.0.cpu.is_revocable = false;
        self.0.settle();
    }

    /// Ends the running block, of which so many instructions never began.
    pub(super) fn end_block(&mut self, unbegun: usize) {
        loop {
            match std::mem::replace(&mut self.0.cpu.running, Running::Nothing) {
                Running::Nothing if unbegun == 0 || self.0.cpu.is_halted => return,
                Running::Nothing => break self.cut_late(unbegun),
                Running::Foreign => break self.end_foreign(unbegun),
                Running::Spot(spot) if self.end_spot(spot, unbegun) => break,
                Running::Spot(_) => {}
            }
        }
        if self.0.cpu.stack.exit.shape.flow == Flow::Halt {
            self.0.begin_idle();
        }
    }

    /// Ends the running block early. One that has been cut so and gone on before is left to the fast loop, as QEMU 7.2
    /// cuts each that comes to a page's end within an instruction.
    pub(super) fn cut(&mut self, unbegun: usize) {
        let was_running = matches!(self.0.cpu.running, Running::Spot(_));
        self.end_block(unbegun);
        let exit = &self.0.cpu.stack.exit;
        let Spot { ending, edges: [next, _], .. } = self.0.spots[exit.place.spot];
        if was_running && exit.shape.is_cut && ending == Ending::Plain && next != NOWHERE {
            self.0.cpu.running = Running::Spot(exit.place.spot);
        }
    }

    /// Takes the cost that these words start with, and tells how many they were.
    pub(super) fn take_cost(&mut self, words: &[u64]) -> Option<usize> {
        let (Cost { offset, device }, name) = Cost::read(words).filter(|_| !self.0.counts_instructions())?;
        if !name.is_empty() {
            let bytes: Vec<_> = name.iter().flat_map(|word| word.to_le_bytes()).filter(|&byte| byte != 0).collect();
            self.0.devices.insert(device, String::from_utf8_lossy(&bytes).into());
        }
        let pc = self.0.blocks.first(self.0.cpu.translation)?.0.shape.pc.wrapping_add(offset.into());
        // The instruction may lie in a later function of the translation.
        while let Running::Spot(spot) = self.0.cpu.running
            && let block = &self.0.blocks[self.0.spots[spot].block()]
            && block.rest.is_some()
            && pc >= block.shape.end
        {
            self.0.cpu.running = Running::Nothing;
            self.end_spot(spot, 0);
        }
        self.0.add_cost(pc, device);
        Some(1 + name.len())
    }

    /// Returns false if the translation goes on in another function, whose block is then running.
    fn end_spot(&mut self, spot: SpotId, unbegun: usize) -> bool {
        let counter = &mut self.0;
        let (block, node) = (counter.spots[spot].block(), counter.context(spot));
        let (shape, rest) = (counter.blocks[block].shape, counter.blocks[block].rest);
        let bias = counter.blocks.first(counter.cpu.translation).map_or(0, |(_, bias)| bias);
        counter.cpu.stack.exit = Exit { shape, bias, block, place: Place { spot, node } };
        counter.cpu.is_revocable = true;
        let later = rest.map_or(0, |(_, instructions)| usize::from(instructions));
        if unbegun > later {
            self.take_back(unbegun - later);
        }
        let counter = &mut self.0;
        let Exit { block, shape, place, .. } = counter.cpu.stack.exit;
        if matches!(shape.flow, Flow::Branch(_)) && counter.is_recording {
            counter.branches.entry(block).or_default()[0] += 1;
        }
        let ended = counter.spots[place.spot];
        if matches!(ended.ending, Ending::Special | Ending::Restore) {
            // A spot has no room for a large frame.
            let (Motion { delta, dip, then }, cpu) = (counter.blocks[block].motion(), &mut counter.cpu);
            cpu.sp = cpu.sp.wrapping_add(i64::from(delta) - i64::from(ended.delta));
            cpu.lowest = cpu.lowest.min((cpu.sp.wrapping_sub(dip.into()), place.spot));
            cpu.hidden = cpu.hidden.filter(|&earlier| earlier == Stack::Switched).or(then).or(cpu.hidden);
            counter.apply_masks(block);
        }
        counter.cpu.block_costs.clear();
        let Some((next, _)) = rest.filter(|_| unbegun < later) else { return true };
        let target = counter.blocks.target_of(counter.cpu.translation, &counter.blocks[next].shape, bias);
        let entered = if let Outcome::Runs(entered) = counter.jump(&Target { starts_image: false, ..target }) {
            entered
        } else {
            None
        };
        self.begin_block(next, entered);
        false
    }

    fn end_foreign(&mut self, unbegun: usize) {
        let counter = &mut self.0;
        let Some((block, bias)) = counter.blocks.first(counter.cpu.translation) else { return };
        let (cpu, unbegun) = (&mut counter.cpu, unbegun.min(block.parts.len()));
        let shape = if unbegun == 0 { block.shape } else { block.shortened(block.parts.len() - unbegun).shape };
        cpu.stack.exit = Exit { shape, bias, block: NO_BLOCK, ..cpu.stack.exit };
        cpu.is_revocable = false;
        counter.pass(-(unbegun as i64));
    }

    /// Notes that the last block stopped early, where its count no longer changes.
    fn cut_late(&mut self, unbegun: usize) {
        let (blocks, cpu) = (&self.0.blocks, &mut self.0.cpu);
        let exit = &mut cpu.stack.exit;
        let block =
            if exit.is_on_path() { Some(&blocks[exit.block]) } else { blocks.first(cpu.translation).map(|it| it.0) };
        exit.shape = block.map_or(exit.shape, |block| block.shortened(block.parts.len().saturating_sub(unbegun)).shape);
        cpu.is_revocable = false;
    }

    /// Counts the last block without its last instructions.
    fn take_back(&mut self, instructions: usize) {
        let counter = &mut self.0;
        let id = counter.cpu.stack.exit.place.spot;
        let whole = counter.spots[id];
        let block = counter.blocks.shorten(whole.block(), usize::from(whole.instructions).saturating_sub(instructions));
        let spot = counter.spot(whole.node, block, whole.is_entry());
        counter.spots.uncount(id, counter.owner());
        counter.pass(-i64::from(whole.instructions));
        let (was_logged, cpu) = (counter.counts_instructions(), &mut counter.cpu);
        cpu.interrupts.log.pop_if(|last| was_logged && *last == id);
        cpu.sp = cpu.sp.wrapping_sub(whole.delta.into());
        let exit = &mut cpu.stack.exit;
        (exit.place.spot, exit.block, exit.shape) = (spot, block, counter.blocks[block].shape);
        self.count_run(spot);
    }
}
