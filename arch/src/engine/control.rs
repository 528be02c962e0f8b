//! Start and halt, for one caller at a time. The rules on what may be started are in [`guprof::control`].

use super::cpu::{self, Masked};
use super::patch::patch_sleds;
use super::rendezvous::{gather, join, release, set_offline};
use super::{Kernel, Mode, clock, forgotten, hooks, kernel, slow, word};
use crate::sync::{Guard, TryLock};
use core::ops::Range;
use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::Relaxed;
use guprof::control::{Identity, Profiler, Rules};
use guprof::dump::Source;
use guprof::{Clock, Error, Options, State};

/// How long a CPU may keep interrupts off. An emulator on a busy host needs seconds.
const PATIENCE_MS: u64 = 20_000;
const PANIC_PATIENCE_MS: u64 = 2_000;

/// How the data so far was recorded, if there is any. Its holder controls the profiler, perhaps for minutes.
static RECORDED: TryLock<Option<Options>> = TryLock::new(None);
/// Held while the sleds, the data or `STATE` change. A rescue takes this alone, so it never shares with the holder above.
static CHANGING: TryLock<()> = TryLock::new(());
static STATE: AtomicU8 = AtomicU8::new(State::Off as u8);

#[inline]
pub(crate) fn state() -> State {
    match STATE.load(Relaxed) {
        state if state == State::Sampling as u8 => State::Sampling,
        state if state == State::HighResolution as u8 => State::HighResolution,
        _ => State::Off,
    }
}

/// The profiler, held by one caller.
pub(crate) struct Control {
    kernel: &'static Kernel,
    recorded: Guard<Option<Options>>,
}

/// Takes the profiler for this caller alone.
pub(crate) fn control() -> Result<Control, Error> {
    Ok(Control { kernel: kernel().ok_or(Error::NotInitialised)?, recorded: RECORDED.try_lock().ok_or(Error::Busy)? })
}

/// The lock comes first, so it is given back before interrupts are on again, and its holder is never pre-empted.
fn change() -> Result<(Guard<()>, Masked), Error> {
    let masked = Masked::begin();
    Ok((CHANGING.try_lock().ok_or(Error::Busy)?, masked))
}

pub(crate) fn forget_text(text: Range<u64>) -> Result<(), Error> {
    kernel().ok_or(Error::NotInitialised)?;
    change().and_then(|_held| forgotten::add(text))
}

/// A profiler that was halted by force. Nobody can start or reset it while this lives.
pub(crate) struct Seized(&'static Kernel, #[allow(dead_code)] Option<Guard<()>>);

impl Seized {
    pub(crate) fn dump(&self, out: &mut dyn FnMut(&[u8])) {
        self.0.arena.dump(out);
    }
}

/// Halts the profiler whoever controls it, and waits for nobody long. For panics.
#[inline(never)]
pub(crate) fn seize() -> Option<Seized> {
    let (kernel, _masked) = (kernel()?, Masked::begin());
    let (me, began) = (word::this_cpu(), kernel.milliseconds());
    if state() != State::Off {
        kernel.arena.note_seized();
    }
    let mut held = CHANGING.try_lock();
    if held.is_none() {
        // Whoever starts or halts must not wait for this CPU, which runs no sled here. If that is this CPU, it is dead.
        me.into_iter().for_each(word::stop);
        set_offline(me, true);
        while held.is_none() && kernel.milliseconds().wrapping_sub(began) < PANIC_PATIENCE_MS {
            core::hint::spin_loop();
            held = CHANGING.try_lock();
        }
        set_offline(me, false);
        cpu::cpuid(0);
    }
    match held {
        Some(_) => _ = stop(kernel, true),
        None => settle(kernel),
    }
    Some(Seized(kernel, held))
}

/// With `force`, a CPU that does not come is cut off, and the sleds stay as they are. The caller holds `CHANGING`.
fn stop(kernel: &Kernel, force: bool) -> Result<(), Error> {
    if state() == State::Off {
        return Ok(());
    }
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
    release(kernel, me, false, patience);
    if let (Some(set_rate), State::Sampling) = (kernel.sampler, state()) {
        set_rate(0);
    }
    settle(kernel);
    STATE.store(State::Off as u8, Relaxed);
    Ok(())
}

/// Makes the data ready to dump. A CPU that has not stopped by now is cut off.
fn settle(kernel: &Kernel) {
    for cpu in kernel.arena.cpus() {
        if cpu.is_recording() {
            cpu.cut_off();
        }
        cpu.settle();
    }
}

fn mode(options: &Options) -> Mode {
    match options {
        Options { rate: Some(_), .. } => Mode::Counting,
        Options { clock: Clock::I8254 | Clock::Counter, .. } => Mode::SlowClock,
        Options { trace: Some(_), .. } => Mode::Tracing,
        _ => Mode::Timing,
    }
}

fn require_halted() -> Result<(), Error> {
    if state() == State::Off { Ok(()) } else { Err(Error::Running) }
}

impl Control {
    fn rules(&self) -> Rules<'_> {
        Rules { arena: &self.kernel.arena, abilities: &self.kernel.abilities, recorded: &self.recorded }
    }

    fn check_slow_clock(&self, options: &Options) -> Result<(), Error> {
        let on_8254 = options.clock == Clock::I8254;
        let is_in_use = state() != State::Off && self.kernel.arena.source() == Source::I8254;
        // SAFETY: the kernel leaves channel 2 alone when it is the clock. It may have changed it since the last time.
        if on_8254 && !(is_in_use || unsafe { clock::start_8254(self.kernel.abilities.tsc_hz) }) {
            return Err(Error::No8254);
        }
        if (on_8254 || options.trace.is_some()) && self.kernel.online() > 1 {
            Err(Error::ClockNeedsOneCpu)
        } else {
            Ok(())
        }
    }

    /// Clears the memory for a first start, and measures the hooks. Interrupts are off.
    #[inline(never)]
    fn prepare(&self, options: &Options) {
        self.kernel.arena.reset(&self.rules().setup(options));
        slow::choose_entrance(self.kernel.arena.has_slow_clock());
        // The code that reads a counter may have sleds, so its cost is known only once those are patched.
        if !self.kernel.arena.is_on_counter() {
            word::this_cpu().into_iter().for_each(word::prepare);
        }
    }
}

impl Profiler for Control {
    fn identity(&self) -> Identity {
        Identity { build: self.kernel.arena.build(), anchor: hooks::address(hooks::guprof_anchor) }
    }

    fn running(&self) -> Option<Options> {
        self.recorded.filter(|_| state() != State::Off)
    }

    #[inline(never)]
    fn check(&self, options: &Options, reset: bool) -> Result<(), Error> {
        if cpu::enforces_control_flow() {
            return Err(Error::ControlFlowEnforced);
        }
        self.rules().check(options, reset, || self.check_slow_clock(options))
    }

    #[inline(never)]
    fn start(&mut self, options: Options) -> Result<(), Error> {
        self.check(&options, false)?;
        if state() != State::Off {
            return Ok(());
        }
        let (kernel, _held) = (self.kernel, change()?);
        if self.recorded.is_none() {
            self.prepare(&options);
        }
        let me = word::this_cpu();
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
        if let (Some(set_rate), Some(rate)) = (kernel.sampler, options.rate) {
            set_rate(rate);
        }
        if let Some(me) = me {
            word::start(me);
        }
        Ok(())
    }

    fn halt(&mut self) -> Result<(), Error> {
        change().and_then(|_held| stop(self.kernel, false))
    }

    fn reset(&mut self) -> Result<(), Error> {
        require_halted()?;
        let _held = change()?;
        if self.recorded.take().is_some() {
            self.kernel.clear();
        }
        Ok(())
    }

    fn filter(&mut self, addresses: Range<u64>, hooked: bool) -> Result<(), Error> {
        require_halted()?;
        self.rules().filter(addresses, hooked)
    }

    fn dump(&self, out: &mut dyn FnMut(&[u8])) -> Result<(), Error> {
        require_halted()?;
        self.kernel.arena.dump(out);
        Ok(())
    }

    fn milliseconds(&self) -> u64 {
        self.kernel.milliseconds()
    }
}
