//! Every step that no certain rule explained, and how much work may be on a wrong path for it.

use guprof::dump::{Doubt, DoubtKind};
use hashbrown::HashMap;
use std::collections::BTreeMap;

/// Guesses at more places than this are counted at the first.
const MAX_PLACES: usize = 1 << 12;

/// Steps that were alike, and that no certain rule explained.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Guess {
    /// What they were taken for.
    pub rule: &'static str,
    /// The last instruction before, as a profile has addresses.
    pub from: u64,
    /// The first one after.
    pub to: u64,
}

/// Says that all which a stack runs, from a frame up, rests on a guess.
#[derive(Clone, Copy)]
pub(crate) struct Taint {
    doubt: usize,
    pub depth: usize,
}

#[derive(Default)]
pub(crate) struct Doubts {
    lost: Vec<Doubt>,
    numbers: HashMap<u64, usize>,
    /// How often each was made, recording or not.
    pub guesses: BTreeMap<Guess, u64>,
    /// Where the first code in no file ran at the kernel's own privilege.
    pub unknown_code: Option<u64>,
}

impl Doubts {
    /// Notes a guess, and counts it if recording.
    pub fn guess(&mut self, guess: Guess, depth: usize, is_recording: bool) -> Taint {
        if self.guesses.len() < MAX_PLACES || self.guesses.contains_key(&guess) {
            *self.guesses.entry(guess).or_default() += 1;
        }
        if self.lost.len() < MAX_PLACES && !self.numbers.contains_key(&guess.to) {
            self.numbers.insert(guess.to, self.lost.len());
            self.lost.push(Doubt { kind: DoubtKind::LostPath, count: 0, bound: 0, place: guess.to });
        }
        let doubt = self.numbers.get(&guess.to).copied().unwrap_or(0);
        self.lost[doubt].count += u64::from(is_recording);
        Taint { doubt, depth }
    }

    pub fn charge(&mut self, taint: Taint, ticks: i64) {
        let bound = &mut self.lost[taint.doubt].bound;
        *bound = bound.saturating_add_signed(ticks);
    }

    pub fn clear_counts(&mut self) {
        self.lost.iter_mut().for_each(|doubt| (doubt.count, doubt.bound) = (0, 0));
    }

    /// A guess from before the recording counts once if work rests on it.
    pub fn lost_paths(&self) -> impl Iterator<Item = Doubt> {
        let felt = self.lost.iter().filter(|doubt| doubt.count > 0 || doubt.bound > 0);
        felt.map(|&doubt| Doubt { count: doubt.count.max(1), ..doubt })
    }
}
