//! Where a scope's time went and what is in doubt, in the form that `web/page/data.js` describes.

use super::scopes::Kind;
use crate::files::facts;
use crate::model::{Cause, Doubt, Tick, View};
use crate::reports::text::head;
use crate::reports::units::readable;
use crate::reports::{run, warnings};
use crate::symbols::printable;
use serde::Serialize;

#[derive(Serialize)]
pub struct Summary {
    elapsed: Tile,
    parts: Vec<Tile>,
    others: Vec<Tile>,
    losses: Option<u64>,
    warnings: Vec<String>,
    notes: Vec<String>,
}

#[derive(Serialize)]
struct Tile {
    id: &'static str,
    label: String,
    /// It is `None` if the profile cannot tell.
    ticks: Option<i64>,
    remark: String,
}

fn tile(id: &'static str, label: &str, ticks: Option<i64>) -> Tile {
    Tile { id, label: label.into(), ticks, remark: String::new() }
}

impl Summary {
    /// `run` is all that the view's CPUs did, which only flags or a choice of this `kind` leave out of it.
    pub fn new(view: &View, run: &View, kind: Kind) -> Self {
        let (model, clock) = (view.model, &view.model.clock);
        let estimate = |label: &str| format!("{label}{}", if clock.tick == Tick::Samples { ", est." } else { "" });
        let (is_narrowed, overhead) = (view.selection.narrows(), run.overhead + run.serving);
        let is_tally = matches!(clock.tick, Tick::Other(_) | Tick::Counter(_));
        let rest = if matches!(kind, Kind::All | Kind::Cpu) { "Left out by flags" } else { "Other work" };
        let parts = [
            Some(tile("work", &estimate(if is_narrowed { "Work shown" } else { "Work" }), Some(view.work()))),
            is_narrowed.then(|| tile("left-out", rest, Some((run.work() - view.work()).max(0)))),
            // A CPU that is halted makes no loads, stores or misses.
            (!is_tally || run.idle() > 0).then(|| tile("idle", &estimate("Idle"), model.profile().map(|_| run.idle()))),
            (run.before_kernel > 0).then(|| tile("before", "Before the kernel", Some(run.before_kernel))),
            (!model.is_observed()).then(|| {
                let is_known = model.profile().is_some() || overhead > 0;
                tile("overhead", &estimate("Profiler overhead"), is_known.then_some(overhead))
            }),
        ];
        let uncertainty = view.uncertainty.moved + view.uncertainty.drift;
        let others = [
            head::wall(run).map(|_| tile("wall", "Wall", run.wall().map(|wall| wall as i64))),
            (uncertainty > 0).then(|| tile("uncertainty", "Uncertainty", Some(uncertainty))),
        ];
        let cpus = Some(model.cpus().len()).filter(|&cpus| cpus > 1 && view.cpu.is_none());
        let unit = (!clock.is_time()).then(|| clock.unit_for([]).name);
        let remark: Vec<_> = unit.into_iter().chain(cpus.map(|cpus| format!("over {cpus} CPUs"))).collect();
        let elapsed = if is_tally { "Total" } else { "Elapsed" };

        let stated = |name| model.profile()?.facts.get(name).filter(|fact| !fact.is_empty()).cloned();
        let facts = [
            ("Run", run::phrase(model)),
            ("Flags", stated(facts::FLAGS)),
            ("End", stated(facts::END)),
            ("Build", model.profile().map(|profile| profile.header.build.to_string())),
        ];
        let figures = [("Wall", head::wall(run)), ("Uncertainty", head::uncertainty(view))];
        let facts = facts.into_iter().chain(figures.map(|(label, figure)| (label, figure.as_deref().map(readable))));
        // The menu says that an image was chosen.
        let is_said = |doubt: &&Doubt| kind != Kind::Image || doubt.cause != Cause::Focused;
        let warned = view.doubts.iter().filter(|doubt| warnings::is_warning(view, doubt)).filter(is_said);
        let facts = facts.filter_map(|(label, fact)| Some(format!("{label}: {}", printable(&fact?))));
        let shown = |sentence: String| readable(&printable(&sentence));
        Self {
            elapsed: Tile { remark: remark.join(" "), ..tile("elapsed", elapsed, Some(run.elapsed)) },
            parts: parts.into_iter().flatten().collect(),
            others: others.into_iter().flatten().collect(),
            losses: losses(view),
            warnings: warned.map(|doubt| shown(warnings::brief(view, doubt))).collect(),
            notes: facts.chain(warnings::notes(view).into_iter().map(shown)).collect(),
        }
    }
}

/// The events that made the profile less than exact, if the profile tells.
fn losses(view: &View) -> Option<u64> {
    use Cause::*;
    let count = |doubt: &Doubt| match doubt.cause {
        Resynchronised(count) | TooDeep(count) | ClockSteps(count) | UnwrappedInterrupts(count) => count,
        DroppedInterrupts(count) | DroppedSamples(count) | DroppedSpans(count) | MissingCpus(count) => count,
        PoolFull(calls) => calls.max(1),
        CutShort | Rescued | Intruded => 1,
        _ => 0,
    };
    let warned = view.doubts.iter().filter(|doubt| warnings::is_warning(view, doubt));
    view.model.profile().map(|_| warned.map(count).sum())
}
