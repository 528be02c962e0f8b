//! The profile in the form that `web/page/data.js` describes. Long lists go column by column, which is compact.

use super::trace::Trace;
use crate::model::{Model, RowId, RowKind, View};
use crate::reports::traced::Traced;
use crate::reports::{
    flame,
    labels::{crate_of, short_name, title},
};
use crate::symbols::printable;
use guprof::dump::Losses;
use serde::Serialize;
use std::collections::HashMap;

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
    views: Vec<Numbers>,
    trace: Option<Trace>,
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
struct Costs {
    calls: Vec<u64>,
    #[serde(rename = "self")]
    own: Vec<i64>,
    inclusive: Vec<i64>,
}

#[derive(Default, Serialize)]
struct Functions {
    row: Vec<i64>,
    #[serde(flatten)]
    costs: Costs,
    rough: Vec<u8>,
}

#[derive(Default, Serialize)]
struct Arcs {
    caller: Vec<i64>,
    callee: Vec<i64>,
    calls: Vec<u64>,
    inclusive: Vec<i64>,
}

#[derive(Default, Serialize)]
struct Flame {
    #[serde(flatten)]
    boxes: Boxes,
    #[serde(flatten)]
    costs: Costs,
}

#[derive(Serialize)]
struct Numbers {
    name: String,
    elapsed: i64,
    overhead: Option<i64>,
    idle: Option<i64>,
    losses: Option<u64>,
    warnings: Vec<String>,
    functions: Functions,
    arcs: Arcs,
    flame: Flame,
}

impl Report {
    pub fn new<'m>(view: &View, each_cpu: impl Iterator<Item = View<'m>>) -> Self {
        let (model, clock) = (view.model, &view.model.clock);
        let mut rows = Rows::default();
        let mut views = vec![Numbers::new(view, &mut rows)];
        views.extend(each_cpu.map(|view| Numbers::new(&view, &mut rows)));
        let unit = clock.unit_for([]);
        let build = model.profile().map(|profile| format!("build {:.12}", profile.header.build.to_string()));
        let facts = [Some(printable(model.name()).into()), Some(format!("timed by {}", clock.describe())), build];
        Self {
            kernel: title(view),
            facts: facts.into_iter().flatten().collect(),
            ticks_per_second: clock.per_second,
            counted: (!clock.is_time()).then_some(unit.name),
            per_tick: unit.per_tick,
            estimated: !model.is_measured(),
            views,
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
        let row = &model.rows[id];
        let kind = match row.kind {
            RowKind::Function | RowKind::Group | RowKind::Mark(_) => "code",
            RowKind::Interrupt(_) => "interrupt",
            RowKind::Idle | RowKind::User | RowKind::Other => "other",
        };
        let number = self.add(printable(&row.label()).into(), short_name(row), crate_of(&model.rows, row), kind);
        self.numbers.insert(id, number);
        number
    }

    pub fn add(&mut self, name: String, label: String, group: String, kind: &'static str) -> i64 {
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
    fn push(&mut self, calls: u64, own: i64, inclusive: i64) {
        self.calls.push(calls);
        self.own.push(own);
        self.inclusive.push(inclusive);
    }
}

impl Numbers {
    fn new(view: &View, rows: &mut Rows) -> Self {
        let mut number = |row| rows.number(view.model, row);
        let mut functions = Functions::default();
        for row in view.used() {
            let cost = view.costs[row];
            functions.row.push(number(row));
            functions.costs.push(cost.calls, cost.own, cost.inclusive);
            functions.rough.push(cost.is_too_small.into());
        }
        let mut arcs = Arcs::default();
        for arc in view.arcs.iter().chain(&view.mark_arcs) {
            let Some(caller) = arc.caller else { continue };
            arcs.caller.push(number(caller));
            arcs.callee.push(number(arc.callee));
            arcs.calls.push(arc.calls);
            arcs.inclusive.push(arc.inclusive);
        }
        let (tree, mut flame) = (view.tree(), Flame::default());
        let (extents, width) = flame::lay_out(tree, |index| tree.nodes[index].own);
        flame.boxes.push(-1, 0, 0, width);
        flame.costs.push(0, 0, view.elapsed - view.overhead);
        for (node, extent) in tree.nodes.iter().zip(extents).filter(|(_, extent)| extent.length > 0) {
            flame.boxes.push(number(node.row), node.depth + 1, extent.start, extent.length);
            flame.costs.push(node.calls, node.own, node.inclusive);
        }
        Self {
            name: view.cpu.map_or("All CPUs".into(), |cpu| format!("CPU {cpu}")),
            elapsed: view.elapsed,
            overhead: view.model.is_measured().then_some(view.overhead),
            idle: view.model.profile().map(|_| view.idle()),
            losses: losses(view),
            warnings: view.warnings.iter().map(|warning| printable(warning).into()).collect(),
            functions,
            arcs,
            flame,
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
