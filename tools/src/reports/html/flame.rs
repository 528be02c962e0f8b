//! A flame graph in the form that `web/page/data.js` describes, with its narrowest paths folded if it has too many.

use crate::model::{RowId, Tree};
use crate::reports::flame::{lay_out, longest};
use serde::Serialize;

/// The rows of the outermost box, and of one that stands for folded paths.
const ALL: i64 = -1;
const FOLDED: i64 = -2;

/// Nested boxes in order of their starts.
#[derive(Default, Serialize)]
pub struct Boxes {
    row: Vec<i64>,
    depth: Vec<usize>,
    start: Vec<u64>,
    length: Vec<u64>,
}

#[derive(Default, Serialize)]
pub struct Costs {
    calls: Vec<u64>,
    #[serde(rename = "self")]
    own: Vec<i64>,
    inclusive: Vec<i64>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Flame {
    #[serde(flatten)]
    boxes: Boxes,
    #[serde(flatten)]
    costs: Costs,
    folded: u64,
    widest_folded: u64,
}

/// A box whose children are being placed.
#[derive(Default)]
struct Open {
    /// Where the next one starts.
    next: u64,
    folded_paths: u64,
    folded_ticks: u64,
}

impl Boxes {
    pub fn push(&mut self, row: i64, depth: usize, start: u64, length: u64) {
        self.row.push(row);
        self.depth.push(depth);
        self.start.push(start);
        self.length.push(length);
    }
}

impl Costs {
    pub fn push(&mut self, calls: u64, own: i64, inclusive: i64) {
        self.calls.push(calls);
        self.own.push(own);
        self.inclusive.push(inclusive);
    }
}

impl Flame {
    /// `own` gives the width of a node's own time, and `number` the page's number for a row.
    pub fn new(tree: &Tree, own: impl Fn(usize) -> i64, most: usize, mut number: impl FnMut(RowId) -> i64) -> Self {
        let (extents, width) = lay_out(tree, own);
        let is_kept = longest(extents.iter().map(|extent| extent.length), most);
        let (mut flame, mut open) = (Self::default(), vec![Open::default()]);
        flame.boxes.push(ALL, 0, 0, width);
        flame.costs.push(0, 0, width as i64);
        for (index, (node, extent)) in
            tree.nodes.iter().zip(&extents).enumerate().filter(|(_, (_, extent))| extent.length > 0)
        {
            flame.close(&mut open, node.depth + 1);
            let is_child = open.len() == node.depth + 1;
            let Some(around) = open.last_mut() else { break };
            if is_kept(index, extent.length) {
                let start = around.next;
                around.next += extent.length;
                flame.boxes.push(number(node.row), node.depth + 1, start, extent.length);
                flame.costs.push(node.calls, node.own - node.aside.own, node.inclusive - node.aside.inclusive);
                open.push(Open { next: start, ..Open::default() });
            } else {
                around.folded_paths += 1;
                around.folded_ticks += if is_child { extent.length } else { 0 };
                flame.widest_folded = flame.widest_folded.max(extent.length);
            }
        }
        flame.close(&mut open, 0);
        flame
    }

    /// Ends the open boxes from this depth on, each with a box for what was folded in it.
    fn close(&mut self, open: &mut Vec<Open>, depth: usize) {
        while open.len() > depth {
            if let Some(Open { next, folded_paths: paths @ 1.., folded_ticks: ticks }) = open.pop() {
                self.boxes.push(FOLDED, open.len() + 1, next, ticks);
                self.costs.push(paths, ticks as i64, ticks as i64);
                self.folded += paths;
            }
        }
    }
}
