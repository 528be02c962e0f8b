//! The rules for calls and jumps, and the choice among all rules.

use super::Observer;
use super::blocks::Target;
use super::kernel::OUTSIDE;
use super::spots::{NOWHERE, SpotId, Way};
use super::steps::Step;
use super::thread::{BegunCall, Exit, Mode, Trap};
use super::tree::{NO_NODE, NodeId};
use crate::stream::Isa;
use crate::stream::isa::Flow;
use guprof::dump::{EventKind, NodeKind};

impl Observer {
    /// Decides what the step from `exit` to `target` was.
    pub(super) fn follow(&mut self, exit: Exit, target: &Target) -> Step {
        match exit.mode {
            Mode::Kernel => {}
            Mode::User => return self.follow_user(exit, target),
            Mode::Firmware => return self.follow_firmware(exit, target),
            Mode::Unborn if self.blocks.is_entry(target) => return self.trap(exit, target),
            Mode::Unborn if target.is_kernel() => return self.begin_thread(target),
            Mode::Unborn => return self.leave_kernel(Mode::User),
        }
        let is_direct = match exit.shape.leads_to(&target.shape) {
            Some(false) => return self.trap(exit, target),
            leads => leads.is_some(),
        };
        let is_retry = exit.shape.is_retried_by(&target.shape);
        match exit.shape.flow {
            Flow::Next | Flow::Call(_) | Flow::Jump(None) | Flow::Return | Flow::TrapReturn if is_retry => {
                Step::default()
            }
            Flow::Return => self.ret(exit, target),
            Flow::TrapReturn => self.trap_return(exit, target),
            _ if !is_direct && self.blocks.is_entry(target) => self.trap(exit, target),
            Flow::Call(_) if self.blocks[self.spots[exit.spot].block()].hops => self.hop(exit, target),
            // Tables of stubs have one symbol, and no call leads into their middle.
            Flow::Call(None) if !target.starts_function && self.blocks.is_in_handler(target) => {
                self.guess_trap(exit, target)
            }
            Flow::Call(_) => self.call(exit, target),
            Flow::Jump(None) => self.leap(exit, target),
            _ => self.jump(exit, target),
        }
    }

    pub(super) fn call(&mut self, exit: Exit, target: &Target) -> Step {
        self.pass_function(target.function);
        let site = if self.tree[exit.node].function == OUTSIDE { 0 } else { exit.shape.in_file(exit.shape.end) };
        let node = self.tree.child(exit.node, NodeKind::Call, site, target.function);
        let slot = self.cpu.thread.top().scratch;
        self.open(exit.spot, node);
        if self.blocks.text.isa() == Isa::X86 {
            let used = self.cpu.thread.top_mut().push(slot, self.blocks.text.word_bytes());
            if used > self.cpu.deepest.0 {
                self.cpu.deepest = (used, node);
            }
        }
        Step { edge: Some((exit.spot, Way::IntoCall)), ..self.enter(node) }
    }

    /// A call into the running function is a jump. One that leads back may begin a retpoline that gcc wrote in line.
    fn hop(&mut self, exit: Exit, target: &Target) -> Step {
        if target.shape.pc >= exit.shape.end {
            return self.jump(exit, target);
        }
        let thread = &mut self.cpu.thread;
        let (depth, slot) = (thread.depth(), thread.top().scratch);
        thread.begun_calls.retain(|call| call.depth < depth);
        thread.begun_calls.push(BegunCall { depth, exit, slot });
        self.jump(exit, target).once()
    }

    /// Makes that call, if this return is the one that ends its retpoline.
    pub(super) fn finish_call(&mut self, target: &Target) -> Option<Step> {
        let (depth, thread) = (self.cpu.thread.depth(), &mut self.cpu.thread);
        while thread.begun_calls.pop_if(|call| call.depth > depth).is_some() {}
        let call = thread.begun_calls.pop_if(|call| call.depth == depth)?;
        if !target.starts_function || call.exit.node != self.cpu.exit.node {
            return None;
        }
        let top = thread.top_mut();
        (top.scratch, top.stray) = (call.slot, 0);
        Some(self.call(call.exit, target).once())
    }

    pub(super) fn open(&mut self, caller: SpotId, node: NodeId) {
        let frame = self.cpu.thread.top().above(caller, node);
        self.cpu.thread.frames.push(frame);
    }

    /// Counts a call of a node, which runs in the innermost frame.
    pub(super) fn enter(&mut self, node: NodeId) -> Step {
        if !self.is_thunk(node) {
            self.trace(EventKind::Call(Some(node)));
            self.cpu.thread.top_mut().latest = node;
            self.time_call(node);
        }
        self.run_in(Mode::Kernel, self.tree[node].context);
        Step { entered: Some(node), edge: None }
    }

    /// Closes the innermost frame, which is not the only one, and goes on in the context under it.
    pub(super) fn close(&mut self) -> Option<Trap> {
        self.trace_end(EventKind::Return);
        let trap = self.cpu.thread.top_trap().copied();
        let caller = self.cpu.thread.top().caller;
        self.cpu.thread.frames.pop();
        let Some(Trap { root, exit, .. }) = trap else {
            self.run_in(Mode::Kernel, self.context(caller));
            return None;
        };
        self.cpu.thread.traps.pop();
        root.into_iter().for_each(|root| self.trace(EventKind::Return(Some(root))));
        self.run_in(exit.mode, exit.node);
        trap
    }

    /// Closes the frames above this one.
    pub(super) fn unwind_to(&mut self, depth: usize) {
        while self.cpu.thread.depth() > depth {
            self.close();
        }
    }

    pub(super) fn is_thunk(&self, node: NodeId) -> bool {
        let node = &self.tree[node];
        node.parent != NO_NODE && self.blocks.text.extent(node.function).is_thunk
    }

    /// Goes on in the same frame: in the same function, or in another as a tail call.
    pub(super) fn jump(&mut self, exit: Exit, target: &Target) -> Step {
        let (here, edge) = (self.tree[exit.node], Some((exit.spot, Way::Onward)));
        if here.function == target.function {
            return Step { entered: None, edge };
        }
        // What a thunk leads to is entered as the thunk was, from where the thunk was.
        let (from, kind, site) = match self.is_thunk(exit.node) {
            true => (here.parent, here.kind, here.site),
            false => (exit.node, NodeKind::TailCall, 0),
        };
        let is_call =
            kind != NodeKind::TailCall || target.starts_function && self.tree[from].function != target.function;
        if !is_call && let Some(node) = self.jumper(from, target) {
            self.go_back(from, node);
            return Step { entered: None, edge };
        }
        let is_entry = is_call || !target.is_kernel();
        if is_entry {
            self.pass_function(target.function);
        }
        let node = self.tree.child(from, kind, site, target.function);
        if is_entry {
            return Step { edge, ..self.enter(node) };
        }
        self.find(node);
        Step { entered: None, edge }
    }

    /// Goes on in a node whose call was not seen.
    pub(super) fn find(&mut self, node: NodeId) {
        if !self.is_thunk(node) {
            self.trace(EventKind::Found(Some(node)));
            self.cpu.thread.top_mut().latest = node;
        }
        self.run_in(Mode::Kernel, self.tree[node].context);
    }

    /// The context in the target's function that led to `from` by jumps alone, as a function leads to its cold part.
    pub(super) fn jumper(&self, from: NodeId, target: &Target) -> Option<NodeId> {
        let mut node = from;
        while self.tree[node].function != target.function {
            if self.tree[node].kind != NodeKind::TailCall {
                let first = Some(self.cpu.thread.top().first).filter(|&first| first != NO_NODE);
                return first
                    .map(|first| self.tree[first].context)
                    .filter(|&first| self.tree[first].function == target.function);
            }
            node = self.tree[node].parent;
        }
        Some(node)
    }

    fn go_back(&mut self, from: NodeId, node: NodeId) {
        if from != node && self.is_tracing() {
            // A trace cannot end a tail call and keep the call that made it.
            self.trace_end(EventKind::Abandon);
            let jumps = self.tree.path(node).take_while(|&id| self.tree[id].kind == NodeKind::TailCall).count();
            let chain: Vec<_> = self.tree.path(node).take(jumps + 1).collect();
            chain.into_iter().rev().for_each(|link| self.find(link));
        }
        self.run_in(Mode::Kernel, node);
    }

    /// A jump through a register or memory, which may also be a return, a `longjmp` or the start of a thread.
    pub(super) fn leap(&mut self, exit: Exit, target: &Target) -> Step {
        if target.starts_function && exit.shape.changes_stack && self.cpu.thread.top_trap().is_none() {
            return self.new_thread(target, false);
        }
        let is_called_thunk = self.is_thunk(exit.node) && self.tree[exit.node].kind == NodeKind::Call;
        if target.starts_function || self.jumper(exit.node, target).is_some() {
            return self.jump(exit, target);
        }
        if self.cpu.thread.top().caller != NOWHERE && self.returns_to(self.cpu.thread.top(), target) {
            self.close();
            return Step::default();
        }
        if is_called_thunk || !target.is_kernel() {
            return self.jump(exit, target).once();
        }
        if self.cpu.thread.top_trap().is_some() && self.blocks.is_in_handler(target) {
            // One table of vectors leads to another.
            return self.jump(exit, target).once();
        }
        if !exit.shape.changes_stack && self.blocks.is_in_handler(target) {
            return self.guess_trap(exit, target);
        }
        self.unwind_into(target).unwrap_or_else(|| match exit.shape.changes_stack {
            true => self.lose(target),
            false => self.jump(exit, target).once(),
        })
    }
}
