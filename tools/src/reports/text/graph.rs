//! The call graph, in gprof's layout: an entry for each row, with its callers above it and its callees below.

use super::Listing;
use super::entries::{Entry, ordered};
use super::links::{Link, Links};
use crate::model::{RowId, View};
use crate::reports::table::{count, fit, pad};
use crate::reports::units::{Unit, decimal};
use crate::reports::{Options, counted};
use std::io::{self, Write};

/// The callers that are no function. gprof's readers pass over a line that ends in round brackets.
const SPONTANEOUS: &str = "<spontaneous> (0)";
const PATH_UNKNOWN: &str = "<path unknown> (0)";

/// How much further than an entry's own name those of its callers and callees are indented.
const INDENT: usize = 4;

pub(super) struct Graph<'a> {
    view: &'a View<'a>,
    /// The entries that are printed, each with its index.
    printed: Vec<(usize, Entry)>,
    /// How many more `--top` leaves out.
    left_out: usize,
    /// Each row's index, if it is printed.
    indices: Vec<Option<usize>>,
    /// For each cycle, whether some of it is not printed.
    is_cut: Vec<bool>,
    links: Links<'a>,
    unit: Unit,
    widths: Widths,
}

struct Widths {
    index: usize,
    time: usize,
    calls: usize,
}

/// The cells of one line.
#[derive(Default)]
struct Line<'a> {
    /// The index and the inclusive share, on an entry's own line.
    entry: Option<(usize, f64)>,
    /// Self and inclusive time.
    times: Option<(f64, f64)>,
    calls: u64,
    /// What follows the calls: `+` and the recursive ones, or `/` and all of the callee's.
    more: Option<(char, u64)>,
    name: &'a str,
}

impl<'a> Graph<'a> {
    pub fn new(view: &'a View<'a>, listing: &Listing, options: &Options) -> Self {
        let entries = ordered(view, listing, options);
        let wanted = (1..).zip(&entries).filter(|(_, entry)| entry.1).map(|(index, entry)| (index, entry.0));
        let wanted: Vec<(usize, Entry)> = wanted.collect();
        let (printed, left_out) = options.cut(&wanted);

        let times = view.costs.iter().flat_map(|cost| [cost.own as f64, cost.inclusive as f64]);
        let unit = view.model.clock.unit_for(times);
        let longest = view.costs.iter().map(|cost| cost.inclusive).max().unwrap_or(0);
        let longest = view.cycles.iter().map(|cycle| cycle.inclusive).fold(longest, i64::max);
        let cycle_calls = view.cycles.iter().map(|cycle| cycle.calls.max(cycle.inner_calls));
        let most_calls = view.costs.iter().map(|cost| cost.calls).chain(cycle_calls).max().unwrap_or(0);
        let widths = Widths {
            index: (entries.len().to_string().len() + 2).max(6),
            time: (unit.show_with_point(longest as f64).len() + 1).max(8),
            calls: most_calls.to_string().len().max(7),
        };

        let mut indices = vec![None; view.costs.len()];
        for &(index, entry) in printed {
            if let Entry::Row(row) = entry {
                indices[row] = Some(index);
            }
        }
        let cycle_of = |row: RowId| view.costs[view.model.function_of(row)].cycle;
        let mut is_cut = vec![false; view.cycles.len()];
        let unprinted = entries.iter().filter_map(|entry| match entry.0 {
            Entry::Row(row) if indices[row].is_none() => cycle_of(row),
            _ => None,
        });
        unprinted.for_each(|cycle| is_cut[cycle] = true);

        let mut labels = vec![String::new(); view.costs.len()];
        for (index, &(entry, _)) in (1..).zip(&entries) {
            let Entry::Row(row) = entry else { continue };
            // gprof2dot fails on a cycle that it cannot go round.
            let cycle = |cycle: usize| format!(" <{}cycle {}>", if is_cut[cycle] { "in " } else { "" }, cycle + 1);
            let cycle = cycle_of(row).map_or(String::new(), cycle);
            let tail = if indices[row].is_some() { format!("{cycle} [{index}]") } else { format!("{cycle} ({index})") };
            let room = options.width.map(|width| width.saturating_sub(widths.before_name() + INDENT + tail.len()));
            labels[row] = format!("{}{tail}", fit(&view.model.rows[row].label(), room));
        }
        let links = Links::new(view, labels);
        Self { view, printed: printed.to_vec(), left_out: left_out.len(), indices, is_cut, links, unit, widths }
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let Widths { index, time, calls } = self.widths;
        let kind = if self.view.model.is_measured() { "measured" } else { "estimated from call counts" };
        writeln!(
            out,
            "\n\u{c}\nCall graph\n\nTimes are in {}. Inclusive times are {kind}. Percentages are of the work.\n",
            self.unit.name
        )?;
        let (children, called, name) = (time + 2, calls + 3, calls + 2);
        writeln!(
            out,
            "{:index$}% time{:>time$}{:>children$}{:>called$}{:>name$}",
            "index", "self", "children", "called", "name"
        )?;
        let mut text = String::new();
        for &(index, entry) in &self.printed {
            text.clear();
            match entry {
                Entry::Cycle(cycle) => self.cycle(&mut text, index, cycle),
                Entry::Row(row) => self.row(&mut text, index, row),
            }
            writeln!(out, "{text}-----------------------------------------------")?;
        }
        if self.left_out > 0 {
            writeln!(out, "<{} left out>", counted(self.left_out, "more function"))?;
        }
        // The form feed ends the graph for the scripts that read gprof's.
        writeln!(out, "\u{c}")
    }

    pub fn write_index(&self, out: &mut dyn Write) -> io::Result<()> {
        let rows = self.printed.iter().filter_map(|&(index, entry)| match entry {
            Entry::Row(row) => Some((&self.view.model.rows[row].name, index, row)),
            Entry::Cycle(_) => None,
        });
        let mut rows: Vec<_> = rows.collect();
        rows.sort_unstable();
        writeln!(out, "\nIndex by function name\n")?;
        rows.into_iter().try_for_each(|(.., row)| {
            let (name, index) = self.links.label(row).rsplit_once(' ').unwrap_or_default();
            writeln!(out, "{index:>0$} {name}", self.widths.index)
        })
    }

    fn row(&self, text: &mut String, index: usize, row: RowId) {
        let cost = &self.view.costs[row];
        let callers = self.links.callers(row);
        if cost.unplaced_calls > 0 {
            self.line(text, Line { calls: cost.unplaced_calls, name: PATH_UNKNOWN, ..Line::default() });
        }
        match callers[..] {
            [] if cost.unplaced_calls > 0 => {}
            [] | [Link { name: None, .. }] => self.line(text, Line { name: "<spontaneous>", ..Line::default() }),
            _ => callers.iter().rev().for_each(|link| self.link(text, link)),
        }
        let own = Line {
            entry: Some((index, self.view.share(cost.work().1))),
            times: Some(cost.times()),
            calls: cost.calls - cost.recursive_calls,
            more: (cost.recursive_calls > 0).then_some(('+', cost.recursive_calls)),
            name: self.links.label(row),
        };
        self.line(text, own);
        let cycle_of = |row: RowId| self.view.costs[self.view.model.function_of(row)].cycle;
        let cut_cycle = cycle_of(row).filter(|&cycle| self.is_cut[cycle]);
        for link in self.links.callees(row) {
            let earlier = self.indices[link.arc.callee].filter(|&callee| callee < index);
            match earlier.filter(|_| cut_cycle.is_some() && cycle_of(link.arc.callee) == cut_cycle) {
                Some(callee) => {
                    let (name, _) = self.links.label(link.arc.callee).rsplit_once(' ').unwrap_or_default();
                    self.link(text, &Link { name: Some(&format!("{name} ({callee})")), ..link });
                }
                None => self.link(text, &link),
            }
        }
    }

    fn cycle(&self, text: &mut String, index: usize, number: usize) {
        let cycle = &self.view.cycles[number];
        let times = cycle.rest.restore(cycle.own, cycle.inclusive);
        let whole = Line {
            entry: Some((index, self.view.share(cycle.work()))),
            times: Some(times),
            calls: cycle.calls,
            more: Some(('+', cycle.inner_calls)),
            name: &format!("<cycle {} as a whole> [{index}]", number + 1),
        };
        self.line(text, whole);
        for &row in cycle.members.iter().filter(|&&row| self.indices[row].is_some()) {
            let cost = &self.view.costs[row];
            let more = (cost.recursive_calls > 0).then_some(('+', cost.recursive_calls));
            let calls = cost.calls - cost.recursive_calls;
            self.line(text, Line { entry: None, times: Some(cost.times()), calls, more, name: self.links.label(row) });
        }
    }

    fn link(&self, text: &mut String, link: &Link) {
        let Link { arc, name, is_recursion, all_calls } = *link;
        let mut line = Line { calls: arc.calls, name: name.unwrap_or(SPONTANEOUS), ..Line::default() };
        if !is_recursion {
            line.more = (all_calls > 0).then_some(('/', all_calls));
            line.times = Some(arc.times());
        }
        self.line(text, line);
    }

    fn line(&self, text: &mut String, line: Line) {
        let Widths { index, time, calls } = self.widths;
        let start = text.len();
        if let Some((number, share)) = line.entry {
            let share = if share == 0.0 || share >= 0.05 { format!("{share:.1}") } else { decimal(share) };
            text.push_str(&format!("{:index$}{share:>6}", format!("[{number}]")));
        }
        // Each cell ends at its column, and has a space before it even if it is too wide.
        let mut end = index + 6;
        let mut cell = |text: &mut String, cell: &str, width: usize| {
            end += width;
            text.push(' ');
            pad(text, cell, (start + end).saturating_sub(text.len()));
        };
        let [own, children] = line.times.map_or_else(Default::default, |(own, inclusive)| {
            // Two estimates of one time may differ in their last bits.
            let children = if inclusive - own < 1e-4 { 0.0 } else { inclusive - own };
            [own, children].map(|ticks| self.unit.show_with_point(ticks))
        });
        cell(text, &own, time);
        cell(text, &children, time);
        let is_link = line.entry.is_none() && line.name.ends_with([']', ')']);
        cell(text, &if line.more.is_some() || is_link { line.calls.to_string() } else { count(line.calls) }, calls + 1);
        if let Some((sign, more)) = line.more {
            text.push(sign);
            text.push_str(&more.to_string());
        }
        cell(text, "", calls + 2 + if line.entry.is_some() { 0 } else { INDENT });
        text.push_str(line.name);
        text.push('\n');
    }
}

impl Widths {
    fn before_name(&self) -> usize {
        self.index + 6 + 2 * self.time + 2 * self.calls + 3
    }
}
