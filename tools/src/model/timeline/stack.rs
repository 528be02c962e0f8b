//! One thread's stack of open calls, and the scopes that it leaves behind.
//!
//! A wrapped ring begins in the middle of calls. They come to light from the inside out, each when an event needs a
//! frame and the stack is empty, and each encloses all that the thread has done so far. So scopes are kept in the
//! order in which they end, where enclosing costs nothing, and are sorted at the end.

use super::{Moment, NodeId, Role, Scope, Subject};
use std::cmp::Reverse;

/// What an event says about a frame.
#[derive(Clone, Copy)]
pub struct Entered {
    pub subject: Subject,
    pub role: Role,
    pub node: Option<NodeId>,
}

impl Entered {
    pub const UNPLACED: Self = Self { subject: Subject::Unplaced, role: Role::Call, node: None };

    /// A path may have a node on one CPU and none on another, so an unplaced frame may be anything.
    pub fn may_be(self, other: Self) -> bool {
        self.subject == other.subject || self.subject == Subject::Unplaced || other.subject == Subject::Unplaced
    }
}

#[derive(Clone, Copy)]
struct Open {
    frame: Entered,
    start: Moment,
    start_seen: bool,
    /// The index in `closed` of the first scope inside it.
    first_inside: usize,
    own: i64,
    callees: i64,
}

/// What a frame that comes to light late encloses.
#[derive(Clone, Copy, Default)]
struct Origin {
    moment: Moment,
    first_inside: usize,
    callees: i64,
}

#[derive(Default)]
pub struct Stack {
    open: Vec<Open>,
    /// Each with its `first_inside`.
    closed: Vec<(usize, Scope)>,
    origin: Origin,
    /// This many outer frames have had an unplaced call inside. That may have been an interrupt or a tail call, so
    /// their durations are not known.
    doubted: usize,
}

impl Stack {
    /// How far from the top a charge looks for its frame.
    const CHARGE_REACH: usize = 16;

    pub fn top(&self) -> Option<Entered> {
        self.open.last().map(|open| open.frame)
    }

    /// Gives the innermost frame the node that it has now, as its thread may have taken another name.
    pub fn move_top(&mut self, node: Option<NodeId>) {
        self.open.last_mut().into_iter().for_each(|open| open.frame.node = node.or(open.frame.node));
    }

    /// Says that frames which come to light later began no earlier than `now`. The stack is empty.
    pub fn begin(&mut self, now: Moment) {
        self.origin = Origin { moment: now, first_inside: self.closed.len(), callees: 0 };
    }

    pub fn push(&mut self, frame: Entered, now: Moment, start_seen: bool) {
        if frame.subject == Subject::Unplaced {
            self.doubted = self.open.len() + 1;
        }
        self.open.push(Open { frame, start: now, start_seen, first_inside: self.closed.len(), own: 0, callees: 0 });
    }

    /// Opens a frame that was running all along. The stack is empty.
    pub fn reveal(&mut self, frame: Entered) {
        let Origin { moment, first_inside, callees } = self.origin;
        self.origin.callees = 0;
        self.open.push(Open { frame, start: moment, start_seen: false, first_inside, own: 0, callees });
    }

    /// Gives ticks to the innermost frame that may be `frame`, and tells whether there was one.
    pub fn charge(&mut self, frame: Entered, ticks: i64) -> bool {
        let owner = self.open.iter_mut().rev().take(Self::CHARGE_REACH).find(|open| open.frame.may_be(frame));
        owner.map(|open| open.own += ticks).is_some()
    }

    /// Ends the innermost frame.
    pub fn pop(&mut self, now: Moment, end_seen: bool) -> Option<Entered> {
        let Open { frame, start, start_seen, first_inside, own, callees } = self.open.pop()?;
        let end_seen = end_seen && self.open.len() >= self.doubted;
        self.doubted = self.doubted.min(self.open.len());
        let inclusive = own + callees;
        if !frame.role.is_root() {
            *self.open.last_mut().map_or(&mut self.origin.callees, |caller| &mut caller.callees) += inclusive;
        }
        let scope = Scope {
            end: now,
            charged: own,
            inclusive,
            start_seen,
            end_seen,
            ..Scope::new(frame.subject, frame.role, frame.node, start)
        };
        self.closed.push((first_inside, scope));
        Some(frame)
    }

    /// The scopes in order of entry. The stack is empty.
    pub fn into_scopes(self) -> Vec<Scope> {
        let mut order: Vec<usize> = (0..self.closed.len()).collect();
        order.sort_unstable_by_key(|&ended| (self.closed[ended].0, Reverse(ended)));
        let mut scopes: Vec<Scope> = Vec::with_capacity(order.len());
        let mut around: Vec<(usize, usize)> = Vec::new();
        for ended in order {
            while around.pop_if(|&mut (_, outer_ended)| outer_ended < ended).is_some() {}
            let parent = around.last().map(|&(index, _)| index);
            let node = self.closed[ended].1.node.or_else(|| scopes[parent?].node);
            scopes.push(Scope { node, parent, depth: around.len() as u32, ..self.closed[ended].1 });
            around.push((scopes.len() - 1, ended));
        }
        settle(&mut scopes);
        scopes
    }
}

/// Gives each scope times that are possible. Callees that took longer than their caller shrink in proportion.
fn settle(scopes: &mut [Scope]) {
    let caller = |scope: &Scope| scope.parent.filter(|_| !scope.role.is_root());
    let mut callees = vec![0; scopes.len()];
    for scope in scopes.iter_mut() {
        scope.inclusive = scope.inclusive.max(0);
        caller(scope).into_iter().for_each(|caller| callees[caller] += i128::from(scope.inclusive));
    }
    for index in 0..scopes.len() {
        if let Some(caller) = caller(&scopes[index]) {
            let room = i128::from(scopes[caller].inclusive);
            if callees[caller] > room {
                scopes[index].inclusive = (i128::from(scopes[index].inclusive) * room / callees[caller]) as i64;
            }
            scopes[caller].own -= scopes[index].inclusive;
        }
        scopes[index].own = scopes[index].inclusive;
    }
}
