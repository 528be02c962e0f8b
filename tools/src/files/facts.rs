//! How a profile was made and how it ended: the names of its [`Profile::facts`].
//!
//! Runs that repeat have equal facts, so that their files and reports are equal too.

use guprof::dump::{Doubt, DoubtKind};
use guprof::profile::Profile;
use std::collections::BTreeSet;
use std::fmt::Display;

/// When it was recorded, in UTC. A run that repeats has none.
pub const DATE: &str = "date";
/// QEMU's release, such as `7.2.19`.
pub const QEMU: &str = "qemu";
/// The board and the kind of CPU, where QEMU was given them.
pub const BOARD: &str = "board";
/// How many CPUs the machine had.
pub const CPUS: &str = "cpus";
/// `exact` if the guest's timers counted instructions, and otherwise `real`.
pub const TIMERS: &str = "timers";
/// The flags that guprof was given, without `-o`.
pub const FLAGS: &str = "flags";
/// Those of the flags that choose when recording starts and stops, or `the whole run`.
pub const WINDOW: &str = "window";
/// The line that was typed at the guest's shell.
pub const LINE: &str = "line";
/// How many QEMUs of one command were summed.
pub const BOOTS: &str = "boots";
/// The shape of the cache whose misses were counted.
pub const CACHE: &str = "cache";
/// The command's exit status, unless it was interrupted.
pub const STATUS: &str = "status";
/// What ended the recording.
pub const END: &str = "end";
/// The [`END`] of a QEMU that was not to reboot, as after a triple fault.
pub const RESET: &str = "a reset of the machine";
/// Stands between the ends of boots that ended in different ways.
const OR: &str = ", or ";

/// Sets one fact.
pub fn note(profile: &mut Profile, name: &str, value: impl Display) {
    profile.facts.insert(name.into(), value.to_string());
}

/// Sets the facts of any run under QEMU.
pub fn note_machine(profile: &mut Profile, qemu: Option<&str>, cpus: usize, is_exact: bool) {
    qemu.into_iter().for_each(|release| note(profile, QEMU, release));
    note(profile, CPUS, cpus);
    note(profile, TIMERS, if is_exact { "exact" } else { "real" });
    if !is_exact || profile.header.unrepeatable {
        note(profile, DATE, humantime::format_rfc3339_seconds(std::time::SystemTime::now()));
    }
}

/// Makes the facts of `sum` hold for `next` too.
pub fn add(sum: &mut Profile, next: &Profile) {
    sum.facts.retain(|name, ours| {
        let Some(theirs) = next.facts.get(name) else { return false };
        match name.as_str() {
            DATE => *ours = theirs.min(ours).clone(),
            BOOTS => {
                *ours = [&*ours, theirs].map(|it| u64::from(it.parse().unwrap_or(1u32))).iter().sum::<u64>().to_string()
            }
            END => {
                let ends: BTreeSet<_> = ours.split(OR).chain(theirs.split(OR)).collect();
                *ours = Vec::from_iter(ends).join(OR);
            }
            _ => return ours == theirs,
        }
        true
    });
}

/// Whether any of its boots had the end [`RESET`].
pub fn has_ended_by_reset(profile: &Profile) -> bool {
    profile.facts.get(END).is_some_and(|end| end.split(OR).any(|end| end == RESET))
}

/// Adds a doubt that has no size.
pub fn doubt(profile: &mut Profile, kind: DoubtKind, detail: impl Display) {
    profile.doubts.push((Doubt { kind, count: 0, bound: 0, place: 0 }, detail.to_string()));
}

/// Marks a run that did not reach the end that was asked for.
pub fn cut_short(profile: &mut Profile, why: impl Display) {
    note(profile, END, "cut short");
    doubt(profile, DoubtKind::CutShort, why);
}

/// The detail of a profile's first doubt of this kind.
pub fn detail(profile: &Profile, kind: DoubtKind) -> Option<&str> {
    profile.doubts.iter().find(|(doubt, _)| doubt.kind == kind).map(|(_, detail)| detail.as_str())
}
