//! The callbacks that run with the guest. The usual one costs about a dozen instructions.

use crate::api::{self, Api};
use crate::clock::Clock;
use crate::isa::{Flow, Isa, Machine};
use crate::link::{OVERFLOW, THREADS};
use crate::private::Cpus;
use crate::registers::Registers;
use crate::ring::Ring;
use crate::stream::{self, BELOW, CLOCK, CPU, CUT, FROM, LEFT, MASK, MAX_CPUS, SLEEP, SPACE, STACK, word};
use crate::translate::{self, Blocks};
use std::ffi::{c_int, c_uint};
use std::mem::{MaybeUninit, take};
use std::sync::atomic::{AtomicUsize, Ordering};

/// A block's callback gets its `RUN` word, with its [`wants`] and this count in the bits that the observer ignores.
pub const AT_RISK_SHIFT: u32 = 4;

/// What is to be sent before the next block of the same CPU.
pub mod wants {
    pub const CLOCK: u64 = 1 << 16;
    pub const MASK: u64 = 1 << 17;
    pub const STACK: u64 = 1 << 18;
    pub const SPACE: u64 = 1 << 19;
    pub const ALL: u64 = MASK | STACK | SPACE;
    /// The block ends in a gate, and whether that stores a frame.
    pub const GATE: u64 = 1 << 20;
    pub const FRAME: u64 = 1 << 24;
    /// QEMU has announced a trap, and whether an instruction caused it.
    pub const TRAP: u64 = 1 << 21;
    pub const SYNCHRONOUS: u64 = 1 << 22;
    /// Unlike the rest, this is for the block itself: it may begin a handler.
    pub const ENTRY: u64 = 1 << 23;
    /// The block may end a trap's handler.
    pub const LEFT: u64 = 1 << 25;
    /// From here up is the register that holds the vectors' address, or 0.
    pub const VECTORS_SHIFT: u32 = 26;
    pub const ANY: u64 = 0xffff_0000;
}

const NO_CPU: c_uint = c_uint::MAX;

pub struct Tap {
    pub ring: Ring,
    /// The counter of the last callback's CPU, which is `cpu` unless numbers are shared.
    counter: *mut u64,
    counter_cpu: c_uint,
    /// That CPU, or `NO_CPU` if the next block has more to send than its `RUN`. So one comparison tells both.
    plain_cpu: c_uint,
    /// The last `RUN`, and that of each CPU that has given way.
    last: u64,
    lasts: [Option<u64>; MAX_CPUS],
    /// What each CPU has yet to send.
    owed: [u64; MAX_CPUS],
    detours: [Option<u64>; MAX_CPUS],
    /// The next block may never have run before.
    is_fresh: bool,
    cpu: c_uint,
    /// A callback's number may be another CPU's, so `cpus` tells.
    pub shares_numbers: bool,
    pub cpus: Option<Cpus>,
    pub registers: Option<Registers>,
    clock: Clock,
    pub api: Api,
    pub isa: Isa,
    pub blocks: Blocks,
}

static mut TAP: MaybeUninit<Tap> = MaybeUninit::uninit();
/// The one thread that runs guest code.
static OWNER: AtomicUsize = AtomicUsize::new(0);

unsafe extern "C" {
    safe fn pthread_self() -> usize;
}

/// # Safety
/// Only a callback may call it, once, and on the guest's thread or while that is stopped.
#[inline(always)]
pub unsafe fn get() -> &'static mut Tap {
    // SAFETY: `install` fills it before it registers a callback, and no callback runs within another.
    unsafe { &mut *(&raw mut TAP).cast() }
}

/// Like [`get`], but first ends QEMU if another thread has run guest code. A CPU's first callback always comes here.
///
/// # Safety
/// Only a callback may call it, once, and on a thread that runs guest code.
pub unsafe fn claim() -> &'static mut Tap {
    let this = pthread_self();
    let is_first = OWNER.load(Ordering::Relaxed) != this;
    if is_first && OWNER.compare_exchange(0, this, Ordering::Relaxed, Ordering::Relaxed).is_err() {
        crate::ring::abort(THREADS);
    }
    // SAFETY: this is the guest's thread.
    let tap = unsafe { get() };
    if is_first && tap.shares_numbers {
        tap.cpus = Cpus::find();
    }
    tap
}

pub fn install(id: u64, api: Api, isa: Isa, ring: Ring, clock: Clock, shares_numbers: bool) {
    api.announce_traps(id, on_trap, on_trap_with_id);
    let tap = Tap {
        ring,
        counter: Box::leak(Box::new(0)),
        counter_cpu: NO_CPU,
        plain_cpu: NO_CPU,
        last: u64::MAX,
        lasts: [None; _],
        owed: [wants::ALL; _],
        detours: [None; _],
        is_fresh: false,
        cpu: NO_CPU,
        shares_numbers,
        cpus: None,
        registers: None,
        clock,
        api,
        isa,
        blocks: Blocks::new(),
    };
    // SAFETY: no CPU exists yet, so no callback runs. Each has a type that fits every version.
    unsafe {
        (&raw mut TAP).write(MaybeUninit::new(tap));
        api::qemu_plugin_register_vcpu_tb_trans_cb(id, translate::on_translation, 0);
        api::qemu_plugin_register_flush_cb(id, translate::on_flush, 0);
        api::qemu_plugin_register_vcpu_init_cb(id, on_new_cpu, 0);
        api::qemu_plugin_register_atexit_cb(id, on_exit, 0);
    }
}

impl Tap {
    fn counter(&mut self) -> &mut u64 {
        // SAFETY: `on_new_cpu` follows it when it moves, and translated code uses it only between callbacks.
        unsafe { &mut *self.counter }
    }

    /// Says so if the last block stopped early.
    pub fn settle(&mut self) {
        let never_began = take(self.counter());
        if never_began != 0 {
            self.ring.push(word(CUT, never_began));
        }
    }

    /// Has the next block come with the stack pointer and the mask.
    pub fn tell_all_next(&mut self) {
        (self.is_fresh, self.plain_cpu) = (true, NO_CPU);
    }

    /// The last block of each CPU.
    pub fn last_blocks(&self) -> impl Iterator<Item = u32> {
        let running = (self.cpu != NO_CPU).then_some(self.last);
        self.lasts.iter().flatten().copied().chain(running).map(stream::block)
    }

    /// The CPU that the stream is telling of.
    pub fn cpu(&self) -> usize {
        self.cpu as usize
    }

    /// Its last block.
    pub fn running_block(&self) -> u32 {
        stream::block(self.last)
    }

    /// Has the stream tell of the CPU that runs, which has begun no block.
    pub fn attend(&mut self, stated: c_uint) {
        if self.running(stated) != self.cpu() {
            let owed = self.turn_to(stated);
            (self.owed[self.cpu as usize], self.plain_cpu) = (owed, NO_CPU);
        }
    }

    /// The CPU that runs. `stated` is the callback's.
    fn running(&mut self, stated: c_uint) -> usize {
        let cpu = self.cpus.as_mut().map_or(stated, Cpus::number) as usize;
        if cpu >= MAX_CPUS { crate::ring::abort(OVERFLOW) } else { cpu }
    }

    /// Ends the last block, whichever CPU ran it, and returns what the CPU that runs now has yet to send.
    fn turn_to(&mut self, stated: c_uint) -> u64 {
        self.settle();
        let cpu = self.running(stated);
        if let Some(owed) = self.owed.get_mut(self.cpu as usize).filter(|owed| **owed & wants::CLOCK != 0) {
            *owed &= !wants::CLOCK;
            self.ring.push(word(CLOCK, self.clock.now()));
        }
        if cpu != self.cpu as usize {
            self.lasts.get_mut(self.cpu as usize).into_iter().for_each(|last| *last = Some(self.last));
            (self.last, self.cpu) = (self.lasts[cpu].take().unwrap_or(u64::MAX), cpu as c_uint);
            self.ring.push(word(CPU, cpu as u64));
        }
        if stated != self.counter_cpu {
            (self.counter_cpu, self.counter) = (stated, self.api.counter(stated));
        }
        take(&mut self.owed[cpu])
    }

    /// Sends what the registers say before a block.
    fn tell(&mut self, mut wanted: u64, block: u32) {
        let (isa, ring, Some(machine)) = (self.isa, &mut self.ring, &mut self.registers) else { return };
        if let register @ 1.. = wanted >> wants::VECTORS_SHIFT
            && let Some(address) = machine.register(register as usize)
        {
            machine.vectors.insert(address);
        }
        self.detours[self.cpu as usize].take().into_iter().for_each(|sp| ring.push(word(STACK, sp)));
        let is_announced = wanted & wants::TRAP != 0;
        let is_likely = is_announced || !self.api.announces_traps && wanted & (wants::ENTRY | wants::GATE) != 0;
        // No QEMU announces a trap that begins as another ends.
        if is_likely || wanted & wants::LEFT != 0 {
            machine.cpu = self.cpu as usize;
            let pc = self.blocks.outlines.get(block as usize).map_or(0, |outline| outline.pc);
            let after = if wanted & wants::GATE == 0 { Flow::Next } else { Flow::Gate(wanted & wants::FRAME != 0) };
            let shown = isa.entry(pc, after, machine);
            let left = machine.follow_handlers(isa, shown, wanted & wants::LEFT != 0);
            left.into_iter().for_each(|stored| ring.push(word(LEFT, stored)));
            wanted |= if is_likely || left.is_some() || shown.is_some() { wants::ALL } else { 0 };
            if let Some(mut entry) = shown.or(is_announced.then(Default::default)) {
                entry.is_doubtful &= !is_announced;
                entry.is_synchronous |= wanted & wants::SYNCHRONOUS != 0;
                ring.push(stream::entry_word(&entry));
                entry.below.into_iter().for_each(|below| ring.push(word(BELOW, below)));
                let through = self.blocks.outlines.get(stream::block(self.last) as usize).and_then(|last| last.through);
                let from = entry.from.or_else(|| machine.register(through?.into()));
                from.into_iter().for_each(|from| ring.push(word(FROM, from)));
            }
        }
        let mut send = |tag, what, read: &dyn Fn(&mut Registers) -> Option<u64>| {
            (wanted & what != 0).then(|| read(machine)).flatten().into_iter().for_each(|it| ring.push(word(tag, it)));
        };
        send(STACK, wants::STACK, &|machine| isa.stack_pointer(machine));
        send(SPACE, wants::SPACE, &|machine| isa.space(machine));
        send(MASK, wants::MASK, &|machine| isa.interrupts_are_on(machine).map(u64::from));
    }

    #[inline(always)]
    fn run(&mut self, run: u64) {
        *self.counter() = u64::from(run as u16 >> AT_RISK_SHIFT);
        self.last = run;
        self.ring.push(run);
    }
}

pub extern "C" fn on_block(cpu: c_uint, run: u64) {
    // SAFETY: another thread's CPU is never the plain one, so it reads that much and is then refused.
    let tap = unsafe { get() };
    if cpu == tap.plain_cpu && *tap.counter() == 0 { tap.run(run) } else { on_unusual_block(cpu, run) }
}

/// For a QEMU whose CPUs share their numbers.
pub extern "C" fn on_shared_block(cpu: c_uint, run: u64) {
    // SAFETY: as in `on_block`.
    let has_changed = unsafe { get() }.cpus.as_ref().is_some_and(Cpus::has_changed);
    if has_changed { on_unusual_block(cpu, run) } else { on_block(cpu, run) }
}

#[inline(never)]
pub extern "C" fn on_unusual_block(cpu: c_uint, run: u64) {
    // SAFETY: this is a callback of a thread that runs guest code.
    let tap = unsafe { claim() };
    let fresh = if take(&mut tap.is_fresh) { wants::STACK | wants::MASK } else { 0 };
    let wanted = tap.turn_to(cpu) | run & wants::ENTRY | fresh;
    tap.tell(wanted, stream::block(run));
    if run & wants::CLOCK != 0 && !tap.clock.counts_instructions() {
        tap.ring.push(word(SLEEP, tap.clock.now()));
    }
    let owed = run & wants::ANY & !wants::ENTRY;
    (tap.owed[tap.cpu as usize], tap.plain_cpu) = (owed, if owed == 0 { cpu } else { NO_CPU });
    tap.run(run);
}

/// Does the work of [`Api::subtract`] where that is not safe.
pub extern "C" fn on_passing(_: c_uint, amount: u64) {
    // SAFETY: the block's own callback has come first.
    let counter = unsafe { get() }.counter();
    *counter = counter.wrapping_sub(amount);
}

/// A handler writes what may be the registers of the thread that it has interrupted.
pub extern "C" fn on_saving(_: c_uint, _: u32, address: u64, _: u64) {
    // SAFETY: the block's own callback has come first.
    let tap = unsafe { get() };
    if let Some(registers) = &mut tap.registers {
        registers.handlers[tap.cpu as usize].note_store(address);
    }
}

/// Before 9.0 the register may be as it was at the last access of memory, which is near enough to tell the stack.
pub extern "C" fn on_detour(_: c_uint, _: u64) {
    // SAFETY: the block's own callback has come first.
    let tap = unsafe { get() };
    tap.detours[tap.cpu as usize] = tap.registers.as_mut().and_then(|registers| tap.isa.stack_pointer(registers));
}

extern "C" fn on_trap(cpu: c_uint, kind: c_int) {
    // SAFETY: this is a callback of a thread that runs guest code.
    let tap = unsafe { claim() };
    let cpu = tap.running(cpu);
    tap.owed[cpu] |= wants::TRAP | if kind == api::EXCEPTION { wants::SYNCHRONOUS } else { 0 };
    tap.plain_cpu = NO_CPU;
}

extern "C" fn on_trap_with_id(_: u64, cpu: c_uint, kind: c_int) {
    on_trap(cpu, kind);
}

extern "C" fn on_new_cpu() {
    // SAFETY: QEMU makes a CPU on the guest's thread, or while that is stopped.
    let tap = unsafe { get() };
    if tap.counter_cpu != NO_CPU {
        tap.counter = tap.api.counter(tap.counter_cpu);
    }
}

/// A device may end QEMU in the middle of a block. From any other thread, QEMU stops the guest between two.
extern "C" fn on_exit() {
    // SAFETY: this is that callback.
    unsafe { crate::meter::finish() };
    if OWNER.load(Ordering::Relaxed) == pthread_self() {
        // SAFETY: this is the guest's thread.
        unsafe { get() }.settle();
    }
}
