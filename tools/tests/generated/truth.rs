//! The calls and self time of each call path, from QEMU's log of every instruction.
//!
//! It follows `call` and `ret`, and knows of guprof only what the manual says a report means:
//! - A tail call is a call, and its callee stands below the function that jumped.
//! - To the recorder, code with no hooks is its caller's. A tail jump there ends the functions that it would return for.
//! - To the observer every function has its row, and a jump to the running function's own start is a loop.
//! - Recursion is folded: see [`Path`].

use crate::image::{Effect, Image};
use crate::support::executed;
use guprof::sleds::RETURN;
use std::collections::BTreeMap;

/// The addresses of the distinct functions on the stack, outermost first, and the one of them that runs.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Path {
    pub open: Vec<u64>,
    pub running: u64,
}

impl Path {
    pub fn then(&self, function: u64) -> Self {
        let new = Some(function).filter(|function| !self.open.contains(function));
        Self { open: self.open.iter().copied().chain(new).collect(), running: function }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    pub calls: u64,
    pub instructions: i64,
}

#[derive(Default)]
pub struct Truth {
    pub paths: BTreeMap<Path, Cost>,
    /// The calls from one function to another.
    pub arcs: BTreeMap<(u64, u64), u64>,
}

/// Whose rules to go by.
#[derive(Clone, Copy)]
pub enum Witness<'a> {
    /// With the functions that were skipped.
    Recorder(&'a [u64]),
    Observer,
}

/// The call of a function that has a row.
struct Open {
    path: Path,
    /// How many return addresses the stack held at its entry.
    depth: i64,
}

impl Truth {
    pub fn follow(image: &Image, witness: Witness, log: &[u8]) -> Self {
        let skipped = if let Witness::Recorder(skipped) = witness { skipped } else { &[] };
        let is_hooked = |start: u64| image.functions[&start].has_entry_sled && !skipped.contains(&start);
        let (mut truth, mut open, mut depth) = (Self::default(), Vec::<Open>::new(), 0);
        let root = Path::default();
        // The instruction before, and the one before that.
        let (mut last, mut earlier, mut last_effect) = (image.work.start, 0, Effect::Call);
        executed(log, |pc| {
            let function = image.function_at(pc);
            let is_loop =
                || last_effect == Effect::None && image.function_at(last) == function && !image.is_tail_sled(earlier);
            let is_call = match witness {
                _ if pc != function || image.is_retpoline(function) => false,
                Witness::Recorder(_) => !is_loop(),
                Witness::Observer if image.is_thunk(function) => false,
                Witness::Observer => open.last().is_none_or(|top| top.depth < depth || top.path.running != function),
            };
            if is_call {
                if is_hooked(function) || matches!(witness, Witness::Observer) {
                    let path = open.last().map_or(&root, |caller| &caller.path).then(function);
                    truth.paths.entry(path.clone()).or_default().calls += 1;
                    if let Some(caller) = open.last() {
                        *truth.arcs.entry((caller.path.running, function)).or_default() += 1;
                    }
                    open.push(Open { path, depth });
                } else {
                    open.retain(|call| call.depth < depth);
                }
            }
            // A sled of a hooked function calls a hook. LLVM's `ret` then comes after that call.
            let is_patched = is_hooked(function) && image.sleds.contains_key(&pc);
            let effect = match image.effect(pc) {
                _ if is_patched => Effect::None,
                _ if last + 5 == pc
                    && image.sleds.get(&last) == Some(&RETURN)
                    && image.effect(last) == Effect::Return =>
                {
                    Effect::Return
                }
                Effect::Drop if last_effect != Effect::Call => Effect::None,
                effect => effect,
            };
            if let Some(call) = open.last().filter(|_| !is_patched) {
                truth.paths.get_mut(&call.path).unwrap().instructions += 1;
            }
            match effect {
                Effect::Call => depth += 1,
                Effect::Return | Effect::Drop => depth -= 1,
                Effect::None => {}
            }
            open.retain(|call| call.depth <= depth);
            (earlier, last, last_effect) = (last, pc, effect);
        });
        truth
    }

    /// The calls and self time of a function on all its paths.
    pub fn of(&self, function: u64) -> Cost {
        let costs = self.paths.iter().filter(|(path, _)| path.running == function).map(|(_, cost)| cost);
        costs.fold(Cost::default(), |sum, cost| Cost {
            calls: sum.calls + cost.calls,
            instructions: sum.instructions + cost.instructions,
        })
    }

    pub fn inclusive(&self, function: u64) -> i64 {
        self.paths.iter().filter(|(path, _)| path.open.contains(&function)).map(|(_, cost)| cost.instructions).sum()
    }
}
