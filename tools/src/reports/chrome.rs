//! The trace as Trace Event JSON, which Perfetto and speedscope read.
//!
//! A slice is a pair of begin and end events. With complete events a reader would add a start to a duration in
//! floating point, and rounding could push a call's end past its caller's. speedscope guesses the order of events
//! with equal times, so each is at least a picosecond after the one before it on its track.

use super::traced::Traced;
use crate::model::View;
use crate::model::timeline::{Role, Slice, Subject, Track, TrackId};
use anyhow::Result;
use serde_json::{Value, json};
use std::io::{self, Write};

/// Viewers gather tracks by process, so threads and interrupts each get one.
const THREADS: u32 = 1;
const INTERRUPTS: u32 = 2;

/// Writes the view's trace. A tick that is no time, such as an instruction, is shown as a nanosecond.
///
/// Returns the sentences on its coverage if it lacks anything, since not every viewer shows them.
pub fn write(out: &mut dyn Write, view: &View) -> Result<Vec<String>> {
    let traced = Traced::require(view)?;
    let clock = &view.model.clock;
    let about = json!({
        "kernel": view.model.executable.name,
        "clock": clock.describe(),
        "coverage": traced.coverage(),
        "lost_events": traced.lost(),
        "warnings": crate::reports::warnings::of(view),
    });
    let first = naming("process_name", THREADS, 0, &super::labels::title(view));
    write!(out, "{{\"displayTimeUnit\":\"ns\",\"otherData\":{about},\"traceEvents\":[\n{first}")?;
    write!(out, ",\n{}", naming("process_name", INTERRUPTS, 0, "interrupts"))?;

    let nanoseconds_per_tick = if clock.is_time() { 1e9 / clock.per_second } else { 1.0 };
    let mut events = Events { out, traced: &traced, nanoseconds_per_tick, earliest: 0 };
    let tracks = traced.timeline.tracks();
    for (track, tid) in tracks.iter().zip(INTERRUPTS as usize + 1..) {
        events.track(track, tid)?;
    }
    events.losses(&tracks)?;
    writeln!(out, "\n]}}")?;
    Ok(if traced.is_complete() { Vec::new() } else { traced.coverage() })
}

fn naming(what: &str, pid: u32, tid: usize, name: &str) -> Value {
    json!({"ph": "M", "name": what, "pid": pid, "tid": tid, "args": {"name": name}})
}

struct Events<'a> {
    out: &'a mut dyn Write,
    traced: &'a Traced<'a>,
    nanoseconds_per_tick: f64,
    /// The least time that the track's next event may have, in picoseconds.
    earliest: u128,
}

impl Events<'_> {
    fn track(&mut self, track: &Track, tid: usize) -> io::Result<()> {
        let pid = if matches!(track.id, TrackId::Thread(_) | TrackId::Spans(..)) { THREADS } else { INTERRUPTS };
        write!(self.out, ",\n{}", naming("thread_name", pid, tid, &self.traced.track_name(track.id)))?;
        let place = format!("\"pid\":{pid},\"tid\":{tid}");
        self.earliest = 0;
        let mut open: Vec<&Slice> = Vec::new();
        for slice in track.slices.iter().map(Some).chain([None]) {
            let depth = slice.map_or(0, |slice| slice.depth);
            while let Some(ended) = open.pop_if(|inner| inner.depth >= depth) {
                self.edge(ended, 'E', ended.end, &place)?;
            }
            if let Some(slice) = slice {
                self.edge(slice, 'B', slice.start, &place)?;
                open.push(slice);
            }
        }
        Ok(())
    }

    fn edge(&mut self, slice: &Slice, phase: char, time: u64, place: &str) -> io::Result<()> {
        let scope = slice.scope;
        let category = match scope.role {
            _ if scope.subject == Subject::OffCpu => "wait",
            _ if matches!(scope.subject, Subject::Span(..)) => "span",
            Role::Call | Role::TailCall => "call",
            Role::Mark => "mark",
            Role::Interrupt => "interrupt",
            Role::Apart | Role::User => "mode",
        };
        // speedscope takes slices with different arguments for different functions, so whole calls have none.
        let moved;
        let arguments = match (scope.start_seen, scope.end_seen) {
            _ if scope.subject == Subject::OffCpu => {
                moved = format!(r#","args":{{"left CPU":{},"resumed on CPU":{}}}"#, scope.start.cpu, scope.end.cpu);
                &moved
            }
            (true, true) => "",
            (false, true) => r#","args":{"not seen":"start"}"#,
            (true, false) => r#","args":{"not seen":"end"}"#,
            (false, false) => r#","args":{"not seen":"start, end"}"#,
        };
        self.begin_event(phase, time, &self.traced.name(scope.subject))?;
        write!(self.out, ",\"cat\":\"{category}\",{place}{arguments}}}")
    }

    /// Marks the ends of the timeline with the events that were lost beyond them.
    fn losses(&mut self, tracks: &[Track]) -> io::Result<()> {
        let slices = || tracks.iter().flat_map(|track| &track.slices);
        let first = slices().map(|slice| slice.start).min().unwrap_or(0);
        let last = slices().map(|slice| slice.end).max().unwrap_or(0);
        for window in &self.traced.timeline.windows {
            for (lost, which, time) in [(window.lost_before, "earlier", first), (window.lost_after, "later", last)] {
                if lost > 0 {
                    self.earliest = 0;
                    self.begin_event('i', time, &format!("CPU {}: {lost} {which} events lost", window.cpu))?;
                    write!(self.out, ",\"cat\":\"loss\",\"s\":\"g\",\"pid\":{THREADS},\"tid\":0}}")?;
                }
            }
        }
        Ok(())
    }

    fn begin_event(&mut self, phase: char, time: u64, name: &str) -> io::Result<()> {
        let nanoseconds = (time as f64 * self.nanoseconds_per_tick).round() as u64;
        let picoseconds = (u128::from(nanoseconds) * 1000).max(self.earliest);
        self.earliest = picoseconds + 1;
        write!(self.out, ",\n{{\"ph\":\"{phase}\",\"ts\":{},\"name\":", picoseconds as f64 / 1e6)?;
        Ok(serde_json::to_writer(&mut self.out, name)?)
    }
}
