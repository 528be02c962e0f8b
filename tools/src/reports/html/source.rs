//! The source of an observed kernel's functions, in the form that `web/page/data.js` describes.

use super::data::Rows;
use crate::model::{SourceLine, View};
use crate::reports::source_text::SourceText;
use crate::reports::units::counted;
use crate::symbols::{printable, shorten};
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

/// The functions with the most self time have their source in the page, until it has this many lines.
const MAX_LINES: usize = 50_000;

/// A function has the costliest of its lines, and this many before and after each that is in its own file.
const MAX_COUNTED: usize = 500;
const CONTEXT: u32 = 2;

const MAX_CHARACTERS: usize = 200;

#[derive(Default, Serialize)]
pub struct Source {
    files: Vec<String>,
    /// By the page's number for their row.
    functions: BTreeMap<i64, Listing>,
    remark: String,
}

#[derive(Default, Serialize)]
struct Listing {
    total: i64,
    /// Lines that ran and are not here.
    omitted: usize,
    file: Vec<usize>,
    line: Vec<u32>,
    #[serde(rename = "self")]
    own: Vec<i64>,
    inlined: Vec<i64>,
    callees: Vec<i64>,
    text: Vec<String>,
}

/// Reads each file once.
struct Files<'a> {
    folders: &'a [PathBuf],
    kernel: &'a Path,
    numbers: HashMap<&'a str, usize>,
    texts: Vec<Vec<String>>,
    headings: Vec<String>,
}

impl Source {
    /// It is `None` unless the profile tells what each line ran. Sources are also sought in `folders`.
    pub fn new(view: &View, folders: &[PathBuf], rows: &mut Rows) -> Option<Self> {
        let model = view.model;
        let table = model.is_observed().then(|| model.executable.lines().ok())??;
        let lines = if table.is_empty() { return None } else { view.source_lines(&table) };
        let mut functions: Vec<_> = lines.chunk_by(|a, b| a.row == b.row).collect();
        functions.sort_by_key(|lines| Reverse(view.costs[lines[0].row].own));
        let kernel = Path::new(&model.executable.name);
        let mut files = Files { folders, kernel, numbers: HashMap::new(), texts: Vec::new(), headings: Vec::new() };
        let (mut source, mut count) = (Self::default(), 0);
        for lines in &functions {
            if count >= MAX_LINES {
                let kept = counted(source.functions.len(), "function");
                source.remark =
                    format!("The page has the source of the {kept} with the most self time; gprof4 -A has all.");
                break;
            }
            let listing = Listing::new(lines, view.costs[lines[0].row].own, &mut files);
            count += listing.line.len();
            source.functions.insert(rows.number(model, lines[0].row), listing);
        }
        Some(Self { files: files.headings, ..source })
    }
}

impl Listing {
    /// Its own file comes first, and then the lines that were inlined from others.
    fn new<'a>(lines: &[SourceLine<'a>], total: i64, files: &mut Files<'a>) -> Self {
        // An inlined function has no first line.
        let home = lines.iter().max_by_key(|line| (line.is_first, line.own)).map(|line| line.position.file);
        let mut costly: Vec<_> = lines.iter().filter(|line| Some(line.position.file) == home || line.own > 0).collect();
        costly.sort_by_key(|line| Reverse(line.own + line.inlined + line.callees));
        let omitted = costly.len().saturating_sub(MAX_COUNTED);
        let mut shown = BTreeMap::new();
        for line in costly.into_iter().take(MAX_COUNTED) {
            let (is_foreign, number) = (Some(line.position.file) != home, line.position.line);
            let file = files.number(line.position.file);
            let around = number.saturating_sub(CONTEXT).max(1)..=number.saturating_add(CONTEXT);
            for near in around.filter(|&near| !is_foreign && near as usize <= files.texts[file].len()) {
                shown.entry((is_foreign, file, near)).or_insert([0; 3]);
            }
            shown.insert((is_foreign, file, number), [line.own, line.inlined, line.callees]);
        }
        let mut listing = Self { total, omitted, ..Self::default() };
        for ((_, file, number), [own, inlined, callees]) in shown {
            let text = (number as usize).checked_sub(1).and_then(|index| files.texts[file].get(index));
            listing.text.push(shorten(&printable(text.map_or("", String::as_str)), MAX_CHARACTERS).into());
            listing.file.push(file);
            listing.line.push(number);
            listing.own.push(own);
            listing.inlined.push(inlined);
            listing.callees.push(callees);
        }
        listing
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
