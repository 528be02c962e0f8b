//! A gmon.out that unmodified GNU gprof reads right. It ignores FreeBSD's wide counters, so it needs its own.
//!
//! Each function gets a histogram of one two-byte bin, which no neighbour can share.

use crate::files::{Call, Gmon, Histogram, Layout};
use crate::model::{Model, RowId, Tick, View};
use crate::symbols::{Symbol, SymbolKind};
use anyhow::{Result, ensure};
use std::collections::HashMap;
use std::io::Write;
use std::path::Path;

/// The counts add up to no more than this, so that no bin wraps and the repeated records stay under 2 MB.
const MOST_COUNTS: i64 = 1 << 31;

/// Writes the export, and returns what the format could not hold. `path` is where `out` leads, if to a file.
pub fn write(out: &mut dyn Write, view: &View, path: Option<&Path>) -> Result<Vec<String>> {
    let model = view.model;
    let mut times = vec![0; view.costs.len()];
    view.costs.iter().enumerate().for_each(|(row, cost)| times[model.function_of(row)] += cost.own);
    let mut functions: Vec<(u64, i64)> =
        view.used().into_iter().filter_map(|row| Some((address(model, row)?, times[row]))).collect();
    // GNU gprof searches the earlier records for each new one, and the heaviest are repeated most.
    functions.sort_by_key(|&(_, ticks)| -ticks);
    let mut warnings = Vec::new();

    let total: i64 = functions.iter().map(|function| function.1).sum();
    let scale = std::iter::successors(Some(1), |scale| Some(scale * 10)).find(|scale| total / scale < MOST_COUNTS);
    let scale = scale.unwrap_or(1);
    let histogram = |&(address, ticks): &(u64, i64)| {
        let start = address.saturating_add(1).min(u64::MAX - 2) & !1;
        let count = if ticks > 0 { ((ticks + scale / 2) / scale).max(1) } else { 0 };
        Histogram { range: start..start + 2, bin_count: 1, bins: vec![(0, count)] }
    };
    let (dimension, rate) = dimension(view, scale);
    let calls = calls(view, &mut warnings);
    let gmon =
        Gmon { layout: Layout::Gnu, rate, dimension, histograms: functions.iter().map(histogram).collect(), calls };
    ensure!(!gmon.histograms.is_empty(), "no function ran, so there is nothing for GNU gprof to read");
    crate::files::gmon::write(out, &gmon, model.executable.hints())?;

    if scale > 1 {
        warnings.push(format!("Times are rounded to {scale} ticks, to fit GNU gprof's counters."));
    }
    let left_out = view.elapsed - functions.iter().map(|function| function.1).sum::<i64>();
    if left_out != 0 {
        let others = if model.executable.images().nth(1).is_some() { "other images, " } else { "" };
        warnings.push(format!(
            "GNU gprof has rows for functions alone, so {} of {others}overhead, idle, user mode and stubs are left out.",
            model.clock.show(left_out)
        ));
    }
    let symbols = &model.executable.symbols;
    let ran = functions.iter().filter_map(|&(address, _)| symbols.function_at(address));
    let last = own_symbols(model).last().map(|symbol| symbol.address);
    let dropped = ran.filter(|symbol| is_dropped(symbol) || Some(symbol.address) == last).count();
    if dropped > 0 {
        let remedy = match path.map(|path| path.with_added_extension("syms")) {
            Some(listing) => {
                std::fs::write(&listing, symbol_listing(view))?;
                format!("Run it with `-S {}`, which lists them all.", listing.display())
            }
            None => "Give -o FILE to get a symbol list that mends this.".into(),
        };
        warnings.push(format!("GNU gprof would drop {} that ran. {remedy}", super::counted(dropped, "function")));
    }
    Ok(warnings)
}

/// A function's address, if it is the main file's. GNU gprof reads no other.
fn address(model: &Model, row: RowId) -> Option<u64> {
    model.rows[row].address.filter(|_| model.rows[row].image == Some(0))
}

fn own_symbols(model: &Model) -> impl Iterator<Item = &Symbol> {
    model.executable.symbols.iter().filter(|it| model.executable.locate(it.address).is_some_and(|at| at.image == 0))
}

fn own_functions(model: &Model) -> impl Iterator<Item = &Symbol> {
    own_symbols(model).filter(|symbol| !matches!(symbol.kind, SymbolKind::Label(_)))
}

/// The unit that GNU gprof prints, and the counts in one of it.
fn dimension(view: &View, scale: i64) -> (String, f64) {
    let clock = &view.model.clock;
    let name = match &clock.tick {
        Tick::Samples if clock.per_second >= 1.0 && clock.per_second.fract() == 0.0 && scale == 1 => {
            return ("seconds".into(), clock.per_second);
        }
        Tick::Instructions => "instructions",
        Tick::Counter(unit) => unit,
        Tick::Tsc => "cycles",
        _ => "ticks",
    };
    let prefixes = [("", 1), ("k", 1_000), ("M", 1_000_000), ("G", 1_000_000_000)];
    let (prefix, size) = prefixes.into_iter().find(|&(_, size)| size >= scale).unwrap_or(prefixes[3]);
    (format!("{prefix}{name}"), (size / scale) as f64)
}

/// GNU gprof drops a call that comes from no function, so each gets a caller: the code that holds its return
/// address, which is often an interrupt stub, or else one function that never ran.
fn calls(view: &View, warnings: &mut Vec<String>) -> Vec<Call> {
    let model = view.model;
    let mut sites: HashMap<RowId, u64> = HashMap::new();
    for (index, cpu) in model.profile().iter().flat_map(|profile| &profile.cpus).enumerate() {
        for (number, node) in (0..).zip(&cpu.nodes) {
            let is_first = node.parent.is_none_or(|parent| cpu.nodes[parent as usize].kind.is_root());
            let site = node.site.wrapping_sub(model.slide).wrapping_sub(1);
            let row = model.node_row(index, number);
            if is_first
                && node.site != 0
                && model.row_at(site).is_some_and(|caller| caller != row && address(model, caller).is_some())
            {
                sites.insert(row, site);
            }
        }
    }
    let never_ran =
        |symbol: &&Symbol| model.row_at(symbol.address).is_some_and(|row| view.costs[row] == Default::default());
    let idle = || own_functions(model).filter(never_ran).filter(|symbol| !is_dropped(symbol));
    let stand_in = idle().find(|symbol| symbol.name.contains("guprof")).or_else(|| idle().next());

    let placed = view.arcs.iter().map(|arc| {
        (arc.caller.and_then(|row| address(model, row)).or(sites.get(&arc.callee).copied()), arc.callee, arc.calls)
    });
    let unplaced = view.costs.iter().enumerate().map(|(row, cost)| (None, row, cost.unplaced_calls));
    let (mut calls, mut orphans) = (Vec::new(), 0);
    for (from, callee, count) in placed.chain(unplaced).filter(|&(.., count)| count > 0) {
        let Some(to) = address(model, callee) else { continue };
        orphans += if from.is_none() { count } else { 0 };
        calls.push(Call { from: from.or(stand_in.map(|symbol| symbol.address)).unwrap_or(0), to, count });
    }
    if orphans > 0 {
        let fate =
            stand_in.map_or("leave them out".into(), |symbol| format!("show them as coming from {}", symbol.name));
        warnings
            .push(format!("The caller of {} is not known. GNU gprof will {fate}.", super::counted(orphans, "call")));
    }
    calls
}

/// GNU gprof takes a local name with a `$`, or with a dot that no compiler of its time made, for a label.
fn is_dropped(symbol: &Symbol) -> bool {
    let is_known = |suffix: &str| matches!(suffix, "clone" | "constprop") || suffix.parse::<u64>().is_ok();
    let name = &symbol.linkage_name;
    symbol.is_local && (name.contains('$') || !name.split('.').skip(1).all(is_known))
}

/// Every function as `nm` would list it, and one more after the last, which GNU gprof gives no time.
fn symbol_listing(view: &View) -> String {
    /// GNU gprof reads lines of up to 1,023 bytes.
    const LONGEST_NAME: usize = 900;
    let line = |symbol: &Symbol| {
        let plain = |c: char| if c.is_ascii_graphic() { c } else { '_' };
        let name: String = symbol.linkage_name.chars().map(plain).take(LONGEST_NAME).collect();
        format!("{:016x} T {name}\n", symbol.address)
    };
    let functions = own_functions(view.model).map(line);
    functions.chain(own_symbols(view.model).last().map(|last| format!("{:016x} T etext\n", last.reach))).collect()
}
