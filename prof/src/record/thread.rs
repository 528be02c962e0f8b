//! A thread takes its open calls along when it leaves a CPU, so time off the CPU is nobody's.

use super::depth::Depth;
use super::layout::{Byte, JUMPED, Long, Short};
use super::node::{ELIDED, LOST, NONE, NOWHERE, Path};
use super::spans::{OpenSpan, Spans};
use super::stack::{OpenCall, Stack, THREAD_FRAMES};
use super::totals::{Name, THREADS, Totals, store_name};
use super::tree::Tree;
use super::{Arena, Cpu, Moment};
use crate::dump::NodeKind;
use core::ops::Range;

/// How many open calls a thread keeps, recursion aside.
const SAVED_FRAMES: usize = 96;

/// What a CPU knows of the thread that it runs. The thread takes it along.
#[repr(C)]
pub struct Running {
    /// Its [`Thread::identity`], or zero until a switch or a naming tells which thread this is.
    identity: Long,
    /// Tells its waits for a lock from other threads'.
    pub(super) waiter: Short,
    /// How many of those are open.
    pub(super) lock_waits: Short,
    /// A bit for each open handler, the innermost lowest: it began in a span with interrupts off.
    pub(super) masked_handlers: Short,
    pub(super) depth: Depth,
}

impl Running {
    const fn new() -> Self {
        let [waiter, lock_waits, masked_handlers] = [const { Short::zero() }; 3];
        Self { identity: Long::zero(), waiter, lock_waits, masked_handlers, depth: Depth::new() }
    }

    /// For a thread of which nothing is known.
    #[inline(never)]
    pub(super) fn reset(&self, arena: &Arena) {
        self.identity.set(0);
        self.waiter.set(arena.header.waiters.add(1) as u32);
        self.lock_waits.set(0);
        self.masked_handlers.set(0);
        self.depth.reset(0..0);
    }

    #[inline(always)]
    fn copy_from(&self, other: &Self) {
        self.identity.set(other.identity.get());
        self.waiter.set(other.waiter.get());
        self.lock_waits.set(other.lock_waits.get());
        self.masked_handlers.set(other.masked_handlers.get());
        self.depth.copy_from(&other.depth);
    }
}

/// A thread's open calls while it is off the CPU.
#[repr(C)]
pub struct Thread {
    generation: Long,
    number: Short,
    cpu: Short,
    /// The root of its calls in that CPU's tree.
    root: Short,
    depth: Short,
    /// The hash of its name, or zero if it has none.
    key: Short,
    /// It was woken before it left the CPU.
    is_woken_early: Byte,
    /// Some open call has reached a tail jump, or may have no node.
    has_jumper: Byte,
    name: Name,
    stack: [Long; 2],
    /// The reset and the name under which it was last counted.
    counted: Long,
    running: Running,
    off_cpu: OpenSpan,
    runnable: OpenSpan,
    /// Each frame's node and stack pointer.
    frames: [[Long; 2]; SAVED_FRAMES],
    /// Its jumper, which is kept only if `has_jumper`.
    jumpers: [Long; SAVED_FRAMES],
}

impl Thread {
    /// One that has not run. All its bytes are zero.
    #[allow(clippy::new_without_default)]
    #[inline(always)]
    pub const fn new() -> Self {
        let [number, cpu, root, depth, key] = [const { Short::zero() }; 5];
        let frames = [const { [const { Long::zero() }; 2] }; SAVED_FRAMES];
        let [generation, counted] = [const { Long::zero() }; 2];
        let (name, stack) = ([const { Long::zero() }; size_of::<Name>() / 8], [const { Long::zero() }; 2]);
        let (is_woken_early, running, [off_cpu, runnable]) =
            (Byte::zero(), Running::new(), [const { OpenSpan::new() }; 2]);
        Self {
            generation,
            number,
            cpu,
            root,
            depth,
            key,
            is_woken_early,
            has_jumper: Byte::zero(),
            name,
            stack,
            counted,
            running,
            off_cpu,
            runnable,
            frames,
            jumpers: [const { Long::zero() }; SAVED_FRAMES],
        }
    }

    /// Gives it a name, or none if that is empty.
    pub fn set_name(&self, name: &[u8]) {
        store_name(&self.name, name.iter().copied());
        let hash = self
            .name
            .iter()
            .fold(0, |hash: u64, word| (hash.rotate_left(29) ^ word.get()).wrapping_mul(0x9e37_79b9_7f4a_7c15));
        self.key.set((hash >> 32) as u32 | u32::from(hash != 0));
    }

    /// Says where its stack lies.
    #[inline(always)]
    pub fn set_stack(&self, stack: Range<u64>) {
        self.stack[0].set(stack.start);
        self.stack[1].set(stack.end);
    }

    /// Its stack, on the scale of `Frame::sp`.
    fn stack(&self, arena: &Arena) -> Range<u64> {
        let [start, end] =
            self.stack.each_ref().map(|end| end.get().saturating_sub(arena.header.hook_stack_bytes.get().into()));
        if start < end { start..end } else { 0..0 }
    }

    /// Its number and its name.
    #[inline(always)]
    fn identity(&self) -> u64 {
        u64::from(self.key.get()) << 32 | u64::from(self.number.get())
    }

    #[inline(always)]
    fn is_identified(&self, cpu: &Cpu) -> bool {
        let identity = cpu.block.running.identity.get();
        identity == self.identity() && identity != 0
    }

    /// Whether it is the thread that this CPU runs, with this stack pointer.
    pub(super) fn is_running(&self, cpu: &Cpu, sp: u64) -> bool {
        match cpu.block.running.identity.get() as u32 {
            0 => self.stack(cpu.arena).contains(&sp),
            number => number == self.number.get(),
        }
    }

    /// Tells the CPU that it runs this thread, and moves the open calls under the root for its name.
    #[cold]
    pub(super) fn identify(&self, cpu: &Cpu, stack: &mut Stack) {
        let (block, tree, totals, key) = (cpu.block, cpu.tree(), Totals(cpu.part), self.key.get());
        self.number(cpu.arena);
        if self.is_identified(cpu) {
            return;
        }
        block.running.depth.note_recursion(cpu);
        block.running.depth.reset(self.stack(cpu.arena));
        block.running.identity.set(self.identity());
        let Some(total) =
            (!cpu.arena.is_sampling()).then(|| totals.get(totals.make(THREADS, NONE, key.into()))).flatten()
        else {
            return;
        };
        total.name.iter().zip(&self.name).for_each(|(word, own)| word.set(own.get()));
        let counted = cpu.arena.header.resets.get() << 32 | u64::from(key);
        total.count.add((self.counted.swap(counted) != counted).into());

        let path = Path { kind: NodeKind::Thread, parent: NONE, pc: key, site: 0, place: NOWHERE };
        let named = (key != 0).then(|| tree.child(tree.private_hash(tree.top_root(), path.kind, key), path));
        let root = named.flatten().unwrap_or(tree.top_root());
        if root != block.thread_root.get() {
            restate(cpu, tree, stack, &|id| tree.transplant(id, root));
        }
    }

    /// It leaves the CPU, and its wait begins.
    #[inline(always)]
    pub(super) fn leave(&self, cpu: &Cpu, stack: &mut Stack, mut now: Moment) {
        if !self.is_identified(cpu) {
            self.identify(cpu, stack);
            now.node = stack.top().node;
        }
        cpu.block.running.depth.note_recursion(cpu);
        self.running.copy_from(&cpu.block.running);
        self.runnable.forget();
        if !cpu.arena.is_sampling() {
            let is_runnable = self.is_woken_early.get() != 0;
            Spans::at(*cpu, now, 0).leave_cpu(&self.off_cpu, is_runnable.then_some(&self.runnable));
        }
        self.save(cpu, stack);
    }

    /// It takes the CPU, and its wait ends.
    #[inline(always)]
    pub(super) fn arrive<'a>(&self, cpu: &Cpu<'a>, stack: &mut Stack<'a>, now: Moment) {
        if self.is_known(cpu) {
            let spans = Spans::at(*cpu, now, 0);
            spans.end(&self.off_cpu);
            spans.end(&self.runnable);
            cpu.block.running.copy_from(&self.running);
        } else {
            self.off_cpu.forget();
            cpu.block.running.reset(cpu.arena);
        }
        self.is_woken_early.set(0);
        self.restore(cpu, stack);
        if !self.is_identified(cpu) {
            self.identify(cpu, stack);
        }
    }

    /// It may run again. If it has not left the CPU yet, all of its next wait is one for a CPU.
    #[inline(always)]
    pub(super) fn wake(&self, cpu: &Cpu, spans: Spans) {
        if !self.is_known(cpu) || !self.off_cpu.is_open() {
            return self.is_woken_early.set(1);
        }
        // An early wake-up that is followed by another was for a sleep that never began.
        if self.is_woken_early.get() != 0 {
            self.is_woken_early.set(0);
            spans.discard(&self.runnable);
        }
        if !self.runnable.is_open() {
            spans.begin_runnable(&self.runnable, &self.off_cpu);
        }
    }

    /// Whether it has left a CPU since the latest start.
    #[inline(always)]
    fn is_known(&self, cpu: &Cpu) -> bool {
        self.generation.get() == cpu.arena.header.generation.get()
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
        let (frames, mut all) = (stack.resize(stack.depth()), 0);
        for ([node, sp], frame) in self.frames.iter().zip(frames) {
            all |= frame.node.peek();
            node.set(frame.node.peek());
            sp.set(frame.sp.peek());
        }
        let has_jumper = all as u32 & JUMPED != 0 || !cpu.tree().has_room(NodeKind::Call);
        self.has_jumper.set(has_jumper.into());
        if has_jumper {
            self.jumpers.iter().zip(frames).for_each(|(jumper, frame)| jumper.set(frame.jumper.get()));
        }
        self.depth.set(stack.depth() as u32);
        self.root.set(cpu.block.thread_root.get());
        self.cpu.set(cpu.block.number.peek());
        self.generation.set(cpu.arena.header.generation.peek());
    }

    /// Makes this the running thread. Its calls are unknown if it last ran before the latest start.
    #[inline(always)]
    fn restore<'a>(&self, cpu: &Cpu<'a>, stack: &mut Stack<'a>) {
        let is_known = self.is_known(cpu);
        cpu.block.thread_root.set(if is_known { self.root.get() } else { cpu.tree().top_root() });
        *stack = Stack::empty(cpu.tree(), THREAD_FRAMES);
        if !is_known {
            return;
        }
        let depth = SAVED_FRAMES.min(self.depth.get() as usize);
        let frames = stack.resize(depth);
        for ([node, sp], frame) in self.frames.iter().zip(frames) {
            frame.node.set(node.peek());
            frame.sp.set(sp.peek());
        }
        if self.has_jumper.peek() != 0 {
            self.jumpers.iter().zip(frames).for_each(|(jumper, frame)| frame.jumper.set(jumper.get()));
        }
        if self.cpu.get() != cpu.block.number.peek() {
            migrate(cpu, self.cpu.get(), stack);
        }
    }
}

/// Puts the open calls of one thread aside, and makes another's the CPU's.
#[inline(always)]
pub(super) fn switch<'a>(cpu: &Cpu<'a>, stack: &mut Stack<'a>, from: &Thread, to: &Thread, now: Moment) {
    from.leave(cpu, stack, now);
    to.arrive(cpu, stack, now);
}

/// Restates the frames of a thread that last ran on another CPU in this one's nodes.
#[cold]
fn migrate(cpu: &Cpu, home: u32, stack: &mut Stack) {
    let home = cpu.arena.cpu(home as usize).unwrap_or(*cpu).tree();
    restate(cpu, home, stack, &|id| cpu.tree().adopt(home, id));
}

/// Replaces each frame's node, which is one of `home`'s, with its counterpart on this CPU.
#[inline(never)]
fn restate(cpu: &Cpu, home: Tree, stack: &mut Stack, counterpart: &dyn Fn(u32) -> Option<u32>) {
    let tree = cpu.tree();
    for depth in 0..stack.depth() + 1 {
        let open = stack.get(depth);
        let id = if open.node == ELIDED { open.detail } else { open.node };
        let Some(node) = home.get(id) else { continue };
        let adopted = match (counterpart(id), open.node) {
            (head, ELIDED) => OpenCall { detail: head.unwrap_or(LOST), ..open },
            (Some(node), _) => OpenCall { node, ..open },
            (None, _) if node.kind().is_root() => OpenCall { node: tree.top_root(), ..open },
            (None, _) => OpenCall { jumper: open.jumper, ..OpenCall::hidden(LOST, node.place.get(), open.sp()) },
        };
        stack.set(depth, adopted);
    }
    cpu.block.thread_root.set(stack.get(0).node);
}
