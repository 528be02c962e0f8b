//! The threads that are on no CPU. Nothing tells that a thread has ended, so the dead stay until their stack is used
//! again or room is needed.

use super::thread::Thread;
use super::tree::NodeId;
use std::collections::{BTreeMap, BTreeSet};

const MAX_THREADS: usize = 1 << 16;
const MAX_FRAMES: usize = 1 << 20;
/// How many threads are looked at on each side of an address.
const NEIGHBOURS: usize = 2;
/// How many are searched when no address leads to one.
const RECENT: usize = 64;

/// Tells one stay from any other. Later ones are greater.
pub(super) type Ticket = u64;

pub(super) struct Sleeper {
    pub(super) thread: Thread,
    /// The context that it was running in.
    pub(super) node: NodeId,
    /// When it left, and on what path.
    pub(super) since: u64,
    pub(super) blocked_in: NodeId,
    /// It left from within a trap, whose return may take it up again.
    pub(super) is_preempted: bool,
}

impl Sleeper {
    /// The addresses by which it may be looked for.
    fn keys(&self) -> impl Iterator<Item = u64> + use<> {
        let (thread, top) = (&self.thread, self.thread.top());
        let of_trap = thread.traps.last().filter(|_| self.is_preempted).map(|trap| {
            let (handler, interrupted) = (&thread.frames[trap.depth], &thread.frames[trap.depth - 1]);
            [handler.slot, handler.scratch, interrupted.slot]
        });
        [top.slot, top.scratch].into_iter().chain(of_trap.into_iter().flatten()).filter(|&key| key != 0)
    }
}

#[derive(Default)]
pub(super) struct Parked {
    sleepers: BTreeMap<Ticket, Box<Sleeper>>,
    by_address: BTreeSet<(u64, Ticket)>,
    next: Ticket,
    frames: usize,
    pub(super) preempted: usize,
}

impl Parked {
    pub(super) fn park(&mut self, mut sleeper: Sleeper) {
        let slot = sleeper.thread.top().slot;
        let has_slot = |other: &Sleeper| !other.is_preempted && other.thread.top().slot == slot;
        let dead = self.at(slot).find(|(_, other)| !sleeper.is_preempted && has_slot(other)).map(|(ticket, _)| ticket);
        dead.map(|ticket| self.take(ticket));
        // A stack that was once deep would keep its memory.
        let frames = &mut sleeper.thread.frames;
        frames.shrink_to(2 * frames.len() + 32);
        sleeper.thread.traps.shrink_to(2 * sleeper.thread.traps.len() + 4);
        while (self.sleepers.len() >= MAX_THREADS || self.frames > MAX_FRAMES)
            && let Some((&oldest, _)) = self.sleepers.first_key_value()
        {
            self.take(oldest);
        }
        self.next += 1;
        self.by_address.extend(sleeper.keys().map(|key| (key, self.next)));
        self.frames += sleeper.thread.frames.len();
        self.preempted += usize::from(sleeper.is_preempted);
        self.sleepers.insert(self.next, Box::new(sleeper));
    }

    pub(super) fn take(&mut self, ticket: Ticket) -> Sleeper {
        let sleeper = self.sleepers.remove(&ticket).expect("tickets come from this table");
        sleeper.keys().for_each(|key| _ = self.by_address.remove(&(key, ticket)));
        self.frames -= sleeper.thread.frames.len();
        self.preempted -= usize::from(sleeper.is_preempted);
        *sleeper
    }

    /// The latest threads to be put aside under this very address.
    pub(super) fn at(&self, address: u64) -> impl Iterator<Item = (Ticket, &Sleeper)> {
        self.by_address
            .range((address, 0)..=(address, Ticket::MAX))
            .rev()
            .take(NEIGHBOURS)
            .map(|&(_, ticket)| (ticket, self.get(ticket)))
    }

    /// Those under the nearest addresses, and then the latest of all.
    pub(super) fn around(&self, address: u64) -> impl Iterator<Item = (Ticket, &Sleeper)> {
        let below = self.by_address.range(..=(address, Ticket::MAX)).rev().take(NEIGHBOURS);
        let above = self.by_address.range((address, Ticket::MAX)..).take(NEIGHBOURS);
        let recent = self.sleepers.iter().rev().take(RECENT).map(|(&ticket, sleeper)| (ticket, &**sleeper));
        below.chain(above).map(|&(_, ticket)| (ticket, self.get(ticket))).chain(recent)
    }

    pub(super) fn get(&self, ticket: Ticket) -> &Sleeper {
        &self.sleepers[&ticket]
    }
}
