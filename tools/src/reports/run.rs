//! How a profile was made and how it ended, for people and for scripts.

use super::counted;
use crate::files::facts;
use crate::model::Model;
use crate::symbols::printable;
use guprof::dump::DoubtKind;
use serde_json::{Value, json};

/// What was recorded: the line that was typed, or else the window.
pub fn work(model: &Model) -> Option<String> {
    let fact = |name: &str| model.profile()?.facts.get(name).filter(|value| !value.is_empty());
    fact(facts::LINE).map(|line| format!("`{line}`")).or(fact(facts::WINDOW).cloned())
}

/// What a reader needs of it, as a phrase. Resets and a run that was cut short have sentences of their own.
pub fn phrase(model: &Model) -> Option<String> {
    let profile = model.profile()?;
    let fact = |name: &str| profile.facts.get(name).filter(|value| !value.is_empty());
    let unless = |name, usual: &str| fact(name).filter(|value| *value != usual);
    let parts = [
        work(model),
        unless(facts::BOOTS, "1").map(|boots| format!("{boots} boots summed")),
        fact(facts::END).filter(|_| facts::has_ended_by_reset(profile)).map(|end| format!("ended by {end}")),
        unless(facts::STATUS, "0").map(|status| format!("exit status {status}")),
        fact(facts::QEMU).map(|release| format!("QEMU {release}")),
        fact(facts::BOARD).cloned(),
        fact(facts::CPUS).and_then(|cpus| cpus.parse::<u64>().ok()).map(|cpus| counted(cpus, "CPU")),
        fact(facts::TIMERS).map(|timers| format!("{timers} timers")),
        fact(facts::DATE).cloned(),
    ];
    let parts: Vec<_> = parts.into_iter().flatten().collect();
    (!parts.is_empty()).then(|| printable(&parts.join(", ")).into())
}

/// All of it. What the profile does not tell is null.
pub fn json(model: &Model) -> Value {
    let Some(profile) = model.profile() else { return Value::Null };
    let is_cut_short = facts::detail(profile, DoubtKind::CutShort).is_some();
    let is_whole = (is_cut_short || profile.facts.contains_key(facts::END)).then_some(!is_cut_short);
    let mut run = json!({"whole": is_whole, "resets": profile.run.map(|run| run.resets)});
    use facts::{BOARD, BOOTS, CPUS, DATE, END, FLAGS, LINE, QEMU, STATUS, TIMERS, WINDOW};
    for name in [DATE, QEMU, BOARD, TIMERS, FLAGS, WINDOW, LINE, END] {
        run[name] = json!(profile.facts.get(name));
    }
    for name in [CPUS, BOOTS, STATUS] {
        run[name] = json!(profile.facts.get(name).and_then(|number| number.parse::<i64>().ok()));
    }
    run
}
