//! The key `trace` of the JSON report: the windows that a trace covers, and each row's latency.

use super::traced::Traced;
use crate::model::timeline::{Latency, Percentiles, ThreadId, Window};
use crate::model::{RowId, View};
use guprof::dump::Frozen;
use serde::Serialize;
use serde_json::{Value, json};
use std::borrow::Cow;

/// What a trace adds to the JSON report.
#[derive(Serialize)]
pub struct Trace<'a> {
    coverage: Vec<String>,
    windows: Vec<Value>,
    lost_events: u64,
    contradictions: u64,
    functions: Vec<Function<'a>>,
}

#[derive(Serialize)]
struct Function<'a> {
    id: RowId,
    name: &'a str,
    kind: &'static str,
    address: Option<u64>,
    calls: u64,
    #[serde(rename = "self")]
    own: i64,
    count: usize,
    cut: usize,
    duration: Option<Ranked<'a>>,
    wall: Option<Ranked<'a>>,
}

#[derive(Serialize)]
struct Ranked<'a> {
    min: u64,
    median: u64,
    p99: u64,
    max: u64,
    worst: Worst<'a>,
}

#[derive(Serialize)]
struct Worst<'a> {
    at: u64,
    timeline: u64,
    cpu: u32,
    thread: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    thread_name: Option<String>,
    depth: u32,
    path: Vec<Cow<'a, str>>,
}

impl<'a> Trace<'a> {
    /// Returns `None` if the view has no trace.
    pub fn new(view: &'a View<'a>) -> Option<Self> {
        let traced = Traced::find(view)?;
        Some(Self {
            coverage: traced.coverage(),
            windows: traced.timeline.windows.iter().map(window).collect(),
            lost_events: traced.lost(),
            contradictions: traced.timeline.contradictions,
            functions: traced.timeline.latencies().iter().map(|latency| function(&traced, latency)).collect(),
        })
    }
}

fn window(&Window { cpu, from, to, events, lost_before, lost_after, frozen }: &Window) -> Value {
    let frozen = match frozen {
        Frozen::No => None,
        Frozen::Full => Some("full"),
        Frozen::ByKernel => Some("kernel"),
        Frozen::ByTrigger => Some("trigger"),
    };
    json!({
        "cpu": cpu, "from": from, "to": to, "events": events,
        "lost_before": lost_before, "lost_after": lost_after, "frozen": frozen,
    })
}

fn function<'a>(traced: &Traced<'a>, latency: &Latency) -> Function<'a> {
    let (row, whole) = (&traced.view.model.rows[latency.row], latency.whole.as_ref());
    Function {
        id: latency.row,
        name: &row.name,
        kind: row.kind.name(),
        address: row.address,
        calls: latency.calls,
        own: latency.own,
        count: whole.map_or(0, |whole| whole.count),
        cut: latency.cut,
        duration: whole.map(|whole| percentiles(traced, &whole.running)),
        wall: whole.map(|whole| percentiles(traced, &whole.wall)),
    }
}

fn percentiles<'a>(traced: &Traced<'a>, &Percentiles { min, median, p99, max, worst, .. }: &Percentiles) -> Ranked<'a> {
    let (start, depth) = (worst.scope.start, worst.scope.depth + 1);
    let thread = match worst.thread.id {
        ThreadId::Numbered(number) => Some(number),
        ThreadId::OnCpu(_) => None,
    };
    let path = traced.path(worst).into_iter().map(|subject| traced.name(subject)).collect();
    let thread_name = traced.given_name(worst.thread.id);
    let worst = Worst { at: start.clock, timeline: start.time, cpu: start.cpu, thread, thread_name, depth, path };
    Ranked { min, median, p99, max, worst }
}
