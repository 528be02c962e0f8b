//! The code that is timed. Each batch is short, so that many of them run with no interrupt.

use serde_json::Value;
use std::arch::asm;
use std::hint::black_box;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The turns of a batch's loop. `peers/workloads.c` has the same number.
pub const TURNS: usize = 2000;

/// One batch of a workload.
pub fn named(name: &str) -> Option<fn()> {
    Some(match name {
        "floor" => two_clock_readings,
        "leaf" => || (0..TURNS).for_each(|_| leaf::<0, 0, 0>()),
        "fib" => || _ = black_box(fib(black_box(15))),
        "json" => json,
        "registers" => keep_registers,
        "paths-55" => || call_each(&CALLERS.as_flattened().as_flattened()[..5], 500),
        "paths-550" => || call_each(&CALLERS.as_flattened().as_flattened()[..50], 500),
        "paths-5500" => || call_each(&CALLERS.as_flattened().as_flattened()[..500], 500),
        "paths-11000" => || call_each(CALLERS.as_flattened().as_flattened(), 1000),
        "callees-10" => || call_each(&LEAVES.as_flattened().as_flattened()[..10], TURNS),
        "callees-100" => || call_each(&LEAVES.as_flattened().as_flattened()[..100], TURNS),
        "callees-1000" => || call_each(LEAVES.as_flattened().as_flattened(), TURNS),
        "chain-20" => || thread_through(chain::<7>),
        "chain-200" => || thread_through(chain::<67>),
        "chain-2000" => || thread_through(chain::<667>),
        "wide-20" => || thread_through(wide::<12>),
        "wide-200" => || thread_through(wide::<130>),
        "wide-2000" => || thread_through(|value| (0..10).fold(value, |value, _| widen::<130>(value))),
        "miss-1" => || thread_through(miss::<1>),
        "miss-10" => || thread_through(miss::<10>),
        _ => return None,
    })
}

fn two_clock_readings() {
    for _ in 0..TURNS {
        // SAFETY: this changes two registers.
        unsafe { asm!("rdtsc", "rdtsc", out("rax") _, out("rdx") _, options(nomem, nostack)) };
    }
}

/// Does nothing, and cannot be optimised away. The parameters make distinct copies.
#[inline(never)]
fn leaf<const HUNDREDS: u8, const TENS: u8, const ONES: u8>() {
    // SAFETY: it is empty.
    unsafe { asm!("", options(nostack)) };
}

#[inline(never)]
fn fib(n: u64) -> u64 {
    if n < 2 { n } else { black_box(fib(n - 1)) + black_box(fib(n - 2)) }
}

/// Checks that the vector registers outlast the hooks, a mark and the slow path, and that the flags outlast the mark.
#[inline(never)]
fn keep_registers() {
    let before: [[u64; 2]; 16] = std::array::from_fn(|n| [n as u64 + 1, !(n as u64)]);
    let mut after = [[0u64; 2]; 16];
    let carry: u8;
    // SAFETY: both arrays have 16 bytes for each register, and the function that is called changes only `al`.
    unsafe {
        asm!(
            ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15", "movups xmm\\n, [r12 + 16 * \\n]", ".endr",
            "call {}",
            ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15", "movups [r13 + 16 * \\n], xmm\\n", ".endr",
            sym carry_across_a_mark,
            in("r12") &raw const before, in("r13") &raw mut after, out("al") carry, clobber_abi("C"),
        );
    }
    assert_eq!((after, carry), (before, 1));
}

extern "C" fn carry_across_a_mark() -> u8 {
    let carry;
    // SAFETY: these change only the flags and the result. The compiler puts nothing between them and the mark.
    unsafe {
        asm!("stc");
        guprof_x86::mark!("carry");
        asm!("setc {}", out(reg_byte) carry);
    }
    carry
}

/// Reads a document into a tree, and writes it again.
fn json() {
    static TEXT: LazyLock<String> = LazyLock::new(|| {
        let record = |id: u32| {
            let (name, load, running) = (format!("task \"{id}\""), f64::from(id * 37) / 8.0, id.is_multiple_of(3));
            serde_json::json!({"id": id, "name": name, "load": load, "running": running, "tags": ["clock", null]})
        };
        (0..16).map(record).collect::<Value>().to_string()
    });
    let document: Value = serde_json::from_str(&TEXT).expect("it is JSON");
    assert_eq!(serde_json::to_string(&document).expect("it was JSON"), *TEXT);
}

/// A thousand copies of a function.
macro_rules! copies {
    ($function:ident) => { copies!($function, hundreds, 0 1 2 3 4 5 6 7 8 9) };
    ($function:ident, hundreds, $($h:literal)*) => { [$(copies!($function, tens $h, 0 1 2 3 4 5 6 7 8 9)),*] };
    ($function:ident, tens $h:literal, $($t:literal)*) => { [$(copies!($function, ones $h $t, 0 1 2 3 4 5 6 7 8 9)),*] };
    ($function:ident, ones $h:literal $t:literal, $($o:literal)*) => { [$($function::<$h, $t, $o>),*] };
}

type Thousand = [[[fn(); 10]; 10]; 10];

static LEAVES: Thousand = copies!(leaf);
static CALLERS: Thousand = copies!(caller);

/// Makes eleven call paths: its own, and ten sites that call one leaf.
#[inline(never)]
fn caller<const HUNDREDS: u8, const TENS: u8, const ONES: u8>() {
    // SAFETY: these are ordinary calls. The compiler might have made a loop of them, with a single site.
    unsafe { asm!(".rept 10", "call {}", ".endr", sym shared_leaf, clobber_abi("C")) };
}

extern "C" fn shared_leaf() {}

/// Makes `calls` calls from one site, to each function in turn.
#[inline(never)]
fn call_each(functions: &[fn()], calls: usize) {
    let mut next = 0;
    for _ in 0..calls {
        functions[next]();
        // Hidden, so that the compiler makes no second loop with a site of its own.
        next = black_box(if next + 1 == functions.len() { 0 } else { next + 1 });
    }
}

/// Calls `function` 200 times, each time on its last result.
#[inline(never)]
fn thread_through(function: fn(u64) -> u64) {
    static LAST: AtomicU64 = AtomicU64::new(1);
    let function = black_box(function);
    LAST.store((0..200).fold(LAST.load(Relaxed), |value, _| function(value)), Relaxed);
}

/// Loads that each wait for the one before, at places that no cache holds and no prefetcher guesses.
fn miss<const LOADS: usize>(value: u64) -> u64 {
    const PLACES: u32 = 1 << 26;
    // This generator's period is the whole table.
    static NEXT: LazyLock<Vec<u32>> =
        LazyLock::new(|| (0..PLACES).map(|at| at.wrapping_mul(1_664_525).wrapping_add(1_013_904_223)).collect());
    let next = NEXT.as_slice();
    (0..LOADS).fold(value as u32, |at, _| next[(at % PLACES) as usize]).into()
}

/// Three cycles a step, spent waiting for the step before. The core has room to run a hook meanwhile.
fn chain<const STEPS: usize>(mut value: u64) -> u64 {
    // SAFETY: this changes one register and the flags.
    unsafe { asm!(".rept {}", "imul {1}, {1}", ".endr", const STEPS, inout(reg) value, options(nomem, nostack)) };
    value
}

/// Six independent instructions a step, which leave the core no room for anything else.
fn wide<const STEPS: usize>(value: u64) -> u64 {
    widen::<STEPS>(value)
}

#[inline(always)]
fn widen<const STEPS: usize>(mut value: u64) -> u64 {
    // SAFETY: this changes the registers named and the flags.
    unsafe {
        asm!(
            ".rept {}", "add eax, eax", "add ecx, ecx", "add edx, edx", "add esi, esi", "add edi, edi", "add r8d, r8d", ".endr",
            const STEPS,
            inout("rax") value, out("rcx") _, out("rdx") _, out("rsi") _, out("rdi") _, out("r8") _,
            options(nomem, nostack),
        );
    }
    value
}
