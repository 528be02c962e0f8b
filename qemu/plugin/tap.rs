//! The callbacks that run with the guest. The usual one costs about a dozen instructions.

use crate::api::{self, Api, Counter};
use crate::clock::Clock;
use crate::doze::Doze;
use crate::isa::{Flow, Isa, Machine};
use crate::link::{NO_CLOCK, NO_REGISTERS, NO_TURNS, OVERFLOW, THREADS};
use crate::private::{Cpus, Power};
use crate::registers::Registers;
use crate::repeats::Repeat;
use crate::ring::{Ring, abort};
use crate::stream::{self, BELOW, CLOCK, CPU, CUT, FROM, LEFT, MASK, MAX_CPUS, RUN, SLEEP, SPACE, STACK, WAIT, word};
use crate::translate::{self, Blocks};
use crate::turns::Turns;
use std::ffi::{c_int, c_uint};
use std::mem::{MaybeUninit, take};
use std::sync::atomic::{AtomicUsize, Ordering};

/// A block's callback gets its `RUN` word, with its [`wants`] and this count in the bits that the observer ignores.
pub const AT_RISK_SHIFT: u32 = 4;
/// With several CPUs, its length lies above its number, and is not sent.
pub const LENGTH_SHIFT: u32 = 32 + stream::MAX_BLOCKS.ilog2();

/// What is to be sent before the next block of the same CPU.
pub mod wants {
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
    /// Unlike the rest, these are for the block itself: it may begin a handler, or close a spin.
    pub const ENTRY: u64 = 1 << 23;
    pub const LOOP: u64 = 1 << 16;
    /// The block may end a trap's handler.
    pub const LEFT: u64 = 1 << 25;
    /// From here up is the register that holds the vectors' address, or 0.
    pub const VECTORS_SHIFT: u32 = 26;
    pub const ANY: u64 = 0xffff_0000;
}

pub struct Tap {
    pub ring: Ring,
    /// That of the last block.
    counter: Counter,
    /// The next block has more to send than its `RUN`.
    is_unusual: bool,
    /// The last `RUN`, and that of each CPU that has given way.
    last: u64,
    lasts: [Option<u64>; MAX_CPUS],
    /// What each CPU has yet to send.
    owed: [u64; MAX_CPUS],
    detours: [Option<u64>; MAX_CPUS],
    /// The stack pointer at the gate that each CPU has just come to.
    gates: [Option<u64>; MAX_CPUS],
    repeats: [Option<Repeat>; MAX_CPUS],
    /// The next block may never have run before.
    is_fresh: bool,
    /// The last block has halted its CPU.
    has_halted: bool,
    /// It ran after the power was turned off, and was not sent.
    pub is_muted: bool,
    /// The CPU that the stream is telling of.
    pub cpu: usize,
    /// How many CPUs there may be, and how many QEMU has made.
    possible_cpus: usize,
    made_cpus: usize,
    /// All ones where a callback's number tells its counter, and may be another CPU's. Zero where it is the CPU's own.
    counter_bits: c_uint,
    /// There are none with one CPU.
    pub turns: Option<Turns>,
    pub registers: Option<Registers>,
    clock: Clock,
    doze: Doze,
    power: Power,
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
        abort(THREADS);
    }
    // SAFETY: this is the guest's thread.
    unsafe { get() }
}

pub fn install(id: u64, api: Api, isa: Isa, ring: Ring, possible_cpus: usize) {
    api.announce_traps(id, on_trap, on_trap_with_id);
    let on_new_cpu = if api.version >= 2 { on_new_cpu_on_its_thread } else { on_new_cpu };
    let tap = Tap {
        ring,
        counter: Counter::of(0),
        is_unusual: true,
        last: u64::MAX,
        lasts: [None; _],
        owed: [wants::ALL; _],
        detours: [None; _],
        gates: [None; _],
        repeats: [None; _],
        is_fresh: false,
        has_halted: false,
        is_muted: false,
        cpu: 0,
        possible_cpus,
        made_cpus: 0,
        counter_bits: if api.version >= 2 { c_uint::MAX } else { 0 },
        turns: None,
        registers: None,
        clock: Clock::Real,
        doze: Doze::default(),
        power: Power::watch(),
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
    /// Finds what can be found only on the guest's thread, or else ends QEMU before the first instruction.
    pub fn prepare(&mut self) {
        let cpus = self.possible_cpus.max(self.made_cpus);
        let find = |isa| Registers::find(isa).unwrap_or_else(|| abort(NO_REGISTERS));
        self.isa = self.isa.other_at_reset(&mut find(self.isa)).unwrap_or(self.isa);
        self.registers = Some(find(self.isa));
        self.turns = (cpus > 1).then(|| Turns::new(Cpus::find().unwrap_or_else(|| abort(NO_TURNS)), self.made_cpus));
        self.clock = Clock::find().unwrap_or_else(|| abort(NO_CLOCK));
    }

    /// Says so if the last block stopped early, and how long it has halted.
    pub fn settle(&mut self) {
        if let never_began @ 1.. = self.counter.get() {
            self.counter.set(0);
            if !self.is_muted {
                self.ring.push(word(CUT, never_began));
            }
        }
        if take(&mut self.has_halted) {
            self.ring.push(word(CLOCK, self.clock.now(self.doze.instructions)));
        }
    }

    /// Has the next block come with the stack pointer and the mask.
    pub fn tell_all_next(&mut self) {
        (self.is_fresh, self.is_unusual) = (true, true);
    }

    /// The last block of each CPU.
    pub fn last_blocks(&self) -> impl Iterator<Item = u32> {
        self.lasts.iter().flatten().copied().chain([self.last]).map(stream::block)
    }

    /// That of the present one.
    pub fn running_block(&self) -> u32 {
        stream::block(self.last)
    }

    /// Has the stream tell of the CPU that runs, which has begun no block.
    pub fn attend(&mut self) {
        if self.running() != self.cpu {
            self.settle();
            self.turn();
            self.is_unusual = true;
        }
    }

    /// The CPU that runs.
    fn running(&mut self) -> usize {
        self.turns.as_mut().map_or(0, |turns| turns.cpus.running().unwrap_or_else(|| abort(OVERFLOW)))
    }

    /// Whether the last block's CPU runs. If each has a thread, QEMU is ended before that matters or the numbers differ.
    #[inline(always)]
    fn is_same_cpu(&self, stated: c_uint) -> bool {
        (stated ^ self.cpu as c_uint) & !self.counter_bits == 0
            && self.turns.as_ref().is_none_or(|turns| !turns.cpus.has_changed())
    }

    /// Makes the CPU that runs the present one.
    fn turn(&mut self) {
        let Some(turns) = &mut self.turns else { return };
        let cpu = turns.cpus.running().unwrap_or_else(|| abort(OVERFLOW));
        turns.cpus.note();
        if cpu != self.cpu {
            if turns.begin() {
                self.ring.push(WAIT);
            }
            self.lasts[self.cpu] = Some(self.last);
            (self.last, self.cpu) = (self.lasts[cpu].take().unwrap_or(u64::MAX), cpu);
            self.ring.push(word(CPU, cpu as u64));
        }
    }

    /// Sends the repetitions that the CPU has made, if any. Returns whether this block only makes more of them.
    fn send_repetitions(&mut self, block: u32) -> bool {
        let (Some(repeat), Some(machine)) = (&mut self.repeats[self.cpu], &mut self.registers) else { return false };
        let (run, pc) = (u64::from(repeat.block) << 32 | RUN, |block| self.blocks.pc(block));
        let made = self.isa.repetitions_left(machine).map_or(0, |left| repeat.take(left));
        for _ in 0..made {
            self.ring.push(run);
            self.last = run;
        }
        self.turns.iter_mut().filter(|_| !repeat.is_stepwise).for_each(|turns| turns.count(made));
        let goes_on = pc(block) == pc(repeat.block);
        repeat.block = block;
        self.repeats[self.cpu].take_if(|_| !goes_on);
        goes_on
    }

    /// Sends what the registers say before a block.
    fn tell(&mut self, mut wanted: u64, block: u32) {
        let (isa, ring, Some(machine)) = (self.isa, &mut self.ring, &mut self.registers) else { return };
        if let register @ 1.. = wanted >> wants::VECTORS_SHIFT
            && let Some(address) = machine.register(register as usize)
        {
            machine.vectors.insert(address);
        }
        self.detours[self.cpu].take().into_iter().for_each(|sp| ring.push(word(STACK, sp)));
        let gate = self.gates[self.cpu].take();
        let is_announced = wanted & wants::TRAP != 0;
        let is_likely = is_announced || !self.api.announces_traps && wanted & (wants::ENTRY | wants::GATE) != 0;
        wanted |= if wanted & wants::ENTRY != 0 { wants::ALL } else { 0 };
        // No QEMU announces a trap that begins as another ends.
        if is_likely || wanted & wants::LEFT != 0 {
            machine.cpu = self.cpu;
            let after = if wanted & wants::GATE == 0 { Flow::Next } else { Flow::Gate(wanted & wants::FRAME != 0) };
            let through = self.blocks.outlines.get(stream::block(self.last) as usize).and_then(|last| last.through);
            let (pc, led_to) = (self.blocks.pc(block), through.and_then(|through| machine.register(through.into())));
            // A return or a jump may lead to a vector too.
            let shown = isa.entry(pc, after, machine).filter(|_| is_announced || led_to != Some(pc));
            let left = machine.follow_handlers(isa, shown, wanted & wants::LEFT != 0);
            left.into_iter().for_each(|stored| ring.push(word(LEFT, stored)));
            wanted |= if is_likely || left.is_some() || shown.is_some() { wants::ALL } else { 0 };
            if let Some(mut entry) = shown.or(is_announced.then(Default::default)) {
                entry.is_doubtful &= !is_announced;
                entry.is_synchronous |= wanted & wants::SYNCHRONOUS != 0;
                ring.push(stream::entry_word(&entry));
                entry.below.or(gate).into_iter().for_each(|below| ring.push(word(BELOW, below)));
                entry.from.or(led_to).into_iter().for_each(|from| ring.push(word(FROM, from)));
            }
        }
        let mut send = |tag, what, read: &dyn Fn(&mut Registers) -> Option<u64>| {
            (wanted & what != 0).then(|| read(machine)).flatten().into_iter().for_each(|it| ring.push(word(tag, it)));
        };
        send(STACK, wants::STACK, &|machine| isa.stack_pointer(machine));
        send(SPACE, wants::SPACE, &|machine| isa.space(machine));
        send(MASK, wants::MASK, &|machine| isa.interrupts_are_on(machine).map(u64::from));
    }

    /// Counts a block towards its CPU's turn, and returns its `RUN`.
    #[inline(always)]
    fn count(&mut self, stated: c_uint, data: u64, is_loop: bool) -> u64 {
        let run = data % (1 << LENGTH_SHIFT);
        self.counter = Counter::of(stated & self.counter_bits);
        if let Some(turns) = &mut self.turns {
            turns.count(data >> LENGTH_SHIFT);
            if is_loop {
                turns.come_round(stream::block(run), || self.registers.as_mut().map_or(0, Registers::hash));
            }
        }
        run
    }

    #[inline(always)]
    fn run(&mut self, run: u64) {
        self.counter.set(u64::from(run as u16 >> AT_RISK_SHIFT));
        self.last = run;
        self.ring.push(run);
    }
}

pub extern "C" fn on_block(stated: c_uint, run: u64) {
    // SAFETY: there is one CPU, and so one thread.
    let tap = unsafe { get() };
    if u64::from(tap.is_unusual) | tap.counter.get() == 0 { tap.run(run) } else { on_unusual_block(stated, run) }
}

pub extern "C" fn on_block_of_several<const IS_LOOP: bool>(stated: c_uint, data: u64) {
    // SAFETY: another thread's CPU is never the same, so it reads that much and is then refused.
    let tap = unsafe { get() };
    if u64::from(tap.is_unusual) | tap.counter.get() != 0 || !tap.is_same_cpu(stated) {
        return on_unusual_block(stated, data);
    }
    let run = tap.count(stated, data, IS_LOOP);
    tap.run(run);
}

#[inline(never)]
pub extern "C" fn on_unusual_block(stated: c_uint, data: u64) {
    // SAFETY: this is a callback of a thread that runs guest code.
    let tap = unsafe { claim() };
    tap.settle();
    // What follows a power-off has seldom run before, so it comes here.
    tap.is_muted = tap.power.is_off();
    if tap.is_muted {
        (tap.counter, tap.is_unusual) = (Counter::of(stated & tap.counter_bits), true);
        return;
    }
    tap.turn();
    let run = tap.count(stated, data, data & wants::LOOP != 0);
    if tap.send_repetitions(stream::block(run)) {
        tap.is_unusual = true;
        return;
    }
    let fresh = if take(&mut tap.is_fresh) { wants::STACK | wants::MASK } else { 0 };
    let owed = run & wants::ANY & !(wants::ENTRY | wants::LOOP);
    let wanted = std::mem::replace(&mut tap.owed[tap.cpu], owed) | run & wants::ENTRY | fresh;
    if wanted != 0 {
        tap.tell(wanted, stream::block(run));
    }
    tap.is_unusual = owed != 0;
    tap.run(run);
}

/// For a block that is nothing but an instruction that repeats.
pub extern "C" fn on_repeating_block(stated: c_uint, data: u64) {
    let block = stream::block(data % (1 << LENGTH_SHIFT));
    // SAFETY: as in `on_block_of_several`.
    let tap = unsafe { get() };
    if tap.is_same_cpu(stated)
        && let Some(repeat) = tap.repeats[tap.cpu % MAX_CPUS].as_mut().filter(|it| it.block == block && it.is_stepwise)
    {
        repeat.runs += 1;
        tap.turns.iter_mut().for_each(|turns| turns.count(1));
    } else {
        on_unusual_block(stated, data);
        on_repeat(stated, block.into());
    }
}

/// An instruction is about to repeat, which that block has alone.
pub extern "C" fn on_repeat(_: c_uint, block: u64) {
    // SAFETY: the block's own callback has come first.
    let tap = unsafe { get() };
    if tap.repeats[tap.cpu].is_none() && !tap.is_muted {
        // The repetitions are blocks to the observer, so what this one hides must come before them.
        if let hidden @ 1.. = tap.owed[tap.cpu] & wants::ALL {
            tap.tell(hidden, 0);
        }
        let left = tap.registers.as_mut().and_then(|machine| tap.isa.repetitions_left(machine));
        (tap.repeats[tap.cpu], tap.is_unusual) =
            (left.map(|left| Repeat::new(block as u32, left, tap.api.version)), true);
    }
}

/// The last instruction of a block is about to halt its CPU. If it calls firmware, that depends on the registers.
pub extern "C" fn on_halt(_: c_uint, calls_firmware: u64) {
    // SAFETY: the block's own callback has come first.
    let tap = unsafe { get() };
    let mut suspends = || tap.registers.as_mut().is_some_and(|machine| tap.isa.asks_to_sleep(machine));
    if (calls_firmware == 0 || suspends()) && !tap.is_muted {
        tap.ring.release();
        tap.ring.push(word(SLEEP, tap.clock.now(tap.doze.instructions)));
        (tap.has_halted, tap.is_unusual) = (true, true);
    }
}

/// The same for a `wfe` that QEMU passes over.
pub extern "C" fn on_doze(cpu: c_uint, _: u64) {
    // SAFETY: the block's own callback has come first.
    let tap = unsafe { get() };
    if tap.doze.end_lap(&mut tap.ring, |block| tap.blocks.outlines[block as usize].instructions.into()) {
        (tap.has_halted, tap.is_unusual) = (true, true);
    } else {
        on_halt(cpu, 0);
        // SAFETY: as above, and the earlier reference is no longer used.
        unsafe { get() }.ring.hold();
    }
}

/// An event ends the next `wfe` at once, so this lap counts.
pub extern "C" fn on_event(_: c_uint, _: u64) {
    // SAFETY: the block's own callback has come first.
    unsafe { get() }.ring.release();
}

/// One of several CPUs hints that it spins.
pub extern "C" fn on_pause(_: c_uint, _: u64) {
    // SAFETY: the block's own callback has come first.
    unsafe { get() }.turns.iter_mut().for_each(Turns::pause);
}

/// A handler writes what may be the registers of the thread that it has interrupted.
pub extern "C" fn on_saving(_: c_uint, _: u32, address: u64, _: u64) {
    // SAFETY: the block's own callback has come first.
    let tap = unsafe { get() };
    if let Some(registers) = &mut tap.registers {
        registers.handlers[tap.cpu].note_store(address);
    }
}

/// Before 9.0 the register may be as it was at the last access of memory, which is near enough to tell the stack.
pub extern "C" fn on_detour(_: c_uint, _: u64) {
    // SAFETY: the block's own callback has come first.
    let tap = unsafe { get() };
    tap.detours[tap.cpu] = tap.registers.as_mut().and_then(|registers| tap.isa.stack_pointer(registers));
}

/// A program makes a system call, after which QEMU may not tell its stack pointer.
pub extern "C" fn on_gate(_: c_uint, _: u64) {
    // SAFETY: the block's own callback has come first.
    let tap = unsafe { get() };
    tap.gates[tap.cpu] = tap.registers.as_mut().and_then(|registers| tap.isa.stack_pointer(registers));
}

extern "C" fn on_trap(_: c_uint, kind: c_int) {
    // SAFETY: this is a callback of a thread that runs guest code.
    let tap = unsafe { claim() };
    let cpu = tap.running();
    tap.owed[cpu] |= wants::TRAP | if kind == api::EXCEPTION { wants::SYNCHRONOUS } else { 0 };
    tap.is_unusual = true;
}

extern "C" fn on_trap_with_id(_: u64, cpu: c_uint, kind: c_int) {
    on_trap(cpu, kind);
}

extern "C" fn on_new_cpu() {
    // SAFETY: QEMU makes a CPU on the guest's thread, or while that is stopped.
    unsafe { get() }.made_cpus += 1;
}

extern "C" fn on_new_cpu_on_its_thread() {
    // SAFETY: from version 2 on, this comes on the thread that is to run the CPU.
    let tap = unsafe { claim() };
    tap.made_cpus += 1;
    if tap.made_cpus == 2 {
        crate::private::decline_kicks();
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
    // SAFETY: on any other, the guest is stopped.
    unsafe { get() }.ring.release();
    crate::ring::tell(crate::link::EXITED);
}
