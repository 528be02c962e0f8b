//! A comparison as a comment for a pull request: the verdict, the totals, and the rows that explain the change.

use super::diff::{Outcome, Verdict, cautions, signed};
use super::units::decimal;
use super::{Options, counted};
use crate::model::{Change, Cost, Diff, Growth};
use crate::symbols::{printable, shorten};
use anyhow::Result;
use std::io::Write;

/// A comment has this many rows, unless `--top` says otherwise.
const ROWS: usize = 10;
const NAME_CHARS: usize = 100;

/// Writes GitHub's and GitLab's Markdown.
pub fn write(out: &mut dyn Write, diff: &Diff, verdict: Option<&Verdict>, options: &Options) -> Result<()> {
    let (clock, work) = (&diff.new.model.clock, diff.work());
    let percent = |change: i64, of: i64| match of {
        1.. => format!("{}%", signed(decimal(100.0 * change as f64 / of as f64))),
        _ => String::new(),
    };
    let title = match verdict.map(Verdict::outcome) {
        Some(Outcome::Refused) => "failed, as the runs cannot be judged".into(),
        Some(Outcome::Regression) => "regression".into(),
        Some(Outcome::Passed | Outcome::WithinSpread) => "passed".into(),
        None if work.0 == work.1 || work.0 <= 0 => "the work, before and after".into(),
        None => format!("the work changed by {}", percent(work.1 - work.0, work.0)),
    };
    writeln!(out, "### Profile of {}: {title}\n", name(&diff.new.model.executable.name))?;
    for (_, finding) in verdict.iter().flat_map(|verdict| &verdict.findings) {
        writeln!(out, "- {}", text(finding))?;
    }
    if verdict.is_some() {
        writeln!(out)?;
    }

    writeln!(out, "| | Old | New | Change |\n|---|--:|--:|--:|")?;
    for (label, (old, new)) in [("Work", work), ("Elapsed", (diff.rescale(diff.old.elapsed), diff.new.elapsed))] {
        let [before, after] = [old, new].map(|ticks| text(&clock.show(ticks)));
        writeln!(out, "| {label} | {before} | {after} | {} |", percent(new - old, old))?;
    }
    if let Some(Growth { percent, spread: Some(spread @ f64::MIN_POSITIVE..) }) = diff.growth() {
        let (spread, percent) = (decimal(spread), signed(decimal(percent)));
        writeln!(
            out,
            "\nThese are the first runs. The mean changed by {percent}%, and runs of one build differ by {spread}%."
        )?;
    }

    let is_noise = |change: &Change| change.growth().abs() <= change.spread;
    let mut changes: Vec<&Change> = diff.changes.iter().filter(|change| change.growth() != 0).collect();
    changes.sort_by_key(|change| is_noise(change));
    let (shown, rest) = changes.split_at(options.top.unwrap_or(ROWS).min(changes.len()));
    if changes.is_empty() {
        writeln!(out, "\nNo function's self time changed.")?;
    } else {
        let unit = clock.unit_for(shown.iter().map(|change| change.growth() as f64));
        let heading = text(&unit.name);
        writeln!(out, "\n| Function | Self, {heading} | Change | Of the work | Calls |\n|---|--:|--:|--:|--:|")?;
        let growth = |ticks| format!("{} | {}", signed(unit.show(ticks)), percent(ticks, work.0));
        for change in shown {
            let both =
                |show: &dyn Fn(Cost) -> String| match [change.old, change.new].map(|it| show(it.unwrap_or_default())) {
                    [old, new] if old == new => new,
                    [old, new] => format!("{old} → {new}"),
                };
            let (own, calls) = (both(&|cost| unit.show(cost.own)), both(&|cost| cost.calls.to_string()));
            let file = change.file.as_ref().map_or(String::new(), |file| format!(" in {}", name(file)));
            let noise = if is_noise(change) { " (within its spread)" } else { "" };
            writeln!(out, "| {}{file}{noise} | {own} | {} | {calls} |", name(&change.name), growth(change.growth()))?;
        }
        if !rest.is_empty() {
            let sum = rest.iter().map(|change| change.growth()).sum();
            writeln!(out, "| {} | | {} | |", counted(rest.len(), "more row"), growth(sum))?;
        }
    }
    // A refusal has given its causes, and the rest do not matter.
    let mut warnings = cautions(diff).into_iter().filter(|_| verdict.is_none_or(|it| it.outcome() != Outcome::Refused));
    warnings.try_for_each(|warning| Ok(writeln!(out, "\n> **Warning:** {}", text(&warning))?))
}

/// A name as code. One that could end its span or its cell is spelt out.
fn name(name: &str) -> String {
    let name = printable(name);
    let name = shorten(&name, NAME_CHARS);
    match !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_:./-".contains(c)) {
        true => format!("`{name}`"),
        false => format!("<code>{}</code>", text(&name)),
    }
}

/// Words in which nothing is markup, a link or a mention.
fn text(words: &str) -> String {
    let spelt = |c: char| match c {
        '@' | '#' => format!("&#{};&#8203;", u32::from(c)),
        '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '&' | '|' | '~' | '!' | '$' => format!("&#{};", u32::from(c)),
        _ => c.into(),
    };
    printable(words).chars().map(spelt).collect::<String>().replace("://", ":&#8203;//").replace("www.", "www&#8203;.")
}
