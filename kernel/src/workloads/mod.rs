//! What `run_test` runs. Each workload checks its own result, which does not depend on timing or profiling.

mod awkward;
mod events;
mod libraries;
pub mod painted;
mod shapes;
mod sweep;
mod system;
mod tcp;
mod waiting;

/// A result, or what was wrong with it.
type Outcome = Result<u64, &'static str>;

pub struct Workload {
    pub name: &'static str,
    /// The size when none is given.
    pub usual: u64,
    pub most: u64,
    pub run: fn(u64) -> Outcome,
    pub about: &'static str,
}

const fn workload(name: &'static str, usual: u64, most: u64, run: fn(u64) -> Outcome, about: &'static str) -> Workload {
    Workload { name, usual, most, run, about }
}

const MANY: u64 = 100_000_000;

pub static WORKLOADS: [Workload; 29] = [
    workload("fib", 20, 60, shapes::run_fib, "the doubly recursive fib(N)"),
    workload("abc", 1, MANY, shapes::run_abc, "a calls b calls c, for 610 : 530 : 26"),
    workload("skew", 100, MANY, shapes::run_skew, "two callers of one function, N calls each, for 1 : 99"),
    workload("marks", 100, MANY, shapes::run_marks, "a function with four marks"),
    workload("counted", 1000, MANY, shapes::run_counted, "assembly whose instructions are counted in its source"),
    workload("brief", 1, MANY, shapes::run_brief, "a function too short for any sample"),
    workload("outlier", 10_000, MANY, shapes::run_outlier, "N requests, of which one is slow"),
    workload("deep", 100_000, 250_000, shapes::run_deep, "plain and mutual recursion, N deep"),
    workload("json", 10, MANY, libraries::run_json, "serde_json writes and reads a document"),
    workload("deflate", 1, MANY, libraries::run_deflate, "miniz_oxide packs and unpacks text"),
    workload("tcp", 10, MANY, tcp::run_tcp, "smoltcp sends N times 32 KiB over its loopback device"),
    workload("alloc", 10, MANY, libraries::run_alloc, "a map of strings grows and shrinks on the heap"),
    workload("bytes", 100, MANY, shapes::run_bytes, "two callers allocate N times 24 and N times 1,000 bytes"),
    workload("all", 1, MANY, run_all, "a mix of json, deflate, tcp and alloc"),
    workload("masked", 10, MANY, system::run_masked, "work with interrupts off"),
    workload("spin", 100, 3_600_000, system::run_busy_wait, "one function that makes no calls for N ms"),
    workload("threads", 8, 512, system::run_threads, "N pre-empted threads, each running fib(20)"),
    workload("nap", 10, 3_600_000, waiting::run_nap, "a thread sleeps for N ticks"),
    workload("locks", 1000, MANY, waiting::run_locks, "N acquisitions of a contended lock, and N of a quiet one"),
    workload("syscalls", 1000, MANY, system::run_syscalls, "a ring-3 task that computes and makes N system calls"),
    workload("faults", 100, MANY, system::run_faults, "N page faults, each handled and resumed"),
    workload("nmis", 100, MANY, system::run_nmis, "N times fib(12), each with an NMI"),
    workload("sweep", 100, 60_000, sweep::run_sweep, "an interrupt and an NMI at each of N instructions"),
    workload("deep-sweep", 100, 2_000, sweep::run_deep_sweep, "the same, in a deep recursion"),
    workload("events", 100, MANY, events::run_events, "N of each event that a kernel announces, with no work between"),
    workload("jumps", 100, MANY, awkward::run_jumps, "tail calls, and registers that live across calls"),
    workload("escape", 100, MANY, awkward::run_escape, "a longjmp that the profiler is not told of"),
    workload("coroutines", 100, MANY, awkward::run_coroutines, "changes of stack that the profiler is not told of"),
    workload("paths", 10, 15, awkward::run_paths, "2^N - 1 call paths; 14 overfill the profiler's pool"),
];

fn run_all(rounds: u64) -> Outcome {
    repeat(rounds, |_| {
        Ok(libraries::run_json(10)? ^ libraries::run_deflate(1)? ^ tcp::run_tcp(1)? ^ libraries::run_alloc(5)?)
    })
}

/// Sums the results of so many rounds. It is no function of its own, so it stays out of call paths.
#[inline(always)]
fn repeat(rounds: u64, mut round: impl FnMut(u64) -> Outcome) -> Outcome {
    let mut sum = 0u64;
    for number in 0..rounds {
        sum = sum.wrapping_add(round(number)?);
    }
    Ok(sum)
}

#[inline(always)]
fn check(result: u64, expected: u64) -> Outcome {
    if result == expected { Ok(result) } else { Err("its result is wrong") }
}

/// Counts to `steps`, which is not zero, in three instructions a step, inside the caller.
#[inline(always)]
fn work(steps: u64) -> u64 {
    let mut count = 0;
    // SAFETY: this changes two registers and the flags.
    unsafe {
        core::arch::asm!("2: inc {0}", "dec {1}", "jnz 2b", inout(reg) count, inout(reg) steps => _, options(nostack));
    }
    count
}
