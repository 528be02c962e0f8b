//! What a profile says beyond functions: whose time it was, why threads waited, how long interrupts were off, which
//! locks were fought over, and how deep the stacks went. All are totals for the whole run, and need no trace.

mod gauges;
mod locks;
mod paths;
mod threads;
mod waits;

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
            for span in &cpu.spans {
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
                    });
                }
            }
        }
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
