//! The profile in the form that `web/page/data.js` describes. Long lists go column by column, which is compact.

use super::answers::{Table, Tables};
use super::graph::Graph;
use super::latency::Latency;
use super::rows::Rows;
use super::scopes::{Kind, Scope, Scopes};
use super::source::{Counts, Source};
use super::summary::Summary;
use super::trace::{Share, Trace};
use crate::model::answers::Answers;
use crate::model::{Tick, View};
use crate::reports::text::head;
use crate::reports::traced::Traced;
use crate::reports::units::readable;
use crate::reports::{flame, labels::title, run};
use crate::symbols::printable;
use serde::Serialize;
use std::collections::BTreeMap;
use std::path::PathBuf;

/// The most paths in the whole report's flame graph. The narrowest are folded.
const MAX_PATHS: usize = 60_000;

/// A narrower scope has its share of those paths, and at least this many.
const LEAST_PATHS: usize = 2000;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report<'a> {
    kernel: String,
    facts: Vec<String>,
    ticks_per_second: f64,
    /// The unit of times, if they are no seconds.
    counted: Option<String>,
    per_tick: f64,
    estimated: bool,
    sampled: bool,
    #[serde(flatten)]
    scopes: &'a Scopes,
    #[serde(flatten)]
    shared: &'a Shared<'a>,
}

/// What the numbers of every scope point into.
#[derive(Serialize)]
struct Shared<'a> {
    rows: Rows,
    trace: Option<Trace>,
    source: Option<Source<'a>>,
    #[serde(skip)]
    coverage: Option<Table>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Numbers {
    #[serde(flatten)]
    summary: Summary,
    work: Graph,
    off_cpu: Option<Graph>,
    answers: Vec<Table>,
    latency: Vec<Latency>,
    boxes: Option<Vec<Vec<usize>>>,
    lines: BTreeMap<i64, Counts>,
}

/// The JSON of the numbers of each scope and of the report as a whole, each after the id of its element.
pub fn scripts(view: &View, folders: &[PathBuf]) -> serde_json::Result<Vec<(String, String)>> {
    let (model, clock) = (view.model, &view.model.clock);
    let (scopes, traced, whole) = (Scopes::new(view), Traced::find(view), flame::whole_run(view));
    let lines = model.is_observed().then(|| model.executable.lines().ok()).flatten().filter(|lines| !lines.is_empty());
    let mut rows = Rows::default();
    let source = lines.as_ref().map(|lines| Source::new(view, lines, folders, &mut rows));
    let trace = traced.as_ref().map(|traced| Trace::new(traced, &scopes, &mut rows));
    let coverage = lines.as_ref().and_then(|lines| super::coverage::table(model, lines));
    let mut shared = Shared { rows, trace, source, coverage };

    let mut scripts = Vec::new();
    for (index, scope) in scopes.all.iter().enumerate() {
        let narrowed = (scope.kind != Kind::All).then(|| model.select(&scope.selection));
        let own_run = narrowed.as_ref().filter(|_| scope.kind == Kind::Cpu).map(|it| (flame::whole_run(it), it));
        let run = own_run.as_ref().map_or(whole.as_ref().unwrap_or(view), |(whole, it)| whole.as_ref().unwrap_or(it));
        let numbers = shared.numbers(narrowed.as_ref().unwrap_or(view), run, (index, scope), &scopes);
        scripts.push((format!("view-{index}"), serde_json::to_string(&numbers)?));
    }

    let unit = clock.unit_for([]);
    let facts = [
        Some(model.name().into()),
        run::work(model),
        view.chosen_threads(),
        Some(if clock.is_time() { format!("timed by {}", clock.describe()) } else { clock.describe() }),
        head::spread(view).as_deref().map(readable),
    ];
    let report = Report {
        kernel: title(view),
        facts: facts.iter().flatten().map(|fact| printable(fact).into()).collect(),
        ticks_per_second: clock.per_second,
        counted: (!clock.is_time()).then_some(unit.name),
        per_tick: unit.per_tick,
        estimated: !model.is_measured(),
        sampled: clock.tick == Tick::Samples,
        scopes: &scopes,
        shared: &shared,
    };
    scripts.push(("report".into(), serde_json::to_string(&report)?));
    Ok(scripts)
}

impl Shared<'_> {
    fn numbers(&mut self, view: &View, run: &View, (index, scope): (usize, &Scope), scopes: &Scopes) -> Numbers {
        let (rows, answers) = (&mut self.rows, Answers::new(view));
        let most = LEAST_PATHS.max((MAX_PATHS as f64 * scope.share) as usize);
        let mut number = |row| rows.number(view.model, row);
        let waits = Some(flame::waits(&answers)).filter(|tree| tree.nodes.iter().any(|node| node.own > 0));
        let Share { boxes, mut latency } =
            self.trace.as_mut().map(|trace| std::mem::take(&mut trace.shares[index])).unwrap_or_default();
        let timed = answers.timed.iter().filter(|_| scope.kind.has_timed_calls());
        latency.extend(timed.map(|timed| Latency::of_run(timed, &answers, &mut number)));
        let (trace, coverage) = (self.trace.as_ref(), self.coverage.as_ref());
        Numbers {
            summary: Summary::new(view, run, scope.kind),
            work: Graph::of_work(view, most, &mut number),
            off_cpu: waits.map(|tree| Graph::of_waits(&tree, LEAST_PATHS.max(most / 4), &mut number)),
            answers: Tables { view, kind: scope.kind, scopes, trace, rows, coverage }.all(&answers),
            latency,
            boxes,
            lines: self.source.as_mut().map(|source| source.counts(view, index == 0)).unwrap_or_default(),
        }
    }
}
