//! How far self times may be off after the recorder has lost the path and found it again.

use super::resolve::Part;
use super::{RowId, View};
use guprof::dump::{Node, NodeKind};
use guprof::profile::Cpu;
use std::cell::LazyCell;
use std::collections::BTreeMap;

impl<'m> View<'m> {
    /// Whether a CPU lost its path and does not say whose self time that puts in doubt, as version 1 cannot.
    pub fn has_unbounded_resyncs(&self) -> bool {
        self.resynchronised().any(|(cpu, _)| cpu.unsure.is_empty())
    }

    /// Samples and the observer give self times that need no path.
    fn resynchronised(&self) -> impl Iterator<Item = (&'m Cpu, &'m Part)> + use<'m> {
        let needs_path = self.model.is_measured() && !self.model.is_observed();
        self.recorded().filter(move |(cpu, _)| needs_path && cpu.totals.losses.resyncs > 0)
    }
}

/// The time in code with no hooks that went to no caller. Any function that was dropped from the stack may lack it.
pub(super) fn callerless(view: &View) -> i64 {
    let (model, executable) = (view.model, &view.model.executable);
    let sleds = LazyCell::new(|| executable.sleds());
    let is_hooked = |pc: u64| {
        let function = executable.symbols.function_at(pc.wrapping_sub(model.slide));
        sleds.as_ref().zip(function).is_some_and(|(sleds, function)| sleds.is_hooked(function))
    };
    let is_callerless = |node: &Node| node.kind.is_top() || (node.kind == NodeKind::Found && !is_hooked(node.pc));
    let nodes = view.resynchronised().flat_map(|(cpu, part)| cpu.nodes.iter().zip(&part.node_ticks));
    nodes.filter(|(node, _)| is_callerless(node)).map(|(_, ticks)| ticks).sum()
}

/// The rows that ran just before or after a loss, each with the most that its self time may be off by.
pub(super) fn unsure(view: &View, callerless: i64) -> BTreeMap<RowId, i64> {
    let mut bounds = BTreeMap::new();
    for &(row, ticks) in view.parts().flat_map(|part| &part.unsure) {
        if !view.model.rows[row].is_profilers {
            *bounds.entry(row).or_insert(callerless) += ticks;
        }
    }
    bounds
}
