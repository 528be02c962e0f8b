//! Compares a report with the truth.

use crate::image::Image;
use crate::support::Report;
use crate::truth::{Cost, Path, Truth};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};

pub struct Verdict {
    /// Each difference that no warning names.
    pub faults: Vec<String>,
    /// The warnings that put any number in doubt.
    pub warnings: Vec<String>,
    /// How many paths were compared.
    pub paths: usize,
}

fn list(value: &Value) -> &[Value] {
    value.as_array().expect("a list")
}

impl Verdict {
    pub fn new(image: &Image, truth: &Truth, report: &Report) -> Self {
        report.assert_conserved();
        let reported = Truth(paths(image, report));
        let warnings = list(&report.json["warnings"]).iter().map(|warning| warning.as_str().unwrap().to_owned());
        let warnings = warnings.filter(|warning| !warning.contains("filter")).collect();
        let mut faults = Vec::new();
        let name = |function: &u64| image.functions[function].name.as_str();

        for path in truth.0.keys().chain(reported.0.keys()).collect::<BTreeSet<_>>() {
            let [right, given] = [truth, &reported].map(|costs| costs.0.get(path).copied().unwrap_or_default());
            if right != given {
                faults.push(format!(
                    "{}: {given:?}, not {right:?}",
                    path.iter().map(name).collect::<Vec<_>>().join(" > ")
                ));
            }
        }
        for function in image.functions.keys().filter(|function| image.functions[function].has_entry_sled) {
            let right = (truth.of(*function), truth.inclusive(*function));
            let given = row(report, *function);
            if right != given {
                faults.push(format!("the row {}: {given:?}, not {right:?}", name(function)));
            }
        }
        Self { faults, warnings, paths: truth.0.len() }
    }

    #[track_caller]
    pub fn assert_equal_with_no_warning(&self) {
        assert!(self.faults.is_empty() && self.warnings.is_empty(), "{:#?}\n{:#?}", self.faults, self.warnings);
    }
}

/// A function's calls and self time, its marks' included, and its inclusive time.
fn row(report: &Report, function: u64) -> (Cost, i64) {
    let Some(row) = report.rows.iter().find(|row| row.address == Some(function)) else { return Default::default() };
    let marks = report
        .rows
        .iter()
        .filter(|mark| mark.address.is_none() && mark.name.starts_with(&format!("{}:mark", row.name)));
    (Cost { calls: row.calls, instructions: row.own + marks.map(|mark| mark.own).sum::<i64>() }, row.inclusive)
}

/// The report's paths without the harness above them, and with each mark as a part of its function.
fn paths(image: &Image, report: &Report) -> BTreeMap<Path, Cost> {
    let address_of =
        |id: &Value| list(&report.json["functions"]).iter().find(|row| row["id"] == *id)?["address"].as_u64();
    let (mut spelt, mut costs) = (Vec::<Path>::new(), BTreeMap::<Path, Cost>::new());
    for node in list(&report.json["paths"]) {
        let mut path = node["parent"].as_u64().map(|parent| spelt[parent as usize].clone()).unwrap_or_default();
        let function = address_of(&node["id"]).filter(|address| image.work.contains(address));
        path.extend(function);
        if !path.is_empty() {
            let cost = costs.entry(path.clone()).or_default();
            cost.calls += function.map_or(0, |_| node["calls"].as_u64().unwrap());
            cost.instructions += node["self"].as_i64().unwrap();
        }
        spelt.push(path);
    }
    costs
}
