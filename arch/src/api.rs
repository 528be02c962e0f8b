//! The functions that a kernel calls. In a build without profiling they do nothing.

use crate::{Config, Error, Options, State, engine, failure};
use core::ops::Range;
use guprof::control::{Profiler, while_paused};

/// Whether this build has a profiler. When it is false, a kernel need not set memory aside.
pub const ENABLED: bool = cfg!(profiling);

/// Gives the profiler its memory, and attaches the calling CPU as number 0. Recording can start right after.
///
/// It needs no interrupts, no heap and no timer, so it may be the first thing that a kernel does.
/// In a build without profiling it succeeds and does nothing.
///
/// # Safety
///
/// The other functions and the macros are safe because the caller promises this, for as long as the kernel runs:
///
/// - The caller runs in ring 0, and no other CPU runs the kernel's code yet. Any that does later is attached with
///   [`attach_cpu`]. Code with sleds runs in ring 0 only.
/// - The profiler may rewrite the sleds in the text, and the jumps that lead to them. The text and the tables of sleds
///   stay mapped where they are, but for what [`forget_text`] is given.
/// - No code with sleds uses a red zone. Each stack has 1 KiB to spare for a hook, and 1.5 KiB for a call of this crate.
/// - Channel 2 of the 8254 is the profiler's during this call, unless [`Config::tsc_hz`] was given, and from the
///   moment that a recording asks for it as its clock until that halts.
/// - With [`Config::cpus`], the 8 bytes at `gs:[gs_offset]` are the profiler's alone, and each CPU's own. They are
///   writable wherever a sled or this crate runs, and zero before the first does. That holds on this CPU already.
/// - A handler that may change threads, as a pre-empting timer's does, announces itself with
///   [`interrupt_enter!`](crate::interrupt_enter) or [`interrupt_handlers!`](crate::interrupt_handlers), and returns
///   through the frame that it announced.
pub unsafe fn init(config: Config) -> Result<(), Error> {
    // SAFETY: the caller's promise is passed on.
    failure::note(unsafe { engine::init(config) })
}

/// Says how many CPUs will be attached, if [`Config::cpus`] could be told only the most that there might be.
///
/// A report warns when one of the first `count` never was.
pub fn set_cpu_count(count: usize) {
    engine::set_cpu_count(count);
}

/// Makes the calling CPU number `index` of those that [`Config::cpus`] prepared for. It joins a running recording.
///
/// # Safety
///
/// `index` is below the count, no other CPU has it, and this CPU takes the interrupt that `kick` sends from now on. Between this CPU's
/// first compiled instruction and this call, nobody starts or halts the profiler. A CPU that was offline while somebody did
/// calls this before any code with sleds, unless it was reset.
pub unsafe fn attach_cpu(index: usize) {
    // SAFETY: the caller's promise is passed on.
    unsafe { engine::attach_cpu(index) }
}

/// Takes the calling CPU out before it goes offline, so that no start or halt waits for it. Its data stays, and it
/// may be attached again.
///
/// # Safety
///
/// Between this call and this CPU's last compiled instruction, nobody starts or halts the profiler.
pub unsafe fn detach_cpu() {
    // SAFETY: the caller's promise is passed on.
    unsafe { engine::detach_cpu() }
}

/// Gives up whole functions that will never run again, such as start-up code, before their memory is freed or
/// unmapped. The profiler does not read or write there afterwards, and what they recorded stays.
///
/// It fails with [`Error::Busy`] while another CPU starts or halts the profiler. Up to 16 separate ranges are kept.
#[inline(always)]
pub fn forget_text(addresses: Range<usize>) -> Result<(), Error> {
    overhead!("forget_text", fn(addresses: Range<usize>) -> Result<(), Error> {
        engine::forget_text(addresses.start as u64..addresses.end as u64)
    })
}

/// Waits while another CPU starts or halts the profiler. The handler of [`Config::cpus`]' `kick` calls this,
/// with interrupts off. It returns at once if nobody is doing so.
pub fn rendezvous() {
    engine::rendezvous();
}

/// Takes a timer sample. The handler of [`Config::sampler`]'s timer calls this, with interrupts off, and passes
/// the `rip` and `cs` of its interrupt frame.
pub fn sample(rip: u64, cs: u64) {
    engine::sample(rip, cs);
}

/// Starts recording on every CPU, and adds to the data so far.
///
/// ```no_run
/// # fn work() {}
/// guprof_x86::start(guprof_x86::Options::high_resolution())?;
/// work();
/// guprof_x86::halt()?;
/// # Ok::<(), guprof_x86::Error>(())
/// ```
#[inline(always)]
pub fn start(options: Options) -> Result<(), Error> {
    let options = &options;
    overhead!("start", fn(options: &Options) -> Result<(), Error> {
        failure::note(engine::control().and_then(|mut profiler| profiler.start(*options)))
    })
}

/// Stops recording on every CPU, and keeps the data.
#[inline(always)]
pub fn halt() -> Result<(), Error> {
    overhead!("halt", fn() -> Result<(), Error> { engine::control().and_then(|mut profiler| profiler.halt()) })
}

/// Clears the data. A running recording goes on.
#[inline(always)]
pub fn reset() -> Result<(), Error> {
    overhead!("reset", fn() -> Result<(), Error> { while_paused(&mut engine::control()?, Profiler::reset) })
}

/// Whether the profiler records, and how.
#[inline(always)]
pub fn state() -> State {
    engine::state()
}

/// Makes every CPU's trace ring keep what it holds now. The profile goes on. It may be called in any context.
#[inline(always)]
pub fn freeze_trace() {
    overhead!("freeze_trace", fn() { engine::freeze_trace() })
}

/// A thread's call path while it is off the CPU. Keep one with each thread, and pass it to [`crate::switch!`].
///
/// Give a new thread a new one, even if it reuses a stack.
#[repr(transparent)]
pub struct Thread(pub(crate) engine::Thread);

impl Thread {
    /// The state of a thread that has not run yet. All its bytes are zero.
    #[inline(always)]
    pub const fn new() -> Self {
        // As a constant, it runs none of the profiler's code in the kernel's time.
        const { Self(engine::Thread::new()) }
    }
}

impl Default for Thread {
    #[inline(always)]
    fn default() -> Self {
        Self::new()
    }
}
