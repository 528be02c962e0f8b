//! The source of an observed kernel's functions, in the form that `web/page/data.js` describes.

use super::rows::Rows;
use crate::model::{RowId, SourceLine, View};
use crate::reports::coverage::mark;
use crate::reports::source_text::SourceText;
use crate::reports::units::{counted, readable};
use crate::symbols::{Lines, Position, printable};
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

/// The functions with the most self time have their source in the page, until it has this many lines.
const MAX_LINES: usize = 50_000;

/// A function has the costliest of its lines, and this many before and after each that is in its own file.
const MAX_COUNTED: usize = 500;
const CONTEXT: u32 = 2;

/// Only a generated line is longer.
const MAX_CHARACTERS: usize = 500;

#[derive(Serialize)]
pub struct Source<'a> {
    files: Vec<String>,
    /// By the page's number for their row.
    functions: BTreeMap<i64, Listing>,
    remark: String,
    #[serde(skip)]
    table: &'a Lines,
    /// For each line of each row, the page's number for the row and the line's place in its listing.
    #[serde(skip)]
    places: HashMap<(RowId, &'a str, u32), (i64, usize)>,
    /// The lines of the whole report, which are slow to find.
    #[serde(skip)]
    whole: Vec<SourceLine<'a>>,
}

#[derive(Default, Serialize)]
struct Listing {
    file: Vec<usize>,
    line: Vec<u32>,
    text: Vec<String>,
    /// What the whole profile missed of the line, or nothing.
    mark: Vec<&'static str>,
}

/// What one scope spent on the lines at some places of a listing.
#[derive(Default, Serialize)]
pub struct Counts {
    at: Vec<usize>,
    #[serde(rename = "self")]
    own: Vec<i64>,
    inlined: Vec<i64>,
    callees: Vec<i64>,
}

/// Reads each file once.
struct Files<'a> {
    folders: &'a [PathBuf],
    kernel: &'a Path,
    numbers: HashMap<&'a str, usize>,
    texts: Vec<Vec<String>>,
    headings: Vec<String>,
}

impl<'a> Source<'a> {
    /// Sources are also sought in `folders`.
    pub fn new(view: &View<'a>, table: &'a Lines, folders: &[PathBuf], rows: &mut Rows) -> Self {
        let (model, whole) = (view.model, view.source_lines(table));
        let mut functions: Vec<_> = whole.chunk_by(|a, b| a.row == b.row).collect();
        functions.sort_by_key(|lines| Reverse(view.costs[lines[0].row].own));
        let kernel = Path::new(&model.executable.name);
        let mut files = Files { folders, kernel, numbers: HashMap::new(), texts: Vec::new(), headings: Vec::new() };
        let (mut listings, mut places, mut remark) = (BTreeMap::new(), HashMap::new(), String::new());
        let (coverage, mut gaps) = (model.coverage(table, false).unwrap_or_default(), HashMap::<_, Vec<_>>::new());
        for &(row, position) in coverage.gaps.iter().filter(|gap| coverage.gap(gap.1).is_some()) {
            gaps.entry(row).or_default().push(position);
        }
        for lines in functions {
            if places.len() >= MAX_LINES {
                let kept = counted(listings.len(), "function");
                remark = format!("The page has the source of the {kept} with the most self time; gprof4 -A has all.");
                break;
            }
            files.kernel = model.image_of(lines[0].row).path();
            let (row, mut listing) = (rows.number(model, lines[0].row), Listing::default());
            for (file, line) in shown(lines, &gaps.remove(&lines[0].row).unwrap_or_default(), &mut files) {
                places.insert((lines[0].row, file, line), (row, listing.line.len()));
                listing.push(files.number(file), line, &files);
                listing.mark.push(mark(coverage.gap(Position { file, line })));
            }
            listings.insert(row, listing);
        }
        Self { files: files.headings, functions: listings, remark: readable(&remark), table, places, whole }
    }

    /// What a scope spent on each function's lines, by the page's number for its row.
    pub fn counts(&mut self, view: &View, is_whole: bool) -> BTreeMap<i64, Counts> {
        let mut found: BTreeMap<i64, Counts> = BTreeMap::new();
        for line in if is_whole { std::mem::take(&mut self.whole) } else { view.source_lines(self.table) } {
            if let Some(&(row, at)) = self.places.get(&(line.row, line.position.file, line.position.line)) {
                let counts = found.entry(row).or_default();
                counts.at.push(at);
                counts.own.push(line.own);
                counts.inlined.push(line.inlined);
                counts.callees.push(line.callees);
            }
        }
        found
    }
}

/// The lines of a function's listing. Its own file comes first, and then the lines that were inlined from others.
fn shown<'a: 'f, 'f>(lines: &[SourceLine<'a>], gaps: &[Position<'a>], files: &mut Files<'f>) -> Vec<(&'a str, u32)> {
    // An inlined function has no first line.
    let home = lines.iter().max_by_key(|line| (line.is_first, line.own)).map(|line| line.position.file);
    let mut costly: Vec<_> = lines.iter().filter(|line| Some(line.position.file) == home || line.own > 0).collect();
    costly.sort_by_key(|line| Reverse(line.own + line.inlined + line.callees));
    let mut shown = Vec::new();
    let missed = gaps.iter().copied().filter(|gap| Some(gap.file) == home).take(MAX_COUNTED);
    for Position { file, line: number } in costly.iter().take(MAX_COUNTED).map(|line| line.position).chain(missed) {
        let (is_foreign, text) = (Some(file) != home, files.number(file));
        let around = number.saturating_sub(CONTEXT).max(1)..=number.saturating_add(CONTEXT);
        let around = around.filter(|&near| !is_foreign && near as usize <= files.texts[text].len());
        shown.extend(around.chain([number]).map(|near| (file, near)));
    }
    shown.sort_by_key(|&(file, line)| (Some(file) != home, file, line));
    shown.dedup();
    shown
}

impl Listing {
    fn push(&mut self, file: usize, line: u32, files: &Files) {
        let text = (line as usize).checked_sub(1).and_then(|index| files.texts[file].get(index));
        let text = printable(text.map_or("", String::as_str));
        let cut = text.char_indices().nth(MAX_CHARACTERS).map(|(end, _)| format!("{}…", &text[..end]));
        self.text.push(cut.unwrap_or_else(|| text.into()));
        self.file.push(file);
        self.line.push(line);
    }
}

impl<'a> Files<'a> {
    fn number(&mut self, name: &'a str) -> usize {
        *self.numbers.entry(name).or_insert_with(|| {
            let text = SourceText::find(name, self.folders, self.kernel);
            let state = match &text {
                None => " (not found; give gprof4 its folder with -I)",
                Some(text) if text.is_newer => " (newer than the kernel, so lines may have moved)",
                Some(_) => "",
            };
            self.headings.push(format!("{}{state}", printable(name)));
            self.texts.push(text.map_or(Vec::new(), |text| text.lines));
            self.texts.len() - 1
        })
    }
}
