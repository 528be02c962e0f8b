//! The counts. A *spot* is one block on one call path, and remembers the spots that came after it, so that most
//! blocks cost a comparison and an addition.

use super::tree::{NodeId, TOP, hash_beside, index_last};
use crate::code::{Block, BlockId, Blocks, NO_BLOCK};
use crate::isa::{Flow, Stack};
use hashbrown::{HashMap, HashTable};

/// A spot's place in [`Spots`].
pub(crate) type SpotId = u32;
/// A spot that nothing follows.
pub(crate) const NOWHERE: SpotId = 0;

/// The owner of what runs while recording is halted.
pub(crate) const NOBODY: u8 = u8::MAX;

const IS_ENTRY: u32 = 1 << 31;
const SPARE_EDGES: usize = 1 << 15;

/// What the fast loop does when a spot ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ending {
    /// Takes the first edge, or the second for a branch that is taken.
    Plain,
    /// Takes the first edge, or a spare one.
    Leap,
    /// Likewise, and opens a frame. The second edge is for the return.
    Call,
    /// Closes a frame, and takes the caller's second edge. If the frame's own return is still to come, it is a `Leap`.
    Return,
    /// Likewise, having freed the frame through the frame pointer.
    Restore,
    /// Each takes the second edge if its last instruction was passed over, and is else a `Leap`, a `Call` or a `Return`.
    MayLeap,
    MayCall,
    MayReturn,
    /// Leaves it to the rules.
    Special,
}

#[derive(Clone, Copy)]
#[repr(align(32))]
pub(crate) struct Spot {
    pub edges: [SpotId; 2],
    /// Runs on the CPU `owner` that are not yet put by, and how many of them the fast loop left by a taken branch.
    pub count: u32,
    pub taken: u32,
    /// For a function's entry, the node that was entered. Otherwise the context.
    pub node: NodeId,
    block: u32,
    pub instructions: u16,
    /// As in a [`crate::code::Motion`]. One that does not fit is left to the rules.
    pub delta: i16,
    pub dip: u16,
    pub owner: u8,
    pub ending: Ending,
}

impl Spot {
    /// What all spots of a block have in common.
    fn pattern(block: &Block) -> Self {
        let motion = block.motion();
        let small = i16::try_from(motion.delta).ok().zip(u16::try_from(motion.dip).ok());
        let either = |sure, conditional| if block.shape.skips.is_some() { conditional } else { sure };
        let ending = match (block.shape.flow, motion.then) {
            _ if small.is_none() || block.rest.is_some() || block.parts.iter().any(|part| part.mask.is_some()) => {
                Ending::Special
            }
            (Flow::Return, Some(Stack::Restored)) => Ending::Restore,
            (Flow::Halt | Flow::TrapReturn | Flow::Gate(_), _) | (_, Some(_)) => Ending::Special,
            // One that leads back may begin a retpoline.
            (Flow::Call(Some(to)), _) if block.hops && to < block.shape.end => Ending::Special,
            (Flow::Call(_), _) if !block.hops => either(Ending::Call, Ending::MayCall),
            (Flow::Return, _) => either(Ending::Return, Ending::MayReturn),
            (Flow::Jump(None), _) => either(Ending::Leap, Ending::MayLeap),
            _ => Ending::Plain,
        };
        let (instructions, (delta, dip)) = (block.parts.len() as u16, small.unwrap_or_default());
        Self { edges: [NO_BLOCK; 2], instructions, delta, dip, ending, ..BLANK }
    }

    #[inline(always)]
    pub fn block(&self) -> BlockId {
        self.block & !IS_ENTRY
    }

    /// Whether each run is a call of its node.
    #[inline(always)]
    pub fn is_entry(&self) -> bool {
        self.block & IS_ENTRY != 0
    }

    fn hash(&self) -> u64 {
        hash_beside(self.node, self.block())
    }
}

/// Runs, and taken branches, that were moved out of their spots, by spot and CPU.
#[derive(Default)]
pub(crate) struct PutBy(HashMap<(SpotId, u8), [u64; 2]>);

impl PutBy {
    /// Counts a run of a spot.
    #[inline(always)]
    pub fn count(&mut self, id: SpotId, spot: &mut Spot, owner: u8) {
        if spot.owner != owner || spot.count == u32::MAX {
            self.hand_over(id, spot, owner);
        }
        spot.count += 1;
    }

    #[cold]
    fn hand_over(&mut self, id: SpotId, spot: &mut Spot, owner: u8) {
        if spot.owner != NOBODY && spot.count != 0 {
            let [runs, taken] = self.0.entry((id, spot.owner)).or_default();
            (*runs, *taken) = (*runs + u64::from(spot.count), *taken + u64::from(spot.taken));
        }
        (spot.owner, spot.count, spot.taken) = (owner, 0, 0);
    }
}

/// More edges for the spots that go through a register: from where and to where, by a hash.
pub(crate) struct SpareEdges(Box<[(SpotId, SpotId); SPARE_EDGES]>);

impl SpareEdges {
    #[inline(always)]
    fn place(from: SpotId, to: BlockId) -> usize {
        ((from ^ to.rotate_left(13)).wrapping_mul(0x9e37_79b9) >> 17) as usize
    }

    /// The spot of this block that may have followed `from`.
    #[inline(always)]
    pub fn get(&self, from: SpotId, to: BlockId) -> SpotId {
        Some(self.0[Self::place(from, to)]).filter(|edge| edge.0 == from).map_or(NOWHERE, |edge| edge.1)
    }
}

pub(crate) struct Spots {
    pub all: Vec<Spot>,
    pub put_by: PutBy,
    pub spare: SpareEdges,
    index: HashTable<SpotId>,
    /// One for each block. Its edges are *precedents*: the blocks that they would lead to on any path.
    patterns: Vec<Spot>,
}

impl std::ops::Index<SpotId> for Spots {
    type Output = Spot;

    fn index(&self, id: SpotId) -> &Spot {
        &self.all[id as usize]
    }
}

const BLANK: Spot = Spot {
    edges: [NOWHERE; 2],
    count: 0,
    taken: 0,
    node: TOP,
    block: 0,
    instructions: 0,
    delta: 0,
    dip: 0,
    owner: NOBODY,
    ending: Ending::Special,
};

impl Spots {
    pub fn new(room: usize) -> Self {
        let spare = SpareEdges(vec![(NOWHERE, NOWHERE); SPARE_EDGES].try_into().expect("it has that length"));
        // To grow, memory of this alignment is copied. What is never written costs nothing.
        let mut all = vec![BLANK];
        _ = all.try_reserve_exact(room);
        Self {
            all,
            put_by: PutBy::default(),
            spare,
            index: HashTable::new(),
            patterns: vec![Spot::pattern(&Block::default())],
        }
    }

    pub fn find(&self, node: NodeId, block: BlockId, is_entry: bool) -> Option<SpotId> {
        let key = (node, if is_entry { block | IS_ENTRY } else { block });
        self.index.find(hash_beside(node, block), |&id| (self[id].node, self[id].block) == key).copied()
    }

    pub fn insert(&mut self, node: NodeId, id: BlockId, blocks: &Blocks, is_entry: bool) -> SpotId {
        let unseen = self.patterns.len() as BlockId..=id;
        self.patterns.extend(unseen.map(|id| Spot::pattern(&blocks[id])));
        let block = if is_entry { id | IS_ENTRY } else { id };
        self.all.push(Spot { node, block, edges: [NOWHERE; 2], ..self.patterns[id as usize] });
        index_last(&mut self.index, &self.all, Spot::hash, |_| true)
    }

    pub fn count(&mut self, id: SpotId, owner: u8) {
        self.put_by.count(id, &mut self.all[id as usize], owner);
    }

    /// Takes back the last run that was counted for a CPU. Another may have had a turn since.
    pub fn uncount(&mut self, id: SpotId, owner: u8) {
        match &mut self.all[id as usize] {
            spot if spot.owner == owner && spot.count > 0 => spot.count -= 1,
            _ => self.put_by.0.get_mut(&(id, owner)).into_iter().for_each(|[runs, _]| *runs = runs.saturating_sub(1)),
        }
    }

    pub fn link(&mut self, from: SpotId, edge: usize, to: SpotId) {
        let old = std::mem::replace(&mut self.all[from as usize].edges[edge], to);
        if edge == 0 && old != NOWHERE && self[from].ending != Ending::Plain {
            let place = SpareEdges::place(from, self[old].block());
            self.spare.0[place] = (from, old);
        }
    }

    /// Notes that this edge of a spot's block leads to that block, whatever the path.
    pub fn set_precedent(&mut self, from: SpotId, edge: usize, to: BlockId) {
        let block = self[from].block() as usize;
        self.patterns[block].edges[edge] = to;
    }

    /// Whether this edge of a spot does not lead to a block yet, and has a precedent that does.
    pub fn lacks_link(&self, from: SpotId, edge: usize, to: BlockId) -> bool {
        let Some(from) = self.all.get(from as usize) else { return false };
        self.patterns[from.block() as usize].edges[edge] == to && self[from.edges[edge]].block() != to
    }

    /// Has every step go by the rules again, for when they have changed.
    pub fn unlink(&mut self) {
        self.all.iter_mut().for_each(|spot| spot.edges = [NOWHERE; 2]);
        self.spare.0.fill((NOWHERE, NOWHERE));
        self.patterns.iter_mut().for_each(|pattern| pattern.edges = [NO_BLOCK; 2]);
    }

    pub fn clear_counts(&mut self) {
        self.all.iter_mut().for_each(|spot| (spot.count, spot.taken) = (0, 0));
        self.put_by = PutBy::default();
    }

    /// One CPU's runs and taken branches. A spot may come twice.
    pub fn counts(&self, cpu: u8) -> impl Iterator<Item = (&Spot, [u64; 2])> {
        let live = self.all.iter().filter(move |spot| spot.owner == cpu && spot.count != 0);
        let put_by = self.put_by.0.iter().filter(|((_, owner), _)| *owner == cpu);
        let mut put_by: Vec<_> = put_by.map(|(&(id, _), &counts)| (id, counts)).collect();
        // Runs that repeat give files that repeat.
        put_by.sort_unstable();
        let live = live.map(|spot| (spot, [spot.count.into(), spot.taken.into()]));
        live.chain(put_by.into_iter().map(|(id, counts)| (&self[id], counts)))
    }
}
