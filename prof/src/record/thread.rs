//! A thread takes its open calls along when it leaves a CPU, so time off the CPU is nobody's.

use super::layout::{Long, Short};
use super::stack::{OpenCall, Stack, THREAD_FRAMES};
use super::tree::{ELIDED, LOST};
use super::{Arena, Cpu, Moment};

/// How many open calls a thread keeps, recursion aside.
const SAVED_FRAMES: usize = 96;

/// A thread's open calls while it is off the CPU.
#[repr(C)]
pub struct Thread {
    generation: Long,
    number: Short,
    cpu: Short,
    /// The root of its calls in that CPU's tree.
    root: Short,
    depth: Short,
    /// Each frame's node, stack pointer and jumper.
    frames: [[Long; 3]; SAVED_FRAMES],
}

impl Thread {
    /// One that has not run. All its bytes are zero.
    #[allow(clippy::new_without_default)]
    pub const fn new() -> Self {
        let [number, cpu, root, depth] = [const { Short::zero() }; 4];
        let frames = [const { [const { Long::zero() }; 3] }; SAVED_FRAMES];
        Self { generation: Long::zero(), number, cpu, root, depth, frames }
    }

    /// What a trace calls it.
    pub(super) fn number(&self, arena: &Arena) -> u32 {
        if self.number.get() == 0 {
            self.number.set((arena.header.threads.add(1) + 1) as u32);
        }
        self.number.get()
    }

    #[inline(always)]
    fn save(&self, cpu: &Cpu, stack: &mut Stack) {
        if stack.depth() > SAVED_FRAMES {
            stack.squeeze(SAVED_FRAMES);
        }
        for ([node, sp, jumper], frame) in self.frames.iter().zip(stack.resize(stack.depth())) {
            node.set(frame.node.get());
            sp.set(frame.sp.get());
            jumper.set(frame.jumper.get());
        }
        self.depth.set(stack.depth() as u32);
        self.root.set(cpu.block.thread_root.get());
        self.cpu.set(cpu.block.number.peek());
        self.generation.set(cpu.arena.header.generation.peek());
    }

    /// Makes this the running thread. Its calls are unknown if it last ran before the latest start.
    #[inline(always)]
    fn restore<'a>(&self, cpu: &Cpu<'a>, stack: &mut Stack<'a>) {
        let is_known = self.generation.get() == cpu.arena.header.generation.peek();
        cpu.block.thread_root.set(if is_known { self.root.get() } else { cpu.tree().top_root() });
        *stack = Stack::empty(cpu.tree(), THREAD_FRAMES);
        if !is_known {
            return;
        }
        let depth = SAVED_FRAMES.min(self.depth.get() as usize);
        for ([node, sp, jumper], frame) in self.frames.iter().zip(stack.resize(depth)) {
            frame.node.set(node.get());
            frame.sp.set(sp.get());
            frame.jumper.set(jumper.get());
        }
        if self.cpu.get() != cpu.block.number.peek() {
            migrate(cpu, self.cpu.get(), stack);
        }
    }
}

/// Puts the open calls of one thread aside, and makes another's the CPU's.
#[inline(never)]
pub(super) fn switch<'a>(cpu: &Cpu<'a>, stack: &mut Stack<'a>, from: &Thread, to: &Thread, _moment: Moment) {
    from.save(cpu, stack);
    to.restore(cpu, stack);
}

/// Restates the frames of a thread that last ran on another CPU in this one's nodes.
#[cold]
fn migrate(cpu: &Cpu, home: u32, stack: &mut Stack) {
    let (tree, home) = (cpu.tree(), cpu.arena.cpu(home as usize).unwrap_or(*cpu).tree());
    for depth in 0..stack.depth() + 1 {
        let open = stack.get(depth);
        let id = if open.node == ELIDED { open.detail } else { open.node };
        let Some(node) = home.get(id) else { continue };
        let adopted = match (tree.adopt(home, id), open.node) {
            (head, ELIDED) => OpenCall { detail: head.unwrap_or(LOST), ..open },
            (Some(node), _) => OpenCall { node, ..open },
            (None, _) if node.kind().is_root() => OpenCall { node: tree.top_root(), ..open },
            (None, _) => OpenCall { jumper: open.jumper, ..OpenCall::hidden(LOST, node.place.get(), open.sp()) },
        };
        stack.set(depth, adopted);
    }
    cpu.block.thread_root.set(stack.get(0).node);
}
