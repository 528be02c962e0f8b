//! Setting the profiler up, and starting and stopping it.

use crate::failure::{Failure, report};
use core::ffi::{CStr, c_char, c_int};
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;
use guprof_x86::{__overhead_stub, Clock, Config, Options, State, Thread, TraceMode, Trigger};

/// `struct guprof_config`.
#[repr(C)]
struct CConfig {
    memory: *mut u8,
    memory_bytes: usize,
    trace_ring: *mut u8,
    trace_ring_bytes: usize,
    build_id: *const u8,
    build_id_bytes: usize,
    callbacks: Callbacks,
    cpus: u32,
    gs_offset: i32,
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Callbacks {
    set_rate: Option<extern "C" fn(u32)>,
    on_start: Option<extern "C" fn()>,
    kick: Option<extern "C" fn()>,
}

/// `struct guprof_options`.
#[repr(C)]
struct COptions {
    rate: u32,
    use_8254: bool,
    trace: bool,
    stop_when_full: bool,
    freeze_on: usize,
    freeze_after_ns: u64,
}

/// [`Config`] takes Rust functions, which find the C ones here.
static CALLBACKS: spin::Once<Callbacks> = spin::Once::new();

static TSC_HZ: AtomicU64 = AtomicU64::new(0);

/// The kernel's counter: its unit, its bits, and the function that reads it.
static COUNTER: spin::Once<(&[u8], u32, extern "C" fn() -> u64)> = spin::Once::new();

fn callbacks() -> Callbacks {
    CALLBACKS.get().copied().unwrap_or_default()
}

/// The whole, aligned words among these bytes, which the kernel gives up for good.
unsafe fn words(start: *mut u8, bytes: usize) -> &'static mut [u64] {
    if start.is_null() {
        return &mut [];
    }
    // SAFETY: the caller's promise, and any bytes make a word.
    unsafe { core::slice::from_raw_parts_mut(start, bytes).align_to_mut().1 }
}

#[unsafe(no_mangle)]
extern "C" fn guprof_set_tsc_hz(hz: u64) {
    TSC_HZ.store(hz, Relaxed);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn guprof_set_counter(unit: *const c_char, bits: u32, read: Option<extern "C" fn() -> u64>) {
    if let Some(read) = read.filter(|_| !unit.is_null()) {
        // SAFETY: the header asks for a C string that stays.
        COUNTER.call_once(|| (unsafe { CStr::from_ptr(unit) }.to_bytes(), bits, read));
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn guprof_init(given: &CConfig) -> Failure {
    // SAFETY: the header asks for memory that nothing else uses.
    let mut config = unsafe {
        Config::new(words(given.memory, given.memory_bytes)).trace_ring(words(given.trace_ring, given.trace_ring_bytes))
    };
    config = config.tsc_hz(TSC_HZ.load(Relaxed));
    if !given.build_id.is_null() {
        // SAFETY: the header asks for bytes that stay.
        config = config.build_id(unsafe { core::slice::from_raw_parts(given.build_id, given.build_id_bytes) });
    }
    if given.callbacks.set_rate.is_some() {
        config = config.sampler(|rate| callbacks().set_rate.into_iter().for_each(|set_rate| set_rate(rate)));
    }
    if given.callbacks.on_start.is_some() {
        config = config.on_start(|| callbacks().on_start.into_iter().for_each(|on_start| on_start()));
    }
    if let Some(&(unit, bits, _)) = COUNTER.get() {
        config = config.__counter(unit, bits, || COUNTER.get().map_or(0, |(.., read)| read()));
    }
    if given.cpus != 0 {
        let kick = || callbacks().kick.into_iter().for_each(|kick| kick());
        config = config.cpus(given.cpus as usize, given.gs_offset, kick);
    }
    // SAFETY: the header asks the same of its caller.
    report(unsafe { guprof_x86::init(config) }.map(|()| _ = CALLBACKS.call_once(|| given.callbacks)))
}

__overhead_stub!("guprof_start", start);
extern "C" fn start(given: Option<&COptions>) -> Failure {
    start_with(given, 0)
}

__overhead_stub!("guprof_start_with", start_with);
extern "C" fn start_with(given: Option<&COptions>, flags: u32) -> Failure {
    const PRECISE: u32 = 1;
    const SPANS: u32 = 2;
    const BY_COUNTER: u32 = 4;
    if flags & !(PRECISE | SPANS | BY_COUNTER) != 0 {
        return c"this libguprof.a does not know one of these flags; use the guprof.h that came with it".as_ptr();
    }
    let mut options = Options::high_resolution();
    (options.precise, options.spans) = (flags & PRECISE != 0, flags & SPANS != 0);
    if let Some(given) = given {
        let mode = if given.stop_when_full { TraceMode::StopWhenFull } else { TraceMode::KeepLatest };
        let trigger = Trigger { function: given.freeze_on as u64, nanoseconds: given.freeze_after_ns };
        options.rate = (given.rate != 0).then_some(given.rate);
        options.clock = if given.use_8254 { Clock::I8254 } else { Clock::Tsc };
        options.trace = given.trace.then_some(mode);
        options.trigger = (given.freeze_on != 0).then_some(trigger);
    }
    if flags & BY_COUNTER != 0 {
        options.clock = Clock::Counter;
    }
    report(guprof_x86::start(options))
}

__overhead_stub!("guprof_halt", halt);
extern "C" fn halt() -> Failure {
    report(guprof_x86::halt())
}

__overhead_stub!("guprof_reset", reset);
extern "C" fn reset() -> Failure {
    report(guprof_x86::reset())
}

#[unsafe(no_mangle)]
extern "C" fn guprof_state() -> c_int {
    match guprof_x86::state() {
        State::Off => 0,
        State::Sampling => 1,
        State::HighResolution => 2,
    }
}

__overhead_stub!("guprof_freeze_trace", freeze_trace);
extern "C" fn freeze_trace() {
    guprof_x86::freeze_trace();
}

#[unsafe(no_mangle)]
extern "C" fn guprof_sample(rip: u64, cs: u64) {
    guprof_x86::sample(rip, cs);
}

#[unsafe(no_mangle)]
extern "C" fn guprof_set_cpu_count(count: u32) {
    guprof_x86::set_cpu_count(count as usize);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn guprof_attach_cpu(index: u32) {
    // SAFETY: the header asks the same of its caller.
    unsafe { guprof_x86::attach_cpu(index as usize) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn guprof_detach_cpu() {
    // SAFETY: the header asks the same of its caller.
    unsafe { guprof_x86::detach_cpu() }
}

__overhead_stub!("guprof_forget_text", forget_text);
extern "C" fn forget_text(start: usize, bytes: usize) -> Failure {
    report(guprof_x86::forget_text(start..start.saturating_add(bytes)))
}

__overhead_stub!("guprof_name_thread", name_thread);
unsafe extern "C" fn name_thread(thread: &Thread, name: *const c_char) {
    // SAFETY: the header asks for a C string.
    guprof_x86::__name_thread(thread, if name.is_null() { &[] } else { unsafe { CStr::from_ptr(name) }.to_bytes() });
}

#[unsafe(no_mangle)]
extern "C" fn guprof_set_stack(thread: &Thread, start: usize, bytes: usize) {
    guprof_x86::set_stack(thread, start..start.saturating_add(bytes));
}

#[unsafe(no_mangle)]
extern "C" fn guprof_rendezvous() {
    guprof_x86::rendezvous();
}
