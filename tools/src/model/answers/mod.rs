//! What a profile says beyond functions: whose time it was, why threads waited, how long interrupts were off, which
//! locks were fought over, and how deep the stacks went. All are totals for the whole run, and need no trace.

mod durations;
mod gauges;
mod locks;
mod paths;
mod threads;
mod waits;

pub use durations::{Moment, Timed};
pub use gauges::Gauge;
pub use locks::Lock;
pub use paths::{PathId, Paths};
pub use threads::{StackUse, ThreadTotal};
pub use waits::{InterruptsOff, RUNNABLE, Wait};

use super::{RowId, View};
use guprof::dump::{Origin, SpanKind};
use paths::Places;

/// The answers for one view. Each is `None` if the profile cannot tell.
#[derive(Default)]
pub struct Answers {
    /// The call paths that the others name.
    pub paths: Paths,
    /// The most time on the CPU first.
    pub threads: Option<Vec<ThreadTotal>>,
    /// The most time off the CPU first.
    pub waits: Option<Vec<Wait>>,
    /// The greatest `max` first.
    pub interrupts_off: Option<Vec<InterruptsOff>>,
    /// The most time waited first.
    pub locks: Option<Vec<Lock>>,
    /// The deepest first.
    pub stacks: Option<Vec<StackUse>>,
    /// Whether any wake-up was announced. If not, the wait for a CPU cannot be told from the rest of a wait.
    pub has_wakes: bool,
    /// Whether the profile tells what had not ended when recording did.
    pub knows_ends: bool,
    /// What `observe --latency` kept, the longest first. Of a selection, only its CPU narrows a row's calls.
    pub timed: Vec<Timed>,
}

/// Spans of one kind, summed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// How many there were.
    pub count: u64,
    /// Their ticks together.
    pub total: u64,
    /// The ticks of the longest.
    pub max: u64,
}

/// One of the dump's totals of spans, in the model's terms.
struct Placed {
    kind: SpanKind,
    cpu: u32,
    thread: Option<u64>,
    path: PathId,
    lock: u64,
    tally: Tally,
    ended_in: Option<RowId>,
    /// It had not ended when recording did.
    is_open: bool,
    /// For a CPU's longest time with interrupts off, the self time of each row in it.
    ran: Vec<(RowId, u64)>,
}

impl Answers {
    /// Gathers them, with a line for the threads of each name.
    pub fn new(view: &View) -> Self {
        Self::gather(view, false)
    }

    /// The same, or else with lines of its own for each thread that the profile keeps apart.
    pub fn gather(view: &View, per_thread: bool) -> Self {
        let model = view.model;
        let lines = threads::Lines { model, per_thread };
        let mut answers = Self::default();
        let header = model.profile().map(|profile| profile.header).filter(|_| model.is_measured());
        let Some(header) = header.filter(|header| header.threads || header.spans) else { return answers };
        let (mut spans, mut threads) = (Vec::new(), threads::Gatherer::default());
        for (cpu, part) in view.recorded() {
            let mut places = Places::new(model, cpu, part, &view.selection);
            threads.add_cpu(&mut places, &mut answers.paths);
            durations::add_cpu(&mut answers.timed, model, &mut places, &mut answers.paths);
            let longest = waits::longest_masked(cpu, part);
            for (at, span) in cpu.spans.iter().chain(&cpu.open_spans).enumerate() {
                answers.has_wakes |= span.kind == SpanKind::Runnable;
                if span.count > 0 && places.counts(span.node) {
                    spans.push(Placed {
                        kind: span.kind,
                        cpu: cpu.totals.cpu,
                        thread: places.thread(span.node),
                        path: places.path(span.node, &mut answers.paths),
                        lock: span.lock,
                        tally: Tally { count: span.count, total: span.total, max: span.max.min(span.total) },
                        ended_in: model.row_at(span.ended_at.wrapping_sub(model.slide)).filter(|_| span.ended_at != 0),
                        is_open: at >= cpu.spans.len(),
                        ran: if longest == Some(at) { waits::ran_masked(cpu, part) } else { Vec::new() },
                    });
                }
            }
        }
        answers.knows_ends = view.wall().is_some();
        answers.timed.retain(|timed| view.costs[timed.row].is_used());
        if header.threads {
            answers.waits = Some(waits::by_path(&spans, lines));
            answers.stacks = threads.stacks(lines);
            answers.threads = Some(threads.totals(view, lines, &spans));
        }
        if header.spans {
            answers.interrupts_off = Some(waits::with_interrupts_off(&spans));
            answers.locks = (header.origin == Origin::Kernel).then(|| locks::by_name(model, &spans));
        }
        answers
    }
}

impl Tally {
    fn add(&mut self, other: Self) {
        *self = Self { count: self.count + other.count, total: self.total + other.total, max: self.max.max(other.max) };
    }
}
