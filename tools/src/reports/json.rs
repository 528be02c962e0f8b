//! The report for scripts. Keys may be added, but none is ever taken away or given another meaning.

use super::{Options, warnings};
use crate::model::{Doubt, Figure, OverheadPart, RowId, RowSpread, Selection, Spread, View};
use crate::symbols::{Lines, Position};
use anyhow::Result;
use guprof::dump::{InstructionSet, Machine};
use serde::Serialize;
use serde_json::{Number, Value, json};
use std::io::Write;

#[derive(Serialize)]
struct Report<'a> {
    ticks_per_second: Number,
    clock: &'a str,
    machine: Option<&'static str>,
    build_id: Option<String>,
    recorder: Option<&'static str>,
    instruction_set: Option<&'static str>,
    /// Whether inclusive times were measured, not estimated.
    measured: bool,
    call_cost: f64,
    run: Value,
    wall: Option<u64>,
    cache: Option<&'a str>,
    devices: Vec<Value>,
    #[serde(flatten)]
    numbers: Numbers<'a>,
    cpus: Vec<Cpu<'a>>,
    trace: Option<crate::reports::trace_json::Trace<'a>>,
    coverage: Option<Value>,
    #[serde(flatten)]
    answers: serde_json::Map<String, Value>,
}

#[derive(Serialize)]
struct Numbers<'a> {
    elapsed: i64,
    overhead: i64,
    work: i64,
    idle: i64,
    before_kernel: i64,
    uncertainty: i64,
    moved: i64,
    drift: i64,
    spread: Option<Value>,
    warnings: Vec<String>,
    notes: Vec<String>,
    doubts: Vec<Value>,
    functions: Vec<Function<'a>>,
    arcs: Vec<Arc>,
    paths: Vec<Path<'a>>,
    overhead_events: Vec<Value>,
    overhead_causes: Vec<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    lines: Option<Vec<Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    call_sites: Option<Vec<Value>>,
}

#[derive(Serialize)]
struct Function<'a> {
    id: RowId,
    name: &'a str,
    image: Option<&'a str>,
    file: Option<&'a str>,
    aliases: &'a [String],
    kind: &'static str,
    address: Option<u64>,
    size: u64,
    calls: u64,
    recursive_calls: u64,
    #[serde(rename = "self")]
    own: i64,
    inclusive: i64,
    work: i64,
    inclusive_work: i64,
    too_small: bool,
    inlined: bool,
    cycle: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<Value>,
}

#[derive(Serialize)]
struct Arc {
    caller: Option<u64>,
    callee: Option<u64>,
    caller_id: Option<RowId>,
    callee_id: RowId,
    calls: u64,
    inclusive: i64,
}

#[derive(Serialize)]
struct Path<'a> {
    name: &'a str,
    id: RowId,
    parent: Option<usize>,
    calls: u64,
    #[serde(rename = "self")]
    own: i64,
    inclusive: i64,
}

#[derive(Serialize)]
struct Cpu<'a> {
    cpu: u32,
    elapsed: i64,
    overhead: i64,
    interrupts: u64,
    switches: u64,
    losses: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    report: Option<Numbers<'a>>,
}

/// Writes a view that was made with `selection`.
pub fn write(out: &mut dyn Write, view: &View, selection: &Selection, options: &Options) -> Result<()> {
    let model = view.model;
    let lines = options.lines.then(|| model.executable.lines()).transpose()?;
    let recorded = model.profile().into_iter().flat_map(|profile| &profile.cpus);
    let is_covered = |(_, cpu): &(usize, &guprof::profile::Cpu)| view.cpu.is_none_or(|number| number == cpu.totals.cpu);
    let cpus = recorded.enumerate().filter(is_covered).map(|(index, recorded)| {
        let (totals, lost) = (recorded.totals, recorded.totals.losses);
        let [elapsed, overhead, unplaced_ticks] = model.cpu_times(index);
        let losses = json!({
            "resyncs": lost.resyncs,
            "too_deep": lost.too_deep,
            "clock_steps": lost.clock_steps,
            "unwrapped_interrupts": lost.unwrapped_interrupts,
            "dropped_interrupts": lost.dropped_interrupts,
            "dropped_samples": lost.dropped_samples,
            "dropped_spans": lost.dropped_spans,
            "unplaced_calls": recorded.unplaced.iter().map(|unplaced| unplaced.calls).sum::<u64>(),
            "unplaced_ticks": unplaced_ticks,
        });
        let own = || model.select(&Selection { cpu: Some(totals.cpu), ..selection.clone() });
        let report = options.per_cpu.then(|| numbers(&own(), options, lines.as_ref()));
        let guprof::dump::Totals { cpu, interrupts, switches, .. } = totals;
        Cpu { cpu, elapsed, overhead, interrupts, switches, losses, report }
    });
    let header = model.profile().map(|profile| profile.header);
    let report = Report {
        ticks_per_second: number(model.clock.per_second),
        clock: model.clock.name(),
        machine: header.map(|header| match header.machine {
            Machine::InvariantTsc => "invariant-tsc",
            Machine::VariantTsc => "variant-tsc",
            Machine::Emulator => "emulator",
        }),
        build_id: header.map(|header| header.build.to_string()),
        recorder: header.map(|_| if model.is_observed() { "observer" } else { "kernel" }),
        instruction_set: header.map(|header| match header.instruction_set {
            InstructionSet::X86_64 => "x86_64",
            InstructionSet::I386 => "i386",
            InstructionSet::AArch64 => "aarch64",
            InstructionSet::RiscV64 => "riscv64",
            InstructionSet::RiscV32 => "riscv32",
            InstructionSet::Arm => "arm",
        }),
        measured: model.is_measured(),
        call_cost: model.clock.call_cost,
        run: super::run::json(model),
        wall: view.wall(),
        cache: model.clock.cache.as_deref(),
        devices: model.devices().into_iter().map(|(name, count)| json!({"name": name, "accesses": count})).collect(),
        numbers: numbers(view, options, lines.as_ref()),
        cpus: cpus.collect(),
        trace: crate::reports::trace_json::Trace::new(view),
        coverage: coverage(view, options),
        answers: super::answers::json::keys(view, options),
    };
    finish(out, &report)
}

fn coverage(view: &View, options: &Options) -> Option<Value> {
    let lines = view.model.is_observed().then(|| view.model.executable.lines().ok())??;
    Some(super::coverage::Chosen::new(view.model, &lines, options).ok()?.json(options))
}

fn numbers<'m>(view: &View<'m>, options: &Options, lines: Option<&Lines>) -> Numbers<'m> {
    let rows = &view.model.rows;
    let listed = options.rows(view);
    let (shown, left_out) = options.cut(&listed);
    let mut is_shown = vec![true; rows.len()];
    left_out.iter().for_each(|&row| is_shown[row] = false);
    let mut warnings = warnings::in_full(view);
    if !left_out.is_empty() {
        let (count, ticks) = (left_out.len(), left_out.iter().map(|&row| view.costs[row].own).sum::<i64>());
        warnings.push(format!("--top leaves out {count} rows with {ticks} ticks of self time, their arcs, and paths."));
    }
    let function = |&id: &RowId| {
        let (row, cost) = (&rows[id], &view.costs[id]);
        Function {
            id,
            name: &row.name,
            image: view.model.image_name(id),
            file: row.file.as_deref(),
            aliases: &row.aliases,
            kind: row.kind.name(),
            address: view.model.offset_of(id),
            size: row.size,
            calls: cost.calls,
            recursive_calls: cost.recursive_calls,
            own: cost.own,
            inclusive: cost.inclusive,
            work: cost.own - cost.aside.own,
            inclusive_work: cost.inclusive - cost.aside.inclusive,
            too_small: cost.is_too_small,
            inlined: row.is_inlined,
            cycle: cost.cycle.map(|index| index + 1),
            source: lines.map(|lines| source(row.address.and_then(|address| lines.outermost_at(address)))),
        }
    };
    let arcs = view.arcs.iter().filter(|arc| is_shown[arc.callee] && arc.caller.is_none_or(|row| is_shown[row]));
    let arcs = arcs.map(|arc| Arc {
        caller: arc.caller.and_then(|row| view.model.offset_of(row)),
        callee: view.model.offset_of(arc.callee),
        caller_id: arc.caller,
        callee_id: arc.callee,
        calls: arc.calls,
        inclusive: arc.inclusive,
    });
    let is_measured = view.model.is_measured();
    let nodes = if is_measured && left_out.is_empty() { &view.tree().nodes[..] } else { &[] };
    let paths = nodes.iter().map(|node| Path {
        name: &rows[node.row].name,
        id: node.row,
        parent: node.parent,
        calls: node.calls,
        own: node.own,
        inclusive: node.inclusive,
    });
    let cause = |(row, overhead): (RowId, i64)| json!({"id": row, "name": rows[row].name, "overhead": overhead});
    let line = |line: crate::model::Line| json!({"id": line.row, "source": source(line.position), "self": line.own});
    let site = |site: crate::model::CallSite| {
        json!({
            "caller_id": site.caller,
            "callee_id": site.callee,
            "source": source(site.position),
            "calls": site.calls,
            "inclusive": site.inclusive,
        })
    };
    Numbers {
        elapsed: view.elapsed,
        overhead: view.overhead,
        work: view.work(),
        idle: view.idle(),
        before_kernel: view.before_kernel,
        uncertainty: view.uncertainty.moved + view.uncertainty.drift,
        moved: view.uncertainty.moved,
        drift: view.uncertainty.drift,
        spread: view.spread.as_ref().map(|all| spread(view, all)),
        warnings,
        notes: warnings::notes(view),
        doubts: view.doubts.iter().map(|one| doubt(view, one)).collect(),
        functions: shown.iter().map(function).collect(),
        arcs: arcs.collect(),
        paths: paths.collect(),
        overhead_events: view.overhead_parts().into_iter().map(event).collect(),
        overhead_causes: view.overhead_causes().into_iter().map(cause).collect(),
        lines: lines
            .filter(|_| !is_measured || view.model.is_observed())
            .map(|lines| view.lines(lines).into_iter().map(line).collect()),
        call_sites: lines.filter(|_| is_measured).map(|lines| view.call_sites(lines).into_iter().map(site).collect()),
    }
}

fn doubt(view: &View, doubt: &Doubt) -> Value {
    let figure = |figure: &Figure| match figure {
        Figure::Names => "names",
        Figure::Calls => "calls",
        Figure::Own => "self",
        Figure::Inclusive => "inclusive",
        Figure::Spans => "spans",
    };
    let row =
        |&(id, at_most): &(RowId, Option<i64>)| json!({"id": id, "name": view.model.rows[id].name, "at_most": at_most});
    let cause = json!(doubt.cause);
    json!({
        "cause": cause["cause"],
        "detail": cause["detail"],
        "touches": view.touched_by(doubt).iter().map(figure).collect::<Vec<_>>(),
        "rows": doubt.rows.as_ref().map(|rows| rows.iter().map(row).collect::<Vec<_>>()),
        "at_most": doubt.at_most,
        "places": doubt.places,
        "question": warnings::question(view, doubt).map(|question| question.key()),
        "warning": warnings::is_warning(view, doubt),
        "text": warnings::text(view, doubt),
    })
}

pub(super) fn spread(view: &View, spread: &Spread) -> Value {
    let row = |&RowSpread { row, own, calls }: &RowSpread| json!({"id": row, "name": view.model.rows[row].name, "self": own, "calls": calls});
    json!({"runs": spread.runs, "work": spread.work, "rows": spread.rows.iter().map(row).collect::<Vec<_>>()})
}

fn event(OverheadPart { event, count, ticks }: OverheadPart) -> Value {
    json!({"event": super::text::overhead::names(event).0, "count": count, "overhead": ticks})
}

fn source(position: Option<Position>) -> Value {
    position.map_or(Value::Null, |Position { file, line }| json!({"file": file, "line": line}))
}

/// A whole number is written with no point, so that a typed reader can take it for an integer.
pub(super) fn number(value: f64) -> Number {
    Number::from_f64(value).filter(|_| value.fract() != 0.0).unwrap_or_else(|| (value as u64).into())
}

pub(super) fn finish(out: &mut dyn Write, value: &impl Serialize) -> Result<()> {
    serde_json::to_writer_pretty(&mut *out, value).map_err(std::io::Error::from)?;
    Ok(writeln!(out)?)
}
