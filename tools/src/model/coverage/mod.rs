//! What ran and what never did: every function, line and direction of a branch that an observed profile's files hold.
//!
//! It is of the whole profile, as the observer counts the ways of a branch for no one path or CPU.

mod graph;
mod tally;

use super::{Model, RowId};
use crate::symbols::{Frame, Lines, Position, Symbol, SymbolKind};
use anyhow::{Context, Result, ensure};
use graph::{Graph, Stretch};
use std::collections::BTreeMap;
use std::ops::Range;
use tally::Tally;

/// The counts of all code, zeros included.
#[derive(Default)]
pub struct Coverage<'a> {
    /// By the path that the compiler recorded.
    pub files: BTreeMap<&'a str, File<'a>>,
    /// Whether each function ran that has no lines.
    pub without_lines: Vec<bool>,
    /// The lines at which a function's code never ran, or has a branch that went one way.
    pub gaps: Vec<(RowId, Position<'a>)>,
    /// The branches that ran, and whose ways the profile does not hold.
    pub inferred: usize,
}

/// One source file.
#[derive(Default)]
pub struct File<'a> {
    /// The first line and the calls of each function, inlined or not, by its name as linked.
    pub functions: BTreeMap<&'a str, (u32, u64)>,
    /// Those that have code.
    pub lines: BTreeMap<u32, Line>,
}

/// All copies of one line.
#[derive(Default)]
pub struct Line {
    /// How often control came to it, or went round a loop within it.
    pub runs: u64,
    /// How often each branch was taken, and how often not. Those of copies stay apart, as one may be inverted.
    pub branches: Vec<[u64; 2]>,
}

/// What a line's tests have missed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Gap {
    /// All of it.
    NeverRan,
    /// A direction of one of its branches.
    OneWay,
}

/// How many of some things ran, and how many there are.
#[derive(Clone, Copy, Default, serde::Serialize)]
#[allow(missing_docs)]
pub struct Share {
    pub ran: usize,
    pub of: usize,
}

impl Model {
    /// Which code ran. Without `has_unused`, which takes much longer, functions that never did are left out.
    pub fn coverage<'a>(&'a self, lines: &'a Lines, has_unused: bool) -> Result<Coverage<'a>> {
        let (name, kernel) = (self.name(), &self.executable.name);
        let profile = self.profile().filter(|_| self.is_observed());
        let profile = profile
            .with_context(|| format!("only the observer sees which lines run; record {name} with `guprof observe`"))?;
        ensure!(
            !lines.is_empty(),
            "{kernel} has no line table for coverage; build it with debug information, or give its debug file with -S{}",
            self.executable.debug_file_fault()
        );
        let texts = self.executable.texts().with_context(|| {
            format!("{kernel} holds no code, which coverage needs; give the kernel itself, and this file with -S")
        })?;
        let tally = Tally::new(profile);
        let mut functions = extents(&self.executable.symbols);
        // gcc moves a function's unlikely code to a symbol of its own.
        let copy = |code: &Range<u64>| Some((code.start >> 48, lines.frames(code.start).last()?.copy?));
        let is_cold = |symbol: &Symbol| symbol.linkage_name.contains(".cold");
        let mut cold: BTreeMap<_, Vec<_>> = BTreeMap::new();
        functions.retain(|(symbol, code)| {
            let owner = is_cold(symbol).then(|| copy(code)).flatten();
            owner.map(|owner| cold.entry(owner).or_default().push(code.clone())).is_none()
        });
        functions.retain(|(_, code)| has_unused || tally.any(code));
        let functions: Vec<_> = functions.into_iter().map(|(it, code)| (self.row_at(code.start), it, code)).collect();
        let cover = |functions: &[(Option<RowId>, &'a Symbol, Range<u64>)]| {
            let mut coverage = Coverage::default();
            for (row, symbol, code) in functions {
                let more = (!cold.is_empty()).then(|| cold.get(&copy(code)?)).flatten();
                let pieces: Vec<_> = [code].into_iter().chain(more.into_iter().flatten()).cloned().collect();
                if let Some(graph) = Graph::new(&pieces, &texts, lines, &tally) {
                    coverage.add(symbol, *row, &graph, lines);
                } else if tally.any(code) || lines.at(code.start).is_none() && texts.is_code(code.clone()) {
                    coverage.without_lines.push(tally.any(code));
                }
            }
            coverage
        };
        // Linux has millions of instructions to decode.
        let share = functions.len() / std::thread::available_parallelism().map_or(1, usize::from) + 1;
        Ok(std::thread::scope(|scope| {
            let parts: Vec<_> = functions.chunks(share).map(|part| scope.spawn(|| cover(part))).collect();
            let parts = parts.into_iter().map(|part| part.join().expect("a part does not panic"));
            parts.reduce(Coverage::join).unwrap_or_default()
        }))
    }
}

/// Each function, with the labels that follow it.
fn extents(symbols: &[Symbol]) -> Vec<(&Symbol, Range<u64>)> {
    let functions = symbols.chunk_by(|_, next| next.kind != SymbolKind::Function).filter(|all| !all[0].is_data);
    functions.map(|all| (&all[0], all[0].address..all[all.len() - 1].reach)).collect()
}

impl<'a> Coverage<'a> {
    fn add(&mut self, symbol: &'a Symbol, row: Option<RowId>, graph: &Graph, table: &'a Lines) {
        let (mut lines, mut copies) = (BTreeMap::<_, Vec<Stretch>>::new(), BTreeMap::new());
        let mut latest = None;
        for steps in graph.rows() {
            let frames = table.frames(graph.steps[steps.start].pc);
            for (depth, frame) in frames.iter().enumerate() {
                let stretch = |within| Stretch { steps: steps.clone(), within };
                let name = if depth + 1 == frames.len() { Some(own_name(symbol, frame)) } else { frame.name };
                let (_, first, all) = copies.entry(frame.copy).or_insert((name, None, Vec::new()));
                all.push(stretch(Some(0)));
                let Some(position) = frame.position else { continue };
                let first = first.get_or_insert(position);
                first.line = first.line.min(if first.file == position.file { position.line } else { u32::MAX });
                let within = depth.checked_sub(1).and_then(|inner| frames[inner].copy);
                lines.entry((frame.copy, position.line, position.file)).or_default().push(stretch(within));
            }
            // A compiler gives no line to code that several share.
            latest = frames.iter().find_map(|frame| frame.position).or(latest);
            for (ways, position) in graph.steps[steps].iter().filter_map(|step| step.ways.zip(latest)) {
                self.line(position).branches.push(ways);
                self.gaps.extend(row.filter(|_| is_one_way(&ways)).zip(latest));
            }
        }
        for ((_, line, file), stretches) in lines {
            let (runs, position) = (graph.visits(&stretches), Position { file, line });
            let sum = &mut self.line(position).runs;
            *sum = sum.saturating_add(runs);
            self.gaps.extend(row.filter(|_| runs == 0).map(|row| (row, position)));
        }
        for (name, first, stretches) in copies.into_values() {
            let Some((name, first)) = name.zip(first) else { continue };
            // What gcc has split off is called by the function's own beginning.
            let is_part = symbol.linkage_name.strip_prefix(name).is_some_and(|rest| rest.starts_with(".part."));
            self.call(name, first, if is_part { 0 } else { graph.visits(&stretches) });
        }
        self.inferred += graph.inferred;
    }

    fn join(mut self, other: Self) -> Self {
        for (file, File { functions, lines }) in other.files {
            functions.into_iter().for_each(|(name, (line, calls))| self.call(name, Position { file, line }, calls));
            for (line, Line { runs, branches }) in lines {
                let own = self.line(Position { file, line });
                own.runs = own.runs.saturating_add(runs);
                own.branches.extend(branches);
            }
        }
        self.without_lines.extend(other.without_lines);
        self.gaps.extend(other.gaps);
        Self { inferred: self.inferred + other.inferred, ..self }
    }

    fn call(&mut self, name: &'a str, first: Position<'a>, calls: u64) {
        let own = self.files.entry(first.file).or_default().functions.entry(name).or_insert((first.line, 0));
        *own = (own.0.min(first.line), own.1.saturating_add(calls));
    }

    fn line(&mut self, position: Position<'a>) -> &mut Line {
        self.files.entry(position.file).or_default().lines.entry(position.line).or_default()
    }

    /// What was missed of a line, in all its copies.
    pub fn gap(&self, position: Position) -> Option<Gap> {
        let line = self.files.get(position.file)?.lines.get(&position.line)?;
        if line.runs == 0 { Some(Gap::NeverRan) } else { line.branches.iter().any(is_one_way).then_some(Gap::OneWay) }
    }
}

fn is_one_way(&[taken, not_taken]: &[u64; 2]) -> bool {
    (taken == 0) != (not_taken == 0)
}

/// The name that a function shares with its copies. With only line tables, that of the debug information has no path.
fn own_name<'a>(symbol: &'a Symbol, frame: &Frame<'a>) -> &'a str {
    let is_mangled = |name: &str| name.starts_with("_Z") || name.starts_with("_R");
    frame.name.filter(|name| is_mangled(name) || !is_mangled(&symbol.linkage_name)).unwrap_or(&symbol.linkage_name)
}

impl File<'_> {
    /// Its lines, its functions and the directions of its branches.
    pub fn shares(&self) -> [Share; 3] {
        [
            Share::of(self.lines.values().map(|line| line.runs > 0)),
            Share::of(self.functions.values().map(|function| function.1 > 0)),
            Share::of(self.lines.values().flat_map(|line| line.branches.as_flattened()).map(|&runs| runs > 0)),
        ]
    }
}

impl Share {
    /// Counts things, given whether each ran.
    pub fn of(all: impl Iterator<Item = bool>) -> Self {
        all.fold(Self::default(), |sum, ran| sum + Self { ran: ran.into(), of: 1 })
    }
}

impl std::ops::Add for Share {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { ran: self.ran + other.ran, of: self.of + other.of }
    }
}
