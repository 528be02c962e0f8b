//! Two runs side by side. Rows are matched by name, so the runs may be of different builds.

use super::{Cost, Model, RowId, Tick, View};
use crate::files::facts;
use anyhow::{Result, ensure};
use guprof::dump::{DoubtKind, Machine, Origin};
use guprof::profile::Profile;
use std::collections::{BTreeMap, HashSet};

/// What became of a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// Its self time rose.
    Grew,
    /// Its self time fell.
    Shrank,
    /// It ran only in the new profile.
    Came,
    /// It ran only in the old profile.
    Went,
    /// Its self time is as it was.
    Same,
}

/// One name in both runs. Rows that share a name are summed, unless their files tell them apart.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Change {
    /// The name.
    pub name: String,
    /// Its image, unless that is the main file.
    pub image: Option<String>,
    /// The file, if other functions have the name in both builds.
    pub file: Option<String>,
    /// How far its self time differs between the repeats of either run.
    pub spread: i64,
    /// Its calls, and the work in its self and inclusive time, in the old run if it ran there. Times are in the new run's ticks.
    pub old: Option<Cost>,
    /// The same in the new run.
    pub new: Option<Cost>,
}

/// The change in the work, taken over all the runs of both profiles.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Growth {
    /// By how many percent the mean work grew.
    pub percent: f64,
    /// The wider of the two profiles' spreads, in percent of the old mean. `None` if each has just one run.
    pub spread: Option<f64>,
}

/// The comparison of two views.
pub struct Diff<'a> {
    /// The baseline.
    pub old: &'a View<'a>,
    /// The run that is judged. Its clock is the diff's.
    pub new: &'a View<'a>,
    /// The greatest change in self time first. A row that did no work in either run is not here.
    pub changes: Vec<Change>,
    /// New ticks to one old tick.
    scale: f64,
}

impl<'a> Diff<'a> {
    /// Compares two views. Clocks of different kinds are refused.
    pub fn new(old: &'a View<'a>, new: &'a View<'a>) -> Result<Self> {
        let (old_clock, new_clock) = (&old.model.clock, &new.model.clock);
        ensure!(
            old_clock.tick == new_clock.tick && (old_clock.per_second == 0.0) == (new_clock.per_second == 0.0),
            "cannot compare different clocks: {} was timed by {}, and {} by {}; record both the same way",
            old.model.name(),
            old_clock.describe(),
            new.model.name(),
            new_clock.describe()
        );
        let is_counted = new_clock.tick == Tick::Instructions || new_clock.per_second == 0.0;
        let scale = if is_counted { 1.0 } else { new_clock.per_second / old_clock.per_second };
        let mut diff = Self { old, new, changes: Vec::new(), scale };

        let told_apart = &names_with_files(old.model) & &names_with_files(new.model);
        let mut changes: BTreeMap<Key, Change> = BTreeMap::new();
        let blank = |(name, _, image, file): Key| Change {
            name: name.into(),
            image: image.map(Into::into),
            file: file.map(Into::into),
            ..Change::default()
        };
        for (key, (mut cost, spread)) in by_name(old, &told_apart) {
            (cost.own, cost.inclusive) = (diff.rescale(cost.own), diff.rescale(cost.inclusive));
            changes.insert(key, Change { old: Some(cost), spread: diff.rescale(spread), ..blank(key) });
        }
        for (key, (cost, spread)) in by_name(new, &told_apart) {
            let change = changes.entry(key).or_insert_with(|| blank(key));
            (change.new, change.spread) = (Some(cost), change.spread.max(spread));
        }
        diff.changes = changes.into_values().collect();
        diff.changes.sort_by_key(|change| -change.growth().abs());
        Ok(diff)
    }

    /// A time of the old run, in ticks of the new one.
    pub fn rescale(&self, ticks: i64) -> i64 {
        const MOST: f64 = guprof::profile::MAX_TOTAL as f64;
        if self.scale == 1.0 { ticks } else { (ticks as f64 * self.scale).round().clamp(-MOST, MOST) as i64 }
    }

    /// The old and the new [`View::work`].
    pub fn work(&self) -> (i64, i64) {
        (self.rescale(self.old.work()), self.new.work())
    }

    /// By how many percent the work grew, or `None` if the old run did none.
    pub fn percent(&self) -> Option<f64> {
        let (old, new) = self.work();
        (old > 0).then(|| 100.0 * (new - old) as f64 / old as f64)
    }

    /// What a gate goes by, or `None` if the old run did no work.
    pub fn growth(&self) -> Option<Growth> {
        let mean = |view: &View| view.spread.as_ref().map_or(view.work() as f64, |spread| spread.mean_work);
        let width = |view: &View| view.spread.as_ref().map(|spread| spread.width() as f64);
        let old = Some(mean(self.old) * self.scale).filter(|&old| old > 0.0)?;
        let widths = [width(self.old).map(|width| width * self.scale), width(self.new)];
        let spread = widths.into_iter().flatten().reduce(f64::max).map(|width| 100.0 * width / old);
        Some(Growth { percent: 100.0 * (mean(self.new) - old) / old, spread })
    }

    /// Each way in which the runs were not made alike, so that a change need not be the kernel's.
    pub fn differences(&self) -> Vec<String> {
        let [old_name, new_name] = [self.old, self.new].map(|view| view.model.name());
        let (old, new) = match (self.old.model.profile(), self.new.model.profile()) {
            (Some(old), Some(new)) => (old, new),
            (None, None) => return Vec::new(),
            (old, _) => {
                return vec![format!("{} lacks its companion file", if old.is_none() { old_name } else { new_name })];
            }
        };
        // With one build, two lines of its shell are what is being compared.
        let is_one_build = old.header.build == new.header.build;
        let pairs = conditions(old, is_one_build).into_iter().zip(conditions(new, is_one_build));
        let differing = pairs.filter_map(|((what, old), (_, new))| Some((what, old?, new?))).filter(|it| it.1 != it.2);
        differing.map(|(what, old, new)| format!("{what} is `{old}` in {old_name} and `{new}` in {new_name}")).collect()
    }

    /// Whether runs like these differ from each other, and neither profile says by how much.
    pub fn lacks_spread(&self) -> bool {
        let varies = |view: &View| view.model.profile().is_some_and(|profile| profile.header.unrepeatable);
        let is_noisy = self.new.model.clock.tick != Tick::Instructions || varies(self.old) || varies(self.new);
        is_noisy && self.old.spread.is_none() && self.new.spread.is_none()
    }
}

impl Growth {
    /// Whether the work grew by more than this many percent, and by more than runs differ.
    pub fn is_over(self, limit: f64) -> bool {
        self.percent > limit.max(self.spread.unwrap_or(0.0))
    }
}

impl Change {
    /// Its name, with its image and its file if it has them.
    pub fn label(&self) -> String {
        super::files::placed(&self.name, self.image.as_deref(), self.file.as_deref())
    }

    /// The new self time less the old.
    pub fn growth(&self) -> i64 {
        self.new.map_or(0, |cost| cost.own) - self.old.map_or(0, |cost| cost.own)
    }

    /// What became of it.
    pub fn status(&self) -> Status {
        match (self.old, self.new, self.growth()) {
            (None, ..) => Status::Came,
            (_, None, _) => Status::Went,
            (.., 1..) => Status::Grew,
            (.., 0) => Status::Same,
            _ => Status::Shrank,
        }
    }
}

impl Status {
    /// A short, stable name for scripts.
    pub fn name(self) -> &'static str {
        match self {
            Self::Grew => "grew",
            Self::Shrank => "shrank",
            Self::Came => "came",
            Self::Went => "went",
            Self::Same => "same",
        }
    }
}

/// What must be equal in two runs, where their profiles tell.
fn conditions(profile: &Profile, is_one_build: bool) -> [(&'static str, Option<String>); 16] {
    let (header, fact) = (profile.header, |name: &str| profile.facts.get(name).cloned());
    let either = |holds: bool, yes: &str, no: &str| Some(if holds { yes } else { no }.into());
    // A distribution's updates change only the last number.
    let series = fact(facts::QEMU).map(|release| release.split('.').take(2).collect::<Vec<_>>().join("."));
    [
        ("the profiler", either(header.origin == Origin::Observer, "the observer", "the kernel's recorder")),
        // The first release counted a `rep`, a spin and the firmware otherwise.
        (
            "the observer's release",
            either(profile.run.is_some(), "0.2 or later", "0.1").filter(|_| header.origin == Origin::Observer),
        ),
        ("the instruction set", Some(format!("{:?}", header.instruction_set))),
        (
            "the machine",
            either(header.machine == Machine::Emulator, "emulated", "real").filter(|_| header.origin == Origin::Kernel),
        ),
        ("the filter", either(profile.skipped.is_empty(), "off", "on")),
        ("QEMU's release", series),
        ("the board", fact(facts::BOARD)),
        ("the number of CPUs", fact(facts::CPUS)),
        ("the cache", fact(facts::CACHE)),
        ("the timers' clock", fact(facts::TIMERS)),
        ("the window", fact(facts::WINDOW)),
        ("the line", fact(facts::LINE).filter(|_| !is_one_build)),
        ("the number of boots", fact(facts::BOOTS)),
        ("the end", fact(facts::END).filter(|_| facts::detail(profile, DoubtKind::CutShort).is_none())),
        ("the number of resets", profile.run.map(|run| run.resets.to_string())),
        ("the command's exit status", fact(facts::STATUS)),
    ]
}

/// A name, a kind, an image and a file. A function called `idle` is not the idle row.
type Key<'a> = (&'a str, &'static str, Option<&'a str>, Option<&'a str>);

fn names_with_files(model: &Model) -> HashSet<&str> {
    model.rows.iter().filter(|row| row.file.is_some()).map(|row| row.name.as_str()).collect()
}

/// The work of each name, and its spread.
fn by_name<'a>(view: &View<'a>, told_apart: &HashSet<&str>) -> BTreeMap<Key<'a>, (Cost, i64)> {
    let key = |row: RowId| {
        let row = &view.model.rows[row];
        let file = row.file.as_deref().filter(|_| told_apart.contains(row.name.as_str()));
        (row.name.as_str(), row.kind.name(), view.model.other_image(row), file)
    };
    let mut costs: BTreeMap<_, (Cost, i64)> = BTreeMap::new();
    let mut shared = HashSet::new();
    let is_work = |&row: &RowId| {
        !view.costs[row].is_aside() && view.model.rows[row].kind != super::RowKind::Idle && row != view.model.serving
    };
    for row in view.used().into_iter().filter(is_work) {
        if costs.contains_key(&key(row)) {
            shared.insert(key(row));
        }
        let ((sum, _), cost) = (costs.entry(key(row)).or_default(), &view.costs[row]);
        sum.calls += cost.calls;
        sum.own += cost.own - cost.aside.own;
        sum.inclusive = sum.inclusive.saturating_add(cost.inclusive - cost.aside.inclusive);
        sum.is_too_small |= cost.is_too_small;
        sum.is_unsure |= cost.is_unsure;
    }
    for differing in view.spread.iter().flat_map(|spread| &spread.rows) {
        costs.entry(key(differing.row)).and_modify(|(_, spread)| *spread += differing.own.1 - differing.own.0);
    }
    // One function may call another of the same name, and that time must count once.
    if !shared.is_empty() {
        let mut inside_until = BTreeMap::new();
        costs.iter_mut().filter(|(key, _)| shared.contains(*key)).for_each(|(_, (cost, _))| cost.inclusive = 0);
        for (index, node) in view.tree().nodes.iter().enumerate().filter(|(_, node)| shared.contains(&key(node.row))) {
            let end = inside_until.entry(key(node.row)).or_insert(0);
            if index >= *end {
                *end = node.end;
                costs.entry(key(node.row)).or_default().0.inclusive += node.inclusive - node.aside.inclusive;
            }
        }
    }
    costs
}
