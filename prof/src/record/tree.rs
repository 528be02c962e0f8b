//! A CPU's calling-context tree: a pool of records, found through a hash of the whole path.
//!
//! Recursion is folded. A path is the list of its distinct functions, whose last is the *head*, plus the function that
//! runs. A call of a function already on the path is counted on a record of its own, but its time and children go to
//! the head, or to the head's `Repeat` child for that function. So every function on the stack is an ancestor exactly
//! once, and inclusive times need no guess.

use super::Cpu;
use super::layout::{FRAME_BYTES, NONE, RECORD_BYTES, Record, SITE_FACTOR};
use crate::dump::NodeKind;

/// The end of the pool is kept for roots, so that interrupts stay apart when it is full.
const ROOT_RESERVE: usize = 32;

/// Stands for no function or mark.
pub(super) const NOWHERE: u32 = u32::MAX;

/// Where a path lies in the hash table.
#[derive(Clone, Copy)]
pub(super) struct Key {
    slot: u32,
    value: u64,
}

/// What a record stands for.
#[derive(Clone, Copy)]
pub(super) struct Path {
    pub(super) kind: NodeKind,
    pub(super) parent: u32,
    pub(super) pc: u32,
    pub(super) site: u32,
    pub(super) place: u32,
}

/// SplitMix64's finaliser, made odd.
fn scramble(seed: u64) -> u64 {
    let seed = (seed ^ seed >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let seed = (seed ^ seed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    (seed ^ seed >> 31) | 1
}

impl<'a> Cpu<'a> {
    #[inline(always)]
    pub(super) fn record(&self, id: u32) -> &'a Record {
        self.memory.get(id as usize).unwrap_or(&self.block.stand_ins[0])
    }

    #[inline]
    fn used(&self) -> u32 {
        self.block.records.get().min(self.arena.shape.records as u32)
    }

    #[inline]
    fn id(&self, number: u32) -> u32 {
        self.arena.shape.pool_at as u32 + number * RECORD_BYTES
    }

    /// The root of all threads.
    pub(super) fn top_root(&self) -> u32 {
        self.id(0)
    }

    /// Every record, parents first.
    pub(super) fn records(&self) -> impl Iterator<Item = u32> {
        (0..self.used()).map(|number| self.id(number))
    }

    /// A record's number in the dump, or `None` if `id` is no record.
    #[inline]
    pub(super) fn number_of(&self, id: u32) -> Option<u32> {
        let offset = id.checked_sub(self.top_root())?;
        (offset % RECORD_BYTES == 0 && offset / RECORD_BYTES < self.used()).then_some(offset / RECORD_BYTES)
    }

    #[inline]
    pub(super) fn kind(&self, id: u32) -> NodeKind {
        NodeKind::from_code(self.record(id).kind.get().into()).unwrap_or(NodeKind::Top)
    }

    /// The record that has this one's time and children.
    #[inline]
    pub(super) fn unfolded(&self, id: u32) -> u32 {
        match self.record(id).folded_into.get() {
            NONE => id,
            other => other,
        }
    }

    /// The last distinct function on a record's path.
    pub(super) fn head(&self, id: u32) -> u32 {
        let id = self.unfolded(id);
        if self.kind(id) == NodeKind::Repeat { self.record(id).parent.get() } else { id }
    }

    /// The key that the entry hook computes, from the two return addresses on its stack.
    #[inline]
    pub(super) fn call_key(&self, salt: u64, site: u64, pc: u64) -> Key {
        let hash = site.wrapping_mul(SITE_FACTOR).wrapping_add(pc).wrapping_mul(salt);
        let product = u128::from(hash) * self.arena.shape.slots as u128;
        Key { slot: (product >> 64) as u32, value: product as u64 }
    }

    /// The key of a child that only the slow path looks for.
    pub(super) fn private_key(&self, parent: u32, kind: NodeKind, detail: u32) -> Key {
        self.call_key(self.record(parent).salt.get() | 1, 0, scramble(kind.code() << 32 | u64::from(detail)))
    }

    #[inline]
    pub(super) fn find(&self, key: Key) -> Option<u32> {
        let mut id = self.table().get(key.slot as usize)?.get();
        while id != NONE {
            let record = self.record(id);
            if record.key.get() == key.value {
                return Some(id);
            }
            id = record.next.get();
        }
        None
    }

    /// Finds or makes a root. If even the reserve is used up, that is counted and `Top` serves.
    pub(super) fn root(&self, kind: NodeKind, vector: u32) -> u32 {
        let path = Path { kind, parent: NONE, pc: vector, site: 0, place: NOWHERE };
        self.child(self.private_key(NONE, kind, vector), path).unwrap_or_else(|| {
            self.block.counters.dropped_interrupts.add(1);
            self.top_root()
        })
    }

    /// Finds or makes a record. `None` if the pool is full.
    #[inline(always)]
    pub(super) fn child(&self, key: Key, path: Path) -> Option<u32> {
        if let Some(id) = self.find(key) {
            return Some(id);
        }
        if !self.has_room(path.kind) {
            return None;
        }
        let entered = matches!(path.kind, NodeKind::Call | NodeKind::TailCall | NodeKind::Mark);
        let recursive = entered && self.is_on_path(path.parent, path.place);
        self.insert(key, path, if recursive { self.repeat(self.head(path.parent), path.place)? } else { NONE })
    }

    /// Whether a function or mark was entered on the way to this record.
    #[inline(always)]
    pub(super) fn is_on_path(&self, mut id: u32, place: u32) -> bool {
        while id != NONE {
            let record = self.record(id);
            // The place of code that was found running is a guess, which may not swallow another function's time.
            if record.place.get() == place && self.kind(id) != NodeKind::Found {
                return true;
            }
            id = record.parent.get();
        }
        false
    }

    /// The record for a place that runs again while `head` is the last distinct function.
    pub(super) fn repeat(&self, head: u32, place: u32) -> Option<u32> {
        if self.record(head).place.get() == place {
            return Some(head);
        }
        let pc = self.arena.places.offset(self.arena.places.start(place))?;
        let key = self.private_key(head, NodeKind::Repeat, place);
        self.find(key)
            .or_else(|| self.insert(key, Path { kind: NodeKind::Repeat, parent: head, pc, site: 0, place }, NONE))
    }

    #[inline(always)]
    fn has_room(&self, kind: NodeKind) -> bool {
        self.used() as usize + if kind.is_root() { 0 } else { ROOT_RESERVE } < self.arena.shape.records
    }

    #[inline(always)]
    fn insert(&self, key: Key, path: Path, folded_into: u32) -> Option<u32> {
        if !self.has_room(path.kind) {
            return None;
        }
        let number = self.block.records.add(1);
        if number as usize >= self.arena.shape.records {
            return None;
        }
        let (id, record) = (self.id(number), self.record(self.id(number)));
        let salt = if folded_into == NONE { scramble(key.value) } else { self.record(folded_into).salt.get() };
        record.key.set(key.value);
        record.salt.set(salt);
        record.jump_salt.set(scramble(salt));
        record.next.set(NONE);
        record.step.set(if path.kind == NodeKind::TailCall { 0 } else { FRAME_BYTES });
        record.parent.set(path.parent);
        record.folded_into.set(folded_into);
        record.pc.set(path.pc);
        record.site.set(path.site);
        record.probes.set(0);
        record.slot.set(key.slot);
        record.place.set(path.place);
        record.kind.set(path.kind.code() as u32);
        let mut link = self.table().get(key.slot as usize)?;
        while let Err(other) = link.claim(id) {
            record.probes.set(record.probes.get() + 1);
            link = &self.record(other).next;
        }
        Some(id)
    }

    /// This CPU's record for a path in another's tree, made if need be.
    pub(super) fn adopt(&self, from: &Cpu<'_>, id: u32) -> Option<u32> {
        let key = |id| Key { slot: from.record(id).slot.get(), value: from.record(id).key.get() };
        let here = |id| if id == NONE { Some(NONE) } else { self.find(key(id)) };
        let mut next = id;
        loop {
            if let Some(found) = here(id) {
                return Some(found);
            }
            let record = from.record(next);
            next = match (here(record.parent.get()), here(record.folded_into.get())) {
                (None, _) => record.parent.get(),
                (_, None) => record.folded_into.get(),
                (Some(parent), Some(folded_into)) => {
                    let (pc, site, place) = (record.pc.get(), record.site.get(), record.place.get());
                    self.insert(key(next), Path { kind: from.kind(next), parent, pc, site, place }, folded_into)?;
                    id
                }
            };
        }
    }
}
