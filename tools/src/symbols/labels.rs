//! Tells the routines of assembly from the labels within them, where the symbols do not say.
//!
//! A label is a routine if something calls it. It is one too, such as a trap's handler, if the code before it neither
//! runs into it nor branches to it.

use super::instructions::Flow;
use super::{Executable, SymbolKind};
use std::collections::{HashMap, HashSet};

/// How many symbols away the code that names a label is sought.
const NEAR: usize = 200;

impl Executable {
    pub(super) fn settle_labels(&mut self) {
        let symbols = &self.symbols;
        let is_doubtful =
            |index: usize| symbols.get(index).is_some_and(|it| matches!(it.kind, SymbolKind::Doubtful(_)));
        let Some(text) = (0..symbols.len()).any(is_doubtful).then(|| self.text()).flatten() else { return };

        let (mut called, mut run_into) = (HashSet::new(), HashSet::new());
        // Where the jumps to each address are, and whether each has a condition.
        let mut jumps: HashMap<u64, Vec<(u64, bool)>> = HashMap::new();
        // Only its own file can name a local label, and there the routines have no sizes.
        let is_assembly = |index: usize| symbols[index].size == symbols[index].reach - symbols[index].address;
        let is_near = |index: usize| (index.saturating_sub(NEAR)..index + NEAR).any(is_doubtful);
        for index in (0..symbols.len()).filter(|&index| is_assembly(index) && is_near(index)) {
            let symbol = &symbols[index];
            let mut instructions = text.instructions(symbol.address..symbol.reach);
            instructions.retain(|instruction| instruction.flow != Flow::Padding);
            let mut goes_on = !text.is_string(symbol.address..symbol.reach);
            for instruction in instructions {
                // What follows a jump may be data.
                if !goes_on && !jumps.contains_key(&instruction.pc) {
                    continue;
                }
                match instruction.flow {
                    // A call of the next instruction only finds out where it is.
                    Flow::Call(to) if to != instruction.pc.wrapping_add(instruction.bytes.len() as u64) => {
                        called.insert(to);
                    }
                    Flow::Branch(to) => jumps.entry(to).or_default().push((instruction.pc, true)),
                    Flow::Jump(Some(to)) => jumps.entry(to).or_default().push((instruction.pc, false)),
                    _ => {}
                }
                goes_on = !matches!(instruction.flow, Flow::Jump(_));
            }
            run_into.extend(goes_on.then_some(symbol.reach));
        }

        let (mut routines, mut routine) = (Vec::new(), 0);
        for (index, symbol) in symbols.iter().enumerate() {
            if is_doubtful(index) {
                let (address, owner) = (symbol.address, &symbols[routine]);
                let is_within = |&(from, is_conditional): &(u64, bool)| {
                    (owner.address..address).contains(&from) || is_conditional && from >= symbol.reach
                };
                // NASM calls `.loop` after the latest label that has no dot.
                let is_dotted = symbol.linkage_name.contains('.');
                let is_branched_to = jumps.get(&address).is_some_and(|jumps| jumps.iter().any(is_within));
                // What an earlier routine jumps to is no part of what lies between, which may even be data.
                let is_shared = jumps.get(&address).is_some_and(|jumps| jumps.iter().any(|it| it.0 < owner.address));
                let is_run_into = run_into.contains(&address) && !is_shared;
                if !called.contains(&address) && (is_dotted || is_branched_to || is_run_into) {
                    continue;
                }
                routines.push(index);
            }
            routine = index;
        }
        routines.into_iter().for_each(|index| self.symbols.confirm(index));
    }
}
