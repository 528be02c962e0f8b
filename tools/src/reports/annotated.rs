//! The kernel's source, with what each line cost beside it.

use super::Options;
use super::coverage::mark;
use super::source_text::SourceText;
use super::table::{count, paragraph};
use super::text::{Listing, head};
use super::units::{Unit, counted};
use crate::model::{SourceLine, View};
use crate::symbols::{Position, printable};
use anyhow::Result;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::PathBuf;

/// How many lines are shown before and after one that has a number.
const CONTEXT: u32 = 3;
const HEADINGS: [&str; 4] = ["calls", "self", "inlined", "callees"];

/// The numbers of one line, for all rows together, in the order of [`HEADINGS`].
type Cells = [i64; 4];
type File = BTreeMap<u32, Cells>;

/// Writes the files that hold the listed rows, the one with the most time first. Sources are also sought in `folders`.
pub fn write(
    out: &mut dyn Write,
    view: &View,
    listing: &Listing,
    folders: &[PathBuf],
    options: &Options,
) -> Result<()> {
    let model = view.model;
    let lines = model.executable.lines()?;
    let is_listed = listing.test();
    let mut rows = view.used();
    rows.retain(|&row| is_listed(row) && model.rows[row].is_code());
    let (rows, left_out) = options.cut(&rows);
    let rows: BTreeSet<_> = rows.iter().copied().collect();
    // The kernel's own recorder times whole functions.
    let is_by_function = model.is_measured() && !model.is_observed();

    let (mut files, mut images) = (BTreeMap::<&str, File>::new(), BTreeMap::new());
    for SourceLine { row, position, own, inlined, callees, is_first } in view.source_lines(&lines) {
        let (calls, whole) = if is_first { (view.costs[row].calls as i64, view.costs[row].own) } else { (0, 0) };
        if rows.contains(&row) {
            images.entry(position.file).or_insert(model.image_of(row).path());
            let cells = files.entry(position.file).or_default().entry(position.line).or_default();
            let more = [calls, if is_by_function { whole } else { own }, inlined, callees];
            cells.iter_mut().zip(more).for_each(|(cell, more)| *cell = cell.saturating_add(more));
        }
    }
    let is_named = !listing.only.is_empty();
    let has_unused = is_named || left_out.is_empty() && !view.selection.narrows();
    let coverage = model.coverage(&lines, has_unused).unwrap_or_default();
    let mut has_gaps = false;
    for &(row, position) in coverage.gaps.iter().filter(|gap| coverage.gap(gap.1).is_some()) {
        let is_unused = has_unused && is_listed(row) && view.costs[row].own == 0;
        let is_shown = files.contains_key(position.file) || is_unused && (is_named || options.unused);
        if is_shown && (is_unused || rows.contains(&row)) {
            images.entry(position.file).or_insert(model.image_of(row).path());
            files.entry(position.file).or_default().entry(position.line).or_default();
            has_gaps = true;
        }
    }
    let own = |file: &File| file.values().map(|cells| cells[1]).sum::<i64>();
    let unplaced = rows.iter().map(|&row| view.costs[row].own).sum::<i64>() - files.values().map(own).sum::<i64>();
    let all = || files.values().flat_map(File::values);
    let unit = model.clock.unit_for(all().flat_map(|cells| &cells[1..]).map(|&ticks| ticks as f64));
    let layout = Layout::new(all().collect(), unit, has_gaps);

    head::write(out, view, options)?;
    writeln!(out, "\nAnnotated source, in {}:", layout.unit.name)?;
    let mut files: Vec<_> = files.into_iter().collect();
    files.sort_by_key(|(_, file)| std::cmp::Reverse(own(file)));
    for (name, file) in &files {
        let text = SourceText::find(name, folders, images[name]);
        let state = match &text {
            None => "; not found, so give its folder with -I",
            Some(text) if text.is_newer => "; newer than the kernel, so lines may have moved",
            Some(_) => "",
        };
        writeln!(out, "\n*** File {} (self {}{state}):", printable(name), model.clock.show(own(file)))?;
        let marks = |line| mark(coverage.gap(Position { file: name, line }));
        layout.file(out, file, text.as_ref().map_or(&[], |text| &text.lines), marks, options.unused)?;
    }
    if unplaced > 0 {
        writeln!(out, "\n<{} in code that has no line>", model.clock.show(unplaced))?;
    }
    if !left_out.is_empty() {
        writeln!(out, "\n<{}>", counted(left_out.len(), "more function"))?;
    }
    if !options.brief {
        writeln!(out)?;
        let own = match is_by_function {
            true => "a whole function's own time, at its first line; `guprof observe` can tell each line's",
            false => "the time of the instructions that were compiled from this line",
        };
        let meanings = [
            "how often the function that starts here was called",
            own,
            "the time of the code that was inlined here, which is also the self time of its own lines",
            "the time of the calls that this line made, unless their function was running already",
        ];
        for column in layout.columns() {
            paragraph(out, &format!("{}: ", HEADINGS[column]), meanings[column], options.width)?;
        }
        if has_gaps {
            let meaning = "in the whole profile, the line never ran, or one of its branches went only one way";
            paragraph(out, "ran: ", meaning, options.width)?;
        }
    }
    Ok(())
}

struct Layout {
    unit: Unit,
    /// Zero for a column in which no line has a number.
    widths: [usize; 4],
    has_marks: bool,
}

impl Layout {
    fn new(all: Vec<&Cells>, unit: Unit, has_marks: bool) -> Self {
        let mut layout = Self { unit, widths: [0; 4], has_marks };
        layout.widths = std::array::from_fn(|column| {
            let widest = all.iter().map(|cells| layout.cell(cells, column).len()).max().unwrap_or(0);
            if widest == 0 { 0 } else { widest.max(HEADINGS[column].len()) + 2 }
        });
        layout
    }

    fn columns(&self) -> impl Iterator<Item = usize> {
        (0..HEADINGS.len()).filter(|&column| self.widths[column] > 0)
    }

    fn cell(&self, cells: &Cells, column: usize) -> String {
        match cells[column] {
            0 => String::new(),
            calls if column == 0 => count(calls as u64),
            ticks => self.unit.show(ticks),
        }
    }

    fn line(
        &self,
        out: &mut dyn Write,
        cell: impl Fn(usize) -> String,
        [mark, number, text]: [&str; 3],
    ) -> io::Result<()> {
        let cells: String = self.columns().map(|column| format!("{:>1$}", cell(column), self.widths[column])).collect();
        let mark = if self.has_marks { format!("{mark:>9}") } else { String::new() };
        writeln!(out, "{}", format!("{cells}{mark} {number:>6}  {}", printable(text)).trim_end())
    }

    fn file(
        &self,
        out: &mut dyn Write,
        file: &File,
        text: &[String],
        marks: impl Fn(u32) -> &'static str,
        is_whole: bool,
    ) -> io::Result<()> {
        let around = file.keys().flat_map(|&line| line.saturating_sub(CONTEXT)..=line.saturating_add(CONTEXT));
        let exists = 1..=text.len() as u32;
        let mut shown: BTreeSet<u32> =
            around.filter(|line| exists.contains(line)).chain(file.keys().copied()).collect();
        shown.extend(exists.filter(|_| is_whole));
        self.line(out, |column| HEADINGS[column].into(), ["ran", "line", ""])?;
        for &line in &shown {
            let cells = file.get(&line).copied().unwrap_or_default();
            let source = (line as usize).checked_sub(1).and_then(|index| text.get(index)).map_or("", String::as_str);
            self.line(out, |column| self.cell(&cells, column), [marks(line), &line.to_string(), source])?;
            if !text.is_empty() && shown.last() != Some(&line) && !shown.contains(&(line + 1)) {
                self.line(out, |_| String::new(), ["", "...", ""])?;
            }
        }
        Ok(())
    }
}
