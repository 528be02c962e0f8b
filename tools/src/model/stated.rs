//! What a profile states of its whole run. Its doubts of one kind are gathered into one.

use super::keys::file_name;
use super::resolve::Account;
use super::{Cause, Doubt, Model};
use guprof::dump::{self, Address, DoubtKind};
use guprof::profile::Profile;
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// Where some of a doubt arose.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct DoubtPlace {
    /// The function, the image or the address. It is empty for a doubt of the whole run.
    pub name: String,
    /// How often.
    pub count: u64,
    /// The most that is at stake there.
    pub at_most: u64,
    /// More about it, or nothing.
    pub detail: String,
}

impl Model {
    /// The work of the whole run on all CPUs, which is what a stated doubt's bound is a share of.
    pub fn whole_work(&self) -> i64 {
        let nodes = self.runs[0].iter().flat_map(|part| part.node_ticks.iter().zip(&part.accounts));
        let placed = nodes.filter(|node| *node.1 == Account::Work).map(|node| node.0);
        placed.chain(self.runs[0].iter().flat_map(|part| &part.unplaced_ticks)).sum()
    }

    /// The bytes for each CPU with which no path would have lacked room, if the profile tells.
    pub fn pool_needed(&self) -> Option<u64> {
        let doubts = self.profile()?.doubts.iter().filter(|(doubt, _)| doubt.kind == DoubtKind::FullPool);
        doubts.map(|(doubt, _)| doubt.bound).max().filter(|&bytes| bytes > 0)
    }

    /// Whether `observe --latency` kept the durations of any call.
    pub fn has_timed_calls(&self) -> bool {
        self.recorded(None).any(|(cpu, _)| !cpu.latencies.is_empty())
    }

    /// The name and the accesses of each device in the whole run, the most first.
    pub fn devices(&self) -> Vec<(&str, u64)> {
        let devices = self.profile().into_iter().flat_map(|profile| &profile.devices);
        let mut devices: Vec<_> = devices.map(|(name, &count)| (name.as_str(), count)).collect();
        devices.sort_by_key(|&(_, count)| Reverse(count));
        devices
    }

    fn doubt_place(&self, profile: &Profile, doubt: &dump::Doubt) -> String {
        match doubt.kind {
            DoubtKind::LostPath if doubt.place != 0 && Address::of(doubt.place).is_some() => {
                self.function_name(doubt.place)
            }
            DoubtKind::GuessedImage | DoubtKind::OtherBuild => {
                let image = Address::of(doubt.place).map_or(0, |address| address.image);
                file_name(profile, image).unwrap_or_else(|| self.executable.name.clone())
            }
            DoubtKind::UnknownCode => format!("{:#x}", doubt.place),
            _ => String::new(),
        }
    }
}

/// The count and the bound for each place's name and detail.
type Sums<'a> = BTreeMap<(String, &'a str), (u64, u64)>;

pub(super) fn doubts(model: &Model, profile: &Profile) -> Vec<Doubt> {
    let mut kinds: BTreeMap<DoubtKind, Sums> = BTreeMap::new();
    for (doubt, detail) in &profile.doubts {
        let sums = kinds.entry(doubt.kind).or_default().entry((model.doubt_place(profile, doubt), detail)).or_default();
        *sums = (sums.0 + doubt.count, sums.1 + doubt.bound);
    }
    let gathered = |(kind, places): (DoubtKind, Sums)| {
        let place = |((name, detail), (count, at_most)): ((_, &str), _)| DoubtPlace {
            name,
            count,
            at_most,
            detail: detail.into(),
        };
        let mut places: Vec<_> = places.into_iter().map(place).collect();
        places.sort_by_key(|place| Reverse((place.at_most, place.count)));
        let count = places.iter().map(|place| place.count).sum();
        let bound = places.iter().map(|place| place.at_most).sum::<u64>() as i64;
        // The bounds of two places may cover the same work.
        let of_work = || Some(bound.min(model.whole_work()));
        let (cause, at_most) = match kind {
            DoubtKind::CutShort => (Cause::CutShort, None),
            DoubtKind::LostPath => match profile.cpus.iter().map(|cpu| cpu.totals.losses.resyncs).sum() {
                // A sum has a profile in it from before losses had bounds.
                all if profile.run.is_none() && all > count => (Cause::Resynchronised(all), None),
                _ => (Cause::Resynchronised(count), of_work()),
            },
            DoubtKind::GuessedImage => (Cause::GuessedImage(count), of_work()),
            DoubtKind::UnknownCode => (Cause::UnknownCode, of_work()),
            DoubtKind::OtherBuild => (Cause::OtherBuild(count), of_work().filter(|_| bound > 0)),
            DoubtKind::MissingCpus => (Cause::MissingCpus(count), None),
            DoubtKind::UnreadMasks => (Cause::UnreadMasks(count), Some(bound).filter(|_| bound > 0)),
            DoubtKind::UnreadStacks => (Cause::UnreadStacks, None),
            DoubtKind::HostIdle => (Cause::HostIdle, Some(bound)),
            // What found no room is in the tree's own doubt, which names the size.
            DoubtKind::FullPool if profile.cpus.iter().any(|cpu| !cpu.unplaced.is_empty()) => return None,
            DoubtKind::FullPool => (Cause::PoolFull(0), None),
        };
        places.retain(|place| !place.name.is_empty() || !place.detail.is_empty());
        Some(Doubt { cause, rows: None, at_most, places })
    };
    let resets = profile.run.map(|run| run.resets).filter(|&resets| resets > 0);
    kinds.into_iter().filter_map(gathered).chain(resets.map(|resets| Doubt::of(Cause::Resets(resets)))).collect()
}
