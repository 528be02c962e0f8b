//! The observer and the kernel's own recorder, each on a run of its own, find the same calls on the same paths.

use crate::lab::Lab;
use crate::support::{Level, Report, Scratch, kernel};
use guprof::sleds::{CALL, Table};
use object::{Object, ObjectSection};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

/// Every workload but those that wait for a timer, and those made to hide something from the kernel's recorder.
const WORKLOADS: [&str; 18] = [
    "fib",
    "abc",
    "skew",
    "marks",
    "counted",
    "brief",
    "outlier",
    "deep 100",
    "json",
    "deflate",
    "tcp 1",
    "alloc",
    "all",
    "masked 1",
    "syscalls 100",
    "faults",
    "jumps",
    "paths",
];

/// The calls on each path of hooked functions that begins at a root.
type Calls = BTreeMap<Vec<String>, u64>;

/// Returns how many paths were compared, and a line for each on which the two differ. `is_root` chooses functions.
fn disagreements(kernel: &Path, reports: [&Report; 2], is_root: impl Fn(&str) -> bool) -> (usize, Vec<String>) {
    let sleds = entry_sleds(kernel);
    let [recorded, observed] = reports.map(|report| calls(report, &sleds, &is_root));
    let paths: BTreeSet<_> = recorded.keys().chain(observed.keys()).collect();
    let differ = paths.iter().filter(|&&path| recorded.get(path) != observed.get(path));
    let line = |&path: &&Vec<String>| {
        format!("{}: recorded {:?}, observed {:?}", path.join(" > "), recorded.get(path), observed.get(path))
    };
    (paths.len(), differ.map(line).collect())
}

fn entry_sleds(kernel: &Path) -> BTreeSet<u64> {
    let bytes = std::fs::read(kernel).unwrap();
    let file = object::File::parse(&*bytes).unwrap();
    let tables = Table::ALL.iter().filter_map(|table| Some((table, file.section_by_name(table.section())?)));
    let rows = tables.flat_map(|(table, section)| table.rows(section.address(), section.data().unwrap()));
    rows.filter(|row| row.event == CALL).map(|row| row.at).collect()
}

fn calls(report: &Report, sleds: &BTreeSet<u64>, is_root: impl Fn(&str) -> bool) -> Calls {
    let ids = report.json["functions"].as_array().unwrap().iter().map(|row| row["id"].as_u64());
    let has_sled = |start: u64, size: u64| sleds.range(start..start + size).next().is_some();
    let hooked: HashMap<_, _> =
        ids.zip(&report.rows).filter(|(_, row)| row.address.is_some_and(|start| has_sled(start, row.size))).collect();
    let (mut spelt, mut calls) = (Vec::<Vec<String>>::new(), Calls::new());
    for node in report.json["paths"].as_array().unwrap() {
        let mut path = node["parent"].as_u64().map(|parent| spelt[parent as usize].clone()).unwrap_or_default();
        if let Some(row) = hooked.get(&node["id"].as_u64()).filter(|row| !path.is_empty() || is_root(&row.name)) {
            path.push(row.name.clone());
            if let count @ 1.. = node["calls"].as_u64().unwrap() {
                *calls.entry(path.clone()).or_default() += count;
            }
        }
        spelt.push(path);
    }
    calls
}

mod long {
    use super::*;

    #[test]
    fn both_recorders_give_each_workload_the_same_calls_and_paths() {
        let lab = Lab(Scratch::new());
        std::fs::copy(kernel(Level::High), lab.0.path("kernel")).unwrap();
        let qemu = "qemu-system-x86_64 -kernel kernel -display none -serial stdio -device isa-debug-exit,iobase=0xf4";
        for workloads in WORKLOADS.chunks(6) {
            let line = workloads.iter().map(|name| format!("run_test {name}")).collect::<Vec<_>>().join("; ");
            lab.0.record(Level::High, &line, &["--exact", "-o", "recorded.out"]);
            let mut session = lab.start(&format!("kernel --exact -- {qemu}"));
            session.send(&format!("{line}; poweroff\r"));
            assert!(session.end().said.contains("saved gmon.out"));

            let reports = [&lab.report(&["recorded.out"]), &lab.report(&[])];
            let is_workload = |name: &str| name.contains("::workloads::");
            let (paths, differences) = disagreements(kernel(Level::High), reports, is_workload);
            assert!(differences.is_empty() && paths > 2 * workloads.len(), "{line}: {paths} paths, {differences:#?}");
        }
    }
}
