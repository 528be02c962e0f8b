//! An SVG document of text and flame graphs, filled from the top down. It reads the same without its script.

use crate::model::Tree;
use crate::reports::flame::Extent;
use crate::reports::labels::escaped;
use crate::reports::units::readable;
use std::io::{self, Write};

const SHEET_WIDTH: f64 = 1200.0;
const MARGIN: f64 = 12.0;
const GRAPH_WIDTH: f64 = SHEET_WIDTH - 2.0 * MARGIN;
const LINE: usize = 18;
/// The width of a character in a box's label. `web/svg/flame.js` has the same.
const CHARACTER: f64 = 6.7;
const CHARACTERS_A_LINE: usize = 170;
/// Narrower boxes are left out, which bounds the file's size.
const LEAST_WIDTH: f64 = 0.1;

/// In a browser the sheet is as wide as the window.
const STYLE: &str = "svg:root{width:100%;height:auto}\
text{font:12px system-ui,sans-serif;fill:#1a1f2b}.title{font-size:17px;font-weight:600}\
.heading{font-size:13px;font-weight:600}.note{fill:#626b7f}.warning{fill:#8a5800}\
.frame{cursor:pointer}.frame rect{stroke:#fff;stroke-width:.4}.frame text{font:11px monospace;pointer-events:none}.frame:hover rect{stroke:#1a1f2b}\
.faint{opacity:.25}#search{fill:#4353d9;cursor:pointer}";

/// How one node is shown.
pub struct Caption {
    pub name: String,
    pub label: String,
    pub figures: String,
    pub colour: [u8; 3],
    /// A number that it shares with the same path in the other graph, if there are two.
    pub path: Option<usize>,
}

pub struct Graph<'a> {
    pub tree: &'a Tree,
    pub extents: Vec<Extent>,
    /// Asked only for the nodes that are wide enough to draw.
    pub frame: &'a dyn Fn(usize) -> Caption,
}

pub struct Sheet {
    elements: String,
    /// The top of the free space.
    y: usize,
    pixels_per_tick: f64,
    too_narrow: usize,
}

impl Sheet {
    /// A sheet on which `ticks` fill the width.
    pub fn new(title: &str, ticks: u64) -> Self {
        let mut sheet =
            Self { elements: String::new(), y: 12, pixels_per_tick: GRAPH_WIDTH / ticks.max(1) as f64, too_narrow: 0 };
        sheet.text("title", title);
        sheet.y += 4;
        sheet
    }

    /// Adds a paragraph in one of the classes of [`STYLE`].
    pub fn text(&mut self, class: &str, text: &str) {
        self.y += if class == "heading" { 8 } else { 0 };
        let mut lines = vec![String::new()];
        let text = if matches!(class, "note" | "warning") { readable(text) } else { text.into() };
        for word in text.split_inclusive(' ') {
            match lines.last_mut().filter(|line| line.len() + word.len() <= CHARACTERS_A_LINE) {
                Some(line) => line.push_str(word),
                None => lines.push(word.into()),
            }
        }
        for line in lines {
            self.y += LINE;
            self.elements +=
                &format!("<text class=\"{class}\" x=\"{MARGIN}\" y=\"{}\">{}</text>\n", self.y - 4, escaped(&line));
        }
    }

    /// Adds a flame graph, with its roots at the bottom.
    pub fn graph(&mut self, graph: &Graph) {
        let scale = self.pixels_per_tick;
        let pixels = |ticks: u64| ticks as f64 * scale;
        let with_time = (0..graph.extents.len()).filter(|&index| graph.extents[index].length > 0);
        let (drawn, narrow): (Vec<_>, Vec<_>) =
            with_time.partition(|&index| pixels(graph.extents[index].length) >= LEAST_WIDTH);
        let depths = drawn.iter().map(|&index| graph.tree.nodes[index].depth + 1).max().unwrap_or(0);
        self.too_narrow += narrow.len();
        if drawn.is_empty() && narrow.is_empty() {
            self.text("note", "There is no time to draw.");
        }
        self.y += 8 + depths * LINE;
        self.elements += "<g class=\"graph\">\n";
        for index in drawn {
            let Caption { name, label, figures, colour: [red, green, blue], path } = (graph.frame)(index);
            let path = path.map_or(String::new(), |path| format!(" data-path=\"{path}\""));
            let (x, width) = (MARGIN + pixels(graph.extents[index].start), pixels(graph.extents[index].length));
            let y = self.y - (graph.tree.nodes[index].depth + 1) * LINE;
            self.elements += &format!(
                "<g class=\"frame\" data-label=\"{}\"{path}><title>{}\n{}</title>\
                 <rect x=\"{x:.4}\" y=\"{y}\" width=\"{width:.4}\" height=\"{}\" rx=\"2\" fill=\"#{red:02x}{green:02x}{blue:02x}\"/>\
                 <text x=\"{:.1}\" y=\"{}\">{}</text></g>\n",
                escaped(&label),
                escaped(&name),
                escaped(&readable(&figures)),
                LINE - 1,
                x + 3.0,
                y + 12,
                escaped(&fit(&label, width)),
            );
        }
        self.elements += "</g>\n";
        self.y += 8;
    }

    pub fn write(mut self, out: &mut dyn Write) -> io::Result<()> {
        if self.too_narrow > 0 {
            let count = self.too_narrow;
            self.text("note", &format!("Paths too narrow to draw: {count}. Their time is in their callers' boxes, and --format html zooms further."));
        }
        let (height, script) = (self.y + 8, include_str!("../../../web/svg/flame.js"));
        write!(
            out,
            r##"<?xml version="1.0" encoding="utf-8"?>
<svg xmlns="http://www.w3.org/2000/svg" width="{SHEET_WIDTH}" height="{height}" viewBox="0 0 {SHEET_WIDTH} {height}">
<style>{STYLE}</style>
<rect width="100%" height="100%" fill="#fff"/>
{}<text id="search" x="{}" y="26" text-anchor="end"/>
<script><![CDATA[
{script}]]></script>
</svg>
"##,
            self.elements,
            SHEET_WIDTH - MARGIN
        )
    }
}

/// As much of a path as fits a box: its outer parts go first, and then its end.
fn fit(label: &str, width: f64) -> String {
    let room = ((width - 6.0) / CHARACTER) as usize;
    let last = label.rsplit("::").next().unwrap_or(label);
    match [label, last].into_iter().find(|text| text.chars().count() <= room) {
        Some(text) => text.into(),
        None if room < 3 => String::new(),
        None => last.chars().take(room - 1).chain(['…']).collect(),
    }
}
