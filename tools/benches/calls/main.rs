//! What a profiled call costs, and how true the times are. Name parts to run only those.

mod cycles;
mod events;
mod honesty;
mod instructions;
mod peers;
mod sizes;
mod subject;
#[path = "../../tests/support/mod.rs"]
mod support;

use guprof::dump::Node;
use guprof::profile::Profile;
use guprof_tools::symbols::Symbols;

/// The turns of a batch's loop in `bench/`.
const TURNS: f64 = 2000.0;

const PARTS: [(&str, fn()); 5] = [
    ("instructions", instructions::print),
    ("sizes", sizes::print),
    ("cycles", cycles::print),
    ("events", events::print),
    ("honesty", honesty::print),
];

fn main() {
    let asked: Vec<_> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    if let Some(word) = asked.iter().find(|&word| PARTS.iter().all(|(name, _)| name != word)) {
        eprintln!("no part is named {word}; the parts are {}", PARTS.map(|(name, _)| name).join(", "));
        std::process::exit(2);
    }
    for (name, print) in PARTS {
        if asked.is_empty() || asked.iter().any(|word| word == name) {
            print();
        }
    }
}

/// The value that `share` of the others lie below.
fn quantile(values: &[f64], share: f64) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[((sorted.len() - 1) as f64 * share).round() as usize]
}

/// A target, and whether `value` meets it.
fn at_most(value: f64, target: f64) -> String {
    format!("at most {target}: {}", if value <= target { "met" } else { "MISSED" })
}

/// The first CPU's nodes for the function whose name ends so, and for all that it calls.
fn below<'a>(profile: &'a Profile, symbols: &'a Symbols, name: &'a str) -> impl Iterator<Item = &'a Node> {
    let mut inside = Vec::new();
    profile.cpus[0].nodes.iter().filter(move |node| {
        let is_it = symbols.function_at(node.pc).is_some_and(|function| function.name.ends_with(name));
        inside.push(is_it || node.parent.is_some_and(|parent| inside[parent as usize]));
        inside[inside.len() - 1]
    })
}
