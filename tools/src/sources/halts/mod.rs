//! Makes idle time of the halts that a kernel did not announce.
//!
//! The recorder gives a function all the time up to an interrupt, and notes it if the byte before reads as `hlt`. Where
//! the kernel's file shows that it is one, and that only a few instructions lie between the last event and it, that
//! time moves to the idle row, as if `idle!` had begun at the event.

mod approach;

use crate::symbols::{Executable, Symbol};
pub(crate) use approach::Code;
use guprof::dump::{BUCKET_BYTES, Event, EventKind, Node, NodeKind, Source, Span, SpanKind};
use guprof::profile::{Cpu, Profile};
use std::collections::HashMap;
use std::ops::Range;

/// The code of a kernel that ran `slide` above its link-time addresses, without the functions in `skipped`.
pub(crate) fn code<'a>(
    executable: &'a Executable,
    slide: u64,
    skipped: &'a [Range<u64>],
) -> Option<Code<'a, impl Fn(&Symbol) -> bool + 'a>> {
    let is_skipped =
        move |function: &Symbol| skipped.iter().any(|range| range.contains(&function.address.wrapping_add(slide)));
    Some(Code { executable, sleds: executable.sleds()?, is_skipped })
}

/// Moves the time of every plain halt, and says whether there was any. Its span stays, with a total of zero.
pub(crate) fn settle(profile: &mut Profile, executable: &Executable) -> bool {
    let mut is_changed = profile.repeats.iter_mut().fold(false, |changed, run| settle(run, executable) | changed);
    let is_open = |span: &Span| span.kind == SpanKind::Halt && span.total > 0;
    let Profile { header, skipped, cpus, .. } = profile;
    let slide =
        cpus.iter().flat_map(|cpu| &cpu.spans).any(is_open).then(|| executable.place(header.build, header.anchor));
    let Some(Ok(slide)) = slide.map(|placed| placed.map(|placed| placed.slide)) else { return is_changed };
    let (Some(code), is_sampled) = (code(executable, slide, skipped), header.source == Source::Samples) else {
        return is_changed;
    };

    let mut verdicts = HashMap::new();
    for cpu in cpus {
        let mut moved = HashMap::new();
        for number in 0..cpu.spans.len() {
            let (span, end) = (cpu.spans[number], cpu.spans[number].lock.wrapping_sub(slide));
            // Where `idle!` wraps a function that halts, the wait has been counted.
            let path = std::iter::successors(span.node, |&node| cpu.nodes[node as usize].parent);
            if path.last().is_some_and(|root| cpu.nodes[root as usize].kind == NodeKind::Idle) {
                continue;
            }
            // A sample holds nothing of what came before it.
            let is_wait = || if is_sampled { code.halt_before(end).is_some() } else { code.is_plain_halt(end) };
            if is_open(&span) && *verdicts.entry(end).or_insert_with(is_wait) && take(cpu, &span, is_sampled).is_some()
            {
                let idle = idle_root(cpu);
                cpu.nodes[idle].ticks += span.total as i64;
                cpu.nodes[idle].calls += if is_sampled { 0 } else { span.count };
                (cpu.spans[number].total, is_changed) = (0, true);
                moved.insert(number as u32, (span.node, idle as u32));
            }
        }
        cpu.trace.iter_mut().for_each(|trace| retrace(&mut trace.events, &moved));
    }
    is_changed
}

/// Takes a span's ticks from where the recorder put them.
fn take(cpu: &mut Cpu, span: &Span, is_sampled: bool) -> Option<()> {
    if is_sampled {
        let bucket = cpu.samples.iter_mut().find(|bucket| bucket.pc == span.lock - span.lock % BUCKET_BYTES)?;
        bucket.count = bucket.count.checked_sub(span.total)?;
    } else {
        cpu.nodes[span.node? as usize].ticks -= span.total as i64;
    }
    Some(())
}

fn idle_root(cpu: &mut Cpu) -> usize {
    cpu.nodes.iter().position(|node| node.kind == NodeKind::Idle).unwrap_or_else(|| {
        cpu.nodes.push(Node {
            kind: NodeKind::Idle,
            parent: None,
            folded_into: None,
            pc: 0,
            site: 0,
            calls: 0,
            ticks: 0,
        });
        cpu.nodes.len() - 1
    })
}

/// Turns the charge before the end of each span that has `moved`, from one node to the idle root, into an idle wait.
fn retrace(events: &mut Vec<Event>, moved: &HashMap<u32, (Option<u32>, u32)>) {
    for event in std::mem::take(events) {
        let halt = if let EventKind::End(Some(span)) = event.kind { moved.get(&span) } else { None };
        let Some(&(node, idle)) = halt else {
            events.push(event);
            continue;
        };
        // A long charge comes in two parts.
        let is_its = |charge: &mut Event| charge.kind == EventKind::Charge(node) && charge.at == event.at;
        let spent: i64 = std::iter::from_fn(|| events.pop_if(is_its)).map(|charge| charge.spent).sum();
        let at = event.at.saturating_add_signed(-spent).max(events.last().map_or(0, |last| last.at));
        events.push(Event { at, spent: 0, kind: EventKind::Call(Some(idle)) });
        events.push(Event { spent, kind: EventKind::Return(Some(idle)), ..event });
    }
}
