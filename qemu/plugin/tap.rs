//! The callbacks that run with the guest. The usual ones cost about a dozen instructions each.

use crate::api::{self, Api};
use crate::clock::Clock;
use crate::cpus::Cpus;
use crate::link::{OVERFLOW, THREADS};
use crate::mask::Mask;
use crate::ring::Ring;
use crate::stream::{self, CLOCK, CPU, CUT, Isa, MASK, MAX_CPUS, SLEEP, TRAP, Watch, word};
use crate::translate::{self, Numbers};
use std::cell::OnceCell;
use std::ffi::c_uint;
use std::mem::{MaybeUninit, take};
use std::sync::atomic::{AtomicUsize, Ordering};

// A block's callback gets its `RUN` word, with these in the bits that the observer ignores.
pub const AT_RISK_SHIFT: u32 = 4;
pub const HALTS: u64 = 1 << 16;
pub const WANTS_MASK: u64 = 1 << 17;

/// A watched instruction's key is its block's number above this many bits, and its index in the lower half of them.
const INDEX_BITS: u32 = 10;
const NO_CPU: c_uint = c_uint::MAX;

pub struct Tap {
    pub ring: Ring,
    /// The counter of the last callback's CPU, which is `cpu` unless numbers are shared.
    counter: *mut u64,
    counter_cpu: c_uint,
    /// That CPU, or `NO_CPU` if the next block has more to send than its `RUN`. So one comparison tells both.
    plain_cpu: c_uint,
    /// The lowest key that may yet report an access in this run of this block.
    next_key: u32,
    cpu: c_uint,
    /// A callback's number may be another CPU's, so `cpus` is to be found.
    pub shares_numbers: bool,
    cpus: Option<Cpus>,
    /// The last block's `HALTS` and `WANTS_MASK`.
    owed: u64,
    mask: OnceCell<Option<Mask>>,
    clock: Clock,
    pub api: Api,
    pub isa: Isa,
    pub numbers: Numbers,
}

static mut TAP: MaybeUninit<Tap> = MaybeUninit::uninit();

/// For callbacks alone, each of which calls it once.
#[inline(always)]
pub fn tap() -> &'static mut Tap {
    // SAFETY: `install` fills it before it registers a callback. They run on one thread or while that one is
    // stopped, and none within another.
    unsafe { &mut *(&raw mut TAP).cast() }
}

pub fn install(id: u64, api: Api, isa: Isa, ring: Ring, clock: Clock, shares_numbers: bool) {
    api.announce_traps(id, on_trap);
    let (counter, mask, numbers) = (Box::leak(Box::new(0)), OnceCell::new(), Numbers::default());
    let tap = Tap {
        ring,
        counter,
        counter_cpu: NO_CPU,
        plain_cpu: NO_CPU,
        next_key: 0,
        cpu: NO_CPU,
        shares_numbers,
        cpus: None,
        owed: 0,
        mask,
        clock,
        api,
        isa,
        numbers,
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

/// Ends QEMU unless this is the one thread that runs guest code. A CPU's first callback always comes here.
pub fn claim_thread(ring: &Ring) {
    unsafe extern "C" {
        safe fn pthread_self() -> usize;
    }
    static OWNER: AtomicUsize = AtomicUsize::new(0);
    let this = pthread_self();
    if OWNER.load(Ordering::Relaxed) != this
        && OWNER.compare_exchange(0, this, Ordering::Relaxed, Ordering::Relaxed).is_err()
    {
        ring.abort(THREADS);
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

    /// Sends all that comes between the last block and whatever runs next. `stated` is the callback's CPU.
    fn turn_to(&mut self, stated: c_uint, is_trap: bool) {
        claim_thread(&self.ring);
        self.settle();
        if self.shares_numbers && self.cpu == NO_CPU {
            self.cpus = Cpus::find();
        }
        let cpu = self.cpus.as_mut().map_or(stated, Cpus::number);
        let (owed, is_same) = (take(&mut self.owed), cpu == self.cpu);
        // A trap has changed the flag already.
        if owed & WANTS_MASK != 0 && is_same && !is_trap {
            let mask = self.mask.get_or_init(|| Mask::find(self.isa));
            if let Some(is_on) = mask.as_ref().and_then(Mask::is_on) {
                self.ring.push(word(MASK, is_on.into()));
            }
        }
        if is_trap && is_same {
            self.ring.push(word(TRAP, 0));
        }
        if owed & HALTS != 0 {
            self.ring.push(word(CLOCK, self.clock.now()));
        }
        if !is_same {
            if cpu as usize >= MAX_CPUS {
                self.ring.abort(OVERFLOW);
            }
            self.ring.push(word(CPU, cpu.into()));
            self.cpu = cpu;
            if is_trap {
                self.ring.push(word(TRAP, 0));
            }
        }
        if stated != self.counter_cpu {
            (self.counter_cpu, self.counter) = (stated, self.api.counter(stated));
        }
        self.plain_cpu = stated;
    }

    #[inline(always)]
    fn run(&mut self, run: u64) {
        *self.counter() = u64::from(run as u16 >> AT_RISK_SHIFT);
        self.next_key = stream::block(run) << INDEX_BITS;
        self.ring.push(run);
    }
}

pub extern "C" fn on_block(cpu: c_uint, run: u64) {
    let tap = tap();
    if cpu == tap.plain_cpu && *tap.counter() == 0 { tap.run(run) } else { on_unusual_block(cpu, run) }
}

/// For a QEMU whose CPUs share their numbers.
pub extern "C" fn on_shared_block(cpu: c_uint, run: u64) {
    if tap().cpus.as_ref().is_some_and(Cpus::has_changed) { on_unusual_block(cpu, run) } else { on_block(cpu, run) }
}

#[inline(never)]
pub extern "C" fn on_unusual_block(cpu: c_uint, run: u64) {
    let tap = tap();
    tap.turn_to(cpu, false);
    if run & HALTS != 0 && !tap.clock.counts_instructions() {
        tap.ring.push(word(SLEEP, tap.clock.now()));
    }
    tap.owed = run & (HALTS | WANTS_MASK);
    if tap.owed != 0 {
        tap.plain_cpu = NO_CPU;
    }
    tap.run(run);
}

/// Does the work of [`Api::subtract`] where that is not safe.
pub extern "C" fn on_passing(_: c_uint, amount: u64) {
    let counter = tap().counter();
    *counter = counter.wrapping_sub(amount);
}

/// What the callback of a watched instruction gets: its key, and its word for address 0.
pub fn watch_data(block: u32, index: usize, watch: Watch) -> u64 {
    u64::from(block << INDEX_BITS | index as u32) << 32 | watch.template
}

pub extern "C" fn on_access(_: c_uint, _: u32, address: u64, data: u64) {
    let (tap, key) = (tap(), (data >> 32) as u32);
    // Only the first access counts, and QEMU 7.2 also calls us for the frame that a later interrupt pushes.
    if key.wrapping_sub(tap.next_key) < 1 << (INDEX_BITS - 1) {
        tap.next_key = key + 1;
        tap.ring.push(Watch::word(u64::from(data as u32), address));
    }
}

pub extern "C" fn on_store(cpu: c_uint, access: u32, address: u64, data: u64) {
    if api::qemu_plugin_mem_is_store(access) {
        on_access(cpu, access, address, data);
    }
}

extern "C" fn on_trap(cpu: c_uint) {
    tap().turn_to(cpu, true);
}

extern "C" fn on_new_cpu() {
    let tap = tap();
    if tap.counter_cpu != NO_CPU {
        tap.counter = tap.api.counter(tap.counter_cpu);
    }
}

/// A device may end QEMU in the middle of a block.
extern "C" fn on_exit() {
    tap().settle();
}
