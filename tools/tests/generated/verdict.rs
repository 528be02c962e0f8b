//! Compares a report with the truth.

use crate::image::Image;
use crate::support::Report;
use crate::truth::{Path, Truth};
use serde_json::Value;
use std::collections::{BTreeSet, HashMap};

#[derive(Default)]
pub struct Verdict {
    /// Each difference that no warning names.
    pub faults: Vec<String>,
    /// The report's warnings, but for the one that says that there was a filter.
    pub warnings: Vec<String>,
    /// How many paths were compared.
    pub paths: usize,
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn spell(image: &Image, path: &Path) -> String {
    let name = |function: &u64| image.functions[function].name.as_str();
    format!("{} in {}", name(&path.running), path.open.iter().map(name).collect::<Vec<_>>().join(" > "))
}

/// A report in the truth's terms: without the harness, and with each mark as a part of its function.
struct Reading<'a> {
    report: &'a Report,
    /// The function of each row, by its id, and whether the row is a mark.
    functions: HashMap<u64, (u64, bool)>,
    warnings: Vec<&'a Value>,
}

impl Verdict {
    pub fn new(image: &Image, truth: &Truth, report: &Report) -> Self {
        report.assert_conserved();
        let reading = Reading::new(image, report);
        let (given, mut faults) = (reading.numbers(), Vec::new());
        let name = |function: &u64| image.functions[function].name.as_str();
        let mut compare = |what: &str, figure: &str, [given, right]: [i64; 2], rows: &[u64]| {
            if given != right && !rows.iter().any(|&row| reading.is_in_doubt(figure, row, given - right)) {
                faults.push(format!("{what} has {figure} {given}, not {right}"));
            }
        };

        for function in image.functions.keys().filter(|function| image.functions[function].has_entry_sled) {
            let ([calls, own, inclusive], right) = (reading.row(*function), truth.of(*function));
            compare(name(function), "calls", [calls, right.calls as i64], &[*function]);
            compare(name(function), "self", [own, right.instructions], &[*function]);
            compare(name(function), "inclusive", [inclusive, truth.inclusive(*function)], &[*function]);
        }
        // A warning about a function's inclusive time is one about the paths through it.
        for path in truth.paths.keys().chain(given.paths.keys()).collect::<BTreeSet<_>>() {
            let costs = [&given, truth].map(|numbers| numbers.paths.get(path).copied().unwrap_or_default());
            let spelt = spell(image, path);
            compare(&format!("{spelt}, for calls,"), "inclusive", costs.map(|cost| cost.calls as i64), &path.open);
            compare(&format!("{spelt}, for self,"), "inclusive", costs.map(|cost| cost.instructions), &path.open);
        }
        for arc @ (caller, callee) in truth.arcs.keys().chain(given.arcs.keys()).collect::<BTreeSet<_>>() {
            let calls = [&given, truth].map(|numbers| numbers.arcs.get(arc).map_or(0, |&calls| calls as i64));
            compare(&format!("the arc {} > {}", name(caller), name(callee)), "inclusive", calls, &[*caller, *callee]);
        }
        let warnings = reading.warnings.iter().map(|warning| warning["text"].to_string()).collect();
        Self { faults, warnings, paths: truth.paths.len() }
    }

    /// Compares each function's calls with those of a sampled run.
    pub fn add_sampled(&mut self, image: &Image, truth: &Truth, report: &Report) {
        let reading = Reading::new(image, report);
        for (&address, function) in image.functions.iter().filter(|(_, function)| function.has_entry_sled) {
            let (given, right) = (reading.row(address)[0], truth.of(address).calls as i64);
            if given != right {
                self.faults.push(format!("{} was sampled with {given} calls, not {right}", function.name));
            }
        }
    }

    /// Compares the calls on each path with those of an observed run. Its sleds were idle, so its instructions differ.
    pub fn add_observed(&mut self, image: &Image, truth: &Truth, report: &Report) {
        let given = Reading::new(image, report).numbers();
        for path in truth.paths.keys().chain(given.paths.keys()).collect::<BTreeSet<_>>() {
            let [given, right] = [&given, truth].map(|numbers| numbers.paths.get(path).map_or(0, |cost| cost.calls));
            // A thunk has a row beside its target's, and never above it.
            if given != right && !image.is_thunk(path.running) {
                self.faults.push(format!("{} was observed with {given} calls, not {right}", spell(image, path)));
            }
        }
    }

    #[track_caller]
    pub fn assert_equal_with_no_warning(&self) {
        assert!(self.faults.is_empty() && self.warnings.is_empty(), "{:#?}\n{:#?}", self.faults, self.warnings);
    }
}

impl<'a> Reading<'a> {
    fn new(image: &Image, report: &'a Report) -> Self {
        let rows = list(&report.json["functions"]);
        let function = |row: &Value| {
            let marked = row["name"].as_str()?.strip_suffix(":mark");
            let function = marked.map_or(Some(row), |name| rows.iter().find(|row| row["name"] == name))?;
            let address = function["address"].as_u64().filter(|address| image.work.contains(address))?;
            Some((row["id"].as_u64()?, (address, marked.is_some())))
        };
        let doubts = report.json["doubts"].as_array().expect("a list of doubts");
        let warnings = doubts.iter().filter(|doubt| doubt["warning"] == true && doubt["cause"] != "filtered");
        Self { report, functions: rows.iter().filter_map(function).collect(), warnings: warnings.collect() }
    }

    fn function(&self, id: &Value) -> Option<(u64, bool)> {
        self.functions.get(&id.as_u64()?).copied()
    }

    /// Whether a warning allows for this error in this figure of this function. One that lists no rows allows none,
    /// but for those of a lost path, which put every path in doubt, and every self time as far as they state.
    fn is_in_doubt(&self, figure: &str, function: u64, error: i64) -> bool {
        let is_it = |row: &&Value| self.function(&row["id"]).is_some_and(|(named, _)| named == function);
        let touches = |doubt: &&&Value| list(&doubt["touches"]).iter().any(|touched| touched == figure);
        let doubts = || self.warnings.iter().filter(touches);
        let of_any_row = if figure == "self" { "callerless" } else { "resynchronised" };
        let of_all = doubts().copied().find(|doubt| doubt["cause"] == of_any_row);
        let named: Vec<&Value> = doubts().flat_map(|doubt| list(&doubt["rows"])).filter(is_it).collect();
        // A row that is named must keep to its own bound, whatever else is said.
        let bounds = if named.is_empty() { Vec::from_iter(of_all) } else { named };
        let allowed: i64 = bounds.iter().filter_map(|it| it["at_most"].as_i64()).sum();
        if figure == "self" { error.abs() <= allowed } else { !bounds.is_empty() }
    }

    /// Calls, self and inclusive.
    fn row(&self, function: u64) -> [i64; 3] {
        let mut figures = [0; 3];
        for row in list(&self.report.json["functions"]) {
            let [calls, own, inclusive] = ["calls", "self", "inclusive"].map(|key| row[key].as_f64().unwrap() as i64);
            match self.function(&row["id"]) {
                Some((it, true)) if it == function => figures[1] += own,
                Some((it, false)) if it == function => figures = [calls, figures[1] + own, inclusive],
                _ => {}
            }
        }
        figures
    }

    fn numbers(&self) -> Truth {
        let (mut paths, mut numbers) = (Vec::<Path>::new(), Truth::default());
        for node in list(&self.report.json["paths"]) {
            let mut path = node["parent"].as_u64().map(|parent| paths[parent as usize].clone()).unwrap_or_default();
            if let Some((function, is_mark)) = self.function(&node["id"]) {
                path = path.then(function);
                let cost = numbers.paths.entry(path.clone()).or_default();
                cost.calls += if is_mark { 0 } else { node["calls"].as_u64().unwrap() };
                cost.instructions += node["self"].as_i64().unwrap();
            }
            paths.push(path);
        }
        for arc in list(&self.report.json["arcs"]) {
            if let [Some((caller, _)), Some((callee, false))] =
                ["caller_id", "callee_id"].map(|end| self.function(&arc[end]))
            {
                *numbers.arcs.entry((caller, callee)).or_default() += arc["calls"].as_u64().unwrap();
            }
        }
        numbers
    }
}
