//! How long each function's calls took. Only calls that the trace holds from entry to return are measured.

use super::{Role, Scope, Subject, ThreadHistory, Timeline};
use std::collections::BTreeMap;

/// What the trace says of one row.
#[derive(Debug)]
pub struct Latency<'a> {
    /// The row.
    pub row: usize,
    /// Entries in the trace, whether or not they ended there.
    pub calls: u64,
    /// Ticks in its own code.
    pub own: i64,
    /// Calls whose start or end was not seen.
    pub cut: usize,
    /// Of the other calls, if there are any.
    pub whole: Option<Durations<'a>>,
}

/// The durations of a row's whole calls.
#[derive(Debug)]
pub struct Durations<'a> {
    /// How many there are.
    pub count: usize,
    /// By [`Scope::inclusive`].
    pub running: Percentiles<'a>,
    /// By [`Scope::wall`].
    pub wall: Percentiles<'a>,
}

/// Percentiles by nearest rank, so that each is the duration of some call.
#[derive(Debug)]
pub struct Percentiles<'a> {
    /// The shortest.
    pub min: u64,
    /// The 50th percentile.
    pub median: u64,
    /// The 99th percentile.
    pub p99: u64,
    /// The longest.
    pub max: u64,
    /// The earliest call that took `max`.
    pub worst: Call<'a>,
    /// Every duration, the shortest first.
    pub sorted: Vec<u64>,
}

/// A scope, and the thread that it is in.
#[derive(Clone, Copy, Debug)]
pub struct Call<'a> {
    /// The thread.
    pub thread: &'a ThreadHistory,
    /// The scope.
    pub scope: &'a Scope,
    index: usize,
}

impl<'a> Call<'a> {
    /// The scope itself, and then those inside it.
    pub fn scopes(self) -> &'a [Scope] {
        let rest = &self.thread.scopes[self.index..];
        &rest[..1 + rest[1..].iter().take_while(|inner| inner.depth > self.scope.depth).count()]
    }

    /// The scope itself, and then those around it.
    pub fn outwards(self) -> impl Iterator<Item = &'a Scope> {
        std::iter::successors(Some(self.scope), move |scope| scope.parent.map(|parent| &self.thread.scopes[parent]))
    }
}

impl<'a> Percentiles<'a> {
    fn of(calls: &[Call<'a>], measure: fn(&Scope) -> u64) -> Option<Self> {
        let mut sorted: Vec<u64> = calls.iter().map(|call| measure(call.scope)).collect();
        sorted.sort_unstable();
        let max = *sorted.last()?;
        let worst =
            *calls.iter().filter(|call| measure(call.scope) == max).min_by_key(|call| call.scope.start.clock)?;
        let percentile = |percent: usize| sorted[(sorted.len() * percent).div_ceil(100) - 1];
        Some(Self { min: sorted[0], median: percentile(50), p99: percentile(99), max, worst, sorted })
    }
}

impl Timeline {
    /// Every row in the trace, those with the slowest calls first.
    pub fn latencies(&self) -> Vec<Latency<'_>> {
        self.latencies_of(|_| true)
    }

    /// The same, of some of the calls.
    pub fn latencies_of(&self, counts: impl Fn(&Scope) -> bool) -> Vec<Latency<'_>> {
        let mut by_subject: BTreeMap<_, Vec<Call>> = self.loose.keys().map(|&subject| (subject, Vec::new())).collect();
        for thread in &self.threads {
            for (index, scope) in thread.scopes.iter().enumerate().filter(|(_, scope)| counts(scope)) {
                by_subject.entry(scope.subject).or_default().push(Call { thread, scope, index });
            }
        }
        let measure = |(subject, seen): (Subject, Vec<_>)| {
            let Subject::Row(row) = subject else { return None };
            let scopes = || seen.iter().map(|call: &Call| call.scope);
            let whole: Vec<_> = seen.iter().copied().filter(|call| call.scope.is_whole()).collect();
            let spreads =
                Percentiles::of(&whole, |scope| scope.inclusive as u64).zip(Percentiles::of(&whole, Scope::wall));
            Some(Latency {
                row,
                calls: scopes().filter(|scope| scope.start_seen && scope.role != Role::User).count() as u64,
                own: scopes().map(|scope| scope.charged).chain(self.loose.get(&subject).copied()).sum::<i64>().max(0),
                cut: seen.len() - whole.len(),
                whole: spreads.map(|(running, wall)| Durations { count: whole.len(), running, wall }),
            })
        };
        let mut latencies: Vec<_> = by_subject.into_iter().filter_map(measure).collect();
        latencies.sort_by_key(|latency| std::cmp::Reverse(latency.whole.as_ref().map(|whole| whole.running.max)));
        latencies
    }
}
