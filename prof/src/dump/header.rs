//! The item that says what was recorded, and how.

use core::fmt;

/// Tells one build of a kernel from another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BuildId {
    /// The linker's build id, cut to 32 bytes.
    Gnu {
        /// The id, then zeros.
        bytes: [u8; 32],
        /// The id's length.
        len: u8,
    },
    /// For a kernel that does not know its linker's id: the CRC-32 (ISO-HDLC) of its unpatched text.
    Text {
        /// The run-time address of the first byte summed.
        start: u64,
        /// The number of bytes summed.
        len: u32,
        /// The sum.
        crc: u32,
    },
}

impl Default for BuildId {
    /// An empty id, which matches no file.
    fn default() -> Self {
        Self::gnu(&[])
    }
}

impl BuildId {
    /// Wraps the descriptor of a GNU build-id note.
    pub fn gnu(id: &[u8]) -> Self {
        let mut bytes = [0; 32];
        let len = id.len().min(bytes.len());
        bytes[..len].copy_from_slice(&id[..len]);
        Self::Gnu { bytes, len: len as u8 }
    }
}

impl fmt::Display for BuildId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Gnu { bytes, len } => bytes.iter().take(usize::from(*len)).try_for_each(|b| write!(f, "{b:02x}")),
            Self::Text { crc, .. } => write!(f, "text-{crc:08x}"),
        }
    }
}

/// What a tick is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Source {
    /// A step of the time-stamp counter.
    #[default]
    Tsc,
    /// An instruction: the observer's count, or a step of a TSC that was seen to count them, as under `--exact`.
    Instructions,
    /// A step of the 8254.
    I8254,
    /// A timer sample.
    Samples,
    /// One of whatever the [`super::Item::Unit`] names: a step of the kernel's own counter, a load, a cache miss.
    Counter,
}

/// What the kernel ran on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Machine {
    /// Real hardware, or a hypervisor on it, with an invariant TSC.
    #[default]
    InvariantTsc,
    /// Real hardware, or a hypervisor on it, whose TSC may change speed or stop.
    VariantTsc,
    /// QEMU's TCG, so times are the emulator's and not a CPU's.
    Emulator,
}

/// The instruction set of the kernel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum InstructionSet {
    #[default]
    X86_64,
    I386,
    AArch64,
    RiscV64,
    RiscV32,
    Arm,
}

impl InstructionSet {
    /// The size of an address.
    pub fn word_bytes(self) -> u8 {
        if matches!(self, Self::X86_64 | Self::AArch64 | Self::RiscV64) { 8 } else { 4 }
    }
}

/// What made the recording.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Origin {
    /// The recorder that is linked into the kernel.
    #[default]
    Kernel,
    /// The observer, from outside the emulator. It has no anchor, and each address is a [`super::Address`].
    Observer,
}

/// What was recorded, and how.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Header {
    /// The kernel's build.
    pub build: BuildId,
    /// The run-time address of [`super::ANCHOR_SYMBOL`].
    pub anchor: u64,
    /// The first address that the histogram covers, a multiple of [`super::BUCKET_BYTES`].
    pub text_start: u64,
    /// One past the last address that the histogram covers, also such a multiple.
    pub text_end: u64,
    /// What a tick is.
    pub source: Source,
    /// Measured for the TSC; the rate for samples.
    pub ticks_per_second: u64,
    /// What the kernel ran on.
    pub machine: Machine,
    /// The calibrated cost of one call's two hooks, in 1/256 ticks.
    pub call_cost: u64,
    /// How often recording was started since the last reset. Zero means that nothing was recorded.
    pub starts: u64,
    /// The data was taken from a kernel that could not halt every CPU: after a panic, or from a core.
    /// The time since such a CPU's last event is missing.
    pub rescued: bool,
    /// A second CPU ran the hooks of a kernel that was set up for one, so no number is sure.
    pub intruded: bool,
    /// The profiler was set up for more CPUs than were attached.
    pub unattached: bool,
    /// The clock's readings were fenced.
    pub precise: bool,
    /// Times with interrupts off were recorded, and by the kernel's recorder locks too.
    pub spans: bool,
    /// Threads, their time off the CPU and their stacks were recorded.
    pub threads: bool,
    /// Runs differ, since a disk or another device answered in the host's time, or the host started and halted it.
    pub unrepeatable: bool,
    /// The kernel's instruction set.
    pub instruction_set: InstructionSet,
    /// What made the recording.
    pub origin: Origin,
}
