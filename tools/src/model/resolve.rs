//! Turns a profile's addresses into rows.

use super::rows::Rows;
use super::{Clock, Model, Naming, RowId, RowKind};
use crate::files::{Data, Gmon, Recording};
use crate::symbols::Executable;
use anyhow::{Result, bail};
use guprof::dump::{BUCKET_BYTES, NodeKind, Source};
use guprof::profile::{Cpu, Profile};

/// What one CPU recorded, or what a gmon.out holds, by row.
#[derive(Default)]
pub(super) struct Part {
    pub cpu: Option<u32>,
    pub elapsed: i64,
    pub overhead: i64,
    /// The row of each of the dump's nodes.
    pub nodes: Vec<RowId>,
    /// The row of each of the dump's unplaced functions.
    pub unplaced: Vec<RowId>,
    /// Without a call tree: self times, and what rounding took from each. A row may come more than once.
    pub ticks: Vec<(RowId, i64, f32)>,
    /// Without a call tree: caller, callee and count.
    pub calls: Vec<(Option<RowId>, RowId, u64)>,
}

pub(super) fn model(executable: Executable, mut recording: Recording, naming: &Naming) -> Result<Model> {
    let symbols = &executable.symbols;
    let (clock, slide, mut rows, parts) = match &recording.data {
        Data::Dump(profile) => {
            let placement = executable.place(profile.header.build, profile.header.anchor)?;
            if !placement.is_verified {
                recording.warnings.push(format!(
                    "{} cannot be checked against the profile's build id, {}. If it is another build, every name is wrong.",
                    executable.name, profile.header.build
                ));
            }
            let has_tree = profile.header.source != Source::Samples;
            let naming = Naming { fold_labels: naming.fold_labels || has_tree, ..naming.clone() };
            let nodes = profile.cpus.iter().flat_map(|cpu| &cpu.nodes);
            let callees = nodes.filter(|node| node.calls > 0 && !profile.marks.contains_key(&node.pc));
            let mut rows = Rows::new(symbols, placement.slide, &naming, callees.map(|node| node.pc));
            let parts = profile.cpus.iter().map(|cpu| dump_part(profile, cpu, &mut rows)).collect();
            (Clock::of_dump(&profile.header), placement.slide, rows, parts)
        }
        Data::Gmon(gmon) => {
            let slide = gmon_slide(gmon, &executable, &recording.name)?;
            let mut rows = Rows::new(symbols, slide, naming, gmon.calls.iter().map(|call| call.to));
            let part = gmon_part(gmon, &mut rows);
            (Clock::of_gmon(gmon), slide, rows, vec![part])
        }
    };
    if rows.strays > 0 {
        recording.warnings.push(format!(
            "{} of the addresses that were called have no symbol in {}, and are named by number. \
             It may be partly stripped, or another build.",
            rows.strays, executable.name
        ));
    }
    let pathless = rows.named(RowKind::Other, "<path unknown>");
    let Rows { rows, symbol_rows, .. } = rows;
    Ok(Model { executable, clock, rows, slide, recording, parts, symbol_rows, pathless })
}

fn dump_part(profile: &Profile, cpu: &Cpu, rows: &mut Rows) -> Part {
    let mut part = Part {
        cpu: Some(cpu.totals.cpu),
        elapsed: cpu.totals.elapsed as i64,
        overhead: cpu.totals.overhead,
        nodes: cpu.nodes.iter().map(|node| rows.node(node, &profile.marks)).collect(),
        unplaced: cpu.unplaced.iter().map(|lost| rows.mark_or_function(lost.function, &profile.marks)).collect(),
        ..Part::default()
    };
    if profile.header.source != Source::Samples {
        return part;
    }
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
    part
}

fn gmon_part(gmon: &Gmon, rows: &mut Rows) -> Part {
    let mut part = Part::default();
    for histogram in &gmon.histograms {
        for &(bin, ticks) in &histogram.bins {
            rows.share(histogram.addresses(bin), ticks, &mut part.ticks);
            part.elapsed += ticks;
        }
    }
    let caller = |rows: &Rows, pc: u64| if pc == 0 { None } else { rows.known(pc) };
    part.calls = gmon.calls.iter().map(|call| (caller(rows, call.from), rows.function(call.to), call.count)).collect();
    part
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
