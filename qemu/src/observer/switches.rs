//! Changes of thread and of CPU, and what they record: waits, the number of threads, and the depth of their stacks.

use super::Observer;
use super::blocks::Target;
use super::cpu::Cpu;
use super::parked::{Sleeper, Ticket};
use super::steps::Step;
use super::thread::{Exit, Mode, Thread};
use super::tree::{NO_NODE, NodeId, TOP};
use guprof::dump::{EventKind, NodeKind, SpanKind};

impl Observer {
    pub(super) fn change_cpu(&mut self, number: u8) {
        if number == self.cpu.number {
            return;
        }
        self.interrupt_block();
        self.settle_stack();
        let known = self.others.iter().position(|cpu| cpu.number == number);
        let index = known.unwrap_or_else(|| {
            let mut cpu = Cpu::new(number, self.make_thread(), self.clock.now);
            cpu.exit.node = self.tree.root(NodeKind::Firmware, 0, 0);
            self.others.push(cpu);
            self.others.len() - 1
        });
        std::mem::swap(&mut self.cpu, &mut self.others[index]);
        if !self.cpu.is_halted {
            self.cpu.settled_at = self.clock.now;
        }
        if known.is_none() && self.is_recording {
            self.join_recording();
        }
    }

    fn make_thread(&mut self) -> Thread {
        self.threads_made = self.threads_made.checked_add(1).unwrap_or(1);
        Thread::new(self.threads_made)
    }

    /// Puts the running thread aside, and runs this one.
    fn replace_thread(&mut self, thread: Thread, by_trap_return: bool, mode: Mode, node: NodeId) {
        self.settle_stack();
        self.trace(EventKind::SwitchOut(self.cpu.thread.number));
        self.trace(EventKind::SwitchIn(thread.number));
        let (thread, left) = (std::mem::replace(&mut self.cpu.thread, thread), self.cpu.exit.node);
        self.cpu.exit = Exit { mode, node, ..Exit::default() };
        self.cpu.record.totals.switches += u64::from(self.is_recording);
        self.count_thread();
        // A handler's own stub says less of why a thread waits than what it broke into.
        let interrupted = thread.top_trap().filter(|trap| trap.exit.mode == Mode::Kernel).map(|trap| trap.exit.node);
        let is_preempted = !thread.traps.is_empty() && (by_trap_return || thread.top_trap().is_some());
        if thread.depth() > 0 || thread.top().slot != 0 || thread.top().scratch != 0 {
            let (since, blocked_in) = (self.clock.now, interrupted.unwrap_or(left));
            self.parked.park(Sleeper { thread, node: left, since, blocked_in, is_preempted });
        }
    }

    pub(super) fn switch_to(&mut self, ticket: Ticket, by_trap_return: bool) {
        let Sleeper { thread, node, since, blocked_in, .. } = self.parked.take(ticket);
        if self.is_recording && since >= self.clock.started_at {
            let span = self.cpu.record.span(SpanKind::OffCpu, blocked_in);
            self.cpu.record.add_span(span, self.clock.now.saturating_sub(since), 0);
        }
        self.replace_thread(thread, by_trap_return, Mode::Kernel, node);
    }

    /// Runs a thread that has no name and no function yet.
    pub(super) fn switch_to_new(&mut self, by_trap_return: bool) {
        let thread = self.make_thread();
        self.replace_thread(thread, by_trap_return, Mode::Unborn, TOP);
    }

    pub(super) fn new_thread(&mut self, target: &Target, by_trap_return: bool) -> Step {
        // What ran before the kernel is no thread of its own.
        if self.cpu.thread.depth() > 0 || self.cpu.thread.top().first != NO_NODE {
            self.switch_to_new(by_trap_return);
        }
        self.begin_thread(target)
    }

    /// Calls the outermost function of a thread that has none. The first one names it.
    pub(super) fn begin_thread(&mut self, target: &Target) -> Step {
        if self.cpu.thread.root == TOP {
            let name = self.blocks.text.extent(target.function).start;
            // A name of 0 means none, and any address in the function will do.
            self.cpu.thread.name = name.max(1);
            self.cpu.thread.root = self.tree.root(NodeKind::Thread, self.cpu.thread.name, 0);
            self.cpu.thread.counted_in = None;
            self.count_thread();
        }
        self.pass_function(target.function);
        let node = self.tree.child(self.cpu.thread.root, NodeKind::Call, 0, target.function);
        self.cpu.thread.top_mut().first = node;
        self.enter(node)
    }

    /// Goes on in a function whose callers are not known.
    pub(super) fn lose(&mut self, target: &Target) -> Step {
        self.count_loss(true);
        if self.cpu.thread.depth() > 0 || self.cpu.thread.top().first != NO_NODE {
            self.switch_to_new(false);
        }
        let node = self.tree.child(self.cpu.thread.root, NodeKind::Found, 0, target.function);
        self.cpu.thread.top_mut().first = node;
        self.find(node);
        Step::default()
    }

    pub(super) fn count_loss(&mut self, is_lost: bool) {
        self.cpu.record.totals.losses.resyncs += u64::from(is_lost && self.is_recording);
    }

    /// Counts the running thread, if it has a name and this recording has not met it.
    pub(super) fn count_thread(&mut self) {
        let Cpu { thread, record, .. } = &mut self.cpu;
        if self.is_recording && thread.name != 0 && thread.counted_in.replace(self.resets) != Some(self.resets) {
            record.thread(thread.name).count += 1;
        }
    }

    /// Records how deep the running thread has gone.
    pub(super) fn settle_stack(&mut self) {
        let (bytes, node) = std::mem::take(&mut self.cpu.deepest);
        if self.is_recording && bytes > 0 {
            let total = self.cpu.record.thread(self.cpu.thread.name);
            if u64::from(bytes) > total.stack_bytes {
                (total.stack_bytes, total.deepest) = (bytes.into(), Some(self.tree[node].context));
            }
        }
    }
}
