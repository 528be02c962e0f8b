//! What a kernel lends the profiler.

/// What a kernel lends the profiler. Only memory is needed; each other part makes more of a report exact.
///
/// ```no_run
/// let config = guprof_x86::Config::new(guprof_x86::memory!(256 * 1024));
/// // SAFETY: one CPU runs, in ring 0.
/// unsafe { guprof_x86::init(config) }.unwrap();
/// ```
#[must_use]
#[cfg_attr(not(profiling), allow(dead_code))]
pub struct Config {
    pub(crate) memory: &'static mut [u64],
    pub(crate) ring: &'static mut [u64],
    pub(crate) build_id: Option<&'static [u8]>,
    pub(crate) tsc_hz: Option<u64>,
    pub(crate) sampler: Option<fn(u32)>,
    pub(crate) on_start: Option<fn()>,
    pub(crate) cpus: Option<Cpus>,
    pub(crate) counter: Option<Counter>,
    pub(crate) unit: &'static [u8],
}

#[derive(Clone, Copy)]
#[cfg_attr(not(profiling), allow(dead_code))]
pub(crate) struct Counter {
    pub(crate) read: fn() -> u64,
    /// The bits of a reading that count.
    pub(crate) mask: u64,
}

#[derive(Clone, Copy)]
#[cfg_attr(not(profiling), allow(dead_code))]
pub(crate) struct Cpus {
    pub(crate) count: usize,
    pub(crate) gs_offset: i32,
    pub(crate) kick: fn(),
}

impl Config {
    /// Takes the memory for the profile, which is shared evenly among the CPUs and need not be zeroed.
    ///
    /// Give each CPU 4 MiB, for 40,000 call paths. The least is 64 KiB plus half the size of the kernel's text. A report
    /// says how much would have been enough.
    pub fn new(memory: &'static mut [u64]) -> Self {
        Self {
            memory,
            ring: &mut [],
            build_id: None,
            tsc_hz: None,
            sampler: None,
            on_start: None,
            cpus: None,
            counter: None,
            unit: &[],
        }
    }

    /// Takes memory for `kgmon --trace`, at 16 bytes an event. Each CPU uses the largest power of two in its share.
    pub fn trace_ring(self, ring: &'static mut [u64]) -> Self {
        Self { ring, ..self }
    }

    /// Names the build by the descriptor of its GNU build-id note. Without this, a checksum of the text names it.
    pub fn build_id(self, id: &'static [u8]) -> Self {
        Self { build_id: Some(id), ..self }
    }

    /// States the TSC's rate. [`crate::init`] then does not measure it, and leaves the 8254 alone. Zero states nothing.
    pub fn tsc_hz(self, hz: u64) -> Self {
        Self { tsc_hz: (hz != 0).then_some(hz), ..self }
    }

    /// Allows `kgmon -b`. `set_rate` is called with a rate in Hz, and must make every CPU call [`crate::sample`]
    /// that often. A rate of zero stops that.
    pub fn sampler(self, set_rate: fn(u32)) -> Self {
        Self { sampler: Some(set_rate), ..self }
    }

    /// Allows `kgmon -B --clock counter`, whose reports count `unit` in place of time. That is a plural, such as
    /// `"bytes"`, of which 32 bytes are kept.
    ///
    /// `read` gives a count of the calling CPU's own. It only rises, but may wrap at `bits` bits, from 1 to 64, if it
    /// rises by less than a whole turn between two events. It is called twice in each event, with interrupts off, so it
    /// must take no lock.
    pub fn counter(self, unit: &'static str, bits: u32, read: fn() -> u64) -> Self {
        self.__counter(unit.as_bytes(), bits, read)
    }

    /// For the C library, whose names need not be UTF-8.
    #[doc(hidden)]
    pub fn __counter(self, unit: &'static [u8], bits: u32, read: fn() -> u64) -> Self {
        let mask = if matches!(bits, 1..64) { (1 << bits) - 1 } else { u64::MAX };
        Self { counter: Some(Counter { read, mask }), unit, ..self }
    }

    /// Has `restart_tick` called just before recording starts, with interrupts off. If it restarts the kernel's
    /// timer, profiles under `--exact` repeat to the instruction.
    pub fn on_start(self, restart_tick: fn()) -> Self {
        Self { on_start: Some(restart_tick), ..self }
    }

    /// Prepares for `count` CPUs, each of which then calls [`crate::attach_cpu`].
    ///
    /// The kernel lends the 8 bytes at `gs:[gs_offset]`, as [`crate::init`]'s contract says. `kick` must interrupt all
    /// other CPUs, with a handler that calls [`crate::rendezvous`].
    pub fn cpus(self, count: usize, gs_offset: i32, kick: fn()) -> Self {
        Self { cpus: Some(Cpus { count, gs_offset, kick }), ..self }
    }
}
