//! The call paths of all CPUs, in one tree so that a thread's frames mean the same wherever it runs.
//!
//! Recursion is folded as the kernel's recorder folds it: a call of a function that is on the path already has a
//! node of its own for the count, but runs in the *context* of the last distinct function, or of its `Repeat` child.

use crate::code::{FunctionId, USER_CODE};
use guprof::dump::NodeKind;
use hashbrown::{HashMap, HashTable};

/// A node's place in the [`Tree`].
pub(crate) type NodeId = u32;
pub(crate) const NO_NODE: NodeId = NodeId::MAX;
/// The root of threads that have no name.
pub(crate) const TOP: NodeId = 0;

const NO_FUNCTION: FunctionId = FunctionId::MAX;
const MAX_ROOTS: usize = 1 << 18;

#[derive(Clone, Copy)]
pub(crate) struct Node {
    pub kind: NodeKind,
    pub parent: NodeId,
    /// The node that has this one's time and children. It is itself, unless it is folded.
    pub context: NodeId,
    pub function: FunctionId,
    /// As in a dump.
    pub site: u64,
}

impl Node {
    /// Whether it stands for all the paths of a function that found no room.
    pub fn is_unplaced(&self) -> bool {
        self.parent == NO_NODE && !self.kind.is_root()
    }

    fn key(&self) -> (NodeId, FunctionId, u64, NodeKind) {
        (self.parent, self.function, self.site, self.kind)
    }

    fn hash(&self) -> u64 {
        hash_beside(self.parent, self.function.wrapping_add(self.site as u32))
    }
}

/// A hash that puts what belongs to one node side by side in a table. A large kernel's tables outgrow the cache.
pub(super) fn hash_beside(node: NodeId, member: u32) -> u64 {
    let mix = |number: u64| number.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let place = mix(mix(node.into()) >> 29) >> 32;
    // The table takes the place from the low bits, and a tag from the highest.
    mix(place ^ u64::from(member)) & 0xff << 56 | (place + u64::from(member))
}

/// Adds the last of some items to the table of those that `belong` in it, and returns its place.
pub(super) fn index_last<T>(
    table: &mut HashTable<u32>,
    items: &[T],
    hash: impl Fn(&T) -> u64,
    belongs: impl Fn(&T) -> bool,
) -> u32 {
    let (last, is_full) = (items.len() as u32 - 1, table.len() == table.capacity());
    if is_full {
        // If it grew by itself, it would read the items at random, and miss the cache for each.
        drop(std::mem::take(table));
        *table = HashTable::with_capacity(3 * items.len());
    }
    let hash = |&place: &u32| hash(&items[place as usize]);
    for place in (if is_full { 0 } else { last }..=last).filter(|&place| belongs(&items[place as usize])) {
        table.insert_unique(hash(&place), place, hash);
    }
    last
}

pub(crate) struct Tree {
    nodes: Vec<Node>,
    children: HashTable<NodeId>,
    roots: HashMap<(u8, u64, u64), NodeId>,
    root_pcs: HashMap<NodeId, u64>,
    /// No more paths are made.
    pub is_full: bool,
}

impl std::ops::Index<NodeId> for Tree {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id as usize]
    }
}

impl Tree {
    pub fn new() -> Self {
        let (nodes, children, roots, root_pcs) = Default::default();
        let mut tree = Self { nodes, children, roots, root_pcs, is_full: false };
        tree.root(NodeKind::Top, 0, 0);
        tree
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    /// Finds or makes a root. `pc` and `thread` are a dump's `pc` and `site`.
    pub fn root(&mut self, kind: NodeKind, pc: u64, thread: u64) -> NodeId {
        let key = (kind as u8, pc, thread);
        if let Some(&id) = self.roots.get(&key) {
            return id;
        }
        if self.roots.len() >= MAX_ROOTS && (pc, thread) != (0, 0) {
            return self.root(kind, 0, 0);
        }
        let id = self.nodes.len() as NodeId;
        // Programs that were not given run right under this root.
        let function = if kind == NodeKind::User { USER_CODE } else { NO_FUNCTION };
        self.nodes.push(Node { kind, parent: NO_NODE, context: id, function, site: thread });
        self.roots.insert(key, id);
        self.root_pcs.insert(id, pc);
        id
    }

    pub fn root_pc(&self, id: NodeId) -> u64 {
        self.root_pcs[&id]
    }

    /// Finds or makes the node for entering a function from the context `parent`.
    pub fn child(&mut self, parent: NodeId, kind: NodeKind, site: u64, function: FunctionId) -> NodeId {
        let mut node = Node { kind, parent, context: NO_NODE, function, site };
        if let Some(id) = self.find(&node) {
            return id;
        }
        if self.is_full || self[parent].is_unplaced() {
            return self.unplaced(function);
        }
        if kind != NodeKind::Repeat && self.path(parent).any(|id| self[id].function == function) {
            let head = if self[parent].kind == NodeKind::Repeat { self[parent].parent } else { parent };
            let is_head = self[head].function == function;
            node.context = if is_head { head } else { self.child(head, NodeKind::Repeat, 0, function) };
        }
        self.insert(node)
    }

    pub fn unplaced(&mut self, function: FunctionId) -> NodeId {
        let node = Node { kind: NodeKind::Call, parent: NO_NODE, context: NO_NODE, function, site: 0 };
        self.find(&node).unwrap_or_else(|| self.insert(node))
    }

    /// A node and its ancestors.
    pub fn path(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        std::iter::successors(Some(id), |&id| Some(self[id].parent).filter(|&parent| parent != NO_NODE))
    }

    /// The same path in another thread, whose root is `top` and whose key is `thread`. `cut` stands for that root too.
    pub fn graft(&mut self, id: NodeId, cut: NodeId, top: NodeId, thread: u64) -> NodeId {
        let is_end = |id: NodeId| id == cut || self[id].parent == NO_NODE;
        let below: Vec<_> = self.path(id).take_while(|&id| !is_end(id)).collect();
        let end = below.last().map_or(id, |&outermost| self[outermost].parent);
        let root = match self[end] {
            node if end == cut || node.kind.is_top() => top,
            node if node.is_unplaced() || node.kind == NodeKind::Before => end,
            node => self.root(node.kind, self.root_pc(end), thread),
        };
        below.into_iter().rev().fold(root, |parent, id| {
            let Node { kind, site, function, .. } = self[id];
            let site = if self[parent].kind.is_top() { 0 } else { site };
            self.child(self[parent].context, kind, site, function)
        })
    }

    fn find(&self, node: &Node) -> Option<NodeId> {
        self.children.find(node.hash(), |&id| self[id].key() == node.key()).copied()
    }

    fn insert(&mut self, node: Node) -> NodeId {
        let id = self.nodes.len() as NodeId;
        self.nodes.push(Node { context: node.context.min(id), ..node });
        index_last(&mut self.children, &self.nodes, Node::hash, |node| !node.kind.is_root())
    }
}
