//! The limits that a comparison may set, and its verdict on each.

use super::{Arguments, say};
use crate::model::answers::Gauge;
use crate::model::{Cause, Diff, Growth};
use crate::reports::units::decimal;
use crate::reports::warnings;
use anyhow::{Result, ensure};

/// Says on standard error what went over its limit, and tells whether any of that is a regression.
pub fn finds_regression(diff: &Diff, arguments: &Arguments) -> Result<bool> {
    let views = [diff.old, diff.new];
    let mut gates = Vec::new();
    // A gate that passes because nothing was measured would hide every regression.
    if let Some(limit) = arguments.fail_over {
        for view in views {
            ensure!(view.work() > 0, "{} holds no work, so --fail-over has nothing to compare", view.model.name());
        }
        gates.push(("the work", diff.growth(), limit));
    }
    let gauges = [
        (arguments.fail_over_elapsed, Gauge::Elapsed, "the elapsed time", "record some work"),
        (
            arguments.fail_over_interrupts_off,
            Gauge::InterruptsOff,
            "the longest time with interrupts off",
            "--format interrupts-off says what it would take",
        ),
    ];
    for (limit, gauge, what, remedy) in gauges {
        let Some(limit) = limit else { continue };
        for view in views {
            let is_known = gauge.readings(view).is_some_and(|runs| runs.iter().any(|&ticks| ticks > 0.0));
            ensure!(
                is_known,
                "{} does not tell {what}, so the gate has nothing to compare; {remedy}",
                view.model.name()
            );
            let gaps = view.doubts.iter().filter(|doubt| matches!(doubt.cause, Cause::DroppedSpans(_)));
            for doubt in gaps.filter(|_| gauge == Gauge::InterruptsOff) {
                say(&format!("warning: {}: {}", view.model.name(), warnings::text(view, doubt)));
            }
        }
        gates.push((what, diff.growth_of(gauge), limit));
    }
    // Whoever reads a gate's log may never see the report.
    if let Some(warning) = warnings::no_spread(diff).filter(|_| !gates.is_empty()) {
        say(&format!("warning: {warning}"));
    }
    let over = gates.into_iter().filter_map(|(what, growth, limit)| Some((what, growth?, limit)));
    Ok(over.filter(|&(what, growth, limit)| judge(what, growth, limit)).count() > 0)
}

fn judge(what: &str, growth: Growth, limit: f64) -> bool {
    let is_over = growth.is_over(limit);
    if growth.percent > limit {
        let (verdict, word) = if is_over { ("regression", "and") } else { ("passed", "but within") };
        let spread =
            growth.spread.map_or(String::new(), |spread| format!(" {word} the spread of {}%", decimal(spread)));
        say(&format!(
            "{verdict}: {what} grew by {}%, which is over the limit of {limit}%{spread}",
            decimal(growth.percent)
        ));
    }
    is_over
}
