//! Nets out the ticks that one event took from a call and the next gave back.
//!
//! A hook's cost is taken out in one piece. If an interrupt cuts the hook in two, the call is charged a few ticks too
//! many on one side and too few on the other. The sum is right, but one part may be negative, and a timeline cannot
//! run backwards.

use super::walk::CpuNodes;
use guprof::dump::{Event, EventKind, NodeKind};

/// The events, with ticks moved only between two that charge the same call, and with none for the row `serving`.
pub fn net_out(events: &[Event], tree: &CpuNodes, serving: Option<usize>) -> Vec<Event> {
    let node = |number: Option<u32>| tree.nodes.get(number? as usize);
    let row = |number: Option<u32>| tree.rows.get(number? as usize).copied();
    let is_interrupt = |number| node(number).is_some_and(|node| node.kind == NodeKind::Interrupt);
    let mut events = events.to_vec();
    // The row and index of the event before, if that was a charge, and the same for each interrupted context.
    let (mut charge, mut interrupted) = (None::<(usize, usize)>, Vec::new());
    for index in 0..events.len() {
        let kind = events[index].kind;
        let charged = match kind {
            EventKind::Call(number) => row(node(number).and_then(|callee| callee.parent)),
            EventKind::Return(number) | EventKind::Abandon(number) | EventKind::Charge(number) => row(number),
            _ => None,
        };
        if charged.is_some() && charged == serving {
            events[index].spent = 0;
        }
        if let Some((_, earlier)) = charge.filter(|&(row, _)| Some(row) == charged) {
            let moved = events[earlier].spent.min(-events[index].spent.min(0));
            events[earlier].spent -= moved;
            events[index].spent += moved;
        }
        match kind {
            EventKind::Call(number) if is_interrupt(number) => interrupted.push(charge.take()),
            EventKind::Return(number) if is_interrupt(number) => charge = interrupted.pop().flatten(),
            EventKind::Charge(_) => charge = charged.map(|row| (row, index)),
            EventKind::Call(_) | EventKind::Return(_) => charge = None,
            _ => (charge, interrupted) = (None, Vec::new()),
        }
    }
    events
}
