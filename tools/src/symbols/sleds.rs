//! What the sleds of an x86-64 kernel leave unseen: functions with no hooks, and waits that are not announced.

use super::{Executable, Symbol, binary};
use guprof::sleds::{CALL, IDLE, Table, WAKE};
use iced_x86::{Decoder, Instruction, Mnemonic};
use object::{Architecture, File, Object, ObjectSection};
use std::collections::{BTreeMap, HashSet};

/// No more functions than this are read for one question.
const MOST_FUNCTIONS: usize = 64;

/// A kernel's code and its sleds.
pub struct Sleds<'a> {
    executable: &'a Executable,
    file: File<'a>,
    /// The event of each sled.
    events: BTreeMap<u64, u32>,
}

impl Executable {
    /// `None` if the file holds no x86-64 code.
    pub fn sleds(&self) -> Option<Sleds<'_>> {
        let file = binary::parse(&self.image).ok()?.file;
        (file.architecture() == Architecture::X86_64).then_some(())?;
        let mut events = BTreeMap::new();
        for (table, section) in
            Table::ALL.into_iter().filter_map(|table| Some((table, file.section_by_name(table.section())?)))
        {
            events.extend(table.rows(section.address(), section.data().ok()?).map(|row| (row.at, row.event)));
        }
        Some(Sleds { executable: self, file, events })
    }
}

impl Sleds<'_> {
    /// Whether a function may wait unannounced, itself or in a callee whose time is its own: one that has no sleds,
    /// or that `is_skipped`. A `hlt` does not count if `is_idle` holds for the address after it.
    pub fn may_wait(
        &self,
        function: &Symbol,
        is_skipped: impl Fn(&Symbol) -> bool,
        is_idle: impl Fn(u64) -> bool,
    ) -> bool {
        let (mut pending, mut seen) = (vec![function], HashSet::from([function.address]));
        while let Some(function) = pending.pop() {
            let (mut is_announced, mut is_for_good) = (false, false);
            for instruction in self.instructions(function) {
                match (self.events.get(&instruction.ip()), instruction.mnemonic()) {
                    (Some(&event @ (IDLE | WAKE)), _) => is_announced = event == IDLE,
                    (_, Mnemonic::Nop) => {}
                    (_, Mnemonic::Hlt) if is_idle(instruction.next_ip()) => {}
                    (_, Mnemonic::Hlt | Mnemonic::Mwait) if !is_announced && !is_for_good => return true,
                    (_, mnemonic) => is_for_good = mnemonic == Mnemonic::Cli,
                }
                let target = instruction.near_branch_target();
                let callee = self.executable.symbols.function_at(target).filter(|_| target != 0 && !is_announced);
                let is_unseen = |callee: &&Symbol| !self.is_hooked(callee) || is_skipped(callee);
                pending.extend(
                    callee
                        .filter(is_unseen)
                        .filter(|callee| seen.len() < MOST_FUNCTIONS && seen.insert(callee.address)),
                );
            }
        }
        false
    }

    /// A function's instructions.
    pub fn instructions(&self, function: &Symbol) -> Vec<Instruction> {
        let code = self.file.sections().find_map(|section| section.data_range(function.address, function.size).ok()?);
        Decoder::with_ip(64, code.unwrap_or_default(), function.address, 0).into_iter().collect()
    }

    /// The event of the sled at this address.
    pub fn event_at(&self, address: u64) -> Option<u32> {
        self.events.get(&address).copied()
    }

    /// Whether a function has an entry sled.
    pub fn is_hooked(&self, function: &Symbol) -> bool {
        self.events.range(function.address..function.reach).any(|(_, &event)| event == CALL)
    }
}
