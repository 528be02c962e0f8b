//! A view's trace, with the words that all its reports share.

use super::labels::{RUNNABLE_NAME, short_name, steps};
use crate::model::View;
use crate::model::timeline::{Call, Subject, ThreadId, Timeline, TrackId, Window};
use crate::reports::Options;
use crate::reports::units::counted;
use crate::symbols::{printable, shorten};
use anyhow::{Context, Result};
use guprof::dump::{Frozen, SpanKind};
use std::borrow::Cow;
use std::io::{self, Write};

/// A path is given from this many frames around a call.
const MAX_PATH: usize = 100;

pub struct Traced<'a> {
    pub view: &'a View<'a>,
    pub timeline: Timeline,
}

impl<'a> Traced<'a> {
    /// Decodes the view's trace, if it has one.
    pub fn find(view: &'a View<'a>) -> Option<Self> {
        Some(Self { view, timeline: view.timeline()? })
    }

    /// Like [`Self::find`], for a report that is nothing without a trace.
    pub fn require(view: &'a View<'a>) -> Result<Self> {
        Self::find(view).with_context(|| {
            format!(
                "{} has no trace; record one with `kgmon -B --trace`, or give --trace to `guprof record` or `observe`, \
                 and give that one profile, with its .guprof file beside it",
                view.model.name()
            )
        })
    }

    pub fn name(&self, subject: Subject) -> Cow<'a, str> {
        let model = self.view.model;
        match subject {
            Subject::Row(row) => model.rows[row].placed_name().into(),
            Subject::Unplaced => "<unplaced call>".into(),
            Subject::OffCpu | Subject::Span(SpanKind::OffCpu, _) => "<off the CPU>".into(),
            Subject::Span(SpanKind::Runnable, _) => RUNNABLE_NAME.into(),
            Subject::Span(SpanKind::Halt, _) => "halted".into(),
            Subject::Span(SpanKind::InterruptsOff, _) => "interrupts off".into(),
            Subject::Span(SpanKind::LockWait, lock) => format!("waits for {}", model.lock_name(lock)).into(),
            Subject::Span(SpanKind::LockHold, lock) => format!("holds {}", model.lock_name(lock)).into(),
        }
    }

    /// What a thread was last called, if anything.
    pub fn given_name(&self, id: ThreadId) -> Option<String> {
        let threads = &self.timeline.threads;
        let key = threads[threads.binary_search_by_key(&id, |thread| thread.id).ok()?].names.last()?;
        Some(self.view.model.thread_name(*key))
    }

    /// A track's heading: "worker, thread 3".
    pub fn track_name(&self, id: TrackId) -> String {
        let (TrackId::Thread(thread) | TrackId::Spans(thread, _)) = id else { return id.to_string() };
        self.given_name(thread).map_or(id.to_string(), |name| format!("{}, {id}", printable(&name)))
    }

    /// Where a call began: "thread 3 on CPU 1".
    pub fn place(&self, call: Call) -> String {
        let track = self.track_name(TrackId::Thread(call.thread.id));
        match call.thread.id {
            ThreadId::Numbered(_) => format!("{track} on CPU {}", call.scope.start.cpu),
            ThreadId::OnCpu(_) => track,
        }
    }

    pub fn show(&self, ticks: u64) -> String {
        self.view.model.clock.show(ticks as i64)
    }

    /// The events that no ring kept.
    pub fn lost(&self) -> u64 {
        self.timeline.windows.iter().map(|window| window.lost_before + window.lost_after).sum()
    }

    /// Whether every event was kept and understood.
    pub fn is_complete(&self) -> bool {
        self.lost() + self.damaged() == 0
    }

    /// The events that were kept, but could not be placed.
    pub fn damaged(&self) -> u64 {
        self.unplaced() as u64 + self.timeline.contradictions + self.timeline.undrawn_spans
    }

    fn unplaced(&self) -> usize {
        let scopes = self.timeline.threads.iter().flat_map(|thread| &thread.scopes);
        scopes.filter(|scope| scope.subject == Subject::Unplaced).count()
    }

    /// Sentences on the part of the run that the trace covers, and on whatever it lacks.
    pub fn coverage(&self) -> Vec<String> {
        let mut sentences: Vec<_> = self.timeline.windows.iter().map(|window| self.describe(window)).collect();
        let unplaced = self.unplaced();
        if unplaced > 0 {
            sentences.push(format!(
                "The profiler's pool was full, so the trace cannot name {unplaced} of its calls. \
                 They and the calls around them are not measured."
            ));
        }
        if self.timeline.contradictions > 0 {
            sentences.push(format!(
                "{} of the events contradict those before them. The calls that were open then are not measured.",
                self.timeline.contradictions
            ));
        }
        if self.timeline.undrawn_spans > 0 {
            let spans = counted(self.timeline.undrawn_spans, "span");
            sentences
                .push(format!("The timeline lacks {spans}, for want of room in the profiler's table or on a track."));
        }
        sentences
    }

    fn describe(&self, window: &Window) -> String {
        let &Window { cpu, from, to, events, lost_before, lost_after, frozen } = window;
        let mut sentence = format!("CPU {cpu}: {events} events");
        if events > 0 {
            let after = if from == 0 { String::new() } else { format!("{} after ", self.show(from)) };
            sentence += &format!(" over {}, from {after}the start", self.show(to - from));
        }
        if lost_before > 0 {
            sentence += &format!("; {lost_before} earlier events were overwritten");
        }
        sentence += match frozen {
            Frozen::No if lost_before + lost_after == 0 => "; none was lost",
            Frozen::No => "",
            Frozen::Full => "; then the ring was full",
            Frozen::ByKernel => "; then the kernel froze the ring",
            Frozen::ByTrigger => "; then the trigger froze the ring",
        };
        if lost_after > 0 {
            sentence += &format!("; {lost_after} later events were not kept");
        }
        sentence + "."
    }

    /// Writes the head of a text report: a title, a legend unless it is to be brief, the coverage and the warnings.
    pub fn write_head(&self, out: &mut dyn Write, title: &str, legend: &str, options: &Options) -> io::Result<()> {
        writeln!(out, "{title}")?;
        if !options.brief {
            writeln!(out, "{legend}")?;
        }
        writeln!(out)?;
        self.coverage().iter().try_for_each(|sentence| writeln!(out, "{sentence}"))?;
        crate::reports::warnings::of(self.view)
            .iter()
            .try_for_each(|warning| writeln!(out, "Warning: {}", printable(warning)))
    }

    /// What was running around a call, outermost first and ending with the call itself.
    pub fn path(&self, call: Call) -> Vec<Subject> {
        let mut path: Vec<_> = call.outwards().take(MAX_PATH).map(|scope| scope.subject).collect();
        path.reverse();
        path
    }

    /// A call's path as a list to read: short names, with a recursion written once.
    pub fn trail(&self, call: Call) -> Vec<String> {
        let path = self.path(call);
        steps(&path, call.scope.depth as usize + 1 - path.len(), |subject| match subject {
            Subject::Row(row) => short_name(&self.view.model.rows[row]),
            other => self.name(other).into(),
        })
    }
}

/// A name for a terminal, shortened to fit after `used` columns if the options give a width.
pub fn fitted(name: &str, used: usize, options: &Options) -> String {
    const LEAST: usize = 40;
    let room = options.width.map_or(usize::MAX, |width| width.saturating_sub(used).max(LEAST));
    shorten(&printable(name), room).into()
}
