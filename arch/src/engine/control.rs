//! Start, halt, reset, filter and dump, for one caller at a time.

use super::calibrate::calibrate;
use super::cpu::Masked;
use super::patch::patch_sleds;
use super::rendezvous::{gather, join, release};
use super::{Kernel, Mode, clock, hooks, kernel, word};
use core::ops::Range;
use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::Relaxed;
use guprof::control::{Identity, Profiler};
use guprof::dump::Source;
use guprof::record::{Costs, Setup};
use guprof::{Clock, Error, Options, State};
use spin::mutex::{SpinMutex, SpinMutexGuard};

/// How long a CPU may keep interrupts off. An emulator on a busy host needs seconds.
const PATIENCE_MS: u64 = 20_000;
const PANIC_PATIENCE_MS: u64 = 2_000;

/// How the data so far was recorded, if there is any.
static RECORDED: SpinMutex<Option<Options>> = SpinMutex::new(None);
static STATE: AtomicU8 = AtomicU8::new(State::Off as u8);

pub(crate) fn state() -> State {
    [State::Sampling, State::HighResolution]
        .into_iter()
        .find(|&state| state as u8 == STATE.load(Relaxed))
        .unwrap_or(State::Off)
}

/// The profiler, held by one caller.
pub(crate) struct Control {
    kernel: &'static Kernel,
    recorded: SpinMutexGuard<'static, Option<Options>>,
}

/// Takes the profiler for this caller alone.
pub(crate) fn control() -> Result<Control, Error> {
    Ok(Control { kernel: kernel().ok_or(Error::NotInitialised)?, recorded: RECORDED.try_lock().ok_or(Error::Busy)? })
}

/// Takes the profiler from whoever has it and halts it, without waiting long for other CPUs. For panics.
pub(crate) fn seize() -> Result<Control, Error> {
    // SAFETY: the holder, if any, is part of a kernel that is dying, and the value is plain data.
    unsafe { RECORDED.force_unlock() };
    let mut control = control()?;
    control.stop(true)?;
    Ok(control)
}

pub(super) fn empty_setup(kernel: &Kernel) -> Setup {
    Setup { source: Source::Tsc, ticks_per_second: kernel.tsc_hz, costs: Costs::default(), trace: None, trigger: None }
}

fn mode(options: &Options) -> Mode {
    match options {
        Options { rate: Some(_), .. } => Mode::Counting,
        Options { clock: Clock::I8254, .. } => Mode::Timer8254,
        Options { trace: Some(_), .. } => Mode::Tracing,
        _ => Mode::Timing,
    }
}

impl Control {
    /// Clears the memory for a first start, and measures the hooks. Interrupts are off.
    fn prepare(&self, options: &Options) {
        let (kernel, arena) = (self.kernel, &self.kernel.arena);
        let (source, ticks_per_second) = match (options.rate, options.clock) {
            (Some(rate), _) => (Source::Samples, rate.into()),
            (None, Clock::I8254) => (Source::I8254, clock::HZ_8254),
            _ => (Source::Tsc, kernel.tsc_hz),
        };
        let trigger = options.trigger.and_then(|trigger| {
            let ticks = u128::from(trigger.nanoseconds) * u128::from(ticks_per_second) / 1_000_000_000;
            Some((arena.places.hooked_function(trigger.function)?, ticks.min(i64::MAX as u128) as u64))
        });
        let mut setup = Setup { source, ticks_per_second, trace: options.trace, trigger, ..empty_setup(kernel) };
        if let Some(cpu) = word::this_cpu() {
            calibrate(arena, cpu, mode(options), &mut setup);
        }
        arena.reset(&setup);
    }

    fn set_rate(&self, rate: u32) {
        if let (Some(set_rate), Some(Options { rate: Some(_), .. })) = (self.kernel.sampler, *self.recorded) {
            set_rate(rate);
        }
    }

    /// With `force`, a CPU that does not come is cut off, and the sleds stay as they are.
    fn stop(&mut self, force: bool) -> Result<(), Error> {
        if state() == State::Off {
            return Ok(());
        }
        let (kernel, _masked) = (self.kernel, Masked::begin());
        let (me, patience) = (word::this_cpu(), if force { PANIC_PATIENCE_MS } else { PATIENCE_MS });
        if let Some(me) = me {
            word::stop(me);
        }
        match gather(kernel, me, patience) {
            // SAFETY: interrupts are off, and the other CPUs are parked.
            Ok(()) => unsafe { patch_sleds(kernel, None) },
            Err(_) if force => {}
            Err(silent) => {
                // The CPUs that came have forgotten their open calls, which no thread may now bring back.
                kernel.arena.count_start();
                release(kernel, me, true, patience);
                me.into_iter().for_each(join);
                return Err(Error::CpuSilent(silent));
            }
        }
        kernel.arena.cpus().filter(|cpu| cpu.is_recording()).for_each(|cpu| cpu.cut_off());
        release(kernel, me, false, patience);
        self.set_rate(0);
        kernel.arena.cpus().for_each(|cpu| cpu.settle());
        STATE.store(State::Off as u8, Relaxed);
        Ok(())
    }

    fn require_halted(&self) -> Result<(), Error> {
        if state() == State::Off { Ok(()) } else { Err(Error::Running) }
    }
}

impl Profiler for Control {
    fn identity(&self) -> Identity {
        Identity { build: self.kernel.arena.build(), anchor: hooks::address(hooks::guprof_anchor) }
    }

    fn running(&self) -> Option<Options> {
        self.recorded.filter(|_| state() != State::Off)
    }

    fn check(&self, options: &Options, reset: bool) -> Result<(), Error> {
        let (kernel, arena) = (self.kernel, &self.kernel.arena);
        let refusal = match (mode(options), options.rate) {
            _ if options.trigger.is_some() && options.trace.is_none() => Some(Error::BadTraceOptions),
            (_, Some(_)) if options.trace.is_some() => Some(Error::BadTraceOptions),
            (Mode::Counting, _) if options.precise || options.spans => Some(Error::BadOptions),
            (Mode::Timer8254, _) if options.precise => Some(Error::BadOptions),
            (_, Some(rate)) if !Options::RATES.contains(&rate) => Some(Error::BadRate(rate)),
            (_, Some(_)) if kernel.sampler.is_none() => Some(Error::NoSampler),
            (_, Some(_)) => kernel.misaligned.map(Error::Misaligned),
            _ if !kernel.has_returns => Some(Error::LowResolutionBuild),
            _ if options.trace.is_some() && !arena.has_ring() => Some(Error::NoTraceRing),
            (Mode::Timer8254, _) if !kernel.has_8254 => Some(Error::No8254),
            (Mode::Timer8254, _) if kernel.attached() > 1 => Some(Error::ClockNeedsOneCpu),
            _ => options.trigger.map(|trigger| trigger.function).and_then(|function| {
                arena.places.hooked_function(function).is_none().then_some(Error::UnknownFunction(function))
            }),
        };
        let mixes = !reset && self.recorded.is_some_and(|recorded| recorded != *options);
        refusal.or(mixes.then_some(Error::WouldMix)).map_or(Ok(()), Err)
    }

    fn start(&mut self, options: Options) -> Result<(), Error> {
        self.check(&options, false)?;
        if state() != State::Off {
            return Ok(());
        }
        let (kernel, _masked) = (self.kernel, Masked::begin());
        let me = word::this_cpu();
        if self.recorded.is_none() {
            self.prepare(&options);
        }
        if let Err(silent) = gather(kernel, me, PATIENCE_MS) {
            release(kernel, me, false, PATIENCE_MS);
            return Err(Error::CpuSilent(silent));
        }
        // SAFETY: interrupts are off, and the other CPUs are parked.
        unsafe { patch_sleds(kernel, Some(mode(&options))) };
        *self.recorded = Some(options);
        STATE.store(options.state() as u8, Relaxed);
        kernel.arena.count_start();
        release(kernel, me, true, PATIENCE_MS);
        kernel.on_start.into_iter().for_each(|restart_tick| restart_tick());
        self.set_rate(options.rate.unwrap_or(0));
        if let Some(me) = me {
            word::start(me);
        }
        Ok(())
    }

    fn halt(&mut self) -> Result<(), Error> {
        self.stop(false)
    }

    fn reset(&mut self) -> Result<(), Error> {
        self.require_halted()?;
        if self.recorded.take().is_some() {
            self.kernel.arena.reset(&empty_setup(self.kernel));
        }
        Ok(())
    }

    fn filter(&mut self, addresses: Range<u64>, hooked: bool) -> Result<(), Error> {
        self.require_halted()?;
        let places = &self.kernel.arena.places;
        let mut changing = places.starting_in(addresses).filter(|&at| places.is_skipped(at) == hooked).peekable();
        if self.recorded.is_some() && changing.peek().is_some() {
            return Err(Error::WouldMix);
        }
        let changed = changing.inspect(|&function| places.set_skipped(function, !hooked)).count() as isize;
        self.kernel.skipped.fetch_add(if hooked { -changed } else { changed }, Relaxed);
        Ok(())
    }

    fn dump(&self, out: &mut dyn FnMut(&[u8])) -> Result<(), Error> {
        self.require_halted()?;
        self.kernel.arena.dump(out);
        Ok(())
    }

    fn milliseconds(&self) -> u64 {
        self.kernel.milliseconds()
    }
}
