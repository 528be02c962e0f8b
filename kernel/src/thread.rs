//! Pre-emptive threads, on one run queue that all CPUs share.
//!
//! Each CPU runs [`schedule`] on its boot stack, and a thread always switches to that. The lock on the queues is held
//! across every switch: the side that leaves takes it, and the side that arrives releases it.

use crate::cpu;
use crate::devices::apic::{self, Message, Target};
use crate::limits::MAX_CPUS;
use crate::lock::{Guard, InterruptsOff, Lock};
use crate::{time, trap};
use alloc::boxed::Box;
use alloc::vec::Vec;
use core::arch::{asm, naked_asm};
use core::cell::Cell;
use core::mem::MaybeUninit;
use core::ops::Range;

/// The lowest word of every stack.
const CANARY: u64 = 0x5afe_57ac_5afe_57ac;

/// What a thread or a scheduler leaves behind when it gives up the CPU.
#[derive(Default)]
pub struct Context {
    stack_pointer: Cell<usize>,
    call_path: guprof_x86::Thread,
}

/// Names what a thread waits for, by the address of something to do with it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Channel(usize);

impl Channel {
    pub fn of<T>(thing: *const T) -> Self {
        Self(thing.addr())
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Ready,
    Waiting(Channel),
    Ended(u64),
}

pub struct Thread {
    context: Context,
    state: Cell<State>,
    /// Where traps from ring 3 arrive.
    trap_stack: Cell<u64>,
    stack: Vec<MaybeUninit<u64>>,
}

/// Not rings: the cost of using one depends on its past, and profiles under `--exact` are to repeat.
#[expect(clippy::vec_box, reason = "a thread's address is its id")]
struct Queues {
    ready: Vec<Box<Thread>>,
    /// Those that wait, and those that have ended and are not yet joined.
    parked: Vec<Box<Thread>>,
    /// How many threads there are. Both queues have room for all, so that a switch never allocates.
    count: usize,
    /// The APIC id of each halted CPU.
    idle: [Option<u8>; MAX_CPUS],
}

static QUEUES: Lock<Queues> = Lock::new(Queues { ready: Vec::new(), parked: Vec::new(), count: 0, idle: [None; _] });

impl Queues {
    fn add(&mut self, thread: Box<Thread>) {
        self.count += 1;
        self.ready.reserve(self.count - self.ready.len());
        self.parked.reserve(self.count - self.parked.len());
        self.ready.push(thread);
        self.rouse_a_cpu();
    }

    /// Finds a CPU for a thread that has become ready: this one if it was halted, or else any that is.
    fn rouse_a_cpu(&mut self) {
        if self.idle[cpu::this().index.get()].take().is_none()
            && let Some(apic_id) = self.idle.iter_mut().find_map(Option::take)
        {
            apic::send(Target::One(apic_id), Message::Interrupt(trap::WAKE_UP));
        }
    }

    /// Frees a thread that has ended, and returns its result.
    fn reap(&mut self, id: Channel) -> Option<u64> {
        let position = self.parked.iter().position(|thread| thread.id() == id)?;
        let State::Ended(result) = self.parked[position].state.get() else { return None };
        self.parked.remove(position);
        self.count -= 1;
        Some(result)
    }
}

impl Thread {
    fn id(&self) -> Channel {
        Channel::of(self)
    }

    fn stack(&self) -> Range<usize> {
        let words = self.stack.as_ptr_range();
        words.start.addr()..words.end.addr()
    }
}

pub struct Handle(Channel);

impl Handle {
    /// Waits for the thread to end, and returns its result.
    pub fn join(self) -> u64 {
        wait_on_queues(self.0, |queues| queues.reap(self.0))
    }
}

/// Starts a thread that runs `work(argument)`.
pub fn spawn(
    name: &str,
    stack_bytes: usize,
    work: extern "C" fn(u64) -> u64,
    argument: u64,
) -> Result<Handle, &'static str> {
    let (mut stack, words) = (Vec::new(), stack_bytes / 8);
    stack.try_reserve_exact(words).map_err(|_| "there is no memory for a thread's stack; give the machine more")?;
    stack.resize_with(words, MaybeUninit::uninit);
    stack[0].write(CANARY);
    // What `swap_stacks` pops: rbx, rbp and where to return.
    let first_frame = &mut stack[words - 3..];
    first_frame.write_copy_of_slice(&[work as usize as u64, argument, first_return as *const () as u64]);
    let context = Context { stack_pointer: first_frame.as_ptr().addr().into(), ..Context::default() };
    let thread = Box::new(Thread { context, state: State::Ready.into(), trap_stack: 0.into(), stack });

    guprof_x86::name_thread(&thread.context.call_path, name);
    guprof_x86::set_stack(&thread.context.call_path, thread.stack());
    let handle = Handle(thread.id());
    QUEUES.lock().add(thread);
    Ok(handle)
}

/// Ends the calling thread.
pub fn exit(result: u64) -> ! {
    let mut queues = QUEUES.lock();
    wake_in(&mut queues, running().id());
    suspend(&mut queues, State::Ended(result));
    unreachable!("a thread ran after its end")
}

/// Blocks until `poll` gives something. It is tried at once and after each [`wake`] of `channel`, under the lock
/// that `wake` takes, so no wake-up is lost.
pub fn wait<T>(channel: Channel, mut poll: impl FnMut() -> Option<T>) -> T {
    wait_on_queues(channel, |_| poll())
}

fn wait_on_queues<T>(channel: Channel, mut poll: impl FnMut(&mut Queues) -> Option<T>) -> T {
    let mut queues = QUEUES.lock();
    loop {
        match poll(&mut queues) {
            Some(answer) => return answer,
            None => suspend(&mut queues, State::Waiting(channel)),
        }
    }
}

/// Readies the threads that wait on `channel`, ahead of those that were pre-empted. The caller holds no lock.
pub fn wake(channel: Channel) {
    wake_in(&mut QUEUES.lock(), channel);
}

fn wake_in(queues: &mut Queues, channel: Channel) {
    while let Some(position) = queues.parked.iter().position(|thread| thread.state.get() == State::Waiting(channel)) {
        guprof_x86::wake!(&queues.parked[position].context.call_path);
        queues.ready.insert(0, queues.parked.remove(position));
        queues.rouse_a_cpu();
    }
}

/// Gives the CPU to the next ready thread, if there is one. For the timer's handler.
pub fn preempt() {
    let mut queues = QUEUES.lock();
    if !queues.ready.is_empty() && !cpu::this().thread.get().is_null() {
        guprof_x86::wake!(&running().context.call_path);
        suspend(&mut queues, State::Ready);
    }
}

/// Renames the calling thread.
pub fn rename(name: &str) {
    let _interrupts = InterruptsOff::new();
    guprof_x86::name_thread(&running().context.call_path, name);
}

/// The addresses of the calling thread's stack. Interrupts must be off.
pub fn own_stack() -> Range<usize> {
    running().stack()
}

/// Makes the calling thread's traps from ring 3 arrive below `top`, on whichever CPU. Interrupts must be off.
pub fn set_trap_stack(top: u64) {
    running().trap_stack.set(top);
    cpu::this().set_trap_stack(top);
}

/// Runs threads on the calling CPU, and halts it while there are none.
pub fn schedule() -> ! {
    let (cpu, apic_id) = (cpu::this(), apic::id());
    let index = cpu.index.get();
    guprof_x86::name_thread(&cpu.scheduler.call_path, "scheduler");
    time::start_tick();
    loop {
        let mut queues = QUEUES.lock();
        if queues.ready.is_empty() {
            queues.idle[index] = Some(apic_id);
            drop(queues);
            halt(index);
            continue;
        }
        let thread = queues.ready.remove(0);
        queues.idle[index] = None;
        cpu.thread.set(&*thread);
        cpu.set_trap_stack(thread.trap_stack.get());
        switch(&cpu.scheduler, &thread.context);
        cpu.thread.set(core::ptr::null());
        // SAFETY: `spawn` wrote this word.
        assert!(unsafe { thread.stack[0].assume_init() } == CANARY, "a thread overflowed its stack");
        match thread.state.get() {
            State::Ready => queues.ready.push(thread),
            _ => queues.parked.push(thread),
        }
    }
}

/// Waits for an interrupt. Only CPU 0, which keeps the time, ticks meanwhile.
fn halt(cpu_index: usize) {
    if cpu_index != 0 {
        time::stop_tick();
    }
    // SAFETY: no lock is held. `sti` takes effect after the next instruction, so no interrupt slips in before `hlt`.
    guprof_x86::idle!(unsafe { asm!("sti", "hlt", "cli") });
    if cpu_index != 0 {
        time::start_tick();
    }
}

/// The calling thread. Interrupts must be off.
fn running() -> &'static Thread {
    // SAFETY: the scheduler owns the thread while it runs, and it is freed only after it has ended.
    unsafe { cpu::this().thread.get().as_ref() }.expect("only a thread can block")
}

/// Leaves the CPU. When this returns, perhaps on another CPU, the lock is held again.
fn suspend(_: &mut Guard<Queues>, state: State) {
    running().state.set(state);
    switch(&running().context, &cpu::this().scheduler);
}

#[inline(never)]
fn switch(from: &Context, to: &Context) {
    guprof_x86::switch!(&from.call_path, &to.call_path);
    // SAFETY: `to` holds a stack that `swap_stacks` or `spawn` left, and the lock keeps other CPUs off it.
    // A call from assembly cannot become a tail call, whose hook would run on the old stack after the announcement.
    unsafe {
        asm!(
            "call {}",
            sym swap_stacks,
            in("rdi") from.stack_pointer.as_ptr(),
            in("rsi") to.stack_pointer.get(),
            out("r12") _, out("r13") _, out("r14") _, out("r15") _,
            clobber_abi("C"),
        );
    }
}

/// Saves the two registers that `asm!` cannot declare as changed.
#[unsafe(naked)]
unsafe extern "C" fn swap_stacks(save: *mut usize, load: usize) {
    naked_asm!("push rbp", "push rbx", "mov [rdi], rsp", "mov rsp, rsi", "pop rbx", "pop rbp", "ret");
}

/// Where a new thread's first switch returns to.
#[unsafe(naked)]
unsafe extern "C" fn first_return() {
    naked_asm!("mov rdi, rbx", "mov rsi, rbp", "call {}", "ud2", sym thread_main);
}

extern "C" fn thread_main(work: extern "C" fn(u64) -> u64, argument: u64) -> ! {
    // SAFETY: the scheduler took the lock for this switch, and gets it back with the next.
    unsafe { QUEUES.release() };
    exit(work(argument))
}
