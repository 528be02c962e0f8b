//! The counts. A *spot* is one block on one call path, and remembers the spots that came after it, so that most
//! blocks cost a comparison and an addition.

use super::blocks::{Block, BlockId};
use super::tree::{NodeId, TOP};
use crate::stream::isa::Flow;
use hashbrown::{DefaultHashBuilder, HashMap, HashTable};
use std::hash::BuildHasher;

/// A spot's place in [`Spots`].
pub(super) type SpotId = u32;
/// A spot that nothing follows.
pub(super) const NOWHERE: SpotId = 0;

/// The owner of what runs while recording is halted.
pub(super) const NOBODY: u8 = u8::MAX;

/// No translation has this block, not even one that is yet to be judged.
const NO_EDGE: Edge = Edge { block: BlockId::MAX - 1, spot: NOWHERE };
const IS_ENTRY: u32 = 1 << 31;

/// What the fast loop does when a spot ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Ending {
    /// Takes either edge.
    Plain,
    /// Opens a frame, and takes the first edge. The second is for the return.
    Call,
    /// Closes a frame, and takes the caller's second edge.
    Return,
    /// Leaves it to the rules.
    Special,
}

#[derive(Clone, Copy)]
pub(super) struct Edge {
    pub(super) block: BlockId,
    pub(super) spot: SpotId,
}

/// Which of a spot's edges a step may be remembered in.
#[derive(Clone, Copy)]
pub(super) enum Way {
    Onward,
    IntoCall,
    AfterCall,
}

#[derive(Clone, Copy)]
#[repr(align(32))]
pub(super) struct Spot {
    pub(super) edges: [Edge; 2],
    /// Runs on the CPU `owner` that are not yet put by.
    pub(super) count: u32,
    /// For a function's entry, the node that was entered. Otherwise the context.
    pub(super) node: NodeId,
    block: u32,
    pub(super) instructions: u16,
    pub(super) owner: u8,
    pub(super) ending: Ending,
}

impl Spot {
    pub(super) fn block(&self) -> BlockId {
        self.block & !IS_ENTRY
    }

    /// Whether each run is a call of its node.
    pub(super) fn is_entry(&self) -> bool {
        self.block & IS_ENTRY != 0
    }

    fn key(&self) -> u64 {
        u64::from(self.node) << 32 | u64::from(self.block)
    }
}

/// Counts that were moved out of their spots, by spot and CPU.
#[derive(Default)]
pub(super) struct PutBy(HashMap<(SpotId, u8), u64>);

impl PutBy {
    /// Counts a run of a spot.
    #[inline(always)]
    pub(super) fn count(&mut self, id: SpotId, spot: &mut Spot, owner: u8) {
        if spot.owner != owner || spot.count == u32::MAX {
            self.hand_over(id, spot, owner);
        }
        spot.count += 1;
    }

    #[cold]
    fn hand_over(&mut self, id: SpotId, spot: &mut Spot, owner: u8) {
        if spot.owner != NOBODY && spot.count != 0 {
            *self.0.entry((id, spot.owner)).or_default() += u64::from(spot.count);
        }
        (spot.owner, spot.count) = (owner, 0);
    }
}

pub(super) struct Spots {
    pub(super) all: Vec<Spot>,
    pub(super) put_by: PutBy,
    index: HashTable<SpotId>,
    hasher: DefaultHashBuilder,
}

impl std::ops::Index<SpotId> for Spots {
    type Output = Spot;

    fn index(&self, id: SpotId) -> &Spot {
        &self.all[id as usize]
    }
}

const BLANK: Spot = Spot {
    edges: [NO_EDGE; 2],
    count: 0,
    node: TOP,
    block: 0,
    instructions: 0,
    owner: NOBODY,
    ending: Ending::Special,
};

impl Spots {
    pub(super) fn new() -> Self {
        Self { all: vec![BLANK], put_by: PutBy::default(), index: HashTable::new(), hasher: Default::default() }
    }

    pub(super) fn find(&self, node: NodeId, block: BlockId, is_entry: bool) -> Option<SpotId> {
        let key = Spot { node, block: if is_entry { block | IS_ENTRY } else { block }, ..BLANK }.key();
        self.index.find(self.hasher.hash_one(key), |&id| self[id].key() == key).copied()
    }

    pub(super) fn insert(&mut self, node: NodeId, id: BlockId, block: &Block, is_entry: bool) -> SpotId {
        let ending = match block.shape.flow {
            _ if block.shape.changes_stack || block.rest.is_some() || !block.masks.is_empty() => Ending::Special,
            Flow::Halt | Flow::TrapReturn => Ending::Special,
            Flow::Call(_) if !block.hops => Ending::Call,
            Flow::Return => Ending::Return,
            _ => Ending::Plain,
        };
        let instructions = block.lengths.len() as u16;
        self.all.push(Spot { node, block: if is_entry { id | IS_ENTRY } else { id }, instructions, ending, ..BLANK });
        let (id, hash) =
            (self.all.len() as SpotId - 1, |&id: &SpotId| self.hasher.hash_one(self.all[id as usize].key()));
        self.index.insert_unique(hash(&id), id, hash);
        id
    }

    pub(super) fn count(&mut self, id: SpotId, owner: u8) {
        self.put_by.count(id, &mut self.all[id as usize], owner);
    }

    /// Takes back the run that was just counted.
    pub(super) fn uncount(&mut self, id: SpotId) {
        self.all[id as usize].count -= 1;
    }

    pub(super) fn link(&mut self, from: SpotId, way: Way, to: SpotId) {
        let edge = Edge { block: self[to].block(), spot: to };
        let edges = &mut self.all[from as usize].edges;
        match way {
            Way::Onward => *edges = [edge, edges[0]],
            Way::IntoCall => edges[0] = edge,
            Way::AfterCall => edges[1] = edge,
        }
    }

    /// Has every step go by the rules again, for when they have changed.
    pub(super) fn unlink(&mut self) {
        self.all.iter_mut().for_each(|spot| spot.edges = [NO_EDGE; 2]);
    }

    pub(super) fn clear_counts(&mut self) {
        self.all.iter_mut().for_each(|spot| spot.count = 0);
        self.put_by = PutBy::default();
    }

    /// One CPU's counts. A spot may come twice.
    pub(super) fn counts(&self, cpu: u8) -> impl Iterator<Item = (&Spot, u64)> {
        let live = self.all.iter().filter(move |spot| spot.owner == cpu && spot.count != 0);
        let put_by = self.put_by.0.iter().filter(|((_, owner), _)| *owner == cpu);
        let mut put_by: Vec<_> = put_by.map(|(&(id, _), &count)| (id, count)).collect();
        // Runs that repeat give files that repeat.
        put_by.sort_unstable();
        live.map(|spot| (spot, spot.count.into())).chain(put_by.into_iter().map(|(id, count)| (&self[id], count)))
    }
}
