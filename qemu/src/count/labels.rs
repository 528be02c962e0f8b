//! The rows that stand for traps: by where each enters and, where that is shared, by its cause.

use crate::code::{FIRMWARE, FunctionId, Library, MAIN, USER_CODE, isa_of};
use crate::isa::Cause;
use guprof::dump::{self, NodeKind, key};
use guprof::profile::Profile;
use hashbrown::HashMap;

const MAX_LABELS: usize = 1 << 16;

pub(super) struct Label {
    pub entry: u64,
    pub cause: Option<Cause>,
    /// For a node of it that stands under a caller.
    pub function: FunctionId,
    /// For a root of it.
    pub pc: u64,
}

#[derive(Default)]
pub(super) struct Labels {
    all: Vec<Label>,
    numbers: HashMap<(u64, u16), usize>,
}

impl Labels {
    pub fn get(&mut self, entry: u64, cause: u16, library: &mut Library) -> &Label {
        let number = match self.numbers.get(&(entry, cause)) {
            Some(&number) => number,
            None if self.numbers.len() >= MAX_LABELS => 0,
            None => {
                let named = isa_of(library.image(MAIN).instruction_set).cause(cause);
                let is_same = |label: &Label| {
                    label.cause == named && (label.entry == entry || named.as_ref().is_some_and(|it| it.stands_alone))
                };
                let number = self.all.iter().position(is_same).unwrap_or_else(|| {
                    let word = key(2 * self.all.len() as u32 + 1);
                    let pc = if named.is_some() { word } else { entry };
                    self.all.push(Label { entry, cause: named, function: library.add_row(word), pc });
                    self.all.len() - 1
                });
                *self.numbers.entry((entry, cause)).or_insert(number)
            }
        };
        &self.all[number]
    }

    /// Gives a profile those for which `is_used` holds.
    pub fn export(&self, library: &Library, profile: &mut Profile, is_used: impl Fn(u64) -> bool) {
        for (function, kind) in [(USER_CODE, NodeKind::User), (FIRMWARE, NodeKind::Firmware)] {
            profile.labels.push(dump::Label { key: library.start(function), kind, entry: 0 });
        }
        for label in &self.all {
            let key = library.start(label.function);
            let entry = if label.cause.as_ref().is_some_and(|cause| cause.stands_alone) { 0 } else { label.entry };
            profile.labels.push(dump::Label { key, kind: NodeKind::Trap, entry });
            profile.names.extend(label.cause.iter().filter(|_| is_used(key)).map(|cause| (key, cause.name.clone())));
        }
        profile.labels.retain(|label| is_used(label.key));
    }
}
