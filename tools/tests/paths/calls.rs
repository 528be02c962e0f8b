//! Calls by path, in one spelling: as the kernel recorded them, and as a report has them.

use crate::sample::Sample;
use crate::support::Report;
use std::collections::BTreeMap;

/// Stands for the row `trap to NAME`.
const TRAP: &str = "TRAP";
/// And for these of Cortex-M.
const EXCEPTIONS: [&str; 4] = ["SysTick", "SVCall", "BusFault", "HardFault"];

/// One line of the kernel's record.
pub struct Call {
    pub thread: usize,
    /// Names, outermost first, with spaces between.
    path: String,
    /// Another path, if it is recursive.
    runs_in: String,
}

#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub calls: u64,
    pub instructions: u64,
}

/// The kernel cannot record what a compiler adds, nor what runs before a trap has saved its registers.
fn is_unrecorded(name: &str) -> bool {
    ["stub_", "__llvm_retpoline"].iter().any(|start| name.starts_with(start))
}

/// A program's paths start at its `main`, whichever function of the kernel started it.
fn starts_program(name: &str) -> bool {
    name.starts_with("main_")
}

fn extend(path: &str, name: &str) -> String {
    if path.is_empty() || starts_program(name) { name.into() } else { format!("{path} {name}") }
}

/// Where a function runs, with recursion folded as docs/how-it-works.md has it.
#[derive(Clone, Default)]
struct Context {
    /// The path up to the last function that was new to it.
    head: String,
    /// That, and the function if it is an earlier one.
    path: String,
}

impl Context {
    fn enter(&self, name: &str) -> Self {
        if !self.path.split(' ').any(|open| open == name) {
            return Self { head: extend(&self.path, name), path: extend(&self.path, name) };
        }
        let is_head = self.head.rsplit(' ').next() == Some(name);
        Self { head: self.head.clone(), path: if is_head { self.head.clone() } else { extend(&self.head, name) } }
    }
}

/// The calls that a profile must have. If the programs were not given, theirs are left out, and their traps are roots.
pub fn recorded(sample: &Sample) -> Vec<Call> {
    let record = sample.read("record");
    let (lines, _) = record.as_chunks::<4>();
    let count = lines.first().map(|&count| u32::from_le_bytes(count) as usize);
    assert_eq!(count, Some(lines.len().saturating_sub(1)), "the kernel did not print its whole record");
    // One for each line, but for those of a program that was not given.
    let (mut contexts, mut calls) = (vec![Some(Context::default())], Vec::new());
    for &[low, high, name, thread] in &lines[1..] {
        let name = &sample.names[usize::from(name)];
        let caller = match &contexts[usize::from(u16::from_le_bytes([low, high]))] {
            _ if starts_program(name) && !sample.recipe.has("with") => None,
            None => (name == TRAP).then(Context::default),
            caller => caller.clone(),
        };
        contexts.push(caller.map(|caller| {
            let context = caller.enter(name);
            calls.push(Call { thread: thread.into(), path: extend(&caller.path, name), runs_in: context.path.clone() });
            context
        }));
    }
    calls
}

/// A path on which a recursion only runs has no calls.
pub fn by_path<'a>(calls: impl IntoIterator<Item = &'a Call>) -> BTreeMap<String, u64> {
    let mut counts = BTreeMap::new();
    for call in calls {
        counts.entry(call.runs_in.clone()).or_default();
        *counts.entry(call.path.clone()).or_default() += 1;
    }
    counts
}

pub fn observed(report: &Report) -> BTreeMap<String, Counts> {
    let (mut paths, mut counts) = (Vec::<String>::new(), BTreeMap::<_, Counts>::new());
    for node in report.json["paths"].as_array().unwrap() {
        let caller = node["parent"].as_u64().map_or("", |parent| &paths[parent as usize]);
        let name = node["name"].as_str().unwrap();
        let name = if name.starts_with("trap to ") || EXCEPTIONS.contains(&name) { TRAP } else { name };
        let is_no_function = ["idle", "user", "firmware", "before the kernel"].contains(&name);
        let path = if is_unrecorded(name) { caller.into() } else { extend(caller, name) };
        if !is_no_function && !is_unrecorded(name) {
            let sum = counts.entry(path.clone()).or_default();
            sum.calls += node["calls"].as_u64().unwrap();
            sum.instructions += node["self"].as_u64().unwrap();
        }
        paths.push(path);
    }
    counts
}
