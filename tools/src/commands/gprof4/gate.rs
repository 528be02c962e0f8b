//! The limits that a comparison or coverage may be held to, and the verdict on each.
//!
//! A gate that passed a broken recording would hide every regression, so what it cannot judge fails.

use super::{Arguments, say};
use crate::model::answers::Gauge;
use crate::model::{Cause, Diff, Doubt, Growth, View};
use crate::reports::coverage::{Chosen, percent};
use crate::reports::diff::{Outcome, Verdict};
use crate::reports::units::decimal;
use crate::reports::warnings;
use guprof::dump::DoubtKind;
use guprof::profile::Profile;
use std::process::ExitCode;

/// The exit status when a gate finds a regression.
const REGRESSION: u8 = 3;

/// One limit. Without a gauge, it is on the work.
struct Gate {
    gauge: Option<Gauge>,
    what: &'static str,
    limit: f64,
}

/// The verdict, if there is any limit.
pub fn judge(diff: &Diff, arguments: &Arguments) -> Option<Verdict> {
    let limits = [
        (arguments.fail_over, None, "the work"),
        (arguments.fail_over_elapsed, Some(Gauge::Elapsed), "the elapsed time"),
        (arguments.fail_over_interrupts_off, Some(Gauge::InterruptsOff), "the longest time with interrupts off"),
    ];
    let gates = limits.into_iter().filter_map(|(limit, gauge, what)| Some(Gate { gauge, what, limit: limit? }));
    let gates: Vec<_> = gates.collect();
    gates.first()?;

    let broken = [diff.old, diff.new].into_iter().flat_map(faults);
    let unlike =
        diff.differences().into_iter().map(|it| format!("the runs are not comparable: {it}; record both the same way"));
    let mut findings: Vec<_> = broken.chain(unlike).map(|cause| (Outcome::Refused, cause)).collect();
    findings.dedup();
    if findings.is_empty() {
        findings.extend(gates.iter().map(|gate| gate.judge(diff).unwrap_or_else(|cause| (Outcome::Refused, cause))));
    }

    // Whoever reads a gate's log may never see the report.
    let mut cautions: Vec<String> = warnings::no_spread(diff).map(Into::into).into_iter().collect();
    for view in [diff.old, diff.new] {
        let asks_masks = arguments.fail_over_interrupts_off.is_some();
        let is_gap = |doubt: &&Doubt| match doubt.cause {
            Cause::DroppedSpans(_) | Cause::UnreadMasks(_) => asks_masks,
            Cause::NoCompanion | Cause::Unattached => true,
            _ => false,
        };
        cautions.extend(view.doubts.iter().filter(is_gap).map(|doubt| about(view, doubt)));
    }
    Some(Verdict { findings, cautions })
}

/// The verdict of `--fail-under`, if that was given.
pub fn judge_coverage(view: &View, arguments: &Arguments) -> anyhow::Result<Option<Verdict>> {
    let Some(limit) = arguments.fail_under else { return Ok(None) };
    let [lines, ..] = Chosen::new(view.model, &view.model.executable.lines()?, &arguments.options())?.totals;
    let mut findings: Vec<_> = faults(view).into_iter().map(|cause| (Outcome::Refused, cause)).collect();
    if findings.is_empty() && (100 * lines.ran) as f64 / (lines.of as f64) < limit {
        let reason = format!("{} of {} lines ran, which is {}%", lines.ran, lines.of, percent(lines));
        findings.push((Outcome::Regression, format!("{reason}, and under the limit of {limit}%")));
    }
    Ok(Some(Verdict { findings, cautions: Vec::new() }))
}

/// Says on standard error what did not plainly pass, and returns the exit status.
pub fn announce(verdict: &Verdict) -> ExitCode {
    verdict.cautions.iter().for_each(|caution| say(&format!("warning: {caution}")));
    for (outcome, reason) in &verdict.findings {
        match outcome {
            Outcome::Passed => {}
            Outcome::WithinSpread => say(&format!("passed: {reason}")),
            Outcome::Regression => say(&format!("regression: {reason}")),
            Outcome::Refused => say(&format!("the gate fails: {reason}")),
        }
    }
    match verdict.outcome() {
        Outcome::Passed | Outcome::WithinSpread => ExitCode::SUCCESS,
        Outcome::Regression => ExitCode::from(REGRESSION),
        Outcome::Refused => ExitCode::FAILURE,
    }
}

fn about(view: &View, doubt: &Doubt) -> String {
    format!("{}: {}", view.model.name(), warnings::text(view, doubt))
}

/// Why a profile is fit for no gate.
fn faults(view: &View) -> Vec<String> {
    use Cause::*;
    let is_fault = |doubt: &&Doubt| {
        matches!(
            doubt.cause,
            CutShort | Intruded | Inconsistent { .. } | Rescued | OtherBuild(_) | MissingCpus(_) | StaleCompanion(_)
        )
    };
    let is_broken = |run: &Profile| {
        let spoils = |kind| matches!(kind, DoubtKind::CutShort | DoubtKind::OtherBuild | DoubtKind::MissingCpus);
        run.header.intruded || run.header.rescued || run.doubts.iter().any(|(doubt, _)| spoils(doubt.kind))
    };
    let mut faults: Vec<_> = view.doubts.iter().filter(is_fault).map(|doubt| about(view, doubt)).collect();
    let repeat = view.model.profile().and_then(|profile| profile.repeats.iter().position(is_broken));
    if let Some(index) = repeat.filter(|_| faults.is_empty()) {
        faults.push(format!(
            "{}: Its run {} is not whole, or of another build; record again.",
            view.model.name(),
            index + 2
        ));
    }
    faults
}

impl Gate {
    /// The error says why there is no verdict.
    fn judge(&self, diff: &Diff) -> Result<(Outcome, String), String> {
        let Self { what, limit, .. } = *self;
        let old = diff.rescale(self.reading(diff.old)?) as f64;
        self.reading(diff.new)?;
        let growth = self.gauge.map_or(diff.growth(), |gauge| diff.growth_of(gauge));
        let growth = growth.ok_or_else(|| format!("{} has too little of {what} to compare", diff.old.model.name()))?;

        let stakes = [diff.old, diff.new].map(|view| {
            let stakes = view.doubts.iter().filter_map(|doubt| Some((self.stake(view, doubt)?, view, doubt)));
            stakes.collect::<Vec<_>>()
        });
        let [old_slack, new_slack] = stakes.each_ref().map(|all| all.iter().map(|it| it.0).sum::<f64>());
        let old_slack = if old_slack.is_finite() { diff.rescale(old_slack as i64) as f64 } else { old_slack };
        let new = old * (1.0 + growth.percent / 100.0);
        let is_over =
            |old: f64, new: f64| Growth { percent: 100.0 * (new / old.max(1.0) - 1.0), ..growth }.is_over(limit);
        let greatest = stakes.iter().flatten().max_by(|a, b| a.0.total_cmp(&b.0));
        if let Some((_, view, doubt)) = greatest.filter(|it| it.0 > 0.0)
            && is_over(old - old_slack, new + new_slack) != is_over(old + old_slack, (new - new_slack).max(0.0))
        {
            let percent = decimal(growth.percent);
            return Err(format!(
                "{what} changed by {percent}%, and a doubt could change the verdict: {}",
                about(view, doubt)
            ));
        }

        let (percent, word) = (decimal(growth.percent), if growth.is_over(limit) { "and" } else { "but within" });
        let spread =
            growth.spread.map_or(String::new(), |spread| format!(" {word} the spread of {}%", decimal(spread)));
        let over = format!("{what} grew by {percent}%, which is over the limit of {limit}%{spread}");
        Ok(match (growth.is_over(limit), growth.percent > limit) {
            (true, _) => (Outcome::Regression, over),
            (_, true) => (Outcome::WithinSpread, over),
            _ => (Outcome::Passed, format!("{what} changed by {percent}%, and the limit is {limit}%")),
        })
    }

    fn reading(&self, view: &View) -> Result<i64, String> {
        let (name, what) = (view.model.name(), self.what);
        let Some(gauge) = self.gauge else {
            let work = Some(view.work()).filter(|&work| work > 0);
            return work.ok_or_else(|| format!("{name} holds no work, so --fail-over has nothing to compare"));
        };
        let remedy = match gauge {
            Gauge::Elapsed => "record some work",
            Gauge::InterruptsOff => "--format interrupts-off says what it would take",
        };
        let ticks = gauge.readings(view).into_iter().flatten().find(|&ticks| ticks > 0.0).map(|ticks| ticks as i64);
        ticks.ok_or_else(|| format!("{name} does not tell {what}, so the gate has nothing to compare; {remedy}"))
    }

    /// How many ticks of this gate's figure a doubt puts at stake, if it touches that figure.
    fn stake(&self, view: &View, doubt: &Doubt) -> Option<f64> {
        use Cause::*;
        let touches = match doubt.cause {
            // Time on a wrong path or under a wrong name is still in the total.
            Resynchronised(_) | PoolFull(_) | TooDeep(_) | GuessedImage(_) | UncheckedBuild(_) | Unsure
            | Callerless | Moved => view.selection.narrows(),
            Drift | UnannouncedHalt => self.gauge.is_none(),
            HostIdle => self.gauge == Some(Gauge::Elapsed),
            UnreadMasks(_) => self.gauge == Some(Gauge::InterruptsOff) && doubt.at_most.is_some(),
            _ => false,
        };
        touches.then(|| doubt.at_most.map_or(f64::INFINITY, |ticks| ticks as f64))
    }
}
