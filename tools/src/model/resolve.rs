//! Turns a profile's addresses into rows.

use super::keys::{self, Labels};
use super::rows::Rows;
use super::{Cause, Clock, Doubt, Model, Naming, Recording, RowId, RowKind, files, settle, stated};
use crate::files::{Data, Gmon};
use crate::symbols::Executable;
use anyhow::{Result, bail, ensure};
use guprof::dump::{BUCKET_BYTES, NodeKind, Origin, Source};
use guprof::profile::{Cpu, Profile};

/// The root of what the profiler's own functions called.
const SERVING: &str = "<for the profiler>";

/// Whose time a node's is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Account {
    Work,
    Idle,
    /// The kernel had yet to start.
    Before,
    /// It is one of the profiler's functions, or lies below one.
    Serving,
}

/// What one CPU recorded, or what a gmon.out holds, by row. No time is below zero.
#[derive(Default)]
pub(super) struct Part {
    pub cpu: Option<u32>,
    pub elapsed: i64,
    pub overhead: i64,
    /// The part of the overhead that the profiler's own functions took.
    pub own_functions: i64,
    /// The elapsed time that the file states, and what its times add up to.
    pub stated: i64,
    pub recorded_sum: i64,
    /// See [`super::Uncertainty`].
    pub moved: i64,
    pub drift: i64,
    /// The rows that time was moved to or from.
    pub changed: Vec<RowId>,
    /// Rows whose self time may be off, and by how much at most.
    pub unsure: Vec<(RowId, i64)>,
    /// The row of each of the dump's nodes.
    pub nodes: Vec<RowId>,
    pub node_ticks: Vec<i64>,
    pub accounts: Vec<Account>,
    /// The row of each of the dump's unplaced functions.
    pub unplaced: Vec<RowId>,
    pub unplaced_ticks: Vec<i64>,
    /// The row of each of the dump's masked functions, and of each of its latencies.
    pub masked: Vec<RowId>,
    pub timed: Vec<RowId>,
    /// Without a call tree: self times, and what rounding took from each. A row may come more than once.
    pub ticks: Vec<(RowId, i64, f32)>,
    /// Without a call tree: caller, callee and count.
    pub calls: Vec<(Option<RowId>, RowId, u64)>,
}

pub(super) fn model(executable: Executable, recording: Recording, naming: &Naming) -> Result<Model> {
    let mut doubts: Vec<Doubt> = recording.doubts.iter().cloned().map(Doubt::of).collect();
    let (clock, slide, mut rows, runs) = match &recording.data {
        Data::Dump(profile) => {
            let header = &profile.header;
            let placement = executable.place(header.build, header.anchor)?;
            doubts.extend((!placement.is_verified).then(|| Doubt::of(Cause::UncheckedBuild(header.build))));
            let naming =
                Naming { fold_labels: naming.fold_labels || header.source != Source::Samples, ..naming.clone() };
            let nodes = profile.cpus.iter().flat_map(|cpu| &cpu.nodes);
            let code = nodes.filter(|node| !node.kind.is_root() && !profile.marks.contains_key(&node.pc));
            let seen = code.map(|node| (node.pc, node.calls > 0));
            let mut rows = Rows::new(&executable, placement.slide, &naming, seen, header.origin == Origin::Kernel);
            let mut runs: Vec<Vec<Part>> = Vec::new();
            for run in std::iter::once(profile).chain(&profile.repeats) {
                let is_alike = (run.header.source, run.header.origin) == (header.source, header.origin);
                ensure!(is_alike, "the runs in {} have different clocks; record it again", recording.name);
                rows.slide = placement.slide.wrapping_add(run.header.anchor.wrapping_sub(header.anchor));
                runs.push(run.cpus.iter().map(|cpu| dump_part(run, cpu, &mut rows)).collect());
            }
            (Clock::of_dump(profile), placement.slide, rows, runs)
        }
        Data::Gmon(gmon) => {
            let slide = gmon_slide(gmon, &executable, &recording.name)?;
            let mut rows = Rows::new(&executable, slide, naming, gmon.calls.iter().map(|call| (call.to, true)), true);
            let part = gmon_part(gmon, &mut rows);
            (Clock::of_gmon(gmon), slide, rows, vec![vec![part]])
        }
    };
    doubts.extend((rows.strays > 0).then(|| Doubt::of(Cause::Strays(rows.strays as u64))));
    let [pathless, cycle, serving] =
        ["<path unknown>", "<cycle>", SERVING].map(|name| rows.named(RowKind::Other, name));
    let Rows { mut rows, symbol_rows, uncovered, .. } = rows;
    files::tell_apart(&executable, &mut rows, runs.iter().flatten().flat_map(Part::rows));
    let mut model = Model {
        members: Default::default(),
        executable,
        clock,
        rows,
        slide,
        recording,
        doubts,
        runs,
        symbol_rows,
        pathless,
        cycle,
        serving,
        uncovered,
        has_inlined: false,
    };
    model.members = keys::members(model.profile());
    let stated = model.profile().map(|profile| stated::doubts(&model, profile));
    model.doubts.extend(stated.into_iter().flatten());
    Ok(model)
}

impl Part {
    /// The rows that it has anything for, some more than once.
    fn rows(&self) -> impl Iterator<Item = RowId> {
        let flat = self.ticks.iter().map(|ticks| ticks.0).chain(self.calls.iter().map(|call| call.1));
        self.nodes.iter().chain(&self.unplaced).copied().chain(flat)
    }

    /// Moves the profiler's own functions to the overhead, and leaves no time below zero. `cpu` has the tree, if any.
    fn finish(mut self, rows: &mut Rows, cpu: Option<&Cpu>) -> Self {
        let serving = rows.named(RowKind::Other, SERVING);
        let is_own = |row: RowId| rows.rows[row].is_profilers;
        self.recorded_sum = self.sum(cpu.is_some());
        let nodes =
            self.nodes.iter().zip(&mut self.node_ticks).chain(self.unplaced.iter().zip(&mut self.unplaced_ticks));
        let placed: i64 = nodes.filter(|node| is_own(*node.0)).map(|node| std::mem::take(node.1)).sum();
        let flat: i64 = self.ticks.extract_if(.., |ticks| is_own(ticks.0)).map(|ticks| ticks.1).sum();
        self.own_functions = if cpu.is_some() { placed } else { flat };
        self.overhead += self.own_functions;
        self.calls.retain_mut(|(caller, callee, _)| {
            *caller = caller.map(|caller| if is_own(caller) { serving } else { caller });
            !is_own(*callee)
        });
        match cpu {
            Some(cpu) => settle::tree(&mut self, cpu),
            None => settle::flat(&mut self),
        }
        // No share may pass the whole, even in a dump that is not consistent.
        self.elapsed = self.stated.max(self.sum(cpu.is_some()));
        self
    }

    fn sum(&self, has_tree: bool) -> i64 {
        let placed = self.node_ticks.iter().chain(&self.unplaced_ticks);
        self.overhead + if has_tree { placed.sum::<i64>() } else { self.ticks.iter().map(|ticks| ticks.1).sum() }
    }
}

fn dump_part(profile: &Profile, cpu: &Cpu, rows: &mut Rows) -> Part {
    let drift = match cpu.totals.call_cost {
        [0, _] | [_, 0] => 0.0,
        [start, halt] => cpu.totals.overhead as f64 * start.abs_diff(halt) as f64 / start as f64,
    };
    let labels = Labels::of(profile);
    let mut part = Part {
        cpu: Some(cpu.totals.cpu),
        stated: cpu.totals.elapsed as i64,
        overhead: cpu.totals.overhead,
        drift: drift.clamp(0.0, cpu.totals.elapsed as f64).round() as i64,
        unsure: cpu
            .unsure
            .iter()
            .map(|unsure| (rows.mark_or_function(unsure.function, &profile.marks), unsure.ticks as i64))
            .collect(),
        nodes: cpu.nodes.iter().map(|node| labels.row(node.kind, node.pc, rows)).collect(),
        node_ticks: cpu.nodes.iter().map(|node| node.ticks).collect(),
        unplaced: cpu.unplaced.iter().map(|lost| labels.row(NodeKind::Mark, lost.function, rows)).collect(),
        unplaced_ticks: cpu.unplaced.iter().map(|lost| lost.ticks).collect(),
        masked: cpu.masked.iter().map(|spent| labels.row(NodeKind::Call, spent.pc, rows)).collect(),
        ..Part::default()
    };
    for (kept, _) in &cpu.latencies {
        part.timed.push(labels.row(if kept.is_trap { NodeKind::Trap } else { NodeKind::Call }, kept.function, rows));
    }
    for (node, &row) in cpu.nodes.iter().zip(&part.nodes) {
        part.accounts.push(match node.parent {
            _ if rows.rows[row].is_profilers => Account::Serving,
            Some(parent) => part.accounts[parent as usize],
            None if node.kind == NodeKind::Idle => Account::Idle,
            None if node.kind == NodeKind::Before => Account::Before,
            None => Account::Work,
        });
    }
    if profile.header.source != Source::Samples {
        return part.finish(rows, Some(cpu));
    }
    part.ticks.extend(part.unplaced.iter().zip(&cpu.unplaced).map(|(&row, lost)| (row, lost.ticks, 0.0)));
    for samples in &cpu.samples {
        rows.share(samples.pc..samples.pc.saturating_add(BUCKET_BYTES), samples.count as i64, &mut part.ticks);
    }
    if cpu.totals.losses.dropped_samples > 0 {
        part.ticks.push((rows.named(RowKind::Other, "dropped samples"), cpu.totals.losses.dropped_samples as i64, 0.0));
    }
    for (node, &row) in cpu.nodes.iter().zip(&part.nodes) {
        part.ticks.push((row, node.ticks, 0.0));
        let caller = match rows.rows[row].kind {
            RowKind::Mark(function) => Some(function),
            _ if profile.marks.contains_key(&node.pc) => continue,
            // A call that ends its function returns to the first byte of the next one.
            _ => node.site.checked_sub(1).filter(|_| node.kind == NodeKind::Arc).and_then(|pc| rows.known(pc)),
        };
        part.calls.push((caller, row, node.calls));
    }
    part.finish(rows, None)
}

fn gmon_part(gmon: &Gmon, rows: &mut Rows) -> Part {
    let mut part = Part::default();
    for histogram in &gmon.histograms {
        for &(bin, ticks) in &histogram.bins {
            rows.share(histogram.addresses(bin), ticks, &mut part.ticks);
            part.stated += ticks;
        }
    }
    let caller = |rows: &Rows, pc: u64| if pc == 0 { None } else { rows.known(pc) };
    part.calls = gmon.calls.iter().map(|call| (caller(rows, call.from), rows.function(call.to), call.count)).collect();
    part.finish(rows, None)
}

/// How far the profiled program was moved. Present C libraries take that out themselves; older ones left it in.
fn gmon_slide(gmon: &Gmon, executable: &Executable, name: &str) -> Result<u64> {
    const PAGE: u64 = 4096;
    let ranges = || gmon.histograms.iter().map(|histogram| &histogram.range).filter(|range| !range.is_empty());
    let (Some(low), Some(high)) = (ranges().map(|range| range.start).min(), ranges().map(|range| range.end).max())
    else {
        return Ok(0);
    };
    let (Some(first), Some(last)) = (executable.symbols.first(), executable.symbols.last()) else { return Ok(0) };
    let (start, end) = (first.address, last.reach);
    if low < end && start < high {
        return Ok(0);
    }
    // The histogram ends where the text does, and a program moves by whole pages.
    let slide = high.wrapping_sub(end).wrapping_add(PAGE / 2) & !(PAGE - 1);
    let ends_alike = high.wrapping_sub(slide).abs_diff(end) <= 64;
    let callees_fit = gmon.calls.iter().all(|call| executable.symbols.index_at(call.to.wrapping_sub(slide)).is_some());
    if ends_alike && callees_fit && low.wrapping_sub(slide) < end {
        return Ok(slide);
    }
    bail!(
        "{name} covers {low:#x} to {high:#x}, but the code of {} lies from {start:#x} to {end:#x}; \
         give the executable that was profiled",
        executable.name
    )
}
