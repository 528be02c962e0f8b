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
    /// For each CPU, 64 KiB plus half the size of the kernel's text is enough. More holds more call paths.
    pub fn new(memory: &'static mut [u64]) -> Self {
        Self { memory, ring: &mut [], build_id: None, tsc_hz: None, sampler: None, on_start: None, cpus: None }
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
