//! The profile in the form that `web/page/data.js` describes. Long lists go column by column, which is compact.

use super::answers;
use super::flame::Flame;
use super::source::Source;
use super::trace::Trace;
use crate::model::answers::{Answers, RUNNABLE};
use crate::model::{Model, RowId, RowKind, Selection, Tick, View};
use crate::reports::text::head;
use crate::reports::traced::Traced;
use crate::reports::{
    flame,
    labels::{RUNNABLE_NAME, crate_of, short_name, title},
};
use crate::symbols::printable;
use guprof::dump::Losses;
use serde::Serialize;
use std::collections::HashMap;

/// The most paths in the flame graph of all CPUs, and in those of each CPU together. The narrowest are folded.
const MAX_PATHS: usize = 60_000;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    kernel: String,
    facts: Vec<String>,
    ticks_per_second: f64,
    /// The unit of times, if they are no seconds.
    counted: Option<String>,
    per_tick: f64,
    estimated: bool,
    sampled: bool,
    views: Vec<Numbers>,
    trace: Option<Trace>,
    source: Option<Source>,
    rows: Rows,
}

/// The rows that the page needs, which may be few of the kernel's, numbered in order of first use.
#[derive(Default, Serialize)]
pub struct Rows {
    name: Vec<String>,
    label: Vec<String>,
    group: Vec<String>,
    kind: Vec<&'static str>,
    #[serde(skip)]
    numbers: HashMap<RowId, i64>,
}

/// Nested boxes in order of their starts.
#[derive(Default, Serialize)]
pub struct Boxes {
    pub row: Vec<i64>,
    depth: Vec<usize>,
    start: Vec<u64>,
    length: Vec<u64>,
}

#[derive(Default, Serialize)]
pub struct Costs {
    calls: Vec<u64>,
    #[serde(rename = "self")]
    own: Vec<i64>,
    inclusive: Vec<i64>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Functions {
    row: Vec<i64>,
    #[serde(flatten)]
    costs: Costs,
    /// The parts of the two times that are no work.
    self_aside: Vec<i64>,
    inclusive_aside: Vec<i64>,
    rough: Vec<u8>,
    unsure: Vec<u8>,
}

#[derive(Default, Serialize)]
struct Arcs {
    caller: Vec<i64>,
    callee: Vec<i64>,
    calls: Vec<u64>,
    inclusive: Vec<i64>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Numbers {
    name: String,
    cpu: Option<u32>,
    elapsed: i64,
    work: i64,
    left_out: Option<i64>,
    uncertainty: i64,
    uncertainty_words: Option<String>,
    overhead: Option<i64>,
    idle: Option<i64>,
    losses: Option<u64>,
    warnings: Vec<String>,
    functions: Functions,
    arcs: Arcs,
    flame: Flame,
    off_cpu: Option<Flame>,
    answers: Vec<serde_json::Value>,
}

impl Report {
    pub fn new(view: &View, folders: &[std::path::PathBuf]) -> Self {
        let (model, clock) = (view.model, &view.model.clock);
        let mut rows = Rows::default();
        let mut views = vec![Numbers::new(view, MAX_PATHS, &mut rows)];
        let cpus = model.cpus();
        for &cpu in cpus.iter().filter(|_| view.cpu.is_none() && cpus.len() > 1) {
            let selection = Selection { cpu: Some(cpu), ..view.selection.clone() };
            views.push(Numbers::new(&model.select(&selection), MAX_PATHS / cpus.len(), &mut rows));
        }
        let unit = clock.unit_for([]);
        let build = model.profile().map(|profile| format!("build {:.12}", profile.header.build.to_string()));
        let thread =
            view.selection.threads.first().map(|&key| format!("thread {}", printable(&model.thread_name(key))));
        let facts = [
            Some(printable(model.name()).into()),
            thread,
            Some(format!("timed by {}", clock.describe())),
            head::spread(view),
            build,
        ];
        Self {
            kernel: title(view),
            facts: facts.into_iter().flatten().collect(),
            ticks_per_second: clock.per_second,
            counted: (!clock.is_time()).then_some(unit.name),
            per_tick: unit.per_tick,
            estimated: !model.is_measured(),
            sampled: clock.tick == Tick::Samples,
            views,
            source: Source::new(view, folders, &mut rows),
            trace: Traced::find(view).map(|traced| Trace::new(&traced, &mut rows)),
            rows,
        }
    }
}

impl Rows {
    /// The page's number for a row of the model.
    pub fn number(&mut self, model: &Model, id: RowId) -> i64 {
        if let Some(&number) = self.numbers.get(&id) {
            return number;
        }
        if id == RUNNABLE {
            let number = self.add_named(RUNNABLE_NAME, "span");
            return *self.numbers.entry(id).or_insert(number);
        }
        let row = &model.rows[id];
        let kind = match row.kind {
            RowKind::Function | RowKind::Group | RowKind::Mark(_) => "code",
            RowKind::Interrupt(_) => "interrupt",
            RowKind::Idle => "idle",
            RowKind::User | RowKind::Other => "other",
        };
        let number = self.add(printable(&row.label()).into(), short_name(row), crate_of(&model.rows, row), kind);
        self.numbers.insert(id, number);
        number
    }

    /// Adds a row that the model has not.
    pub fn add_named(&mut self, name: &str, kind: &'static str) -> i64 {
        self.add(printable(name).into(), printable(name).into(), String::new(), kind)
    }

    fn add(&mut self, name: String, label: String, group: String, kind: &'static str) -> i64 {
        self.name.push(name);
        self.label.push(label);
        self.group.push(printable(&group).into());
        self.kind.push(kind);
        self.name.len() as i64 - 1
    }
}

impl Boxes {
    pub fn push(&mut self, row: i64, depth: usize, start: u64, length: u64) {
        self.row.push(row);
        self.depth.push(depth);
        self.start.push(start);
        self.length.push(length);
    }
}

impl Costs {
    pub fn push(&mut self, calls: u64, own: i64, inclusive: i64) {
        self.calls.push(calls);
        self.own.push(own);
        self.inclusive.push(inclusive);
    }
}

impl Numbers {
    fn new(view: &View, most_paths: usize, rows: &mut Rows) -> Self {
        let mut number = |row| rows.number(view.model, row);
        let mut functions = Functions::default();
        for row in view.used() {
            let cost = view.costs[row];
            functions.row.push(number(row));
            functions.costs.push(cost.calls, cost.own, cost.inclusive);
            functions.self_aside.push(cost.aside.own);
            functions.inclusive_aside.push(cost.aside.inclusive);
            functions.unsure.push(cost.is_unsure.into());
            functions.rough.push(cost.is_too_small.into());
        }
        let mut arcs = Arcs::default();
        for arc in view.links() {
            let Some(caller) = arc.caller else { continue };
            arcs.caller.push(number(caller));
            arcs.callee.push(number(arc.callee));
            arcs.calls.push(arc.calls);
            arcs.inclusive.push(arc.inclusive);
        }
        let flame = Flame::new(view.tree(), flame::work(view), most_paths, &mut number);
        let answers = Answers::new(view);
        let waits = answers.off_cpu_tree().filter(|tree| tree.nodes.iter().any(|node| node.own > 0));
        let off_cpu = waits.map(|tree| Flame::new(&tree, |index| tree.nodes[index].own, most_paths / 4, &mut number));
        let whole = flame::whole_run(view);
        let run = whole.as_ref().unwrap_or(view);
        Self {
            name: view.cpu.map_or("All CPUs".into(), |cpu| format!("CPU {cpu}")),
            cpu: view.cpu,
            elapsed: run.elapsed,
            work: view.work(),
            left_out: whole.as_ref().map(|whole| (whole.work() - view.work()).max(0)),
            uncertainty: view.uncertainty.moved + view.uncertainty.drift,
            uncertainty_words: head::uncertainty(view),
            overhead: view.model.is_measured().then_some(run.overhead + run.serving),
            idle: view.model.profile().map(|_| run.idle()),
            losses: losses(view),
            warnings: crate::reports::warnings::of(view).iter().map(|warning| printable(warning).into()).collect(),
            functions,
            arcs,
            flame,
            off_cpu,
            answers: answers::tables(view, &answers, rows),
        }
    }
}

/// The events that made the profile less than exact, if the profile tells.
fn losses(view: &View) -> Option<u64> {
    let cpus = view.model.profile()?.cpus.iter().filter(|cpu| view.cpu.is_none_or(|only| only == cpu.totals.cpu));
    let counts = cpus.flat_map(|cpu| {
        let Losses {
            resyncs,
            too_deep,
            clock_steps,
            unwrapped_interrupts,
            dropped_interrupts,
            dropped_samples,
            dropped_spans,
        } = cpu.totals.losses;
        let unplaced = cpu.unplaced.iter().map(|lost| lost.calls.max(1));
        unplaced.chain([
            resyncs,
            too_deep,
            clock_steps,
            unwrapped_interrupts,
            dropped_interrupts,
            dropped_samples,
            dropped_spans,
        ])
    });
    Some(counts.sum())
}
