//! The stacks that are on no CPU. Nothing tells that a thread has ended, so the dead stay until their stack is used
//! again or room is needed.

use super::{NEAR, Notes, Stack};
use std::collections::{BTreeMap, BTreeSet};

const MAX_STACKS: usize = 1 << 16;
const MAX_FRAMES: usize = 1 << 20;
/// How many of a stack's innermost frames and traps it can be looked up by.
const KEYED: usize = 6;
/// How many keys are looked at on each side of an address.
const NEIGHBOURS: usize = 6;

/// Tells one stay from any other. Later ones are greater.
pub(crate) type Ticket = u64;

/// A stack pointer, and its address space if that is a user's.
type Key = (i64, u64);

struct Sleeper<N: Notes> {
    stack: Stack<N>,
    keys: Vec<Key>,
}

pub(crate) struct Parked<N: Notes> {
    sleepers: BTreeMap<Ticket, Box<Sleeper<N>>>,
    by_key: BTreeSet<(Key, Ticket)>,
    next: Ticket,
    frames: usize,
    /// Some were dropped for lack of room.
    pub has_forgotten: bool,
}

/// One for each stretch of a stack in which it may go on.
fn keys<N: Notes>(stack: &Stack<N>) -> Vec<Key> {
    let mut keys: Vec<Key> = stack.departure().map(|departure| (departure.sp, 0)).into_iter().collect();
    for trap in stack.traps.iter().rev().take(KEYED) {
        keys.extend(trap.sp.map(|sp| (sp, if trap.exit.shape.privilege == crate::isa::USER { trap.space } else { 0 })));
    }
    let calls = stack.frames.iter().rev().filter(|frame| frame.call != crate::code::NO_BLOCK);
    let mut below = None;
    for frame in calls.take(KEYED) {
        // A frame just above the last is found from that one's key.
        if below.replace(frame.sp).is_none_or(|below: i64| frame.sp.wrapping_sub(below) as u64 > 2 * NEAR) {
            keys.push((frame.sp, 0));
        }
    }
    keys
}

impl<N: Notes> Parked<N> {
    pub fn new() -> Self {
        Self { sleepers: BTreeMap::new(), by_key: BTreeSet::new(), next: 0, frames: 0, has_forgotten: false }
    }

    pub fn park(&mut self, mut stack: Stack<N>) {
        let keys = keys(&stack);
        let Some(&first) = keys.first() else { return };
        let is_twin =
            |ticket: &Ticket| self.sleepers[ticket].keys == keys && self.get(*ticket).exit.block == stack.exit.block;
        // No two threads can stand at one place on one stack, unless that is in address spaces that are not known.
        let dead = self.at(first).find(is_twin);
        if let Some(dead) = dead {
            self.take(dead);
        }
        // A stack that was once deep would keep its memory.
        stack.frames.shrink_to(2 * stack.frames.len() + 32);
        stack.traps.shrink_to(2 * stack.traps.len() + 4);
        while (self.sleepers.len() >= MAX_STACKS || self.frames > MAX_FRAMES)
            && let Some((&oldest, _)) = self.sleepers.first_key_value()
        {
            self.take(oldest);
            self.has_forgotten = true;
        }
        self.next += 1;
        self.by_key.extend(keys.iter().map(|&key| (key, self.next)));
        self.frames += stack.frames.len();
        self.sleepers.insert(self.next, Box::new(Sleeper { stack, keys }));
    }

    pub fn take(&mut self, ticket: Ticket) -> Stack<N> {
        let Sleeper { stack, keys } = *self.sleepers.remove(&ticket).expect("tickets come from this table");
        keys.into_iter().for_each(|key| _ = self.by_key.remove(&(key, ticket)));
        self.frames -= stack.frames.len();
        stack
    }

    /// Forgets the threads that had the stack on which a new one starts.
    pub fn bury(&mut self, base: i64) {
        let dead = self.around(base, 0).filter(|(_, stack)| stack.base.abs_diff(base) <= NEAR / 2);
        dead.map(|(ticket, _)| ticket).collect::<BTreeSet<_>>().into_iter().for_each(|ticket| _ = self.take(ticket));
    }

    fn at(&self, key: Key) -> impl Iterator<Item = Ticket> {
        self.by_key.range((key, 0)..=(key, Ticket::MAX)).rev().take(NEIGHBOURS).map(|&(_, ticket)| ticket)
    }

    /// Those that may go on with this stack pointer. Some come twice.
    pub fn around(&self, sp: i64, space: u64) -> impl Iterator<Item = (Ticket, &Stack<N>)> {
        let here = ((sp, u64::MAX), Ticket::MAX);
        let below = self.by_key.range(..=here).rev().take(NEIGHBOURS);
        let near = below.chain(self.by_key.range(here..).take(NEIGHBOURS / 2)).map(|&(_, ticket)| ticket);
        self.at((sp, space)).chain(near).map(|ticket| (ticket, self.get(ticket)))
    }

    /// The latest first.
    pub fn all(&self) -> impl Iterator<Item = (Ticket, &Stack<N>)> {
        self.sleepers.iter().rev().map(|(&ticket, sleeper)| (ticket, &sleeper.stack))
    }

    pub fn get(&self, ticket: Ticket) -> &Stack<N> {
        &self.sleepers[&ticket].stack
    }
}
