//! Whether the way from the last event to a `hlt` is short, whichever event that was.

use crate::symbols::{Executable, Sleds, Symbol};
use guprof::sleds::{CALL, FIRST_OPTIONAL};
use iced_x86::{Instruction, Mnemonic};
use std::collections::{HashMap, HashSet};

/// A longer chain of tail calls is taken to end in code with no hooks.
const MOST_TAIL_CALLS: usize = 64;

/// A kernel's code, as one recording hooked it.
pub struct Code<'a, Skipped> {
    pub executable: &'a Executable,
    pub sleds: Sleds<'a>,
    pub is_skipped: Skipped,
}

impl<Skipped: Fn(&Symbol) -> bool> Code<'_, Skipped> {
    /// The instructions of the function with a `hlt` that ends at `end`, and which of them that is.
    pub fn halt_before(&self, end: u64) -> Option<(&Symbol, Vec<Instruction>, usize)> {
        let function = self.executable.symbols.function_at(end.wrapping_sub(1))?;
        let code = self.sleds.instructions(function);
        let halt = code.iter().position(|it| it.next_ip() == end && it.mnemonic() == Mnemonic::Hlt)?;
        Some((function, code, halt))
    }

    /// Whether a `hlt` ends at `end`, with no loop and no call of unhooked code between any event and it.
    pub fn is_plain_halt(&self, end: u64) -> bool {
        let Some((function, code, halt)) = self.halt_before(end) else { return false };
        let Some(ways_in) = ways_in(&code, |jump| self.is_tail_jump(jump)) else { return false };
        // A search backwards, in which an instruction that is met again while it is still open lies on a loop.
        let (mut open, mut seen, mut pending) = (HashSet::from([halt]), HashSet::from([halt]), vec![(halt, 0)]);
        while let Some((at, way)) = pending.pop() {
            let Some(&before) = ways_in[at].get(way) else {
                open.remove(&at);
                continue;
            };
            pending.push((at, way + 1));
            match self.ends_in_event(&code[before]) {
                Some(true) => {}
                Some(false) if seen.insert(before) => {
                    open.insert(before);
                    pending.push((before, 0));
                }
                Some(false) if !open.contains(&before) => {}
                _ => return false,
            }
        }
        self.is_hooked(function)
    }

    /// `None` for an instruction that may take any time.
    fn ends_in_event(&self, instruction: &Instruction) -> Option<bool> {
        // An entry sled inside a loop is passed over on each turn, and the later events may be nops.
        let is_event = |event: u32| event != CALL && event < FIRST_OPTIONAL;
        match instruction.mnemonic() {
            Mnemonic::Hlt => Some(true),
            _ if self.sleds.event_at(instruction.ip()).is_some_and(is_event) => Some(true),
            Mnemonic::Call => self.returns_by_hook(instruction.near_branch_target()).then_some(true),
            Mnemonic::Int | Mnemonic::Int3 | Mnemonic::Mwait => None,
            _ => (!instruction.has_rep_prefix() && !instruction.has_repne_prefix()).then_some(false),
        }
    }

    fn is_hooked(&self, function: &Symbol) -> bool {
        self.sleds.is_hooked(function) && !(self.is_skipped)(function)
    }

    fn is_tail_jump(&self, jump: &Instruction) -> bool {
        [5, 11].iter().any(|sled| self.sleds.event_at(jump.ip().wrapping_sub(*sled)) == Some(guprof::sleds::JUMP))
    }

    /// Whether an event ends every call of the function at `address`, whatever it jumps to.
    fn returns_by_hook(&self, address: u64) -> bool {
        let symbols = &self.executable.symbols;
        let (mut pending, mut seen) = (vec![address], HashSet::from([address]));
        while let Some(address) = pending.pop() {
            let Some(function) = symbols.function_at(address).filter(|_| seen.len() <= MOST_TAIL_CALLS) else {
                return false;
            };
            let code = self.sleds.instructions(function);
            // The profiler's own functions, such as `serve`, begin and end with an event.
            let first_callee = code.first().and_then(|first| symbols.function_at(first.near_branch_target()));
            if first_callee.is_some_and(|callee| callee.linkage_name == "guprof_doors") {
                continue;
            }
            let is_blind = |it: &Instruction| is_indirect_jump(it) && self.is_tail_jump(it);
            if !self.is_hooked(function) || code.iter().any(is_blind) {
                return false;
            }
            let leaves = |target: &u64| !(function.address..function.reach).contains(target);
            pending.extend(code.iter().filter_map(jump_target).filter(leaves).filter(|&target| seen.insert(target)));
        }
        true
    }
}

fn jump_target(instruction: &Instruction) -> Option<u64> {
    Some(instruction.near_branch_target()).filter(|&target| target != 0 && instruction.mnemonic() != Mnemonic::Call)
}

fn is_indirect_jump(instruction: &Instruction) -> bool {
    instruction.mnemonic() == Mnemonic::Jmp && jump_target(instruction).is_none()
}

/// For each instruction, those that may run just before it. `None` if a table or a jump into one leaves that open.
fn ways_in(code: &[Instruction], is_tail_jump: impl Fn(&Instruction) -> bool) -> Option<Vec<Vec<usize>>> {
    let numbers: HashMap<u64, usize> = code.iter().map(Instruction::ip).zip(0..).collect();
    let (mut ways, inside) = (vec![Vec::new(); code.len()], code.first()?.ip()..code.last()?.next_ip());
    for (number, instruction) in code.iter().enumerate() {
        if is_indirect_jump(instruction) && !is_tail_jump(instruction) {
            return None;
        }
        let runs_on =
            !matches!(instruction.mnemonic(), Mnemonic::Jmp | Mnemonic::Ret | Mnemonic::Iretq | Mnemonic::Ud2);
        let targets = jump_target(instruction).into_iter().chain(runs_on.then(|| instruction.next_ip()));
        for target in targets.filter(|target| inside.contains(target)) {
            ways[*numbers.get(&target)?].push(number);
        }
    }
    Some(ways)
}
