//! Carries out traps and signals, and the ways into code that is in no file.

use super::notes::{FrameNote, TrapNote};
use super::{Counter, Outcome};
use crate::code::{FIRMWARE, NO_BLOCK, OUTSIDE, Target, USER_CODE};
use crate::follow::{Frame, Pending, Trap};
use crate::isa::{Entry, Flow, USER};
use guprof::dump::{EventKind, NodeKind};

/// The `pc` of a root for code in no file that runs at the kernel's own privilege.
pub(super) const UNKNOWN_CODE: u64 = 1;

impl Counter {
    pub(super) fn open_trap(
        &mut self,
        target: &Target,
        entry: Entry,
        below: Option<i64>,
        is_synchronous: bool,
        is_under_caller: bool,
    ) -> Outcome {
        let exit = self.cpu.stack.exit;
        self.history.note_entry(target);
        self.history.has_blind_traps |= below.is_none();
        if exit.shape.privilege == USER {
            self.set_interrupts(true, 0);
        }
        if let (Flow::Gate(_), true, Some(sp)) = (exit.shape.flow, is_under_caller && !target.is_foreign(), below) {
            self.history.note_system_call(&self.cpu.stack, sp);
        }
        if let Some(below) = below.filter(|_| entry.stacked > 0) {
            self.note_stacked(below, entry.stacked.into(), &exit, self.cpu.stack.traps.len());
        }
        self.pass_function(target.shape.function);
        let (caller, site) = (exit.place.node, self.site(&exit));
        let (node, watched) = if target.is_foreign() {
            (is_under_caller.then(|| self.tree.child(caller, NodeKind::Call, site, FIRMWARE)), None)
        } else {
            let label = self.labels.get(self.blocks.word(target), entry.cause, &mut self.blocks.library);
            let node = match is_under_caller {
                true => self.tree.child(caller, NodeKind::Call, site, label.function),
                false => self.tree.root(NodeKind::Trap, label.pc, self.cpu.stack.note.thread.key()),
            };
            self.cpu.record.totals.interrupts += u64::from(self.is_recording);
            (Some(node), self.watches.has_trap(label).then_some(label.pc))
        };

        let (stack, space) = (&mut self.cpu.stack, self.cpu.space);
        let (depth, pending) = (stack.frames.len(), std::mem::replace(&mut stack.pending, Pending::FRESH));
        let note = TrapNote { node, since: self.cpu.now, is_shared: exit.shape.privilege != USER || entry.stacked > 0 };
        stack.traps.push(Trap {
            depth,
            exit,
            sp: below,
            from: entry.from,
            space,
            pending,
            is_synchronous,
            is_stacked: entry.stacked > 0,
            is_signal: false,
            note,
        });
        stack.frames.push(Frame { sp: self.cpu.sp, call: NO_BLOCK, note: FrameNote::EMPTY });
        let Some(node) = node else { return self.leave_paths(target, NodeKind::Firmware) };
        if self.is_recording {
            self.cpu.record.rows.entry(node).or_default().0 += 1;
        }
        self.trace(EventKind::Call(Some(node)));
        let context = self.tree[node].context;
        if target.is_foreign() {
            return self.run_off_path(context);
        }
        if watched.is_some() {
            self.time(node, watched);
        }
        self.run_on_path(context);
        self.move_to_handlers_stack(self.cpu.sp.wrapping_add(entry.pushed.into()));
        let handler = self.tree.child(context, NodeKind::Call, 0, target.shape.function);
        self.enter_frame(handler)
    }

    pub(super) fn pass_trap_on(&mut self, target: &Target) -> Outcome {
        let Some(trap) = self.close() else { return Outcome::Again(false) };
        self.open_trap(target, Entry { from: trap.from, ..Entry::default() }, trap.sp, trap.is_synchronous, false)
    }

    pub(super) fn signal(&mut self, target: &Target) -> Outcome {
        let trap = std::iter::from_fn(|| (!self.cpu.stack.traps.is_empty()).then(|| self.close())).flatten().next();
        let Some(trap) = trap else { return Outcome::Again(false) };
        self.return_to_stack_from(trap.sp);
        self.pass_function(target.shape.function);
        let stack = &mut self.cpu.stack;
        stack.traps.push(Trap {
            is_signal: true,
            note: TrapNote { node: None, since: self.cpu.now, is_shared: false },
            ..trap
        });
        stack.frames.push(Frame { sp: self.cpu.sp, call: NO_BLOCK, note: FrameNote::EMPTY });
        stack.pending = Pending { is_fresh: false, ..Pending::FRESH };
        if target.shape.function == trap.exit.shape.function && target.is_foreign() {
            return Outcome::Runs(None);
        }
        let routine = self.tree.child(trap.exit.place.node, NodeKind::Call, 0, target.shape.function);
        self.enter_frame(routine)
    }

    /// Goes on on the stack that had this stack pointer, a little further down.
    fn return_to_stack_from(&mut self, earlier: Option<i64>) {
        let sp = self.cpu.sp;
        self.cpu.sp = earlier.unwrap_or(sp);
        self.return_to_stack();
        self.cpu.sp = sp;
        self.move_to_stack(sp, true);
    }

    pub(super) fn stay(&mut self, target: &Target) -> Outcome {
        let stack = &self.cpu.stack;
        match stack.top_trap() {
            _ if stack.exit.is_on_path() || stack.exit.shape.function == target.shape.function => Outcome::Runs(None),
            Some(_) => Outcome::Runs(None),
            None => self.leave_paths(target, self.tree[self.cpu.node()].kind),
        }
    }

    /// Goes on in code that is in no file, under a root of its own. `kind` is for code that privilege does not class.
    pub(super) fn leave_paths(&mut self, target: &Target, kind: NodeKind) -> Outcome {
        let (function, thread) = (target.shape.function, self.cpu.stack.note.thread.key());
        let root = match function {
            _ if !self.cpu.has_started => self.tree.root(NodeKind::Before, 0, 0),
            USER_CODE => self.tree.root(NodeKind::User, 0, thread),
            OUTSIDE if kind == NodeKind::User => self.tree.root(kind, UNKNOWN_CODE, thread),
            OUTSIDE => self.tree.root(NodeKind::Firmware, UNKNOWN_CODE, thread),
            _ => self.tree.root(NodeKind::Firmware, 0, thread),
        };
        if self.follows_calls_in(target) {
            self.run_on_path(root);
            return Outcome::Runs(None);
        }
        self.run_off_path(root)
    }

    /// Whether this code keeps frames. User code that is in no file does if it may call code that is in one.
    pub(super) fn follows_calls_in(&self, target: &Target) -> bool {
        let may_call_a_file = self.cpu.has_started && self.blocks.library.has_other_files();
        !target.is_foreign() || target.shape.function == USER_CODE && target.shape.privilege == USER && may_call_a_file
    }
}
