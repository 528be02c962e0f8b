//! What QEMU's monitor prints for `info registers`, which shows whether a silent guest is stuck.

/// Every CPU's registers at one moment. Two are equal if no register changed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Registers(pub(crate) String);

impl Registers {
    /// The values that QEMU printed as `NAME=hex`, under any of `names`.
    fn values(&self, names: &[&str]) -> impl Iterator<Item = u64> {
        let fields = self.0.split_whitespace().filter_map(|field| field.split_once('='));
        fields.filter(|(name, _)| names.contains(name)).filter_map(|(_, value)| u64::from_str_radix(value, 16).ok())
    }

    /// Where each CPU is.
    pub fn pcs(&self) -> Vec<u64> {
        self.values(&["RIP", "EIP"]).collect()
    }

    /// Each CPU's stack pointer.
    pub fn stack_pointers(&self) -> Vec<u64> {
        self.values(&["RSP", "ESP"]).collect()
    }

    /// Whether every CPU has interrupts off.
    pub fn masked(&self) -> bool {
        const INTERRUPT_FLAG: u64 = 1 << 9;
        self.values(&["RFL", "EFL"]).map(|flags| flags & INTERRUPT_FLAG).max() == Some(0)
    }

    /// Whether every CPU is halted.
    pub fn halted(&self) -> bool {
        self.values(&["HLT"]).min() == Some(1)
    }
}
