//! The engine of a build with profiling: the hooks, and the code that installs and feeds them.

mod calibrate;
mod clock;
mod control;
mod cpu;
mod forgotten;
mod hooks;
mod jumps;
mod park;
mod patch;
mod rendezvous;
mod repair;
mod sleds;
mod slow;
mod snapshot;
mod spans;
mod stubs;
mod survey;
mod word;

pub(crate) use control::{control, forget_text, seize, state};
pub(crate) use guprof::record::Thread;
pub(crate) use rendezvous::rendezvous;
pub(crate) use spans::name_thread;

use crate::config::{Config, Counter, Cpus};
use crate::cpuid;
use core::mem::MaybeUninit;
use core::ops::Range;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use guprof::control::{Abilities, Rules};
use guprof::dump::{BuildId, Frozen, Source};
use guprof::record::{Arena, Inventory};
use guprof::{Error, Options};
use survey::Survey;

/// Which hooks the sleds call.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Counting,
    Timing,
    Tracing,
    /// Every event takes the slow path.
    SlowClock,
}

/// What is known from `init` on.
struct Kernel {
    arena: Arena<'static>,
    readable: Range<u64>,
    abilities: Abilities,
    /// From the first function that may be an `x86-interrupt` handler to the last.
    handlers: Range<u64>,
    /// The code around the sleds of the kernel's stubs.
    stubs: Range<u64>,
    sampler: Option<fn(u32)>,
    counter: Option<Counter>,
    on_start: Option<fn()>,
    cpus: Option<Cpus>,
    first_cpu: u32,
}

/// It is written once, by `init`, which then sets the flag.
static mut KERNEL: MaybeUninit<Kernel> = MaybeUninit::uninit();
static IS_INITIALISED: AtomicBool = AtomicBool::new(false);

#[inline(always)]
fn kernel() -> Option<&'static Kernel> {
    // SAFETY: the flag is set.
    IS_INITIALISED.load(Acquire).then(|| unsafe { initialised_kernel() })
}

/// # Safety
///
/// `init` has succeeded, as it has wherever the gate finds a block in the CPU's word.
#[inline(always)]
unsafe fn initialised_kernel() -> &'static Kernel {
    // SAFETY: the caller's promise.
    unsafe { &*(&raw const KERNEL).cast() }
}

impl Kernel {
    fn online(&self) -> usize {
        self.arena.cpus().filter(|&cpu| rendezvous::is_online(cpu)).count()
    }

    /// Drops the data.
    #[inline(never)]
    fn clear(&self) {
        let rules = Rules { arena: &self.arena, abilities: &self.abilities, recorded: &None };
        self.arena.reset(&rules.setup(&Options::high_resolution()));
    }

    /// Without a lent word, a second CPU would write into the first one's block. Only `cpuid` tells them apart, and
    /// a hypervisor makes that slow. So it is asked at each new path, and at the first resyncs, and seldom after.
    #[cold]
    fn look_for_intruder(&self, is_new_path: bool, resyncs: u64) {
        let is_due = is_new_path || resyncs < 256 || resyncs % 61 == 0;
        if self.cpus.is_none() && is_due && cpu::id() != self.first_cpu {
            self.arena.note_intruder();
        }
    }

    fn milliseconds(&self) -> u64 {
        // A time-out needs only the order of magnitude.
        let kilohertz = self.abilities.tsc_hz / 1000;
        clock::tsc() / if kilohertz == 0 { 3_000_000 } else { kilohertz }
    }
}

/// Its steps are not inlined, so that their values do not add up on a small stack.
pub(crate) unsafe fn init(mut config: Config) -> Result<(), Error> {
    if kernel().is_some() {
        return Err(Error::AlreadyInitialised);
    }
    if cpu::enforces_control_flow() {
        return Err(Error::ControlFlowEnforced);
    }
    let _masked = cpu::Masked::begin();
    let survey = Survey::take()?;
    let extents = [&*config.memory, &*config.ring].map(|words| [words.as_ptr() as u64, size_of_val(words) as u64]);
    lay_out(&mut config, &survey)?;
    // SAFETY: the caller's promise is passed on, and no sled is patched yet.
    unsafe { adapt(install(&mut config, &survey)?, &config, &survey) };
    IS_INITIALISED.store(true, Release);
    kernel().into_iter().for_each(Kernel::clear);
    hooks::guprof_memory.iter().zip(extents.as_flattened()).for_each(|(word, &value)| word.store(value, Relaxed));
    // SAFETY: no other CPU runs yet.
    unsafe { attach_cpu(0) };
    Ok(())
}

#[inline(never)]
fn lay_out(config: &mut Config, survey: &Survey) -> Result<(), Error> {
    let cpus = config.cpus.map_or(1, |cpus| cpus.count.min(rendezvous::MAX_CPUS));
    let inventory = Inventory { text: survey.text(), functions: survey.functions(), marks: sleds::marks(), cpus };
    Arena::format(config.memory, config.ring, inventory)
}

#[inline(never)]
unsafe fn install(config: &mut Config, survey: &Survey) -> Result<&'static mut Kernel, Error> {
    let (memory, ring) = (core::mem::take(&mut config.memory), core::mem::take(&mut config.ring));
    // SAFETY: the memory is the profiler's alone, for good, and the caller's promise is passed on.
    unsafe {
        let Some(arena) = Arena::formatted(memory, ring) else { return Err(Error::TooLittleMemory(0)) };
        Ok(write_kernel(arena, config, survey))
    }
}

/// Writes `KERNEL`, but for what [`adapt`] finds out.
#[inline(never)]
unsafe fn write_kernel(arena: Arena<'static>, config: &Config, survey: &Survey) -> &'static mut Kernel {
    // SAFETY: no other CPU runs, and nothing has seen `KERNEL` yet.
    unsafe {
        (&raw mut KERNEL).as_mut().unwrap_unchecked().write(Kernel {
            arena,
            handlers: 0..0,
            stubs: survey.stubs.clone(),
            readable: survey.readable(),
            abilities: Abilities {
                has_returns: survey.has_returns,
                has_sampler: config.sampler.is_some(),
                has_counter: config.counter.is_some(),
                misaligned: survey.misaligned,
                tsc_hz: 0,
            },
            sampler: config.sampler,
            counter: config.counter,
            on_start: config.on_start,
            cpus: config.cpus,
            first_cpu: 0,
        })
    }
}

/// Learns the rest, and fits the hooks to the kernel. The promises are [`crate::init`]'s.
#[inline(never)]
unsafe fn adapt(kernel: &mut Kernel, config: &Config, survey: &Survey) {
    kernel.arena.complete();
    let build = config.build_id.filter(|id| !id.is_empty()).map_or_else(|| survey.checksum(), BuildId::gnu);
    kernel.arena.describe(build, hooks::address(hooks::guprof_anchor), cpuid::machine(cpu::cpuid));
    kernel.arena.name_unit(config.unit);
    (kernel.handlers, kernel.first_cpu) = (survey.find_handlers(&kernel.arena.places), cpu::id());
    // SAFETY: the caller gives up channel 2, no sled is patched yet, and no other CPU runs.
    unsafe {
        survey.mend_entries(&kernel.arena.places);
        sleds::all().for_each(|sled| sled.handler().into_iter().for_each(|handler| slow::install(sled.event, handler)));
        patch::adapt_hooks(config.cpus.map(|cpus| cpus.gs_offset));
        // A measurement beats the CPU's word, which under an emulator need not be true.
        let tsc_hz = config.tsc_hz.or_else(|| clock::measure_tsc());
        kernel.abilities.tsc_hz = tsc_hz.unwrap_or_else(|| cpuid::stated_tsc_hz(cpu::cpuid));
    }
}

pub(crate) unsafe fn attach_cpu(index: usize) {
    // Another CPU may have patched the text while this one was offline.
    cpu::cpuid(0);
    let Some(cpu) = kernel().and_then(|kernel| kernel.arena.cpu(index)) else { return };
    let _masked = cpu::Masked::begin();
    word::rest(cpu, false);
    cpu.block.attached.set(1);
    rendezvous::set_offline(Some(cpu), false);
    // The 8254 stays with the CPU that has it.
    if cpu.arena.source() != Source::I8254 {
        rendezvous::join(cpu);
    }
}

pub(crate) fn set_cpu_count(count: usize) {
    if let Some(kernel) = kernel() {
        kernel.arena.expect_cpus(count);
    }
}

pub(crate) unsafe fn detach_cpu() {
    let _masked = cpu::Masked::begin();
    let me = word::this_cpu();
    me.into_iter().for_each(word::stop);
    rendezvous::set_offline(me, true);
}

pub(crate) fn sample(rip: u64, cs: u64) {
    if let Some((kernel, cpu)) = kernel().zip(word::this_cpu()) {
        cpu.sample((cs & 3 == 0).then_some(rip), cs & 3 == 0 && stubs::follows_halt(kernel, rip));
    }
}

pub(crate) fn freeze_trace() {
    if let Some(kernel) = kernel() {
        kernel.arena.freeze(Frozen::ByKernel);
    }
}
