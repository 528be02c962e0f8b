//! Waits for locks and times that they were held, by the lock's name.

use super::{PathId, Placed, Tally};
use crate::model::Model;
use guprof::dump::SpanKind;
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// The locks of one name.
#[derive(Clone, Debug, Default)]
pub struct Lock {
    /// Their name.
    pub name: String,
    /// One for each acquisition that waited.
    pub wait: Tally,
    /// One for each acquisition.
    pub hold: Tally,
    /// The waits by path, the most time first.
    pub waiters: Vec<(PathId, Tally)>,
    /// The holds by the path that acquired, the most time first.
    pub holders: Vec<(PathId, Tally)>,
}

impl Model {
    /// What the lock at a run-time address is called: the name that it was given, or the variable that it lies in.
    pub fn lock_name(&self, address: u64) -> String {
        let given = self.profile().and_then(|profile| profile.names.get(&address));
        given.cloned().unwrap_or_else(|| match self.executable.statics.at(address.wrapping_sub(self.slide)) {
            Some((name, 0)) => name,
            Some((name, offset)) => format!("{name}+{offset:#x}"),
            None => format!("{address:#x}"),
        })
    }
}

pub(super) fn by_name(model: &Model, spans: &[Placed]) -> Vec<Lock> {
    let mut locks: BTreeMap<String, BTreeMap<(SpanKind, PathId), Tally>> = BTreeMap::new();
    for span in spans.iter().filter(|span| matches!(span.kind, SpanKind::LockWait | SpanKind::LockHold)) {
        locks.entry(model.lock_name(span.lock)).or_default().entry((span.kind, span.path)).or_default().add(span.tally);
    }
    let lock = |(name, tallies): (String, BTreeMap<(SpanKind, PathId), Tally>)| {
        let [(wait, waiters), (hold, holders)] = [SpanKind::LockWait, SpanKind::LockHold].map(|kind| {
            let of_kind = tallies.iter().filter(|(key, _)| key.0 == kind);
            let mut paths: Vec<_> = of_kind.map(|(key, &tally)| (key.1, tally)).collect();
            paths.sort_by_key(|(_, tally)| Reverse(tally.total));
            let mut sum = Tally::default();
            paths.iter().for_each(|&(_, tally)| sum.add(tally));
            (sum, paths)
        });
        Lock { name, wait, hold, waiters, holders }
    };
    let mut locks: Vec<_> = locks.into_iter().map(lock).collect();
    locks.sort_by_key(|lock| Reverse((lock.wait.total, lock.hold.total)));
    locks
}
