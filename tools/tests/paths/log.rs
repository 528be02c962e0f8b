//! Instructions by function: as QEMU's log of a run with no observer has them, and as a report does.

use crate::machines::DISTANCE;
use crate::sample::Sample;
use crate::support::{Report, executed};
use object::{Architecture, Object, ObjectSymbol, SymbolKind};
use std::collections::{BTreeMap, BTreeSet};

/// By `FILE:FUNCTION`.
type Instructions = BTreeMap<String, u64>;

/// It goes on for as long as QEMU takes to stop.
const UNCOUNTED: &str = "kernel:stop";
/// No kernel or program has more code.
const MOST_BYTES: u64 = 0x1_0000;

/// The end and the name of each function, by its start.
fn functions(sample: &Sample, file: &str) -> BTreeMap<u64, (u64, String)> {
    let bytes = sample.read(file);
    let elf = object::File::parse(&*bytes).unwrap();
    let functions = elf.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.size() > 0);
    // An odd address marks Thumb code.
    let start = |address: u64| address & !u64::from(elf.architecture() == Architecture::Arm);
    let entry = |start, size, name: &str| (start, (start + size, format!("{file}:{name}")));
    functions.map(|it| entry(start(it.address()), it.size(), it.name().unwrap())).collect()
}

/// Boots the kernel with the log on. The report is of the run before that.
pub fn differences(sample: &Sample, report: &Report) -> Vec<String> {
    let record = sample.read("record");
    let (logged, observed) = (logged(sample), observed(report));
    if record != sample.read("record") {
        return vec!["the kernel made other calls when it was observed".into()];
    }
    let names = BTreeSet::from_iter(logged.keys().chain(observed.keys())).into_iter();
    let counts = names.map(|name| (name, observed.get(name).unwrap_or(&0), logged.get(name).unwrap_or(&0)));
    let differing = counts.filter(|(_, seen, truth)| seen != truth);
    differing.map(|(name, seen, truth)| format!("{name}: {seen}, but {truth} logged")).collect()
}

fn logged(sample: &Sample) -> Instructions {
    let (recipe, machine) = (sample.recipe, sample.recipe.machine);
    let copies = [machine.linked, machine.loaded, machine.linked + DISTANCE];
    let starts = copies.into_iter().chain(recipe.has("with").then_some(machine.program));
    let filter = starts.map(|start| format!("{start:#x}+{MOST_BYTES:#x}")).collect::<Vec<_>>().join(",");
    let help = sample.run(&format!("{} -help", machine.qemu));
    let stepping = if help.contains("one-insn-per-tb") { "-accel tcg,one-insn-per-tb=on" } else { "-singlestep" };
    let exact = "-icount shift=0,sleep=off -rtc clock=vm";
    sample.run(&format!("sh boot {exact} {stepping} -d exec,nochain -dfilter {filter} -D log"));

    let kernel = functions(sample, "kernel");
    let programs = recipe.programs().into_iter();
    let programs: BTreeMap<_, _> =
        programs.map(|name| (format!("kernel:use_program_{name}"), functions(sample, &name.to_string()))).collect();
    let (mut mapped, mut counts) = (None, BTreeMap::<&String, u64>::new());
    executed(&*sample.read("log"), |pc| {
        let (functions, at) = match copies.iter().find(|&&start| pc.wrapping_sub(start) < MOST_BYTES) {
            Some(start) => (&kernel, pc - start + machine.linked),
            None => (mapped.expect("a program"), pc),
        };
        let found = functions.range(..=at).next_back().filter(|(_, (end, _))| at < *end);
        let (_, (_, name)) = found.unwrap_or_else(|| panic!("{pc:#x} is in no function"));
        mapped = programs.get(name).or(mapped);
        *counts.entry(name).or_default() += 1;
    });
    counts.into_iter().filter(|(name, _)| *name != UNCOUNTED).map(|(name, count)| (name.clone(), count)).collect()
}

fn observed(report: &Report) -> Instructions {
    let rows = report.json["functions"].as_array().unwrap().iter().filter(|row| row["kind"] == "function");
    let counts = rows.map(|row| {
        let (file, name) = (row["image"].as_str().unwrap_or("kernel"), row["name"].as_str().unwrap());
        (format!("{file}:{name}"), row["self"].as_u64().unwrap())
    });
    counts.filter(|(name, count)| name != UNCOUNTED && *count > 0).collect()
}
