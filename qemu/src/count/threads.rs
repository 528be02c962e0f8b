//! Threads, and the roots that their paths lie under.

use super::tree::{NO_NODE, NodeId, TOP, Tree};
use guprof::dump::{Namesake, NodeKind, key};
use hashbrown::HashMap;

/// So many threads have paths of their own. Later ones share those of their name.
const APART: usize = 1024;

#[derive(Clone, Copy)]
pub(crate) struct Thread {
    /// Its number in a trace and in the reports.
    pub number: u32,
    member: u32,
    /// The image whose entry point it has come through.
    pub program: Option<u16>,
    /// The recording that has counted it.
    pub counted_in: u64,
}

impl Thread {
    /// What a profile knows it by. Threads that have no name have 0.
    pub fn key(&self) -> u64 {
        member_key(self.member)
    }
}

pub(super) fn member_key(member: u32) -> u64 {
    if member == 0 { 0 } else { key(2 * member) }
}

/// One thread, or several of one name.
pub(super) struct Member {
    pub id: u32,
    pub namesake: Namesake,
    pub root: NodeId,
    /// The node of its first function.
    pub first: NodeId,
}

pub(super) struct Threads {
    made: u32,
    /// The first stands for the threads that have no name.
    pub members: Vec<Member>,
    shared: HashMap<Namesake, u32>,
}

impl Threads {
    pub fn new() -> Self {
        let unnamed = Member { id: 0, namesake: Namesake::Function(0), root: TOP, first: NO_NODE };
        Self { made: 0, members: vec![unnamed], shared: HashMap::new() }
    }

    pub fn unnamed(&mut self) -> Thread {
        self.made = self.made.checked_add(1).unwrap_or(1);
        Thread { number: self.made, member: 0, program: None, counted_in: 0 }
    }

    pub fn of(&mut self, thread: &Thread) -> &mut Member {
        &mut self.members[thread.member as usize]
    }

    /// Names a thread, or names it anew. Unless it has paths of its own, that gives it another root.
    pub fn name(&mut self, thread: &mut Thread, namesake: Namesake, tree: &mut Tree, has_room: bool) {
        if self.of(thread).id != 0 {
            self.of(thread).namesake = namesake;
            return;
        }
        let (next, is_apart) = (self.members.len() as u32, has_room && self.members.len() <= APART);
        thread.member = if is_apart { next } else { *self.shared.entry(namesake).or_insert(next) };
        if thread.member == next {
            let (id, root) = (if is_apart { thread.number } else { 0 }, tree.root(NodeKind::Thread, thread.key(), 0));
            self.members.push(Member { id, namesake, root, first: NO_NODE });
        }
    }
}
