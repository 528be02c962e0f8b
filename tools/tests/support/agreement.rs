//! Compares the two recorders, which see the same calls from different sides.

use super::Report;
use guprof::sleds::{CALL, Table};
use object::{Object, ObjectSection};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

/// The calls on each path of hooked functions that begins at a root.
type Calls = BTreeMap<Vec<String>, u64>;

/// Returns how many paths were compared, and a line for each on which the two differ. `is_root` chooses functions.
pub fn disagreements(kernel: &Path, reports: [&Report; 2], is_root: impl Fn(&str) -> bool) -> (usize, Vec<String>) {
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
    let rows = tables.flat_map(|(table, section)| {
        let addresses = (section.address()..).step_by(table.row_bytes());
        addresses.zip(section.data().unwrap().chunks(table.row_bytes())).filter_map(|(at, row)| table.row(at, row))
    });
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
