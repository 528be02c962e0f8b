//! A CPU's calling-context tree: a pool of nodes, found through a hash of the whole path.
//!
//! Recursion is folded. A path is the list of its distinct functions, whose last is the *head*, plus the function that
//! runs. A call of a function already on the path is counted on a node of its own, but its time and children go to
//! the head, or to the head's `Repeat` child for that function. So every function on the stack is an ancestor exactly
//! once, and inclusive times need no guess.

use super::Arena;
use super::Part;
use super::arena::Shape;
use super::layout::{FRAME_BYTES, Long, Short, TABLE};
use super::node::{NODE_BYTES, NONE, NOWHERE, Node, Path, Unplaced};
use crate::dump::NodeKind;

/// Where a CPU's tree lies, and how full it is.
#[repr(C)]
pub struct Pool {
    /// The size of the hash table. It is odd, so that multiplying by it loses nothing.
    pub(super) slots: Long,
    /// What undoes that multiplication.
    inverse: Long,
    /// The seed of every arc, when sampling.
    pub arc_seed: Long,
    first: Short,
    capacity: Short,
    used: Short,
    unplaced_at: Short,
    pub(super) part_bytes: Short,
    /// How many places are functions. The marks follow them.
    pub(super) functions: Short,
}

/// `site * SITE_FACTOR + callee` is distinct for every pair in 1 GiB of text.
pub const SITE_FACTOR: u64 = 0x7fff_fffe;

/// The end of the pool is kept for roots, so that interrupts stay apart when it is full.
const ROOT_RESERVE: u32 = 32;

/// SplitMix64's finaliser, made odd.
#[inline(always)]
fn scramble(seed: u64) -> u64 {
    let seed = (seed ^ seed >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let seed = (seed ^ seed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    (seed ^ seed >> 31) | 1
}

/// A second seed from one that is well mixed already.
#[inline(always)]
fn another(seed: u64) -> u64 {
    seed.rotate_left(29) | 1
}

/// What undoes a multiplication by an odd number. Each of Newton's steps doubles the bits that are right.
#[inline(never)]
fn inverse(odd: u64) -> u64 {
    (0..5).fold(odd, |x, _| x.wrapping_mul(2u64.wrapping_sub(odd.wrapping_mul(x))))
}

/// The hash that the entry hook computes, from the two return addresses on its stack.
#[inline(always)]
pub(super) fn call_hash(seed: u64, site: u64, pc: u64) -> u64 {
    site.wrapping_mul(SITE_FACTOR).wrapping_add(pc).wrapping_mul(seed)
}

/// See the module.
#[derive(Clone, Copy)]
pub struct Tree<'a>(pub Part<'a>);

impl<'a> Tree<'a> {
    #[inline(always)]
    fn pool(self) -> &'a Pool {
        &self.0.block().pool
    }

    /// Says where everything lies.
    pub(super) fn lay_out(self, shape: &Shape) {
        let (pool, slots) = (self.pool(), shape.slots as u64);
        pool.slots.set(slots);
        pool.inverse.set(inverse(slots));
        pool.first.set(shape.pool_at as u32);
        pool.capacity.set(shape.nodes as u32);
        pool.unplaced_at.set(shape.unplaced_at as u32);
        pool.part_bytes.set(shape.cpu_bytes as u32);
    }

    /// Makes a zeroed tree one that has only the root of the threads that have no name.
    pub(super) fn plant(self) {
        let (pool, block) = (self.pool(), self.0.block());
        pool.capacity.set(self.room());
        pool.used.set(0);
        // A frame that sends calls to the slow path yields a key of zero, which must not match an empty slot.
        self.node(NONE).key.set(1);
        let path = Path { kind: NodeKind::Top, parent: NONE, pc: 0, site: 0, place: NOWHERE };
        let top = self.insert(scramble(1), path, NONE).unwrap_or(NONE);
        pool.arc_seed.set(self.node(top).jump_seed.get());
        block.thread_root.set(top);
    }

    /// The node with this id, which is its offset, and came from a frame, a node or the table.
    #[inline(always)]
    pub fn node(self, id: u32) -> &'a Node {
        invariant!(
            id < super::node::SENTINELS as u32 * NODE_BYTES || id >= self.top_root(),
            "an id is in the table or block"
        );
        self.0.at(id as usize)
    }

    #[inline(always)]
    pub(super) fn slot(self, index: usize) -> &'a Short {
        self.0.at(TABLE + size_of::<Short>() * index)
    }

    /// A place's totals for paths that had no room.
    #[inline(always)]
    pub(super) fn unplaced(self, place: u32) -> Option<&'a Unplaced> {
        let offset = self.pool().unplaced_at.peek() as usize + place as usize * size_of::<Unplaced>();
        (place != NOWHERE).then(|| self.0.at(offset))
    }

    /// How many nodes there are.
    #[inline]
    pub fn used(self) -> u32 {
        self.pool().used.peek().min(self.pool().capacity.peek())
    }

    /// The root of the threads that have no name.
    #[inline(always)]
    pub(super) fn top_root(self) -> u32 {
        self.pool().first.peek()
    }

    /// Every node, parents first. This and [`Self::number_of`] are safe on a damaged tree.
    pub fn nodes(self) -> &'a [Node] {
        self.0.slice(self.top_root() as usize, self.used() as usize)
    }

    /// A node's number in the dump, or `None` if `id` is no node.
    #[inline(never)]
    pub(super) fn number_of(self, id: u32) -> Option<u32> {
        let offset = id.checked_sub(self.top_root())?;
        (offset % NODE_BYTES == 0 && offset / NODE_BYTES < self.used()).then_some(offset / NODE_BYTES)
    }

    /// The node with an id that may be damaged.
    pub(super) fn get(self, id: u32) -> Option<&'a Node> {
        self.nodes().get(self.number_of(id)? as usize)
    }

    /// The node that has this one's time and children.
    #[inline(always)]
    pub(super) fn unfolded(self, id: u32) -> u32 {
        match self.node(id).folded_into.peek() {
            NONE => id,
            other => other,
        }
    }

    /// The last distinct function on a node's path.
    #[inline(always)]
    pub(super) fn head(self, id: u32) -> u32 {
        let id = self.unfolded(id);
        let node = self.node(id);
        if node.is(NodeKind::Repeat) { node.parent.peek() } else { id }
    }

    /// The hash of a child that no hook looks for.
    #[inline(always)]
    pub(super) fn private_hash(self, parent: u32, kind: NodeKind, detail: u32) -> u64 {
        ((kind as u64) << 32 | u64::from(detail)).wrapping_mul(self.node(parent).seed.peek())
    }

    /// The product's high half is the slot, and its low half the key.
    #[inline(always)]
    fn locate(self, hash: u64) -> (&'a Short, u64) {
        let product = u128::from(hash) * u128::from(self.pool().slots.peek());
        (self.slot((product >> 64) as usize), product as u64)
    }

    #[inline(always)]
    pub(super) fn find(self, hash: u64) -> Option<u32> {
        let (slot, key) = self.locate(hash);
        let mut id = slot.peek();
        while self.node(id).key.peek() != key {
            id = self.node(id).next.peek();
            if id == NONE {
                return None;
            }
        }
        Some(id)
    }

    /// The same, where a call is smaller than the code.
    #[inline(never)]
    fn look_up(self, hash: u64) -> Option<u32> {
        self.find(hash)
    }

    /// The thread's root under which roots of this kind are kept. An idle CPU runs no thread.
    #[inline(always)]
    fn owner(self, kind: NodeKind) -> u32 {
        if kind == NodeKind::Idle { self.top_root() } else { self.0.block().thread_root.peek() }
    }

    /// The running thread's root for an interrupt, user mode or the idle wait, if it has been made.
    #[inline(always)]
    pub(super) fn find_root(self, kind: NodeKind, vector: u32) -> Option<u32> {
        self.find(self.private_hash(self.owner(kind), kind, vector))
    }

    /// Finds or makes it. If even the reserve is used up, that is counted and `Top` serves.
    #[inline(never)]
    pub(super) fn root(self, kind: NodeKind, vector: u32) -> u32 {
        let path = Path { kind, parent: self.owner(kind), pc: vector, site: 0, place: NOWHERE };
        self.child(self.private_hash(path.parent, kind, vector), path).unwrap_or_else(|| {
            self.0.block().losses.dropped_interrupts.add(1);
            self.top_root()
        })
    }

    /// Finds or makes a node. `None` if the pool is full.
    #[inline(never)]
    pub(super) fn child(self, hash: u64, path: Path) -> Option<u32> {
        self.find(hash).or_else(|| self.grow(hash, path))
    }

    /// [`Self::grow`] for a call. With nothing on its stack to lend, the caller can leave by a jump, which saves stack.
    #[inline(never)]
    pub(super) fn grow_call(self, hash: u64, parent: u32, pc: u32, site: u32, place: u32) -> Option<u32> {
        self.grow(hash, Path { kind: NodeKind::Call, parent, pc, site, place })
    }

    /// Makes a node that is not there.
    #[inline(never)]
    pub(super) fn grow(self, hash: u64, path: Path) -> Option<u32> {
        if !self.has_room(path.kind) {
            return None;
        }
        let entered = matches!(path.kind, NodeKind::Call | NodeKind::TailCall | NodeKind::Mark);
        let recursive = entered && self.on_path(path.parent, path.place).is_some();
        self.insert(hash, path, if recursive { self.repeat(self.head(path.parent), path.place)? } else { NONE })
    }

    /// Where a function or mark was entered on the way to this node, if it was.
    #[inline]
    pub(super) fn on_path(self, mut id: u32, place: u32) -> Option<&'a Node> {
        while id != NONE {
            let node = self.node(id);
            // The place of code that was found running is a guess, which may not swallow another function's time.
            if node.place.peek() == place && !node.is(NodeKind::Found) {
                return Some(node);
            }
            id = node.parent.peek();
        }
        None
    }

    /// The node for a place that runs again while `head` is the last distinct function, if it has been made.
    #[inline(always)]
    pub(super) fn find_repeat(self, head: u32, place: u32) -> Option<u32> {
        if self.node(head).place.peek() == place {
            return Some(head);
        }
        self.find(self.private_hash(head, NodeKind::Repeat, place))
    }

    /// Finds or makes it.
    #[inline(never)]
    pub(super) fn repeat(self, head: u32, place: u32) -> Option<u32> {
        self.find_repeat(head, place).or_else(|| {
            let (kind, pc) = (NodeKind::Repeat, self.on_path(head, place)?.pc.peek());
            self.insert(self.private_hash(head, kind, place), Path { kind, parent: head, pc, site: 0, place }, NONE)
        })
    }

    #[inline(always)]
    pub(super) fn has_room(self, kind: NodeKind) -> bool {
        self.pool().used.peek() + if kind.is_root() { 0 } else { ROOT_RESERVE } < self.pool().capacity.peek()
    }

    #[inline(never)]
    fn insert(self, hash: u64, path: Path, folded_into: u32) -> Option<u32> {
        invariant!(self.find(hash).is_none(), "a path has one node");
        invariant!(path.parent == NONE || self.get(path.parent).is_some(), "a parent comes before its child");
        invariant!(folded_into == NONE || self.unfolded(folded_into) == folded_into, "folds do not chain");
        let (pool, costs) = (self.pool(), &self.0.block().costs);
        // An NMI may take the last node between the two checks.
        let number = self.has_room(path.kind).then(|| pool.used.add(1)).filter(|&at| at < pool.capacity.get())?;
        let (id, (slot, key)) = (self.top_root() + number * NODE_BYTES, self.locate(hash));
        let node = self.node(id);
        let seed = if folded_into == NONE { scramble(key) } else { self.node(folded_into).seed.get() };
        let jump_seed = another(seed);
        node.key.set(key);
        node.seed.set(seed);
        node.jump_seed.set(jump_seed);
        let is_mark = path.kind == NodeKind::Mark;
        node.mark_seed.set(if is_mark { self.node(path.parent).mark_seed.get() } else { another(jump_seed) });
        node.parent.set(path.parent);
        node.folded_into.set(folded_into);
        node.pc.set(path.pc);
        node.site.set(path.site);
        node.place.set(path.place);
        node.kind.set(path.kind as u8);
        let mut link = slot;
        while let Err(other) = link.claim(id) {
            node.probes.add(1);
            link = &self.node(other).next;
        }
        node.step
            .set(costs.tally(self.entry_cost(node)) | if path.kind == NodeKind::TailCall { 0 } else { FRAME_BYTES });
        Some(id)
    }

    /// This CPU's node for a path in another's tree, made if need be.
    #[inline(never)]
    pub(super) fn adopt(self, from: Tree<'_>, id: u32) -> Option<u32> {
        let hash = |id| from.node(id).key.get().wrapping_mul(self.pool().inverse.get());
        let here = |id| if id == NONE { Some(NONE) } else { self.look_up(hash(id)) };
        let mut next = id;
        loop {
            if let Some(found) = here(id) {
                return Some(found);
            }
            let node = from.node(next);
            next = match (here(node.parent.get()), here(node.folded_into.get())) {
                (None, _) => node.parent.get(),
                (_, None) => node.folded_into.get(),
                (Some(parent), Some(folded_into)) => {
                    self.insert(hash(next), Path { parent, ..node.path() }, folded_into)?;
                    id
                }
            };
        }
    }

    /// The node for the same path as `id`, but under another thread's root, made if need be.
    pub(super) fn transplant(self, id: u32, root: u32) -> Option<u32> {
        let ancestors =
            || core::iter::successors(Some(id), |&id| Some(self.node(id).parent.get())).take_while(|&id| id != NONE);
        if ancestors().any(|id| self.node(id).is(NodeKind::Idle)) {
            return Some(id);
        }
        (0..ancestors().count().saturating_sub(1)).rev().try_fold(root, |parent, level| {
            let node = self.node(ancestors().nth(level)?);
            let seed = |parent: u32| match (node.kind(), self.node(parent)) {
                (NodeKind::TailCall, parent) => parent.jump_seed.get(),
                (NodeKind::Mark, parent) => parent.mark_seed.get(),
                (_, parent) => parent.seed.get(),
            };
            let step =
                node.key.get().wrapping_mul(self.pool().inverse.get()).wrapping_mul(inverse(seed(node.parent.get())));
            self.child(step.wrapping_mul(seed(parent)), Path { parent, ..node.path() })
        })
    }

    /// Takes the last node's room out of the pool, and returns its offset, or zero if the pool is full.
    pub(super) fn give_up_a_node(self) -> u32 {
        let pool = self.pool();
        if !self.has_room(NodeKind::Call) {
            return 0;
        }
        let last = pool.capacity.add(u32::MAX) - 1;
        // An NMI may have taken every node meanwhile.
        if pool.used.get() > last {
            pool.capacity.add(1);
            return 0;
        }
        self.top_root() + last * NODE_BYTES
    }

    /// How many nodes the pool held before it gave any room up.
    pub(super) fn room(self) -> u32 {
        (self.pool().unplaced_at.get() - self.top_root()) / NODE_BYTES
    }

    /// What the hooks leave in a node's `before` for each call.
    #[inline]
    pub(super) fn entry_cost(self, node: &Node) -> u64 {
        let jumped = node.is(NodeKind::TailCall);
        if jumped || node.is(NodeKind::Call) { self.0.block().costs.entry(node.probes.peek(), jumped) } else { 0 }
    }

    /// Counts a call as the entry hook would have, and returns the cost that this put in its bucket.
    #[inline(always)]
    pub(super) fn count_call(self, node: &Node) -> u64 {
        let cost = self.entry_cost(node);
        node.calls.add(1);
        node.before.add(cost);
        self.0.block().ledger.exclude(cost);
        cost
    }

    /// The hooks' cost in a node's two buckets, `before` and `own`. What a function runs before its entry sled lands
    /// in the first, and belongs in the second.
    #[inline(never)]
    pub(super) fn hook_costs(self, node: &Node, arena: &Arena) -> [u64; 2] {
        let (calls, is_call) = (node.calls.get(), node.is(NodeKind::Call) || node.is(NodeKind::TailCall));
        let preamble = if is_call && arena.counts_instructions() { arena.places.preamble(node.place.get()) } else { 0 };
        let returns = self.0.block().costs.ret().wrapping_mul(node.returns.get());
        let entries = self.entry_cost(node).wrapping_add(preamble).wrapping_mul(calls);
        [entries, returns.wrapping_sub(preamble.wrapping_mul(calls))]
    }

    /// Moves time to the nodes that it belongs to, and leaves only the hooks' cost elsewhere. Doing so again
    /// changes nothing, and recording can go on afterwards.
    pub(super) fn settle(self, arena: &Arena) {
        for node in self.nodes() {
            let buckets = [(&node.before, &node.parent), (&node.own, &node.folded_into)];
            for ((bucket, owner), cost) in buckets.into_iter().zip(self.hook_costs(node, arena)) {
                if let Some(owner) = self.get(owner.get()) {
                    owner.own.add(bucket.get().wrapping_sub(cost));
                    bucket.set(cost);
                }
            }
        }
    }
}
