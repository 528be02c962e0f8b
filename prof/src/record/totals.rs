//! A CPU's totals for spans and for the threads of each name. They take their room from the far end of the pool of
//! nodes, so a recording that has none loses nothing to them.

use super::Part;
use super::layout::{Half, Long, Node, Short};
use super::tree::Tree;
use crate::dump::SpanKind;

/// The most bytes of a thread's or a lock's name that are kept.
pub const NAME_BYTES: usize = 32;
/// A name, filled up with zeros.
pub(super) type Name = [Long; NAME_BYTES / 8];

/// The kind of a total that is no span's, but that of the threads of one name.
pub(super) const THREADS: u8 = 7;
const SLOT_BITS: u32 = 9;
const _: () = assert!(size_of::<Total>() == size_of::<Node>());

/// The spans of one kind and lock that began on one path. Any CPU may end one.
#[repr(C)]
pub struct Total {
    /// The lock, or the key of the threads' name.
    pub(super) key: Long,
    node: Short,
    /// The next total in this slot of the index.
    next: Short,
    /// How many spans began; or how many threads there were.
    pub(super) count: Long,
    pub(super) ended: Long,
    /// The sum of the times at which the open ones began.
    pub(super) opened: Long,
    pub(super) ticks: Long,
    /// The longest span; or the most bytes of stack.
    pub(super) max: Long,
    /// Where that was: an offset in the text plus one; or a node.
    pub(super) max_at: Short,
    /// Its number among the spans of the dump.
    pub(super) number: Half,
    kind: Half,
    pub(super) name: Name,
}

impl Total {
    pub(super) fn node(&self) -> u32 {
        self.node.get()
    }

    /// `None` for the threads of a name.
    pub(super) fn kind(&self) -> Option<SpanKind> {
        SpanKind::from_code(self.kind.get().into())
    }
}

/// Finds a total by its kind, path and key.
#[repr(C)]
pub struct Index {
    slots: [Short; 1 << SLOT_BITS],
    count: Short,
    spans: Half,
}

/// Stores as much of a name as fits.
pub(super) fn store_name(name: &Name, bytes: impl IntoIterator<Item = u8>) {
    let mut bytes = bytes.into_iter().take_while(|&byte| byte != 0).fuse();
    for word in name {
        word.set((0..8).fold(0, |word, at| word | u64::from(bytes.next().unwrap_or(0)) << (8 * at)));
    }
}

/// The bytes of a name.
#[inline(never)]
pub(super) fn spell<'a>(name: &Name, bytes: &'a mut [u8; NAME_BYTES]) -> &'a [u8] {
    let mut len = 0;
    while let (Some(byte), Some(word)) = (bytes.get_mut(len), name.get(len / 8)) {
        *byte = (word.get() >> (8 * (len % 8))) as u8;
        if *byte == 0 {
            break;
        }
        len += 1;
    }
    &bytes[..len.min(NAME_BYTES)]
}

/// Fibonacci hashing: the top bits of this are a slot.
#[inline(always)]
pub(super) fn spread(value: u64) -> u32 {
    (value as u32).wrapping_mul(0x9e37_79b1)
}

/// See the module. A total is named by its offset, like a node.
#[derive(Clone, Copy)]
pub(super) struct Totals<'a>(pub Part<'a>);

impl<'a> Totals<'a> {
    #[inline(always)]
    fn index(self) -> &'a Index {
        &self.0.block().totals
    }

    #[inline(always)]
    fn slot(self, kind: u8, node: u32, key: u64) -> &'a Short {
        &self.index().slots[(spread(key.wrapping_add(u64::from(node + u32::from(kind)))) >> (32 - SLOT_BITS)) as usize]
    }

    #[inline(always)]
    pub(super) fn get(self, id: u32) -> Option<&'a Total> {
        (id != 0).then(|| self.0.at(id as usize))
    }

    /// The total's id, or zero if it has not been made.
    #[inline(always)]
    pub(super) fn find(self, kind: u8, node: u32, key: u64) -> u32 {
        let mut id = self.slot(kind, node, key).get();
        while let Some(total) = self.get(id) {
            if total.node.get() == node && total.key.get() == key && total.kind.get() == kind.into() {
                break;
            }
            id = total.next.get();
        }
        id
    }

    /// Finds or makes it, right below the last one. If there is no room, that is counted and the id is zero.
    #[inline(never)]
    pub(super) fn make(self, kind: u8, node: u32, key: u64) -> u32 {
        let (index, slot, found) = (self.index(), self.slot(kind, node, key), self.find(kind, node, key));
        if found != 0 {
            return found;
        }
        let id = if index.count.get() < u16::MAX.into() { Tree(self.0).give_up_a_node() } else { 0 };
        let Some(total) = self.get(id) else {
            self.0.block().losses.dropped_spans.add(1);
            return 0;
        };
        total.key.set(key);
        total.node.set(node);
        total.kind.set(kind.into());
        total.number.set(index.spans.add((kind != THREADS).into()));
        total.next.set(slot.get());
        index.count.add(1);
        slot.set(id);
        id
    }

    /// Every total, in the order of their making. This is safe on damaged memory.
    pub(super) fn all(self) -> impl Iterator<Item = &'a Total> {
        let (tree, count) = (Tree(self.0), self.count());
        self.0.slice::<Total>(tree.top_root() as usize, tree.room() as usize).iter().rev().take(count)
    }

    /// How many there are, in memory that is not damaged.
    pub(super) fn count(self) -> usize {
        self.index().count.get() as usize
    }
}
